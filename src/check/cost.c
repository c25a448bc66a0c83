#include "check/cost.h"

#include <string.h>

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };
/* A wasteful line costs this many times the least, and wastes this much in each request. */
#define UNCOALESCED_RATIO 2.9
#define CONFLICT_RATIO 2.1
enum { WASTED_SECTORS = 4, WASTED_PASSES = 1 };

Cost cost_of_units(const uint64_t *units, size_t count, uint64_t unit_bytes, bool is_shared) {
  const uint64_t pass_bytes = is_shared ? BANKS * BANK_BYTES : SECTOR_BYTES;
  Cost cost = {.least = (count * unit_bytes + pass_bytes - 1) / pass_bytes};
  uint32_t passes[BANKS] = {0};
  for (size_t i = 0; i < count; i++) {
    const uint64_t offset = units[i] * unit_bytes;
    if (is_shared) {
      const uint64_t depth = ++passes[offset / BANK_BYTES % BANKS];
      cost.paid = MAX(cost.paid, depth);
    } else {
      cost.paid += !i || offset / SECTOR_BYTES != units[i - 1] * unit_bytes / SECTOR_BYTES;
    }
  }
  return cost;
}

Cost cost_of_request(const Access *access) {
  const bool is_shared = access->array->label.space == SPACE_SHARED;
  const uint64_t unit_bytes = is_shared ? MAX(access->bytes, BANK_BYTES) : access->bytes;
  uint64_t units[WARP_LANES];
  size_t count = 0;
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t unit = access_offset(access, lane) / unit_bytes;
    size_t place = count;
    while (place && units[place - 1] > unit) place--;
    if (place && units[place - 1] == unit) continue;
    if (place < count) memmove(units + place + 1, units + place, (count - place) * sizeof *units);
    units[place] = unit;
    count++;
  }
  return cost_of_units(units, count, unit_bytes, is_shared);
}

bool cost_is_wasteful(Cost total, uint64_t requests, bool is_shared) {
  return (double)total.paid >=
             (double)total.least * (is_shared ? CONFLICT_RATIO : UNCOALESCED_RATIO) &&
         total.paid >= total.least + requests * (is_shared ? WASTED_PASSES : WASTED_SECTORS);
}
