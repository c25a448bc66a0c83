#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/mem.h"

enum { MAX_READ_BYTES = 1 << 30 };

bool file_fail(Diag *diag) { return diag_fail(diag, 0, "%s", strerror(errno)); }

bool file_read(const char *path, Text *out) {
  FILE *file = fopen(path, "rbe");
  if (!file) return false;
  char chunk[1 << 16];
  size_t len;
  text_put(out, "");
  int error = 0;
  while (!error && (len = fread(chunk, 1, sizeof chunk, file))) {
    if (out->len + len > MAX_READ_BYTES)
      error = EFBIG;
    else if (!text_reserve(out, len))
      error = ENOMEM;
    else
      text_add(out, chunk, len);
  }
  if (ferror(file)) error = errno;
  fclose(file);
  errno = error;
  return !error;
}

/* A write past the limit on file sizes, or into a pipe that nobody reads, would end the process
 * with a signal. This one only fails. */
static ssize_t write_quietly(int descriptor, const void *bytes, size_t len) {
  sigset_t fatal, before;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGXFSZ);
  sigaddset(&fatal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &fatal, &before);
  const ssize_t written = write(descriptor, bytes, len);
  const int error = errno;
  if (written < (ssize_t)len) sigtimedwait(&fatal, NULL, &(struct timespec){0});
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  errno = error;
  return written;
}

bool file_write_all(int descriptor, const void *bytes, size_t len) {
  for (const char *at = bytes; len;) {
    const ssize_t written = write_quietly(descriptor, at, len);
    if (written < 0 && errno == EAGAIN)
      poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
    else if (written < 0 && errno != EINTR)
      return false;
    at += MAX(written, 0);
    len -= (size_t)MAX(written, 0);
    if (len && interrupt_pending()) {
      errno = EINTR;
      return false;
    }
  }
  return true;
}

static int folder_len(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

/* Returns where a chain of symbolic links ends, whether or not a file is there yet. */
static char *follow_links(const char *path) {
  enum { MOST_LINKS = 40 };
  char *end = text_printf("%s", path), target[PATH_MAX];
  ssize_t len;
  for (int hops = 0; hops < MOST_LINKS && (len = readlink(end, target, sizeof target)) > 0;
       hops++) {
    char *next =
        text_printf("%.*s%.*s", *target == '/' ? 0 : folder_len(end), end, (int)len, target);
    free(end);
    end = next;
  }
  return end;
}

/* Returns standard output or standard error if it is this file, and else -1. */
static int standard_stream(const struct stat *file) {
  struct stat stream;
  for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
    if (!fstat(descriptor, &stream) && stream.st_dev == file->st_dev &&
        stream.st_ino == file->st_ino)
      return descriptor;
  return -1;
}

/* A signal that would end the process first removes the draft. Of several at once, one is covered. */
static const int FATAL_SIGNALS[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
static const char *_Atomic doomed_path;

static void remove_and_die(int number) {
  const char *path = atomic_exchange(&doomed_path, NULL);
  if (path) unlink(path);
  signal(number, SIG_DFL);
  raise(number);
}

/* Leaves alone a signal that is ignored, or that another part handles. */
static void swap_handlers(sighandler_t old, sighandler_t new) {
  for (size_t i = 0; i < COUNT_OF(FATAL_SIGNALS); i++) {
    struct sigaction now;
    if (!sigaction(FATAL_SIGNALS[i], NULL, &now) && now.sa_handler == old)
      sigaction(FATAL_SIGNALS[i], &(struct sigaction){.sa_handler = new}, NULL);
  }
}

bool file_draft(FileDraft *draft, const char *path) {
  *draft = (FileDraft){.descriptor = -1};
  struct stat old;
  const bool is_dash = !strcmp(path, "-"), exists = !is_dash && !stat(path, &old);
  if (!is_dash && !exists && (errno != ENOENT || !*path)) return false;
  const int stream = is_dash ? STDOUT_FILENO : exists ? standard_stream(&old) : -1;
  if (stream >= 0 || (exists && (!S_ISREG(old.st_mode) || !old.st_nlink))) {
    fflush(stdout); /* what was printed comes first */
    draft->descriptor = stream >= 0 ? fcntl(stream, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return draft->descriptor >= 0;
  }
  if (exists && access(path, W_OK)) return false;
  draft->path = follow_links(path);
  for (int attempt = 0; draft->descriptor < 0 && (!attempt || errno == EEXIST); attempt++) {
    free(draft->temporary_path);
    draft->temporary_path =
        text_printf("%.*s.cush-%d-%d", folder_len(draft->path), draft->path, getpid(), attempt);
    draft->descriptor =
        open(draft->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
  }
  if (draft->descriptor < 0) return file_finish(draft, false);
  if (atomic_compare_exchange_strong(&doomed_path, &(const char *){NULL}, draft->temporary_path))
    swap_handlers(SIG_DFL, remove_and_die);
  if (!exists) return true;
  /* The group's rights go only to the same group. */
  const bool has_group = !fchown(draft->descriptor, old.st_uid, old.st_gid) ||
                         !fchown(draft->descriptor, (uid_t)-1, old.st_gid);
  fchmod(draft->descriptor, old.st_mode & (has_group ? 0777 : 0707));
  return true;
}

/* Some file systems cannot do it, and say so with EINVAL. */
bool file_sync(const FileDraft *draft) {
  return !draft->path || !fsync(draft->descriptor) || errno == EINVAL;
}

bool file_finish(FileDraft *draft, bool keep) {
  int error = errno;
  if (draft->descriptor >= 0) {
    const bool failed = close(draft->descriptor) ||
                        (keep && draft->path && rename(draft->temporary_path, draft->path));
    if (keep && failed) error = errno, keep = false;
    if (!keep && draft->path) unlink(draft->temporary_path);
  }
  if (draft->temporary_path && doomed_path == draft->temporary_path) {
    swap_handlers(remove_and_die, SIG_DFL);
    doomed_path = NULL;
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
