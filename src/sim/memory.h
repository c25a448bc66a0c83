/* memory.h: the simulator's global memory.
 *
 * Each allocation sits in the middle of its own 2^40 addresses, so an address names its allocation
 * however wrong the index was. A mirror of a GPU's allocation keeps the GPU's address instead, so
 * that pointers stored in it stay true. */
#ifndef CUSH_SIM_MEMORY_H
#define CUSH_SIM_MEMORY_H

#include <stdint.h>

#include "base/diag.h"
#include "base/mem.h"

enum { SLOT_SHIFT = 40 };
/* Slots below these hold a GPU's addresses, and slots above them hold allocations. */
enum { SLOT_SHARED = 128, SLOT_LOCAL, SLOT_PARAM, SLOT_CODE, FIRST_SLOT };

#define SLOT_ADDRESS(slot) ((uint64_t)(slot) << SLOT_SHIFT)

typedef struct SimRegion {
  uint64_t address;
  size_t bytes;
  uint8_t *data;    /* NULL in a mirror until it is needed */
  uint8_t *written; /* 1 for each byte that something wrote; NULL when all were */
  bool is_constant, is_heap;
  bool is_freed; /* by the running launch, which keeps it until it ends */
  bool is_dirty; /* a launch may have changed it */
  void *backup;  /* during a launch: what undoes its writes */
  void *shadow;  /* during a launch: the race checker's record of it */
  void *owner;   /* for whoever made it */
} SimRegion;

typedef struct SimMemory {
  VEC(SimRegion *) slots;   /* from FIRST_SLOT; NULL where freed */
  VEC(SimRegion *) mirrors; /* by address */
  size_t next_slot, live_count, live_bytes, limit_bytes, heap_bytes;
  /* The pages of the last undo log, kept because touching new ones costs more than filling them. */
  uint8_t *spare_pages;
  size_t spare_bytes;
  /* Fills a mirror's `data`. Returns whether its contents count as written. */
  bool (*fetch)(const SimRegion *mirror);
} SimMemory;

/* Starts empty, with a limit that leaves the system room to breathe. */
void sim_memory_init(SimMemory *memory);
void sim_memory_release(SimMemory *memory);

/* Returns zeroed memory that counts as never written, or NULL when that would pass the limit. */
SimRegion *sim_allocate(SimMemory *memory, size_t bytes, Diag *diag);
void sim_free(SimMemory *memory, SimRegion *region);

SimRegion *sim_mirror(SimMemory *memory, uint64_t address, size_t bytes, void *owner);
/* Makes sure that `data` is there. */
bool sim_materialise(SimMemory *memory, SimRegion *region, Diag *diag);

/* The allocation that `address` belongs to, in bounds or not; NULL if none or freed. */
SimRegion *sim_region_at(const SimMemory *memory, uint64_t address);
bool sim_was_freed(const SimMemory *memory, uint64_t address);

void sim_mark_written(SimRegion *region, size_t offset_bytes, size_t bytes);
/* Drops the map of written bytes if it is full. */
void sim_settle(SimRegion *region);
/* Copies the bytes and whether they were written. The ranges may overlap. */
bool sim_copy(SimRegion *to, size_t to_offset, const SimRegion *from, size_t from_offset,
              size_t bytes, Diag *diag);
void sim_fill(SimRegion *region, size_t offset_bytes, uint8_t value, size_t bytes);

#endif
