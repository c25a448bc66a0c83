/* Reading what was never written is a mistake only if the value is used: the optimiser loads
 * speculatively, and structs have padding. So each register carries which of its bits are
 * undefined and where they came from, until they reach a branch, an address or a store. Shared
 * memory passes them on, since scans and reductions compute much that they never use; and so does
 * the stack of unoptimised code, which holds its variables. */
#include <ctype.h>

#include "sim/access.h"

typedef enum { FROM_MEMORY, FROM_SHUFFLE, FROM_VARIABLE } Cause;

typedef struct {
  uint64_t bits;
  int64_t offset_bytes;  /* in the array; for a shuffle, the lane that was read */
  const SimArray *array; /* NULL for a local one */
  PlaceId place;
  uint8_t cause, space, access_bytes;
  bool is_copy;         /* still a plain copy of what may be a struct's padding */
  uint32_t local_bytes; /* of a local array */
  LocalPlace local;
  uint16_t
      reader; /* once it has been in shared memory, 1 more than the thread that first read it */
} Origin;

struct Stash {
  Map places; /* in shared memory, and in the warps' stacks */
  VEC(Origin) origins;
};

struct Taint {
  uint32_t *lanes;  /* by unit of the frame */
  Origin **origins; /* likewise, 32 each; NULL until needed */
  size_t units;
};

uint32_t undefined_lanes(const Frame *frame, Slot slot) {
  return frame->taint && slot.bank == BANK_FRAME && slot.bits
             ? frame->taint->lanes[slot.offset_bytes / UNIT_BYTES]
             : 0;
}

static Origin *origin_at(const Frame *frame, Slot slot, unsigned lane) {
  return &frame->taint->origins[slot.offset_bytes / UNIT_BYTES][lane];
}

static void clear(Warp *warp, Frame *frame, Slot slot, uint32_t mask) {
  if (!(undefined_lanes(frame, slot) & mask)) return;
  uint32_t *lanes = &frame->taint->lanes[slot.offset_bytes / UNIT_BYTES];
  *lanes &= ~mask;
  warp->tainted_slots -= !*lanes;
}

static void set(Warp *warp, Frame *frame, Slot slot, unsigned lane, Origin origin) {
  origin.bits = low_bits(origin.bits, slot.bits);
  if (!origin.bits) return clear(warp, frame, slot, 1u << lane);
  if (!frame->taint) {
    const size_t units = frame->function->frame_bytes / UNIT_BYTES;
    frame->taint = mem_alloc(1, sizeof(Taint));
    *frame->taint =
        (Taint){mem_alloc(units, sizeof(uint32_t)), mem_alloc(units, sizeof(Origin *)), units};
  }
  const size_t unit = slot.offset_bytes / UNIT_BYTES;
  if (!frame->taint->origins[unit])
    frame->taint->origins[unit] = mem_resize(NULL, WARP_LANES, sizeof(Origin));
  warp->tainted_slots += !frame->taint->lanes[unit];
  frame->taint->lanes[unit] |= 1u << lane;
  frame->taint->origins[unit][lane] = origin;
}

void undefined_forget(Warp *warp, Frame *frame) {
  for (size_t unit = 0; unit < frame->taint->units; unit++) {
    warp->tainted_slots -= frame->taint->lanes[unit] != 0;
    free(frame->taint->origins[unit]);
  }
  free(frame->taint->lanes);
  free(frame->taint->origins);
  free(frame->taint);
  frame->taint = NULL;
}

void undefined_forget_shared(Block *block) {
  map_free(&block->stash->places);
  free(block->stash->origins.items);
  free(block->stash);
  block->stash = NULL;
}

static bool passes_on(const Exec *x, const SimArray *array) {
  return array->label.space == SPACE_SHARED ||
         (array->label.space == SPACE_LOCAL && x->run->module->build.is_unoptimised);
}

static uint64_t stash_key(const Exec *x, const SimArray *array, uint64_t at) {
  return array->label.space == SPACE_LOCAL ? (uint64_t)(x->warp->index + 1) << 32 | at
                                           : (uint64_t)array->rank << RANK_SHIFT | at;
}

static Origin *stashed(const Block *block, uint64_t at) {
  const int number = block->stash ? map_get(&block->stash->places, (Span){0}, at) : -1;
  return number < 0 ? NULL : &block->stash->origins.items[number];
}

static void stash(Block *block, uint64_t at, Origin origin) {
  if (stashed(block, at)) {
    *stashed(block, at) = origin;
    return;
  }
  if (!block->stash) block->stash = mem_alloc(1, sizeof *block->stash);
  map_set(&block->stash->places, (Span){0}, at, (int)block->stash->origins.count);
  VEC_PUSH(block->stash->origins, origin);
}

static void report(Exec *x, const Origin *origin, unsigned lane, const Actor *user) {
  const unsigned warp = origin->reader ? (origin->reader - 1u) / WARP_LANES : x->warp->index;
  if (origin->reader) lane = (origin->reader - 1u) % WARP_LANES;
  int64_t offsets[WARP_LANES];
  offsets[lane] = origin->offset_bytes;
  const PlaceId place = origin->place ? origin->place : user->place;
  Mistake mistake = {.actor = {x->block->number, warp, 1u << lane,
                               x->run->watched.places[place].line, place,
                               place == user->place ? user->trail : NULL}};
  if (origin->cause == FROM_SHUFFLE) {
    mistake.finding =
        (Finding){.cause = CAUSE_ABSENT, .source_lane = (unsigned)origin->offset_bytes};
  } else if (origin->cause == FROM_VARIABLE) {
    mistake.finding = (Finding){.cause = CAUSE_UNSET_VARIABLE};
  } else {
    mistake.finding = (Finding){.cause = CAUSE_UNSET_MEMORY,
                                .first = {.has_action = true, .action = ACCESS_READ},
                                .has_array = true,
                                .access_bytes = origin->access_bytes,
                                .array = !origin->array ? (ArrayLabel){.bytes = origin->local_bytes,
                                                                       .space = origin->space,
                                                                       .local = origin->local}
                                                        : origin->array->label};
    mistake.offsets = offsets;
  }
  announce_mistake(x, &mistake);
}

static void use(Exec *x, const Op *op, Slot slot, uint32_t mask) {
  mask &= undefined_lanes(x->frame, slot);
  const Actor user = actor_of(x, op, mask);
  EACH_LANE (lane, mask) report(x, origin_at(x->frame, slot, lane), lane, &user);
  clear(x->warp, x->frame, slot, mask);
}

static Origin read_origin(const Exec *x, const Access *access, unsigned lane, unsigned part_offset,
                          unsigned part_bytes) {
  const SimArray *array = access->array;
  const uint64_t at = access_offset(access, lane) + part_offset;
  const uint64_t offset = at - array->start_bytes -
                          (array->label.space == SPACE_LOCAL ? lane * x->warp->stack_bytes : 0);
  Origin origin = {.offset_bytes = (int64_t)offset,
                   .array = array->label.space == SPACE_LOCAL ? NULL : array,
                   .place = access->actor.place,
                   .space = (uint8_t)array->label.space,
                   .access_bytes = (uint8_t)part_bytes,
                   .is_copy = !array->use};
  for (unsigned k = 0; k < MIN(part_bytes, 8); k++)
    if (!access->written[at + k] && access->site->used_bytes >> (part_offset + k) % 32 & 1)
      origin.bits |= (uint64_t)0xff << 8 * k;
  const Origin *earlier =
      origin.bits && passes_on(x, array) ? stashed(x->block, stash_key(x, array, at)) : NULL;
  if (earlier && earlier->reader) {
    const uint64_t bits = origin.bits;
    origin = *earlier;
    origin.bits = bits;
  } else if (origin.bits && array->label.space == SPACE_LOCAL) {
    origin.local = access_local_place(x, array);
    origin.local_bytes = (uint32_t)array->label.bytes;
  }
  if (origin.bits && array->use && array->is_record) {
    const size_t element = MAX(array->label.element_bytes, 16), start = offset / element * element;
    origin.is_copy = memchr(access->written + array->start_bytes + start, 1,
                            MIN(element, array->label.bytes - start)) != NULL;
  }
  return origin;
}

void undefined_load(Exec *x, const Op *op, const Access *access) {
  const unsigned part_bytes = op->part_bytes;
  for (unsigned i = 0; i < op->out_count; i++)
    EACH_LANE (lane, access->actor.mask)
      set(x->warp, x->frame, op->out[i], lane,
          read_origin(x, access, lane, i * part_bytes, part_bytes));
}

void undefined_check(Exec *x, const Access *access) {
  EACH_LANE (lane, undefined_is_in(x, access) ? access->actor.mask : 0) {
    const uint8_t *written = access->written + access_offset(access, lane);
    const uint8_t *blank = memchr(written, 0, access->bytes);
    if (!blank) continue;
    Origin origin = read_origin(x, access, lane, (unsigned)(blank - written), 1);
    origin.access_bytes = (uint8_t)access->bytes;
    if (origin.is_copy && access->array->use) continue;
    report(x, &origin, lane, &access->actor);
    /* Only the first atomic finds an element unwritten, and which that is must not be chance. */
    if (access->array->use) run_want_order(x->run);
  }
}

void undefined_store(Exec *x, const Op *op, const Access *access) {
  const unsigned part_bytes = op->part_bytes;
  const SimArray *to = access->array;
  for (unsigned i = 0; i < op->in_count; i++) {
    EACH_LANE (lane, access->actor.mask & undefined_lanes(x->frame, op->in[i])) {
      const Origin *origin = origin_at(x->frame, op->in[i], lane);
      const uint64_t bits = low_bits(origin->bits, 8 * part_bytes);
      const bool is_partial = bits != low_bits(UINT64_MAX, 8 * part_bytes);
      const bool may_pad = to->is_record || (!to->use && origin->space != SPACE_SHARED) ||
                           (is_partial && !origin->cause && !to->use);
      /* Libraries stage values that they will never use, in local and shared memory. */
      const bool is_staged =
          !to->use && (!op->line || op->line != op->outer_line) && origin->space != SPACE_GLOBAL;
      /* Setting a bit-field reads and writes back the bits around it. */
      const bool sets_field = is_partial && to->is_record;
      const bool is_mistake = bits && !sets_field && !(origin->is_copy && (may_pad || is_staged));
      const bool may_wait = passes_on(x, to) && !is_partial;
      if (is_mistake && !may_wait) {
        report(x, origin, lane, &access->actor);
        continue;
      }
      if (may_wait) {
        Origin kept = *origin;
        if ((is_mistake || (to->label.space == SPACE_LOCAL && origin->space == SPACE_SHARED)) &&
            !kept.reader)
          kept.reader = (uint16_t)(x->warp->index * WARP_LANES + lane + 1);
        kept.is_copy &= !is_mistake;
        if (!kept.place) kept.place = access->actor.place;
        stash(x->block, stash_key(x, to, access_offset(access, lane) + (size_t)i * part_bytes),
              kept);
      }
      for (unsigned k = 0; k < part_bytes && access->written; k++)
        if ((bits >> 8 * k & 0xff) == 0xff)
          access->written[access_offset(access, lane) + (size_t)i * part_bytes + k] = 0;
    }
  }
}

void undefined_copy(Exec *x, Frame *to_frame, Slot to, unsigned to_lane, const Frame *from_frame,
                    Slot from, unsigned from_lane) {
  if (undefined_lanes(from_frame, from) >> from_lane & 1)
    set(x->warp, to_frame, to, to_lane, *origin_at(from_frame, from, from_lane));
  else
    clear(x->warp, to_frame, to, 1u << to_lane);
}

bool undefined_may_shuffle(const Exec *x, const Path *const *paths, int count) {
  for (int i = 0; x->warp->tainted_slots && i < count; i++) {
    const Op *op = path_op(paths[i]);
    if (undefined_lanes(paths[i]->frame, op->in[0]) | undefined_lanes(paths[i]->frame, op->out[0]))
      return true;
  }
  return false;
}

void undefined_shuffle(Exec *x, Frame *frame, const Op *op, unsigned lane, unsigned source_lane) {
  set(x->warp, frame, op->out[0], lane,
      (Origin){UINT64_MAX, source_lane, .place = actor_in(x->block, x->warp, frame, op, 0).place,
               .cause = FROM_SHUFFLE, .is_copy = true, .space = SPACE_SHARED});
}

/* `constant` says whether using the value is a mistake. */
void exec_undefined(Exec *x, const Op *op, uint32_t mask) {
  slot_fill(x, x->banks, op->out[0], 0, mask);
  EACH_LANE (lane, op->constant ? mask : 0)
    set(x->warp, x->frame, op->out[0], lane,
        (Origin){
            .bits = UINT64_MAX, .cause = FROM_VARIABLE, .is_copy = true, .space = SPACE_LOCAL});
}

/* Whether each bit of the result follows from a few of this operand's, so that flipping them shows
 * which are affected. */
static bool moves_bits(const PtxInstr *instr, unsigned operand) {
  if (instr->op == OP_CVT)
    return !ptx_is_float(instr->types[0]) && !ptx_is_float(instr->types[1]) &&
           !ptx_has(instr, M_sat);
  return isupper(ptx_operand_letter(instr, instr->op == OP_MOV ? 1 : 1 + (int)operand));
}

/* Runs an instruction's stages, and leaves its results here rather than in their registers. */
static void evaluate(const Exec *x, const Op *op, Lanes *results) {
  uint8_t *banks[BANK_COUNT];
  memcpy(banks, x->banks, sizeof banks);
  for (const Op *end = op + op->length; op < end; op++) {
    Stage stage = op->stage;
    if (stage.out.bank == BANK_FRAME) {
      banks[BANK_SPARE] = (uint8_t *)results++;
      stage.out = SPARE_RESULT(stage.out.bits);
    }
    stage_run(stage, banks);
  }
}

/* Inverts the undefined bits of the operands in a set. Doing so twice puts them back. */
static void flip(const Exec *x, const Op *op, uint32_t operands, uint32_t mask) {
  EACH_LANE (i, operands) {
    const Slot slot = op->in[i];
    void *lanes = slot_in(x->banks, slot);
    EACH_LANE (lane, mask & undefined_lanes(x->frame, slot))
      lanes_set(lanes, slot.bits, lane,
                lanes_get(lanes, slot.bits, lane) ^ origin_at(x->frame, slot, lane)->bits);
  }
}

/* What an instruction's results are to carry. */
typedef struct {
  uint32_t lanes[MAX_RECIPE_INS];
  Origin origins[MAX_RECIPE_INS][WARP_LANES];
} Outcome;

/* Blames operand `i` for the bits that differ between the two results; with none, for all bits. */
static void blame(const Exec *x, const Op *op, unsigned i, uint32_t mask, const Lanes *usual,
                  const Lanes *other, Outcome *outcome) {
  for (unsigned k = 0; k < op->out_count; k++) {
    const unsigned size = op->out[k].bits;
    EACH_LANE (lane, mask) {
      const uint64_t bits = low_bits(
          usual ? lanes_get(&usual[k], size, lane) ^ lanes_get(&other[k], size, lane) : UINT64_MAX,
          size);
      Origin *result = &outcome->origins[k][lane];
      if (bits && outcome->lanes[k] >> lane & 1) {
        result->bits |= bits;
      } else if (bits) {
        outcome->lanes[k] |= 1u << lane;
        *result = *origin_at(x->frame, op->in[i], lane);
        result->bits = bits;
        result->is_copy &= usual != NULL;
        if (!usual && !result->place) result->place = actor_of(x, op, 0).place;
      }
    }
  }
}

static void propagate(Exec *x, const Op *op, uint32_t mask) {
  Lanes usual[MAX_RECIPE_INS], other[MAX_RECIPE_INS];
  Outcome outcome;
  memset(outcome.lanes, 0, sizeof outcome.lanes);
  uint32_t flipped = 0;
  for (unsigned i = 0; i < op->in_count; i++) {
    const uint32_t lanes = mask & undefined_lanes(x->frame, op->in[i]);
    if (!lanes) continue;
    if (!moves_bits(op->instr, i)) {
      blame(x, op, i, lanes, NULL, NULL, &outcome);
      continue;
    }
    bool is_repeat = false;
    EACH_LANE (earlier, flipped) is_repeat |= slot_is(op->in[earlier], op->in[i]);
    if (is_repeat) continue;
    if (!flipped) {
      memset(usual, 0, op->out_count * sizeof *usual);
      memset(other, 0, op->out_count * sizeof *other);
      evaluate(x, op, usual);
    }
    /* Flips this operand alone, and then with the earlier ones. */
    for (int round = 0; round < (flipped ? 2 : 1); round++) {
      const uint32_t operands = 1u << i | (round ? flipped : 0);
      flip(x, op, operands, lanes);
      evaluate(x, op, other);
      flip(x, op, operands, lanes);
      blame(x, op, i, lanes, usual, other, &outcome);
    }
    flipped |= 1u << i;
  }
  for (unsigned k = 0; k < op->out_count; k++) {
    clear(x->warp, x->frame, op->out[k], mask & ~outcome.lanes[k]);
    EACH_LANE (lane, outcome.lanes[k])
      set(x->warp, x->frame, op->out[k], lane, outcome.origins[k][lane]);
  }
}

void undefined_step(Exec *x, const Op *op, uint32_t mask) {
  if (!x->frame->taint) return;
  use(x, op, op->predicate, op->run == exec_echo ? 0 : x->mask);
  uint32_t affected = 0;
  for (unsigned i = 0; i < op->in_count; i++)
    affected |= undefined_lanes(x->frame, op->in[i]) & mask;
  if (op->run == exec_stages) {
    if (affected) return propagate(x, op, mask);
  } else if (op->instr) {
    for (int i = 0; i < op->address_count; i++) {
      const Address *address = &op->addresses[i];
      use(x, op, address->index.bits ? address->index : address->base, mask);
    }
    /* A store, a call and a shuffle carry their values on. */
    const bool carries = op->instr->op == OP_ST || op->run == exec_call;
    for (unsigned i = op->instr->op == OP_SHFL; affected && !carries && i < op->in_count; i++)
      if (op->instr->op != OP_WGMMA || !warpgroup_ignores(x, op, i)) use(x, op, op->in[i], mask);
    if (op->instr->op == OP_SHFL) return;
  }
  for (unsigned k = 0; k < op->out_count; k++) clear(x->warp, x->frame, op->out[k], mask);
}
