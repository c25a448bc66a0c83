#include "compile/assemble.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "compile/cache.h"
#include "compile/toolkit.h"

enum { INPUT, OUTPUT, LOG, FILE_COUNT };
enum { FLAG_BYTES = 32 };

#define FORWARDED "-Xptxas="

AssembleOptions assemble_options(const char *const *flags, size_t flag_count) {
  AssembleOptions options = {0, flags, flag_count};
  for (size_t i = 0; i < flag_count; i++) {
    const char *flag = strstr(flags[i], "-maxrregcount=");
    if (flag) options.max_registers = (int)strtol(strchr(flag, '=') + 1, NULL, 10);
  }
  return options;
}

static const char *forwarded(const char *flag) {
  return span_starts(span_of(flag), FORWARDED) ? flag + strlen(FORWARDED) : NULL;
}

/* The files live in memory, so a full or read-only disk does not matter. `more` are further options, up
 * to a NULL. Fails only if ptxas could not run to its end; `image` stays empty if it refused. */
static bool run_ptxas(char *ptxas, Span ptx, char *const *more, const AssembleOptions *options,
                      Text *image, Text *log, Diag *diag) {
  enum { MAX_OWN_OPTIONS = 12 };
  int files[FILE_COUNT], error = 0, status = 0;
  char paths[FILE_COUNT][32], registers[FLAG_BYTES];
  for (int i = 0; i < FILE_COUNT; i++) {
    files[i] = memfd_create("cush", 0);
    if (files[i] < 0) error = errno;
    snprintf(paths[i], sizeof paths[i], "/proc/self/fd/%d", files[i]);
  }
  if (!error && !file_write_all(files[INPUT], ptx.text, ptx.len)) error = errno;
  snprintf(registers, sizeof registers, "-maxrregcount=%d", options->max_registers);
  char **args = mem_alloc(options->flag_count + MAX_OWN_OPTIONS, sizeof *args), **next = args;
  *next++ = ptxas, *next++ = paths[INPUT], *next++ = "-o", *next++ = paths[OUTPUT];
  *next++ = "--split-compile=0";
  while (*more) *next++ = *more++;
  if (options->max_registers) *next++ = registers;
  for (size_t i = 0; i < options->flag_count; i++)
    if (forwarded(options->flags[i])) *next++ = (char *)forwarded(options->flags[i]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, files[LOG], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, files[LOG], STDERR_FILENO);
  pid_t child = 0;
  if (!error) error = posix_spawn(&child, ptxas, &actions, NULL, args, environ);
  posix_spawn_file_actions_destroy(&actions);
  free(args);
  while (!error && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;

  /* A process that ignores SIGCHLD is told no status. */
  const bool has_failed = status || lseek(files[OUTPUT], 0, SEEK_END) <= 0;
  if (!error && (!file_read(paths[LOG], log) || (!has_failed && !file_read(paths[OUTPUT], image))))
    error = errno;
  for (int i = 0; i < FILE_COUNT; i++)
    if (files[i] >= 0) close(files[i]);
  if (error) return diag_fail(diag, 0, "cannot run %s: %s", ptxas, strerror(error));
  return !(WIFSIGNALED(status) || (has_failed && !log->len)) ||
         diag_fail(diag, 0, "the assembler failed: it was stopped");
}

/* Machine code runs on one generation only, so it is made for the GPU, whatever older one the PTX
 * names. A suffix, as in sm_90a, stays. */
static bool choose_arch(Span ptx, int arch, char flag[static FLAG_BYTES], Diag *diag) {
  static const char DIRECTIVE[] = "\n.target sm_";
  const char *target = strstr(ptx.text, DIRECTIVE);
  char *suffix = "";
  const long named = target ? strtol(target + strlen(DIRECTIVE), &suffix, 10) : arch;
  const int suffix_len = (int)strspn(suffix, "af");
  snprintf(flag, FLAG_BYTES, "-arch=sm_%d%.*s", arch, suffix_len, suffix);
  return (*suffix == 'a' ? named == arch : named <= arch) ||
         diag_fail(diag, 0, "it was built for sm_%ld%.*s, which this GPU (sm_%d) cannot run", named,
                   suffix_len, suffix, arch);
}

/* The compiler writes a quote in a file's name as \", but to ptxas that ends the string, and the
 * rest of the name would be read as PTX. */
static void add_with_safe_names(Text *out, Span ptx) {
  const char *copied = ptx.text, *end = ptx.text + ptx.len;
  for (const char *at = ptx.text; (at = strstr(at, "\t.file\t"));) {
    for (at++; at < end && *at != '\n'; at++) {
      if (*at != '\\' || at + 1 == end || *++at != '"') continue;
      text_add(out, copied, (size_t)(at - copied));
      text_put(out, "042");
      copied = at + 1;
    }
  }
  text_add(out, copied, (size_t)(end - copied));
}

/* Completes a key of the cache, and returns the PTX that it ends with. */
static Span finish_key(Text *key, const Toolkit *toolkit, Span ptx,
                       const AssembleOptions *options) {
  text_format(key, " %s %d\n", toolkit->identity, options->max_registers);
  for (size_t i = 0; i < options->flag_count; i++)
    if (forwarded(options->flags[i])) text_format(key, "%s\n", options->flags[i]);
  const size_t head_len = key->len;
  add_with_safe_names(key, ptx);
  return (Span){key->data + head_len, key->len - head_len};
}

bool assemble_ptx(Span ptx, int arch, const AssembleOptions *options, Text *image, Diag *diag) {
  const Toolkit *toolkit = toolkit_find(diag);
  char flag[FLAG_BYTES];
  if (!toolkit || !choose_arch(ptx, arch, flag, diag)) return false;
  Text key = {0}, log = {0};
  text_format(&key, "cubin %s", flag);
  ptx = finish_key(&key, toolkit, ptx, options);
  bool ok = cache_get(text_span(&key), image);
  if (!ok && toolkit->ptxas_path &&
      run_ptxas(toolkit->ptxas_path, ptx, (char *[]){flag, NULL}, options, image, &log, diag) &&
      (ok = image->len || diag_fail(diag, 0, "the assembler failed: %s", log.data)))
    cache_put(text_span(&key), text_span(image));
  if (!ok && (!toolkit->ptxas_path || strstr(diag->message, "option 'gpu-name'"))) {
    text_add(image, ptx.text, ptx.len);
    ok = true;
  }
  free(key.data);
  free(log.data);
  return ok;
}

bool assemble_log(Span ptx, const char *kernel, const char *arch, const AssembleOptions *options,
                  Text *log, Diag *diag) {
  const Toolkit *toolkit = toolkit_find(diag);
  if (!toolkit || !toolkit->ptxas_path) return toolkit != NULL;
  Text key = {0}, image = {0};
  text_format(&key, "log %s %s", arch, kernel);
  ptx = finish_key(&key, toolkit, ptx, options);
  char *const more[] = {"-v", "-arch", (char *)arch, "-e", (char *)kernel, NULL};
  bool ok = cache_get(text_span(&key), log);
  if (!ok && (ok = run_ptxas(toolkit->ptxas_path, ptx, more, options, &image, log, diag)))
    cache_put(text_span(&key), text_span(log));
  free(key.data);
  free(image.data);
  return ok;
}
