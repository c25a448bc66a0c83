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

/* Takes over the work, which may be NULL, and waits as the API's copies do. */
cudaError_t copies_submit(Work *work, cudaStream_t handle, bool is_async);

/* Defines a function and its asynchronous twin. Both hand `arguments` and a stream to `function`. */
#define WITH_TWIN(name, function, arguments, ...)             \
  cudaError_t name(__VA_ARGS__) {                             \
    API_CALL;                                                 \
    return function(LIST arguments, NULL, false);             \
  }                                                           \
  cudaError_t name##Async(__VA_ARGS__, cudaStream_t stream) { \
    API_CALL;                                                 \
    return function(LIST arguments, stream, true);            \
  }
#define LIST(...) __VA_ARGS__

/* Reports it if the bytes pass the end of one of the host's arrays. Returns how many do not. */
size_t copies_check_host(const void *start, size_t bytes, const char *action, Call call);

/* For a copy on a GPU: checks that end if it is one of the host's arrays. */
void copies_check_end(Layout layout, struct cudaExtent size, bool is_target);

/* memory.c: the allocation or the free of stream-ordered memory. */
Work *memory_lifetime(Allocation *allocation, cudaGraphNodeType type);
cudaError_t memory_refuse_size(size_t bytes, size_t free_bytes);
/* Sets `*out` to what the pointer is the start of, if a function for the device's or for the host's
 * memory may free that. */
cudaError_t memory_find_to_free(void *pointer, bool is_for_host, Allocation **out);

#endif
