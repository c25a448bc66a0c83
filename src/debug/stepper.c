#include "debug/stepper.h"

#include <string.h>

#include "base/interrupt.h"

ThreadState stepper_find(const Stepper *s, ThreadId who, Peek *out) {
  if (s->is_over) return THREAD_ENDED;
  const ThreadState state = peek_thread(s->rehearsal.run, who, out);
  return state != THREAD_ELSEWHERE                              ? state
         : map_get(&s->begun_blocks, (Span){0}, who.block) >= 0 ? THREAD_ENDED
                                                                : THREAD_UNSTARTED;
}

/* Levels */

static int inlined_at(Stepper *s, const Peek *peek) {
  Rehearsal *r = &s->rehearsal;
  if (!s->inlined)
    s->inlined = arena_alloc(&r->arena, r->ptx->functions.count * sizeof *s->inlined);
  uint8_t **counts = &s->inlined[peek->function];
  if (*counts) return (*counts)[peek->at];
  const int total = (int)r->ptx->functions.items[peek->function].instrs.count;
  *counts = arena_alloc(&r->arena, (size_t)total + 1);
  VEC_EACH (body, r->info->bodies) {
    if (body->function != peek->function || rehearsal_is_library(r, body)) continue;
    for (int at = MAX(body->start, 0); at < MIN(body->end, total); at++) (*counts)[at]++;
  }
  return (*counts)[peek->at];
}

static int level_of(Stepper *s, Peek peek) {
  int level = 0;
  do level += MAX(inlined_at(s, &peek), 1);
  while (peek_caller(&peek));
  return level;
}

/* What comes before a function's first statement only puts its parameters in place. */
static bool is_prologue(const Rehearsal *r, const Peek *peek) {
  const PtxInstr *first = r->ptx->functions.items[peek->function].instrs.items;
  return r->info->bodies.count && first[peek->at].location == first->location;
}

/* Takes up the followed thread where it stands. */
static void take_up(Stepper *s) {
  Peek peek;
  memset(s->lines, 0, sizeof s->lines);
  memset(s->has_done_round, 0, sizeof s->has_done_round);
  s->start_level = s->level = 0;
  if (stepper_find(s, s->position.who, &peek) != THREAD_RUNNING) return;
  s->start_level = s->level = level_of(s, peek);
  int above = s->level;
  do {
    const int level = level_of(s, peek);
    for (; above >= level && above > level - MAX(inlined_at(s, &peek), 1); above--)
      s->lines[above % MAX_LEVELS_KEPT] = peek.line;
  } while (peek_caller(&peek));
  s->is_resuming = true;
}

/* Stopping */

static bool stop_for(Stepper *s, StopReason reason) {
  s->stop.reason = reason;
  return s->has_stop = true;
}

static bool is_followed(const Stepper *s, const Actor *actor) {
  const ThreadId who = s->position.who;
  return actor->block == who.block && actor->warp == who.thread / WARP_LANES &&
         actor->mask >> who.thread % WARP_LANES & 1;
}

static bool stops_thread(Stepper *s, const Step *step) {
  const Peek peek = peek_step(step);
  const bool was_resuming = s->is_resuming;
  s->is_resuming = false;
  s->may_have_ended = !ptx_does(peek_instr(&peek), DOES_COMPUTE | DOES_MOVE);
  if (step->is_library || is_prologue(&s->rehearsal, &peek)) return false;
  const int level = level_of(s, peek);
  LineId *line = &s->lines[level % MAX_LEVELS_KEPT];
  const bool is_new_line = s->motion == GO_START || *line != peek.line || level > s->level;
  /* A loop on one line is stepped round by round. */
  bool *has_done_round = &s->has_done_round[level % MAX_LEVELS_KEPT];
  const bool is_new_round = step->starts_round && !was_resuming && *has_done_round;
  *has_done_round = !is_new_line && (*has_done_round || step->is_loop_test);
  *line = peek.line, s->level = level;
  if (s->breaks[peek.line] && s->motion != GO_START && (is_new_line || is_new_round))
    return stop_for(s, STOP_BREAK);
  const bool has_left = level < s->start_level, has_moved = is_new_line || is_new_round;
  const bool stops = s->motion == GO_FINISH     ? has_left
                     : s->motion == GO_NEXT     ? has_left || (has_moved && level == s->start_level)
                     : s->motion == GO_CONTINUE ? false
                                                : has_left || has_moved;
  return stops && stop_for(s, STOP_STEP);
}

static bool has_news(Stepper *s) {
  const Findings *findings = &s->rehearsal.findings;
  while (s->finding_count < findings->list.count) {
    const bool counts = !findings->list.items[s->finding_count++].is_waived;
    if (!counts || s->motion != GO_CONTINUE || s->position.steps <= s->position.told_steps)
      continue;
    s->stop.number = s->finding_count - 1;
    return stop_for(s, STOP_FINDING);
  }
  return false;
}

static bool has_ended(Stepper *s) {
  const bool may_have = s->may_have_ended;
  s->may_have_ended = false;
  return may_have && s->motion != GO_CONTINUE &&
         stepper_find(s, s->position.who, &(Peek){0}) == THREAD_ENDED && stop_for(s, STOP_END);
}

static bool pauses(void *context, const Step *step) {
  Stepper *s = context;
  const bool stops = s->motion == GO_SEEK
                         ? s->position.steps == s->goal_steps
                         : s->has_stop || has_news(s) || has_ended(s) ||
                               (interrupt_pending() && stop_for(s, STOP_INTERRUPT)) ||
                               (is_followed(s, &step->actor) && stops_thread(s, step));
  s->position.steps += !stops;
  return stops;
}

/* Watching */

static void *start(WatchedLaunch *launch) { return launch->options->context; }

static void *start_block(void *state, uint64_t block) {
  map_set(&((Stepper *)state)->begun_blocks, (Span){0}, block, 0);
  return state;
}

static void keep_write(Stepper *s, const Access *access) {
  const SimArray *array = access->array;
  const unsigned lane = s->position.who.thread % WARP_LANES;
  if (array->label.space != SPACE_GLOBAL || access->site->kind != ACCESS_WRITE || !access->values ||
      access->bytes > MAX_ACCESS_BYTES || s->stop.write_count++ >= MAX_WRITES_KEPT)
    return;
  Written *write = &s->stop.writes[s->stop.write_count - 1];
  *write = (Written){array->address + access_offset(access, lane) - array->start_bytes,
                     .bytes = access->bytes};
  memcpy(write->value, access_value(access, lane), access->bytes);
}

static void watch_access(void *state, const Access *access) {
  Stepper *s = state;
  const SimArray *array = access->array;
  if (access->site->kind == ACCESS_READ || s->motion == GO_SEEK || s->has_stop) return;
  if (is_followed(s, &access->actor)) keep_write(s, access);
  VEC_EACH (watch, s->watches) {
    EACH_LANE (lane, array->use || watch->block == access->actor.block ? access->actor.mask : 0) {
      const uint64_t start = array->address + access_offset(access, lane) - array->start_bytes;
      if (start >= watch->address + watch->bytes || watch->address >= start + access->bytes)
        continue;
      s->stop = (Stop){.number = (size_t)(watch - s->watches.items), .line = access->actor.line};
      s->position.who = (ThreadId){access->actor.block, access->actor.warp * WARP_LANES + lane};
      stop_for(s, STOP_WATCH);
    }
  }
}

/* Moving */

static bool restart(Stepper *s, uint64_t first_block, Diag *diag) {
  static const Watcher WATCHER = {
      .start = start, .start_block = start_block, .access = watch_access, .takes_runs = true};
  checkers_after(&WATCHER, checkers_for_errors, s->watchers);
  if (!rehearsal_end(&s->rehearsal, diag)) return false;
  map_free(&s->begun_blocks);
  s->rehearsal.first_block = first_block;
  s->position.steps = 0;
  s->is_over = !rehearsal_start(
      &s->rehearsal,
      (SimOptions){
          .watchers = s->watchers, .finds_undefined = true, .pauses = pauses, .context = s},
      diag);
  return !s->is_over;
}

static bool advance(Stepper *s, Diag *diag) {
  if (s->is_over) return true;
  s->is_over = !sim_advance(s->rehearsal.run, SIM_TO_THE_END - 1);
  return !s->is_over || sim_has_room(s->rehearsal.run, diag);
}

bool stepper_seek(Stepper *s, Position position, Diag *diag) {
  const bool is_ahead = s->rehearsal.run && !s->is_over &&
                        position.first_block == s->position.first_block &&
                        position.steps >= s->position.steps;
  if (!is_ahead && !restart(s, position.first_block, diag)) return false;
  s->motion = GO_SEEK, s->goal_steps = position.steps;
  const bool ok = advance(s, diag);
  position.steps = s->position.steps;
  s->position = position;
  return ok;
}

bool stepper_go(Stepper *s, Motion motion, Stop *stop, Diag *diag) {
  s->motion = motion;
  s->has_stop = s->may_have_ended = false;
  s->stop = (Stop){.reason = STOP_END};
  s->finding_count = s->rehearsal.findings.list.count;
  take_up(s);
  if (!advance(s, diag)) return false;
  if (s->is_over && !s->has_stop && !interrupt_pending()) has_news(s);
  if (interrupt_pending()) interrupt_set(false), s->stop.reason = STOP_INTERRUPT;
  *stop = s->stop;
  if (stop->reason != STOP_FINDING) return true;
  /* It stands before the instruction that went wrong, where the thread's variables can still be seen. */
  const Finding *finding = &s->rehearsal.findings.list.items[stop->number];
  findings_free(&s->told);
  findings_add(&s->told, finding);
  Position before = s->position;
  before.told_steps = before.steps--;
  const ThreadId culprit = finding->first.who;
  const bool has_culprit = finding->first.has_thread && !finding->first.grid;
  if (!stepper_seek(s, before, diag)) return false;
  const SimPlace place = s->is_over ? (SimPlace){0} : sim_place(s->rehearsal.run);
  if (has_culprit && stepper_find(s, culprit, &(Peek){0}) == THREAD_RUNNING)
    s->position.who = culprit;
  else if (place.lanes)
    s->position.who = (ThreadId){place.block, place.warp * WARP_LANES + first_lane(place.lanes)};
  return true;
}

void stepper_release(Stepper *s) {
  rehearsal_release(&s->rehearsal);
  findings_free(&s->told);
  map_free(&s->begun_blocks);
  free(s->watches.items);
}
