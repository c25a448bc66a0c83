/* atom, red and fences. Global ones are atomic on the host too, since blocks run on several cores. */
#include "sim/access.h"

/* What each lane found and left, side by side as a store's values are. */
typedef struct {
  uint8_t before[WARP_LANES * MAX_ACCESS_BYTES], after[WARP_LANES * MAX_ACCESS_BYTES];
} Changes;

/* The 128-bit forms are exch and cas. One lock serves all runs, since they may share memory. */
static void update_wide(Exec *x, const Op *op, const Access *access, Changes *changes) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  const bool compares = op->instr->operation == M_cas;
  EACH_LANE (lane, access->actor.mask) {
    uint8_t *at = access->data + access_offset(access, lane);
    uint64_t old[2], in[4];
    for (int i = 0; i < 4; i++) in[i] = slot_get(x->banks, op->in[i], lane);
    pthread_mutex_lock(&lock);
    memcpy(old, at, sizeof old);
    if (!compares || !memcmp(old, in, sizeof old)) memcpy(at, in + (compares ? 2 : 0), sizeof old);
    if (memcmp(old, at, sizeof old) != 0) x->has_changed = x->has_updated = true;
    memcpy(changes->after + (size_t)lane * access->bytes, at, sizeof old);
    pthread_mutex_unlock(&lock);
    memcpy(changes->before + (size_t)lane * access->bytes, old, sizeof old);
    for (int i = 0; i < 2; i++) slot_set(x->banks, op->out[i], lane, old[i]);
  }
}

static void update_part(Exec *x, const Op *op, const Access *access, unsigned part,
                        Changes *changes) {
  const unsigned bytes = op->part_bytes, bits = 8 * bytes;
  Lanes spares[2];
  Atomic atomic;
  atomic.instr = op->instr;
  atomic.operand = slot_view(x->banks, op->in[part], bits, &spares[0]);
  atomic.other = op->instr->operation == M_cas ? slot_view(x->banks, op->in[1], bits, &spares[1])
                                               : atomic.operand;
  atomic.offset_bytes = part * bytes;
  atomic.keeps_subnormals = false;
  if (x->lanes->update(access, &atomic)) x->has_changed = x->has_updated = true;
  if (part < op->out_count)
    slot_put(x, x->banks, op->out[part], &atomic.before, bits, access->actor.mask);
  EACH_LANE (lane, x->run->announces_steps ? access->actor.mask : 0) {
    const size_t at = (size_t)lane * access->bytes + atomic.offset_bytes;
    memcpy(changes->before + at, &(uint64_t){lanes_get(&atomic.before, bits, lane)}, bytes);
    memcpy(changes->after + at, &(uint64_t){lanes_get(&atomic.after, bits, lane)}, bytes);
  }
}

static inline void update(Exec *x, const Access *access, const void *context) {
  const Op *op = context;
  if (access->written && !x->lanes->is_written(access)) {
    if (op->instr->operation != M_exch) undefined_check(x, access);
    x->lanes->mark_written(access);
  }
  Changes changes;
  if (op->instr->types[0] == T_B128)
    update_wide(x, op, access, &changes);
  else
    for (unsigned part = 0; part < MIN(op->instr->vector, op->in_count); part++)
      update_part(x, op, access, part, &changes);
  EACH_LANE (lane, x->run->announces_steps ? access->actor.mask : 0) {
    const size_t at = (size_t)lane * access->bytes;
    announce_update(x, &(Update){access, lane, changes.before + at, changes.after + at});
  }
}

void exec_atomic(Exec *x, const Op *op, uint32_t mask) {
  Access access;
  access_begin(&access, actor_of(x, op, mask), &op->site, op->bytes, op->bytes);
  Lanes spare;
  if (op->site.made_as)
    access.addends = (const uint8_t *)slot_view(x->banks, op->in[0], 8 * op->bytes, &spare);
  x->has_polled |= op->out_count > 0;
  const uint32_t refused = access_at(x, op->addresses, &access, update, op);
  for (unsigned i = 0; refused && i < op->out_count; i++)
    EACH_LANE (lane, refused) slot_set(x->banks, op->out[i], lane, 0);
}

/* One for the initialisation of mbarriers orders nothing else. */
void exec_fence(Exec *x, const Op *op, uint32_t mask) {
  const PtxInstr *instr = op->instr;
  if (ptx_has(instr, M_mbarrier_init)) return;
  PtxScope scope = ptx_scope(instr);
  if (scope == SCOPE_CLUSTER && x->run->request.shape.cluster_blocks == 1) scope = SCOPE_BLOCK;
  if (scope == SCOPE_DEVICE) atomic_thread_fence(memory_order_seq_cst);
  announce_sync(
      x, (Sync){SYNC_FENCE, actor_of(x, op, mask), .scope = scope,
                .acquires = !ptx_has(instr, M_release), .releases = !ptx_has(instr, M_acquire)});
}

void exec_proxy_fence(Exec *x, const Op *op, uint32_t mask) {
  if (ptx_has(op->instr, M_async))
    announce_sync(x, (Sync){SYNC_PROXY, actor_of(x, op, mask), .space = op->instr->spaces[0]});
}
