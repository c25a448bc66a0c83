/* A worker's blocks. It runs one cluster to its end if it can, and takes on another beside it only when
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

void block_select(Exec *x, Block *block) {
  const SimRun *run = x->run;
  x->block = block;
  x->banks[BANK_BLOCK] = block->bank;
  x->arrays = run->arrays + (run->watched.has_peers ? block->rank * run->watched.array_count : 0);
}

static uint64_t special_value(const Exec *x, const Block *block, PtxSpecial id) {
  const LaunchShape *shape = &x->run->request.shape;
  if (id == SR_SMID) return block->number % SIM_MULTIPROCESSORS;
  if (id == SR_CLUSTER_CTARANK) return block->rank;
  if (id == SR_RESERVED_SMEM_OFFSET_1)
    return (uint32_t)x->arrays[x->run->kernel->first_shared].address;
  const int axis = (int)id - (id >= SR_CLUSTER_CTAID_X ? SR_CLUSTER_CTAID_X
                              : id >= SR_CLUSTERID_X   ? SR_CLUSTERID_X
                                                       : SR_CTAID_X);
  uint64_t along = block->number;
  for (int i = 0; i < axis; i++) along /= shape->grid[i];
  if (axis < 2) along %= shape->grid[axis];
  const uint32_t size = MAX(shape->cluster[axis], 1);
  return id >= SR_CLUSTER_CTAID_X ? along % size : id >= SR_CLUSTERID_X ? along / size : along;
}

static void fill_bank(Exec *x, Block *block) {
  const SimKernel *kernel = x->run->kernel;
  block_select(x, block);
  EACH_SPECIAL (id, kernel->specials[BANK_BLOCK])
    lanes_fill(block->bank + kernel->special_offsets[id], 32, special_value(x, block, id));
  VEC_EACH (shared, kernel->shared_slots)
    lanes_fill(block->bank + shared->slot.offset_bytes, shared->slot.bits,
               (block->rank << RANK_SHIFT) + shared->offset_bytes);
  setup_complete(kernel, BANK_BLOCK, x->banks);
}

static void clear_shared(const SimRun *run, Block *block) {
  const size_t bytes = run->watched.shared_bytes - RESERVED_SHARED_BYTES;
  if (run->kernel->reserves_shared) memset(block->shared, 0, RESERVED_SHARED_BYTES);
  memset(block->shared + RESERVED_SHARED_BYTES, 0, bytes);
  if (block->shared_written) memset(block->shared_written + RESERVED_SHARED_BYTES, 0, bytes);
}

static Block *start_block(Exec *x, ClusterPlace place) {
  const SimRun *run = x->run;
  const bool is_new = !x->free_blocks;
  Block *block = is_new ? new_block(x) : x->free_blocks;
  x->free_blocks = block->next_free;
  const uint64_t number = block->number = shape_block_at(&run->request.shape, place);
  block->rank = place.rank, block->cluster_phase = 0, block->is_held = false;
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
    warp->cluster_arrived = warp->cluster_owed = 0;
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

static Block *start_cluster(Exec *x, uint64_t number) {
  const SimRun *run = x->run;
  const uint32_t count = run->request.shape.cluster_blocks;
  Block *first = start_block(x, (ClusterPlace){number, 0});
  first->peers[0] = first;
  for (uint32_t rank = 1; rank < count; rank++)
    first->peers[rank] = start_block(x, (ClusterPlace){number, rank});
  for (uint32_t rank = 1; rank < count; rank++)
    memcpy(first->peers[rank]->peers, first->peers, sizeof first->peers);
  for (int i = 0; count > 1 && i < run->watcher_count; i++) {
    Peers peers = {.count = count};
    EACH_PEER (block, x, first) peers.states[block->rank] = block->watcher_states[i];
    for (; run->watchers[i]->join && peers.rank < count; peers.rank++)
      run->watchers[i]->join(peers.states[peers.rank], &peers);
  }
  return first;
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

static void stop_block(Exec *x, Block *block) {
  const SimRun *run = x->run;
  block_select(x, block);
  if (block->live_warps && run->state == RUN_HUNG)
    hang_announce(x);
  else if (block->live_warps && run->state < RUN_HALTED)
    announce_stop(x, block);
  for (uint32_t i = 0; block->live_warps && i < block->warp_count; i++)
    warp_abandon(x, &block->warps[i]);
  for (uint32_t i = 0; (run->family || run->kernel->has_wgmma) && i < block->warp_count; i++) {
    Warp *warp = &block->warps[i];
    if (warp->errors) children_conclude(x, warp);
    free(warp->products.tickets);
    warp->products = (Products){0};
  }
}

static void finish_block(Exec *x, Block *block) {
  SimRun *run = x->run;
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

static void finish_cluster(Exec *x, Block *first) {
  EACH_PEER (block, x, first) stop_block(x, block);
  EACH_PEER (block, x, first) finish_block(x, block);
}

static bool waits_for_cluster(const Block *block) {
  for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
    for (int i = 0; i < warp->path_count; i++)
      if (warp->paths[i].mask && warp->paths[i].state == PATH_AT_CLUSTER) return true;
  return false;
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
    s->has_run = s->has_ever_run = true;
  }
  if (!block->live_warps) return;
  sync_release_barriers(x);
  bool is_stuck = !s->has_run;
  for (uint32_t i = 0; is_stuck && i < block->warp_count; i++)
    is_stuck = !can_run(&block->warps[i]);
  if (is_stuck && !(block->is_held = waits_for_cluster(block))) sync_break_deadlock(x);
}

/* Runs the block until it ends or should give way. */
static void run_block(Exec *x, Block *block) {
  Schedule *s = &x->schedule;
  block_select(x, block);
  if (!x->is_paused)
    s->first_slice = x->slices, s->patience = PATIENCE_ROUNDS, s->has_ever_run = false;
  hang_attend(x);
  while (block->live_warps && !block->is_held && x->run->state == RUN_GOING && s->patience) {
    run_round(x, block);
    if (x->is_paused) return;
    s->has_moved |= x->block_has_advanced && !block->doubt.is_cyclic;
    if (x->slices == s->round_slice) continue;
    hang_study(x, x->slices - s->round_slice);
    if (!x->block_has_advanced || block->doubt.is_cyclic) return;
    s->patience -= x->slices - s->first_slice > PATIENCE_SLICES;
  }
}

/* Gives each block a turn. Returns how many are left that might go on without the cluster's barrier. */
static unsigned run_blocks(Exec *x, Block *first) {
  Schedule *s = &x->schedule;
  if (!x->is_paused) s->rank = 0, s->has_moved = s->is_impatient = false;
  for (; s->rank < x->run->request.shape.cluster_blocks; s->rank++) {
    Block *block = first->peers[s->rank];
    run_block(x, block);
    if (x->is_paused) return 0;
    s->is_impatient |= !s->patience;
    x->changes += s->has_ever_run && (!block->live_warps || block->is_held || !block->doubt.is_on);
  }
  unsigned count = 0;
  EACH_PEER (block, x, first) count += block->live_warps && !block->is_held;
  return count;
}

static bool has_ended(const Exec *x, Block *first) {
  EACH_PEER (block, x, first)
    if (block->live_warps) return false;
  return true;
}

/* Runs the cluster until it ends or should give way. */
static void run_cluster(Exec *x, Block *first) {
  Schedule *s = &x->schedule;
  if (x->run->request.shape.cluster_blocks == 1 && !x->run->kernel->syncs_cluster)
    return run_block(x, first);
  if (!x->is_paused) s->cluster_rounds = 0;
  do {
    const unsigned free_count = run_blocks(x, first);
    if (x->is_paused || x->run->state != RUN_GOING || has_ended(x, first)) return;
    if (cluster_release(x, first))
      s->has_moved = true;
    else if (!free_count)
      cluster_break_deadlock(x, first), s->has_moved = true;
    else
      hang_study_cluster(x, first);
  } while (s->has_moved && !s->is_impatient && ++s->cluster_rounds < PATIENCE_SLICES);
}

/* Workers take runs of clusters, so that they seldom meet at the counter or in the same memory. Blocks
 * that signal to one another are taken singly, since one may wait for the one before. */
static bool take_cluster(Exec *x, uint64_t *number) {
  enum { MAX_SHARE = 256, SHARES_PER_LAUNCH = 128 };
  SimRun *run = x->run;
  Schedule *s = &x->schedule;
  if (s->next == s->end) {
    const uint64_t count =
        run->kernel->orders_blocks ? 1 : MIN(run->cluster_count / SHARES_PER_LAUNCH + 1, MAX_SHARE);
    const uint64_t first = atomic_fetch_add(&run->next_cluster, count);
    s->next = MIN(first, run->cluster_count);
    s->end = MIN(s->next + count, run->cluster_count);
  }
  *number = s->next;
  s->next += s->next < s->end;
  return *number < s->end && !run->was_asked_to_stop;
}

/* The cluster that starts after `taken` others. */
static uint64_t nth_cluster(const SimRun *run, uint64_t taken) {
  if (!run->options.focus_block) return taken;
  const uint64_t focus = shape_place_of(&run->request.shape, *run->options.focus_block).cluster;
  return taken ? taken - (taken <= focus) : focus;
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
       wanted && s->resident.count < run->max_resident && take_cluster(x, &number); wanted--)
    VEC_PUSH(s->resident, start_cluster(x, nth_cluster(run, number)));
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
  const uint64_t *focus = x->run->options.goes_past_focus ? NULL : x->run->options.focus_block;
  while (x->is_paused || (crew_tick(x) && next_turn(x))) {
    Block *first = s->resident.items[s->turn];
    run_cluster(x, first);
    if (x->is_paused) return;
    if (!has_ended(x, first)) {
      s->turn++;
      continue;
    }
    finish_cluster(x, first);
    EACH_PEER (block, x, first)
      if (focus && block->number == *focus) run_abandon(x->run, NULL);
    s->stalled_rounds = 0;
    x->changes++;
    s->finished += x->run->request.shape.cluster_blocks;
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
  VEC_EACH (first, x->schedule.resident) finish_cluster(x, *first);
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
                    x->matrices,
                    x->tiles,
                    x->stage};
  for (size_t i = 0; i < COUNT_OF(blocks); i++) free(blocks[i]);
}
