/* Asynchronous copies, and the mbarriers that wait for them.
 *
 * A cp.async writes its destination only when it is waited for, which is as late as a GPU may, so
 * a missing wait shows as a read of what was never written. A bulk copy happens at once. */
#include "sim/eval.h"

enum { MAX_PENDING_COPIES = 4096, PIECE_BYTES = 16, MAX_BULK_BYTES = 1 << 20 };

static const Site READ = {.kind = ACCESS_READ, .is_piece = true, .used_bytes = UINT32_MAX};
static const Site WRITE = {.kind = ACCESS_WRITE, .is_piece = true, .used_bytes = UINT32_MAX};
static const Site UPDATE = {.kind = ACCESS_ATOMIC,
                            .strength = STRENGTH_BLOCK,
                            .is_relaxed = true,
                            .is_piece = true,
                            .used_bytes = UINT32_MAX};

static unsigned copy_bytes(const Exec *x, const Op *op) {
  const uint64_t bytes = slot_get(x->banks, op->in[0], 0);
  return bytes == 4 || bytes == 8 ? (unsigned)bytes : PIECE_BYTES;
}

/* Performs the copies of these lanes that are not in their newest `spared` groups. */
static void complete(Exec *x, uint32_t mask, int64_t spared) {
  Warp *warp = x->warp;
  size_t kept = 0;
  VEC_EACH (copy, warp->copies) {
    uint32_t due = 0;
    EACH_LANE (lane, copy->mask & mask)
      due |= (uint32_t)((int64_t)(uint32_t)(warp->commits[lane] - copy->groups[lane]) > spared)
             << lane;
    Pointers to = {.tags = copy->tags};
    memcpy(to.addresses, copy->addresses, sizeof to.addresses);
    const unsigned bytes = copy_bytes(x, copy->op);
    if (due)
      access_write(x, &to,
                   (Attempt){.actor = {x->block->number, warp->index, due, copy->line},
                             .site = &WRITE,
                             .bytes = bytes,
                             .align_bytes = bytes},
                   copy->values);
    if (copy->mask &= ~due) warp->copies.items[kept++] = *copy;
  }
  warp->copies.count = kept;
}

void async_flush(Exec *x, uint32_t mask) { complete(x, mask, -1); }

void exec_copy(Exec *x, const Op *op, uint32_t mask) {
  Warp *warp = x->warp;
  if (warp->copies.count == MAX_PENDING_COPIES) async_flush(x, ALL_LANES);
  const unsigned bytes = copy_bytes(x, op);
  PendingCopy copy = {.op = op, .line = line_in(x->frame, op), .mask = mask};
  Pointers to, from;
  access_pointers(x, &op->addresses[0], &to);
  access_pointers(x, &op->addresses[1], &from);
  memcpy(copy.addresses, to.addresses, sizeof copy.addresses);
  memcpy(copy.tags, to.tags, sizeof copy.tags);
  memcpy(copy.groups, warp->commits, sizeof copy.groups);

  /* The operand after the size is how much to read, or whether to read nothing. The rest is zero. */
  const bool is_partial = op->in_count > 1 + (memmem(op->instr->name.text, op->instr->name.len,
                                                     "cache_hint", 10) != NULL);
  uint32_t by_size[PIECE_BYTES + 1] = {0};
  EACH_LANE (lane, mask) {
    const uint64_t given = slot_get(x->banks, op->in[1], lane);
    by_size[!is_partial           ? bytes
            : op->in[1].bits == 1 ? (given ? 0 : bytes)
                                  : MIN(given, bytes)] |= 1u << lane;
  }
  for (unsigned size = 1; size <= bytes; size++) {
    uint8_t values[WARP_LANES * PIECE_BYTES];
    if (by_size[size])
      access_read(x, &from,
                  (Attempt){.actor = actor_of(x, op, by_size[size]),
                            .site = &READ,
                            .bytes = size,
                            .align_bytes = bytes},
                  values);
    EACH_LANE (lane, by_size[size])
      memcpy(copy.values + (size_t)lane * bytes, values + (size_t)lane * size, size);
  }
  VEC_PUSH(warp->copies, copy);
}

/* An mbarrier's 64 bits, whose layout is the implementation's own. */
typedef union {
  struct {
    int64_t pending : 21, expected : 21, transactions : 21;
    uint64_t phase : 1;
  };
  uint64_t bits;
} MBarrier;

typedef struct {
  const Op *op;
  uint64_t landed_bytes; /* of a bulk copy */
} Change;

static void signal(Exec *x, SyncKind kind, const Access *access, unsigned lane, uint64_t phase) {
  Actor actor = access->actor;
  actor.mask = 1u << lane;
  announce_sync(x, (Sync){.kind = kind,
                          .actor = actor,
                          .barrier = (uint64_t)1 << 63 | access->offsets[lane] << 1 | phase});
}

static void change_lane(Exec *x, const Access *access, const Change *change, unsigned lane,
                        MBarrier *barrier) {
  const Op *op = change->op;
  const PtxInstr *instr = op->instr;
  const int64_t operand = (int32_t)slot_get(x->banks, op->in[0], lane);
  if (ptx_has(instr, M_test_wait) || ptx_has(instr, M_try_wait)) {
    const uint64_t state = slot_get(x->banks, op->in[0], lane);
    const uint64_t phase = ptx_has(instr, M_parity) ? state & 1 : (MBarrier){.bits = state}.phase;
    slot_set(x->banks, op->out[0], lane, phase != barrier->phase);
    if (phase != barrier->phase) signal(x, SYNC_DEPART, access, lane, phase);
    x->has_polled = true;
    return;
  }
  x->has_changed = true;
  if (ptx_has(instr, M_init)) *barrier = (MBarrier){.pending = operand, .expected = operand};
  if (ptx_has(instr, M_init) || ptx_has(instr, M_inval)) return;
  if (op->out_count) slot_set(x->banks, op->out[0], lane, barrier->bits);
  signal(x, SYNC_ARRIVE, access, lane, barrier->phase);
  if (instr->op == OP_CP_ARRIVE || instr->op == OP_CP_BULK_SIGNAL) {
    barrier->transactions -= (int64_t)change->landed_bytes;
    barrier->pending -= ptx_has(instr, M_noinc);
  } else {
    const bool counts_bytes = ptx_has(instr, M_expect_tx) || ptx_has(instr, M_complete_tx);
    const int64_t arrivals = !ptx_has(instr, M_arrive) && !ptx_has(instr, M_arrive_drop) ? 0
                             : op->in_count && !counts_bytes                             ? operand
                                                                                         : 1;
    if (counts_bytes) barrier->transactions += ptx_has(instr, M_expect_tx) ? operand : -operand;
    if (ptx_has(instr, M_arrive_drop)) barrier->expected -= arrivals;
    barrier->pending -= arrivals;
  }
  if (!barrier->pending && !barrier->transactions)
    barrier->phase ^= 1, barrier->pending = barrier->expected;
}

static void change_barrier(Exec *x, const Access *access, void *context) {
  const Change *change = context;
  if (x->run->watched.options->finds_undefined && !ptx_has(change->op->instr, M_init))
    undefined_check(x, access);
  EACH_LANE (lane, access->actor.mask) {
    change_lane(x, access, change, lane, (MBarrier *)(access->data + access->offsets[lane]));
    if (access->written) memset(access->written + access->offsets[lane], 1, sizeof(MBarrier));
  }
}

static void touch_barrier(Exec *x, const Op *op, const Address *address, uint32_t mask,
                          uint64_t landed_bytes) {
  Pointers pointers;
  access_pointers(x, address, &pointers);
  Change change = {op, landed_bytes};
  const uint32_t refused = access_run(x, &pointers,
                                      &(Attempt){actor_of(x, op, mask), &UPDATE, sizeof(MBarrier),
                                                 sizeof(MBarrier), NULL, change_barrier, &change});
  EACH_LANE (lane, op->out_count ? refused : 0)
    slot_set(x->banks, op->out[0], lane, 1); /* so that a wait ends */
}

void exec_mbarrier(Exec *x, const Op *op, uint32_t mask) {
  touch_barrier(x, op, op->addresses, mask, 0);
}

void exec_mbarrier_count(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask)
    slot_set(x->banks, op->out[0], lane,
             (uint64_t)(MBarrier){.bits = slot_get(x->banks, op->in[0], lane)}.pending);
}

static void copy_bulk(Exec *x, const Op *op, unsigned lane) {
  const uint64_t bytes = MIN((uint32_t)slot_get(x->banks, op->in[0], lane), MAX_BULK_BYTES);
  Pointers to, from;
  access_pointers(x, &op->addresses[0], &to);
  access_pointers(x, &op->addresses[1], &from);
  const Actor actor = actor_of(x, op, 1u << lane);
  for (uint64_t done = 0; done < bytes; done += PIECE_BYTES) {
    uint8_t values[WARP_LANES * PIECE_BYTES];
    access_read(
        x, &from,
        (Attempt){.actor = actor, .site = &READ, .bytes = PIECE_BYTES, .align_bytes = PIECE_BYTES},
        values);
    access_write(
        x, &to,
        (Attempt){.actor = actor, .site = &WRITE, .bytes = PIECE_BYTES, .align_bytes = PIECE_BYTES},
        values);
    from.addresses[lane] += PIECE_BYTES;
    to.addresses[lane] += PIECE_BYTES;
  }
  if (op->instr->op == OP_CP_BULK_SIGNAL)
    touch_barrier(x, op, &op->addresses[2], 1u << lane, bytes);
}

void exec_copy_bulk(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask) copy_bulk(x, op, lane);
}

void exec_copy_commit(Exec *x, const Op *op, uint32_t mask) {
  (void)op;
  EACH_LANE (lane, mask) x->warp->commits[lane]++;
}

void exec_copy_wait(Exec *x, const Op *op, uint32_t mask) {
  complete(x, mask, op->instr->op == OP_CP_WAIT ? (int64_t)slot_get(x->banks, op->in[0], 0) : -1);
  if (op->instr->op == OP_CP_ARRIVE) touch_barrier(x, op, op->addresses, mask, 0);
}
