#include "runtime/marks.h"

#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096, MAX_BLANK_BYTES = 16 << 20 };
/* In more than this, random data could hold one blank word by chance, so it takes two. */
enum { MAX_LONE_BLANK_BYTES = 256 << 10 };
enum { FRAME_MAGIC = 0x41b58ab3, ALLOCA_GAP_BYTES = 32 };

/* As the compiler lays it out. */
typedef struct {
  const char *start;
  size_t bytes, padded_bytes;
  const char *name;
  uintptr_t rest[4];
} Global;

static bool is_started;
static VEC(const Global *) globals;

bool marks_start(bool leaves_room) {
  const size_t bytes = ((size_t)1 << 47) / GRANULE_BYTES;
  void *start = marks_of(NULL);
  is_started =
      mmap(start, bytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0) == start;
  if (is_started) madvise(start, bytes, MADV_DONTDUMP), madvise(start, bytes, MADV_NOHUGEPAGE);
  /* A GPU's driver needs addresses below 2^40. These would only be the marks of marks, and their own stay. */
  uint8_t *high = marks_of((char *)start + bytes),
          *low = (uint8_t *)ROUND_UP((uintptr_t)marks_of(high), PAGE_BYTES);
  if (is_started && leaves_room) munmap(low, (size_t)(high - low) / PAGE_BYTES * PAGE_BYTES);
  return is_started;
}

bool marks_are_started(void) { return is_started; }

void marks_set(const void *start, size_t bytes, uint8_t mark) {
  uint8_t *first = marks_of(start);
  const size_t count = bytes / GRANULE_BYTES, head = -(uintptr_t)first % PAGE_BYTES;
  if (mark || count < 64 * PAGE_BYTES) return (void)memset(first, mark, count);
  const size_t middle = (count - head) / PAGE_BYTES * PAGE_BYTES;
  memset(first, 0, head);
  madvise(first + head, middle, MADV_DONTNEED);
  memset(first + head + middle, 0, count - head - middle);
}

__attribute__((optimize("O3"))) void marks_replace(const void *start, size_t bytes, uint8_t old,
                                                   uint8_t new) {
  const uint8_t *last = marks_of((const char *)start + bytes - 1);
  for (uint8_t *mark = marks_of(start); mark <= last; mark++) *mark = *mark == old ? new : *mark;
}

void marks_fence(const void *start, size_t bytes, size_t padded_bytes, uint8_t mark) {
  const size_t whole = ROUND_UP(bytes, GRANULE_BYTES);
  marks_set((const char *)start + whole, padded_bytes - whole, mark);
  if (whole > bytes) *marks_of((const char *)start + bytes) = bytes % GRANULE_BYTES;
}

static bool is_in_array(uint8_t mark) { return !mark || mark == MARK_BUSY || mark == MARK_BLANK; }

size_t marks_extent(const void *start, size_t bytes, bool is_lenient) {
  const uintptr_t first = (uintptr_t)start,
                  end = MIN(first + MIN(bytes, ~first), (uintptr_t)1 << 47);
  for (uintptr_t at = first / GRANULE_BYTES * GRANULE_BYTES; at < end; at += GRANULE_BYTES) {
    while (end - at > 8 * GRANULE_BYTES && !*(const uint64_t *)marks_of((void *)at))
      at += 8 * GRANULE_BYTES;
    const uint8_t mark = *marks_of((void *)at);
    if (is_lenient ? is_in_array(mark) : !mark) continue;
    return MIN(MAX(at + (mark < GRANULE_BYTES ? mark : 0), first) - first, bytes);
  }
  return bytes;
}

/* Stacks */

typedef struct {
  uintptr_t bottom, top;
} StackBounds;

static StackBounds own_stack(void) {
  static PER_THREAD StackBounds bounds;
  pthread_attr_t attributes;
  if (!bounds.top && !pthread_getattr_np(pthread_self(), &attributes)) {
    size_t bytes;
    pthread_attr_getstack(&attributes, (void **)&bounds.bottom, &bytes);
    pthread_attr_destroy(&attributes);
    bounds.top = bounds.bottom + bytes;
  }
  return bounds;
}

static bool is_on_stack(const void *address) {
  const StackBounds stack = own_stack();
  return (uintptr_t)address - stack.bottom < stack.top - stack.bottom;
}

bool marks_is_below_stack(uintptr_t address) {
  return own_stack().bottom - address < (size_t)1 << 27;
}

/* The frames that are about to be left will not clear their own marks. */
EXPORTED void __asan_handle_no_return(void) {
  const char *here = __builtin_frame_address(0);
  if (is_on_stack(here)) marks_set(here, own_stack().top - (uintptr_t)here, 0);
}

/* For a throw in code that is not checked. */
EXPORTED int _Unwind_RaiseException(void *exception) {
  __asan_handle_no_return();
  return ((int (*)(void *))dlsym(RTLD_NEXT, __func__))(exception);
}

EXPORTED void __asan_alloca_poison(const char *start, size_t bytes) {
  marks_set(start - ALLOCA_GAP_BYTES, ALLOCA_GAP_BYTES, MARK_FRAME_GAP);
  marks_fence(start, bytes, ROUND_UP(bytes, ALLOCA_GAP_BYTES) + ALLOCA_GAP_BYTES, MARK_FRAME_GAP);
}

EXPORTED void __asan_allocas_unpoison(const char *top, const char *bottom) {
  if (top && top < bottom) marks_set(top, (size_t)(bottom - top), 0);
}

/* A frame starts with a magic word and a list: "count (offset size length name[:line])*". */
static void describe_local(Text *out, const char *array) {
  assert(array);
  const char *frame = array;
  while (is_on_stack(frame) && *marks_of(frame - 1) != MARK_FRAME_START) frame -= GRANULE_BYTES;
  while (is_on_stack(frame) && *marks_of(frame - 1) == MARK_FRAME_START) frame -= GRANULE_BYTES;
  if (!is_on_stack(frame) || *(const uintptr_t *)frame != FRAME_MAGIC) return;
  char *at = ((char *const *)frame)[1];
  for (long count = strtol(at, &at, 10); count > 0; count--) {
    const long offset = strtol(at, &at, 10);
    strtol(at, &at, 10);
    const size_t len = strtoul(at, &at, 10);
    if (frame + offset == array)
      record_bytes(out, "name", (Span){at + 1, MIN(len, strcspn(at + 1, ":"))});
    at += 1 + len;
  }
}

/* Globals */

EXPORTED void __asan_register_globals(const Global *list, size_t count) {
  for (const Global *global = list; global < list + count; global++) {
    marks_fence(global->start, global->bytes, global->padded_bytes, MARK_GLOBAL_END);
    VEC_PUSH(globals, global);
  }
}

EXPORTED void __asan_unregister_globals(const Global *list, size_t count) {
  for (const Global *global = list; global < list + count; global++)
    marks_set(global->start, global->padded_bytes, 0);
  while (globals.count && VEC_LAST(globals) >= list && VEC_LAST(globals) < list + count)
    globals.count--;
}

EXPORTED void __asan_init(void) {}
EXPORTED void __asan_version_mismatch_check_v8(void) {}
EXPORTED void __asan_before_dynamic_init(void) {}
EXPORTED void __asan_after_dynamic_init(void) {}

/* Arrays */

void marks_describe(Text *out, const void *inside, const void *stray) {
  const char *start = (const char *)((uintptr_t)inside / GRANULE_BYTES * GRANULE_BYTES);
  const Global *global = NULL;
  VEC_EACH (known, globals)
    if ((uintptr_t)(start - (*known)->start) < (*known)->padded_bytes) global = *known;
  const uint8_t first = *marks_of(start);
  if (global) {
    start = global->start;
  } else if (first == MARK_BLOCK_START || first == MARK_FRAME_START) {
    while (*marks_of(start) == first) start += GRANULE_BYTES;
  } else if (first == MARK_FREED) {
    while (*marks_of(start - 1) == MARK_FREED) start -= GRANULE_BYTES;
  } else {
    while (*marks_of(start) >= MARK_FRAME_START) start -= GRANULE_BYTES;
    while (start > (const char *)NULL + PAGE_BYTES && is_in_array(*marks_of(start - 1)) &&
           (const char *)inside - start < INT32_MAX)
      start -= GRANULE_BYTES;
  }
  record_open(out, "host");
  record_boolean(out, "was_freed", first == MARK_FREED);
  record_integer(out, "bytes", (int64_t)marks_extent(start, INT32_MAX, true));
  if (global)
    record_string(out, "name", global->name);
  else if (*marks_of(start - 1) == MARK_BLOCK_START)
    calls_describe_stack(out, "frames", heap_origin(start));
  else
    describe_local(out, start);
  record_close(out);
  record_integer(out, "offset_bytes", (const char *)stray - start);
}

/* Blanks */

__attribute__((optimize("O3"))) size_t marks_fill_blank(void *start, size_t bytes) {
  const size_t count = MIN(bytes, MAX_BLANK_BYTES) / sizeof(uint32_t);
  for (size_t i = 0; i < count; i++) ((uint32_t *)start)[i] = BLANK_WORD;
  return count * sizeof(uint32_t);
}

__attribute__((optimize("O3"))) static size_t find_word(const uint32_t *words, size_t i,
                                                        size_t count, uint32_t a, uint32_t b) {
  enum { BATCH = 64 };
  for (; i + BATCH <= count; i += BATCH) {
    unsigned found = 0;
    for (size_t k = i; k < i + BATCH; k++) found |= (words[k] == a) | (words[k] == b);
    if (found) break;
  }
  while (i < count && words[i] != a && words[i] != b) i++;
  return i;
}

size_t marks_find_blank(const uint8_t *start, size_t *at, size_t bytes) {
  const size_t skew = -(uintptr_t)start % sizeof(uint32_t);
  if (bytes < skew) return 0;
  const uint32_t *words = (const uint32_t *)(start + skew),
                 other = is_on_stack(start) ? BLANK_STACK_WORD : BLANK_WORD;
  const size_t count = (bytes - skew) / sizeof *words;
  for (size_t first, end = (*at + sizeof *words - 1 - skew) / sizeof *words;
       (first = find_word(words, end, count, BLANK_WORD, other)) < count;) {
    for (end = first; end < count && words[end] == words[first];) end++;
    *at = skew + first * sizeof *words;
    if (end - first > 1 || end == count || bytes <= MAX_LONE_BLANK_BYTES)
      return (end - first) * sizeof *words;
  }
  return 0;
}
