/* atom and red. Global ones are atomic on the host too, since blocks run on several cores. */
#include "sim/eval.h"

static uint64_t combine(const PtxInstr *instr, bool is_global, uint64_t old, uint64_t b,
                        uint64_t c) {
  const PtxType type = instr->types[0];
  if (ptx_has(instr, M_exch)) return b;
  if (ptx_has(instr, M_cas)) return old == low_bits(b, ptx_bits(type)) ? c : old;
  if (ptx_has(instr, M_and)) return old & b;
  if (ptx_has(instr, M_or)) return old | b;
  if (ptx_has(instr, M_xor)) return old ^ b;
  if (ptx_has(instr, M_inc)) return old >= extend(b, type) ? 0 : old + 1;
  if (ptx_has(instr, M_dec)) return !old || old > extend(b, type) ? b : old - 1;
  /* The hardware flushes subnormal floats in global memory only. */
  if (ptx_has(instr, M_add))
    return ptx_is_float(type) ? eval_float_add(type, old, b, type == T_F32 && is_global) : old + b;
  const bool is_max = ptx_has(instr, M_max);
  if (!ptx_is_float(type)) return (integer_of(old, type) > integer_of(b, type)) == is_max ? old : b;
  const uint64_t low = eval_float_extreme(type, low_bits(old, 16), low_bits(b, 16), is_max);
  return low | (ptx_bits(type) == 32
                    ? eval_float_extreme(type, old >> 16, low_bits(b >> 16, 16), is_max) << 16
                    : 0);
}

static bool exchange(uint8_t *at, unsigned bytes, uint64_t old, uint64_t value) {
  if (bytes == 2)
    return __sync_bool_compare_and_swap((uint16_t *)at, (uint16_t)old, (uint16_t)value);
  if (bytes == 4)
    return __sync_bool_compare_and_swap((uint32_t *)at, (uint32_t)old, (uint32_t)value);
  if (bytes == 8) return __sync_bool_compare_and_swap((uint64_t *)at, old, value);
  return __sync_bool_compare_and_swap(at, (uint8_t)old, (uint8_t)value);
}

/* The 128-bit forms are exch and cas. */
static void update_wide(Exec *x, const Op *op, unsigned lane, uint8_t *at, uint8_t *before,
                        uint8_t *after) {
  uint64_t old[2], in[4];
  for (int i = 0; i < 4; i++) in[i] = slot_get(x->banks, op->in[i], lane);
  const bool compares = ptx_has(op->instr, M_cas);
  pthread_mutex_lock(&x->run->watched.lock);
  memcpy(old, at, sizeof old);
  if (!compares || !memcmp(old, in, sizeof old)) memcpy(at, in + (compares ? 2 : 0), sizeof old);
  x->has_changed |= memcmp(old, at, sizeof old) != 0;
  memcpy(before, old, sizeof old);
  memcpy(after, at, sizeof old);
  pthread_mutex_unlock(&x->run->watched.lock);
  for (int i = 0; i < 2; i++) slot_set(x->banks, op->out[i], lane, old[i]);
}

static void mark_written(const Access *access, unsigned lane) {
  memset(access->written + access->offsets[lane], 1, access->bytes);
}

static void update(Exec *x, const Access *access, void *context) {
  const Op *op = context;
  const unsigned bytes = ptx_bits(op->instr->types[0]) / 8;
  const bool is_global = access->array->region != NULL,
             is_contended = is_global && x->run->watched.is_parallel;
  const bool is_sum = ptx_has(op->instr, M_add) && !ptx_is_float(op->instr->types[0]);
  if (x->run->watched.options->finds_undefined && !ptx_has(op->instr, M_exch))
    undefined_check(x, access);
  EACH_LANE (lane, access->actor.mask) {
    uint8_t *at = access->data + access->offsets[lane];
    uint8_t before[MAX_ACCESS_BYTES], after[MAX_ACCESS_BYTES];
    if (access->written) mark_written(access, lane);
    if (bytes == 16) update_wide(x, op, lane, at, before, after);
    for (unsigned i = 0; bytes < 16 && i < MIN(op->instr->vector, MAX(op->in_count, 1u));
         i++, at += bytes) {
      const uint64_t b = slot_get(x->banks, op->in[i], lane),
                     c = slot_get(x->banks, op->in[1], lane);
      uint64_t old, value;
      do {
        old = bytes == 4   ? __atomic_load_n((uint32_t *)at, __ATOMIC_RELAXED)
              : bytes == 8 ? __atomic_load_n((uint64_t *)at, __ATOMIC_RELAXED)
              : bytes == 2 ? __atomic_load_n((uint16_t *)at, __ATOMIC_RELAXED)
                           : *at;
        value = low_bits(is_sum ? old + b : combine(op->instr, is_global, old, b, c), 8 * bytes);
      } while (is_contended && !exchange(at, bytes, old, value));
      if (!is_contended && bytes == 4)
        *(uint32_t *)at = (uint32_t)value;
      else if (!is_contended)
        memcpy(at, &value, bytes);
      x->has_changed |= value != old;
      if (i < op->out_count) slot_set(x->banks, op->out[i], lane, old);
      if (!x->run->announces_steps) continue;
      memcpy(before + (size_t)i * bytes, &old, bytes);
      memcpy(after + (size_t)i * bytes, &value, bytes);
    }
    if (x->run->announces_steps) announce_update(x, &(Update){access, lane, before, after});
  }
}

void exec_atomic(Exec *x, const Op *op, uint32_t mask) {
  Pointers pointers;
  access_pointers(x, op->addresses, &pointers);
  const unsigned bytes = ptx_access_bytes(op->instr);
  x->has_polled |= op->out_count > 0;
  const uint32_t refused = access_run(
      x, &pointers,
      &(Attempt){actor_of(x, op, mask), &op->site, bytes, bytes, NULL, update, (void *)op});
  for (unsigned i = 0; i < op->out_count; i++)
    EACH_LANE (lane, refused) slot_set(x->banks, op->out[i], lane, 0);
}

void exec_fence(Exec *x, const Op *op, uint32_t mask) {
  announce_sync(x, (Sync){SYNC_FENCE, actor_of(x, op, mask),
                          ptx_has(op->instr, M_cta) ? STRENGTH_BLOCK : STRENGTH_DEVICE, 0});
}
