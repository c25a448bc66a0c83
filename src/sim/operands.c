#include "base/floats.h"
#include "sim/lowering.h"

static size_t bytes_for(unsigned bits) {
  return (size_t)UNIT_BYTES * (bits > 64 ? 4 : bits > 32 ? 2 : 1);
}

static int add_array(Lowering *l, SimArray array) {
  array.index = (int)l->kernel->arrays.count;
  VEC_PUSH(l->kernel->arrays, array);
  VEC_PUSH(l->kernel->is_stored, false);
  return array.index;
}

static ArrayLabel label_of(Lowering *l, const PtxVariable *variable) {
  Text name = {0};
  ptx_source_name(variable->name, &name);
  const ArrayLabel label = {.name = arena_string(&l->kernel->arena, name.data, name.len),
                            .bytes = variable->bytes,
                            .space = variable->space};
  free(name.data);
  return label;
}

static int add_shared(Lowering *l, ArrayLabel label, size_t align_bytes) {
  SimKernel *kernel = l->kernel;
  const size_t start = ROUND_UP(kernel->static_shared_bytes, align_bytes);
  kernel->static_shared_bytes = start + label.bytes;
  /* The address keeps the array's place within 4 KB, so its alignment and banks are a GPU's. */
  const uint64_t apart = ((uint64_t)++kernel->shared_count << SHARED_SHIFT) + start % 4096;
  const uint64_t address = SLOT_ADDRESS(SLOT_SHARED) + (kernel->is_flat ? start : apart);
  return add_array(l, (SimArray){.label = label, .address = address, .start_bytes = start});
}

bool operands_list_arrays(Lowering *l, const PtxReach *reach) {
  SimKernel *kernel = l->kernel;
  for (int i = 0; i < kernel->source->header.param_count; i++) add_array(l, (SimArray){0});
  kernel->param_block =
      add_array(l, (SimArray){.label = {.bytes = kernel->source->param_bytes, .space = SPACE_PARAM},
                              .address = SLOT_ADDRESS(SLOT_PARAM),
                              .is_read_only = true});
  const PtxVariable *variables = l->ptx->variables.items;
  const int count = (int)l->ptx->variables.count;
  for (int id = 0; id < count; id++) {
    l->array_of[id] =
        variables[id].space == SPACE_PARAM && variables[id].word < 0 ? kernel->param_block : -1;
    if (!reach->variables[id] ||
        (variables[id].space != SPACE_GLOBAL && variables[id].space != SPACE_CONST))
      continue;
    SimRegion *region = sim_variable(l->module, id, l->diag);
    if (!region) return false;
    l->array_of[id] =
        add_array(l, (SimArray){.label = label_of(l, &variables[id]), .address = region->address});
  }
  /* First comes what the system reserves for libraries, and last what the launch sizes. */
  kernel->first_shared =
      add_shared(l, (ArrayLabel){.bytes = RESERVED_SHARED_BYTES, .space = SPACE_SHARED}, 1);
  for (int id = 0; id < count; id++)
    if (reach->variables[id] && variables[id].space == SPACE_SHARED && !variables[id].is_extern)
      l->array_of[id] = add_shared(l, label_of(l, &variables[id]), variables[id].align_bytes);
  for (int id = 0; id < count; id++) {
    if (!reach->variables[id] || variables[id].space != SPACE_SHARED || !variables[id].is_extern)
      continue;
    if (kernel->dynamic_shared < 0)
      kernel->dynamic_shared =
          add_shared(l, label_of(l, &variables[id]), MAX(16, variables[id].align_bytes));
    l->array_of[id] = kernel->dynamic_shared;
  }
  return kernel->shared_count <= MAX_SHARED_ARRAYS ||
         diag_fail(l->diag, 0, "the simulator allows %d shared arrays; this kernel has %d",
                   MAX_SHARED_ARRAYS - 1, (int)kernel->shared_count - 1);
}

Slot operands_new_slot(Lowering *l, unsigned bits) {
  const Slot slot = {(uint32_t)l->function->frame_bytes, BANK_FRAME, (uint8_t)MIN(bits, 64), false};
  l->function->frame_bytes += bytes_for(bits);
  return slot;
}

Slot operands_constant(Lowering *l, uint64_t value, unsigned bits) {
  return literals_add(&l->literals, value, bits);
}

Slot operands_bank_slot(Lowering *l, int bank, unsigned bits) {
  const Slot slot = {(uint32_t)l->kernel->bank_bytes[bank], (uint8_t)bank, (uint8_t)bits, false};
  l->kernel->bank_bytes[bank] += bytes_for(bits);
  return slot;
}

bool operands_is_free(const Lowering *l, const PtxInstr *instr, const PtxOperand *operand) {
  return operand->kind == OPERAND_REGISTER && !l->registers[operand->id].bits &&
         l->intents.data.definitions[operand->id] == 1 && !ptx_is_predicated(instr);
}

Slot operands_param(Lowering *l, size_t offset_bytes, PtxType type, unsigned bits) {
  const Slot slot = operands_bank_slot(l, BANK_LAUNCH, bits);
  VEC_PUSH(l->kernel->param_slots, (ParamSlot){slot, offset_bytes, type});
  return slot;
}

Slot operands_register(Lowering *l, int id) {
  if (!l->registers[id].bits)
    l->registers[id] = operands_new_slot(l, MAX(ptx_bits(l->source->registers.items[id]), 1));
  return l->registers[id];
}

Slot operands_register_tag(Lowering *l, int id) {
  if (!l->tags[id].bits) l->tags[id] = operands_new_slot(l, 64);
  return l->tags[id];
}

Op operands_make_op(Lowering *l, Handler *run, const Slot *out, size_t out_count, const Slot *in,
                    size_t in_count) {
  const size_t outs = MAX(out_count, PADDED_OUTS), ins = MAX(in_count, PADDED_INS);
  Slot *slots = arena_alloc(&l->kernel->arena, (ins + outs) * sizeof *slots);
  for (size_t i = 0; i < ins; i++) slots[i] = i < in_count ? in[i] : operands_constant(l, 0, 64);
  for (size_t i = 0; i < outs; i++) slots[ins + i] = i < out_count ? out[i] : l->scratch;
  return (Op){.length = 1,
              .run = run,
              .in = slots,
              .out = slots + ins,
              .in_count = (uint16_t)in_count,
              .out_count = (uint16_t)out_count,
              .mark = -1};
}

/* A value that depends on where the frame's local memory starts is computed on entry. */
static Slot frame_constant(Lowering *l, uint64_t constant, uint64_t scale) {
  const int known = map_get(&l->frame_constants, (Span){0}, constant);
  if (known >= 0) return l->prologue.items[known].out[0];
  const Slot slot = operands_new_slot(l, 64);
  Op op = operands_make_op(l, exec_frame_constant, &slot, 1, NULL, 0);
  op.constant = constant;
  op.scale = scale;
  map_set(&l->frame_constants, (Span){0}, constant, (int)l->prologue.count);
  VEC_PUSH(l->prologue, op);
  return slot;
}

static Slot local_address(Lowering *l, uint64_t offset_bytes) {
  return frame_constant(l, offset_bytes, 1);
}

static Slot local_tag(Lowering *l, uint64_t offset_bytes, uint64_t bytes) {
  return frame_constant(l,
                        TAG_LOCAL | offset_bytes << TAG_LOCAL_SHIFT | MIN(bytes, MAX_STACK_BYTES),
                        1 << TAG_LOCAL_SHIFT);
}

/* A function's parameter whose address is taken moves to local memory on entry. */
static void spill_param(Lowering *l, const PtxVariable *param, size_t offset_bytes) {
  static const PtxInstr STORE = {.op = OP_ST, .types = {T_B64}, .vector = 1};
  for (size_t word = 0; 8 * word < param->bytes; word++) {
    const Address address = {local_address(l, offset_bytes), operands_constant(l, 0, 64),
                             8 * (int64_t)word, .array = -1};
    const Slot value = operands_register(l, param->word + (int)word);
    Op op = operands_make_op(l, exec_move, NULL, 0, &value, 1);
    op.instr = &STORE;
    op.address_count = 1;
    op.bytes = op.part_bytes = 8;
    op.site = (Site){.kind = ACCESS_WRITE, .used_bytes = UINT32_MAX};
    op.addresses = arena_copy(&l->kernel->arena, &address, sizeof address);
    VEC_PUSH(l->prologue, op);
  }
}

static size_t local_offset(Lowering *l, int id) {
  const int known = map_get(&l->local_offsets, (Span){0}, (uint64_t)id);
  if (known >= 0) return (size_t)known;
  const PtxVariable *variable = &l->ptx->variables.items[id];
  const size_t offset = ROUND_UP(l->function->local_bytes, MAX(variable->align_bytes, 8));
  /* A frame past the limit is refused when it is entered. */
  l->function->local_bytes = MIN(offset + ROUND_UP(variable->bytes, 8), MAX_STACK_BYTES + 1);
  map_set(&l->local_offsets, (Span){0}, (uint64_t)id, (int)offset);
  if (variable->space == SPACE_LOCAL)
    VEC_PUSH(l->kernel->locals, (SimLocal){l->function, variable, offset});
  if (variable->word >= 0 && variable->function == l->function->id)
    spill_param(l, variable, offset);
  return offset;
}

/* Its index in the launch, or -1 when that is not known before the run. */
static int array_of(const Lowering *l, PtxOrigin origin) {
  return origin.kind == ORIGIN_PARAM      ? origin.id
         : origin.kind == ORIGIN_VARIABLE ? l->array_of[origin.id]
                                          : -1;
}

Slot operands_tag(Lowering *l, PtxOrigin origin) {
  if (array_of(l, origin) >= 0)
    return operands_constant(l, TAG_ARRAY | (uint64_t)array_of(l, origin), 64);
  switch (origin.kind) {
    case ORIGIN_TRACKED: return operands_register_tag(l, origin.id);
    case ORIGIN_LOCAL:
      return local_tag(l, local_offset(l, origin.id) + origin.offset_bytes, origin.bytes);
    case ORIGIN_VARIABLE:
      return local_tag(l, local_offset(l, origin.id), l->ptx->variables.items[origin.id].bytes);
    default: return operands_constant(l, 0, 64);
  }
}

static Slot variable_address(Lowering *l, int id, int64_t offset_bytes, unsigned bits) {
  const PtxVariable *variable = &l->ptx->variables.items[id];
  if (l->array_of[id] < 0) return local_address(l, local_offset(l, id) + (uint64_t)offset_bytes);
  const uint64_t address = l->kernel->arrays.items[l->array_of[id]].address +
                           variable->offset_bytes + (uint64_t)offset_bytes;
  if (variable->space == SPACE_SHARED && l->kernel->has_peers) {
    VEC_EACH (known, l->kernel->shared_slots)
      if (known->offset_bytes == (uint32_t)address && known->slot.bits == bits) return known->slot;
    const Slot slot = operands_bank_slot(l, BANK_BLOCK, bits);
    VEC_PUSH(l->kernel->shared_slots, (SharedSlot){slot, (uint32_t)address});
    return slot;
  }
  return operands_constant(l, variable->space == SPACE_SHARED ? (uint32_t)address : address, bits);
}

static Slot special(Lowering *l, PtxSpecial id) {
  if (id >= SR_CLOCK && id <= SR_GLOBALTIMER_HI) {
    const Slot slot = operands_new_slot(l, id == SR_CLOCK64 || id == SR_GLOBALTIMER ? 64 : 32);
    Op op = operands_make_op(l, exec_clock, &slot, 1, NULL, 0);
    op.constant = id == SR_CLOCK_HI || id == SR_GLOBALTIMER_HI ? 32 : 0;
    VEC_PUSH(l->ops, op);
    return slot;
  }
  SimKernel *kernel = l->kernel;
  const bool of_block = (id >= SR_CTAID_X && id <= SR_CTAID_Z) || id == SR_SMID ||
                        id >= SR_CLUSTERID_X || id == SR_RESERVED_SMEM_OFFSET_1;
  const bool of_warp = id <= SR_TID_Z || id == SR_LANEID || id == SR_WARPID ||
                       (id >= SR_LANEMASK_EQ && id <= SR_LANEMASK_GT);
  const uint8_t bank = of_block ? BANK_BLOCK : of_warp ? BANK_WARP : BANK_LAUNCH;
  if (!(kernel->specials[bank] >> id & 1)) {
    kernel->special_offsets[id] = operands_bank_slot(l, bank, 32).offset_bytes;
    kernel->specials[bank] |= (uint64_t)1 << id;
  }
  return (Slot){kernel->special_offsets[id], bank, 32, false};
}

Slot operands_slot(Lowering *l, const PtxOperand *operand, PtxType type) {
  const unsigned bits = type == T_PRED ? 1 : ptx_bits(type) > 32 ? 64 : 32;
  uint64_t value = (uint64_t)operand->value;
  switch (operand->kind) {
    case OPERAND_REGISTER: {
      Slot slot = operands_register(l, operand->id);
      slot.negated = operand->negated && slot.bits == 1;
      return slot;
    }
    case OPERAND_SPECIAL: return special(l, (PtxSpecial)operand->id);
    case OPERAND_VARIABLE: return variable_address(l, operand->id, operand->value, bits);
    case OPERAND_FUNCTION: return operands_constant(l, function_address(operand->id), 64);
    case OPERAND_F32:
      return operands_constant(l, type == T_F64 ? f64_bits(f32_of(value)) : value, bits);
    case OPERAND_F64:
      return operands_constant(l, bits == 64 ? value : f32_bits((float)f64_of(value)), bits);
    case OPERAND_INTEGER: return operands_constant(l, bits == 1 ? value != 0 : value, bits);
    default: return l->scratch;
  }
}

void operands_flatten(Lowering *l, const PtxOperand *operand, PtxType type, Slots *out) {
  for (int i = 0; i < ptx_item_count(operand); i++) {
    const PtxOperand *item = ptx_item(operand, i);
    Slot slot = operands_slot(l, item, type);
    VEC_PUSH(*out, slot);
    slot.offset_bytes += 2 * UNIT_BYTES;
    if (item->kind == OPERAND_REGISTER && l->source->registers.items[item->id] == T_B128)
      VEC_PUSH(*out, slot);
  }
}

Address operands_address(Lowering *l, const PtxOperand *operand, PtxSpace space) {
  PtxOperand base = *operand;
  base.value = 0;
  const bool names_shared =
      base.kind == OPERAND_VARIABLE && l->ptx->variables.items[base.id].space == SPACE_SHARED;
  const PtxOrigin origin = ptx_origin_of(l->origins, operand);
  const Slot slot = operands_slot(l, &base, T_U64);
  return (Address){slot, operands_tag(l, origin), operand->value, array_of(l, origin),
                   .is_shared = space == SPACE_SHARED || names_shared};
}

void operands_words(Lowering *l, int id, Slots *out) {
  const PtxVariable *variable = &l->ptx->variables.items[id];
  for (int word = 0; variable->word >= 0 && 8 * (size_t)word < variable->bytes; word++) {
    VEC_PUSH(*out, operands_register(l, variable->word + word));
    VEC_PUSH(*out, operands_register_tag(l, variable->word + word));
  }
}
