/* Takes work out of a warp's way.
 *
 * What depends only on the launch, the block or the thread's place in its block is computed once for
 * each of those, into that bank. An address that is an array plus a scaled index is left as those two.
 * Every instruction still has an op, so that steps are counted as written. */
#include <assert.h>

#include "sim/lowering.h"

/* Hoisted work is done whether or not the kernel gets there, so there must not be too much. */
static const size_t MOST_STAGES[BANK_COUNT] = {
    [BANK_LAUNCH] = 256, [BANK_WARP] = 256, [BANK_BLOCK] = 32};
enum { MAX_FOLD_DISTANCE = 64 };

/* The bank that has room for a value made from these, and changes as seldom as they all do. */
static int bank_for(const Lowering *l, const Slot *in, size_t count) {
  int bank = BANK_LAUNCH;
  for (size_t i = 0; i < count; i++) {
    if (in[i].bank == BANK_LITERAL || in[i].bank == BANK_LAUNCH || in[i].bank == bank) continue;
    if (bank != BANK_LAUNCH || in[i].bank == BANK_FRAME) return BANK_FRAME;
    bank = in[i].bank;
  }
  return l->kernel->hoisted[bank].count < MOST_STAGES[bank] ? bank : BANK_FRAME;
}

bool hoist_instruction(Lowering *l, const PtxInstr *instr, const Slot *in, size_t in_count) {
  const PtxOperand *destination = &instr->operands[0];
  const int bank = bank_for(l, in, in_count);
  if (bank == BANK_FRAME || l->module->build.is_unoptimised ||
      !operands_is_free(l, instr, destination) || ptx_has(instr, M_cc) ||
      l->source->registers.items[destination->id] == T_B128)
    return false;
  const unsigned bits = MAX(ptx_bits(l->source->registers.items[destination->id]), 1);
  Slot out = {.bank = (uint8_t)bank, .bits = (uint8_t)bits};
  out.offset_bytes = (uint32_t)l->kernel->bank_bytes[bank];
  Recipe recipe = {instr, in, &out, in_count, 1, &l->literals, .stage_count = 0};
  emit_plan(l, &recipe);
  for (size_t i = 0; i < recipe.stage_count; i++)
    VEC_PUSH(l->kernel->hoisted[bank], recipe.stages[i]);
  l->registers[destination->id] = operands_bank_slot(l, bank, bits);
  VEC_PUSH(l->ops, operands_make_op(l, exec_nothing, NULL, 0, NULL, 0));
  return true;
}

/* Shapes */

static Stage shape_stage(const Lowering *l, Slot shape, Slot base) {
  return (Stage){
      l->kernel->lanes->shapes[base.bits > 32], shape, {base, base, base}, ROUND_NEAREST};
}

void hoist_choose_shapes(Lowering *l) {
  enum { USES_WORTH_A_SHAPE = 3 };
  int *uses = mem_alloc(l->source->registers.count, sizeof *uses);
  VEC_EACH (instr, l->source->instrs) {
    const PtxOperand *address = ptx_does(instr, DOES_MOVE) ? ptx_address(instr, 0) : NULL;
    if (!address || address->kind != OPERAND_REGISTER) continue;
    const int *block_of = l->flow->block_of, id = address->id;
    const int loop = l->flow->blocks.items[block_of[instr - l->source->instrs.items]].loop;
    const bool is_repeated = loop >= 0 && l->intents.data.definitions[id] == 1 &&
                             !ptx_in_loop(l->flow, block_of[l->intents.data.definers[id]], loop);
    uses[id] += is_repeated ? USES_WORTH_A_SHAPE : 1;
    if (uses[id] >= USES_WORTH_A_SHAPE && !l->shapes[id].bits)
      l->shapes[id] = operands_new_slot(l, 64);
  }
  free(uses);
}

/* It describes all lanes, so it is made whole whichever of them the instruction wrote. */
void hoist_update_shapes(Lowering *l, const PtxInstr *instr) {
  const PtxOperand *destination = ptx_destination(instr);
  for (int i = 0; destination && i < ptx_item_count(destination); i++) {
    const PtxOperand *item = ptx_item(destination, i);
    if (item->kind != OPERAND_REGISTER || !l->shapes[item->id].bits) continue;
    const Slot base = operands_register(l, item->id);
    if (base.bank != BANK_FRAME) continue;
    VEC_PUSH(l->ops, (Op){.run = exec_stages,
                          .length = 1,
                          .mark = -1,
                          .line = VEC_LAST(l->ops).line,
                          .stage = shape_stage(l, l->shapes[item->id], base)});
  }
}

static Slot hoisted_shape(Lowering *l, Slot base) {
  const uint64_t key = (uint64_t)base.bank << 32 | base.offset_bytes;
  const int known = map_get(&l->hoisted_shapes, (Span){0}, key), bank = bank_for(l, &base, 1);
  if (known >= 0) return (Slot){(uint32_t)known, MAX(base.bank, BANK_LAUNCH), 64, false};
  if (bank == BANK_FRAME) return (Slot){0};
  const Slot shape = operands_bank_slot(l, bank, 64);
  VEC_PUSH(l->kernel->hoisted[bank], shape_stage(l, shape, base));
  map_set(&l->hoisted_shapes, (Span){0}, key, (int)shape.offset_bytes);
  return shape;
}

/* Indices */

/* The one instruction that writes a register, if it comes shortly before `user` in the same block. */
static const PtxInstr *definer_of(const Lowering *l, const PtxOperand *operand,
                                  const PtxInstr *user) {
  if (operand->kind != OPERAND_REGISTER || l->intents.data.definitions[operand->id] != 1)
    return NULL;
  const int at = l->intents.data.definers[operand->id],
            used_at = (int)(user - l->source->instrs.items);
  const PtxInstr *definer = &l->source->instrs.items[at];
  const bool is_near = at < used_at && used_at - at <= MAX_FOLD_DISTANCE &&
                       l->flow->block_of[at] == l->flow->block_of[used_at];
  return is_near && !ptx_is_predicated(definer) && definer->operands[0].kind == OPERAND_REGISTER
             ? definer
             : NULL;
}

static bool is_written_between(const PtxInstr *from, const PtxInstr *to, int id) {
  for (; from < to; from++) {
    const PtxOperand *destination = ptx_destination(from);
    for (int i = 0; destination && i < ptx_item_count(destination); i++)
      if (ptx_item(destination, i)->kind == OPERAND_REGISTER && ptx_item(destination, i)->id == id)
        return true;
  }
  return false;
}

static bool is_word(PtxType type) { return type == T_S32 || type == T_U32; }

/* Sets the index and its scale, if `offset` is a 32-bit register times a literal when `user` runs. */
static bool find_index(Lowering *l, const PtxOperand *offset, const PtxInstr *user,
                       Address *address) {
  enum { MAX_SHIFT = 16 };
  const PtxInstr *instr = definer_of(l, offset, user);
  const PtxOperand *factor = instr && instr->operand_count == 3 ? &instr->operands[2] : NULL;
  const uint64_t value =
      factor && factor->kind == OPERAND_INTEGER ? (uint64_t)factor->value : UINT64_MAX;
  address->scale = 1;
  if (instr && instr->op == OP_SHL && instr->types[0] == T_B64 && value <= MAX_SHIFT) {
    address->scale <<= value;
    instr = definer_of(l, &instr->operands[1], instr);
    if (instr && instr->op != OP_CVT) return false;
  }
  if (!instr) return false;
  const bool widens = instr->op == OP_CVT && !ptx_has(instr, M_sat) && !ptx_has(instr, M_pack) &&
                      (instr->types[0] == T_S64 || instr->types[0] == T_U64);
  const bool scales =
      instr->op == OP_MUL && ptx_has(instr, M_wide) && value && value <= 1 << MAX_SHIFT;
  if (!widens && !scales) return false;
  assert(instr->operands);
  const PtxOperand *index = &instr->operands[1];
  const PtxType type = instr->types[widens];
  if (!is_word(type) || index->kind != OPERAND_REGISTER ||
      operands_register(l, index->id).bits != 32 || is_written_between(instr, user, index->id))
    return false;
  if (scales) address->scale = (uint32_t)value;
  address->index = operands_register(l, index->id);
  address->is_index_signed = type == T_S32;
  address->least_scaled_index = type == T_S32 ? (int64_t)INT32_MIN * address->scale : 0;
  address->scaled_index_span = (uint64_t)UINT32_MAX * address->scale;
  return true;
}

void hoist_address(Lowering *l, const PtxInstr *instr, Address *address) {
  const PtxOperand *operand = ptx_address(instr, 0);
  if (address->base.bank != BANK_FRAME)
    address->shape = hoisted_shape(l, address->base);
  else if (operand->kind == OPERAND_REGISTER)
    address->shape = l->shapes[operand->id];
  const PtxInstr *sum = definer_of(l, operand, instr);
  if (address->shape.bits || !sum || sum->op != OP_ADD || ptx_is_float(sum->types[0]) ||
      ptx_bits(sum->types[0]) != 64 || address->base.bits != 64)
    return;
  for (int side = 1; side <= 2; side++) {
    const PtxOperand *start = &sum->operands[side];
    const Slot base = start->kind == OPERAND_REGISTER ? l->registers[start->id] : (Slot){0};
    const bool is_uniform = base.bits == 64 && base.bank != BANK_FRAME && base.bank != BANK_WARP;
    if (!is_uniform || !find_index(l, &sum->operands[3 - side], instr, address)) continue;
    address->base = base;
    return;
  }
}
