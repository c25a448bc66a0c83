/* A worker's blocks. It runs one to its end if it can, and takes on another beside it only when
 * that one is waiting for a block that has not started. */
#include "sim/state.h"

/* A block that is not seen to spin still gives way after this many rounds of its warps. */
enum { PATIENCE_ROUNDS = 64 };

static void set_special(uint8_t *bank, PtxSpecial id, uint32_t value) {
  uint32_t *lanes = (uint32_t *)(bank + (size_t)id * UNIT_BYTES);
  for (int lane = 0; lane < WARP_LANES; lane++) lanes[lane] = value;
}

static Block *new_block(Exec *x) {
  const WatchedLaunch *launch = &x->run->watched;
  Block *block = x->free_blocks;
  if (block) {
    x->free_blocks = block->next_free;
    return block;
  }
  const uint32_t warps = (shape_threads(&launch->request->shape) + WARP_LANES - 1) / WARP_LANES;
  block = mem_alloc(1, sizeof *block + warps * sizeof(Warp));
  block->warp_count = warps;
  block->shared = mem_alloc(2, launch->shared_bytes);
  block->shared_written = block->shared + launch->shared_bytes;
  block->specials = mem_alloc(SR_COUNT + 1, UNIT_BYTES);
  return block;
}

static Block *start_block(Exec *x, uint64_t number) {
  const Run *run = x->run;
  const LaunchShape *shape = &run->watched.request->shape;
  Block *block = new_block(x);
  block->number = number;
  block->live_warps = block->warp_count;
  memset(block->barriers, 0, sizeof block->barriers);
  memset(block->shared, 0, 2 * run->watched.shared_bytes);
  memset(block->shared_written, 1, RESERVED_SHARED_BYTES);
  set_special(block->specials, SR_CTAID_X, (uint32_t)(number % shape->grid[0]));
  set_special(block->specials, SR_CTAID_Y, (uint32_t)(number / shape->grid[0] % shape->grid[1]));
  set_special(block->specials, SR_CTAID_Z, (uint32_t)(number / shape->grid[0] / shape->grid[1]));
  set_special(block->specials, SR_SMID, (uint32_t)(number % SIM_MULTIPROCESSORS));
  for (uint32_t i = 0; i < block->warp_count; i++) {
    Warp *warp = &block->warps[i];
    warp->index = i;
    warp->live = (uint32_t)low_bits(ALL_LANES, shape_threads(shape) - i * WARP_LANES);
    if (warp->has_marks) memset(warp->marked, 0, sizeof warp->marked);
    warp->has_started = warp->has_marks = false;
    warp->refusals = warp->long_slices = warp->clock = warp->copies.count = 0;
    warp->path_count = 0;
    memset(warp->arrived, 0, sizeof warp->arrived);
  }
  for (int i = 0; i < run->watcher_count; i++) {
    const Watcher *watcher = run->watched.options->watchers[i];
    block->watcher_states[i] = watcher->start_block
                                   ? watcher->start_block(run->watcher_states[i], number)
                                   : run->watcher_states[i];
  }
  return block;
}

/* Says which lines were running when the launch was stopped. */
static void announce_stop(Exec *x, Block *block) {
  const Run *run = x->run;
  const Finding finding = {.cause = run->state == RUN_INTERRUPTED ? CAUSE_INTERRUPT : CAUSE_LOOP};
  for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
      if (path->mask && path->loop)
        announce_mistake(x, &(Mistake){{block->number, warp->index, path->mask,
                                        line_in(path->frame, path->loop)},
                                       finding,
                                       .is_refusal = true});
}

static void finish_block(Exec *x, Block *block) {
  Run *run = x->run;
  x->block = block;
  if (block->live_warps && run->state != RUN_ABANDONED) announce_stop(x, block);
  for (uint32_t i = 0; block->live_warps && i < block->warp_count; i++)
    warp_abandon(x, &block->warps[i]);
  for (int i = 0; i < run->watcher_count; i++)
    if (run->watched.options->watchers[i]->finish_block)
      run->watched.options->watchers[i]->finish_block(block->watcher_states[i]);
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

/* Runs the block until it ends or should give way. */
static void run_block(Exec *x, Block *block) {
  x->block = block;
  x->banks[BANK_BLOCK] = block->specials;
  const unsigned first_slice = x->slices;
  for (int patience = PATIENCE_ROUNDS;
       block->live_warps && x->run->state == RUN_GOING && patience;) {
    const unsigned slices = x->slices;
    bool ran = false;
    x->block_has_advanced = false;
    for (Warp *warp = block->warps;
         warp < block->warps + block->warp_count && x->run->state == RUN_GOING; warp++) {
      if (!can_run(warp)) continue;
      warp_run(x, warp);
      ran = true;
    }
    if (block->live_warps) sync_release_barriers(x);
    bool is_stuck = block->live_warps && !ran;
    for (uint32_t i = 0; is_stuck && i < block->warp_count; i++)
      is_stuck = !can_run(&block->warps[i]);
    if (is_stuck) sync_break_deadlock(x);
    if (x->slices == slices) continue;
    if (!x->block_has_advanced) return;
    patience -= x->slices - first_slice > 1u << 14;
  }
}

static void free_blocks(Exec *x) {
  while (x->free_blocks) {
    Block *block = x->free_blocks;
    x->free_blocks = block->next_free;
    for (uint32_t i = 0; i < block->warp_count; i++) {
      free(block->warps[i].stack);
      free(block->warps[i].copies.items);
    }
    free(block->shared);
    free(block->specials);
    free(block);
  }
}

/* Workers take runs of blocks, so that they seldom meet at the counter or in the same memory. */
typedef struct {
  uint64_t next, end;
} Share;

static bool take_block(Exec *x, Share *share, uint64_t *number) {
  enum { MAX_SHARE = 64, SHARES_PER_LAUNCH = 128 };
  Run *run = x->run;
  if (share->next == share->end) {
    const uint64_t count = MIN(run->block_count / SHARES_PER_LAUNCH + 1, MAX_SHARE);
    const uint64_t first = atomic_fetch_add(&run->next_block, count);
    share->next = MIN(first, run->block_count);
    share->end = MIN(share->next + count, run->block_count);
  }
  *number = share->next;
  share->next += share->next < share->end;
  return *number < share->end && !run->was_asked_to_stop;
}

/* The block that starts after `taken` others. */
static uint64_t nth_block(const uint64_t *focus, uint64_t taken) {
  return !focus ? taken : taken ? taken - (taken <= *focus) : *focus;
}

void blocks_run(Exec *x) {
  Run *run = x->run;
  const uint64_t *focus = run->watched.options->focus_block;
  VEC(Block *) resident = {0};
  Share share = {0};
  x->free_frames = mem_alloc(run->kernel->function_count, sizeof(Frame *));
  x->banks[BANK_LAUNCH] = run->constants;
  for (size_t turn = 0; run_tick(x);) {
    /* Each round of the resident blocks ends by taking on as many again. */
    uint64_t number;
    for (size_t wanted = turn < resident.count ? 0 : MAX(resident.count, 1);
         wanted && resident.count < run->max_resident && take_block(x, &share, &number); wanted--)
      VEC_PUSH(resident, start_block(x, nth_block(focus, number)));
    if (!resident.count) break;
    if (turn >= resident.count) turn = 0;
    Block *block = resident.items[turn];
    run_block(x, block);
    if (block->live_warps) {
      turn++;
      continue;
    }
    if (focus && block->number == *focus) run_abandon(run, NULL);
    finish_block(x, block);
    atomic_fetch_add_explicit(&run->finished_blocks, 1, memory_order_relaxed);
    memmove(resident.items + turn, resident.items + turn + 1,
            (--resident.count - turn) * sizeof(Block *));
  }
  VEC_EACH (block, resident) finish_block(x, *block);
  free(resident.items);
  free_blocks(x);
  warp_free_frames(x);
  free(x->free_frames);
}
