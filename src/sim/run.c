/* The life of a run: its attempts, its watchers and its output.
 *
 * Blocks run on several cores at first. If the result then proves to depend on their order, every
 * write is undone and the launch runs again on one core, so findings always repeat. */
#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/interrupt.h"
#include "sim/family.h"

#define MAX_OUTPUT_BYTES ((size_t)256 << 20)

#define ANNOUNCE(x, event, value)                                             \
  for (int i = 0; i < (x)->run->watcher_count; i++) {                         \
    const Watcher *watcher = (x)->run->watchers[i];                           \
    if (watcher->event) watcher->event((x)->block->watcher_states[i], value); \
  }

void announce_update(Exec *x, const Update *update) { ANNOUNCE(x, update, update) }
void announce_sync(Exec *x, Sync sync) { ANNOUNCE(x, sync, &sync) }
void announce_flight(Exec *x, const Flight *flight) { ANNOUNCE(x, flight, flight) }
void announce_renewal(Exec *x, RegionUse *use) { ANNOUNCE(x, renew, use) }
void announce_mistake(Exec *x, const Mistake *mistake) { ANNOUNCE(x, mistake, mistake) }

bool announce_invalid(Exec *x, const Op *op, uint32_t mask, const char *format, ...) {
  char text[512];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  announce_mistake(
      x, &(Mistake){
             actor_of(x, op, mask), {.cause = CAUSE_INVALID, .text = text}, .is_refusal = true});
  return false;
}

bool announce_step(Exec *x, const Op *op) {
  const SimOptions *options = &x->run->options;
  Step step = {actor_of(x, op, x->mask), x,        op->loop_depth, op->starts_round,
               op->is_loop_test,         !op->line};
  if (options->pauses && options->pauses(options->context, &step)) return false;
  if (!x->run->announces_steps) return true;
  for (const Frame *frame = x->frame; frame->parent; frame = frame->parent)
    step.loop_depth += frame->call->loop_depth;
  ANNOUNCE(x, step, &step)
  return true;
}

void run_abandon(SimRun *run, const Diag *why) {
  pthread_mutex_lock(&run->watched.lock);
  if (why && !run->failure) run->failure = text_printf("%s", why->message);
  run->state = RUN_ABANDONED;
  pthread_mutex_unlock(&run->watched.lock);
}

void run_halt(SimRun *run) {
  atomic_compare_exchange_strong(&run->state, &(RunState){RUN_GOING}, RUN_HALTED);
}

void run_starve(SimRun *run, const char *what) {
  Diag why;
  diag_fail(&why, 0, "out of memory: the host has no room for %s", what);
  run_abandon(run, &why);
}

void run_want_order(SimRun *run) {
  if (run->watched.is_parallel && run->undoes) run->watched.wants_order = true;
}

static bool is_child(const SimRun *run) { return run->grid && run->grid->parent; }

/* Output */

void run_print(Exec *x, const char *text, size_t len) {
  SimRun *root = x->run->family ? x->run->family->root : x->run;
  if (!len || root->options.is_rehearsal || !root->request.console ||
      atomic_fetch_add(&root->output_bytes, len) + len > MAX_OUTPUT_BYTES)
    return;
  if (text_reserve(&x->block->output, len))
    text_add(&x->block->output, text, len);
  else
    run_starve(x->run, "the kernel's output");
}

static int by_block(const void *a, const void *b) {
  const uint64_t first = ((const BlockOutput *)a)->block, second = ((const BlockOutput *)b)->block;
  return (first > second) - (first < second);
}

static void finish_output(SimRun *run, bool prints) {
  static const char CUT[] =
      "\n[the rest of this kernel's output is left out: the limit is 256 MiB]\n";
  const LaunchConsole *console = run->request.console;
  if (run->outputs.count)
    qsort(run->outputs.items, run->outputs.count, sizeof(BlockOutput), by_block);
  VEC_EACH (output, run->outputs) {
    if (is_child(run)) {
      family_take_output(run->family, output->text);
      continue;
    }
    if (prints) console->print(output->text.data, output->text.len);
    free(output->text.data);
  }
  if (prints && run->output_bytes > MAX_OUTPUT_BYTES) console->print(CUT, sizeof CUT - 1);
  free(run->outputs.items);
}

/* Attempts */

static uint64_t resident_blocks(const SimKernel *kernel, const LaunchShape *shape) {
  enum { BLOCKS = 32, THREADS = 2048, SHARED_BYTES = 228 << 10 };
  const uint64_t by_threads = THREADS / ROUND_UP(shape_threads(shape), WARP_LANES);
  return SIM_MULTIPROCESSORS *
         MAX(MIN(MIN(BLOCKS, by_threads),
                 SHARED_BYTES / (kernel->static_shared_bytes + shape->shared_bytes)),
             1);
}

/* Readies the run for an attempt. Of what it held, only the arguments of sim_start are kept. */
static bool prepare(SimRun *run, Diag *diag) {
  const SimKernel *kernel = run->kernel;
  const LaunchShape *shape = &run->request.shape;
  memset(&run->watched, 0, sizeof *run - offsetof(SimRun, watched));
  run->watched = (WatchedLaunch){
      .request = &run->request,
      .options = &run->options,
      .lines = kernel->lines.items,
      .line_count = kernel->lines.count,
      .places = kernel->places.items,
      .has_copies = kernel->has_copies,
      .has_bulk_copies = kernel->has_bulk_copies,
      .has_wgmma = kernel->has_wgmma,
      .has_locks = kernel->has_locks,
      .has_cluster_scope = kernel->has_cluster_scope,
      .has_peers = kernel->has_peers && shape->cluster_blocks > 1,
      .grid = run->grid,
      .family_notes = run->family ? &run->family->notes : NULL,
      .state = &run->state,
      .kernel_line = kernel->kernel_line,
      .param_count = (size_t)kernel->source->header.param_count,
      .shared_bytes = ROUND_UP(kernel->static_shared_bytes + shape->shared_bytes, MAX_ACCESS_BYTES),
      .spare_bytes = 2 * sim_free_bytes(run->memory),
      .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
  run->turn = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
  run->block_count = shape_blocks(shape);
  run->cluster_count = run->block_count / shape->cluster_blocks;
  run->max_resident = resident_blocks(kernel, shape) / shape->cluster_blocks;
  run->allowed_s = run->request.timeout_s > 0 ? run->request.timeout_s : INFINITY;
  if (setup_run(run, diag)) return true;
  uses_finish(run, true);
  setup_release(run);
  return false;
}

static void begin(SimRun *run, bool is_parallel) {
  const SimOptions *options = &run->options;
  bool may_repeat = false;
  run->watched.is_parallel = is_parallel;
  for (const Watcher *const *next = options->watchers; *next; next++) {
    const Watcher *watcher = *next;
    if (watcher->applies && !watcher->applies(&run->watched)) continue;
    const int i = run->watcher_count++;
    assert(i < MAX_WATCHERS - 1); /* the last place is hang.c's */
    run->watchers[i] = watcher;
    run->watcher_states[i] = watcher->start ? watcher->start(&run->watched) : &run->watched;
    run->announces_steps |= watcher->step != NULL;
    const bool listens = watcher->access != NULL;
    run->order_listeners |= (uint32_t)watcher->follows_order << i;
    run->listeners[false] |= (uint32_t)listens << i;
    run->listeners[true] |= (uint32_t)(listens && !watcher->skips_read_only) << i;
    may_repeat |= watcher->may_want_order && is_parallel;
  }
  run->undoes = may_repeat || options->is_rehearsal || options->takes_back ||
                (run->family && is_child(run) && run->family->root->undoes);
  run->takes_turns = may_repeat && run->kernel->orders_blocks;
  run->watchers[MAX_WATCHERS - 1] = &hang_listener;
  run->stage = STAGE_BEGUN;
  blocks_begin(&run->first_worker, run);
}

/* A stop that caught no thread in a loop is told against the kernel as a whole. */
static void report_stop(const SimRun *run) {
  Findings *findings = run->request.findings;
  if (run->state != RUN_TIMED_OUT && run->state != RUN_INTERRUPTED && !run->was_asked_to_stop)
    return;
  VEC_EACH (finding, findings->list)
    if (finding_kind(finding) == FINDING_TIMEOUT) return;
  if (run->finished_blocks == run->block_count && !run->family) return;
  findings_add(findings, &(Finding){.cause = interrupt_pending() ? CAUSE_INTERRUPT : CAUSE_GRID,
                                    .first.at = run->watched.lines[run->watched.kernel_line],
                                    .blocks = {run->finished_blocks, run->block_count}});
}

/* Where blocks signal to one another or share a heap, which thread goes wrong may be chance. So
 * may the block that is first seen to hang. */
static bool findings_may_vary(const SimRun *run) {
  if (run->state == RUN_HUNG || run->state == RUN_HALTED) return true;
  return (run->kernel->orders_blocks || run->kernel->allocates) && run->state == RUN_GOING &&
         findings_have_error(run->request.findings);
}

static void finish(SimRun *run) {
  const SimOptions *options = &run->options;
  if (run->stage == STAGE_BEGUN) {
    blocks_end(&run->first_worker);
    crew_dismiss(run);
    if (findings_may_vary(run)) run_want_order(run);
  }
  const bool is_complete = run->state == RUN_GOING && !run->watched.wants_order;
  for (int i = 0; i < run->watcher_count; i++)
    if (run->watchers[i]->finish) run->watchers[i]->finish(run->watcher_states[i], is_complete);
  report_stop(run);
  findings_prune(run->request.findings);
  const bool keeps = !options->is_rehearsal && !run->watched.wants_order &&
                     !(options->takes_back && options->takes_back(options->context));
  uses_finish(run, keeps);
  finish_output(run, keeps);
  setup_release(run);
  if (run->watched.is_starved) {
    free(run->failure);
    run->failure =
        text_printf("out of memory for %s: try a smaller launch%s",
                    run->watcher_count > 1 ? "the checkers" : "the simulator",
                    run->watcher_count > 1 && !options->is_rehearsal ? ", or check = \"off\"" : "");
  }
  run->stage = STAGE_FINISHED;
}

/* The interface */

bool run_check_shape(const SimKernel *kernel, LaunchShape *shape, bool cooperates, Diag *diag) {
  const uint64_t area = (uint64_t)shape->block[0] * shape->block[1];
  if (!area || !shape->block[2] || area > MAX_BLOCK_THREADS / shape->block[2])
    return diag_fail(diag, 0, "a block has 1 to %d threads; got %u x %u x %u", MAX_BLOCK_THREADS,
                     shape->block[0], shape->block[1], shape->block[2]);
  if (shape->grid[0] > INT32_MAX || shape->grid[1] > UINT16_MAX || shape->grid[2] > UINT16_MAX)
    return diag_fail(diag, 0, "a grid has at most %d x %d x %d blocks", INT32_MAX, UINT16_MAX,
                     UINT16_MAX);
  /* A GPU may have a little more than an H100, and each array has only so many addresses. */
  const size_t limit_bytes = (size_t)1 << (SHARED_SHIFT - 2);
  if (shape->shared_bytes > limit_bytes || kernel->static_shared_bytes > limit_bytes)
    return diag_fail(diag, 0, "a block has at most %d bytes of shared memory",
                     SIM_MAX_SHARED_BYTES);
  if (!shape_settle_cluster(shape, kernel->source, MAX_CLUSTER_BLOCKS, diag)) return false;
  return !kernel->syncs_grid || !kernel->orders_blocks || !cooperates ||
         shape_blocks(shape) <= resident_blocks(kernel, shape) ||
         diag_fail(
             diag, 0,
             "a grid that synchronises must fit the GPU at once: at most %llu of these blocks",
             (unsigned long long)resident_blocks(kernel, shape));
}

SimRun *run_start(SimModule *module, int function, const LaunchRequest *request,
                  const SimOptions *options, Family *family, const Grid *grid, Diag *diag) {
  if (!mem_keep_reserve(diag)) return NULL;
  const SimKernel *kernel = module_kernel(module, function, request->is_pointer, diag);
  /* Unoptimised code keeps a grid's barrier even if nothing leads there. */
  const bool cooperates = !options->is_uncooperative && !module->build.is_unoptimised;
  LaunchShape shape = request->shape;
  if (!kernel || !run_check_shape(kernel, &shape, cooperates, diag)) return NULL;
  SimRun *run = mem_aligned(sizeof *run);
  run->module = module;
  run->memory = module->memory;
  run->kernel = kernel;
  run->request = *request;
  run->options = *options;
  run->request.shape = shape;
  run->failure = NULL;
  run->grid = grid;
  run->family = !family && kernel->launches ? family_new(run) : family;
  if (prepare(run, diag)) return run;
  if (!family) family_free(run->family);
  free(run);
  return NULL;
}

SimRun *sim_start(SimModule *module, int function, const LaunchRequest *request,
                  const SimOptions *options, Diag *diag) {
  return run_start(module, function, request, options, NULL, NULL, diag);
}

/* Returns whether it paused. */
static bool attempt(SimRun *run, uint64_t steps, bool may_share) {
  const bool is_whole = steps == SIM_TO_THE_END;
  /* Time that is spent paused does not count. */
  run->start_s = clock_seconds() - run->spent_s;
  if (run->stage == STAGE_READY)
    begin(run, may_share && is_whole && !run->options.focus_block && run->cluster_count > 1 &&
                   !run->family && crew_size() > 1);
  Exec *x = &run->first_worker;
  x->steps_left = steps;
  x->counts_steps = run->announces_steps || !is_whole;
  blocks_run(x);
  const bool is_paused = x->is_paused;
  if (!is_paused && run->family && !is_child(run)) family_run(run->family);
  if (!is_paused) finish(run);
  if (is_paused || run->request.elapsed_ms) run->spent_s = clock_seconds() - run->start_s;
  if (run->request.elapsed_ms) *run->request.elapsed_ms = 1e3 * run->spent_s;
  return is_paused;
}

bool sim_advance(SimRun *run, uint64_t steps) {
  if (run->stage == STAGE_FINISHED) return false;
  const FloatMode callers_mode = float_mode_enter();
  const bool is_paused = attempt(run, steps, true);
  if (!is_paused && run->watched.wants_order && !run->failure) {
    Diag diag;
    findings_free(run->request.findings);
    if (prepare(run, &diag))
      attempt(run, steps, false);
    else
      run->failure = text_printf("%s", diag.message), run->stage = STAGE_FINISHED;
  }
  float_mode_set(callers_mode);
  return is_paused;
}

SimPlace sim_place(const SimRun *run) {
  const Exec *x = &run->first_worker;
  assert(x->is_paused);
  return (SimPlace){x->block->number, x->warp->index, x->mask,
                    run->watched.lines[line_in(x->frame, x->pc)]};
}

bool sim_has_room(const SimRun *run, Diag *diag) {
  return !run->failure || diag_fail(diag, 0, "%s", run->failure);
}

bool sim_end(SimRun *run, Diag *diag) {
  if (run->stage != STAGE_FINISHED) {
    run_abandon(run, NULL);
    finish(run);
  }
  const bool ok = sim_has_room(run, diag);
  if (!is_child(run)) family_free(run->family);
  free(run->failure);
  free(run);
  return ok;
}

bool sim_launch(SimModule *module, int function, const LaunchRequest *request,
                const SimOptions *options, Diag *diag) {
  SimRun *run = sim_start(module, function, request, options, diag);
  if (run) sim_advance(run, SIM_TO_THE_END);
  return run && sim_end(run, diag);
}
