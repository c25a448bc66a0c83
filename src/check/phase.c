#include "check/phase.h"

#include <string.h>

enum { MAX_LOG_BYTES = 1 << 20, FIRST_LOG_BYTES = 4 << 10 };

/* Steps follow it in the log, if they are scattered. */
typedef struct {
  const Site *site;
  const SimArray *array;
  uint32_t mask, origin, now, warp_time;
  PlaceId place;
  uint8_t warp, bytes, pattern;
} Entry;

typedef struct {
  int32_t lanes[WARP_LANES];
} Steps;

static size_t entry_bytes(unsigned pattern) {
  return sizeof(Entry) + (pattern <= PATTERN_BUNCHED ? sizeof(Steps) : 0);
}

static void restore(const Entry *entry, uint64_t block, Access *access) {
  access->actor = (Actor){block, entry->warp, entry->mask, .place = entry->place};
  access->site = entry->site;
  access->array = entry->array;
  access->pattern = entry->pattern;
  access->bytes = entry->bytes;
  access->origin = entry->origin;
  access->values = access->data = access->written = NULL;
  access->steps = (const int32_t *)(entry + 1);
  if (access_is_scattered(access)) return;
  int32_t *steps = (int32_t *)access->room;
  access->steps = steps;
  const int32_t step = entry->pattern == PATTERN_CONTIGUOUS ? entry->bytes : 0;
  for (int32_t lane = 0, at = -(int32_t)first_lane(entry->mask) * step; lane < WARP_LANES;
       lane++, at += step)
    steps[lane] = at;
}

#define EACH_ENTRY(entry, phase, from_bytes)                              \
  for (const Entry *entry = (const Entry *)((phase)->log + (from_bytes)); \
       (const uint8_t *)entry < (phase)->log + (phase)->log_bytes;        \
       entry = (const Entry *)((const uint8_t *)entry + entry_bytes(entry->pattern)))

/* The sieve */

/* A granule's word, from its lowest bits: the thread that touched it, whether others did too, the
 * AccessKind, and the epoch. A thread that has touched it in two ways counts as its writer. */
enum {
  SEVERAL = MAX_BLOCK_THREADS,
  KIND_AT = 11,
  KIND_BITS = 3 << KIND_AT,
  EPOCH = 1 << (KIND_AT + 2),
};

/* A bit for what a pass found. */
enum { CHANGED = 1, MAY_RACE = 2 };

static inline uint32_t sift_word(uint32_t *word, uint32_t own, uint32_t epoch) {
  const uint32_t old = *word, apart = old ^ own;
  const bool is_fresh = (int32_t)old < (int32_t)epoch, is_own = !(apart & (2 * SEVERAL - 1));
  const bool is_alike = !(apart & KIND_BITS), writes = (own & KIND_BITS) == ACCESS_WRITE << KIND_AT;
  const uint32_t mixed = is_alike ? own : (own & ~KIND_BITS) | ACCESS_WRITE << KIND_AT;
  const uint32_t next = is_fresh ? own : is_own ? mixed : old | SEVERAL;
  *word = next;
  return (uint32_t)(next != old) |
         (uint32_t)(!is_fresh & !is_own & (!is_alike | writes)) * MAY_RACE;
}

static uint32_t sift(Phase *phase, const Access *access) {
  const unsigned shift = (unsigned)__builtin_ctz(phase->granule_bytes);
  const uint32_t mask = access->actor.mask, epoch = phase->epoch;
  const uint32_t lane_0 = epoch | access->site->kind << KIND_AT | access->actor.warp * WARP_LANES;
  uint32_t found = 0, *sieve = phase->sieve;
  if (access->pattern == PATTERN_CONTIGUOUS && mask == ALL_LANES && access->bytes == 1u << shift) {
    uint32_t *words = sieve + (access->origin >> shift);
    for (uint32_t lane = 0; lane < WARP_LANES; lane++)
      found |= sift_word(&words[lane], lane_0 + lane, epoch);
    return found;
  }
  const uint32_t origin = (uint32_t)access->origin, more = (access->bytes - 1) >> shift;
  EACH_LANE (lane, mask) {
    uint32_t *word = sieve + ((origin + (uint32_t)access->steps[lane]) >> shift);
    for (const uint32_t *last = word + more; word <= last; word++) {
      /* Most are fresh, which a processor learns to expect. */
      if (*word < epoch)
        *word = lane_0 + lane, found |= CHANGED;
      else
        found |= sift_word(word, lane_0 + lane, epoch);
    }
  }
  return found;
}

static size_t sieve_words(const Phase *phase) { return phase->shared_bytes / phase->granule_bytes; }

static void empty_sieve(Phase *phase) {
  phase->sifted = 0;
  phase->epoch += EPOCH;
  if (phase->epoch <= INT32_MAX) return;
  memset(phase->sieve, 0, sieve_words(phase) * sizeof *phase->sieve);
  phase->epoch = EPOCH;
}

/* Arrays that share a bit are only taken for one. */
static uint64_t bit_of(const SimArray *array) { return (uint64_t)1 << array->index % 64; }

/* Brings the sieve up to date with an array's part of the log, in granules that suit the access. */
static void catch_up(Phase *phase, const Access *access) {
  const unsigned wanted = access->site->kind == ACCESS_READ ? MAX_ACCESS_BYTES : access->bytes;
  const uint64_t was_sifted = phase->sifted;
  uint64_t behind = bit_of(access->array) & ~was_sifted;
  if (!phase->sieve || wanted < phase->granule_bytes) {
    phase->granule_bytes = phase->sieve ? wanted : access->bytes & -access->bytes;
    free(phase->sieve);
    phase->sieve = mem_alloc(sieve_words(phase), sizeof *phase->sieve);
    empty_sieve(phase);
    behind |= was_sifted;
  }
  phase->sifted |= behind;
  if (!(behind & (was_sifted | phase->read | phase->updated))) return;
  EACH_ENTRY (entry, phase, phase->sealed.log_bytes) {
    if (!(bit_of(entry->array) & behind)) continue;
    Access logged;
    restore(entry, 0, &logged);
    sift(phase, &logged);
  }
}

bool phase_hold(Phase *phase, const Access *access, const BlockOrder *order) {
  const uint64_t array = bit_of(access->array);
  const AccessKind kind = access->site->kind;
  const bool is_of_mbarrier = kind == ACCESS_ATOMIC && access->site->is_piece;
  if (access->site->is_run) return false;
  if (phase->sealed.unaware_warps >> access->actor.warp & 1 &&
      (!is_of_mbarrier || array & phase->sealed.used))
    return false;
  if (!is_of_mbarrier) phase->ends.warps[access->actor.warp] = order->now + 1, phase->used |= array;
  const bool is_long = phase->log_bytes > MAX_LOG_BYTES / 2;
  /* Reads cannot race with reads, nor a block's atomics with one another. */
  const uint64_t rivals = phase->sifted | (kind == ACCESS_READ ? phase->updated : phase->read);
  if (kind == ACCESS_WRITE || array & rivals || is_long) {
    catch_up(phase, access);
    const uint32_t found = sift(phase, access);
    if (found & MAY_RACE) return false;
    /* With no clock ticking, what repeats an access could only put another name on a finding. */
    if (is_long && !found && order->now == order->barrier_time) return true;
  }
  *(kind == ACCESS_READ ? &phase->read : &phase->updated) |= array;

  const size_t bytes = entry_bytes(access->pattern);
  if (phase->log_bytes + bytes > phase->log_capacity) {
    if (phase->log_capacity >= MAX_LOG_BYTES) return false;
    phase->log_capacity = MAX(2 * phase->log_capacity, FIRST_LOG_BYTES);
    phase->log = mem_resize(phase->log, phase->log_capacity, 1);
  }
  Entry *entry = (Entry *)(phase->log + phase->log_bytes);
  phase->log_bytes += bytes;
  *entry = (Entry){access->site,
                   access->array,
                   access->actor.mask,
                   (uint32_t)access->origin,
                   order->now,
                   order->warp_times[access->actor.warp],
                   access->actor.place,
                   (uint8_t)access->actor.warp,
                   (uint8_t)access->bytes,
                   (uint8_t)access->pattern};
  if (access_is_scattered(access)) memcpy(entry + 1, access->steps, sizeof(Steps));
  return true;
}

static void start_afresh(Phase *phase) {
  if (phase->sifted) empty_sieve(phase);
  if (phase->used) phase->ends = (WarpTimes){0};
  phase->read = phase->updated = phase->used = 0;
}

static bool has_heard(const WarpTimes *heard, const WarpTimes *ends) {
  unsigned later = 0;
  for (int warp = 0; warp < MAX_WARPS; warp++) later |= ends->warps[warp] > heard->warps[warp];
  return !later;
}

void phase_hear(Phase *phase, const BlockOrder *order, uint32_t warp) {
  const WarpTimes *heard = &order->heard[warp];
  if (!phase->sealed.unaware_warps) {
    if (!phase->used || !has_heard(heard, &phase->ends)) return;
    const uint32_t all = ALL_LANES >> (MAX_WARPS - 1 - (order->threads - 1) / WARP_LANES);
    phase->sealed = (__typeof__(phase->sealed)){phase->log_bytes, phase->ends, phase->used, all};
    start_afresh(phase);
  }
  if (!has_heard(heard, &phase->sealed.ends) || (phase->sealed.unaware_warps &= ~(1u << warp)))
    return;
  phase->log_bytes -= phase->sealed.log_bytes;
  memmove(phase->log, phase->log + phase->sealed.log_bytes, phase->log_bytes);
  phase->sealed.log_bytes = 0;
}

void phase_replay(Phase *phase, BlockOrder *order, void (*record)(void *, const Access *),
                  void *context) {
  const uint32_t now = order->now;
  if (phase->log_bytes)
    EACH_ENTRY (entry, phase, 0) {
      Access access;
      restore(entry, order->block, &access);
      const uint32_t warp_time = order->warp_times[entry->warp];
      order->now = entry->now;
      order->warp_times[entry->warp] = entry->warp_time;
      record(context, &access);
      order->warp_times[entry->warp] = warp_time;
    }
  order->now = now;
  phase_forget(phase);
}

void phase_forget(Phase *phase) {
  start_afresh(phase);
  phase->log_bytes = phase->sealed.log_bytes = phase->sealed.unaware_warps = 0;
}

void phase_free(Phase *phase) {
  free(phase->log);
  free(phase->sieve);
}
