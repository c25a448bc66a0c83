/* matrices.h: the arithmetic of tensor cores.
 *
 * They add exact products and truncate. This sums in double and then truncates, so the last bit of
 * an inexact sum may differ from a GPU's. */
#ifndef CUSH_LANES_MATRICES_H
#define CUSH_LANES_MATRICES_H

#include "sim/lanes/convert.h"

static void read_elements(f64 *matrix, const uint16_t *places, const void *lanes, PtxType type,
                          unsigned shift) {
  const u32 *words = lanes, bits = ptx_bits(type), up = 32 - MIN(shift + bits, 32);
  LaneKernel *decoder = codec_of(type).decode;
  Lanes values, singles;
  f64 *doubles = (f64 *)&values;
  if (bits == 64) {
    values = *(const Lanes *)lanes;
  } else if (ptx_is_float(type)) {
    const u32 kept = type == T_TF32 ? ~0x1fffu : UINT32_MAX;
    ALL_LANES_DO (lane) singles.narrow[lane] = words[lane] >> shift & kept;
    if (type == T_F16)
      from_f16_warp(&singles, &singles, &singles, &singles);
    else if (decoder)
      stage_run((Stage){.kernel = decoder}, (uint8_t *[]){(uint8_t *)&singles});
    f64_of_f32_warp(doubles, &singles, &singles, &singles);
  } else if (ptx_is_signed(type)) {
    ALL_LANES_DO (lane) doubles[lane] = (s32)(words[lane] << up) >> (32 - bits);
  } else {
    ALL_LANES_DO (lane) doubles[lane] = exact_u32(words[lane] << up >> (32 - bits));
  }
#pragma GCC unroll 32
  for (int lane = 0; lane < WARP_LANES; lane++) matrix[places[lane]] = doubles[lane];
}

INLINE u32 truncated(f64 value) {
  const f32 nearest = (f32)value;
  return canonical(nearest) - (fabs((f64)nearest) > fabs(value));
}

/* Elements are written from the lowest bits up. */
static void write_elements(void *lanes, const f64 *matrix, const uint16_t *places, PtxType type,
                           unsigned shift, bool saturates) {
  f64 sums[WARP_LANES];
  u32 *words = lanes;
#pragma GCC unroll 32
  for (int lane = 0; lane < WARP_LANES; lane++) sums[lane] = matrix[places[lane]];
  const f64 limit = saturates ? 0x1p31 : INFINITY;
  if (ptx_bits(type) == 64)
    memcpy(lanes, sums, sizeof sums);
  else if (type == T_F32)
    ALL_LANES_DO (lane) words[lane] = truncated(sums[lane]);
  else if (!ptx_is_float(type))
    ALL_LANES_DO (lane) words[lane] = cut(clamp64(sums[lane], -limit, limit - 1));
  else
    ALL_LANES_DO (lane)
      words[lane] = (shift ? words[lane] : 0) |
                    encoded(double_to_odd(sums[lane]), FORMAT_F16, ROUND_NEAREST, UINT16_MAX)
                        << shift;
}

/* A tile of sums stays in the processor's registers. Each is added up in order. */
INLINE void multiply_tiles(f64 *restrict c, const f64 *restrict a, const f64 *restrict b,
                           const unsigned shape[3], bool counts_differences) {
  enum { ROWS = 4, COLUMNS = 4, HALVES = 2 };
  typedef f64 Quad __attribute__((vector_size(COLUMNS * sizeof(f64)), aligned(8), may_alias));
  const size_t m = shape[0], n = shape[1], depth = shape[2];
  for (size_t top = 0; top < m; top += ROWS) {
    for (size_t left = 0; left < n; left += (size_t)HALVES * COLUMNS) {
      Quad sums[ROWS * HALVES];
#pragma GCC unroll 8
      for (size_t i = 0; i < COUNT_OF(sums); i++)
        sums[i] = ((const Quad *)&c[(top + i / HALVES) * n + left])[i % HALVES];
      for (size_t k = 0; k < depth; k++) {
#pragma GCC unroll 8
        for (size_t i = 0; i < COUNT_OF(sums); i++) {
          const f64 p = a[(top + i / HALVES) * depth + k];
          const Quad q = ((const Quad *)&b[k * n + left])[i % HALVES], sum = sums[i];
          if (counts_differences)
            sums[i] += (q - p) * (q - p);
          else
            sums[i] = (Quad){fma(p, q[0], sum[0]), fma(p, q[1], sum[1]), fma(p, q[2], sum[2]),
                             fma(p, q[3], sum[3])};
        }
      }
#pragma GCC unroll 8
      for (size_t i = 0; i < COUNT_OF(sums); i++)
        ((Quad *)&c[(top + i / HALVES) * n + left])[i % HALVES] = sums[i];
    }
  }
}

static void multiply(f64 *c, const f64 *a, const f64 *b, const unsigned shape[3],
                     bool counts_differences) {
  if (counts_differences) return multiply_tiles(c, a, b, shape, true);
  multiply_tiles(c, a, b, shape, false);
}

#endif
