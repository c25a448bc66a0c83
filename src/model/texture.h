/* texture.h: a texture or a surface in the simulator. Its handle is the address of one of these. */
#ifndef CUSH_MODEL_TEXTURE_H
#define CUSH_MODEL_TEXTURE_H

#include <stdint.h>

#include "base/diag.h"
#include "base/mem.h"

enum { TEXTURE_MARK = 0x74786574, SURFACE_MARK = 0x66727573, CUBE_FACES = 6, MAX_LEVELS = 18 };

/* These two are in the order of CUDA's own. */
typedef enum { TEXELS_SIGNED, TEXELS_UNSIGNED, TEXELS_FLOAT } TexelKind;
typedef enum { EDGE_WRAP, EDGE_CLAMP, EDGE_MIRROR, EDGE_BORDER } TextureEdge;

/* Rows, then slices or layers, and then the smaller levels follow one another in memory. */
typedef struct {
  uint64_t address;
  uint64_t pitch_bytes; /* 0 if the rows have no gaps */
  uint32_t sizes[3];    /* 0 for an axis that it lacks. Layers and faces count as the third */
  uint8_t levels;
  uint8_t kind, bits, channels; /* the bits are one channel's */
  bool is_layered, is_cube;
  bool is_linear; /* for tex1Dfetch alone */
} Image;

typedef struct {
  uint32_t mark;
  Image image;
  uint8_t edges[3];
  bool filters, filters_levels;
  bool has_unit_coordinates; /* they run from 0 to 1 */
  bool gives_unit_values;    /* integers are read as floats of up to 1 */
  bool is_srgb;
  float border[4];
  float bias, least_level, greatest_level;
} Texture;

static inline unsigned image_texel_bytes(const Image *image) {
  return image->channels * image->bits / 8u;
}

/* One level, as an image of its own. With the number of levels, its address is the image's end. */
Image image_level(const Image *image, unsigned level);

static inline uint64_t image_row_bytes(const Image *image) {
  return image->pitch_bytes ? image->pitch_bytes
                            : (uint64_t)image->sizes[0] * image_texel_bytes(image);
}

/* These fail, saying why, for what an H100 does not have. */
bool image_check_format(const Image *image, Diag *diag);
bool image_check_sizes(const Image *image, Diag *diag);
bool texture_check_values(const Texture *texture, Diag *diag);
bool texture_check_filter(const Texture *texture, Diag *diag);

#endif
