/* Loads modules onto a GPU and launches their kernels. */
#include <unistd.h>

#include "base/interrupt.h"
#include "compile/assemble.h"
#include "device/cuda.h"

/* The runtime keeps only as much of a launch's printf output as this holds, 8 MB by default. */
#define PRINT_BUFFER_BYTES ((size_t)256 << 20)
#define SPIN_SECONDS 0.005
enum { NAP_US = 100, MAX_PARAMS = 4096, FRAME_MARGIN_BYTES = 2048 };

/* The size cannot change once a kernel that prints has run, as one may have in another Lua state.
 * Then, or when the GPU has no room, the size stays as it is. */
static void enlarge_print_buffer(CudaDevice *cuda) {
  if (!cuda->has_print_buffer) cudaDeviceSetLimit(cudaLimitPrintfFifoSize, PRINT_BUFFER_BYTES);
  cuda->has_print_buffer = true;
}

DeviceModule *cuda_load(Device *device, const PtxModule *ptx, const AssembleOptions *options,
                        Diag *diag) {
  CudaDevice *cuda = cuda_enter(device);
  if (ptx_find_function(ptx, "vprintf") >= 0 || ptx_find_function(ptx, "__assertfail") >= 0)
    enlarge_print_buffer(cuda);
  Text image = {0};
  cudaLibrary_t library;
  /* The option counts only where the driver is the assembler. */
  enum cudaJitOption option = cudaJitMaxRegisters;
  void *value = cuda_pointer((uint64_t)options->max_registers);
  const bool ok = assemble_ptx(ptx->text, device->info.arch, options, &image, diag) &&
                  cuda_check(cuda,
                             cudaLibraryLoadData(&library, image.data, &option, &value,
                                                 options->max_registers > 0, NULL, NULL, 0),
                             "loading the module", diag);
  free(image.data);
  if (!ok) return NULL;
  DeviceModule *module = mem_alloc(1, sizeof *module);
  *module = (DeviceModule){cuda, ptx, library, mem_alloc(ptx->functions.count, sizeof(CudaKernel))};
  return module;
}

void cuda_unload(DeviceModule *module) {
  cudaStreamSynchronize(cuda_enter(&module->device->base)->stream);
  cudaLibraryUnload(module->library);
  free(module->kernels);
  free(module);
}

bool cuda_variable(DeviceModule *module, int variable, uint64_t *address, Diag *diag) {
  CudaDevice *cuda = cuda_enter(&module->device->base);
  void *pointer = NULL;
  const cudaError_t error = cudaLibraryGetGlobal(&pointer, NULL, module->library,
                                                 module->ptx->variables.items[variable].name);
  *address = (uintptr_t)pointer;
  return cuda_check(cuda, error, "finding the variable", diag);
}

static CudaKernel *prepare(DeviceModule *module, int id, Diag *diag) {
  CudaDevice *cuda = cuda_enter(&module->device->base);
  CudaKernel *kernel = &module->kernels[id];
  if (kernel->handle) return kernel;
  cudaKernel_t handle;
  struct cudaFuncAttributes attributes;
  cudaError_t error =
      cudaLibraryGetKernel(&handle, module->library, module->ptx->functions.items[id].name);
  if (!error) error = cudaFuncGetAttributes(&attributes, handle);
  if (error) {
    cuda_check(cuda, error, "loading the kernel", diag);
    return NULL;
  }
  PtxReach reach = ptx_reach(module->ptx, id);
  /* The assembler sizes the stack itself unless calls can nest without limit. */
  const size_t stack_bytes = PTX_RECURSION_BYTES + FRAME_MARGIN_BYTES + 2 * reach.local_bytes;
  size_t current_bytes = 0;
  if (reach.recurses) error = cudaDeviceGetLimit(&current_bytes, cudaLimitStackSize);
  if (reach.recurses && !error && current_bytes < stack_bytes)
    error = cudaDeviceSetLimit(cudaLimitStackSize, stack_bytes);
  if (!cuda_check(cuda, error, "making room for recursion", diag)) handle = NULL;
  *kernel = (CudaKernel){handle,
                         {attributes.numRegs, (unsigned)attributes.maxThreadsPerBlock,
                          attributes.sharedSizeBytes, attributes.localSizeBytes},
                         (size_t)attributes.maxDynamicSharedSizeBytes,
                         reach.prints,
                         reach.allocates,
                         reach.syncs_grid};
  ptx_reach_free(&reach);
  return handle ? kernel : NULL;
}

bool cuda_limits(DeviceModule *module, int kernel, KernelLimits *out, Diag *diag) {
  const CudaKernel *prepared = prepare(module, kernel, diag);
  if (prepared) *out = prepared->limits;
  return prepared != NULL;
}

/* Spins at first, since most kernels are short, and then naps. */
static cudaError_t wait_and_stop(CudaDevice *cuda, const LaunchRequest *request,
                                 const LaunchStop *stop) {
  const double start_s = clock_seconds();
  bool stopping = false;
  cudaError_t error;
  while ((error = cudaStreamQuery(cuda->stream)) == cudaErrorNotReady) {
    const double waited_s = clock_seconds() - start_s;
    if (!stopping &&
        (interrupt_pending() || (request->timeout_s > 0 && waited_s > request->timeout_s)))
      stopping = !cudaMemcpyAsync(cuda_pointer(stop->address), &cuda->mapped[1], sizeof(uint32_t),
                                  cudaMemcpyHostToDevice, cuda->side_stream);
    if (waited_s > SPIN_SECONDS) usleep(NAP_US);
  }
  if (!stopping || error) return error;
  *stop->signal = 1;
  return cudaStreamSynchronize(cuda->side_stream);
}

static cudaError_t mark(CudaDevice *cuda, int which) {
  const cudaError_t error = cuda->marks[which] ? cudaSuccess : cudaEventCreate(&cuda->marks[which]);
  return error ? error : cudaEventRecord(cuda->marks[which], cuda->stream);
}

static cudaError_t measure(const CudaDevice *cuda, double *elapsed_ms) {
  float ms = 0;
  cudaError_t error = cudaEventSynchronize(cuda->marks[1]);
  if (!error) error = cudaEventElapsedTime(&ms, cuda->marks[0], cuda->marks[1]);
  *elapsed_ms = ms;
  return error;
}

bool cuda_launch(DeviceModule *module, int id, const LaunchRequest *request, const LaunchStop *stop,
                 Diag *diag) {
  CudaDevice *cuda = module->device;
  CudaKernel *kernel = prepare(module, id, diag);
  if (!kernel) return false;
  const LaunchShape *shape = &request->shape;
  if (shape->shared_bytes > kernel->dynamic_limit_bytes) {
    const cudaError_t error = cudaFuncSetAttribute(
        kernel->handle, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)shape->shared_bytes);
    if (!cuda_check(cuda, error, "enabling that much shared memory", diag)) return false;
    kernel->dynamic_limit_bytes = shape->shared_bytes;
  }

  const PtxHeader *header = &module->ptx->functions.items[id].header;
  void *args[MAX_PARAMS];
  if (header->param_count > MAX_PARAMS)
    return diag_fail(diag, 0, "a kernel may have at most %d parameters", MAX_PARAMS);
  for (int i = 0; i < header->param_count; i++)
    args[i] = (char *)request->params +
              module->ptx->variables.items[header->first_param + i].offset_bytes;

  if (kernel->prints) request->console->print("", 0); /* what Lua printed comes first */
  cuda->has_used_heap |= kernel->allocates;
  const dim3 grid = {shape->grid[0], shape->grid[1], shape->grid[2]};
  const dim3 block = {shape->block[0], shape->block[1], shape->block[2]};
  cudaLaunchAttribute attributes[2];
  cudaLaunchConfig_t config = {grid, block, shape->shared_bytes, cuda->stream, attributes, 0};
  if (kernel->syncs_grid)
    attributes[config.numAttrs++] =
        (cudaLaunchAttribute){cudaLaunchAttributeCooperative, .val.cooperative = 1};
  if (shape->cluster[0])
    attributes[config.numAttrs++] = (cudaLaunchAttribute){
        cudaLaunchAttributeClusterDimension,
        .val.clusterDim = {shape->cluster[0], shape->cluster[1], shape->cluster[2]}};
  cudaError_t error = cudaSuccess;
  if (shape->cluster_blocks > PORTABLE_CLUSTER_BLOCKS)
    error = cudaFuncSetAttribute(kernel->handle, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  if (!error && request->elapsed_ms) error = mark(cuda, 0);
  if (!error) error = cudaLaunchKernelExC(&config, kernel->handle, args);
  if (!error && request->elapsed_ms) error = mark(cuda, 1);
  if (!error && stop) error = wait_and_stop(cuda, request, stop);
  if (!error && request->elapsed_ms) error = measure(cuda, request->elapsed_ms);
  /* The runtime writes a kernel's output when it is waited for. */
  if (!error && kernel->prints) {
    error = cudaStreamSynchronize(cuda->stream);
    request->console->print("", 0);
  }
  return cuda_check(cuda, error, "the launch", diag);
}
