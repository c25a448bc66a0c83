/* functions.h: the approximate instructions. Each gives the f32 nearest to its function's value,
 * which is within the error that PTX allows it but may differ from a GPU's last bits.
 *
 * The C library's function defines the result. A short series stands in for it, since the lanes can
 * share that, except in the rare warp where the series' error could change a rounding. */
#ifndef CUSH_LANES_FUNCTIONS_H
#define CUSH_LANES_FUNCTIONS_H

#include "sim/lanes/formats.h"

/* The relative error of each series is below this. */
#define SERIES_ERROR 0x1p-39
/* Adding this rounds to an integer, which is then in the low bits. */
#define ROUNDER 0x1.8p52

#ifdef FP_FAST_FMA
#define MAD(a, b, c) fma(a, b, c)
#else
#define MAD(a, b, c) ((a) * (b) + (c))
#endif

INLINE f64 series(f64 x, const f64 *terms, int count) {
  f64 sum = terms[count - 1];
#pragma GCC unroll 16
  for (int i = count - 2; i >= 0; i--) sum = MAD(sum, x, terms[i]);
  return sum;
}

/* 2^x = *scale (1 + the result). */
INLINE f64 split_exp2(f64 x, f64 *scale) {
  static const f64 TERMS[] = {1,        1. / 2,    1. / 6,     1. / 24,     1. / 120,
                              1. / 720, 1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800};
  const f64 shifted = x + ROUNDER, t = (x - (shifted - ROUNDER)) * M_LN2;
  *scale = f64_of((f64_bits(shifted) + 1023) << 52);
  return t * series(t, TERMS, COUNT_OF(TERMS));
}

INLINE f32 within(f32 x, f32 limit) { return x < -limit ? -limit : x > limit ? limit : x; }

INLINE f64 near_exp2(f32 x) {
  f64 scale;
  const f64 rest = split_exp2(within(x, 200), &scale);
  return MAD(scale, rest, scale);
}

INLINE f64 near_tanh(f32 x) {
  f64 scale;
  const f64 rest = split_exp2(2 * M_LOG2E * (f64)fabsf(within(x, 20)), &scale);
  const f64 growth = MAD(scale, rest, scale - 1);
  return copysign(growth / (growth + 2), x);
}

INLINE f64 near_log2(f32 x) {
  static const f64 TERMS[] = {1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13, 1. / 15};
  const f32 boost = x < 0x1p-126f ? 0x1p24f : 1, lost = x < 0x1p-126f ? 24 : 0;
  /* x = 2^exponent m, with m between the square roots of 1/2 and of 2. */
  const s32 bits = (s32)f32_bits(x * boost), exponent = (s32)((u32)bits - 0x3f3504f3) >> 23;
  const f64 m = f32_of((u32)bits - ((u32)exponent << 23)), s = (m - 1) / (m + 1);
  const f32 whole = x == 0 ? -INFINITY : x < 0 ? NAN : x < INFINITY ? (f32)exponent - lost : x;
  return MAD(2 * M_LOG2E * s, series(s * s, TERMS, COUNT_OF(TERMS)), whole);
}

/* sin(x + pi turn), for a turn of 0 or 1/2. Pi is split so that a multiple of its first part is
 * exact. */
INLINE f64 near_sine(f32 x, f64 turn) {
  static const f64 TERMS[] = {1,
                              -1. / 6,
                              1. / 120,
                              -1. / 5040,
                              1. / 362880,
                              -1. / 39916800,
                              1. / 6227020800,
                              -1. / 1307674368000,
                              1. / 355687428096000};
  const f64 shifted = MAD(x, M_1_PI, turn) + ROUNDER, k = shifted - ROUNDER - turn;
  const f64 t = MAD(k, -0x1.0b4611a626331p-33, MAD(k, -0x1.921fb544p1, x));
  return f64_of(f64_bits(t * series(t * t, TERMS, COUNT_OF(TERMS))) ^ f64_bits(shifted) << 63);
}
#define SINE_RANGE 0x1p17f

/* One step of Newton's method, which a zero or an infinity must not take. */
INLINE f64 near_rsqrt(f32 x) {
  const f32 guess = 1 / sqrtf(x);
  const bool is_plain = (x > 0) & (x < INFINITY);
  const f64 y = is_plain ? guess : 1, given = is_plain ? x : 1;
  return guess * MAD(-0.5 * given * y, y, 1.5);
}

/* Beyond `range`, the series does not hold. */
#define FUNCTION_LANES(name, exact, near, range)                                               \
  INLINE void name##_lanes(void *out, const void *first, bool flushes) {                       \
    u32 results[WARP_LANES], doubts = 0;                                                       \
    for (int lane = 0; lane < WARP_LANES; lane++) {                                            \
      const u32 bits = ((const u32 *)first)[lane];                                             \
      const f32 x = f32_of(flushes ? flushed(bits) : bits);                                    \
      const f64 y = (near);                                                                    \
      const u32 low = canonical((f32)(y * (1 - SERIES_ERROR)));                                \
      doubts |= (low ^ canonical((f32)(y * (1 + SERIES_ERROR)))) | (fabsf(x) > (range));       \
      results[lane] = low;                                                                     \
    }                                                                                          \
    for (int lane = 0; doubts && lane < WARP_LANES; lane++) {                                  \
      const u32 bits = ((const u32 *)first)[lane];                                             \
      const f64 x = f32_of(flushes ? flushed(bits) : bits);                                    \
      results[lane] = canonical((f32)(exact));                                                 \
    }                                                                                          \
    ALL_LANES_DO (lane) ((u32 *)out)[lane] = flushes ? flushed(results[lane]) : results[lane]; \
  }
#define FUNCTION_KERNELS(name)                               \
  WARP_KERNEL(name##32) { name##_lanes(out, first, false); } \
  WARP_KERNEL(name##_ftz) { name##_lanes(out, first, true); }
#define FUNCTION(name, ...) FUNCTION_LANES(name, __VA_ARGS__) FUNCTION_KERNELS(name)

FUNCTION_LANES(any_ex2_f, exp2(x), near_exp2(x), INFINITY)

/* Where every result is a normal number, there is nothing to flush, and a double's bits show whether
 * it is near a tie. The terms interpolate 2^x at the Chebyshev nodes between -1/2 and 1/2. */
INLINE void ex2_f_lanes(void *out, const void *first, bool flushes) {
  static const f64 TERMS[] = {1,
                              0x1.62e42fef84cdep-1,
                              0x1.ebfbdff823da5p-3,
                              0x1.c6b08dd6ff38ep-5,
                              0x1.3b2ab7180fd16p-7,
                              0x1.5d8745a568d31p-10,
                              0x1.4308ac951d21fp-13,
                              0x1.00dc4b3ec4c27p-16,
                              0x1.63d1305cb7035p-20};
  enum { TIE = 1 << 28, ERROR = 1 << 14 };
  f64 near[WARP_LANES];
  u32 scales[WARP_LANES], doubts = 0;
  ALL_LANES_DO (lane) {
    const f32 x = ((const f32 *)first)[lane], shifted = x + 0x1.8p23f;
    scales[lane] = f32_bits(shifted) << 23;
    near[lane] = x - (shifted - 0x1.8p23f);
    doubts |= !(fabsf(x) < 125);
  }
  ALL_LANES_DO (lane) near[lane] = series(near[lane], TERMS, COUNT_OF(TERMS));
  ALL_LANES_DO (lane)
    doubts |= !(((u32)f64_bits(near[lane]) - TIE + ERROR) & (2 * TIE - 2 * ERROR));
  if (doubts) return any_ex2_f_lanes(out, first, flushes);
  ALL_LANES_DO (lane) ((u32 *)out)[lane] = f32_bits((f32)near[lane]) + scales[lane];
}
FUNCTION_KERNELS(ex2_f)

FUNCTION(lg2_f, log2(x), near_log2(x), INFINITY)
FUNCTION(sin_f, sin(x), x == 0 ? x : near_sine(x, 0), SINE_RANGE)
FUNCTION(cos_f, cos(x), near_sine(x, 0.5), SINE_RANGE)
FUNCTION(tanh_f, tanh(x), near_tanh(x), INFINITY)
FUNCTION(rsqrt_f, 1 / sqrt(x), near_rsqrt(x), INFINITY)

#endif
