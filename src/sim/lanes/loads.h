/* loads.h: ld and st. Lowering has given each part of the value a slot of its own size.
 *
 * The commonest access is a whole warp's, of a word a lane, to an array that is known beforehand. It
 * has handlers of its own, made of the same parts, which hand anything unusual to the general ones. */
#ifndef CUSH_LANES_LOADS_H
#define CUSH_LANES_LOADS_H

#include "sim/lanes/moves.h"
#include "sim/lanes/shapes.h"

/* A warp that has been refused this often is in a loop that waits for a value it will never get. */
enum { MAX_REFUSALS = 1 << 17 };

/* Whether a register's lanes are laid out just as the access moves them. */
INLINE bool is_packed(const Op *op) { return op->bytes == op->part_bytes && op->bytes >= 4; }

static void load_parts(Exec *x, const Access *access, const Op *op) {
  const u32 mask = access->actor.mask;
  const uint8_t *origin = access->data + access->origin;
  Lanes spares[MAX_VECTOR_PARTS];
  void *parts[MAX_VECTOR_PARTS];
  for (unsigned i = 0; i < op->out_count; i++)
    parts[i] = mask == ALL_LANES ? slot_in(x->banks, op->out[i]) : &spares[i];
  if (access->pattern == PATTERN_CONTIGUOUS && mask == ALL_LANES) {
    unpack(parts, origin, op->part_bytes, op->out_count);
  } else if (op->part_bytes == 4 && access->pattern == PATTERN_BUNCHED) {
    for (size_t i = 0; i < op->out_count; i++) gather_words(access, origin + 4 * i, parts[i], true);
  } else {
    _Alignas(64) uint8_t values[WARP_LANES * MAX_ACCESS_BYTES];
    gather(access, values);
    unpack(parts, values, op->part_bytes, op->out_count);
  }
  for (unsigned i = 0; mask != ALL_LANES && i < op->out_count; i++)
    blend(slot_in(x->banks, op->out[i]), parts[i], op->out[i].bits, mask);
}

static void load(Exec *x, const Access *access, const void *context) {
  const Op *op = context;
  if (is_packed(op))
    gather(access, slot_in(x->banks, op->out[0]));
  else
    load_parts(x, access, op);
  if (undefined_is_in(x, access)) undefined_load(x, op, access);
}

static void store(Exec *x, const Access *access, const void *op) {
  x->has_changed |= access->array->label.space != SPACE_LOCAL;
  scatter(access);
  if (x->warp->tainted_slots) undefined_store(x, op, access);
}

static void end_refused(Exec *x, const Op *op, u32 refused) {
  for (unsigned i = 0; i < op->out_count; i++)
    EACH_LANE (lane, refused) slot_set(x->banks, op->out[i], lane, 0);
  if (x->warp->refusals > MAX_REFUSALS) exec_exit(x, op, refused);
}

static void load_any(Exec *x, const Op *op, u32 mask) {
  Access access;
  access_begin(&access, actor_of(x, op, mask), &op->site, op->bytes, op->bytes);
  if (op->site.strength) x->has_polled = true;
  const u32 refused = access_at(x, op->addresses, &access, load, op);
  if (op->site.acquires) atomic_thread_fence(memory_order_acquire);
  if (refused) end_refused(x, op, refused);
}

static void store_any(Exec *x, const Op *op, u32 mask) {
  Access access;
  access_begin(&access, actor_of(x, op, mask), &op->site, op->bytes, op->bytes);
  _Alignas(64) uint8_t values[WARP_LANES * MAX_ACCESS_BYTES];
  access.values = slot_in(x->banks, op->in[0]);
  if (!is_packed(op)) {
    const void *parts[MAX_VECTOR_PARTS];
    for (unsigned i = 0; i < op->in_count; i++) parts[i] = slot_in(x->banks, op->in[i]);
    pack(values, parts, op->part_bytes, op->in_count);
    access.values = values;
  }
  if (op->site.releases) atomic_thread_fence(memory_order_release);
  const u32 refused = access_at(x, op->addresses, &access, store, op);
  if (refused) end_refused(x, op, refused);
}

/* Whether a store needs no more than its watchers told. */
INLINE bool is_plain_store(const Exec *x, const SimArray *array) {
  return !x->warp->tainted_slots &&
         (!array->use || (array->use->is_dirty && !x->run->undoes && !array->use->is_constant));
}

/* Out of line, so that an access that nobody watches can stay in the processor's registers. */
__attribute__((noinline)) static void tell(Exec *x, const Op *op, const Shape *shape, u64 first) {
  Access access;
  const SimArray *array = &x->arrays[op->addresses->array];
  access_begin(&access, actor_of(x, op, ALL_LANES), &op->site, 4, 4);
  place_shape(&access, shape, array, first, 4);
  access_open(x, &access);
  if (op->site.kind == ACCESS_WRITE) access.values = slot_in(x->banks, op->in[0]);
  announce_access(x, &access);
}

INLINE void move_words(Exec *x, const Op *op, u32 mask, bool loads, Addressing how) {
  Handler *in_general = loads ? load_any : store_any;
  const Address *address = op->addresses;
  const SimArray *array = &x->arrays[address->array];
  if (mask != ALL_LANES || (!loads && !is_plain_store(x, array))) return in_general(x, op, mask);
  Shape spare;
  const Shape *shape = shape_at(x, address, how, &spare);
  const u64 first = generic(address, shape->first);
  if (!shape_fits(shape, array, first, 4, 4)) return in_general(x, op, mask);
  Access access;
  access.actor.mask = ALL_LANES;
  place_shape(&access, shape, array, first, 4);
  access_open(x, &access);
  if (loads && x->finds_undefined && access.written && !is_written_sized(&access, 4))
    return in_general(x, op, mask);
  if (x->listeners[array->is_read_only]) tell(x, op, shape, first);
  if (loads) return gather_sized(&access, slot_in(x->banks, op->out[0]), 4);
  access.values = slot_in(x->banks, op->in[0]);
  x->has_changed = true;
  scatter_sized(&access, 4);
}

#define WORD_MOVERS(how)                                                                          \
  static void load_##how(Exec *x, const Op *op, u32 mask) { move_words(x, op, mask, true, how); } \
  static void store_##how(Exec *x, const Op *op, u32 mask) { move_words(x, op, mask, false, how); }
WORD_MOVERS(BY_SHAPE)
WORD_MOVERS(BY_INDICES)
WORD_MOVERS(BY_DOUBLES)
WORD_MOVERS(BY_WORDS)

static Handler *mover(const Op *op) {
  static Handler *const OF_WORDS[][2] = {[BY_SHAPE] = {store_BY_SHAPE, load_BY_SHAPE},
                                         [BY_INDICES] = {store_BY_INDICES, load_BY_INDICES},
                                         [BY_DOUBLES] = {store_BY_DOUBLES, load_BY_DOUBLES},
                                         [BY_WORDS] = {store_BY_WORDS, load_BY_WORDS}};
  const Address *address = op->addresses;
  const bool loads = op->site.kind == ACCESS_READ;
  if (op->bytes != 4 || !is_packed(op) || op->site.strength || address->array < 0 ||
      (address->base.bits <= 32 && !address->is_shared))
    return loads ? load_any : store_any;
  return OF_WORDS[addressing_of(address)][loads];
}

#endif
