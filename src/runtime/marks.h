/* marks.h: the marks on the host's memory that its compiled code checks before each access.
 *
 * The host's code is built with -fsanitize=address, and this library takes the place of that
 * sanitizer's own. So the same checks that find the ends of arrays also show the host touching what
 * the device is still using, or reading what the device never wrote.
 *
 * A mark covers eight bytes. 0 lets all be used, and 1 to 7 only that many. */
#ifndef CUSH_RUNTIME_MARKS_H
#define CUSH_RUNTIME_MARKS_H

#include "runtime/calls.h"

enum { GRANULE_BYTES = 8 };
enum {
  /* These only have the access looked at. */
  MARK_BUSY = 0xe1,
  MARK_BLANK = 0xe2,
  /* The compiler sets the first three. */
  MARK_FRAME_START = 0xf1,
  MARK_FRAME_GAP = 0xf2,
  MARK_FRAME_END = 0xf3,
  MARK_GLOBAL_END = 0xf9,
  MARK_BLOCK_START = 0xfa,
  MARK_BLOCK_END = 0xfb,
  MARK_FREED = 0xfd,
};
#define SHADOW_OFFSET ((uintptr_t)0x7fff8000)

/* Words that nothing has written hold these: in the heap and what CUDA allocates, and on the stack. */
#define BLANK_WORD 0xffd9c3a5u
#define BLANK_STACK_WORD 0xfefefefeu

static inline uint8_t *marks_of(const void *address) {
  return (uint8_t *)((uintptr_t)address / GRANULE_BYTES + SHADOW_OFFSET);
}
/* The address whose mark is at that one. */
static inline uintptr_t marks_subject(uintptr_t mark) {
  return (mark - SHADOW_OFFSET) * GRANULE_BYTES;
}

/* `leaves_room` is for a GPU. */
bool marks_start(bool leaves_room);
bool marks_are_started(void);
/* For whole granules. */
void marks_set(const void *start, size_t bytes, uint8_t mark);
/* For every granule that the bytes are in. */
void marks_replace(const void *start, size_t bytes, uint8_t old, uint8_t new);
/* Marks from the end of an array to `padded_bytes` after its start. */
void marks_fence(const void *start, size_t bytes, size_t padded_bytes, uint8_t mark);
/* How many of the bytes come before one that has a mark; or with `is_lenient`, that is in no array. */
size_t marks_extent(const void *start, size_t bytes, bool is_lenient);

/* Fills with BLANK_WORD, or the first part of what is too large for that. Returns how much it filled. */
size_t marks_fill_blank(void *start, size_t bytes);
/* Moves `*at` to the next blank word before `bytes`, and returns the length of that stretch, or 0. */
size_t marks_find_blank(const uint8_t *start, size_t *at, size_t bytes);

bool marks_is_below_stack(uintptr_t address);

/* Describes the array that `inside` is in or just after, and where `stray` is in it. */
void marks_describe(Text *out, const void *inside, const void *stray);

/* heap.c: the stack of one call that allocated the block, or NULL. */
const Stack *heap_origin(const void *block);

/* A stretch of the host's memory that a copy left without values. */
typedef struct {
  uint8_t *start;
  size_t bytes;
  const struct Allocation *from;
  size_t offset_bytes; /* there */
  bool is_beyond;      /* the copy stopped before it; or else nothing had written what it brought */
  Call call;
} Download;

/* host.c: reports it if the host reads any of that. */
void host_expect_blank(Download download);

#endif
