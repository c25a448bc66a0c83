#include "check/shadow.h"

#include <assert.h>
#include <string.h>

#define LOWER_BITS (((Record)1 << NARROW_BITS) - 1)

static unsigned cell_count(const Chunk *chunk) { return CHUNK_BYTES >> shadow_shift(chunk); }

static void release(PlanePool *pool, Chunk *chunk, int plane) {
  if (chunk->starts[plane] >= PLANE_NARROW) {
    void **spare = &pool->spare[chunk->starts[plane] == PLANE_WIDE][shadow_shift(chunk)];
    memcpy(chunk->planes[plane].wide, spare, sizeof *spare);
    *spare = chunk->planes[plane].wide;
  }
  chunk->starts[plane] = chunk->ends[plane] = 0;
}

/* Makes an empty plane narrow or wide. */
static void take(PlanePool *pool, Chunk *chunk, int plane, bool is_wide) {
  void **spare = &pool->spare[is_wide][shadow_shift(chunk)], *cells = *spare;
  const size_t bytes = is_wide ? cell_count(chunk) * sizeof(Record)
                               : sizeof(NarrowPlane) + cell_count(chunk) * sizeof(uint32_t);
  if (cells) {
    memcpy(spare, cells, sizeof *spare);
    memset(cells, 0, bytes);
  } else {
    pool->taken_bytes += bytes;
    cells = arena_alloc(&pool->arena, bytes);
  }
  chunk->planes[plane].wide = cells;
  chunk->starts[plane] = is_wide ? PLANE_WIDE : PLANE_NARROW;
}

/* Fails when a narrow plane has no place left for the record's upper bits. */
static bool put(Chunk *chunk, int plane, unsigned cell, Record record) {
  if (chunk->starts[plane] == PLANE_WIDE) {
    chunk->ends[plane] += (record != 0) - (chunk->planes[plane].wide[cell] != 0);
    chunk->planes[plane].wide[cell] = record;
    return true;
  }
  NarrowPlane *narrow = chunk->planes[plane].narrow;
  const Record upper = record & ~LOWER_BITS;
  uint32_t place = upper != 0;
  while (upper && narrow->uppers[place] && narrow->uppers[place] != upper)
    if (++place == NARROW_UPPERS) return false;
  narrow->uppers[place] = upper;
  chunk->ends[plane] += (record != 0) - (narrow->cells[cell] != 0);
  narrow->cells[cell] = place << NARROW_BITS | (uint32_t)(record & LOWER_BITS);
  return true;
}

static void fill(PlanePool *pool, Chunk *chunk, int plane, const Record *records, unsigned count) {
  assert(count == cell_count(chunk));
  for (int is_wide = 0;; is_wide++) {
    assert(is_wide < 2);
    take(pool, chunk, plane, is_wide);
    unsigned cell = 0;
    while (cell < count && (!records[cell] || put(chunk, plane, cell, records[cell]))) cell++;
    if (cell == count) return;
    release(pool, chunk, plane);
  }
}

/* Lays the plane out afresh with one more record, which also forgets upper bits that no cell has. */
static void rebuild(PlanePool *pool, Chunk *chunk, int plane, unsigned cell, Record record) {
  Record records[CHUNK_BYTES];
  const unsigned count = cell_count(chunk);
  for (unsigned i = 0; i < count; i++)
    records[i] = i == cell ? record : shadow_get(chunk, plane, i);
  release(pool, chunk, plane);
  fill(pool, chunk, plane, records, count);
}

/* Whether the plane, a line, can take the change and stay one. */
static bool set_line(Chunk *chunk, int plane, unsigned start, unsigned end, Record first) {
  unsigned low = chunk->starts[plane], high = chunk->ends[plane];
  const bool replaces = low == high || (start <= low && high <= end);
  if (replaces) {
    chunk->planes[plane].line = first - start;
    low = first ? start : 0, high = first ? end : 0;
  } else if (first) {
    if (first - start != chunk->planes[plane].line || high < start || end < low) return false;
    low = MIN(low, start), high = MAX(high, end);
  } else if (start <= low) {
    low = MAX(low, end);
  } else if (high <= end) {
    high = MIN(high, start);
  } else {
    return false;
  }
  chunk->starts[plane] = (uint8_t)low;
  chunk->ends[plane] = (uint8_t)high;
  return true;
}

void shadow_set(PlanePool *pool, Chunk *chunk, int plane, unsigned start, unsigned end,
                Record first) {
  if (chunk->starts[plane] < PLANE_NARROW && set_line(chunk, plane, start, end, first)) return;
  for (unsigned cell = start; cell < end; cell++, first += first != 0)
    if (chunk->starts[plane] < PLANE_NARROW || !put(chunk, plane, cell, first))
      rebuild(pool, chunk, plane, cell, first);
  if (!chunk->ends[plane]) release(pool, chunk, plane);
}

void shadow_refine(PlanePool *pool, Chunk *chunk, unsigned cell_bytes) {
  assert(chunk->cell_bytes > cell_bytes);
  const unsigned ratio = chunk->cell_bytes / cell_bytes, count = CHUNK_BYTES / cell_bytes;
  Record records[CELL_RECORDS][CHUNK_BYTES];
  bool has_records[CELL_RECORDS];
  for (int plane = 0; plane < CELL_RECORDS; plane++) {
    has_records[plane] = chunk->ends[plane];
    for (unsigned cell = 0; has_records[plane] && cell < count; cell++)
      records[plane][cell] = shadow_get(chunk, plane, cell / ratio);
    release(pool, chunk, plane);
  }
  chunk->cell_bytes = (uint8_t)cell_bytes;
  for (int plane = 0; plane < CELL_RECORDS; plane++)
    if (has_records[plane]) fill(pool, chunk, plane, records[plane], count);
}

void shadow_clear(PlanePool *pool, Chunk *chunk) {
  for (int plane = 0; chunk->cell_bytes && plane < CELL_RECORDS; plane++)
    release(pool, chunk, plane);
  chunk->cell_bytes = 0;
}
