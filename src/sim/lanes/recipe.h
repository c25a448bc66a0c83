/* recipe.h: how kernels are written, and how recipes are put together from them. */
#ifndef CUSH_LANES_RECIPE_H
#define CUSH_LANES_RECIPE_H

#include <assert.h>
#include <math.h>
#include <string.h>

#include "sim/lanes/vectors.h"

#define EIGHT(from)                                                                     \
  1u << (from), 2u << (from), 4u << (from), 8u << (from), 16u << (from), 32u << (from), \
      64u << (from), 128u << (from)
static const u32 LANE_BITS[WARP_LANES] = {EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)};

/* Defines a kernel, given a function that takes its result and its operands as pointers. */
#define CHAINED(name, call)                                                                      \
  static void name(const Stage *stage, uint8_t *const *banks) {                                  \
    call(slot_in(banks, stage->out), slot_in(banks, stage->in[0]), slot_in(banks, stage->in[1]), \
         slot_in(banks, stage->in[2]));                                                          \
    stage[1].kernel(stage + 1, banks);                                                           \
  }
/* The same, with that function's body to follow. */
#define WARP_KERNEL(name)                                                                       \
  INLINE void name##_warp(void *out, const void *first, const void *second, const void *third); \
  CHAINED(name, name##_warp)                                                                    \
  INLINE void name##_warp(void *out, const void *first,                                         \
                          __attribute__((unused)) const void *second,                           \
                          __attribute__((unused)) const void *third)

/* Defines a kernel by what it gives for one lane's `a`, `b` and `c`. */
#define MIXED_KERNEL(name, Result, A, B, C, value) \
  WARP_KERNEL(name) {                              \
    ALL_LANES_DO (lane) {                          \
      const A a = ((const A *)first)[lane];        \
      const B b = ((const B *)second)[lane];       \
      const C c = ((const C *)third)[lane];        \
      (void)b, (void)c;                            \
      ((Result *)out)[lane] = (value);             \
    }                                              \
  }
#define KERNEL(name, Result, Operand, value) \
  MIXED_KERNEL(name, Result, Operand, Operand, Operand, value)
/* `name32` and `name64`, on unsigned values. */
#define KERNELS(name, value) KERNEL(name##32, u32, u32, value) KERNEL(name##64, u64, u64, value)

/* Defines a kernel that gives a predicate. */
#define TEST(name, Operand, test)                                                            \
  WARP_KERNEL(name) {                                                                        \
    Lanes truths;                                                                            \
    ALL_LANES_DO (lane) {                                                                    \
      const Operand a = ((const Operand *)first)[lane], b = ((const Operand *)second)[lane]; \
      (void)b;                                                                               \
      if (sizeof a > 4)                                                                      \
        truths.wide[lane] = -(u64)(test);                                                    \
      else                                                                                   \
        truths.narrow[lane] = -(u32)(test);                                                  \
    }                                                                                        \
    *(u32 *)out = sizeof(Operand) > 4 ? mask_of_doubles((const Quartet *)&truths)            \
                                      : mask_of_words((const Octet *)&truths);               \
  }

/* Defines one that works on predicates alone. */
#define LOGIC(name, value)                                                                \
  WARP_KERNEL(name) {                                                                     \
    const u32 a = *(const u32 *)first, b = *(const u32 *)second, c = *(const u32 *)third; \
    (void)b, (void)c;                                                                     \
    *(u32 *)out = (value);                                                                \
  }

/* Defines one that takes `a` in the lanes of a predicate, and `b` in the rest. */
#define SELECT(name, Operand)                                                                \
  WARP_KERNEL(name) {                                                                        \
    const Operand mask = *(const u32 *)third;                                                \
    ALL_LANES_DO (lane) {                                                                    \
      const Operand a = ((const Operand *)first)[lane], b = ((const Operand *)second)[lane]; \
      ((Operand *)out)[lane] = mask & LANE_BITS[lane] ? a : b;                               \
    }                                                                                        \
  }

LOGIC(select1, (a & c) | (b & ~c))
SELECT(select32, u32)
SELECT(select64, u64)
LOGIC(copy1, a)
LOGIC(not1, ~a)
TEST(is_odd32, u32, a & 1)
KERNELS(copy, a)
KERNELS(and, a &b)
KERNEL(zero_extend, u64, u32, a)
KERNEL(sign_extend32, s64, s32, a)
KERNEL(low_word, u32, u64, (u32)a)
KERNEL(word_at, u32, u64, (u32)(a >> b))
KERNEL(join_words, u64, u32, a | (u64)b << 32)
/* These shift up by `b` and down by `c`, which leaves a field. */
KERNEL(unsigned_field, u32, u32, a << b >> c)
KERNEL(signed_field, s32, u32, (s32)(a << b) >> c)
KERNEL(put_field, u32, u32, a | b << c)

/* The one of a pair of KERNELS that suits a value. */
#define SIZED(name, value) ((value).bits > 32 ? name##64 : name##32)

static Slot literal(Recipe *r, u64 value, unsigned bits) {
  return literals_add(r->literals, value, bits);
}
static Slot word(Recipe *r, u32 value) { return literal(r, value, 32); }

/* Adds a stage, whose result has no more than `bits` bits. One that has only literals to work on is
 * run here and now. */
static Slot add_stage(Recipe *r, Stage stage, unsigned bits) {
  bool is_literal = stage.rounding == ROUND_NEAREST;
  for (int i = 0; i < 3; i++) {
    if (!stage.in[i].bits) stage.in[i] = stage.in[0];
    is_literal &= stage.in[i].bank == BANK_LITERAL;
  }
  if (is_literal) {
    Lanes out;
    uint8_t *const banks[BANK_COUNT] = {
        [BANK_STAGE] = (uint8_t *)&out, [BANK_LITERAL] = (uint8_t *)r->literals->bank.data};
    stage.out = (Slot){.bank = BANK_STAGE};
    stage_run(stage, banks);
    return literal(r, lanes_get(&out, bits, 0), bits);
  }
  assert(r->stage_count < MAX_STAGES);
  stage.out = (Slot){(u32)r->stage_count * MAX_SLOT_BYTES, BANK_STAGE, (uint8_t)bits, false};
  return (r->stages[r->stage_count++] = stage).out;
}

#define APPLY(r, bits, function, ...) \
  add_stage(r, (Stage){.kernel = (function), .in = {__VA_ARGS__}}, bits)
/* With the processor rounding as the instruction says. */
#define APPLY_ROUNDED(r, bits, function, ...) \
  add_stage(r, (Stage){(function), .in = {__VA_ARGS__}, (r)->instr->rounding}, bits)

/* The value in lanes that suit `bits`: a predicate, words, or double words. */
static Slot resized(Recipe *r, Slot value, unsigned bits) {
  if (value.negated)
    value.negated = false, value = value.bits == 1 ? APPLY(r, 1, not1, value) : value;
  if (lane_bits(value.bits) == lane_bits(bits)) return value;
  if (value.bits == 1) value = APPLY(r, 32, select32, word(r, 1), word(r, 0), value);
  if (value.bits > 32) value = APPLY(r, 32, low_word, value);
  return bits == 1   ? APPLY(r, 1, is_odd32, value)
         : bits > 32 ? APPLY(r, 64, zero_extend, value)
                     : value;
}

static Slot masked(Recipe *r, Slot value, u64 mask) {
  return APPLY(r, value.bits, SIZED(and, value), value, literal(r, mask, lane_bits(value.bits)));
}

/* Bits `start` on, in words unless there are 64 of them. A field lies within one word. */
static Slot field(Recipe *r, Slot value, unsigned start, unsigned bits, bool is_signed) {
  if (bits > 32 || bits == 1) return resized(r, value, bits);
  if (value.bits <= 32 && start >= 32) return word(r, 0);
  if (start >= 32) value = APPLY(r, 32, word_at, value, literal(r, 32, 64)), start -= 32;
  value = resized(r, value, 32);
  if (!start && (bits == 32 || (!is_signed && value.bits <= bits))) return value;
  return APPLY(r, is_signed ? 32 : bits, is_signed ? signed_field : unsigned_field, value,
               word(r, 32 - start - bits), word(r, 32 - bits));
}

/* The fields side by side, the first lowest. */
static Slot joined(Recipe *r, const Slot *fields, unsigned count, unsigned bits) {
  if (count == 1) return fields[0];
  if (count * bits > 32) {
    const Slot low = joined(r, fields, count / 2, bits);
    const Slot high = joined(r, fields + count / 2, count / 2, bits);
    return APPLY(r, 64, join_words, resized(r, low, 32), resized(r, high, 32));
  }
  Slot whole = field(r, fields[0], 0, bits, false);
  for (unsigned i = 1; i < count; i++) {
    const Slot next = field(r, fields[i], 0, bits, false);
    whole = APPLY(r, (i + 1) * bits, put_field, whole, next, word(r, i * bits));
  }
  return whole;
}

/* Operand `i` after the destination. One that is absent is zero. */
static Slot operand(Recipe *r, size_t i) { return i < r->in_count ? r->in[i] : word(r, 0); }

/* Likewise in lanes of that size, with whatever it has above `bits`. */
static Slot raw(Recipe *r, size_t i, unsigned bits) { return resized(r, operand(r, i), bits); }

/* Likewise as a type reads it: extended to fill its lanes, by its sign or by zeros. */
static Slot typed(Recipe *r, size_t i, PtxType type) {
  return field(r, operand(r, i), 0, ptx_bits(type), ptx_is_signed(type));
}

static Slot widened(Recipe *r, Slot value, bool is_signed) {
  return is_signed && value.bits == 32 ? APPLY(r, 64, sign_extend32, value) : resized(r, value, 64);
}

static PtxType type_of(const Recipe *r) { return r->instr->types[0]; }
static bool has(const Recipe *r, PtxModifier modifier) { return ptx_has(r->instr, modifier); }

/* Ends the recipe: each value is cut or extended by zeros to its register, and put there. */
static void give_all(Recipe *r, Slot *values, size_t count) {
  count = MIN(count, r->out_count);
  for (size_t i = 0; i < count; i++) values[i] = field(r, values[i], 0, r->out[i].bits, false);
  Stage *last = r->stage_count ? &r->stages[r->stage_count - 1] : NULL;
  if (count == 1 && last && slot_is(last->out, values[0])) {
    last->out = r->out[0];
    return;
  }
  for (size_t i = 0; i < count; i++) {
    assert(r->stage_count < MAX_STAGES);
    r->stages[r->stage_count++] = (Stage){values[i].bits == 1 ? copy1 : SIZED(copy, values[i]),
                                          r->out[i],
                                          {values[i], values[i], values[i]},
                                          ROUND_NEAREST};
  }
}

static void give(Recipe *r, Slot value) { give_all(r, &value, 1); }

/* Applies `one` to each part of a packed type's operands, or to the operands of any other. */
static void give_parts(Recipe *r, Slot (*one)(Recipe *, const Slot *in)) {
  const unsigned count = ptx_parts(type_of(r)), bits = ptx_part_bits(type_of(r));
  Slot results[2];
  for (unsigned part = 0; part < count; part++) {
    Slot in[3] = {0};
    for (size_t i = 0; i < MIN(r->in_count, COUNT_OF(in)); i++)
      in[i] = field(r, r->in[i], part * bits, bits, ptx_is_signed(type_of(r)));
    results[part] = one(r, in);
  }
  give(r, joined(r, results, count, bits));
}

#endif
