#include "base/zip.h"

#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"

enum { ARCHIVE_END = 1, PIECE_BYTES = 1 << 20 };

/* They are declared here, so that a build needs no headers of a library that few runs use. */
// clang-format off
#define ARCHIVE_FUNCTIONS(X) \
  X(Zip *, read_new, (void)) \
  X(int, read_support_format_zip_seekable, (Zip *)) \
  X(int, read_open_fd, (Zip *, int, size_t)) \
  X(int, read_open_memory, (Zip *, const void *, size_t)) \
  X(int, read_next_header, (Zip *, void **)) \
  X(const char *, entry_pathname, (void *)) \
  X(ssize_t, read_data, (Zip *, void *, size_t)) \
  X(const char *, error_string, (Zip *)) \
  X(int, read_free, (Zip *))
// clang-format on

/* Lua states on several threads share it. */
static struct {
#define X(result, name, params) result(*name) params;
  ARCHIVE_FUNCTIONS(X)
#undef X
  bool is_loaded;
  locale_t utf8; /* into which names are converted */
} archive;

static void load_library(void) {
  void *library = dlopen("libarchive.so.13", RTLD_LAZY);
  bool ok = library != NULL;
#define X(result, name, params) ok = ok && (archive.name = dlsym(library, "archive_" #name));
  ARCHIVE_FUNCTIONS(X)
#undef X
  archive.is_loaded = ok;
  archive.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

static bool fail(Zip *zip, Diag *diag) {
  const char *reason = archive.error_string(zip);
  return diag_fail(diag, 0, "it is a damaged zip archive: %s", reason ? reason : "it is truncated");
}

Zip *zip_open(const Input *input, Diag *diag) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_library);
  Zip *zip = archive.is_loaded ? archive.read_new() : NULL;
  if (!zip) {
    diag_fail(diag, 0, "a zip archive needs libarchive (Debian's libarchive13), which is missing");
    return NULL;
  }
  archive.read_support_format_zip_seekable(zip);
  if (!input->held) lseek(fileno(input->file), (off_t)input->start_bytes, SEEK_SET);
  if (input->held ? !archive.read_open_memory(zip, input->held, input->bytes)
                  : !archive.read_open_fd(zip, fileno(input->file), PIECE_BYTES))
    return zip;
  fail(zip, diag);
  zip_close(zip);
  return NULL;
}

bool zip_next(Zip *zip, const char **name, Diag *diag) {
  void *entry;
  const locale_t usual = uselocale(archive.utf8);
  const int status = archive.read_next_header(zip, &entry);
  *name = status ? NULL : archive.entry_pathname(entry);
  uselocale(usual);
  return *name || status == ARCHIVE_END || fail(zip, diag);
}

bool zip_read(Zip *zip, Input *member, size_t most_bytes, Progress *progress, Diag *diag) {
  Text bytes = {0};
  for (ssize_t len = 1; len; bytes.len += (size_t)len) {
    const bool has_room = bytes.len <= most_bytes && text_reserve(&bytes, PIECE_BYTES);
    *member = (Input){.bytes = bytes.len, .held = bytes.data};
    if (!has_room)
      return diag_fail(diag, 0, "out of memory: it unpacks to more than %zu bytes",
                       MIN(bytes.len, most_bytes));
    len = archive.read_data(zip, bytes.data + bytes.len, PIECE_BYTES);
    if (len < 0) return fail(zip, diag);
    if (!progress_add(progress, (size_t)len, diag)) return false;
  }
  return true;
}

void zip_close(Zip *zip) {
  if (zip) archive.read_free(zip);
}
