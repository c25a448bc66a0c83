#include "compile/nvrtc.h"

#include <dlfcn.h>
#include <errno.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/child.h"
#include "base/embedded.h"
#include "base/mem.h"
#include "compile/cache.h"
#include "compile/standins.h"
#include "compile/toolkit.h"
#include "ptx/query.h"

// clang-format off
#define NVRTC_FUNCTIONS(X) \
  X(CreateProgram) X(AddNameExpression) X(CompileProgram) X(GetProgramLogSize) \
  X(GetProgramLog) X(GetLoweredName) X(GetPTXSize) X(GetPTX) X(GetErrorString) X(Version) \
  X(GetNumSupportedArchs) X(GetSupportedArchs)
// clang-format on

typedef struct {
#define X(name) __typeof__(nvrtc##name) *name; // NOLINT(bugprone-macro-parentheses)
  NVRTC_FUNCTIONS(X)
#undef X
} Nvrtc;

static bool open_library(const Toolkit *toolkit, Nvrtc *nvrtc, Diag *diag) {
  /* NVRTC asks for this by its bare name, which only a system-wide toolkit would answer to. */
  if (toolkit->builtins_path) dlopen(toolkit->builtins_path, RTLD_LAZY);
  void *library = dlopen(toolkit->nvrtc_path, RTLD_LAZY);
  bool ok = library != NULL;
#define X(name) ok = ok && (nvrtc->name = dlsym(library, "nvrtc" #name));
  NVRTC_FUNCTIONS(X)
#undef X
  return ok || diag_fail(diag, 0, "cannot load NVRTC: %s", dlerror());
}

/* Lua states on several threads share it. */
static const Nvrtc *load(const Toolkit *toolkit, Diag *diag) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static Nvrtc nvrtc;
  static bool loaded;
  pthread_mutex_lock(&lock);
  const bool ok = loaded = loaded || open_library(toolkit, &nvrtc, diag);
  pthread_mutex_unlock(&lock);
  return ok ? &nvrtc : NULL;
}

/* A GPU that is newer than NVRTC runs the PTX of an older one. Returns 0 when there is none. */
static int nearest_arch(const Nvrtc *nvrtc, int arch) {
  int count = 0, nearest = 0;
  nvrtc->GetNumSupportedArchs(&count);
  int *known = mem_alloc((size_t)count, sizeof *known);
  nvrtc->GetSupportedArchs(known);
  for (int i = 0; i < count && known[i] <= arch; i++) nearest = known[i];
  free(known);
  return nearest;
}

/* NVRTC takes the byte 0xFF for the end of the file. Its escape means the same in a literal, and
 * nothing in a comment. */
static char *escaped(const char *source) {
  Text out = {0};
  for (const char *end; *(end = strchrnul(source, '\xFF')); source = end + 1)
    text_format(&out, "%.*s\\377", (int)(end - source), source);
  text_put(&out, source);
  return out.data;
}

static nvrtcResult create_program(const Nvrtc *nvrtc, const BackendJob *job, nvrtcProgram *out) {
  VEC(const char *) names = {0};
  VEC(char *) texts = {0};
  for (const EmbeddedFile *file = embedded_kernels; file->path; file++) {
    VEC_PUSH(names, standin_include_name(file->path));
    VEC_PUSH(texts,
             text_printf("#line 1 \"" PTX_LIBRARY_FOLDER "%s\"\n%s", file->path, file->text));
  }
  for (size_t i = 0; i < job->header_count; i++) {
    VEC_PUSH(names, job->headers[i].name);
    VEC_PUSH(texts, escaped(job->headers[i].text));
  }
  char *source = escaped(job->source);
  const nvrtcResult result =
      nvrtc->CreateProgram(out, source, BACKEND_SOURCE_NAME, (int)names.count,
                           (const char *const *)texts.items, names.items);
  VEC_EACH (text, texts) free(*text);
  free(source);
  free(texts.items);
  free(names.items);
  return result;
}

static void add_output(nvrtcProgram program, nvrtcResult (*measure)(nvrtcProgram, size_t *),
                       nvrtcResult (*get)(nvrtcProgram, char *), Text *out) {
  size_t bytes = 0;
  measure(program, &bytes);
  char *text = mem_alloc(bytes + 1, 1);
  get(program, text);
  text_add(out, text, strlen(text) + 1);
  free(text);
}

typedef struct {
  const Nvrtc *nvrtc;
  const Toolkit *toolkit;
  const BackendJob *job;
  int arch; /* 0 leaves it to the flags */
} Task;

/* From 12.9, NVRTC has a cache of its own, for which it calls the GPU's driver. A child must not. */
static bool has_own_cache(const Nvrtc *nvrtc) {
  int major = 0, minor = 0;
  nvrtc->Version(&major, &minor);
  return major > 12 || (major == 12 && minor >= 9);
}

static void compile(const void *context, Text *out) {
  const Task *task = context;
  const Nvrtc *nvrtc = task->nvrtc;
  const BackendJob *job = task->job;
  char arch_flag[32];
  snprintf(arch_flag, sizeof arch_flag, "-arch=compute_%d", task->arch);
  char *include = text_printf("-I%s", task->toolkit->include_folder);
  char *include_cccl = text_printf("%scccl", include);
  VEC(const char *) flags = {0};
  VEC_PUSH(flags, include);
  VEC_PUSH(flags, include_cccl);
  if (task->arch) VEC_PUSH(flags, arch_flag);
  if (has_own_cache(nvrtc)) VEC_PUSH(flags, "--no-cache");
  for (size_t i = 0; i < job->flag_count; i++) VEC_PUSH(flags, job->flags[i]);

  nvrtcProgram program = NULL;
  nvrtcResult result = create_program(nvrtc, job, &program);
  for (size_t i = 0; i < job->expression_count && !result; i++)
    result = nvrtc->AddNameExpression(program, job->expressions[i]);
  if (result == NVRTC_SUCCESS) {
    result = nvrtc->CompileProgram(program, (int)flags.count, flags.items);
    add_output(program, nvrtc->GetProgramLogSize, nvrtc->GetProgramLog, out);
  }
  if (result && out->len < 2) {
    out->len = 0;
    text_format(out, "error: NVRTC failed: %s%c", nvrtc->GetErrorString(result), '\0');
  }
  text_add(out, "", 1);
  if (result == NVRTC_SUCCESS) {
    for (size_t i = 0; i < job->expression_count; i++) {
      const char *symbol = "";
      nvrtc->GetLoweredName(program, job->expressions[i], &symbol);
      text_format(out, "%s\n", symbol);
    }
    text_add(out, "", 1);
    add_output(program, nvrtc->GetPTXSize, nvrtc->GetPTX, out);
  }
  free(flags.items);
  free(include_cccl);
  free(include);
}

/* A few lines of macros or templates can take any time and any memory, and NVRTC may crash when it
 * runs out. It also takes Ctrl-C for itself. So it runs in a child. */
static BackendEnd compile_apart(const Toolkit *toolkit, const BackendJob *job, Text *out,
                                Diag *diag) {
  const Nvrtc *nvrtc = load(toolkit, diag);
  if (!nvrtc) return BACKEND_FAILED;
  const Task task = {nvrtc, toolkit, job, nearest_arch(nvrtc, job->arch)};
  if (job->arch && !task.arch) {
    diag_fail(diag, 0, "%s no longer compiles for this GPU (sm_%d); use an older CUDA toolkit",
              toolkit->nvrtc_path, job->arch);
    return BACKEND_FAILED;
  }
  switch (child_run(&(ChildJob){compile, &task, job->cpu_s, job->memory_bytes}, out)) {
    case CHILD_FINISHED: return BACKEND_RAN;
    case CHILD_OUT_OF_TIME: return BACKEND_OUT_OF_TIME;
    case CHILD_DIED: return BACKEND_DIED;
    case CHILD_INTERRUPTED: diag_fail(diag, 0, "interrupted"); break;
    default: diag_fail(diag, 0, "cannot run the compiler: %s", strerror(errno));
  }
  return BACKEND_FAILED;
}

/* Returns whether the key says all. */
static bool make_key(const Toolkit *toolkit, const BackendJob *job, Text *key) {
  uint64_t own_headers = 0;
  for (const EmbeddedFile *file = embedded_kernels; file->path; file++)
    own_headers = own_headers * 31 + span_hash((Span){file->text, file->len});
  text_format(key, "nvrtc %s %d %llx\n", toolkit->identity, job->arch,
              (unsigned long long)own_headers);
  bool is_whole = true;
  for (size_t i = 0; i < job->flag_count; i++) {
    const char *flag = job->flags[i];
    text_add(key, flag, strlen(flag) + 1);
    is_whole &= !span_starts(span_of(flag), "-I") && (flag[1] == 'D' || !strstr(flag, "include"));
  }
  for (size_t i = 0; i < job->expression_count; i++) text_format(key, "&%s\n", job->expressions[i]);
  text_add(key, job->source, strlen(job->source) + 1);
  for (size_t i = 0; i < job->header_count; i++)
    text_add(key, job->headers[i].text, strlen(job->headers[i].text) + 1);
  return is_whole;
}

/* Errors in the source are cached too, since they choose the next way to compile it. */
static BackendEnd run(void *context, const BackendJob *job, Text *out, Diag *diag) {
  (void)context;
  const Toolkit *toolkit = toolkit_find(diag);
  if (!toolkit) return BACKEND_FAILED;
  Text key = {0};
  const bool cacheable = make_key(toolkit, job, &key);
  const bool hit = cacheable && cache_get(text_span(&key), out);
  const BackendEnd end = hit ? BACKEND_RAN : compile_apart(toolkit, job, out, diag);
  if (cacheable && !hit && end == BACKEND_RAN && !strstr(out->data, "out of memory") &&
      !strstr(out->data, "NVRTC failed"))
    cache_put(text_span(&key), text_span(out));
  free(key.data);
  return end;
}

const Backend nvrtc_backend = {run, NULL};
