/* The handlers of what only computes. Most stages need none, since they run in chains. */
#include "sim/state.h"

void exec_stages(Exec *x, const Op *op, uint32_t mask) {
  for (const Op *end = op + op->length; op < end; op++) {
    const Slot out = op->stage.out;
    const bool blends = op->keeps_idle_lanes && x->frame->lanes & ~mask;
    Stage stage = op->stage;
    if (blends) stage.out = SPARE_RESULT(out.bits);
    stage_run(stage, x->banks);
    if (blends) x->lanes->blend(slot_in(x->banks, out), x->spare, out.bits, mask);
  }
}

/* Comes before a division of integers. `constant` is the finding's cause. */
void exec_check_divisor(Exec *x, const Op *op, uint32_t mask) {
  mask &= x->lanes->holding(slot_in(x->banks, op->in[0]), op->in[0].bits, 0);
  if (mask)
    announce_mistake(
        x, &(Mistake){
               actor_of(x, op, mask), {.cause = (FindingCause)op->constant}, .is_refusal = false});
}

/* Clocks advance only when they are read, so that a run repeats exactly. One that only times
 * naps stands still while a hang is being proved. `constant` is the shift
 * that selects a clock's upper word. */
void exec_clock(Exec *x, const Op *op, uint32_t mask) {
  enum { TICKS_PER_READ = 100 };
  if (x->run->kernel->heeds_clock || !x->block->doubt.is_on) x->warp->clock += TICKS_PER_READ;
  slot_fill(x, x->banks, op->out[0], x->warp->clock >> op->constant, mask);
}

/* Gives `constant`, plus `scale` times the start of the frame's local memory. With a scale of 1 that is
 * an address. */
void exec_frame_constant(Exec *x, const Op *op, uint32_t mask) {
  (void)mask;
  const uint64_t base = op->scale == 1 ? frame_stack_address(x->frame) : 0;
  lanes_fill(slot_in(x->banks, op->out[0]), 64,
             base + op->constant + op->scale * x->frame->local_start);
}

void exec_nothing(Exec *x, const Op *op, uint32_t mask) { (void)x, (void)op, (void)mask; }
