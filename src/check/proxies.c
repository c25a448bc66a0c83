/* Finds a bulk copy or a wgmma that reads what the block's plain stores have written, with no proxy fence between.
 * It goes through another path to memory, and may not see them.
 *
 * The fence may be the writer's, or that of a thread that has synchronised since the write. libcu++ makes
 * bulk loads with no fence, so one from global memory gets only a warning, and one over stores in shared
 * memory counts only in a strict reading. CUTLASS feeds wgmma from cp.async with none, which gets a warning too. */
#include "base/map.h"
#include "check/tally.h"

enum { WORD_BYTES = 4, MAX_GLOBAL_WORDS = 1 << 14 };

/* Times count a block's synchronisations, from 1. */
typedef struct {
  uint32_t time; /* 0 if a bulk copy wrote the word, or nothing did */
  uint16_t thread;
  PlaceId place;
} Store;

/* The times before which stores are covered: all, a warp's and a thread's. */
typedef struct {
  uint32_t all, warps[MAX_WARPS], threads[MAX_BLOCK_THREADS];
} Fences;

typedef struct {
  Tally tally;
  Peers peers;
  uint32_t stored_at;                           /* the time of the last store to shared memory */
  uint32_t unfenced_warps, unfenced[MAX_WARPS]; /* who has stored there since its own last fence */
  uint32_t now, warp_met[MAX_WARPS], met[MAX_WARPS];
  Fences fences[2]; /* for shared memory, and for global */
  Map global_numbers;
  VEC(Store) global_stores;
  Store stores[];
} Proxies;

static bool applies(const WatchedLaunch *launch) {
  return launch->has_bulk_copies || launch->has_wgmma;
}

static void *start_block(void *state, uint64_t block) {
  (void)block;
  WatchedLaunch *launch = state;
  Proxies *own =
      mem_alloc(1, sizeof *own + (launch->shared_bytes / WORD_BYTES + 1) * sizeof(Store));
  own->tally.launch = launch;
  own->peers = (Peers){.count = 1, .states = {own}};
  own->now = 1;
  return own;
}

static void join(void *state, const Peers *peers) {
  Proxies *own = state;
  if (own->tally.launch->has_peers) own->peers = *peers;
}

static void finish_block(void *state) {
  Proxies *own = state;
  tally_finish(&own->tally);
  map_free(&own->global_numbers);
  free(own->global_stores.items);
  free(own);
}

static void watch_sync(void *state, const Sync *sync) {
  Proxies *own = state;
  const uint32_t warp = sync->actor.warp;
  own->now++;
  for (int each = 0; sync->kind == SYNC_BLOCK && each < MAX_WARPS; each++)
    own->met[each] = own->now;
  if (sync->kind == SYNC_DEPART) own->met[warp] = own->now;
  if (sync->kind == SYNC_WARP) own->warp_met[warp] = own->now;
  for (int is_global = 0; sync->kind == SYNC_PROXY && is_global < 2; is_global++) {
    Fences *fences = &own->fences[is_global];
    if (sync->space == (is_global ? SPACE_SHARED : SPACE_GLOBAL)) continue;
    EACH_LANE (lane, sync->actor.mask) fences->threads[warp * WARP_LANES + lane] = own->now;
    if (!is_global && !(own->unfenced[warp] &= ~sync->actor.mask))
      own->unfenced_warps &= ~(1u << warp);
    fences->warps[warp] = own->warp_met[warp];
    fences->all = MAX(fences->all, own->met[warp]);
  }
}

static bool is_unfenced(const Fences *fences, Store store) {
  return store.time && store.time >= fences->all && store.time >= fences->threads[store.thread] &&
         store.time >= fences->warps[store.thread / WARP_LANES];
}

/* NULL for a word of global memory that is not followed. */
static Store *store_at(Proxies *own, const Access *access, uint64_t word, bool adds) {
  if (!access->array->use) return &own->stores[word];
  const uint64_t key = access->array->use->whole.address + word * WORD_BYTES;
  const int number = map_get(&own->global_numbers, (Span){0}, key);
  if (number >= 0) return &own->global_stores.items[number];
  if (!adds || own->global_stores.count == MAX_GLOBAL_WORDS) return NULL;
  map_set(&own->global_numbers, (Span){0}, key, (int)own->global_stores.count);
  VEC_PUSH(own->global_stores, (Store){0});
  return &VEC_LAST(own->global_stores);
}

static void report(Proxies *own, const Access *access, unsigned lane, uint64_t word, Store store) {
  const Actor writer = {access->actor.block, store.thread / WARP_LANES, .place = store.place};
  const WatchedLaunch *launch = own->tally.launch;
  Finding finding = {
      .cause = CAUSE_PROXY,
      .is_warning = (access->array->use ||
                     (access->site->is_tile && launch->places[store.place].role == ROLE_COPY)) &&
                    !launch->options->is_strict,
      .first = tally_accessor(launch, &writer, store.thread % WARP_LANES, ACCESS_WRITE),
      .second = tally_accessor(launch, &access->actor, lane, access->site->kind),
      .race = {.has_copy = !access->site->is_tile, .has_tile = access->site->is_tile}};
  Access stored = *access;
  stored.actor = writer;
  stored.bytes = WORD_BYTES;
  tally_add_access(&own->tally, &finding, &stored, store.thread % WARP_LANES, word * WORD_BYTES);
}

static void note_shared_store(Proxies *own, const Access *access) {
  Store store = {own->stored_at = own->now, 0, access->actor.place};
  const uint32_t first_thread = access->actor.warp * WARP_LANES, origin = (uint32_t)access->origin;
  const uint32_t more = (access->bytes - 1) / WORD_BYTES;
  const int32_t *steps = access->steps;
  own->unfenced[access->actor.warp] |= access->actor.mask;
  own->unfenced_warps |= 1u << access->actor.warp;
  EACH_LANE (lane, access->actor.mask) {
    Store *word = &own->stores[(origin + (uint32_t)steps[lane]) / WORD_BYTES];
    store.thread = (uint16_t)(first_thread + lane);
    for (const Store *last = word + more; word <= last; word++) *word = store;
  }
}

static void watch_access(void *state, const Access *access) {
  const Peers *peers = &((Proxies *)state)->peers;
  Proxies *own = peers->states[peers_owner(peers, access)];
  const Site *site = access->site;
  const bool is_bulk = site->is_bulk, writes = site->kind != ACCESS_READ,
             is_global = access->array->use;
  const bool is_judged =
      is_bulk && own == state && (!writes || own->tally.launch->options->is_strict);
  const Fences *fences = &own->fences[is_global];
  /* Another block's stores are not followed, nor what is done to an mbarrier. */
  if (!is_bulk && (own != state || (site->is_piece && site->kind == ACCESS_ATOMIC))) return;
  if (is_bulk && (is_global ? !own->global_stores.count
                            : !own->unfenced_warps || own->stored_at < fences->all))
    return;
  if (!is_bulk && !is_global) return writes ? note_shared_store(own, access) : (void)0;
  if (!is_bulk && !own->tally.launch->has_bulk_copies) return;
  EACH_LANE (lane, writes || is_bulk ? access->actor.mask : 0) {
    const uint64_t start = access_offset(access, lane);
    for (uint64_t word = start / WORD_BYTES; word * WORD_BYTES < start + access->bytes; word++) {
      Store *store = store_at(own, access, word, !is_bulk);
      if (store && is_judged && is_unfenced(fences, *store))
        report(own, access, lane, word, *store);
      if (store && writes)
        *store = (Store){is_bulk ? 0 : own->now, (uint16_t)(access->actor.warp * WARP_LANES + lane),
                         access->actor.place};
    }
  }
}

const Watcher checker_proxies = {.applies = applies,
                                 .start_block = start_block,
                                 .finish_block = finish_block,
                                 .access = watch_access,
                                 .sync = watch_sync,
                                 .join = join,
                                 .takes_runs = true,
                                 .follows_children = true,
                                 .skips_read_only = true};
