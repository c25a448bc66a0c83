/* Finds bytes that are written through one parameter and reached through another, where one of the two
 * is __restrict__. The compiler may then reorder the accesses, or reuse an old value. */
#include "check/tally.h"

enum { WORD_BITS = 64, MAX_TRACKS = 256 };

/* The bytes of a region that one line has read, or written, through one parameter. */
typedef struct {
  int param;
  bool writes;
  Actor actor;                 /* the first that did */
  _Atomic uint64_t least, end; /* of its offsets */
  _Atomic uint64_t *bytes;     /* a bit for each */
} Track;

typedef struct {
  WatchedLaunch *launch;
  _Atomic int count;
  Track tracks[MAX_TRACKS];
  bool has_rival[];
} Aliases;

typedef struct {
  Aliases *all;
  Tally tally;
} BlockAliases;

static bool are_rivals(const WatchedLaunch *launch, size_t i, size_t k) {
  const SimArray *a = &launch->arrays[i], *b = &launch->arrays[k];
  return i != k && a->use && a->use == b->use && !a->is_read_only &&
         (launch->request->arrays[i].is_restrict || launch->request->arrays[k].is_restrict) &&
         a->start_bytes < b->start_bytes + b->label.bytes &&
         b->start_bytes < a->start_bytes + a->label.bytes;
}

static bool has_rival(const WatchedLaunch *launch, size_t i) {
  for (size_t k = 0; k < launch->param_count; k++)
    if (are_rivals(launch, i, k)) return true;
  return false;
}

static bool applies(const WatchedLaunch *launch) {
  for (size_t i = 0; launch->request->arrays && i < launch->param_count; i++)
    if (launch->arrays[i].use && launch->request->arrays[i].is_restrict && has_rival(launch, i))
      return true;
  return false;
}

static void *start(WatchedLaunch *launch) {
  Aliases *all = mem_alloc(1, sizeof *all + launch->param_count);
  all->launch = launch;
  for (size_t i = 0; i < launch->param_count; i++) all->has_rival[i] = has_rival(launch, i);
  return all;
}

static size_t map_bytes(const WatchedLaunch *launch, int param) {
  return (launch->arrays[param].use->bytes / WORD_BITS + 2) * sizeof(uint64_t);
}

static void finish(void *state, bool is_complete) {
  (void)is_complete;
  Aliases *all = state;
  for (const Track *track = all->tracks; track < all->tracks + all->count; track++)
    mem_unmap((void *)track->bytes, map_bytes(all->launch, track->param));
  free(all);
}

static void *start_block(void *state, uint64_t block) {
  (void)block;
  BlockAliases *own = mem_alloc(1, sizeof *own);
  own->all = state;
  own->tally.launch = own->all->launch;
  return own;
}

static void finish_block(void *state) {
  tally_finish(&((BlockAliases *)state)->tally);
  free(state);
}

static Track *find_track(Aliases *all, const Access *access) {
  for (Track *track = all->tracks; track < all->tracks + all->count; track++)
    if (track->param == access->array->index && track->actor.place == access->actor.place &&
        track->writes == (access->site->kind != ACCESS_READ))
      return track;
  return NULL;
}

/* NULL when there is no room. */
static Track *track_of(Aliases *all, const Access *access) {
  Track *track = find_track(all, access);
  if (track || all->count == MAX_TRACKS) return track;
  pthread_mutex_lock(&all->launch->lock);
  const int param = access->array->index;
  void *bytes = find_track(all, access) || all->count == MAX_TRACKS
                    ? NULL
                    : mem_map(map_bytes(all->launch, param));
  if (bytes) {
    all->tracks[all->count] =
        (Track){param, access->site->kind != ACCESS_READ, access->actor, UINT64_MAX, 0, bytes};
    all->tracks[all->count].actor.trail = NULL;
    all->count++;
  }
  pthread_mutex_unlock(&all->launch->lock);
  return find_track(all, access);
}

/* An access is aligned to its size, so its bits are in one word. */
static uint64_t bits_of(const Access *access, uint64_t offset) {
  return (access->site->used_bytes & (((uint64_t)1 << access->bytes) - 1)) << offset % WORD_BITS;
}

static void compare(BlockAliases *own, const Access *access, const Track *other) {
  const WatchedLaunch *launch = own->tally.launch;
  const AccessKind kind = access->site->kind;
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t offset = access_offset(access, lane);
    if (!(other->bytes[offset / WORD_BITS] & bits_of(access, offset))) continue;
    Finding finding = {
        .cause = CAUSE_ALIAS,
        .is_warning = !other->writes || kind == ACCESS_WRITE,
        .first = tally_accessor(launch, &access->actor, lane, kind),
        .second = tally_accessor(launch, &other->actor, first_lane(other->actor.mask),
                                 other->writes ? ACCESS_WRITE : ACCESS_READ),
        .text = launch->arrays[other->param].label.name};
    finding.second.has_thread = false;
    tally_add_access(&own->tally, &finding, access, lane, offset);
  }
}

static void watch_access(void *state, const Access *access) {
  BlockAliases *own = state;
  Aliases *all = own->all;
  const size_t param = (size_t)access->array->index;
  if (param >= all->launch->param_count || !all->has_rival[param] || access->site->is_speculative)
    return;
  Track *track = track_of(all, access);
  if (!track) return;
  uint64_t least = UINT64_MAX, end = 0;
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t offset = access_offset(access, lane), bits = bits_of(access, offset);
    if (bits & ~track->bytes[offset / WORD_BITS]) track->bytes[offset / WORD_BITS] |= bits;
    least = MIN(least, offset), end = MAX(end, offset + access->bytes);
  }
  for (uint64_t known = track->least; least < known;)
    if (atomic_compare_exchange_weak(&track->least, &known, least)) break;
  for (uint64_t known = track->end; end > known;)
    if (atomic_compare_exchange_weak(&track->end, &known, end)) break;
  for (const Track *other = all->tracks; other < all->tracks + all->count; other++)
    if ((other->writes || track->writes) && least < other->end && other->least < end &&
        are_rivals(all->launch, param, (size_t)other->param))
      compare(own, access, other);
}

const Watcher checker_aliases = {.applies = applies,
                                 .start = start,
                                 .finish = finish,
                                 .start_block = start_block,
                                 .finish_block = finish_block,
                                 .access = watch_access,
                                 .skips_read_only = true};
