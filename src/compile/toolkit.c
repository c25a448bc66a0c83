#include "compile/toolkit.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"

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

static bool look_in(const char *root, Toolkit *out) {
  char *nvrtc = first_match(root, LIBRARY_FOLDERS "/libnvrtc.so.[0-9]*");
  char *header = first_match(root, "{include,targets/*/include}/cuda_runtime.h");
  struct stat status;
  if (!nvrtc || !header || stat(nvrtc, &status)) {
    free(nvrtc);
    free(header);
    return false;
  }
  strrchr(header, '/')[1] = '\0';
  *out = (Toolkit){
      nvrtc, header, first_match(root, "bin/ptxas"),
      first_match(root, LIBRARY_FOLDERS "/libnvrtc-builtins.so.[0-9]*"),
      text_printf("%s %lld %lld", nvrtc, (long long)status.st_size, (long long)status.st_mtime)};
  return true;
}

const Toolkit *toolkit_find(Diag *diag) {
  static Toolkit toolkit;
  const char *roots[] = {CUSH_TOOLKIT_ROOT, getenv("CUDA_HOME"), getenv("CUDA_PATH"),
                         "/usr/local/cuda"};
  for (size_t i = 0; i < COUNT_OF(roots); i++)
    if (toolkit.nvrtc_path || (roots[i] && look_in(roots[i], &toolkit))) return &toolkit;
  diag_fail(diag, 0,
            "cannot compile kernels: found no CUDA toolkit (NVRTC and its headers) in %s or "
            "/usr/local/cuda; set CUDA_HOME to its folder",
            CUSH_TOOLKIT_ROOT);
  return NULL;
}
