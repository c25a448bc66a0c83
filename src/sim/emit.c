/* Turns one instruction into ops. */
#include <ctype.h>

#include "sim/lowering.h"

#define C(...)
#define X(id, name, operands, types, effects, handler) [id] = (handler),
static Handler *const HANDLERS[OP_UNKNOWN] = {PTX_OPS(C, X)};
#undef X
#undef C

/* Instructions that lowering makes up. */
#define MADE(opcode, ...) \
  { .op = (opcode), .types = {__VA_ARGS__}, .vector = 1, .operation = M_COUNT }
static const PtxInstr MOVE = MADE(OP_MOV, T_B64), SELECT = MADE(OP_SELP, T_B64);
static const PtxInstr INSERT = MADE(OP_BFI, T_B64), EXTRACT = MADE(OP_BFE, T_U64);
static const PtxInstr EXTRACT_SIGNED = MADE(OP_BFE, T_S64);
/* By bytes / 2. */
static const PtxInstr EXTEND[] = {MADE(OP_CVT, T_S8, T_S8), MADE(OP_CVT, T_S16, T_S16),
                                  MADE(OP_CVT, T_S32, T_S32)};

void emit_plan(Lowering *l, Recipe *recipe) {
  size_t *stage_bytes = &l->kernel->bank_bytes[BANK_STAGE];
  l->kernel->lanes->plan(recipe);
  *stage_bytes = MAX(*stage_bytes, (recipe->stage_count - 1) * MAX_SLOT_BYTES);
}

static void emit_pure(Lowering *l, const PtxInstr *instr, const Slot *out, size_t out_count,
                      const Slot *in, size_t in_count) {
  Recipe recipe = {instr, in, out, in_count, out_count, &l->literals, .stage_count = 0};
  emit_plan(l, &recipe);
  for (size_t i = 0; i < recipe.stage_count; i++) {
    Op op = i ? (Op){.mark = -1} : operands_make_op(l, exec_stages, out, out_count, in, in_count);
    op.stage = recipe.stages[i];
    op.keeps_idle_lanes = op.stage.out.bank == BANK_FRAME;
    op.length = (uint8_t)(recipe.stage_count - i);
    op.instr = instr;
    VEC_PUSH(l->ops, op);
  }
}

/* The type that a literal takes as the instruction's operand `i`, counting the destination. */
static PtxType operand_type(const PtxInstr *instr, int i) {
  switch (tolower(ptx_operand_letter(instr, i))) {
    case 's': return instr->types[1];
    case 'n': return T_U32;
    case 'p': return T_PRED;
    case 'v':
      if (instr->types[0] && !(i == 3 && ptx_has(instr, M_wide))) return instr->types[0];
      return T_U64;
    default: return T_U64;
  }
}

/* A register that only ever holds one value from another bank becomes that value's slot. */
static bool alias(Lowering *l, const PtxInstr *instr, const PtxOperand *destination, Slot value) {
  if (!operands_is_free(l, instr, destination) || value.bank == BANK_FRAME ||
      value.bits != ptx_bits(l->source->registers.items[destination->id]))
    return false;
  l->registers[destination->id] = value;
  return true;
}

static bool is_copy(const PtxInstr *instr) {
  const bool keeps_value =
      instr->op == OP_MOV || (instr->op == OP_CVTA && instr->spaces[0] != SPACE_SHARED);
  return keeps_value && instr->operand_count == 2 && instr->operands[1].kind != OPERAND_LIST;
}

static void emit_param_move(Lowering *l, const PtxInstr *instr, const PtxVariable *param) {
  const bool loads = instr->op == OP_LD;
  const PtxOperand *values = &instr->operands[!loads];
  const unsigned bits = MIN(ptx_bits(instr->types[0]), 64);
  uint64_t offset = (uint64_t)ptx_address(instr, 0)->value;
  for (int i = 0; i < ptx_item_count(values); i++) {
    const PtxOperand *item = ptx_item(values, i);
    if (param->word < 0 && loads && item->kind == OPERAND_REGISTER &&
        offset <= param->bytes - bits / 8 && instr->types[0] != T_B128 &&
        alias(l, instr, item,
              operands_param(l, param->offset_bytes + offset, instr->types[0],
                             MIN(ptx_bits(l->source->registers.items[item->id]), 64)))) {
      offset += bits / 8;
      continue;
    }
    Slots slots = {0};
    operands_flatten(l, item, instr->types[0], &slots);
    for (size_t k = 0;
         k < slots.count && offset < param->bytes && bits / 8 <= param->bytes - offset;
         k++, offset += bits / 8) {
      const Slot value = slots.items[k], start = operands_constant(l, offset % 8 * 8, 32),
                 len = operands_constant(l, bits, 32);
      const Slot word = param->word < 0 ? operands_param(l, param->offset_bytes + offset,
                                                         bits == 64 ? T_B64 : instr->types[0], 64)
                                        : operands_register(l, param->word + (int)(offset / 8));
      if (loads && (param->word < 0 || bits == 64))
        emit_pure(l, &MOVE, &value, 1, &word, 1);
      else if (loads)
        emit_pure(l, ptx_is_signed(instr->types[0]) ? &EXTRACT_SIGNED : &EXTRACT, &value, 1,
                  (Slot[]){word, start, len}, 3);
      else if (param->word >= 0 && param->bytes == bits / 8)
        emit_pure(l, &MOVE, &word, 1, &value, 1);
      else if (param->word >= 0)
        emit_pure(l, &INSERT, &word, 1, (Slot[]){value, word, start, len}, 4);
    }
    free(slots.items);
  }
}

static void emit_call(Lowering *l, const PtxInstr *instr) {
  PtxCall call;
  ptx_call(l->ptx, instr, &call);
  Slots in = {0}, out = {0};
  for (int i = 0; i < call.args->count; i++) operands_words(l, call.args->items[i].id, &in);
  for (int i = 0; i < call.results->count; i++) operands_words(l, call.results->items[i].id, &out);
  if (!call.callee) VEC_PUSH(in, operands_slot(l, call.target, T_U64));
  const bool is_external = call.callee && !call.callee->is_defined;
  Op op = operands_make_op(l, is_external ? library_handler(call.callee->name) : exec_call,
                           out.items, out.count, in.items, in.count);
  op.instr = instr;
  if (is_external && op.run == exec_service)
    op.constant = (uint64_t)children_find_service(call.callee->name);
  op.callee = call.callee ? &l->kernel->functions[call.target->id] : NULL;
  VEC_PUSH(l->ops, op);
  free(in.items);
  free(out.items);
}

static void note_effects(Lowering *l, const Op *op) {
  SimKernel *kernel = l->kernel;
  const PtxInstr *instr = op->instr;
  const bool releases = op->site.releases && !ptx_does(instr, DOES_SIGNAL);
  const bool copies = ptx_does(instr, DOES_COPY | DOES_TENSOR | DOES_SEND);
  kernel->orders_blocks |=
      (ptx_does(instr, DOES_FENCE) || releases) && ptx_scope(instr) == SCOPE_DEVICE;
  kernel->has_cluster_scope |= op->site.is_of_cluster;
  kernel->syncs_cluster |= instr->op == OP_CLUSTER_ARRIVE || instr->op == OP_CLUSTER_WAIT;
  kernel->stores_anywhere |= ptx_writes_indirectly(instr);
  kernel->has_fences |=
      ptx_does(instr, DOES_FENCE) || (op->site.acquires && !ptx_does(instr, DOES_SIGNAL));
  kernel->has_copies |= copies;
  kernel->has_bulk_copies |= copies && instr->op != OP_CP;
  kernel->has_locks |= op->site.takes_lock;
  if (!ptx_effect(instr, 0).writes) return;
  const PtxOrigin origin = ptx_origin_of(l->origins, ptx_address(instr, 0));
  if (op->addresses[0].array >= 0) kernel->is_stored.items[op->addresses[0].array] = true;
  kernel->stores_anywhere |=
      (!origin.kind || origin.kind == ORIGIN_TRACKED) && instr->spaces[0] <= SPACE_GLOBAL;
}

/* Instructions of one name share a form. */
static const MatrixForm *matrix_for(Lowering *l, const PtxInstr *instr) {
  if (map_get(&l->matrix_numbers, instr->name, 0) < 0) {
    map_set(&l->matrix_numbers, instr->name, 0, (int)l->matrices.count);
    VEC_PUSH(l->matrices, matrix_form(instr, &l->kernel->arena));
  }
  return l->matrices.items[map_get(&l->matrix_numbers, instr->name, 0)];
}

/* An instruction's operands as slots. */
typedef struct {
  Slots in, out;
  VEC(Address) addresses;
} Operands;

static unsigned part_bytes_of(const PtxInstr *instr) {
  return MIN(ptx_bits(instr->types[0]), 64) / 8;
}

/* A look at an mbarrier may find it incomplete, so one whose answer nothing reads is no wait. */
static bool is_unheeded(const Lowering *l, const PtxInstr *instr) {
  return (instr->op == OP_MBARRIER_TEST || instr->op == OP_MBARRIER_TRY) &&
         instr->operands[0].kind == OPERAND_REGISTER &&
         !l->intents.data.uses[instr->operands[0].id];
}

static void emit_handled(Lowering *l, const PtxInstr *instr, const Site *site, const Operands *o) {
  Op op = operands_make_op(l, HANDLERS[instr->op], o->out.items, o->out.count, o->in.items,
                           o->in.count);
  op.instr = instr;
  op.site = *site;
  op.address_count = (uint8_t)o->addresses.count;
  op.addresses =
      arena_copy(&l->kernel->arena, o->addresses.items, o->addresses.count * sizeof(Address));
  if (ptx_does(instr, DOES_MOVE)) {
    op.bytes = (uint8_t)ptx_access_bytes(instr);
    op.part_bytes = (uint8_t)part_bytes_of(instr);
  }
  if (ptx_does(instr, DOES_MATRIX)) op.matrix = matrix_for(l, instr);
  if (instr->op == OP_WGMMA) op.tickets = accumulators_list(l, instr);
  if (instr->op == OP_CP) op.constant = ptx_has(instr, M_cache_hint);
  if (is_unheeded(l, instr)) op.run = exec_nothing;
  if (op.run == exec_move) op.run = l->kernel->lanes->mover(&op);
  note_effects(l, &op);
  VEC_PUSH(l->ops, op);
}

/* A load or a store moves each part through a slot of the part's own size. A register that is wider
 * is converted from or to a new one. */
static void emit_move(Lowering *l, const PtxInstr *instr, const Site *site, Operands *o) {
  const bool loads = site->kind == ACCESS_READ, is_signed = ptx_is_signed(instr->types[0]);
  const unsigned bytes = part_bytes_of(instr), count = ptx_access_bytes(instr) / bytes;
  Slots *parts = loads ? &o->out : &o->in;
  while (parts->count < count) VEC_PUSH(*parts, l->scratch);
  parts->count = count;
  Slot registers[MAX_VECTOR_PARTS];
  for (unsigned i = 0; i < count; i++) {
    const Slot slot = registers[i] = parts->items[i];
    const bool is_extended = loads && is_signed && slot.bits > 8 * bytes;
    if (lane_bits(slot.bits) == lane_bits(8 * bytes) && slot.bits >= 8 * bytes && !is_extended)
      continue;
    parts->items[i] = operands_new_slot(l, 8 * bytes);
    if (!loads) emit_pure(l, &MOVE, &parts->items[i], 1, &slot, 1);
  }
  emit_handled(l, instr, site, o);
  for (unsigned i = 0; loads && i < count; i++)
    if (!slot_is(registers[i], parts->items[i]))
      emit_pure(l, is_signed && bytes < 8 ? &EXTEND[bytes / 2] : &MOVE, &registers[i], 1,
                &parts->items[i], 1);
}

static void check_divisor(Lowering *l, const PtxInstr *instr) {
  const PtxOperand *divisor = &instr->operands[2];
  if (ptx_is_float(instr->types[0]) || (divisor->kind == OPERAND_INTEGER && divisor->value)) return;
  const Slot slot = operands_slot(l, divisor, instr->types[0]);
  VEC_PUSH(l->ops, operands_make_op(l, exec_check_divisor, NULL, 0, &slot, 1));
  VEC_LAST(l->ops).constant = instr->op == OP_REM ? CAUSE_REMAINDER : CAUSE_QUOTIENT;
}

static Address address_of(Lowering *l, const PtxInstr *instr, int nth) {
  const int which = ptx_space_number(instr, nth);
  Address address = operands_address(l, ptx_address(instr, nth), instr->spaces[which]);
  address.is_own = (instr->spaces[which] == SPACE_SHARED && !instr->is_in_cluster[which]) ||
                   instr->op == OP_MBARRIER_TEST || instr->op == OP_MBARRIER_TRY;
  return address;
}

static void read_operands(Lowering *l, const PtxInstr *instr, Operands *o) {
  for (int i = ptx_destination(instr) != NULL; i < instr->operand_count; i++) {
    const PtxOperand *operand = &instr->operands[i];
    if (operand->is_address)
      VEC_PUSH(o->addresses, address_of(l, instr, (int)o->addresses.count));
    else if (!strchr("lt", ptx_operand_letter(instr, i)))
      operands_flatten(l, operand, operand_type(instr, i), &o->in);
  }
  if (instr->op == OP_ISSPACEP && l->kernel->has_peers && instr->spaces[0] == SPACE_SHARED &&
      !instr->is_in_cluster[0])
    VEC_PUSH(o->in,
             operands_slot(l, &(PtxOperand){OPERAND_SPECIAL, .id = SR_CLUSTER_CTARANK}, T_U32));
  if (ptx_does(instr, DOES_CARRY)) VEC_PUSH(o->in, l->carry);
  if (ptx_does(instr, DOES_COMPUTE)) o->in.count = MIN(o->in.count, MAX_RECIPE_INS);
  if (ptx_does(instr, DOES_MOVE)) hoist_address(l, instr, o->addresses.items);
}

static void read_results(Lowering *l, const PtxInstr *instr, Operands *o) {
  if (ptx_destination(instr)) operands_flatten(l, ptx_destination(instr), instr->types[0], &o->out);
  if (ptx_has(instr, M_cc)) VEC_PUSH(o->out, l->carry);
  VEC_EACH (slot, o->out) *slot = slot->bank == BANK_FRAME && !slot->negated ? *slot : l->scratch;
}

static void emit_general(Lowering *l, const PtxInstr *instr, const Site *site) {
  if (is_copy(instr) &&
      alias(l, instr, instr->operands, operands_slot(l, &instr->operands[1], instr->types[0])))
    return;
  Operands o = {0};
  read_operands(l, instr, &o);
  if (instr->op == OP_DIV || instr->op == OP_REM) check_divisor(l, instr);
  if (!ptx_does(instr, DOES_COMPUTE) || !hoist_instruction(l, instr, o.in.items, o.in.count)) {
    read_results(l, instr, &o);
    if (ptx_does(instr, DOES_COMPUTE))
      emit_pure(l, instr, o.out.items, MIN(o.out.count, MAX_RECIPE_INS), o.in.items, o.in.count);
    else if (ptx_does(instr, DOES_MOVE) && site->kind != ACCESS_ATOMIC)
      emit_move(l, instr, site, &o);
    else
      emit_handled(l, instr, site, &o);
  }
  free(o.in.items);
  free(o.out.items);
  free(o.addresses.items);
}

void emit_instruction(Lowering *l, const PtxInstr *instr, const Site *site) {
  const PtxVariable *param = ptx_named_param(l->ptx, instr);
  if (param)
    emit_param_move(l, instr, param);
  else if (instr->op == OP_CALL)
    emit_call(l, instr);
  else
    emit_general(l, instr, site);
}

void emit_rules(Lowering *l, const PtxInstr *instr) {
  PtxRule rules[PTX_MAX_RULES];
  for (int i = 0, count = ptx_rules(l->origins, instr, rules); i < count; i++) {
    const PtxRule *rule = &rules[i];
    const Slot tag = operands_register_tag(l, rule->id);
    Slot in[] = {operands_tag(l, rule->a), operands_tag(l, rule->b), {0}};
    if (rule->kind == RULE_SELECT) in[2] = operands_slot(l, &instr->operands[3], T_PRED);
    if (rule->kind == RULE_LOOKUP) in[0] = operands_slot(l, rule->value, T_U64);
    if (rule->kind == RULE_COPY)
      emit_pure(l, &MOVE, &tag, 1, in, 1);
    else if (rule->kind == RULE_SELECT)
      emit_pure(l, &SELECT, &tag, 1, in, 3);
    else
      VEC_PUSH(l->ops,
               operands_make_op(l, rule->kind == RULE_LOOKUP ? exec_tag_lookup : exec_tag_either,
                                &tag, 1, in, 2));
  }
}
