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

/* The only instruction from `first` up to `end` that writes the register, or NULL. */
static const PtxInstr *writer_among(const PtxInstr *first, const PtxInstr *end,
                                    const PtxOperand *wanted) {
  const PtxInstr *found = NULL;
  for (const PtxInstr *instr = first; instr < end && wanted->kind == OPERAND_REGISTER; instr++) {
    const PtxOperand *results = ptx_destination(instr);
    for (int i = 0; results && i < ptx_item_count(results); i++) {
      if (ptx_item(results, i)->kind != OPERAND_REGISTER || ptx_item(results, i)->id != wanted->id)
        continue;
      if (found || ptx_is_predicated(instr)) return NULL;
      found = instr;
    }
  }
  return found;
}

static bool is_with(const PtxInstr *instr, Opcode op, int64_t least, int64_t most) {
  return instr && instr->op == op && instr->operand_count == 3 &&
         instr->operands[2].kind == OPERAND_INTEGER && instr->operands[2].value >= least &&
         instr->operands[2].value <= most;
}

/* What unrolling leaves over is `n &= 3; if (n) do ... while (--n)`. Returns the most turns of such a loop,
 * or else 0. */
static int leftover_turns(const Rewriter *r, int head) {
  enum { MOST = 15 };
  const PtxFlow *flow = &r->flow;
  int last = head;
  while (flow->blocks.items[last + 1].loop == head) last++;
  const PtxInstr *instrs = r->function->instrs.items,
                 *first = instrs + flow->blocks.items[head].first,
                 *end = instrs + flow->blocks.items[last].end,
                 *latch = instrs + flow->blocks.items[last].first;
  const PtxInstr *test = end[-1].op == OP_BRA && !end[-1].predicate.negated
                             ? writer_among(latch, end, &end[-1].predicate)
                             : NULL;
  if (!is_with(test, OP_SETP, 0, 0) || test->outcomes & IS_EQUAL ||
      instrs + end[-1].operands->id != first)
    return 0;
  const PtxOperand *counter = &test->operands[1];
  const PtxInstr *step = writer_among(first, end, counter),
                 *mask = writer_among(instrs, first, counter);
  if (!is_with(step, OP_ADD, -1, -1) || step < latch || step > test ||
      step->operands[1].kind != OPERAND_REGISTER || step->operands[1].id != counter->id ||
      !is_with(mask, OP_AND, 1, MOST))
    return 0;
  for (int b = 0; b < (int)flow->blocks.count; b++)
    VEC_EACH (to, flow->blocks.items[b].successors)
      if (ptx_in_loop(flow, b, head) &&
          (b < head || b > last || (*to <= b && *to >= head && b != last)))
        return 0;
  for (const PtxInstr *skip = mask; skip < first; skip++) {
    const PtxInstr *zero = skip->op == OP_BRA ? writer_among(mask, skip, &skip->predicate) : NULL;
    if (is_with(zero, OP_SETP, 0, 0) && zero->outcomes == IS_EQUAL &&
        zero->operands[1].id == counter->id && instrs + skip->operands->id >= end)
      return (int)mask->operands[2].value;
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
    const int turns = by_head[b] < POLL_FUEL ? leftover_turns(r, b) : 0,
              whole = turns ? turns * by_head[b] : run_loop(r, b, known);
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
