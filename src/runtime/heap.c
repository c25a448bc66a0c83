/* The program's malloc and free: the C library's, with marks around each block and blanks in it.
 *
 * A block keeps the address that the C library gave it, so either free can take either's. */
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/gpu.h"
#include "runtime/marks.h"
#include "runtime/report.h"

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t bytes);
void *__libc_memalign(size_t align, size_t bytes);
void __libc_free(void *block);
void *_Znwm(size_t bytes);

enum { LEAST_GAP_BYTES = 32, MAX_GAP_BYTES = 16 << 10 };
/* So many freed blocks, each of at most that size, are not used again for a while. */
enum { QUARANTINE_BLOCKS = 64, MAX_QUARANTINED_BYTES = 1 << 20 };

/* The gap has room for an array whose size was given in elements, so that overrunning it does no harm. */
static size_t padded(size_t bytes) {
  if (bytes > SIZE_MAX / 4) return bytes;
  return bytes + LEAST_GAP_BYTES +
         (bytes < 2 * LEAST_GAP_BYTES ? 0 : MIN(3 * bytes, MAX_GAP_BYTES));
}

/* The gap ends with the address of the call. */
static const void **caller_slot(const void *block) {
  return (const void **)((const char *)block + malloc_usable_size((void *)block)) - 1;
}

static bool is_marked(const void *block) {
  return marks_are_started() && *marks_of((const char *)block - 1) == MARK_BLOCK_START;
}

static bool is_programs(const void *caller) {
  return marks_are_started() && !report_is_own_code(caller) && !gpu_is_calling();
}

static void *mark(void *block, size_t bytes, const void *caller, bool is_blank) {
  if (!block) return NULL;
  *marks_of((char *)block - 1) = MARK_BLOCK_START;
  marks_fence(block, bytes, malloc_usable_size(block), MARK_BLOCK_END);
  *caller_slot(block) = caller;
  if (is_blank) marks_fill_blank(block, bytes);
  return block;
}

const Stack *heap_origin(const void *block) {
  return calls_stack_of((void **)caller_slot(block), 1);
}

#define CALLER __builtin_return_address(0)

static void *allocate(size_t bytes, const void *caller) {
  return is_programs(caller) ? mark(__libc_malloc(padded(bytes)), bytes, caller, true)
                             : __libc_malloc(bytes);
}

EXPORTED void *malloc(size_t bytes) { return allocate(bytes, CALLER); }

EXPORTED void *calloc(size_t count, size_t size) {
  size_t bytes;
  if (!is_programs(CALLER) || __builtin_mul_overflow(count, size, &bytes))
    return __libc_calloc(count, size);
  return mark(__libc_calloc(1, padded(bytes)), bytes, CALLER, false);
}

static void *allocate_aligned(size_t align, size_t bytes, const void *caller) {
  return is_programs(caller) ? mark(__libc_memalign(align, padded(bytes)), bytes, caller, true)
                             : __libc_memalign(align, bytes);
}

EXPORTED void *aligned_alloc(size_t align, size_t bytes) {
  return allocate_aligned(align, bytes, CALLER);
}

EXPORTED int posix_memalign(void **block, size_t align, size_t bytes) {
  if (align < sizeof *block || align & (align - 1)) return EINVAL;
  void *made = allocate_aligned(align, bytes, CALLER);
  if (made) *block = made;
  return made ? 0 : ENOMEM;
}

/* operator new[], for the sake of its caller's line. */
EXPORTED void *_Znam(size_t bytes) {
  void *block = _Znwm(bytes);
  if (is_marked(block)) *caller_slot(block) = CALLER;
  return block;
}

static void refuse_free(void *block) {
  LOCKED("free");
  const Allocation *allocation = allocations_near((uintptr_t)block);
  const bool is_wild = !allocation && allocations_is_cudas((uintptr_t)block);
  Text message = report_begin("bad-free", "error",
                              allocation ? "function"
                              : is_wild  ? "foreign"
                                         : "twice");
  if (allocation)
    allocations_describe(&message, allocation);
  else if (!is_wild)
    marks_describe(&message, block, block);
  report_send(&message, REPORT_FINDING, calls_current(), 0);
}

/* The simulator's addresses have no marks to read. On a GPU the question takes a lock, which this library's
 * own calls may hold. */
static bool is_cudas(const void *block, const void *caller) {
  return (!gpu_is_used() || (!is_marked(block) && is_programs(caller))) &&
         allocations_is_cudas((uintptr_t)block);
}

static void release(void *block) {
  if (!block) return;
  marks_set((char *)block - GRANULE_BYTES, GRANULE_BYTES + malloc_usable_size(block), 0);
  __libc_free(block);
}

EXPORTED void free(void *block) {
  static void *_Atomic quarantine[QUARANTINE_BLOCKS];
  static atomic_size_t turn;
  if (!block) return;
  if (is_cudas(block, CALLER)) return refuse_free(block);
  if (!is_marked(block)) return __libc_free(block);
  if (*marks_of(block) == MARK_FREED) return refuse_free(block);
  const size_t bytes = malloc_usable_size(block);
  if (bytes > MAX_QUARANTINED_BYTES) return release(block);
  marks_set(block, bytes, MARK_FREED);
  release(atomic_exchange(&quarantine[turn++ % QUARANTINE_BLOCKS], block));
}

EXPORTED void *realloc(void *block, size_t bytes) {
  if (!block) return allocate(bytes, CALLER);
  if (is_cudas(block, CALLER)) return refuse_free(block), NULL;
  if (!is_marked(block)) return __libc_realloc(block, bytes);
  void *moved = bytes ? allocate(bytes, CALLER) : NULL;
  if (moved) memcpy(moved, block, MIN(bytes, marks_extent(block, malloc_usable_size(block), true)));
  if (moved || !bytes) free(block);
  return moved;
}
