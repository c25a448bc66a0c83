/* The API's functions that allocate, free and describe memory. */
#include <string.h>

#include "runtime/copies.h"
#include "runtime/graphs.h"
#include "runtime/hazards.h"
#include "runtime/report.h"

enum { PITCH_BYTES = 512 };

cudaError_t memory_refuse_size(size_t bytes, size_t free_bytes) {
  return calls_fail(cudaErrorMemoryAllocation,
                    "it asked for %zu bytes, and the device has %zu free%s", bytes, free_bytes,
                    (ptrdiff_t)bytes < 0 ? "; the size may have overflowed an int" : "");
}

static cudaError_t allocate(void **pointer, MemoryKind kind, size_t bytes, unsigned flags) {
  NEED(pointer);
  *pointer = NULL;
  if (!bytes) return cudaSuccess;
  Allocation *allocation = allocations_new(kind, bytes, NULL);
  if (!allocation) return memory_refuse_size(bytes, DEVICE_BYTES - allocations_device_bytes());
  allocation->holder = pointer;
  allocation->flags = flags;
  *pointer = (void *)allocation->address;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
  API_CALL;
  TRY(capture_forbid(false));
  return allocate(devPtr, MEMORY_DEVICE, size, 0);
}

cudaError_t cudaMallocPitch(void **devPtr, size_t *pitch, size_t width, size_t height) {
  API_CALL;
  NEED(pitch);
  size_t bytes;
  *pitch = ROUND_UP(width, PITCH_BYTES);
  TRY(cudaMalloc(devPtr, __builtin_mul_overflow(*pitch, height, &bytes) ? PTRDIFF_MAX : bytes));
  if (*devPtr) allocations_near((uintptr_t)*devPtr)->pitch_bytes = *pitch;
  return cudaSuccess;
}

cudaError_t cudaMalloc3D(struct cudaPitchedPtr *pitchedDevPtr, struct cudaExtent extent) {
  API_CALL;
  NEED(pitchedDevPtr);
  *pitchedDevPtr = (struct cudaPitchedPtr){.xsize = extent.width, .ysize = extent.height};
  return cudaMallocPitch(&pitchedDevPtr->ptr, &pitchedDevPtr->pitch, extent.width,
                         extent.height * extent.depth);
}

cudaError_t cudaMallocManaged(void **devPtr, size_t size, unsigned flags) {
  API_CALL;
  if (flags != cudaMemAttachGlobal && flags != cudaMemAttachHost)
    return calls_fail(cudaErrorInvalidValue,
                      "the flags are cudaMemAttachGlobal or cudaMemAttachHost; got %u", flags);
  TRY(capture_forbid(false));
  return allocate(devPtr, MEMORY_MANAGED, size, flags);
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
  API_CALL;
  if (flags & ~(unsigned)(cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined))
    return calls_fail(cudaErrorInvalidValue, "0x%x is no set of its flags", flags);
  TRY(capture_forbid(false));
  return allocate(pHost, MEMORY_PINNED, size, flags | cudaHostAllocMapped);
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
  API_CALL;
  return cudaHostAlloc(ptr, size, 0);
}

cudaError_t memory_find_to_free(void *pointer, bool is_for_host, Allocation **out) {
  const Allocation *allocation = *out = allocations_near((uintptr_t)pointer);
  const char *cause = !allocation || allocation->symbol                    ? "foreign"
                      : allocation->kind == MEMORY_REGISTERED              ? "foreign"
                      : !allocation->is_live                               ? "twice"
                      : (allocation->kind == MEMORY_PINNED) != is_for_host ? "function"
                      : allocation->address != (uintptr_t)pointer          ? "inside"
                                                                           : NULL;
  if (!cause) return cudaSuccess;
  Text message = report_begin("bad-free", "error", cause);
  if (allocation) allocations_describe(&message, allocation);
  if (allocation)
    record_integer(&message, "offset_bytes", (int64_t)((uintptr_t)pointer - allocation->address));
  return calls_fail_with(cudaErrorInvalidValue, &message);
}

static cudaError_t free_now(void *pointer, bool is_for_host) {
  Allocation *allocation;
  if (!pointer) return cudaSuccess;
  TRY(capture_forbid(false));
  TRY(memory_find_to_free(pointer, is_for_host, &allocation));
  const cudaError_t status = streams_wait_for_all();
  if (allocation->region && !allocation->is_borrowed) allocations_free(allocation);
  return status;
}

cudaError_t cudaFree(void *devPtr) {
  API_CALL;
  return free_now(devPtr, false);
}

cudaError_t cudaFreeHost(void *ptr) {
  API_CALL;
  return free_now(ptr, true);
}

/* In the order of a stream. To other streams, allocating and freeing are like writing all of it. */

typedef struct {
  Work work;
  Allocation *allocation;
} Lifetime;

static void run_lifetime(const Work *work, const Turn *turn) {
  Allocation *allocation = ((const Lifetime *)work)->allocation;
  if (!allocation->region) return;
  hazards_note_span(allocation, 0, allocation->bytes, USE_WRITE, turn,
                    &(Agent){.call = work->call});
  if (work->type == cudaGraphNodeTypeMemFree && !allocation->is_borrowed)
    allocations_free(allocation);
}

Work *memory_lifetime(Allocation *allocation, cudaGraphNodeType type) {
  Lifetime *lifetime = work_new(sizeof *lifetime, type, run_lifetime);
  lifetime->allocation = allocation;
  return &lifetime->work;
}

cudaError_t cudaMallocAsync(void **devPtr, size_t size, cudaStream_t hStream) {
  API_CALL;
  Stream *stream;
  TRY(streams_find(hStream, &stream));
  TRY(allocate(devPtr, MEMORY_DEVICE, size, 0));
  if (!*devPtr) return cudaSuccess;
  Allocation *allocation = allocations_near((uintptr_t)*devPtr);
  allocation->is_borrowed = stream->capture != NULL;
  return streams_submit(stream, memory_lifetime(allocation, cudaGraphNodeTypeMemAlloc));
}

cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream) {
  API_CALL;
  Stream *stream;
  Allocation *allocation;
  if (!devPtr) return cudaSuccess;
  TRY(streams_find(hStream, &stream));
  TRY(memory_find_to_free(devPtr, false, &allocation));
  return streams_submit(stream, memory_lifetime(allocation, cudaGraphNodeTypeMemFree));
}

/* Pools keep their settings, and all draw on the same memory. */

struct CUmemPoolHandle_st {
  uint64_t attributes[cudaMemPoolAttrUsedMemHigh + 1];
};

static cudaMemPool_t default_pool, current_pool;

#define NEED_POOL(pool)              \
  if (!handle_is(pool, HANDLE_POOL)) \
  return calls_fail(cudaErrorInvalidValue, "%p is no pool", (void *)(pool))

cudaError_t cudaMemPoolCreate(cudaMemPool_t *memPool, const struct cudaMemPoolProps *poolProps) {
  API_CALL;
  NEED(memPool);
  NEED(poolProps);
  *memPool = handle_new(HANDLE_POOL, sizeof **memPool);
  for (int i = 0; i < cudaMemPoolAttrReleaseThreshold; i++) (*memPool)->attributes[i] = 1;
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t memPool) {
  API_CALL;
  NEED_POOL(memPool == default_pool ? NULL : memPool);
  handle_end(memPool);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *memPool, int device) {
  API_CALL;
  NEED(memPool);
  TRY(cudaSetDevice(device));
  if (!default_pool) TRY(cudaMemPoolCreate(&default_pool, &(struct cudaMemPoolProps){0}));
  *memPool = default_pool;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *memPool, int device) {
  API_CALL;
  TRY(cudaDeviceGetDefaultMemPool(memPool, device));
  if (handle_is(current_pool, HANDLE_POOL)) *memPool = current_pool;
  return cudaSuccess;
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t memPool) {
  API_CALL;
  TRY(cudaSetDevice(device));
  NEED_POOL(memPool);
  current_pool = memPool;
  return cudaSuccess;
}

static cudaError_t move_attribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value,
                                  bool sets) {
  NEED_POOL(pool);
  NEED(value);
  if (attribute < 1 || attribute >= COUNT_OF(pool->attributes))
    return calls_fail(cudaErrorInvalidValue, "a pool has no attribute %d", attribute);
  if (!sets && attribute > cudaMemPoolAttrReleaseThreshold)
    calls_refuse("cush does not count a pool's memory, which attribute %d asks for", attribute);
  uint64_t *kept = &pool->attributes[attribute];
  memcpy(sets ? kept : value, sets ? value : kept,
         attribute < cudaMemPoolAttrReleaseThreshold ? sizeof(int) : sizeof *kept);
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, enum cudaMemPoolAttr attr, void *value) {
  API_CALL;
  return move_attribute(memPool, attr, value, true);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t memPool, enum cudaMemPoolAttr attr, void *value) {
  API_CALL;
  return move_attribute(memPool, attr, value, false);
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, size_t minBytesToKeep) {
  API_CALL;
  (void)minBytesToKeep;
  NEED_POOL(memPool);
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void **ptr, size_t size, cudaMemPool_t memPool,
                                    cudaStream_t stream) {
  API_CALL;
  NEED_POOL(memPool);
  return cudaMallocAsync(ptr, size, stream);
}

/* The host's own memory */

cudaError_t cudaHostRegister(void *ptr, size_t size, unsigned flags) {
  API_CALL;
  NEED(ptr);
  if (!size || allocations_is_cudas((uintptr_t)ptr))
    return calls_fail(cudaErrorInvalidValue,
                      size ? "CUDA allocated that memory itself" : "the size is 0");
  copies_check_host(ptr, size, "read", calls_current());
  Allocation *allocation = allocations_new(MEMORY_REGISTERED, size, ptr);
  if (!allocation)
    return calls_fail(cudaErrorHostMemoryAlreadyRegistered,
                      "some of those %zu bytes are registered already", size);
  allocation->flags = flags | cudaHostAllocMapped;
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *ptr) {
  API_CALL;
  Allocation *allocation = allocations_near((uintptr_t)ptr);
  if (!allocation || allocation->kind != MEMORY_REGISTERED || allocation->address != (uintptr_t)ptr)
    return calls_fail(cudaErrorHostMemoryNotRegistered, "%p is not the start of registered memory",
                      ptr);
  const cudaError_t status = streams_wait_for_all();
  allocations_free(allocation);
  return status;
}

static Allocation *live_at(const void *pointer) {
  Allocation *allocation = allocations_near((uintptr_t)pointer);
  return allocation && allocations_holds(allocation, (uintptr_t)pointer, 1) ? allocation : NULL;
}

cudaError_t cudaHostGetFlags(unsigned *pFlags, void *pHost) {
  API_CALL;
  NEED(pFlags);
  const Allocation *allocation = live_at(pHost);
  if (!allocation || allocation->kind == MEMORY_DEVICE)
    return calls_fail(cudaErrorInvalidValue, "%p is not from cudaHostAlloc, nor registered", pHost);
  *pFlags = allocation->flags;
  return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void **pDevice, void *pHost, unsigned flags) {
  API_CALL;
  NEED(pDevice);
  TRY(cudaHostGetFlags(&flags, pHost));
  *pDevice = pHost;
  return cudaSuccess;
}

/* Questions and advice */

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
  static const enum cudaMemoryType TYPES[] = {cudaMemoryTypeDevice, cudaMemoryTypeManaged,
                                              cudaMemoryTypeHost, cudaMemoryTypeHost};
  API_CALL;
  NEED(attributes);
  const Allocation *allocation = live_at(ptr);
  *attributes = (struct cudaPointerAttributes){
      .type = allocation ? TYPES[allocation->kind] : cudaMemoryTypeUnregistered,
      .device = allocation ? 0 : cudaInvalidDeviceId,
      .devicePointer = allocation ? (void *)ptr : NULL,
      .hostPointer = allocation && allocation->kind == MEMORY_DEVICE ? NULL : (void *)ptr};
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  API_CALL;
  if (free) *free = DEVICE_BYTES - allocations_device_bytes();
  if (total) *total = DEVICE_BYTES;
  return cudaSuccess;
}

/* Where managed memory lives changes no result, so advice is only checked. */
static cudaError_t check_managed(const void *pointer, size_t bytes) {
  const Allocation *allocation = live_at(pointer);
  if (!allocation || allocation->kind != MEMORY_MANAGED)
    return calls_fail(cudaErrorInvalidValue, "%p is not in managed memory", pointer);
  if (!allocations_holds(allocation, (uintptr_t)pointer, bytes))
    return calls_fail(cudaErrorInvalidValue,
                      "it names %zu bytes from byte %zu of an allocation of %zu", bytes,
                      (size_t)((uintptr_t)pointer - allocation->address), allocation->bytes);
  return cudaSuccess;
}

#if CUDART_VERSION >= 13000
typedef struct cudaMemLocation Location;
static cudaError_t check_location(Location place) {
  return place.type == cudaMemLocationTypeDevice ? cudaSetDevice(place.id) : cudaSuccess;
}
#else
typedef int Location;
static cudaError_t check_location(Location place) {
  return place == cudaCpuDeviceId ? cudaSuccess : cudaSetDevice(place);
}
#endif

cudaError_t cudaMemPrefetchAsync(const void *devPtr, size_t count, Location location,
                                 SINCE_13(__attribute__((unused)) unsigned flags)
                                     cudaStream_t stream) {
  API_CALL;
  TRY(streams_find(stream, &(Stream *){0}));
  TRY(check_location(location));
  return check_managed(devPtr, count);
}

cudaError_t cudaMemAdvise(const void *devPtr, size_t count, enum cudaMemoryAdvise advice,
                          Location location) {
  API_CALL;
  if (advice > cudaMemAdviseUnsetReadMostly) TRY(check_location(location));
  return check_managed(devPtr, count);
}

cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void *devPtr, size_t length,
                                     unsigned flags) {
  API_CALL;
  (void)flags;
  TRY(streams_find(stream, &(Stream *){0}));
  return check_managed(devPtr, length);
}
