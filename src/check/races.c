/* Finds two accesses to one byte, by different threads, with a write among them and no order.
 *
 * A cell keeps its last plain write, and two other accesses from threads as far apart as possible,
 * so that whoever writes next is unordered with one of them if with any. */
#include <string.h>

#include "check/order.h"
#include "check/shadow.h"
#include "check/tally.h"

/* A record, from its lowest bits: thread, line, manner, and then block and time. */
enum {
  THREAD_BITS = 10,
  LINE_AT = THREAD_BITS,
  MANNER_AT = LINE_AT + LINE_BITS,
  BLOCK_AT = MANNER_AT + 5
};
/* A manner is a Strength and these. A signal is a volatile access that polls, or follows a fence. */
enum { WRITES = 4, UPDATES = 8, SIGNALS = 16 };

typedef struct Races {
  WatchedLaunch *launch;
  unsigned block_bits;
  Mailboxes mailboxes;
  VEC(SimRegion *) regions; /* that have shadows */
  VEC(PlanePool *) pools, idle_pools;
  _Atomic size_t taken_bytes;
} Races;

typedef struct {
  Races *races;
  BlockOrder order;
  Tally tally;
  PlanePool *pool;
  Chunk *shared;
  /* Reads of shared memory cannot race until something writes it. Most phases between two barriers
   * never do, so their reads wait here, and are dropped at the barrier. */
  VEC(Access) waiting;
  bool has_written_shared;
} BlockRaces;

enum { MAX_WAITING_READS = 2048 };

/* One lane's access. */
typedef struct {
  BlockRaces *state;
  const Access *access;
  uint32_t lane;
  Record record;
} Visitor;

static uint32_t thread_of(Record record) { return record & (MAX_BLOCK_THREADS - 1); }
static LineId line_of(Record record) { return record >> LINE_AT & ((1 << LINE_BITS) - 1); }
static unsigned manner_of(Record record) { return record >> MANNER_AT & 31; }
static Strength strength_of(Record record) { return manner_of(record) & 3; }
static uint32_t time_of(const Races *races, Record record) {
  return (uint32_t)(record >> BLOCK_AT >> races->block_bits) - 1;
}
static ThreadId who_of(const Races *races, Record record) {
  return (ThreadId){record >> BLOCK_AT & (((uint64_t)1 << races->block_bits) - 1),
                    thread_of(record)};
}

static size_t chunk_bytes(size_t bytes) { return ((bytes >> CHUNK_SHIFT) + 1) * sizeof(Chunk); }
static bool is_mapped(const SimRegion *region) { return region->bytes > 1 << 16; }

static void *start(WatchedLaunch *launch) {
  Races *races = mem_alloc(1, sizeof *races);
  races->launch = launch;
  while ((shape_blocks(&launch->request->shape) - 1) >> races->block_bits && races->block_bits < 32)
    races->block_bits++;
  return races;
}

static void finish(void *state, bool is_complete) {
  (void)is_complete;
  Races *races = state;
  VEC_EACH (region, races->regions) {
    if (is_mapped(*region))
      mem_unmap((*region)->shadow, chunk_bytes((*region)->bytes));
    else
      free((*region)->shadow);
    (*region)->shadow = NULL;
  }
  VEC_EACH (pool, races->pools) {
    arena_free(&(*pool)->arena);
    free(*pool);
  }
  mailboxes_free(&races->mailboxes);
  free(races->regions.items);
  free(races->pools.items);
  free(races->idle_pools.items);
  free(races);
}

static void *start_block(void *state, uint64_t block) {
  Races *races = state;
  BlockRaces *own = mem_alloc(1, sizeof *own);
  own->races = races;
  own->order = (BlockOrder){.block = block,
                            .threads = shape_threads(&races->launch->request->shape),
                            .device = &races->mailboxes};
  own->tally.launch = races->launch;
  return own;
}

static void finish_block(void *state) {
  BlockRaces *own = state;
  Races *races = own->races;
  for (size_t i = 0; own->shared && i < chunk_bytes(races->launch->shared_bytes) / sizeof(Chunk);
       i++)
    shadow_clear(own->pool, &own->shared[i]);
  if (own->pool && own->pool->taken_bytes + races->taken_bytes > races->launch->spare_bytes)
    races->launch->is_starved = true;
  if (own->pool) {
    races->taken_bytes += own->pool->taken_bytes;
    own->pool->taken_bytes = 0;
    pthread_mutex_lock(&races->launch->lock);
    VEC_PUSH(races->idle_pools, own->pool);
    pthread_mutex_unlock(&races->launch->lock);
  }
  tally_finish(&own->tally);
  order_free(&own->order);
  free(own->shared);
  free(own->waiting.items);
  free(own);
}

static PlanePool *pool_of(BlockRaces *own) {
  Races *races = own->races;
  if (own->pool) return own->pool;
  pthread_mutex_lock(&races->launch->lock);
  if (races->idle_pools.count)
    own->pool = races->idle_pools.items[--races->idle_pools.count];
  else
    VEC_PUSH(races->pools, own->pool = mem_alloc(1, sizeof(PlanePool)));
  pthread_mutex_unlock(&races->launch->lock);
  return own->pool;
}

static Chunk *chunks_of(BlockRaces *own, SimRegion *region) {
  Races *races = own->races;
  if (!region)
    return own->shared ? own->shared
                       : (pool_of(own),
                          own->shared = mem_alloc(1, chunk_bytes(races->launch->shared_bytes)));
  Chunk *chunks = __atomic_load_n(&region->shadow, __ATOMIC_ACQUIRE);
  if (chunks) return chunks;
  pthread_mutex_lock(&races->launch->lock);
  if (!(chunks = region->shadow)) {
    chunks = is_mapped(region) ? mem_map(chunk_bytes(region->bytes))
                               : mem_alloc(1, chunk_bytes(region->bytes));
    __atomic_store_n(&region->shadow, chunks, __ATOMIC_RELEASE);
    VEC_PUSH(races->regions, region);
  }
  pthread_mutex_unlock(&races->launch->lock);
  if (!chunks) races->launch->is_starved = true;
  return chunks;
}

/* Judging a pair */

typedef enum { HARMLESS, DOUBTFUL, RACE } Verdict;

static Verdict judge(const Races *races, Record old, Record new) {
  if (!((manner_of(old) | manner_of(new)) & WRITES)) return HARMLESS;
  const Strength a = strength_of(old), b = strength_of(new);
  if (!a || !b) return RACE;
  const bool same_block = who_of(races, old).block == who_of(races, new).block;
  if (a != STRENGTH_VOLATILE || b != STRENGTH_VOLATILE)
    return same_block || (a != STRENGTH_BLOCK && b != STRENGTH_BLOCK) ? HARMLESS : RACE;
  if ((manner_of(old) | manner_of(new)) & SIGNALS) return HARMLESS;
  return same_block && thread_of(old) / WARP_LANES == thread_of(new) / WARP_LANES ? DOUBTFUL : RACE;
}

static Party party_of(const Races *races, Record record) {
  const unsigned manner = manner_of(record);
  return (Party){.at = races->launch->lines[line_of(record)],
                 .has_action = true,
                 .has_thread = true,
                 .action = manner & UPDATES  ? ACCESS_ATOMIC
                           : manner & WRITES ? ACCESS_WRITE
                                             : ACCESS_READ,
                 .who = who_of(races, record)};
}

/* The finding stands at the write, or of two writes at the later line, whichever ran first. */
static void report(const Visitor *v, Record old, Verdict verdict, uint64_t offset) {
  const Races *races = v->state->races;
  Party first = party_of(races, v->record), second = party_of(races, old);
  const int by_writing = (int)(manner_of(old) & WRITES) - (int)(manner_of(v->record) & WRITES);
  const int by_line = second.at.line - first.at.line;
  if (by_writing ? by_writing > 0
      : by_line  ? by_line > 0
                 : thread_precedes(second.who, first.who)) {
    second = first;
    first = party_of(races, old);
  }
  const int64_t at = (int64_t)(offset - v->access->array->start_bytes);
  Finding finding = {.cause = verdict == DOUBTFUL                          ? CAUSE_VOLATILE_RACE
                              : strength_of(old) && strength_of(v->record) ? CAUSE_STRONG_RACE
                                                                           : CAUSE_RACE,
                     .is_warning = verdict == DOUBTFUL,
                     .first = first,
                     .second = second,
                     .has_array = true,
                     .has_offset = true,
                     .array = v->access->array->label,
                     .offset_bytes = at,
                     .least_offset_bytes = at,
                     .greatest_offset_bytes = at,
                     .access_bytes = v->access->bytes / MAX(v->access->bytes / 8, 1)};
  tally_add(&v->state->tally, &finding, v->access->actor.warp, 1u << v->lane);
}

/* Whether the lane writes to the cell what `old` wrote, which is still to land if it is this very
 * instruction's. */
static bool writes_the_same(const Visitor *v, Record old, uint64_t offset, unsigned bytes) {
  const Access *access = v->access;
  if (!access->values || !(manner_of(old) & WRITES) || manner_of(old) & UPDATES) return false;
  const uint32_t lane = thread_of(old) % WARP_LANES;
  const uint64_t within = offset - access->offsets[v->lane];
  const bool is_pending = old - lane == v->record - v->lane && lane < v->lane &&
                          access->actor.mask >> lane & 1 &&
                          access->offsets[lane] == access->offsets[v->lane];
  const uint8_t *theirs =
      is_pending ? access->values + (size_t)lane * access->bytes + within : access->data + offset;
  return !memcmp(theirs, access->values + (size_t)v->lane * access->bytes + within, bytes);
}

static int distance(Record a, Record b, const Races *races) {
  return who_of(races, a).block != who_of(races, b).block
             ? 2
             : thread_of(a) / WARP_LANES != thread_of(b) / WARP_LANES;
}

/* Puts a read, an atomic or a second writer of one value beside the last plain write. `earlier`
 * has a bit for each record that happens before it. */
static void keep_other(const Races *races, Record cell[CELL_RECORDS], unsigned earlier,
                       Record record) {
  const unsigned manner = manner_of(record);
  for (int i = 1; i < CELL_RECORDS; i++)
    if (earlier >> i & 1 && manner_of(cell[i]) == manner) cell[i] = 0;
  int slot = !cell[1] ? 1 : !cell[2] ? 2 : earlier & 2 ? 1 : earlier & 4 ? 2 : 0;
  if (!slot && manner_of(cell[1]) != manner_of(cell[2]))
    slot = manner_of(cell[1]) == manner ? 1 : 2;
  if (!slot && (manner_of(cell[1]) != manner ||
                distance(cell[1], record, races) > distance(cell[1], cell[2], races)))
    slot = 2;
  if (slot) cell[slot] = record;
}

static void update(const Races *races, Record cell[CELL_RECORDS], unsigned earlier, Record record,
                   bool has_twin) {
  if (!(manner_of(record) & WRITES) || manner_of(record) & UPDATES || has_twin ||
      strength_of(record) > STRENGTH_VOLATILE)
    return keep_other(races, cell, earlier, record);
  cell[0] = record;
  for (int i = 1; i < CELL_RECORDS; i++)
    if (earlier >> i & 1) cell[i] = 0;
}

static void visit_cell(const Visitor *v, Chunk *chunk, uint64_t offset) {
  BlockRaces *own = v->state;
  Races *races = own->races;
  const unsigned index = (unsigned)(offset % CHUNK_BYTES) >> chunk->cell_shift;
  Record cell[CELL_RECORDS], before[CELL_RECORDS];
  unsigned earlier = 0;
  bool has_twin = false;
  for (int i = 0; i < CELL_RECORDS; i++) {
    const Record old = cell[i] = before[i] = shadow_get(chunk, i, index);
    if (!old) continue;
    const ThreadId other = who_of(races, old);
    if (order_is_before(&own->order, other, time_of(races, old), thread_of(v->record))) {
      earlier |= 1u << i;
      continue;
    }
    const Verdict verdict = judge(races, old, v->record);
    if (verdict == HARMLESS) continue;
    if (races->launch->is_parallel && other.block != own->order.block)
      races->launch->wants_order = true;
    else if (writes_the_same(v, old, offset, 1u << chunk->cell_shift))
      has_twin = true;
    else
      report(v, old, verdict, offset);
  }
  update(races, cell, earlier, v->record, has_twin);
  for (int i = 0; i < CELL_RECORDS; i++)
    if (cell[i] != before[i]) shadow_set(pool_of(own), chunk, i, index, cell[i]);
}

/* Visits all of a chunk's cells at once, if it can: one for each lane from `record`'s on. */
static bool visit_chunk(BlockRaces *own, Chunk *chunk, Record record, unsigned shift) {
  if (chunk->is_spread || (chunk->is_used && chunk->cell_shift != shift)) return false;
  Record cell[CELL_RECORDS];
  unsigned earlier = 0;
  for (int i = 0; i < CELL_RECORDS; i++) {
    if (!(cell[i] = chunk->planes[i].first)) continue;
    if (order_is_plainly_before(&own->order, who_of(own->races, cell[i]),
                                time_of(own->races, cell[i]), thread_of(record)))
      earlier |= 1u << i;
    else if (judge(own->races, cell[i], record) != HARMLESS)
      return false;
  }
  update(own->races, cell, earlier, record, false);
  for (int i = 0; i < CELL_RECORDS; i++) chunk->planes[i].first = cell[i];
  chunk->cell_shift = (uint8_t)shift;
  chunk->is_used = true;
  return true;
}

/* A barrier orders everything in shared memory, so it leaves nothing there worth remembering. */
static Chunk *open_chunk(BlockRaces *own, Chunk *chunks, const Access *access, uint64_t offset) {
  Chunk *chunk = &chunks[offset >> CHUNK_SHIFT];
  if (access->array->region) {
    while (own->races->launch->is_parallel &&
           atomic_exchange_explicit(&chunk->is_locked, true, memory_order_acquire))
      continue;
  } else if (chunk->epoch != own->order.barrier_time) {
    shadow_clear(own->pool, chunk);
    chunk->epoch = own->order.barrier_time;
  }
  return chunk;
}

static void close_chunk(Chunk *chunk) {
  if (chunk) atomic_store_explicit(&chunk->is_locked, false, memory_order_release);
}

/* Returns the lanes that are left to visit one by one. */
static uint32_t visit_chunks(BlockRaces *own, Chunk *chunks, const Access *access,
                             Record first_record, unsigned shift) {
  uint32_t left = access->actor.mask;
  const unsigned lanes = CHUNK_BYTES >> shift, end = 32 - (unsigned)__builtin_clz(left),
                 first = (unsigned)__builtin_ctz(left);
  for (unsigned lane = first + (unsigned)(-access->offsets[first] % CHUNK_BYTES >> shift);
       lane + lanes <= end; lane += lanes) {
    Chunk *chunk = open_chunk(own, chunks, access, access->offsets[lane]);
    if (visit_chunk(own, chunk, first_record + lane, shift))
      left &= ~(ALL_LANES >> (WARP_LANES - lanes) << lane);
    close_chunk(chunk);
  }
  return left;
}

/* Of the lanes that read one place, two tell as much as all. */
static uint32_t distinct_readers(const Access *access) {
  const uint32_t mask = access->actor.mask;
  if (access->pattern == PATTERN_UNIFORM)
    return (mask & -mask) | 0x80000000u >> __builtin_clz(mask);
  uint32_t repeats = 0;
  for (int lane = 2; lane < WARP_LANES; lane++)
    repeats |= (uint32_t)(access->offsets[lane] == access->offsets[lane - 1]) << lane;
  return mask & ~(repeats & repeats >> 1 & mask << 1 & mask >> 1);
}

static void visit_lanes(BlockRaces *own, Chunk *chunks, const Access *access, Record first_record,
                        uint32_t mask) {
  const uint32_t used = access->site->used_bytes;
  const bool is_whole = access->bytes > 32 || !(~used << (32 - access->bytes));
  /* Cells are small enough to be wholly used or unused. */
  const unsigned part_bytes = is_whole                          ? 1 << MAX_CELL_SHIFT
                              : (used ^ used >> 1) & 0x77777777 ? 1
                                                                : 4;
  const unsigned shift = (unsigned)__builtin_ctz(access->bytes | part_bytes);
  Chunk *chunk = NULL;
  EACH_LANE (lane, mask) {
    const uint64_t start = access->offsets[lane];
    for (uint64_t offset = start; offset < start + access->bytes;
         offset += 1u << chunk->cell_shift) {
      if (chunk != &chunks[offset >> CHUNK_SHIFT]) {
        close_chunk(chunk);
        chunk = open_chunk(own, chunks, access, offset);
        if (!chunk->is_used || chunk->cell_shift > shift) shadow_refine(pool_of(own), chunk, shift);
      }
      if (!is_whole && !(used >> (offset - start) & 1)) continue;
      Visitor visitor = {own, access, lane, first_record + lane};
      if (access->site->strength == STRENGTH_VOLATILE && access->site->kind == ACCESS_WRITE &&
          order_has_fenced(&own->order, thread_of(visitor.record)))
        visitor.record |= (Record)SIGNALS << MANNER_AT;
      visit_cell(&visitor, chunk, offset);
    }
  }
  close_chunk(chunk);
}

static void record_access(BlockRaces *own, const Access *access) {
  const Site *site = access->site;
  const Races *races = own->races;
  /* A block that synchronises more often than a record can count goes unchecked from there. */
  const uint64_t time = (uint64_t)own->order.now + 1;
  Chunk *chunks =
      time >> (64 - BLOCK_AT - races->block_bits) ? NULL : chunks_of(own, access->array->region);
  if (!chunks) return;
  const unsigned manner = site->strength | (site->kind != ACCESS_READ ? WRITES : 0) |
                          (site->kind == ACCESS_ATOMIC ? UPDATES : 0) |
                          (site->is_polling && site->strength == STRENGTH_VOLATILE ? SIGNALS : 0);
  const Record first_record = (time << races->block_bits | own->order.block) << BLOCK_AT |
                              (Record)manner << MANNER_AT | (Record)access->actor.line << LINE_AT |
                              (Record)access->actor.warp * WARP_LANES;
  uint32_t mask = access->actor.mask;
  const bool fills_cells = (access->bytes == 4 || access->bytes == 8 || access->bytes == 16) &&
                           !(~site->used_bytes << (32 - access->bytes));
  if (access->pattern == PATTERN_CONTIGUOUS && fills_cells && site->strength != STRENGTH_VOLATILE)
    mask = visit_chunks(own, chunks, access, first_record, (unsigned)__builtin_ctz(access->bytes));
  else if (!manner && access->pattern != PATTERN_CONTIGUOUS && !own->order.each &&
           !own->order.lane_times[access->actor.warp])
    mask = distinct_readers(access);
  if (mask) visit_lanes(own, chunks, access, first_record, mask);
}

static void record_waiting(BlockRaces *own) {
  VEC_EACH (read, own->waiting) record_access(own, read);
  own->waiting.count = 0;
}

static void sync(void *state, const Sync *event) {
  BlockRaces *own = state;
  if (event->kind == SYNC_BLOCK) own->waiting.count = 0, own->has_written_shared = false;
  record_waiting(own);
  order_sync(&own->order, event);
}

static void watch_access(void *state, const Access *access) {
  BlockRaces *own = state;
  if (access->array->is_read_only || access->site->is_speculative) return;
  const bool is_shared = !access->array->region,
             is_plain_read = access->site->kind == ACCESS_READ && !access->site->strength;
  if (is_shared && is_plain_read && !own->has_written_shared &&
      own->waiting.count < MAX_WAITING_READS) {
    VEC_PUSH(own->waiting, *access);
    return;
  }
  if (is_shared || access->site->strength) record_waiting(own);
  own->has_written_shared |= is_shared;
  if (access->site->strength) order_acquire(&own->order, access);
  record_access(own, access);
  if (access->site->strength) order_release(&own->order, access);
}

const Watcher checker_races = {start,        finish, start_block,           finish_block,
                               watch_access, sync,   .may_want_order = true};
