/* Finds what touches a cp.async between its start and its wait: any access to its destination, and
 * any write to its source. The copying thread is no exception, and no barrier gives order.
 *
 * An access that the run puts outside that stretch, with nothing to keep it there, is races.c's to find. */
#include <string.h>

#include "check/tally.h"

enum { WORD_BYTES = 4 }; /* the least that a copy moves, and its alignment */

/* What the lanes of a copy read. Arrays that the kernel cannot write are not heard of. */
typedef struct {
  const RegionUse *use;
  uint32_t mask;
  unsigned bytes;
  uint64_t offsets[WARP_LANES];
} Source;

typedef struct {
  Actor actor; /* with the lanes that have not landed */
  uint64_t number;
  unsigned bytes;
  uint32_t offsets[WARP_LANES];
  Source source;
} Copy;

typedef struct {
  Tally tally;
  VEC(Copy) copies;
  uint32_t *
      counts; /* by word of shared memory, the lanes on their way to it; NULL until a copy starts */
  Source source; /* of the copy that is about to start */
} Flights;

static void *start_block(void *launch, uint64_t block) {
  (void)block;
  Flights *own = mem_alloc(1, sizeof *own);
  own->tally.launch = launch;
  return own;
}

static void count(Flights *own, const Copy *copy, uint32_t mask, int change) {
  EACH_LANE (lane, mask)
    for (unsigned at = 0; at < copy->bytes; at += WORD_BYTES)
      own->counts[(copy->offsets[lane] + at) / WORD_BYTES] += (uint32_t)change;
}

static void finish_block(void *state) {
  Flights *own = state;
  VEC_EACH (copy, own->copies) count(own, copy, copy->actor.mask, -1);
  own->copies.count = 0;
  tally_finish(&own->tally);
}

static void restart_block(void *state, uint64_t block) {
  (void)block;
  Flights *own = state;
  own->tally = (Tally){.launch = own->tally.launch};
}

static void free_block(void *state) {
  Flights *own = state;
  free(own->copies.items);
  free(own->counts);
  free(own);
}

static void watch_flight(void *state, const Flight *flight) {
  Flights *own = state;
  if (flight->offsets && flight->actor.mask) {
    if (!own->counts)
      own->counts =
          mem_alloc(own->tally.launch->shared_bytes / WORD_BYTES + 1, sizeof *own->counts);
    VEC_PUSH(own->copies,
             ((Copy){flight->actor, flight->number, flight->bytes, .source = own->source}));
    memcpy(VEC_LAST(own->copies).offsets, flight->offsets, sizeof own->copies.items->offsets);
    count(own, &VEC_LAST(own->copies), flight->actor.mask, 1);
  }
  own->source.mask = 0;
  if (flight->offsets) return;
  VEC_EACH (copy, own->copies) {
    if (copy->actor.warp != flight->actor.warp || copy->number != flight->number) continue;
    count(own, copy, copy->actor.mask & flight->actor.mask, -1);
    if (!(copy->actor.mask &= ~flight->actor.mask)) *copy = own->copies.items[--own->copies.count];
    return;
  }
}

static Party party_of(const Flights *own, const Actor *actor, unsigned lane, AccessKind action) {
  return (Party){own->tally.launch->lines[actor->line], true, true, action,
                 (ThreadId){actor->block, actor->warp * WARP_LANES + lane}};
}

/* The copy is the finding's first party. */
static void report(Flights *own, Party copier, const Access *access, unsigned lane,
                   uint64_t offset) {
  const int64_t at = (int64_t)(offset - access->array->start_bytes);
  Finding finding = {.cause = CAUSE_IN_FLIGHT,
                     .first = copier,
                     .second = party_of(own, &access->actor, lane, access->site->kind),
                     .has_array = true,
                     .has_offset = true,
                     .array = access->array->label,
                     .offset_bytes = at,
                     .least_offset_bytes = at,
                     .greatest_offset_bytes = at,
                     .access_bytes = access->bytes / MAX(access->bytes / 8, 1)};
  tally_add(&own->tally, &finding, access->actor.warp, 1u << lane);
}

static void report_destination(Flights *own, const Access *access, unsigned lane, uint64_t offset) {
  VEC_EACH (copy, own->copies)
    EACH_LANE (copier, copy->actor.mask)
      if (offset - copy->offsets[copier] < copy->bytes)
        return report(own, party_of(own, &copy->actor, copier, ACCESS_WRITE), access, lane, offset);
}

static void check_destinations(Flights *own, const Access *access) {
  const unsigned bytes = access->bytes - access->site->spare_bytes;
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t start = access_offset(access, lane);
    for (unsigned at = 0; at < bytes; at += WORD_BYTES) {
      if (!own->counts[(start + at) / WORD_BYTES] || !(access->site->used_bytes >> at & 15))
        continue;
      report_destination(own, access, lane, start + at);
      break;
    }
  }
}

static void check_sources(Flights *own, const Access *access) {
  uint64_t least = UINT64_MAX, end = 0;
  EACH_LANE (lane, access->actor.mask) {
    least = MIN(least, access_offset(access, lane));
    end = MAX(end, access_offset(access, lane) + access->bytes);
  }
  VEC_EACH (copy, own->copies) {
    const Source *source = &copy->source;
    EACH_LANE (copier, source->use == access->array->use ? source->mask & copy->actor.mask : 0) {
      const uint64_t from = source->offsets[copier], to = from + source->bytes;
      EACH_LANE (lane, from < end && least < to ? access->actor.mask : 0) {
        const uint64_t start = access_offset(access, lane);
        if (from < start + access->bytes && start < to)
          report(own, party_of(own, &copy->actor, copier, ACCESS_READ), access, lane,
                 MAX(from, start));
      }
    }
  }
}

/* Where a copy's lanes read different arrays or sizes, the first group stands for it. */
static void note_source(Flights *own, const Access *access) {
  if (own->source.mask) return;
  own->source = (Source){access->array->use, access->actor.mask, access->bytes, {0}};
  EACH_LANE (lane, access->actor.mask) own->source.offsets[lane] = access_offset(access, lane);
}

/* A load that may go unused is announced again later, when a copy may have started since. */
static void watch_access(void *state, const Access *access) {
  Flights *own = state;
  const Site *site = access->site;
  if (site->is_copy && site->kind == ACCESS_READ) note_source(own, access);
  if (!own->copies.count || site->is_copy || site->is_speculative || site->is_echo) return;
  if (!access->array->use)
    check_destinations(own, access);
  else if (site->kind != ACCESS_READ)
    check_sources(own, access);
}

const Watcher checker_flights = {.start_block = start_block,
                                 .finish_block = finish_block,
                                 .restart_block = restart_block,
                                 .free_block = free_block,
                                 .access = watch_access,
                                 .flight = watch_flight,
                                 .skips_read_only = true};
