/* floats.h: floating-point arithmetic.
 *
 * A 16-bit type is computed as f32 and then rounded. That has over twice its digits, so only an fma
 * could be rounded wrongly by being rounded twice. */
#ifndef CUSH_LANES_FLOATS_H
#define CUSH_LANES_FLOATS_H

#include "sim/lanes/functions.h"

/* Defines `name32`, and `name_ftz`, which flushes its operands, and its result if that `is_tiny`. */
#define FLUSHING_KERNELS(name, value, is_tiny)                                      \
  INLINE u32 name##_lane(f32 a, f32 b, f32 c) { return (void)b, (void)c, (value); } \
  INLINE u32 name##_flushing(f32 a, f32 b, f32 c) {                                 \
    const u32 result = name##_lane(a, b, c);                                        \
    return (is_tiny) ? result & SIGN32 : result;                                    \
  }                                                                                 \
  KERNEL(name##32, u32, f32, name##_lane(a, b, c))                                  \
  KERNEL(name##_ftz, u32, u32,                                                      \
         name##_flushing(f32_of(flushed(a)), f32_of(flushed(b)), f32_of(flushed(c))))
#define F32_KERNELS(name, value) FLUSHING_KERNELS(name, value, !(result & INFINITY32))

/* A NaN gives way to a number, and -0 is below +0. */
INLINE u32 extreme32(f32 a, f32 b, bool is_max) {
  const u32 tie = is_max ? f32_bits(a) & f32_bits(b) : f32_bits(a) | f32_bits(b);
  return a == b ? tie : canonical((b != b) | (is_max ? a > b : a < b) ? a : b);
}

F32_KERNELS(add_f, canonical(a + b))
F32_KERNELS(sub_f, canonical(a - b))
/* A result is tiny if it would be with all its digits, though as a subnormal it might be rounded up
 * to the least normal. Its double has them. */
FLUSHING_KERNELS(mul_f, canonical((a)*b), fabsf((a + a) * b) < 0x1p-125f)
FLUSHING_KERNELS(fma_f, canonical(fmaf(a, b, c)), fabsf(fmaf(a + a, b, c + c)) < 0x1p-125f)
FLUSHING_KERNELS(div_f, canonical(a / b), (fabsf(a) < 4) & (fabsf(a) * 0x1p126f < fabsf(b)))
FLUSHING_KERNELS(rcp_f, canonical(1 / a), fabsf(a) > 0x1p126f)
F32_KERNELS(sqrt_f, canonical(sqrtf(a)))
F32_KERNELS(neg_f, canonical(-a))
F32_KERNELS(abs_f, canonical(fabsf(a)))
F32_KERNELS(min_f, extreme32(a, b, false))
F32_KERNELS(max_f, extreme32(a, b, true))
/* It multiplies by a reciprocal, which is 0 for a huge divisor. */
F32_KERNELS(div_approx, canonical(fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b))
KERNEL(fma_narrow, u32, f32, fma_to_odd(a, b, c))

/* A 64-bit NaN keeps the payload of the first of these operands that is one. */
INLINE u64 payload(f64 value, f64 first, f64 second, f64 third) {
  const f64 source = first != first ? first : second != second ? second : third;
  const u64 nan = source != source ? f64_bits(source) : SIGN64 | INFINITY64;
  return value != value ? nan | (u64)1 << 51 : f64_bits(value);
}

INLINE u64 extreme64(f64 a, f64 b, bool is_max) {
  const u64 tie = is_max ? f64_bits(a) & f64_bits(b) : f64_bits(a) | f64_bits(b);
  return a == b ? tie : payload((b != b) | (is_max ? a > b : a < b) ? a : b, b, b, b);
}

/* NaNs are rare, so their payloads are settled only in a warp that has one. */
#define F64_KERNEL(name, value, ...)                                                         \
  KERNEL(name##_with_nans, u64, f64, payload(value, __VA_ARGS__))                            \
  static void name(const Stage *stage, uint8_t *const *banks) {                              \
    const f64 *first = slot_in(banks, stage->in[0]), *second = slot_in(banks, stage->in[1]), \
              *third = slot_in(banks, stage->in[2]);                                         \
    f64 results[WARP_LANES], *out = slot_in(banks, stage->out);                              \
    u64 nans = 0;                                                                            \
    ALL_LANES_DO (lane) {                                                                    \
      const f64 a = first[lane], b = second[lane], c = third[lane], result = (value);        \
      (void)b, (void)c;                                                                      \
      results[lane] = result;                                                                \
      nans |= -(u64)(result != result);                                                      \
    }                                                                                        \
    if (nans) return name##_with_nans(stage, banks);                                         \
    ALL_LANES_DO (lane) out[lane] = results[lane];                                           \
    stage[1].kernel(stage + 1, banks);                                                       \
  }

F64_KERNEL(add_f64, a + b, b, a, a)
F64_KERNEL(sub_f64, a - b, b, a, a)
F64_KERNEL(mul_f64, (a)*b, b, a, a)
F64_KERNEL(div_f64, a / b, b, a, a)
F64_KERNEL(fma_f64, fma(a, b, c), b, c, a)
F64_KERNEL(rcp_f64, 1 / a, a, a, a)
F64_KERNEL(sqrt_f64, sqrt(a), a, a, a)
F64_KERNEL(rsqrt_f64, 1 / sqrt(a), a, a, a)
KERNEL(neg_f64, u64, f64, payload(-a, a, a, a))
KERNEL(abs_f64, u64, f64, payload(fabs(a), a, a, a))
KERNEL(min_f64, u64, f64, extreme64(a, b, false))
KERNEL(max_f64, u64, f64, extreme64(a, b, true))
KERNEL(no_f64, u64, f64, payload(NAN, a, a, a))

typedef struct {
  LaneKernel *f32, *ftz, *f64;
} FloatKernels;

static FloatKernels float_kernels(const Recipe *r) {
#define OF(name) ((FloatKernels){name##32, name##_ftz, name##64})
#define ONLY_32(name) ((FloatKernels){name##32, name##_ftz, no_f64})
  switch (r->instr->op) {
    case OP_ADD: return OF(add_f);
    case OP_SUB: return OF(sub_f);
    case OP_MUL: return OF(mul_f);
    case OP_DIV:
      if (has(r, M_approx)) return (FloatKernels){div_approx32, div_approx_ftz, div_f64};
      return OF(div_f);
    case OP_RCP: return OF(rcp_f);
    case OP_SQRT: return OF(sqrt_f);
    case OP_RSQRT: return OF(rsqrt_f);
    case OP_NEG: return OF(neg_f);
    case OP_ABS: return OF(abs_f);
    case OP_MIN: return OF(min_f);
    case OP_MAX: return OF(max_f);
    case OP_EX2: return ONLY_32(ex2_f);
    case OP_LG2: return ONLY_32(lg2_f);
    case OP_SIN: return ONLY_32(sin_f);
    case OP_COS: return ONLY_32(cos_f);
    case OP_TANH: return ONLY_32(tanh_f);
    default: return OF(fma_f);
  }
#undef ONLY_32
#undef OF
}

/* Adjusts the minimum or maximum `a` of `b` and `c`. */
KERNEL(keep_nan, u32, f32, (b != b) | (c != c) ? NAN32 : f32_bits(a))

static Slot extreme(Recipe *r, LaneKernel *kernel, Slot a, Slot b) {
  const bool is_plain = !has(r, M_abs) || a.bits > 32;
  Slot chosen = APPLY(r, a.bits, kernel, is_plain ? a : masked(r, a, ~SIGN32),
                      is_plain ? b : masked(r, b, ~SIGN32));
  if (has(r, M_NaN) && a.bits == 32) chosen = APPLY(r, 32, keep_nan, chosen, a, b);
  return chosen;
}

/* `b` has the two operands' signs. */
KERNEL(xor_signs, u32, u32, a == NAN32 ? a : a | (b << c & SIGN32))
KERNELS(xor, a ^ b)
/* `b` is the least magnitude that is not tiny. */
KERNEL(flush_tiny, u32, u32, (a & ~SIGN32) < b ? a & SIGN32 : a)
KERNEL(upper_word, u64, u64, (f64_of(a) != f64_of(a) ? ~SIGN64 : a) & ~(u64)UINT32_MAX)

/* For an f32 that is about to be rounded to the nearest of a narrower type. */
static Slot flush_for(Recipe *r, Slot value, PtxType type) {
  const FloatFormat format = codec_of(type).format;
  const f32 least = f32_of((format_rebias(format) + 1) << 23);
  const f32 tie = least - ldexpf(least, -format.fraction_bits - 2);
  return APPLY(r, 32, flush_tiny, value, word(r, f32_bits(tie)));
}

static Slot float_part(Recipe *r, const Slot *in) {
  const PtxInstr *instr = r->instr;
  const PtxType type = type_of(r);
  const unsigned bits = ptx_part_bits(type);
  const size_t count = MIN(r->in_count, 3);
  /* The kernels for f32 do their own flushing. Of the 64-bit forms, only the quick ones flush, and
   * they see and give only the upper word. */
  const bool is_upper = bits == 64 && has(r, M_ftz) && has(r, M_approx);
  const bool flushes = is_upper || (bits < 32 && has(r, M_ftz));
  Slot values[3] = {0};
  for (size_t i = 0; i < count; i++) {
    /* A second type, as in fma.f32.f16, is that of every source but the last. */
    const bool is_mixed = bits == 32 && i + 1 < count && ptx_bits(instr->types[1]) == 16;
    values[i] = decode(r, is_upper ? masked(r, in[i], ~(u64)UINT32_MAX) : in[i],
                       is_mixed ? instr->types[1] : type, flushes);
  }
  const FloatKernels kernels = float_kernels(r);
  LaneKernel *kernel = bits == 64                            ? kernels.f64
                       : bits < 32 && kernels.f32 == fma_f32 ? fma_narrow
                       : bits == 32 && has(r, M_ftz)         ? kernels.ftz
                                                             : kernels.f32;
  Slot result = values[0];
  if (instr->op == OP_MIN || instr->op == OP_MAX)
    for (size_t i = 1; i < count; i++) result = extreme(r, kernel, result, values[i]);
  else
    result = APPLY_ROUNDED(r, lane_bits(bits), kernel, values[0], values[1], values[2]);
  if (has(r, M_xorsign) && bits <= 32)
    result = APPLY(r, 32, xor_signs, result, APPLY(r, 32, xor32, in[0], in[1]), word(r, 32 - bits));
  if (is_upper) return APPLY(r, 64, upper_word, flush(r, result, type));
  return encode(r, clamp_float(r, flushes ? flush_for(r, result, type) : result), type);
}

static void plan_float(Recipe *r) { give_parts(r, float_part); }

KERNEL(copysign32, u32, u32, (a & SIGN32) | (b & ~SIGN32))
KERNEL(copysign64, u64, u64, (a & SIGN64) | (b & ~SIGN64))

static void plan_copysign(Recipe *r) {
  const Slot a = typed(r, 0, type_of(r)), b = typed(r, 1, type_of(r));
  give(r, APPLY(r, a.bits, SIZED(copysign, a), a, b));
}

#endif
