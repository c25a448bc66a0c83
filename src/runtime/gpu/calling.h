/* calling.h: a call of the program's on its way to NVIDIA's library, and this library's own calls of that. */
#ifndef CUSH_RUNTIME_GPU_CALLING_H
#define CUSH_RUNTIME_GPU_CALLING_H

#include "runtime/gpu.h"

/* Any function's arguments, where x86-64 puts them. */
typedef struct {
  uint64_t words[32];
} StackArguments;

typedef struct {
  uint64_t words[6];
  double reals[8];
  StackArguments stack;
} Arguments;

typedef struct {
  uint64_t word;
  double real;
} Result;

typedef struct Route Route;

typedef struct {
  const Route *route;
  Arguments arguments;
} Forwarded;

/* Does a call in place of the plain forwarding, with the lock held, and returns its status. */
typedef int Hook(Forwarded *call);

struct Route {
  const char *name;
  void *real, *own; /* NVIDIA's function, and this library's or NULL */
  Hook *hook;
  int argument;             /* that the hook is about */
  unsigned streams, events; /* the arguments that are those, as bits */
  bool is_runtimes;         /* it returns a cudaError_t */
  bool waits, outlasts_trap, names_code, makes_memory;
  bool is_explained; /* `own` changes nothing, and says why it fails */
};

#define ARGUMENT(call, Type, number) ((Type)(call)->arguments.words[number])

/* forward.c. NVIDIA's function runs without the lock. A failure of the runtime's is reported. */
Result forward_call(void *function, const Arguments *arguments);
Result forward_unlocked(const Forwarded *call);
int forward_real(Forwarded *call);
/* Runs this library's function for its checks, and returns its status. */
int forward_check(const Forwarded *call);
/* The least that gpu_limit_call has been given during this call, or SIZE_MAX. */
size_t forward_harmless_bytes(void);
/* Reports a failure of the runtime's with its own words. Returns `status`. */
cudaError_t forward_fail(cudaError_t status);
/* Runs the function without the lock, as a call into NVIDIA's library. */
void forward_outside(void (*function)(void *), void *context);

/* routes.c */
const Route *routes_find(const char *name);

/* nvidia.c: NVIDIA's function of that name. It refuses to go on if there is none. */
void *nvidia_function(const char *name);
/* NULL if there is none. */
void *nvidia_find(const char *name);
#define REAL(name)                                      \
  ({                                                    \
    static void *found;                                 \
    if (!found) found = nvidia_function(SPELLED(name)); \
    (__typeof__(name) *)found;                          \
  })
#define SPELLED(name) #name
/* For this library's own calls, whose failures the program must not see. */
bool nvidia_succeeds(cudaError_t status);
/* Lets this thread allocate and copy while the program captures a graph, to the end of the scope. */
#define RELAXED \
  __attribute__((cleanup(nvidia_restore), unused)) enum cudaStreamCaptureMode mode = nvidia_relax()
enum cudaStreamCaptureMode nvidia_relax(void);
void nvidia_restore(enum cudaStreamCaptureMode *mode);
/* Copies beside all of the program's work, and waits for that. */
bool nvidia_copy(void *to, const void *from, size_t bytes);
/* Waits for all of the device's work, for at most that long. Returns whether it is done. */
bool nvidia_wait(double seconds);
/* The program has reset the device. */
void nvidia_reset(void);

/* The hooks, by file. */
Hook memory_malloc, memory_pitch, memory_3d, memory_managed, memory_host, memory_async, memory_free,
    memory_free_async, memory_register, memory_unregister, memory_attach, memory_info;
Hook transfers_copy, transfers_array, transfers_blas, transfers_rand;
Hook launches_plain, launches_extended, launches_set_attribute, launches_get_kernel;
Hook nodes_kernel, nodes_any, nodes_instantiate, nodes_launch, nodes_destroy;

#endif
