/* arrays.h: CUDA arrays. Each is an allocation with its rows side by side, so copies and kernels that
 * use one get the checks of any other memory. */
#ifndef CUSH_RUNTIME_ARRAYS_H
#define CUSH_RUNTIME_ARRAYS_H

#include "model/texture.h"
#include "runtime/copies.h"

typedef struct cudaArray {
  Image image;
  Allocation *allocation;
  struct cudaChannelFormatDesc format;
  unsigned flags;
  bool is_level; /* of a mipmapped array, which frees it */
} Array;

struct cudaMipmappedArray {
  Array whole;
  Array *levels[MAX_LEVELS];
};

/* Fails unless it is a live one of that kind: HANDLE_ARRAY or HANDLE_MIPMAP. */
cudaError_t arrays_check(const Array *array, HandleKind kind);
/* Sets the image's kind, bits and channels. */
cudaError_t arrays_read_format(const struct cudaChannelFormatDesc *format, Image *image);
/* Fails unless the box is in the array. Its x and its width count bytes. */
cudaError_t arrays_locate(const Array *array, struct cudaPos place, struct cudaExtent size,
                          Layout *out);

#endif
