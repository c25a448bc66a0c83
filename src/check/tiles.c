/* Finds a write to what a wgmma may still be reading: until a wait covers its group, and the writer has
 * heard of that. */
#include <string.h>

#include "check/awareness.h"

enum { PIECE_BYTES = 16, WORD_BITS = 64 };
/* Older groups are forgotten. */
enum { MAX_GROUPS = 48 };

/* The wgmmas that a warpgroup commits together. */
typedef struct {
  uint64_t number;
  Actor actor;       /* of the first */
  size_t start, end; /* the words of `pieces` that have any bits */
  Awareness of_start, aware;
  uint64_t pieces[]; /* a bit for each of shared memory's */
} Group;

typedef struct {
  Tally tally;
  Peers peers;
  Group *groups[MAX_GROUPS], *reader; /* oldest first, and then spares; the one that is starting */
  size_t count;
} Tiles;

static bool applies(const WatchedLaunch *launch) { return launch->has_wgmma; }

static void *start_block(void *launch, uint64_t block) {
  (void)block;
  Tiles *own = mem_alloc(1, sizeof *own);
  own->tally.launch = launch;
  own->peers = (Peers){.count = 1, .states = {own}};
  return own;
}

static void join(void *state, const Peers *peers) {
  Tiles *own = state;
  if (own->tally.launch->has_peers) own->peers = *peers;
}

static void finish_block(void *state) {
  Tiles *own = state;
  tally_finish(&own->tally);
  for (int i = 0; i < MAX_GROUPS; i++) free(own->groups[i]);
  free(own);
}

static void retire(Tiles *own, size_t place) {
  Group *group = own->groups[place];
  if (group->end)
    memset(group->pieces + group->start, 0, (group->end - group->start) * sizeof(uint64_t));
  memmove(own->groups + place, own->groups + place + 1, (--own->count - place) * sizeof(Group *));
  own->groups[own->count] = group;
}

static Group *add_group(Tiles *own, const Flight *flight) {
  if (own->count == MAX_GROUPS) retire(own, 0);
  Group **group = &own->groups[own->count++];
  const size_t words = own->tally.launch->shared_bytes / PIECE_BYTES / WORD_BITS + 1;
  if (!*group) *group = mem_alloc(1, sizeof **group + words * sizeof(uint64_t));
  **group = (Group){flight->number, flight->actor, .start = SIZE_MAX};
  (*group)->actor.trail = NULL;
  return *group;
}

static void watch_flight(void *state, const Flight *flight) {
  Tiles *own = state;
  if (flight->wait != WAIT_WARPGROUP) return;
  Group *group = NULL;
  for (size_t i = own->count; !group && i--;)
    if (own->groups[i]->number == flight->number) group = own->groups[i];
  if (flight->stage == FLIGHT_STARTS) own->reader = group = group ? group : add_group(own, flight);
  if (group)
    awareness_add(flight->stage == FLIGHT_STARTS ? &group->of_start : &group->aware, flight);
}

static void watch_sync(void *state, const Sync *sync) {
  const Peers *peers = &((Tiles *)state)->peers;
  for (unsigned rank = 0; rank < peers->count; rank++) {
    Tiles *keeper = peers->states[rank];
    for (size_t i = keeper->count; i--;) {
      Awareness *aware = &keeper->groups[i]->aware;
      awareness_follow(aware, sync, peers_stranger(peers, rank));
      awareness_follow(&keeper->groups[i]->of_start, sync, peers_stranger(peers, rank));
      if (aware->is_done && aware->is_common) retire(keeper, i);
    }
  }
}

static void note_read(Group *group, const Access *access) {
  size_t start = group->start, end = group->end;
  EACH_LANE (lane, access->actor.mask) {
    const size_t piece = access_offset(access, lane) / PIECE_BYTES, word = piece / WORD_BITS;
    group->pieces[word] |= (uint64_t)1 << piece % WORD_BITS;
    start = MIN(start, word), end = MAX(end, word + 1);
  }
  group->start = start, group->end = end;
}

/* A writer that nothing has told of the start lacks a barrier, whether or not a wait is missing too. */
static void check_write(Tiles *own, const Group *group, const Access *access, int stranger) {
  const WatchedLaunch *launch = own->tally.launch;
  const uint32_t unordered = awareness_lacking(&group->of_start, &access->actor, stranger);
  EACH_LANE (lane, awareness_lacking(&group->aware, &access->actor, stranger)) {
    const uint64_t start = access_offset(access, lane);
    for (uint64_t piece = start / PIECE_BYTES; piece * PIECE_BYTES < start + access->bytes;
         piece++) {
      if (!(group->pieces[piece / WORD_BITS] >> piece % WORD_BITS & 1)) continue;
      Finding finding = {.cause = unordered >> lane & 1 ? CAUSE_RACE : CAUSE_IN_FLIGHT,
                         .first = tally_accessor(launch, &access->actor, lane, access->site->kind),
                         .second = tally_accessor(launch, &group->actor, 0, ACCESS_READ),
                         .race = {.apart = APART_IN_BLOCK,
                                  .has_copy = access->site->is_copy,
                                  .has_tile = true,
                                  .wait = WAIT_WARPGROUP}};
      tally_add_access(&own->tally, &finding, access, lane, MAX(piece * PIECE_BYTES, start));
      break;
    }
  }
}

static void watch_access(void *state, const Access *access) {
  Tiles *own = state;
  const Site *site = access->site;
  if (site->is_tile) return note_read(own->reader, access);
  if (access->array->use || site->kind == ACCESS_READ || site->is_landing) return;
  const unsigned rank = peers_owner(&own->peers, access);
  const Tiles *keeper = own->peers.states[rank];
  for (size_t i = 0; i < keeper->count; i++)
    check_write(own, keeper->groups[i], access, peers_stranger(&own->peers, rank));
}

const Watcher checker_tiles = {.applies = applies,
                               .start_block = start_block,
                               .join = join,
                               .finish_block = finish_block,
                               .access = watch_access,
                               .sync = watch_sync,
                               .flight = watch_flight,
                               .follows_order = true,
                               .takes_runs = true,
                               .follows_children = true,
                               .skips_read_only = true};
