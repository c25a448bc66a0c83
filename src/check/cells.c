/* A cell keeps its last plain write, and two other accesses from threads as far apart as possible,
 * so that whoever writes next is unordered with one of them if with any. */
#include "check/cells.h"

#include <string.h>

/* A record, from its lowest bits: who, and then a stamp of manner, line and time. */
enum { MANNER_BITS = 5, TIME_AT = MANNER_BITS + LINE_BITS, MAX_WHO_BITS = 42 };
/* A manner is a Strength and these. A signal is a volatile access that polls, or follows a fence. */
enum { WRITES = 4, UPDATES = 8, SIGNALS = 16 };
/* A cell's records. */
enum { LAST_WRITE, OTHER, FURTHEST };

unsigned cells_who_bits(const LaunchShape *shape) {
  const uint64_t blocks = MIN(shape_blocks(shape), (uint64_t)1 << 32);
  return MIN(64 - (unsigned)__builtin_clzll((blocks * shape_threads(shape)) | 1), MAX_WHO_BITS);
}

static uint64_t who_of(const Checker *c, Record record) {
  return record & (((uint64_t)1 << c->who_bits) - 1);
}
static unsigned manner_of(const Checker *c, Record record) {
  return record >> c->who_bits & ((1 << MANNER_BITS) - 1);
}
static Strength strength_in(unsigned manner) { return manner & 3; }
static uint32_t time_of(const Checker *c, Record record) {
  return (uint32_t)(record >> c->who_bits >> TIME_AT) - 1;
}
/* Its thread's number in this block; or, for another block's, one that no thread has. */
static uint64_t thread_of(const Checker *c, Record record) {
  return who_of(c, record) - c->first_who;
}
static bool is_near(const Checker *c, Record record) {
  return thread_of(c, record) < c->order.threads;
}
static ThreadId id_of(const Checker *c, Record record) {
  const uint64_t who = who_of(c, record);
  return (ThreadId){who / c->order.threads, (uint32_t)(who % c->order.threads)};
}

/* Judging a pair */

/* Whoever has learned of another block's fence has also seen the atomic that followed it and told. So
 * the last block to count itself may reset the counter. */
static inline bool is_before(const Checker *c, Record old, Record new, uint32_t thread) {
  if (is_near(c, old))
    return order_is_before(&c->order, (uint32_t)thread_of(c, old), time_of(c, old), thread);
  const bool resets = manner_of(c, old) & UPDATES && manner_of(c, new) == WRITES && time_of(c, old);
  return c->order.each &&
         order_is_known(&c->order, id_of(c, old), time_of(c, old) - resets, thread);
}

typedef enum { HARMLESS, DOUBTFUL, RACE } Verdict;

/* Of two accesses with no order, the second of which is this block's. */
static inline Verdict judge(const Checker *c, Record old, Record new) {
  const unsigned manners = manner_of(c, old) | manner_of(c, new);
  if (!(manners & WRITES)) return HARMLESS;
  const Strength a = strength_in(manner_of(c, old)), b = strength_in(manner_of(c, new));
  if (!a || !b) return RACE;
  if (a != STRENGTH_VOLATILE || b != STRENGTH_VOLATILE)
    return is_near(c, old) || (a != STRENGTH_BLOCK && b != STRENGTH_BLOCK) ? HARMLESS : RACE;
  if (manners & SIGNALS) return HARMLESS;
  return is_near(c, old) && thread_of(c, old) / WARP_LANES == thread_of(c, new) / WARP_LANES
             ? DOUBTFUL
             : RACE;
}

static Party party_of(const Checker *c, Record record) {
  const unsigned manner = manner_of(c, record);
  const LineId line = record >> c->who_bits >> MANNER_BITS & ((1 << LINE_BITS) - 1);
  return (Party){.at = c->launch->lines[line],
                 .has_action = true,
                 .has_thread = true,
                 .action = manner & UPDATES  ? ACCESS_ATOMIC
                           : manner & WRITES ? ACCESS_WRITE
                                             : ACCESS_READ,
                 .who = id_of(c, record)};
}

/* One lane's access. */
typedef struct {
  const Access *access;
  uint32_t lane;
  Record record;
} Visitor;

/* The finding stands at the write, or of two writes at the later line, whichever ran first. */
static void report(Checker *c, const Visitor *v, Record old, Verdict verdict, uint64_t offset) {
  const unsigned old_manner = manner_of(c, old), manner = manner_of(c, v->record);
  Party first = party_of(c, v->record), second = party_of(c, old);
  const int by_writing = (int)(old_manner & WRITES) - (int)(manner & WRITES);
  const int by_line = second.at.line - first.at.line;
  if (by_writing ? by_writing > 0
      : by_line  ? by_line > 0
                 : thread_precedes(second.who, first.who)) {
    second = first;
    first = party_of(c, old);
  }
  const int64_t at = (int64_t)(offset - v->access->array->start_bytes);
  Finding finding = {.cause = verdict == DOUBTFUL                              ? CAUSE_VOLATILE_RACE
                              : strength_in(old_manner) && strength_in(manner) ? CAUSE_STRONG_RACE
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
  tally_add(&c->tally, &finding, v->access->actor.warp, 1u << v->lane);
}

/* Whether the lane writes to the cell what `old` wrote, which is still to land if it is this very
 * instruction's. */
static bool writes_the_same(const Checker *c, const Visitor *v, Record old, uint64_t offset,
                            unsigned bytes) {
  const Access *access = v->access;
  if (!access->values || (manner_of(c, old) & (WRITES | UPDATES)) != WRITES) return false;
  const uint64_t lane = old - (v->record - v->lane),
                 within = offset - access_offset(access, v->lane);
  const bool is_pending = lane < v->lane && access->actor.mask >> lane & 1 &&
                          access->steps[lane] == access->steps[v->lane];
  const uint8_t *theirs =
      is_pending ? access->values + lane * access->bytes + within : access->data + offset;
  return !memcmp(theirs, access->values + (size_t)v->lane * access->bytes + within, bytes);
}

/* Remembering */

/* 0 within a warp, 1 within a block, and 2 beyond. */
static int distance(const Checker *c, Record a, Record b) {
  if (is_near(c, a) && is_near(c, b))
    return thread_of(c, a) / WARP_LANES != thread_of(c, b) / WARP_LANES;
  if (is_near(c, a) || is_near(c, b) ||
      who_of(c, a) - who_of(c, b) + c->order.threads > 2 * (uint64_t)c->order.threads)
    return 2;
  const ThreadId first = id_of(c, a), second = id_of(c, b);
  return first.block != second.block ? 2 : first.thread / WARP_LANES != second.thread / WARP_LANES;
}

/* Which of two records, both unordered with a third, should give way to it; or LAST_WRITE if it adds
 * nothing. Two manners are worth more than one, and of one manner the threads furthest apart. */
static int choose_victim(const Checker *c, const Record cell[CELL_RECORDS], Record record) {
  const unsigned manner = manner_of(c, record), kept = manner_of(c, cell[OTHER]);
  if (kept != manner_of(c, cell[FURTHEST])) return kept == manner ? OTHER : FURTHEST;
  if (kept != manner) return FURTHEST;
  const int spread = distance(c, cell[OTHER], cell[FURTHEST]);
  return spread < 2 && distance(c, cell[OTHER], record) > spread ? FURTHEST : LAST_WRITE;
}

/* `earlier` has a bit for each of the cell's records that happens before the new one, and so tells
 * nothing that it does not. A twin is an unordered write of the same value. */
static inline void remember(const Checker *c, Record cell[CELL_RECORDS], unsigned earlier,
                            Record record, bool has_twin) {
  const unsigned manner = manner_of(c, record);
  const bool is_last_write = (manner & (WRITES | UPDATES)) == WRITES && !has_twin &&
                             strength_in(manner) <= STRENGTH_VOLATILE;
  for (int i = OTHER; i <= FURTHEST; i++)
    if (earlier >> i & 1 && (is_last_write || manner_of(c, cell[i]) == manner)) cell[i] = 0;
  if (is_last_write) {
    cell[LAST_WRITE] = record;
    return;
  }
  const int place = !cell[OTHER]              ? OTHER
                    : !cell[FURTHEST]         ? FURTHEST
                    : earlier >> OTHER & 1    ? OTHER
                    : earlier >> FURTHEST & 1 ? FURTHEST
                                              : choose_victim(c, cell, record);
  if (place == LAST_WRITE) return;
  /* What is earlier for this block may still race with another. A plain write of this block would
   * show that as well, so the record that gives way takes that place if it is empty. */
  if (earlier >> place & 1 && !cell[LAST_WRITE]) cell[LAST_WRITE] = cell[place];
  cell[place] = record;
}

/* Visiting */

/* Returns whether the lane met an access that it may race with. */
static bool visit_cell(Checker *c, const Visitor *v, Chunk *chunk, uint64_t offset) {
  const unsigned index = (unsigned)(offset % CHUNK_BYTES) >> shadow_shift(chunk);
  const uint32_t thread = v->access->actor.warp * WARP_LANES + v->lane;
  Record cell[CELL_RECORDS], before[CELL_RECORDS];
  unsigned earlier = 0;
  bool has_twin = false, has_rival = false;
#pragma GCC unroll 3
  for (int i = 0; i < CELL_RECORDS; i++) {
    const Record old = cell[i] = before[i] = shadow_get(chunk, i, index);
    if (!old) continue;
    if (is_before(c, old, v->record, thread)) {
      earlier |= 1u << i;
      continue;
    }
    const Verdict verdict = judge(c, old, v->record);
    if (verdict == HARMLESS) continue;
    has_rival = true;
    if (c->launch->is_parallel && !is_near(c, old))
      c->launch->wants_order = true;
    else if (writes_the_same(c, v, old, offset, chunk->cell_bytes))
      has_twin = true;
    else
      report(c, v, old, verdict, offset);
  }
  remember(c, cell, earlier, v->record, has_twin);
#pragma GCC unroll 3
  for (int i = 0; i < CELL_RECORDS; i++)
    if (cell[i] != before[i]) shadow_set(c->pool, chunk, i, index, index + 1, cell[i]);
  return has_rival;
}

/* Whether each of a line of records is before the present of the lane that now meets it. */
static bool is_line_before(const Checker *c, Record old, Record record, unsigned count) {
  const uint32_t warp = (uint32_t)thread_of(c, record) / WARP_LANES;
  if (who_of(c, old) == who_of(c, record)) return true;
  for (Record end = old, left = 2; left--; end = old + count - 1)
    if (!is_near(c, end) ||
        !order_is_before_warp(&c->order, (uint32_t)thread_of(c, end), time_of(c, end), warp))
      return false;
  return true;
}

/* Visits neighbouring cells at once, one for each lane from `record`'s on, if what they hold is as
 * regular and nothing in it could race. */
static bool visit_line(Checker *c, Chunk *chunk, unsigned start, unsigned end, Record record) {
  Record cell[CELL_RECORDS], before[CELL_RECORDS];
  unsigned earlier = 0;
#pragma GCC unroll 3
  for (int i = 0; i < CELL_RECORDS; i++) {
    if (!shadow_get_line(chunk, i, start, end, &before[i])) return false;
    const Record old = cell[i] = before[i];
    if (old && is_line_before(c, old, record, end - start))
      earlier |= 1u << i;
    else if (old && (judge(c, old, record) || judge(c, old + (end - start - 1), record)))
      return false;
  }
  remember(c, cell, earlier, record, false);
#pragma GCC unroll 3
  for (int i = 0; i < CELL_RECORDS; i++)
    if (cell[i] != before[i]) shadow_set(c->pool, chunk, i, start, end, cell[i]);
  return true;
}

/* Other workers may be at a chunk of global memory. Its cells become no larger than `cell_bytes`. */
static Chunk *open_chunk(Checker *c, Chunk *chunk, const Access *access, unsigned cell_bytes) {
  while (access->array->use && c->launch->is_parallel &&
         atomic_exchange_explicit(&chunk->is_locked, true, memory_order_acquire))
    continue;
  if (!chunk->cell_bytes) chunk->cell_bytes = (uint8_t)cell_bytes;
  if (chunk->cell_bytes > cell_bytes) shadow_refine(c->pool, chunk, cell_bytes);
  return chunk;
}

static void close_chunk(Chunk *chunk) {
  if (chunk) atomic_store_explicit(&chunk->is_locked, false, memory_order_release);
}

/* For an access whose lanes are side by side. Returns those that are left to visit one by one. */
static uint32_t visit_lines(Checker *c, Chunk *chunks, const Access *access, Record lane_0) {
  const unsigned shift = (unsigned)__builtin_ctz(access->bytes), cells = CHUNK_BYTES >> shift;
  const unsigned end = last_lane(access->actor.mask) + 1;
  uint32_t left = 0;
  uint64_t offset = access->origin;
  for (unsigned lane = first_lane(access->actor.mask), count; lane < end; lane += count) {
    const unsigned start = (unsigned)(offset % CHUNK_BYTES) >> shift;
    count = MIN(cells - start, end - lane);
    Chunk *chunk = open_chunk(c, &chunks[offset >> CHUNK_SHIFT], access, access->bytes);
    if (chunk->cell_bytes != access->bytes ||
        !visit_line(c, chunk, start, start + count, lane_0 + lane))
      left |= ALL_LANES >> (WARP_LANES - count) << lane;
    close_chunk(chunk);
    offset += (uint64_t)count << shift;
  }
  return left;
}

static bool uses_all(const Access *access) {
  return !(~access->site->used_bytes << (MAX_ACCESS_BYTES - access->bytes));
}

/* The largest cells that each lane covers exactly, and that are wholly used or wholly unused. */
static unsigned cell_bytes_for(const Access *access) {
  const uint32_t used = access->site->used_bytes;
  const unsigned most = uses_all(access)                  ? 1 << MAX_CELL_SHIFT
                        : (used ^ used >> 1) & 0x77777777 ? 1
                                                          : 4;
  return 1u << __builtin_ctz(access->bytes | most);
}

/* Returns whether any lane met an access that it may race with. */
static bool visit_lanes(Checker *c, Chunk *chunks, const Access *access, Record lane_0,
                        uint32_t mask) {
  const Site *site = access->site;
  const unsigned cell_bytes = cell_bytes_for(access);
  const bool may_signal = site->strength == STRENGTH_VOLATILE && site->kind == ACCESS_WRITE;
  Chunk *chunk = NULL;
  bool has_rival = false;
  EACH_LANE (lane, mask) {
    Visitor visitor = {access, lane, lane_0 + lane};
    if (may_signal && order_has_fenced(&c->order, access->actor.warp * WARP_LANES + lane))
      visitor.record |= (Record)SIGNALS << c->who_bits;
    const uint64_t start = access_offset(access, lane);
    for (uint64_t offset = start; offset < start + access->bytes; offset += chunk->cell_bytes) {
      if (chunk != &chunks[offset >> CHUNK_SHIFT]) {
        close_chunk(chunk);
        chunk = open_chunk(c, &chunks[offset >> CHUNK_SHIFT], access, cell_bytes);
      }
      if (site->used_bytes >> (offset - start) & 1)
        has_rival |= visit_cell(c, &visitor, chunk, offset);
    }
  }
  close_chunk(chunk);
  return has_rival;
}

/* Of the lanes that read one place, two tell as much as all. */
static uint32_t distinct_readers(const Access *access) {
  const uint32_t mask = access->actor.mask;
  if (access->pattern == PATTERN_UNIFORM) return 1u << first_lane(mask) | 1u << last_lane(mask);
  uint32_t repeats = 0;
  for (int lane = 2; lane < WARP_LANES; lane++)
    repeats |= (uint32_t)(access->steps[lane] == access->steps[lane - 1]) << lane;
  return mask & ~(repeats & repeats >> 1 & mask << 1 & mask >> 1);
}

void cells_record(Checker *c, Chunk *chunks, const Access *access) {
  const Site *site = access->site;
  /* A block that synchronises more often than a record can count goes unchecked from there. */
  const uint64_t time = (uint64_t)c->order.now + 1;
  if (time >> (64 - TIME_AT - c->who_bits)) return;
  const unsigned manner = site->strength | (site->kind != ACCESS_READ ? WRITES : 0) |
                          (site->kind == ACCESS_ATOMIC ? UPDATES : 0) |
                          (site->is_polling && site->strength == STRENGTH_VOLATILE ? SIGNALS : 0);
  const uint64_t stamp = time << TIME_AT | (uint64_t)access->actor.line << MANNER_BITS | manner;
  const Record lane_0 =
      (stamp << c->who_bits) + c->first_who + (uint64_t)access->actor.warp * WARP_LANES;
  uint32_t mask = access->actor.mask;
  if (access->pattern == PATTERN_CONTIGUOUS) {
    if (site->strength != STRENGTH_VOLATILE && cell_bytes_for(access) == access->bytes &&
        site->used_bytes & 1)
      mask = visit_lines(c, chunks, access, lane_0);
  } else if (order_is_alike_in_warp(&c->order, access->actor.warp)) {
    const uint32_t later = mask & (mask - 1), two = mask ^ (later & (later - 1));
    /* If two lanes may update one place, so may the rest. */
    if (manner & UPDATES && access->pattern == PATTERN_UNIFORM)
      mask = visit_lanes(c, chunks, access, lane_0, two) ? mask & ~two : 0;
    else if (!manner)
      mask = distinct_readers(access);
  }
  if (mask) visit_lanes(c, chunks, access, lane_0, mask);
}
