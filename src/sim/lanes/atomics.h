/* atomics.h: what atom and red do to memory. The lanes take turns, from the lowest. */
#ifndef CUSH_LANES_ATOMICS_H
#define CUSH_LANES_ATOMICS_H

#include "sim/lanes/floats.h"

/* `operation` is M_add, M_min or M_max. */
INLINE u32 combine_half(PtxModifier operation, bool is_brain, u32 old, u32 operand) {
  const f32 a = f32_of(is_brain ? old << 16 : decoded(old, FORMAT_F16));
  const f32 b = f32_of(is_brain ? operand << 16 : decoded(operand, FORMAT_F16));
  const u32 value = operation == M_add ? f32_bits(a + b) : extreme32(a, b, operation == M_max);
  return is_brain ? encoded(value, FORMAT_BF16, ROUND_NEAREST, UINT16_MAX)
                  : encoded(value, FORMAT_F16, ROUND_NEAREST, UINT16_MAX);
}

static u32 combine_halves(PtxModifier operation, PtxType type, u32 old, u32 operand) {
  const bool is_brain = type == T_BF16 || type == T_BF16X2;
  const u32 low = combine_half(operation, is_brain, old, operand);
  return ptx_parts(type) == 1
             ? low
             : low | combine_half(operation, is_brain, old >> 16, operand >> 16) << 16;
}

/* In global memory only, the hardware flushes subnormal floats and passes a 64-bit NaN on as it is. */
INLINE u64 combine_floats(PtxModifier operation, PtxType type, bool is_global, u64 old, u64 b) {
  if (type == T_F64 && is_global && isunordered(f64_of(old), f64_of(b)))
    return isnan(f64_of(b)) ? b : old;
  if (type == T_F64) return payload(f64_of(old) + f64_of(b), f64_of(b), f64_of(old), 0);
  if (type != T_F32) return combine_halves(operation, type, (u32)old, (u32)b);
  return is_global ? flushed(add_f_lane(f32_of(flushed((u32)old)), f32_of(flushed((u32)b)), 0))
                   : add_f_lane(f32_of(old), f32_of(b), 0);
}

/* The values have no bits above their type's. */
INLINE u64 combine_integers(PtxModifier operation, u64 sign, u64 old, u64 b, u64 c) {
  switch (operation) {
    case M_add: return old + b;
    case M_exch: return b;
    case M_cas: return old == b ? c : old;
    case M_and: return old & b;
    case M_or: return old | b;
    case M_xor: return old ^ b;
    case M_inc: return old >= b ? 0 : old + 1;
    case M_dec: return !old || old > b ? b : old - 1;
    default: return ((old ^ sign) > (b ^ sign)) == (operation == M_max) ? old : b;
  }
}

/* The top bit of a signed type, or else 0. */
static u64 sign_of(PtxType type) { return ptx_is_signed(type) ? sign_bit(type) : 0; }

/* Defines the update of a word of one size. Other host threads may be at work in global memory.
 * Lanes that meet at one word take their turns in private, and change it once. */
#define UPDATER(name, Word, Lane)                                                               \
  INLINE bool name(const Access *access, Atomic *atomic, PtxModifier operation, PtxType type,   \
                   bool is_float) {                                                             \
    uint8_t *origin = access->data + access->origin + atomic->offset_bytes;                     \
    const Lane *operands = atomic->operand, *others = atomic->other;                            \
    Lane *before = (Lane *)&atomic->before, *after = (Lane *)&atomic->after;                    \
    const bool is_global = access->array->use, is_uniform = access->pattern == PATTERN_UNIFORM; \
    const u64 sign = sign_of(type);                                                             \
    Word changes = 0;                                                                           \
    if (!is_global && !is_uniform) {                                                            \
      EACH_LANE (lane, access->actor.mask) {                                                    \
        Word *at = (Word *)(origin + access->steps[lane]);                                      \
        const Word old = *at;                                                                   \
        const Word value = COMBINED(Word, old, lane);                                           \
        before[lane] = old, after[lane] = *at = value, changes |= old ^ value;                  \
      }                                                                                         \
      return changes;                                                                           \
    }                                                                                           \
    for (u32 left = access->actor.mask, group; left; left &= ~group) {                          \
      group = is_uniform ? left : left & -left;                                                 \
      Word *at = (Word *)(origin + access->steps[first_lane(left)]);                            \
      Word found = __atomic_load_n(at, __ATOMIC_ACQUIRE), value;                                \
      do {                                                                                      \
        value = found;                                                                          \
        EACH_LANE (lane, group) {                                                               \
          before[lane] = value;                                                                 \
          after[lane] = value = COMBINED(Word, value, lane);                                    \
          changes |= (Word)before[lane] ^ value;                                                \
        }                                                                                       \
      } while (value != found &&                                                                \
               !__atomic_compare_exchange_n(at, &found, value, true, __ATOMIC_SEQ_CST,          \
                                            __ATOMIC_ACQUIRE));                                 \
    }                                                                                           \
    return changes;                                                                             \
  }
#define COMBINED(Word, old, lane)                                                                \
  (Word)(is_float ? combine_floats(operation, type, is_global && !atomic->keeps_subnormals, old, \
                                   operands[lane])                                               \
                  : combine_integers(operation, sign, old, (Word)operands[lane], others[lane]))
UPDATER(update8, uint8_t, u32)
UPDATER(update16, uint16_t, u32)
UPDATER(update32, u32, u32)
UPDATER(update64, u64, u64)

static bool update(const Access *access, Atomic *atomic) {
  const PtxModifier operation = atomic->instr->operation;
  const PtxType type = atomic->instr->types[0];
  const bool is_float = ptx_is_float(type) && operation != M_exch && operation != M_cas;
  if (type == T_F32 && is_float) return update32(access, atomic, M_add, T_F32, true);
  if (ptx_bits(type) == 32 && !is_float && operation == M_add)
    return update32(access, atomic, M_add, T_U32, false);
  return ptx_bits(type) == 32   ? update32(access, atomic, operation, type, is_float)
         : ptx_bits(type) == 64 ? update64(access, atomic, operation, type, is_float)
         : ptx_bits(type) == 16 ? update16(access, atomic, operation, type, is_float)
                                : update8(access, atomic, operation, type, false);
}

#endif
