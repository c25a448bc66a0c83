/* Chooses the route by which a source is compiled, and strips it if no other serves. */
#include "compile/compile.h"

#include <string.h>

#include "base/map.h"
#include "base/room.h"
#include "compile/import.h"
#include "compile/includes.h"
#include "compile/names.h"
#include "compile/probes.h"
#include "compile/quick.h"

/* Reading a source takes this much memory for each byte, when each byte is a token. */
enum { MAX_SOURCE_BYTES = 16 << 20, BYTES_PER_SOURCE_BYTE = 64 };

typedef struct {
  Compiler compiler;
  size_t source_bytes; /* with the user's headers so far */
  Map counted_headers; /* a set of paths */
  Text refusal;        /* nvcc's log, if it failed */
  Text failure;        /* the log to give, if that is not the last one */
} Router;

static const char *keep(Compiler *c, char *text) { return names_keep(&c->result->arena, text); }

/* Counts a source or one of its headers, and gives up if that is too much to read. */
static bool admit(Router *r, size_t bytes) {
  Compiler *c = &r->compiler;
  if (c->has_given_up) return false;
  r->source_bytes += bytes;
  if (r->source_bytes > MAX_SOURCE_BYTES)
    diag_fail(c->diag, 0, "a source, with its own headers, has at most %d MiB; got %zu bytes",
              MAX_SOURCE_BYTES >> 20, r->source_bytes);
  else if (!room_has(bytes * BYTES_PER_SOURCE_BYTE))
    diag_fail(c->diag, 0, "out of memory: the host has no room to read %zu bytes of source", bytes);
  else if (mem_keep_reserve(c->diag))
    return true;
  c->has_given_up = true;
  return false;
}

static char *read_header(void *context, const char *includer, Span name, Text *text) {
  Router *r = context;
  Compiler *c = &r->compiler;
  char *path = includes_read(c->job->flags, c->job->flag_count, includer, name, text);
  if (!path || map_get(&r->counted_headers, span_of(path), 0) >= 0) return path;
  if (admit(r, text->len)) {
    map_set(&r->counted_headers, span_of(keep(c, text_printf("%s", path))), 0, 0);
    return path;
  }
  free(path);
  return NULL;
}

static Extractor *new_extractor(Router *r) {
  Compiler *c = &r->compiler;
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
  return extract_new(&(ExtractJob){c->job->source, BACKEND_SOURCE_NAME, keep(c, macros.data),
                                   keep(c, wanted.data), read_header, r});
}

/* On failure, keeps the messages of the last attempt that lacked nothing the kernels need. */
static bool compile_extracted(Router *r, Extractor *extractor) {
  enum { MAX_ATTEMPTS = 5 };
  Compiler *c = &r->compiler;
  for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    c->extracted = extract_result(extractor);
    c->reads_folders = c->extracted->has_computed_include;
    c->counts_headers = true;
    if (probes_compile(c)) return true;
    if (c->has_given_up) break;
    if (!extract_is_to_blame(extractor, c->output.data)) {
      r->failure.len = 0;
      text_format(&r->failure, "%s%s", c->extracted->notes, c->output.data);
    }
    if (!extract_learn(extractor, c->output.data)) break;
  }
  return false;
}

static bool compile_as_it_is(Compiler *c, const QuickSurvey *survey) {
  c->extracted = NULL;
  c->reads_folders = survey->has_own_headers;
  c->counts_headers = c->job->kind == SOURCE_FILE || survey->is_program;
  return probes_compile(c);
}

/* What NVRTC accepts is compiled as it is, unless a stand-in might hide one of the user's headers. */
static bool compile_leniently(Router *r, const QuickSurvey *survey) {
  Compiler *c = &r->compiler;
  Extractor *extractor = new_extractor(r);
  const Extracted *extracted = extract_result(extractor);
  c->scanned.count = c->own_scanned_count;
  c->result->headers.count = 0;
  VEC_EACH (header, extracted->headers) probes_add_header(c, header->path, header->text);
  const bool extracts_first = extracted->is_program || survey->has_own_headers;
  const bool may_help = extracts_first || extracted->is_changed || c->job->kind == SOURCE_FILE;
  const bool ok = (!extracts_first && compile_as_it_is(c, survey)) ||
                  (may_help && compile_extracted(r, extractor)) ||
                  (extracts_first && compile_as_it_is(c, survey));
  c->extracted = NULL;
  extract_free(extractor);
  return ok;
}

static bool takes(Compiler *c, CompileRoute route) {
  c->route = route;
  return !c->has_given_up && (c->job->route == ROUTE_ANY || c->job->route == route);
}

static bool compile_users(Router *r) {
  Compiler *c = &r->compiler;
  const QuickSurvey survey = quick_survey(c->job->source, c->job->flags, c->job->flag_count);
  if (takes(c, ROUTE_QUICK) && survey.is_quick && compile_as_it_is(c, &survey)) return true;
  if (takes(c, ROUTE_NVCC)) {
    if (compile_as_it_is(c, &survey)) return true;
    text_put(&r->refusal, text_span(&c->output).text);
  }
  return takes(c, ROUTE_LENIENT) && compile_leniently(r, &survey);
}

Compiled *compile_source(const CompileJob *job, CompileLogs *logs, Diag *diag) {
  if (job->kind == SOURCE_PTX) return import_ptx(job->source, diag);
  Router r = {.compiler = {.job = job, .result = mem_alloc(1, sizeof(Compiled)), .diag = diag}};
  Compiler *c = &r.compiler;
  if (admit(&r, strlen(job->source))) scan_kernels(job->source, &c->result->arena, &c->scanned);
  c->own_scanned_count = c->scanned.count;
  if (!c->has_given_up && (job->kind == SOURCE_DEVICE ? probes_compile(c) : compile_users(&r))) {
    probes_add_signatures(c);
    c->result->route = c->route;
  } else {
    compile_free(c->result);
    c->result = NULL;
  }
  if (!c->has_given_up) {
    text_put(logs->last, text_span(!c->result && r.failure.len ? &r.failure : &c->output).text);
    if (logs->refusal) text_put(logs->refusal, text_span(&r.refusal).text);
  }
  free(r.failure.data);
  free(r.refusal.data);
  map_free(&r.counted_headers);
  free(c->output.data);
  free(c->probes.items);
  free(c->scanned.items);
  return c->result;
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
