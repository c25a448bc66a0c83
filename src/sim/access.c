/* Finds the array behind each lane's address, refuses what is outside it, and loads and stores. */
#include "sim/eval.h"

/* A warp that has been refused this often is in a loop that waits for a value it will never get. */
enum { MAX_REFUSALS = 1 << 17 };

void access_pointers(const Exec *x, const Address *address, Pointers *out) {
  const void *bases = slot_in(x->banks, address->base);
  if (address->is_shared || address->base.bits <= 32) {
    x->lanes->widen(out->addresses, bases, address->base.bits, (uint32_t)address->offset_bytes,
                    address->is_shared ? SLOT_ADDRESS(SLOT_SHARED) : 0);
  } else {
    x->lanes->offset(out->addresses, bases, (uint64_t)address->offset_bytes);
  }
  out->tags = slot_in(x->banks, address->tag);
  out->has_one_tag = address->tag.bank == BANK_LAUNCH;
}

uint64_t access_lookup(const Exec *x, uint64_t address) {
  const SimKernel *kernel = x->run->kernel;
  const uint64_t slot = address >> SLOT_SHIFT;
  if (slot == SLOT_SHARED) {
    const uint64_t nth =
        (((uint32_t)address + ((uint64_t)1 << (SHARED_SHIFT - 1))) >> SHARED_SHIFT) - 1;
    return nth < (uint64_t)kernel->shared_count ? TAG_ARRAY | (kernel->first_shared + nth) : 0;
  }
  if (slot == SLOT_LOCAL) return TAG_LOCAL | x->frame->local_end;
  if (slot == SLOT_PARAM) return TAG_ARRAY | (uint64_t)kernel->param_block;
  const SimRegion *region = sim_region_at(x->run->memory, address);
  return region ? TAG_REGION | region->address : 0;
}

void exec_tag_lookup(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask)
    slot_set(x->banks, op->out[0], lane, access_lookup(x, slot_get(x->banks, op->in[0], lane)));
}

void exec_tag_either(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask) {
    const uint64_t first = slot_get(x->banks, op->in[0], lane);
    slot_set(x->banks, op->out[0], lane, first ? first : slot_get(x->banks, op->in[1], lane));
  }
}

/* A whole allocation goes by the name of a parameter or variable that covers it. */
static const SimArray *region_array(Exec *x, SimRegion *region, SimArray *made) {
  Run *run = x->run;
  for (size_t i = 0; i < run->watched.array_count; i++)
    if (run->arrays[i].region == region && run->arrays[i].label.bytes == region->bytes)
      return &run->arrays[i];
  Diag diag;
  if (region->owner) pthread_mutex_lock(&run->watched.lock);
  const bool ok = sim_materialise(run->memory, region, &diag);
  if (region->owner) pthread_mutex_unlock(&run->watched.lock);
  if (!ok) run_abandon(run, &diag);
  *made = (SimArray){.label = {.bytes = region->bytes, .space = SPACE_GLOBAL},
                     .address = region->address,
                     .region = region,
                     .index = -1,
                     .is_record = true,
                     .is_read_only = !run->kernel->stores_anywhere};
  for (size_t i = 0; i < run->watched.array_count; i++)
    made->is_read_only &= run->arrays[i].region != region;
  return ok ? made : NULL;
}

/* A tag is only ever a hint from a register, so each kind is checked before it is believed. */
static const SimArray *array_of(Exec *x, uint64_t tag, SimArray *made) {
  const uint64_t kind = tag & TAG_REGION, rest = tag & ~TAG_REGION;
  if (kind == TAG_ARRAY && rest < x->run->watched.array_count) {
    const SimArray *array = &x->run->arrays[rest];
    return array->region || array->label.space == SPACE_SHARED ? array : NULL;
  }
  if (kind == TAG_LOCAL) {
    const size_t start = MIN(rest >> TAG_LOCAL_SHIFT, x->frame->local_end);
    *made = (SimArray){
        .label = {.bytes = MIN(low_bits(rest, TAG_LOCAL_SHIFT), x->frame->local_end - start),
                  .space = SPACE_LOCAL},
        .address = SLOT_ADDRESS(SLOT_LOCAL) + start,
        .start_bytes = start,
        .index = -1,
        .is_record = true};
    return made;
  }
  SimRegion *region = kind == TAG_REGION ? sim_region_at(x->run->memory, rest) : NULL;
  return region && !region->is_freed ? region_array(x, region, made) : NULL;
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

static unsigned needed_bytes(const Attempt *attempt) {
  return attempt->bytes - attempt->site->spare_bytes;
}

/* `array` is NULL for an address that is in none. */
static void refuse(Exec *x, const Attempt *attempt, const SimArray *array, uint32_t mask,
                   Finding finding, const int64_t *offsets) {
  if (!mask || attempt->site->is_echo) return;
  Access access = {.actor = attempt->actor,
                   .site = attempt->site,
                   .array = array,
                   .bytes = attempt->bytes,
                   .values = attempt->values};
  access.actor.mask = mask;
  Mistake mistake = {access.actor, finding, offsets, true, &access};
  mistake.finding.has_array = array != NULL;
  if (array) mistake.finding.array = array->label;
  if (array) mistake.finding.array.local = access_local_place(x, array);
  mistake.finding.first = (Party){.has_action = true, .action = attempt->site->kind};
  mistake.finding.access_bytes = attempt->bytes;
  announce_mistake(x, &mistake);
  x->warp->refusals++;
}

static void refuse_stray(Exec *x, const Attempt *attempt, const Pointers *pointers, uint32_t mask,
                         uint64_t tag) {
  const uint64_t address = pointers->addresses[first_lane(mask)], param = tag & ~TAG_REGION;
  const SimRegion *region = sim_region_at(x->run->memory, address);
  const bool is_null_param = (tag & TAG_REGION) == TAG_ARRAY && param < x->run->watched.param_count;
  const bool is_null = is_null_param || address + NULL_RANGE < 2 * NULL_RANGE;
  const bool was_freed = sim_was_freed(x->run->memory, address) || (region && region->is_freed);
  Finding finding = {.cause = is_null ? CAUSE_NULL : was_freed ? CAUSE_FREED : CAUSE_WILD};
  refuse(x, attempt, is_null_param ? &x->run->arrays[param] : NULL, mask, finding,
         (const int64_t *)pointers->addresses);
}

static void refuse_outside(Exec *x, const Attempt *attempt, const Pointers *pointers,
                           const SimArray *array, uint32_t suspects) {
  int64_t offsets[WARP_LANES];
  uint32_t outside = 0, null = 0;
  EACH_LANE (lane, suspects) {
    const uint64_t offset = pointers->addresses[lane] - array->address;
    offsets[lane] = array->label.space == SPACE_SHARED && offset + NULL_RANGE < 2 * NULL_RANGE
                        ? (int32_t)offset
                        : (int64_t)offset;
    outside |= (uint32_t)(offset > array->label.bytes ||
                          needed_bytes(attempt) > array->label.bytes - offset)
               << lane;
    null |= (uint32_t)(pointers->addresses[lane] < NULL_RANGE >> 8) << lane;
  }
  if (null) refuse_stray(x, attempt, pointers, null, 0);
  refuse(x, attempt, array, outside & ~null, (Finding){.cause = CAUSE_RANGE}, offsets);
  const uint32_t inside = suspects & ~outside;
  const bool is_constant =
      attempt->site->kind != ACCESS_READ && array->region && array->region->is_constant;
  refuse(x, attempt, array, inside,
         (Finding){.cause = is_constant ? CAUSE_CONSTANT : CAUSE_MISALIGNED,
                   .align_bytes = attempt->align_bytes},
         offsets);
}

static Pattern pattern_of(const Exec *x, const Access *access) {
  const uint32_t mask = access->actor.mask, first = first_lane(mask);
  const uint64_t start = access->offsets[first], last = access->offsets[31 - __builtin_clz(mask)];
  const bool has_no_gap = !((mask + (mask & -mask)) & mask);
  if (has_no_gap && last - start == (uint64_t)(__builtin_popcount(mask) - 1) * access->bytes)
    return x->lanes->off_line(access->offsets, start - (uint64_t)first * access->bytes,
                              access->bytes) &
                   mask
               ? PATTERN_SCATTERED
               : PATTERN_CONTIGUOUS;
  return last != start || x->lanes->off_line(access->offsets, start, 0) & mask ? PATTERN_SCATTERED
                                                                               : PATTERN_UNIFORM;
}

static uint32_t access_array(Exec *x, const Pointers *pointers, const Attempt *attempt,
                             const SimArray *array, uint32_t mask) {
  Access access;
  SimRegion *region = array->region;
  const bool writes = attempt->site->kind != ACCESS_READ;
  uint32_t refused = mask;
  if (array->label.bytes >= needed_bytes(attempt) && !(writes && region && region->is_constant))
    refused &= x->lanes->locate(access.offsets, pointers->addresses, -array->address,
                                array->label.bytes - needed_bytes(attempt), array->address,
                                attempt->align_bytes, array->start_bytes);
  if (refused) refuse_outside(x, attempt, pointers, array, refused);
  if (!(mask &= ~refused)) return refused;

  access.actor = attempt->actor;
  access.actor.mask = mask;
  access.site = attempt->site;
  access.array = array;
  access.bytes = attempt->bytes;
  access.values = attempt->values;
  if (array->label.space == SPACE_LOCAL) {
    access.data = x->warp->stack;
    access.written = x->warp->stack_written;
    access.pattern = PATTERN_SCATTERED;
    for (size_t lane = 0; lane < WARP_LANES; lane++)
      access.offsets[lane] += lane * x->warp->stack_bytes;
  } else {
    access.data = region ? region->data : x->block->shared;
    access.written = region ? region->written : x->block->shared_written;
    access.pattern = pattern_of(x, &access);
    if (writes && region) {
      if (!__atomic_load_n(&region->is_dirty, __ATOMIC_RELAXED))
        __atomic_store_n(&region->is_dirty, true, __ATOMIC_RELAXED);
      if (x->run->undo && !undo_save(x->run->undo, &access)) {
        x->run->watched.is_starved = true;
        return refused | mask;
      }
    }
    announce_access(x, &access);
  }
  if (attempt->transfer) attempt->transfer(x, &access, attempt->context);
  return refused;
}

uint32_t access_run(Exec *x, const Pointers *pointers, const Attempt *attempt) {
  uint32_t refused = 0;
  for (uint32_t mask = attempt->actor.mask, group; mask; mask &= ~group) {
    const unsigned first = first_lane(mask);
    uint64_t tag = pointers->tags[first];
    group = pointers->has_one_tag ? mask : mask & ~x->lanes->off_line(pointers->tags, tag, 0);
    if (!tag) {
      tag = access_lookup(x, pointers->addresses[first]);
      EACH_LANE (lane, group)
        if (access_lookup(x, pointers->addresses[lane]) != tag) group &= ~(1u << lane);
    }
    SimArray made;
    const SimArray *array = array_of(x, tag, &made);
    if (!array) refuse_stray(x, attempt, pointers, group, tag);
    refused |= array ? access_array(x, pointers, attempt, array, group) : group;
  }
  return refused;
}

/* Copies of a size that the compiler knows. */
#define BY_SIZE(bytes, statement)  \
  switch (bytes) {                 \
    case 1: {                      \
      enum { size = 1 };           \
      statement;                   \
    } break;                       \
    case 4: {                      \
      enum { size = 4 };           \
      statement;                   \
    } break;                       \
    case 8: {                      \
      enum { size = 8 };           \
      statement;                   \
    } break;                       \
    default: {                     \
      const size_t size = (bytes); \
      statement;                   \
    }                              \
  }

/* Returns whether all of it had been written. */
static bool gather(const Access *access, uint8_t *values) {
  const uint32_t mask = access->actor.mask;
  const size_t first = first_lane(mask), start = access->offsets[first];
  if (access->pattern == PATTERN_CONTIGUOUS) {
    const size_t bytes = (size_t)__builtin_popcount(mask) * access->bytes;
    memcpy(values + first * access->bytes, access->data + start, bytes);
    return !access->written || !memchr(access->written + start, 0, bytes);
  }
  BY_SIZE(access->bytes, EACH_LANE (lane, mask) memcpy(values + (size_t)lane * size,
                                                       access->data + access->offsets[lane], size));
  if (!access->written) return true;
  uint32_t all = 0x01010101;
  if (access->bytes == 4)
    EACH_LANE (lane, access->pattern ? mask & -mask : mask)
      all &= *(const uint32_t *)(access->written + access->offsets[lane]);
  else
    EACH_LANE (lane, access->pattern ? mask & -mask : mask)
      all &= memchr(access->written + access->offsets[lane], 0, access->bytes) ? 0 : all;
  return all == 0x01010101;
}

static void scatter(Exec *x, const Access *access, void *context) {
  (void)context;
  const uint32_t mask = access->actor.mask;
  x->has_changed |= access->array->label.space != SPACE_LOCAL;
  if (access->pattern == PATTERN_CONTIGUOUS) {
    const size_t first = first_lane(mask), bytes = (size_t)__builtin_popcount(mask) * access->bytes;
    memcpy(access->data + access->offsets[first], access->values + first * access->bytes, bytes);
    if (access->written) memset(access->written + access->offsets[first], 1, bytes);
    return;
  }
  BY_SIZE(access->bytes, EACH_LANE (lane, mask) memcpy(access->data + access->offsets[lane],
                                                       access->values + (size_t)lane * size, size));
  if (access->written)
    BY_SIZE(access->bytes,
            EACH_LANE (lane, mask) memset(access->written + access->offsets[lane], 1, size));
}

static void gather_checked(Exec *x, const Access *access, void *values) {
  if (!gather(access, values) && x->run->watched.options->finds_undefined)
    undefined_check(x, access);
}

uint32_t access_read(Exec *x, const Pointers *pointers, Attempt attempt, void *values) {
  attempt.transfer = gather_checked;
  attempt.context = values;
  const uint32_t refused = access_run(x, pointers, &attempt);
  EACH_LANE (lane, refused)
    memset((uint8_t *)values + (size_t)lane * attempt.bytes, 0, attempt.bytes);
  return refused;
}

uint32_t access_write(Exec *x, const Pointers *pointers, Attempt attempt, const void *values) {
  attempt.transfer = scatter;
  attempt.values = values;
  return access_run(x, pointers, &attempt);
}

/* ld and st */

static Attempt attempt_for(const Exec *x, const Op *op, uint32_t mask) {
  const unsigned bytes = ptx_access_bytes(op->instr);
  return (Attempt){.actor = actor_of(x, op, mask),
                   .site = &op->site,
                   .bytes = bytes,
                   .align_bytes = bytes,
                   .context = (void *)op};
}

/* Whether the register's lanes are laid out just as the access moves them. */
static bool is_packed(Slot slot, unsigned count, unsigned bytes) {
  return count == 1 && bytes >= 4 && slot.bits == 8 * bytes;
}

static void load(Exec *x, const Access *access, void *context) {
  const Op *op = context;
  bool is_defined;
  if (is_packed(op->out[0], op->out_count, access->bytes)) {
    is_defined = gather(access, slot_in(x->banks, op->out[0]));
  } else {
    uint8_t values[WARP_LANES * MAX_ACCESS_BYTES + sizeof(uint64_t)];
    is_defined = gather(access, values);
    const PtxType type = op->instr->types[0];
    const unsigned bits = MIN(ptx_bits(type), 64);
    for (unsigned i = 0; i < op->out_count && i * bits < 8 * access->bytes; i++) {
      EACH_LANE (lane, access->actor.mask) {
        uint64_t value;
        memcpy(&value, values + (size_t)lane * access->bytes + i * bits / 8, sizeof value);
        slot_set(x->banks, op->out[i], lane,
                 ptx_is_signed(type) ? (uint64_t)sign_extend(value, bits) : low_bits(value, bits));
      }
    }
  }
  if (!is_defined && x->run->watched.options->finds_undefined) undefined_load(x, op, access);
}

void exec_ld(Exec *x, const Op *op, uint32_t mask) {
  Pointers pointers;
  access_pointers(x, op->addresses, &pointers);
  Attempt attempt = attempt_for(x, op, mask);
  attempt.transfer = load;
  x->has_polled |= op->site.strength != STRENGTH_PLAIN;
  const uint32_t refused = access_run(x, &pointers, &attempt);
  if (!refused) return;
  for (unsigned i = 0; i < op->out_count; i++)
    EACH_LANE (lane, refused) slot_set(x->banks, op->out[i], lane, 0);
  if (x->warp->refusals > MAX_REFUSALS) exec_exit(x, op, refused);
}

void exec_echo(Exec *x, const Op *op, uint32_t mask) {
  Pointers pointers;
  access_pointers(x, op->addresses, &pointers);
  const Attempt attempt = attempt_for(x, op, mask);
  access_run(x, &pointers, &attempt);
}

static void store(Exec *x, const Access *access, void *context) {
  scatter(x, access, NULL);
  if (x->warp->tainted_slots) undefined_store(x, context, access);
}

void exec_st(Exec *x, const Op *op, uint32_t mask) {
  Pointers pointers;
  access_pointers(x, op->addresses, &pointers);
  Attempt attempt = attempt_for(x, op, mask);
  attempt.transfer = store;
  uint8_t values[WARP_LANES * MAX_ACCESS_BYTES];
  if (is_packed(op->in[0], op->instr->vector, attempt.bytes)) {
    attempt.values = slot_in(x->banks, op->in[0]);
  } else {
    const unsigned part_bytes = MIN(ptx_bits(op->instr->types[0]), 64) / 8;
    for (unsigned i = 0; i * part_bytes < attempt.bytes; i++) {
      const Slot part = op->in[i < op->in_count ? i : 0];
      BY_SIZE(part_bytes, EACH_LANE (lane, mask)
                              memcpy(values + (size_t)lane * attempt.bytes + (size_t)i * size,
                                     &(uint64_t){slot_get(x->banks, part, lane)}, size));
    }
    attempt.values = values;
  }
  const uint32_t refused = access_run(x, &pointers, &attempt);
  if (refused && x->warp->refusals > MAX_REFUSALS) exec_exit(x, op, refused);
}
