#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"

bool file_read(const char *path, Text *out) {
  FILE *file = fopen(path, "rbe");
  if (!file) return false;
  char chunk[1 << 16];
  size_t len;
  text_put(out, "");
  while ((len = fread(chunk, 1, sizeof chunk, file))) text_add(out, chunk, len);
  const int error = ferror(file) ? errno : 0;
  fclose(file);
  errno = error;
  return !error;
}

bool file_write_all(int descriptor, const void *bytes, size_t len) {
  for (const char *at = bytes; len;) {
    const ssize_t written = write(descriptor, at, len);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    at += written;
    len -= (size_t)written;
  }
  return true;
}

bool file_draft(FileDraft *draft, const char *path) {
  *draft = (FileDraft){.descriptor = -1};
  struct stat old;
  const bool exists = !stat(path, &old);
  if (exists && !S_ISREG(old.st_mode)) {
    draft->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    return draft->descriptor >= 0;
  }
  if (exists && access(path, W_OK)) return false;
  draft->path = exists ? realpath(path, NULL) : text_printf("%s", path);
  if (!draft->path) return false;
  const char *slash = strrchr(draft->path, '/');
  const int folder_len = slash ? (int)(slash + 1 - draft->path) : 0;
  for (int attempt = 0; draft->descriptor < 0 && (!attempt || errno == EEXIST); attempt++) {
    free(draft->temporary_path);
    draft->temporary_path =
        text_printf("%.*s.cush-%d-%d", folder_len, draft->path, getpid(), attempt);
    draft->descriptor = open(draft->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (draft->descriptor < 0) return file_finish(draft, false);
  if (exists) fchmod(draft->descriptor, old.st_mode & 0777);
  return true;
}

bool file_finish(FileDraft *draft, bool keep) {
  int error = errno;
  if (draft->descriptor >= 0) {
    const bool failed = close(draft->descriptor) ||
                        (keep && draft->path && rename(draft->temporary_path, draft->path));
    if (keep && failed) error = errno, keep = false;
    if (!keep && draft->path) unlink(draft->temporary_path);
  }
  free(draft->path);
  free(draft->temporary_path);
  *draft = (FileDraft){.descriptor = -1};
  errno = error;
  return keep;
}

bool file_make_folders(const char *path) {
  char *partial = text_printf("%s/", path);
  bool made = true;
  for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    made = !mkdir(partial, 0700) || errno == EEXIST;
    *slash = '/';
  }
  free(partial);
  return made;
}

char *file_user_folder(const char *variable, const char *fallback) {
  const char *base = getenv(variable), *home = getenv("HOME");
  if (base && *base == '/') return text_printf("%s/cush", base);
  return home && *home ? text_printf("%s/%s/cush", home, fallback) : NULL;
}
