/* A GPU as a device, through the CUDA runtime: opening it, and its memory. */
#include "device/cuda.h"

#include <stdio.h>
#include <string.h>

/* Spare bytes after each allocation keep a pointer to its end from being the next one's start. */
enum { GAP_BYTES = 16 };
/* A smaller copy is left to the runtime, which stages it on one core. */
enum { LARGE_COPY_BYTES = 16 << 20 };

/* The guard needs Volta's instructions, and CUDA 13 compiles for nothing before Turing. */
enum { OLDEST_ARCH = CUDART_VERSION < 13000 ? 70 : 75 };

static cudaError_t make_current(int index) {
  static _Thread_local int current = -1;
  const cudaError_t error = index == current ? cudaSuccess : cudaSetDevice(index);
  current = error ? -1 : index;
  return error;
}

CudaDevice *cuda_enter(Device *device) {
  make_current(device->info.index); /* the next call fails in the same way */
  return (CudaDevice *)device;
}

static bool note_loss(CudaDevice *device, cudaError_t error, Diag *diag) {
  const char **loss = &device->base.loss, *advice = "";
  switch (error) {
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidPc:
    case cudaErrorHardwareStackError:
    case cudaErrorAssert:
    case cudaErrorLaunchFailure:
      *loss = "an unguarded kernel faulted";
      advice = "; check = \"guard\" names such a mistake and survives it";
      break;
    case cudaErrorLaunchTimeout:
      *loss = "the display's watchdog ended a long kernel";
      advice = "; --timeout 1 stops a kernel before the watchdog does";
      break;
    case cudaErrorInitializationError: *loss = "the process forked"; break;
    default: *loss = "the GPU or its driver failed"; break;
  }
  return diag_fail(diag, 0,
                   "the GPU's context is lost, and every buffer with it: %s (%s). Restart cush to "
                   "use the GPU again%s",
                   *loss, cudaGetErrorString(error), advice);
}

bool cuda_check(CudaDevice *device, cudaError_t error, const char *doing, Diag *diag) {
  if (error == cudaSuccess) return true;
  /* An error that asking for it does not clear has destroyed the context. */
  cudaGetLastError();
  const cudaError_t lasting = cudaStreamQuery(device->stream);
  if (lasting != cudaSuccess && lasting != cudaErrorNotReady)
    return note_loss(device, lasting, diag);
  const bool is_too_new = error == cudaErrorUnsupportedPtxVersion ||
                          error == cudaErrorCallRequiresNewerDriver ||
                          error == cudaErrorInvalidKernelImage;
  return diag_fail(diag, 0, "%s failed: %s%s", doing, cudaGetErrorString(error),
                   is_too_new ? "; the driver may be older than the CUDA toolkit" : "");
}

/* The process may go on without this device, so everything goes back to the driver. */
static void close_device(Device *device) {
  CudaDevice *cuda = cuda_enter(device);
  cudaStreamSynchronize(cuda->stream);
  cuda_free_staging(cuda->staging);
  cudaFreeHost(cuda->window);
  cudaFreeHost(cuda->mapped);
  for (size_t i = 0; i < COUNT_OF(cuda->marks); i++)
    if (cuda->marks[i]) cudaEventDestroy(cuda->marks[i]);
  if (cuda->side_stream) cudaStreamDestroy(cuda->side_stream);
  cudaStreamDestroy(cuda->stream);
  if (cuda->pool) cudaMemPoolTrimTo(cuda->pool, 0);
  free(device);
}

static size_t free_bytes(Device *device) {
  const CudaDevice *cuda = cuda_enter(device);
  size_t free_now = 0, total = 0;
  uint64_t reserved = 0, used = 0;
  if (cudaMemGetInfo(&free_now, &total)) return 0;
  if (!cuda->pool ||
      cudaMemPoolGetAttribute(cuda->pool, cudaMemPoolAttrReservedMemCurrent, &reserved) ||
      cudaMemPoolGetAttribute(cuda->pool, cudaMemPoolAttrUsedMemCurrent, &used))
    return free_now;
  return free_now + (reserved - used);
}

static cudaError_t reserve(const CudaDevice *cuda, size_t bytes, void **pointer) {
  if (!cuda->pool) return cudaMalloc(pointer, bytes);
  const cudaError_t error = cudaMallocAsync(pointer, bytes, cuda->stream);
  return error == cudaErrorMemoryAllocation && !cudaStreamSynchronize(cuda->stream) &&
                 !cudaMemPoolTrimTo(cuda->pool, 0)
             ? cudaMallocAsync(pointer, bytes, cuda->stream)
             : error;
}

static bool allocate(Device *device, size_t bytes, uint64_t *address, Diag *diag) {
  CudaDevice *cuda = cuda_enter(device);
  void *pointer = NULL;
  const cudaError_t error = bytes < device->info.total_bytes
                                ? reserve(cuda, bytes + GAP_BYTES, &pointer)
                                : cudaErrorMemoryAllocation;
  *address = (uintptr_t)pointer;
  if (error != cudaErrorMemoryAllocation) return cuda_check(cuda, error, "allocating", diag);
  return diag_fail(diag, 0,
                   "out of memory: %zu bytes were asked for, and the GPU has %zu of its %zu free",
                   bytes, free_bytes(device), device->info.total_bytes);
}

static void release(Device *device, uint64_t address) {
  const CudaDevice *cuda = cuda_enter(device);
  if (!address) return;
  if (cuda->pool)
    cudaFreeAsync(cuda_pointer(address), cuda->stream);
  else if (!cudaStreamSynchronize(cuda->stream))
    cudaFree(cuda_pointer(address));
}

static bool wait_for_work(Device *device, Diag *diag) {
  CudaDevice *cuda = cuda_enter(device);
  return cuda_check(cuda, cudaStreamSynchronize(cuda->stream), "waiting for the GPU", diag);
}

static bool transfer(Device *device, void *to, const void *from, size_t bytes,
                     enum cudaMemcpyKind kind, Diag *diag) {
  CudaDevice *cuda = cuda_enter(device);
  return cuda_check(cuda, cudaMemcpyAsync(to, from, bytes, kind, cuda->stream), "copying", diag);
}

static bool read_memory(void *context, void *to, size_t offset_bytes, size_t bytes, Diag *diag) {
  (void)diag;
  memcpy(to, (const char *)context + offset_bytes, bytes);
  return true;
}

/* Where the runtime must stage pageable memory, it has done so by the time it returns. */
static bool write_bytes(Device *device, uint64_t to, const void *from, size_t bytes, Diag *diag) {
  if (bytes >= LARGE_COPY_BYTES)
    return cuda_upload(device, to, (ByteSource){read_memory, (void *)from}, bytes, diag);
  return transfer(device, cuda_pointer(to), from, bytes, cudaMemcpyHostToDevice, diag) &&
         (!cuda_enter(device)->reads_pageable || wait_for_work(device, diag));
}

static bool read_bytes(Device *device, void *to, uint64_t from, size_t bytes, Diag *diag) {
  if (bytes >= LARGE_COPY_BYTES) return cuda_download(device, to, from, bytes, diag);
  return transfer(device, to, cuda_pointer(from), bytes, cudaMemcpyDeviceToHost, diag) &&
         wait_for_work(device, diag);
}

static bool peek(Device *device, const void **bytes_at, uint64_t from, size_t bytes, Diag *diag) {
  CudaDevice *cuda = cuda_enter(device);
  *bytes_at = NULL;
  if (bytes >= LARGE_COPY_BYTES) return true;
  if (bytes > cuda->window_bytes) {
    void *wider = NULL;
    const size_t wider_bytes = MIN(2 * ROUND_UP(bytes, 1 << 16), LARGE_COPY_BYTES);
    if (!cuda_check(cuda, cudaHostAlloc(&wider, wider_bytes, cudaHostAllocDefault),
                    "pinning host memory", diag))
      return false;
    cudaFreeHost(cuda->window);
    cuda->window = wider;
    cuda->window_bytes = wider_bytes;
  }
  *bytes_at = cuda->window;
  return read_bytes(device, cuda->window, from, bytes, diag);
}

static bool copy(Device *device, uint64_t to, uint64_t from, size_t bytes, Diag *diag) {
  return transfer(device, cuda_pointer(to), cuda_pointer(from), bytes, cudaMemcpyDeviceToDevice,
                  diag);
}

static bool fill(Device *device, uint64_t to, uint8_t value, size_t bytes, Diag *diag) {
  CudaDevice *cuda = cuda_enter(device);
  return cuda_check(cuda, cudaMemsetAsync(cuda_pointer(to), value, bytes, cuda->stream), "filling",
                    diag);
}

static bool reset_heap(Device *device, size_t bytes, Diag *diag) {
  CudaDevice *cuda = cuda_enter(device);
  if (cuda->has_used_heap)
    return diag_fail(
        diag, 0,
        "a GPU keeps its heap until the process ends, once a kernel has used it; free the blocks "
        "in a kernel, or start cush again");
  return !bytes || cuda_check(cuda, cudaDeviceSetLimit(cudaLimitMallocHeapSize, bytes),
                              "sizing the heap", diag);
}

static size_t count_unwritten(const Memory *memory, uint64_t address, size_t count,
                              size_t element_bytes, size_t *first) {
  (void)address, (void)element_bytes;
  *first = 0;
  return memory->is_fresh ? count : 0;
}

static bool fetch(const Memory *memory, SimRegion *into, Diag *diag) {
  if (memory->is_fresh) return true;
  sim_mark_written(into, 0, memory->bytes);
  return read_bytes(memory->device, into->data, memory->address, memory->bytes, diag);
}

static volatile uint32_t *signal_word(Device *device, uint64_t *address, Diag *diag) {
  CudaDevice *cuda = cuda_enter(device);
  if (!cuda->mapped) {
    void *mapped = NULL;
    cudaError_t error = cuda->side_stream
                            ? cudaSuccess
                            : cudaStreamCreateWithFlags(&cuda->side_stream, cudaStreamNonBlocking);
    if (!error) error = cudaHostAlloc(&mapped, 2 * sizeof(uint32_t), cudaHostAllocMapped);
    if (!cuda_check(cuda, error, "mapping host memory", diag) || !mapped) return NULL;
    cuda->mapped = mapped;
    cuda->mapped[0] = 0;
    cuda->mapped[1] = 1;
  }
  *address = (uintptr_t)cuda->mapped;
  return cuda->mapped;
}

static cudaError_t find_pool(CudaDevice *cuda) {
  uint64_t keep_bytes = UINT64_MAX;
  const cudaError_t error = cudaDeviceGetDefaultMemPool(&cuda->pool, cuda->base.info.index);
  return error ? error
               : cudaMemPoolSetAttribute(cuda->pool, cudaMemPoolAttrReleaseThreshold, &keep_bytes);
}

static bool start(CudaDevice *cuda, int index, Diag *diag) {
  DeviceInfo *info = &cuda->base.info;
  struct cudaDeviceProp properties = {0};
  cudaError_t error = cudaGetDeviceProperties(&properties, index);
  *info = (DeviceInfo){.kind = "cuda",
                       .index = index,
                       .arch = 10 * properties.major + properties.minor,
                       .multiprocessors = properties.multiProcessorCount,
                       .total_bytes = properties.totalGlobalMem,
                       .max_shared_bytes = properties.sharedMemPerBlockOptin};
  snprintf(info->name, sizeof info->name, "%s", properties.name);
  cuda->reads_pageable = properties.pageableMemoryAccessUsesHostPageTables;
  if (!error) error = make_current(index);
  if (!error && properties.memoryPoolsSupported) error = find_pool(cuda);
  if (!error) error = cudaStreamCreateWithFlags(&cuda->stream, cudaStreamNonBlocking);
  return !error ||
         diag_fail(diag, 0, "GPU %d cannot be used: %s", index, cudaGetErrorString(error));
}

static int driver_version(void) {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

bool device_has_driver(void) { return driver_version() != 0; }

static bool find_gpu(int index, Diag *diag) {
  const int driver = driver_version();
  int count = 0;
  if (!driver) return diag_fail(diag, 0, "no GPU can be used: no NVIDIA driver is installed");
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver)
    return diag_fail(
        diag, 0,
        "no GPU can be used: the driver supports CUDA %d.%d, and cush was built with %d.%d",
        driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  if (error) return diag_fail(diag, 0, "no GPU can be used: %s", cudaGetErrorString(error));
  return index < count ||
         diag_fail(diag, 0, "there is no GPU %d: this machine has %d, numbered from 0", index,
                   count);
}

int device_probe_cuda(int index, Diag *diag) {
  int major = 0, minor = 0;
  if (!find_gpu(index, diag)) return 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index);
  if (10 * major + minor >= OLDEST_ARCH) return 10 * major + minor;
  struct cudaDeviceProp properties = {0};
  cudaGetDeviceProperties(&properties, index);
  return diag_fail(
      diag, 0,
      "GPU %d cannot be used: %s has compute capability %d.%d, and this cush needs %d.%d or later",
      index, properties.name, major, minor, OLDEST_ARCH / 10, OLDEST_ARCH % 10);
}

Device *device_open_cuda(int index, Diag *diag) {
  static const DeviceOps OPS = {
      close_device,  allocate,        release,       free_bytes,    write_bytes, read_bytes,
      peek,          cuda_upload,     copy,          fill,          cuda_sort,   cuda_scan,
      cuda_multiply, count_unwritten, wait_for_work, signal_word,   cuda_load,   cuda_unload,
      cuda_variable, cuda_limits,     cuda_launch,   cuda_simulate, reset_heap,  fetch};
  if (!device_probe_cuda(index, diag)) return NULL;
  CudaDevice *cuda = mem_alloc(1, sizeof *cuda);
  cuda->base.ops = &OPS;
  cuda->base.natives = &cuda_natives;
  if (start(cuda, index, diag)) return &cuda->base;
  free(cuda);
  return NULL;
}
