#include "model/texture.h"

enum { MAX_LAYERS = 2048, MAX_LINEAR = 1 << 28 };

Image image_level(const Image *image, unsigned level) {
  Image own = *image;
  own.levels = 1;
  for (; level; level--) {
    own.address += image_row_bytes(&own) * MAX(own.sizes[1], 1) * MAX(own.sizes[2], 1);
    for (int axis = 0; axis < (own.is_layered || own.is_cube ? 2 : 3); axis++)
      own.sizes[axis] -= own.sizes[axis] > 1 ? (own.sizes[axis] + 1) / 2 : 0;
  }
  return own;
}

bool image_check_format(const Image *image, Diag *diag) {
  if (image->channels != 1 && image->channels != 2 && image->channels != 4)
    return diag_fail(diag, 0, "a texel has 1, 2 or 4 channels, all of one size");
  const bool is_sized =
      image->bits == 16 || image->bits == 32 || (image->bits == 8 && image->kind != TEXELS_FLOAT);
  return (is_sized && image->kind <= TEXELS_FLOAT) ||
         diag_fail(diag, 0, "a channel is an integer of 8, 16 or 32 bits, or a float of 16 or 32");
}

bool image_check_sizes(const Image *image, Diag *diag) {
  const uint32_t *sizes = image->sizes;
  const bool is_stack = image->is_layered || image->is_cube;
  if (!sizes[0] && !image->is_linear) return diag_fail(diag, 0, "the width is 0");
  if (image->is_cube && (sizes[0] != sizes[1] || !sizes[2] || sizes[2] % CUBE_FACES ||
                         (!image->is_layered && sizes[2] != CUBE_FACES)))
    return diag_fail(diag, 0, "a cubemap has 6 square faces in each layer");
  if (is_stack ? !sizes[2] : sizes[2] && !sizes[1])
    return diag_fail(diag, 0, is_stack ? "it has no layers" : "it has a depth but no height");
  const bool is_flat_volume = sizes[0] <= 8192 && sizes[1] <= 8192;
  const uint32_t width = image->is_linear ? MAX_LINEAR
                         : is_stack       ? 32768
                         : sizes[2]       ? 16384
                                          : 131072;
  const uint32_t limits[] = {width, MIN(width, 65536),
                             image->is_cube   ? (MAX_LAYERS - 2) * CUBE_FACES
                             : is_stack       ? MAX_LAYERS
                             : is_flat_volume ? 32768
                                              : 16384};
  static const char *const NAMES[] = {"width", "height", "depth"};
  for (int axis = 0; axis < 3; axis++)
    if (sizes[axis] > limits[axis])
      return diag_fail(diag, 0, "its %s may be at most %u; got %u",
                       axis == 2 && is_stack ? "count of layers" : NAMES[axis], limits[axis],
                       sizes[axis]);
  return true;
}

bool texture_check_values(const Texture *texture, Diag *diag) {
  return !texture->gives_unit_values ||
         (texture->image.kind != TEXELS_FLOAT && texture->image.bits < 32) ||
         diag_fail(diag, 0, "only integers of 8 or 16 bits can be read as normalised floats");
}

bool texture_check_filter(const Texture *texture, Diag *diag) {
  return !texture->filters || texture->image.kind == TEXELS_FLOAT ||
         (texture->gives_unit_values && texture->image.bits < 32) ||
         diag_fail(diag, 0,
                   "integers can be filtered only if they have 8 or 16 bits, and are read as "
                   "normalised floats");
}
