/* shadow.h: the race checker's record of who last touched each part of memory.
 *
 * Memory is cut into chunks, and a chunk into cells as small as its finest access. A cell has three
 * records. While each of a chunk's accesses was one warp's, lane by lane along it, one record
 * stands for a whole plane of them. */
#ifndef CUSH_SHADOW_H
#define CUSH_SHADOW_H

#include "sim/events.h"

enum { CHUNK_SHIFT = 7, CHUNK_BYTES = 1 << CHUNK_SHIFT, MAX_CELL_SHIFT = 4, CELL_RECORDS = 3 };

/* 0 is none. Its lowest bits are the thread, so the next lane's record is one more. */
typedef uint64_t Record;

/* A zeroed one is untouched. */
typedef struct {
  union {
    Record first; /* that of the first cell */
    Record *cells;
  } planes[CELL_RECORDS];
  uint32_t epoch;    /* for shared memory, which a barrier clears */
  uint8_t is_spread; /* a bit for each plane that has `cells` */
  uint8_t cell_shift;
  bool is_used;
  atomic_bool is_locked;
} Chunk;

/* Where a worker gets planes. A zeroed one is empty. */
typedef struct {
  Arena arena;
  Record *spare[MAX_CELL_SHIFT + 1];
  size_t taken_bytes;
} PlanePool;

/* Gives the plane a record for each cell, and returns them. */
Record *shadow_spread(PlanePool *pool, Chunk *chunk, int plane);
/* Makes the cells no larger than 2^shift bytes. */
void shadow_refine(PlanePool *pool, Chunk *chunk, unsigned shift);
void shadow_clear(PlanePool *pool, Chunk *chunk);

static inline Record shadow_get(const Chunk *chunk, int plane, unsigned cell) {
  if (chunk->is_spread >> plane & 1) return chunk->planes[plane].cells[cell];
  return chunk->planes[plane].first ? chunk->planes[plane].first + cell : 0;
}

static inline void shadow_set(PlanePool *pool, Chunk *chunk, int plane, unsigned cell,
                              Record record) {
  if (chunk->is_spread >> plane & 1)
    chunk->planes[plane].cells[cell] = record;
  else if (shadow_get(chunk, plane, cell) != record)
    shadow_spread(pool, chunk, plane)[cell] = record;
}

#endif
