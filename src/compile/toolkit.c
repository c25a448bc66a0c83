#include "compile/toolkit.h"

#include <glob.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#define OLDEST_VERSION "12.8"
#define LIBRARY_FOLDERS "{lib64,lib,targets/*/lib,lib/*-linux-gnu}"

static char *first_match(const char *root, const char *pattern) {
  char *path = text_printf("%s/%s", root, pattern), *match = NULL;
  glob_t found;
  if (!glob(path, GLOB_BRACE, NULL, &found)) {
    match = text_printf("%s", found.gl_pathv[0]);
    globfree(&found);
  }
  free(path);
  return match;
}

/* This library's name ends with the toolkit's version, where NVRTC's own has only the major one. */
static bool is_too_old(const char *builtins_path) {
  return builtins_path &&
         strverscmp(strrchr(builtins_path, '/') + 1, "libnvrtc-builtins.so." OLDEST_VERSION) < 0;
}

static bool look_in(const char *root, Toolkit *out) {
  char *nvrtc = first_match(root, LIBRARY_FOLDERS "/libnvrtc.so.[0-9]*");
  char *builtins = first_match(root, LIBRARY_FOLDERS "/libnvrtc-builtins.so.[0-9]*");
  char *header = first_match(root, "{include,targets/*/include}/cuda_runtime.h");
  struct stat status;
  if (!nvrtc || !header || is_too_old(builtins) || stat(nvrtc, &status)) {
    free(nvrtc);
    free(builtins);
    free(header);
    return false;
  }
  strrchr(header, '/')[1] = '\0';
  *out = (Toolkit){
      nvrtc, header, first_match(root, "bin/ptxas"), builtins,
      text_printf("%s %lld %lld", nvrtc, (long long)status.st_size, (long long)status.st_mtime)};
  return true;
}

/* A folder that is NULL or empty holds nothing. */
static bool look_under(const char *folder, const char *rest, Toolkit *out) {
  if (!folder || !*folder) return false;
  char *root = text_printf("%s%s", folder, rest);
  const bool found = look_in(root, out);
  free(root);
  return found;
}

static bool look_beside_nvcc(Toolkit *out) {
  bool found = false;
  const char *path = getenv("PATH");
  for (size_t len; path && *path && !found; path += len + (path[len] == ':')) {
    len = strcspn(path, ":");
    char *nvcc = text_printf("%.*s/nvcc", (int)len, path);
    char *real = *path == '/' ? realpath(nvcc, NULL) : NULL;
    if (real) *strrchr(real, '/') = '\0';
    found = look_under(real, "/..", out);
    free(real);
    free(nvcc);
  }
  return found;
}

static int newest_first(const void *a, const void *b) {
  return strverscmp(*(char *const *)b, *(char *const *)a);
}

static bool look_in_versions(Toolkit *out) {
  glob_t roots;
  if (glob("/usr/local/cuda-*", 0, NULL, &roots)) return false;
  qsort(roots.gl_pathv, roots.gl_pathc, sizeof(char *), newest_first);
  bool found = false;
  for (size_t i = 0; i < roots.gl_pathc && !found; i++) found = look_in(roots.gl_pathv[i], out);
  globfree(&roots);
  return found;
}

static bool look_in_user_data(Toolkit *out) {
  char *folder = file_user_folder("XDG_DATA_HOME", ".local/share");
  const bool found = look_under(folder, "/cuda", out);
  free(folder);
  return found;
}

static bool look_everywhere(Toolkit *out) {
  return look_in(CUSH_TOOLKIT_ROOT, out) || look_under(getenv("CUDA_HOME"), "", out) ||
         look_under(getenv("CUDA_PATH"), "", out) || look_beside_nvcc(out) ||
         look_under(getenv("CONDA_PREFIX"), "", out) || look_in("/usr/local/cuda", out) ||
         look_in_versions(out) || look_in("/opt/cuda", out) || look_in_user_data(out) ||
         look_in("/usr", out);
}

const Toolkit *toolkit_find(Diag *diag) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static Toolkit toolkit;
  pthread_mutex_lock(&lock);
  const bool found = toolkit.nvrtc_path || look_everywhere(&toolkit);
  pthread_mutex_unlock(&lock);
  if (found) return &toolkit;
  diag_fail(diag, 0,
            "cannot compile kernels: found no CUDA toolkit (NVRTC and its headers, " OLDEST_VERSION
            " or later) in %s, on the PATH or in the usual places; install one, and set CUDA_HOME "
            "to its folder",
            CUSH_TOOLKIT_ROOT);
  return NULL;
}

const char *toolkit_headers(void) {
  const Toolkit *toolkit = toolkit_find(&(Diag){0});
  return toolkit ? toolkit->include_folder : NULL;
}
