/* tally.h: one block's findings, with each thread counted once for each. */
#ifndef CUSH_TALLY_H
#define CUSH_TALLY_H

#include "sim/events.h"

typedef struct {
  uint32_t lanes[MAX_WARPS];
} ThreadSet;

/* Start one with `launch` alone. */
typedef struct {
  WatchedLaunch *launch;
  Findings findings;
  VEC(ThreadSet) threads; /* by finding */
} Tally;

/* Counts these lanes of a warp of the block as having made the mistake. */
void tally_add(Tally *tally, Finding *finding, uint32_t warp, uint32_t mask);

/* The same for one lane of an access, and a mistake at that offset into its memory. */
void tally_add_access(Tally *tally, Finding *finding, const Access *access, unsigned lane,
                      uint64_t offset);

/* One lane as a side of a mistake, without an action and with one. */
Party tally_party(const WatchedLaunch *launch, const Actor *actor, unsigned lane);
Party tally_accessor(const WatchedLaunch *launch, const Actor *actor, unsigned lane,
                     AccessKind action);

/* Adds the block's findings to the launch's, and frees them. */
void tally_finish(Tally *tally);

#endif
