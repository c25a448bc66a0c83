/* sampler.h: the arithmetic of a texture unit: which texels a place takes, and what they come to.
 *
 * CUDA documents only that weights have 8 bits. How they are rounded is as an H100 does it. */
#ifndef CUSH_SIM_SAMPLER_H
#define CUSH_SIM_SAMPLER_H

#include "model/texture.h"

enum { MAX_TAPS = 16, WHOLE_WEIGHT = 256, MAX_TEXEL_BYTES = 16 };

/* One thread's request. */
typedef struct {
  int axes;
  float at[3];
  int32_t index[3]; /* in place of `at` if `is_indexed`; else added to the texel's */
  bool is_indexed, is_cube;
  uint32_t layer;
  bool has_level, has_gradients;
  float level, gradients[2][3];
  int gathered; /* the channel that tld4 takes from four texels; or -1 */
} Sample;

typedef struct {
  uint64_t address; /* 0 for the border */
  uint32_t weight;
} Tap;

/* Returns how many. */
unsigned sampler_find_taps(const Texture *texture, Sample sample, Tap taps[MAX_TAPS]);

/* Gives four channels, as floats' bits unless the texture is read as integers. A tap with no weight or
 * no address needs no texel. */
void sampler_blend(const Texture *texture, const Sample *sample, const Tap *taps, unsigned count,
                   const uint8_t (*texels)[MAX_TEXEL_BYTES], uint32_t out[4]);

#endif
