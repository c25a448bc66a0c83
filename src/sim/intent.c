#include "sim/intent.h"

/* The type of float that an operand was computed as, if any. */
static PtxType made_as(const Intents *r, const PtxOperand *operand) {
  enum { MAX_MOVES = 6 };
  for (int moves = 0; moves < MAX_MOVES; moves++) {
    operand = ptx_item_count(operand) ? ptx_item(operand, 0) : operand;
    if (operand->kind != OPERAND_REGISTER || !r->data.definitions[operand->id]) break;
    const PtxInstr *definer = intent_instr(r, r->data.definers[operand->id]);
    if (definer->op == OP_LD || definer->operand_count < 2) break;
    if (ptx_is_float(definer->types[0])) return definer->types[0];
    if (definer->op != OP_MOV && definer->op != OP_SELP) break;
    operand = &definer->operands[1];
  }
  return T_NONE;
}

static Site site_of(const Intents *r, const PtxInstr *instr) {
  const PtxEffect effect = ptx_effect(instr, 0);
  const bool writes = effect.writes || ptx_does(instr, DOES_PAINT),
             is_atomic = effect.reads && writes;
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
    site.strength = ptx_scope(instr) == SCOPE_BLOCK ? STRENGTH_BLOCK : STRENGTH_DEVICE;
  site.is_of_cluster =
      site.strength && ptx_scope(instr) == SCOPE_CLUSTER && ptx_does(instr, DOES_MOVE);
  if (ptx_has(instr, M_volatile)) site.strength = STRENGTH_VOLATILE;
  if (instr->op == OP_ST && instr->operand_count > 1)
    site.made_as = made_as(r, &instr->operands[1]);
  if (is_atomic && ptx_is_float(site.type) && instr->vector == 1 && ptx_bits(site.type) >= 32)
    site.made_as = site.type;
  /* The optimiser loads a whole vector for some of its parts. */
  if (instr->op == OP_LD)
    site.spare_bytes =
        (uint8_t)(ptx_access_bytes(instr) - ptx_needed_bytes(r->data.function, instr));
  const unsigned bytes = ptx_bits(instr->types[0]) / 8;
  for (int i = 0; instr->op == OP_LD && instr->vector > 1 && instr->operand_count &&
                  i < ptx_item_count(&instr->operands[0]);
       i++) {
    const PtxOperand *part = ptx_item(&instr->operands[0], i);
    if ((part->kind != OPERAND_REGISTER || !r->data.uses[part->id]) && (i + 1) * bytes <= 32)
      site.used_bytes &= ~(((1u << bytes) - 1) << (i * bytes));
  }
  return site;
}

/* The optimiser turns `c ? a[i] : 0` into a load and a selp. */
static void find_speculation(Intents *r, int load) {
  const PtxOperand *value = ptx_destination(intent_instr(r, load)),
                   *address = ptx_address(intent_instr(r, load), 0);
  if (!address || ptx_is_predicated(intent_instr(r, load))) return;
  int at = load;
  while (value && value->kind == OPERAND_REGISTER && r->data.uses[value->id] == 1 &&
         r->data.users[r->data.first_user[value->id]] > at) {
    const int next = r->data.users[r->data.first_user[value->id]];
    if (r->flow->block_of[next] != r->flow->block_of[load] ||
        !ptx_does(intent_instr(r, next), DOES_COMPUTE))
      return;
    for (at++; at <= next; at++) {
      const PtxInstr *between = intent_instr(r, at);
      const PtxOperand *written = ptx_destination(between);
      if (!ptx_does(between, DOES_COMPUTE) && between->op != OP_LD && between->op != OP_ST) return;
      if (written && written->kind == address->kind && written->id == address->id) return;
    }
    const PtxInstr *user = intent_instr(r, at = next);
    if (user->op == OP_SELP && user->operand_count == 4 &&
        user->operands[3].kind == OPERAND_REGISTER && user->operands[3].id != value->id) {
      Intent *intent = &r->intents[load];
      intent->site.is_speculative = true;
      intent->selp = at;
      intent->is_wanted_when_false =
          user->operands[1].kind != OPERAND_REGISTER || user->operands[1].id != value->id;
      return;
    }
    value = ptx_destination(user);
  }
}

/* Whether no order can arise between a load and a later instruction, which is reached only by way of
 * it, once, and with the load's address and predicate as they were. */
static bool is_quiet_between(const Intents *r, int load, int user) {
  const PtxInstr *first = intent_instr(r, load);
  const int *block_of = r->flow->block_of;
  const PtxBlock *blocks = r->flow->blocks.items;
  if (user <= load || blocks[block_of[user]].loop != blocks[block_of[load]].loop) return false;
  for (int at = load; at < user; at++) {
    const PtxInstr *instr = intent_instr(r, at);
    const PtxOperand *written = ptx_destination(instr);
    if (ptx_does(instr, DOES_SYNC | DOES_FENCE | DOES_SIGNAL) || r->intents[at].site.strength ||
        (instr->op == OP_CALL && !ptx_is_pure_call(r->data.module, instr)))
      return false;
    for (int i = 0; written && i < ptx_item_count(written); i++)
      if (span_equal(ptx_item(written, i)->text, ptx_address(first, 0)->text) ||
          span_equal(ptx_item(written, i)->text, first->predicate.text))
        return false;
  }
  for (int b = 0; block_of[load] != block_of[user] && (size_t)b < r->flow->blocks.count; b++)
    VEC_EACH (next, blocks[b].successors)
      if (*next > block_of[load] && *next <= block_of[user] &&
          (b < block_of[load] || b >= block_of[user]))
        return false;
  return true;
}

static bool always_follows(const Intents *r, int load, int user) {
  const PtxInstr *instr = intent_instr(r, user);
  if (ptx_is_predicated(instr) && !ptx_does(instr, DOES_BRANCH)) return false;
  int block = r->flow->block_of[load];
  while (block >= 0 && block != r->flow->block_of[user])
    block = r->flow->blocks.items[block].post_dominator;
  return block >= 0;
}

/* A load whose value only some threads go on to use can do no harm in the others. */
static void put_off(Intents *r, int load) {
  enum { MAX_ENDS = 8 };
  const PtxInstr *instr = intent_instr(r, load);
  if (!ptx_address(instr, 0) || ptx_named_param(r->data.module, instr) ||
      instr->spaces[0] > SPACE_SHARED)
    return;
  PtxSlice slice;
  ptx_slice(&r->data, load, false, &slice);
  int ends = 0;
  for (int i = 0; i < slice.count; i++)
    if (slice.is_end[i] && (++ends > MAX_ENDS || always_follows(r, load, slice.members[i]))) return;
  for (int i = 0; i < slice.count; i++)
    if (!slice.is_whole || (slice.is_end[i] && !is_quiet_between(r, load, slice.members[i])))
      return;
  r->intents[load].site.is_put_off = true;
  for (int i = 0; i < slice.count; i++) {
    Intent *user = &r->intents[slice.members[i]];
    if (!slice.is_end[i]) continue;
    VEC_PUSH(r->wanted, (Wanted){load, user->last_wanted});
    user->last_wanted = (int)r->wanted.count - 1;
  }
}

/* A thread that returns early holds up no barrier. One that goes around the barrier and carries on
 * is a mistake. The optimiser may merge the last statements of the two kinds, so in optimised code
 * only a decision counts as carrying on. */
static int find_skip(const Intents *r, int barrier, bool is_unoptimised) {
  const PtxBlock *blocks = r->flow->blocks.items;
  int outermost = blocks[r->flow->block_of[barrier]].loop;
  while (outermost >= 0 && blocks[outermost].outer_loop >= 0)
    outermost = blocks[outermost].outer_loop;
  for (int b = blocks[r->flow->block_of[barrier]].post_dominator; b >= 0;
       b = blocks[b].post_dominator) {
    if (outermost >= 0 && ptx_in_loop(r->flow, b, outermost)) continue;
    for (int at = blocks[b].first; at < blocks[b].end; at++) {
      const PtxInstr *instr = intent_instr(r, at);
      const bool touches_memory = ptx_address(instr, 0) && !ptx_named_param(r->data.module, instr);
      if (ptx_is_predicated(instr) || (touches_memory && (is_unoptimised || instr->op == OP_LD)))
        return at;
    }
  }
  return -1;
}

Intents intent_read(const PtxModule *module, const PtxFunction *function, const PtxFlow *flow,
                    const SimBuild *build) {
  const int total = (int)function->instrs.count;
  Intents r = {.intents = mem_alloc((size_t)total, sizeof(Intent)),
               .data = ptx_dataflow(module, function),
               .flow = flow};
  for (int at = 0; at < total; at++)
    r.intents[at] = (Intent){
        .site = site_of(&r, intent_instr(&r, at)), .selp = -1, .last_wanted = -1, .skipped_at = -1};
  for (int at = 0; at < total; at++) idioms_read(&r, at, build);
  for (int at = 0; at < total; at++) {
    const PtxInstr *instr = intent_instr(&r, at);
    if (ptx_does(instr, DOES_WAIT) && function->is_kernel)
      r.intents[at].skipped_at = find_skip(&r, at, build->is_unoptimised);
    if (instr->op != OP_LD || r.intents[at].site.strength) continue;
    if (!build->is_unoptimised) find_speculation(&r, at);
    if (!r.intents[at].site.is_speculative) put_off(&r, at);
  }
  return r;
}

void intent_free(Intents *intents) {
  free(intents->intents);
  free(intents->wanted.items);
  ptx_dataflow_free(&intents->data);
}
