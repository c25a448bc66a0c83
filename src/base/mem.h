/* mem.h: host memory for bookkeeping: blocks, arenas and growable arrays.
 *
 * These calls never return NULL. When the system refuses one, a reserve is given up and it is tried
 * again; long work then sees mem_is_short, and stops with an error. If that fails too, the handler
 * that the program installed runs, and must not return. Memory whose size the user chooses (buffers,
 * shadows, files) comes from mem_map or malloc instead, and its failure is an ordinary error. */
#ifndef CUSH_MEM_H
#define CUSH_MEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#include "base/diag.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(n, unit) (((n) + (unit)-1) / (unit) * (unit))

void mem_on_exhaustion(void (*handler)(void));
/* Takes the reserve, unless it is held already. Fails if it was spent and cannot be had again. */
bool mem_keep_reserve(Diag *diag);
/* Whether an allocation has failed since then. */
bool mem_is_short(void);
/* Answers a failed allocation, here or in a library. If it returns, try again. */
void mem_recover(int earlier_failures);

/* Zeroed; release with free(). */
void *mem_alloc(size_t count, size_t size);
/* Not zeroed, and aligned to a line of the cache. */
void *mem_aligned(size_t bytes);
void *mem_resize(void *block, size_t count, size_t size);
char *mem_string(const char *text, size_t len);

/* Zeroed pages that cost nothing until they are touched, or NULL. */
void *mem_map(size_t bytes);
/* Accepts NULL. */
void mem_unmap(void *pages, size_t bytes);

/* Many blocks that are freed together. A zeroed Arena is empty. */
typedef struct {
  struct ArenaChunk *chunks;
  char *next;
  size_t left_bytes;
} Arena;

/* Zeroed, and aligned for any vector instruction when `bytes` is a multiple of 64. */
void *arena_alloc(Arena *arena, size_t bytes);
void *arena_copy(Arena *arena, const void *source, size_t bytes);
char *arena_string(Arena *arena, const char *text, size_t len);
void arena_free(Arena *arena);

/* A growable array. A zeroed one is empty; release it with free(vec.items). */
#define VEC(Type)           \
  struct {                  \
    Type *items;            \
    size_t count, capacity; \
  }

void *vec_grow(void *items, size_t *capacity, size_t item_bytes);

#define VEC_PUSH(vec, ...)                                                       \
  do {                                                                           \
    if ((vec).count == (vec).capacity)                                           \
      (vec).items = vec_grow((vec).items, &(vec).capacity, sizeof *(vec).items); \
    (vec).items[(vec).count] = __VA_ARGS__;                                      \
    (vec).count++;                                                               \
  } while (0)
#define VEC_LAST(vec) ((vec).items[(vec).count - 1])
#define VEC_EACH(item, vec)                                                                    \
  for (__typeof__(&*(vec).items) item = (vec).items; item && item < (vec).items + (vec).count; \
       item++)

#endif
