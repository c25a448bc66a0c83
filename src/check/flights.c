/* Finds what touches an asynchronous copy before its thread can know that it is done: any access to its
 * destination, and any write to its source. The copying thread is no exception. A wait tells the
 * threads that make it, and they tell those that they then synchronise with.
 *
 * An access that the run puts before the copy, with nothing to keep it there, is races.c's to find. */
#include <string.h>

#include "check/tally.h"

enum { WORD_BYTES = 4 }; /* the least that a copy moves, and its alignment */
/* Of the copies that have been waited for in part, only so many are kept. */
enum { MAX_HALF_DONE = 512, MAX_CARRIERS = 8 };

/* What each lane of a copy reads or writes. Arrays that the kernel cannot write are not heard of. */
typedef struct {
  const RegionUse *use; /* NULL in shared memory */
  uint32_t mask;
  uint64_t bytes, offsets[WARP_LANES];
  /* Who knows that the copy is done with it, and the barriers that would tell others. */
  bool is_done;
  ThreadSet aware;
  uint64_t carriers[MAX_CARRIERS];
  unsigned carrier_count;
} Side;

typedef struct {
  Actor actor; /* with the lanes that are still followed */
  uint64_t number;
  CopyWait wait;
  Side sides[2]; /* by whether it writes there */
  size_t owned_words;
} Copy;

typedef struct {
  Tally tally;
  VEC(Copy *) copies; /* oldest first */
  VEC(Copy *) spares;
  Copy **owners[2]; /* by side and by word of shared memory: the last copy there */
  Copy *next;       /* what is about to start */
  size_t done_sides;
} Flights;

static bool applies(const WatchedLaunch *launch) { return launch->has_copies; }

static void ready_next(Flights *own) {
  Copy *copy = own->next =
      own->spares.count ? own->spares.items[--own->spares.count] : mem_alloc(1, sizeof *copy);
  copy->owned_words = 0;
  for (Side *side = copy->sides; side < copy->sides + 2; side++)
    side->mask = side->carrier_count = 0, side->is_done = false;
}

static void *start_block(void *state, uint64_t block) {
  (void)block;
  WatchedLaunch *launch = state;
  Flights *own = mem_alloc(1, sizeof *own);
  own->tally.launch = launch;
  for (int side = 0; side < 2; side++)
    own->owners[side] = mem_alloc(launch->shared_bytes / WORD_BYTES + 1, sizeof(Copy *));
  ready_next(own);
  return own;
}

#define EACH_WORD(word, side, lane)                                                \
  for (uint64_t word = (side)->offsets[lane] / WORD_BYTES,                         \
                word##_end = ((side)->offsets[lane] + (side)->bytes) / WORD_BYTES; \
       word < word##_end; word++)

/* Stops following these lanes of the copy at that place in the list. */
static void retire(Flights *own, size_t place, uint32_t mask) {
  Copy *copy = own->copies.items[place];
  for (int writes = 0; writes < 2; writes++) {
    Side *side = &copy->sides[writes];
    EACH_LANE (lane, side->use ? 0 : side->mask & mask) EACH_WORD(word, side, lane)
    if (own->owners[writes][word] == copy) own->owners[writes][word] = NULL, copy->owned_words--;
    side->mask &= ~mask;
  }
  if (copy->actor.mask &= ~mask) return;
  own->done_sides -= (size_t)copy->sides[false].is_done + copy->sides[true].is_done;
  VEC_PUSH(own->spares, copy);
  memmove(own->copies.items + place, own->copies.items + place + 1,
          (--own->copies.count - place) * sizeof(Copy *));
}

static void finish_block(void *state) {
  Flights *own = state;
  while (own->copies.count) retire(own, own->copies.count - 1, ALL_LANES);
  tally_finish(&own->tally);
}

static void restart_block(void *state, uint64_t block) {
  (void)block;
  Flights *own = state;
  own->tally = (Tally){.launch = own->tally.launch};
}

static void free_block(void *state) {
  Flights *own = state;
  VEC_EACH (copy, own->spares) free(*copy);
  void *blocks[] = {own->copies.items, own->spares.items, own->owners[0],
                    own->owners[1],    own->next,         own};
  for (size_t i = 0; i < COUNT_OF(blocks); i++) free(blocks[i]);
}

/* Who knows */

static bool tells(Side *side, const Sync *sync) {
  uint32_t *aware = &side->aware.lanes[sync->actor.warp];
  const uint64_t carrier = sync->barrier ^ sync->round << 8;
  bool is_carried = false;
  for (unsigned i = 0; i < MIN(side->carrier_count, MAX_CARRIERS); i++)
    is_carried |= side->carriers[i] == carrier;
  if (sync->kind == SYNC_ARRIVE && *aware & sync->actor.mask && !is_carried)
    side->carriers[side->carrier_count++ % MAX_CARRIERS] = carrier;
  if (sync->kind == SYNC_DEPART ? is_carried : sync->kind == SYNC_WARP && *aware & sync->actor.mask)
    *aware |= sync->actor.mask;
  /* What a thread signals after a fence is not followed, so it is taken to reach all. */
  uint32_t any = sync->kind == SYNC_FENCE ? *aware & sync->actor.mask : 0;
  for (int warp = 0; sync->kind == SYNC_BLOCK && warp < MAX_WARPS; warp++)
    any |= side->aware.lanes[warp];
  if (any) memset(&side->aware, UINT8_MAX, sizeof side->aware);
  return any;
}

static void watch_sync(void *state, const Sync *sync) {
  Flights *own = state;
  for (size_t i = own->done_sides ? own->copies.count : 0; i--;) {
    Copy *copy = own->copies.items[i];
    bool is_over = true;
    for (Side *side = copy->sides; side < copy->sides + 2; side++)
      is_over &= (side->is_done && tells(side, sync)) || !side->mask;
    const bool is_replaced =
        copy->sides[true].is_done && !copy->owned_words && !copy->sides[true].use;
    if (is_over || is_replaced) retire(own, i, ALL_LANES);
  }
}

static void finish_side(Flights *own, Side *side, const Flight *flight) {
  if (!side->is_done) side->aware = (ThreadSet){0}, own->done_sides++;
  side->is_done = true;
  if (flight->stage == FLIGHT_SIGNALS)
    side->carriers[side->carrier_count++ % MAX_CARRIERS] = flight->barrier;
  else
    side->aware.lanes[flight->actor.warp] |= flight->actor.mask;
}

static void start(Flights *own, const Flight *flight) {
  Copy *copy = own->next;
  copy->actor = flight->actor, copy->number = flight->number, copy->wait = flight->wait;
  copy->actor.trail = NULL;
  for (int writes = 0; writes < 2; writes++) {
    const Side *side = &copy->sides[writes];
    EACH_LANE (lane, side->use ? 0 : side->mask) EACH_WORD(word, side, lane) {
        Copy **owner = &own->owners[writes][word];
        if (*owner) (*owner)->owned_words--;
        (*owner = copy)->owned_words++;
      }
  }
  VEC_PUSH(own->copies, copy);
  for (size_t i = 0; own->done_sides > MAX_HALF_DONE && i < own->copies.count; i++)
    if (own->copies.items[i]->sides[false].is_done) retire(own, i, ALL_LANES);
  ready_next(own);
}

/* Once a cp.async lands in its own thread's wait, its write is like any other. */
static void watch_flight(void *state, const Flight *flight) {
  Flights *own = state;
  if (flight->stage == FLIGHT_STARTS) return start(own, flight);
  size_t place = 0;
  while (place < own->copies.count && own->copies.items[place]->number != flight->number) place++;
  if (place == own->copies.count) return;
  Copy *copy = own->copies.items[place];
  if (copy->wait == WAIT_GROUP && flight->stage == FLIGHT_LANDS)
    return retire(own, place, flight->actor.mask);
  if (flight->stage == FLIGHT_SIGNALS) copy->wait = WAIT_MBARRIER;
  finish_side(own, &copy->sides[false], flight);
  if (flight->stage != FLIGHT_HAS_READ) finish_side(own, &copy->sides[true], flight);
}

/* Judging */

static uint32_t unaware(const Side *side, const Actor *actor) {
  return actor->mask & ~(side->is_done ? side->aware.lanes[actor->warp] : 0);
}

/* The finding stands at the access, which is what came too soon. */
static void report(Flights *own, const Copy *copy, bool writes, const Access *access, unsigned lane,
                   uint64_t offset) {
  const WatchedLaunch *launch = own->tally.launch;
  const Side *side = &copy->sides[writes];
  EACH_LANE (copier, side->mask) {
    if (offset - side->offsets[copier] >= side->bytes) continue;
    Finding finding = {
        .cause = CAUSE_IN_FLIGHT,
        .first = tally_accessor(launch, &access->actor, lane, access->site->kind),
        .second = tally_accessor(launch, &copy->actor, copier, writes ? ACCESS_WRITE : ACCESS_READ),
        .race = {.has_copy = true, .wait = copy->wait}};
    finding.race.apart = access->actor.warp != copy->actor.warp;
    return tally_add_access(&own->tally, &finding, access, lane, offset);
  }
}

static void check_shared(Flights *own, const Access *access, bool writes) {
  const unsigned bytes = access->bytes - access->site->spare_bytes;
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t start = access_offset(access, lane);
    for (unsigned at = 0; at < bytes; at += WORD_BYTES) {
      const Copy *copy = own->owners[writes][(start + at) / WORD_BYTES];
      if (!copy || !(unaware(&copy->sides[writes], &access->actor) >> lane & 1) ||
          !(access->site->used_bytes >> at & 15))
        continue;
      /* Threads whose indices are clamped copy the same bytes. If they differ, races.c says so. */
      const bool may_be_twin =
          access->site->is_copy && writes && copy->wait != WAIT_BULK_GROUP &&
          copy->actor.place == access->actor.place &&
          (copy->actor.warp != access->actor.warp || !(copy->actor.mask >> lane & 1));
      if (!may_be_twin) report(own, copy, writes, access, lane, start + at);
      break;
    }
  }
}

static void check_global(Flights *own, const Access *access, const Copy *copy, bool writes) {
  const Side *side = &copy->sides[writes];
  if (side->use != access->array->use) return;
  EACH_LANE (lane, side->mask ? unaware(side, &access->actor) : 0) {
    const uint64_t start = access_offset(access, lane);
    EACH_LANE (copier, side->mask)
      if (side->offsets[copier] < start + access->bytes &&
          start < side->offsets[copier] + side->bytes)
        report(own, copy, writes, access, lane, MAX(side->offsets[copier], start));
  }
}

/* A bulk copy comes in pieces. Where a cp.async's lanes read different arrays or sizes, the first
 * group stands for it. */
static void note_side(Flights *own, const Access *access) {
  Side *side = &own->next->sides[access->site->kind == ACCESS_WRITE];
  const unsigned lane = first_lane(access->actor.mask);
  if (side->mask == access->actor.mask &&
      access_offset(access, lane) == side->offsets[lane] + side->bytes)
    side->bytes += access->bytes;
  if (side->mask) return;
  side->use = access->array->use, side->mask = access->actor.mask, side->bytes = access->bytes;
  EACH_LANE (each, side->mask) side->offsets[each] = access_offset(access, each);
}

/* A load that may go unused is announced again later, when a copy may have started since. */
static void watch_access(void *state, const Access *access) {
  Flights *own = state;
  const Site *site = access->site;
  if (site->is_speculative || site->is_echo || site->is_landing) return;
  if (site->is_copy) note_side(own, access);
  if (!own->copies.count) return;
  for (int writes = site->kind == ACCESS_READ; writes < 2; writes++) {
    if (!access->array->use && (writes || own->tally.launch->has_bulk_copies))
      check_shared(own, access, writes);
    for (size_t i = 0; access->array->use && i < own->copies.count; i++)
      check_global(own, access, own->copies.items[i], writes);
  }
}

const Watcher checker_flights = {.applies = applies,
                                 .start_block = start_block,
                                 .finish_block = finish_block,
                                 .restart_block = restart_block,
                                 .free_block = free_block,
                                 .access = watch_access,
                                 .sync = watch_sync,
                                 .flight = watch_flight,
                                 .follows_order = true,
                                 .skips_read_only = true};
