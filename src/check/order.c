#include "check/order.h"

#include <string.h>

/* A key of knowledge is a block and one of its threads, one of its warps or the whole of it. */
enum { KEY_WARPS = MAX_BLOCK_THREADS, KEY_WHOLE = KEY_WARPS + MAX_WARPS, KEY_BITS = 11 };

/* A fence that releases, with the clocks and the knowledge as they were. Few are ever told of, so
 * that is worked out only when one is. */
typedef struct {
  uint32_t time, barrier_time, warp_time;
  Knowledge *known, *common;
} Fence;

typedef struct ThreadOrder {
  News news;
  Fence fences[SCOPE_COUNT]; /* the last of at least each scope */
} ThreadOrder;

static void news_learn(News *news, const News *other) {
  for (int kind = 0; kind < NEWS_COUNT; kind++) knowledge_learn(&news->of[kind], other->of[kind]);
}

static void news_free(News *news) {
  for (int kind = 0; kind < NEWS_COUNT; kind++) knowledge_release(news->of[kind]);
  *news = (News){0};
}

static void fence_free(Fence *fence) {
  knowledge_release(fence->known);
  knowledge_release(fence->common);
  *fence = (Fence){0};
}

static void thread_free(ThreadOrder *thread) {
  news_free(&thread->news);
  for (int scope = 0; scope < SCOPE_COUNT; scope++)
    if (thread->fences[scope].time) fence_free(&thread->fences[scope]);
}

/* Visits the scopes up to one, without the cluster's where that is only the block's. */
#define EACH_SCOPE(scope, order, last) \
  for (int scope = 0; scope <= (int)(last); scope += 1 + (!scope && !(order)->peers))

static uint64_t key_of(uint64_t block, uint32_t part) { return block << KEY_BITS | part; }

static uint32_t warp_count(const BlockOrder *order) {
  return (order->threads + WARP_LANES - 1) / WARP_LANES;
}
static bool has_parted(const BlockOrder *order, uint32_t warp) {
  return order->parted_warps >> warp & 1;
}

static ThreadOrder *threads_of(BlockOrder *order) {
  if (!order->each) order->each = mem_alloc(warp_count(order), WARP_LANES * sizeof *order->each);
  return order->each;
}

void mailboxes_free(Mailboxes *mailboxes) {
  VEC_EACH (known, mailboxes->known) knowledge_release(*known);
  free(mailboxes->known.items);
  map_free(&mailboxes->places);
}

static Knowledge *look_in(const Mailboxes *mailboxes, uint64_t place) {
  const int index = map_get(&mailboxes->places, (Span){0}, place);
  return index < 0 ? NULL : mailboxes->known.items[index];
}

static Knowledge **mailbox(Mailboxes *mailboxes, uint64_t place) {
  if (map_get(&mailboxes->places, (Span){0}, place) < 0) {
    map_set(&mailboxes->places, (Span){0}, place, (int)mailboxes->known.count);
    VEC_PUSH(mailboxes->known, NULL);
  }
  return &mailboxes->known.items[map_get(&mailboxes->places, (Span){0}, place)];
}

void order_start(BlockOrder *order, uint64_t block, const WatchedLaunch *launch,
                 Mailboxes *device) {
  *order = (BlockOrder){.block = block,
                        .threads = shape_threads(&launch->request->shape),
                        .is_strict = launch->options->is_strict,
                        .device = device};
}

void order_free(BlockOrder *order) {
  if (order->peers) mailboxes_free(&order->of_cluster);
  if (!order->each && !order->lane_times && !order->handovers.count) return;
  for (uint32_t i = 0; order->each && i < order->threads; i++) thread_free(&order->each[i]);
  VEC_EACH (handover, order->handovers) news_free(&handover->news);
  map_free(&order->handover_numbers);
  void *blocks[] = {order->handovers.items, order->heard, order->lane_times, order->each};
  for (size_t i = 0; i < COUNT_OF(blocks); i++) free(blocks[i]);
  news_free(&order->common);
  mailboxes_free(&order->local);
}

bool order_knows(const Knowledge *known, ThreadId other, uint32_t time) {
  return known &&
         (time < knowledge_get(known, key_of(other.block, KEY_WHOLE)) ||
          time < knowledge_get(known, key_of(other.block, other.thread)) ||
          time < knowledge_get(known, key_of(other.block, KEY_WARPS + other.thread / WARP_LANES)));
}

bool order_has_news(const BlockOrder *order, NewsKind kind, ThreadId other, uint32_t time,
                    uint32_t thread) {
  const uint32_t warp = thread / WARP_LANES;
  if (other.block == order->block && other.thread / WARP_LANES == warp && has_parted(order, warp) &&
      time < order->lane_times[warp][thread % WARP_LANES][other.thread % WARP_LANES])
    return true;
  return order->each && (order_knows(order->common.of[kind], other, time) ||
                         order_knows(order->each[thread].news.of[kind], other, time));
}

bool order_has_heard_of(const BlockOrder *order, uint64_t block, uint32_t thread) {
  for (uint32_t other = 0; order->each && other < order->threads; other++)
    for (int kind = 0; kind < NEWS_RELEASED; kind++)
      if (order_has_news(order, kind, (ThreadId){block, other}, 0, thread)) return true;
  return false;
}

Knowledge *order_pool(const BlockOrder *order) {
  Knowledge *pooled = NULL;
  for (int kind = 0; order->each && kind < NEWS_RELEASED; kind++) {
    knowledge_learn(&pooled, order->common.of[kind]);
    for (uint32_t thread = 0; thread < order->threads; thread++)
      knowledge_learn(&pooled, order->each[thread].news.of[kind]);
  }
  return pooled;
}

static uint32_t lanes_of(const BlockOrder *order, uint32_t warp) {
  const uint32_t lanes = order->threads - warp * WARP_LANES;
  return lanes < WARP_LANES ? (1u << lanes) - 1 : ALL_LANES;
}

/* The result borrows its knowledge. */
static Fence fence_now(const BlockOrder *order, uint32_t thread) {
  return (Fence){order->now, order->barrier_time, order->warp_times[thread / WARP_LANES],
                 order->each[thread].news.of[NEWS_KNOWN], order->common.of[NEWS_KNOWN]};
}

static void learn_times(const BlockOrder *order, const WarpTimes *times, uint32_t limit,
                        Knowledge **into) {
  for (uint32_t warp = 0; warp < warp_count(order); warp++)
    knowledge_raise(into, key_of(order->block, KEY_WARPS + warp), MIN(times->warps[warp], limit));
}

/* Adds all that came before a thread's fence. */
static void publish(const BlockOrder *order, uint32_t thread, const Fence *fence, Knowledge **to) {
  const uint32_t warp = thread / WARP_LANES;
  if (!fence->time) return;
  knowledge_learn(to, fence->known);
  knowledge_learn(to, fence->common);
  knowledge_raise(to, key_of(order->block, thread), fence->time);
  knowledge_raise(to, key_of(order->block, KEY_WHOLE), fence->barrier_time);
  knowledge_raise(to, key_of(order->block, KEY_WARPS + warp), fence->warp_time);
  if (order->heard) learn_times(order, &order->heard[warp], fence->time, to);
  for (uint32_t lane = 0; has_parted(order, warp) && lane < WARP_LANES; lane++)
    knowledge_raise(to, key_of(order->block, warp * WARP_LANES + lane),
                    MIN(order->lane_times[warp][thread % WARP_LANES][lane], fence->time));
}

/* The same for some lanes. A whole warp that fenced together needs one key. */
static void publish_fences(const BlockOrder *order, uint32_t warp, uint32_t mask, int scope,
                           Knowledge **to) {
  const ThreadOrder *lanes = &order->each[(size_t)warp * WARP_LANES];
  Fence whole = lanes->fences[scope];
  bool is_together = mask == lanes_of(order, warp);
  EACH_LANE (lane, mask) is_together &= lanes[lane].fences[scope].time == whole.time;
  EACH_LANE (lane, mask) {
    const Fence *fence = &lanes[lane].fences[scope];
    if (!is_together)
      publish(order, warp * WARP_LANES + lane, fence, to);
    else if (fence->known != whole.known)
      knowledge_learn(to, fence->known);
  }
  whole.warp_time = whole.time;
  if (is_together) publish(order, warp * WARP_LANES, &whole, to);
}

/* Threads that meet pool their news. Then any of them may signal for all that have fenced, and fence
 * for all that have seen a signal: "write, fence, barrier, and thread 0 sets the flag" is correct. */
static void pool(const BlockOrder *order, uint32_t warp, uint32_t mask, News *into) {
  const ThreadOrder *lanes = &order->each[(size_t)warp * WARP_LANES];
  News last = {0};
  EACH_LANE (lane, mask) {
    if (memcmp(&last, &lanes[lane].news, sizeof last) != 0) news_learn(into, &lanes[lane].news);
    last = lanes[lane].news;
  }
  EACH_SCOPE(scope, order, SCOPE_DEVICE)
  publish_fences(order, warp, mask, scope, &into->of[NEWS_RELEASED + scope]);
}

static void meet_in_block(BlockOrder *order) {
  order->barrier_time = ++order->now;
  if (!order->each) return;
  for (uint32_t warp = 0; warp < warp_count(order); warp++)
    pool(order, warp, lanes_of(order, warp), &order->common);
  static const ThreadOrder BLANK;
  for (ThreadOrder *thread = order->each; thread < order->each + order->threads; thread++)
    if (thread->fences[0].time || memcmp(&thread->news, &BLANK.news, sizeof BLANK.news) != 0)
      thread_free(thread);
}

static void meet_in_warp(BlockOrder *order, uint32_t warp, uint32_t mask) {
  order->now++;
  if (mask == ALL_LANES) {
    order->warp_times[warp] = order->now;
  } else {
    if (!order->lane_times)
      order->lane_times = mem_alloc(warp_count(order), sizeof *order->lane_times);
    order->parted_warps |= 1u << warp;
    uint32_t met[WARP_LANES] = {0};
    EACH_LANE (lane, mask)
      for (int other = 0; other < WARP_LANES; other++)
        met[other] = MAX(met[other], order->lane_times[warp][lane][other]);
    EACH_LANE (lane, mask) met[lane] = order->now;
    EACH_LANE (lane, mask) memcpy(order->lane_times[warp][lane], met, sizeof met);
  }
  if (!order->each) return;
  News pooled = {0};
  pool(order, warp, mask, &pooled);
  EACH_LANE (lane, mask) {
    ThreadOrder *thread = &order->each[warp * WARP_LANES + lane];
    if (!thread->fences[0].time && !memcmp(&thread->news, &pooled, sizeof pooled)) continue;
    thread_free(thread);
    news_learn(&thread->news, &pooled);
  }
  news_free(&pooled);
}

/* One lane often takes a ticket or waits for its whole warp, and tells the others by a shuffle or a
 * vote, as cooperative groups do. The memory model has no word for that, but their accesses cannot
 * start before it. */
static void share_news(BlockOrder *order, uint32_t warp, uint32_t mask) {
  if (!order->each || order->is_strict) return;
  ThreadOrder *lanes = &order->each[(size_t)warp * WARP_LANES];
  for (int kind = 0; kind < NEWS_RELEASED; kind++) {
    Knowledge *pooled = NULL;
    EACH_LANE (lane, mask) knowledge_learn(&pooled, lanes[lane].news.of[kind]);
    EACH_LANE (lane, pooled ? mask : 0) knowledge_learn(&lanes[lane].news.of[kind], pooled);
    knowledge_release(pooled);
  }
}

static Handover *handover_for(BlockOrder *order, const Sync *sync) {
  int number = map_get(&order->handover_numbers, (Span){0}, sync->barrier);
  if (number < 0) {
    map_set(&order->handover_numbers, (Span){0}, sync->barrier,
            number = (int)order->handovers.count);
    VEC_PUSH(order->handovers, (Handover){.round = sync->round});
  }
  Handover *handover = &order->handovers.items[number];
  if (handover->round != sync->round) {
    news_free(&handover->news);
    *handover = (Handover){.round = sync->round};
  }
  return handover;
}

static void raise_times(WarpTimes *restrict times, const WarpTimes *restrict other) {
  for (int warp = 0; warp < MAX_WARPS; warp++)
    times->warps[warp] = MAX(times->warps[warp], other->warps[warp]);
}

static void bring(BlockOrder *order, const Sync *sync, Handover *handover) {
  const uint32_t warp = sync->actor.warp, mask = sync->actor.mask;
  order->now++;
  if (mask == lanes_of(order, warp)) {
    if (order->heard) raise_times(&handover->times, &order->heard[warp]);
    handover->times.warps[warp] = order->now;
  } else {
    threads_of(order);
    EACH_LANE (lane, mask) {
      const Fence fence = fence_now(order, warp * WARP_LANES + lane);
      publish(order, warp * WARP_LANES + lane, &fence, &handover->news.of[NEWS_KNOWN]);
    }
  }
  if (order->each) pool(order, warp, mask, &handover->news);
}

/* What the cluster's barrier carries between blocks is kept by the first, beside what it carries within. */
static Handover *far_handover(BlockOrder *order, const Sync *sync) {
  Sync far = *sync;
  far.barrier += sync->is_of_cluster ? 2 : 0;
  return handover_for(order->peers[sync->is_of_cluster ? 0 : sync->rank], &far);
}

static void arrive(BlockOrder *order, const Sync *sync) {
  const bool is_far =
      order->peers && (sync->is_of_cluster ||
                       (sync->barrier >> 63 && order->has_peers && sync->rank != order->rank));
  if (!sync->is_relaxed && (!is_far || sync->is_of_cluster))
    bring(order, sync, handover_for(order, sync));
  if (!sync->is_relaxed && !is_far) return;
  Handover brought = {0};
  Knowledge **known = &brought.news.of[NEWS_KNOWN];
  if (!sync->is_relaxed) {
    bring(order, sync, &brought);
    learn_times(order, &brought.times, UINT32_MAX, known);
    knowledge_raise(known, key_of(order->block, KEY_WHOLE), order->barrier_time);
    news_learn(&brought.news, &order->common);
  } else if (order->each) {
    const int scope = is_far ? SCOPE_CLUSTER : SCOPE_BLOCK;
    publish_fences(order, sync->actor.warp, sync->actor.mask, scope, known);
    knowledge_learn(known, order->common.of[NEWS_RELEASED + scope]);
    EACH_LANE (lane, sync->actor.mask)
      knowledge_learn(
          known, order->each[sync->actor.warp * WARP_LANES + lane].news.of[NEWS_RELEASED + scope]);
  }
  news_learn(&(is_far ? far_handover(order, sync) : handover_for(order, sync))->news,
             &brought.news);
  news_free(&brought.news);
}

static void depart(BlockOrder *order, const Sync *sync) {
  const uint32_t warp = sync->actor.warp;
  News news = {0};
  if (sync->is_of_cluster && order->peers) news_learn(&news, &far_handover(order, sync)->news);
  const Handover *handover = handover_for(order, sync);
  news_learn(&news, &handover->news);
  order->now++;
  if (sync->actor.mask == lanes_of(order, warp)) {
    if (!order->heard) order->heard = mem_alloc(warp_count(order), sizeof *order->heard);
    raise_times(&order->heard[warp], &handover->times);
  } else {
    learn_times(order, &handover->times, UINT32_MAX, &news.of[NEWS_KNOWN]);
  }
  /* Lanes mostly know the same, and then come to share what they learn. */
  News before = {0}, *last = NULL;
  EACH_LANE (lane, order->each || news.of[NEWS_KNOWN] ? sync->actor.mask : 0) {
    News *own = &threads_of(order)[warp * WARP_LANES + lane].news;
    const bool is_alike = last && !memcmp(own, &before, sizeof before);
    if (!is_alike) news_free(&before), news_learn(&before, own);
    if (is_alike && memcmp(own, last, sizeof *own) != 0) news_free(own);
    news_learn(own, is_alike ? last : &news);
    last = own;
  }
  news_free(&before);
  news_free(&news);
}

static void acquire_at_fence(BlockOrder *order, ThreadOrder *thread, int scope) {
  Knowledge **known = &thread->news.of[NEWS_KNOWN], **seen = &thread->news.of[NEWS_SEEN + scope];
  knowledge_learn(known, order->common.of[NEWS_SEEN + scope]);
  knowledge_learn(known, *seen);
  knowledge_release(*seen);
  *seen = NULL;
}

static void pass_fence(BlockOrder *order, const Sync *sync) {
  order->now++;
  EACH_LANE (lane, sync->actor.mask) {
    const uint32_t number = sync->actor.warp * WARP_LANES + lane;
    ThreadOrder *thread = &threads_of(order)[number];
    EACH_SCOPE(scope, order, sync->acquires ? (int)sync->scope : -1)
    acquire_at_fence(order, thread, scope);
    EACH_SCOPE(scope, order, sync->releases ? (int)sync->scope : -1) {
      fence_free(&thread->fences[scope]);
      thread->fences[scope] = fence_now(order, number);
      knowledge_retain(thread->fences[scope].known);
      knowledge_retain(thread->fences[scope].common);
    }
  }
}

void order_sync(BlockOrder *order, const Sync *sync) {
  switch (sync->kind) {
    case SYNC_BLOCK: return meet_in_block(order);
    case SYNC_WARP: return meet_in_warp(order, sync->actor.warp, sync->actor.mask);
    case SYNC_SHUFFLE: return share_news(order, sync->actor.warp, sync->actor.mask);
    case SYNC_ARRIVE: return arrive(order, sync);
    case SYNC_DEPART: return depart(order, sync);
    case SYNC_FENCE: return pass_fence(order, sync);
    case SYNC_PROXY:
    case SYNC_LAUNCH: return;
  }
}

static PtxScope reach_of(const Access *access) {
  if (access->site->strength == STRENGTH_BLOCK) return SCOPE_BLOCK;
  return access->site->is_of_cluster || !access->array->use ? SCOPE_CLUSTER : SCOPE_DEVICE;
}

static Mailboxes *mailboxes_of(BlockOrder *order, int scope) {
  return scope == SCOPE_DEVICE ? order->device
         : scope               ? &order->peers[0]->of_cluster
                               : &order->local;
}

/* Many programs expect an atomic or a volatile read with no stated order to acquire. */
void order_acquire(BlockOrder *order, const Access *access) {
  const Site *site = access->site;
  if (site->kind == ACCESS_WRITE) return;
  EACH_SCOPE(scope, order, reach_of(access)) {
    const Mailboxes *mailboxes = mailboxes_of(order, scope);
    EACH_LANE (lane, mailboxes->known.count ? access->actor.mask : 0) {
      Knowledge *told = look_in(mailboxes, access_place(access, lane));
      if (!told) continue;
      News *news = &threads_of(order)[access->actor.warp * WARP_LANES + lane].news;
      knowledge_learn(&news->of[site->acquires ? NEWS_KNOWN : NEWS_SEEN + scope], told);
      if (!site->acquires && !site->is_relaxed) knowledge_learn(&news->of[NEWS_HOPED], told);
    }
  }
}

static void tell(BlockOrder *order, const Access *access, uint32_t lane, int scope) {
  const uint32_t number = access->actor.warp * WARP_LANES + lane;
  const ThreadOrder *thread = &order->each[number];
  const bool releases = access->site->releases;
  const Fence fence = releases ? fence_now(order, number) : thread->fences[scope];
  Knowledge *own = thread->news.of[NEWS_RELEASED + scope],
            *common = order->common.of[NEWS_RELEASED + scope];
  if (!fence.time && !own && !common) return;
  Knowledge **to = mailbox(mailboxes_of(order, scope), access_place(access, lane));
  publish(order, number, &fence, to);
  knowledge_learn(to, own);
  knowledge_learn(to, common);
  if (!releases || order->is_strict) return;
  knowledge_learn(to, thread->news.of[NEWS_HOPED]);
  knowledge_learn(to, order->common.of[NEWS_HOPED]);
}

void order_release(BlockOrder *order, const Access *access) {
  const Site *site = access->site;
  if (site->kind == ACCESS_READ || !(order->each || site->releases)) return;
  threads_of(order);
  order->now += site->releases;
  EACH_LANE (lane, access->actor.mask)
    EACH_SCOPE(scope, order, reach_of(access)) tell(order, access, lane, scope);
}
