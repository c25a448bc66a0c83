#include "runtime/repeats.h"

#include <string.h>

#include "base/room.h"

enum { MAX_REPEATS = 64 };

/* Stands for all the memory that has no allocation. */
static uint64_t others_version;

static bool are_alike(const Launch *a, const Launch *b) {
  return !memcmp(&a->shape, &b->shape, sizeof a->shape) && a->is_cooperative == b->is_cooperative &&
         !memcmp(a->params, b->params, a->kernel->source->param_bytes);
}

/* The list has the latest first. */
Repeat *repeats_find(const Launch *launch) {
  Kernel *kernel = launch->kernel;
  size_t place = 0;
  while (place < kernel->repeats.count && !are_alike(kernel->repeats.items[place]->launch, launch))
    place++;
  const bool is_new = place == kernel->repeats.count;
  if (is_new && place < MAX_REPEATS) VEC_PUSH(kernel->repeats, mem_alloc(1, sizeof(Repeat)));
  place = MIN(place, kernel->repeats.count - 1);
  Repeat *repeat = kernel->repeats.items[place];
  memmove(kernel->repeats.items + 1, kernel->repeats.items, place * sizeof(Repeat *));
  kernel->repeats.items[0] = repeat;
  if (!is_new) return repeat;
  static uint64_t count;
  reach_free(&repeat->reach);
  free(repeat->launch);
  *repeat = (Repeat){.launch = (Launch *)work_copy(&launch->work),
                     .number = ++count,
                     .findings = {repeat->findings.items, 0, repeat->findings.capacity}};
  return repeat;
}

/* What the host can reach may change unseen. */
static bool is_untouched(const Repeat *repeat) {
  const Kernel *kernel = repeat->launch->kernel;
  if (!repeat->reach.launch || kernel->prints || kernel->allocates || repeat->reach.has_others)
    return false;
  VEC_EACH (touch, repeat->reach.touches)
    if (touch->allocation->version != touch->version || touch->allocation->kind != MEMORY_DEVICE)
      return false;
  return !repeat->reach.reads_others || repeat->others_version == others_version;
}

bool repeats_may_skip(const Repeat *repeat, bool follows_device) {
  return repeat->is_settled && (repeat->reach.follows_device || !follows_device) &&
         is_untouched(repeat);
}

/* A kernel that does change its memory each time is compared ever more seldom. */
void repeats_before(Repeat *repeat) {
  repeat->streak = is_untouched(repeat) ? repeat->streak + 1 : 0;
  if (!repeat->streak || repeat->streak & (repeat->streak - 1)) return;
  VEC_EACH (touch, repeat->reach.touches) {
    const SimRegion *region = touch->allocation->region;
    uint8_t *copy = touch->has_written && room_has(region->bytes) ? malloc(region->bytes) : NULL;
    VEC_PUSH(repeat->before, copy ? memcpy(copy, region->data, region->bytes) : NULL);
  }
}

static bool is_as_before(const Repeat *repeat, const Touch *now) {
  for (size_t i = 0; i < repeat->before.count; i++)
    if (repeat->reach.touches.items[i].allocation == now->allocation)
      return repeat->before.items[i] &&
             !memcmp(repeat->before.items[i], now->allocation->region->data,
                     now->allocation->bytes);
  return false;
}

bool repeats_after(Repeat *repeat, Reach *reach) {
  bool changes = false, feeds_itself = false;
  VEC_EACH (touch, reach->touches) {
    changes |= touch->has_written && !is_as_before(repeat, touch);
    feeds_itself |= touch->has_written && touch->may_read;
  }
  VEC_EACH (copy, repeat->before) free(*copy);
  free(repeat->before.items);
  repeat->before = (__typeof__(repeat->before)){0};
  repeat->is_settled = !changes || !feeds_itself;
  repeat->others_version = others_version += reach->has_others;
  reach_free(&repeat->reach);
  repeat->reach = *reach;
  return changes;
}

void repeats_stamp(Repeat *repeat) {
  VEC_EACH (touch, repeat->reach.touches) touch->version = touch->allocation->version;
}
