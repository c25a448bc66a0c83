/* Instructions that move and test bits, and those that convert addresses. */
#include "sim/eval.h"

static unsigned width_of(const Op *op) { return ptx_bits(op->instr->types[0]); }

void eval_zero(const Op *op, const uint64_t *in, uint64_t *out) {
  (void)op, (void)in;
  out[0] = 0;
}

/* Also packs several operands into one result, and unpacks one into several. */
void eval_mov(const Op *op, const uint64_t *in, uint64_t *out) {
  const unsigned in_bits = width_of(op) / op->in_count, out_bits = width_of(op) / op->out_count;
  unsigned __int128 whole = 0;
  for (unsigned i = 0; i < op->in_count; i++)
    whole |= (unsigned __int128)low_bits(in[i], in_bits) << (i * in_bits);
  for (unsigned i = 0; i < op->out_count; i++)
    out[i] = low_bits((uint64_t)(whole >> (i * out_bits)), out_bits);
  if (op->in_count == 1 && op->out_count == 1 && ptx_is_signed(op->instr->types[0]))
    out[0] = extend(out[0], op->instr->types[0]);
}

void eval_logic(const Op *op, const uint64_t *in, uint64_t *out) {
  switch (op->instr->op) {
    case OP_AND: out[0] = in[0] & in[1]; break;
    case OP_OR: out[0] = in[0] | in[1]; break;
    case OP_XOR: out[0] = in[0] ^ in[1]; break;
    case OP_NOT: out[0] = ~in[0]; break;
    default: out[0] = !low_bits(in[0], width_of(op)); break;
  }
}

void eval_lop3(const Op *op, const uint64_t *in, uint64_t *out) {
  uint64_t result = 0;
  for (unsigned row = 0; row < 8; row++)
    if (in[3] >> row & 1)
      result |=
          (row & 4 ? in[0] : ~in[0]) & (row & 2 ? in[1] : ~in[1]) & (row & 1 ? in[2] : ~in[2]);
  out[0] = (uint32_t)result;
  out[1] = ptx_has(op->instr, M_and) ? out[0] && in[4] : out[0] || in[4];
}

void eval_shift(const Op *op, const uint64_t *in, uint64_t *out) {
  const uint32_t count = (uint32_t)in[1];
  if (op->instr->op == OP_SHL)
    out[0] = count < 64 ? in[0] << count : 0;
  else
    out[0] = (uint64_t)(integer_of(in[0], op->instr->types[0]) >> MIN(count, 64));
}

/* A count that the instruction either clamps to 32 or takes modulo 32. */
static unsigned count_of(const Op *op, uint64_t count) {
  return ptx_has(op->instr, M_clamp) ? MIN((uint32_t)count, 32) : (uint32_t)count % 32;
}

void eval_shf(const Op *op, const uint64_t *in, uint64_t *out) {
  const uint64_t both = in[1] << 32 | (uint32_t)in[0];
  out[0] =
      ptx_has(op->instr, M_l) ? both << count_of(op, in[2]) >> 32 : both >> count_of(op, in[2]);
}

void eval_szext(const Op *op, const uint64_t *in, uint64_t *out) {
  const unsigned bits = count_of(op, in[1]);
  out[0] = bits && ptx_is_signed(op->instr->types[0]) ? (uint64_t)sign_extend(in[0], bits)
                                                      : low_bits(in[0], bits);
}

void eval_bmsk(const Op *op, const uint64_t *in, uint64_t *out) {
  out[0] = low_bits(UINT64_MAX, count_of(op, in[1])) << count_of(op, in[0]);
}

void eval_bfe(const Op *op, const uint64_t *in, uint64_t *out) {
  const PtxType type = op->instr->types[0];
  const unsigned start = in[1] & 0xff, len = MIN(in[2] & 0xff, 64);
  const uint64_t shifted = (uint64_t)(integer_of(in[0], type) >> MIN(start, 64));
  out[0] =
      len && ptx_is_signed(type) ? (uint64_t)sign_extend(shifted, len) : low_bits(shifted, len);
}

void eval_bfi(const Op *op, const uint64_t *in, uint64_t *out) {
  const unsigned start = in[2] & 0xff;
  const uint64_t field = start < width_of(op) ? low_bits(UINT64_MAX, in[3] & 0xff) << start : 0;
  out[0] = (in[1] & ~field) | (in[0] << start % 64 & field);
}

void eval_popc(const Op *op, const uint64_t *in, uint64_t *out) {
  out[0] = (uint64_t)__builtin_popcountll(low_bits(in[0], width_of(op)));
}

static unsigned significant_bits(uint64_t value) {
  return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

void eval_clz(const Op *op, const uint64_t *in, uint64_t *out) {
  out[0] = width_of(op) - significant_bits(low_bits(in[0], width_of(op)));
}

void eval_bfind(const Op *op, const uint64_t *in, uint64_t *out) {
  const __int128 value = integer_of(in[0], op->instr->types[0]);
  const unsigned bits = significant_bits((uint64_t)(value < 0 ? ~value : value));
  out[0] = !bits ? UINT32_MAX : ptx_has(op->instr, M_shiftamt) ? width_of(op) - bits : bits - 1;
}

void eval_brev(const Op *op, const uint64_t *in, uint64_t *out) {
  out[0] = 0;
  for (unsigned i = 0; i < width_of(op); i++) out[0] = out[0] << 1 | (in[0] >> i & 1);
}

void eval_fns(const Op *op, const uint64_t *in, uint64_t *out) {
  (void)op;
  const int64_t offset = sign_extend(in[2], 32);
  int64_t left = offset ? llabs(offset) : 1;
  out[0] = UINT32_MAX;
  for (uint32_t at = (uint32_t)in[1]; at<32; at += offset> 0 ? 1 : -1u) {
    if ((in[0] >> at & 1) && !--left) out[0] = at;
    if (!left || !offset) break;
  }
}

void eval_prmt(const Op *op, const uint64_t *in, uint64_t *out) {
  static const struct {
    PtxModifier name;
    uint16_t selectors[4];
  } MODES[] = {
      {M_f4e, {0x3210, 0x4321, 0x5432, 0x6543}}, {M_b4e, {0x5670, 0x6701, 0x7012, 0x0123}},
      {M_rc8, {0x0000, 0x1111, 0x2222, 0x3333}}, {M_ecl, {0x3210, 0x3211, 0x3222, 0x3333}},
      {M_ecr, {0x0000, 0x1110, 0x2210, 0x3210}}, {M_rc16, {0x1010, 0x3232, 0x1010, 0x3232}}};
  uint64_t selector = in[2];
  for (size_t i = 0; i < COUNT_OF(MODES); i++)
    if (ptx_has(op->instr, MODES[i].name)) selector = MODES[i].selectors[in[2] % 4];
  const uint64_t both = in[1] << 32 | (uint32_t)in[0];
  out[0] = 0;
  for (unsigned i = 0; i < 4; i++, selector >>= 4) {
    const uint64_t byte = both >> (8 * (selector & 7)) & 0xff;
    out[0] |= (selector & 8 ? byte >> 7 ? 0xff : 0 : byte) << (8 * i);
  }
}

/* Only shared addresses differ from generic ones. */
void eval_cvta(const Op *op, const uint64_t *in, uint64_t *out) {
  const uint64_t window = op->instr->spaces[0] == SPACE_SHARED ? SLOT_ADDRESS(SLOT_SHARED) : 0;
  out[0] = ptx_has(op->instr, M_to) ? in[0] - window : in[0] + window;
}

/* Constant memory counts as global here. */
void eval_isspacep(const Op *op, const uint64_t *in, uint64_t *out) {
  const uint64_t slot = in[0] >> SLOT_SHIFT;
  const PtxSpace space = slot == SLOT_SHARED  ? SPACE_SHARED
                         : slot == SLOT_LOCAL ? SPACE_LOCAL
                         : slot == SLOT_PARAM ? SPACE_PARAM
                                              : SPACE_GLOBAL;
  out[0] = space == op->instr->spaces[0];
}
