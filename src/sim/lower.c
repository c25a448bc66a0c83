/* Turns the functions that a kernel can reach into ops. */
#include "sim/eval.h"
#include "sim/lowering.h"

#define NONE(...)
#define X(id, name, operands, types, effects, handler) [id] = (handler),
static Eval *const EVALS[OP_UNKNOWN] = {PTX_OPS(X, NONE)};
static Handler *const HANDLERS[OP_UNKNOWN] = {PTX_OPS(NONE, X)};
#undef X

/* Instructions that lowering makes up. */
#define MADE(opcode, type, text)                                                     \
  {                                                                                  \
    .op = (opcode), .types = {type}, .vector = 1, .name = { text, sizeof(text) - 1 } \
  }
static const PtxInstr MOVE = MADE(OP_MOV, T_B64, "mov.b64"),
                      SELECT = MADE(OP_SELP, T_B64, "selp.b64");
static const PtxInstr INSERT = MADE(OP_BFI, T_B64, "bfi.b64"),
                      EXTRACT = MADE(OP_BFE, T_U64, "bfe.u64");
static const PtxInstr EXTRACT_SIGNED = MADE(OP_BFE, T_S64, "bfe.s64");

static LineId line_id(Lowering *l, SourceLine line) {
  SimKernel *kernel = l->kernel;
  if (!line.line) return 0;
  const int known = map_get(&l->constants, span_of(line.file), (uint64_t)line.line);
  if (known >= 0) return (LineId)known;
  if (kernel->lines.count == 1 << LINE_BITS) return 0;
  map_set(&l->constants, span_of(line.file), (uint64_t)line.line, (int)kernel->lines.count);
  VEC_PUSH(kernel->lines, line);
  return (LineId)(kernel->lines.count - 1);
}

static SourceLine user_line(const Lowering *l, int location) {
  const char *toolkit = l->module->build.toolkit_folder;
  return ptx_user_line(l->ptx, location, toolkit ? toolkit : PTX_LIBRARY_FOLDER);
}

static LaneKernel *find_kernel(const Op *op) {
  char sizes[MAX_PURE_OPERANDS + 2] = "";
  if (op->out_count != 1 || op->in_count > 3) return NULL;
  for (int i = 0; i <= op->in_count; i++) {
    const Slot slot = i ? op->in[i - 1] : op->out[0];
    /* A kernel leaves its result as wide as its instruction's, which must be the register's. */
    const bool is_narrowed =
        !i && slot.bits > 1 && slot.bits < 32 && slot.bits != ptx_bits(op->instr->types[0]);
    if (slot.negated || is_narrowed) return NULL;
    sizes[i] = (char)(slot.bits == 1 ? 'p' : slot.bits > 32 ? '8' : '4');
  }
  const Span name = op->instr->name;
  for (const LaneEntry *entry = lanes_best()->entries; entry->kernel; entry++) {
    if (strcmp(entry->sizes, sizes) != 0) continue;
    for (const char *at = entry->names; *at; at += strcspn(at, " ") + 1)
      if (span_equal(name, (Span){at, strcspn(at, " ")})) return entry->kernel;
  }
  return NULL;
}

static void emit_pure(Lowering *l, const PtxInstr *instr, const Slot *out, size_t out_count,
                      const Slot *in, size_t in_count) {
  Op op = operands_make_op(l, exec_pure, out, out_count, in, in_count);
  op.instr = instr;
  op.eval = EVALS[instr->op];
  op.kernel = getenv("CUSH_SCALAR") ? NULL : find_kernel(&op);
  if (op.kernel) op.run = exec_lanes;
  if ((instr->op == OP_DIV || instr->op == OP_REM) && !ptx_is_float(instr->types[0]))
    op.run = exec_division;
  VEC_PUSH(l->ops, op);
}

/* The type that a literal takes as the instruction's operand `i`, counting the destination. */
static PtxType operand_type(const PtxInstr *instr, int i) {
  switch (instr->op) {
    case OP_CVT:
    case OP_SET: return instr->types[1];
    case OP_SLCT: return instr->types[i == 3];
    case OP_SELP: return i == 3 ? T_PRED : instr->types[0];
    case OP_SHL:
    case OP_SHR: return i == 2 ? T_U32 : instr->types[0];
    case OP_MAD: return i == 3 && ptx_has(instr, M_wide) ? T_U64 : instr->types[0];
    default: return instr->types[0] ? instr->types[0] : T_U64;
  }
}

/* A register that only ever holds one value from another bank becomes that value's slot. */
static bool alias(Lowering *l, const PtxInstr *instr, const PtxOperand *destination, Slot value) {
  if (destination->kind != OPERAND_REGISTER || l->registers[destination->id].bits ||
      l->intents.definitions[destination->id] != 1 || ptx_is_predicated(instr) ||
      value.bank == BANK_FRAME ||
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

static void lower_param_move(Lowering *l, const PtxInstr *instr, const PtxVariable *param) {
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

static void lower_call(Lowering *l, const PtxInstr *instr) {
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
  op.callee = call.callee ? &l->kernel->functions[call.target->id] : NULL;
  VEC_PUSH(l->ops, op);
  free(in.items);
  free(out.items);
}

static void note_effects(Lowering *l, const PtxInstr *instr, const Site *site) {
  SimKernel *kernel = l->kernel;
  const bool is_fence = ptx_does(instr, DOES_FENCE);
  const bool releases = site->releases && !ptx_does(instr, DOES_SIGNAL);
  kernel->needs_one_core |= (is_fence || releases) && !ptx_has(instr, M_cta);
  if (!ptx_effect(instr, 0).writes) return;
  const PtxOrigin origin = ptx_origin_of(l->origins, ptx_address(instr, 0));
  const int array = origin.kind == ORIGIN_PARAM      ? origin.id
                    : origin.kind == ORIGIN_VARIABLE ? l->array_of[origin.id]
                                                     : -1;
  if (array >= 0) kernel->is_stored.items[array] = true;
  kernel->stores_anywhere |=
      (!origin.kind || origin.kind == ORIGIN_TRACKED) && instr->spaces[0] <= SPACE_GLOBAL;
}

static void lower_general(Lowering *l, const PtxInstr *instr, const Site *site, Slot carry) {
  const PtxOperand *destination = ptx_destination(instr);
  if (is_copy(instr) &&
      alias(l, instr, destination, operands_slot(l, &instr->operands[1], instr->types[0])))
    return;
  Slots in = {0}, out = {0};
  VEC(Address) addresses = {0};
  for (int i = 0; i < instr->operand_count; i++) {
    const PtxOperand *operand = &instr->operands[i];
    /* A third address is that of an mbarrier. */
    if (operand->is_address)
      VEC_PUSH(addresses, operands_address(l, operand, instr->spaces[addresses.count == 1]));
    else if (ptx_item_count(operand) && ptx_item(operand, 0)->kind != OPERAND_LABEL)
      operands_flatten(l, operand, operand_type(instr, i), operand == destination ? &out : &in);
  }
  if (ptx_does(instr, DOES_CARRY)) VEC_PUSH(in, carry);
  if (ptx_has(instr, M_cc)) VEC_PUSH(out, carry);
  VEC_EACH (slot, out)
    if (slot->bank != BANK_FRAME) *slot = l->scratch;
  if (EVALS[instr->op]) {
    emit_pure(l, instr, out.items, MIN(out.count, MAX_PURE_OPERANDS), in.items,
              MIN(in.count, MAX_PURE_OPERANDS));
  } else {
    Op op = operands_make_op(l, HANDLERS[instr->op], out.items, out.count, in.items, in.count);
    op.instr = instr;
    op.site = *site;
    op.addresses =
        arena_copy(&l->kernel->arena, addresses.items, addresses.count * sizeof(Address));
    VEC_PUSH(l->ops, op);
    note_effects(l, instr, site);
  }
  free(in.items);
  free(out.items);
  free(addresses.items);
}

static void lower_rules(Lowering *l, const PtxInstr *instr) {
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

/* What one function's lowering keeps beside the operands. */
typedef struct {
  PtxFlow flow;
  Slot carry;
  int *op_of_block;
  int *mark_at; /* by instruction: its mark, plus 1 */
  int *echo_at; /* by instruction: the op of the speculative load that it selects, plus 1 */
  int mark_count;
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

static void lower_instruction(Lowering *l, Body *body, int at) {
  const PtxInstr *instr = &l->source->instrs.items[at];
  const Intent *intent = &l->intents.intents[at];
  const size_t first = l->ops.count;
  if (body->mark_at[at]) {
    VEC_PUSH(l->ops, operands_make_op(l, exec_mark, NULL, 0, NULL, 0));
    VEC_LAST(l->ops).mark = body->mark_at[at] - 1;
  }
  if (body->echo_at[at]) {
    Op echo = l->ops.items[body->echo_at[at] - 1];
    echo.run = exec_echo;
    echo.out_count = 0;
    echo.is_step = false;
    echo.site.is_speculative = false;
    echo.site.is_echo = true;
    echo.predicate = operands_slot(l, &instr->operands[3], T_PRED);
    echo.predicate.negated ^=
        l->intents.intents[echo.instr - l->source->instrs.items].is_wanted_when_false;
    VEC_PUSH(l->ops, echo);
  }
  const size_t own = l->ops.count;
  if (has_bad_subscript(l, instr))
    VEC_PUSH(l->ops, operands_make_op(l, exec_bad_subscript, NULL, 0, NULL, 0));
  const PtxVariable *param = ptx_named_param(l->ptx, instr);
  if (param)
    lower_param_move(l, instr, param);
  else if (instr->op == OP_CALL)
    lower_call(l, instr);
  else
    lower_general(l, instr, &intent->site, body->carry);
  if (intent->selp >= 0 && !param) {
    if (body->echo_at[intent->selp])
      VEC_LAST(l->ops).site.is_speculative = false;
    else
      body->echo_at[intent->selp] = (int)l->ops.count;
  }
  if (intent->skipped_at >= 0 &&
      (body->mark_at[intent->skipped_at] || body->mark_count < MAX_MARKS)) {
    if (!body->mark_at[intent->skipped_at]) body->mark_at[intent->skipped_at] = ++body->mark_count;
    VEC_LAST(l->ops).mark = body->mark_at[intent->skipped_at] - 1;
  }
  /* A tool that follows the source must also see the lines that need no work. */
  if (l->ops.count == own && l->module->build.is_unoptimised && l->options->inspection)
    VEC_PUSH(l->ops, operands_make_op(l, exec_nothing, NULL, 0, NULL, 0));
  if (l->ops.count > own) l->ops.items[own].is_step = true;
  lower_rules(l, instr);

  int outermost = instr->location;
  while (outermost >= 0 && l->ptx->locations.items[outermost].caller >= 0)
    outermost = l->ptx->locations.items[outermost].caller;
  const LineId line = line_id(l, user_line(l, instr->location)),
               outer_line = line_id(l, user_line(l, outermost));
  for (size_t i = first; i < l->ops.count; i++) {
    Op *op = &l->ops.items[i];
    if (op->run == exec_echo) continue;
    op->line = line;
    op->outer_line = outer_line;
    if (i >= own && ptx_is_predicated(instr))
      op->predicate = operands_slot(l, &instr->predicate, T_PRED);
  }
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
  const bool has_test = l->options->inspection && head >= 0 && blocks[b].successors.count == 2 &&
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
      const LineId line = l->ops.count ? VEC_LAST(l->ops).line : 0;
      VEC_PUSH(l->ops, operands_make_op(l, exec_bra, NULL, 0, NULL, 0));
      VEC_LAST(l->ops).constant = (uint64_t)b + 1;
      VEC_LAST(l->ops).line = line;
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
  l->origins = ptx_origins(l->ptx, source, source->is_kernel ? l->request->is_pointer : NULL);
  l->intents = intent_read(l->ptx, source, &body.flow, l->module->build.is_unoptimised);
  l->registers = mem_alloc(source->registers.count, sizeof(Slot));
  l->tags = mem_alloc(source->registers.count, sizeof(Slot));
  l->prologue.count = l->ops.count = 0;
  l->scratch = operands_new_slot(l, 64);
  body.carry = operands_new_slot(l, 1);

  function->params = header_slots(l, source->header.first_param, source->header.param_count,
                                  &function->param_count);
  function->results = header_slots(l, source->header.first_result, source->header.result_count,
                                   &function->result_count);
  settle_unset_registers(l, &body.flow);
  lower_blocks(l, &body);
  link_ops(l, &body);
  function->frame_bytes +=
      UNIT_BYTES; /* a lane kernel may look at a whole slot where there is half */

  map_free(&l->frame_constants);
  map_free(&l->local_offsets);
  ptx_origins_free(l->origins);
  ptx_flow_free(&body.flow);
  void *arrays[] = {body.op_of_block, body.mark_at,       body.echo_at,           l->registers,
                    l->tags,          l->intents.intents, l->intents.definitions, l->intents.uses};
  for (size_t i = 0; i < COUNT_OF(arrays); i++) free(arrays[i]);
}

static bool check_support(const Lowering *l, const PtxReach *reach) {
  if (l->kernel->source->needs_clusters)
    return diag_fail(l->diag, 0, "the simulator does not support clusters (__cluster_dims__)");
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

SimKernel *lower_kernel(SimModule *module, int function, const LaunchRequest *request,
                        const SimOptions *options, Diag *diag) {
  const PtxModule *ptx = module->ptx;
  SimKernel *kernel = mem_alloc(1, sizeof *kernel);
  PtxReach reach = ptx_reach(ptx, function);
  *kernel = (SimKernel){.source = &ptx->functions.items[function],
                        .function_count = ptx->functions.count,
                        .dynamic_shared = -1,
                        .needs_one_core = reach.allocates,
                        .syncs_grid = reach.syncs_grid};
  kernel->functions = arena_alloc(&kernel->arena, ptx->functions.count * sizeof(SimFunction));
  kernel->entry = &kernel->functions[function];
  VEC_PUSH(kernel->lines, (SourceLine){0});
  Lowering l = {.module = module,
                .ptx = ptx,
                .request = request,
                .options = options,
                .kernel = kernel,
                .diag = diag,
                .array_of = mem_alloc(ptx->variables.count, sizeof(int))};

  const bool ok = check_support(&l, &reach) && operands_list_arrays(&l, &reach);
  for (size_t id = 0; ok && id < ptx->functions.count; id++)
    if (reach.functions[id] && ptx->functions.items[id].is_defined) lower_function(&l, (int)id);
  VEC_EACH (instr, kernel->source->instrs)
    if (!kernel->kernel_line) kernel->kernel_line = line_id(&l, user_line(&l, instr->location));

  ptx_reach_free(&reach);
  map_free(&l.constants);
  free(l.array_of);
  free(l.prologue.items);
  free(l.ops.items);
  if (ok) return kernel;
  lower_free(kernel);
  return NULL;
}

void lower_free(SimKernel *kernel) {
  if (!kernel) return;
  free(kernel->lines.items);
  free(kernel->constants.data);
  free(kernel->param_slots.items);
  free(kernel->locals.items);
  free(kernel->arrays.items);
  free(kernel->is_stored.items);
  arena_free(&kernel->arena);
  free(kernel);
}
