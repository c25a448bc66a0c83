#include "check/trace.h"

#include <string.h>

#include "sim/peek.h"

enum { FOLD_FROM_EVENTS = 50000, MAX_EVENTS = 2 * FOLD_FROM_EVENTS, FIRST_ROUNDS = 2 };

static unsigned lane_of(const Trace *trace) { return trace->who.thread % WARP_LANES; }

static bool is_traced(const Trace *trace, const Actor *actor) {
  return actor->block == trace->who.block && actor->warp == trace->who.thread / WARP_LANES &&
         actor->mask >> lane_of(trace) & 1 && !trace->is_cut;
}

static void add(Trace *trace, TraceEvent event) {
  VEC_PUSH(trace->events, event);
  trace->is_cut = trace->events.count >= MAX_EVENTS;
}

/* The newest round may prove to be only the loop's last test, so it is the one before that goes. */
static void start_round(Trace *trace, TraceLoop *loop) {
  if (trace->events.count > FOLD_FROM_EVENTS && loop->round > FIRST_ROUNDS + 1 &&
      loop->round - 1 != loop->wrong_round) {
    TraceEvent *events = trace->events.items;
    memmove(events + loop->previous, events + loop->current,
            (trace->events.count - loop->current) * sizeof *events);
    trace->events.count -= loop->current - loop->previous;
  } else {
    loop->previous = loop->current;
  }
  loop->current = trace->events.count;
  add(trace, (TraceEvent){.kind = TRACE_ROUND, .round = ++loop->round});
  trace->line = 0;
}

static void add_assignment(Trace *trace, const Peek *peek, TraceEvent event,
                           const PtxOperand *value) {
  const uint64_t bits = peek_operand(peek, value, lane_of(trace));
  event.kind = TRACE_ASSIGNMENT, event.holder.function = peek->function;
  event.has_value =
      value->kind != OPERAND_REGISTER || !peek_is_undefined(peek, value->id, lane_of(trace));
  memcpy(event.value, &bits, sizeof bits);
  add(trace, event);
}

static void add_results(Trace *trace, const Peek *peek) {
  const PtxOperand *results =
      trace->last && trace->last->op != OP_CALL ? ptx_destination(trace->last) : NULL;
  for (int i = 0; results && i < ptx_item_count(results); i++) {
    const PtxOperand *result = ptx_item(results, i);
    if (result->kind == OPERAND_REGISTER && peek_is_named(peek, result->id))
      add_assignment(trace, peek,
                     (TraceEvent){.holder = {0, trace->last_at, result->id, true}, .bytes = 8},
                     result);
  }
  trace->last = NULL;
}

static void add_stores(Trace *trace, const Peek *peek, const Step *step) {
  const PtxInstr *instr = peek_instr(peek);
  if (step->is_library || !peek_active(peek, 1u << lane_of(trace))) return;
  trace->last = instr, trace->last_at = peek->at;
  TraceEvent event = {.holder.at = peek->at, .bytes = MIN(ptx_bits(instr->types[0]) / 8, 8)};
  size_t offset;
  if (instr->op != OP_ST || ptx_named_param(peek_module(peek), instr) ||
      !peek_local(peek, peek_address(peek, 0, lane_of(trace)), &event.holder.id, &offset))
    return;
  for (int i = 0; i < ptx_item_count(&instr->operands[1]); i++, offset += event.bytes) {
    event.offset_bytes = (int64_t)offset;
    add_assignment(trace, peek, event, ptx_item(&instr->operands[1], i));
  }
}

static void watch_step(void *state, const Step *step) {
  Trace *trace = state;
  if (!is_traced(trace, &step->actor)) return;
  const Peek peek = peek_step(step);
  if (trace->base.has_names) add_results(trace, &peek);
  for (; trace->loops.count > (size_t)step->loop_depth; trace->loops.count--) {
    add(trace, (TraceEvent){.kind = trace->is_at_test ? TRACE_TESTED_OUT : TRACE_LEAVE});
    trace->is_at_test = false;
  }
  trace->is_at_test = step->is_loop_test;
  if (step->starts_round && trace->loops.count == (size_t)step->loop_depth)
    start_round(trace, &VEC_LAST(trace->loops));
  while (trace->loops.count < (size_t)step->loop_depth) {
    VEC_PUSH(trace->loops, (TraceLoop){0});
    start_round(trace, &VEC_LAST(trace->loops));
  }
  if (!step->is_library && step->actor.line != trace->line)
    add(trace, (TraceEvent){.kind = TRACE_LINE, .line = trace->line = step->actor.line});
  if (trace->base.has_names) add_stores(trace, &peek, step);
}

static TraceEvent event_of(Trace *trace, const Access *access) {
  const bool is_listed = access->array && access->array->label.space != SPACE_LOCAL;
  TraceEvent event = {.kind = TRACE_ACCESS,
                      .action = access->site->kind,
                      .type = access->site->type,
                      .array = is_listed ? inspection_find(&trace->base, access->array) : -1,
                      .bytes = access->bytes,
                      .used_bytes = access->site->used_bytes,
                      .is_run = access->bytes > MAX_ACCESS_BYTES,
                      .has_value = access->site->kind == ACCESS_WRITE && access->values &&
                                   access->bytes <= MAX_ACCESS_BYTES};
  const WatchedLaunch *launch = trace->base.launch;
  const ClusterPlace place = shape_place_of(&launch->request->shape, trace->who.block);
  const bool is_far =
      is_listed && launch->has_peers && !access->array->use && access->array->rank != place.rank;
  event.rank = is_far ? access->array->rank : -1;
  if (event.has_value) memcpy(event.value, access_value(access, lane_of(trace)), access->bytes);
  return event;
}

static void watch_access(void *state, const Access *access) {
  Trace *trace = state;
  if (!is_traced(trace, &access->actor) || access->site->is_speculative) return;
  TraceEvent event = event_of(trace, access);
  if (event.array >= 0 && trace->base.arrays[event.array].is_hidden) return;
  const uint64_t offset = access_offset(access, lane_of(trace));
  event.offset_bytes = (int64_t)(offset - access->array->start_bytes);
  if (event.action == ACCESS_READ && !event.is_run) {
    memcpy(event.value, access->data + offset, access->bytes - access->site->spare_bytes);
    event.has_value = true;
    event.is_unset = inspection_reads_unset(access, lane_of(trace));
  }
  add(trace, event);
}

/* Completes the event of the atomic access. */
static void watch_update(void *state, const Update *update) {
  Trace *trace = state;
  if (!is_traced(trace, &update->access->actor) || update->lane != lane_of(trace)) return;
  for (size_t i = trace->events.count; i-- && trace->events.items[i].kind >= TRACE_ACCESS;) {
    TraceEvent *event = &trace->events.items[i];
    if (event->kind != TRACE_ACCESS) continue;
    if (event->action != ACCESS_ATOMIC || event->has_value) return;
    memcpy(event->before, update->before, event->bytes);
    memcpy(event->value, update->after, event->bytes);
    event->has_value = true;
    return;
  }
}

static void watch_mistake(void *state, const Mistake *mistake) {
  Trace *trace = state;
  if (!is_traced(trace, &mistake->actor)) return;
  TraceEvent event =
      mistake->refused ? event_of(trace, mistake->refused) : (TraceEvent){.kind = TRACE_MISTAKE};
  event.mistake = finding_kind_names[finding_kind(&mistake->finding)];
  event.cause = finding_cause_names[mistake->finding.cause];
  if (mistake->refused) event.offset_bytes = mistake->offsets[lane_of(trace)];
  if (mistake->refused && mistake->finding.array.space == SPACE_LOCAL) event.cause = "local";
  VEC_EACH (loop, trace->loops)
    if (!loop->wrong_round) loop->wrong_round = loop->round;
  add(trace, event);
}

static void *start(WatchedLaunch *launch) { return inspection_start(launch); }

static void clear(Inspection *inspection) {
  Trace *trace = (Trace *)inspection;
  free(trace->events.items);
  free(trace->loops.items);
  memset(&trace->events, 0, sizeof *trace - offsetof(Trace, events));
}

Inspection *trace_new(ThreadId who) {
  static const Watcher WATCHER = {.start = start,
                                  .access = watch_access,
                                  .mistake = watch_mistake,
                                  .step = watch_step,
                                  .update = watch_update,
                                  .takes_runs = true};
  Trace *trace = mem_alloc(1, sizeof *trace);
  trace->base.watcher = &WATCHER;
  trace->base.clear = clear;
  trace->base.follows_source = true;
  trace->base.focus_block = &trace->who.block;
  trace->who = who;
  return &trace->base;
}
