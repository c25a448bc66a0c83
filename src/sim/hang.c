/* Proves that a launch can never end.
 *
 * A block goes round in a circle if its threads come back to an earlier state, each having had its turn,
 * and none has changed memory. If it reads no global memory, nothing can free it. Otherwise the launch
 * hangs once every block of its cluster, or every block that the GPU would hold is in such a circle, with no change between. */
#include "sim/access.h"

/* A search starts after so many slices, or sooner in a block that spins, and then ever more seldom. */
enum { FIRST_SLICES = 1024, FIRST_SPINNING_SLICES = 64, MAX_GAP_SLICES = 1 << 16 };
enum { FIRST_ROUNDS = 16, MAX_ROUNDS = 512, LISTENER = MAX_WATCHERS - 1 };

static bool changes_memory(const Access *access) {
  EACH_LANE (lane, access->values ? access->actor.mask : 0)
    if (memcmp(access->data + access_offset(access, lane), access_value(access, lane),
               access->bytes) != 0)
      return true;
  return false;
}

static void hear(void *state, const Access *access) {
  Doubt *doubt = &((Block *)state)->doubt;
  const Site *site = access->site;
  if (site->kind == ACCESS_WRITE || (site->is_copy && site->kind == ACCESS_ATOMIC)) {
    doubt->has_changed = doubt->has_changed || site->is_copy || changes_memory(access);
    return;
  }
  doubt->reads_global |= access->array->use && (site->strength || !access->array->is_read_only);
  if (!site->strength) return;
  const uint64_t offset = access_offset(access, first_lane(access->actor.mask));
  Poll *poll = &doubt->polls[access->actor.warp];
  *poll =
      (Poll){access->actor, access->array->label, (int64_t)(offset - access->array->start_bytes),
             .bytes = MIN(access->bytes, sizeof poll->value),
             .is_mbarrier = site->is_piece && !site->is_copy && !access->array->use};
  poll->actor.trail = NULL;
  for (unsigned at = 0; at < poll->bytes; at++)
    poll->value |= (uint64_t)__atomic_load_n(access->data + offset + at, __ATOMIC_RELAXED)
                   << 8 * at;
}

const Watcher hang_listener = {.access = hear, .takes_runs = true};

void hang_attend(Exec *x) {
  const uint32_t own = (uint32_t)x->block->doubt.is_on << LISTENER;
  x->listeners[false] = x->run->listeners[false] | own;
  x->listeners[true] = x->run->listeners[true] | own;
  if (x->has_updated && !x->is_paused) x->changes++, x->has_updated = false;
}

/* A block's state */

static uint64_t mix(uint64_t hash, const void *bytes, size_t len) {
  return span_hash((Span){bytes, len}) + hash * 0x9e3779b97f4a7c15;
}

static uint64_t state_of(const Block *block) {
  uint64_t hash = 1;
  for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
    const uint64_t counts[] = {warp->live, warp->clock, warp->copies.count};
    hash = mix(mix(hash, counts, sizeof counts), warp->arrived, sizeof warp->arrived);
    if (warp->stack) hash = mix(hash, warp->stack, WARP_LANES * warp->stack_bytes);
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
      for (const Frame *frame = path->mask ? path->frame : NULL; frame; frame = frame->parent) {
        const uintptr_t place[] = {(uintptr_t)path->pc, (uintptr_t)frame->call, path->mask};
        hash = mix(mix(hash, place, sizeof place), frame->registers, frame->function->frame_bytes);
      }
    }
  }
  return hash;
}

/* Of paths that are ready together, one may not have run. Those that a barrier has just let go did. */
static bool has_been_fair(const Block *block) {
  for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
    int ready = 0, looping = 0;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
      ready += path->mask && path->state == PATH_READY;
      looping += path->mask && path->state == PATH_READY && path->loop;
    }
    if (ready > 1 && looping) return false;
  }
  return true;
}

/* The search */

static uint64_t changes_of(const Exec *x) { return x->changes + x->run->epoch; }

static void restart(Exec *x) {
  Block *block = x->block;
  Doubt *doubt = &block->doubt;
  if (!doubt->polls) doubt->polls = mem_alloc(block->warp_count, sizeof(Poll));
  for (uint32_t warp = 0; warp < block->warp_count; warp++) doubt->polls[warp].actor.mask = 0;
  doubt->is_on = true;
  doubt->is_cyclic = doubt->has_changed = doubt->reads_global = x->has_updated = false;
  doubt->rounds = 0, doubt->state = 0, doubt->changes = changes_of(x);
  block->watcher_states[LISTENER] = block;
}

static void give_up(Doubt *doubt) {
  doubt->is_on = doubt->is_cyclic = false;
  doubt->next_slices = doubt->slices + MIN(doubt->slices, MAX_GAP_SLICES);
}

static void stop(SimRun *run) {
  atomic_compare_exchange_strong(&run->state, &(RunState){RUN_GOING}, RUN_HUNG);
}

/* Brent's way: the state is compared with the one at the last power of two. */
static void compare_states(Doubt *doubt, const Block *block) {
  const uint64_t state = state_of(block);
  doubt->is_cyclic = state == doubt->state;
  doubt->rounds++;
  if (!(doubt->rounds & (doubt->rounds - 1))) doubt->state = state;
  if (doubt->is_cyclic || doubt->rounds < MAX(doubt->max_rounds, FIRST_ROUNDS)) return;
  doubt->max_rounds = MIN(2 * doubt->rounds, MAX_ROUNDS);
  give_up(doubt);
}

void hang_study(Exec *x, unsigned slices) {
  Doubt *doubt = &x->block->doubt;
  const bool has_company = x->run->request.shape.cluster_blocks > 1;
  doubt->slices += slices;
  if (!doubt->is_on) {
    x->changes++;
    if (doubt->slices <
        MAX(doubt->next_slices, x->block_has_advanced ? FIRST_SLICES : FIRST_SPINNING_SLICES))
      return;
    restart(x);
  } else if (doubt->has_changed || x->has_updated) {
    x->changes++;
    give_up(doubt);
  } else if ((doubt->reads_global || has_company) && doubt->changes != changes_of(x)) {
    restart(x);
  } else if (!doubt->is_cyclic && has_been_fair(x->block)) {
    compare_states(doubt, x->block);
  }
  if (doubt->is_cyclic && !doubt->reads_global && !has_company) stop(x->run);
  hang_attend(x);
}

static bool is_stuck(const Exec *x, Block *first, bool *reads_global) {
  bool goes_round = false;
  EACH_PEER (block, x, first) {
    if (!block->live_warps || block->is_held) continue;
    if (!block->doubt.is_cyclic || block->doubt.changes != changes_of(x)) return false;
    *reads_global |= block->doubt.reads_global;
    goes_round = true;
  }
  return goes_round;
}

void hang_study_cluster(Exec *x, Block *first) {
  bool reads_global = false;
  if (is_stuck(x, first, &reads_global) && !reads_global) stop(x->run);
}

/* A worker that has changed anything starts a new epoch, in which all must make their proofs again. */
void hang_conclude(Exec *x) {
  SimRun *run = x->run;
  bool are_stuck = !run->options.has_other_writers;
  pthread_mutex_lock(&run->watched.lock);
  VEC_EACH (first, x->schedule.resident) are_stuck &= is_stuck(x, *first, &(bool){false});
  if (are_stuck && x->told_changes != x->changes) {
    x->told_changes = x->changes;
    run->stuck_workers = 0;
    run->epoch++;
  } else if (are_stuck && x->stuck_at_epoch != run->epoch) {
    x->stuck_at_epoch = run->epoch;
    if (++run->stuck_workers >= MAX(run->workers, 1)) stop(run);
  }
  pthread_mutex_unlock(&run->watched.lock);
}

void hang_count_worker(SimRun *run, int change) {
  if (!run->watched.is_parallel) return;
  pthread_mutex_lock(&run->watched.lock);
  run->workers += change;
  run->stuck_workers = 0;
  run->epoch++;
  pthread_mutex_unlock(&run->watched.lock);
}

/* Telling */

/* A thread that is held up by those who go round. */
static Party find_waiter(const Exec *x) {
  const Block *block = x->block;
  for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
      if (path->mask && path->state > PATH_YIELDED)
        return (Party){.at = x->run->watched.lines[line_in(path->frame, path_op(path))],
                       .has_thread = true,
                       .who = {block->number, warp->index * WARP_LANES + first_lane(path->mask)}};
  return (Party){0};
}

static void announce_poll(Exec *x, const Poll *poll, Finding finding) {
  const SimRegion *workspace = x->run->watched.workspace;
  Text text = {0};
  int64_t offsets[WARP_LANES];
  EACH_LANE (lane, poll->actor.mask) offsets[lane] = poll->offset_bytes;
  if (poll->is_mbarrier) mbarrier_describe(poll->value, &text);
  finding.has_array = !workspace || poll->array.region != workspace->address;
  finding.text = finding.has_array ? text.data : "grid";
  finding.array = poll->array;
  finding.access_bytes = poll->bytes;
  finding.awaited = sign_extend(poll->value, 8 * poll->bytes);
  announce_mistake(
      x, &(Mistake){poll->actor, finding, finding.has_array ? offsets : NULL, .is_refusal = true});
  free(text.data);
}

void hang_announce(Exec *x) {
  const Block *block = x->block;
  if (!block->doubt.is_cyclic) return;
  const Finding finding = {.cause = CAUSE_HANG, .second = find_waiter(x)};
  bool has_told = false;
  for (const Poll *poll = block->doubt.polls; poll < block->doubt.polls + block->warp_count; poll++)
    if (poll->actor.mask) announce_poll(x, poll, finding), has_told = true;
  /* In a loop with a barrier, no path need be at the loop's end. */
  for (int takes_any = 0; takes_any < 2 && !has_told; takes_any++) {
    for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
      for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (!path->mask || !(path->loop || takes_any)) continue;
        const Actor actor =
            actor_in(block, warp, path->frame, path->loop ? path->loop : path->pc, path->mask);
        announce_mistake(x, &(Mistake){actor, finding, .is_refusal = true});
        has_told = true;
      }
    }
  }
}
