#include "runtime/calls.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unwind.h>

#include "base/map.h"
#include "runtime/report.h"

enum { MAX_FRAMES = 48 };

static struct {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  Map stack_numbers, handles;
  VEC(const Stack *) stacks;
  cudaError_t coming, lasting; /* of a kernel that trapped: before a wait, and after it */
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static PER_THREAD struct {
  int depth;
  Call call;
  bool may_not_call;
  cudaError_t last_error;
  VEC(int) failures; /* since the last error was looked at */
} own;

bool calls_enter(const char *name) {
  if (own.depth++) return true;
  pthread_mutex_lock(&state.lock);
  own.call = (Call){name, NULL};
  return true;
}

void calls_leave(const bool *unused) {
  (void)unused;
  if (--own.depth) return;
  own.call.name = NULL;
  pthread_mutex_unlock(&state.lock);
}

void calls_unlocked(void (*function)(void *), void *context, bool may_call) {
  const int depth = own.depth;
  const Call call = own.call;
  own.depth = 0, own.call.name = NULL, own.may_not_call = !may_call;
  pthread_mutex_unlock(&state.lock);
  function(context);
  pthread_mutex_lock(&state.lock);
  own.depth = depth, own.call = call, own.may_not_call = false;
}

struct timespec calls_deadline(clockid_t clock, double seconds) {
  struct timespec now;
  clock_gettime(clock, &now);
  const int64_t ns = now.tv_nsec + (int64_t)(seconds * 1e9);
  return (struct timespec){now.tv_sec + ns / 1000000000, ns % 1000000000};
}

void calls_sleep(double seconds) {
  const struct timespec end = calls_deadline(CLOCK_MONOTONIC, seconds);
  pthread_cond_clockwait(&state.changed, &state.lock, CLOCK_MONOTONIC, &end);
}

void calls_wake(void) { pthread_cond_broadcast(&state.changed); }

/* Stacks */

const Stack *calls_stack_of(void *const *frames, size_t depth) {
  const size_t bytes = depth * sizeof *frames;
  const int known = map_get(&state.stack_numbers, (Span){(const char *)frames, bytes}, 0);
  if (known >= 0) return state.stacks.items[known];
  Stack *stack = mem_alloc(1, sizeof *stack + bytes);
  stack->depth = depth;
  memcpy(stack->frames, frames, bytes);
  map_set(&state.stack_numbers, (Span){(const char *)stack->frames, bytes}, 0,
          (int)state.stacks.count);
  VEC_PUSH(state.stacks, stack);
  return stack;
}

/* A stack that has been unwound, with where each of its return addresses lay. While those words are the same,
 * so is the stack, and reading them takes a hundredth of the time. */
typedef struct {
  const void *bottom;
  const Stack *stack;
  size_t depth;
  void *const *slots[MAX_FRAMES];
} Trail;

typedef struct {
  Trail *trail;
  void *frames[MAX_FRAMES];
} Unwinding;

/* In the context of a frame, the frame address is that of the one that it called. */
static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *data) {
  Unwinding *unwinding = data;
  Trail *trail = unwinding->trail;
  void *address = (void *)_Unwind_GetIP(context);
  if (!address) return _URC_END_OF_STACK;
  trail->slots[trail->depth] = (void *const *)_Unwind_GetCFA(context) - 1;
  /* The first is where the unwinder was called. */
  if ((const void *)trail->slots[trail->depth] < trail->bottom) return _URC_NO_REASON;
  unwinding->frames[trail->depth++] = address;
  return trail->depth == MAX_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static bool is_current(const Trail *trail, const void *bottom) {
  size_t same = 0;
  if (trail->bottom != bottom) return false;
  while (same < trail->depth && *trail->slots[same] == trail->stack->frames[same]) same++;
  return same == trail->depth;
}

__attribute__((noinline)) static const Stack *current_stack(void) {
  enum { KEPT_TRAILS = 256 };
  static Trail trails[KEPT_TRAILS];
  static size_t count;
  const void *bottom = __builtin_frame_address(0);
  for (size_t age = 1; age <= MIN(count, KEPT_TRAILS); age++)
    if (is_current(&trails[(count - age) % KEPT_TRAILS], bottom))
      return trails[(count - age) % KEPT_TRAILS].stack;
  Unwinding unwinding = {.trail = &trails[count++ % KEPT_TRAILS]};
  *unwinding.trail = (Trail){.bottom = bottom};
  _Unwind_Backtrace(note_frame, &unwinding);
  return unwinding.trail->stack = calls_stack_of(unwinding.frames, unwinding.trail->depth);
}

Call calls_current(void) {
  if (!own.call.stack) own.call.stack = current_stack();
  return own.call;
}

const char *calls_name(void) { return own.call.name; }

/* Each frame is a file and the place in it of the call, which is just before the return address. */
void calls_describe_stack(Text *out, const char *key, const Stack *stack) {
  if (!stack) return;
  record_open(out, key);
  for (size_t i = 0; i < stack->depth; i++) {
    Dl_info info;
    const struct link_map *file;
    if (report_is_own_code(stack->frames[i]) ||
        !dladdr1(stack->frames[i], &info, (void **)&file, RTLD_DL_LINKMAP))
      continue;
    record_open(out, NULL);
    record_string(out, NULL, file->l_name);
    record_integer(out, NULL, (int64_t)((uintptr_t)stack->frames[i] - file->l_addr - 1));
    record_close(out);
  }
  record_close(out);
}

void calls_describe(Text *out, Call call) {
  record_string(out, "call", call.name);
  calls_describe_stack(out, "frames", call.stack);
}

/* Errors */

cudaError_t calls_refusal(void) {
  if (own.may_not_call)
    return calls_fail(cudaErrorNotPermitted, "a host function of a stream may not call CUDA");
  return state.lasting ? own.last_error = state.lasting : cudaSuccess;
}

cudaError_t calls_set_last_error(cudaError_t status) { return own.last_error = status; }

static int send_failure(Text *message, int status, const char *name) {
  record_string(message, "status", name);
  const Call call = calls_current();
  return report_send(message, REPORT_FAILURE, call, (uint64_t)status);
}

cudaError_t calls_fail_with(cudaError_t status, Text *message) {
  const int id = send_failure(message, status, cudaGetErrorName(status));
  if (!own.failures.count || VEC_LAST(own.failures) != id) VEC_PUSH(own.failures, id);
  return own.last_error = status;
}

#define BEGIN_WITH_REASON(message, severity, cause, format) \
  Text message = report_begin("api", severity, cause);      \
  va_list args;                                             \
  va_start(args, format);                                   \
  report_reason(&message, format, args);                    \
  va_end(args)

cudaError_t calls_fail(cudaError_t status, const char *format, ...) {
  BEGIN_WITH_REASON(message, "error", "failed", format);
  return calls_fail_with(status, &message);
}

int calls_fail_library(int status, const char *name, const char *format, ...) {
  BEGIN_WITH_REASON(message, "error", "failed", format);
  send_failure(&message, status, name);
  return status;
}

void calls_refuse(const char *format, ...) {
  BEGIN_WITH_REASON(message, "error", "unsupported", format);
  report_send(&message, REPORT_FINDING, calls_current(), 0);
  report_exit(EXIT_FAILURE);
}

/* Programs that an earlier cush-nvcc built send here each function that this library lacks. */
EXPORTED void __cushRefuse(const char *name) {
  LOCKED(name);
  calls_refuse("cush does not support %s", name);
}

void calls_doom(cudaError_t status) {
  if (!state.coming) state.coming = status;
}

cudaError_t calls_waited(void) {
  state.lasting = state.coming;
  return calls_refusal();
}

void calls_reset(void) { state.coming = state.lasting = cudaSuccess; }

cudaError_t cudaPeekAtLastError(void) {
  LOCKED(__func__);
  VEC_EACH (id, own.failures) report_noticed(*id);
  own.failures.count = 0;
  return state.lasting ? state.lasting : own.last_error;
}

cudaError_t cudaGetLastError(void) {
  const cudaError_t status = cudaPeekAtLastError();
  own.last_error = cudaSuccess;
  return status;
}

void *calls_load(const char *file, const char *purpose) {
  /* On a GPU it frees what the C library allocates for it, and so must use the program's free. */
  const int binding = RTLD_LAZY | (report_settings()->is_on_gpu ? 0 : RTLD_DEEPBIND);
  char *path = text_printf("%s/%s", report_settings()->library_folder, file);
  void *library = dlopen(path, binding);
  free(path);
  if (!library && !(library = dlopen(file, binding)))
    calls_refuse("%s needs %s, which is not installed; scripts/run --libraries installs it",
                 purpose, file);
  return library;
}

/* NVIDIA's runtime knows the words, and needs no driver for them. */
static const char *word_for(const char *function, cudaError_t status) {
  static void *library;
  LOCKED(function);
  if (!library)
    library = calls_load(CUDART_VERSION >= 13000 ? "libcudart.so.13" : "libcudart.so.12", function);
  return ((const char *(*)(cudaError_t))dlsym(library, function))(status);
}

const char *cudaGetErrorName(cudaError_t error) { return word_for(__func__, error); }
const char *cudaGetErrorString(cudaError_t error) { return word_for(__func__, error); }

/* Handles */

void *handle_new(HandleKind kind, size_t bytes) {
  void *handle = mem_alloc(1, bytes);
  map_set(&state.handles, (Span){0}, (uintptr_t)handle, (int)kind);
  return handle;
}

bool handle_is(const void *handle, HandleKind kind) {
  return map_get(&state.handles, (Span){0}, (uintptr_t)handle) == (int)kind;
}

void handle_end(const void *handle) {
  map_set(&state.handles, (Span){0}, (uintptr_t)handle, HANDLE_NONE);
}
