/* A GPU's own textures, surfaces and tensor maps. */
#include <cudaTypedefs.h>
#include <string.h>

#include "device/cuda.h"

struct DeviceTexture {
  CudaDevice *device;
  Texture wanted;
  cudaArray_t array; /* NULL for linear memory */
  unsigned long long object;
};

static void free_texture(DeviceTexture *texture) {
  cudaStreamSynchronize(cuda_enter(&texture->device->base)->stream);
  if (texture->object)
    (texture->wanted.mark == SURFACE_MARK ? cudaDestroySurfaceObject
                                          : cudaDestroyTextureObject)(texture->object);
  cudaFreeArray(texture->array);
  free(texture);
}

static cudaError_t create_object(DeviceTexture *texture, const struct cudaResourceDesc *resource) {
  const Texture *wanted = &texture->wanted;
  if (wanted->mark == SURFACE_MARK) return cudaCreateSurfaceObject(&texture->object, resource);
  struct cudaTextureDesc sampler = {
      .filterMode = wanted->filters ? cudaFilterModeLinear : cudaFilterModePoint,
      .readMode = wanted->gives_unit_values ? cudaReadModeNormalizedFloat : cudaReadModeElementType,
      .normalizedCoords = wanted->has_unit_coordinates};
  for (int axis = 0; axis < 3; axis++) sampler.addressMode[axis] = wanted->edges[axis];
  memcpy(sampler.borderColor, wanted->border, sizeof sampler.borderColor);
  return cudaCreateTextureObject(&texture->object, resource, &sampler, NULL);
}

static DeviceTexture *new_texture(Device *device, const Texture *wanted, Diag *diag) {
  DeviceTexture *texture = mem_alloc(1, sizeof *texture);
  *texture = (DeviceTexture){.device = cuda_enter(device), .wanted = *wanted};
  const Image *image = &wanted->image;
  const int bits = image->bits, third = image->channels > 2 ? bits : 0;
  const struct cudaChannelFormatDesc format = {bits, image->channels > 1 ? bits : 0, third, third,
                                               image->kind};
  struct cudaResourceDesc resource = {
      .resType = cudaResourceTypeLinear,
      .res.linear = {cuda_pointer(image->address), format, image_row_bytes(image)}};
  cudaError_t error = cudaSuccess;
  if (!image->is_linear) {
    const unsigned flags = (image->is_layered ? cudaArrayLayered : 0) |
                           (image->is_cube ? cudaArrayCubemap : 0) |
                           (wanted->mark == SURFACE_MARK ? cudaArraySurfaceLoadStore : 0);
    error = cudaMalloc3DArray(
        &texture->array, &format,
        (struct cudaExtent){image->sizes[0], image->sizes[1], image->sizes[2]}, flags);
    resource = (struct cudaResourceDesc){cudaResourceTypeArray, .res.array = {texture->array}};
  }
  if (!error) error = create_object(texture, &resource);
  if (cuda_check(texture->device, error, "making the texture", diag)) return texture;
  free_texture(texture);
  return NULL;
}

static bool copy(const DeviceTexture *texture, bool is_to_array, Diag *diag) {
  const Image *image = &texture->wanted.image;
  const struct cudaExtent size = {image->sizes[0], MAX(image->sizes[1], 1),
                                  MAX(image->sizes[2], 1)};
  struct cudaMemcpy3DParms p = {.extent = size, .kind = cudaMemcpyDeviceToDevice};
  *(is_to_array ? &p.dstArray : &p.srcArray) = texture->array;
  *(is_to_array ? &p.srcPtr : &p.dstPtr) = (struct cudaPitchedPtr){
      cuda_pointer(image->address), image_row_bytes(image), size.width, size.height};
  CudaDevice *cuda = cuda_enter(&texture->device->base);
  return cuda_check(cuda, cudaMemcpy3DAsync(&p, cuda->stream), "copying the texture", diag);
}

static bool load_texture(DeviceTexture *texture, uint64_t *handle, Diag *diag) {
  *handle = texture->object;
  return !texture->array || copy(texture, true, diag);
}

static bool store_texture(DeviceTexture *texture, Diag *diag) { return copy(texture, false, diag); }

static bool encode_map(Device *device, const TensorMap *map, void *out, Diag *diag) {
  enum { FIRST_VERSION = 12000, FIRST_ARCH = 90 };
  if (device->info.arch < FIRST_ARCH)
    return diag_fail(diag, 0, "this GPU has no tensor maps; they need an H100 or later");
  PFN_cuTensorMapEncodeTiled_v12000 encode;
  if (!cuda_check(cuda_enter(device),
                  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&encode,
                                                   FIRST_VERSION, cudaEnableDefault, NULL),
                  "finding the driver's tensor maps", diag))
    return false;
  cuuint32_t steps[MAX_TENSOR_AXES];
  for (int axis = 0; axis < MAX_TENSOR_AXES; axis++) steps[axis] = map->steps[axis];
  _Alignas(TENSOR_MAP_BYTES) CUtensorMap encoded;
  const CUresult status = encode(&encoded, map->type, map->axes, cuda_pointer(map->address),
                                 map->sizes, map->strides_bytes, map->box, steps, map->interleave,
                                 map->swizzle, map->promotion, map->fills_nan);
  if (status) return diag_fail(diag, 0, "the driver refused the tensor map, with error %d", status);
  memcpy(out, &encoded, sizeof encoded);
  return true;
}

const NativeOps cuda_natives = {new_texture, free_texture, load_texture, store_texture, encode_map};
