/* Warns of lines whose requests cost far more than they need: in global memory, sectors of 32
 * bytes; in shared memory, passes through its 32 banks. */
#include "check/cost.h"

/* Costs repeat, so a sample tells them: some blocks spread over the grid, and each one's first
 * requests on each line. */
enum { SAMPLED_BLOCKS = 16, SAMPLED_REQUESTS = 512 };

typedef struct {
  LineId line;
  int array;
  AccessKind kind;
  uint64_t requests;
  Cost cost;
  unsigned bytes; /* of each lane */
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
  use->requests++;
  use->bytes = access->bytes;
  cost_add(&use->cost, cost_of_request(access));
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
    total->bytes = use->bytes;
    cost_add(&total->cost, use->cost);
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
      if (use->kind != kind || !cost_is_wasteful(use->cost, use->requests, is_shared)) continue;
      const double requests = (double)use->requests;
      findings_add(traffic->launch->request->findings,
                   &(Finding){.cause = is_shared ? CAUSE_BANK_CONFLICT : CAUSE_UNCOALESCED,
                              .first = {.at = traffic->launch->lines[use->line],
                                        .has_action = true,
                                        .action = kind},
                              .has_array = true,
                              .array = array->label,
                              .access_bytes = use->bytes,
                              .cost = {(double)use->cost.paid / requests,
                                       (double)use->cost.least / requests}});
    }
  }
  free(traffic->uses.items);
  free(traffic);
}

const Watcher checker_traffic = {start, finish, start_block, finish_block, .access = watch_access};
