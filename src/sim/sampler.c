#include "sim/sampler.h"

#include <math.h>
#include <string.h>

#include "base/floats.h"
#include "sim/slot.h"

/* Places */

/* Two neighbouring texels along an axis, each -1 for the border, and the second one's weight. */
typedef struct {
  int64_t texels[2];
  uint32_t weight;
} Between;

static int64_t inside(int64_t index, int64_t size, TextureEdge edge) {
  if (index >= 0 && index < size) return index;
  if (edge == EDGE_BORDER) return -1;
  if (edge == EDGE_CLAMP || size < 1) return index < 0 ? 0 : size - 1;
  const int64_t turned = (index % (2 * size) + 2 * size) % (2 * size);
  return turned < size ? turned : edge == EDGE_WRAP ? turned - size : 2 * size - 1 - turned;
}

static bool has_unit_coordinates(const Texture *texture) {
  return texture->has_unit_coordinates || texture->image.is_cube || texture->image.levels > 1;
}

/* A coordinate from 0 to 1 is first cut to fixed point. */
static double in_texels(const Texture *texture, float at, uint32_t size, TextureEdge edge) {
  if (isnan(at)) return 0;
  if (!has_unit_coordinates(texture)) return fmax(fmin(at, 0x1p30), -0x1p30);
  const double one = size <= 1 << 13 ? 0x1p21 : size <= 1 << 14 ? 0x1p22 : 0x1p23;
  const bool repeats = edge == EDGE_WRAP || edge == EDGE_MIRROR;
  const double near = !repeats ? fmax(fmin(at, 64), -64) : isinf(at) ? 0 : fmod(at, 2);
  return floor(near * one) / one * size;
}

static Between locate(const Texture *texture, const Sample *sample, int axis, uint32_t size) {
  TextureEdge edge = texture->edges[axis];
  if (sample->is_indexed) return (Between){{inside(sample->index[axis], size, EDGE_BORDER)}, 0};
  if (!texture->has_unit_coordinates && !sample->is_cube && edge != EDGE_BORDER) edge = EDGE_CLAMP;
  const double at = in_texels(texture, sample->at[axis], size, edge) + sample->index[axis];
  if (!texture->filters && sample->gathered < 0)
    return (Between){{inside((int64_t)floor(at), size, edge)}, 0};
  int64_t fixed = (int64_t)floor((at - 0.5) * WHOLE_WEIGHT + 0.5);
  if (edge == EDGE_CLAMP && sample->gathered < 0)
    fixed = MAX(MIN(fixed, (int64_t)(size - 1) * WHOLE_WEIGHT), 0);
  return (Between){{inside(fixed >> 8, size, edge), inside((fixed >> 8) + 1, size, edge)},
                   (uint32_t)(fixed & (WHOLE_WEIGHT - 1))};
}

static Tap tap_at(const Image *image, int64_t x, int64_t y, int64_t z, uint32_t weight) {
  if ((x | y | z) < 0) return (Tap){0, weight};
  const uint64_t row = (uint64_t)(z * MAX(image->sizes[1], 1) + y);
  return (Tap){
      image->address + row * image_row_bytes(image) + (uint64_t)x * image_texel_bytes(image),
      weight};
}

/* The weight is dealt out along z, x and y in turn, so the parts always add up to it. */
static unsigned tap_level(const Texture *texture, const Sample *sample, const Image *image,
                          uint32_t weight, Tap *taps) {
  Between along[3] = {0};
  for (int axis = 0; axis < sample->axes; axis++)
    along[axis] = locate(texture, sample, axis, MAX(image->sizes[axis], axis > 0));
  if (image->is_layered || image->is_cube) along[2] = (Between){{sample->layer}, 0};
  const int64_t *xs = along[0].texels, *ys = along[1].texels;
  if (sample->gathered >= 0) {
    for (int i = 0; i < 4; i++)
      taps[i] = tap_at(image, xs[i == 1 || i == 2], ys[i < 2], along[2].texels[0], 1);
    return 4;
  }
  unsigned count = 0;
  const uint32_t far = (weight * along[2].weight + 128) >> 8;
  for (int z = 0; z < 2; z++) {
    const uint32_t plane = z ? far : weight - far, right = (plane * along[0].weight + 128) >> 8;
    for (uint32_t x = 0; x < 2; x++) {
      const uint32_t column = x ? right : plane - right,
                     lower = (column * along[1].weight + 127 + x) >> 8;
      if (column - lower)
        taps[count++] = tap_at(image, xs[x], ys[0], along[2].texels[z], column - lower);
      if (lower) taps[count++] = tap_at(image, xs[x], ys[1], along[2].texels[z], lower);
    }
  }
  return count;
}

/* Turns a direction into a face and a place on it. */
static unsigned choose_face(Sample *sample) {
  const float x = sample->at[0], y = sample->at[1], z = sample->at[2];
  const int axis = fabsf(z) >= fmaxf(fabsf(x), fabsf(y)) ? 2 : fabsf(y) >= fabsf(x);
  const float major = sample->at[axis], side = major < 0 ? -1 : 1, scale = 0.5f / fabsf(major);
  sample->at[0] = (axis == 0 ? -side * z : axis == 1 ? x : side * x) * scale + 0.5f;
  sample->at[1] = (axis == 1 ? side * z : -y) * scale + 0.5f;
  sample->axes = 2;
  return 2 * (unsigned)axis + (major < 0);
}

/* In 256ths. */
static uint32_t choose_level(const Texture *texture, const Sample *sample) {
  double level = sample->has_level ? sample->level : 0, longest = 0;
  for (int i = 0; sample->has_gradients && i < 2; i++) {
    double square = 0;
    for (int axis = 0; axis < sample->axes; axis++)
      square += pow((double)sample->gradients[i][axis] * texture->image.sizes[axis], 2);
    level = log2(longest = fmax(longest, square)) / 2;
  }
  level = fmax(fmin(level + texture->bias, texture->greatest_level), texture->least_level);
  return (uint32_t)(fmin(fmax(level, 0), texture->image.levels - 1) * WHOLE_WEIGHT);
}

unsigned sampler_find_taps(const Texture *texture, Sample sample, Tap taps[MAX_TAPS]) {
  const Image *image = &texture->image;
  const uint32_t each = sample.is_cube ? CUBE_FACES : 1;
  sample.layer = MIN((uint16_t)sample.layer, MAX(image->sizes[2] / each, 1) - 1) * each;
  if (sample.is_cube) sample.layer += choose_face(&sample);
  /* A line is sampled as the top edge of a plane, so half of it may be border. */
  sample.axes += sample.axes == 1 && !image->is_layered && texture->edges[1] == EDGE_BORDER;
  if (image->levels == 1) return tap_level(texture, &sample, image, WHOLE_WEIGHT, taps);
  uint32_t level = choose_level(texture, &sample);
  if (!texture->filters_levels || sample.gathered >= 0) level = (level + 128) & ~255u;
  const Image upper = image_level(image, level >> 8), lower = image_level(&upper, 1);
  const unsigned count = tap_level(texture, &sample, &upper, WHOLE_WEIGHT - (level & 255), taps);
  return count + (level & 255 ? tap_level(texture, &sample, &lower, level & 255, taps + count) : 0);
}

/* Values */

static double linear_of(double value) {
  return value <= 0.04045 ? value / 12.92 : pow((value + 0.055) / 1.055, 2.4);
}

/* To the nearest, and a tie away from zero. `least` is the exponent of the least normal number. */
static float rounded(double value, int bits, int least) {
  int exponent;
  if (!isfinite(value)) return (float)value;
  frexp(value, &exponent);
  exponent = MAX(exponent, least + 1) - bits;
  return (float)ldexp(round(ldexp(value, -exponent)), exponent);
}

static double greatest_of(const Image *image, unsigned bits) {
  return (double)(((uint64_t)1 << (bits - (image->kind == TEXELS_SIGNED))) - 1);
}

/* A channel as it is stored. The border's colour is stored likewise. */
static uint32_t bits_of(const Texture *texture, const Tap *tap, const uint8_t *texel, int channel) {
  const Image *image = &texture->image;
  uint32_t bits = 0;
  const float colour = texture->border[channel];
  if (tap->address)
    memcpy(&bits, texel + channel * image->bits / 8, image->bits / 8u);
  else if (texture->gives_unit_values)
    bits = (uint32_t)lrint(fmin(fmax(colour, image->kind == TEXELS_SIGNED ? -1 : 0), 1) *
                           greatest_of(image, image->bits));
  else
    bits = image->kind == TEXELS_FLOAT && image->bits == 16
               ? (uint32_t)float_encode(colour, FORMAT_F16, ROUND_NEAREST)
               : f32_bits(colour);
  return (uint32_t)(image->kind == TEXELS_SIGNED ? (uint64_t)sign_extend(bits, image->bits)
                                                 : low_bits(bits, image->bits));
}

static double value_of(const Texture *texture, uint32_t bits, int channel) {
  const Image *image = &texture->image;
  if (image->kind == TEXELS_FLOAT)
    return image->bits == 16 ? float_decode(bits, FORMAT_F16) : f32_of(bits);
  const double value = (int32_t)bits / greatest_of(image, image->bits);
  return texture->is_srgb && channel < 3 ? linear_of(value) : value;
}

static uint32_t unfiltered(const Texture *texture, uint32_t bits, int channel) {
  const Image *image = &texture->image;
  if (image->kind == TEXELS_FLOAT ? image->bits == 32 : !texture->gives_unit_values) return bits;
  const double value = value_of(texture, bits, channel);
  return f32_bits((float)(texture->gives_unit_values ? fmax(value, -1) : value));
}

/* Floats are filtered to their own precision, without subnormals of 32 bits, and integers to 16 bits. */
static uint32_t filtered(const Texture *texture, const Tap *taps, unsigned count,
                         const uint8_t (*texels)[MAX_TEXEL_BYTES], int channel) {
  const Image *image = &texture->image;
  const bool is_number = image->kind == TEXELS_FLOAT || texture->is_srgb;
  double sum = -0.0;
  for (unsigned i = 0; i < count; i++) {
    const uint32_t bits = bits_of(texture, &taps[i], texels[i], channel);
    const double value = is_number ? value_of(texture, bits, channel) : (int32_t)bits;
    sum += (fabs(value) < 0x1p-126 ? copysign(0, value) : value) * taps[i].weight / WHOLE_WEIGHT;
  }
  if (is_number)
    return f32_bits(image->bits == 16 ? rounded(sum, 11, -14) : rounded(sum, 24, -126));
  const double unit = greatest_of(image, 16);
  return f32_bits(
      (float)fmax(floor(sum * unit / greatest_of(image, image->bits) + 0.5) / unit, -1));
}

void sampler_blend(const Texture *texture, const Sample *sample, const Tap *taps, unsigned count,
                   const uint8_t (*texels)[MAX_TEXEL_BYTES], uint32_t out[4]) {
  const bool blends =
      !sample->is_indexed && sample->gathered < 0 && (texture->filters || count > 1);
  for (int i = 0; i < 4; i++) {
    const int channel = sample->gathered < 0 ? i : sample->gathered,
              nth = sample->gathered < 0 ? 0 : i;
    if (channel >= texture->image.channels)
      out[i] = 0;
    else if (blends)
      out[i] = filtered(texture, taps, count, texels, channel);
    else
      out[i] = unfiltered(texture, bits_of(texture, &taps[nth], texels[nth], channel), channel);
  }
}
