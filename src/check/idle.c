/* Warns when nearly all threads of a launch touch no memory at all. */
#include "check/tally.h"

enum { BUSY_ONE_IN = 10, LEAST_IDLE_THREADS = 64 };

typedef struct {
  WatchedLaunch *launch;
  _Atomic uint64_t busy_threads;
} Idle;

typedef struct {
  Idle *whole;
  ThreadSet busy;
} BlockIdle;

static void *start(WatchedLaunch *launch) {
  Idle *idle = mem_alloc(1, sizeof *idle);
  idle->launch = launch;
  return idle;
}

static void *start_block(void *state, uint64_t block) {
  (void)block;
  BlockIdle *own = mem_alloc(1, sizeof *own);
  own->whole = state;
  return own;
}

static void note(BlockIdle *own, const Actor *actor) {
  own->busy.lanes[actor->warp] |= actor->mask;
}
static void watch_access(void *state, const Access *access) { note(state, &access->actor); }
static void watch_mistake(void *state, const Mistake *mistake) { note(state, &mistake->actor); }

static void finish_block(void *state) {
  BlockIdle *own = state;
  uint64_t busy = 0;
  for (int warp = 0; warp < MAX_WARPS; warp++)
    busy += (uint64_t)__builtin_popcount(own->busy.lanes[warp]);
  own->whole->busy_threads += busy;
  free(own);
}

static void finish(void *state, bool is_complete) {
  Idle *idle = state;
  const WatchedLaunch *launch = idle->launch;
  const uint64_t threads =
                     shape_blocks(&launch->request->shape) * shape_threads(&launch->request->shape),
                 busy = idle->busy_threads;
  /* A single block is the least that a small job can be given. */
  if (is_complete && !launch->grid && busy * BUSY_ONE_IN <= threads &&
      threads - busy >= LEAST_IDLE_THREADS && threads > 256)
    findings_add(launch->request->findings,
                 &(Finding){.cause = CAUSE_IDLE,
                            .first.at = launch->lines[launch->kernel_line],
                            .count = threads - busy,
                            .threads = {busy, threads}});
  free(idle);
}

const Watcher checker_idle = {start,
                              finish,
                              start_block,
                              finish_block,
                              .access = watch_access,
                              .mistake = watch_mistake,
                              .takes_runs = true};
