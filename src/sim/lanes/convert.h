/* convert.h: the cvt instruction. */
#ifndef CUSH_LANES_CONVERT_H
#define CUSH_LANES_CONVERT_H

#include "sim/lanes/integers.h"

#define ROUNDERS(name, function) \
  KERNEL(name##32, f32, f32, function##f(a)) KERNEL(name##64, f64, f64, function(a))
ROUNDERS(nearest, nearbyint)
ROUNDERS(inward, trunc)
ROUNDERS(downward, floor)
ROUNDERS(upward, ceil)

static Slot round_to_integer(Recipe *r, Slot value) {
  const Rounding rounding = r->instr->rounding;
  return APPLY(r, value.bits,
               rounding == ROUND_ZERO   ? SIZED(inward, value)
               : rounding == ROUND_DOWN ? SIZED(downward, value)
               : rounding == ROUND_UP   ? SIZED(upward, value)
                                        : SIZED(nearest, value),
               value);
}

KERNEL(f64_of_f32, f64, f32, a)
KERNEL(f32_of_f64, f32, f64, (f32)a)
KERNEL(odd_f32_of_f64, u32, f64, double_to_odd(a))
KERNEL(canonical32, u32, f32, canonical(a))
/* With its payload. */
KERNEL(f32_of_f16, u32, u32,
       (a & 0x7fff) > 0x7c00 ? (a & 0x8000) << 16 | INFINITY32 | (a & 0x3ff) << 13
                             : decoded(a, FORMAT_F16))
KERNEL(quiet64, u64, f64, payload(a, a, a, a))

/* These cut the fraction off, and saturate. A NaN becomes `b`. */
INLINE f32 clamp32(f32 a, f32 least, f32 greatest) {
  const f32 raised = a > least ? a : least;
  return raised < greatest ? raised : greatest;
}
INLINE f64 clamp64(f64 a, f64 least, f64 greatest) {
  const f64 raised = a > least ? a : least;
  return raised < greatest ? raised : greatest;
}
INLINE u32 cut(f64 a) { return (u32)f64_bits(trunc(a) + ROUNDER); }
MIXED_KERNEL(s32_of_f32, s32, f32, s32, s32,
             a != a         ? b
             : a >= 0x1p31f ? INT32_MAX
                            : (s32)clamp32(a, -0x1p31f, 0x1.fffffep30f))
MIXED_KERNEL(s32_of_f64, u32, f64, u32, u32, a != a ? b : cut(clamp64(a, INT32_MIN, INT32_MAX)))
MIXED_KERNEL(u32_of_f64, u32, f64, u32, u32, a != a ? b : cut(clamp64(a, 0, UINT32_MAX)))
MIXED_KERNEL(s64_of_f64, s64, f64, s64, s64,
             a != a        ? b
             : a >= 0x1p63 ? INT64_MAX
             : a < -0x1p63 ? INT64_MIN
                           : (s64)a)
MIXED_KERNEL(u64_of_f64, u64, f64, u64, u64,
             a != a        ? b
             : a >= 0x1p64 ? UINT64_MAX
             : a < 0       ? 0
                           : (u64)a)

/* A NaN becomes 0, or with a 64-bit type on either side the integer with only its top bit set. */
static Slot float_to_integer(Recipe *r, Slot value, PtxType to, PtxType from) {
  const unsigned bits = ptx_bits(to), lanes = lane_bits(bits);
  const bool is_signed = ptx_is_signed(to), is_u32 = bits == 32 && !is_signed;
  const u64 top = (u64)1 << (bits - 1);
  const Slot nan = literal(r, from != T_F64 && bits < 64 ? 0 : is_signed ? -top : top, lanes);
  if (r->instr->rounding != ROUND_ZERO) value = round_to_integer(r, value);
  if (value.bits == 32 && (bits == 64 || is_u32)) value = APPLY(r, 64, f64_of_f32, value);
  value = APPLY(r, lanes,
                bits == 64 ? is_signed ? s64_of_f64 : u64_of_f64
                : is_u32   ? u32_of_f64
                           : SIZED(s32_of_f, value),
                value, nan);
  return bits < 32 ? saturate(r, value, true, bits, is_signed) : value;
}

KERNEL(f32_of_s32, f32, s32, (f32)a)
KERNEL(f32_of_u32, f32, u32, (f32)a)
KERNEL(f32_of_s64, f32, s64, (f32)a)
KERNEL(f32_of_u64, f32, u64, (f32)a)
KERNEL(f64_of_s32, f64, s32, a)
KERNEL(f64_of_u32, f64, u32, fabs(exact_u32(a)))
KERNEL(f64_of_s64, f64, s64, (f64)a)
KERNEL(f64_of_u64, f64, u64, (f64)a)
/* Rounds an integer that a double cannot hold to odd, at a place where it can. */
KERNEL(odd_integer, u64, u64,
       (a + ((u64)1 << 52)) >> 53 ? (a | ((a & 0x7ff) + 0x7ff)) & ~0x7ffull : a)
KERNEL(odd_natural, u64, u64, a >> 53 ? (a | ((a & 0x7ff) + 0x7ff)) & ~0x7ffull : a)

/* For a type narrower than f32, gives a value that is still to be rounded. */
static Slot integer_to_float(Recipe *r, Slot value, PtxType to, PtxType from) {
  if (to == T_F64) return APPLY_ROUNDED(r, 64, TYPED(f64_of, from), value);
  if (ptx_bits(from) < 32) return APPLY(r, 32, f32_of_s32, value);
  if (to == T_F32) return APPLY_ROUNDED(r, 32, TYPED(f32_of, from), value);
  if (value.bits == 64)
    value = APPLY(r, 64, ptx_is_signed(from) ? odd_integer : odd_natural, value);
  return APPLY(r, 64, TYPED(f64_of, from), value);
}

/* Replaces `a` with a 16-bit NaN that has the sign and payload of `b`, if that is one. `c` is the
 * count of the bits of the fraction. */
MIXED_KERNEL(keep_payload, u32, u32, u64, u32,
             f64_of(b) == f64_of(b) ? a
                                    : ((u32)(b >> 48) & 0x8000) | 0x7fffu >> (c - 1) << (c - 1) |
                                          (u32)(b >> 20) >> (32 - c))

/* Rounding away, a NaN is cut like a number; `c` is then taken off it. */
KERNEL(cut_nan, u32, u32, (b & ~SIGN32) > INFINITY32 ? (b & ~0x1fffu) - c : a)

static Slot to_float(Recipe *r, Slot source, PtxType to, PtxType from) {
  const PtxInstr *instr = r->instr;
  const bool flushes = has(r, M_ftz), rounds = instr->rounds_to_integer;
  if (to == from && ptx_bits(to) >= 32 && !flushes && !rounds && !has(r, M_sat)) return source;
  Slot value = !ptx_is_float(from) ? integer_to_float(r, source, to, from)
               : from == T_F16 && to == T_F64
                   ? APPLY(r, 32, f32_of_f16, source)
                   : decode(r, source, from, flushes && from == T_F32 && to != T_F16);
  if (rounds) value = round_to_integer(r, value);
  if (to == T_F64) {
    if (flushes && from == T_F32) value = APPLY(r, 32, canonical32, value);
    if (value.bits == 32) value = APPLY(r, 64, f64_of_f32, value);
    return clamp_float(r, from == T_F64 ? APPLY(r, 64, quiet64, value) : value);
  }
  const bool is_narrow = codec_of(to).nearest != NULL;
  if (value.bits == 64)
    value =
        is_narrow ? APPLY(r, 32, odd_f32_of_f64, value) : APPLY_ROUNDED(r, 32, f32_of_f64, value);
  else if (!is_narrow && (from == T_F32 || (from == T_BF16 && flushes)))
    value = APPLY(r, 32, canonical32, value);
  value = encode(r, clamp_float(r, value), to);
  if (from == T_F64 && ptx_bits(to) == 16 && !has(r, M_sat))
    value =
        APPLY(r, 16, keep_payload, value, source, word(r, (u32)codec_of(to).format.fraction_bits));
  if (to == T_TF32 && instr->rounding == ROUND_NEAREST_AWAY)
    value =
        APPLY(r, 32, cut_nan, value, resized(r, source, 32), word(r, has(r, M_satfinite) << 13));
  return flushes && to == T_F32 && from != T_F32 ? flush(r, value, to) : value;
}

/* cvt.pack: two saturated integers, below what is shifted up from the third operand. */
static void give_packed(Recipe *r, PtxType to) {
  const unsigned bits = MIN(ptx_bits(to), 16);
  Slot parts[2];
  for (size_t i = 0; i < 2; i++)
    parts[i] = saturate(r, raw(r, 1 - i, 32), true, bits, ptx_is_signed(to));
  const Slot pair = joined(r, parts, 2, bits);
  give(r, bits == 16 ? pair : APPLY(r, 32, put_field, pair, raw(r, 2, 32), word(r, 2 * bits)));
}

static void plan_cvt(Recipe *r) {
  const PtxType to = type_of(r), from = r->instr->types[1];
  const unsigned from_bits = ptx_part_bits(from), to_bits = ptx_part_bits(to);
  if (has(r, M_pack)) return give_packed(r, to);
  Slot parts[2];
  if (ptx_is_float(to)) {
    /* Of two operands, the first makes the upper part. */
    for (unsigned i = 0; i < ptx_parts(to); i++) {
      const bool is_packed = ptx_parts(from) == 2;
      const Slot source = field(r, operand(r, is_packed ? 0 : ptx_parts(to) - 1 - i),
                                is_packed ? i * from_bits : 0, from_bits, ptx_is_signed(from));
      parts[i] = to_float(r, source, to, from);
    }
    return give(r, joined(r, parts, ptx_parts(to), to_bits));
  }
  Slot value = field(r, operand(r, 0), 0, from_bits, ptx_is_signed(from));
  if (ptx_is_float(from)) {
    value = float_to_integer(r, decode(r, value, from, has(r, M_ftz) && from == T_F32), to, from);
  } else {
    if (to_bits > 32) value = widened(r, value, ptx_is_signed(from));
    if (has(r, M_sat)) value = saturate(r, value, ptx_is_signed(from), to_bits, ptx_is_signed(to));
    value = field(r, value, 0, to_bits, ptx_is_signed(to) && r->out[0].bits > to_bits);
  }
  /* A register may be wider than the type. */
  give(r, r->out[0].bits > 32 ? widened(r, value, ptx_is_signed(to)) : value);
}

#endif
