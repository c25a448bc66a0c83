/* products.h: the arithmetic of wgmma, for one warp's 16 rows.
 *
 * Products of its types are exact in a float. One instruction's are summed there, and the sum is added
 * to the accumulator toward zero, as a tensor core does. */
#ifndef CUSH_LANES_PRODUCTS_H
#define CUSH_LANES_PRODUCTS_H

#include "sim/lanes/convert.h"

#define DECODE_ALL(Element, expression)            \
  for (size_t i = 0; i < count; i++) {             \
    const Element a = ((const Element *)bytes)[i]; \
    ((u32 *)out)[i] = (expression);                \
  }

static void decode_all(f32 *restrict out, const uint8_t *restrict bytes, size_t count,
                       PtxType type) {
  switch (type) {
    case T_F16:
#ifdef __F16C__
      for (size_t i = 0; i < count; i += 8)
        _mm256_storeu_ps(out + i,
                         _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(bytes + 2 * i))));
#else
      DECODE_ALL(uint16_t, decoded(a, FORMAT_F16))
#endif
      return;
    case T_BF16: DECODE_ALL(uint16_t, (u32)a << 16) return;
    case T_E4M3: DECODE_ALL(uint8_t, decoded(a, FORMAT_E4M3)) return;
    case T_E5M2: DECODE_ALL(uint8_t, decoded(a, FORMAT_E5M2)) return;
    case T_S8: DECODE_ALL(int8_t, f32_bits(a)) return;
    case T_U8: DECODE_ALL(uint8_t, f32_bits(a)) return;
    default: break;
  }
  if (ptx_bits(type) == 32)
    DECODE_ALL(u32, a & ~0x1fffu)
  else
    for (size_t i = 0; i < count; i++) out[i] = (f32)(bytes[i / 8] >> i % 8 & 1);
}

typedef f32 Floats __attribute__((vector_size(32), aligned(4), may_alias));

/* Gives the lanes of two registers: every second of eight columns, for the upper and the lower rows. */
INLINE void sum_products(const RowProduct *p, size_t column, size_t depth, f32 out[2][WARP_LANES]) {
  Floats sums[2][4] = {0};
  const f32 *a = p->a, *b = p->b + column * p->column_step;
  const size_t apart = 2 * p->column_step;
  for (const f32 *end = a + 16 * depth; a < end; a += 16, b += p->depth_step) {
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++) {
      const Floats rows = ((const Floats *)a)[i % 2];
#ifdef __FMA__
      sums[i % 2][i / 2] =
          _mm256_fmadd_ps(rows, _mm256_set1_ps(b[i / 2 * apart]), sums[i % 2][i / 2]);
#else
      sums[i % 2][i / 2] += rows * b[i / 2 * apart];
#endif
    }
  }
  f32 columns[2][4][8];
  memcpy(columns, sums, sizeof columns);
  for (int half = 0; half < 2; half++)
    for (size_t row = 0; row < 8; row++)
      for (size_t i = 0; i < 4; i++) out[half][4 * row + i] = columns[half][i][row];
}

/* What the rounded sum lost says whether it went away from zero. */
INLINE u32 add_inward(f32 a, f32 b) {
  const f32 sum = a + b, of_b = sum - a, lost = (a - (sum - of_b)) + (b - of_b);
  return canonical(sum) - (((lost < 0) & (sum > 0)) | ((lost > 0) & (sum < 0)));
}

INLINE void add_sums(const PtxInstr *instr, u32 *restrict out, const u32 *restrict old,
                     const f32 *sums) {
  if (instr->types[0] == T_F32) {
    ALL_LANES_DO (lane) out[lane] = add_inward(f32_of(old[lane]), sums[lane]);
  } else if (ptx_has(instr, M_satfinite)) {
    ALL_LANES_DO (lane)
      out[lane] = cut(clamp64((f64)(s32)old[lane] + sums[lane], INT32_MIN, INT32_MAX));
  } else {
    ALL_LANES_DO (lane) out[lane] = old[lane] + (u32)(s32)sums[lane];
  }
}

INLINE u32 add_to_half(u32 old, f32 sum) {
  const f64 total = (f64)f32_of(decoded(old & UINT16_MAX, FORMAT_F16)) + sum;
  return encoded(double_to_odd(total), FORMAT_F16, ROUND_NEAREST, UINT16_MAX);
}

static void multiply_rows(const Exec *x, const RowProduct *p) {
  static const Lanes ZEROS;
  const PtxInstr *instr = p->op->instr;
  const bool is_packed = instr->types[0] == T_F16;
  for (size_t column = 0, i = 0; column < instr->shape[1]; column += 8) {
    _Alignas(32) f32 sums[2][2][WARP_LANES];
    for (size_t odd = 0; odd < 2; odd++) sum_products(p, column + odd, instr->shape[2], sums[odd]);
    for (size_t k = 0; k < (is_packed ? 2 : 4); k++, i++) {
      Lanes spare, out;
      const u32 *old = p->sums ? slot_view(x->banks, p->sums[i], 32, &spare) : ZEROS.narrow;
      if (is_packed)
        ALL_LANES_DO (lane)
          out.narrow[lane] = add_to_half(old[lane], sums[0][k][lane]) |
                             add_to_half(old[lane] >> 16, sums[1][k][lane]) << 16;
      else
        add_sums(instr, out.narrow, old, sums[k % 2][k / 2]);
      if (p->op->out[i].bits == 32) memcpy(slot_in(x->banks, p->op->out[i]), &out, UNIT_BYTES);
    }
  }
}

#endif
