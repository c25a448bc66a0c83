/* cp.async.
 *
 * It writes its destination only when it is waited for, which is as late as a GPU may. */
#include "sim/access.h"

enum { MAX_PENDING_COPIES = 4096, PIECE_BYTES = 16 };

static const Site READ = COPY_SITE(.kind = ACCESS_READ);
static const Site WRITE = COPY_SITE(.kind = ACCESS_WRITE, .is_landing = true);
/* The write may also come at once. */
static const Site EARLY_WRITE = COPY_SITE(.kind = ACCESS_WRITE, .is_for_order = true);

static void land(Exec *x, const PendingCopy *copy, uint32_t mask) {
  Pointers to;
  memcpy(to.addresses, copy->addresses, sizeof to.addresses);
  to.tags = copy->tags;
  Access access;
  access_begin(&access, copy->actor, &WRITE, copy->bytes, copy->bytes);
  access.actor.mask = mask;
  access_write(x, &to, &access, copy->values);
}

/* Performs the copies of these lanes that are not in their newest `spared` groups. With `touches`, the
 * lanes learn of that only through those mbarriers. */
static void complete(Exec *x, uint32_t mask, int64_t spared, const MBarrierTouch *touches) {
  Warp *warp = x->warp;
  size_t kept = 0;
  VEC_EACH (copy, warp->copies) {
    uint32_t due = 0;
    for (int lane = 0; lane < WARP_LANES; lane++)
      due |= (uint32_t)((uint32_t)(warp->commits[lane] - copy->groups[lane]) > spared) << lane;
    if (due &= copy->actor.mask & mask) {
      const MBarrierTouch *touch = touches ? &touches[first_lane(due)] : NULL;
      Flight flight = {touch && touch->is_valid ? FLIGHT_SIGNALS : FLIGHT_LANDS, copy->actor,
                       copy->number, .barrier = touch ? touch->barrier : 0};
      flight.actor.mask = due;
      announce_flight(x, &flight);
      land(x, copy, due);
    }
    if (!(copy->actor.mask &= ~due)) continue;
    if (copy != &warp->copies.items[kept]) warp->copies.items[kept] = *copy;
    kept++;
  }
  warp->copies.count = kept;
}

void async_flush(Exec *x, uint32_t mask) { complete(x, mask, -1, NULL); }

/* The operand after the size, unless it is the cache policy, says how much to read or whether to
 * read nothing. Returns how much the first lane reads, and leaves in `mask` those that say the same. */
static unsigned read_bytes(const Exec *x, const Op *op, unsigned bytes, uint32_t *mask) {
  const Slot slot = op->in[1];
  if (op->in_count < 2 + op->constant) return bytes;
  const uint64_t given = slot_get(x->banks, slot, first_lane(*mask));
  *mask &= x->lanes->holding(slot_in(x->banks, slot), slot.bits, given ^ slot.negated);
  return slot.bits == 1 ? (given ? 0 : bytes) : (unsigned)MIN(given, bytes);
}

/* `constant` says whether it has a cache policy. What is not read is zero. */
void exec_copy(Exec *x, const Op *op, uint32_t mask) {
  Warp *warp = x->warp;
  if (warp->copies.count == MAX_PENDING_COPIES) async_flush(x, ALL_LANES);
  const uint64_t size = slot_get(x->banks, op->in[0], 0);
  const unsigned bytes = size == 4 || size == 8 ? (unsigned)size : PIECE_BYTES;
  VEC_PUSH(warp->copies, (PendingCopy){.actor = actor_of(x, op, mask),
                                       .number = block_number_copy(x->block),
                                       .bytes = bytes});
  PendingCopy *copy = &VEC_LAST(warp->copies);
  Pointers to, from;
  access_pointers(x, &op->addresses[0], &to);
  access_pointers(x, &op->addresses[1], &from);
  memcpy(copy->addresses, to.addresses, sizeof copy->addresses);
  memcpy(copy->tags, to.tags, sizeof copy->tags);
  memcpy(copy->groups, warp->commits, sizeof copy->groups);
  for (uint32_t group; mask; mask &= ~group) {
    group = mask;
    const unsigned read = read_bytes(x, op, bytes, &group);
    uint8_t values[WARP_LANES * PIECE_BYTES];
    Access access;
    access_begin(&access, actor_of(x, op, group), &READ, read, bytes);
    if (read) access_read(x, &from, &access, read == bytes ? copy->values : values);
    EACH_LANE (lane, read < bytes ? group : 0)
      memcpy(copy->values + (size_t)lane * bytes, values + (size_t)lane * read, read);
  }
  Access early;
  access_begin(&early, copy->actor, &EARLY_WRITE, bytes, bytes);
  if (x->run->order_listeners) access_run(x, &to, &early, NULL, NULL);
  announce_flight(x, &(Flight){FLIGHT_STARTS, copy->actor, copy->number, .wait = WAIT_GROUP});
  copy->actor.trail = NULL;
}

void exec_copy_commit(Exec *x, const Op *op, uint32_t mask) {
  (void)op;
  EACH_LANE (lane, mask) x->warp->commits[lane]++;
}

void exec_copy_wait(Exec *x, const Op *op, uint32_t mask) {
  if (op->instr->op != OP_CP_ARRIVE)
    return complete(x, mask,
                    op->instr->op == OP_CP_WAIT ? (int64_t)slot_get(x->banks, op->in[0], 0) : -1,
                    NULL);
  MBarrierTouch touches[WARP_LANES] = {0};
  mbarrier_look(x, op, mask, touches);
  complete(x, mask, -1, touches);
  mbarrier_touch(x, op, mask);
}
