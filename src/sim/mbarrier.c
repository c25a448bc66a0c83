/* mbarriers. Neighbouring lanes that use the same one are served together. */
#include "sim/access.h"

static const Site UPDATE = {.kind = ACCESS_ATOMIC,
                            .strength = STRENGTH_DEVICE,
                            .is_relaxed = true,
                            .is_piece = true,
                            .used_bytes = UINT32_MAX};

/* The layout of its 64 bits is the implementation's own: three counts, and then the phase. */
enum { COUNT_BITS = 21, PHASE_AT = 63 };

typedef struct {
  int64_t pending, expected, transactions;
  uint64_t phase;
} MBarrier;

static MBarrier unpacked(uint64_t bits) {
  return (MBarrier){sign_extend(bits, COUNT_BITS), sign_extend(bits >> COUNT_BITS, COUNT_BITS),
                    sign_extend(bits >> 2 * COUNT_BITS, COUNT_BITS), bits >> PHASE_AT};
}

static uint64_t packed(MBarrier barrier) {
  return low_bits((uint64_t)barrier.pending, COUNT_BITS) |
         low_bits((uint64_t)barrier.expected, COUNT_BITS) << COUNT_BITS |
         low_bits((uint64_t)barrier.transactions, COUNT_BITS) << 2 * COUNT_BITS |
         barrier.phase << PHASE_AT;
}

static uint64_t name_of(const Access *access, unsigned lane, uint64_t phase) {
  return (uint64_t)1 << 63 | (uint64_t)(uint32_t)access_place(access, lane) << 1 | phase;
}

static void signal(Exec *x, SyncKind kind, const Access *access, uint32_t mask, uint64_t phase) {
  if (!mask) return;
  Sync sync = {.kind = kind,
               .actor = access->actor,
               .barrier = name_of(access, first_lane(mask), phase),
               .rank = access->array->rank};
  sync.actor.mask = mask;
  announce_sync(x, sync);
}

/* Counts the bytes of bulk copies until they complete the phase, or there are no more. */
static void land_copies(Exec *x, const Access *access, unsigned lane, MBarrier *barrier) {
  for (uint32_t bytes; bulk_land(x, access_owner(x, access->array), access_offset(access, lane),
                                 name_of(access, lane, barrier->phase), &bytes);) {
    x->has_changed = x->has_updated = true;
    barrier->transactions -= bytes;
    if (barrier->pending || barrier->transactions) continue;
    barrier->phase ^= 1;
    barrier->pending = barrier->expected;
    return;
  }
}

/* A wait is over when the phase that it names is no longer the current one. */
static void test(Exec *x, const Op *op, const Access *access, uint32_t mask, MBarrier *barrier) {
  const bool is_parity = ptx_has(op->instr, M_parity);
  Lanes spare;
  uint32_t named = 0;
  const uint32_t *words = slot_view(x->banks, op->in[0], is_parity ? 32 : 64, &spare);
  for (int lane = 0; lane < WARP_LANES; lane++)
    named |= (is_parity ? words[lane] & 1 : words[2 * lane + 1] >> 31) << lane;
  if (!barrier->pending && mask & (barrier->phase ? named : ~named))
    land_copies(x, access, first_lane(mask), barrier);
  const uint32_t over = mask & (barrier->phase ? ~named : named);
  slot_put(x, x->banks, op->out[0], &over, 1, mask);
  signal(x, SYNC_DEPART, access, over, !barrier->phase);
  x->has_polled = true;
  /* Only another path can change the phase, so there is no point in spinning. */
  if (over != mask) x->fuel = MIN(x->fuel, 1);
}

/* What one lane does to the counts: a constant, plus a multiple of its operand. */
typedef struct {
  int64_t arrivals, arrivals_each, bytes_each;
  bool drops;
} Counts;

static Counts counts_of(const Op *op) {
  switch (op->instr->op) {
    case OP_MBARRIER_EXPECT: return (Counts){.bytes_each = 1};
    case OP_MBARRIER_COMPLETE: return (Counts){.bytes_each = -1};
    case OP_CP_ARRIVE: return (Counts){.arrivals = ptx_has(op->instr, M_noinc)};
    default: break;
  }
  if (!ptx_does(op->instr, DOES_SIGNAL)) return (Counts){0}; /* a copy's bytes count later */
  const bool expects = ptx_has(op->instr, M_expect_tx), has_count = op->in_count && !expects;
  return (Counts){!has_count, has_count, expects, op->instr->op == OP_MBARRIER_DROP};
}

static void count(Exec *x, const Op *op, const Access *access, uint32_t mask, MBarrier *barrier) {
  const Counts counts = counts_of(op);
  Lanes spare, states;
  const int32_t *operands = slot_view(x->banks, op->in[0], 32, &spare);
  MBarrier now = *barrier;
  uint32_t unheard = mask, left = mask;
  /* A whole warp's plain arrivals, of which only the last can complete the phase. */
  if (mask == ALL_LANES && counts.arrivals == 1 && !counts.bytes_each && !counts.drops &&
      now.pending >= WARP_LANES) {
    const uint64_t first = packed(now);
    for (unsigned lane = 0; lane < WARP_LANES; lane++) states.wide[lane] = first - lane;
    now.pending -= WARP_LANES - 1;
    left = 1u << (WARP_LANES - 1);
  }
  EACH_LANE (lane, left) {
    const int64_t arrivals = counts.arrivals + counts.arrivals_each * operands[lane];
    /* One more than the phase takes is meant for the next. */
    if (arrivals && !now.pending) land_copies(x, access, lane, &now);
    states.wide[lane] = packed(now);
    now.pending -= arrivals;
    now.expected -= counts.drops ? arrivals : 0;
    now.transactions += counts.bytes_each * operands[lane];
    if (now.pending || now.transactions) continue;
    const uint32_t arrived = unheard & (ALL_LANES >> (WARP_LANES - 1 - lane));
    signal(x, SYNC_ARRIVE, access, arrived, now.phase);
    unheard &= ~arrived;
    now.phase ^= 1;
    now.pending = now.expected;
  }
  signal(x, SYNC_ARRIVE, access, unheard, now.phase);
  if (op->out_count) slot_put(x, x->banks, op->out[0], &states, 64, mask);
  *barrier = now;
}

static inline void change_barriers(Exec *x, const Access *access, const void *context) {
  const Op *op = context;
  const Opcode what = op->instr->op;
  if (access->written && !x->lanes->is_written(access)) {
    if (what != OP_MBARRIER_INIT) undefined_check(x, access);
    x->lanes->mark_written(access);
  }
  for (uint32_t left = access->actor.mask, group; left; left &= ~group) {
    group = access->pattern == PATTERN_UNIFORM ? left : left & -left;
    uint64_t *word = (uint64_t *)(access->data + access_offset(access, first_lane(group)));
    MBarrier barrier = unpacked(*word);
    if (what == OP_MBARRIER_TEST || what == OP_MBARRIER_TRY) {
      test(x, op, access, group, &barrier);
      *word = packed(barrier);
      continue;
    }
    x->has_changed = x->has_updated = true;
    if (what == OP_MBARRIER_INIT) {
      land_copies(x, access, first_lane(group), &barrier);
      const int32_t threads = (int32_t)slot_get(x->banks, op->in[0], last_lane(group));
      barrier = (MBarrier){.pending = threads, .expected = threads};
    } else if (what != OP_MBARRIER_INVAL) {
      count(x, op, access, group, &barrier);
    }
    *word = packed(barrier);
  }
}

static void look(Exec *x, const Access *access, const void *touches) {
  EACH_LANE (lane, access->array->label.space == SPACE_SHARED ? access->actor.mask : 0) {
    const uint64_t offset = access_offset(access, lane);
    const uint64_t phase = unpacked(*(const uint64_t *)(access->data + offset)).phase;
    ((MBarrierTouch *)touches)[lane] = (MBarrierTouch){
        true, access_owner(x, access->array), (uint32_t)offset, name_of(access, lane, phase)};
  }
}

static const Site LOOK = {.kind = ACCESS_READ, .is_for_order = true, .is_speculative = true};

void mbarrier_look(Exec *x, const Op *op, uint32_t mask, MBarrierTouch touches[WARP_LANES]) {
  Access access;
  access_begin(&access, actor_of(x, op, mask), &LOOK, sizeof(uint64_t), sizeof(uint64_t));
  access_at(x, &op->addresses[op->address_count - 1], &access, look, touches);
}

/* Other threads may use it only once they know of its start. */
static const Site START = {.kind = ACCESS_WRITE, .is_piece = true, .used_bytes = UINT32_MAX};

void mbarrier_touch(Exec *x, const Op *op, uint32_t mask) {
  const bool is_plain = op->instr->op == OP_MBARRIER_INIT && !(mask & (mask - 1));
  Access access;
  access_begin(&access, actor_of(x, op, mask), is_plain ? &START : &UPDATE, sizeof(uint64_t),
               sizeof(uint64_t));
  const uint32_t refused =
      access_at(x, &op->addresses[op->address_count - 1], &access, change_barriers, op);
  /* So that a wait ends. */
  if (refused && op->out_count) slot_fill(x, x->banks, op->out[0], 1, refused);
}

static void reach(Exec *x, Actor actor, const Site *site, uint64_t address, uint64_t tag,
                  Transfer *transfer, const void *context) {
  Access access;
  access_begin(&access, actor, site, sizeof(uint64_t), sizeof(uint64_t));
  access_one(x, address, tag, &access, transfer, context);
}

MBarrierTouch mbarrier_look_at(Exec *x, Actor actor, uint64_t address, uint64_t tag) {
  MBarrierTouch touches[WARP_LANES];
  touches[first_lane(actor.mask)] = (MBarrierTouch){0};
  reach(x, actor, &LOOK, address, tag, look, touches);
  return touches[first_lane(actor.mask)];
}

void mbarrier_touch_at(Exec *x, const Op *op, Actor actor, uint64_t address, uint64_t tag) {
  reach(x, actor, &UPDATE, address, tag, change_barriers, op);
}

void mbarrier_describe(uint64_t bits, Text *out) {
  const MBarrier barrier = unpacked(bits);
  text_format(out, "phase %d, with %lld of its %lld arrivals", (int)barrier.phase,
              (long long)(barrier.expected - barrier.pending), (long long)barrier.expected);
  if (barrier.transactions)
    text_format(out, " and %lld bytes %s than were expected", llabs(barrier.transactions),
                barrier.transactions > 0 ? "fewer" : "more");
}

void exec_mbarrier(Exec *x, const Op *op, uint32_t mask) { mbarrier_touch(x, op, mask); }

void exec_mbarrier_count(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask)
    slot_set(x->banks, op->out[0], lane,
             (uint64_t)unpacked(slot_get(x->banks, op->in[0], lane)).pending);
}
