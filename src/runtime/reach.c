#include "runtime/reach.h"

#include <string.h>

#include "sim/events.h"

/* A stretch is the bytes of which one flag says whether any bit is set. */
enum { WORD_BITS = 64, STRETCH_SHIFT = 15, STRETCH_WORDS = (1 << STRETCH_SHIFT) / WORD_BITS };

/* For each kind of use: a bit for each byte, and then the stretches' flags. */
typedef struct {
  _Atomic uint64_t *_Atomic bits[USE_KINDS];
  _Atomic LineId lines[USE_KINDS];
} Notes;

static size_t stretch_count(const RegionUse *use) { return (use->bytes >> STRETCH_SHIFT) + 1; }
static atomic_bool *flags_of(const RegionUse *use, _Atomic uint64_t *bits) {
  return (atomic_bool *)(bits + stretch_count(use) * STRETCH_WORDS);
}

static _Atomic uint64_t *bits_for(WatchedLaunch *launch, RegionUse *use, UseKind kind) {
  Notes *notes = use->notes;
  if (notes && notes->bits[kind]) return notes->bits[kind];
  pthread_mutex_lock(&launch->lock);
  if (!(notes = use->notes)) use->notes = notes = mem_alloc(1, sizeof *notes);
  if (!notes->bits[kind])
    notes->bits[kind] = mem_alloc(stretch_count(use), STRETCH_WORDS * sizeof(uint64_t) + 1);
  pthread_mutex_unlock(&launch->lock);
  return notes->bits[kind];
}

static inline void set_bits(_Atomic uint64_t *bits, atomic_bool *flags, size_t start, size_t end) {
  for (size_t word = start / WORD_BITS; word * WORD_BITS < end; word++) {
    const size_t first = word * WORD_BITS;
    const uint64_t mask = (start > first ? UINT64_MAX << (start - first) : UINT64_MAX) &
                          (end < first + WORD_BITS ? ~(UINT64_MAX << (end - first)) : UINT64_MAX);
    const uint64_t old = atomic_load_explicit(&bits[word], memory_order_relaxed);
    if (!(mask & ~old)) continue;
    if (mask == UINT64_MAX)
      atomic_store_explicit(&bits[word], mask, memory_order_relaxed);
    else
      atomic_fetch_or_explicit(&bits[word], mask, memory_order_relaxed);
    if (!flags[word / STRETCH_WORDS]) flags[word / STRETCH_WORDS] = true;
  }
}

static void note_access(void *state, const Access *access) {
  WatchedLaunch *launch = state;
  RegionUse *use = access->array->use;
  const Site *site = access->site;
  if (!use || !use->region || !use->region->owner || site->is_speculative) return;
  if (!((const Reach *)launch->options->context)->follows_device &&
      allocations_is_device_address(use->region->address))
    return;
  const UseKind kind = (site->kind != ACCESS_READ) + (site->strength ? USE_STRONG_READ : USE_READ);
  _Atomic uint64_t *bits = bits_for(launch, use, kind);
  atomic_bool *flags = flags_of(use, bits);
  /* The least, so that it does not depend on which block ran first. */
  _Atomic LineId *line = &((Notes *)use->notes)->lines[kind];
  if (access->actor.line && (!*line || access->actor.line < *line)) *line = access->actor.line;
  const uint32_t mask = access->actor.mask;
  const size_t bytes = access->bytes - site->spare_bytes;
  if (access->pattern == PATTERN_CONTIGUOUS)
    set_bits(bits, flags, access->origin,
             access->origin + (size_t)(__builtin_popcount(mask) - 1) * access->bytes + bytes);
  else
    EACH_LANE (lane, access->pattern == PATTERN_UNIFORM ? mask & -mask : mask)
      set_bits(bits, flags, access_offset(access, lane), access_offset(access, lane) + bytes);
}

static Ranges *ranges_of(const RegionUse *use, _Atomic uint64_t *bits) {
  Ranges *ranges = ranges_new();
  for (size_t stretch = 0; stretch < stretch_count(use); stretch++) {
    if (!flags_of(use, bits)[stretch]) continue;
    for (size_t word = stretch * STRETCH_WORDS; word < (stretch + 1) * STRETCH_WORDS; word++) {
      for (uint64_t left = bits[word]; left;) {
        /* Adding the lowest bit clears the lowest run of ones. */
        const uint64_t rest = left & (left + (left & -left));
        const size_t start = word * WORD_BITS + (size_t)__builtin_ctzll(left);
        ranges_add(
            ranges, start,
            start + (size_t)(WORD_BITS - __builtin_clzll(left ^ rest) - __builtin_ctzll(left)));
        left = rest;
      }
    }
  }
  return ranges;
}

static bool may_read(const Launch *launch, const Allocation *allocation) {
  const Kernel *kernel = launch->kernel;
  for (int i = 0; i < kernel->source->header.param_count; i++)
    if (kernel->is_pointer[i] && kernel->is_read[i] && allocation->kind == MEMORY_DEVICE &&
        !((kernels_pointer(launch, i) ^ allocation->address) >> SLOT_SHIFT))
      return true;
  return kernel->reads_anywhere || allocation->symbol || allocation->kind != MEMORY_DEVICE;
}

void reach_free(Reach *reach) {
  VEC_EACH (touch, reach->touches)
    for (int kind = 0; kind < USE_KINDS; kind++) ranges_release(touch->ranges[kind]);
  free(reach->touches.items);
  *reach = (Reach){.launch = reach->launch,
                   .follows_device = reach->follows_device,
                   .odd_block = reach->odd_block};
}

/* A run may be tried twice, and it is the last try that counts. */
static void finish(void *state, bool is_complete) {
  (void)is_complete;
  const WatchedLaunch *launch = state;
  Reach *reach = launch->options->context;
  reach_free(reach);
  for (RegionUse *use = launch->uses; use; use = use->next) {
    Notes *notes = use->notes;
    Touch touch = {.allocation = use->region->owner, .has_written = use->is_dirty};
    reach->has_others |=
        !touch.allocation && use->region != launch->workspace && (use->is_dirty || use->is_heap);
    reach->reads_others |= !touch.allocation && use->region != launch->workspace;
    if (!touch.allocation) continue;
    touch.may_read = may_read(reach->launch, touch.allocation);
    for (int kind = 0; notes && kind < USE_KINDS; kind++) {
      if (notes->bits[kind]) touch.ranges[kind] = ranges_of(use, notes->bits[kind]);
      touch.lines[kind] = launch->lines[notes->lines[kind]];
      free((void *)notes->bits[kind]);
    }
    free(notes);
    VEC_PUSH(reach->touches, touch);
  }
}

const Watcher reach_allocations = {.finish = finish};
const Watcher reach_bytes = {.finish = finish, .access = note_access, .takes_runs = true};
