#include "launch/descriptor.h"

#include <string.h>

#include "ptx/effects.h"

enum { LINEAR_ALIGN_BYTES = 512 };

static bool is_surface(const Descriptor *descriptor) {
  return descriptor->texture.mark == SURFACE_MARK;
}

static bool is_line(const Descriptor *descriptor) {
  const Image *image = &descriptor->texture.image;
  return !is_surface(descriptor) && !image->sizes[1] && !image->sizes[2];
}

const char *descriptor_noun(const Descriptor *descriptor) {
  return descriptor->is_map ? "tensor map" : is_surface(descriptor) ? "surface" : "texture";
}

bool descriptor_check(const Descriptor *descriptor, Diag *diag) {
  if (descriptor->is_map) return tensor_map_check(&descriptor->map, diag);
  Texture texture = descriptor->texture;
  texture.image.is_linear = is_line(descriptor);
  return image_check_format(&texture.image, diag) && image_check_sizes(&texture.image, diag) &&
         texture_check_filter(&texture, diag) && texture_check_values(&texture, diag);
}

void descriptor_release(Descriptor *descriptor) {
  for (int i = 0; i < 2; i++) {
    if (descriptor->natives[i])
      descriptor->view.memory->device->natives->free_texture(descriptor->natives[i]);
    memory_release(descriptor->records[i]);
    descriptor->natives[i] = NULL, descriptor->records[i] = NULL;
  }
}

static const NativeOps *natives_for(const Descriptor *descriptor, bool simulates) {
  return simulates ? NULL : descriptor->view.memory->device->natives;
}

bool descriptor_encode(const Descriptor *descriptor, bool simulates, void *out, Diag *diag) {
  const NativeOps *natives = natives_for(descriptor, simulates);
  if (!memory_is_usable(descriptor->view.memory, diag)) return false;
  if (natives)
    return natives->encode_map(descriptor->view.memory->device, &descriptor->map, out, diag);
  memcpy(out, &descriptor->map, TENSOR_MAP_BYTES);
  return true;
}

static bool find_handle(Descriptor *descriptor, bool is_linear, bool simulates, uint64_t *handle,
                        Diag *diag) {
  const Memory *memory = descriptor->view.memory;
  Device *device = memory->device;
  const NativeOps *natives = natives_for(descriptor, simulates);
  Texture texture = descriptor->texture;
  texture.image.is_linear = is_linear;
  if (!memory_is_usable(memory, diag) || !image_check_sizes(&texture.image, diag)) return false;
  if (is_linear && (texture.image.address - memory->address) % LINEAR_ALIGN_BYTES)
    return diag_fail(diag, 0,
                     "for tex1Dfetch, a view must start a multiple of %d bytes into its buffer",
                     LINEAR_ALIGN_BYTES);
  if (natives) {
    DeviceTexture **native = &descriptor->natives[is_linear];
    return (*native || (*native = natives->new_texture(device, &texture, diag))) &&
           natives->load_texture(*native, handle, diag);
  }
  Memory **record = &descriptor->records[is_linear];
  if (!*record && !(*record = device_allocate(device, sizeof texture, diag))) return false;
  *handle = (*record)->address;
  (*record)->is_fresh = false;
  return device->ops->write(device, *handle, &texture, sizeof texture, diag);
}

bool descriptor_pass(Descriptor *descriptor, Arguments *arguments, int index, bool simulates,
                     Diag *diag) {
  const Kernel *kernel = arguments->kernel;
  const Param *param = &kernel->signature->params[index];
  const bool fits = descriptor->is_map
                        ? param->bytes == TENSOR_MAP_BYTES
                        : param->bytes == sizeof(uint64_t) && !kernel->is_pointer[index] &&
                              !dtype_is_float(param->dtype);
  if (!fits)
    return diag_fail(diag, 0, "a %s goes to a parameter of type %s", descriptor_noun(descriptor),
                     descriptor->is_map       ? "const __grid_constant__ CUtensorMap"
                     : is_surface(descriptor) ? "cudaSurfaceObject_t"
                                              : "cudaTextureObject_t");
  const View *view = &descriptor->view;
  arguments->is_indirect[index] = true;
  arguments->arrays[index] = (ArrayArgument){.label = {.name = param->name,
                                                       .element_type = dtype_info[view->dtype].name,
                                                       .element_bytes = dtype_bytes(view->dtype),
                                                       .bytes = view->bytes,
                                                       .space = SPACE_GLOBAL},
                                             .address = view->address,
                                             .is_output = is_surface(descriptor)};
  uint8_t *place = arguments->params + param->offset_bytes;
  if (descriptor->is_map) return descriptor_encode(descriptor, simulates, place, diag);
  const bool is_linear =
      is_line(descriptor) && ptx_fetches(kernel->program->compiled->ptx, kernel->function, index);
  return find_handle(descriptor, is_linear, simulates, (uint64_t *)place, diag);
}

bool descriptor_settle(Descriptor *descriptor, bool simulates, Diag *diag) {
  const NativeOps *natives = natives_for(descriptor, simulates);
  descriptor->view.memory->is_fresh &= !descriptor->is_map && !is_surface(descriptor);
  return !natives || !is_surface(descriptor) ||
         natives->store_texture(descriptor->natives[0], diag);
}
