#include "check/tally.h"

Party tally_party(const WatchedLaunch *launch, const Actor *actor, unsigned lane) {
  Party party = {.at = launch->lines[launch->places[actor->place].line],
                 .has_thread = true,
                 .who = {actor->block, actor->warp * WARP_LANES + lane}};
  const Trail *trail = actor->trail;
  /* A library's function goes by the place of its call, which is not to be told twice. */
  PlaceId place = actor->place, last = place;
  for (int count = 0; count < MAX_CALLS; count++) {
    place = launch->places[place].caller;
    for (; !place && trail && trail->up; trail = trail->up)
      if (trail->place != last) place = last = trail->place;
    if (!place) break;
    party.calls[count] = launch->lines[launch->places[place].line];
  }
  return party;
}

Party tally_accessor(const WatchedLaunch *launch, const Actor *actor, unsigned lane,
                     AccessKind action) {
  Party party = tally_party(launch, actor, lane);
  party.has_action = true;
  party.action = action;
  return party;
}

void tally_add_access(Tally *tally, Finding *finding, const Access *access, unsigned lane,
                      uint64_t offset) {
  finding->has_array = finding->has_offset = true;
  finding->array = access->array->label;
  finding->offset_bytes = finding->least_offset_bytes = finding->greatest_offset_bytes =
      (int64_t)(offset - access->array->start_bytes);
  finding->access_bytes = access->bytes / MAX(access->bytes / 8, 1);
  tally_add(tally, finding, access->actor.warp, 1u << lane);
}

void tally_add(Tally *tally, Finding *finding, uint32_t warp, uint32_t mask) {
  finding->count = 0;
  tally->findings.sources = tally->launch->request->findings->sources;
  const size_t entry = findings_add(&tally->findings, finding);
  if (entry == tally->threads.count) {
    VEC_PUSH(tally->threads, (ThreadSet){0});
    /* So that whoever steps through the run sees it at once. The count follows with the block. */
    pthread_mutex_lock(&tally->launch->lock);
    findings_add(tally->launch->request->findings, finding);
    pthread_mutex_unlock(&tally->launch->lock);
  }
  uint32_t *counted = &tally->threads.items[entry].lanes[warp];
  tally->findings.list.items[entry].count += (uint64_t)__builtin_popcount(mask & ~*counted);
  *counted |= mask;
}

void tally_finish(Tally *tally) {
  if (!tally->findings.list.count) return;
  pthread_mutex_lock(&tally->launch->lock);
  VEC_EACH (finding, tally->findings.list) findings_add(tally->launch->request->findings, finding);
  pthread_mutex_unlock(&tally->launch->lock);
  findings_free(&tally->findings);
  free(tally->threads.items);
}
