#include "sim/access.h"

#include <assert.h>

/* Finding arrays */

static uint32_t serial_in(uint64_t address) {
  return (uint32_t)((low_bits(address, SLOT_SHIFT) + (1 << (SERIAL_SHIFT - 1))) >> SERIAL_SHIFT);
}

/* The call that a local address was made in, or NULL if that has returned. Serial numbers come round
 * again, so one whose part of the stack holds the address is preferred. */
static const Frame *frame_at(const Exec *x, uint64_t address) {
  const Frame *found = NULL;
  for (const Frame *frame = x->frame; frame; frame = frame->parent)
    if (frame->serial == serial_in(address) &&
        (!found || low_bits(address, SERIAL_SHIFT) < found->local_start))
      found = frame;
  return found;
}

static bool has_returned(const Exec *x, uint64_t address) {
  return address >> SLOT_SHIFT == SLOT_LOCAL && serial_in(address) <= x->warp->calls &&
         low_bits(address, SERIAL_SHIFT) <= x->warp->stack_bytes && !frame_at(x, address);
}

uint64_t access_lookup(Exec *x, uint64_t address) {
  const SimKernel *kernel = x->run->kernel;
  const uint64_t slot = address >> SLOT_SHIFT;
  if (slot == SLOT_SHARED && kernel->is_flat) {
    int i = kernel->first_shared + kernel->shared_count - 1;
    while (i > kernel->first_shared && x->arrays[i].start_bytes > low_bits(address, RANK_SHIFT))
      i--;
    return TAG_ARRAY | (uint64_t)i;
  }
  if (slot == SLOT_SHARED) {
    const uint64_t nth =
        (((uint32_t)address + ((uint64_t)1 << (SHARED_SHIFT - 1))) >> SHARED_SHIFT) - 1;
    return nth < (uint64_t)kernel->shared_count ? TAG_ARRAY | (kernel->first_shared + nth) : 0;
  }
  if (slot == SLOT_LOCAL) {
    const Frame *frame = frame_at(x, address);
    return frame ? TAG_LOCAL | frame->local_start << TAG_LOCAL_SHIFT |
                       (frame->local_end - frame->local_start)
                 : 0;
  }
  if (slot == SLOT_PARAM) return TAG_ARRAY | (uint64_t)kernel->param_block;
  const RegionUse *use = uses_find(x, address);
  return use ? TAG_REGION | use->whole.address : 0;
}

uint64_t access_tag_of_whole(Exec *x, uint64_t address) {
  const bool *is_indirect = x->run->request.is_indirect;
  for (size_t i = 0; is_indirect && i < x->run->watched.param_count; i++)
    if (is_indirect[i] && x->arrays[i].use && x->arrays[i].address == address) return TAG_ARRAY | i;
  return access_lookup(x, address);
}

/* Whether two addresses surely have one tag. Only the host's and a GPU's regions are packed close, and a flat
 * kernel's shared arrays. */
static bool are_neighbours(const Exec *x, uint64_t a, uint64_t b) {
  return a == b || (a >= SLOT_ADDRESS(SLOT_SHARED + x->run->kernel->is_flat) &&
                    !((a ^ b) >> (SERIAL_SHIFT - 1)));
}

void exec_tag_lookup(Exec *x, const Op *op, uint32_t mask) {
  uint64_t *tags = slot_in(x->banks, op->out[0]), known = 0, tag = 0;
  EACH_LANE (lane, mask) {
    const uint64_t address = slot_get(x->banks, op->in[0], lane);
    if (!are_neighbours(x, address, known)) tag = access_lookup(x, known = address);
    tags[lane] = tag;
  }
}

void exec_tag_either(Exec *x, const Op *op, uint32_t mask) {
  const uint64_t *first = slot_in(x->banks, op->in[0]), *second = slot_in(x->banks, op->in[1]);
  Lanes tags;
  for (int lane = 0; lane < WARP_LANES; lane++)
    tags.wide[lane] = first[lane] ? first[lane] : second[lane];
  x->lanes->blend(slot_in(x->banks, op->out[0]), &tags, 64, mask);
}

/* A parameter that is not null, and was in no region when the run began, says nothing. */
static bool is_telling(const Exec *x, uint64_t tag) {
  const uint64_t param = tag ^ TAG_ARRAY;
  if (param >= x->run->watched.param_count) return tag != 0;
  return x->arrays[param].use || !x->arrays[param].address;
}

/* A tag is only ever a hint from a register, so each kind is checked before it is believed. */
static const SimArray *array_of(Exec *x, uint64_t tag, SimArray *made) {
  const uint64_t kind = tag & TAG_REGION, rest = tag & ~TAG_REGION;
  if (kind == TAG_ARRAY && rest < x->run->watched.array_count) {
    const SimArray *array = &x->arrays[rest];
    return array->use || array->label.space == SPACE_SHARED ? array : NULL;
  }
  if (kind == TAG_LOCAL) {
    const size_t start = MIN(rest >> TAG_LOCAL_SHIFT, x->frame->local_end);
    const Frame *frame = x->frame;
    while (frame->parent && frame->local_start > start) frame = frame->parent;
    *made = (SimArray){
        .label = {.bytes = MIN(low_bits(rest, TAG_LOCAL_SHIFT), x->frame->local_end - start),
                  .space = SPACE_LOCAL},
        .address = frame_stack_address(frame) + start,
        .start_bytes = start,
        .index = -1,
        .is_record = true};
    return made;
  }
  const RegionUse *use = kind == TAG_REGION ? uses_find(x, rest) : NULL;
  return use && !use->is_freed ? &use->whole : NULL;
}

/* With no tag, the first lane's address tells: a lane that belongs elsewhere will be outside. */
const SimArray *access_tagged(Exec *x, const Address *address, uint32_t mask,
                              uint64_t first_address, SimArray *made) {
  const uint64_t *tags = slot_in(x->banks, address->tag), tag = tags[first_lane(mask)];
  if (address->tag.bank != BANK_LITERAL && mask & ~x->lanes->holding(tags, 64, tag)) return NULL;
  return array_of(x, tag ? tag : access_lookup(x, first_address), made);
}

LocalPlace access_local_place(const Exec *x, const SimArray *array) {
  if (array->label.space != SPACE_LOCAL) return (LocalPlace){0};
  const Frame *frame = x->frame;
  while (frame->parent && frame->local_start > array->start_bytes) frame = frame->parent;
  VEC_EACH (local, x->run->kernel->locals) {
    const size_t offset = array->start_bytes - frame->local_start - local->start_bytes;
    if (local->function == frame->function && offset < local->variable->bytes)
      return (LocalPlace){local->variable->name, (uint32_t)offset};
  }
  return (LocalPlace){0};
}

/* Refusing */

/* `array` is NULL for an address that is in none. */
static void refuse(Exec *x, Access *access, const SimArray *array, uint32_t mask, Finding finding,
                   const int64_t *offsets) {
  if (!mask || access->site->is_echo || access->site->is_for_order) return;
  access->actor.mask = mask;
  access->array = array;
  Mistake mistake = {access->actor, finding, offsets, true, access};
  mistake.finding.has_array = array != NULL;
  if (array) mistake.finding.array = array->label;
  if (array) mistake.finding.array.local = access_local_place(x, array);
  mistake.finding.first = (Party){.has_action = true, .action = access->site->kind};
  mistake.finding.access_bytes = access->bytes;
  announce_mistake(x, &mistake);
  x->warp->refusals++;
}

/* Whether a generic address is what an instruction with .shared would take. In a flat kernel, a null pointer
 * with an index is likelier. */
static bool is_shared_offset(Exec *x, uint64_t address) {
  if (x->run->kernel->is_flat && !x->block->rank) return false;
  const uint64_t generic = SLOT_ADDRESS(SLOT_SHARED) + address;
  const uint64_t tag = address < NULL_RANGE ? access_lookup(x, generic) : 0;
  const SimArray *array = tag ? &x->arrays[tag ^ TAG_ARRAY] : NULL;
  return array && generic - array->address < array->label.bytes;
}

static FindingCause stray_cause(Exec *x, uint64_t address) {
  const RegionUse *use = uses_find(x, address);
  if (is_shared_offset(x, address)) return CAUSE_SHARED_OFFSET;
  if (has_returned(x, address)) return CAUSE_RETURNED;
  if (address + NULL_RANGE < 2 * NULL_RANGE)
    return x->run->has_found_heap_full ? CAUSE_FULL_HEAP : CAUSE_NULL;
  return (use ? use->is_freed : memory_was_freed(x->run->memory, address)) ? CAUSE_FREED
                                                                           : CAUSE_WILD;
}

static void refuse_stray(Exec *x, Access *access, const Pointers *pointers, uint32_t mask,
                         uint64_t tag) {
  const uint64_t address = pointers->addresses[first_lane(mask)], param = tag ^ TAG_ARRAY;
  const bool is_null_param = param < x->run->watched.param_count;
  const Finding finding = {.cause = is_null_param ? CAUSE_NULL : stray_cause(x, address)};
  refuse(x, access, is_null_param ? &x->arrays[param] : NULL, mask, finding,
         (const int64_t *)pointers->addresses);
}

/* Returns the lanes of `mask` that may not make the access, having reported them. */
static uint32_t refuse_outside(Exec *x, Access *access, const Pointers *pointers,
                               const SimArray *array, uint32_t mask) {
  const unsigned needed = access->bytes - access->site->spare_bytes;
  const bool is_constant =
      access->site->kind != ACCESS_READ && array->use && array->use->is_constant;
  int64_t offsets[WARP_LANES] = {0};
  uint32_t outside = 0, stray = 0, barred = is_constant ? mask : 0;
  EACH_LANE (lane, mask) {
    const uint64_t address = pointers->addresses[lane], offset = address - array->address;
    offsets[lane] = array->label.space == SPACE_SHARED && offset + NULL_RANGE < 2 * NULL_RANGE
                        ? (int32_t)offset
                        : (int64_t)offset;
    outside |= (uint32_t)(offset > array->label.bytes || needed > array->label.bytes - offset)
               << lane;
    stray |= (uint32_t)(address < NULL_RANGE >> 8 || is_shared_offset(x, address) ||
                        has_returned(x, address))
             << lane;
    barred |= (uint32_t)(address % access->align_bytes != 0) << lane;
  }
  if (stray &= outside) refuse_stray(x, access, pointers, stray, 0);
  refuse(x, access, array, outside & ~stray, (Finding){.cause = CAUSE_RANGE}, offsets);
  refuse(x, access, array, barred & ~outside,
         (Finding){.cause = is_constant ? CAUSE_CONSTANT : CAUSE_MISALIGNED,
                   .align_bytes = access->align_bytes},
         offsets);
  return outside | barred;
}

/* Going ahead */

/* Each lane has a stack of its own, and no watcher hears of them. */
static void move_to_stacks(const Warp *warp, Access *access) {
  const uint32_t mask = access->actor.mask, first = first_lane(mask);
  const int32_t stride = (int32_t)warp->stack_bytes;
  int32_t steps[WARP_LANES];
  for (int32_t lane = 0, step = -(int32_t)first * stride; lane < WARP_LANES; lane++, step += stride)
    steps[lane] = access->steps[lane] + step;
  EACH_LANE (lane, ~mask) steps[lane] = 0;
  access->steps = memcpy(access->room, steps, sizeof steps);
  access->origin += first * warp->stack_bytes;
  access->data = warp->stack;
  access->written = warp->stack_written;
  access->pattern = PATTERN_SCATTERED;
}

static void announce_run(const Exec *x, const Access *access) {
  enum { PIECE_BYTES = 16 };
  const SimRun *run = x->run;
  const uint32_t listeners = x->listeners[access->array->is_read_only];
  EACH_LANE (i, access->site->is_for_order ? listeners & run->order_listeners : listeners) {
    Access piece = *access;
    for (unsigned done = 0; done < access->bytes; done += piece.bytes) {
      if (!run->watchers[i]->takes_runs)
        piece.bytes = 1u << (31 - __builtin_clz(MIN(access->bytes - done, PIECE_BYTES)));
      piece.origin = access->origin + done,
      piece.values = access->values ? access->values + done : NULL;
      run->watchers[i]->access(x->block->watcher_states[i], &piece);
    }
  }
}

void access_perform_slowly(Exec *x, Access *access, Transfer *transfer, const void *context) {
  SimRun *run = x->run;
  RegionUse *use = access->array->use;
  if (!use && access->array->label.space == SPACE_LOCAL) {
    move_to_stacks(x->warp, access);
    if (transfer) transfer(x, access, context);
    return;
  }
  const Block *owner = access_owner(x, access->array);
  access->data = use ? use->data : owner->shared;
  access->written = use ? use->written : owner->shared_written;
  if (use && access->site->kind != ACCESS_READ) {
    if (!use->is_dirty) use->is_dirty = true;
    if (run->undoes && !undo_save(x, access)) {
      run->watched.is_starved = true;
      return;
    }
  }
  const bool takes_turn = access_takes_turn(x, access);
  if (takes_turn) pthread_mutex_lock(&run->turn);
  if (!access->site->is_unheard) (access->site->is_run ? announce_run : announce_access)(x, access);
  if (transfer) transfer(x, access, context);
  if (takes_turn) pthread_mutex_unlock(&run->turn);
}

static bool place_lanes(const Exec *x, Access *access, const Pointers *pointers,
                        const SimArray *array, uint32_t mask) {
  access->actor.mask = mask;
  return x->lanes->locate(access, array, pointers->addresses);
}

static uint32_t access_array(Exec *x, const Pointers *pointers, Access *access,
                             const SimArray *array, uint32_t mask, Transfer *transfer,
                             const void *context) {
  if (place_lanes(x, access, pointers, array, mask)) {
    access_perform_slowly(x, access, transfer, context);
    return 0;
  }
  const uint32_t refused = refuse_outside(x, access, pointers, array, mask);
  /* Lanes that are gigabytes apart go one by one. */
  for (uint32_t left = mask & ~refused; left; left &= ~access->actor.mask) {
    const bool is_placed = place_lanes(x, access, pointers, array, left) ||
                           place_lanes(x, access, pointers, array, left & -left);
    assert(is_placed);
    access_perform_slowly(x, access, transfer, context);
  }
  return refused;
}

/* The nearest, so that an index which is a little below 0 stays in its block. */
static uint32_t rank_in(uint64_t address) {
  return ((uint32_t)address + (1 << (RANK_SHIFT - 1))) >> RANK_SHIFT;
}

static const SimArray *in_rank(const Exec *x, const SimArray *array, uint32_t rank) {
  return &x->run->arrays[rank * x->run->watched.array_count + (size_t)array->index];
}

static bool has_twins(const Exec *x, const SimArray *array) {
  return x->run->kernel->has_peers && array->label.space == SPACE_SHARED;
}

/* Each lane reaches the twin of the array in the block that its address names. */
static uint32_t access_cluster(Exec *x, const Pointers *pointers, Access *access,
                               const SimArray *array, uint32_t mask, Transfer *transfer,
                               const void *context) {
  const uint32_t count = x->run->request.shape.cluster_blocks;
  uint32_t refused = 0;
  for (uint32_t group; mask; mask &= ~group) {
    const uint64_t first = pointers->addresses[first_lane(mask)];
    const uint32_t rank = rank_in(first);
    group = 0;
    EACH_LANE (lane, mask) group |= (uint32_t)(rank_in(pointers->addresses[lane]) == rank) << lane;
    const int64_t offset =
        (int64_t)(first - array->address + (((uint64_t)array->rank - rank) << RANK_SHIFT));
    if (rank >= count && (uint64_t)offset < array->label.bytes) {
      int64_t offsets[WARP_LANES];
      EACH_LANE (lane, group) offsets[lane] = offset + (int64_t)(pointers->addresses[lane] - first);
      refuse(x, access, array, group, (Finding){.cause = CAUSE_RANK, .row = {(int8_t)rank, count}},
             offsets);
      refused |= group;
    } else {
      refused |= access_array(x, pointers, access, rank < count ? in_rank(x, array, rank) : array,
                              group, transfer, context);
    }
  }
  return refused;
}

uint32_t access_run(Exec *x, const Pointers *pointers, Access *access, Transfer *transfer,
                    const void *context) {
  const uint32_t lanes = access->actor.mask;
  uint32_t refused = 0;
  for (uint32_t mask = lanes, group; mask; mask &= ~group) {
    const unsigned first = first_lane(mask);
    uint64_t tag = pointers->tags[first];
    group = mask & (mask - 1) ? mask & x->lanes->holding(pointers->tags, 64, tag) : mask;
    if (!is_telling(x, tag)) {
      tag = access_lookup(x, pointers->addresses[first]);
      EACH_LANE (lane, group)
        if (!are_neighbours(x, pointers->addresses[lane], pointers->addresses[first]) &&
            access_lookup(x, pointers->addresses[lane]) != tag)
          group &= ~(1u << lane);
    }
    SimArray made;
    const SimArray *array = array_of(x, tag, &made);
    if (!array) refuse_stray(x, access, pointers, group, tag);
    refused |= !array ? group
                      : (has_twins(x, array) ? access_cluster : access_array)(
                            x, pointers, access, array, group, transfer, context);
  }
  access->actor.mask = lanes;
  access->array = NULL;
  return refused;
}

static void check_own(Exec *x, const Pointers *pointers, const Access *access) {
  Mistake mistake = {
      access->actor,
      {.cause = CAUSE_INVALID,
       .text = "gave the address of another block's shared memory to an instruction for its own; "
               "only those with .shared::cluster reach there, and none of them waits"},
      .is_refusal = true};
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t address = pointers->addresses[lane];
    if (address >> SLOT_SHIFT != SLOT_SHARED || rank_in(address) == x->block->rank ||
        rank_in(address) >= x->run->request.shape.cluster_blocks)
      mistake.actor.mask &= ~(1u << lane);
  }
  if (mistake.actor.mask && !access->site->is_for_order && !access->site->is_echo)
    announce_mistake(x, &mistake);
}

uint32_t access_at_slowly(Exec *x, const Address *address, Access *access, Transfer *transfer,
                          const void *context) {
  Pointers pointers;
  access_pointers(x, address, &pointers);
  if (address->is_own && x->run->watched.has_peers) check_own(x, &pointers, access);
  return access_run(x, &pointers, access, transfer, context);
}

bool access_fits(Exec *x, uint64_t address, uint64_t tag, size_t bytes) {
  SimArray made;
  const SimArray *array = array_of(x, is_telling(x, tag) ? tag : access_lookup(x, address), &made);
  if (array && has_twins(x, array) && rank_in(address) < x->run->request.shape.cluster_blocks)
    array = in_rank(x, array, rank_in(address));
  return array && address - array->address <= array->label.bytes &&
         bytes <= array->label.bytes - (address - array->address);
}

static void move_run(Exec *x, const Access *access, const void *bytes) {
  uint8_t *data = access->data + access->origin;
  if (!access->values) return (void)memcpy((void *)bytes, data, access->bytes);
  memcpy(data, bytes, access->bytes);
  if (access->written) memset(access->written + access->origin, 1, access->bytes);
  x->has_changed = true;
}

bool access_one(Exec *x, uint64_t address, uint64_t tag, Access *access, Transfer *transfer,
                const void *context) {
  const unsigned lane = first_lane(access->actor.mask);
  uint64_t tags[WARP_LANES];
  Pointers pointers;
  pointers.tags = tags;
  pointers.addresses[lane] = address, tags[lane] = tag;
  return !access_run(x, &pointers, access, transfer, context);
}

bool access_fetch(Exec *x, Actor actor, const Site *site, uint64_t address, uint64_t tag,
                  void *bytes, unsigned count, unsigned align_bytes) {
  Access access;
  access_begin(&access, actor, site, count, align_bytes);
  if (site->kind != ACCESS_READ) access.values = bytes;
  return access_one(x, address, tag, &access, bytes ? move_run : NULL, bytes);
}

/* Lowering puts the choice in its place, where it can. */
void exec_move(Exec *x, const Op *op, uint32_t mask) { x->lanes->mover(op)(x, op, mask); }

/* Its operand, if it has one, is the load's own predicate. */
void exec_echo(Exec *x, const Op *op, uint32_t mask) {
  const int array = op->addresses->array;
  if (op->in_count) mask &= slot_mask(x->banks, op->in[0]);
  if (!mask || (op->site.is_for_order &&
                (!x->run->order_listeners || (array >= 0 && x->arrays[array].is_read_only))))
    return;
  Access access;
  access_begin(&access, actor_of(x, op, mask), &op->site, op->bytes, op->bytes);
  access_at(x, op->addresses, &access, NULL, NULL);
}

/* Its operand is the index. */
void exec_subscript(Exec *x, const Op *op, uint32_t mask) {
  const Subscript *subscript = op->subscript;
  EACH_LANE (lane, mask) {
    const int64_t index = sign_extend(slot_get(x->banks, op->in[0], lane), op->in[0].bits);
    if (index >= 0 && index < subscript->length) continue;
    const Finding finding = {.cause = subscript->is_member ? CAUSE_MEMBER : CAUSE_ROW,
                             .is_warning = true,
                             .has_array = true,
                             .array.name = subscript->name,
                             .text = subscript->text,
                             .row = {index, subscript->length}};
    announce_mistake(x, &(Mistake){actor_of(x, op, 1u << lane), finding, .is_refusal = false});
  }
}

static void gather(Exec *x, const Access *access, const void *values) {
  x->lanes->gather(access, (void *)values);
  undefined_check(x, access);
}

uint32_t access_read(Exec *x, const Pointers *pointers, Access *access, void *values) {
  const uint32_t refused = access_run(x, pointers, access, gather, values);
  EACH_LANE (lane, refused)
    memset((uint8_t *)values + (size_t)lane * access->bytes, 0, access->bytes);
  return refused;
}

static void scatter(Exec *x, const Access *access, const void *context) {
  (void)context;
  x->has_changed |= access->array->label.space != SPACE_LOCAL;
  x->lanes->scatter(access);
}

uint32_t access_write(Exec *x, const Pointers *pointers, Access *access, const void *values) {
  access->values = values;
  return access_run(x, pointers, access, scatter, NULL);
}
