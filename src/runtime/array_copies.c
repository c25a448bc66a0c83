/* The API's functions that copy rows to and from CUDA arrays. */
#include "runtime/arrays.h"

/* One end of a copy: a place in an array, or else memory. */
typedef struct {
  bool is_array;
  const Array *array;
  struct cudaPos place;
  Layout memory;
} Side;

static Side in_array(const Array *array, size_t x_bytes, size_t y) {
  return (Side){true, array, .place = {x_bytes, y, 0}};
}

static Side in_memory(const void *start, size_t pitch_bytes) {
  return (Side){.memory = {(uintptr_t)start, pitch_bytes, 0}};
}

static cudaError_t copy_rows(Side to, Side from, size_t width, size_t height,
                             enum cudaMemcpyKind kind, cudaStream_t stream, bool is_async) {
  const struct cudaExtent size = {width, height, 1};
  if (kind < cudaMemcpyDefault && ((to.is_array && !(kind & 1)) || (from.is_array && !(kind & 2))))
    return calls_fail(cudaErrorInvalidMemcpyDirection,
                      "the array is on the device, and the direction says otherwise");
  if (to.is_array) TRY(arrays_locate(to.array, to.place, size, &to.memory));
  if (from.is_array) TRY(arrays_locate(from.array, from.place, size, &from.memory));
  Work *work = NULL;
  TRY(copies_new(to.memory, from.memory, size, kind, &work));
  return copies_submit(work, stream, is_async);
}

/* Such a copy goes on from one row to the next. */
static cudaError_t copy_bytes(Side to, Side from, size_t bytes, enum cudaMemcpyKind kind,
                              cudaStream_t stream, bool is_async) {
  Side *sides[] = {&to, &from};
  for (size_t i = 0; i < COUNT_OF(sides); i++) {
    Side *side = sides[i];
    if (side->is_array)
      TRY(arrays_locate(side->array, side->place, (struct cudaExtent){0}, &side->memory));
    *side = in_memory((void *)side->memory.address, bytes);
  }
  return copy_rows(to, from, bytes, 1, kind, stream, is_async);
}

WITH_TWIN(cudaMemcpy2DToArray, copy_rows,
          (in_array(dst, wOffset, hOffset), in_memory(src, spitch), width, height, kind),
          Array *dst, size_t wOffset, size_t hOffset, const void *src, size_t spitch, size_t width,
          size_t height, enum cudaMemcpyKind kind)
WITH_TWIN(cudaMemcpy2DFromArray, copy_rows,
          (in_memory(dst, dpitch), in_array(src, wOffset, hOffset), width, height, kind), void *dst,
          size_t dpitch, const Array *src, size_t wOffset, size_t hOffset, size_t width,
          size_t height, enum cudaMemcpyKind kind)
WITH_TWIN(cudaMemcpyToArray, copy_bytes,
          (in_array(dst, wOffset, hOffset), in_memory(src, 0), count, kind), Array *dst,
          size_t wOffset, size_t hOffset, const void *src, size_t count, enum cudaMemcpyKind kind)
WITH_TWIN(cudaMemcpyFromArray, copy_bytes,
          (in_memory(dst, 0), in_array(src, wOffset, hOffset), count, kind), void *dst,
          const Array *src, size_t wOffset, size_t hOffset, size_t count, enum cudaMemcpyKind kind)

cudaError_t cudaMemcpy2DArrayToArray(Array *dst, size_t wOffsetDst, size_t hOffsetDst,
                                     const Array *src, size_t wOffsetSrc, size_t hOffsetSrc,
                                     size_t width, size_t height, enum cudaMemcpyKind kind) {
  API_CALL;
  return copy_rows(in_array(dst, wOffsetDst, hOffsetDst), in_array(src, wOffsetSrc, hOffsetSrc),
                   width, height, kind, NULL, false);
}

cudaError_t cudaMemcpyArrayToArray(Array *dst, size_t wOffsetDst, size_t hOffsetDst,
                                   const Array *src, size_t wOffsetSrc, size_t hOffsetSrc,
                                   size_t count, enum cudaMemcpyKind kind) {
  API_CALL;
  return copy_bytes(in_array(dst, wOffsetDst, hOffsetDst), in_array(src, wOffsetSrc, hOffsetSrc),
                    count, kind, NULL, false);
}
