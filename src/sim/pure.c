/* Runs the instructions that only compute: across the lanes at once, or one lane at a time. */
#include "sim/eval.h"

void exec_pure(Exec *x, const Op *op, uint32_t mask) {
  uint64_t in[MAX_PURE_OPERANDS] = {0}, out[MAX_PURE_OPERANDS] = {0};
  EACH_LANE (lane, mask) {
    for (unsigned i = 0; i < op->in_count; i++) in[i] = slot_get(x->banks, op->in[i], lane);
    op->eval(op, in, out);
    for (unsigned i = 0; i < op->out_count; i++) slot_set(x->banks, op->out[i], lane, out[i]);
  }
}

void exec_lanes(Exec *x, const Op *op, uint32_t mask) {
  const void *a = slot_in(x->banks, op->in[0]), *b = slot_in(x->banks, op->in[1]),
             *c = slot_in(x->banks, op->in[2]);
  void *out = slot_in(x->banks, op->out[0]);
  if (mask == x->frame->lanes) return op->kernel(out, a, b, c);

  _Alignas(32) union {
    uint32_t predicate;
    uint64_t lanes[WARP_LANES];
  } result;
  op->kernel(&result, a, b, c);
  if (op->out[0].bits == 1)
    *(uint32_t *)out = (*(uint32_t *)out & ~mask) | (result.predicate & mask);
  else
    (op->out[0].bits > 32 ? x->lanes->blend64 : x->lanes->blend32)(out, &result, mask);
}

void exec_division(Exec *x, const Op *op, uint32_t mask) {
  uint32_t by_zero = 0;
  EACH_LANE (lane, mask)
    by_zero |= (uint32_t)!extend(slot_get(x->banks, op->in[1], lane), op->instr->types[0]) << lane;
  if (by_zero)
    announce_mistake(
        x, &(Mistake){actor_of(x, op, by_zero),
                      {.cause = op->instr->op == OP_REM ? CAUSE_REMAINDER : CAUSE_QUOTIENT},
                      .is_refusal = false});
  (op->kernel ? exec_lanes : exec_pure)(x, op, mask);
}

/* Clocks advance only when they are read, so that a run repeats exactly. `constant` is the shift
 * that selects a clock's upper word. */
void exec_clock(Exec *x, const Op *op, uint32_t mask) {
  enum { TICKS_PER_READ = 100 };
  x->warp->clock += TICKS_PER_READ;
  EACH_LANE (lane, mask) slot_set(x->banks, op->out[0], lane, x->warp->clock >> op->constant);
}

/* Gives `constant`, plus `scale` times the start of the frame's local memory. */
void exec_frame_constant(Exec *x, const Op *op, uint32_t mask) {
  (void)mask;
  uint64_t *out = slot_in(x->banks, op->out[0]);
  for (int lane = 0; lane < WARP_LANES; lane++)
    out[lane] = op->constant + op->scale * x->frame->local_start;
}

void exec_nothing(Exec *x, const Op *op, uint32_t mask) { (void)x, (void)op, (void)mask; }
