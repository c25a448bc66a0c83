/* Finds a bulk copy that reads shared memory which plain stores have written, with no proxy fence
 * between. The copy goes through another path to memory, and may not see them.
 *
 * The fence may be the writer's, or that of a thread that has synchronised since the write. */
#include "check/tally.h"

enum { WORD_BYTES = 4 };

/* Times count a block's synchronisations, from 1. */
typedef struct {
  uint32_t time; /* 0 if a bulk copy wrote the word, or nothing did */
  uint16_t thread;
  PlaceId place;
} Store;

typedef struct {
  Tally tally;
  uint32_t now, all_fenced; /* the latter is the time before which every store is covered */
  uint32_t fenced[MAX_BLOCK_THREADS], warp_met[MAX_WARPS], met[MAX_WARPS], warp_fenced[MAX_WARPS];
  Store stores[];
} Proxies;

static bool applies(const WatchedLaunch *launch) { return launch->has_bulk_copies; }

static void *start_block(void *state, uint64_t block) {
  (void)block;
  WatchedLaunch *launch = state;
  Proxies *own =
      mem_alloc(1, sizeof *own + (launch->shared_bytes / WORD_BYTES + 1) * sizeof(Store));
  own->tally.launch = launch;
  own->now = 1;
  return own;
}

static void finish_block(void *state) {
  Proxies *own = state;
  tally_finish(&own->tally);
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
  if (sync->kind != SYNC_PROXY) return;
  EACH_LANE (lane, sync->actor.mask) own->fenced[warp * WARP_LANES + lane] = own->now;
  own->warp_fenced[warp] = own->warp_met[warp];
  own->all_fenced = MAX(own->all_fenced, own->met[warp]);
}

static bool is_unfenced(const Proxies *own, Store store) {
  return store.time && store.time >= own->all_fenced && store.time >= own->fenced[store.thread] &&
         store.time >= own->warp_fenced[store.thread / WARP_LANES];
}

static void report(Proxies *own, const Access *access, unsigned lane, uint64_t word) {
  const Store store = own->stores[word];
  const Actor writer = {access->actor.block, store.thread / WARP_LANES, .place = store.place};
  const WatchedLaunch *launch = own->tally.launch;
  Finding finding = {
      .cause = CAUSE_PROXY,
      .first = tally_accessor(launch, &writer, store.thread % WARP_LANES, ACCESS_WRITE),
      .second = tally_accessor(launch, &access->actor, lane, ACCESS_READ),
      .race.has_copy = true};
  Access stored = *access;
  stored.actor = writer;
  stored.bytes = WORD_BYTES;
  tally_add_access(&own->tally, &finding, &stored, store.thread % WARP_LANES, word * WORD_BYTES);
}

static void watch_access(void *state, const Access *access) {
  Proxies *own = state;
  const Site *site = access->site;
  const bool is_bulk = site->is_copy && !site->is_landing;
  if (access->array->use || (site->kind == ACCESS_READ && !is_bulk)) return;
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t start = access_offset(access, lane);
    for (uint64_t word = start / WORD_BYTES; word * WORD_BYTES < start + access->bytes; word++) {
      if (site->kind != ACCESS_READ)
        own->stores[word] =
            (Store){is_bulk ? 0 : own->now, (uint16_t)(access->actor.warp * WARP_LANES + lane),
                    access->actor.place};
      else if (is_unfenced(own, own->stores[word]))
        report(own, access, lane, word);
    }
  }
}

const Watcher checker_proxies = {.applies = applies,
                                 .start_block = start_block,
                                 .finish_block = finish_block,
                                 .access = watch_access,
                                 .sync = watch_sync,
                                 .skips_read_only = true};
