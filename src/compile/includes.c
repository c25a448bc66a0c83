#include "compile/includes.h"

#include <string.h>
#include <sys/stat.h>

#include "base/decode.h"
#include "base/file.h"
#include "base/mem.h"

const char *includes_folder(const char *flag) {
  if (span_starts(span_of(flag), "-I") && flag[2]) return flag + 2 + (flag[2] == '=');
  if (span_starts(span_of(flag), "-iquote")) return flag + strlen("-iquote");
  return span_starts(span_of(flag), "--include-path=") ? strchr(flag, '=') + 1 : NULL;
}

/* Returns a real path for the caller to free, or NULL. A pipe or a device may never end. */
static char *find_in(Span folder, Span name) {
  char *joined = name.text[0] == '/' ? mem_string(name.text, name.len)
                                     : text_printf("%.*s/%.*s", SPAN_ARGS(folder), SPAN_ARGS(name));
  for (char *at = joined + strlen(joined) - name.len; *at; at++)
    if (*at == '\\') *at = '/'; /* as written on Windows */
  struct stat status;
  char *real = !stat(joined, &status) && S_ISREG(status.st_mode) ? realpath(joined, NULL) : NULL;
  free(joined);
  return real;
}

static char *find(const char *const *flags, size_t flag_count, Span name, bool is_quoted) {
  char *path = NULL;
  for (size_t i = 0; i < flag_count && !path; i++)
    if (includes_folder(flags[i]) && (is_quoted || flags[i][1] != 'i'))
      path = find_in(span_of(includes_folder(flags[i])), name);
  return path;
}

bool includes_exists(const char *const *flags, size_t flag_count, Span name, bool is_quoted) {
  char *path = find(flags, flag_count, name, is_quoted);
  const bool exists = path != NULL;
  free(path);
  return exists;
}

char *includes_read(const char *const *flags, size_t flag_count, const char *includer, Span name,
                    Text *out) {
  char *path = includer
                   ? find_in((Span){includer, (size_t)(strrchr(includer, '/') - includer)}, name)
                   : NULL;
  if (!path) path = find(flags, flag_count, name, true);
  Text bytes = {0};
  if (!path || !file_read(path, &bytes)) {
    free(bytes.data);
    free(path);
    return NULL;
  }
  const Span all = text_span(&bytes);
  const size_t start = out->len;
  if (span_starts(all, "\xFF\xFE") || span_starts(all, "\xFE\xFF"))
    decode_utf16(all, out);
  else
    text_add(out, all.text, all.len);
  for (size_t i = start; i < out->len; i++)
    if (out->data[i] == '\r' && out->data[i + 1] != '\n') out->data[i] = '\n';
  free(bytes.data);
  return path;
}
