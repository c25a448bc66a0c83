/* A run's workers and its clock. The thread that advances the run is the first worker. It alone
 * watches the time and Ctrl-C, and calls the others once the run has proved not to be tiny. */
#include <signal.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/room.h"
#include "base/workers.h"
#include "sim/state.h"

enum { MAX_CORES = 256, TICKS_PER_CLOCK = 16, WAIT_US = 100, SPINS_BEFORE_WAITING = 20000 };
#define HELP_AFTER_S 0.0002
#define ROOM_EVERY_S 0.02
#define PROGRESS_AFTER_S 1.0
#define PROGRESS_EVERY_S 0.1
/* A guarded kernel that was asked to stop gets this long to do so. */
#define GRACE_S 2.0

int crew_size(void) {
  const char *chosen = getenv("CUSH_THREADS");
  const long count = chosen ? strtol(chosen, NULL, 10) : 0;
  return count < 1 ? workers_for(MAX_CORES) : (int)MIN(count, MAX_CORES);
}

static void *work(void *context) {
  SimRun *run = context;
  Exec x;
  blocks_begin(&x, run);
  blocks_run(&x);
  blocks_end(&x);
  run->crew.busy--;
  return NULL;
}

/* Signals stay with the first worker. */
static void call_crew(SimRun *run) {
  Crew *crew = &run->crew;
  sigset_t all, usual;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  crew->was_called = true;
  for (uint64_t wanted = MIN((uint64_t)crew_size(), run->cluster_count); wanted > 1; wanted--) {
    pthread_t thread;
    crew->busy++;
    if (pthread_create(&thread, NULL, work, run))
      crew->busy--;
    else
      VEC_PUSH(crew->threads, thread);
  }
  pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static void ask_to_stop(SimRun *run, const LaunchStop *stop) {
  const SimRegion *flag = sim_region_at(run->memory, stop->address);
  __atomic_store_n(flag->data + (stop->address - flag->address), 1, __ATOMIC_RELAXED);
  *stop->signal = 1;
  run->was_asked_to_stop = true;
}

static void watch_clock(SimRun *run) {
  Crew *crew = &run->crew;
  const LaunchRequest *request = &run->request;
  const double spent_s = clock_seconds() - run->start_s;
  if (run->watched.is_parallel && !crew->was_called && spent_s > HELP_AFTER_S) call_crew(run);
  if (spent_s > crew->measured_room_s + ROOM_EVERY_S) {
    crew->measured_room_s = spent_s;
    if (!room_measure().free_bytes) run->watched.is_starved = true;
  }
  if (request->console && spent_s > MAX(crew->next_progress_s, PROGRESS_AFTER_S)) {
    request->console->progress(request->name,
                               (double)run->finished_blocks / (double)run->block_count);
    crew->next_progress_s = spent_s + PROGRESS_EVERY_S;
  }
  if (spent_s < run->allowed_s && (!interrupt_pending() || run->was_asked_to_stop)) return;
  if (run->options.stop && !run->was_asked_to_stop) {
    ask_to_stop(run, run->options.stop);
    run->allowed_s = spent_s + GRACE_S;
  } else {
    atomic_compare_exchange_strong(&run->state, &(RunState){RUN_GOING},
                                   interrupt_pending() ? RUN_INTERRUPTED : RUN_TIMED_OUT);
  }
}

static void heed_watchers(SimRun *run) {
  if (run->watched.wants_order || run->watched.is_starved) run_abandon(run, NULL);
}

bool crew_tick(Exec *x) {
  SimRun *run = x->run;
  /* The first look comes at the second tick, so that a run that is already late stops at once. */
  if ((x->slices++ % TICKS_PER_CLOCK == 1 || (x->slices > 1 && interrupt_pending())) &&
      x == &run->first_worker) {
    watch_clock(run);
    if (mem_is_short()) run->watched.is_starved = true;
  }
  heed_watchers(run);
  return run->state == RUN_GOING;
}

void crew_dismiss(SimRun *run) {
  Crew *crew = &run->crew;
  crew->was_called = true;
  for (int spins = 0; crew->busy; spins++) {
    watch_clock(run);
    if (spins > SPINS_BEFORE_WAITING) usleep(WAIT_US);
  }
  VEC_EACH (thread, crew->threads) pthread_join(*thread, NULL);
  free(crew->threads.items);
  if (mem_is_short()) run->watched.is_starved = true;
  heed_watchers(run);
  if (crew->next_progress_s > 0) run->request.console->progress(run->request.name, -1);
}
