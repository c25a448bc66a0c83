/* A launch: its constants and arrays, its workers, its clock and its output.
 *
 * Blocks run on several cores at first. If a watcher then finds that the result depends on their
 * order, every write is undone and the launch runs again on one core, so findings always repeat. */
#include <signal.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/room.h"
#include "base/workers.h"
#include "sim/eval.h"

enum { MAX_CORES = 256, TICKS_PER_CLOCK = 8, WORKSPACE_BYTES = 64, WAIT_US = 200 };
enum { LOWERED_BYTES_PER_PTX_BYTE = 16 };
#define MAX_OUTPUT_BYTES ((size_t)256 << 20)
#define HELP_AFTER_S 0.0003
#define ROOM_EVERY_S 0.02
#define PROGRESS_AFTER_S 1.0
#define PROGRESS_EVERY_S 0.1
/* A guarded kernel that was asked to stop gets this long to do so. */
#define GRACE_S 2.0

/* The workers beside the launching thread. */
typedef struct Crew {
  pthread_t threads[MAX_CORES];
  int count;
  atomic_int busy;
  bool was_called;
  Run *run;
} Crew;

/* How many cores a launch may use: $CUSH_THREADS, or else all. */
static int sim_core_count(void) {
  const char *chosen = getenv("CUSH_THREADS");
  const long count = chosen ? strtol(chosen, NULL, 10) : 0;
  return count < 1 ? workers_for(MAX_CORES) : (int)MIN(count, MAX_CORES);
}

#define ANNOUNCE(x, event, value)                                             \
  for (int i = 0; i < (x)->run->watcher_count; i++) {                         \
    const Watcher *watcher = (x)->run->watched.options->watchers[i];          \
    if (watcher->event) watcher->event((x)->block->watcher_states[i], value); \
  }

void announce_access(Exec *x, const Access *access) { ANNOUNCE(x, access, access) }
void announce_update(Exec *x, const Update *update) { ANNOUNCE(x, update, update) }
void announce_sync(Exec *x, Sync sync) { ANNOUNCE(x, sync, &sync) }
void announce_mistake(Exec *x, const Mistake *mistake) { ANNOUNCE(x, mistake, mistake) }

void announce_step(Exec *x, const Op *op) {
  Step step = {actor_of(x, op, x->mask), op->loop_depth, op->starts_round, op->is_loop_test,
               !op->line};
  for (const Frame *frame = x->frame; frame->parent; frame = frame->parent)
    step.loop_depth += frame->call->loop_depth;
  ANNOUNCE(x, step, &step)
}

void run_abandon(Run *run, const Diag *why) {
  pthread_mutex_lock(&run->watched.lock);
  if (why) run->failure = *why;
  run->state = RUN_ABANDONED;
  pthread_mutex_unlock(&run->watched.lock);
}

void run_starve(Run *run, const char *what) {
  Diag why;
  diag_fail(&why, 0, "out of memory: the host has no room for %s", what);
  run_abandon(run, &why);
}

void run_print(Exec *x, const char *text, size_t len) {
  if (!len || x->run->watched.options->is_rehearsal ||
      atomic_fetch_add(&x->run->output_bytes, len) + len > MAX_OUTPUT_BYTES)
    return;
  if (text_reserve(&x->block->output, len))
    text_add(&x->block->output, text, len);
  else
    run_starve(x->run, "the kernel's output");
}

static void *work(void *context) {
  Crew *crew = context;
  blocks_run(&(Exec){.run = crew->run, .lanes = crew->run->lanes});
  crew->busy--;
  return NULL;
}

/* Signals stay with the launching thread. */
static void call_crew(Crew *crew) {
  sigset_t all, usual;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  crew->was_called = true;
  for (uint64_t wanted = MIN((uint64_t)sim_core_count(), crew->run->block_count); wanted > 1;
       wanted--) {
    crew->busy++;
    if (pthread_create(&crew->threads[crew->count], NULL, work, crew))
      crew->busy--;
    else
      crew->count++;
  }
  pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static void watch_clock(Exec *x) {
  Run *run = x->run;
  const LaunchRequest *request = run->watched.request;
  const double now_s = clock_seconds();
  if (run->watched.is_parallel && !x->crew->was_called && now_s > run->start_s + HELP_AFTER_S)
    call_crew(x->crew);
  if (now_s > MAX(x->measured_room_at_s, run->start_s) + ROOM_EVERY_S) {
    x->measured_room_at_s = now_s;
    if (!room_measure().free_bytes) run->watched.is_starved = true;
  }
  if (now_s > MAX(x->progress_at_s, run->start_s + PROGRESS_AFTER_S)) {
    request->console->progress(request->name,
                               (double)run->finished_blocks / (double)run->block_count);
    x->progress_at_s = now_s + PROGRESS_EVERY_S;
    x->shows_progress = true;
  }
  if (now_s < run->deadline_s && (!interrupt_pending() || run->was_asked_to_stop)) return;
  const LaunchStop *stop = run->watched.options->stop;
  if (stop && !run->was_asked_to_stop) {
    const SimRegion *flag = sim_region_at(run->memory, stop->address);
    __atomic_store_n(flag->data + (stop->address - flag->address), 1, __ATOMIC_RELAXED);
    *stop->signal = 1;
    run->was_asked_to_stop = true;
    run->deadline_s = now_s + GRACE_S;
  } else {
    atomic_compare_exchange_strong(&run->state, &(RunState){RUN_GOING},
                                   interrupt_pending() ? RUN_INTERRUPTED : RUN_TIMED_OUT);
  }
}

bool run_tick(Exec *x) {
  Run *run = x->run;
  if (++x->slices % TICKS_PER_CLOCK == 0 && x->is_launcher) watch_clock(x);
  if (mem_is_short()) run->watched.is_starved = true;
  if (run->watched.wants_order || run->watched.is_starved) run_abandon(run, NULL);
  return run->state == RUN_GOING;
}

static uint32_t special_value(const Run *run, PtxSpecial id, uint32_t thread) {
  const LaunchShape *shape = &run->watched.request->shape;
  const uint32_t bit = 1u << thread % WARP_LANES;
  const uint64_t workspace = run->workspace ? run->workspace->address : 0;
  if (id >= SR_NTID_X && id <= SR_NTID_Z) return shape->block[id - SR_NTID_X];
  if (id >= SR_NCTAID_X && id <= SR_NCTAID_Z) return shape->grid[id - SR_NCTAID_X];
  switch (id) {
    case SR_TID_X: return thread % shape->block[0];
    case SR_TID_Y: return thread / shape->block[0] % shape->block[1];
    case SR_TID_Z: return thread / shape->block[0] / shape->block[1];
    case SR_LANEID: return thread % WARP_LANES;
    case SR_WARPID: return thread / WARP_LANES;
    case SR_NWARPID: return 2 * MAX_WARPS;
    case SR_NSMID: return SIM_MULTIPROCESSORS;
    case SR_LANEMASK_EQ: return bit;
    case SR_LANEMASK_LE: return bit | (bit - 1);
    case SR_LANEMASK_LT: return bit - 1;
    case SR_LANEMASK_GE: return -bit;
    case SR_LANEMASK_GT: return -bit ^ bit;
    case SR_DYNAMIC_SMEM_SIZE: return (uint32_t)shape->shared_bytes;
    case SR_TOTAL_SMEM_SIZE: return (uint32_t)(run->watched.shared_bytes - RESERVED_SHARED_BYTES);
    case SR_RESERVED_SMEM_OFFSET_1: return (uint32_t)run->arrays[run->kernel->first_shared].address;
    case SR_ENVREG1: return (uint32_t)(workspace >> 32);
    case SR_ENVREG2: return (uint32_t)workspace;
    default: return 1;
  }
}

static void fill_banks(Run *run, Arena *arena) {
  const SimKernel *kernel = run->kernel;
  const LaunchRequest *request = run->watched.request;
  run->constants = arena_alloc(arena, kernel->constants.len + UNIT_BYTES);
  memcpy(run->constants, kernel->constants.data, kernel->constants.len);
  uint8_t *const banks[BANK_COUNT] = {[BANK_LAUNCH] = run->constants};
  VEC_EACH (param, kernel->param_slots) {
    uint64_t value = 0;
    memcpy(&value, (const uint8_t *)request->params + param->offset_bytes,
           ptx_bits(param->type) / 8);
    EACH_LANE (lane, ALL_LANES)
      slot_set(banks, param->slot, lane,
               ptx_is_signed(param->type) ? extend(value, param->type) : value);
  }
  const uint32_t threads = ROUND_UP(shape_threads(&request->shape), WARP_LANES);
  run->warp_specials_bytes = (size_t)(65 - __builtin_clzll(kernel->specials | 1)) * UNIT_BYTES;
  run->warp_specials = arena_alloc(arena, threads / WARP_LANES * run->warp_specials_bytes);
  for (PtxSpecial id = 0; id < SR_COUNT; id++)
    for (uint32_t thread = 0; kernel->specials >> id & 1 && thread < threads; thread++)
      ((uint32_t *)(run->warp_specials +
                    thread / WARP_LANES *
                        run->warp_specials_bytes))[id * WARP_LANES + thread % WARP_LANES] =
          special_value(run, id, thread);
}

static bool list_arrays(Run *run, Arena *arena, Diag *diag) {
  const SimKernel *kernel = run->kernel;
  const LaunchRequest *request = run->watched.request;
  const size_t count = kernel->arrays.count;
  SimArray *arrays = run->arrays =
      arena_copy(arena, kernel->arrays.items, count * sizeof(SimArray));
  for (int i = 0; i < kernel->source->header.param_count; i++) {
    if (!request->is_pointer[i]) continue;
    const ArrayArgument *given = &request->arrays[i];
    SimRegion *region = sim_region_at(run->memory, given->address);
    arrays[i] = (SimArray){
        given->label,     given->address, region, region ? given->address - region->address : 0, i,
        given->is_record, false};
  }
  run->params = (SimRegion){.address = SLOT_ADDRESS(SLOT_PARAM),
                            .bytes = kernel->source->param_bytes,
                            .data = request->params,
                            .is_constant = true};
  arrays[kernel->param_block].region = &run->params;
  if (kernel->dynamic_shared >= 0) {
    arrays[kernel->dynamic_shared].label.bytes = request->shape.shared_bytes;
    arrays[kernel->dynamic_shared].label.is_dynamic = true;
  }
  for (size_t i = 0; i < count; i++) {
    if (!arrays[i].region) continue;
    if (!sim_materialise(run->memory, arrays[i].region, diag)) return false;
    arrays[i].is_read_only = !kernel->stores_anywhere || arrays[i].region->is_constant;
    for (size_t k = 0; k < count; k++)
      arrays[i].is_read_only &=
          !(kernel->is_stored.items[k] && arrays[k].region == arrays[i].region);
  }
  run->watched.arrays = arrays;
  run->watched.array_count = count;
  return true;
}

static int by_block(const void *a, const void *b) {
  const uint64_t first = ((const BlockOutput *)a)->block, second = ((const BlockOutput *)b)->block;
  return (first > second) - (first < second);
}

static void finish_output(Run *run, bool prints) {
  static const char CUT[] =
      "\n[the rest of this kernel's output is left out: the limit is 256 MiB]\n";
  const LaunchConsole *console = run->watched.request->console;
  if (run->outputs.count)
    qsort(run->outputs.items, run->outputs.count, sizeof(BlockOutput), by_block);
  VEC_EACH (output, run->outputs) {
    if (prints) console->print(output->text.data, output->text.len);
    free(output->text.data);
  }
  if (prints && run->output_bytes > MAX_OUTPUT_BYTES) console->print(CUT, sizeof CUT - 1);
  free(run->outputs.items);
}

static void run_workers(Run *run) {
  Crew crew = {.run = run};
  Exec launcher = {.run = run,
                   .lanes = run->lanes,
                   .is_launcher = true,
                   .crew = &crew,
                   .slices = TICKS_PER_CLOCK - 2};
  blocks_run(&launcher);
  crew.was_called = true;
  for (int spins = 0; crew.busy; spins++) {
    watch_clock(&launcher);
    if (spins > 2000) usleep(WAIT_US);
  }
  for (int i = 0; i < crew.count; i++) pthread_join(crew.threads[i], NULL);
  if (run->watched.wants_order || run->watched.is_starved) run_abandon(run, NULL);
  if (launcher.shows_progress)
    run->watched.request->console->progress(run->watched.request->name, -1);
}

/* A stop that caught no thread in a loop is told against the kernel as a whole. */
static void report_stop(const Run *run) {
  Findings *findings = run->watched.request->findings;
  if (run->state != RUN_TIMED_OUT && run->state != RUN_INTERRUPTED && !run->was_asked_to_stop)
    return;
  VEC_EACH (finding, findings->list)
    if (finding_kind(finding) == FINDING_TIMEOUT) return;
  if (run->finished_blocks == run->block_count) return;
  findings_add(findings, &(Finding){.cause = interrupt_pending() ? CAUSE_INTERRUPT : CAUSE_GRID,
                                    .first.at = run->watched.lines[run->watched.kernel_line],
                                    .blocks = {run->finished_blocks, run->block_count}});
}

static void attempt(Run *run) {
  const SimOptions *options = run->watched.options;
  bool may_repeat = false;
  for (; options->watchers[run->watcher_count]; run->watcher_count++) {
    const Watcher *watcher = options->watchers[run->watcher_count];
    run->watcher_states[run->watcher_count] =
        watcher->start ? watcher->start(&run->watched) : &run->watched;
    run->announces_steps |= watcher->step != NULL;
    may_repeat |= watcher->may_want_order && run->watched.is_parallel;
  }
  if (may_repeat || options->is_rehearsal) run->undo = undo_new(run->memory);
  run_workers(run);
  for (int i = 0; i < run->watcher_count; i++)
    if (options->watchers[i]->finish)
      options->watchers[i]->finish(run->watcher_states[i], run->state == RUN_GOING);
  report_stop(run);

  const bool keeps = !options->is_rehearsal && !run->watched.wants_order;
  undo_finish(run->undo, !keeps);
  library_settle_heap(run, keeps);
  finish_output(run, keeps);
  for (size_t i = 0; i < run->watched.array_count; i++)
    if (run->arrays[i].region && run->arrays[i].region->is_dirty &&
        run->arrays[i].label.bytes == run->arrays[i].region->bytes)
      sim_settle(run->arrays[i].region);
}

static uint64_t resident_blocks(const SimKernel *kernel, const LaunchShape *shape) {
  enum { BLOCKS = 32, THREADS = 2048, SHARED_BYTES = 228 << 10 };
  const uint64_t by_threads = THREADS / ROUND_UP(shape_threads(shape), WARP_LANES);
  return SIM_MULTIPROCESSORS *
         MAX(MIN(MIN(BLOCKS, by_threads),
                 SHARED_BYTES / (kernel->static_shared_bytes + shape->shared_bytes)),
             1);
}

/* Sets `*wants_order` when the launch should be run again on one core. */
static bool launch_once(SimModule *module, const SimKernel *kernel, const LaunchRequest *request,
                        const SimOptions *options, bool is_parallel, bool *wants_order,
                        Diag *diag) {
  const LaunchShape *shape = &request->shape;
  Run run = {
      .watched = {.request = request,
                  .options = options,
                  .lines = kernel->lines.items,
                  .line_count = kernel->lines.count,
                  .kernel_line = kernel->kernel_line,
                  .param_count = (size_t)kernel->source->header.param_count,
                  .is_parallel = is_parallel,
                  .shared_bytes =
                      ROUND_UP(kernel->static_shared_bytes + shape->shared_bytes, MAX_ACCESS_BYTES),
                  .spare_bytes = 2 * (module->memory->limit_bytes - module->memory->live_bytes),
                  .lock = PTHREAD_MUTEX_INITIALIZER},
      .kernel = kernel,
      .memory = module->memory,
      .lanes = lanes_best(),
      .block_count = shape_blocks(shape),
      .max_resident = resident_blocks(kernel, shape),
      .start_s = clock_seconds()};
  run.deadline_s = request->timeout_s > 0 ? run.start_s + request->timeout_s : __builtin_inf();
  if (kernel->syncs_grid && run.block_count > run.max_resident)
    return diag_fail(
        diag, 0, "a grid that synchronises must fit the GPU at once: at most %llu of these blocks",
        (unsigned long long)run.max_resident);
  if (kernel->syncs_grid && !(run.workspace = sim_allocate(run.memory, WORKSPACE_BYTES, diag)))
    return false;
  if (run.workspace) sim_mark_written(run.workspace, 0, WORKSPACE_BYTES);
  Arena arena = {0};
  bool ok = list_arrays(&run, &arena, diag);
  if (ok) {
    fill_banks(&run, &arena);
    attempt(&run);
    if (run.watched.is_starved)
      diag_fail(&run.failure, 0, "out of memory for %s: try a smaller launch%s",
                run.watcher_count > 1 ? "the checkers" : "the simulator",
                run.watcher_count > 1 && !options->is_rehearsal ? ", or check = \"off\"" : "");
    if (*run.failure.message) ok = diag_fail(diag, 0, "%s", run.failure.message);
  }
  *wants_order = run.watched.wants_order;
  if (request->elapsed_ms) *request->elapsed_ms = 1e3 * (clock_seconds() - run.start_s);
  if (run.workspace) sim_free(run.memory, run.workspace);
  arena_free(&arena);
  return ok;
}

bool sim_launch(SimModule *module, int function, const LaunchRequest *request,
                const SimOptions *options, Diag *diag) {
  if (!mem_keep_reserve(diag)) return false;
  if (!module->kernels[function] && !room_has(module->ptx->text.len * LOWERED_BYTES_PER_PTX_BYTE))
    return diag_fail(diag, 0, "out of memory: the host has no room for the kernel's code");
  if (!module->kernels[function] &&
      !(module->kernels[function] = lower_kernel(module, function, request, options, diag)))
    return false;
  const SimKernel *kernel = module->kernels[function];
  bool wants_order = false;
  const bool is_parallel = !kernel->needs_one_core && !options->focus_block &&
                           shape_blocks(&request->shape) > 1 && sim_core_count() > 1;
  if (!launch_once(module, kernel, request, options, is_parallel, &wants_order, diag)) return false;
  if (!wants_order) return true;
  findings_free(request->findings);
  return launch_once(module, kernel, request, options, false, &wants_order, diag);
}
