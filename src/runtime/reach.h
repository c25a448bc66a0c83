/* reach.h: which allocations a launch touched, and which of their bytes. */
#ifndef CUSH_RUNTIME_REACH_H
#define CUSH_RUNTIME_REACH_H

#include "runtime/kernels.h"

typedef struct {
  Allocation *allocation;
  uint64_t version; /* of the allocation, after the launch */
  bool may_read, has_written;
  Ranges *ranges[USE_KINDS]; /* NULL where there are none, or they were not followed */
  SourceLine lines[USE_KINDS];
} Touch;

/* A run's `context` starts with this. */
typedef struct {
  const Launch *launch;
  bool follows_device; /* the bytes of device memory too, beside those that the host can reach */
  VEC(Touch) touches;
  bool has_others; /* it used the heap, or wrote to a variable that the host does not know */
  bool reads_others;
  _Atomic uint64_t odd_block; /* 1 more than the first that stored a number gone wrong, or 0 */
} Reach;

/* Only the second follows bytes. */
extern const Watcher reach_allocations, reach_bytes;

void reach_free(Reach *reach);

#endif
