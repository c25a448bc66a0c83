/* cells.h: compares an access with what is remembered of its bytes, reports the races, and remembers
 * it in turn. */
#ifndef CUSH_CELLS_H
#define CUSH_CELLS_H

#include "check/order.h"
#include "check/shadow.h"
#include "check/tally.h"

/* All that a block needs for that. */
typedef struct {
  WatchedLaunch *launch;
  unsigned who_bits;  /* of a record: enough to number the grid's threads */
  uint64_t first_who; /* the number of the block's first */
  PlanePool *pool;
  Record signal; /* the last write of another thread's that the block has tested, as a flag */
  Tally tally;
  BlockOrder order;
} Checker;

unsigned cells_who_bits(const LaunchShape *shape);

/* `chunks` shadow all of the access's region, or of shared memory. */
void cells_record(Checker *checker, Chunk *chunks, const Access *access);
/* For a chunk of global memory. */
void cells_forget(const Checker *checker, Chunk *chunk);

#endif
