/* One run finds the last write. A second keeps a journal, which slice.c reads from its end. */
#include "debug/why.h"

#include <string.h>

#include "debug/slice.h"

/* A launch of up to so many threads is followed whole. */
enum { MAX_WHOLE_THREADS = 1 << 14 };

static void *start(WatchedLaunch *launch) {
  Why *why = launch->options->context;
  for (size_t i = 0; i < launch->line_count; i++) VEC_PUSH(why->lines, launch->lines[i]);
  for (size_t i = 0; i < launch->array_count; i++) VEC_PUSH(why->arrays, launch->arrays[i]);
  return launch;
}

static uint64_t distance(uint64_t a, uint64_t b) { return a > b ? a - b : b - a; }

static void watch_access(void *state, const Access *access) {
  Why *why = ((WatchedLaunch *)state)->options->context;
  const RegionUse *use = access->array->use;
  if (!use || access->site->kind == ACCESS_READ || why->address - use->whole.address >= use->bytes)
    return;
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t start = use->whole.address + access_offset(access, lane),
                   near = MAX(start, MIN(why->address, start + access->bytes - 1));
    if (near - why->array.address < why->array.label.bytes &&
        (!why->nearest || distance(near, why->address) < distance(why->nearest, why->address)))
      why->nearest = near;
    if (start >= why->address + why->bytes || why->address >= start + access->bytes) continue;
    const ThreadId who = {access->actor.block, access->actor.warp * WARP_LANES + lane};
    why->has_several_writers |=
        why->writes++ && (who.block != why->who.block || who.thread != why->who.thread);
    why->who = who, why->line = access->actor.line;
    why->is_atomic = access->site->kind == ACCESS_ATOMIC;
  }
}

/* The run is taken back next. */
static void finish(void *state, bool is_complete) {
  (void)is_complete;
  const WatchedLaunch *launch = state;
  Why *why = launch->options->context;
  for (const RegionUse *use = launch->uses; use; use = use->next) {
    const uint64_t offset = why->address - use->whole.address;
    if (offset >= use->bytes) continue;
    memcpy(why->value, use->data + offset, MIN(why->bytes, sizeof why->value));
    why->is_set = !use->written || memchr(use->written + offset, 1, why->bytes);
  }
}

static bool follow(Why *why, Rehearsal *rehearsal, uint64_t first_block, uint64_t end_block,
                   Diag *diag) {
  Journal journal = {.first_block = first_block, .end_block = end_block};
  const bool ok = journal_record(&journal, rehearsal, diag);
  if (ok && !(why->is_cut = journal.is_full)) slice_journal(&journal, rehearsal->ptx, why);
  journal_release(&journal);
  return ok;
}

bool why_find(Why *why, Rehearsal *rehearsal, Diag *diag) {
  static const Watcher WATCHER = {
      .start = start, .finish = finish, .access = watch_access, .takes_runs = true};
  const Watcher *watchers[MAX_WATCHERS];
  checkers_after(&WATCHER, checkers_for_errors, watchers);
  if (!rehearsal_start(rehearsal,
                       (SimOptions){.watchers = watchers, .finds_undefined = true, .context = why},
                       diag))
    return false;
  sim_advance(rehearsal->run, SIM_TO_THE_END);
  if (!rehearsal_end(rehearsal, diag)) return false;
  if (!why->writes || findings_were_cut_short(&rehearsal->findings)) return true;
  const Findings found = rehearsal->findings;
  rehearsal->findings = (Findings){0};
  const LaunchShape *shape = &rehearsal->request.shape;
  const uint64_t blocks = shape_blocks(shape);
  const bool is_small = blocks <= MAX_WHOLE_THREADS / shape_threads(shape);
  bool ok = !is_small || follow(why, rehearsal, 0, blocks, diag);
  why->is_of_one_block = blocks > 1 && (!is_small || why->is_cut);
  if (ok && why->is_of_one_block)
    ok = follow(why, rehearsal, why->who.block, why->who.block + 1, diag);
  findings_free(&rehearsal->findings);
  rehearsal->findings = found;
  return ok;
}

void why_release(Why *why) {
  free(why->reads.items);
  free(why->lines.items);
  free(why->arrays.items);
}
