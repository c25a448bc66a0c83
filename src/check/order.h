/* order.h: which accesses happen before which, for the race checker.
 *
 * Each block has a clock that ticks at every synchronisation, and an access is stamped with it.
 * Barriers and __syncwarp, which are common, cost a few words, and so does a whole warp at a named
 * barrier or an mbarrier. Fences and atomics hand over
 * knowledge, through the word that they use. */
#ifndef CUSH_ORDER_H
#define CUSH_ORDER_H

#include "base/map.h"
#include "check/knowledge.h"
#include "sim/events.h"

/* What has been published through each word. A zeroed one is empty. */
typedef struct {
  Map places;
  VEC(Knowledge *) known;
} Mailboxes;

void mailboxes_free(Mailboxes *mailboxes);

/* A time for each warp: what it did before then is known. */
typedef struct {
  uint32_t warps[MAX_WARPS];
} WarpTimes;

/* What some threads have heard of others. */
typedef enum {
  NEWS_KNOWN, /* it happened before their present */
  NEWS_HOPED, /* it would have, if atomics and volatile reads acquired with no fence */
  /* These have one for each scope. */
  NEWS_SEEN, /* it is known from a fence on */
  NEWS_RELEASED =
      NEWS_SEEN + SCOPE_COUNT, /* it came before a fence, so their strong writes tell of it */
  NEWS_COUNT = NEWS_RELEASED + SCOPE_COUNT
} NewsKind;

typedef struct {
  Knowledge *of[NEWS_COUNT];
} News;

/* What has been brought to a named barrier or an mbarrier. */
typedef struct {
  uint64_t round;
  WarpTimes times;
  News news;
} Handover;

typedef struct BlockOrder {
  uint64_t block;
  uint32_t threads, rank;
  struct BlockOrder *const *peers; /* by rank; NULL unless its cluster has several blocks */
  bool has_peers;                  /* as the launch does */
  uint32_t now, barrier_time;
  uint32_t warp_times[MAX_WARPS]; /* when each last met as a whole */
  /* By warp, [a][b]: when lane a last met lane b. NULL until lanes meet in part. */
  uint32_t (*lane_times)[WARP_LANES][WARP_LANES];
  uint32_t parted_warps; /* a bit for each that has met in part */
  WarpTimes *heard;      /* by warp; NULL until one departs from a barrier */
  Map handover_numbers;
  VEC(Handover) handovers;
  Mailboxes *device;           /* the launch's; the engine lets one worker at a time at it */
  Mailboxes local, of_cluster; /* the second is the first block's for all */
  bool is_strict;
  News common;              /* to the whole block */
  struct ThreadOrder *each; /* NULL until a fence, a release or an acquire */
} BlockOrder;

void order_start(BlockOrder *order, uint64_t block, const WatchedLaunch *launch, Mailboxes *device);
void order_free(BlockOrder *order);
void order_sync(BlockOrder *order, const Sync *sync);

/* Whether an access that is not plain could teach anyone anything. */
static inline bool order_may_change(const BlockOrder *order, const Access *access) {
  return access->site->releases || order->each || order->local.known.count || order->peers ||
         (access->array->use && order->device->known.count);
}
/* Call these before and after recording one that could. */
void order_acquire(BlockOrder *order, const Access *access);
void order_release(BlockOrder *order, const Access *access);

/* Whether `thread` has such news of what `other` did at `time`. */
bool order_has_news(const BlockOrder *order, NewsKind kind, ThreadId other, uint32_t time,
                    uint32_t thread);

/* Whether it has any news of that other block. */
bool order_has_heard_of(const BlockOrder *order, uint64_t block, uint32_t thread);
/* All that any of the block's threads has heard of other blocks, for the caller to release. */
Knowledge *order_pool(const BlockOrder *order);
bool order_knows(const Knowledge *known, ThreadId other, uint32_t time);

/* Whether all of a warp's lanes know the same of others. */
static inline bool order_is_alike_in_warp(const BlockOrder *order, uint32_t warp) {
  return !order->each && !(order->parted_warps >> warp & 1);
}

/* Whether what thread `other` of this block did at `time` is before the present of a whole warp. */
static inline bool order_is_before_warp(const BlockOrder *order, uint32_t other, uint32_t time,
                                        uint32_t warp) {
  return time < order->barrier_time ||
         (other / WARP_LANES == warp && time < order->warp_times[warp]) ||
         (order->heard && time < order->heard[warp].warps[other / WARP_LANES]);
}

/* The same for the present of one thread. */
static inline bool order_is_before(const BlockOrder *order, uint32_t other, uint32_t time,
                                   uint32_t thread) {
  if (other == thread || order_is_before_warp(order, other, time, thread / WARP_LANES)) return true;
  return !order_is_alike_in_warp(order, thread / WARP_LANES) &&
         order_has_news(order, NEWS_KNOWN, (ThreadId){order->block, other}, time, thread);
}

#endif
