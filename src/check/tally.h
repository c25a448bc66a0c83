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

/* Adds the block's findings to the launch's, and frees them. */
void tally_finish(Tally *tally);

#endif
