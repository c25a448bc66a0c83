/* order.h: which accesses happen before which, for the race checker.
 *
 * Each block has a clock that ticks at every synchronisation, and an access is stamped with it.
 * Barriers and __syncwarp, which are common, cost a few words. Fences and atomics hand over
 * knowledge, through the word that they use. */
#ifndef CUSH_ORDER_H
#define CUSH_ORDER_H

#include "base/map.h"
#include "check/knowledge.h"
#include "sim/events.h"

/* What has been published through each word or barrier. A zeroed one is empty. */
typedef struct {
  Map places;
  VEC(Knowledge *) known;
} Mailboxes;

void mailboxes_free(Mailboxes *mailboxes);

/* Start one with `block`, `threads` and `device` alone. */
typedef struct {
  uint64_t block;
  uint32_t threads;
  Mailboxes *device; /* the launch's; only a launch on one core publishes there */
  Mailboxes local;
  uint32_t now, barrier_time;
  uint32_t warp_times[MAX_WARPS];
  uint32_t (*lane_times[MAX_WARPS])
      [WARP_LANES];         /* [a][b]: when lane a last met lane b; NULL until lanes meet in part */
  Knowledge *common;        /* known to the whole block */
  struct ThreadOrder *each; /* NULL until a fence, a release or an acquire */
} BlockOrder;

void order_free(BlockOrder *order);
void order_sync(BlockOrder *order, const Sync *sync);

/* Call these before and after recording an access that is not plain. */
void order_acquire(BlockOrder *order, const Access *access);
void order_release(BlockOrder *order, const Access *access);
/* Whether the thread has run a fence, and so means its volatile stores as signals. */
bool order_has_fenced(const BlockOrder *order, uint32_t thread);

bool order_is_known(const BlockOrder *order, ThreadId other, uint32_t time, uint32_t thread);

/* Whether the access is before the present of every thread of `thread`'s warp, or is its own. */
static inline bool order_is_plainly_before(const BlockOrder *order, ThreadId other, uint32_t time,
                                           uint32_t thread) {
  return other.block == order->block && (time < order->barrier_time || other.thread == thread ||
                                         (other.thread / WARP_LANES == thread / WARP_LANES &&
                                          time < order->warp_times[thread / WARP_LANES]));
}

/* Whether what `other` did at `time` happens before what `thread` of this block does now. */
static inline bool order_is_before(const BlockOrder *order, ThreadId other, uint32_t time,
                                   uint32_t thread) {
  if (order_is_plainly_before(order, other, time, thread)) return true;
  return (order->each || order->lane_times[thread / WARP_LANES]) &&
         order_is_known(order, other, time, thread);
}

#endif
