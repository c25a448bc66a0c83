/* formats.h: one lane's way between f32 and the narrower floats. */
#ifndef CUSH_LANES_FORMATS_H
#define CUSH_LANES_FORMATS_H

#include "sim/lanes/recipe.h"

#define SIGN32 0x80000000u
#define INFINITY32 0x7f800000u
#define NAN32 0x7fffffffu
#define SIGN64 ((u64)1 << 63)
#define INFINITY64 ((u64)0x7ff << 52)

/* Every 32-bit NaN that arithmetic makes is this one. */
INLINE u32 canonical(f32 value) { return value != value ? NAN32 : f32_bits(value); }

/* A subnormal becomes a zero of its sign. */
INLINE u32 flushed(u32 bits) { return bits & INFINITY32 ? bits : bits & SIGN32; }

INLINE u32 format_ones(FloatFormat f) { return (1u << (f.exponent_bits + f.fraction_bits)) - 1; }
INLINE u32 format_largest(FloatFormat f) {
  return format_ones(f) - (f.finite_only ? 1 : 1u << f.fraction_bits);
}
/* How much less than f32's the bias of its exponent is. */
INLINE u32 format_rebias(FloatFormat f) { return 128 - (1u << (f.exponent_bits - 1)); }

/* For a format with fewer exponents than f32. */
INLINE u32 decoded(u32 bits, FloatFormat f) {
  const u32 magnitude = bits & format_ones(f), least = (format_rebias(f) + 1) << 23;
  const u32 moved = magnitude << (23 - f.fraction_bits);
  const u32 sign = bits << (31 - f.exponent_bits - f.fraction_bits) & SIGN32;
  /* A subnormal is given the leading one that it lacks, which is then subtracted. */
  const u32 small = f32_bits(f32_of(moved + least) - f32_of(least));
  const u32 finite = (s32)moved < 1 << 23 ? small : moved + least - (1 << 23);
  const s32 excess = (s32)(magnitude - format_largest(f));
  return excess > !f.finite_only ? NAN32 : sign | (excess > 0 ? INFINITY32 : finite);
}

/* `ceiling` is the most that a magnitude may become: the largest finite one, or infinity. */
INLINE u32 encoded(u32 bits, FloatFormat f, u32 rounding, u32 ceiling) {
  const s32 magnitude = (s32)(bits & ~SIGN32), rebias = (s32)format_rebias(f);
  const s32 below = rebias ? MIN(MAX(rebias + 1 - (magnitude >> 23), 0), f.fraction_bits + 3) : 0;
  /* The exponent stays above the fraction, so that a carry out of the one goes into the other. */
  const u32 whole = below > 0 ? (u32)(magnitude & 0x7fffff) | (magnitude ? 1 << 23 : 0)
                              : (u32)(magnitude - (rebias << 23));
  const u32 shift = (u32)(23 - f.fraction_bits + below), lost = (1u << shift) - 1;
  const u32 is_outward = -(u32)(rounding == ((s32)bits < 0 ? ROUND_DOWN : ROUND_UP));
  const u32 is_nearest = -(u32)((rounding == ROUND_NEAREST) | (rounding == ROUND_NEAREST_AWAY));
  const u32 tie = rounding == ROUND_NEAREST ? whole >> shift & 1 : 1;
  const u32 rounded = (whole + (is_nearest & ((lost >> 1) + tie)) + (is_outward & lost)) >> shift;
  const u32 may_overflow = is_nearest | is_outward | -(u32)(magnitude == INFINITY32);
  const u32 limit = MIN(format_largest(f) - may_overflow, ceiling);
  const u32 sign = (bits & SIGN32) >> (31 - f.exponent_bits - f.fraction_bits);
  return magnitude > (s32)INFINITY32 ? format_ones(f) : sign | MIN(rounded, limit);
}

/* Given the nearest f32 to a value and the sign of what it lacks, gives the neighbour whose last bit
 * is odd, unless it was exact. Rounding that to fewer bits is as right as rounding the value. */
INLINE u32 to_odd(f32 nearest, bool is_below, bool is_above) {
  const u32 bits = f32_bits(nearest), is_inexact = is_below | is_above;
  const u32 is_outside = ((s32)bits < 0 ? is_below : is_above);
  return (bits - is_outside) | is_inexact;
}

INLINE u32 double_to_odd(f64 value) {
  const f32 nearest = (f32)value;
  const f64 error = (f64)nearest - value;
  /* Scaled so that it keeps its sign as an f32. */
  const f32 sign = (f32)(error * 0x1p1000);
  return to_odd(nearest, sign<0, sign> 0);
}

/* For operands of 16 bits, whose product is exact. */
INLINE u32 fma_to_odd(f32 a, f32 b, f32 c) {
  const f32 sum = fmaf(a, b, c), product = a * b, from_c = sum - product;
  const f32 lack = (product - (sum - from_c)) + (c - from_c);
  return to_odd(sum, lack > 0, lack < 0);
}

#define NEAREST_ENCODER(name, format) \
  KERNEL(name##_nearest, u32, u32, encoded(a, format, ROUND_NEAREST, format_ones(format)))
#define ROUNDING_ENCODER(name, format) KERNEL(name##_rounded, u32, u32, encoded(a, format, b, c))
#define ENCODERS(name, format) NEAREST_ENCODER(name, format) ROUNDING_ENCODER(name, format)

#ifdef __F16C__
/* The processor's conversions differ only in keeping a NaN's sign and payload. */
INLINE Octet without_payloads(__m256 values) {
  return (Octet)_mm256_blendv_ps(values, (__m256)octet_of(NAN32),
                                 _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}
WARP_KERNEL(f16_nearest) {
  EACH_OCTET (i) {
    const Octet values = without_payloads((__m256)((const Octet *)first)[i]);
    ((Octet *)out)[i] =
        (Octet)_mm256_cvtepu16_epi32(_mm256_cvtps_ph((__m256)values, _MM_FROUND_TO_NEAREST_INT));
  }
}
WARP_KERNEL(from_f16) {
  EACH_OCTET (i) {
    const __m256i words = (__m256i)(((const Octet *)first)[i] & UINT16_MAX);
    ((Octet *)out)[i] = without_payloads(_mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1))));
  }
}
#else
NEAREST_ENCODER(f16, FORMAT_F16)
KERNEL(from_f16, u32, u32, decoded(a, FORMAT_F16))
#endif
ROUNDING_ENCODER(f16, FORMAT_F16)
ENCODERS(bf16, FORMAT_BF16)
ENCODERS(tf32, FORMAT_TF32)
ENCODERS(e4m3, FORMAT_E4M3)
ENCODERS(e5m2, FORMAT_E5M2)
KERNEL(from_bf16, u32, u32, a << 16)
KERNEL(from_e4m3, u32, u32, decoded(a, FORMAT_E4M3))
KERNEL(from_e5m2, u32, u32, decoded(a, FORMAT_E5M2))
KERNEL(shift_tf32, u32, u32, a << 13)
/* `b` has the bits of the exponent, and `c` that of the sign. */
KERNELS(flush, a &b ? a : a &c)

typedef struct {
  FloatFormat format;
  LaneKernel *decode, *nearest, *rounded;
} Codec;

/* A packed type stands for one of its parts. f32 and f64 need no kernels. */
static Codec codec_of(PtxType type) {
  switch (type) {
    case T_F16:
    case T_F16X2: return (Codec){FORMAT_F16, from_f16, f16_nearest, f16_rounded};
    case T_BF16:
    case T_BF16X2: return (Codec){FORMAT_BF16, from_bf16, bf16_nearest, bf16_rounded};
    case T_E4M3:
    case T_E4M3X2: return (Codec){FORMAT_E4M3, from_e4m3, e4m3_nearest, e4m3_rounded};
    case T_E5M2:
    case T_E5M2X2: return (Codec){FORMAT_E5M2, from_e5m2, e5m2_nearest, e5m2_rounded};
    case T_TF32: return (Codec){FORMAT_F32, NULL, tf32_nearest, tf32_rounded};
    case T_F64: return (Codec){.format = {11, 52, false}};
    default: return (Codec){.format = FORMAT_F32};
  }
}

static u64 sign_bit(PtxType type) { return (u64)1 << (ptx_part_bits(type) - 1); }

static Slot flush(Recipe *r, Slot value, PtxType type) {
  const u64 sign = sign_bit(type), unit = (u64)1 << codec_of(type).format.fraction_bits;
  const unsigned bits = lane_bits(value.bits);
  return APPLY(r, value.bits, SIZED(flush, value), value, literal(r, sign - unit, bits),
               literal(r, sign, bits));
}

/* A float as an f32, or an f64 as it is. */
static Slot decode(Recipe *r, Slot value, PtxType type, bool flushes) {
  value = resized(r, value, ptx_part_bits(type));
  if (flushes) value = flush(r, value, type);
  return codec_of(type).decode ? APPLY(r, 32, codec_of(type).decode, value) : value;
}

/* Rounds an f32 to a narrower type, as the instruction says. */
static Slot encode(Recipe *r, Slot value, PtxType type) {
  const Codec codec = codec_of(type);
  if (!codec.nearest) return value;
  const FloatFormat format = type == T_TF32 ? FORMAT_TF32 : codec.format;
  const unsigned bits = ptx_part_bits(type);
  if (r->instr->rounding == ROUND_NEAREST && !has(r, M_satfinite))
    value = APPLY(r, bits, codec.nearest, value);
  else
    value = APPLY(r, bits, codec.rounded, value, word(r, r->instr->rounding),
                  word(r, format_largest(format) + !has(r, M_satfinite)));
  return type == T_TF32 ? APPLY(r, 32, shift_tf32, value) : value;
}

KERNEL(saturate32, f32, f32, a > 1 ? 1 : a > 0 ? a : 0)
KERNEL(saturate64, f64, f64, a > 1 ? 1 : a > 0 ? a : 0)
KERNEL(relu32, f32, f32, a <= 0 ? 0 : a)
KERNEL(relu64, f64, f64, a <= 0 ? 0 : a)

/* Applies .sat and .relu to an f32 or an f64. */
static Slot clamp_float(Recipe *r, Slot value) {
  if (has(r, M_sat)) value = APPLY(r, value.bits, SIZED(saturate, value), value);
  return has(r, M_relu) ? APPLY(r, value.bits, SIZED(relu, value), value) : value;
}

#endif
