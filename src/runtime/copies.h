/* copies.h: copies and fills, as work for a stream or a graph. */
#ifndef CUSH_RUNTIME_COPIES_H
#define CUSH_RUNTIME_COPIES_H

#include "runtime/allocations.h"
#include "runtime/streams.h"

/* Rows and slices of memory. */
typedef struct {
  uint64_t address;
  size_t pitch_bytes, slice_bytes;
} Layout;

/* These check their arguments as CUDA does. `*out` is NULL if there is nothing to do. */
cudaError_t copies_new(Layout to, Layout from, struct cudaExtent size, enum cudaMemcpyKind kind,
                       Work **out);
cudaError_t copies_new_3d(const struct cudaMemcpy3DParms *p, Work **out);
cudaError_t copies_new_fill(Layout to, uint32_t value, unsigned value_bytes, struct cudaExtent size,
                            Work **out);

/* Reports it if the bytes pass the end of one of the host's arrays. Returns how many do not. */
size_t copies_check_host(const void *start, size_t bytes, const char *action, Call call);

/* memory.c: the allocation or the free of stream-ordered memory. */
Work *memory_lifetime(Allocation *allocation, cudaGraphNodeType type);

#endif
