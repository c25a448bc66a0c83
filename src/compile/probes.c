#include "compile/probes.h"

#include <limits.h>
#include <string.h>

#include "base/room.h"
#include "compile/import.h"
#include "compile/includes.h"
#include "compile/names.h"
#include "compile/nvrtc.h"

enum { PROBE_KIND, PROBE_DTYPE, PROBE_ELEMENT_BYTES, PROBE_IS_CONST, PROBE_FIELDS };
enum { DEFAULT_CPU_S = 60 };
#define MAX_MEMORY_BYTES ((size_t)4 << 30)
#define PROBES_FILE PTX_LIBRARY_FOLDER "probes"

static const char *keep(Compiler *c, char *text) { return names_keep(&c->result->arena, text); }

void probes_add_header(Compiler *c, const char *path, const char *text) {
  VEC_PUSH(c->result->headers, keep(c, text_printf("%s", path)));
  if (strstr(text, "__global__")) scan_kernels(text, &c->result->arena, &c->scanned);
}

static void add_listed_headers(Compiler *c, const char *list) {
  for (size_t len; (len = strcspn(list, "\n")); list += len + 1) {
    Text text = {0};
    char *path = includes_read(NULL, 0, "/", (Span){list, len}, &text);
    if (path) probes_add_header(c, path, text_span(&text).text);
    free(path);
    free(text.data);
  }
}

static unsigned allowed_seconds(void) {
  const char *chosen = getenv("CUSH_COMPILE_SECONDS");
  const long seconds = chosen ? strtol(chosen, NULL, 10) : 0;
  return seconds > 0 ? (unsigned)MIN(seconds, INT_MAX) : DEFAULT_CPU_S;
}

static bool run_backend(Compiler *c, BackendJob job) {
  VEC(const char *) flags = {0};
  for (size_t i = 0; i < c->job->flag_count; i++) {
    const Span flag = span_of(c->job->flags[i]);
    const char *folder = c->route == ROUTE_NVCC ? NULL : includes_folder(flag.text);
    if (span_starts(flag, "-arch") || span_starts(flag, "--gpu-architecture")) job.arch = 0;
    if (!span_starts(flag, "-Xptxas") && (!folder || c->reads_folders))
      VEC_PUSH(flags, folder ? keep(c, text_printf("-I%s", folder)) : flag.text);
  }
  VEC_PUSH(flags, c->job->unoptimised ? "-G" : "-lineinfo");
  VEC_PUSH(flags, "--device-int128");
  VEC_PUSH(flags, "--diag-warn=175"); /* a constant subscript that is out of range */
  if (c->route == ROUTE_QUICK) VEC_PUSH(flags, "-DCUSH_AS_NVCC");
  job.flags = flags.items, job.flag_count = flags.count;
  job.cpu_s = allowed_seconds();
  job.memory_bytes = MIN(room_measure().free_bytes, MAX_MEMORY_BYTES);
  const Backend *backend = c->route == ROUTE_NVCC ? &c->job->nvcc : &nvrtc_backend;
  c->output.len = 0;
  const BackendEnd end = backend->run(backend->context, &job, &c->output, c->diag);
  free(flags.items);
  if (end == BACKEND_OUT_OF_TIME)
    diag_fail(c->diag, 0, "the compiler passed its limit of %u s; CUSH_COMPILE_SECONDS sets it",
              job.cpu_s);
  if (end == BACKEND_DIED)
    diag_fail(c->diag, 0, "the compiler crashed, or ran out of memory at its limit of %zu MiB",
              job.memory_bytes >> 20);
  c->has_given_up = end != BACKEND_RAN;
  return !c->has_given_up;
}

static const char *string_after(const char *text) { return text + strlen(text) + 1; }

/* Takes in what the backend gave. Errors in the source leave `result->ptx` as it was. */
static bool read_output(Compiler *c) {
  const char *headers = string_after(c->output.data), *symbols = string_after(headers);
  if (!c->result->headers.count) add_listed_headers(c, headers);
  if (symbols >= c->output.data + c->output.len)
    return diag_fail(c->diag, 0, "the source does not compile");
  const char *text = string_after(symbols);
  VEC_EACH (probe, c->probes) {
    const size_t len = strcspn(symbols, "\n");
    if (probe->is_type || !probe->expression) continue;
    probe->symbol = arena_string(&c->result->arena, symbols, len);
    symbols += len + (symbols[len] != 0);
  }
  Diag cause;
  ptx_free(c->result->ptx);
  if ((c->result->ptx = ptx_parse(text, strlen(text), &cause))) return true;
  c->has_given_up = true;
  return cause.line ? diag_fail(c->diag, 0,
                                "cannot read the PTX, perhaps because of inline assembly: %.900s",
                                cause.message)
                    : diag_fail(c->diag, 0, "%s", cause.message);
}

/* Probe N is on line N + 1 of its file. */
static bool run(Compiler *c) {
  if (c->has_given_up) return false;
  Text source = {0};
  VEC(const char *) expressions = {0};
  const Extracted as_is = {.source = c->job->source, .standins = ""};
  const Extracted *input = c->extracted ? c->extracted : &as_is;
  text_format(&source, "#include <cush/probe.cuh>\n%s#line 1 \"" BACKEND_SOURCE_NAME "\"\n%s\n\n",
              input->standins, input->source);
  text_put(&source, "#line 1 \"" PROBES_FILE "\"\n");
  for (size_t i = 0; i < c->probes.count; i++) {
    const Probe *probe = &c->probes.items[i];
    if (probe->expression) text_format(&source, "CUSH_PROBE(%zu, %s)", i, probe->expression);
    if (probe->expression && !probe->is_type) {
      text_format(&source, " CUSH_SYMBOL(%zu, %s)", expressions.count, probe->expression);
      VEC_PUSH(expressions, probe->expression);
    }
    text_put(&source, "\n");
  }
  const bool ok =
      run_backend(
          c, (BackendJob){source.data, .expressions = expressions.items,
                          .expression_count = expressions.count, .headers = input->headers.items,
                          .header_count = input->headers.count, .arch = c->job->arch}) &&
      read_output(c);
  free(expressions.items);
  free(source.data);
  return ok;
}

static int probe_of(const Compiler *c, const char *symbol) {
  VEC_EACH (probe, c->probes)
    if (probe->symbol && !strcmp(probe->symbol, symbol)) return (int)(probe - c->probes.items);
  return -1;
}

/* Returns whether it added any. */
static bool probe_scanned(Compiler *c, size_t first) {
  const size_t count = c->probes.count;
  for (size_t i = first; i < (c->counts_headers ? c->scanned.count : c->own_scanned_count); i++) {
    const ScannedKernel *kernel = &c->scanned.items[i];
    if (!kernel->is_definition) continue;
    if (kernel->is_template) VEC_PUSH(c->result->templates, kernel->name);
    bool is_new = !kernel->is_template;
    VEC_EACH (probe, c->probes)
      is_new &= !probe->expression || strcmp(probe->expression, kernel->name) != 0;
    if (is_new) VEC_PUSH(c->probes, ((Probe){.expression = kernel->name}));
  }
  return c->probes.count > count;
}

/* Thrust's and CUB's own are no kernels of the user's. */
static bool is_users(Compiler *c, const PtxFunction *function, const char **name,
                     const char **types) {
  if (!function->is_kernel || !function->is_defined) return false;
  *name = names_split_symbol(&c->result->arena, function->name, types);
  return !span_starts(span_of(*name), "cub::") && !span_starts(span_of(*name), "thrust::");
}

/* Returns whether there were any. */
static bool probe_the_rest(Compiler *c) {
  const size_t count = c->probes.count;
  const char *name, *types;
  VEC_EACH (function, c->result->ptx->functions)
    if (is_users(c, function, &name, &types) && probe_of(c, function->name) < 0)
      VEC_PUSH(c->probes, ((Probe){*types ? keep(c, text_printf("(void (*)%s)0", types)) : name,
                                   keep(c, text_printf("%s", function->name)), true}));
  return c->probes.count > count;
}

/* Drops the probes from `first` on that the log has errors about. Returns whether there were any. */
static bool drop_refused(Compiler *c, size_t first) {
  bool has_dropped = false;
  for (const char *at = c->output.data; (at = strstr(at, PROBES_FILE "("));) {
    char *rest;
    const size_t number = strtoul(at + strlen(PROBES_FILE "("), &rest, 10) - 1;
    at = rest;
    if (number < first || number >= c->probes.count ||
        strncmp(rest, "): error", strlen("): error")) != 0)
      continue;
    has_dropped = true;
    c->probes.items[number].expression = NULL;
  }
  return has_dropped;
}

/* The scan runs no preprocessor, so it may name a kernel that is not there. And the type of a lambda, or one
 * that is local to a function, cannot be named at all. */
static bool run_with_what_compiles(Compiler *c, size_t first) {
  enum { MAX_RUNS = 4 };
  for (int runs = 1; !run(c); runs++) {
    if (c->has_given_up || runs == MAX_RUNS || !drop_refused(c, first)) return false;
    for (size_t i = first; i < c->probes.count; i++)
      if (runs + 1 == MAX_RUNS) c->probes.items[i].expression = NULL;
  }
  return true;
}

bool probes_compile(Compiler *c) {
  c->probes.count = c->result->templates.count = 0;
  for (size_t i = 0; i < c->job->instance_count; i++)
    VEC_PUSH(c->probes, ((Probe){.expression = c->job->instances[i]}));
  const size_t scanned_count = c->scanned.count;
  probe_scanned(c, 0);
  if (!run_with_what_compiles(c, c->job->instance_count)) return false;
  const size_t first_count = c->probes.count;
  const bool has_more = probe_scanned(c, scanned_count);
  if (c->job->is_draft && c->result->templates.count) return true;
  if (has_more && !run_with_what_compiles(c, first_count)) return false;
  const size_t second_count = c->probes.count;
  return !probe_the_rest(c) || run_with_what_compiles(c, second_count);
}

static const ScannedKernel *declaration_of(const Compiler *c, const char *name, int param_count) {
  const ScannedKernel *best = NULL;
  VEC_EACH (kernel, c->scanned)
    if (span_is((Span){name, strcspn(name, "<")}, kernel->name) &&
        kernel->param_count == (size_t)param_count && (!best || !best->is_definition))
      best = kernel;
  return best;
}

static uint32_t probed(const PtxVariable *probe, int param, int field) {
  const size_t offset = sizeof(uint32_t) * (size_t)(param * PROBE_FIELDS + field);
  uint32_t value = 0;
  if (offset < probe->initial_bytes)
    memcpy(&value, probe->initial + offset, MIN(sizeof value, probe->initial_bytes - offset));
  return value;
}

static void add_signature(Compiler *c, const PtxFunction *kernel) {
  const PtxModule *ptx = c->result->ptx;
  const int number = probe_of(c, kernel->name), count = kernel->header.param_count;
  const int probe_id = ptx_find_variable(ptx, keep(c, text_printf("cush_probe_%d", number)));
  const char *types, *name;
  if (!is_users(c, kernel, &name, &types)) return;
  if (probe_id < 0) {
    import_add_untyped(c->result, kernel);
    return;
  }
  const PtxVariable *probe = &ptx->variables.items[probe_id];
  const ScannedKernel *declared = declaration_of(c, name, count);
  if ((size_t)number < c->job->instance_count)
    name = keep(c, text_printf("%s", c->job->instances[number]));

  Param *params = arena_alloc(&c->result->arena, (size_t)count * sizeof *params);
  for (int i = 0; i < count; i++) {
    const PtxVariable *variable = &ptx->variables.items[kernel->header.first_param + i];
    const uint32_t dtype = probed(probe, i, PROBE_DTYPE);
    const bool named = declared && *declared->params[i].name;
    params[i] = (Param){
        .kind = (ParamKind)probed(probe, i, PROBE_KIND),
        .name = named ? declared->params[i].name : keep(c, text_printf("argument%d", i + 1)),
        .declaration = declared ? declared->params[i].declaration : "",
        .offset_bytes = variable->offset_bytes,
        .bytes = variable->bytes,
        .has_dtype = dtype < DTYPE_COUNT,
        .dtype = dtype < DTYPE_COUNT ? (Dtype)dtype : DTYPE_U8,
        .element_bytes = probed(probe, i, PROBE_ELEMENT_BYTES),
        .is_const = probed(probe, i, PROBE_IS_CONST)};
  }
  names_add_signature(c->result, kernel, name, types, params);
}

void probes_add_signatures(Compiler *c) {
  VEC_EACH (function, c->result->ptx->functions)
    if (function->is_kernel && function->is_defined) add_signature(c, function);
}
