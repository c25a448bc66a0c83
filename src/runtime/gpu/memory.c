/* The hooks of the functions that allocate and free. */
#include "runtime/copies.h"
#include "runtime/gpu/calling.h"
#include "runtime/gpu/spaces.h"
#include "runtime/gpu/state.h"

static cudaError_t try_size(Forwarded *call, size_t bytes) {
  call->arguments.words[1] = bytes;
  const cudaError_t status = (cudaError_t)forward_unlocked(call).word;
  if (status == cudaErrorMemoryAllocation) nvidia_succeeds(status);
  return status;
}

/* The function's first two arguments are where the pointer goes, and the size. Where memory is short, what
 * is held back and the gap give way. */
static cudaError_t allocate(Forwarded *call, MemoryKind kind, size_t gap_bytes, Allocation **out) {
  void **pointer = ARGUMENT(call, void **, 0);
  const size_t bytes = ARGUMENT(call, size_t, 1);
  NEED(pointer);
  if (!bytes) return forward_real(call);
  if ((ptrdiff_t)bytes < 0) gap_bytes = 0;
  cudaError_t status = try_size(call, bytes + gap_bytes);
  if (status == cudaErrorMemoryAllocation && spaces_release_all())
    status = try_size(call, bytes + gap_bytes);
  if (status == cudaErrorMemoryAllocation) status = try_size(call, bytes + (gap_bytes = 0));
  size_t free_bytes = 0;
  if (status == cudaErrorMemoryAllocation &&
      nvidia_succeeds(REAL(cudaMemGetInfo)(&free_bytes, &(size_t){0})))
    return memory_refuse_size(bytes, free_bytes);
  TRY(forward_fail(status));
  *out = spaces_add(kind, *pointer, bytes, gap_bytes);
  (*out)->made = calls_current(), (*out)->holder = pointer;
  state_prepare();
  return cudaSuccess;
}

static int allocate_with_gap(Forwarded *call, MemoryKind kind) {
  return allocate(call, kind, spaces_gap_bytes(ARGUMENT(call, size_t, 1)), &(Allocation *){NULL});
}

int memory_malloc(Forwarded *call) { return allocate_with_gap(call, MEMORY_DEVICE); }
int memory_managed(Forwarded *call) { return allocate_with_gap(call, MEMORY_MANAGED); }
int memory_host(Forwarded *call) { return allocate_with_gap(call, MEMORY_PINNED); }

/* The gap is a row more. */
static cudaError_t allocate_rows(void **pointer, size_t *pitch, size_t width, size_t rows) {
  NEED(pointer);
  NEED(pitch);
  const size_t more = width && rows && rows < SIZE_MAX;
  cudaError_t status = REAL(cudaMallocPitch)(pointer, pitch, width, rows + more);
  if (status == cudaErrorMemoryAllocation && !nvidia_succeeds(status) && spaces_release_all())
    status = REAL(cudaMallocPitch)(pointer, pitch, width, rows + more);
  TRY(forward_fail(status));
  if (!more) return cudaSuccess;
  Allocation *allocation = spaces_add(MEMORY_DEVICE, *pointer, *pitch * rows, *pitch);
  allocation->made = calls_current(), allocation->holder = pointer,
  allocation->pitch_bytes = *pitch;
  state_prepare();
  return cudaSuccess;
}

int memory_pitch(Forwarded *call) {
  return allocate_rows(ARGUMENT(call, void **, 0), ARGUMENT(call, size_t *, 1),
                       ARGUMENT(call, size_t, 2), ARGUMENT(call, size_t, 3));
}

int memory_3d(Forwarded *call) {
  struct cudaPitchedPtr *pitchedDevPtr = ARGUMENT(call, struct cudaPitchedPtr *, 0);
  const struct cudaExtent *extent = (const struct cudaExtent *)call->arguments.stack.words;
  NEED(pitchedDevPtr);
  *pitchedDevPtr = (struct cudaPitchedPtr){.xsize = extent->width, .ysize = extent->height};
  return allocate_rows(&pitchedDevPtr->ptr, &pitchedDevPtr->pitch, extent->width,
                       extent->height * extent->depth);
}

/* A graph's own memory comes and goes with its launches. */
int memory_async(Forwarded *call) {
  if (state_is_capturing(ARGUMENT(call, cudaStream_t, call->route->argument))) {
    spaces_expect_unknown();
    return forward_real(call);
  }
  Allocation *allocation = NULL;
  TRY(allocate(call, MEMORY_DEVICE, spaces_gap_bytes(0), &allocation));
  if (allocation) allocation->is_pooled = true;
  return cudaSuccess;
}

/* Leaves `*out` NULL for memory that CUDA alone knows. */
static cudaError_t find_own(void *pointer, bool is_for_host, Allocation **out) {
  const Allocation *near = pointer ? allocations_near((uintptr_t)pointer) : NULL;
  *out = NULL;
  if (!pointer || (near ? near->is_foreign : gpu_has_unknown_memory())) return cudaSuccess;
  return memory_find_to_free(pointer, is_for_host, out);
}

static void synchronize(void *status) { *(cudaError_t *)status = REAL(cudaDeviceSynchronize)(); }

int memory_free(Forwarded *call) {
  Allocation *allocation;
  TRY(find_own(ARGUMENT(call, void *, 0), call->route->argument, &allocation));
  if (!allocation) return forward_real(call);
  /* Whether a free is allowed during a capture is for CUDA to say. */
  if (allocation->is_pooled || state_has_captures()) {
    TRY(forward_real(call));
    spaces_free(allocation, allocation->is_pooled ? FREE_QUEUED : FREE_DONE);
    return cudaSuccess;
  }
  const uint64_t began = spaces_generation();
  cudaError_t status;
  forward_outside(synchronize, &status);
  TRY(forward_fail(status));
  spaces_settle(began);
  state_collect();
  if (allocation->is_live) spaces_free(allocation, FREE_LATER);
  return cudaSuccess;
}

int memory_free_async(Forwarded *call) {
  Allocation *allocation;
  TRY(find_own(ARGUMENT(call, void *, 0), false, &allocation));
  const bool is_captured = state_is_capturing(ARGUMENT(call, cudaStream_t, 1));
  /* Another thread may be given the same addresses before this one has the lock again. */
  if (allocation && !is_captured) spaces_free(allocation, FREE_QUEUED);
  return forward_real(call);
}

int memory_register(Forwarded *call) {
  const void *start = ARGUMENT(call, void *, 0);
  const size_t bytes = ARGUMENT(call, size_t, 1);
  if (start && !gpu_has_address((uintptr_t)start))
    copies_check_host(start, bytes, "read", calls_current());
  TRY(forward_real(call));
  spaces_add(MEMORY_REGISTERED, start, bytes, 0)->made = calls_current();
  void *on_device = NULL;
  if (nvidia_succeeds(REAL(cudaHostGetDevicePointer)(&on_device, (void *)start, 0)) &&
      on_device != start)
    spaces_expect_unknown();
  return cudaSuccess;
}

int memory_unregister(Forwarded *call) {
  Allocation *allocation = allocations_near(ARGUMENT(call, uintptr_t, 0));
  TRY(forward_real(call));
  if (allocation && !allocation->is_foreign) spaces_free(allocation, FREE_DONE);
  return cudaSuccess;
}

/* CUDA takes only the whole size, gap and all, or 0 for that. */
int memory_attach(Forwarded *call) {
  const Allocation *allocation = allocations_near(ARGUMENT(call, uintptr_t, 1));
  if (allocation && allocation->kind == MEMORY_MANAGED &&
      allocation->bytes == ARGUMENT(call, size_t, 2))
    call->arguments.words[2] = 0;
  return forward_real(call);
}

int memory_info(Forwarded *call) {
  size_t *free_bytes = ARGUMENT(call, size_t *, 0);
  TRY(forward_real(call));
  if (free_bytes) *free_bytes += spaces_held_device_bytes();
  return cudaSuccess;
}
