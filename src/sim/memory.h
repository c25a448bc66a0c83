/* memory.h: the simulator's global memory, beyond what sim.h offers.
 *
 * Each allocation sits in the middle of its own 2^40 addresses, so an address names its allocation
 * however wrong the index was. The host's memory, and a mirror of a GPU's allocation, keep their own
 * addresses instead, so that pointers stored in them stay true. Every call is safe from any thread. */
#ifndef CUSH_SIM_MEMORY_H
#define CUSH_SIM_MEMORY_H

#include "sim/sim.h"

enum { SLOT_SHIFT = 40 };
/* Slots below these hold the host's and a GPU's addresses, and slots above them hold allocations. */
enum { SLOT_SHARED = 128, SLOT_LOCAL, SLOT_PARAM, SLOT_CODE, FIRST_SLOT };

#define SLOT_ADDRESS(slot) ((uint64_t)(slot) << SLOT_SHIFT)

/* For a device that is built on the engine */

size_t sim_free_bytes(SimMemory *memory);
/* From now on, an allocation need not fit what the host has free: it costs only what is touched. */
void sim_overcommit(SimMemory *memory);
/* Sets the size of the heap from which kernels allocate. */
void sim_set_heap(SimMemory *memory, size_t bytes);
/* Frees every block of it. No run may be under way. */
void sim_clear_heap(SimMemory *memory);

/* Fills a mirror's `data`. Returns whether its contents count as written. */
typedef bool SimFetch(const SimRegion *mirror);

/* Returns a new region at that address, which has no `data` until a kernel needs it. */
SimRegion *sim_mirror(SimMemory *memory, uint64_t address, size_t bytes, SimFetch *fetch,
                      void *owner);
/* As sim_allocate, at an address that another memory or a GPU gave, and that this one has not used. */
SimRegion *sim_allocate_at(SimMemory *memory, uint64_t address, size_t bytes, Diag *diag);
/* Whether a kernel may have changed it. */
bool sim_was_changed(SimRegion *region);

/* Does nothing if there is no room for a map, or if a run is using a region that has none. */
void sim_mark_unwritten(SimRegion *region, size_t offset_bytes, size_t bytes);
/* Moves `*start` to the next byte before `end` that was written, or with `is_written` false that was
 * not, and returns how many from there are alike; 0 if there is none. */
size_t sim_find_stretch(SimRegion *region, bool is_written, size_t *start, size_t end);
/* Copies the bytes and whether they were written. The ranges may overlap. */
bool sim_copy(SimRegion *to, size_t to_offset, SimRegion *from, size_t from_offset, size_t bytes,
              Diag *diag);
void sim_fill(SimRegion *region, size_t offset_bytes, uint8_t value, size_t bytes);

/* For runs */

/* A region that stays as it is, even if it is freed, until it is let go. */
typedef struct {
  SimRegion *region;
  uint8_t *written; /* 1 for each byte that something wrote; NULL when all were */
  bool is_heap;
} Hold;

/* Holds the region that `address` belongs to, if there is one. Fails if a mirror has no room. */
bool memory_hold(SimMemory *memory, uint64_t address, Hold *hold, Diag *diag);
void memory_let_go(SimRegion *region, bool was_changed);
bool memory_was_freed(SimMemory *memory, uint64_t address);

/* Allocates and holds a region for each size, as a kernel's malloc does. One for which the heap has
 * no room is NULL. */
void memory_take_heap(SimMemory *memory, const uint64_t *sizes, Hold *holds, size_t count);
/* A block has room to grow to a power of two. */
static inline size_t memory_heap_room(uint64_t bytes) {
  return bytes <= 16 ? 16 : (size_t)2 << (63 - __builtin_clzll(MIN(bytes - 1, INT64_MAX)));
}
/* Makes a block that the kernel has freed a new one, of a size with the same room. Fails if the heap is
 * full. */
bool memory_renew_heap(SimRegion *region, size_t bytes);
/* Counts bytes of the heap as free, or with a negative number as taken again. */
void memory_return_heap(SimMemory *memory, int64_t bytes);

enum { SLAB_BYTES = 2 << 20 };

/* A slab with any contents, or NULL. Some that were given back are kept, because touching new ones
 * costs more than filling them. */
uint8_t *memory_take_slab(SimMemory *memory);
void memory_return_slab(SimMemory *memory, uint8_t *slab);

#endif
