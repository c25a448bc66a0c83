/* Warns of lines whose requests cost far more than they need: in global memory, sectors of 32
 * bytes; in shared memory, passes through its 32 banks. */
#include "sim/events.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };
/* Costs repeat, so a sample tells them: some blocks spread over the grid, and each one's first
 * requests on each line. */
enum { SAMPLED_BLOCKS = 16, SAMPLED_REQUESTS = 512 };
/* A line must cost this many times the least, and waste this much in each request. */
#define UNCOALESCED_RATIO 2.9
#define CONFLICT_RATIO 2.1
enum { WASTED_SECTORS = 4, WASTED_PASSES = 1 };

typedef struct {
  LineId line;
  int array;
  AccessKind kind;
  uint64_t requests, cost, least;
} Use;

typedef struct Traffic {
  WatchedLaunch *launch;
  struct Traffic *whole; /* of a block's, the launch's; NULL in a block that is not sampled */
  VEC(Use) uses;
} Traffic;

static Use *use_for(Traffic *traffic, Use key) {
  VEC_EACH (use, traffic->uses)
    if (use->line == key.line && use->array == key.array && use->kind == key.kind) return use;
  VEC_PUSH(traffic->uses, (Use){.line = key.line, .array = key.array, .kind = key.kind});
  return &VEC_LAST(traffic->uses);
}

static size_t list_distinct(const Access *access, uint64_t unit_bytes, uint64_t *units) {
  size_t count = 0;
  EACH_LANE (lane, access->actor.mask) {
    const uint64_t unit = access->offsets[lane] / unit_bytes;
    size_t seen = count;
    while (seen && units[seen - 1] != unit) seen--;
    if (!seen) units[count++] = unit;
  }
  return count;
}

static void watch_access(void *state, const Access *access) {
  Traffic *traffic = state;
  const SimArray *array = access->array;
  const bool is_shared = array->label.space == SPACE_SHARED;
  if (!traffic->whole || array->index < 0 || (!is_shared && array->label.space != SPACE_GLOBAL) ||
      access->site->is_piece || access->site->is_echo || access->site->kind == ACCESS_ATOMIC)
    return;
  Use *use =
      use_for(traffic,
              (Use){.line = access->actor.line, .array = array->index, .kind = access->site->kind});
  if (use->requests == SAMPLED_REQUESTS) return;
  uint64_t units[WARP_LANES], passes[BANKS] = {0}, cost = 0;
  const uint64_t unit_bytes = is_shared ? MAX(access->bytes, BANK_BYTES) : access->bytes;
  const size_t count = list_distinct(access, unit_bytes, units),
               pass_bytes = is_shared ? BANKS * BANK_BYTES : SECTOR_BYTES;
  for (size_t i = 0; is_shared && i < count; i++) {
    const uint64_t depth = ++passes[units[i] * unit_bytes / BANK_BYTES % BANKS];
    cost = MAX(cost, depth);
  }
  use->requests++;
  use->least += (count * unit_bytes + pass_bytes - 1) / pass_bytes;
  use->cost += is_shared ? cost : list_distinct(access, SECTOR_BYTES, units);
}

static void *start(WatchedLaunch *launch) {
  Traffic *traffic = mem_alloc(1, sizeof *traffic);
  traffic->launch = launch;
  return traffic;
}

static void *start_block(void *state, uint64_t block) {
  Traffic *whole = state, *traffic = start(whole->launch);
  traffic->whole =
      block % ((shape_blocks(&whole->launch->request->shape) / SAMPLED_BLOCKS) | 1) ? NULL : whole;
  return traffic;
}

static void finish_block(void *state) {
  Traffic *traffic = state;
  VEC_EACH (use, traffic->uses) {
    pthread_mutex_lock(&traffic->launch->lock);
    Use *total = use_for(traffic->whole, *use);
    total->requests += use->requests;
    total->cost += use->cost;
    total->least += use->least;
    pthread_mutex_unlock(&traffic->launch->lock);
  }
  free(traffic->uses.items);
  free(traffic);
}

static void finish(void *state, bool is_complete) {
  Traffic *traffic = state;
  for (AccessKind kind = ACCESS_READ; is_complete && kind <= ACCESS_WRITE; kind++) {
    VEC_EACH (use, traffic->uses) {
      const SimArray *array = &traffic->launch->arrays[use->array];
      const bool is_shared = array->label.space == SPACE_SHARED;
      const double cost = (double)use->cost / (double)use->requests,
                   least = (double)use->least / (double)use->requests;
      if (use->kind != kind || cost < least * (is_shared ? CONFLICT_RATIO : UNCOALESCED_RATIO) ||
          cost - least < (is_shared ? WASTED_PASSES : WASTED_SECTORS))
        continue;
      findings_add(traffic->launch->request->findings,
                   &(Finding){.kind = is_shared ? FINDING_BANK_CONFLICT : FINDING_UNCOALESCED,
                              .first = {.at = traffic->launch->lines[use->line],
                                        .action = access_action(kind)},
                              .has_array = true,
                              .array = array->label,
                              .figures = {cost, least}});
    }
  }
  free(traffic->uses.items);
  free(traffic);
}

const Watcher checker_traffic = {start, finish, start_block, finish_block, .access = watch_access};
