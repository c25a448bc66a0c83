/* How each function of NVIDIA's is forwarded, and the few hooks that are about neither memory nor kernels. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

#include "runtime/gpu/calling.h"
#include "runtime/gpu/spaces.h"
#include "runtime/gpu/state.h"

static Map destroyed;

bool gpu_was_destroyed(const void *handle) {
  return map_get(&destroyed, (Span){0}, (uintptr_t)handle) > 0;
}

static int create_handle(Forwarded *call) {
  TRY(forward_real(call));
  const void *handle = *ARGUMENT(call, void **, 0);
  if (gpu_was_destroyed(handle)) map_set(&destroyed, (Span){0}, (uintptr_t)handle, false);
  return cudaSuccess;
}

static int destroy_handle(Forwarded *call) {
  TRY(forward_real(call));
  map_set(&destroyed, (Span){0}, ARGUMENT(call, uintptr_t, 0), true);
  return cudaSuccess;
}

/* NVIDIA's runtime knows nothing of the calls that this library refused. */
static int last_error(Forwarded *call) {
  const int own = forward_check(call),
            real = (int)forward_call(call->route->real, &call->arguments).word;
  return own ? own : real;
}

static int synchronize(Forwarded *call) {
  const uint64_t began = spaces_generation();
  TRY(forward_real(call));
  spaces_settle(began);
  return cudaSuccess;
}

static int reset(Forwarded *call) {
  nvidia_wait(1);
  state_collect();
  TRY(forward_real(call));
  nvidia_reset();
  spaces_reset();
  state_reset();
  calls_reset();
  return calls_set_last_error(cudaSuccess);
}

static int begin_capture(Forwarded *call) {
  TRY(forward_real(call));
  state_count_captures(1);
  return cudaSuccess;
}

/* A capture that has been spoiled ends too. */
static int end_capture(Forwarded *call) {
  const int status = forward_real(call);
  if (status != cudaErrorIllegalState && status != cudaErrorStreamCaptureUnmatched &&
      status != cudaErrorStreamCaptureWrongThread)
    state_count_captures(-1);
  return status;
}

static bool matches(const char *pattern, const char *name) {
  return !fnmatch(pattern, name, FNM_EXTMATCH);
}

static bool makes_memory(const char *name) {
  return matches(
             "*@(Alloc|Malloc|MemMap|IpcOpenMem|ImportPointer|MappedPointer|MappedBuffer|GetGlobal|"
             "GetManaged|HostRegister)*",
             name) &&
         !strstr(name, "Array");
}

static int entry_point(Forwarded *call) {
  const char *wanted = ARGUMENT(call, const char *, 0);
  if (wanted && makes_memory(wanted)) spaces_expect_unknown();
  return call->route->is_runtimes ? forward_real(call) : (int)forward_unlocked(call).word;
}

/* A twin takes more parameters than the program knows of. */
static int give_function(Forwarded *call) {
  if (report_settings()->is_guarded && units_kernel_at(ARGUMENT(call, void *, 1)))
    calls_refuse("a guarded kernel cannot be handed to the driver API; --check off allows that");
  return forward_real(call);
}

/* The first that matches counts. */
static const struct {
  const char *pattern;
  Route route;
} RULES[] = {
    {"cudaMalloc", {.hook = memory_malloc}},
    {"cudaMallocPitch", {.hook = memory_pitch}},
    {"cudaMalloc3D", {.hook = memory_3d}},
    {"cudaMallocManaged", {.hook = memory_managed}},
    {"@(cudaMallocHost|cudaHostAlloc)", {.hook = memory_host}},
    {"cudaMallocAsync", {.hook = memory_async, .argument = 2, .streams = 1 << 2}},
    {"cudaMallocFromPoolAsync", {.hook = memory_async, .argument = 3, .streams = 1 << 3}},
    {"cudaFree", {.hook = memory_free}},
    {"cudaFreeHost", {.hook = memory_free, .argument = true}},
    {"cudaFreeAsync", {.hook = memory_free_async, .streams = 1 << 1}},
    {"cudaHostRegister", {.hook = memory_register}},
    {"cudaHostUnregister", {.hook = memory_unregister, .is_explained = true}},
    {"cudaStreamAttachMemAsync", {.hook = memory_attach, .streams = 1, .is_explained = true}},
    {"cudaMemGetInfo", {.hook = memory_info}},
    {"cudaMemcpy?(ToSymbol|FromSymbol)?(Async)", {.hook = transfers_copy, .argument = 2}},
    {"@(cudaMemcpy@(2D|3D|Peer)|cudaMemset?(2D|3D))?(Async)", {.hook = transfers_copy}},
    {"cudaMemcpy2DToArray?(Async)", {.hook = transfers_array, .argument = 3}},
    {"cudaMemcpy2DFromArray?(Async)", {.hook = transfers_array}},
    {"@(__cudaLaunchKernel|cudaLaunchKernel)", {.hook = launches_plain}},
    {"cudaLaunchCooperativeKernel", {.hook = launches_plain, .argument = true}},
    {"cudaLaunchKernelExC", {.hook = launches_extended}},
    {"cudaFuncSetAttribute", {.hook = launches_set_attribute, .is_explained = true}},
    {"cudaGetKernel", {.hook = launches_get_kernel}},
    {"cudaGetFuncBySymbol", {.hook = give_function}},
    {"cudaGraphAddKernelNode", {.hook = nodes_kernel, .argument = 4}},
    {"cudaGraphKernelNodeSetParams", {.hook = nodes_kernel, .argument = 1}},
    {"cudaGraphExecKernelNodeSetParams", {.hook = nodes_kernel, .argument = 2}},
    {"cudaGraphAddNode", {.hook = nodes_any, .argument = CUDART_VERSION >= 13000 ? 5 : 4}},
    {"cudaGraphAddNode_v2", {.hook = nodes_any, .argument = 5}},
    {"cudaGraphNodeSetParams", {.hook = nodes_any, .argument = 1}},
    {"cudaGraphExecNodeSetParams", {.hook = nodes_any, .argument = 2}},
    {"cudaGraphInstantiate*", {.hook = nodes_instantiate}},
    {"cudaGraphLaunch", {.hook = nodes_launch, .streams = 1 << 1}},
    {"cudaGraphExecDestroy", {.hook = nodes_destroy}},
    {"cudaStreamBeginCapture*", {.hook = begin_capture, .streams = 1}},
    {"cudaStreamEndCapture", {.hook = end_capture, .streams = 1}},
    {"cuda@(Stream|Event)Create*", {.hook = create_handle}},
    {"cudaStreamDestroy", {.hook = destroy_handle, .streams = 1}},
    {"cudaEventDestroy", {.hook = destroy_handle, .events = 1}},
    {"cudaStreamWaitEvent", {.streams = 1, .events = 1 << 1}},
    {"@(cudaStream@(Synchronize|Query|AddCallback)|cudaLaunchHostFunc)", {.streams = 1}},
    {"cudaEventRecord?(WithFlags)", {.events = 1, .streams = 1 << 1}},
    {"cudaEvent@(Synchronize|Query)", {.events = 1}},
    {"cudaEventElapsedTime*", {.events = 3 << 1}},
    {"cuda@(Get|PeekAt)LastError", {.hook = last_error}},
    {"cudaDeviceSynchronize", {.hook = synchronize}},
    {"cudaDeviceReset", {.hook = reset}},
    {"@(cudaGetDriverEntryPoint|cuGetProcAddress)*", {.hook = entry_point}},
    {"cuda@(SetDevice|MemPrefetchAsync|MemAdvise|HostGet*|GetSymbol*|DeviceEnablePeerAccess)",
     {.is_explained = true}},
    {"cublas*", {.hook = transfers_blas}},
    {"curand*", {.hook = transfers_rand}},
};

static void *find_own(const char *name) {
  Dl_info own;
  dladdr(RULES, &own);
  void *found = dlsym(dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
  return report_is_own_code(found) ? found : NULL;
}

/* The build has sent the twins for per-thread default streams to the plain names. */
static void *find_real(const char *name) {
  static const char *const SUFFIXES[] = {"_ptsz", "_ptds"};
  void *found = NULL;
  for (size_t i = 0; !found && streams_are_per_thread() && i < COUNT_OF(SUFFIXES); i++) {
    char *twin = text_printf("%s%s", name, SUFFIXES[i]);
    found = nvidia_find(twin);
    free(twin);
  }
  return found ? found : nvidia_function(name);
}

const Route *routes_find(const char *name) {
  Route *route = mem_alloc(1, sizeof *route);
  for (size_t i = COUNT_OF(RULES); i--;)
    if (matches(RULES[i].pattern, name)) *route = RULES[i].route;
  route->name = name, route->real = find_real(name), route->own = find_own(name);
  route->is_runtimes =
      matches("?(__)cuda[A-Z]*", name) && !matches("cuda@(GetError*|CreateChannelDesc)", name);
  route->is_explained &= route->own != NULL;
  /* Of the other libraries, only the functions that the simulator has too are known to return a status. */
  if (!route->is_runtimes && (!route->own || strstr(name, "GetStatus"))) route->hook = NULL;
  route->waits = matches("cuda@(*Synchronize|*Query|Free*|Memcpy*|HostUnregister)", name) &&
                 !strstr(name, "Async");
  route->outlasts_trap =
      matches("cuda@(?etDevice*|DeviceGet*|DeviceReset|*LastError|*Version)", name);
  route->names_code = matches("cuda*@(Func|Occupancy|Symbol|GetKernel)*", name);
  route->makes_memory = !route->hook && makes_memory(name);
  return route;
}
