/* Clusters: their barrier, and what ends a wait there that nothing else would.
 *
 * A cluster's blocks start together, take turns on one worker, and are kept until the last has ended. */
#include "sim/state.h"

static Sync sync_at(SyncKind kind, Actor actor, uint64_t phase) {
  return (Sync){kind, actor, .is_of_cluster = true, .barrier = (uint64_t)1 << 62 | (phase & 1),
                .round = phase};
}

static uint64_t phase_of(const Block *block) { return block->peers[0]->cluster_phase; }

void exec_cluster_arrive(Exec *x, const Op *op, uint32_t mask) {
  Warp *warp = x->warp;
  const uint32_t repeaters = mask & (warp->cluster_arrived | warp->cluster_owed);
  if (repeaters)
    announce_invalid(x, op, repeaters,
                     "arrived at the cluster's barrier again, with no wait between");
  warp->cluster_arrived |= mask;
  warp->cluster_owed &= ~mask;
  Sync sync = sync_at(SYNC_ARRIVE, actor_of(x, op, mask), phase_of(x->block));
  sync.is_relaxed = ptx_has(op->instr, M_relaxed);
  announce_sync(x, sync);
}

void exec_cluster_wait(Exec *x, const Op *op, uint32_t mask) {
  const uint32_t done = mask & x->warp->cluster_owed;
  x->warp->cluster_owed &= ~mask;
  if (done) announce_sync(x, sync_at(SYNC_DEPART, actor_of(x, op, done), phase_of(x->block) - 1));
  if (mask & ~done) warp_suspend(x, mask & ~done, PATH_AT_CLUSTER);
}

/* Threads that have left count as having arrived. */
static void arrive_for_leavers(Exec *x, Block *block) {
  const uint32_t threads = shape_threads(&x->run->request.shape);
  block_select(x, block);
  for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
    const uint32_t gone = (uint32_t)low_bits(~warp->live, threads - warp->index * WARP_LANES);
    const Actor actor = {block->number, warp->index, .mask = gone};
    if (gone) announce_sync(x, sync_at(SYNC_ARRIVE, actor, phase_of(block)));
  }
}

static void let_go(Exec *x, Block *block) {
  block_select(x, block);
  block->is_held = false;
  for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
    warp->cluster_owed |= warp->cluster_arrived;
    warp->cluster_arrived = 0;
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
      if (!path->mask || path->state != PATH_AT_CLUSTER) continue;
      const Actor actor = actor_in(block, warp, path->frame, path_op(path), path->mask);
      announce_sync(x, sync_at(SYNC_DEPART, actor, phase_of(block)));
      warp->cluster_owed &= ~path->mask;
      path->state = PATH_READY;
    }
  }
}

static void release(Exec *x, Block *first) {
  EACH_PEER (block, x, first) arrive_for_leavers(x, block);
  EACH_PEER (block, x, first) let_go(x, block);
  first->cluster_phase++;
  x->changes++;
}

bool cluster_release(Exec *x, Block *first) {
  uint32_t arrived = 0;
  EACH_PEER (block, x, first) {
    for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
      if (warp->live & ~warp->cluster_arrived) return false;
      arrived |= warp->live;
    }
  }
  if (arrived) release(x, first);
  return arrived;
}

/* A path of threads that have come to the barrier's wait, or else one of threads that have not arrived. */
static bool find_path(const Exec *x, Block *first, bool waits, Actor *out) {
  EACH_PEER (block, x, first) {
    for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
      for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        const uint32_t mask = !waits                           ? path->mask & ~warp->cluster_arrived
                              : path->state == PATH_AT_CLUSTER ? path->mask
                                                               : 0;
        if (mask) return *out = actor_in(block, warp, path->frame, path_op(path), mask), true;
      }
    }
  }
  return false;
}

void cluster_break_deadlock(Exec *x, Block *first) {
  Mistake mistake = {.finding.cause = CAUSE_DEADLOCK, .is_refusal = true};
  Actor other;
  if (!find_path(x, first, true, &mistake.actor)) return;
  if (find_path(x, first, false, &other) &&
      (other.block != mistake.actor.block || other.trail != mistake.actor.trail ||
       other.line != mistake.actor.line))
    mistake.finding.second =
        (Party){.at = x->run->watched.lines[other.line],
                .has_thread = true,
                .who = {other.block, other.warp * WARP_LANES + first_lane(other.mask)}};
  block_select(x, first->peers[shape_place_of(&x->run->request.shape, mistake.actor.block).rank]);
  announce_mistake(x, &mistake);
  release(x, first);
}
