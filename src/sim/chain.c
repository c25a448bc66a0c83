/* Strings the stages of neighbouring instructions into chains, which run with no interpreter between
 * them. */
#include "sim/state.h"

/* A compiler that does not turn a kernel's last call into a jump needs this much stack. */
enum { MAX_CHAIN_OPS = 128 };

static bool can_chain(const Op *first) {
  bool can = (first->stage.kernel || first->run == exec_nothing) && !first->predicate.bits;
  for (const Op *op = first; op < first + first->length; op++) can &= !op->stage.rounding;
  return can;
}

/* Where idle lanes must keep their values, the result is made aside and then selected. */
static Stage *add_masked(const LaneSet *lanes, const Op *op, Stage *next) {
  const Slot out = op->stage.out;
  *next = op->stage;
  if (!op->keeps_idle_lanes) return next + 1;
  const unsigned size = lane_bits(out.bits) / 32;
  const bool is_copy = op->stage.kernel == lanes->copies[size];
  const Slot value = is_copy ? op->stage.in[0] : SPARE_RESULT(out.bits);
  if (!is_copy) next++->out = value;
  *next = (Stage){lanes->selects[size], out, {value, out, SPARE_MASK}, ROUND_NEAREST};
  return next + 1;
}

static void make_chains(SimKernel *kernel, Op *first, size_t length) {
  size_t kept = 0;
  for (size_t i = 0; i < length; i++) kept += first[i].keeps_idle_lanes;
  Stage *whole = arena_alloc(&kernel->arena, (length + 1) * sizeof *whole);
  Stage *masked = kept ? arena_alloc(&kernel->arena, (length + kept + 1) * sizeof *masked) : whole;
  for (Op *op = first; op < first + length; op++) {
    op->chains[false] = whole;
    op->chains[true] = masked;
    op->chain_length = (uint8_t)(first + length - op);
    if (!op->stage.kernel) continue;
    *whole++ = op->stage;
    masked = add_masked(kernel->lanes, op, masked);
  }
  whole->kernel = masked->kernel = stage_stop;
}

void chain_ops(SimKernel *kernel, Op *ops, size_t count, const bool *starts_block) {
  for (size_t at = 0, end; at < count; at = MAX(end, at + ops[at].length)) {
    end = at;
    while (end < count && can_chain(&ops[end]) && (end == at || !starts_block[end]) &&
           end - at < MAX_CHAIN_OPS)
      end += ops[end].length;
    if (end > at) make_chains(kernel, ops + at, end - at);
  }
}
