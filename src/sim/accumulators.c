/* Finds a use of a wgmma's sums before the wait that covers it.
 *
 * The compiler moves sums from register to register as it likes, and the assembler undoes that. So each
 * register that may hold one has a ticket, which says of which group it is, and a move takes that along.
 * Unoptimised code keeps the sums in memory, and is not followed. */
#include "sim/lowering.h"

struct Ticket {
  uint64_t group; /* 1 more than its number; 0 for none */
  const Op *product;
};

static bool is_move(const PtxInstr *instr) {
  return instr->op == OP_MOV && instr->operands[0].kind == OPERAND_REGISTER &&
         instr->operands[1].kind == OPERAND_REGISTER;
}

static int number_of(const Lowering *l, const PtxOperand *operand) {
  return l->tickets && operand->kind == OPERAND_REGISTER ? l->tickets[operand->id] : 0;
}

void accumulators_find(Lowering *l) {
  l->tickets = NULL;
  if (!l->kernel->has_wgmma || l->module->build.is_unoptimised) return;
  l->tickets = mem_alloc(l->source->registers.count, sizeof *l->tickets);
  for (int before = -1; before != l->kernel->ticket_count;) {
    before = l->kernel->ticket_count;
    VEC_EACH (instr, l->source->instrs) {
      if (instr->op != OP_WGMMA && !(is_move(instr) && number_of(l, &instr->operands[1]))) continue;
      for (int i = 0; i < ptx_item_count(instr->operands); i++) {
        const PtxOperand *item = ptx_item(instr->operands, i);
        if (item->kind == OPERAND_REGISTER && !l->tickets[item->id])
          l->tickets[item->id] = ++l->kernel->ticket_count;
      }
    }
  }
}

static Ticket *tickets_of(const Exec *x) {
  Products *products = &x->warp->products;
  if (!products->tickets)
    products->tickets = mem_alloc((size_t)x->run->kernel->ticket_count + 1, sizeof(Ticket));
  return products->tickets;
}

void accumulators_note(Exec *x, const Op *op) {
  Ticket *tickets = tickets_of(x);
  const Ticket ticket = {x->warp->products.busy_until = x->warp->products.commits + 1, op};
  for (int i = 0; op->tickets && i < op->out_count; i++)
    if (op->tickets[i]) tickets[op->tickets[i]] = ticket;
}

/* These are ops of their own, with the numbers of their tickets in `constant` and `scale`. */

static void exec_pass_ticket(Exec *x, const Op *op, uint32_t mask) {
  (void)mask;
  Ticket *tickets = tickets_of(x);
  tickets[op->constant] = tickets[op->scale];
}

static void exec_check_ticket(Exec *x, const Op *op, uint32_t mask) {
  const Products *products = &x->warp->products;
  if (products->busy_until <= products->done) return;
  const Ticket *ticket = &products->tickets[op->constant];
  if (ticket->group <= products->done) return;
  const Finding finding = {
      .cause = CAUSE_EARLY_SUM,
      .second = {.at = x->run->watched.lines[line_in(x->frame, ticket->product)],
                 .has_thread = true,
                 .who = {x->block->number, x->warp->index * WARP_LANES + first_lane(mask)}}};
  announce_mistake(x, &(Mistake){actor_of(x, op, mask), finding, .is_refusal = false});
}

static void emit(Lowering *l, Handler *run, int number, int source) {
  VEC_PUSH(l->ops, operands_make_op(l, run, NULL, 0, NULL, 0));
  VEC_LAST(l->ops).constant = (uint64_t)number, VEC_LAST(l->ops).scale = (uint64_t)source;
}

void accumulators_emit(Lowering *l, const PtxInstr *instr) {
  if (!l->tickets) return;
  const PtxOperand *results = ptx_destination(instr);
  const bool only_carries =
      instr->op == OP_MOV || (instr->op == OP_ST && instr->spaces[0] >= SPACE_LOCAL);
  for (int i = results != NULL; !only_carries && i < instr->operand_count - (instr->op == OP_WGMMA);
       i++)
    for (int k = 0; k < ptx_item_count(&instr->operands[i]); k++)
      if (number_of(l, ptx_item(&instr->operands[i], k)))
        emit(l, exec_check_ticket, number_of(l, ptx_item(&instr->operands[i], k)), 0);
  for (int k = 0; results && instr->op != OP_WGMMA && k < ptx_item_count(results); k++)
    if (number_of(l, ptx_item(results, k)))
      emit(l, exec_pass_ticket, number_of(l, ptx_item(results, k)),
           is_move(instr) ? number_of(l, &instr->operands[1]) : 0);
}

const int *accumulators_list(Lowering *l, const PtxInstr *product) {
  const int count = ptx_item_count(product->operands);
  int *numbers = arena_alloc(&l->kernel->arena, (size_t)count * sizeof *numbers);
  for (int i = 0; i < count; i++) numbers[i] = number_of(l, ptx_item(product->operands, i));
  return numbers;
}
