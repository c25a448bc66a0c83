#include "check/tally.h"

void tally_add(Tally *tally, Finding *finding, uint32_t warp, uint32_t mask) {
  finding->count = 0;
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
