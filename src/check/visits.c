#include "check/visits.h"

typedef struct Visit {
  const SimArray *array; /* NULL if there is none */
  uint64_t block, phase;
  uint32_t time, offset_bytes, bytes;
  PlaceId place;
  AccessKind kind;
} Visit;

void visits_sync(Visits *own, const Sync *sync) {
  if (!sync->is_of_cluster) return;
  __typeof__(own->arrivals[0]) *arrival = &own->arrivals[sync->actor.warp];
  if (sync->kind == SYNC_DEPART) {
    own->passed_phases = MAX(own->passed_phases, sync->round + 1);
  } else {
    arrival->lanes = sync->actor.mask | (arrival->phase == sync->round ? arrival->lanes : 0);
    arrival->phase = sync->round;
  }
}

static void report(Tally *tally, const Visit *visit, uint32_t thread, uint64_t host,
                   FindingCause cause) {
  const Actor actor = {visit->block, thread / WARP_LANES, .place = visit->place};
  const Access access = {actor, .array = visit->array, .bytes = visit->bytes};
  Finding finding = {
      .cause = cause,
      .first = tally_accessor(tally->launch, &actor, thread % WARP_LANES, visit->kind),
      .second = {.has_thread = true, .who.block = host},
      .race.apart = APART_IN_GRID};
  tally_add_access(tally, &finding, &access, thread % WARP_LANES, visit->offset_bytes);
}

void visits_note(const Visits *own, Visits *hosts, const BlockOrder *order, Tally *tally,
                 const Access *access) {
  const Actor *actor = &access->actor;
  const BlockOrder *host = order->peers[access->array->rank];
  const size_t count = (size_t)tally->launch->request->shape.cluster_blocks * order->threads;
  if (!hosts->of_visitors) hosts->of_visitors = mem_alloc(count, sizeof(Visit));
  EACH_LANE (lane, actor->mask) {
    const uint32_t thread = actor->warp * WARP_LANES + lane;
    Visit *visit = &hosts->of_visitors[order->rank * order->threads + thread];
    *visit =
        (Visit){access->array,
                actor->block,
                own->arrivals[actor->warp].phase + (own->arrivals[actor->warp].lanes >> lane & 1),
                order->now,
                (uint32_t)access_offset(access, lane),
                access->bytes,
                actor->place,
                access->site->kind};
    if (!own->passed_phases && !order_has_heard_of(order, host->block, thread))
      report(tally, visit, thread, host->block, CAUSE_UNSTARTED);
  }
}

void visits_finish(Visits *own, const BlockOrder *order, Tally *tally) {
  const uint32_t count =
      own->of_visitors ? tally->launch->request->shape.cluster_blocks * order->threads : 0;
  Knowledge *known = count ? order_pool(order) : NULL;
  for (uint32_t i = 0; i < count && *tally->launch->state == RUN_GOING; i++) {
    const Visit *visit = &own->of_visitors[i];
    const ThreadId who = {visit->block, i % order->threads};
    if (visit->array && visit->phase >= own->passed_phases && !order_knows(known, who, visit->time))
      report(tally, visit, who.thread, order->block, CAUSE_ENDED);
  }
  knowledge_release(known);
  free(own->of_visitors);
  *own = (Visits){0};
}
