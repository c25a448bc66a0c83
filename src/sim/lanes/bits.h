/* bits.h: instructions that move and count bits, and those that convert addresses. */
#ifndef CUSH_LANES_BITS_H
#define CUSH_LANES_BITS_H

#include "sim/lanes/integers.h"

static void plan_zero(Recipe *r) { give(r, word(r, 0)); }

/* Also packs several operands into one result, and unpacks one into several. */
static void plan_mov(Recipe *r) {
  const unsigned bits = ptx_bits(type_of(r));
  const unsigned ins = (unsigned)r->in_count, outs = (unsigned)r->out_count;
  Slot results[MAX_RECIPE_INS];
  if (ins & (ins - 1) || outs & (outs - 1) || bits / MAX(ins, outs) < 8 || (ins == 1 && outs == 1))
    return give(r, operand(r, 0));
  for (unsigned i = 0; i < outs; i++)
    results[i] = ins >= outs ? joined(r, r->in + i * ins / outs, ins / outs, bits / ins)
                             : field(r, r->in[i * ins / outs], i * bits / outs % (bits / ins),
                                     bits / outs, false);
  give_all(r, results, outs);
}

KERNELS(or, a | b)
KERNELS(cnot, !a)
LOGIC(and1, a &b)
LOGIC(or1, a | b)
LOGIC(xor1, a ^ b)

/* `operation` is M_and, M_or or M_xor. */
static Slot combine(Recipe *r, PtxModifier operation, Slot a, Slot b) {
  static LaneKernel *const KERNELS[][3] = {
      {and1, and32, and64}, {or1, or32, or64}, {xor1, xor32, xor64}};
  return APPLY(r, MAX(a.bits, b.bits), KERNELS[operation - M_and][lane_bits(a.bits) / 32], a, b);
}

static void plan_logic(Recipe *r) {
  const Opcode op = r->instr->op;
  const unsigned bits = ptx_bits(type_of(r));
  const Slot a = field(r, operand(r, 0), 0, bits, false);
  if (op == OP_CNOT) return give(r, APPLY(r, a.bits, SIZED(cnot, a), a));
  const Slot b =
      op == OP_NOT ? literal(r, UINT64_MAX, bits) : field(r, operand(r, 1), 0, bits, false);
  give(r, combine(r, op == OP_AND ? M_and : op == OP_OR ? M_or : M_xor, a, b));
}

/* Takes `b` where `a` has ones, and `c` elsewhere. */
KERNELS(merge, (a & b) | (~a & c))

/* Looks up `count` operands in the truth table, whose first row is the table's bit `row`. */
static Slot look_up(Recipe *r, Slot table, unsigned row, size_t count) {
  if (!count) return APPLY(r, 32, signed_field, table, word(r, 31 - row), word(r, 31));
  const Slot without = look_up(r, table, row, count - 1);
  const Slot with = look_up(r, table, row + (1u << (count - 1)), count - 1);
  return slot_is(with, without) ? with
                                : APPLY(r, 32, merge32, raw(r, 3 - count, 32), with, without);
}

TEST(is_nonzero32, u32, a != 0)

static void plan_lop3(Recipe *r) {
  Slot results[2] = {look_up(r, raw(r, 3, 32), 0, 3)};
  if (r->out_count < 2) return give(r, results[0]);
  const Slot is_nonzero = APPLY(r, 1, is_nonzero32, results[0]);
  results[1] = combine(r, has(r, M_and) ? M_and : M_or, is_nonzero, raw(r, 4, 1));
  give_all(r, results, 2);
}

/* A count past the width shifts everything out. */
KERNEL(shl32, u32, u32, b < 32 ? a << (b & 31) : 0)
KERNEL(shr_u32, u32, u32, b < 32 ? a >> (b & 31) : 0)
KERNEL(shr_s32, s32, u32, (s32)a >> MIN(b, 31))
KERNEL(shl64, u64, u64, a << (b & 63) & (u64)((s64)(b - 64) >> 63))
KERNEL(shr_u64, u64, u64, a >> (b & 63) & (u64)((s64)(b - 64) >> 63))
/* A negative value is inverted before and after. */
KERNEL(shr_s64, u64, u64,
       (((a ^ -(a >> 63)) >> (b & 63)) & (u64)((s64)(b - 64) >> 63)) ^ -(a >> 63))

static Slot shift_left(Recipe *r, Slot value, Slot count) {
  const unsigned bits = lane_bits(value.bits);
  return APPLY(r, bits, SIZED(shl, value), value, resized(r, count, bits));
}

static Slot shift_right(Recipe *r, Slot value, Slot count, PtxType type) {
  return APPLY(r, value.bits, TYPED(shr, type), value, resized(r, count, value.bits));
}

static void plan_shift(Recipe *r) {
  const Slot value = typed(r, 0, type_of(r)), count = raw(r, 1, 32);
  give(r, r->instr->op == OP_SHL ? shift_left(r, value, count)
                                 : shift_right(r, value, count, type_of(r)));
}

/* A count that the instruction either clamps to 32 or takes modulo 32. */
static Slot count_at(Recipe *r, size_t i) {
  return APPLY(r, 32, has(r, M_clamp) ? min_u32 : and32, raw(r, i, 32),
               word(r, has(r, M_clamp) ? 32 : 31));
}

KERNEL(funnel_left, u32, u32, c == 32 ? a : b << (c & 31) | a >> 1 >> (~c & 31))
KERNEL(funnel_right, u32, u32, c == 32 ? b : a >> (c & 31) | b << 1 << (~c & 31))

static void plan_shf(Recipe *r) {
  const Slot low = raw(r, 0, 32), high = raw(r, 1, 32), count = count_at(r, 2);
  give(r, APPLY(r, 32, has(r, M_l) ? funnel_left : funnel_right, low, high, count));
}

/* `length` ones, in lanes for `bits`. */
static Slot ones(Recipe *r, Slot length, unsigned bits) {
  const Slot above = shift_left(r, literal(r, UINT64_MAX, lane_bits(bits)), length);
  return APPLY(r, above.bits, SIZED(not, above), above);
}

/* Keeps the bits of `a` that the mask `b` has, and extends the highest of those if `c` is set. */
KERNELS(keep_low, a &(b ^ b >> 1) & c ? a | ~b : a & b)

static void give_low(Recipe *r, Slot value, Slot length) {
  const unsigned bits = lane_bits(value.bits);
  give(r, APPLY(r, bits, SIZED(keep_low, value), value, ones(r, length, bits),
                literal(r, -(u64)ptx_is_signed(type_of(r)), bits)));
}

static void plan_szext(Recipe *r) {
  const Slot value = raw(r, 0, 32);
  give_low(r, value, count_at(r, 1));
}

static void plan_bmsk(Recipe *r) {
  const Slot start = count_at(r, 0);
  give(r, shift_left(r, ones(r, count_at(r, 1), 32), start));
}

static Slot byte_at(Recipe *r, size_t i) { return field(r, operand(r, i), 0, 8, false); }

static void plan_bfe(Recipe *r) {
  const Slot value = typed(r, 0, type_of(r)), start = byte_at(r, 1), length = byte_at(r, 2);
  give_low(r, shift_right(r, value, start, type_of(r)), length);
}

static void plan_bfi(Recipe *r) {
  const unsigned bits = lane_bits(ptx_bits(type_of(r)));
  const Slot start = byte_at(r, 2), place = shift_left(r, ones(r, byte_at(r, 3), bits), start);
  const Slot moved = shift_left(r, raw(r, 0, bits), start);
  give(r, APPLY(r, bits, SIZED(merge, moved), place, moved, raw(r, 1, bits)));
}

KERNEL(popc32, u32, u32, (u32)__builtin_popcount(a))
KERNEL(popc64, u32, u64, (u32)__builtin_popcountll(a))
/* The place of the highest one, or all ones. */
KERNEL(highest32, u32, u32, 31 - (a ? (u32)__builtin_clz(a) : 32))
KERNEL(highest64, u32, u64, 63 - (a ? (u32)__builtin_clzll(a) : 64))
KERNEL(from_top, u32, u32, a == UINT32_MAX ? a : b - a)

static void plan_count(Recipe *r) {
  const PtxType type = type_of(r);
  Slot value = typed(r, 0, type);
  if (r->instr->op == OP_POPC) return give(r, APPLY(r, 32, SIZED(popc, value), value));
  const Slot top = word(r, ptx_bits(type) - 1);
  if (ptx_is_signed(type)) value = combine(r, M_xor, value, shift_right(r, value, top, type));
  const Slot place = APPLY(r, 32, SIZED(highest, value), value);
  give(r, r->instr->op == OP_CLZ ? APPLY(r, 32, sub32, top, place)
          : has(r, M_shiftamt)   ? APPLY(r, 32, from_top, place, top)
                                 : place);
}

INLINE u32 reversed(u32 a) {
  a = (a >> 1 & 0x55555555) | (a & 0x55555555) << 1;
  a = (a >> 2 & 0x33333333) | (a & 0x33333333) << 2;
  return __builtin_bswap32((a >> 4 & 0x0f0f0f0f) | (a & 0x0f0f0f0f) << 4);
}
KERNEL(brev32, u32, u32, reversed(a))
KERNEL(brev64, u64, u64, (u64)reversed((u32)a) << 32 | reversed((u32)(a >> 32)))

static void plan_brev(Recipe *r) {
  const Slot value = typed(r, 0, type_of(r));
  give(r, APPLY(r, lane_bits(value.bits), SIZED(brev, value), value));
}

/* The place of the nth one from `base` on, upward or downward as `nth` is positive or negative. */
static u32 nth_one(u32 mask, u32 base, s32 nth) {
  if (base > 31 || !nth) return base < 32 && mask >> base & 1 ? base : UINT32_MAX;
  u32 left = nth > 0 ? mask >> base : reversed(mask) >> (31 - base);
  for (s64 skipped = llabs(nth) - 1; left && skipped; skipped--) left &= left - 1;
  return !left ? UINT32_MAX : base + (u32)(nth > 0 ? 1 : -1) * (u32)__builtin_ctz(left);
}
KERNEL(fns, u32, u32, nth_one(a, b, (s32)c))

static void plan_fns(Recipe *r) {
  const Slot mask = raw(r, 0, 32), base = raw(r, 1, 32);
  give(r, APPLY(r, 32, fns, mask, base, raw(r, 2, 32)));
}

/* A selector's low three bits choose one of eight bytes, and its fourth spreads that byte's sign. */
INLINE u32 chosen_byte(u32 a, u32 b, u32 selector) {
  const s32 top = (s32)((selector & 4 ? b : a) << (~selector & 3) * 8);
  return (u32)(selector & 8 ? top >> 31 : top) >> 24;
}
KERNEL(prmt, u32, u32,
       chosen_byte(a, b, c) | chosen_byte(a, b, c >> 4) << 8 | chosen_byte(a, b, c >> 8) << 16 |
           chosen_byte(a, b, c >> 12) << 24)
/* One of a mode's four selectors, which `b` and `c` hold. */
KERNEL(prmt_mode, u32, u32, (a & 2 ? c : b) >> (a & 1) * 16)

static void plan_prmt(Recipe *r) {
  static const struct {
    PtxModifier name;
    u32 low, high;
  } MODES[] = {{M_f4e, 0x43213210, 0x65435432}, {M_b4e, 0x67015670, 0x01237012},
               {M_rc8, 0x11110000, 0x33332222}, {M_ecl, 0x32113210, 0x33333222},
               {M_ecr, 0x11100000, 0x32102210}, {M_rc16, 0x32321010, 0x32321010}};
  Slot selector = raw(r, 2, 32);
  for (size_t i = 0; i < COUNT_OF(MODES); i++)
    if (has(r, MODES[i].name))
      selector = APPLY(r, 32, prmt_mode, selector, word(r, MODES[i].low), word(r, MODES[i].high));
  const Slot low = raw(r, 0, 32);
  give(r, APPLY(r, 32, prmt, low, raw(r, 1, 32), selector));
}

/* Only shared addresses differ from generic ones. */
static void plan_cvta(Recipe *r) {
  const Slot address = raw(r, 0, 64);
  if (r->instr->spaces[0] != SPACE_SHARED) return give(r, address);
  give(r, APPLY(r, 64, has(r, M_to) ? sub64 : add64, address,
                literal(r, SLOT_ADDRESS(SLOT_SHARED), 64)));
}

/* Given an address's upper word. A mirror of a GPU's constant memory counts as global. */
INLINE u32 space_of(u32 upper) {
  const u32 slot = upper >> (SLOT_SHIFT - 32), within = upper - (slot << (SLOT_SHIFT - 32));
  const u32 is_constant = (slot >= FIRST_SLOT) & (within >= CONSTANT_IN_SLOT >> 32);
  return SPACE_GLOBAL + (slot == SLOT_SHARED) * (SPACE_SHARED - SPACE_GLOBAL) +
         (slot == SLOT_LOCAL) * (SPACE_LOCAL - SPACE_GLOBAL) +
         (slot == SLOT_PARAM) * (SPACE_PARAM - SPACE_GLOBAL) +
         is_constant * (SPACE_CONST - SPACE_GLOBAL);
}
/* Parameters lie within global memory's window. */
TEST(is_in_space, u32, (space_of(a) == b) | ((space_of(a) == SPACE_PARAM) & (b == SPACE_GLOBAL)))

TEST(has_rank, u32, a >> RANK_SHIFT == b)
LOGIC(both, a &b)

/* Where a block's own shared memory is not all that there is, its rank is one more operand. */
static void plan_isspacep(Recipe *r) {
  const Slot upper = field(r, raw(r, 0, 64), 32, 32, false);
  const Slot is_in = APPLY(r, 1, is_in_space, upper, word(r, r->instr->spaces[0]));
  give(r, r->in_count > 1
              ? APPLY(r, 1, both, is_in, APPLY(r, 1, has_rank, raw(r, 0, 32), raw(r, 1, 32)))
              : is_in);
}

KERNELS(in_rank, (a & ~(__typeof__(a))RANK_BITS) | (b & UINT8_MAX) << RANK_SHIFT)

static void plan_mapa(Recipe *r) {
  const Slot address = raw(r, 0, ptx_bits(type_of(r)));
  give(r, APPLY(r, address.bits, SIZED(in_rank, address), address, raw(r, 1, address.bits)));
}

static void plan_getctarank(Recipe *r) { give(r, field(r, raw(r, 0, 32), RANK_SHIFT, 8, false)); }

#endif
