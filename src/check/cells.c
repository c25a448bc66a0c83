/* A cell keeps its last plain write, and two other accesses from threads as far apart as possible,
 * so that whoever writes next is unordered with one of them if with any. */
#include "check/cells.h"

#include <string.h>

/* A record, from its lowest bits: who, and then a stamp of manner, place and time. */
enum { MANNER_BITS = 5, TIME_AT = MANNER_BITS + LINE_BITS, MAX_WHO_BITS = 42 };
/* A manner is a Strength and these. A signal tests its word, or writes a word that was tested. */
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

static const Place *place_of(const Checker *c, Record record) {
  return &c->launch->places[record >> c->who_bits >> MANNER_BITS & ((1 << LINE_BITS) - 1)];
}

static inline bool is_before(const Checker *c, Record old, uint32_t thread) {
  if (is_near(c, old))
    return order_is_before(&c->order, (uint32_t)thread_of(c, old), time_of(c, old), thread);
  return c->order.each &&
         order_has_news(&c->order, NEWS_KNOWN, id_of(c, old), time_of(c, old), thread);
}

static Apart distance(const Checker *c, Record a, Record b) {
  if (is_near(c, a) && is_near(c, b))
    return thread_of(c, a) / WARP_LANES != thread_of(c, b) / WARP_LANES;
  if (is_near(c, a) || is_near(c, b) ||
      who_of(c, a) - who_of(c, b) + c->order.threads > 2 * (uint64_t)c->order.threads)
    return APART_IN_GRID;
  const ThreadId first = id_of(c, a), second = id_of(c, b);
  return first.block != second.block ? APART_IN_GRID
                                     : first.thread / WARP_LANES != second.thread / WARP_LANES;
}

static bool is_past_cluster(const Checker *c, Record old, Record new) {
  const LaunchShape *shape = &c->launch->request->shape;
  return (place_of(c, old)->is_of_cluster || place_of(c, new)->is_of_cluster) &&
         shape_place_of(shape, id_of(c, old).block).cluster !=
             shape_place_of(shape, c->order.block).cluster;
}

/* Whether two accesses with no order may do harm. The second is this block's. */
static inline bool conflict(const Checker *c, Record old, Record new) {
  const unsigned first = manner_of(c, old), second = manner_of(c, new), both = first | second;
  const Strength a = strength_in(first), b = strength_in(second);
  if (!(both & WRITES)) return false;
  if (!a || !b) return true;
  if (!is_near(c, old) && (a == STRENGTH_BLOCK || b == STRENGTH_BLOCK)) return true;
  if (c->launch->has_cluster_scope && !is_near(c, old) && is_past_cluster(c, old, new)) return true;
  if (both & SIGNALS || (a != STRENGTH_VOLATILE && b != STRENGTH_VOLATILE)) return false;
  return a == b || (first & second & WRITES && both & UPDATES);
}

/* Whether the block has seen a flag or a counter change, in a way that may have been meant to tell
 * it of `old`. A counter tells of all who came before. */
static bool was_signalled(const Checker *c, Record old) {
  const Record signal = c->signal;
  if (!signal || is_near(c, signal) != is_near(c, old)) return false;
  return manner_of(c, signal) & UPDATES ||
         (distance(c, signal, old) < APART_IN_GRID && time_of(c, signal) >= time_of(c, old));
}

/* A wgmma starts only once its four warps have come to it, and NVIDIA's tutorial counts on that. */
static bool is_groups_own_copy(const Checker *c, Record old, Record new) {
  enum { GROUP_THREADS = 4 * WARP_LANES };
  const ThreadId copier = id_of(c, old), reader = id_of(c, new);
  return place_of(c, old)->role == ROLE_COPY && place_of(c, new)->role == ROLE_TILE &&
         copier.block == reader.block &&
         copier.thread / GROUP_THREADS == reader.thread / GROUP_THREADS;
}

/* Says what is wrong with two that conflict. Returns false for a strong access after a signal that was
 * not acquired: it goes to where the value is, so only a strict reading minds. */
static bool judge(const Checker *c, Record old, Record new, Finding *finding) {
  const Strength a = strength_in(manner_of(c, old)), b = strength_in(manner_of(c, new));
  const uint32_t thread = (uint32_t)thread_of(c, new), time = time_of(c, old);
  const bool is_strict = c->order.is_strict;
  const bool is_hoped = order_has_news(&c->order, NEWS_HOPED, id_of(c, old), time, thread);
  if (is_hoped && b && (a || !is_strict)) return false;
  bool is_doubtful = is_hoped;
  bool is_seen = is_hoped;
  for (int scope = 0; scope < SCOPE_COUNT; scope++)
    is_seen |= order_has_news(&c->order, NEWS_SEEN + scope, id_of(c, old), time, thread);
  if (is_seen) {
    finding->cause = CAUSE_UNACQUIRED;
  } else if (a && b && a != b && MIN(a, b) == STRENGTH_VOLATILE &&
             (is_near(c, old) || MAX(a, b) == STRENGTH_DEVICE)) {
    finding->cause = CAUSE_MIXED_RACE, is_doubtful = true;
  } else if (a == STRENGTH_VOLATILE && a == b && distance(c, old, new) == APART_IN_WARP) {
    finding->cause = CAUSE_VOLATILE_RACE, is_doubtful = true;
  } else if (!((manner_of(c, old) | manner_of(c, new)) & (SIGNALS | UPDATES)) &&
             was_signalled(c, old)) {
    finding->cause = CAUSE_UNRELEASED;
    finding->via = c->launch->lines[place_of(c, c->signal)->line];
  } else {
    finding->cause = a && b ? CAUSE_STRONG_RACE : CAUSE_RACE;
    is_doubtful |= is_groups_own_copy(c, old, new);
  }
  finding->is_warning = is_doubtful && !is_strict;
  return true;
}

static Party party_of(const Checker *c, Record record, const Trail *trail) {
  const unsigned manner = manner_of(c, record);
  const ThreadId who = id_of(c, record);
  const Actor actor = {who.block, who.thread / WARP_LANES,
                       .place = (PlaceId)(place_of(c, record) - c->launch->places), .trail = trail};
  return tally_accessor(c->launch, &actor, who.thread % WARP_LANES,
                        manner & UPDATES  ? ACCESS_ATOMIC
                        : manner & WRITES ? ACCESS_WRITE
                                          : ACCESS_READ);
}

/* One lane's access. */
typedef struct {
  const Access *access;
  uint32_t lane;
  Record record;
} Visitor;

/* The finding stands at the write, or of two writes at the later line, whichever ran first. One for a
 * missing acquire stands where that is missing. */
static void report(Checker *c, const Visitor *v, Record old, Finding *finding, uint64_t offset) {
  const unsigned old_manner = manner_of(c, old), manner = manner_of(c, v->record);
  const Party own = party_of(c, v->record, v->access->actor.trail), other = party_of(c, old, NULL);
  const int by_writing = (int)(old_manner & WRITES) - (int)(manner & WRITES);
  const int by_line = other.at.line - own.at.line;
  const bool swaps =
      finding->cause != CAUSE_UNACQUIRED && (by_writing ? by_writing > 0
                                             : by_line  ? by_line > 0
                                                        : thread_precedes(other.who, own.who));
  finding->first = swaps ? other : own;
  finding->second = swaps ? own : other;
  finding->race.apart = distance(c, old, v->record);
  finding->race.has_two_writers = !by_writing;
  finding->race.has_copy =
      place_of(c, old)->role == ROLE_COPY || place_of(c, v->record)->role == ROLE_COPY;
  finding->race.has_tile =
      place_of(c, old)->role == ROLE_TILE || place_of(c, v->record)->role == ROLE_TILE;
  tally_add_access(&c->tally, finding, v->access, v->lane, offset);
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
  return !memcmp(theirs, access_value(access, v->lane) + within, bytes);
}

/* Remembering */

/* Which of two records, both unordered with a third, should give way to it; or LAST_WRITE if it adds
 * nothing. Two manners are worth more than one, and of one manner the threads furthest apart. */
static int choose_victim(const Checker *c, const Record cell[CELL_RECORDS], Record record) {
  const unsigned manner = manner_of(c, record), kept = manner_of(c, cell[OTHER]);
  if (kept != manner_of(c, cell[FURTHEST])) return kept == manner ? OTHER : FURTHEST;
  if (kept != manner) return FURTHEST;
  const Apart spread = distance(c, cell[OTHER], cell[FURTHEST]);
  return spread < APART_IN_GRID && distance(c, cell[OTHER], record) > spread ? FURTHEST
                                                                             : LAST_WRITE;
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

/* A cp.async's write, as it starts. It is compared with what came before, and remembered as it lands. */
static bool is_foreseen(const Site *site) {
  return site->is_copy && site->is_for_order && !site->is_echo;
}

/* For a strong access. A word that anyone has tested is a flag, and stays one. */
static void note_signals(Checker *c, Visitor *v, Record cell[CELL_RECORDS]) {
  const Site *site = v->access->site;
  for (int i = 0; i < CELL_RECORDS; i++) {
    const unsigned manner = manner_of(c, cell[i]);
    if (manner & SIGNALS && site->kind != ACCESS_READ) v->record |= (Record)SIGNALS << c->who_bits;
    if (site->is_signal && manner & WRITES && strength_in(manner) &&
        who_of(c, cell[i]) != who_of(c, v->record) &&
        place_of(c, cell[i])->role != ROLE_COMPARE_AND_SWAP)
      c->signal = cell[i];
    /* A ticket has seen the atomics before it, so the last to take one may reset the counter. */
    if (site->is_ticket && manner & UPDATES && strength_in(manner) == site->strength &&
        !conflict(c, cell[i], v->record))
      cell[i] = 0;
  }
}

/* Returns whether `old` is a twin. */
__attribute__((noinline)) static bool meet_rival(Checker *c, const Visitor *v, Record old,
                                                 uint64_t offset, unsigned bytes) {
  Finding finding = {0};
  const bool is_among_copies = is_foreseen(v->access->site) && place_of(c, old)->role == ROLE_COPY;
  if (is_among_copies || !judge(c, old, v->record, &finding)) return false;
  if (c->launch->is_parallel && !is_near(c, old) && v->access->array->use) {
    c->launch->wants_order = true;
    return false;
  }
  const bool is_twin = !c->order.is_strict && writes_the_same(c, v, old, offset, bytes);
  if (!is_twin) report(c, v, old, &finding, offset);
  return is_twin;
}

/* Returns whether the lane met an access that it may race with. */
static bool visit_cell(Checker *c, Visitor *v, Chunk *chunk, uint64_t offset) {
  const unsigned index = (unsigned)(offset % CHUNK_BYTES) >> shadow_shift(chunk);
  const uint32_t thread = v->access->actor.warp * WARP_LANES + v->lane;
  const Site *site = v->access->site;
  Record cell[CELL_RECORDS], before[CELL_RECORDS];
  unsigned earlier = 0;
  bool has_twin = false, has_rival = false;
#pragma GCC unroll 3
  for (int i = 0; i < CELL_RECORDS; i++) cell[i] = before[i] = shadow_get(chunk, i, index);
  if (site->is_signal || site->strength == STRENGTH_VOLATILE) note_signals(c, v, cell);
#pragma GCC unroll 3
  for (int i = 0; i < CELL_RECORDS; i++) {
    if (!cell[i]) continue;
    if (is_before(c, cell[i], thread)) {
      earlier |= 1u << i;
    } else if (conflict(c, cell[i], v->record)) {
      has_rival = true;
      has_twin |= meet_rival(c, v, cell[i], offset, chunk->cell_bytes);
    }
  }
  if (is_foreseen(site)) return has_rival;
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
    else if (old && (conflict(c, old, record) || conflict(c, old + (end - start - 1), record)))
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

void cells_forget(const Checker *c, Chunk *chunk) {
  while (atomic_exchange_explicit(&chunk->is_locked, true, memory_order_acquire)) continue;
  shadow_clear(c->pool, chunk);
  close_chunk(chunk);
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
  return access->site->is_run || !(~access->site->used_bytes << (MAX_ACCESS_BYTES - access->bytes));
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
  Chunk *chunk = NULL;
  bool has_rival = false;
  EACH_LANE (lane, mask) {
    Visitor visitor = {access, lane, lane_0 + lane};
    const uint64_t start = access_offset(access, lane);
    for (uint64_t offset = start; offset < start + access->bytes; offset += chunk->cell_bytes) {
      if (chunk != &chunks[offset >> CHUNK_SHIFT]) {
        close_chunk(chunk);
        chunk = open_chunk(c, &chunks[offset >> CHUNK_SHIFT], access, cell_bytes);
      }
      if (site->used_bytes >> (offset - start) % MAX_ACCESS_BYTES & 1)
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
                          (site->is_signal ? SIGNALS : 0);
  const uint64_t stamp = time << TIME_AT | (uint64_t)access->actor.place << MANNER_BITS | manner;
  const Record lane_0 =
      (stamp << c->who_bits) + c->first_who + (uint64_t)access->actor.warp * WARP_LANES;
  uint32_t mask = access->actor.mask;
  if (access->pattern == PATTERN_CONTIGUOUS) {
    if (site->strength != STRENGTH_VOLATILE && !site->is_signal && !is_foreseen(site) &&
        cell_bytes_for(access) == access->bytes && site->used_bytes & 1)
      mask = visit_lines(c, chunks, access, lane_0);
  } else if (order_is_alike_in_warp(&c->order, access->actor.warp)) {
    const uint32_t later = mask & (mask - 1), two = mask ^ (later & (later - 1));
    /* If two lanes may update one place, so may the rest. */
    if (manner & UPDATES && access->pattern == PATTERN_UNIFORM && !site->is_ticket)
      mask = visit_lanes(c, chunks, access, lane_0, two) ? mask & ~two : 0;
    else if (!manner)
      mask = distinct_readers(access);
  }
  if (mask) visit_lanes(c, chunks, access, lane_0, mask);
}
