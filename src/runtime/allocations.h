/* allocations.h: every piece of memory that CUDA knows of, live or freed. */
#ifndef CUSH_RUNTIME_ALLOCATIONS_H
#define CUSH_RUNTIME_ALLOCATIONS_H

#include "runtime/calls.h"
#include "sim/memory.h"

#define DEVICE_BYTES ((size_t)85017493504)

/* The host can reach those from MEMORY_MANAGED on. */
typedef enum { MEMORY_DEVICE, MEMORY_MANAGED, MEMORY_PINNED, MEMORY_REGISTERED } MemoryKind;

typedef struct Hazard Hazard;

/* It is never freed, so that a stale pointer still has a name. Its region's `owner` is this. */
typedef struct Allocation {
  MemoryKind kind;
  uint64_t address;
  size_t bytes, pitch_bytes;
  unsigned flags;
  bool is_live;
  SimRegion *region;  /* NULL once it is freed, and on a GPU */
  const char *symbol; /* of a variable, in the PTX */
  bool is_borrowed;   /* a graph or a texture object owns it, so no cudaFree ends it */
  Call made, freed;
  const void *holder; /* where the program had its address put */

  uint64_t version;              /* changes whenever its bytes may have */
  uint64_t made_at, used_at;     /* by a count of calls */
  size_t blank_start, blank_end; /* of what the host can reach: where blank words may be left */
  int blank_scans;
  Call blank_upload; /* that last brought it bytes which nothing had written */

  bool was_read, was_read_since_written;
  Call writer; /* the last launch that wrote to it */
  const char *writer_kernel;
  const Stack
      *downloader;     /* the one call that copied it to the host, or an empty one for several */
  Call short_download; /* if that call seems to count elements */
  size_t short_bytes;

  VEC(Hazard) hazards;

  /* On a GPU: */
  bool is_pooled, is_foreign; /* the latter was made by a library */
  const void *backup;         /* its bytes from before the launch that is running */
} Allocation;

SimMemory *allocations_memory(void);

/* Returns NULL if there is no room. For MEMORY_REGISTERED, `host` is the memory. */
Allocation *allocations_new(MemoryKind kind, size_t bytes, void *host);
/* These two only keep the books, for memory that is made and freed elsewhere. */
Allocation *allocations_record(MemoryKind kind, uint64_t address, size_t bytes);
void allocations_note_freed(Allocation *allocation);
/* For a variable of a module. */
Allocation *allocations_adopt(SimRegion *region, const char *symbol);
void allocations_free(Allocation *allocation);
/* Frees all but the variables. */
void allocations_reset(void);
size_t allocations_device_bytes(void);
/* Whether any that the host can reach is live. */
bool allocations_any_on_host(void);

/* The one that the address belongs to, in bounds or not, freed or not; or NULL. */
Allocation *allocations_near(uint64_t address);
/* Whether it is live, and has all of those bytes. */
bool allocations_holds(const Allocation *allocation, uint64_t address, size_t bytes);
static inline bool allocations_is_device_address(uint64_t address) {
  return address >= SLOT_ADDRESS(FIRST_SLOT);
}
/* Whether only CUDA could have given that address. It needs no lock. */
bool allocations_is_cudas(uint64_t address);

/* Notes that a copy or a kernel used it. */
void allocations_use(Allocation *allocation, bool reads, bool changes);
/* Notes that something may have used any of them. */
void allocations_use_all(void);
/* Notes that a result has reached the host. */
void allocations_note_result(void);
/* Before kernels run: tells the engine what the host has yet to write of the memory that both reach. */
void allocations_find_blanks(void);

/* Visits the live ones. Start with 0. */
Allocation *allocations_next(size_t *position);
/* Writes the field `allocation`. */
void allocations_describe(Text *out, const Allocation *allocation);
void allocations_describe_fields(Text *out, const Allocation *allocation);

/* At exit: reports leaks and unread results, and writes what is live. */
void allocations_conclude(Text *out);

#endif
