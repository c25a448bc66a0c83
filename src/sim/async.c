/* Asynchronous copies.
 *
 * A cp.async writes its destination only when it is waited for, which is as late as a GPU may, so
 * a missing wait shows as a read of what was never written. A bulk copy happens at once. */
#include "sim/access.h"

enum { MAX_PENDING_COPIES = 4096, PIECE_BYTES = 16, MAX_BULK_BYTES = 1 << 20 };

static const Site READ = {.kind = ACCESS_READ, .is_piece = true, .used_bytes = UINT32_MAX};
static const Site WRITE = {.kind = ACCESS_WRITE, .is_piece = true, .used_bytes = UINT32_MAX};

static const Site START = {
    .kind = ACCESS_READ, .is_piece = true, .is_copy = true, .used_bytes = UINT32_MAX};
static const Site LANDING = {
    .kind = ACCESS_WRITE, .is_piece = true, .is_copy = true, .used_bytes = UINT32_MAX};

/* Performs the copies of these lanes that are not in their newest `spared` groups. */
static void complete(Exec *x, uint32_t mask, int64_t spared) {
  Warp *warp = x->warp;
  size_t kept = 0;
  VEC_EACH (copy, warp->copies) {
    uint32_t due = 0;
    for (int lane = 0; lane < WARP_LANES; lane++)
      due |= (uint32_t)((uint32_t)(warp->commits[lane] - copy->groups[lane]) > spared) << lane;
    if (due &= copy->mask & mask) {
      Pointers to;
      memcpy(to.addresses, copy->addresses, sizeof to.addresses);
      to.tags = copy->tags;
      Access access;
      access_begin(&access, (Actor){x->block->number, warp->index, due, copy->line}, &LANDING,
                   copy->bytes, copy->bytes);
      announce_flight(x, &(Flight){access.actor, copy->number, copy->bytes, NULL});
      access_write(x, &to, &access, copy->values);
    }
    if (!(copy->mask &= ~due)) continue;
    if (copy != &warp->copies.items[kept]) warp->copies.items[kept] = *copy;
    kept++;
  }
  warp->copies.count = kept;
}

void async_flush(Exec *x, uint32_t mask) { complete(x, mask, -1); }

/* The operand after the size, unless it is the cache policy, says how much to read or whether to
 * read nothing. Returns how much the first lane reads, and leaves in `mask` those that say the same. */
static unsigned read_bytes(const Exec *x, const Op *op, unsigned bytes, uint32_t *mask) {
  const Slot slot = op->in[1];
  if (op->in_count < 2 + op->constant) return bytes;
  const uint64_t given = slot_get(x->banks, slot, first_lane(*mask));
  *mask &= x->lanes->holding(slot_in(x->banks, slot), slot.bits, given ^ slot.negated);
  return slot.bits == 1 ? (given ? 0 : bytes) : (unsigned)MIN(given, bytes);
}

/* Leaves out the lanes whose writes will be refused. */
static void announce_start(Exec *x, const Op *op, const PendingCopy *copy) {
  uint32_t offsets[WARP_LANES] = {0}, mask = 0;
  EACH_LANE (lane, copy->mask) {
    const uint64_t address = copy->addresses[lane];
    const uint64_t tag = address >> SLOT_SHIFT == SLOT_SHARED ? access_lookup(x, address) : 0;
    const SimArray *array = tag ? &x->run->arrays[tag ^ TAG_ARRAY] : NULL;
    if (!array || address < array->address || address % copy->bytes ||
        address - array->address + copy->bytes > array->label.bytes)
      continue;
    offsets[lane] = (uint32_t)(array->start_bytes + address - array->address);
    mask |= 1u << lane;
  }
  announce_flight(x, &(Flight){actor_of(x, op, mask), copy->number, copy->bytes, offsets});
}

/* `constant` says whether it has a cache policy. What is not read is zero. */
void exec_copy(Exec *x, const Op *op, uint32_t mask) {
  Warp *warp = x->warp;
  if (warp->copies.count == MAX_PENDING_COPIES) async_flush(x, ALL_LANES);
  const uint64_t size = slot_get(x->banks, op->in[0], 0);
  const unsigned bytes = size == 4 || size == 8 ? (unsigned)size : PIECE_BYTES;
  VEC_PUSH(warp->copies, (PendingCopy){.line = line_in(x->frame, op),
                                       .number = warp->copy_count++,
                                       .bytes = bytes,
                                       .mask = mask});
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
    access_begin(&access, actor_of(x, op, group), &START, read, bytes);
    if (read) access_read(x, &from, &access, read == bytes ? copy->values : values);
    EACH_LANE (lane, read < bytes ? group : 0)
      memcpy(copy->values + (size_t)lane * bytes, values + (size_t)lane * read, read);
  }
  announce_start(x, op, copy);
}

void exec_copy_commit(Exec *x, const Op *op, uint32_t mask) {
  (void)op;
  EACH_LANE (lane, mask) x->warp->commits[lane]++;
}

void exec_copy_wait(Exec *x, const Op *op, uint32_t mask) {
  complete(x, mask, op->instr->op == OP_CP_WAIT ? (int64_t)slot_get(x->banks, op->in[0], 0) : -1);
  if (op->instr->op == OP_CP_ARRIVE) mbarrier_touch(x, op, mask, 0);
}

void exec_copy_bulk(Exec *x, const Op *op, uint32_t mask) {
  Pointers to, from;
  access_pointers(x, &op->addresses[0], &to);
  access_pointers(x, &op->addresses[1], &from);
  EACH_LANE (lane, mask) {
    const uint64_t bytes = MIN((uint32_t)slot_get(x->banks, op->in[0], lane), MAX_BULK_BYTES);
    Access read, write;
    access_begin(&read, actor_of(x, op, 1u << lane), &READ, PIECE_BYTES, PIECE_BYTES);
    access_begin(&write, read.actor, &WRITE, PIECE_BYTES, PIECE_BYTES);
    for (uint64_t done = 0; done < bytes; done += PIECE_BYTES) {
      uint8_t values[WARP_LANES * PIECE_BYTES];
      access_read(x, &from, &read, values);
      access_write(x, &to, &write, values);
      from.addresses[lane] += PIECE_BYTES;
      to.addresses[lane] += PIECE_BYTES;
    }
    if (op->instr->op == OP_CP_BULK_SIGNAL) mbarrier_touch(x, op, 1u << lane, bytes);
  }
}
