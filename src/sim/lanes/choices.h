/* choices.h: instructions that compare values and choose between them. */
#ifndef CUSH_LANES_CHOICES_H
#define CUSH_LANES_CHOICES_H

#include "sim/lanes/bits.h"

#define ORDERED_TESTS(type)     \
  TEST(lt_##type, type, a < b)  \
  TEST(le_##type, type, a <= b) \
  TEST(eq_##type, type, a == b) \
  TEST(ne_##type, type, (a < b) | (a > b))
#define FLOAT_TESTS(type)                      \
  ORDERED_TESTS(type)                          \
  TEST(num_##type, type, (a == a) & (b == b))  \
  TEST(ltu_##type, type, !(a >= b))            \
  TEST(leu_##type, type, !(a > b))             \
  TEST(equ_##type, type, !((a < b) | (a > b))) \
  TEST(neu_##type, type, a != b)               \
  TEST(nan_##type, type, (a != a) | (b != b))
ORDERED_TESTS(s32)
ORDERED_TESTS(u32)
ORDERED_TESTS(s64)
ORDERED_TESTS(u64)
FLOAT_TESTS(f32)
FLOAT_TESTS(f64)

/* Floats have been decoded, and integers extended. "Greater" is "less" with the sides swapped. */
static Slot compare(Recipe *r, unsigned outcomes, Slot a, Slot b, PtxType type) {
  enum { L = IS_LESS, E = IS_EQUAL, G = IS_GREATER, U = IS_UNORDERED };
#define ORDERED(type) [L] = lt_##type, [L | E] = le_##type, [E] = eq_##type, [L | G] = ne_##type
#define FLOAT(type)                                                                        \
  ORDERED(type), [L | E | G] = num_##type, [L | U] = ltu_##type, [L | E | U] = leu_##type, \
                          [E | U] = equ_##type, [L | G | U] = neu_##type, [U] = nan_##type
  static LaneKernel *const TESTS[][2][16] = {{{ORDERED(u32)}, {ORDERED(u64)}},
                                             {{ORDERED(s32)}, {ORDERED(s64)}},
                                             {{FLOAT(f32)}, {FLOAT(f64)}}};
#undef FLOAT
#undef ORDERED
  if (!ptx_is_float(type)) outcomes &= ~U;
  if ((outcomes & (L | G)) == G) return compare(r, outcomes ^ (L | G), b, a, type);
  LaneKernel *test = TESTS[ptx_is_float(type) ? 2 : ptx_is_signed(type)][a.bits > 32][outcomes];
  return test ? APPLY(r, 1, test, a, b) : literal(r, outcomes != 0, 1);
}

static Slot choose(Recipe *r, Slot condition, Slot a, Slot b) {
  return APPLY(r, MAX(a.bits, b.bits), SIZED(select, a), a, b, condition);
}

/* Part of an operand, ready to be compared. Equality needs no sign. */
static Slot comparable(Recipe *r, size_t i, PtxType type, unsigned part, unsigned outcomes) {
  const unsigned bits = ptx_part_bits(type);
  const bool needs_sign = ptx_is_signed(type) && !(outcomes & IS_LESS) != !(outcomes & IS_GREATER);
  const Slot value = field(r, operand(r, i), part * bits, bits, needs_sign);
  return ptx_is_float(type) ? decode(r, value, type, has(r, M_ftz)) : value;
}

static void plan_set(Recipe *r) {
  const PtxInstr *instr = r->instr;
  const bool gives_predicates = instr->op == OP_SETP;
  const PtxType type = instr->types[!gives_predicates], result = type_of(r);
  const unsigned parts = ptx_parts(type);
  const unsigned count = gives_predicates ? (unsigned)MIN(r->out_count, 2) : parts;
  Slot results[2];
  for (unsigned i = 0; i < MIN(parts, count); i++) {
    const Slot a = comparable(r, 0, type, i, instr->outcomes);
    results[i] = compare(r, instr->outcomes, a, comparable(r, 1, type, i, instr->outcomes), type);
  }
  if (count > parts) results[1] = APPLY(r, 1, not1, results[0]);
  for (unsigned i = 0; i < count && instr->operation <= M_xor; i++)
    results[i] = combine(r, instr->operation, results[i], raw(r, 2, 1));
  if (gives_predicates) return give_all(r, results, count);

  const unsigned bits = MIN(ptx_bits(result), 32) / parts;
  const Slot truth =
      ptx_is_float(result) ? encode(r, word(r, f32_bits(1)), result) : literal(r, UINT64_MAX, bits);
  for (unsigned i = 0; i < count; i++)
    results[i] = choose(r, results[i], truth, literal(r, 0, bits));
  give(r, joined(r, results, count, bits));
}

static void give_chosen(Recipe *r, Slot condition) {
  const unsigned bits = ptx_bits(type_of(r));
  const Slot a = field(r, operand(r, 0), 0, bits, false);
  give(r, choose(r, condition, a, field(r, operand(r, 1), 0, bits, false)));
}

static void plan_selp(Recipe *r) { give_chosen(r, raw(r, 2, 1)); }

static void plan_slct(Recipe *r) {
  const PtxType type = r->instr->types[1];
  const Slot value = comparable(r, 2, type, 0, IS_GREATER);
  give_chosen(r, compare(r, IS_GREATER | IS_EQUAL, value, literal(r, 0, value.bits), type));
}

/* Floats' magnitudes are in the order of their bits. Zero counts as normal. */
static void plan_testp(Recipe *r) {
  const PtxType type = type_of(r), bits_type = type == T_F64 ? T_S64 : T_S32;
  const unsigned bits = ptx_bits(type);
  const u64 unit = (u64)1 << codec_of(type).format.fraction_bits, sign = sign_bit(type);
  const Slot magnitude = masked(r, typed(r, 0, type), sign - 1);
  const unsigned outcomes = has(r, M_infinite)     ? IS_EQUAL
                            : has(r, M_number)     ? IS_LESS | IS_EQUAL
                            : has(r, M_notanumber) ? IS_GREATER
                                                   : IS_LESS;
  const Slot holds = compare(r, outcomes, magnitude, literal(r, sign - unit, bits), bits_type);
  if (!has(r, M_normal) && !has(r, M_subnormal)) return give(r, holds);
  const Slot is_subnormal =
      compare(r, IS_LESS | IS_GREATER, magnitude, flush(r, magnitude, type), bits_type);
  give(r, has(r, M_normal) ? combine(r, M_xor, holds, is_subnormal) : is_subnormal);
}

#endif
