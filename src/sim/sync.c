/* Barriers, and what is said when threads wait for others in vain. */
#include "sim/state.h"

static Actor waiter(const Exec *x, const Warp *warp, const Path *path) {
  return actor_in(x->block, warp, path->frame, path_op(path), path->mask);
}

static Party party_of(const Exec *x, const Warp *warp, uint32_t mask, LineId line) {
  return (Party){.at = x->run->watched.lines[line],
                 .has_thread = true,
                 .who = {x->block->number, warp->index * WARP_LANES + first_lane(mask)}};
}

void sync_check_skipped(Exec *x, const Warp *own, const Path *waiting, const Warp *warp,
                        uint32_t absent) {
  const int mark = path_op(waiting)->mark;
  const uint32_t skipped = mark >= 0 && warp->has_marks ? warp->marked[mark] & absent : 0;
  if (skipped)
    announce_mistake(x,
                     &(Mistake){waiter(x, own, waiting),
                                {.cause = CAUSE_SKIPPED, .second = party_of(x, warp, skipped, 0)},
                                .is_refusal = false});
}

static void announce_at(Exec *x, SyncKind kind, Actor actor, int id) {
  announce_sync(
      x, (Sync){kind, actor, .barrier = (uint64_t)id, .round = x->block->barriers[id].completions});
}

/* A warpgroup meets at its fence, as an H100's does. PTX promises no order from that. */
static bool is_silent(const Op *op) { return op->instr->op == OP_WGMMA_FENCE; }

static void arrive(Exec *x, const Op *op, uint32_t mask, int id, uint32_t expected_threads) {
  x->block->barriers[id].expected_threads = expected_threads;
  x->block->busy_barriers |= 1u << id;
  x->warp->arrived[id] |= mask;
  if (expected_threads && !is_silent(op)) announce_at(x, SYNC_ARRIVE, actor_of(x, op, mask), id);
  if (!ptx_has(op->instr, M_arrive)) warp_suspend(x, mask, PATH_AT_BARRIER)->barrier = id;
  if (expected_threads) sync_release_barriers(x);
}

void sync_meet_group(Exec *x, const Op *op, uint32_t mask) {
  arrive(x, op, mask, NAMED_BARRIERS + (int)(x->warp->index / GROUP_WARPS),
         GROUP_WARPS * WARP_LANES);
}

void exec_barrier(Exec *x, const Op *op, uint32_t mask) {
  const PtxInstr *instr = op->instr;
  const unsigned lane = first_lane(mask), reduces = ptx_has(instr, M_red);
  const int id = (int)(slot_get(x->banks, op->in[0], lane) % NAMED_BARRIERS);
  Barrier *barrier = &x->block->barriers[id];
  if (reduces)
    barrier->votes +=
        (uint32_t)__builtin_popcount(mask & slot_mask(x->banks, op->in[op->in_count - 1]));
  barrier->voters += (uint32_t)__builtin_popcount(mask);
  for (int i = 0; x->warp->has_marks && i < MAX_MARKS; i++) x->warp->marked[i] &= ~mask;
  arrive(x, op, mask, id,
         op->in_count > 1 + reduces ? (uint32_t)slot_get(x->banks, op->in[1], lane) : 0);
}

static LineId outer_line(const Path *path) {
  return path->frame->parent ? path->frame->outer_line : path_op(path)->outer_line;
}

/* __syncthreads must be the same one for all threads. Other barriers may be met from anywhere. */
static void check_same_place(Exec *x, const Warp *first_warp, const Path *first, const Warp *warp,
                             const Path *path) {
  const Actor here = waiter(x, warp, path), there = waiter(x, first_warp, first);
  const bool is_strict =
      ptx_does(path_op(path)->instr, DOES_ALIGN) && ptx_does(path_op(first)->instr, DOES_ALIGN);
  if (!is_strict || (here.line == there.line && outer_line(path) == outer_line(first))) return;
  Mistake mistake = {
      here,
      {.cause = CAUSE_DIVERGENT, .second = party_of(x, first_warp, first->mask, there.line)},
      .is_refusal = false};
  if (here.line == there.line)
    mistake.finding.callers.first = x->run->watched.lines[outer_line(path)],
    mistake.finding.callers.second = x->run->watched.lines[outer_line(first)];
  announce_mistake(x, &mistake);
}

static void give_votes(Exec *x, const Barrier *barrier, const Path *path) {
  const Op *op = path_op(path);
  uint8_t *banks[BANK_COUNT];
  warp_banks(x, path, banks);
  const PtxModifier operation = op->instr->operation;
  slot_fill(x, banks, op->out[0],
            operation == M_popc  ? barrier->votes
            : operation == M_and ? barrier->votes == barrier->voters
                                 : barrier->votes != 0,
            path->mask);
}

/* `warps` is a mask of those that go on. */
static void release_barrier(Exec *x, int id, uint32_t warps) {
  Block *block = x->block;
  Barrier *barrier = &block->barriers[id];
  const Warp *first_warp = NULL;
  const Path *first = NULL;
  EACH_LANE (index, warps) {
    Warp *warp = &block->warps[index];
    warp->arrived[id] = 0;
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
      if (path->state != PATH_AT_BARRIER || path->barrier != id || !path->mask) continue;
      if (!first) first = path, first_warp = warp;
      if (id >= NAMED_BARRIERS && __builtin_popcount(warps) != GROUP_WARPS)
        announce_mistake(
            x,
            &(Mistake){waiter(x, warp, path), {.cause = CAUSE_PARTIAL_GROUP}, .is_refusal = false});
      if (barrier->expected_threads && !is_silent(path_op(path)))
        announce_at(x, SYNC_DEPART, waiter(x, warp, path), id);
      if (!barrier->expected_threads && (path->pc != first->pc || path->frame->parent))
        check_same_place(x, first_warp, first, warp, path);
      if (path_op(path)->out_count) give_votes(x, barrier, path);
      path->state = PATH_READY;
    }
  }
  for (uint32_t i = 0; first && !barrier->expected_threads && i < block->warp_count; i++)
    if (block->warps[i].has_marks)
      sync_check_skipped(x, first_warp, first, &block->warps[i], ~block->warps[i].live);
  if (!barrier->expected_threads)
    announce_sync(x, (Sync){.kind = SYNC_BLOCK, .actor.block = block->number});
  *barrier = (Barrier){.completions = barrier->completions + 1};
  block->busy_barriers &= ~(1u << id);
  x->block_has_advanced = true;
}

/* A warp counts as 32 threads once all of its lanes that have not left have arrived. */
void sync_release_barriers(Exec *x) {
  Block *block = x->block;
  EACH_LANE (id, block->busy_barriers) {
    uint32_t complete = 0, missing = 0;
    const bool is_named = id < NAMED_BARRIERS;
    const uint32_t start = is_named ? 0 : (id - NAMED_BARRIERS) * GROUP_WARPS;
    for (uint32_t i = start; i < MIN(block->warp_count, is_named ? MAX_WARPS : start + GROUP_WARPS);
         i++) {
      const Warp *warp = &block->warps[i];
      if (warp->live & ~warp->arrived[id])
        missing++;
      else if (warp->arrived[id])
        complete |= 1u << i;
    }
    const uint32_t expected = block->barriers[id].expected_threads,
                   count = (uint32_t)__builtin_popcount(complete);
    const bool others_left = !missing && (!is_named || expected <= block->warp_count * WARP_LANES);
    if (others_left || (expected && count * WARP_LANES >= expected))
      release_barrier(x, (int)id, complete);
  }
}

static bool find_waiter(Block *block, PathState state, const Path *unlike, Warp **warp,
                        Path **path) {
  for (*warp = block->warps; *warp < block->warps + block->warp_count; ++*warp)
    for (*path = (*warp)->paths; *path < (*warp)->paths + (*warp)->path_count; ++*path)
      if ((*path)->mask && (*path)->state == state && *path != unlike &&
          (!unlike || (*path)->pc != unlike->pc || state == PATH_AT_COLLECTIVE))
        return true;
  return false;
}

void sync_break_deadlock(Exec *x) {
  Block *block = x->block;
  Warp *warp, *other_warp;
  Path *path, *other;
  if (!find_waiter(block, PATH_AT_COLLECTIVE, NULL, &warp, &path) &&
      !find_waiter(block, PATH_AT_BARRIER, NULL, &warp, &path))
    return;
  Mistake mistake = {waiter(x, warp, path), {.cause = CAUSE_DEADLOCK}, .is_refusal = true};
  warp_select(x, warp);
  if (path->state == PATH_AT_COLLECTIVE) {
    const uint32_t members = collective_members(x, path);
    mistake.finding.mask = members;
    for (other = warp->paths; other < warp->paths + warp->path_count; other++)
      if (other != path && other->mask & members)
        mistake.finding.second =
            party_of(x, warp, other->mask & members, waiter(x, warp, other).line);
    announce_mistake(x, &mistake);
    collective_release(x, path, true);
    return;
  }
  if (path->barrier >= NAMED_BARRIERS) {
    uint32_t arrived = 0;
    for (uint32_t i = 0; i < block->warp_count; i++)
      arrived |= (uint32_t)(block->warps[i].arrived[path->barrier] != 0) << i;
    return release_barrier(x, path->barrier, arrived);
  }
  if (find_waiter(block, PATH_AT_BARRIER, path, &other_warp, &other))
    mistake.finding.second =
        party_of(x, other_warp, other->mask, waiter(x, other_warp, other).line);
  announce_mistake(x, &mistake);
  release_barrier(x, path->barrier, (uint32_t)low_bits(ALL_LANES, block->warp_count));
}
