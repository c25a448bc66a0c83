/* eval.h: the meaning of each pure instruction, for one lane and all its types and modifiers. */
#ifndef CUSH_SIM_EVAL_H
#define CUSH_SIM_EVAL_H

#include "base/floats.h"
#include "sim/state.h"

#define X(...)
#define C(id, name, operands, types, effects, handler) Eval handler;
PTX_OPS(C, X) // NOLINT(readability-redundant-declaration)
#undef C
#undef X

/* The value as its type reads it: extended to 64 bits by its sign, or by zeros. */
static inline uint64_t extend(uint64_t value, PtxType type) {
  const unsigned bits = ptx_bits(type) / ptx_type_info[type].parts;
  return ptx_is_signed(type) ? (uint64_t)sign_extend(value, bits) : low_bits(value, bits);
}

/* The same as a number, so that signed and unsigned values compare alike. */
static inline __int128 integer_of(uint64_t value, PtxType type) {
  return ptx_is_signed(type) ? (__int128)(int64_t)extend(value, type)
                             : (__int128)extend(value, type);
}

static inline uint64_t saturate(__int128 value, unsigned bits, bool is_signed) {
  const __int128 greatest = ((__int128)1 << (bits - is_signed)) - 1,
                 least = is_signed ? -greatest - 1 : 0;
  return (uint64_t)(value < least ? least : value > greatest ? greatest : value);
}

/* eval_float.c. A packed type stands for one of its parts. */
Rounding eval_rounding(const PtxInstr *instr);
double eval_decode(uint64_t bits, PtxType type, bool flushes);
uint64_t eval_encode(double value, PtxType type, Rounding rounding, bool flushes);
uint64_t eval_float_add(PtxType type, uint64_t a, uint64_t b, bool flushes);
uint64_t eval_float_extreme(PtxType type, uint64_t a, uint64_t b, bool is_max);

#endif
