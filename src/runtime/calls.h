/* calls.h: what every function of the API does: take the lock, know its caller, and fail.
 *
 * One lock guards all of the runtime's state. The library lives as long as its program, and frees
 * nothing at exit. */
#ifndef CUSH_RUNTIME_CALLS_H
#define CUSH_RUNTIME_CALLS_H

#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#include <time.h>
#pragma GCC visibility pop

#include "base/mem.h"
#include "base/record.h"

#define EXPORTED __attribute__((visibility("default")))
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))
typedef enum cudaGraphNodeType cudaGraphNodeType;

/* A parameter that CUDA 13 added. */
#if CUDART_VERSION >= 13000
#define SINCE_13(...) __VA_ARGS__,
#else
#define SINCE_13(...)
#endif

/* The host's calls, innermost first. Equal stacks are one object, which is never freed. */
typedef struct {
  size_t depth;
  void *frames[];
} Stack;

/* A call of the API. */
typedef struct {
  const char *name;
  const Stack *stack;
} Call;

bool calls_enter(const char *name);
void calls_leave(const bool *unused);
/* Holds the lock to the end of the scope. Of calls within calls, the outermost gives the name. */
#define LOCKED(name) \
  __attribute__((cleanup(calls_leave), unused)) const bool is_locked = calls_enter(name)
/* The same, in a function that fails once a kernel has trapped. */
#define API_CALL                               \
  LOCKED(__func__);                            \
  const cudaError_t refusal = calls_refusal(); \
  if (refusal) return refusal
/* Returns the status unless it is success. */
#define TRY(...)                             \
  do {                                       \
    const cudaError_t tried = (__VA_ARGS__); \
    if (tried) return tried;                 \
  } while (0)

cudaError_t calls_refusal(void);
/* The call that this thread is in. */
Call calls_current(void);
/* Its name, or NULL. Safe in a signal handler. */
const char *calls_name(void);
const Stack *calls_stack_of(void *const *frames, size_t depth);
void calls_describe_stack(Text *out, const char *key, const Stack *stack);
void calls_describe(Text *out, Call call);

/* Runs the function without the lock. */
void calls_unlocked(void (*function)(void *), void *context, bool may_call);
struct timespec calls_deadline(clockid_t clock, double seconds);
/* Gives up the lock until calls_wake, or for at most that long. */
void calls_sleep(double seconds);
void calls_wake(void);

/* Makes `status` the last error, returns it, and tells the shell why. */
__attribute__((format(printf, 2, 3))) cudaError_t calls_fail(cudaError_t status, const char *format,
                                                             ...);
/* Makes it the last error, and returns it. */
cudaError_t calls_set_last_error(cudaError_t status);
/* As calls_fail, with a message that report_begin started. */
cudaError_t calls_fail_with(cudaError_t status, Text *message);
/* For a library's call, which leaves the last error alone. Returns `status`. */
__attribute__((format(printf, 3, 4))) int calls_fail_library(int status, const char *name,
                                                             const char *format, ...);
/* Fails unless the pointer is set. */
#define NEED(pointer) \
  if (!(pointer)) return calls_fail(cudaErrorInvalidValue, "its argument " #pointer " is null")

/* A kernel has trapped. Every call fails, from the next wait on. */
void calls_doom(cudaError_t status);
/* Returns what a wait does. */
cudaError_t calls_waited(void);
void calls_reset(void);

/* Ends the program with an error: it needs something that cush lacks. */
__attribute__((noreturn, format(printf, 1, 2))) void calls_refuse(const char *format, ...);

/* Streams, events and the like are known by their addresses, which are never used again. */
typedef enum {
  HANDLE_NONE,
  HANDLE_STREAM,
  HANDLE_EVENT,
  HANDLE_GRAPH,
  HANDLE_NODE,
  HANDLE_EXEC,
  HANDLE_POOL,
  HANDLE_ARRAY,
  HANDLE_MIPMAP,
  HANDLE_BLAS,
  HANDLE_GENERATOR
} HandleKind;

void *handle_new(HandleKind kind, size_t bytes);
bool handle_is(const void *handle, HandleKind kind);
void handle_end(const void *handle);

/* Loads a library of the toolkit or of the system, or refuses to go on. */
void *calls_load(const char *file, const char *purpose);

#endif
