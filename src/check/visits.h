/* visits.h: finds an access to the shared memory of another block, which may not have started, or may have
 * ended. The cluster's barrier shows that it is there, even a relaxed one, and so does any other order. */
#ifndef CUSH_VISITS_H
#define CUSH_VISITS_H

#include "check/order.h"
#include "check/tally.h"

/* A zeroed one is a new block's. */
typedef struct {
  uint64_t passed_phases; /* of the cluster's barrier, that any of its threads has seen end */
  struct {
    uint64_t phase;
    uint32_t lanes;
  } arrivals[MAX_WARPS];     /* each warp's last */
  struct Visit *of_visitors; /* the last of each thread of the cluster; NULL until there is one */
} Visits;

void visits_sync(Visits *own, const Sync *sync);
/* `order` and `tally` are the visitor's. */
void visits_note(const Visits *own, Visits *hosts, const BlockOrder *order, Tally *tally,
                 const Access *access);
/* Once the block has ended, and while its order lasts. Leaves it zeroed. */
void visits_finish(Visits *own, const BlockOrder *order, Tally *tally);

#endif
