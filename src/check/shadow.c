#include "check/shadow.h"

#include <string.h>

static Record *take(PlanePool *pool, unsigned shift) {
  Record *cells = pool->spare[shift];
  if (cells) {
    memcpy(&pool->spare[shift], cells, sizeof(Record *));
    return cells;
  }
  pool->taken_bytes += sizeof(Record) * CHUNK_BYTES >> shift;
  return arena_alloc(&pool->arena, sizeof(Record) * CHUNK_BYTES >> shift);
}

static void give_back(PlanePool *pool, Record *cells, unsigned shift) {
  memcpy(cells, &pool->spare[shift], sizeof(Record *));
  pool->spare[shift] = cells;
}

static Record *spread(PlanePool *pool, Chunk *chunk, int plane, unsigned shift) {
  Record *cells = take(pool, shift);
  for (unsigned cell = 0; cell < (unsigned)CHUNK_BYTES >> shift; cell++)
    cells[cell] = shadow_get(chunk, plane, cell >> (chunk->cell_shift - shift));
  if (chunk->is_spread >> plane & 1) give_back(pool, chunk->planes[plane].cells, chunk->cell_shift);
  chunk->is_spread |= (uint8_t)(1 << plane);
  return chunk->planes[plane].cells = cells;
}

Record *shadow_spread(PlanePool *pool, Chunk *chunk, int plane) {
  return spread(pool, chunk, plane, chunk->cell_shift);
}

void shadow_refine(PlanePool *pool, Chunk *chunk, unsigned shift) {
  if (chunk->is_used && shift >= chunk->cell_shift) return;
  for (int plane = 0; plane < CELL_RECORDS; plane++)
    if (chunk->planes[plane].first) spread(pool, chunk, plane, shift);
  chunk->cell_shift = (uint8_t)shift;
  chunk->is_used = true;
}

void shadow_clear(PlanePool *pool, Chunk *chunk) {
  for (int plane = 0; plane < CELL_RECORDS; plane++) {
    if (chunk->is_spread >> plane & 1)
      give_back(pool, chunk->planes[plane].cells, chunk->cell_shift);
    chunk->planes[plane].first = 0;
  }
  chunk->is_spread = 0;
  chunk->is_used = false;
}
