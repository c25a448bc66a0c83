/* Writes a guarded twin of each kernel after the module's own text. */
#include <string.h>

#include "guard/rewriter.h"
#include "model/needs.h"

static bool is_hoisted(const Rewriter *r, const PtxVariable *variable) {
  return variable->space == SPACE_SHARED && variable->function >= 0 &&
         r->reach.variables[variable - r->module->variables.items];
}

static void emit_instruction(Rewriter *r, const PtxInstr *instr) {
  if (instr->op == OP_TRAP || instr->op == OP_BRKPT) {
    const char *done = emit_label(r);
    emit_skip(r, instr, done);
    emit_stop(r, instr, (GuardSite){.cause = CAUSE_TRAP});
    return emit(r, "%s:", done);
  }
  if (instr->op == OP_EXIT || (instr->op == OP_RET && r->function->is_kernel))
    return emit(r, "%.*s bra " GUARD_LEAVE ";", (int)(instr->name.text - instr->text.text),
                instr->text.text);
  if (instr->op == OP_RET) calls_emit_return(r);
  if (instr == r->latch)
    return emit(r, "%.*s bra %s; %s:", (int)(instr->name.text - instr->text.text), instr->text.text,
                r->latch_target, r->after_latch);
  if (!checks_emit(r, instr)) emit(r, "%.*s", SPAN_ARGS(instr->text));
  bounds_follow(r, instr);
}

/* At a backward branch, the test of the fuel joins the loop's own. */
static void burn_fuel(Rewriter *r, const PtxInstr *instr, int fuel) {
  const char *stays = emit_label(r);
  const bool joins =
      instr->op == OP_BRA && ptx_is_predicated(instr) && instr->operands[0].kind == OPERAND_LABEL &&
      r->flow.blocks.items[r->flow.block_of[instr->operands[0].id]].rank <=
          r->flow.blocks.items[r->flow.block_of[instr - r->function->instrs.items]].rank;
  const Span target = instr == r->latch ? span_of(r->latch_target)
                      : joins           ? instr->operands[0].text
                                        : (Span){0};
  emit(r, "sub.s32 %%g_fuel, %%g_fuel, %d;", fuel);
  if (joins) {
    emit(r, "setp.gt.and.s32 %%g_p, %%g_fuel, 0, %s%.*s; @%%g_p bra %.*s;",
         instr->predicate.negated ? "!" : "", SPAN_ARGS(instr->predicate.text), SPAN_ARGS(target));
    emit_skip(r, instr, stays);
  } else {
    emit(r, "setp.gt.s32 %%g_p, %%g_fuel, 0; @%%g_p bra %s;", stays);
  }
  emit_refuel(r, instr);
  if (joins) emit(r, "bra %.*s;", SPAN_ARGS(target));
  emit(r, "%s:", stays);
}

static void declare_registers(Rewriter *r) {
  emit(r,
       ".reg .b64 %%g_a, %%g_b, %%g_s, %%g_t, %%g_n, %%g_view, %%g_end, %%g_state, %%g_context;");
  emit(r,
       ".reg .b32 %%g_w, %%g_v, %%g_faults, %%g_fuel, %%g_depth; .reg .pred %%g_p, %%g_q, %%g_ok;");
  emit(r,
       ".reg .b64 %%g_zero, %%g_where, %%g_offset<%d>, %%g_limit<%d>; .reg .pred %%g_first, "
       "%%g_spare;",
       MAX_GROUPS, MAX_GROUPS);
  for (int id = 0; id < (int)r->function->registers.count; id++)
    if (ptx_is_tracked(r->traced, id)) emit(r, ".reg .b64 %%g_base%d, %%g_size%d;", id, id);
}

/* The assembler wants nothing between a call and the moves of its parameters, so those are left
 * out here and written with the call. Returns the call if the instruction is part of one. */
static const PtxInstr *call_around(const Rewriter *r, const PtxInstr *instr, PtxCall *call) {
  const PtxInstr *first = r->function->instrs.items, *last = &VEC_LAST(r->function->instrs),
                 *at = instr;
  if (instr->op == OP_ST)
    while (at < last && at->op == OP_ST && ptx_named_param(r->module, at)) at++;
  else
    while (at > first && at->op == OP_LD && ptx_named_param(r->module, at)) at--;
  if (!ptx_call(r->module, at, call)) return NULL;
  return at - instr <= calls_argument_stores(r, at, call) &&
                 instr - at <= calls_result_loads(r, at, call)
             ? at
             : NULL;
}

static void emit_body(Rewriter *r, const int *fuel) {
  const PtxFunction *function = r->function;
  const char *copied = function->body.text;
  for (int at = 0; at < (int)function->instrs.count;) {
    const PtxInstr *instr = &function->instrs.items[at];
    /* The entry code follows the function's declarations, and comes before any label or scope. */
    const char *start = at ? copied : function->first_statement;
    emit_gap(r, copied, start);
    if (!at) calls_emit_entry(r), emit(r, "mov.u32 %%g_fuel, %d;", FIRST_FUEL);
    emit_gap(r, start, instr->text.text);
    hoist_emit(r, at, fuel);
    if (fuel[at]) burn_fuel(r, instr, fuel[at]);
    PtxCall call;
    const PtxInstr *around = call_around(r, instr, &call);
    int next = around ? at : stretch_emit(r, at, fuel);
    if (around == instr)
      calls_emit_call(r, instr, &call);
    else if (!around && next == at)
      emit_instruction(r, instr);
    at = MAX(next, at + 1);
    copied = function->instrs.items[at - 1].text.text + function->instrs.items[at - 1].text.len;
  }
  emit_gap(r, copied, function->body.text + function->body.len);
}

/* A kernel that states its block's size takes the limit as a number of blocks. */
static void limit_registers(Rewriter *r) {
  enum { MAX_BLOCKS = 16 };
  const unsigned *required = r->function->required_threads;
  const unsigned threads = required[0] ? required[0] * MAX(required[1], 1) * MAX(required[2], 1)
                                       : r->function->max_threads;
  if (!threads) return emit(r, ".maxnreg %d", r->kernel->max_registers);
  const unsigned resident = needs_resident_threads((Needs){.registers = r->kernel->max_registers});
  emit(r, ".minnctapersm %u", MAX(MIN(resident / ROUND_UP(threads, 32), MAX_BLOCKS), 1));
}

static void emit_twin(Rewriter *r, int id) {
  const PtxFunction *function = r->function = &r->module->functions.items[id];
  r->traced = r->origins[id];
  r->flow = ptx_flow(function);
  r->zero_bits = stretch_find_alignments(r);
  r->sole_definitions = ranges_find_definitions(r);
  int *fuel = loops_fuel(r);
  /* Only the body tells how many words the header must list. */
  Text body = {0}, *out = r->out;
  r->out = &body;
  if (function->is_kernel) emit(r, "%.*s", SPAN_ARGS(function->directives));
  if (function->is_kernel && r->kernel->max_registers) limit_registers(r);
  emit(r, "{");
  declare_registers(r);
  emit_body(r, fuel);
  if (!function->is_kernel) emit_share_faults(r);
  emit(r, "%s %s", function->is_kernel ? "bra " GUARD_LEAVE ";" : "ret;", text_span(&r->cold).text);
  free(r->cold.data);
  r->cold = (Text){0};
  emit_leave(r);
  emit(r, "}");
  r->out = out;
  calls_emit_header(r, function);
  text_add(out, body.data, body.len);
  free(body.data);
  free(fuel);
  free(r->zero_bits);
  free(r->sole_definitions);
  ptx_flow_free(&r->flow);
}

static bool has_twin(const Rewriter *r, size_t id) {
  return r->reach.functions[id] && r->module->functions.items[id].is_defined;
}

static void emit_kernel(Rewriter *r, Text *out, Map *hoisted) {
  const PtxModule *module = r->module;
  const size_t count = module->functions.count;
  r->reach = ptx_reach(module, r->kernel->original);
  r->origins = mem_alloc(count, sizeof(PtxOrigins *));
  r->out = out;
  words_choose_home(r);
  r->kernel->has_children = r->reach.launches;
  if (r->reach.launches) r->kernel->unchecked = span_of("the launch of a child grid");
  VEC_EACH (variable, module->variables) {
    if (!is_hoisted(r, variable) || map_get(hoisted, span_of(variable->name), 0) >= 0) continue;
    map_set(hoisted, span_of(variable->name), 0, 0);
    emit(r, ".shared .align %zu .b8 %s[%zu];", variable->align_bytes, variable->name,
         variable->bytes);
  }
  for (size_t id = 0; id < count; id++) {
    const PtxFunction *function = &module->functions.items[id];
    if (!has_twin(r, id)) continue;
    r->origins[id] = ptx_origins(module, function,
                                 (int)id == r->kernel->original ? r->kernel->is_pointer : NULL);
    if (function->is_kernel) continue;
    r->has_context = true;
    calls_emit_header(r, function);
    emit(r, ";");
  }
  /* The helpers come first in the text, but only the twins tell which are needed. */
  Text twins = {0};
  r->out = &twins;
  for (size_t id = 0; id < count; id++)
    if (has_twin(r, id) &&
        (!module->functions.items[id].is_kernel || (int)id == r->kernel->original))
      emit_twin(r, (int)id);
  r->out = out;
  helpers_emit(r);
  text_add(out, twins.data, twins.len);

  free(twins.data);
  for (size_t id = 0; id < count; id++) ptx_origins_free(r->origins[id]);
  free(r->origins);
  ptx_reach_free(&r->reach);
}

/* The guard's code needs PTX 6.3 and sm_70, which still allow all that older PTX does. */
static void copy_original(const PtxModule *ptx, bool keeps_kernels, Text *out) {
  const Span version = ptx->version, target = ptx->target;
  const char *copied = ptx->text.text;
  if (version.len && version.text < target.text && span_starts(target, "sm_")) {
    const Span new_version = ptx_has_version(ptx, 6, 3) ? version : span_of("6.3");
    const Span new_target =
        strtol(target.text + strlen("sm_"), NULL, 10) < 70 ? span_of("sm_70") : target;
    const char *gap = version.text + version.len;
    text_add(out, copied, (size_t)(version.text - copied));
    text_add(out, new_version.text, new_version.len);
    text_add(out, gap, (size_t)(target.text - gap));
    text_add(out, new_target.text, new_target.len);
    copied = target.text + target.len;
  }
  VEC_EACH (function, ptx->functions) {
    if (keeps_kernels || !function->is_kernel || !function->is_defined ||
        function->body.text < copied)
      continue;
    text_add(out, copied, (size_t)(function->body.text - copied));
    text_put(out, " ret; ");
    copied = function->body.text + function->body.len;
  }
  text_add(out, copied, (size_t)(ptx->text.text + ptx->text.len - copied));
  text_put(out, "\n");
}

/* A twin's own lines in the PTX are none of the user's. */
static void forget_added_lines(PtxModule *ptx, size_t original_count) {
  for (size_t id = original_count; id < ptx->functions.count; id++) {
    VEC_EACH (instr, ptx->functions.items[id].instrs) {
      const SourceLine at = ptx_user_line(ptx, instr->location, NULL);
      if (at.line && !strcmp(at.file, PTX_OWN_FILE)) instr->location = -1;
    }
  }
}

/* Debug information names places in the kernels, and a child grid runs one as it is. */
static bool needs_originals(const PtxModule *ptx) {
  bool needs = false;
  VEC_EACH (section, ptx->sections) needs |= !span_starts(*section, ".debug_str");
  VEC_EACH (function, ptx->functions)
    needs |= span_starts(span_of(function->name), PTX_DEVICE_RUNTIME);
  return needs;
}

static const bool *find_pointed_at(const PtxModule *ptx, Arena *arena) {
  bool *is = arena_alloc(arena, ptx->variables.count);
  VEC_EACH (function, ptx->functions)
    VEC_EACH (instr, function->instrs)
      for (const PtxOperand *operand = instr->operands;
           operand < instr->operands + instr->operand_count; operand++)
        if (operand->kind == OPERAND_VARIABLE && !operand->is_address)
          is[operand->id] = !ptx->variables.items[operand->id].is_extern;
  return is;
}

Guard *guard_new(const PtxModule *ptx, const GuardTarget *targets, size_t count,
                 const GuardOptions *options, Diag *diag) {
  Guard *guard = mem_alloc(1, sizeof *guard);
  guard->original = ptx;
  Text text = {0};
  Map hoisted = {0};
  copy_original(ptx, options->keeps_originals || needs_originals(ptx), &text);
  const bool *is_pointed_at = find_pointed_at(ptx, &guard->arena);
  for (size_t i = 0; i < count; i++) {
    const size_t params = (size_t)ptx->functions.items[targets[i].function].header.param_count;
    GuardedKernel kernel = {
        .original = targets[i].function,
        .is_pointer = arena_alloc(&guard->arena, params + 1),
        .first_site =
            options->is_for_program
                ? span_hash(span_of(ptx->functions.items[targets[i].function].name)) % MAX_SITES
                : 0,
        .max_registers = targets[i].max_registers};
    memcpy(kernel.is_pointer, targets[i].is_pointer, params);
    emit_kernel(&(Rewriter){.module = ptx,
                            .options = options,
                            .is_pointed_at = is_pointed_at,
                            .kernel = &kernel,
                            .number = (int)i,
                            .arena = &guard->arena},
                &text, &hoisted);
    VEC_PUSH(guard->kernels, kernel);
  }
  Diag cause;
  guard->ptx = ptx_parse(text.data, text.len, &cause);
  bool ok = guard->ptx || diag_fail(diag, 0, "cannot guard the PTX: %.900s", cause.message);
  if (guard->ptx) forget_added_lines(guard->ptx, ptx->functions.count);
  for (size_t i = 0; ok && i < count; i++) {
    text.len = 0;
    text_format(&text, "%s$g%zu", ptx->functions.items[targets[i].function].name, i);
    guard->kernels.items[i].guarded = ptx_find_function(guard->ptx, text.data);
    ok = guard->kernels.items[i].guarded >= 0 ||
         diag_fail(diag, 0, "the PTX ends inside a comment or a directive");
  }
  map_free(&hoisted);
  free(text.data);
  if (ok) return guard;
  guard_free(guard);
  return NULL;
}

void guard_free(Guard *guard) {
  if (!guard) return;
  VEC_EACH (kernel, guard->kernels) {
    free(kernel->sites.items);
    free(kernel->pointers.items);
    free(kernel->words.items);
  }
  free(guard->kernels.items);
  ptx_free(guard->ptx);
  arena_free(&guard->arena);
  free(guard);
}

enum { MOST_REGISTERS = 255 };

/* The most registers with which as many threads run at once. */
static int fill_up(int registers) {
  const unsigned threads = needs_resident_threads((Needs){.registers = registers});
  while (registers < MOST_REGISTERS &&
         needs_resident_threads((Needs){.registers = registers + 1}) == threads)
    registers++;
  return registers;
}

/* A twin never takes so many that its largest block shrinks. */
int guard_register_budget(const PtxFunction *original, int registers, bool spills) {
  enum { FULL_OCCUPANCY = 32, MAX_THREADS = 1024 };
  const Span stated = original->directives;
  if (!registers ||
      (stated.len && (memmem(stated.text, stated.len, ".minnctapersm", strlen(".minnctapersm")) ||
                      memmem(stated.text, stated.len, ".maxnreg", strlen(".maxnreg")))))
    return 0;
  const unsigned threads =
      MIN(needs_resident_threads((Needs){.registers = registers}), MAX_THREADS);
  const int budget = fill_up(MAX(registers, FULL_OCCUPANCY)),
            more = fill_up(MIN(budget + 1, MOST_REGISTERS));
  return spills && needs_resident_threads((Needs){.registers = more}) >= threads ? more : budget;
}

const PtxModule *guard_ptx(const Guard *guard) { return guard->ptx; }

int guard_twin(const Guard *guard, size_t target) { return guard->kernels.items[target].guarded; }

Span guard_unchecked(const Guard *guard, size_t target) {
  return guard->kernels.items[target].unchecked;
}
