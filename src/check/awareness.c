#include "check/awareness.h"

static bool is_carried(const Awareness *aware, uint64_t carrier) {
  for (unsigned i = 0; i < aware->carrier_count; i++)
    if (aware->carriers[i] == carrier) return true;
  return false;
}

static void carry(Awareness *aware, uint64_t carrier) {
  if (is_carried(aware, carrier)) return;
  aware->is_common |= aware->carrier_count == MAX_CARRIERS;
  if (!aware->is_common) aware->carriers[aware->carrier_count++] = carrier;
}

void awareness_add(Awareness *aware, const Flight *flight) {
  if (!aware->is_done) {
    aware->threads = (ThreadSet){0};
    aware->is_done = true, aware->is_common = false, aware->ranks = aware->carrier_count = 0;
  }
  if (flight->stage == FLIGHT_SIGNALS)
    carry(aware, flight->barrier);
  else
    aware->threads.lanes[flight->actor.warp] |= flight->actor.mask;
}

void awareness_follow(Awareness *aware, const Sync *sync, int rank) {
  if (!aware->is_done || aware->is_common) return;
  uint32_t *lanes = &aware->threads.lanes[sync->actor.warp];
  const bool knows = rank < 0 ? *lanes & sync->actor.mask : aware->ranks >> rank & 1;
  /* A named barrier is its own block's. */
  const bool is_shared = sync->barrier >> 62;
  const uint64_t carrier = sync->barrier ^ sync->round << 32;
  if (sync->kind == SYNC_ARRIVE && knows && (rank < 0 || is_shared)) carry(aware, carrier);
  if (sync->kind == SYNC_DEPART && (rank < 0 || is_shared) && is_carried(aware, carrier)) {
    if (rank < 0)
      *lanes |= sync->actor.mask;
    else
      aware->ranks |= 1u << rank;
  }
  if (rank >= 0) return;
  if (sync->kind == SYNC_WARP && knows) *lanes |= sync->actor.mask;
  /* What a thread signals after a fence is not followed, so it is taken to reach all. */
  aware->is_common |= sync->kind == SYNC_FENCE && knows;
  for (int warp = 0; sync->kind == SYNC_BLOCK && warp < MAX_WARPS; warp++)
    aware->is_common |= aware->threads.lanes[warp] != 0;
}
