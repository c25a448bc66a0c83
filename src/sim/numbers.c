/* A NaN, an infinity or a wrapped integer is a mistake only if it counts for something: guards select
 * other values, and hashes wrap. So each is scarred where it arises, and followed until it reaches a store,
 * a branch or an address. */
#include <math.h>

#include "sim/access.h"
#include "sim/scars.h"

/* Floats */

static double float_of(PtxType type, uint64_t bits, unsigned part) {
  switch (type) {
    case T_F64: return f64_of(bits);
    case T_F16:
    case T_F16X2: return float_decode((uint16_t)(bits >> 16 * part), FORMAT_F16);
    case T_BF16:
    case T_BF16X2: return f32_of((uint32_t)(bits >> 16 * part) << 16);
    case T_E4M3:
    case T_E4M3X2: return float_decode((uint8_t)(bits >> 8 * part), FORMAT_E4M3);
    case T_E5M2:
    case T_E5M2X2: return float_decode((uint8_t)(bits >> 8 * part), FORMAT_E5M2);
    default: return f32_of(bits >> 32 * part);
  }
}

static double value_of(PtxType type, uint64_t bits, unsigned part) {
  if (ptx_is_float(type)) return float_of(type, bits, MIN(part, ptx_parts(type) - 1));
  return ptx_is_signed(type) ? (double)sign_extend(bits, ptx_bits(type)) : (double)bits;
}

static bool has_nan(PtxType type, uint64_t bits) {
  return ptx_is_float(type) && (isnan(value_of(type, bits, 0)) || isnan(value_of(type, bits, 1)));
}

/* Its type has been lost on the way. */
static bool may_hold_nan(uint64_t bits) {
  return has_nan(T_F64, bits) || has_nan(T_F32X2, bits) || has_nan(T_F16X2, bits) ||
         has_nan(T_F16X2, bits >> 32) || has_nan(T_E4M3X2, bits);
}

static uint32_t lanes_not_finite(const Exec *x, Slot slot, PtxType type, uint32_t mask) {
  uint32_t lanes = 0;
  const uint32_t *words = slot_in(x->banks, slot), exponent = 0x7f800000;
  if (type == T_F32 && slot.bits == 32) {
    for (unsigned lane = 0; lane < WARP_LANES; lane++)
      lanes |= (uint32_t)((words[lane] & exponent) == exponent) << lane;
    return lanes & mask;
  }
  EACH_LANE (lane, mask) {
    const uint64_t bits = slot_get(x->banks, slot, lane);
    lanes |= (uint32_t)!isfinite(0 * value_of(type, bits, 0) + 0 * value_of(type, bits, 1)) << lane;
  }
  return lanes;
}

static Scar new_scar(const Exec *x, const Actor *actor, unsigned lane, const char *operation) {
  return (Scar){
      .thread = x->warp->index * WARP_LANES + lane, .place = actor->place, .operation = operation};
}

/* Sets the scar's kind, if its operands and its result make one. */
static bool is_born(Scar *scar, bool is_narrow) {
  bool are_numbers = true, are_finite = true;
  for (int i = 0; i < scar->number.count; i++) {
    are_numbers &= !isnan(scar->number.operands[i]);
    are_finite &= isfinite(scar->number.operands[i]);
  }
  scar->kind = isnan(scar->number.result) ? SCAR_NAN : SCAR_INFINITY;
  return scar->kind == SCAR_NAN ? are_numbers
                                : is_narrow && are_finite && isinf(scar->number.result);
}

/* An instruction's first operands, as they were before it. */
typedef struct {
  Lanes values[MAX_SHOWN_OPERANDS];
  unsigned count;
} Inputs;

static uint64_t input(const Op *op, const Inputs *in, unsigned i, unsigned lane) {
  return lanes_get(&in->values[i], op->in[i].bits, lane) ^ op->in[i].negated;
}

static bool bear_float(const Exec *x, const Op *op, const Inputs *in, unsigned lane, Scar *out) {
  const PtxType type = op->instr->types[0], from = op->instr->types[op->instr->op == OP_CVT];
  const Actor actor = actor_of(x, op, 0);
  const bool packs = op->instr->op == OP_CVT && in->count == 2;
  for (unsigned part = 0; part < ptx_parts(type); part++) {
    *out = new_scar(x, &actor, lane, ptx_op_info[op->instr->op].name);
    out->number.type = type;
    out->number.result = float_of(type, slot_get(x->banks, op->out[0], lane), part);
    for (unsigned i = 0; i < in->count; i++)
      if (!packs || i != part)
        out->number.operands[out->number.count++] = value_of(from, input(op, in, i, lane), part);
    if (is_born(out, ptx_part_bits(type) <= 16)) return true;
  }
  return false;
}

/* Integers */

bool numbers_may_wrap(const PtxInstr *instr) {
  const Opcode op = instr->op;
  return (op == OP_ADD || op == OP_SUB || op == OP_SHL || ptx_has(instr, M_lo)) &&
         (op == OP_ADD || op == OP_SUB || op == OP_SHL || op == OP_MUL || op == OP_MAD) &&
         TYPE_BIT(instr->types[0]) & TY_INT32 && !ptx_has(instr, M_cc) && !ptx_has(instr, M_sat);
}

static __int128 exactly(Opcode op, const __int128 in[MAX_SHOWN_OPERANDS]) {
  switch (op) {
    case OP_ADD: return in[0] + in[1];
    case OP_SUB: return in[0] - in[1];
    case OP_SHL: return in[0] * ((int64_t)1 << (in[1] & 31));
    default: return in[0] * in[1] + in[2];
  }
}

static uint32_t lanes_wrapping(const Op *op, const Inputs *in, uint32_t mask) {
  const Opcode what = op->instr->op;
  uint32_t lanes = 0;
  for (unsigned lane = 0; lane < WARP_LANES; lane++) {
    const int64_t a = (int32_t)in->values[0].narrow[lane], b = (int32_t)in->values[1].narrow[lane];
    const int64_t c = what == OP_MAD ? (int32_t)in->values[2].narrow[lane] : 0;
    const int64_t exact = what == OP_ADD   ? a + b
                          : what == OP_SUB ? a - b
                          : what == OP_SHL ? a * ((int64_t)1 << (b & 31))
                                           : a * b + c;
    lanes |= (uint32_t)(exact != (int32_t)exact) << lane;
  }
  return lanes & mask;
}

/* Works out the true result, from the true operands. Returns whether it differs from the one given.
 * PTX does not say whether a sum is signed, so both readings are kept. */
static bool follow_wrap(const Exec *x, const Op *op, const Inputs *in, unsigned lane, Scar *scar) {
  __int128 operands[2][MAX_SHOWN_OPERANDS] = {{0}};
  for (unsigned i = 0; i < in->count; i++) {
    const Scar *earlier = scars_get(x->frame, op->in[i], lane);
    const uint32_t bits = (uint32_t)input(op, in, i, lane);
    const bool is_exact = earlier && earlier->kind == SCAR_WRAPPED;
    operands[0][i] = is_exact ? earlier->exact[0] : (int32_t)bits;
    operands[1][i] = is_exact                         ? earlier->exact[1]
                     : op->in[i].bank == BANK_LITERAL ? (int64_t)(int32_t)bits
                                                      : (int64_t)bits;
  }
  for (int reading = 0; reading < 2; reading++) {
    const __int128 exact = exactly(op->instr->op, operands[reading]), limit = INT64_MAX / 2;
    scar->exact[reading] = MAX(MIN(exact, limit), -limit);
  }
  return scar->exact[0] != (int32_t)scar->exact[0];
}

static bool bear_wrap(const Exec *x, const Op *op, const Inputs *in, unsigned lane, Scar *out) {
  enum { LEAST_SEED = 1 << 28 };
  const Opcode what = op->instr->op;
  const Actor actor = actor_of(x, op, 0);
  *out = new_scar(x, &actor, lane, ptx_op_info[what].name);
  out->kind = SCAR_WRAPPED;
  out->is_product = what == OP_MUL || what == OP_MAD;
  for (unsigned i = 0; i < in->count; i++) {
    const uint32_t bits = (uint32_t)input(op, in, i, lane);
    out->number.operands[out->number.count++] = (int32_t)bits;
    out->is_product &= !(bits & 1 && bits >= LEAST_SEED);
  }
  return op->line && follow_wrap(x, op, in, lane, out);
}

/* Whether a wrapped value is wrong as an operand of that type. */
static bool is_misread(Scar *scar, PtxType type, uint64_t bits) {
  const int64_t seen = ptx_is_signed(type) ? (int64_t)(int32_t)bits : (int64_t)(uint32_t)bits;
  scar->kind = SCAR_WIDENED;
  scar->number.type = type;
  scar->number.result = (double)seen;
  return seen != scar->exact[0] && (ptx_is_signed(type) || seen != scar->exact[1]);
}

/* Following */

/* What takes only some bits of a wrapped value makes a hash or a ring of it; but no hash is widened
 * as a signed number. */
static bool passes_integer(const Exec *x, const Op *op, const Inputs *in, unsigned i, unsigned lane,
                           Scar *scar) {
  const PtxInstr *instr = op->instr;
  const bool converts = instr->op == OP_CVT && !ptx_is_float(instr->types[0]);
  if (scar->kind == SCAR_WIDENED && ptx_is_signed(scar->number.type) &&
      (converts || instr->op == OP_SHR))
    return true;
  if (scar->kind == SCAR_WIDENED)
    return (converts && ptx_bits(instr->types[0]) == 64) || instr->op == OP_ADD ||
           instr->op == OP_SUB || instr->op == OP_MUL || instr->op == OP_MAD ||
           instr->op == OP_SHL || instr->op == OP_DIV || instr->op == OP_CVTA;
  if (numbers_may_wrap(instr)) return follow_wrap(x, op, in, lane, scar);
  const bool widens = (converts && ptx_bits(instr->types[0]) == 64) || ptx_has(instr, M_wide) ||
                      (instr->op == OP_DIV && scar->is_product);
  return widens && is_misread(scar, instr->types[converts], input(op, in, i, lane));
}

static bool passes_float(const Exec *x, const Op *op, const Inputs *in, unsigned i, unsigned lane,
                         Scar *scar) {
  const PtxInstr *instr = op->instr;
  const uint64_t result = slot_get(x->banks, op->out[0], lane);
  const bool compares = instr->op == OP_SETP || instr->op == OP_SET;
  if (op->numbers == NUMBER_GUARD) return false;
  if (instr->op == OP_MIN || instr->op == OP_MAX) return result == input(op, in, i, lane);
  if (scar->kind != SCAR_NAN) return true;
  if (compares ||
      (instr->op == OP_CVT && ptx_is_float(instr->types[1]) && !ptx_is_float(instr->types[0]))) {
    scar->kind = SCAR_FROM_NAN;
    return has_nan(instr->types[instr->op != OP_SETP], input(op, in, i, lane));
  }
  return !ptx_is_float(instr->types[0]) || has_nan(instr->types[0], result);
}

/* Whether operand `i` hands its scar to the result. Lowering makes moves that have no text. */
static bool passes(const Exec *x, const Op *op, const Inputs *in, unsigned i, unsigned lane,
                   Scar *scar) {
  const PtxInstr *instr = op->instr;
  if (instr->op == OP_SELP)
    return i == 2 ? !ptx_is_float(instr->types[0]) && ptx_bits(instr->types[0]) > 16
                  : i != input(op, in, 2, lane);
  if (instr->op == OP_MOV || !instr->text.len) return true;
  return (scar->kind >= SCAR_WRAPPED ? passes_integer : passes_float)(x, op, in, i, lane, scar);
}

static void compute(Exec *x, const Op *op, uint32_t mask) {
  Inputs in;
  uint32_t lanes = 0;
  in.count = MIN(op->in_count, MAX_SHOWN_OPERANDS);
  for (unsigned i = 0; i < in.count; i++) {
    memcpy(&in.values[i], slot_in(x->banks, op->in[i]),
           MAX(lane_bits(op->in[i].bits), 1) * WARP_LANES / 8);
    lanes |= scars_lanes(x->frame, op->in[i]) & mask;
  }
  op->run(x, op, mask);
  const uint32_t suspects =
      op->numbers == NUMBER_FLOAT ? lanes_not_finite(x, op->out[0], op->instr->types[0], mask)
      : op->numbers == NUMBER_INDEX && in.count > 1u + (op->instr->op == OP_MAD)
          ? lanes_wrapping(op, &in, mask)
          : 0;
  EACH_LANE (lane, lanes |= suspects) {
    Scar scar;
    bool has_scar = false;
    for (unsigned i = 0; i < in.count && !has_scar; i++) {
      const Scar *earlier = scars_get(x->frame, op->in[i], lane);
      if (earlier) scar = *earlier, has_scar = passes(x, op, &in, i, lane, &scar);
    }
    if (!has_scar && suspects >> lane & 1)
      has_scar = (op->numbers == NUMBER_FLOAT ? bear_float : bear_wrap)(x, op, &in, lane, &scar);
    for (unsigned k = 0; k < op->out_count; k++)
      scars_set(x->frame, op->out[k], lane, has_scar ? &scar : NULL);
  }
  for (unsigned k = 0; k < op->out_count; k++) scars_clear(x->frame, op->out[k], mask & ~lanes);
}

/* Any lane's operands may go into any result, so one scar or one odd operand speaks for all. */
static void multiply_matrices(Exec *x, const Op *op, uint32_t mask) {
  const PtxInstr *instr = op->instr;
  const PtxType sum = instr->types[0] == T_F16 ? T_F16X2 : instr->types[0];
  const PtxType factor = instr->types[1] == T_BF16                      ? T_BF16X2
                         : instr->types[1] == T_F16 || !instr->types[2] ? T_F16X2
                                                                        : instr->types[1];
  const Actor actor = actor_of(x, op, 0);
  Scar scar = new_scar(x, &actor, 0, "mma");
  bool is_handed_on = false, has_nans = false, has_infinities = false;
  const unsigned count = op->in_count - (instr->op == OP_MMA_SPARSE ? 2u : 0);
  for (unsigned i = 0; i < count; i++) {
    const uint32_t scarred = scars_lanes(x->frame, op->in[i]);
    const PtxType type = i + op->out_count < count ? factor : sum;
    if (scarred) scar = *scars_get(x->frame, op->in[i], first_lane(scarred)), is_handed_on = true;
    EACH_LANE (lane, lanes_not_finite(x, op->in[i], type, mask))
      *(has_nan(type, slot_get(x->banks, op->in[i], lane)) ? &has_nans : &has_infinities) = true;
  }
  op->run(x, op, mask);
  for (unsigned k = 0; k < op->out_count; k++) {
    scars_clear(x->frame, op->out[k], mask);
    EACH_LANE (lane, lanes_not_finite(x, op->out[k], sum, mask)) {
      const bool is_nan = has_nan(sum, slot_get(x->banks, op->out[k], lane));
      if (!is_handed_on) {
        scar.kind = is_nan ? SCAR_NAN : SCAR_INFINITY;
        scar.thread = x->warp->index * WARP_LANES + lane;
        scar.number.type = instr->types[0], scar.number.result = is_nan ? NAN : INFINITY;
      }
      if (is_handed_on || (!has_nans && (is_nan || (sum == T_F16X2 && !has_infinities))))
        scars_set(x->frame, op->out[k], lane, &scar);
    }
  }
}

void numbers_return(Exec *x, const Frame *frame, uint32_t mask) {
  const SimFunction *function = frame->function;
  const Op *call = frame->call;
  Frame *caller = frame->parent;
  const Actor actor = actor_in(x->block, x->warp, caller, call, mask);
  uint8_t *banks[BANK_COUNT] = {[BANK_FRAME] = caller->registers};
  EACH_LANE (lane, call->out_count ? mask : 0) {
    Scar scar = new_scar(x, &actor, lane, function->maths_name);
    const Scar *earlier = NULL;
    for (int i = 0; i < MAX_SHOWN_OPERANDS && function->maths_params[i] && 2 * i < call->in_count;
         i++) {
      const Slot slot = call->in[(size_t)2 * i];
      scar.number.operands[scar.number.count++] =
          float_of(function->maths_params[i], slot_get(banks, slot, lane), 0);
      if (!earlier) earlier = scars_get(caller, slot, lane);
    }
    /* The third argument of a conversion to 8 bits is its format. */
    const bool narrows = function->maths_result == T_E5M2;
    scar.number.type =
        narrows && !(uint32_t)slot_get(banks, call->in[4], lane) ? T_E4M3 : function->maths_result;
    scar.number.result = float_of(scar.number.type, slot_get(banks, call->out[0], lane), 0);
    if (earlier && earlier->kind == SCAR_NAN && !isnan(scar.number.result)) earlier = NULL;
    scars_set(caller, call->out[0], lane,
              earlier                   ? earlier
              : is_born(&scar, narrows) ? &scar
                                        : NULL);
  }
}

/* Using */

static void report(Exec *x, const Op *op, const Scar *scar) {
  const WatchedLaunch *launch = &x->run->watched;
  Finding finding = {.cause = scar->kind <= SCAR_FROM_NAN   ? CAUSE_NAN
                              : scar->kind == SCAR_INFINITY ? CAUSE_INFINITY
                                                            : CAUSE_WRAP,
                     .text = scar->operation,
                     .via = launch->lines[line_in(x->frame, op)],
                     .number = scar->number};
  const Actor actor = {x->block->number,
                       scar->thread / WARP_LANES,
                       1u << scar->thread % WARP_LANES,
                       launch->places[scar->place].line,
                       scar->place,
                       NULL};
  announce_mistake(x, &(Mistake){actor, finding, .is_refusal = false});
}

static void use_as_test(Exec *x, const Op *op, Slot slot, uint32_t mask) {
  EACH_LANE (lane, op->line && op->numbers != NUMBER_GUARD ? mask & scars_lanes(x->frame, slot) : 0)
    if (scars_get(x->frame, slot, lane)->kind < SCAR_WRAPPED)
      report(x, op, scars_get(x->frame, slot, lane));
}

static void use_as_address(Exec *x, const Op *op, Slot slot, uint32_t mask) {
  EACH_LANE (lane, mask & scars_lanes(x->frame, slot))
    if (scars_get(x->frame, slot, lane)->kind != SCAR_WRAPPED)
      report(x, op, scars_get(x->frame, slot, lane));
}

static bool counts_when_stored(const Scar *scar, uint64_t bits) {
  return scar->kind == SCAR_NAN       ? may_hold_nan(bits)
         : scar->kind == SCAR_WIDENED ? scar->is_product || ptx_is_signed(scar->number.type)
                                      : scar->kind != SCAR_WRAPPED;
}

/* Unoptimised code keeps variables in the stack, so scars go through it. */
static void move(Exec *x, const Op *op, uint32_t mask) {
  const bool loads = op->site.kind == ACCESS_READ;
  Pointers pointers;
  access_pointers(x, op->addresses, &pointers);
  op->run(x, op, mask);
  for (unsigned k = 0; k < op->out_count; k++) scars_clear(x->frame, op->out[k], mask);
  for (unsigned i = 0; i < (loads ? op->out_count : op->in_count); i++) {
    const Slot slot = loads ? op->out[i] : op->in[i];
    EACH_LANE (lane, x->warp->stack_scars ? mask : mask & scars_lanes(x->frame, slot)) {
      const uint64_t address = pointers.addresses[lane] + (uint64_t)i * op->part_bytes;
      const uint64_t value =
          low_bits(slot_get(x->banks, slot, lane), op->part_bytes ? 8u * op->part_bytes : 64);
      const Scar *scar = scars_get(x->frame, slot, lane);
      if (address >> SLOT_SHIFT != SLOT_LOCAL) {
        if (scar && counts_when_stored(scar, value)) report(x, op, scar);
      } else if (loads) {
        scars_set(x->frame, slot, lane, scars_load(x->warp, lane, address, value));
      } else {
        scars_store(x->warp, lane, address, value, scar);
      }
    }
  }
}

void numbers_run(Exec *x, const Op *op, uint32_t mask) {
  Frame *frame = x->frame;
  if (frame->scars && op->run != exec_echo) use_as_test(x, op, op->predicate, x->mask);
  if (!mask) return;
  if (op->run == exec_stages && op->instr && op->out_count && (op->numbers || frame->scars))
    return compute(x, op, mask);
  if (op->numbers == NUMBER_FLOAT && op->instr) return multiply_matrices(x, op, mask);
  if (!frame->scars && !x->warp->stack_scars) return op->run(x, op, mask);
  for (int i = 0; op->run != exec_echo && i < op->address_count; i++)
    use_as_address(x, op, op->addresses[i].base, mask);
  if (op->run != exec_echo && op->address_count == 1) return move(x, op, mask);
  /* A shuffle and a call set their results' scars themselves. */
  const bool is_shuffle = op->instr && op->instr->op == OP_SHFL;
  if (op->instr && op->instr->op == OP_VOTE) use_as_test(x, op, op->in[0], mask);
  for (unsigned k = is_shuffle; k < op->out_count; k++) scars_clear(frame, op->out[k], mask);
  op->run(x, op, mask);
}
