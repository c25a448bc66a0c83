/* Turns the functions that a kernel can reach into ops. */
#include "sim/lowering.h"

static LineId line_id(Lowering *l, SourceLine line) {
  SimKernel *kernel = l->kernel;
  if (!line.line) return 0;
  const int known = map_get(&l->line_ids, span_of(line.file), (uint64_t)line.line);
  if (known >= 0) return (LineId)known;
  if (kernel->lines.count == 1 << LINE_BITS) return 0;
  map_set(&l->line_ids, span_of(line.file), (uint64_t)line.line, (int)kernel->lines.count);
  VEC_PUSH(kernel->lines, line);
  return (LineId)(kernel->lines.count - 1);
}

static SourceLine user_line(const Lowering *l, int location) {
  return ptx_user_line(l->ptx, location, l->module->build.toolkit_folder);
}

/* Places are few, so late ones do without their callers. */
static PlaceId place_id(Lowering *l, Place place) {
  SimKernel *kernel = l->kernel;
  if (kernel->places.count >= 1 << (LINE_BITS - 2)) place.caller = 0;
  const uint64_t key = (uint64_t)place.is_of_cluster << 40 | (uint64_t)place.role << 32 |
                       (uint64_t)place.caller << 16 | place.line;
  const int known = map_get(&l->place_ids, (Span){0}, key);
  if (known >= 0) return (PlaceId)known;
  if (!place.line || kernel->places.count == 1 << LINE_BITS) return 0;
  map_set(&l->place_ids, (Span){0}, key, (int)kernel->places.count);
  VEC_PUSH(kernel->places, place);
  return (PlaceId)(kernel->places.count - 1);
}

static PlaceRole role_of(const PtxInstr *instr) {
  return ptx_does(instr, DOES_COPY | DOES_TENSOR | DOES_SEND) ? ROLE_COPY
         : instr->op == OP_WGMMA                              ? ROLE_TILE
         : instr->operation == M_cas                          ? ROLE_COMPARE_AND_SWAP
                                                              : ROLE_OTHER;
}

static PlaceId place_of(Lowering *l, const PtxInstr *instr, const Site *site) {
  int location = instr->location;
  LineId lines[MAX_CALLS + 1];
  int count = 0;
  for (; location >= 0 && count <= MAX_CALLS; location = l->ptx->locations.items[location].caller) {
    const LineId line = line_id(l, user_line(l, location));
    if (line && (!count || line != lines[count - 1])) lines[count++] = line;
  }
  PlaceId place = 0;
  while (count--)
    place = place_id(l, (Place){lines[count], place, count ? ROLE_OTHER : role_of(instr),
                                !count && site->is_of_cluster});
  return place;
}

/* What one function's lowering keeps beside the operands. */
typedef struct {
  PtxFlow flow;
  int *op_of_block;
  int *mark_at; /* by instruction: its mark, plus 1 */
  int *echo_at; /* by instruction: the op of the speculative load that it selects, plus 1 */
  int *op_at;   /* by instruction: the last of its ops that has an address, plus 1 */
  int mark_count;
  const Subscript *subscripts, *subscripts_end; /* the function's */
} Body;

static void exec_bad_subscript(Exec *x, const Op *op, uint32_t mask) {
  const Finding finding = {.cause = CAUSE_SUBSCRIPT, .has_array = true, .array.space = SPACE_LOCAL};
  announce_mistake(x, &(Mistake){actor_of(x, op, mask), finding, .is_refusal = false});
}

static bool has_bad_subscript(const Lowering *l, const PtxInstr *instr) {
  const PtxOperand *address = ptx_address(instr, 0);
  const SourceLine at = user_line(l, instr->location);
  const SimBuild *build = &l->module->build;
  if (!address || !span_is(address->text, "%SP") || !at.line) return false;
  for (size_t i = 0; i < build->bad_subscript_count; i++)
    if (build->bad_subscripts[i].line == at.line && !strcmp(build->bad_subscripts[i].file, at.file))
      return true;
  return false;
}

/* The build's subscripts come in the order of the instructions, which is not that of the ops. */
static void emit_subscripts(Lowering *l, const Body *body, const PtxInstr *instr) {
  for (const Subscript *at = body->subscripts; at < body->subscripts_end && at->instr <= instr;
       at++) {
    if (at->instr != instr) continue;
    const Slot index = at->index ? operands_slot(l, at->index, T_S64)
                                 : operands_constant(l, (uint64_t)at->constant, 64);
    VEC_PUSH(l->ops, operands_make_op(l, exec_subscript, NULL, 0, &index, 1));
    VEC_LAST(l->ops).subscript = at;
  }
}

static void find_subscripts(const Lowering *l, Body *body) {
  const SimBuild *build = &l->module->build;
  for (size_t i = 0; i < build->subscript_count; i++) {
    const Subscript *at = &build->subscripts[i];
    if ((uintptr_t)at->instr - (uintptr_t)l->source->instrs.items >=
        l->source->instrs.count * sizeof(PtxInstr))
      continue;
    if (!body->subscripts) body->subscripts = at;
    body->subscripts_end = at + 1;
  }
}

/* Appends an op that announces a load again. */
static Op *emit_echo(Lowering *l, int load_at) {
  const Op load = l->ops.items[load_at];
  Op echo = operands_make_op(l, exec_echo, NULL, 0, NULL, 0);
  echo.instr = load.instr;
  echo.addresses = arena_copy(&l->kernel->arena, load.addresses, sizeof(Address));
  echo.address_count = 1;
  echo.bytes = load.bytes;
  echo.line = load.line;
  echo.outer_line = load.outer_line;
  echo.place = load.place;
  echo.site = load.site;
  echo.site.is_speculative = echo.site.is_put_off = false;
  echo.site.is_echo = true;
  if (load.predicate.bits) echo.in[echo.in_count++] = load.predicate;
  VEC_PUSH(l->ops, echo);
  return &VEC_LAST(l->ops);
}

/* Before an instruction that takes the values of loads which might have gone unused. */
static void emit_echoes(Lowering *l, const Body *body, int at) {
  const PtxInstr *instr = &l->source->instrs.items[at];
  if (body->echo_at[at]) {
    Op *echo = emit_echo(l, body->echo_at[at] - 1);
    echo->predicate = operands_slot(l, &instr->operands[3], T_PRED);
    echo->predicate.negated ^=
        l->intents.intents[echo->instr - l->source->instrs.items].is_wanted_when_false;
  }
  for (int next = l->intents.intents[at].last_wanted; next >= 0;) {
    const Wanted wanted = l->intents.wanted.items[next];
    next = wanted.previous;
    if (!body->op_at[wanted.load]) continue;
    Op *echo = emit_echo(l, body->op_at[wanted.load] - 1);
    echo->site.is_for_order = true;
    if (ptx_is_predicated(instr) && !ptx_does(instr, DOES_BRANCH))
      echo->predicate = operands_slot(l, &instr->predicate, T_PRED);
  }
}

static void lower_instruction(Lowering *l, Body *body, int at) {
  const PtxInstr *instr = &l->source->instrs.items[at];
  const Intent *intent = &l->intents.intents[at];
  const size_t first = l->ops.count;
  if (body->mark_at[at]) {
    VEC_PUSH(l->ops, operands_make_op(l, exec_mark, NULL, 0, NULL, 0));
    VEC_LAST(l->ops).mark = body->mark_at[at] - 1;
  }
  emit_echoes(l, body, at);
  const size_t own = l->ops.count;
  if (has_bad_subscript(l, instr))
    VEC_PUSH(l->ops, operands_make_op(l, exec_bad_subscript, NULL, 0, NULL, 0));
  emit_subscripts(l, body, instr);
  accumulators_emit(l, instr);
  emit_instruction(l, instr, &intent->site);
  l->kernel->heeds_clock |= purposes_heeds_clock(l, at);
  for (size_t i = own; i < l->ops.count; i++) {
    if (l->ops.items[i].instr == instr && l->ops.items[i].run)
      l->ops.items[i].numbers = (uint8_t)purposes_number_role(l, at);
    if (!l->ops.items[i].address_count) continue;
    body->op_at[at] = (int)i + 1;
    if (intent->selp < 0) continue;
    if (body->echo_at[intent->selp])
      l->ops.items[i].site.is_speculative = false;
    else
      body->echo_at[intent->selp] = (int)i + 1;
  }
  if (intent->skipped_at >= 0 &&
      (body->mark_at[intent->skipped_at] || body->mark_count < MAX_MARKS)) {
    if (!body->mark_at[intent->skipped_at]) body->mark_at[intent->skipped_at] = ++body->mark_count;
    VEC_LAST(l->ops).mark = body->mark_at[intent->skipped_at] - 1;
  }
  /* A tool that follows the source must also see the lines that need no work. */
  if (l->ops.count == own && (l->module->build.is_unoptimised || l->function->stamps))
    VEC_PUSH(l->ops, operands_make_op(l, exec_nothing, NULL, 0, NULL, 0));
  if (l->ops.count > own) l->ops.items[own].is_step = true;
  emit_rules(l, instr);
  stamps_emit(l, instr);

  int outermost = instr->location;
  while (outermost >= 0 && l->ptx->locations.items[outermost].caller >= 0)
    outermost = l->ptx->locations.items[outermost].caller;
  const LineId line = line_id(l, user_line(l, instr->location)),
               outer_line = line_id(l, user_line(l, outermost));
  const PlaceId place = place_of(l, instr, &intent->site);
  for (size_t i = first; i < l->ops.count; i++) {
    Op *op = &l->ops.items[i];
    op->at = at;
    if (op->run == exec_echo) continue;
    op->line = line;
    op->place = place;
    op->outer_line = outer_line;
    if (i >= own && ptx_is_predicated(instr))
      op->predicate = operands_slot(l, &instr->predicate, T_PRED);
  }
  hoist_update_shapes(l, instr);
}

/* Whether the loop that this block heads is the user's, and not one of an inlined library's. */
static bool is_users_loop(const Lowering *l, const PtxBlock *head) {
  const int location = l->source->instrs.items[head->first].location;
  if (location < 0) return false;
  const PtxLocation *at = &l->ptx->locations.items[location];
  const SourceLine line = user_line(l, location);
  return line.line && line.line == at->line && line.file == l->ptx->files.items[at->file];
}

/* The block that branches on the condition of a `for` or a `while`, or -1. Unoptimised, that is the
 * loop's first branch that leaves when it is taken: a `break` is branched around. Only a `do` goes
 * back on a condition. */
static int find_loop_test(const PtxFlow *flow, int head) {
  int test = -1;
  for (size_t rank = (size_t)flow->blocks.items[head].rank; rank < flow->order.count; rank++) {
    const int b = flow->order.items[rank];
    const PtxBlock *block = &flow->blocks.items[b];
    if (!ptx_in_loop(flow, b, head)) break;
    if (block->loop != head || block->successors.count != 2) continue;
    const int taken = block->successors.items[0];
    if (taken == head) return -1;
    if (test < 0 && !ptx_in_loop(flow, taken, head)) test = b;
  }
  return test;
}

/* Tells the ops of block `b`, which are the last, about the loops around them. */
static void note_loops(Lowering *l, const Body *body, int b) {
  const PtxBlock *blocks = body->flow.blocks.items;
  int depth = 0;
  for (int loop = blocks[b].loop; loop >= 0; loop = blocks[loop].outer_loop)
    depth += is_users_loop(l, &blocks[loop]);
  bool starts_round = blocks[b].loop == b && is_users_loop(l, &blocks[b]);
  const int head = blocks[b].loop;
  const bool has_test = head >= 0 && blocks[b].successors.count == 2 &&
                        !ptx_in_loop(&body->flow, blocks[b].successors.items[0], head) &&
                        is_users_loop(l, &blocks[head]) && find_loop_test(&body->flow, head) == b;
  for (size_t i = (size_t)body->op_of_block[b]; i < l->ops.count; i++) {
    Op *op = &l->ops.items[i];
    op->is_loop_test = has_test && op->run == exec_bra;
    op->loop_depth = (uint8_t)MIN(depth, UINT8_MAX);
    op->starts_round = starts_round && op->is_step;
    starts_round &= !op->is_step;
  }
}

/* Until the ops stop moving, a made-up branch has its block in `constant`. */
static void lower_blocks(Lowering *l, Body *body) {
  const PtxFlow *flow = &body->flow;
  for (size_t rank = 0; rank < flow->order.count; rank++) {
    const int b = flow->order.items[rank];
    const PtxBlock *block = &flow->blocks.items[b];
    body->op_of_block[b] = (int)l->ops.count;
    for (int at = block->first; at < block->end; at++) lower_instruction(l, body, at);
    note_loops(l, body, b);
    if (!block->successors.count) {
      VEC_PUSH(l->ops, operands_make_op(l, exec_ret, NULL, 0, NULL, 0));
    } else if (VEC_LAST(block->successors) == b + 1 &&
               flow->blocks.items[b + 1].rank != (int)rank + 1) {
      const Op last = l->ops.count ? VEC_LAST(l->ops) : (Op){0};
      VEC_PUSH(l->ops, operands_make_op(l, exec_bra, NULL, 0, NULL, 0));
      VEC_LAST(l->ops).constant = (uint64_t)b + 1;
      VEC_LAST(l->ops).line = last.line;
      VEC_LAST(l->ops).place = last.place;
    }
  }
}

static void link_ops(Lowering *l, const Body *body) {
  Op *ops = l->function->ops =
      arena_alloc(&l->kernel->arena, (l->prologue.count + l->ops.count) * sizeof(Op));
  VEC_EACH (op, l->prologue) *ops++ = *op;
  for (size_t i = 0; i < l->ops.count; i++) {
    Op *op = &ops[i];
    *op = l->ops.items[i];
    if (op->run == exec_bra)
      op->target =
          ops + body->op_of_block[op->instr ? body->flow.block_of[op->instr->operands[0].id]
                                            : (int)op->constant];
    if (op->run != exec_brx || !op->instr) continue;
    const PtxOperand *labels = &op->instr->operands[1];
    op->targets = arena_alloc(&l->kernel->arena, (size_t)labels->count * sizeof(Op *));
    for (int k = 0; k < labels->count; k++)
      op->targets[k] = ops + body->op_of_block[body->flow.block_of[labels->items[k].id]];
  }
}

static Slot *header_slots(Lowering *l, int first, int count, int *slot_count) {
  Slots slots = {0};
  for (int i = 0; i < count; i++) operands_words(l, first + i, &slots);
  *slot_count = (int)slots.count;
  Slot *kept = arena_copy(&l->kernel->arena, slots.items, slots.count * sizeof(Slot));
  free(slots.items);
  return kept;
}

static void mark_unset(Lowering *l, const PtxOperand *operand, bool is_read, bool *is_met) {
  for (int i = 0; i < ptx_item_count(operand); i++) {
    const PtxOperand *item = ptx_item(operand, i);
    if (item->kind != OPERAND_REGISTER || is_met[item->id]) continue;
    is_met[item->id] = true;
    if (!is_read) continue;
    const Slot slot = operands_register(l, item->id);
    VEC_PUSH(l->prologue, operands_make_op(l, exec_undefined, &slot, 1, NULL, 0));
    VEC_LAST(l->prologue).constant = l->module->build.is_unoptimised;
  }
}

/* A register that is read before anything writes it starts as 0. In unoptimised code it is a
 * variable of the user's that was never given a value. */
static void settle_unset_registers(Lowering *l, const PtxFlow *flow) {
  bool *is_met = mem_alloc(l->source->registers.count, sizeof *is_met);
  VEC_EACH (b, flow->order) {
    for (int at = flow->blocks.items[*b].first; at < flow->blocks.items[*b].end; at++) {
      const PtxInstr *instr = &l->source->instrs.items[at];
      mark_unset(l, &instr->predicate, true, is_met);
      for (int i = instr->operand_count; i--;)
        mark_unset(l, &instr->operands[i], &instr->operands[i] != ptx_destination(instr), is_met);
    }
  }
  free(is_met);
}

static void lower_function(Lowering *l, int id) {
  const PtxFunction *source = l->source = &l->ptx->functions.items[id];
  SimFunction *function = l->function = &l->kernel->functions[id];
  function->id = id;
  Body body = {.flow = ptx_flow(source)};
  body.op_of_block = mem_alloc(body.flow.blocks.count, sizeof(int));
  body.mark_at = mem_alloc(source->instrs.count, sizeof(int));
  body.echo_at = mem_alloc(source->instrs.count, sizeof(int));
  body.op_at = mem_alloc(source->instrs.count, sizeof(int));
  l->origins = ptx_origins(l->ptx, source, source->is_kernel ? l->kernel->is_pointer : NULL);
  l->intents = intent_read(l->ptx, source, &body.flow, &l->module->build);
  l->registers = mem_alloc(source->registers.count, sizeof(Slot));
  l->tags = mem_alloc(source->registers.count, sizeof(Slot));
  l->shapes = mem_alloc(source->registers.count, sizeof(Slot));
  l->flow = &body.flow;
  l->prologue.count = l->ops.count = 0;
  l->scratch = operands_new_slot(l, 64);
  l->carry = operands_new_slot(l, 32);

  function->params = header_slots(l, source->header.first_param, source->header.param_count,
                                  &function->param_count);
  function->results = header_slots(l, source->header.first_result, source->header.result_count,
                                   &function->result_count);
  stamps_begin(l);
  settle_unset_registers(l, &body.flow);
  hoist_choose_shapes(l);
  purposes_read_maths(l);
  find_subscripts(l, &body);
  accumulators_find(l);
  lower_blocks(l, &body);
  bool *starts_block = mem_alloc(l->ops.count + 1, sizeof *starts_block);
  VEC_EACH (b, body.flow.order) starts_block[body.op_of_block[*b]] = true;
  if (function->stamps)
    function->registers =
        arena_copy(&l->kernel->arena, l->registers, source->registers.count * sizeof(Slot));
  else
    reuse_slots(l, starts_block);
  chain_ops(l->kernel, l->ops.items, l->ops.count, starts_block);
  free(starts_block);
  link_ops(l, &body);

  map_free(&l->frame_constants);
  map_free(&l->local_offsets);
  ptx_origins_free(l->origins);
  ptx_flow_free(&body.flow);
  intent_free(&l->intents);
  void *arrays[] = {body.op_of_block, body.mark_at, body.echo_at, body.op_at,
                    l->registers,     l->tags,      l->shapes,    l->tickets};
  for (size_t i = 0; i < COUNT_OF(arrays); i++) free(arrays[i]);
}

static bool check_support(const Lowering *l, const PtxReach *reach) {
  for (size_t id = 0; id < l->ptx->functions.count; id++) {
    if (!reach->functions[id]) continue;
    VEC_EACH (instr, l->ptx->functions.items[id].instrs) {
      const char *refusal = support_refusal(l->ptx, instr);
      if (!refusal) continue;
      const SourceLine at = user_line(l, instr->location);
      const int len = (int)MIN(instr->text.len, 120);
      return at.line ? diag_fail(l->diag, at.line, "%s:%d: the simulator does not support %s: %.*s",
                                 at.file, at.line, refusal, len, instr->text.text)
                     : diag_fail(l->diag, 0, "the simulator does not support %s: %.*s", refusal,
                                 len, instr->text.text);
    }
  }
  return true;
}

SimKernel *lower_kernel(SimModule *module, int function, const bool *is_pointer, Diag *diag) {
  const PtxModule *ptx = module->ptx;
  SimKernel *kernel = mem_alloc(1, sizeof *kernel);
  PtxReach reach = ptx_reach(ptx, function);
  *kernel = (SimKernel){.source = &ptx->functions.items[function],
                        .function_count = ptx->functions.count,
                        .dynamic_shared = -1,
                        .lanes = lanes_best(),
                        .allocates = reach.allocates,
                        .launches = reach.launches,
                        .has_peers = reach.has_peers,
                        .has_wgmma = reach.has_wgmma,
                        .is_flat = reach.has_peers || reach.has_wgmma,
                        .reserves_shared = reach.reserves_shared,
                        .syncs_grid = reach.syncs_grid};
  kernel->functions = arena_alloc(&kernel->arena, ptx->functions.count * sizeof(SimFunction));
  kernel->is_pointer =
      arena_copy(&kernel->arena, is_pointer, (size_t)kernel->source->header.param_count);
  kernel->array_of = arena_alloc(&kernel->arena, ptx->variables.count * sizeof(int));
  kernel->entry = &kernel->functions[function];
  VEC_PUSH(kernel->lines, (SourceLine){0});
  VEC_PUSH(kernel->places, (Place){0});
  Lowering l = {
      .module = module, .ptx = ptx, .kernel = kernel, .diag = diag, .array_of = kernel->array_of};

  const bool ok = check_support(&l, &reach) && operands_list_arrays(&l, &reach);
  for (size_t id = 0; ok && id < ptx->functions.count; id++)
    if (reach.functions[id] && ptx->functions.items[id].is_defined) lower_function(&l, (int)id);
  VEC_EACH (instr, kernel->source->instrs)
    if (!kernel->kernel_line) kernel->kernel_line = line_id(&l, user_line(&l, instr->location));
  kernel->kernel_place = place_id(&l, (Place){.line = kernel->kernel_line});

  ptx_reach_free(&reach);
  kernel->literals = arena_copy(&kernel->arena, l.literals.bank.data, l.literals.bank.len);
  free(l.literals.bank.data);
  map_free(&l.literals.known);
  map_free(&l.line_ids);
  map_free(&l.place_ids);
  map_free(&l.hoisted_shapes);
  map_free(&l.matrix_numbers);
  free(l.matrices.items);
  free(l.prologue.items);
  free(l.ops.items);
  if (ok) return kernel;
  lower_free(kernel);
  return NULL;
}

void lower_free(SimKernel *kernel) {
  if (!kernel) return;
  free(kernel->lines.items);
  free(kernel->places.items);
  free(kernel->param_slots.items);
  free(kernel->shared_slots.items);
  free(kernel->locals.items);
  for (int bank = 0; bank < BANK_COUNT; bank++) free(kernel->hoisted[bank].items);
  free(kernel->arrays.items);
  free(kernel->is_stored.items);
  arena_free(&kernel->arena);
  free(kernel);
}
