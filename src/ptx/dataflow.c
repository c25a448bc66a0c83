#include "ptx/dataflow.h"

enum { MAX_MOVES = 8, MAX_LIKENESS_DEPTH = 4, MAX_CALL_DEPTH = 3 };

static void note(PtxDataflow *data, const PtxOperand *operand, int at, bool writes) {
  for (int i = 0; i < ptx_item_count(operand); i++) {
    const PtxOperand *item = ptx_item(operand, i);
    if (item->kind != OPERAND_REGISTER) continue;
    if (data->users && !writes) data->users[--data->first_user[item->id]] = at;
    if (!data->users && !writes) data->uses[item->id]++;
    if (!data->users && writes) data->definitions[item->id]++, data->definers[item->id] = at;
  }
}

/* Counts, or once there is room for them, lists the users. */
static void note_all(PtxDataflow *data) {
  VEC_EACH (instr, data->function->instrs) {
    const int at = (int)(instr - data->function->instrs.items);
    note(data, &instr->predicate, at, false);
    for (int i = 0; i < instr->operand_count; i++)
      note(data, &instr->operands[i], at, &instr->operands[i] == ptx_destination(instr));
  }
}

PtxDataflow ptx_dataflow(const PtxModule *module, const PtxFunction *function) {
  const size_t count = function->registers.count;
  int *lists = mem_alloc(4 * count, sizeof *lists), total = 0;
  PtxDataflow data = {module, function, lists, lists + count, lists + 2 * count, lists + 3 * count,
                      NULL};
  note_all(&data);
  for (size_t id = 0; id < count; id++) data.first_user[id] = total += data.uses[id];
  data.users = mem_alloc((size_t)total, sizeof *data.users);
  note_all(&data);
  return data;
}

void ptx_dataflow_free(PtxDataflow *data) {
  free(data->definitions);
  free(data->users);
}

const PtxInstr *ptx_definer(const PtxDataflow *data, const PtxOperand *operand) {
  return operand->kind == OPERAND_REGISTER && data->definitions[operand->id] == 1
             ? &data->function->instrs.items[data->definers[operand->id]]
             : NULL;
}

const PtxOperand *ptx_original(const PtxDataflow *data, const PtxOperand *operand) {
  for (int moves = 0; moves < MAX_MOVES; moves++) {
    const PtxInstr *source = ptx_definer(data, operand);
    if (!source || (source->op != OP_MOV && source->op != OP_CVTA) || source->operand_count != 2)
      break;
    operand = &source->operands[1];
  }
  return operand;
}

static bool are_alike(const PtxDataflow *data, const PtxOperand *a, const PtxOperand *b,
                      int depth) {
  a = ptx_original(data, a), b = ptx_original(data, b);
  if (a->kind != b->kind) return false;
  if (a->kind != OPERAND_REGISTER)
    return a->id == b->id && (a->is_address || b->is_address || a->value == b->value);
  if (a->id == b->id) return true;
  const PtxInstr *left = ptx_definer(data, a), *right = ptx_definer(data, b);
  bool is_alike = depth && left && right && span_equal(left->name, right->name) &&
                  left->operand_count == right->operand_count;
  for (int i = 1; is_alike && i < left->operand_count; i++)
    is_alike = are_alike(data, &left->operands[i], &right->operands[i], depth - 1);
  return is_alike;
}

bool ptx_are_alike(const PtxDataflow *data, const PtxOperand *a, const PtxOperand *b) {
  return are_alike(data, a, b, MAX_LIKENESS_DEPTH);
}

static bool is_pure_call(const PtxModule *module, const PtxInstr *instr, int depth) {
  PtxCall call;
  if (!depth || !ptx_call(module, instr, &call) || !call.callee || !call.callee->is_defined)
    return false;
  VEC_EACH (inner, call.callee->instrs) {
    const bool is_own_store =
        inner->op == OP_ST && (inner->spaces[0] == SPACE_LOCAL || inner->spaces[0] == SPACE_PARAM ||
                               span_is(inner->operands[0].text, "%SP"));
    if (!ptx_does(inner, DOES_COMPUTE | DOES_BRANCH) && inner->op != OP_RET && !is_own_store &&
        (inner->op != OP_LD || ptx_has(inner, M_volatile) || ptx_has(inner, M_acquire)) &&
        !is_pure_call(module, inner, depth - 1))
      return false;
  }
  return true;
}

bool ptx_is_pure_call(const PtxModule *module, const PtxInstr *instr) {
  return is_pure_call(module, instr, MAX_CALL_DEPTH);
}

static void add_member(PtxSlice *slice, int at) {
  for (int i = 0; i < slice->count; i++)
    if (slice->members[i] == at) return;
  if ((slice->is_whole &= slice->count < PTX_MAX_SLICE)) slice->members[slice->count++] = at;
}

static void add_users(const PtxDataflow *data, const PtxInstr *instr, PtxSlice *slice) {
  const PtxOperand *result = ptx_destination(instr);
  for (int i = 0; result && i < ptx_item_count(result); i++) {
    const PtxOperand *item = ptx_item(result, i);
    for (int k = 0; item->kind == OPERAND_REGISTER && k < data->uses[item->id] && slice->is_whole;
         k++)
      add_member(slice, data->users[data->first_user[item->id] + k]);
  }
}

/* Goes on from an argument to the results that are loaded right after its call. */
static bool pass_through_call(const PtxDataflow *data, const PtxInstr *instr, PtxSlice *slice) {
  const PtxInstr *end = data->function->instrs.items + data->function->instrs.count;
  if (instr->op != OP_ST) return false;
  while (instr < end && instr->op == OP_ST && ptx_named_param(data->module, instr)) instr++;
  if (instr == end || !ptx_is_pure_call(data->module, instr)) return false;
  for (instr++; instr < end && instr->op == OP_LD && ptx_named_param(data->module, instr); instr++)
    add_users(data, instr, slice);
  return true;
}

void ptx_slice(const PtxDataflow *data, int start, bool crosses_lanes, PtxSlice *out) {
  const PtxInstr *instrs = data->function->instrs.items;
  out->count = 0;
  out->is_whole = true;
  add_users(data, &instrs[start], out);
  for (int i = 0; i < out->count; i++) {
    const PtxInstr *instr = &instrs[out->members[i]];
    const bool passes = ptx_does(instr, DOES_COMPUTE | (crosses_lanes ? DOES_WAIT : 0));
    if (passes) add_users(data, instr, out);
    out->is_end[i] = !passes && !pass_through_call(data, instr, out);
  }
}
