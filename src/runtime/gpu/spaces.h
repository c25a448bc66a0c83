/* spaces.h: which addresses the program's allocations have on a GPU.
 *
 * CUDA uses addresses again, and packs allocations closely. So each is given a gap after it, and one that
 * is freed is held back for a while, to keep a stale pointer from reaching another's bytes. */
#ifndef CUSH_RUNTIME_GPU_SPACES_H
#define CUSH_RUNTIME_GPU_SPACES_H

#include "guard/layout.h"
#include "runtime/allocations.h"

/* The gap for an allocation of that size. */
size_t spaces_gap_bytes(size_t bytes);
/* `gap_bytes` after it are its own too. */
Allocation *spaces_add(MemoryKind kind, const void *start, size_t bytes, size_t gap_bytes);

typedef enum {
  FREE_LATER,  /* CUDA still has to be told */
  FREE_DONE,   /* CUDA has been */
  FREE_QUEUED, /* in a stream, whose earlier kernels may still use it */
} FreeKind;

void spaces_free(Allocation *allocation, FreeKind kind);
/* Gives CUDA what is held back. Returns how many bytes that was. */
size_t spaces_release_all(void);
size_t spaces_held_device_bytes(void);

/* All work that was queued before spaces_generation returned `moment` is done. */
void spaces_settle(uint64_t moment);
void spaces_reset(void);

void spaces_expect_unknown(void);
/* Changes whenever the next function's list does. */
uint64_t spaces_generation(void);
/* All that a kernel may reach, after an empty one. The caller frees them. */
Extent *spaces_list(size_t *count);

#endif
