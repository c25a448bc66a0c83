#include "sim/intent.h"

#include <string.h>

typedef struct {
  const PtxModule *module;
  const PtxFunction *function;
  const PtxFlow *flow;
  Intents out;
  int *user; /* by register: the last instruction that reads it */
} Reader;

static const PtxInstr *instr_at(const Reader *r, int at) { return &r->function->instrs.items[at]; }

static void count(const PtxOperand *operand, int at, int *counts, int *last) {
  for (int i = 0; i < ptx_item_count(operand); i++) {
    if (ptx_item(operand, i)->kind != OPERAND_REGISTER) continue;
    counts[ptx_item(operand, i)->id]++;
    last[ptx_item(operand, i)->id] = at;
  }
}

static Site site_of(const Reader *r, const PtxInstr *instr) {
  const PtxEffect effect = ptx_effect(instr, 0);
  const bool writes = effect.writes, is_atomic = effect.reads && writes;
  const bool both = ptx_has(instr, M_acq_rel);
  Site site = {.kind = is_atomic ? ACCESS_ATOMIC
                       : writes  ? ACCESS_WRITE
                                 : ACCESS_READ,
               .type = instr->types[0],
               .acquires = both || ptx_has(instr, M_acquire),
               .releases = both || ptx_has(instr, M_release),
               .is_relaxed = ptx_has(instr, M_relaxed),
               .used_bytes = instr->used_bytes,
               .is_piece = !ptx_does(instr, DOES_MOVE)};
  if (is_atomic || site.acquires || site.releases || site.is_relaxed)
    site.strength = ptx_has(instr, M_cta) ? STRENGTH_BLOCK : STRENGTH_DEVICE;
  if (ptx_has(instr, M_volatile)) site.strength = STRENGTH_VOLATILE;
  /* The optimiser loads a whole vector for some of its parts. */
  if (instr->op == OP_LD)
    site.spare_bytes = (uint8_t)(ptx_access_bytes(instr) - ptx_needed_bytes(r->function, instr));
  const unsigned bytes = ptx_bits(instr->types[0]) / 8;
  for (int i = 0; instr->op == OP_LD && instr->vector > 1 && instr->operand_count &&
                  i < ptx_item_count(&instr->operands[0]);
       i++) {
    const PtxOperand *part = ptx_item(&instr->operands[0], i);
    if ((part->kind != OPERAND_REGISTER || !r->out.uses[part->id]) && (i + 1) * bytes <= 32)
      site.used_bytes &= ~(((1u << bytes) - 1) << (i * bytes));
  }
  return site;
}

/* The optimiser turns `c ? a[i] : 0` into a load and a selp. */
static void find_speculation(Reader *r, int load) {
  const PtxOperand *value = ptx_destination(instr_at(r, load)),
                   *address = ptx_address(instr_at(r, load), 0);
  if (!address || ptx_is_predicated(instr_at(r, load))) return;
  int at = load;
  while (value && value->kind == OPERAND_REGISTER && r->out.uses[value->id] == 1 &&
         r->user[value->id] > at) {
    const int next = r->user[value->id];
    if (r->flow->block_of[next] != r->flow->block_of[load] ||
        !ptx_does(instr_at(r, next), DOES_COMPUTE))
      return;
    for (at++; at <= next; at++) {
      const PtxInstr *between = instr_at(r, at);
      const PtxOperand *written = ptx_destination(between);
      if (!ptx_does(between, DOES_COMPUTE) && between->op != OP_LD && between->op != OP_ST) return;
      if (written && written->kind == address->kind && written->id == address->id) return;
    }
    const PtxInstr *user = instr_at(r, at = next);
    if (user->op == OP_SELP && user->operand_count == 4 &&
        user->operands[3].kind == OPERAND_REGISTER && user->operands[3].id != value->id) {
      Intent *intent = &r->out.intents[load];
      intent->site.is_speculative = true;
      intent->selp = at;
      intent->is_wanted_when_false =
          user->operands[1].kind != OPERAND_REGISTER || user->operands[1].id != value->id;
      return;
    }
    value = ptx_destination(user);
  }
}

/* Whether two operands are computed in the same way. */
static bool alike(const Reader *r, const PtxOperand *a, const PtxOperand *b, int depth) {
  const PtxOperand **sides[] = {&a, &b};
  for (int i = 0; i < 2; i++) {
    for (int steps = 0; steps < 8 && (*sides[i])->kind == OPERAND_REGISTER &&
                        r->out.definitions[(*sides[i])->id] == 1;
         steps++) {
      const PtxInstr *source = instr_at(r, r->out.definers[(*sides[i])->id]);
      if ((source->op != OP_MOV && source->op != OP_CVTA) || source->operand_count != 2) break;
      *sides[i] = &source->operands[1];
    }
  }
  if (a->kind != b->kind) return false;
  if (a->kind != OPERAND_REGISTER)
    return a->id == b->id && (a->is_address || b->is_address || a->value == b->value);
  if (a->id == b->id) return true;
  if (!depth || r->out.definitions[a->id] != 1 || r->out.definitions[b->id] != 1) return false;
  const PtxInstr *left = instr_at(r, r->out.definers[a->id]),
                 *right = instr_at(r, r->out.definers[b->id]);
  bool is_alike =
      span_equal(left->name, right->name) && left->operand_count == right->operand_count;
  for (int i = 1; is_alike && i < left->operand_count; i++)
    is_alike = alike(r, &left->operands[i], &right->operands[i], depth - 1);
  return is_alike;
}

/* The address that an atomic minimum, maximum or compare-and-swap works on. In unoptimised code
 * those are calls, whose first argument it is. */
static const PtxOperand *settled_address(const Reader *r, int at) {
  const PtxInstr *instr = instr_at(r, at);
  if (instr->op == OP_ATOM || instr->op == OP_RED)
    return ptx_has(instr, M_cas) || ptx_has(instr, M_min) || ptx_has(instr, M_max)
               ? ptx_address(instr, 0)
               : NULL;
  PtxCall call;
  if (!ptx_call(r->module, instr, &call) || !call.callee || !call.args->count) return NULL;
  const char *name = call.callee->name;
  if (!strstr(name, "atomicCAS") && !strstr(name, "atomicMin") && !strstr(name, "atomicMax"))
    return NULL;
  while (at--)
    if (instr_at(r, at)->op == OP_ST && ptx_named_param(r->module, instr_at(r, at)) ==
                                            &r->module->variables.items[call.args->items[0].id])
      return &instr_at(r, at)->operands[1];
  return NULL;
}

/* A plain load that only makes the first guess for such an atomic may be stale without harm. One
 * on the far side of a barrier is no guess. */
static void find_guesses(Reader *r, int atomic) {
  const PtxOperand *address = settled_address(r, atomic);
  for (int at = atomic - 1; address && at >= 0 && !ptx_does(instr_at(r, at), DOES_SYNC); at--) {
    const PtxOperand *loaded =
        instr_at(r, at)->op == OP_LD ? ptx_address(instr_at(r, at), 0) : NULL;
    Site *site = &r->out.intents[at].site;
    if (loaded && !site->strength && loaded->value == address->value &&
        alike(r, loaded, address, 4))
      site->strength = STRENGTH_DEVICE, site->is_relaxed = true;
  }
}

static int line_of(const Reader *r, int at) {
  const int location = instr_at(r, at)->location;
  return location < 0 ? -1 : r->module->locations.items[location].line;
}

/* A volatile load in a loop that does not write to that place and ends on a condition. The
 * optimiser may put a copy of it before the loop, on the same line. */
static void find_polling(Reader *r, int load) {
  const int loop = r->flow->blocks.items[r->flow->block_of[load]].loop;
  const PtxOperand *address = ptx_address(instr_at(r, load), 0);
  if (loop < 0 || !address) return;
  const int total = (int)r->function->instrs.count;
  for (int at = 0; at < total; at++)
    if (instr_at(r, at)->op == OP_ST && ptx_has(instr_at(r, at), M_volatile) &&
        ptx_in_loop(r->flow, r->flow->block_of[at], loop))
      return;
  for (int at = 0; at < total; at++)
    r->out.intents[at].site.is_polling |=
        instr_at(r, at)->op == OP_LD && line_of(r, at) == line_of(r, load);
}

/* A thread that returns early holds up no barrier. One that goes around the barrier and carries on
 * is a mistake. The optimiser may merge the last statements of the two kinds, so in optimised code
 * only a decision counts as carrying on. */
static int find_skip(const Reader *r, int barrier, bool is_unoptimised) {
  const PtxBlock *blocks = r->flow->blocks.items;
  int outermost = blocks[r->flow->block_of[barrier]].loop;
  while (outermost >= 0 && blocks[outermost].outer_loop >= 0)
    outermost = blocks[outermost].outer_loop;
  for (int b = blocks[r->flow->block_of[barrier]].post_dominator; b >= 0;
       b = blocks[b].post_dominator) {
    if (outermost >= 0 && ptx_in_loop(r->flow, b, outermost)) continue;
    for (int at = blocks[b].first; at < blocks[b].end; at++) {
      const PtxInstr *instr = instr_at(r, at);
      const bool touches_memory = ptx_address(instr, 0) && !ptx_named_param(r->module, instr);
      if (ptx_is_predicated(instr) || (touches_memory && (is_unoptimised || instr->op == OP_LD)))
        return at;
    }
  }
  return -1;
}

Intents intent_read(const PtxModule *module, const PtxFunction *function, const PtxFlow *flow,
                    bool is_unoptimised) {
  const size_t registers = function->registers.count;
  const int total = (int)function->instrs.count;
  Reader r = {module,
              function,
              flow,
              {mem_alloc((size_t)total, sizeof(Intent)), mem_alloc(registers, sizeof(int)),
               mem_alloc(registers, sizeof(int)), mem_alloc(registers, sizeof(int))},
              mem_alloc(registers, sizeof(int))};
  for (int at = 0; at < total; at++) {
    const PtxInstr *instr = instr_at(&r, at);
    count(&instr->predicate, at, r.out.uses, r.user);
    for (int i = 0; i < instr->operand_count; i++) {
      const bool writes = &instr->operands[i] == ptx_destination(instr);
      count(&instr->operands[i], at, writes ? r.out.definitions : r.out.uses,
            writes ? r.out.definers : r.user);
    }
  }
  for (int at = 0; at < total; at++)
    r.out.intents[at] =
        (Intent){.site = site_of(&r, instr_at(&r, at)), .selp = -1, .skipped_at = -1};
  for (int at = 0; at < total; at++) {
    const PtxInstr *instr = instr_at(&r, at);
    if (ptx_does(instr, DOES_WAIT) && function->is_kernel)
      r.out.intents[at].skipped_at = find_skip(&r, at, is_unoptimised);
    if (instr->op == OP_LD && ptx_has(instr, M_volatile))
      find_polling(&r, at);
    else if (instr->op == OP_LD && !is_unoptimised && !r.out.intents[at].site.strength)
      find_speculation(&r, at);
    find_guesses(&r, at);
  }
  free(r.user);
  return r.out;
}

void intent_free(Intents *intents) {
  free(intents->intents);
  free(intents->definitions);
  free(intents->uses);
  free(intents->definers);
}
