#include "check/profile.h"

enum { WORD_BYTES = 4 };

typedef struct {
  Profile *whole;
  /* An instruction that moves memory in pieces makes one request of them: the words so far. */
  ProfileUse *open;
  bool is_open_shared;
  VEC(uint64_t) words;
  ProfileLine lines[];
} BlockProfile;

static ProfileUse *use_for(ProfileLine *line, int array, AccessKind kind) {
  VEC_EACH (use, line->uses)
    if (use->array == array && use->kind == kind) return use;
  VEC_PUSH(line->uses, (ProfileUse){.array = array, .kind = kind});
  return &VEC_LAST(line->uses);
}

static int rising(const void *left, const void *right) {
  const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
  return (a > b) - (a < b);
}

static void close_request(BlockProfile *own) {
  if (!own->open) return;
  uint64_t *words = own->words.items;
  qsort(words, own->words.count, sizeof *words, rising);
  size_t count = 0;
  VEC_EACH (word, own->words)
    if (!count || *word != words[count - 1]) words[count++] = *word;
  own->open->requests++;
  cost_add(&own->open->cost, cost_of_units(words, count, WORD_BYTES, own->is_open_shared));
  own->open = NULL;
  own->words.count = 0;
}

static void watch_step(void *state, const Step *step) {
  BlockProfile *own = state;
  close_request(own);
  own->lines[step->actor.line].instructions++;
  own->lines[step->actor.line].lanes += (uint64_t)__builtin_popcount(step->actor.mask);
}

static void watch_access(void *state, const Access *access) {
  BlockProfile *own = state;
  const Site *site = access->site;
  const PtxSpace space = access->array->label.space;
  if (site->is_echo || (space != SPACE_GLOBAL && space != SPACE_SHARED)) return;
  Inspection *inspection = &own->whole->base;
  int array = inspection_find(inspection, access->array);
  if (array >= 0 && inspection->arrays[array].is_hidden && site->is_piece)
    return; /* printf's text */
  if (array >= 0 && access->array->index < 0 && inspection->arrays[array].hint < 0) array = -1;
  if (own->open && (own->open->array != array || own->open->kind != site->kind || !site->is_piece))
    close_request(own);
  if (!site->is_piece) {
    ProfileUse *use = use_for(&own->lines[access->actor.line], array, site->kind);
    use->requests++;
    return cost_add(&use->cost, cost_of_request(access));
  }
  if (!own->open) own->open = use_for(&own->lines[access->actor.line], array, site->kind);
  own->is_open_shared = space == SPACE_SHARED;
  EACH_LANE (lane, access->actor.mask)
    for (unsigned byte = 0; byte < access->bytes; byte += WORD_BYTES)
      VEC_PUSH(own->words, (access_offset(access, lane) + byte) / WORD_BYTES);
}

static void *start(WatchedLaunch *launch) {
  Profile *profile = (Profile *)inspection_start(launch);
  profile->lines = mem_alloc(launch->line_count, sizeof(ProfileLine));
  return profile;
}

static void *start_block(void *state, uint64_t block) {
  (void)block;
  Profile *profile = state;
  BlockProfile *own = mem_alloc(1, sizeof *own + profile->base.line_count * sizeof(ProfileLine));
  own->whole = profile;
  return own;
}

static void finish_block(void *state) {
  BlockProfile *own = state;
  const Inspection *inspection = &own->whole->base;
  close_request(own);
  pthread_mutex_lock(&inspection->launch->lock);
  for (size_t i = 0; i < inspection->line_count; i++) {
    ProfileLine *line = &own->lines[i], *total = &own->whole->lines[i];
    total->instructions += line->instructions;
    total->lanes += line->lanes;
    VEC_EACH (use, line->uses) {
      ProfileUse *sum = use_for(total, use->array, use->kind);
      sum->requests += use->requests;
      cost_add(&sum->cost, use->cost);
    }
    free(line->uses.items);
  }
  pthread_mutex_unlock(&inspection->launch->lock);
  free(own->words.items);
  free(own);
}

static void clear(Inspection *inspection) {
  Profile *profile = (Profile *)inspection;
  for (size_t i = 0; i < inspection->line_count; i++) free(profile->lines[i].uses.items);
  free(profile->lines);
}

Inspection *profile_new(void) {
  static const Watcher WATCHER = {.start = start,
                                  .start_block = start_block,
                                  .finish_block = finish_block,
                                  .access = watch_access,
                                  .step = watch_step,
                                  .takes_runs = true};
  Profile *profile = mem_alloc(1, sizeof *profile);
  profile->base.watcher = &WATCHER;
  profile->base.clear = clear;
  return &profile->base;
}
