/* Finds a lock that is taken with no fence after it, or with one for the block alone, when another
 * thread touches the same word under that lock.
 *
 * races.c sees this only if the careless thread comes second, and then not in volatile accesses. */
#include "check/tally.h"

typedef enum { FENCED_FOR_NONE, FENCED_FOR_BLOCK, FENCED_FOR_DEVICE } Fenced;

typedef struct {
  uint64_t lock; /* its address; 0 if the thread holds none */
  PlaceId place; /* where it was taken */
  Fenced fenced;
} Holding;

typedef struct {
  Holding holding;
  Actor actor; /* of one lane */
  AccessKind kind;
} Use;

/* The uses of a word that are worth keeping, by whether they write and by how they were fenced. */
typedef struct {
  Use uses[2][FENCED_FOR_DEVICE + 1];
} Guarded;

typedef struct {
  Map numbers;
  VEC(Guarded) words;
} Words;

typedef struct {
  WatchedLaunch *launch;
  pthread_mutex_t lock;
  Words words; /* of global memory */
} Locks;

typedef struct {
  Locks *locks;
  Tally tally;
  Words words;                 /* of shared memory */
  uint32_t holders[MAX_WARPS]; /* their lanes */
  Holding holdings[];
} BlockLocks;

/* Further words are not followed. */
enum { MAX_WORDS = 1 << 16 };

static bool applies(const WatchedLaunch *launch) { return launch->has_locks; }

static void free_words(Words *words) {
  map_free(&words->numbers);
  free(words->words.items);
}

static void *start(WatchedLaunch *launch) {
  Locks *locks = mem_alloc(1, sizeof *locks);
  *locks = (Locks){launch, PTHREAD_MUTEX_INITIALIZER, {{0}, {0}}};
  return locks;
}

static void finish(void *state, bool is_complete) {
  (void)is_complete;
  free_words(&((Locks *)state)->words);
  free(state);
}

static void *start_block(void *state, uint64_t block) {
  (void)block;
  Locks *locks = state;
  const uint32_t threads = shape_threads(&locks->launch->request->shape);
  BlockLocks *own = mem_alloc(1, sizeof *own + threads * sizeof(Holding));
  own->locks = locks;
  own->tally.launch = locks->launch;
  return own;
}

static void finish_block(void *state) {
  BlockLocks *own = state;
  tally_finish(&own->tally);
  free_words(&own->words);
  free(own);
}

/* Whether a fence for a cluster reaches far enough is left to races.c. */
static Fenced fenced_by(bool is_of_block) {
  return is_of_block ? FENCED_FOR_BLOCK : FENCED_FOR_DEVICE;
}

static void watch_sync(void *state, const Sync *sync) {
  BlockLocks *own = state;
  const uint32_t warp = sync->actor.warp;
  if (sync->kind != SYNC_FENCE || !sync->acquires) return;
  EACH_LANE (lane, sync->actor.mask & own->holders[warp]) {
    Holding *holding = &own->holdings[warp * WARP_LANES + lane];
    holding->fenced = MAX(holding->fenced, fenced_by(sync->scope == SCOPE_BLOCK));
  }
}

/* Of the lanes that find a lock free, the first gets it. */
static void take(BlockLocks *own, const Access *access) {
  const Site *site = access->site;
  uint32_t takers = 0;
  EACH_LANE (lane, access->actor.mask) {
    bool is_free = true;
    for (unsigned at = 0; at < access->bytes; at++)
      is_free &=
          !__atomic_load_n(access->data + access_offset(access, lane) + at, __ATOMIC_RELAXED);
    EACH_LANE (taker, takers) is_free &= access->steps[taker] != access->steps[lane];
    if (!is_free) continue;
    takers |= 1u << lane;
    own->holdings[access->actor.warp * WARP_LANES + lane] =
        (Holding){access_place(access, lane), access->actor.place,
                  site->acquires ? fenced_by(site->strength == STRENGTH_BLOCK) : FENCED_FOR_NONE};
  }
  own->holders[access->actor.warp] |= takers;
}

static bool is_careless(const Use *use, const Use *other) {
  return use->holding.fenced <
         (use->actor.block == other->actor.block ? FENCED_FOR_BLOCK : FENCED_FOR_DEVICE);
}

static Party party_of(const WatchedLaunch *launch, const Use *use) {
  return tally_accessor(launch, &use->actor, first_lane(use->actor.mask), use->kind);
}

static void compare(BlockLocks *own, const Access *access, const Use *new, const Use *old) {
  const WatchedLaunch *launch = own->tally.launch;
  const bool is_same_thread = new->actor.block == old->actor.block &&new->actor.warp ==
                              old->actor.warp &&new->actor.mask == old->actor.mask;
  if (old->holding.lock != new->holding.lock || is_same_thread) return;
  const Use *careless = is_careless(new, old) ? new : is_careless(old, new) ? old : NULL;
  if (!careless) return;
  Finding finding = {
      .cause = CAUSE_LOOSE_LOCK,
      .is_warning = !launch->options->is_strict,
      .first = party_of(launch, careless),
      .second = party_of(launch, careless == new ? old : new),
      .via = launch->lines[launch->places[careless->holding.place].line],
      .race.apart = new->actor.block != old->actor.block ? APART_IN_GRID : APART_IN_BLOCK};
  const unsigned lane = first_lane(new->actor.mask);
  tally_add_access(&own->tally, &finding, access, lane, access_offset(access, lane));
}

static void use_word(BlockLocks *own, Words *words, const Access *access, unsigned lane) {
  Use use = {own->holdings[access->actor.warp * WARP_LANES + lane], access->actor,
             access->site->kind};
  use.actor.mask = 1u << lane, use.actor.trail = NULL;
  int number = map_get(&words->numbers, (Span){0}, access_place(access, lane));
  if (number < 0 && words->words.count == MAX_WORDS) return;
  if (number < 0) {
    map_set(&words->numbers, (Span){0}, access_place(access, lane),
            number = (int)words->words.count);
    VEC_PUSH(words->words, (Guarded){0});
  }
  Guarded *word = &words->words.items[number];
  for (int writes = use.kind == ACCESS_READ; writes < 2; writes++)
    for (Fenced fenced = 0; fenced <= FENCED_FOR_DEVICE; fenced++)
      compare(own, access, &use, &word->uses[writes][fenced]);
  word->uses[use.kind != ACCESS_READ][use.holding.fenced] = use;
}

static void watch_access(void *state, const Access *access) {
  BlockLocks *own = state;
  const Site *site = access->site;
  const uint32_t warp = access->actor.warp;
  if (site->takes_lock) return take(own, access);
  EACH_LANE (lane, site->is_speculative ? 0 : access->actor.mask & own->holders[warp]) {
    if (access_place(access, lane) == own->holdings[warp * WARP_LANES + lane].lock) {
      if (site->kind != ACCESS_READ) own->holders[warp] &= ~(1u << lane);
    } else if (site->strength <= STRENGTH_VOLATILE && !access->array->use) {
      use_word(own, &own->words, access, lane);
    } else if (site->strength <= STRENGTH_VOLATILE) {
      pthread_mutex_lock(&own->locks->lock);
      use_word(own, &own->locks->words, access, lane);
      pthread_mutex_unlock(&own->locks->lock);
    }
  }
}

const Watcher checker_locks = {.applies = applies,
                               .start = start,
                               .finish = finish,
                               .start_block = start_block,
                               .finish_block = finish_block,
                               .access = watch_access,
                               .sync = watch_sync,
                               .follows_children = true,
                               .skips_read_only = true};
