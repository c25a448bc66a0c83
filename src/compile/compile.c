/* PTX knows a parameter's size but not its type. So each kernel gets a probe: a variable, appended
 * to the source, that kernels/cush/probe.cuh fills with a description of the parameters. The first
 * run probes the kernels that a scan of the source finds; a second is needed only when that guess
 * was wrong. */
#include "compile/compile.h"

#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/room.h"
#include "compile/extract.h"
#include "compile/import.h"
#include "compile/includes.h"
#include "compile/names.h"
#include "compile/nvrtc.h"
#include "compile/scan.h"

enum { PROBE_KIND, PROBE_DTYPE, PROBE_ELEMENT_BYTES, PROBE_IS_CONST, PROBE_FIELDS };
/* Reading a source takes this much memory for each byte, when each byte is a token. */
enum { MAX_SOURCE_BYTES = 16 << 20, BYTES_PER_SOURCE_BYTE = 64 };

typedef struct {
  const CompileJob *job;
  Compiled *result;
  const Extracted *extracted; /* what to compile, or NULL for the source as it is */
  ScannedKernels scanned;
  size_t own_scanned_count; /* the rest are in headers */
  VEC(const char *) probes; /* an expression for each; the job's instances come first */
  NvrtcOutput output;
  size_t source_bytes; /* with the user's headers so far */
  Map counted_headers; /* a set of paths */
  bool has_given_up;   /* at a limit, at Ctrl-C, or for want of a compiler */
  Diag *diag;
} Compiler;

static const char *keep(Compiler *c, char *text) { return names_keep(&c->result->arena, text); }

/* Fails only when the compiler cannot run. An error in the source leaves no `ptx`. */
static bool run(Compiler *c) {
  if (c->has_given_up) return false;
  Text source = {0};
  const Extracted as_is = {.source = c->job->source, .standins = ""};
  const Extracted *input = c->extracted ? c->extracted : &as_is;
  text_format(&source, "#include <cush/probe.cuh>\n%s#line 1\n%s\n\n", input->standins,
              input->source);
  text_put(&source, "#line 1 \"" PTX_LIBRARY_FOLDER "probes\"\n");
  for (size_t i = 0; i < c->probes.count; i++)
    text_format(&source, "CUSH_PROBE(%zu, %s)\n", i, c->probes.items[i]);

  VEC(const char *) flags = {0};
  bool has_arch = false;
  for (size_t i = 0; i < c->job->flag_count; i++) {
    const Span flag = span_of(c->job->flags[i]);
    has_arch |= span_starts(flag, "-arch") || span_starts(flag, "--gpu-architecture");
    VEC_PUSH(flags, flag.text);
  }
  VEC_PUSH(flags, c->job->unoptimised ? "-G" : "-lineinfo");
  VEC_PUSH(flags, "--device-int128");
  VEC_PUSH(flags, "--diag-warn=175"); /* a constant subscript that is out of range */

  const NvrtcJob job = {
      source.data,     flags.items,          flags.count,          c->probes.items,
      c->probes.count, input->headers.items, input->headers.count, has_arch ? 0 : c->job->arch};
  ptx_free(c->result->ptx);
  c->result->ptx = NULL;
  bool ok = nvrtc_run(&job, &c->output, c->diag);
  c->has_given_up = !ok;
  Diag cause;
  if (ok && c->output.ptx &&
      !(c->result->ptx = ptx_parse(c->output.ptx, strlen(c->output.ptx), &cause)))
    ok = cause.line ? diag_fail(c->diag, 0,
                                "cannot read the PTX, perhaps because of inline assembly: %.900s",
                                cause.message)
                    : diag_fail(c->diag, 0, "%s", cause.message);
  free(flags.items);
  free(source.data);
  return ok;
}

static int probe_of(const Compiler *c, const char *symbol) {
  const char *line = c->output.symbols;
  for (size_t i = 0; i < c->probes.count; i++) {
    const Span found = {line, strcspn(line, "\n")};
    if (span_is(found, symbol)) return (int)i;
    line += found.len + 1;
  }
  return -1;
}

static bool probe_the_rest(Compiler *c) {
  VEC(const char *) missing = {0};
  VEC_EACH (function, c->result->ptx->functions) {
    if (!function->is_kernel || !function->is_defined || probe_of(c, function->name) >= 0) continue;
    const char *types, *name = names_split_symbol(&c->result->arena, function->name, &types);
    if (span_starts(span_of(name), "cub::")) continue; /* its headers bring an empty kernel */
    VEC_PUSH(missing,
             *types ? keep(c, text_printf("static_cast<void (*)%s>(%s)", types, name)) : name);
  }
  VEC_EACH (probe, missing) VEC_PUSH(c->probes, *probe);
  free(missing.items);
  return missing.count > 0;
}

static void probe_scanned(Compiler *c) {
  VEC_EACH (kernel, c->scanned) {
    const bool is_own = kernel < c->scanned.items + c->own_scanned_count;
    if (!kernel->is_definition || (!is_own && !c->extracted && c->job->kind != SOURCE_FILE))
      continue;
    if (kernel->is_template) VEC_PUSH(c->result->templates, kernel->name);
    bool is_new = !kernel->is_template;
    VEC_EACH (probe, c->probes) is_new &= strcmp(*probe, kernel->name) != 0;
    if (is_new) VEC_PUSH(c->probes, kernel->name);
  }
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
  if (probe_id < 0) return;
  const PtxVariable *probe = &ptx->variables.items[probe_id];
  const char *types, *name = names_split_symbol(&c->result->arena, kernel->name, &types);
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

static bool first_error_is_a_probes(const char *log) {
  const char *error = strstr(log, "): error"), *line = error;
  while (line && line > log && line[-1] != '\n') line--;
  return error && (span_starts(span_of(line), PTX_LIBRARY_FOLDER "probes") ||
                   span_starts(span_of(line), "__nv_name_map"));
}

static bool compile_with_probes(Compiler *c, const Extracted *extracted) {
  c->extracted = extracted;
  c->probes.count = c->result->templates.count = 0;
  for (size_t i = 0; i < c->job->instance_count; i++) VEC_PUSH(c->probes, c->job->instances[i]);
  probe_scanned(c);
  if (!run(c)) return false;
  if (!c->output.ptx && c->probes.count > c->job->instance_count &&
      first_error_is_a_probes(c->output.log)) {
    c->probes.count = c->job->instance_count;
    if (!run(c)) return false;
  }
  if (c->output.ptx && probe_the_rest(c) && !run(c)) return false;
  return c->output.ptx || diag_fail(c->diag, 0, "the source does not compile");
}

/* Counts a source or one of its headers, and gives up if that is too much to read. */
static bool admit(Compiler *c, size_t bytes) {
  if (c->has_given_up) return false;
  c->source_bytes += bytes;
  if (c->source_bytes > MAX_SOURCE_BYTES)
    diag_fail(c->diag, 0, "a source, with its own headers, has at most %d MiB; got %zu bytes",
              MAX_SOURCE_BYTES >> 20, c->source_bytes);
  else if (!room_has(bytes * BYTES_PER_SOURCE_BYTE))
    diag_fail(c->diag, 0, "out of memory: the host has no room to read %zu bytes of source", bytes);
  else if (mem_keep_reserve(c->diag))
    return true;
  c->has_given_up = true;
  return false;
}

static char *read_header(void *context, const char *includer, Span name, Text *text) {
  Compiler *c = context;
  char *path = includes_read(c->job->flags, c->job->flag_count, includer, name, text);
  if (!path || map_get(&c->counted_headers, span_of(path), 0) >= 0) return path;
  if (admit(c, text->len)) {
    map_set(&c->counted_headers, span_of(keep(c, text_printf("%s", path))), 0, 0);
    return path;
  }
  free(path);
  return NULL;
}

static Extractor *new_extractor(Compiler *c) {
  Text macros = {0}, wanted = {0};
  text_put(&macros, "");
  text_put(&wanted, "");
  for (size_t i = 0; i < c->job->flag_count; i++) {
    const char *flag = c->job->flags[i];
    if (!span_starts(span_of(flag), "-D")) continue;
    text_format(&macros, "#define %s\n", flag + strlen("-D"));
    text_format(&wanted, "%s\n", flag + strlen("-D"));
  }
  for (size_t i = 0; i < c->job->instance_count; i++)
    text_format(&wanted, "%s\n", c->job->instances[i]);
  return extract_new(&(ExtractJob){c->job->source, NVRTC_SOURCE_NAME, keep(c, macros.data),
                                   keep(c, wanted.data), read_header, c});
}

/* On failure, gives the messages of the last attempt that lacked nothing the kernels need. */
static bool compile_extracted(Compiler *c, Extractor *extractor, Text *failure) {
  enum { MAX_ATTEMPTS = 4 };
  for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    if (compile_with_probes(c, extract_result(extractor))) return true;
    if (!c->output.storage.len) break;
    if (!extract_is_to_blame(extractor, c->output.log)) {
      failure->len = 0;
      text_format(failure, "%s%s", c->extracted->notes, c->output.log);
    }
    if (!extract_drop_rejected(extractor, c->output.log)) break;
  }
  return false;
}

/* A source that the compiler accepts is compiled as it is. Failures are not cached, though, so
 * with what is plainly a whole program that is tried last. */
static bool compile_any(Compiler *c, Text *failure) {
  Extractor *extractor = new_extractor(c);
  const Extracted *extracted = extract_result(extractor);
  VEC_EACH (header, extracted->headers) {
    scan_kernels(header->text, &c->result->arena, &c->scanned);
    VEC_PUSH(c->result->headers, keep(c, text_printf("%s", header->path)));
  }
  const bool is_program = extracted->is_program;
  const bool may_help = extracted->is_changed || c->job->kind == SOURCE_FILE;
  const bool ok = (!is_program && compile_with_probes(c, NULL)) ||
                  (may_help && compile_extracted(c, extractor, failure)) ||
                  (is_program && compile_with_probes(c, NULL));
  c->extracted = NULL;
  extract_free(extractor);
  return ok;
}

Compiled *compile_source(const CompileJob *job, Text *log, Diag *diag) {
  if (job->kind == SOURCE_PTX) return import_ptx(job->source, diag);
  Compiler c = {.job = job, .result = mem_alloc(1, sizeof(Compiled)), .diag = diag};
  Text failure = {0};
  if (admit(&c, strlen(job->source))) scan_kernels(job->source, &c.result->arena, &c.scanned);
  c.own_scanned_count = c.scanned.count;
  if (!c.has_given_up &&
      (job->kind == SOURCE_DEVICE ? compile_with_probes(&c, NULL) : compile_any(&c, &failure))) {
    VEC_EACH (function, c.result->ptx->functions)
      if (function->is_kernel && function->is_defined) add_signature(&c, function);
  } else {
    compile_free(c.result);
    c.result = NULL;
  }
  if (!c.has_given_up)
    text_put(log, text_span(!c.result && failure.len ? &failure : &c.output.storage).text);
  free(failure.data);
  free(c.output.storage.data);
  map_free(&c.counted_headers);
  free(c.probes.items);
  free(c.scanned.items);
  return c.result;
}

void compile_free(Compiled *compiled) {
  if (!compiled) return;
  ptx_free(compiled->ptx);
  free(compiled->kernels.items);
  free(compiled->templates.items);
  free(compiled->headers.items);
  arena_free(&compiled->arena);
  free(compiled);
}
