/* Finds two accesses to one byte, by different threads, with a write among them and no order.
 *
 * This file follows the launch and its blocks, and owns the shadows. order.c knows what happens
 * before what, cells.c judges each access, and phase.c spares it most of those to shared memory. */
#include <string.h>

#include "check/cells.h"
#include "check/phase.h"
#include "check/visits.h"

enum { PIECE_BYTES = 16 };
/* Anything else has touched the piece; and wrote it last. */
enum { WAS_USED = 1, IS_STORED = 2 };

typedef struct {
  WatchedLaunch *launch;
  Mailboxes mailboxes;
  VEC(PlanePool *) pools; /* global memory's planes outlive the workers that made them */
  _Atomic size_t taken_bytes;
} Races;

typedef struct {
  Checker checker;
  Races *races;
  Phase phase;
  bool is_exact; /* until the next barrier, shared memory's accesses are not held back */
  Chunk *shared;
  bool is_shared_used;
  Peers peers;
  BlockOrder *orders[MAX_CLUSTER_BLOCKS];
  Visits visits;
  uint8_t *pieces; /* of shared memory, in a kernel that has both bulk copies and wgmma */
} BlockRaces;

static size_t chunk_count(size_t bytes) { return (bytes >> CHUNK_SHIFT) + 1; }
static bool is_mapped(const RegionUse *use) { return use_room(use) > 1 << 16; }

static void free_shadow(const RegionUse *use, Chunk *chunks) {
  if (is_mapped(use))
    mem_unmap(chunks, chunk_count(use_room(use)) * sizeof *chunks);
  else
    free(chunks);
}

/* NULL when the host has no room. */
static Chunk *shadow_of(WatchedLaunch *launch, RegionUse *use) {
  void *known = use->shadow;
  if (known) return known;
  const size_t count = chunk_count(use_room(use));
  Chunk *chunks =
      is_mapped(use) ? mem_map(count * sizeof *chunks) : mem_alloc(count, sizeof *chunks);
  if (!chunks) launch->is_starved = true;
  if (atomic_compare_exchange_strong(&use->shadow, &known, chunks)) return chunks;
  free_shadow(use, chunks);
  return known;
}

static void *start(WatchedLaunch *launch) {
  Races *races = mem_alloc(1, sizeof *races);
  races->launch = launch;
  return races;
}

static void finish(void *state, bool is_complete) {
  (void)is_complete;
  Races *races = state;
  for (RegionUse *use = races->launch->uses; use; use = use->next) free_shadow(use, use->shadow);
  VEC_EACH (pool, races->pools) {
    arena_free(&(*pool)->arena);
    free(*pool);
  }
  mailboxes_free(&races->mailboxes);
  free(races->pools.items);
  free(races);
}

static void restart_block(void *state, uint64_t block) {
  BlockRaces *own = state;
  Checker *checker = &own->checker;
  checker->first_who = block * shape_threads(&checker->launch->request->shape);
  checker->signal = 0;
  if (own->pieces) memset(own->pieces, 0, own->phase.shared_bytes / PIECE_BYTES + 1);
  checker->tally = (Tally){.launch = checker->launch};
  order_start(&checker->order, block, checker->launch, &own->races->mailboxes);
}

static void *start_block(void *state, uint64_t block) {
  Races *races = state;
  WatchedLaunch *launch = races->launch;
  BlockRaces *own = mem_alloc(1, sizeof *own);
  own->races = races;
  own->phase.shared_bytes = launch->shared_bytes;
  own->checker.launch = launch;
  if (launch->has_wgmma && launch->has_bulk_copies)
    own->pieces = mem_alloc(launch->shared_bytes / PIECE_BYTES + 1, 1);
  own->checker.who_bits = cells_who_bits(&launch->request->shape);
  pthread_mutex_lock(&launch->lock);
  VEC_PUSH(races->pools, own->checker.pool = mem_alloc(1, sizeof(PlanePool)));
  pthread_mutex_unlock(&launch->lock);
  restart_block(own, block);
  return own;
}

/* Other blocks may reach its shared memory at any time, so that is then checked as global memory is. */
static void join(void *state, const Peers *peers) {
  BlockRaces *own = state;
  BlockOrder *order = &own->checker.order;
  own->peers = *peers;
  for (unsigned rank = 0; rank < peers->count; rank++)
    own->orders[rank] = &((BlockRaces *)peers->states[rank])->checker.order;
  order->peers = own->orders, order->rank = peers->rank;
  own->is_exact = order->has_peers = own->checker.launch->has_peers;
}

/* A barrier orders everything in shared memory, so it leaves nothing there worth remembering. */
static void forget_shared(BlockRaces *own) {
  for (size_t i = 0; own->is_shared_used && i < chunk_count(own->phase.shared_bytes); i++)
    shadow_clear(own->checker.pool, &own->shared[i]);
  phase_forget(&own->phase);
  own->is_exact = own->is_shared_used = false;
}

static void finish_block(void *state) {
  BlockRaces *own = state;
  Checker *checker = &own->checker;
  if (checker->order.has_peers) visits_finish(&own->visits, &checker->order, &checker->tally);
  forget_shared(own);
  const size_t taken = checker->pool->taken_bytes;
  if (taken &&
      atomic_fetch_add(&own->races->taken_bytes, taken) + taken > checker->launch->spare_bytes)
    checker->launch->is_starved = true;
  checker->pool->taken_bytes = 0;
  tally_finish(&checker->tally);
  order_free(&checker->order);
}

static void free_block(void *state) {
  BlockRaces *own = state;
  phase_free(&own->phase);
  free(own->shared);
  free(own->pieces);
  free(own);
}

static void record_shared(void *state, const Access *access) {
  BlockRaces *own = state;
  BlockRaces *host = own->checker.order.has_peers ? own->peers.states[access->array->rank] : own;
  if (!host->shared) host->shared = mem_alloc(chunk_count(own->phase.shared_bytes), sizeof(Chunk));
  host->is_shared_used = true;
  if (host != own)
    visits_note(&own->visits, &host->visits, &own->checker.order, &own->checker.tally, access);
  cells_record(&own->checker, host->shared, access);
}

/* Before the order changes in a way that the phase could not put back. */
static void catch_up(BlockRaces *own) {
  phase_replay(&own->phase, &own->checker.order, record_shared, own);
  own->is_exact |= own->is_shared_used;
}

static void sync(void *state, const Sync *event) {
  BlockRaces *own = state;
  BlockOrder *order = &own->checker.order;
  if (event->kind == SYNC_SHUFFLE) return order_sync(order, event);
  if (event->kind == SYNC_PROXY || event->kind == SYNC_LAUNCH) return;
  if (order->has_peers) return visits_sync(&own->visits, event), order_sync(order, event);
  const bool is_plain = event->kind != SYNC_FENCE && event->actor.mask == ALL_LANES &&
                        !order->each && !event->is_of_cluster;
  if (event->kind == SYNC_BLOCK)
    forget_shared(own);
  else if (!is_plain)
    catch_up(own);
  order_sync(order, event);
  if (is_plain && event->kind == SYNC_DEPART) phase_hear(&own->phase, order, event->actor.warp);
}

static void record(BlockRaces *own, const Access *access) {
  BlockOrder *order = &own->checker.order;
  const bool may_order = access->site->strength && order_may_change(order, access);
  RegionUse *use = access->array->use;
  if (!use && !may_order && !own->is_exact && phase_hold(&own->phase, access, order)) return;
  if (!use || may_order) catch_up(own);
  if (may_order) order_acquire(order, access);
  if (use) {
    Chunk *chunks = shadow_of(own->checker.launch, use);
    if (chunks) cells_record(&own->checker, chunks, access);
  } else {
    own->is_exact = true;
    record_shared(own, access);
  }
  if (may_order) order_release(order, access);
}

/* A strict reading counts a load where it stands, used or not, and a first guess as a plain read. */
static void record_strictly(BlockRaces *own, const Access *access) {
  static const Site PLAIN_READ = {.kind = ACCESS_READ, .used_bytes = UINT32_MAX};
  const Site *site = access->site;
  if (site->is_guess) {
    Access plain = *access;
    plain.site = &PLAIN_READ;
    record(own, &plain);
  } else if (!(site->is_echo && site->is_for_order && !site->is_copy)) {
    record(own, access);
  }
}

/* What only bulk copies write and only wgmma reads is left to flights.c and tiles.c, which follow it whole. */
static bool is_left_to_tiles(const BlockRaces *own, const Access *access) {
  const Site *site = access->site;
  const BlockRaces *host =
      own->checker.order.has_peers ? own->peers.states[access->array->rank] : own;
  const bool is_brought = site->is_bulk && site->kind == ACCESS_WRITE;
  unsigned found = 0;
  EACH_LANE (lane, access->actor.mask) {
    uint8_t *piece = &host->pieces[access_offset(access, lane) / PIECE_BYTES];
    for (const uint8_t *last = piece + (access->bytes - 1) / PIECE_BYTES; piece <= last; piece++) {
      found |= *piece;
      if (is_brought)
        *piece &= ~IS_STORED;
      else if (!site->is_tile)
        *piece |= site->kind == ACCESS_READ ? WAS_USED : WAS_USED | IS_STORED;
    }
  }
  return site->is_tile ? !(found & IS_STORED) : is_brought && !found;
}

static void watch_access(void *state, const Access *access) {
  BlockRaces *own = state;
  if (access->site->is_speculative) return;
  if (own->pieces && !access->array->use && is_left_to_tiles(own, access)) return;
  if (own->checker.order.is_strict)
    record_strictly(own, access);
  else if (!access->site->is_put_off)
    record(own, access);
}

static void renew(void *state, RegionUse *use) {
  const BlockRaces *own = state;
  Chunk *chunks = use->shadow;
  for (size_t i = 0; chunks && i < chunk_count(use_room(use)); i++)
    cells_forget(&own->checker, &chunks[i]);
}

const Watcher checker_races = {.start = start,
                               .finish = finish,
                               .start_block = start_block,
                               .finish_block = finish_block,
                               .restart_block = restart_block,
                               .free_block = free_block,
                               .access = watch_access,
                               .sync = sync,
                               .renew = renew,
                               .join = join,
                               .takes_runs = true,
                               .follows_children = true,
                               .follows_order = true,
                               .may_want_order = true,
                               .skips_read_only = true};
