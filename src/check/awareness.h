/* awareness.h: which threads know that something asynchronous is done.
 *
 * A wait tells the threads that make it, and they tell those that they then synchronise with. Other blocks
 * of the cluster are followed only as wholes. Where this loses track, all count as knowing. */
#ifndef CUSH_AWARENESS_H
#define CUSH_AWARENESS_H

#include "check/tally.h"

enum { MAX_CARRIERS = 32 };

/* One whose `is_done` is false needs nothing else set. */
typedef struct {
  bool is_done, is_common;
  uint32_t ranks; /* of the other blocks that know */
  ThreadSet threads;
  unsigned carrier_count;
  uint64_t carriers[MAX_CARRIERS]; /* the barriers that would tell others */
} Awareness;

/* For a flight that has landed, has read or signals. */
void awareness_add(Awareness *aware, const Flight *flight);

/* `rank` is that of another block, whose threads these are; or -1 for the block's own. */
void awareness_follow(Awareness *aware, const Sync *sync, int rank);

static inline uint32_t awareness_lacking(const Awareness *aware, const Actor *actor, int rank) {
  if (!aware->is_done) return actor->mask;
  if (aware->is_common || (rank >= 0 && aware->ranks >> rank & 1)) return 0;
  return rank >= 0 ? actor->mask : actor->mask & ~aware->threads.lanes[actor->warp];
}

#endif
