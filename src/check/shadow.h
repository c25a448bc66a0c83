/* shadow.h: the race checker's record of who last touched each part of memory.
 *
 * Memory is cut into chunks, and a chunk into cells as small as its finest access. A cell has three
 * records, one in each of the chunk's planes. A plane is kept in the smallest of three ways:
 *   a line    neighbouring cells that neighbouring threads touched alike: one record serves all
 *   narrow    32 bits for each cell, while the records' upper bits take only a few values
 *   wide      a whole record for each cell */
#ifndef CUSH_SHADOW_H
#define CUSH_SHADOW_H

#include "sim/events.h"

enum { CHUNK_SHIFT = 7, CHUNK_BYTES = 1 << CHUNK_SHIFT, MAX_CELL_SHIFT = 4, CELL_RECORDS = 3 };
enum { PLANE_NARROW = CHUNK_BYTES + 1, PLANE_WIDE };
enum { NARROW_BITS = 29, NARROW_UPPERS = 1 << (32 - NARROW_BITS) };

/* 0 is none. Its lowest bits number the thread in the grid, so the next lane's record is one more. */
typedef uint64_t Record;

typedef struct {
  Record uppers[NARROW_UPPERS]; /* the first is 0 */
  uint32_t cells[];             /* a place in those, above a record's lower bits */
} NarrowPlane;

/* A zeroed one is untouched. */
typedef struct {
  union {
    Record line; /* what cell 0 would have */
    NarrowPlane *narrow;
    Record *wide;
  } planes[CELL_RECORDS];
  /* A line's cells are those from `start` up to `end`. For the others, `start` says which they are,
   * and `end` counts the cells that have a record. */
  uint8_t starts[CELL_RECORDS], ends[CELL_RECORDS];
  uint8_t cell_bytes; /* 0 until it is used */
  atomic_bool is_locked;
} Chunk;

/* Where a worker gets planes. A zeroed one is empty. */
typedef struct {
  Arena arena;
  void *spare[2][MAX_CELL_SHIFT + 1]; /* narrow and wide */
  size_t taken_bytes;
} PlanePool;

static inline unsigned shadow_shift(const Chunk *chunk) {
  return (unsigned)__builtin_ctz(chunk->cell_bytes);
}

static inline Record shadow_get(const Chunk *chunk, int plane, unsigned cell) {
  const unsigned start = chunk->starts[plane];
  if (start < PLANE_NARROW)
    return cell - start < chunk->ends[plane] - start ? chunk->planes[plane].line + cell : 0;
  if (start == PLANE_WIDE) return chunk->planes[plane].wide[cell];
  const NarrowPlane *narrow = chunk->planes[plane].narrow;
  return narrow->uppers[narrow->cells[cell] >> NARROW_BITS] |
         (narrow->cells[cell] & ((1u << NARROW_BITS) - 1));
}

/* Whether the cells from `start` up to `end` are plainly all empty, or all on one line. `first` gets
 * the first one's record. */
static inline bool shadow_get_line(const Chunk *chunk, int plane, unsigned start, unsigned end,
                                   Record *first) {
  const unsigned low = chunk->starts[plane], high = chunk->ends[plane];
  const bool is_on = low <= start && end <= high;
  *first = is_on ? chunk->planes[plane].line + start : 0;
  return is_on || (low < PLANE_NARROW && (high <= start || end <= low));
}

/* Gives those cells the records from `first` on; or none, if that is 0. */
void shadow_set(PlanePool *pool, Chunk *chunk, int plane, unsigned start, unsigned end,
                Record first);
/* Makes the cells no larger than `cell_bytes`. */
void shadow_refine(PlanePool *pool, Chunk *chunk, unsigned cell_bytes);
void shadow_clear(PlanePool *pool, Chunk *chunk);

#endif
