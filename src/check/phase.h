/* phase.h: holds back a block's accesses to shared memory between two barriers.
 *
 * In most such phases no thread touches what another writes, and a barrier orders all of it. So the
 * accesses are only logged, with a cheap test of that, and dropped at the barrier. The race checker
 * sees them only if the test fails, and then in order, as if they had never waited.
 *
 * An mbarrier or a named barrier ends a phase too, but warps leave it one by one. The first to have
 * heard of the whole log seals it, and it is dropped when all have. */
#ifndef CUSH_PHASE_H
#define CUSH_PHASE_H

#include "check/order.h"

/* Start one with `shared_bytes` alone. */
typedef struct {
  size_t shared_bytes;
  uint8_t *log;
  size_t log_bytes, log_capacity;
  /* Sets of arrays. The sieve has seen every logged access to those that are `sifted`. */
  uint64_t read, updated, sifted;
  uint32_t *sieve;        /* for each granule of memory, who has touched it and how */
  unsigned granule_bytes; /* the smallest write so far */
  uint32_t epoch;         /* what the sieve says of earlier ones is void */
  WarpTimes ends;         /* just after each warp's last access, but for those to mbarriers */
  uint64_t used;          /* the arrays of those accesses */
  struct {
    size_t log_bytes;
    WarpTimes ends;
    uint64_t used;
    uint32_t unaware_warps; /* a bit for each that has not heard of it all */
  } sealed;
} Phase;

/* Logs the access. Fails if it might race with a logged one, or the log is full. */
bool phase_hold(Phase *phase, const Access *access, const BlockOrder *order);

/* Call after a whole warp has departed from a barrier. */
void phase_hear(Phase *phase, const BlockOrder *order, uint32_t warp);

/* Hands over what was logged, with the order's clocks put back for each as they were; these accesses
 * have no data. Then forgets them. */
void phase_replay(Phase *phase, BlockOrder *order, void (*record)(void *, const Access *),
                  void *context);
void phase_forget(Phase *phase);
void phase_free(Phase *phase);

#endif
