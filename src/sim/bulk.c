#include "sim/bulk.h"

enum { MAX_BULK_BYTES = 1 << 20 };
/* A kernel may start any number that it never waits for. */
enum { MAX_UNSIGNALLED_STORES = 1024 };

#define BULK_SITE(...) COPY_SITE(.is_bulk = true, .is_run = true, __VA_ARGS__)
static const Site READ = BULK_SITE(.kind = ACCESS_READ);
static const Site WRITE = BULK_SITE(.kind = ACCESS_WRITE);
static const Site REDUCE =
    BULK_SITE(.kind = ACCESS_ATOMIC, .strength = STRENGTH_DEVICE, .is_relaxed = true);
/* A write to global memory may also come just before its wait ends. */
static const Site LATE_WRITE =
    COPY_SITE(.kind = ACCESS_WRITE, .is_run = true, .is_for_order = true, .is_echo = true);

Pointer bulk_pointer(const Copier *copier, int nth) {
  const unsigned lane = first_lane(copier->actor.mask);
  Pointers all;
  access_pointers(copier->x, &copier->op->addresses[nth], &all);
  return (Pointer){all.addresses[lane], all.tags[lane]};
}

uint8_t *bulk_stage(Exec *x, size_t bytes) {
  if (bytes >= x->stage_bytes) x->stage = mem_resize(x->stage, x->stage_bytes = bytes + 1, 1);
  return x->stage;
}

/* Moving bytes */

typedef struct {
  const Copier *copier;
  uint8_t *bytes;
} Move;

/* The elements go to the lanes of an atomic that nobody hears of. */
static void reduce(Exec *x, const Access *access, const Copier *copier) {
  const PtxInstr *instr = copier->reduction;
  const unsigned bytes = ptx_bits(instr->types[0]) / 8;
  int32_t steps[WARP_LANES];
  for (unsigned lane = 0; lane < WARP_LANES; lane++) steps[lane] = (int32_t)(lane * bytes);
  Access lanes = *access;
  lanes.steps = steps, lanes.pattern = PATTERN_CONTIGUOUS, lanes.bytes = bytes;
  for (unsigned done = 0; done < access->bytes; done += WARP_LANES * bytes) {
    Lanes operands;
    Atomic atomic = {instr, &operands, &operands, .offset_bytes = done,
                     .keeps_subnormals = !copier->flushes};
    lanes.actor.mask = (uint32_t)low_bits(ALL_LANES, (access->bytes - done) / bytes);
    EACH_LANE (lane, lanes.actor.mask) {
      uint64_t value = 0;
      memcpy(&value, access->values + done + (size_t)lane * bytes, bytes);
      lanes_set(&operands, 8 * bytes, lane, value);
    }
    x->lanes->update(&lanes, &atomic);
  }
}

static void move(Exec *x, const Access *access, const void *context) {
  const Move *m = context;
  const AccessKind kind = access->site->kind;
  uint8_t *data = access->data + access->origin,
          *written = access->written ? access->written + access->origin : NULL;
  const uint8_t *blank = kind != ACCESS_WRITE && written ? memchr(written, 0, access->bytes) : NULL;
  if (blank) {
    Access piece = *access;
    piece.bytes = MIN(access->align_bytes, access->bytes & -access->bytes);
    piece.origin += (size_t)(blank - written) / piece.bytes * piece.bytes;
    undefined_check(x, &piece);
  }
  if (kind == ACCESS_READ) return (void)memcpy(m->bytes, data, access->bytes);
  if (kind == ACCESS_WRITE)
    memcpy(data, access->values, access->bytes);
  else
    reduce(x, access, m->copier);
  if (written) memset(written, 1, access->bytes);
  x->has_changed = true;
}

/* What does not fit its array is tried piece by piece, so that the finding names the first that does not. */
static bool access_bytes(const Copier *copier, const Site *site, Pointer at, uint8_t *bytes,
                         size_t count) {
  const size_t step = access_fits(copier->x, at.address, at.tag, count) ? count : PIECE_BYTES;
  bool ok = true;
  for (size_t done = 0; done < count; done += step) {
    const Move m = {copier, bytes ? bytes + done : NULL};
    Access access;
    access_begin(&access, copier->actor, site, (unsigned)MIN(step, count - done),
                 copier->align_bytes);
    access.values = site->kind == ACCESS_READ ? NULL : m.bytes;
    if (access_one(copier->x, at.address + done, at.tag, &access, bytes ? move : NULL, &m))
      continue;
    if (bytes && site->kind == ACCESS_READ) memset(m.bytes, 0, access.bytes);
    ok = false;
  }
  return ok;
}

bool bulk_read(const Copier *copier, Pointer from, uint8_t *to, size_t bytes) {
  return access_bytes(copier, &READ, from, to, bytes);
}

bool bulk_write(const Copier *copier, Pointer to, const uint8_t *from, size_t bytes) {
  return access_bytes(copier, copier->reduction ? &REDUCE : &WRITE, to, (uint8_t *)from, bytes);
}

/* Starting */

uint32_t bulk_destinations(const Copier *copier, Slot mask) {
  if (!ptx_has(copier->op->instr, M_multicast)) return 1;
  return (uint16_t)slot_get(copier->x->banks, mask, first_lane(copier->actor.mask));
}

Pointer bulk_in_block(const Copier *copier, Pointer pointer, unsigned rank) {
  if (ptx_has(copier->op->instr, M_multicast))
    pointer.address = (pointer.address & ~RANK_BITS) | (uint64_t)rank << RANK_SHIFT;
  return pointer;
}

static void drop(Block *block, BulkCopy *copy) {
  const BulkCopy *end = block->bulk_copies.items + block->bulk_copies.count--;
  memmove(copy, copy + 1, (size_t)(end - copy - 1) * sizeof *copy);
}

static void drop_oldest_store(Block *block) {
  VEC_EACH (copy, block->bulk_copies)
    if (!copy->signals && copy->has_read) return drop(block, copy);
}

/* A copy is kept by the block that will wait for it. */
static void start(const Copier *copier, BulkCopy copy, Block *keeper) {
  Exec *x = copier->x;
  copy.actor = copier->actor, copy.number = block_number_copy(x->block);
  announce_flight(x, &(Flight){FLIGHT_STARTS, copy.actor, copy.number,
                               .wait = copy.signals ? WAIT_MBARRIER : WAIT_BULK_GROUP});
  copy.actor.trail = NULL;
  if (keeper->bulk_copies.count >= MAX_UNSIGNALLED_STORES) drop_oldest_store(keeper);
  VEC_PUSH(keeper->bulk_copies, copy);
}

void bulk_start_signalling(const Copier *copier, Pointer to, Pointer mbarrier, size_t bytes) {
  Exec *x = copier->x;
  const MBarrierTouch touch = mbarrier_look_at(x, copier->actor, mbarrier.address, mbarrier.tag);
  if (touch.is_valid && x->run->kernel->has_peers && (to.address ^ mbarrier.address) & RANK_BITS)
    announce_invalid(x, copier->op, copier->actor.mask,
                     "started a copy whose mbarrier is not in the block of its destination");
  start(
      copier,
      (BulkCopy){.bytes = (uint32_t)bytes, .signals = true, .mbarrier_offset = touch.offset_bytes},
      touch.is_valid ? touch.owner : x->block);
  mbarrier_touch_at(x, copier->op, copier->actor, mbarrier.address, mbarrier.tag);
}

void bulk_start_in_group(const Copier *copier, Pointer to, size_t bytes) {
  const Exec *x = copier->x;
  start(copier,
        (BulkCopy){.bytes = copier->reduction ? 0 : (uint32_t)bytes,
                   .group = x->warp->bulk_commits[first_lane(copier->actor.mask)],
                   .address = to.address,
                   .tag = to.tag},
        x->block);
}

void exec_copy_bulk(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask) {
    const Copier copier = {x, op, actor_of(x, op, 1u << lane),
                           ptx_has(op->instr, M_reduce) ? op->instr : NULL,
                           .align_bytes = PIECE_BYTES};
    const size_t asked = MIN((uint32_t)slot_get(x->banks, op->in[0], lane), MAX_BULK_BYTES),
                 bytes = asked / PIECE_BYTES * PIECE_BYTES;
    if (asked != bytes)
      announce_invalid(x, op, 1u << lane, "gave a bulk copy %zu bytes, which is no multiple of 16",
                       asked);
    uint8_t *stage = bulk_stage(x, bytes);
    bulk_read(&copier, bulk_pointer(&copier, 1), stage, bytes);
    EACH_LANE (rank, bulk_destinations(&copier, op->in[1])) {
      const Pointer to = bulk_in_block(&copier, bulk_pointer(&copier, 0), rank);
      bulk_write(&copier, to, stage, bytes);
      if (op->instr->op == OP_CP_BULK)
        bulk_start_in_group(&copier, to, bytes);
      else
        bulk_start_signalling(&copier, to, bulk_in_block(&copier, bulk_pointer(&copier, 2), rank),
                              asked);
    }
  }
}

void exec_send(Exec *x, const Op *op, uint32_t mask) {
  const unsigned part_bytes = MIN(ptx_bits(op->instr->types[0]), 64) / 8,
                 bytes = MIN(op->in_count * part_bytes, PIECE_BYTES);
  EACH_LANE (lane, mask) {
    const Copier copier = {x, op, actor_of(x, op, 1u << lane),
                           op->instr->op == OP_RED_ASYNC ? op->instr : NULL,
                           .align_bytes = bytes & -bytes};
    uint8_t value[PIECE_BYTES];
    for (unsigned at = 0; at < bytes; at += part_bytes)
      memcpy(value + at, &(uint64_t){slot_get(x->banks, op->in[at / part_bytes], lane)},
             part_bytes);
    const Pointer to = bulk_pointer(&copier, 0);
    bulk_write(&copier, to, value, bytes);
    bulk_start_signalling(&copier, to, bulk_pointer(&copier, 1), bytes);
  }
}

/* Ending */

bool bulk_land(Exec *x, Block *owner, uint64_t mbarrier_offset, uint64_t barrier, uint32_t *bytes) {
  VEC_EACH (copy, owner->bulk_copies) {
    if (!copy->signals || copy->mbarrier_offset != mbarrier_offset) continue;
    announce_flight(x, &(Flight){FLIGHT_SIGNALS, copy->actor, copy->number, .barrier = barrier});
    *bytes = copy->bytes;
    drop(owner, copy);
    return true;
  }
  return false;
}

void exec_bulk_commit(Exec *x, const Op *op, uint32_t mask) {
  (void)op;
  EACH_LANE (lane, mask) x->warp->bulk_commits[lane]++;
}

static void announce_late_write(Exec *x, const BulkCopy *copy) {
  const Copier copier = {x, .actor = copy->actor, .align_bytes = PIECE_BYTES};
  if (copy->bytes)
    access_bytes(&copier, &LATE_WRITE, (Pointer){copy->address, copy->tag}, NULL, copy->bytes);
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
