#include "check/order.h"

#include <string.h>

/* A key of knowledge is a block and one of its threads, one of its warps or the whole of it. */
enum { KEY_WARPS = MAX_BLOCK_THREADS, KEY_WHOLE = KEY_WARPS + MAX_WARPS, KEY_BITS = 11 };

/* The clocks as they were at a fence. */
typedef struct {
  uint32_t time, barrier_time, warp_time;
} Fence;

typedef struct ThreadOrder {
  Knowledge *known;
  Knowledge *seen; /* through relaxed reads: known from the next fence on */
  Fence fences[2]; /* the last of any scope, and the last for the whole device */
} ThreadOrder;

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

void order_start(BlockOrder *order, uint64_t block, uint32_t threads, Mailboxes *device) {
  *order = (BlockOrder){.block = block, .threads = threads, .device = device};
}

void order_free(BlockOrder *order) {
  if (!order->each && !order->lane_times && !order->handovers.count) return;
  for (uint32_t i = 0; order->each && i < warp_count(order) * WARP_LANES; i++) {
    knowledge_release(order->each[i].known);
    knowledge_release(order->each[i].seen);
  }
  VEC_EACH (handover, order->handovers) knowledge_release(handover->known);
  map_free(&order->handover_numbers);
  void *blocks[] = {order->handovers.items, order->heard, order->lane_times, order->each};
  for (size_t i = 0; i < COUNT_OF(blocks); i++) free(blocks[i]);
  knowledge_release(order->common);
  mailboxes_free(&order->local);
}

static bool knows(const Knowledge *known, ThreadId other, uint32_t time) {
  return known &&
         (time < knowledge_get(known, key_of(other.block, KEY_WHOLE)) ||
          time < knowledge_get(known, key_of(other.block, other.thread)) ||
          time < knowledge_get(known, key_of(other.block, KEY_WARPS + other.thread / WARP_LANES)));
}

bool order_is_known(const BlockOrder *order, ThreadId other, uint32_t time, uint32_t thread) {
  const uint32_t warp = thread / WARP_LANES;
  if (other.block == order->block && other.thread / WARP_LANES == warp && has_parted(order, warp) &&
      time < order->lane_times[warp][thread % WARP_LANES][other.thread % WARP_LANES])
    return true;
  return order->each &&
         (knows(order->common, other, time) || knows(order->each[thread].known, other, time));
}

bool order_has_fenced(const BlockOrder *order, uint32_t thread) {
  return order->each && order->each[thread].fences[0].time;
}

static Fence fence_now(BlockOrder *order, uint32_t warp) {
  return (Fence){++order->now, order->barrier_time, order->warp_times[warp]};
}

static void learn_times(const BlockOrder *order, const WarpTimes *times, Knowledge **into) {
  for (uint32_t warp = 0; warp < warp_count(order); warp++)
    knowledge_raise(into, key_of(order->block, KEY_WARPS + warp), times->warps[warp]);
}

static void publish(const BlockOrder *order, uint32_t thread, Fence fence, Knowledge **to) {
  const uint32_t warp = thread / WARP_LANES;
  knowledge_learn(to, order->each[thread].known);
  knowledge_learn(to, order->common);
  knowledge_raise(to, key_of(order->block, thread), fence.time);
  knowledge_raise(to, key_of(order->block, KEY_WHOLE), fence.barrier_time);
  knowledge_raise(to, key_of(order->block, KEY_WARPS + warp), fence.warp_time);
  if (order->heard) learn_times(order, &order->heard[warp], to);
  for (uint32_t lane = 0; has_parted(order, warp) && lane < WARP_LANES; lane++)
    knowledge_raise(to, key_of(order->block, warp * WARP_LANES + lane),
                    MIN(order->lane_times[warp][thread % WARP_LANES][lane], fence.time));
}

/* Threads that meet pool their knowledge. If some have fenced since they last met, any of them may
 * signal for all: "write, fence, barrier, and thread 0 sets the flag" is correct. */
static void pool(BlockOrder *order, uint32_t first_warp, uint32_t warps, uint32_t mask,
                 uint32_t last_met, Knowledge **into) {
  bool has_fenced[2] = {false, false};
  for (int pass = 0; pass < 2; pass++) {
    for (uint32_t warp = first_warp; warp < first_warp + warps; warp++) {
      EACH_LANE (lane, mask) {
        ThreadOrder *thread = &order->each[warp * WARP_LANES + lane];
        if (!pass)
          knowledge_learn(into, thread->known);
        else if (into != &order->common)
          knowledge_learn(&thread->known, *into);
        for (int scope = 0; scope < 2; scope++) {
          if (!pass)
            has_fenced[scope] |= thread->fences[scope].time > last_met;
          else if (has_fenced[scope])
            thread->fences[scope] =
                (Fence){order->now, order->barrier_time, order->warp_times[warp]};
        }
      }
    }
  }
}

static void meet_in_warp(BlockOrder *order, uint32_t warp, uint32_t mask) {
  const uint32_t last_met = order->warp_times[warp];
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
  Knowledge *pooled = NULL;
  if (order->each) pool(order, warp, 1, mask, last_met, &pooled);
  knowledge_release(pooled);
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
    knowledge_release(handover->known);
    *handover = (Handover){.round = sync->round};
  }
  return handover;
}

static bool is_whole_warp(const BlockOrder *order, const Actor *actor) {
  const uint32_t lanes = order->threads - actor->warp * WARP_LANES;
  return actor->mask == (lanes < WARP_LANES ? (1u << lanes) - 1 : ALL_LANES);
}

static void raise_times(WarpTimes *restrict times, const WarpTimes *restrict other) {
  for (int warp = 0; warp < MAX_WARPS; warp++)
    times->warps[warp] = MAX(times->warps[warp], other->warps[warp]);
}

static void arrive(BlockOrder *order, const Sync *sync) {
  const uint32_t warp = sync->actor.warp;
  const Fence fence = fence_now(order, warp);
  Handover *handover = handover_for(order, sync);
  if (!is_whole_warp(order, &sync->actor)) {
    threads_of(order);
    EACH_LANE (lane, sync->actor.mask)
      publish(order, warp * WARP_LANES + lane, fence, &handover->known);
    return;
  }
  if (order->heard) raise_times(&handover->times, &order->heard[warp]);
  handover->times.warps[warp] = fence.time;
  EACH_LANE (lane, order->each ? sync->actor.mask : 0)
    knowledge_learn(&handover->known, order->each[warp * WARP_LANES + lane].known);
}

static void depart(BlockOrder *order, const Sync *sync) {
  const uint32_t warp = sync->actor.warp;
  const Handover *handover = handover_for(order, sync);
  Knowledge *known = NULL;
  knowledge_learn(&known, handover->known);
  order->now++;
  if (is_whole_warp(order, &sync->actor)) {
    if (!order->heard) order->heard = mem_alloc(warp_count(order), sizeof *order->heard);
    raise_times(&order->heard[warp], &handover->times);
  } else {
    learn_times(order, &handover->times, &known);
  }
  EACH_LANE (lane, known ? sync->actor.mask : 0)
    knowledge_learn(&threads_of(order)[warp * WARP_LANES + lane].known, known);
  knowledge_release(known);
}

void order_sync(BlockOrder *order, const Sync *sync) {
  const uint32_t warp = sync->actor.warp;
  if (sync->kind == SYNC_WARP) return meet_in_warp(order, warp, sync->actor.mask);
  if (sync->kind == SYNC_ARRIVE) return arrive(order, sync);
  if (sync->kind == SYNC_DEPART) return depart(order, sync);
  if (sync->kind == SYNC_BLOCK) {
    const uint32_t last_met = order->barrier_time;
    order->barrier_time = ++order->now;
    if (order->each) pool(order, 0, warp_count(order), ALL_LANES, last_met, &order->common);
    return;
  }
  const Fence fence = fence_now(order, warp);
  EACH_LANE (lane, sync->actor.mask) {
    ThreadOrder *thread = &threads_of(order)[warp * WARP_LANES + lane];
    knowledge_learn(&thread->known, thread->seen);
    thread->fences[0] = thread->fences[sync->scope == STRENGTH_DEVICE] = fence;
  }
}

static uint64_t place_of(const Access *access, uint32_t lane) {
  return (access->array->use ? access->array->use->whole.address : SLOT_ADDRESS(SLOT_SHARED)) +
         access_offset(access, lane);
}

/* An atomic or volatile read with no stated order acquires at once, as programs expect of it. */
void order_acquire(BlockOrder *order, const Access *access) {
  const Site *site = access->site;
  const bool hears_device =
      access->array->use && site->strength != STRENGTH_BLOCK && order->device->known.count;
  if (site->kind == ACCESS_WRITE || !(order->local.known.count || hears_device)) return;
  EACH_LANE (lane, access->actor.mask) {
    Knowledge *local = look_in(&order->local, place_of(access, lane));
    Knowledge *device = hears_device ? look_in(order->device, place_of(access, lane)) : NULL;
    if (!local && !device) continue;
    ThreadOrder *thread = &threads_of(order)[access->actor.warp * WARP_LANES + lane];
    Knowledge **into = site->is_relaxed ? &thread->seen : &thread->known;
    knowledge_learn(into, local);
    knowledge_learn(into, device);
  }
}

void order_release(BlockOrder *order, const Access *access) {
  const Site *site = access->site;
  if (site->kind == ACCESS_READ || !(order->each || site->releases)) return;
  const Fence own = site->releases ? fence_now(order, access->actor.warp) : (Fence){0};
  const bool reaches_device = access->array->use && site->strength != STRENGTH_BLOCK;
  EACH_LANE (lane, access->actor.mask) {
    const uint32_t thread = access->actor.warp * WARP_LANES + lane;
    for (int scope = 0; scope <= reaches_device; scope++) {
      const Fence fence = site->releases ? own : order->each[thread].fences[scope];
      threads_of(order);
      if (fence.time)
        publish(order, thread, fence,
                mailbox(scope ? order->device : &order->local, place_of(access, lane)));
    }
  }
}
