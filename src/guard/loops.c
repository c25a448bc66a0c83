/* Decides which loops must look at the stop flag. One that plainly ends soon need not: that is
 * found by running it on its constants. */
#include "guard/rewriter.h"

enum { MAX_UNPOLLED_FUEL = 1 << 15, CALL_FUEL = 256, ACCESS_FUEL = 4 };

typedef struct {
  bool is_known;
  int32_t value;
} Constant;

static Constant value_of(const Constant *known, const PtxOperand *operand) {
  if (operand->kind == OPERAND_INTEGER) return (Constant){true, (int32_t)operand->value};
  if (operand->kind != OPERAND_REGISTER) return (Constant){0};
  return (Constant){known[operand->id].is_known,
                    operand->negated ? !known[operand->id].value : known[operand->id].value};
}

static Constant compare(const PtxInstr *instr, Constant a, Constant b) {
  const bool less = ptx_is_signed(instr->types[0]) ? a.value < b.value
                                                   : (uint32_t)a.value < (uint32_t)b.value,
             equal = a.value == b.value;
  const unsigned outcome = less ? IS_LESS : equal ? IS_EQUAL : IS_GREATER;
  return (Constant){a.is_known && b.is_known, (instr->outcomes & outcome) != 0};
}

/* Knows 32-bit integers and predicates. */
static Constant evaluate(const Constant *known, const PtxInstr *instr) {
  const PtxType type = instr->types[0];
  const bool is_simple = type == T_PRED || type == T_U32 || type == T_S32 || type == T_B32;
  if (!is_simple || ptx_is_predicated(instr) || instr->operand_count < 2 ||
      instr->operand_count > 3 || instr->operands[0].kind != OPERAND_REGISTER)
    return (Constant){0};
  const Constant a = value_of(known, &instr->operands[1]),
                 b = value_of(known, &instr->operands[instr->operand_count - 1]);
  const bool both = a.is_known && b.is_known, decides = instr->op == OP_OR;
  if (instr->op == OP_MOV) return (Constant){a.is_known, type == T_PRED ? a.value != 0 : a.value};
  if (instr->op == OP_SETP) return compare(instr, a, b);
  if (instr->op == OP_ADD)
    return (Constant){both && !ptx_has(instr, M_sat),
                      (int32_t)((uint32_t)a.value + (uint32_t)b.value)};
  if (type != T_PRED) return (Constant){0};
  if (instr->op == OP_NOT) return (Constant){a.is_known, !a.value};
  if (instr->op != OP_AND && instr->op != OP_OR) return (Constant){0};
  if ((a.is_known && a.value == decides) || (b.is_known && b.value == decides))
    return (Constant){true, decides};
  return (Constant){both, !decides};
}

static void run(Constant *known, const PtxInstr *instr) {
  const PtxOperand *results = ptx_destination(instr);
  const Constant value = evaluate(known, instr);
  for (int i = 0; results && i < ptx_item_count(results); i++)
    if (ptx_item(results, i)->kind == OPERAND_REGISTER) known[ptx_item(results, i)->id] = value;
}

/* The one block from which the loop is entered, or -1. */
static int entry_of(const PtxFlow *flow, int head) {
  int entry = -1;
  VEC_EACH (from, flow->order) {
    VEC_EACH (to, flow->blocks.items[*from].successors) {
      if (ptx_in_loop(flow, *from, head) || !ptx_in_loop(flow, *to, head)) continue;
      if (entry >= 0 || *to != head) return -1;
      entry = *from;
    }
  }
  return entry;
}

static bool waits_for_memory(const PtxInstr *instr) {
  const bool is_strong = instr->op == OP_ATOM || ptx_has(instr, M_volatile) ||
                         ptx_has(instr, M_acquire) || ptx_has(instr, M_relaxed);
  return is_strong && instr->spaces[0] != SPACE_SHARED;
}

static int block_fuel(const Rewriter *r, const PtxBlock *block) {
  int fuel = 0;
  for (const PtxInstr *instr = r->function->instrs.items + block->first;
       instr < r->function->instrs.items + block->end; instr++)
    fuel += instr->op == OP_NANOSLEEP || ptx_does(instr, DOES_SIGNAL) ? POLL_FUEL
            : instr->op == OP_CALL || waits_for_memory(instr)         ? CALL_FUEL
            : ptx_address(instr, 0)                                   ? ACCESS_FUEL
                                                                      : 1;
  return MIN(fuel, MAX_UNPOLLED_FUEL);
}

/* Follows a loop that has one way round, taking every exit that it cannot decide as not taken.
 * Returns the fuel that it burns, or 0 if it was not seen to end. */
static int run_loop(const Rewriter *r, int head, Constant *known) {
  const PtxFlow *flow = &r->flow;
  const PtxInstr *instrs = r->function->instrs.items;
  const int entry = entry_of(flow, head);
  if (entry < 0) return 0;
  for (int at = flow->blocks.items[entry].first; at < flow->blocks.items[entry].end; at++)
    run(known, &instrs[at]);
  for (int b = head, fuel = 0; fuel < MAX_UNPOLLED_FUEL;) {
    const PtxBlock *block = &flow->blocks.items[b];
    for (int at = block->first; at < block->end; at++) run(known, &instrs[at]);
    fuel += block_fuel(r, block);
    const int taken = block->successors.items[0], fallen = VEC_LAST(block->successors);
    const bool stays_if_taken = ptx_in_loop(flow, taken, head);
    if (block->loop != head || block->successors.count > 2 ||
        (taken != fallen && stays_if_taken == ptx_in_loop(flow, fallen, head)))
      return 0;
    const Constant condition = value_of(known, &instrs[block->end - 1].predicate);
    if (taken != fallen && condition.is_known && (condition.value != 0) != stays_if_taken)
      return fuel;
    b = stays_if_taken ? taken : fallen;
  }
  return 0;
}

int *loops_fuel(const Rewriter *r) {
  const PtxFlow *flow = &r->flow;
  int *by_head = mem_alloc(flow->blocks.count, sizeof *by_head);
  for (size_t rank = flow->order.count; rank--;) {
    const int b = flow->order.items[rank];
    const PtxBlock *block = &flow->blocks.items[b];
    if (block->loop < 0) continue;
    by_head[block->loop] = MIN(by_head[block->loop] + block_fuel(r, block), POLL_FUEL);
    if (block->loop != b) continue;
    Constant *known = mem_alloc(r->function->registers.count, sizeof *known);
    const int whole = run_loop(r, b, known);
    free(known);
    if (whole) by_head[b] = 0;
    if (whole && block->outer_loop >= 0) by_head[block->outer_loop] += MIN(whole, POLL_FUEL);
  }
  int *fuel = mem_alloc(r->function->instrs.count, sizeof *fuel);
  VEC_EACH (block, flow->blocks)
    VEC_EACH (to, block->successors)
      if (flow->blocks.items[*to].rank <= block->rank) fuel[block->end - 1] += by_head[*to];
  free(by_head);
  return fuel;
}
