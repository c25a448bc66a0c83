/* The cvt instruction. */
#include <math.h>

#include "sim/eval.h"

static bool rounds_to_integer(const PtxInstr *instr) {
  return ptx_has(instr, M_rni) || ptx_has(instr, M_rzi) || ptx_has(instr, M_rmi) ||
         ptx_has(instr, M_rpi);
}

static double round_to_integer(double value, Rounding rounding) {
  return rounding == ROUND_ZERO   ? trunc(value)
         : rounding == ROUND_DOWN ? floor(value)
         : rounding == ROUND_UP   ? ceil(value)
                                  : nearbyint(value);
}

/* Out of range, a value saturates. A NaN becomes 0, or with a 64-bit type on either side the
 * integer with only its top bit set. */
static uint64_t float_to_integer(double value, PtxType from, PtxType to, Rounding rounding) {
  const unsigned bits = ptx_bits(to);
  if (isnan(value)) return from == T_F64 || bits == 64 ? extend((uint64_t)1 << (bits - 1), to) : 0;
  return saturate((__int128)fmin(fmax(round_to_integer(value, rounding), -0x1p65), 0x1p65), bits,
                  ptx_is_signed(to));
}

/* For a narrower type, rounds to odd, so that the second rounding is correct. */
static double integer_to_double(__int128 value, PtxType to, Rounding rounding) {
  const double nearest = (double)value;
  if ((__int128)nearest == value) return nearest;
  const double other = nextafter(nearest, (__int128)nearest < value ? INFINITY : -INFINITY);
  if (to != T_F64) return f64_bits(nearest) & 1 ? nearest : other;
  if (rounding == ROUND_NEAREST) return nearest;
  const bool down = rounding == ROUND_DOWN || (rounding == ROUND_ZERO && value > 0);
  return down ? fmin(nearest, other) : fmax(nearest, other);
}

static uint64_t to_float(const PtxInstr *instr, uint64_t source) {
  const PtxType to = instr->types[0], from = instr->types[1];
  const bool flushes = ptx_has(instr, M_ftz);
  const Rounding rounding = eval_rounding(instr);
  double value = ptx_is_float(from) ? eval_decode(source, from, flushes && from == T_F32)
                                    : integer_to_double(integer_of(source, from), to, rounding);
  if (rounds_to_integer(instr)) value = round_to_integer(value, rounding);
  if (ptx_has(instr, M_sat)) value = value > 1 ? 1 : value > 0 ? value : 0;
  if (ptx_has(instr, M_relu) && signbit(value) && !isnan(value)) value = 0;
  if (isnan(value) && from == T_F64 && to == T_F32)
    return f32_bits((float)value); /* keeps the payload */
  if (isnan(value) && from == T_F64 && ptx_bits(to) == 16) {
    const unsigned fraction_bits = to == T_F16 ? 10 : 7;
    return (source >> 48 & 0x8000) | 0x7fff >> (fraction_bits - 1) << (fraction_bits - 1) |
           low_bits(source >> (52 - fraction_bits), fraction_bits);
  }
  if (from == T_BF16 && to == T_F32 && !flushes && !ptx_has(instr, M_sat)) return source << 16;

  const uint64_t bits = eval_encode(value, to, rounding, flushes && to == T_F32);
  const bool overflowed = !isnan(value) && !isfinite(eval_decode(bits, to, false));
  return ptx_has(instr, M_satfinite) && overflowed ? bits - (to == T_TF32 ? 1 << 13 : 1) : bits;
}

/* cvt.pack: two saturated integers, below what is shifted up from the third operand. */
static uint64_t pack(const PtxInstr *instr, const uint64_t *in) {
  const PtxType to = instr->types[0];
  const unsigned bits = ptx_bits(to);
  uint64_t packed = in[2];
  for (int i = 0; i < 2; i++)
    packed = packed << bits |
             low_bits(saturate(integer_of(in[i], T_S32), bits, ptx_is_signed(to)), bits);
  return packed;
}

void eval_cvt(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxInstr *instr = op->instr;
  const PtxType to = instr->types[0], from = instr->types[1];
  if (ptx_has(instr, M_pack)) {
    out[0] = pack(instr, in);
  } else if (ptx_type_info[to].parts == 2) {
    const bool is_packed = ptx_type_info[from].parts == 2;
    const uint64_t high = is_packed ? in[0] >> ptx_bits(from) / 2 : in[0],
                   low = is_packed ? in[0] : in[1];
    out[0] = to_float(instr, high) << ptx_bits(to) / 2 | to_float(instr, low);
  } else if (ptx_is_float(to)) {
    out[0] = to_float(instr, in[0]);
  } else if (ptx_is_float(from)) {
    out[0] = float_to_integer(eval_decode(in[0], from, ptx_has(instr, M_ftz) && from == T_F32),
                              from, to, eval_rounding(instr));
  } else {
    out[0] = ptx_has(instr, M_sat)
                 ? saturate(integer_of(in[0], from), ptx_bits(to), ptx_is_signed(to))
                 : extend(extend(in[0], from), to);
  }
}
