/* Finds what touches an asynchronous copy before its thread can know that it is done: any access to its
 * destination, and any write to its source. The copying thread is no exception. Each side of a copy is
 * followed by the block whose shared memory it is in, or else by the copy's own.
 *
 * An access that the run puts before the copy, with nothing to keep it there, is races.c's to find. */
#include <string.h>

#include "check/awareness.h"

enum { WORD_BYTES = 4 }; /* the least that a copy moves, and its alignment */
/* Of the copies that have been waited for in part, only so many are kept. */
enum { MAX_HALF_DONE = 512 };
enum { FEW_COPIES = 16, WIDE_BYTES = 16 };

typedef struct {
  uint64_t offset;
  uint32_t bytes, lane;
} Piece;

/* What a copy reads or writes. Arrays that the kernel cannot write are not heard of. */
typedef struct {
  const RegionUse *use; /* NULL in shared memory */
  uint32_t mask;
  bool is_atomic;
  uint64_t start, end; /* around all its pieces */
  VEC(Piece) pieces;
  Awareness aware;
} Side;

typedef struct {
  Actor actor; /* with the lanes that are still followed */
  uint64_t number;
  CopyWait wait;
  Side sides[2]; /* by whether it writes there */
  size_t owned_words;
} Copy;

typedef struct Flights {
  Tally tally;
  Peers peers;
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
    side->mask = 0, side->pieces.count = 0, side->aware.is_done = false;
}

static void *start_block(void *state, uint64_t block) {
  (void)block;
  WatchedLaunch *launch = state;
  Flights *own = mem_alloc(1, sizeof *own);
  own->tally.launch = launch;
  own->peers = (Peers){.count = 1, .states = {own}};
  for (int side = 0; side < 2; side++)
    own->owners[side] = mem_alloc(launch->shared_bytes / WORD_BYTES + 1, sizeof(Copy *));
  ready_next(own);
  return own;
}

static void join(void *state, const Peers *peers) {
  Flights *own = state;
  if (own->tally.launch->has_peers) own->peers = *peers;
}

#define EACH_WORD(word, piece)                                                \
  for (uint64_t word = (piece)->offset / WORD_BYTES,                          \
                word##_end = ((piece)->offset + (piece)->bytes) / WORD_BYTES; \
       word < word##_end; word++)

/* Stops following these lanes of the copy at that place in the list. */
static void retire(Flights *own, size_t place, uint32_t mask) {
  Copy *copy = own->copies.items[place];
  for (int writes = 0; writes < 2; writes++) {
    Side *side = &copy->sides[writes];
    Copy **owners = own->owners[writes];
    VEC_EACH (piece, side->pieces) {
      if (side->use || !copy->owned_words || !((side->mask & mask) >> piece->lane & 1)) continue;
      EACH_WORD(word, piece)
      if (owners[word] == copy) owners[word] = NULL, copy->owned_words--;
    }
    side->mask &= ~mask;
  }
  if (copy->actor.mask &= ~mask) return;
  own->done_sides -= (size_t)copy->sides[false].aware.is_done + copy->sides[true].aware.is_done;
  VEC_PUSH(own->spares, copy);
  memmove(own->copies.items + place, own->copies.items + place + 1,
          (--own->copies.count - place) * sizeof(Copy *));
}

/* The next block may get the shared memory that such a copy has yet to read. */
static void report_abandoned(Flights *own, const Copy *copy) {
  const Side *source = &copy->sides[false];
  if (copy->wait != WAIT_BULK_GROUP || !source->mask || source->use || source->aware.is_done)
    return;
  Finding finding = {
      .cause = CAUSE_INVALID,
      .is_warning = true,
      .first = tally_party(own->tally.launch, &copy->actor, first_lane(source->mask)),
      .text =
          "started a bulk copy from shared memory, and its block ended with no "
          "cp.async.bulk.wait_group for it"};
  tally_add(&own->tally, &finding, copy->actor.warp, source->mask);
}

static void finish_block(void *state) {
  Flights *own = state;
  VEC_EACH (copy, own->copies)
    if (*own->tally.launch->state == RUN_GOING) report_abandoned(own, *copy);
  while (own->copies.count) retire(own, own->copies.count - 1, ALL_LANES);
  VEC_PUSH(own->spares, own->next);
  ready_next(own);
  tally_finish(&own->tally);
}

static void restart_block(void *state, uint64_t block) {
  (void)block;
  Flights *own = state;
  own->tally = (Tally){.launch = own->tally.launch};
}

static void free_block(void *state) {
  Flights *own = state;
  VEC_PUSH(own->spares, own->next);
  VEC_EACH (copy, own->spares) {
    for (int side = 0; side < 2; side++) free((*copy)->sides[side].pieces.items);
    free(*copy);
  }
  void *blocks[] = {own->copies.items, own->spares.items, own->owners[0], own->owners[1], own};
  for (size_t i = 0; i < COUNT_OF(blocks); i++) free(blocks[i]);
}

/* Who knows */

static void follow(Flights *keeper, const Sync *sync, int rank) {
  for (size_t i = keeper->done_sides ? keeper->copies.count : 0; i--;) {
    Copy *copy = keeper->copies.items[i];
    bool is_over = true;
    for (Side *side = copy->sides; side < copy->sides + 2; side++) {
      awareness_follow(&side->aware, sync, rank);
      is_over &= (side->aware.is_done && side->aware.is_common) || !side->mask;
    }
    const bool is_replaced =
        copy->sides[true].aware.is_done && !copy->owned_words && !copy->sides[true].use;
    if (is_over || is_replaced) retire(keeper, i, ALL_LANES);
  }
}

static void watch_sync(void *state, const Sync *sync) {
  const Peers *peers = &((Flights *)state)->peers;
  for (unsigned rank = 0; rank < peers->count; rank++)
    follow(peers->states[rank], sync, peers_stranger(peers, rank));
}

static void start(Flights *own, const Flight *flight) {
  Copy *copy = own->next;
  copy->actor = flight->actor, copy->number = flight->number, copy->wait = flight->wait;
  copy->actor.trail = NULL;
  for (int writes = 0; writes < 2; writes++) {
    Side *side = &copy->sides[writes];
    VEC_EACH (piece, side->pieces) {
      if (side->use) break;
      EACH_WORD(word, piece) {
        Copy **owner = &own->owners[writes][word];
        if (*owner) (*owner)->owned_words--;
        *owner = copy;
      }
      copy->owned_words += piece->bytes / WORD_BYTES;
    }
  }
  VEC_PUSH(own->copies, copy);
  for (size_t i = 0; own->done_sides > MAX_HALF_DONE && i < own->copies.count; i++)
    if (own->copies.items[i]->sides[false].aware.is_done) retire(own, i, ALL_LANES);
  ready_next(own);
}

static void finish_side(Flights *own, Side *side, const Flight *flight) {
  own->done_sides += !side->aware.is_done;
  awareness_add(&side->aware, flight);
}

/* Once a cp.async lands in its own thread's wait, its write is like any other. */
static void advance(Flights *own, const Flight *flight) {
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

static void watch_flight(void *state, const Flight *flight) {
  Flights *own = state;
  if (flight->wait == WAIT_WARPGROUP) return;
  for (unsigned rank = 0; rank < own->peers.count; rank++) {
    Flights *keeper = own->peers.states[rank];
    if (flight->stage != FLIGHT_STARTS)
      advance(keeper, flight);
    else if (keeper->next->sides[false].mask || keeper->next->sides[true].mask)
      start(keeper, flight);
  }
}

/* Judging */

/* An access, and who is to judge it. */
typedef struct {
  Flights *own, *keeper;
  int stranger; /* the accessor's rank, if the memory is another block's */
  const Access *access;
} Case;

/* The finding stands at the access, which is what came too soon. */
static void report(const Case *c, const Copy *copy, bool writes, unsigned lane, uint64_t offset) {
  const WatchedLaunch *launch = c->own->tally.launch;
  const Side *side = &copy->sides[writes];
  const Access *access = c->access;
  VEC_EACH (piece, side->pieces) {
    if (offset - piece->offset >= piece->bytes || !(side->mask >> piece->lane & 1)) continue;
    Finding finding = {.cause = CAUSE_IN_FLIGHT,
                       .first = tally_accessor(launch, &access->actor, lane, access->site->kind),
                       .second = tally_accessor(launch, &copy->actor, piece->lane,
                                                writes ? ACCESS_WRITE : ACCESS_READ),
                       .race = {.has_copy = true, .wait = copy->wait}};
    finding.race.apart = access->actor.block != copy->actor.block
                             ? APART_IN_GRID
                             : access->actor.warp != copy->actor.warp;
    return tally_add_access(&c->own->tally, &finding, access, lane, offset);
  }
}

static uint32_t lanes_at_risk(const Case *c, const Side *side) {
  const Access *access = c->access;
  if (side->is_atomic && access->site->kind == ACCESS_ATOMIC) return 0;
  return awareness_lacking(&side->aware, &access->actor, c->stranger);
}

/* A pipeline of bulk copies has few under way, and a wide access is sooner held against each of those. */
static bool is_clear_of_all(const Case *c, bool writes) {
  const Access *access = c->access;
  if (access->bytes < WIDE_BYTES || c->keeper->copies.count > FEW_COPIES) return false;
  uint64_t start = UINT64_MAX, last = 0;
  EACH_LANE (lane, access->actor.mask)
    start = MIN(start, access_offset(access, lane)), last = MAX(last, access_offset(access, lane));
  VEC_EACH (copy, c->keeper->copies) {
    const Side *side = &(*copy)->sides[writes];
    if (side->mask && !side->use && side->start < last + access->bytes && start < side->end &&
        lanes_at_risk(c, side))
      return false;
  }
  return true;
}

static void check_shared(const Case *c, bool writes) {
  if (is_clear_of_all(c, writes)) return;
  const Access *access = c->access;
  const Actor *actor = &access->actor;
  const unsigned bytes = access->bytes - access->site->spare_bytes;
  Copy *const *owners = c->keeper->owners[writes];
  const Copy *harmless = NULL;
  EACH_LANE (lane, actor->mask) {
    const uint64_t start = access_offset(access, lane);
    for (unsigned at = 0; at < bytes; at += WORD_BYTES) {
      const Copy *copy = owners[(start + at) / WORD_BYTES];
      if (!copy || copy == harmless) continue;
      const uint32_t at_risk = lanes_at_risk(c, &copy->sides[writes]);
      if (!at_risk) harmless = copy;
      if (!(at_risk >> lane & 1) || !(access->site->used_bytes >> at % MAX_ACCESS_BYTES & 15))
        continue;
      /* Threads whose indices are clamped copy the same bytes. If they differ, races.c says so. */
      const bool may_be_twin = access->site->is_copy && writes && copy->wait != WAIT_BULK_GROUP &&
                               copy->actor.place == actor->place &&
                               (copy->actor.block != actor->block ||
                                copy->actor.warp != actor->warp || !(copy->actor.mask >> lane & 1));
      if (!may_be_twin) report(c, copy, writes, lane, start + at);
      break;
    }
  }
}

static void check_global(const Case *c, const Copy *copy, bool writes) {
  const Access *access = c->access;
  const Side *side = &copy->sides[writes];
  if (!side->mask || side->use != access->array->use) return;
  EACH_LANE (lane, lanes_at_risk(c, side)) {
    const uint64_t start = access_offset(access, lane), end = start + access->bytes;
    if (start >= side->end || end <= side->start) continue;
    VEC_EACH (piece, side->pieces)
      if (piece->offset < end && start < piece->offset + piece->bytes)
        report(c, copy, writes, lane, MAX(piece->offset, start));
  }
}

/* Where a cp.async's lanes read different arrays, the first stands for it. */
static void note_side(Flights *keeper, const Access *access) {
  Side *side = &keeper->next->sides[access->site->kind != ACCESS_READ];
  if (side->mask && side->use != access->array->use) return;
  if (!side->mask) side->start = UINT64_MAX, side->end = 0;
  side->use = access->array->use, side->mask |= access->actor.mask;
  side->is_atomic = access->site->kind == ACCESS_ATOMIC;
  EACH_LANE (lane, access->actor.mask) {
    const Piece piece = {access_offset(access, lane), access->bytes, lane};
    VEC_PUSH(side->pieces, piece);
    side->start = MIN(side->start, piece.offset),
    side->end = MAX(side->end, piece.offset + piece.bytes);
  }
}

/* A load that may go unused is announced again later, when a copy may have started since. */
static void watch_access(void *state, const Access *access) {
  Flights *own = state;
  const Site *site = access->site;
  if (site->is_speculative || site->is_echo || site->is_landing) return;
  const unsigned rank = peers_owner(&own->peers, access);
  const Case c = {own, own->peers.states[rank], peers_stranger(&own->peers, rank), access};
  if (site->is_copy) note_side(c.keeper, access);
  if (!c.keeper->copies.count) return;
  for (int writes = site->kind == ACCESS_READ; writes < 2; writes++) {
    if (!access->array->use && (writes || own->tally.launch->has_bulk_copies))
      check_shared(&c, writes);
    for (size_t i = 0; access->array->use && i < own->copies.count; i++)
      check_global(&c, own->copies.items[i], writes);
  }
}

const Watcher checker_flights = {.applies = applies,
                                 .start_block = start_block,
                                 .join = join,
                                 .finish_block = finish_block,
                                 .restart_block = restart_block,
                                 .free_block = free_block,
                                 .access = watch_access,
                                 .sync = watch_sync,
                                 .flight = watch_flight,
                                 .follows_order = true,
                                 .takes_runs = true,
                                 .follows_children = true,
                                 .skips_read_only = true};
