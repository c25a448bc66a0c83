/* Calls in guarded code. A twin takes, after its own parameters, the Context, its depth, and the
 * bounds of each word that it uses as a pointer. Calls of the runtime's functions are made safe
 * or replaced. */
#include <string.h>

#include "guard/rewriter.h"
#include "ptx/printf.h"

enum { MAX_DEPTH = 1000, CALLS_PER_POLL = 256 };

static const PtxVariable *variable_at(const Rewriter *r, int id) {
  return &r->module->variables.items[id];
}
static int word_count(const PtxVariable *param) { return (int)(param->bytes / 8); }

static Span inner(Span list) {
  return list.len ? (Span){list.text + 1, list.len - 2} : (Span){"", 0};
}

void calls_emit_header(Rewriter *r, const PtxFunction *function) {
  const PtxHeader *header = &function->header;
  text_format(r->out, "\n%s %.*s %s$g%d(%.*s", function->is_kernel ? ".visible .entry" : ".func",
              SPAN_ARGS(header->results), function->name, r->number,
              SPAN_ARGS(inner(header->params)));
  if (function->is_kernel && r->kernel->words_symbol) return text_put(r->out, ")");
  text_put(r->out, header->param_count ? ", " : "");
  if (function->is_kernel)
    return text_format(r->out, ".param .align 8 .b8 g_words[%zu])", 8 * r->kernel->words.count);
  for (int i = 0; i < header->param_count; i++) {
    const PtxVariable *param = variable_at(r, header->first_param + i);
    for (int word = param->word; word < param->word + word_count(param); word++)
      if (ptx_is_tracked(r->origins[header->function], word))
        text_format(r->out, ".param .b64 g_base%d, .param .b64 g_size%d, ", word, word);
  }
  text_put(r->out, ".param .b64 g_context, .param .b32 g_depth)");
}

static void enter_kernel(Rewriter *r) {
  words_load(r, "%g_state", (GuardWord){.kind = WORD_STATE});
  emit(r, "mov.u32 %%g_faults, 0; mov.u32 %%g_depth, 0;");
  emit(r, ".local .align 16 .b8 g_own_context[%zu]; mov.u64 %%g_context, g_own_context;",
       sizeof(Context));
  if (!r->has_context) return;
  emit_tag(r, "%g_t");
  emit(r, "st.local.u64 [%%g_context+%zu], %%g_t;", offsetof(Context, tag));
  emit(r, "st.local.v2.u64 [%%g_context], {%%g_state, 0}; mov.u64 %%g_b, -1; mov.u64 %%g_s, 0;");
  bounds_widen_to_locals(r);
  emit(r, "st.local.v2.u64 [%%g_context+%zu], {%%g_b, %%g_s};", offsetof(Context, stack));
}

/* The distance from the Context to a local variable of this call is the stack in use. */
static void check_stack(Rewriter *r) {
  const PtxInstr *first = r->function->instrs.items;
  const char *has_room = emit_label(r), *is_early = emit_label(r);
  emit(r, ".local .align 8 .b8 g_marker[8]; mov.u64 %%g_t, g_marker;");
  emit(r, "sub.s64 %%g_t, %%g_t, %%g_context; abs.s64 %%g_t, %%g_t; setp.lt.u64 %%g_p, %%g_t, %zu;",
       PTX_RECURSION_BYTES + r->reach.local_bytes);
  emit(r, "setp.lt.and.u32 %%g_p, %%g_depth, %d, %%g_p; @%%g_p bra %s;", MAX_DEPTH, has_room);
  emit(r, "cvt.u64.u32 %%g_a, %%g_depth; mov.u64 %%g_b, 0; mov.u64 %%g_s, 0;");
  emit_fault(
      r, emit_string(r, "%d", 2 * emit_site(r, first, (GuardSite){.cause = CAUSE_STACK_OVERFLOW})));
  emit(r,
       "bra " GUARD_LEAVE "; %s: ld.local.u32 %%g_w, [%%g_context+%zu]; add.u32 %%g_w, %%g_w, 1;",
       has_room, offsetof(Context, calls));
  emit(r, "st.local.u32 [%%g_context+%zu], %%g_w; and.b32 %%g_w, %%g_w, %d;",
       offsetof(Context, calls), CALLS_PER_POLL - 1);
  emit(r, "setp.ne.u32 %%g_p, %%g_w, 0; @%%g_p bra %s;", is_early);
  emit_poll(r, first);
  emit(r, "%s:", is_early);
}

void calls_emit_entry(Rewriter *r) {
  if (r->function->is_kernel) return enter_kernel(r);
  const PtxHeader *header = &r->function->header;
  emit(r,
       "ld.param.u64 %%g_context, [g_context]; ld.param.u32 %%g_depth, [g_depth]; ld.local.u64 "
       "%%g_state, [%%g_context];");
  emit_take_faults(r);
  for (int i = 0; i < header->param_count; i++) {
    const PtxVariable *param = variable_at(r, header->first_param + i);
    for (int word = param->word; word < param->word + word_count(param); word++)
      if (ptx_is_tracked(r->traced, word))
        emit(r, "ld.param.u64 %%g_base%d, [g_base%d]; ld.param.u64 %%g_size%d, [g_size%d];", word,
             word, word, word);
  }
  if (r->reach.recurses && r->function->instrs.count) check_stack(r);
}

static const char *bounds_of_word(Rewriter *r, int word) {
  return ptx_is_tracked(r->traced, word) ? emit_string(r, "{%%g_base%d, %%g_size%d}", word, word)
                                         : "{0, 0}";
}

void calls_emit_return(Rewriter *r) {
  emit_share_faults(r);
  const PtxHeader *header = &r->function->header;
  const PtxVariable *result = header->result_count ? variable_at(r, header->first_result) : NULL;
  for (int i = 0; result && i < MIN(word_count(result), RESULT_WORDS); i++)
    emit(r, "st.local.v2.u64 [%%g_context+%zu], %s;",
         offsetof(Context, result_bounds) + (size_t)16 * i, bounds_of_word(r, result->word + i));
}

static void take_result_bounds(Rewriter *r, const PtxInstr *instr, const PtxCall *call) {
  const PtxVariable *result = variable_at(r, call->results->items[0].id);
  for (int i = 0; i < word_count(result); i++) {
    const int word = result->word + i;
    if (!ptx_is_tracked(r->traced, word)) continue;
    if (i < RESULT_WORDS) {
      emit(r, "ld.local.v2.u64 %s, [%%g_context+%zu];", bounds_of_word(r, word),
           offsetof(Context, result_bounds) + (size_t)16 * i);
      continue;
    }
    for (const PtxInstr *load = instr + 1; load <= instr + calls_result_loads(r, instr, call);
         load++) {
      const int64_t item = i - load->operands[1].value / 8;
      if (ptx_bits(load->types[0]) == 64 && item >= 0 && item < load->vector)
        emit(r, "mov.b64 %%g_a, %.*s;", SPAN_ARGS(ptx_item(&load->operands[0], (int)item)->text));
    }
    bounds_look_up(r, emit_string(r, "%%g_base%d", word), emit_string(r, "%%g_size%d", word));
  }
}

/* The store that gives an argument its value: the compiler puts it just before the call. */
static const PtxOperand *argument(const Rewriter *r, const PtxInstr *instr, const PtxCall *call,
                                  int index) {
  while (index < call->args->count && instr-- > r->function->instrs.items)
    if (instr->op == OP_ST &&
        ptx_named_param(r->module, instr) == variable_at(r, call->args->items[index].id))
      return &instr->operands[1];
  return NULL;
}

static void repeat_arguments(Rewriter *r, const PtxInstr *instr, const PtxCall *call) {
  for (const PtxInstr *before = instr - calls_argument_stores(r, instr, call); before < instr;
       before++)
    emit(r, "%.*s", SPAN_ARGS(before->text));
}

static void call_twin(Rewriter *r, const PtxInstr *instr, const PtxCall *call,
                      const PtxFunction *callee) {
  Text extra = {0};
  emit_share_faults(r);
  emit(r, "{");
  for (int i = 0; i < callee->header.param_count; i++) {
    const PtxVariable *param = variable_at(r, callee->header.first_param + i);
    for (int k = 0; k < word_count(param); k++) {
      const int word = variable_at(r, call->args->items[i].id)->word + k;
      if (!ptx_is_tracked(r->origins[callee->header.function], param->word + k)) continue;
      const bool is_known = ptx_is_tracked(r->traced, word);
      emit(r, ".param .b64 g_b%d; st.param.b64 [g_b%d], %s;", word, word,
           is_known ? emit_string(r, "%%g_base%d", word) : "0");
      emit(r, ".param .b64 g_s%d; st.param.b64 [g_s%d], %s;", word, word,
           is_known ? emit_string(r, "%%g_size%d", word) : "0");
      text_format(&extra, "g_b%d, g_s%d, ", word, word);
    }
  }
  emit(r,
       "add.u32 %%g_w, %%g_depth, 1; .param .b64 g_c; st.param.b64 [g_c], %%g_context; .param .b32 "
       "g_d; st.param.b32 [g_d], %%g_w;");
  repeat_arguments(r, instr, call);
  emit(r, "call %.*s%s%s$g%d, (%.*s%s%sg_c, g_d);", SPAN_ARGS(call->results->text),
       call->results->count ? ", " : "", callee->name, r->number,
       SPAN_ARGS(inner(call->args->text)), call->args->count ? ", " : "", text_span(&extra).text);
  emit(r, "}");
  free(extra.data);
}

static bool fits(const Rewriter *r, const PtxOperand *given, int first, int count) {
  for (int i = 0; given->count == count && i < count; i++)
    if (given->items[i].kind != OPERAND_VARIABLE ||
        variable_at(r, given->items[i].id)->bytes != variable_at(r, first + i)->bytes)
      return false;
  return given->count == count;
}

static bool can_call(const Rewriter *r, const PtxCall *call, const PtxFunction *callee) {
  const PtxHeader *header = &callee->header;
  return callee->is_defined && !callee->is_kernel &&
         fits(r, call->args, header->first_param, header->param_count) &&
         fits(r, call->results, header->first_result, header->result_count);
}

/* Repeats the loads of a call's result, which must follow it directly. */
static void take_results(Rewriter *r, const PtxInstr *instr, const PtxCall *call) {
  for (int i = 1; i <= calls_result_loads(r, instr, call); i++)
    emit(r, "%.*s", SPAN_ARGS(instr[i].text));
}

/* A pointer holds the address of an unguarded function. The guard calls that function's twin. */
static void call_pointer(Rewriter *r, const PtxInstr *instr, const PtxCall *call,
                         const char *done) {
  VEC_EACH (callee, r->module->functions) {
    if (!r->reach.address_taken[callee->header.function] || !can_call(r, call, callee)) continue;
    const char *other = emit_label(r);
    emit(r, "mov.u64 %%g_t, %s; setp.ne.u64 %%g_p, %%g_t, %.*s; @%%g_p bra %s;", callee->name,
         SPAN_ARGS(call->target->text), other);
    call_twin(r, instr, call, callee);
    take_results(r, instr, call);
    emit_take_faults(r);
    emit(r, "bra %s; %s:", done, other);
  }
  emit_stop(r, instr, (GuardSite){.cause = CAUSE_CALL});
}

/* The text of an argument that is a string literal, or NULL. */
static const char *literal(Rewriter *r, const PtxOperand *value) {
  const PtxOrigin origin = value ? ptx_origin_of(r->traced, value) : (PtxOrigin){0};
  const PtxVariable *variable = origin.kind == ORIGIN_VARIABLE ? variable_at(r, origin.id) : NULL;
  if (!variable || variable->name[0] != '$') return NULL;
  return emit_string(r, "%.*s", (int)variable->initial_bytes,
                     variable->initial ? (const char *)variable->initial : "");
}

/* %g_a holds the pointer and %g_n how much printf may read of it. */
static void check_string(Rewriter *r, const PtxInstr *instr, const char *refused) {
  const char *good = emit_label(r);
  emit(r, "setp.eq.u64 %%g_p, %%g_a, 0; @%%g_p bra %s;", good);
  bounds_look_up(r, "%g_b", "%g_s");
  /* A string inside a view that the kernel was given ends with that view. */
  emit(r, "mov.pred %%g_q, 0;");
  for (int i = 0; r->function->is_kernel && i < r->function->header.param_count; i++) {
    if (!r->kernel->is_pointer[i]) continue;
    bounds_of_origin(r, (PtxOrigin){.kind = ORIGIN_PARAM, .id = i}, "%g_view", "%g_t");
    emit(r,
         "sub.u64 %%g_end, %%g_a, %%g_view; setp.lt.u64 %%g_p, %%g_end, %%g_t; setp.lt.and.u64 "
         "%%g_ok, %%g_t, %%g_s, %%g_q;");
    emit(r,
         "@%%g_ok mov.pred %%g_p, 0; @%%g_p mov.u64 %%g_b, %%g_view; @%%g_p mov.u64 %%g_s, %%g_t; "
         "or.pred %%g_q, %%g_q, %%g_p;");
  }
  emit_helper_call(r, "measure", "{%g_t, %g_a}", "%g_a", "%g_b", "%g_s", "%g_n", NULL);
  emit(r, "setp.eq.u64 %%g_p, %%g_t, 0; @%%g_p bra %s;", good);
  emit_fault(r, emit_string(r, "%d",
                            2 * emit_site(r, instr,
                                          (GuardSite){.cause = CAUSE_RANGE,
                                                      .is_access = true,
                                                      .action = ACCESS_READ,
                                                      .access_bytes = 1})));
  emit(r, "bra %s; %s:", refused, good);
}

static void check_printf(Rewriter *r, const PtxInstr *instr, const PtxCall *call,
                         const char *refused) {
  const PtxOperand *pointer = argument(r, instr, call, 0), *args = argument(r, instr, call, 1);
  PrintfScan scan = {.at = literal(r, pointer)};
  if (!scan.at && pointer) {
    emit(r, "mov.u64 %%g_a, %.*s; mov.u64 %%g_n, -1;", SPAN_ARGS(pointer->text));
    check_string(r, instr, refused);
  }
  if (!scan.at && !r->kernel->unchecked.len)
    r->kernel->unchecked = span_of("the arguments of a printf whose format is no literal");
  for (PrintfConversion conversion; scan.at && args && printf_next(&scan, &conversion);) {
    if (!conversion.letter) continue;
    /* A format may ask for more arguments than there are. */
    const PtxOrigin origin = ptx_origin_of(r->traced, args);
    if (origin.kind != ORIGIN_TRACKED &&
        (origin.kind != ORIGIN_LOCAL || conversion.offset + conversion.bytes > origin.bytes)) {
      emit(r, "mov.u64 %%g_a, %d; mov.u64 %%g_b, 0; mov.u64 %%g_s, %u;", conversion.offset,
           origin.bytes);
      emit_fault(r,
                 emit_string(r, "%d", 2 * emit_site(r, instr, (GuardSite){.cause = CAUSE_FORMAT})));
      return emit(r, "bra %s;", refused);
    }
    if (conversion.letter != 's') continue;
    emit(r, "ld.u64 %%g_a, [%.*s+%d]; mov.u64 %%g_n, %d;", SPAN_ARGS(args->text), conversion.offset,
         conversion.precision);
    if (conversion.precision_offset >= 0)
      emit(r, "ld.s32 %%g_n, [%.*s+%d];", SPAN_ARGS(args->text), conversion.precision_offset);
    check_string(r, instr, refused);
  }
}

/* The heap counts as one allocation, from the lowest block that malloc has given to the highest. */
static void note_allocation(Rewriter *r, const PtxInstr *instr, const PtxCall *call) {
  const PtxOperand *bytes = argument(r, instr, call, 0);
  if (!bytes || !calls_result_loads(r, instr, call)) return;
  const int word = variable_at(r, call->results->items[0].id)->word;
  emit(r, "mov.u64 %%g_b, %.*s; setp.ne.u64 %%g_p, %%g_b, 0; selp.b64 %%g_s, %%g_n, 0, %%g_p;",
       SPAN_ARGS(instr[1].operands[0].text));
  if (ptx_is_tracked(r->traced, word))
    emit(r, "mov.u64 %%g_base%d, %%g_b; mov.u64 %%g_size%d, %%g_s;", word, word);
  emit_tag(r, "%g_t");
  emit(r, "@!%%g_p st.volatile.global.u64 [%%g_state+%zu], %%g_t;",
       offsetof(StateHeader, full_heap_tag));
  emit(r, "not.b64 %%g_t, %%g_b; @%%g_p red.global.max.u64 [%%g_state+%zu], %%g_t;",
       offsetof(StateHeader, inverted_heap_start));
  emit(r,
       "add.u64 %%g_t, %%g_b, %%g_s; @%%g_p red.global.max.u64 [%%g_state+%zu], %%g_t; membar.gl;",
       offsetof(StateHeader, heap_end));
}

static void check_free(Rewriter *r, const PtxInstr *instr, const PtxOperand *pointer,
                       const char *refused) {
  const char *good = emit_label(r);
  emit(r, "mov.u64 %%g_a, %.*s; ld.volatile.global.v2.u64 {%%g_b, %%g_s}, [%%g_state+%zu];",
       SPAN_ARGS(pointer->text), offsetof(StateHeader, inverted_heap_start));
  emit(r,
       "not.b64 %%g_b, %%g_b; setp.ge.u64 %%g_p, %%g_a, %%g_b; setp.le.and.u64 %%g_p, %%g_a, "
       "%%g_s, %%g_p;");
  emit(r,
       "and.b64 %%g_t, %%g_a, 15; setp.eq.and.u64 %%g_p, %%g_t, 0, %%g_p; setp.eq.or.u64 %%g_p, "
       "%%g_a, 0, %%g_p; @%%g_p bra %s;",
       good);
  emit_fault(r, emit_string(r, "%d", 2 * emit_site(r, instr, (GuardSite){.cause = CAUSE_FREE})));
  emit(r, "bra %s; %s:", refused, good);
}

static void call_runtime(Rewriter *r, const PtxInstr *instr, const PtxCall *call,
                         const char *done) {
  const char *name = call->callee ? call->callee->name : "";
  const PtxOperand *first = argument(r, instr, call, 0);
  const bool allocates = !strcmp(name, "malloc") && first;
  if (!strcmp(name, "__assertfail"))
    return emit_stop(r, instr, (GuardSite){.cause = CAUSE_ASSERT, .condition = literal(r, first)});
  if (!strcmp(name, "vprintf"))
    check_printf(r, instr, call, done);
  else if (!strcmp(name, "free") && first)
    check_free(r, instr, first, done);
  else if (allocates)
    emit(r, "mov.u64 %%g_n, %.*s;", SPAN_ARGS(first->text));
  else
    emit_unchecked(r, instr);
  repeat_arguments(r, instr, call);
  emit(r, "%.*s", SPAN_ARGS(instr->text));
  take_results(r, instr, call);
  if (allocates) note_allocation(r, instr, call);
}

static bool names(const Rewriter *r, const PtxInstr *instr, Opcode op, const PtxOperand *params) {
  for (int i = 0; instr->op == op && i < params->count; i++)
    if (ptx_named_param(r->module, instr) == variable_at(r, params->items[i].id)) return true;
  return false;
}

int calls_argument_stores(const Rewriter *r, const PtxInstr *instr, const PtxCall *call) {
  int count = 0;
  while (instr - count > r->function->instrs.items &&
         names(r, instr - count - 1, OP_ST, call->args))
    count++;
  return count;
}

int calls_result_loads(const Rewriter *r, const PtxInstr *instr, const PtxCall *call) {
  int count = 0;
  while (instr + count < &VEC_LAST(r->function->instrs) &&
         names(r, instr + count + 1, OP_LD, call->results))
    count++;
  return count;
}

void calls_emit_call(Rewriter *r, const PtxInstr *instr, const PtxCall *call) {
  const char *done = emit_label(r);
  const bool is_twinned = !call->callee || can_call(r, call, call->callee);
  for (int i = calls_argument_stores(r, instr, call); i; i--) bounds_follow(r, instr - i);
  emit_skip(r, instr, done);
  if (!call->callee) {
    call_pointer(r, instr, call, done);
  } else if (is_twinned) {
    call_twin(r, instr, call, call->callee);
    take_results(r, instr, call);
    emit_take_faults(r);
  } else {
    call_runtime(r, instr, call, done);
  }
  emit(r, "%s:", done);
  if (is_twinned && call->results->count) take_result_bounds(r, instr, call);
  for (int i = 1; i <= calls_result_loads(r, instr, call); i++) bounds_follow(r, instr + i);
}
