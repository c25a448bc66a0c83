/* integers.h: integer arithmetic. An instruction that also has float forms passes those on. */
#ifndef CUSH_LANES_INTEGERS_H
#define CUSH_LANES_INTEGERS_H

#include "sim/lanes/floats.h"

/* `name_s32`, `name_u32`, `name_s64` and `name_u64`. */
#define TYPED_KERNELS(name, value)    \
  KERNEL(name##_s32, s32, s32, value) \
  KERNEL(name##_u32, u32, u32, value) \
  KERNEL(name##_s64, s64, s64, value) \
  KERNEL(name##_u64, u64, u64, value)
#define TYPED(name, type)                                                   \
  (ptx_part_bits(type) > 32 ? ptx_is_signed(type) ? name##_s64 : name##_u64 \
   : ptx_is_signed(type)    ? name##_s32                                    \
                            : name##_u32)

KERNELS(add, a + b)
KERNELS(sub, a - b)
KERNELS(add_three, a + b + c)
KERNELS(not, ~a)
KERNELS(neg, -a)
KERNELS(mul, (a)*b)
KERNELS(mad, (a)*b + c)
TYPED_KERNELS(min, MIN(a, b))
TYPED_KERNELS(max, MAX(a, b))
KERNEL(abs32, u32, s32, a < 0 ? -(u32)a : (u32)a)
KERNEL(abs64, u64, s64, a < 0 ? -(u64)a : (u64)a)
/* The carry out of `a` plus `b`, with or without one in, given their sum `c`. */
KERNEL(carry32, u32, u32, ((a & b) | ((a | b) & ~c)) >> 31)
KERNEL(carry64, u32, u64, (u32)(((a & b) | ((a | b) & ~c)) >> 63))

/* Cuts an integer to the range of `bits` bits. It stays in lanes of its own size. */
static Slot saturate(Recipe *r, Slot value, bool was_signed, unsigned bits, bool is_signed) {
  const unsigned own_bits = lane_bits(value.bits);
  const PtxType type = own_bits > 32 ? was_signed ? T_S64 : T_U64 : was_signed ? T_S32 : T_U32;
  const u64 greatest = low_bits(UINT64_MAX, MIN(bits - is_signed, own_bits - was_signed));
  if (was_signed)
    value = APPLY(r, own_bits, TYPED(max, type), value,
                  literal(r, is_signed ? ~greatest : 0, own_bits));
  return APPLY(r, own_bits, TYPED(min, type), value, literal(r, greatest, own_bits));
}

static void give_saturated(Recipe *r, LaneKernel *kernel, Slot a, Slot b) {
  a = widened(r, a, true);
  b = widened(r, b, true);
  give(r, saturate(r, APPLY(r, 64, kernel, a, b), true, 32, true));
}

/* The carry flag is the last operand of the instructions that read it, and the second result of
 * those that set it. After a subtraction the hardware keeps it inverted: 1 is no borrow. */
static void give_sum(Recipe *r, Slot a, Slot b, bool subtracts) {
  const unsigned bits = lane_bits(a.bits);
  const bool takes_carry = ptx_does(r->instr, DOES_CARRY);
  if (!takes_carry && !has(r, M_cc))
    return give(r, APPLY(r, bits, subtracts ? SIZED(sub, a) : SIZED(add, a), a, b));
  if (subtracts) b = APPLY(r, bits, SIZED(not, b), b);
  const Slot carry = takes_carry ? raw(r, r->in_count - 1, bits) : literal(r, subtracts, bits);
  Slot results[2] = {APPLY(r, bits, SIZED(add_three, a), a, b, carry)};
  if (has(r, M_cc)) results[1] = APPLY(r, 32, SIZED(carry, a), a, b, results[0]);
  give_all(r, results, 1 + has(r, M_cc));
}

static Slot add_part(Recipe *r, const Slot *in) {
  return APPLY(r, 32, r->instr->op == OP_SUB ? sub32 : add32, in[0], in[1]);
}

static void plan_add(Recipe *r) {
  const PtxType type = type_of(r);
  if (ptx_is_float(type)) return plan_float(r);
  if (ptx_parts(type) == 2) return give_parts(r, add_part);
  const bool subtracts = r->instr->op == OP_SUB || r->instr->op == OP_SUBC;
  const Slot a = raw(r, 0, ptx_bits(type)), b = raw(r, 1, ptx_bits(type));
  if (has(r, M_sat)) return give_saturated(r, subtracts ? sub64 : add64, a, b);
  give_sum(r, a, b, subtracts);
}

KERNEL(wide_s32, s64, s32, (s64)a *b)
KERNEL(wide_u32, u64, u32, (u64)a *b)
KERNEL(high_s32, s32, s32, (s32)((s64)a *b >> 32))
KERNEL(high_u32, u32, u32, (u32)((u64)a *b >> 32))
KERNEL(high_s64, s64, s64, (s64)((__int128)a *b >> 64))
KERNEL(high_u64, u64, u64, (u64)((unsigned __int128)a *b >> 64))

static void give_product(Recipe *r, Slot product) {
  if (r->instr->op == OP_MUL || r->instr->op == OP_MUL24) return give(r, product);
  const Slot addend = raw(r, 2, product.bits);
  if (has(r, M_sat)) return give_saturated(r, add64, product, addend);
  give_sum(r, product, addend, false);
}

static void plan_mul(Recipe *r) {
  const PtxType type = type_of(r);
  if (ptx_is_float(type)) return plan_float(r);
  const unsigned bits = ptx_bits(type), lanes = lane_bits(bits);
  const bool is_low = !has(r, M_hi) && !has(r, M_wide);
  const Slot a = is_low ? raw(r, 0, bits) : typed(r, 0, type);
  const Slot b = is_low ? raw(r, 1, bits) : typed(r, 1, type);
  if (is_low && r->instr->op == OP_MAD && !has(r, M_cc))
    return give(r, APPLY(r, lanes, SIZED(mad, a), a, b, raw(r, 2, bits)));
  if (has(r, M_wide) && bits == 32)
    return give_product(r, APPLY(r, 64, ptx_is_signed(type) ? wide_s32 : wide_u32, a, b));
  if (has(r, M_hi) && bits >= 32) return give_product(r, APPLY(r, lanes, TYPED(high, type), a, b));
  const Slot product = APPLY(r, lanes, SIZED(mul, a), a, b);
  give_product(r, has(r, M_hi) ? field(r, product, bits, bits, false) : product);
}

static void plan_mul24(Recipe *r) {
  const bool is_signed = ptx_is_signed(type_of(r));
  const Slot a = field(r, operand(r, 0), 0, 24, is_signed);
  const Slot b = field(r, operand(r, 1), 0, 24, is_signed);
  const Slot whole = APPLY(r, 64, is_signed ? wide_s32 : wide_u32, a, b);
  give_product(r, APPLY(r, 32, word_at, whole, literal(r, has(r, M_hi) ? 16 : 0, 64)));
}

/* Dividing by zero gives all ones, as on an H100. A double holds 32-bit integers exactly, and their
 * quotient closely enough to cut it; unlike integers, doubles can be divided side by side. */
INLINE f64 exact_u32(u32 value) { return (f64)(s32)(value ^ SIGN32) + 0x1p31; }
INLINE u32 quotient(f64 a, f64 b) { return (u32)f64_bits(trunc(a / b) + ROUNDER); }

KERNEL(div_s32, u32, s32, quotient(a, b) | -(u32)!b)
KERNEL(div_u32, u32, u32, quotient(exact_u32(a), exact_u32(b)) | -(u32)!b)
KERNEL(div_s64, u64, s64, !b ? UINT64_MAX : b == -1 ? -(u64)a : (u64)(a / b))
KERNEL(div_u64, u64, u64, b ? a / b : UINT64_MAX)
/* Of `a` over `b`, given their quotient. */
KERNELS(remainder, b ? a - b *c : c)

static void plan_div(Recipe *r) {
  const PtxType type = type_of(r);
  if (ptx_is_float(type)) return plan_float(r);
  const Slot a = typed(r, 0, type), b = typed(r, 1, type);
  const Slot whole = APPLY(r, lane_bits(a.bits), TYPED(div, type), a, b);
  give(r, r->instr->op == OP_DIV ? whole : APPLY(r, whole.bits, SIZED(remainder, a), a, b, whole));
}

static Slot distance(Recipe *r, Slot a, Slot b, PtxType type) {
  const unsigned bits = lane_bits(a.bits);
  const Slot high = APPLY(r, bits, TYPED(max, type), a, b);
  return APPLY(r, bits, SIZED(sub, a), high, APPLY(r, bits, TYPED(min, type), a, b));
}

static void plan_sad(Recipe *r) {
  const PtxType type = type_of(r);
  const Slot a = typed(r, 0, type), b = typed(r, 1, type), c = raw(r, 2, ptx_bits(type));
  give_sum(r, distance(r, a, b, type), c, false);
}

static void plan_sign(Recipe *r) {
  if (ptx_is_float(type_of(r))) return plan_float(r);
  const Slot a = typed(r, 0, type_of(r));
  give(r, APPLY(r, lane_bits(a.bits), r->instr->op == OP_NEG ? SIZED(neg, a) : SIZED(abs, a), a));
}

static Slot extreme_part(Recipe *r, const Slot *in) {
  const PtxType type = type_of(r);
  const unsigned bits = lane_bits(in[0].bits);
  const Slot chosen =
      APPLY(r, bits, r->instr->op == OP_MAX ? TYPED(max, type) : TYPED(min, type), in[0], in[1]);
  return has(r, M_relu) ? APPLY(r, bits, TYPED(max, type), chosen, literal(r, 0, bits)) : chosen;
}

static void plan_extreme(Recipe *r) {
  give_parts(r, ptx_is_float(type_of(r)) ? float_part : extreme_part);
}

static void plan_dot(Recipe *r) {
  const PtxType *types = r->instr->types;
  const unsigned count = r->instr->op == OP_DP4A ? 4 : 2, bits = 32 / count;
  const unsigned first = count == 2 && has(r, M_hi) ? 2 : 0;
  Slot sum = raw(r, 2, 32);
  for (unsigned i = 0; i < count; i++) {
    const Slot a = field(r, operand(r, 0), i * bits, bits, ptx_is_signed(types[0]));
    const Slot b = field(r, operand(r, 1), (first + i) * 8, 8, ptx_is_signed(types[1]));
    sum = APPLY(r, 32, mad32, a, b, sum);
  }
  give(r, sum);
}

KERNEL(average, s32, s32, (a + b + (a + b >= 0)) >> 1)
/* `c` is the set of outcomes that give 1. */
KERNEL(outcome_in, u32, s32, (c & (a < b ? IS_LESS : a == b ? IS_EQUAL : IS_GREATER)) != 0)

static Slot video_part(Recipe *r, Slot a, Slot b) {
  switch (r->instr->op) {
    case OP_VADD2:
    case OP_VADD4: return APPLY(r, 32, add32, a, b);
    case OP_VSUB2:
    case OP_VSUB4: return APPLY(r, 32, sub32, a, b);
    case OP_VAVRG2:
    case OP_VAVRG4: return APPLY(r, 32, average, a, b);
    case OP_VMIN2:
    case OP_VMIN4: return APPLY(r, 32, min_s32, a, b);
    case OP_VMAX2:
    case OP_VMAX4: return APPLY(r, 32, max_s32, a, b);
    case OP_VSET2:
    case OP_VSET4: return APPLY(r, 32, outcome_in, a, b, word(r, r->instr->outcomes));
    default: return APPLY(r, 32, abs32, APPLY(r, 32, sub32, a, b));
  }
}

/* A selector has a digit for each part, the highest first, which counts on from `a` into `b`. */
static Slot video_source(Recipe *r, unsigned nth, unsigned i, unsigned count) {
  const Span selector = r->instr->operands[1 + nth].part;
  const unsigned bits = 32 / count;
  const unsigned part =
      selector.len > count ? (unsigned)(selector.text[count - i] - '0') : nth * count + i;
  return field(r, operand(r, part / count % 2), part % count * bits, bits,
               ptx_is_signed(r->instr->types[nth + (r->instr->types[2] != T_NONE)]));
}

static void plan_video(Recipe *r, unsigned count) {
  const unsigned bits = 32 / count;
  const Span chosen = r->instr->operands[0].part;
  Slot parts[4], sum = raw(r, 2, 32);
  for (unsigned i = 0; i < count; i++) {
    if (chosen.len && !memchr(chosen.text, '0' + (int)i, chosen.len)) {
      parts[i] = field(r, operand(r, 2), i * bits, bits, false);
      continue;
    }
    const Slot a = video_source(r, 0, i, count), b = video_source(r, 1, i, count);
    parts[i] = video_part(r, a, b);
    if (has(r, M_sat)) parts[i] = saturate(r, parts[i], true, bits, ptx_is_signed(type_of(r)));
    if (has(r, M_add)) sum = APPLY(r, 32, add32, sum, parts[i]);
  }
  give(r, has(r, M_add) ? sum : joined(r, parts, count, bits));
}

static void plan_video2(Recipe *r) { plan_video(r, 2); }
static void plan_video4(Recipe *r) { plan_video(r, 4); }

#endif
