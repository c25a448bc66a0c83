/* Recognises the ways in which threads signal to one another, from what becomes of a value. */
#include <string.h>

#include "sim/intent.h"

enum { MAX_DEPTH = 4 };

static int count_of(const Intents *r) { return (int)r->data.function->instrs.count; }

static int loop_of(const Intents *r, int at) {
  return r->flow->blocks.items[r->flow->block_of[at]].loop;
}

static bool is_in_loop(const Intents *r, int at, int loop) {
  return ptx_in_loop(r->flow, r->flow->block_of[at], loop);
}

static bool is_volatile_store(const PtxInstr *instr) {
  return instr->op == OP_ST && ptx_has(instr, M_volatile) && instr->operand_count > 1;
}

static bool is_invariant(const Intents *r, const PtxOperand *operand, int loop, int depth) {
  const PtxInstr *definer = ptx_definer(&r->data, operand);
  if (operand->kind != OPERAND_REGISTER) return true;
  if (!definer || !depth) return false;
  if (!is_in_loop(r, r->data.definers[operand->id], loop)) return true;
  bool is = ptx_does(definer, DOES_COMPUTE) || ptx_named_param(r->data.module, definer);
  for (int i = 1; is && i < definer->operand_count; i++)
    is = is_invariant(r, &definer->operands[i], loop, depth - 1);
  return is;
}

/* Whether the access is in a loop, and to the same place in each round. */
static bool repeats(const Intents *r, int at) {
  return loop_of(r, at) >= 0 &&
         is_invariant(r, ptx_address(intent_instr(r, at), 0), loop_of(r, at), MAX_DEPTH);
}

/* What becomes of a value. */
typedef struct {
  bool is_tested, ends_loop, is_matched;
  bool is_handed_on; /* as it is, to a caller or through shared memory */
  bool is_stored_as_volatile;
} Fate;

static bool leaves_loop(const Intents *r, int branch, int loop) {
  if (loop < 0 || !is_in_loop(r, branch, loop)) return false;
  VEC_EACH (next, r->flow->blocks.items[r->flow->block_of[branch]].successors)
    if (!ptx_in_loop(r->flow, *next, loop)) return true;
  return false;
}

static Fate fate_of(const Intents *r, int at) {
  PtxSlice slice;
  Fate fate = {0};
  ptx_slice(&r->data, at, true, &slice);
  for (int i = 0; i < slice.count; i++) {
    const PtxInstr *user = intent_instr(r, slice.members[i]);
    const bool compares = user->op == OP_SETP;
    fate.is_tested |= compares;
    fate.is_matched |= compares && (ptx_has(user, M_eq) || ptx_has(user, M_ne));
    fate.ends_loop |= user->op == OP_BRA && leaves_loop(r, slice.members[i], loop_of(r, at));
    fate.is_stored_as_volatile |= is_volatile_store(user);
    fate.is_handed_on |=
        user->op == OP_ST && (user->spaces[0] == SPACE_SHARED || user->spaces[0] == SPACE_PARAM) &&
        user->operand_count > 1 &&
        ptx_definer(&r->data, ptx_original(&r->data, &user->operands[1])) == intent_instr(r, at);
  }
  return fate;
}

static bool is_same_place(const Intents *r, const PtxOperand *a, const PtxOperand *b) {
  return a && b && a->value == b->value && ptx_are_alike(&r->data, a, b);
}

static int line_of(const Intents *r, int at) {
  const int location = intent_instr(r, at)->location;
  return location < 0 ? -1 : r->data.module->locations.items[location].line;
}

/* A volatile load is a flag's if a loop waits on it; or if it is only tested, and the function leaves
 * nothing but constants there. The optimiser may put a copy of a wait before its loop. */
static void find_flag(Intents *r, int load) {
  const PtxOperand *address = ptx_address(intent_instr(r, load), 0);
  const Fate fate = fate_of(r, load);
  bool is_quiet_loop = repeats(r, load), holds_data = fate.is_stored_as_volatile;
  for (int at = 0; at < count_of(r); at++) {
    const PtxInstr *instr = intent_instr(r, at);
    if (!is_volatile_store(instr)) continue;
    is_quiet_loop = is_quiet_loop && !is_in_loop(r, at, loop_of(r, load));
    holds_data |= is_same_place(r, ptx_address(instr, 0), address) &&
                  ptx_original(&r->data, &instr->operands[1])->kind != OPERAND_INTEGER;
  }
  r->intents[load].site.is_signal |= (fate.is_tested || fate.is_handed_on) && !holds_data;
  for (int at = 0; (fate.ends_loop || is_quiet_loop) && at < count_of(r); at++)
    r->intents[at].site.is_signal |= intent_instr(r, at)->op == OP_LD &&
                                     ptx_has(intent_instr(r, at), M_volatile) &&
                                     line_of(r, at) == line_of(r, load);
}

static bool has_fence(const Intents *r) {
  VEC_EACH (instr, r->data.function->instrs)
    if (ptx_does(instr, DOES_FENCE)) return true;
  return false;
}

static void classify_atomic(Intents *r, int at) {
  const PtxInstr *instr = intent_instr(r, at);
  const PtxModifier operation = instr->operation;
  const PtxOperand *operand = ptx_original(&r->data, &instr->operands[2]);
  const Fate fate = fate_of(r, at);
  Site *site = &r->intents[at].site;
  site->is_signal = fate.is_tested || fate.is_handed_on;
  site->is_ticket = (operation == M_add || operation == M_inc || operation == M_dec) &&
                    (fate.is_matched || fate.is_handed_on || (fate.is_tested && has_fence(r)));
  site->takes_lock = fate.is_tested && operand->kind == OPERAND_INTEGER &&
                     operation == (operand->value ? M_exch : M_cas) && repeats(r, at);
}

/* The address that an atomic minimum, maximum or compare-and-swap works on. In unoptimised code
 * those are calls, whose first argument it is. */
static const PtxOperand *settled_address(const Intents *r, int at) {
  const PtxModule *module = r->data.module;
  const PtxInstr *instr = intent_instr(r, at);
  if (instr->op == OP_ATOM || instr->op == OP_RED)
    return ptx_has(instr, M_cas) || ptx_has(instr, M_min) || ptx_has(instr, M_max)
               ? ptx_address(instr, 0)
               : NULL;
  PtxCall call;
  if (!ptx_call(module, instr, &call) || !call.callee || !call.args->count) return NULL;
  const char *name = call.callee->name;
  if (!strcasestr(name, "atomicCAS") && !strcasestr(name, "atomicMin") &&
      !strcasestr(name, "atomicMax"))
    return NULL;
  while (at--)
    if (intent_instr(r, at)->op == OP_ST && ptx_named_param(module, intent_instr(r, at)) ==
                                                &module->variables.items[call.args->items[0].id])
      return &intent_instr(r, at)->operands[1];
  return NULL;
}

/* A plain load that only makes the first guess for such an atomic may be stale without harm. One on
 * the far side of a barrier is no guess. A library's function is trusted to load nothing else. */
static void find_guesses(Intents *r, int atomic, const SimBuild *build) {
  const PtxOperand *address = settled_address(r, atomic);
  for (int at = atomic - 1; address && at >= 0 && !ptx_does(intent_instr(r, at), DOES_SYNC); at--) {
    const PtxInstr *instr = intent_instr(r, at);
    Site *site = &r->intents[at].site;
    if (instr->op == OP_LD && !site->strength &&
        (is_same_place(r, ptx_address(instr, 0), address) ||
         (!r->data.function->is_kernel &&
          !ptx_user_line(r->data.module, instr->location, build->toolkit_folder).line)))
      site->strength = STRENGTH_DEVICE, site->is_relaxed = site->is_guess = true;
  }
}

void idioms_read(Intents *intents, int at, const SimBuild *build) {
  const PtxInstr *instr = intent_instr(intents, at);
  if (instr->op == OP_LD && ptx_has(instr, M_volatile) && ptx_address(instr, 0))
    find_flag(intents, at);
  else if (instr->op == OP_LD && intents->intents[at].site.strength)
    intents->intents[at].site.is_signal = true;
  else if (instr->op == OP_ATOM && instr->operand_count > 2 && ptx_address(instr, 0))
    classify_atomic(intents, at);
  find_guesses(intents, at, build);
}
