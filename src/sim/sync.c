/* Barriers, and the collectives through which the lanes of a warp exchange values. */
#include "sim/eval.h"

static const Op *op_of(const Path *waiting) { return waiting->pc - 1; }

static Actor waiter(const Exec *x, const Warp *warp, const Path *path) {
  return (Actor){x->block->number, warp->index, path->mask, line_in(path->frame, op_of(path))};
}

static Party party_of(const Exec *x, const Warp *warp, uint32_t mask, LineId line) {
  return (Party){.at = x->run->watched.lines[line],
                 .has_thread = true,
                 .who = {x->block->number, warp->index * WARP_LANES + first_lane(mask)}};
}

/* Reports lanes among `absent` that went around the instruction at which `waiting` is. */
static void sync_check_skipped(Exec *x, const Warp *own, const Path *waiting, const Warp *warp,
                               uint32_t absent) {
  const int mark = op_of(waiting)->mark;
  const uint32_t skipped = mark >= 0 && warp->has_marks ? warp->marked[mark] & absent : 0;
  if (skipped)
    announce_mistake(x,
                     &(Mistake){waiter(x, own, waiting),
                                {.cause = CAUSE_SKIPPED, .second = party_of(x, warp, skipped, 0)},
                                .is_refusal = false});
}

/* Collectives */

static Slot members_slot(const Op *op) { return op->in[op->in_count ? op->in_count - 1 : 0]; }

/* The lanes that meet, and where each finds its operands. */
typedef struct {
  uint32_t mask;
  const Path *paths[WARP_LANES];
  uint64_t values[WARP_LANES];
} Meeting;

static unsigned shuffle_source(const PtxInstr *instr, unsigned lane, uint32_t b, uint32_t c,
                               bool *is_in_range) {
  const int offset = (int)(b & 31), segment = (int)(c >> 8 & 31), own = (int)lane;
  const int limit = (own & segment) | ((int)(c & 31) & ~segment);
  const int source = ptx_has(instr, M_up)     ? own - offset
                     : ptx_has(instr, M_down) ? own + offset
                     : ptx_has(instr, M_bfly) ? own ^ offset
                                              : (own & segment) | (offset & ~segment);
  *is_in_range = ptx_has(instr, M_up) ? source >= limit : source <= limit;
  return *is_in_range ? (unsigned)source : lane;
}

static uint64_t reduce(const PtxInstr *instr, const Meeting *meeting) {
  const PtxType type = instr->types[0];
  uint64_t total = meeting->values[first_lane(meeting->mask)];
  EACH_LANE (lane, meeting->mask & (meeting->mask - 1)) {
    const uint64_t value = meeting->values[lane];
    if (ptx_has(instr, M_add))
      total += value;
    else if (ptx_has(instr, M_and))
      total &= value;
    else if (ptx_has(instr, M_or))
      total |= value;
    else if (ptx_has(instr, M_xor))
      total ^= value;
    else if ((integer_of(value, type) > integer_of(total, type)) == ptx_has(instr, M_max))
      total = value;
  }
  return total;
}

static uint32_t lanes_holding(const Meeting *meeting, uint64_t value) {
  uint32_t mask = 0;
  EACH_LANE (lane, meeting->mask) mask |= (uint32_t)(meeting->values[lane] == value) << lane;
  return mask;
}

/* A shuffle may overwrite its own source, so what is undefined passes through the scratch slot. */
static void shuffle_taint(Exec *x, const Meeting *meeting, const unsigned *sources) {
  EACH_LANE (lane, meeting->mask) {
    const Path *to = meeting->paths[lane],
               *from = meeting->mask >> sources[lane] & 1 ? meeting->paths[sources[lane]] : to;
    const Slot scratch = {0, BANK_FRAME, 64, false};
    undefined_copy(x, to->frame, scratch, lane, from->frame, op_of(from)->in[0], sources[lane]);
  }
  EACH_LANE (lane, meeting->mask) {
    const Path *to = meeting->paths[lane];
    const Slot scratch = {0, BANK_FRAME, 64, false}, constant = {0, BANK_LAUNCH, 32, false};
    undefined_copy(x, to->frame, op_of(to)->out[0], lane, to->frame, scratch, lane);
    undefined_copy(x, to->frame, scratch, lane, to->frame, constant, lane);
    if (!(meeting->mask >> sources[lane] & 1))
      undefined_shuffle(x, to->frame, op_of(to), lane, sources[lane]);
  }
}

static void meet(Exec *x, Meeting *meeting) {
  const uint32_t mask = meeting->mask;
  const Path *first = meeting->paths[first_lane(mask)];
  const PtxInstr *instr = op_of(first)->instr;
  if (instr->op == OP_BAR_WARP)
    return announce_sync(
        x, (Sync){.kind = SYNC_WARP, .actor = {x->block->number, x->warp->index, mask, 0}});
  uint8_t *banks[BANK_COUNT];
  warp_banks(x, first, banks);
  EACH_LANE (lane, mask) {
    banks[BANK_FRAME] = meeting->paths[lane]->frame->registers;
    meeting->values[lane] = slot_get(banks, op_of(meeting->paths[lane])->in[0], lane);
  }
  const uint32_t ayes = instr->op == OP_VOTE ? mask & ~lanes_holding(meeting, 0) : 0;
  const uint64_t total = instr->op == OP_REDUX ? reduce(instr, meeting) : 0;
  unsigned sources[WARP_LANES];
  bool misses = false;
  EACH_LANE (lane, mask) {
    const Op *op = op_of(meeting->paths[lane]);
    banks[BANK_FRAME] = meeting->paths[lane]->frame->registers;
    uint64_t value = total;
    bool flag = lane == first_lane(mask);
    if (instr->op == OP_SHFL) {
      sources[lane] = shuffle_source(instr, lane, (uint32_t)slot_get(banks, op->in[1], lane),
                                     (uint32_t)slot_get(banks, op->in[2], lane), &flag);
      misses |= !(mask >> sources[lane] & 1);
      value = mask >> sources[lane] & 1 ? meeting->values[sources[lane]] : 0;
    } else if (instr->op == OP_VOTE) {
      value = ptx_has(instr, M_ballot) ? ayes
              : ptx_has(instr, M_any)  ? ayes != 0
                                       : ayes == mask || (ptx_has(instr, M_uni) && !ayes);
    } else if (instr->op == OP_MATCH) {
      value = lanes_holding(meeting, meeting->values[lane]);
      flag = value == mask;
      if (ptx_has(instr, M_all) && !flag) value = 0;
    } else if (instr->op == OP_ELECT) {
      value = first_lane(mask);
    }
    slot_set(banks, op->out[1], lane, flag);
    slot_set(banks, op->out[0], lane, value);
  }
  if (instr->op == OP_SHFL && (misses || x->warp->tainted_slots) &&
      x->run->watched.options->finds_undefined)
    shuffle_taint(x, meeting, sources);
}

/* A lane that is not in its own mask is reported, and then meets the others that made that mistake. */
static uint32_t members_of(Exec *x, const Path *path, uint32_t *group) {
  uint8_t *banks[BANK_COUNT];
  warp_banks(x, path, banks);
  const Slot slot = members_slot(op_of(path));
  const uint32_t members = (uint32_t)slot_get(banks, slot, first_lane(path->mask));
  *group = slot.bank == BANK_LAUNCH ? path->mask : 0;
  EACH_LANE (lane, path->mask & ~*group)
    *group |= (uint32_t)((uint32_t)slot_get(banks, slot, lane) == members) << lane;
  return members;
}

static void meet_in_path(Exec *x, const Path *path, uint32_t mask) {
  Meeting meeting;
  meeting.mask = mask;
  EACH_LANE (lane, mask) meeting.paths[lane] = path;
  meet(x, &meeting);
}

void exec_collective(Exec *x, const Op *op, uint32_t mask) {
  const Warp *warp = x->warp;
  for (uint32_t group; mask; mask &= ~group) {
    Path here = {.pc = x->pc, .frame = x->frame, .mask = mask};
    const uint32_t members = members_of(x, &here, &group), outsiders = group & ~members,
                   insiders = group & members;
    if (outsiders) {
      announce_mistake(x, &(Mistake){actor_of(x, op, outsiders),
                                     {.cause = CAUSE_MASK, .mask = members},
                                     .is_refusal = false});
      meet_in_path(x, &here, outsiders);
    }
    if (!insiders) continue;
    if (members & warp->live & ~insiders) {
      warp_suspend(x, insiders, PATH_AT_COLLECTIVE);
      continue;
    }
    here.mask = insiders;
    sync_check_skipped(x, warp, &here, warp, members & ~insiders);
    meet_in_path(x, &here, insiders);
  }
}

/* With `forced`, the lanes that wait go on without those that never came. */
static bool release_collective(Exec *x, Path *leader, bool forced) {
  Warp *warp = x->warp;
  uint32_t unused;
  const uint32_t members = members_of(x, leader, &unused);
  Meeting meeting;
  meeting.mask = 0;
  for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
    if (path->state != PATH_AT_COLLECTIVE || !path->mask ||
        !span_equal(op_of(path)->instr->name, op_of(leader)->instr->name) ||
        members_of(x, path, &unused) != members)
      continue;
    meeting.mask |= path->mask;
    EACH_LANE (lane, path->mask) meeting.paths[lane] = path;
  }
  if (members & warp->live & ~meeting.mask && !forced) return false;
  sync_check_skipped(x, warp, leader, warp, members & ~warp->live);
  meet(x, &meeting);
  for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
    if (path->mask & meeting.mask) path->state = PATH_READY;
  return true;
}

bool sync_release_collectives(Exec *x) {
  bool released = false;
  for (Path *path = x->warp->paths; path < x->warp->paths + x->warp->path_count; path++)
    if (path->state == PATH_AT_COLLECTIVE && path->mask)
      released |= release_collective(x, path, false);
  return released;
}

void exec_activemask(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask) slot_set(x->banks, op->out[0], lane, mask);
}

/* Barriers */

static uint64_t completion_name(const Block *block, int id) {
  return block->barriers[id].completions * BARRIER_COUNT + (uint64_t)id;
}

void exec_barrier(Exec *x, const Op *op, uint32_t mask) {
  const PtxInstr *instr = op->instr;
  const unsigned lane = first_lane(mask), reduces = ptx_has(instr, M_red);
  const int id = (int)(slot_get(x->banks, op->in[0], lane) % BARRIER_COUNT);
  Barrier *barrier = &x->block->barriers[id];
  barrier->expected_threads =
      op->in_count > 1 + reduces ? (uint32_t)slot_get(x->banks, op->in[1], lane) : 0;
  EACH_LANE (voter, reduces ? mask : 0)
    barrier->votes += slot_get(x->banks, members_slot(op), voter) != 0;
  barrier->voters += (uint32_t)__builtin_popcount(mask);
  x->warp->arrived[id] |= mask;
  for (int i = 0; x->warp->has_marks && i < MAX_MARKS; i++) x->warp->marked[i] &= ~mask;
  if (barrier->expected_threads)
    announce_sync(x, (Sync){.kind = SYNC_ARRIVE,
                            .actor = actor_of(x, op, mask),
                            .barrier = completion_name(x->block, id)});
  if (!ptx_has(instr, M_arrive)) warp_suspend(x, mask, PATH_AT_BARRIER)->barrier = id;
  if (barrier->expected_threads) sync_release_barriers(x);
}

static LineId outer_line(const Path *path) {
  return path->frame->parent ? path->frame->outer_line : op_of(path)->outer_line;
}

/* __syncthreads must be the same one for all threads. Other barriers may be met from anywhere. */
static void check_same_place(Exec *x, const Warp *first_warp, const Path *first, const Warp *warp,
                             const Path *path) {
  const Actor here = waiter(x, warp, path), there = waiter(x, first_warp, first);
  const bool is_strict =
      ptx_does(op_of(path)->instr, DOES_ALIGN) && ptx_does(op_of(first)->instr, DOES_ALIGN);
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
  const Op *op = op_of(path);
  uint8_t *banks[BANK_COUNT];
  warp_banks(x, path, banks);
  const uint32_t result = ptx_has(op->instr, M_popc)  ? barrier->votes
                          : ptx_has(op->instr, M_and) ? barrier->votes == barrier->voters
                                                      : barrier->votes != 0;
  EACH_LANE (lane, op->out_count ? path->mask : 0) slot_set(banks, op->out[0], lane, result);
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
      if (barrier->expected_threads)
        announce_sync(x, (Sync){.kind = SYNC_DEPART,
                                .actor = waiter(x, warp, path),
                                .barrier = completion_name(block, id)});
      else if (path->pc != first->pc || path->frame->parent)
        check_same_place(x, first_warp, first, warp, path);
      if (op_of(path)->out_count) give_votes(x, barrier, path);
      path->state = PATH_READY;
    }
  }
  for (uint32_t i = 0; first && !barrier->expected_threads && i < block->warp_count; i++)
    sync_check_skipped(x, first_warp, first, &block->warps[i], ~block->warps[i].live);
  if (!barrier->expected_threads)
    announce_sync(x, (Sync){.kind = SYNC_BLOCK, .actor.block = block->number});
  *barrier = (Barrier){.completions = barrier->completions + 1};
  x->block_has_advanced = true;
}

/* A warp counts as 32 threads once all of its lanes that have not left have arrived. */
void sync_release_barriers(Exec *x) {
  Block *block = x->block;
  for (int id = 0; id < BARRIER_COUNT; id++) {
    if (!block->barriers[id].voters) continue;
    uint32_t complete = 0, missing = 0;
    for (uint32_t i = 0; i < block->warp_count; i++) {
      const Warp *warp = &block->warps[i];
      if (warp->live & ~warp->arrived[id])
        missing++;
      else if (warp->arrived[id])
        complete |= 1u << i;
    }
    const uint32_t expected = block->barriers[id].expected_threads,
                   count = (uint32_t)__builtin_popcount(complete);
    const bool others_left = !missing && (!expected || expected <= block->warp_count * WARP_LANES);
    if (others_left || (expected && count * WARP_LANES >= expected))
      release_barrier(x, id, complete);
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
  x->warp = warp;
  x->banks[BANK_WARP] = x->run->warp_specials + warp->index * x->run->warp_specials_bytes;
  if (path->state == PATH_AT_COLLECTIVE) {
    uint32_t unused;
    const uint32_t members = members_of(x, path, &unused);
    mistake.finding.mask = members;
    for (other = warp->paths; other < warp->paths + warp->path_count; other++)
      if (other != path && other->mask & members)
        mistake.finding.second =
            party_of(x, warp, other->mask & members, waiter(x, warp, other).line);
    announce_mistake(x, &mistake);
    release_collective(x, path, true);
    return;
  }
  if (find_waiter(block, PATH_AT_BARRIER, path, &other_warp, &other))
    mistake.finding.second =
        party_of(x, other_warp, other->mask, waiter(x, other_warp, other).line);
  announce_mistake(x, &mistake);
  release_barrier(x, path->barrier, (uint32_t)low_bits(ALL_LANES, block->warp_count));
}
