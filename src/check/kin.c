/* Finds races between the grids of one family: a parent and its child, or two that no stream orders.
 *
 * A family runs on one core, so one clock serves it. An access comes before a launch if its own thread makes
 * that later, or if its block synchronises or anything fences between. */
#include <string.h>

#include "base/map.h"
#include "check/tally.h"

enum { WORD_BYTES = 4, MAX_WORDS = 1 << 22, MAX_SEARCH = 1 << 12 };

typedef struct {
  const Grid *grid; /* NULL if there is none */
  const SourceLine *at;
  uint64_t block, time;
  uint16_t thread;
  uint8_t bytes, kind; /* the first is a mask */
} Use;

/* The times at which a grid was launched, and up to which others' accesses came before that. */
typedef struct {
  uint64_t own, of_block, of_grid;
} Birth;

typedef struct {
  Use last[2]; /* by whether it writes */
} Word;

typedef struct {
  uint64_t now, fenced_at;
  Map numbers;
  VEC(Word) words;
  VEC(Birth) births; /* by a grid's number */
  const Grid *known[2];
  bool are_known_ordered;
} Kin;

typedef struct {
  Tally tally;
  Kin *kin;
  uint64_t synced_at;
} BlockKin;

static bool applies(const WatchedLaunch *launch) { return launch->grid != NULL; }

static void *start(WatchedLaunch *launch) {
  if (!launch->grid->parent) *launch->family_notes = mem_alloc(1, sizeof(Kin));
  return launch;
}

static void finish(void *state, bool is_complete) {
  (void)is_complete;
  const WatchedLaunch *launch = state;
  Kin *kin = *launch->family_notes;
  if (launch->grid->parent) return;
  map_free(&kin->numbers);
  free(kin->words.items);
  free(kin->births.items);
  free(kin);
}

static void *start_block(void *state, uint64_t block) {
  (void)block;
  WatchedLaunch *launch = state;
  BlockKin *own = mem_alloc(1, sizeof *own);
  *own = (BlockKin){{.launch = launch}, *launch->family_notes, 0};
  return own;
}

static void finish_block(void *state) {
  tally_finish(&((BlockKin *)state)->tally);
  free(state);
}

static void watch_sync(void *state, const Sync *sync) {
  BlockKin *own = state;
  Kin *kin = own->kin;
  kin->now++;
  if (sync->kind == SYNC_FENCE || sync->is_of_cluster) kin->fenced_at = kin->now;
  if (sync->kind != SYNC_LAUNCH) return (void)(own->synced_at = kin->now);
  while (kin->births.count <= sync->child->number) VEC_PUSH(kin->births, (Birth){0});
  kin->births.items[sync->child->number] = (Birth){kin->now, own->synced_at, kin->fenced_at};
}

/* Order */

static bool follows(const Grid *later, const Grid *earlier, int *budget) {
  for (; later && later->number > earlier->number; later = later->after[0])
    if (--*budget < 0 || follows(later->after[1], earlier, budget)) return true;
  return later == earlier;
}

static bool is_before_launch(const Kin *kin, const Use *use, const Grid *child) {
  const Birth *birth = &kin->births.items[child->number];
  if (use->block != child->launcher.block) return use->time < birth->of_grid;
  return use->time < (use->thread == child->launcher.thread ? birth->own
                                                            : MAX(birth->of_block, birth->of_grid));
}

/* The earlier grid has run, but perhaps only because the simulator chose so. */
static bool is_before(Kin *kin, const Use *use, const Grid *grid) {
  if (kin->known[0] == use->grid && kin->known[1] == grid) return kin->are_known_ordered;
  const Grid *first = use->grid, *second = grid;
  while (second->depth > first->depth + 1) second = second->parent;
  if (second->parent == first) return second->is_tail || is_before_launch(kin, use, second);
  while (first->depth != second->depth || first->parent != second->parent)
    *(first->depth >= second->depth ? &first : &second) =
        (first->depth >= second->depth ? first : second)->parent;
  kin->known[0] = use->grid, kin->known[1] = grid;
  return kin->are_known_ordered = second->is_tail || follows(second, first, &(int){MAX_SEARCH});
}

/* Judging */

static void judge(BlockKin *own, const Access *access, unsigned lane, uint64_t offset,
                  const Use *old, const Use *new) {
  const WatchedLaunch *launch = own->tally.launch;
  const bool are_strong = old->kind == ACCESS_ATOMIC && new->kind == ACCESS_ATOMIC;
  if (!old->grid || old->grid == new->grid || !(old->bytes & new->bytes) || are_strong ||
      is_before(own->kin, old, new->grid))
    return;
  if (old->kind == ACCESS_WRITE && access->values && !launch->options->is_strict &&
      !memcmp(access_value(access, lane), access->data + access_offset(access, lane),
              access->bytes))
    return;
  Finding finding = {
      .cause = CAUSE_KIN,
      .first = tally_accessor(launch, &access->actor, lane, access->site->kind),
      .second = {*old->at, .has_action = true, .has_thread = true, .action = old->kind,
                 .who = {old->block, old->thread}, .grid = &old->grid->label},
      .race.apart = APART_IN_GRID};
  for (const Grid *grid = new->grid; grid; grid = grid->parent)
    finding.race.is_of_parent |= grid == old->grid;
  tally_add_access(&own->tally, &finding, access, lane, offset);
}

static Word *word_at(Kin *kin, uint64_t key) {
  const int number = map_get(&kin->numbers, (Span){0}, key);
  if (number >= 0) return &kin->words.items[number];
  if (kin->words.count == MAX_WORDS) return NULL;
  map_set(&kin->numbers, (Span){0}, key, (int)kin->words.count);
  VEC_PUSH(kin->words, (Word){0});
  return &VEC_LAST(kin->words);
}

/* A volatile access counts as an atomic. */
static void watch_access(void *state, const Access *access) {
  BlockKin *own = state;
  const WatchedLaunch *launch = own->tally.launch;
  const Site *site = access->site;
  const RegionUse *use = access->array->use;
  if (!use || !use->region || use->is_constant || site->is_speculative) return;
  const bool writes = site->kind != ACCESS_READ;
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t start = access_offset(access, lane),
                   end = start + access->bytes - site->spare_bytes;
    for (uint64_t at = start, next; at < end; at = next) {
      next = MIN(ROUND_UP(at + 1, WORD_BYTES), end);
      Word *word = word_at(own->kin, (use->whole.address + at) / WORD_BYTES);
      const Use new = {launch->grid,
                       &launch->lines[access->actor.line],
                       access->actor.block,
                       own->kin->now,
                       (uint16_t)(access->actor.warp * WARP_LANES + lane),
                       (uint8_t)((((1u << (next - at)) - 1) &
                                  site->used_bytes >> (at - start) % MAX_ACCESS_BYTES)
                                 << at % WORD_BYTES),
                       site->strength ? ACCESS_ATOMIC : site->kind};
      if (!word || !new.bytes) continue;
      for (int i = !writes; i < 2; i++) judge(own, access, lane, at, &word->last[i], &new);
      word->last[writes] = new;
    }
  }
}

static void renew(void *state, RegionUse *use) {
  Kin *kin = ((BlockKin *)state)->kin;
  for (size_t at = 0; at < use_room(use); at += WORD_BYTES) {
    const int number = map_get(&kin->numbers, (Span){0}, (use->whole.address + at) / WORD_BYTES);
    if (number >= 0) kin->words.items[number] = (Word){0};
  }
}

const Watcher checker_kin = {.applies = applies,
                             .start = start,
                             .finish = finish,
                             .start_block = start_block,
                             .finish_block = finish_block,
                             .access = watch_access,
                             .sync = watch_sync,
                             .renew = renew,
                             .takes_runs = true,
                             .follows_children = true};
