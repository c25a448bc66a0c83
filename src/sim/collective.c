/* The collectives through which the lanes of a warp meet and exchange values. */
#include <assert.h>

#include "sim/state.h"

static Slot members_slot(const Op *op) { return op->in[op->in_count - 1]; }

/* The paths whose lanes meet, each just past an instruction of the same name. */
typedef struct {
  const Path *paths[WARP_LANES];
  int count;
} Gathering;

static const Path *path_of(const Gathering *gathering, unsigned lane) {
  int i = 0;
  while (i + 1 < gathering->count && !(gathering->paths[i]->mask >> lane & 1)) i++;
  return gathering->paths[i];
}

/* A shuffle may overwrite its own source, so what is undefined passes through the scratch slot. */
static void shuffle_taint(Exec *x, const Gathering *gathering, const Meeting *meeting) {
  const Slot scratch = {0, BANK_FRAME, 64, false}, defined = {0, BANK_LITERAL, 32, false};
  EACH_LANE (lane, meeting->mask) {
    const unsigned source = meeting->sources[lane];
    const Path *to = path_of(gathering, lane);
    const Path *from = meeting->misses >> lane & 1 ? to : path_of(gathering, source);
    undefined_copy(x, to->frame, scratch, lane, from->frame, path_op(from)->in[0], source);
  }
  EACH_LANE (lane, meeting->mask) {
    const Path *to = path_of(gathering, lane);
    undefined_copy(x, to->frame, path_op(to)->out[0], lane, to->frame, scratch, lane);
    undefined_copy(x, to->frame, scratch, lane, to->frame, defined, lane);
    if (meeting->misses >> lane & 1)
      undefined_shuffle(x, to->frame, path_op(to), lane, meeting->sources[lane]);
  }
}

static void shuffle_scars(const Gathering *gathering, const Meeting *meeting) {
  const Slot scratch = {0, BANK_FRAME, 64, false};
  EACH_LANE (lane, meeting->mask) {
    const Path *to = path_of(gathering, lane), *from = path_of(gathering, meeting->sources[lane]);
    numbers_copy(to->frame, scratch, lane, from->frame, path_op(from)->in[0],
                 meeting->sources[lane]);
  }
  EACH_LANE (lane, meeting->mask) {
    const Path *to = path_of(gathering, lane);
    numbers_copy(to->frame, path_op(to)->out[0], lane, to->frame, scratch, lane);
  }
}

static void meet(Exec *x, const Gathering *gathering, uint32_t mask) {
  const PtxInstr *instr = path_op(gathering->paths[0])->instr;
  if (instr->op == OP_BAR_WARP || x->run->kernel->has_fences)
    announce_sync(x, (Sync){.kind = instr->op == OP_BAR_WARP ? SYNC_WARP : SYNC_SHUFFLE,
                            .actor = {x->block->number, x->warp->index, .mask = mask}});
  if (instr->op == OP_BAR_WARP) return;
  Meeting meeting;
  meeting.mask = mask;
  uint8_t *banks[BANK_COUNT];
  const unsigned bits = instr->op == OP_VOTE ? 1 : ptx_bits(instr->types[0]) > 32 ? 64 : 32;
  for (int i = 0; i < gathering->count; i++) {
    const Path *path = gathering->paths[i];
    warp_banks(x, path, banks);
    for (int k = 0; k < (instr->op == OP_SHFL ? 3 : 1); k++) {
      Lanes spare;
      x->lanes->blend(&meeting.in[k], slot_view(banks, path_op(path)->in[k], bits, &spare), bits,
                      path->mask);
    }
  }
  x->lanes->meet(instr, &meeting);
  for (int i = 0; i < gathering->count; i++) {
    const Path *path = gathering->paths[i];
    const Op *op = path_op(path);
    warp_banks(x, path, banks);
    if (op->out_count > 1) slot_put(x, banks, op->out[1], &meeting.flags, 1, path->mask);
    slot_put(x, banks, op->out[0], &meeting.out, op->out[0].bits == 1 ? 1 : 32, path->mask);
  }
  if (instr->op == OP_SHFL && x->finds_undefined &&
      (meeting.misses || undefined_may_shuffle(x, gathering->paths, gathering->count)))
    shuffle_taint(x, gathering, &meeting);
  if (instr->op == OP_SHFL && x->follows_numbers) shuffle_scars(gathering, &meeting);
}

/* The mask that the path's first lane names. `group` gets the lanes that name the same. */
static uint32_t members_of(const Exec *x, const Path *path, uint32_t *group) {
  uint8_t *banks[BANK_COUNT];
  warp_banks(x, path, banks);
  const Slot slot = members_slot(path_op(path));
  const uint64_t members = lanes_get(slot_in(banks, slot), slot.bits, first_lane(path->mask));
  *group = path->mask;
  if (slot.bank != BANK_LITERAL)
    *group &= x->lanes->holding(slot_in(banks, slot), slot.bits, members);
  return (uint32_t)members;
}

uint32_t collective_members(const Exec *x, const Path *path) {
  uint32_t group;
  return members_of(x, path, &group);
}

static void meet_in_path(Exec *x, Path *path, uint32_t mask) {
  Gathering gathering;
  path->mask = mask;
  gathering.paths[0] = path;
  gathering.count = 1;
  meet(x, &gathering, mask);
}

/* A lane that is not in its own mask is reported, and then meets the others that made that mistake. */
void exec_collective(Exec *x, const Op *op, uint32_t mask) {
  const Warp *warp = x->warp;
  for (uint32_t group; mask; mask &= ~group) {
    Path here = {.pc = x->pc, .frame = x->frame, .mask = mask};
    const uint32_t members = members_of(x, &here, &group);
    const uint32_t outsiders = group & ~members, insiders = group & members;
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
    if (warp->has_marks) sync_check_skipped(x, warp, &here, warp, members & ~insiders);
    meet_in_path(x, &here, insiders);
  }
}

bool collective_release(Exec *x, const Path *leader, bool is_forced) {
  Warp *warp = x->warp;
  const uint32_t members = collective_members(x, leader);
  Gathering gathering = {0};
  uint32_t mask = 0;
  for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
    if (path->state != PATH_AT_COLLECTIVE || !path->mask ||
        !span_equal(path_op(path)->instr->name, path_op(leader)->instr->name) ||
        collective_members(x, path) != members)
      continue;
    mask |= path->mask;
    gathering.paths[gathering.count++] = path;
  }
  assert(gathering.count); /* the leader, at least */
  if (members & warp->live & ~mask && !is_forced) return false;
  sync_check_skipped(x, warp, leader, warp, members & ~warp->live);
  meet(x, &gathering, mask);
  for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
    if (path->mask & mask) path->state = PATH_READY;
  return true;
}

bool collective_release_any(Exec *x) {
  bool released = false;
  for (const Path *path = x->warp->paths; path < x->warp->paths + x->warp->path_count; path++)
    if (path->state == PATH_AT_COLLECTIVE && path->mask)
      released |= collective_release(x, path, false);
  return released;
}

void exec_activemask(Exec *x, const Op *op, uint32_t mask) {
  slot_fill(x, x->banks, op->out[0], mask, mask);
}
