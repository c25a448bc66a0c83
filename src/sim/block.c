/* A worker's blocks. It runs one to its end if it can, and takes on another beside it only when
 * that one is waiting for a block that has not started. */
#include "sim/state.h"

/* A block that is not seen to spin still gives way after this many rounds of its warps, once it has
 * had so many slices. */
enum { PATIENCE_ROUNDS = 64, PATIENCE_SLICES = 1 << 14 };
/* On several cores, a block is likelier to be waiting for one that another worker is running than
 * for one that has not started. So a worker waits this many rounds before it takes on more. */
enum { STALLED_ROUNDS = 64 };

/* The second half of `shared` is its map of written bytes. */
static Block *new_block(Exec *x) {
  const WatchedLaunch *launch = &x->run->watched;
  const uint32_t warps = (shape_threads(&launch->request->shape) + WARP_LANES - 1) / WARP_LANES;
  Block *block = mem_alloc(1, sizeof *block + warps * sizeof(Warp));
  const size_t bank_bytes = x->run->kernel->bank_bytes[BANK_BLOCK];
  block->warp_count = warps;
  block->bank = mem_aligned(bank_bytes + 2 * launch->shared_bytes + OVERREAD_BYTES);
  block->shared = memset(block->bank + bank_bytes, 0, RESERVED_SHARED_BYTES);
  if (x->finds_undefined)
    block->shared_written = memset(block->shared + launch->shared_bytes, 1, RESERVED_SHARED_BYTES);
  return block;
}

static void fill_bank(Exec *x, Block *block) {
  const SimRun *run = x->run;
  const uint32_t *grid = run->request.shape.grid;
  const uint64_t number = block->number;
  EACH_SPECIAL (id, run->kernel->specials[BANK_BLOCK]) {
    lanes_fill(block->bank + run->kernel->special_offsets[id], 32,
               id == SR_CTAID_X   ? number % grid[0]
               : id == SR_CTAID_Y ? number / grid[0] % grid[1]
               : id == SR_CTAID_Z ? number / grid[0] / grid[1]
                                  : number % SIM_MULTIPROCESSORS);
  }
  x->banks[BANK_BLOCK] = block->bank;
  setup_complete(run->kernel, BANK_BLOCK, x->banks);
}

static void clear_shared(const SimRun *run, Block *block) {
  const size_t bytes = run->watched.shared_bytes - RESERVED_SHARED_BYTES;
  if (run->kernel->reserves_shared) memset(block->shared, 0, RESERVED_SHARED_BYTES);
  memset(block->shared + RESERVED_SHARED_BYTES, 0, bytes);
  if (block->shared_written) memset(block->shared_written + RESERVED_SHARED_BYTES, 0, bytes);
}

static Block *start_block(Exec *x, uint64_t number) {
  const SimRun *run = x->run;
  const bool is_new = !x->free_blocks;
  Block *block = is_new ? new_block(x) : x->free_blocks;
  x->free_blocks = block->next_free;
  block->number = number;
  block->live_warps = block->warp_count;
  block->bulk_copies.count = 0;
  block->doubt = (Doubt){.polls = block->doubt.polls};
  fill_bank(x, block);
  clear_shared(run, block);
  const uint32_t threads = shape_threads(&run->request.shape);
  for (uint32_t i = 0; i < block->warp_count; i++) {
    Warp *warp = &block->warps[i];
    warp->index = i;
    warp->live = (uint32_t)low_bits(ALL_LANES, threads - i * WARP_LANES);
    if (warp->has_marks) memset(warp->marked, 0, sizeof warp->marked);
    warp->has_started = warp->has_marks = false;
    warp->refusals = warp->long_slices = warp->clock = warp->calls = warp->copies.count = 0;
    if (warp->stack_scars) numbers_forget_stack(warp);
    warp->path_count = 0;
    EACH_LANE (id, block->busy_barriers) warp->arrived[id] = 0;
  }
  EACH_LANE (id, block->busy_barriers) block->barriers[id] = (Barrier){0};
  block->busy_barriers = 0;
  for (int i = 0; i < run->watcher_count; i++) {
    const Watcher *watcher = run->watchers[i];
    if (!is_new && watcher->restart_block)
      watcher->restart_block(block->watcher_states[i], number);
    else
      block->watcher_states[i] = watcher->start_block
                                     ? watcher->start_block(run->watcher_states[i], number)
                                     : run->watcher_states[i];
  }
  return block;
}

/* Says which lines were running when the launch was stopped. */
static void announce_stop(Exec *x, Block *block) {
  const SimRun *run = x->run;
  const Finding finding = {.cause = run->state == RUN_INTERRUPTED ? CAUSE_INTERRUPT : CAUSE_LOOP};
  for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
      if (path->mask && path->loop)
        announce_mistake(x, &(Mistake){actor_in(block, warp, path->frame, path->loop, path->mask),
                                       finding, .is_refusal = true});
}

static void finish_block(Exec *x, Block *block) {
  SimRun *run = x->run;
  x->block = block;
  if (block->live_warps && run->state == RUN_HUNG)
    hang_announce(x);
  else if (block->live_warps && run->state != RUN_ABANDONED)
    announce_stop(x, block);
  for (uint32_t i = 0; block->live_warps && i < block->warp_count; i++)
    warp_abandon(x, &block->warps[i]);
  for (int i = 0; i < run->watcher_count; i++)
    if (run->watchers[i]->finish_block) run->watchers[i]->finish_block(block->watcher_states[i]);
  if (block->stash) undefined_forget_shared(block);
  if (block->output.len) {
    pthread_mutex_lock(&run->watched.lock);
    VEC_PUSH(run->outputs, (BlockOutput){block->number, block->output});
    pthread_mutex_unlock(&run->watched.lock);
    block->output = (Text){0};
  }
  block->next_free = x->free_blocks;
  x->free_blocks = block;
}

static bool can_run(const Warp *warp) {
  for (int i = 0; i < warp->path_count; i++)
    if (warp->paths[i].mask && warp->paths[i].state <= PATH_YIELDED) return true;
  return warp->live && !warp->has_started;
}

/* Runs each warp that can run, once. */
static void run_round(Exec *x, Block *block) {
  Schedule *s = &x->schedule;
  if (!x->is_paused) {
    s->round_slice = x->slices;
    s->warp = 0;
    s->has_run = x->block_has_advanced = false;
  }
  for (; s->warp < block->warp_count && x->run->state == RUN_GOING; s->warp++) {
    if (!x->is_paused && !can_run(&block->warps[s->warp])) continue;
    warp_run(x, &block->warps[s->warp]);
    if (x->is_paused) return;
    s->has_run = true;
  }
  if (!block->live_warps) return;
  sync_release_barriers(x);
  bool is_stuck = !s->has_run;
  for (uint32_t i = 0; is_stuck && i < block->warp_count; i++)
    is_stuck = !can_run(&block->warps[i]);
  if (is_stuck) sync_break_deadlock(x);
}

/* Runs the block until it ends or should give way. */
static void run_block(Exec *x, Block *block) {
  Schedule *s = &x->schedule;
  x->block = block;
  x->banks[BANK_BLOCK] = block->bank;
  if (!x->is_paused) s->first_slice = x->slices, s->patience = PATIENCE_ROUNDS;
  hang_attend(x);
  while (block->live_warps && x->run->state == RUN_GOING && s->patience) {
    run_round(x, block);
    if (x->is_paused) return;
    if (x->slices == s->round_slice) continue;
    hang_study(x, x->slices - s->round_slice);
    if (!x->block_has_advanced || block->doubt.is_cyclic) return;
    s->patience -= x->slices - s->first_slice > PATIENCE_SLICES;
  }
}

/* Workers take runs of blocks, so that they seldom meet at the counter or in the same memory. Blocks
 * that signal to one another are taken singly, since one may wait for the one before. */
static bool take_block(Exec *x, uint64_t *number) {
  enum { MAX_SHARE = 256, SHARES_PER_LAUNCH = 128 };
  SimRun *run = x->run;
  Schedule *s = &x->schedule;
  if (s->next == s->end) {
    const uint64_t count =
        run->kernel->orders_blocks ? 1 : MIN(run->block_count / SHARES_PER_LAUNCH + 1, MAX_SHARE);
    const uint64_t first = atomic_fetch_add(&run->next_block, count);
    s->next = MIN(first, run->block_count);
    s->end = MIN(s->next + count, run->block_count);
  }
  *number = s->next;
  s->next += s->next < s->end;
  return *number < s->end && !run->was_asked_to_stop;
}

/* The block that starts after `taken` others. */
static uint64_t nth_block(const uint64_t *focus, uint64_t taken) {
  return !focus ? taken : taken ? taken - (taken <= *focus) : *focus;
}

/* Each round of the resident blocks ends by taking on as many again. Returns whether there are any. */
static bool next_turn(Exec *x) {
  const SimRun *run = x->run;
  Schedule *s = &x->schedule;
  if (s->turn < s->resident.count) return true;
  const bool waits = s->resident.count && run->watched.is_parallel && !run->kernel->syncs_grid &&
                     ++s->stalled_rounds < STALLED_ROUNDS;
  uint64_t number;
  for (size_t wanted = waits ? 0 : MAX(s->resident.count, 1);
       wanted && s->resident.count < run->max_resident && take_block(x, &number); wanted--)
    VEC_PUSH(s->resident, start_block(x, nth_block(run->options.focus_block, number)));
  if (s->turn >= s->resident.count && s->resident.count && !waits) hang_conclude(x);
  if (s->turn >= s->resident.count) s->turn = 0;
  return s->resident.count;
}

/* Counts are handed in by the share, so that workers do not contend for the counter. */
static void count_finished(Exec *x) {
  Schedule *s = &x->schedule;
  atomic_fetch_add_explicit(&x->run->finished_blocks, s->finished, memory_order_relaxed);
  s->finished = 0;
}

void blocks_begin(Exec *x, SimRun *run) {
  const SimKernel *kernel = run->kernel;
  *x = (Exec){.banks = {[BANK_STAGE] = mem_aligned(kernel->bank_bytes[BANK_STAGE]),
                        [BANK_SPARE] = (uint8_t *)x->spare,
                        [BANK_LITERAL] = kernel->literals,
                        [BANK_LAUNCH] = run->launch_bank},
              .run = run,
              .lanes = kernel->lanes,
              .finds_undefined = run->options.finds_undefined,
              .follows_numbers = run->options.follows_numbers,
              .counts_steps = run->announces_steps,
              .steps_left = SIM_TO_THE_END,
              .free_frames = mem_alloc(kernel->function_count, sizeof(Frame *))};
  hang_count_worker(run, 1);
}

void blocks_run(Exec *x) {
  Schedule *s = &x->schedule;
  const uint64_t *focus = x->run->options.focus_block;
  while (x->is_paused || (crew_tick(x) && next_turn(x))) {
    Block *block = s->resident.items[s->turn];
    run_block(x, block);
    if (x->is_paused) return;
    if (block->live_warps) {
      s->turn++;
      continue;
    }
    if (focus && block->number == *focus) run_abandon(x->run, NULL);
    finish_block(x, block);
    s->stalled_rounds = 0;
    x->changes++;
    s->finished++;
    if (s->next == s->end || x == &x->run->first_worker) count_finished(x);
    memmove(s->resident.items + s->turn, s->resident.items + s->turn + 1,
            (--s->resident.count - s->turn) * sizeof(Block *));
  }
}

static void free_block(const SimRun *run, Block *block) {
  for (int i = 0; i < run->watcher_count; i++)
    if (run->watchers[i]->free_block) run->watchers[i]->free_block(block->watcher_states[i]);
  for (uint32_t i = 0; i < block->warp_count; i++) {
    if (block->warps[i].stack_scars) numbers_forget_stack(&block->warps[i]);
    free(block->warps[i].stack);
    free(block->warps[i].copies.items);
  }
  free(block->bulk_copies.items);
  free(block->doubt.polls);
  free(block->bank);
  free(block);
}

void blocks_end(Exec *x) {
  count_finished(x);
  VEC_EACH (block, x->schedule.resident) finish_block(x, *block);
  for (Block *block = x->free_blocks, *next; block; block = next) {
    next = block->next_free;
    free_block(x->run, block);
  }
  hang_count_worker(x->run, -1);
  warp_free_frames(x);
  void *blocks[] = {x->schedule.resident.items,
                    x->banks[BANK_STAGE],
                    x->free_frames,
                    x->recent_uses,
                    x->freed,
                    x->matrices};
  for (size_t i = 0; i < COUNT_OF(blocks); i++) free(blocks[i]);
}
