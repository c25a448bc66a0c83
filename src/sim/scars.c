#include "sim/scars.h"

struct Scars {
  size_t units;
  struct {
    uint32_t lanes;
    Scar *scars; /* 32; NULL until needed */
  } slots[];     /* by unit of the frame */
};

typedef struct {
  bool is_set;
  uint64_t value;
  Scar scar;
} Stored;

struct StackScars {
  Map numbers;
  VEC(Stored) stored;
};

uint32_t scars_lanes(const Frame *frame, Slot slot) {
  return frame->scars && slot.bank == BANK_FRAME && slot.bits
             ? frame->scars->slots[slot.offset_bytes / UNIT_BYTES].lanes
             : 0;
}

const Scar *scars_get(const Frame *frame, Slot slot, unsigned lane) {
  return scars_lanes(frame, slot) >> lane & 1
             ? &frame->scars->slots[slot.offset_bytes / UNIT_BYTES].scars[lane]
             : NULL;
}

void scars_clear(Frame *frame, Slot slot, uint32_t mask) {
  if (scars_lanes(frame, slot)) frame->scars->slots[slot.offset_bytes / UNIT_BYTES].lanes &= ~mask;
}

void scars_set(Frame *frame, Slot slot, unsigned lane, const Scar *scar) {
  const size_t units = frame->function->frame_bytes / UNIT_BYTES,
               unit = slot.offset_bytes / UNIT_BYTES;
  if (!scar || slot.bank != BANK_FRAME) return scars_clear(frame, slot, 1u << lane);
  if (!frame->scars) {
    frame->scars = mem_alloc(1, sizeof(Scars) + units * sizeof frame->scars->slots[0]);
    frame->scars->units = units;
  }
  Scar **scars = &frame->scars->slots[unit].scars;
  if (!*scars) *scars = mem_resize(NULL, WARP_LANES, sizeof(Scar));
  (*scars)[lane] = *scar;
  frame->scars->slots[unit].lanes |= 1u << lane;
}

void numbers_copy(Frame *to_frame, Slot to, unsigned to_lane, const Frame *from_frame, Slot from,
                  unsigned from_lane) {
  scars_set(to_frame, to, to_lane, scars_get(from_frame, from, from_lane));
}

void numbers_forget(Frame *frame) {
  for (size_t unit = 0; unit < frame->scars->units; unit++) free(frame->scars->slots[unit].scars);
  free(frame->scars);
  frame->scars = NULL;
}

static uint64_t key_of(unsigned lane, uint64_t address) {
  return low_bits(address, SERIAL_SHIFT) * WARP_LANES + lane;
}

static Stored *find_stored(const Warp *warp, unsigned lane, uint64_t address) {
  const struct StackScars *all = warp->stack_scars;
  const int number = all ? map_get(&all->numbers, (Span){0}, key_of(lane, address)) : -1;
  return number < 0 ? NULL : &all->stored.items[number];
}

void scars_store(Warp *warp, unsigned lane, uint64_t address, uint64_t value, const Scar *scar) {
  Stored *stored = find_stored(warp, lane, address);
  if (stored) stored->is_set = false;
  if (!scar) return;
  if (!stored) {
    if (!warp->stack_scars) warp->stack_scars = mem_alloc(1, sizeof *warp->stack_scars);
    struct StackScars *all = warp->stack_scars;
    map_set(&all->numbers, (Span){0}, key_of(lane, address), (int)all->stored.count);
    VEC_PUSH(all->stored, (Stored){0});
    stored = &VEC_LAST(all->stored);
  }
  *stored = (Stored){true, value, *scar};
}

const Scar *scars_load(const Warp *warp, unsigned lane, uint64_t address, uint64_t value) {
  const Stored *stored = find_stored(warp, lane, address);
  return stored && stored->is_set && stored->value == value ? &stored->scar : NULL;
}

void numbers_forget_stack(Warp *warp) {
  map_free(&warp->stack_scars->numbers);
  free(warp->stack_scars->stored.items);
  free(warp->stack_scars);
  warp->stack_scars = NULL;
}
