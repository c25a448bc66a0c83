/* layout.h: what guarded kernels and the host agree on: the state in device memory, and the
 * numbered places at which a kernel can fault. */
#ifndef CUSH_GUARD_LAYOUT_H
#define CUSH_GUARD_LAYOUT_H

#include "guard/guard.h"
#include "ptx/origins.h"

/* All zero until a launch faults there, and then it is that launch's. Minima are kept inverted, so that zero is "none". */
typedef struct {
  uint64_t inverted_thread; /* block << 10 | thread, of the lowest */
  uint64_t count;
  uint64_t offset, base, size;       /* of that thread's access */
  uint64_t inverted_least, greatest; /* offsets, with the sign bit flipped */
  uint32_t lock, variable;           /* the variable that starts at `base`, plus 1 */
  uint32_t tag;                      /* of that launch */
  uint32_t latest_tag, others; /* of the launches that faulted there after it, and how many did */
  uint32_t unused;
} FaultRecord;

enum { MAX_SITES = 4096 };

typedef struct {
  uint32_t stop, faulted_tag;
  uint64_t signal_address;
  uint64_t
      table_address; /* of Extents: the first has their count for its size, and the rest are in order */
  uint64_t
      unknown_bytes; /* the size from address 0 that is allowed to a pointer into nothing known */
  uint64_t inverted_heap_start, heap_end;
  uint64_t full_heap_tag; /* of the last launch to which malloc gave a null pointer */
  uint64_t unused;
} StateHeader;

typedef struct {
  uint64_t address, bytes;
} Extent;

/* A site has two records: for what is out of bounds, and for what is only misaligned. */
typedef struct {
  StateHeader header;
  FaultRecord records[MAX_SITES][2];
} DeviceState;

enum { RESULT_WORDS = 4 };

/* What a thread's functions share, in its local memory. */
typedef struct {
  uint64_t state;
  uint32_t faults, calls;
  uint64_t stack[2]; /* where the kernel's own local arrays start and end */
  /* Its offset, base and size, until the thread ends. The gaps keep the assembler
   * from joining the stores, which would tie up runs of registers in the code around them. */
  uint64_t first_fault[3][2];
  uint64_t result_bounds[RESULT_WORDS][2];
  uint64_t tag, unused;
} Context;

typedef struct {
  FindingCause
      cause; /* of an access, CAUSE_RANGE stands for whatever its address turns out to be */
  bool is_access;
  bool is_plain; /* an access that nothing but its range and its alignment can fault */
  AccessKind action;
  const char *condition; /* of an assertion */
  SourceLine at;
  PtxOrigin origin;
  unsigned access_bytes, align_bytes;
} GuardSite;

/* A pointer among a kernel's parameters, whose bounds the host supplies. */
typedef struct {
  int param;
  size_t offset_bytes; /* among all the parameters */
} GuardPointer;

/* What a twin takes beside its original's parameters. A limit saves every thread working it out: how many
 * offsets into an array leave room for `extent_bytes`, or 0 if the pointer is not aligned. */
typedef struct {
  enum { WORD_STATE, WORD_TAG, WORD_BASE, WORD_SIZE, WORD_LIMIT } kind;
  int pointer;
  uint64_t extent_bytes, align_bytes;
} GuardWord;

typedef struct {
  int original, guarded; /* the kernel in the compiler's PTX, and its twin in the guard's */
  bool *is_pointer;      /* by parameter of the twin */
  bool looks_up;         /* it needs the table of allocations */
  bool has_children;     /* so it runs as it is: the runtime's buffers have no bounds here */
  int max_registers;     /* 0 for whatever it comes to */
  Span unchecked;
  VEC(GuardSite) sites;
  unsigned first_site; /* the place of its records; they wrap round */
  VEC(GuardPointer) pointers;
  VEC(GuardWord) words;
  /* The words are its last parameter; or where there is no room for that, this variable. */
  const char *words_symbol;
} GuardedKernel;

struct Guard {
  const PtxModule *original;
  PtxModule *ptx;
  VEC(GuardedKernel) kernels;
  Arena arena;
};

/* words.c. `bounds` is by pointer. A tag is not 0. */
void words_fill(const GuardedKernel *kernel, const void *params, const Extent *bounds,
                uint64_t state_address, uint32_t tag, uint64_t *words);
/* Puts extents in order, and joins those that overlap. The first is for the count. Returns their bytes. */
size_t words_finish_table(Extent *extents, size_t count);

/* records.c: adds to the request's findings. `number` is the record's among all. */
void records_add_finding(const Guard *guard, const GuardedKernel *kernel,
                         const LaunchRequest *request, size_t number, FaultRecord given);

#endif
