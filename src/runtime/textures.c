/* Texture and surface objects. A handle is the address of a Texture in the device's memory. */
#include <string.h>

#include "model/h100.h"
#include "runtime/arrays.h"

/* What the program said, for the functions that ask. */
typedef struct {
  struct cudaResourceDesc resource;
  struct cudaTextureDesc sampler;
} Wish;

static struct {
  VEC(Wish) wishes;
  Map numbers; /* by handle */
} state;

static cudaError_t read_memory(const void *start, unsigned align_bytes, Image *image) {
  Diag diag;
  const Allocation *allocation = allocations_near(image->address = (uintptr_t)start);
  if (!allocation || !allocations_holds(allocation, image->address, 1))
    return calls_fail(cudaErrorInvalidValue, "%p is not in device memory", start);
  if (image->address % align_bytes)
    return calls_fail(cudaErrorInvalidValue,
                      "a texture starts at a multiple of %u bytes, and this is byte %zu of its "
                      "allocation",
                      align_bytes, (size_t)(image->address - allocation->address));
  return image_check_sizes(image, &diag) ? cudaSuccess
                                         : calls_fail(cudaErrorInvalidValue, "%s", diag.message);
}

static cudaError_t read_resource(const struct cudaResourceDesc *resource, Image *image) {
  const unsigned align_bytes = (unsigned)h100_attributes[cudaDevAttrTextureAlignment],
                 pitch_bytes = (unsigned)h100_attributes[cudaDevAttrTexturePitchAlignment];
  NEED(resource);
  *image = (Image){.levels = 1};
  switch (resource->resType) {
    case cudaResourceTypeArray:
    case cudaResourceTypeMipmappedArray:
      TRY(arrays_check(resource->res.array.array,
                       resource->resType == cudaResourceTypeArray ? HANDLE_ARRAY : HANDLE_MIPMAP));
      *image = resource->res.array.array->image;
      return cudaSuccess;
    case cudaResourceTypeLinear:
      TRY(arrays_read_format(&resource->res.linear.desc, image));
      image->is_linear = true;
      image->sizes[0] =
          (uint32_t)MIN(resource->res.linear.sizeInBytes / image_texel_bytes(image), UINT32_MAX);
      return read_memory(resource->res.linear.devPtr, align_bytes, image);
    case cudaResourceTypePitch2D:
      TRY(arrays_read_format(&resource->res.pitch2D.desc, image));
      image->sizes[0] = (uint32_t)MIN(resource->res.pitch2D.width, UINT32_MAX);
      image->sizes[1] = (uint32_t)MIN(resource->res.pitch2D.height, UINT32_MAX);
      const size_t pitch = resource->res.pitch2D.pitchInBytes;
      if (pitch % pitch_bytes || pitch < image_row_bytes(image))
        return calls_fail(cudaErrorInvalidValue,
                          "the pitch is a multiple of %u bytes that holds a row's %zu; got %zu",
                          pitch_bytes, (size_t)image_row_bytes(image), pitch);
      image->pitch_bytes = pitch;
      return read_memory(resource->res.pitch2D.devPtr, align_bytes, image);
  }
  return calls_fail(cudaErrorInvalidValue, "%d is no type of resource", resource->resType);
}

static cudaError_t create(unsigned long long *handle, const Texture *texture, Wish wish) {
  Allocation *allocation = allocations_new(MEMORY_DEVICE, sizeof *texture, NULL);
  if (!allocation) return calls_fail(cudaErrorMemoryAllocation, "the device is full");
  allocation->is_borrowed = true;
  memcpy(allocation->region->data, texture, sizeof *texture);
  sim_mark_written(allocation->region, 0, sizeof *texture);
  map_set(&state.numbers, (Span){0}, *handle = allocation->address, (int)state.wishes.count);
  VEC_PUSH(state.wishes, wish);
  return cudaSuccess;
}

static cudaError_t find(uint64_t handle, uint32_t mark, const Wish **out) {
  const int number = map_get(&state.numbers, (Span){0}, handle);
  const SimRegion *region = number < 0 ? NULL : allocations_near(handle)->region;
  if (region && ((const Texture *)region->data)->mark == mark)
    return *out = &state.wishes.items[number], cudaSuccess;
  calls_fail(cudaErrorInvalidValue, "0x%llx is no %s, or it has been destroyed",
             (unsigned long long)handle, mark == TEXTURE_MARK ? "texture" : "surface");
  return cudaErrorInvalidValue;
}

static cudaError_t destroy(uint64_t handle, uint32_t mark) {
  if (!handle) return cudaSuccess;
  TRY(find(handle, mark, &(const Wish *){0}));
  allocations_free(allocations_near(handle));
  return cudaSuccess;
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t *pTexObject,
                                    const struct cudaResourceDesc *pResDesc,
                                    const struct cudaTextureDesc *pTexDesc,
                                    const struct cudaResourceViewDesc *pResViewDesc) {
  API_CALL;
  NEED(pTexObject);
  NEED(pTexDesc);
  if (pResViewDesc) calls_refuse("cush does not support a texture with a resource view");
  Texture texture = {.mark = TEXTURE_MARK,
                     .filters = pTexDesc->filterMode == cudaFilterModeLinear,
                     .filters_levels = pTexDesc->mipmapFilterMode == cudaFilterModeLinear,
                     .has_unit_coordinates = pTexDesc->normalizedCoords,
                     .gives_unit_values = pTexDesc->readMode == cudaReadModeNormalizedFloat,
                     .bias = pTexDesc->mipmapLevelBias,
                     .least_level = pTexDesc->minMipmapLevelClamp,
                     .greatest_level = pTexDesc->maxMipmapLevelClamp};
  TRY(read_resource(pResDesc, &texture.image));
  if (texture.image.is_cube && texture.filters && pTexDesc->seamlessCubemap)
    calls_refuse("cush does not support filtering across a cubemap's edges");
  texture.is_srgb = pTexDesc->sRGB && texture.gives_unit_values && texture.image.bits == 8 &&
                    texture.image.kind == TEXELS_UNSIGNED;
  for (int axis = 0; axis < 3; axis++) texture.edges[axis] = pTexDesc->addressMode[axis] & 3;
  memcpy(texture.border, pTexDesc->borderColor, sizeof texture.border);
  Diag diag;
  if (!texture_check_filter(&texture, &diag))
    return calls_fail(cudaErrorInvalidFilterSetting, "%s", diag.message);
  if (!texture_check_values(&texture, &diag))
    return calls_fail(cudaErrorInvalidNormSetting, "%s", diag.message);
  return create(pTexObject, &texture, (Wish){*pResDesc, *pTexDesc});
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t *pSurfObject,
                                    const struct cudaResourceDesc *pResDesc) {
  API_CALL;
  NEED(pSurfObject);
  NEED(pResDesc);
  if (pResDesc->resType != cudaResourceTypeArray)
    return calls_fail(cudaErrorInvalidValue, "a surface needs a CUDA array");
  Texture surface = {.mark = SURFACE_MARK};
  TRY(read_resource(pResDesc, &surface.image));
  return create(pSurfObject, &surface, (Wish){.resource = *pResDesc});
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texObject) {
  API_CALL;
  return destroy(texObject, TEXTURE_MARK);
}

cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surfObject) {
  API_CALL;
  return destroy(surfObject, SURFACE_MARK);
}

#define GETTER(name, mark, field)                                                  \
  cudaError_t name(__typeof__((Wish){0}.field) * out, unsigned long long object) { \
    API_CALL;                                                                      \
    NEED(out);                                                                     \
    const Wish *wish;                                                              \
    TRY(find(object, mark, &wish));                                                \
    *out = wish->field;                                                            \
    return cudaSuccess;                                                            \
  }

GETTER(cudaGetTextureObjectResourceDesc, TEXTURE_MARK, resource)
GETTER(cudaGetTextureObjectTextureDesc, TEXTURE_MARK, sampler)
GETTER(cudaGetSurfaceObjectResourceDesc, SURFACE_MARK, resource)
