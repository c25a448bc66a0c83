/* Proves accesses to a variable safe from the width of their index alone, as when a byte indexes a
 * table of 256. */
#include "guard/rewriter.h"

enum { MAX_DEPTH = 10 };
#define UNBOUNDED ((uint64_t)1 << 30) /* sums and products of smaller values cannot wrap */

int *ranges_find_definitions(const Rewriter *r) {
  enum { NONE = -1, SEVERAL = -2 };
  int *found = mem_alloc(r->function->registers.count, sizeof *found);
  for (size_t id = 0; id < r->function->registers.count; id++) found[id] = NONE;
  VEC_EACH (instr, r->function->instrs) {
    const PtxOperand *results = ptx_destination(instr);
    for (int i = 0; results && i < ptx_item_count(results); i++) {
      if (ptx_item(results, i)->kind != OPERAND_REGISTER) continue;
      int *own = &found[ptx_item(results, i)->id];
      *own = *own != NONE || results->kind == OPERAND_LIST || ptx_is_predicated(instr)
                 ? SEVERAL
                 : (int)(instr - r->function->instrs.items);
    }
  }
  return found;
}

/* A launch with more threads than a kernel states is refused. */
static uint64_t greatest_special(const Rewriter *r, int id) {
  enum { MAX_THREADS = 1024, LAST_LANE = 31 };
  const PtxFunction *kernel = &r->module->functions.items[r->kernel->original];
  if (id > SR_TID_Z) return id == SR_LANEID ? LAST_LANE : UNBOUNDED;
  const unsigned required = kernel->required_threads[id - SR_TID_X];
  return (required ? required : kernel->max_threads ? kernel->max_threads : MAX_THREADS) - 1;
}

/* The greatest value of an operand that is never negative. With `is_address`, a variable's own
 * address counts as 0. */
static uint64_t greatest(const Rewriter *r, const PtxOperand *operand, bool is_address, int depth) {
  if (operand->kind == OPERAND_INTEGER) return MIN((uint64_t)operand->value, UNBOUNDED);
  if (operand->kind == OPERAND_VARIABLE)
    return is_address && (operand->is_address || !operand->value) ? 0 : UNBOUNDED;
  if (operand->kind == OPERAND_SPECIAL) return greatest_special(r, operand->id);
  const int at = operand->kind == OPERAND_REGISTER && depth ? r->sole_definitions[operand->id] : -1;
  const PtxInstr *instr = at < 0 ? NULL : &r->function->instrs.items[at];
  if (!instr || instr->operand_count < 2 || ptx_is_float(instr->types[0])) return UNBOUNDED;
  const PtxOperand *in = instr->operands + 1;
  const uint64_t literal = instr->operand_count == 3 && in[1].kind == OPERAND_INTEGER
                               ? greatest(r, in + 1, false, 0)
                               : UNBOUNDED;
  const bool is_narrow = ptx_bits(instr->types[0]) < 32;
  uint64_t value = UNBOUNDED;
  if (instr->op == OP_LD && instr->types[0] == T_U8) {
    value = UINT8_MAX;
  } else if (instr->op == OP_AND) {
    value = literal;
  } else if (instr->op == OP_MOV ||
             (instr->op == OP_CVT && !ptx_is_float(instr->types[1]) && instr->types[1] != T_S8)) {
    value = greatest(r, in, is_address && instr->op == OP_MOV, depth - 1);
    if ((is_narrow || ptx_bits(instr->types[1]) == 16) && value > INT16_MAX) value = UNBOUNDED;
    if (instr->types[0] == T_S8) value = UNBOUNDED;
  } else if (instr->op == OP_ADD && instr->operand_count == 3 && !is_narrow) {
    value = greatest(r, in, is_address, depth - 1) + greatest(r, in + 1, is_address, depth - 1);
  } else if (instr->op == OP_SHR && literal < 30 && !is_narrow) {
    value = greatest(r, in, false, depth - 1);
    if (value < UNBOUNDED) value >>= literal;
  } else if (instr->op == OP_SHL && literal < 30 && !is_narrow) {
    value = greatest(r, in, false, depth - 1) << literal;
  } else if (instr->op == OP_MUL && literal && literal < UNBOUNDED &&
             (!is_narrow || (instr->types[0] == T_U16 && ptx_has(instr, M_wide)))) {
    value = greatest(r, in, false, depth - 1) * literal;
  }
  return MIN(value, UNBOUNDED);
}

bool ranges_prove(const Rewriter *r, const AccessRange *range) {
  if (range->origin.kind != ORIGIN_VARIABLE) return false;
  const PtxVariable *variable = &r->module->variables.items[range->origin.id];
  if (variable->align_bytes < range->align_bytes || !quick_keeps_alignment(r, range) ||
      range->low < 0 || variable->space != range->space || variable->is_extern)
    return false;
  const uint64_t offset = greatest(r, range->address, true, MAX_DEPTH);
  return offset < UNBOUNDED && offset + (uint64_t)range->high <= variable->bytes;
}

bool ranges_is_constant(const Rewriter *r, const PtxOperand *operand, int64_t *value) {
  const int at = operand->kind == OPERAND_REGISTER ? r->sole_definitions[operand->id] : -1;
  const PtxInstr *instr = at < 0 ? NULL : &r->function->instrs.items[at];
  if (instr && instr->op == OP_MOV && instr->operand_count == 2) operand = &instr->operands[1];
  *value = operand->value;
  return operand->kind == OPERAND_INTEGER && (uint64_t)operand->value < UNBOUNDED;
}
