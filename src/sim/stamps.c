/* Notes when each register that holds a variable of the source was last written. The compiler moves a variable
 * from register to register, so its value is in the one that was written last. */
#include "sim/lowering.h"

/* These have the place of their stamps in the frame as `constant`. */

static void exec_clear_stamps(Exec *x, const Op *op, uint32_t mask) {
  (void)mask;
  memset(x->frame->registers + op->constant, 0, op->scale);
}

static void exec_stamp(Exec *x, const Op *op, uint32_t mask) {
  uint32_t *stamps = (uint32_t *)(x->frame->registers + op->constant);
  const uint32_t now = ++x->warp->stamp;
  for (unsigned lane = 0; lane < WARP_LANES; lane++)
    stamps[lane] = mask >> lane & 1 ? now : stamps[lane];
}

void stamps_begin(Lowering *l) {
  const bool *const *named = l->module->build.named_registers;
  if (!named) return;
  SimFunction *function = l->function;
  const size_t start = function->frame_bytes, count = l->source->registers.count;
  function->stamps = arena_alloc(&l->kernel->arena, count * sizeof(Slot));
  for (size_t id = 0; named[function->id] && id < count; id++)
    if (named[function->id][id]) function->stamps[id] = operands_new_slot(l, 32);
  VEC_PUSH(l->prologue, operands_make_op(l, exec_clear_stamps, NULL, 0, NULL, 0));
  VEC_LAST(l->prologue).constant = start,
  VEC_LAST(l->prologue).scale = function->frame_bytes - start;
}

void stamps_emit(Lowering *l, const PtxInstr *instr) {
  const PtxOperand *results = l->function->stamps ? ptx_destination(instr) : NULL;
  for (int i = 0; results && i < ptx_item_count(results); i++) {
    const PtxOperand *result = ptx_item(results, i);
    if (result->kind != OPERAND_REGISTER || !l->function->stamps[result->id].bits) continue;
    VEC_PUSH(l->ops, operands_make_op(l, exec_stamp, NULL, 0, NULL, 0));
    VEC_LAST(l->ops).constant = l->function->stamps[result->id].offset_bytes;
  }
}
