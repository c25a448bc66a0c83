/* The scalar video instructions: parts of two words, in arithmetic that cannot overflow. */
#include "sim/state.h"

typedef __int128 Wide;

static unsigned part_bits(const PtxOperand *operand) {
  return !operand->part.len ? 32 : *operand->part.text == 'b' ? 8 : 16;
}

static unsigned part_start(const PtxOperand *operand) {
  return operand->part.len ? (unsigned)(operand->part.text[1] - '0') * part_bits(operand) % 32 : 0;
}

static Wide extended(uint64_t value, unsigned bits, bool is_signed) {
  return is_signed ? (Wide)sign_extend(value, bits) : (Wide)low_bits(value, bits);
}

static Wide saturated(Wide value, unsigned bits, bool is_signed) {
  const Wide limit = (Wide)1 << (bits - is_signed);
  return MAX(MIN(value, limit - 1), is_signed ? -limit : 0);
}

static Wide multiply_add(const PtxInstr *instr, Wide a, Wide b, uint32_t c) {
  const PtxOperand *in = instr->operands + 1;
  const bool negates = in[0].negated != in[1].negated, subtracts = in[2].negated && !negates;
  const bool is_signed =
      ptx_is_signed(instr->types[1]) || ptx_is_signed(instr->types[2]) || negates || subtracts;
  Wide sum = (negates ? -a * b : a * b) + extended(subtracts ? ~c : c, 32, is_signed) +
             (subtracts || ptx_has(instr, M_po));
  sum >>= ptx_has(instr, M_shr7) ? 7 : ptx_has(instr, M_shr15) ? 15 : 0;
  return ptx_has(instr, M_sat) ? saturated(sum, 32, is_signed) : sum;
}

static Wide first_step(const PtxInstr *instr, Wide a, Wide b) {
  const unsigned count = (unsigned)(ptx_has(instr, M_wrap) ? b & 31 : MIN((uint32_t)b, 32));
  switch (instr->op) {
    case OP_VADD: return a + b;
    case OP_VSUB: return a - b;
    case OP_VMIN: return MIN(a, b);
    case OP_VMAX: return MAX(a, b);
    case OP_VSHL: return sign_extend((uint64_t)a << count, 34);
    case OP_VSHR: return a >> count;
    case OP_VSET:
      return (instr->outcomes & (a < b ? IS_LESS : a == b ? IS_EQUAL : IS_GREATER)) != 0;
    default: return a < b ? b - a : a - b;
  }
}

static Wide compute(const PtxInstr *instr, Wide a, Wide b, uint32_t c) {
  if (instr->op == OP_VMAD) return multiply_add(instr, a, b, c);
  const unsigned bits = part_bits(instr->operands), start = part_start(instr->operands);
  const bool is_signed = ptx_is_signed(instr->types[0]);
  Wide value = first_step(instr, a, b);
  if (ptx_has(instr, M_sat))
    value = saturated(bits < 32 && value < 0 ? UINT32_MAX : value, bits, is_signed);
  const Wide other = extended(c, 32, is_signed);
  if (instr->operation == M_add) return value + other;
  if (instr->operation == M_min) return MIN(value, other);
  if (instr->operation == M_max) return MAX(value, other);
  const uint64_t field = low_bits(UINT64_MAX, bits) << start;
  return (c & ~field) | ((uint64_t)value << (bits == 8 ? start : 0) & field);
}

void exec_video(Exec *x, const Op *op, uint32_t mask) {
  const PtxInstr *instr = op->instr;
  EACH_LANE (lane, mask) {
    Wide in[2];
    for (int i = 0; i < 2; i++) {
      const PtxOperand *operand = &instr->operands[1 + i];
      in[i] = extended(slot_get(x->banks, op->in[i], lane) >> part_start(operand),
                       part_bits(operand), ptx_is_signed(instr->types[i + (instr->op != OP_VSET)]));
    }
    slot_set(x->banks, op->out[0], lane,
             (uint64_t)compute(instr, in[0], in[1], (uint32_t)slot_get(x->banks, op->in[2], lane)));
  }
}
