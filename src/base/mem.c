#include "base/mem.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { ARENA_CHUNK_BYTES = 64 << 10, ARENA_ALIGN = 64, DENSE_MAP_BYTES = 24 << 20 };
enum { RESERVE_BYTES = 32 << 20 };

struct ArenaChunk {
  struct ArenaChunk *next;
};

static void (*exhausted)(void) = abort;

/* Pages that are never touched. Giving them up makes room under a cap on the address space. */
static void *_Atomic reserve;
static atomic_bool is_short;

void mem_on_exhaustion(void (*handler)(void)) { exhausted = handler; }

bool mem_keep_reserve(Diag *diag) {
  void *pages = reserve ? NULL : mem_map(RESERVE_BYTES);
  if (pages) mem_unmap(atomic_exchange(&reserve, pages), RESERVE_BYTES);
  if (reserve && is_short) is_short = false;
  return !is_short || diag_fail(diag, 0, "out of memory: the host has none left; free something");
}

bool mem_is_short(void) { return atomic_load_explicit(&is_short, memory_order_relaxed); }

void mem_recover(int earlier_failures) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  if (earlier_failures) exhausted();
  pthread_mutex_lock(&lock); /* no thread tries again before the pages have gone */
  is_short = true;
  mem_unmap(atomic_exchange(&reserve, NULL), RESERVE_BYTES);
  pthread_mutex_unlock(&lock);
}

void *mem_alloc(size_t count, size_t size) {
  void *block;
  for (int failures = 0; !(block = calloc(MAX(count, 1), MAX(size, 1))); failures++)
    mem_recover(failures);
  return block;
}

void *mem_aligned(size_t bytes) {
  enum { LINE_BYTES = 64 };
  void *block;
  for (int failures = 0; posix_memalign(&block, LINE_BYTES, MAX(bytes, 1)); failures++)
    mem_recover(failures);
  return block;
}

void *mem_resize(void *block, size_t count, size_t size) {
  void *resized;
  for (int failures = 0; !(resized = reallocarray(block, MAX(count, 1), size)); failures++)
    mem_recover(failures);
  return resized;
}

char *mem_string(const char *text, size_t len) { return memcpy(mem_alloc(len + 1, 1), text, len); }

void *mem_map(size_t bytes) {
  void *pages = mmap(NULL, MAX(bytes, 1), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return NULL;
  /* Large pages save most of the faults. In a long mapping that is used sparsely, they waste memory. */
  if (bytes <= DENSE_MAP_BYTES) madvise(pages, bytes, MADV_HUGEPAGE);
  return pages;
}

void mem_unmap(void *pages, size_t bytes) {
  if (pages) munmap(pages, MAX(bytes, 1));
}

void *arena_alloc(Arena *arena, size_t bytes) {
  const size_t align = bytes % ARENA_ALIGN ? 8 : ARENA_ALIGN;
  size_t skip = -(uintptr_t)arena->next & (align - 1);
  if (!arena->next || skip + bytes > arena->left_bytes) {
    arena->left_bytes = MAX(bytes + ARENA_ALIGN, ARENA_CHUNK_BYTES);
    struct ArenaChunk *chunk = mem_alloc(1, sizeof *chunk + arena->left_bytes);
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->next = (char *)(chunk + 1);
    skip = -(uintptr_t)arena->next & (align - 1);
  }
  char *block = arena->next + skip;
  arena->next = block + bytes;
  arena->left_bytes -= skip + bytes;
  return block;
}

void *arena_copy(Arena *arena, const void *source, size_t bytes) {
  void *block = arena_alloc(arena, bytes);
  return bytes ? memcpy(block, source, bytes) : block;
}

char *arena_string(Arena *arena, const char *text, size_t len) {
  return memcpy(arena_alloc(arena, len + 1), text, len);
}

void arena_free(Arena *arena) {
  while (arena->chunks) {
    struct ArenaChunk *next = arena->chunks->next;
    free(arena->chunks);
    arena->chunks = next;
  }
  *arena = (Arena){0};
}

void *vec_grow(void *items, size_t *capacity, size_t item_bytes) {
  *capacity = MAX(*capacity * 2, 8);
  return mem_resize(items, *capacity, item_bytes);
}
