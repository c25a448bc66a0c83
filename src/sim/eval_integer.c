/* Integer arithmetic. An instruction that also has float forms passes those to eval_float. */
#include "sim/eval.h"

static PtxType type_of(const Op *op) { return op->instr->types[0]; }

/* The carry flag is the last operand of the instructions that read it, and the second result of
 * those that set it. After a subtraction the hardware keeps it inverted: 1 is no borrow. */
void eval_add(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxInstr *instr = op->instr;
  const PtxType type = type_of(op);
  if (ptx_is_float(type)) return eval_float(op, in, out);
  const bool subtracts = instr->op == OP_SUB || instr->op == OP_SUBC;
  if (ptx_type_info[type].parts == 2) {
    const uint64_t b = subtracts ? low_bits(-in[1], 16) | -(in[1] >> 16) << 16 : in[1];
    out[0] = low_bits(in[0] + b, 16) | ((in[0] >> 16) + (b >> 16)) << 16;
  } else if (ptx_has(instr, M_sat)) {
    out[0] = saturate(integer_of(in[0], type) + (subtracts ? -1 : 1) * integer_of(in[1], type), 32,
                      true);
  } else {
    const unsigned bits = ptx_bits(type);
    const uint64_t carry = instr->op == OP_ADDC || instr->op == OP_SUBC ? in[2] : subtracts;
    const unsigned __int128 sum = (unsigned __int128)low_bits(in[0], bits) +
                                  low_bits(subtracts ? ~in[1] : in[1], bits) + carry;
    out[0] = (uint64_t)sum;
    out[1] = (uint64_t)(sum >> bits);
  }
}

void eval_mul(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxInstr *instr = op->instr;
  const PtxType type = type_of(op);
  if (ptx_is_float(type)) return eval_float(op, in, out);
  const unsigned bits = ptx_bits(type), result_bits = ptx_has(instr, M_wide) ? 2 * bits : bits;
  const unsigned __int128 whole =
      (unsigned __int128)integer_of(in[0], type) * (unsigned __int128)integer_of(in[1], type);
  const uint64_t product =
      low_bits((uint64_t)(ptx_has(instr, M_hi) ? whole >> bits : whole), result_bits);
  if (ptx_has(instr, M_sat)) {
    out[0] = saturate(integer_of(product, type) + integer_of(in[2], type), 32, true);
    return;
  }
  const unsigned __int128 sum = (unsigned __int128)product + low_bits(in[2], result_bits) +
                                (instr->op == OP_MADC ? in[3] : 0);
  out[0] = (uint64_t)sum;
  out[1] = (uint64_t)(sum >> MIN(result_bits, 64));
}

void eval_mul24(const Op *op, const uint64_t *in, uint64_t *out) {
  const bool is_signed = ptx_is_signed(type_of(op));
  const int64_t whole = is_signed ? sign_extend(in[0], 24) * sign_extend(in[1], 24)
                                  : (int64_t)(low_bits(in[0], 24) * low_bits(in[1], 24));
  const uint64_t product = (uint64_t)(ptx_has(op->instr, M_hi) ? whole >> 16 : whole);
  out[0] = ptx_has(op->instr, M_sat)
               ? saturate(integer_of(product, T_S32) + integer_of(in[2], T_S32), 32, true)
               : product + in[2];
}

/* Dividing by zero gives all ones, as on an H100. */
void eval_div(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxType type = type_of(op);
  if (ptx_is_float(type)) return eval_float(op, in, out);
  const uint64_t a = extend(in[0], type), b = extend(in[1], type);
  const bool is_div = op->instr->op == OP_DIV;
  if (!b)
    out[0] = UINT64_MAX;
  else if (!ptx_is_signed(type))
    out[0] = is_div ? a / b : a % b;
  else if (b == UINT64_MAX)
    out[0] = is_div ? -a : 0;
  else
    out[0] = (uint64_t)(is_div ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b);
}

void eval_sad(const Op *op, const uint64_t *in, uint64_t *out) {
  const __int128 difference = integer_of(in[0], type_of(op)) - integer_of(in[1], type_of(op));
  out[0] = in[2] + (uint64_t)(difference < 0 ? -difference : difference);
}

void eval_abs(const Op *op, const uint64_t *in, uint64_t *out) {
  if (ptx_is_float(type_of(op))) return eval_float(op, in, out);
  const bool negates = op->instr->op == OP_NEG || integer_of(in[0], type_of(op)) < 0;
  out[0] = negates ? -in[0] : in[0];
}

void eval_extreme(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxType type = type_of(op);
  if (ptx_is_float(type)) return eval_float(op, in, out);
  const unsigned bits = ptx_bits(type) / ptx_type_info[type].parts;
  out[0] = 0;
  for (unsigned shift = 0; shift < ptx_bits(type); shift += bits) {
    const __int128 a = integer_of(in[0] >> shift, type), b = integer_of(in[1] >> shift, type);
    const __int128 chosen = op->instr->op == OP_MAX ? MAX(a, b) : MIN(a, b);
    out[0] |= low_bits(ptx_has(op->instr, M_relu) && chosen < 0 ? 0 : (uint64_t)chosen, bits)
              << shift;
  }
}

static int64_t part(uint64_t word, unsigned index, unsigned bits, PtxType type) {
  const uint64_t value = word >> (index * bits);
  return ptx_is_signed(type) ? sign_extend(value, bits) : (int64_t)low_bits(value, bits);
}

void eval_dot(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxInstr *instr = op->instr;
  const unsigned count = instr->op == OP_DP4A ? 4 : 2, first = ptx_has(instr, M_hi) ? 2 : 0;
  out[0] = in[2];
  for (unsigned i = 0; i < count; i++)
    out[0] += (uint64_t)(part(in[0], i, 32 / count, instr->types[0]) *
                         part(in[1], first + i, 8, instr->types[1]));
}

static bool holds(const PtxInstr *instr, bool is_less, bool is_equal, bool is_unordered) {
  static const struct {
    PtxModifier name;
    char when[5]; /* of less, equal, greater and unordered */
  } COMPARISONS[] = {{M_eq, "e"},    {M_ne, "lg"},   {M_lt, "l"},   {M_le, "le"},   {M_gt, "g"},
                     {M_ge, "ge"},   {M_lo, "l"},    {M_ls, "le"},  {M_hi, "g"},    {M_hs, "ge"},
                     {M_equ, "eu"},  {M_neu, "lgu"}, {M_ltu, "lu"}, {M_leu, "leu"}, {M_gtu, "gu"},
                     {M_geu, "geu"}, {M_num, "leg"}, {M_nan, "u"}};
  for (size_t i = 0; i < COUNT_OF(COMPARISONS); i++)
    if (ptx_has(instr, COMPARISONS[i].name))
      return strchr(COMPARISONS[i].when, is_unordered ? 'u'
                                         : is_less    ? 'l'
                                         : is_equal   ? 'e'
                                                      : 'g') != NULL;
  return false;
}

static int64_t video_part(const PtxInstr *instr, int64_t a, int64_t b) {
  switch (instr->op) {
    case OP_VADD2:
    case OP_VADD4: return a + b;
    case OP_VSUB2:
    case OP_VSUB4: return a - b;
    case OP_VAVRG2:
    case OP_VAVRG4: return (a + b + (a + b >= 0)) >> 1;
    case OP_VMIN2:
    case OP_VMIN4: return MIN(a, b);
    case OP_VMAX2:
    case OP_VMAX4: return MAX(a, b);
    case OP_VSET2:
    case OP_VSET4: return holds(instr, a < b, a == b, false);
    default: return llabs(a - b);
  }
}

void eval_video(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxInstr *instr = op->instr;
  const char *name = ptx_op_info[instr->op].name;
  const unsigned count = name[strlen(name) - 1] == '4' ? 4 : 2, bits = 32 / count;
  const PtxType *sources = instr->types + (instr->types[2] != T_NONE);
  out[0] = ptx_has(instr, M_add) ? in[2] : 0;
  for (unsigned i = 0; i < count; i++) {
    const int64_t exact =
        video_part(instr, part(in[0], i, bits, sources[0]), part(in[1], i, bits, sources[1]));
    const uint64_t value = ptx_has(instr, M_sat)
                               ? saturate(exact, bits, ptx_is_signed(instr->types[0]))
                               : (uint64_t)exact;
    out[0] += ptx_has(instr, M_add) ? value : low_bits(value, bits) << (i * bits);
  }
}

static bool compare(const PtxInstr *instr, PtxType type, uint64_t a, uint64_t b) {
  if (!ptx_is_float(type))
    return holds(instr, integer_of(a, type) < integer_of(b, type),
                 extend(a, type) == extend(b, type), false);
  const double left = eval_decode(a, type, ptx_has(instr, M_ftz)),
               right = eval_decode(b, type, ptx_has(instr, M_ftz));
  return holds(instr, left < right, left == right, left != left || right != right);
}

static bool combine(const PtxInstr *instr, bool a, bool b) {
  return ptx_has(instr, M_and)   ? a && b
         : ptx_has(instr, M_or)  ? a || b
         : ptx_has(instr, M_xor) ? a != b
                                 : a;
}

void eval_set(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxInstr *instr = op->instr;
  const PtxType type = instr->types[instr->op == OP_SET], result = instr->types[0];
  const bool is_packed = ptx_type_info[type].parts == 2, low = compare(instr, type, in[0], in[1]);
  const bool first = combine(instr, low, in[2]);
  const bool second =
      combine(instr, is_packed ? compare(instr, type, in[0] >> 16, in[1] >> 16) : !low, in[2]);
  if (instr->op == OP_SETP) {
    out[0] = first;
    out[1] = second;
    return;
  }
  const uint64_t truth = ptx_is_float(result) ? eval_encode(1, result, ROUND_NEAREST, false)
                         : is_packed          ? 0xffff
                                              : UINT64_MAX;
  out[0] = (first ? truth : 0) | (is_packed && second ? truth << 16 : 0);
}

void eval_selp(const Op *op, const uint64_t *in, uint64_t *out) {
  (void)op;
  out[0] = in[2] ? in[0] : in[1];
}

void eval_slct(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxType type = op->instr->types[1];
  const bool first = ptx_is_float(type) ? eval_decode(in[2], type, ptx_has(op->instr, M_ftz)) >= 0
                                        : integer_of(in[2], type) >= 0;
  out[0] = first ? in[0] : in[1];
}
