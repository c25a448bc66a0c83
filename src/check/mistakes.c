/* Records the mistakes that the interpreter itself runs into: bad addresses, undefined values, bad
 * barriers, failed assertions and the like. */
#include "check/tally.h"

static void *start_block(void *launch, uint64_t block) {
  (void)block;
  Tally *tally = mem_alloc(1, sizeof *tally);
  tally->launch = launch;
  return tally;
}

static void finish_block(void *tally) { tally_finish(tally); }

static void restart_block(void *state, uint64_t block) {
  (void)block;
  Tally *tally = state;
  *tally = (Tally){.launch = tally->launch};
}

static void record(void *state, const Mistake *mistake) {
  Tally *tally = state;
  const Actor *actor = &mistake->actor;
  const uint32_t first = (uint32_t)__builtin_ctz(actor->mask);
  Finding finding = mistake->finding;
  finding.first = tally_party(tally->launch, actor, first);
  finding.first.has_action = mistake->finding.first.has_action;
  finding.first.action = mistake->finding.first.action;
  if (mistake->offsets) {
    finding.has_offset = true;
    finding.offset_bytes = finding.least_offset_bytes = finding.greatest_offset_bytes =
        mistake->offsets[first];
    EACH_LANE (lane, actor->mask) {
      finding.least_offset_bytes = MIN(finding.least_offset_bytes, mistake->offsets[lane]);
      finding.greatest_offset_bytes = MAX(finding.greatest_offset_bytes, mistake->offsets[lane]);
    }
  }
  tally_add(tally, &finding, actor->warp, actor->mask);
}

static void record_refusal(void *state, const Mistake *mistake) {
  if (mistake->is_refusal) record(state, mistake);
}

const Watcher checker_mistakes = {.start_block = start_block,
                                  .finish_block = finish_block,
                                  .restart_block = restart_block,
                                  .free_block = free,
                                  .follows_children = true,
                                  .mistake = record};
const Watcher checker_refusals = {.start_block = start_block,
                                  .finish_block = finish_block,
                                  .restart_block = restart_block,
                                  .free_block = free,
                                  .follows_children = true,
                                  .mistake = record_refusal};
