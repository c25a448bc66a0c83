/* cp.async.bulk.
 *
 * The bytes move at once, but the copy says so as late as a GPU may: to its mbarrier only when a wait
 * there would fail without it. So a wait that is missing or wrong lets its thread through too soon. */
#include "sim/access.h"

enum { PIECE_BYTES = 16, MAX_BULK_BYTES = 1 << 20 };
/* A kernel may start any number that it never waits for. */
enum { MAX_UNSIGNALLED_STORES = 1024 };

static const Site READ = COPY_SITE(.kind = ACCESS_READ, .is_bulk = true);
static const Site WRITE = COPY_SITE(.kind = ACCESS_WRITE, .is_bulk = true);
/* A write to global memory may also come just before its wait ends. */
static const Site LATE_WRITE =
    COPY_SITE(.kind = ACCESS_WRITE, .is_for_order = true, .is_echo = true);

static void move_bytes(Exec *x, const BulkCopy *copy, Pointers *to, Pointers *from) {
  const unsigned lane = first_lane(copy->actor.mask);
  Access read, write;
  access_begin(&read, copy->actor, &READ, PIECE_BYTES, PIECE_BYTES);
  access_begin(&write, copy->actor, &WRITE, PIECE_BYTES, PIECE_BYTES);
  for (uint64_t done = 0; done < copy->bytes; done += PIECE_BYTES) {
    uint8_t values[WARP_LANES * PIECE_BYTES];
    access_read(x, from, &read, values);
    access_write(x, to, &write, values);
    from->addresses[lane] += PIECE_BYTES;
    to->addresses[lane] += PIECE_BYTES;
  }
}

static void drop(Block *block, BulkCopy *copy) {
  const BulkCopy *end = block->bulk_copies.items + block->bulk_copies.count--;
  memmove(copy, copy + 1, (size_t)(end - copy - 1) * sizeof *copy);
}

static void drop_oldest_store(Block *block) {
  VEC_EACH (copy, block->bulk_copies)
    if (!copy->signals && copy->has_read) return drop(block, copy);
}

void exec_copy_bulk(Exec *x, const Op *op, uint32_t mask) {
  Block *block = x->block;
  const bool signals = op->instr->op == OP_CP_BULK_SIGNAL;
  Pointers to, from;
  MBarrierTouch touches[WARP_LANES] = {0};
  access_pointers(x, &op->addresses[0], &to);
  access_pointers(x, &op->addresses[1], &from);
  if (signals) mbarrier_look(x, op, mask, touches);
  EACH_LANE (lane, mask) {
    BulkCopy copy = {.actor = actor_of(x, op, 1u << lane),
                     .number = block->copy_count++,
                     .bytes = MIN((uint32_t)slot_get(x->banks, op->in[0], lane), MAX_BULK_BYTES),
                     .signals = signals,
                     .mbarrier_offset = touches[lane].offset_bytes,
                     .group = x->warp->bulk_commits[lane],
                     .address = to.addresses[lane],
                     .tag = to.tags[lane]};
    move_bytes(x, &copy, &to, &from);
    announce_flight(x, &(Flight){FLIGHT_STARTS, copy.actor, copy.number,
                                 .wait = signals ? WAIT_MBARRIER : WAIT_BULK_GROUP});
    if (signals) mbarrier_touch(x, op, 1u << lane);
    copy.actor.trail = NULL;
    if (block->bulk_copies.count >= MAX_UNSIGNALLED_STORES) drop_oldest_store(block);
    VEC_PUSH(block->bulk_copies, copy);
  }
}

bool bulk_land(Exec *x, uint64_t mbarrier_offset, uint64_t barrier, uint32_t *bytes) {
  VEC_EACH (copy, x->block->bulk_copies) {
    if (!copy->signals || copy->mbarrier_offset != mbarrier_offset) continue;
    announce_flight(x, &(Flight){FLIGHT_SIGNALS, copy->actor, copy->number, .barrier = barrier});
    *bytes = copy->bytes;
    drop(x->block, copy);
    return true;
  }
  return false;
}

void exec_bulk_commit(Exec *x, const Op *op, uint32_t mask) {
  (void)op;
  EACH_LANE (lane, mask) x->warp->bulk_commits[lane]++;
}

static void announce_late_write(Exec *x, const BulkCopy *copy) {
  const unsigned lane = first_lane(copy->actor.mask);
  uint64_t tags[WARP_LANES];
  Pointers to = {.tags = tags};
  Access access;
  tags[lane] = copy->tag;
  access_begin(&access, copy->actor, &LATE_WRITE, PIECE_BYTES, PIECE_BYTES);
  for (uint64_t done = 0; done < copy->bytes; done += PIECE_BYTES) {
    to.addresses[lane] = copy->address + done;
    access_run(x, &to, &access, NULL, NULL);
  }
}

void exec_bulk_wait(Exec *x, const Op *op, uint32_t mask) {
  Block *block = x->block;
  const uint64_t spared = slot_get(x->banks, op->in[0], 0);
  const bool only_reads = ptx_has(op->instr, M_read);
  size_t kept = 0;
  VEC_EACH (copy, block->bulk_copies) {
    const bool is_due =
        !copy->signals && copy->actor.warp == x->warp->index && copy->actor.mask & mask &&
        (uint32_t)(x->warp->bulk_commits[first_lane(copy->actor.mask)] - copy->group) > spared;
    if (is_due && !(only_reads && copy->has_read))
      announce_flight(x, &(Flight){only_reads ? FLIGHT_HAS_READ : FLIGHT_LANDS, copy->actor,
                                   .number = copy->number});
    copy->has_read |= is_due;
    if (!is_due || only_reads)
      block->bulk_copies.items[kept++] = *copy;
    else if (x->run->order_listeners && x->run->kernel->orders_blocks)
      announce_late_write(x, copy);
  }
  block->bulk_copies.count = kept;
}
