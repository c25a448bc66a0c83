/* layout.h: what guarded kernels and the host agree on: the state in device memory, and the
 * numbered places at which a kernel can fault. */
#ifndef CUSH_GUARD_LAYOUT_H
#define CUSH_GUARD_LAYOUT_H

#include "guard/guard.h"
#include "ptx/origins.h"

/* All zero between launches. Minima are kept inverted, so that zero is "none". */
typedef struct {
  uint64_t inverted_thread; /* block << 10 | thread, of the lowest */
  uint64_t count;
  uint64_t offset, base, size;       /* of that thread's access */
  uint64_t inverted_least, greatest; /* offsets, with the sign bit flipped */
  uint32_t lock, variable;           /* the variable that starts at `base`, plus 1 */
} FaultRecord;

enum { MAX_SITES = 4096 };

typedef struct {
  uint32_t stop, has_fault;
  uint64_t signal_address;
  uint64_t table_address, table_count; /* each allocation's address and size, in order */
  uint64_t inverted_heap_start, heap_end;
  uint64_t unused[2];
} StateHeader;

/* A site has two records: for what is out of bounds, and for what is only misaligned. */
typedef struct {
  StateHeader header;
  FaultRecord records[MAX_SITES][2];
} DeviceState;

typedef struct {
  FindingCause
      cause; /* of an access, CAUSE_RANGE stands for whatever its address turns out to be */
  bool is_access;
  AccessKind action;
  const char *condition; /* of an assertion */
  SourceLine at;
  PtxOrigin origin;
  unsigned access_bytes, align_bytes;
} GuardSite;

/* A bound that the host works out for each launch, which saves every thread doing so: how many
 * offsets into a parameter's array leave room for `extent_bytes`, or 0 if the array is not aligned. */
typedef struct {
  int param;
  uint64_t extent_bytes, align_bytes;
} GuardLimit;

typedef struct {
  int original, guarded; /* the kernel in the compiler's PTX, and its twin in the guard's */
  bool *is_pointer;      /* by parameter of the twin */
  bool looks_up;         /* it needs the table of allocations */
  bool has_children;     /* so it runs as it is: the runtime's buffers have no bounds here */
  int max_registers;     /* 0 for whatever it comes to */
  Span unchecked;
  VEC(GuardSite) sites;
  GuardLimit limits[GUARD_MAX_LIMITS];
  int limit_count;
} GuardedKernel;

struct Guard {
  const PtxModule *original;
  PtxModule *ptx;
  VEC(GuardedKernel) kernels;
  Arena arena;
};

#endif
