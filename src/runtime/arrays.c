#include "runtime/arrays.h"

#include "runtime/graphs.h"

cudaError_t arrays_check(const Array *array, HandleKind kind) {
  if (handle_is(array, kind) && array->allocation->region) return cudaSuccess;
  calls_fail(cudaErrorInvalidResourceHandle, "%p is no %s array, or it has been freed",
             (void *)array, kind == HANDLE_ARRAY ? "CUDA" : "mipmapped");
  return cudaErrorInvalidResourceHandle;
}

cudaError_t arrays_read_format(const struct cudaChannelFormatDesc *format, Image *image) {
  NEED(format);
  if (format->f > cudaChannelFormatKindNone)
    calls_refuse("cush does not support packed or compressed texels, such as format %d", format->f);
  const int sizes[] = {format->x, format->y, format->z, format->w};
  unsigned count = 0;
  while (count < COUNT_OF(sizes) && sizes[count] == format->x) count++;
  for (size_t i = count; i < COUNT_OF(sizes); i++)
    if (sizes[i]) count = 0;
  image->kind = (uint8_t)format->f, image->channels = (uint8_t)count;
  image->bits = (uint8_t)MIN((unsigned)format->x, UINT8_MAX);
  Diag diag;
  return image_check_format(image, &diag)
             ? cudaSuccess
             : calls_fail(cudaErrorInvalidChannelDescriptor, "%s; got bits of %d, %d, %d and %d",
                          diag.message, format->x, format->y, format->z, format->w);
}

cudaError_t arrays_locate(const Array *array, struct cudaPos place, struct cudaExtent size,
                          Layout *out) {
  TRY(arrays_check(array, HANDLE_ARRAY));
  const Image *image = &array->image;
  const size_t limits[] = {image_row_bytes(image), MAX(image->sizes[1], 1),
                           MAX(image->sizes[2], 1)},
               starts[] = {place.x, place.y, place.z},
               counts[] = {size.width, size.height, size.depth};
  static const char *const UNITS[] = {"bytes in a row", "rows", "slices"};
  for (int axis = 0; axis < 3; axis++)
    if (starts[axis] > limits[axis] || counts[axis] > limits[axis] - starts[axis])
      return calls_fail(cudaErrorInvalidValue,
                        "the array has %zu %s, and it copies %zu from %zu on", limits[axis],
                        UNITS[axis], counts[axis], starts[axis]);
  *out = (Layout){image->address + (place.z * limits[1] + place.y) * limits[0] + place.x, limits[0],
                  limits[0] * limits[1]};
  return cudaSuccess;
}

/* The API */

static cudaError_t allocate(Array *array, const void *holder,
                            const struct cudaChannelFormatDesc *format, struct cudaExtent extent,
                            unsigned levels, unsigned flags) {
  if (flags & (cudaArraySparse | cudaArrayDeferredMapping))
    calls_refuse("cush does not support arrays whose memory is mapped later");
  TRY(capture_forbid(false));
  Image image = {
      .sizes = {(uint32_t)MIN(extent.width, UINT32_MAX), (uint32_t)MIN(extent.height, UINT32_MAX),
                (uint32_t)MIN(extent.depth, UINT32_MAX)},
      .is_layered = flags & cudaArrayLayered,
      .is_cube = flags & cudaArrayCubemap};
  TRY(arrays_read_format(format, &image));
  Diag diag;
  if (!image_check_sizes(&image, &diag))
    return calls_fail(cudaErrorInvalidValue, "%s", diag.message);
  const uint32_t depth = image.is_layered || image.is_cube ? 0 : image.sizes[2];
  const unsigned most = 32 - (unsigned)__builtin_clz(image.sizes[0] | image.sizes[1] | depth);
  image.levels = (uint8_t)MAX(MIN(levels, most), 1);
  const size_t bytes = image_level(&image, image.levels).address;
  Allocation *allocation = allocations_new(MEMORY_DEVICE, bytes, NULL);
  if (!allocation)
    return calls_fail(cudaErrorMemoryAllocation, "it needs %zu bytes, and the device has %zu free",
                      bytes, DEVICE_BYTES - allocations_device_bytes());
  allocation->holder = holder;
  image.address = allocation->address;
  *array = (Array){image, allocation, *format, flags, false};
  return cudaSuccess;
}

cudaError_t cudaMalloc3DArray(Array **array, const struct cudaChannelFormatDesc *desc,
                              struct cudaExtent extent, unsigned flags) {
  API_CALL;
  NEED(array);
  Array made;
  TRY(allocate(&made, array, desc, extent, 1, flags));
  *(*array = handle_new(HANDLE_ARRAY, sizeof made)) = made;
  return cudaSuccess;
}

cudaError_t cudaMallocArray(Array **array, const struct cudaChannelFormatDesc *desc, size_t width,
                            size_t height, unsigned flags) {
  API_CALL;
  return cudaMalloc3DArray(array, desc, (struct cudaExtent){width, height, 0}, flags);
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t *mipmappedArray,
                                     const struct cudaChannelFormatDesc *desc,
                                     struct cudaExtent extent, unsigned numLevels, unsigned flags) {
  API_CALL;
  NEED(mipmappedArray);
  Array whole = {0};
  TRY(allocate(&whole, mipmappedArray, desc, extent, numLevels, flags));
  cudaMipmappedArray_t made = *mipmappedArray = handle_new(HANDLE_MIPMAP, sizeof *made);
  made->whole = whole;
  for (unsigned i = 0; i < whole.image.levels; i++)
    *(made->levels[i] = handle_new(HANDLE_ARRAY, sizeof whole)) =
        (Array){image_level(&whole.image, i), whole.allocation, *desc, flags, true};
  return cudaSuccess;
}

cudaError_t cudaGetMipmappedArrayLevel(Array **levelArray,
                                       cudaMipmappedArray_const_t mipmappedArray, unsigned level) {
  API_CALL;
  NEED(levelArray);
  TRY(arrays_check((const Array *)mipmappedArray, HANDLE_MIPMAP));
  if (level >= mipmappedArray->whole.image.levels)
    return calls_fail(cudaErrorInvalidValue, "the array has %u levels; got level %u",
                      mipmappedArray->whole.image.levels, level);
  *levelArray = mipmappedArray->levels[level];
  return cudaSuccess;
}

/* The handle stays, so that a second free is told where the first was. */
static cudaError_t release(const Array *array, HandleKind kind) {
  if (!array) return cudaSuccess;
  if (!handle_is(array, kind)) return arrays_check(array, kind);
  if (array->is_level)
    return calls_fail(cudaErrorInvalidValue, "a level is freed with its mipmapped array");
  return cudaFree((void *)array->image.address);
}

cudaError_t cudaFreeArray(Array *array) {
  API_CALL;
  return release(array, HANDLE_ARRAY);
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t mipmappedArray) {
  API_CALL;
  return release((const Array *)mipmappedArray, HANDLE_MIPMAP);
}

cudaError_t cudaArrayGetInfo(struct cudaChannelFormatDesc *desc, struct cudaExtent *extent,
                             unsigned *flags, Array *array) {
  API_CALL;
  TRY(arrays_check(array, HANDLE_ARRAY));
  const uint32_t *sizes = array->image.sizes;
  if (desc) *desc = array->format;
  if (extent) *extent = (struct cudaExtent){sizes[0], sizes[1], sizes[2]};
  if (flags) *flags = array->flags;
  return cudaSuccess;
}

cudaError_t cudaGetChannelDesc(struct cudaChannelFormatDesc *desc, const Array *array) {
  API_CALL;
  NEED(desc);
  return cudaArrayGetInfo(desc, NULL, NULL, (Array *)array);
}

struct cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                                   enum cudaChannelFormatKind f) {
  return (struct cudaChannelFormatDesc){x, y, z, w, f};
}
