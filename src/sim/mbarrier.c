/* mbarriers. Neighbouring lanes that use the same one are served together. */
#include "sim/access.h"

static const Site UPDATE = {.kind = ACCESS_ATOMIC,
                            .strength = STRENGTH_BLOCK,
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

typedef struct {
  const Op *op;
  uint64_t landed_bytes; /* of a bulk copy */
} Change;

static void signal(Exec *x, SyncKind kind, const Access *access, uint32_t mask, uint64_t phase) {
  if (!mask) return;
  Sync sync = {.kind = kind,
               .actor = access->actor,
               .barrier = (uint64_t)1 << 63 | access_offset(access, first_lane(mask)) << 1 | phase};
  sync.actor.mask = mask;
  announce_sync(x, sync);
}

/* A wait is over when the phase that it names is no longer the current one. */
static void test(Exec *x, const Op *op, const Access *access, uint32_t mask, uint64_t phase) {
  const bool is_parity = ptx_has(op->instr, M_parity);
  Lanes spare;
  uint32_t named = 0;
  const uint32_t *words = slot_view(x->banks, op->in[0], is_parity ? 32 : 64, &spare);
  for (int lane = 0; lane < WARP_LANES; lane++)
    named |= (is_parity ? words[lane] & 1 : words[2 * lane + 1] >> 31) << lane;
  const uint32_t over = mask & (phase ? ~named : named);
  slot_put(x, x->banks, op->out[0], &over, 1, mask);
  signal(x, SYNC_DEPART, access, over, !phase);
  x->has_polled = true;
  /* Only another path can change the phase, so there is no point in spinning. */
  if (over != mask) x->fuel = MIN(x->fuel, 1);
}

/* What one lane does to the counts: a constant, plus a multiple of its operand. */
typedef struct {
  int64_t arrivals, arrivals_each, bytes, bytes_each;
  bool drops;
} Counts;

static Counts counts_of(const Change *change) {
  const Op *op = change->op;
  switch (op->instr->op) {
    case OP_MBARRIER_EXPECT: return (Counts){.bytes_each = 1};
    case OP_MBARRIER_COMPLETE: return (Counts){.bytes_each = -1};
    case OP_CP_ARRIVE: return (Counts){.arrivals = ptx_has(op->instr, M_noinc)};
    case OP_CP_BULK_SIGNAL: return (Counts){.bytes = -(int64_t)change->landed_bytes};
    default: break;
  }
  const bool expects = ptx_has(op->instr, M_expect_tx), has_count = op->in_count && !expects;
  return (Counts){!has_count, has_count, 0, expects, op->instr->op == OP_MBARRIER_DROP};
}

static void count(Exec *x, const Change *change, const Access *access, uint32_t mask,
                  MBarrier *barrier) {
  const Op *op = change->op;
  const Counts counts = counts_of(change);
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
    states.wide[lane] = packed(now);
    const int64_t arrivals = counts.arrivals + counts.arrivals_each * operands[lane];
    now.pending -= arrivals;
    now.expected -= counts.drops ? arrivals : 0;
    now.transactions += counts.bytes + counts.bytes_each * operands[lane];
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
  const Change *change = context;
  const Op *op = change->op;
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
      test(x, op, access, group, barrier.phase);
      continue;
    }
    x->has_changed = true;
    if (what == OP_MBARRIER_INIT) {
      const int32_t threads = (int32_t)slot_get(x->banks, op->in[0], last_lane(group));
      barrier = (MBarrier){.pending = threads, .expected = threads};
    } else if (what != OP_MBARRIER_INVAL) {
      count(x, change, access, group, &barrier);
    }
    *word = packed(barrier);
  }
}

void mbarrier_touch(Exec *x, const Op *op, uint32_t mask, uint64_t landed_bytes) {
  Access access;
  access_begin(&access, actor_of(x, op, mask), &UPDATE, sizeof(uint64_t), sizeof(uint64_t));
  const uint32_t refused = access_at(x, &op->addresses[op->address_count - 1], &access,
                                     change_barriers, &(Change){op, landed_bytes});
  /* So that a wait ends. */
  if (refused && op->out_count) slot_fill(x, x->banks, op->out[0], 1, refused);
}

void exec_mbarrier(Exec *x, const Op *op, uint32_t mask) { mbarrier_touch(x, op, mask, 0); }

void exec_mbarrier_count(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask)
    slot_set(x->banks, op->out[0], lane,
             (uint64_t)unpacked(slot_get(x->banks, op->in[0], lane)).pending);
}
