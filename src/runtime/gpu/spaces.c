#include "runtime/gpu/spaces.h"

#include <cuda.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "runtime/gpu/calling.h"
#include "runtime/marks.h"

enum { LEAST_GAP_BYTES = 512, MAX_GAP_BYTES = 1 << 20, GAP_RATIO = 16, MARKED_BYTES = 1 << 20 };
/* What is held back is at most so many allocations, this part of the device's memory, and what is still free. */
enum { MAX_HELD = 4096, HELD_RATIO = 8, MAX_HELD_HOST_BYTES = 256 << 20 };
enum { KEPT_FOREIGN = 512 };

typedef struct {
  Allocation *allocation;
  uint64_t end;     /* of its gap */
  bool is_released; /* CUDA may have given its addresses to a library */
} Space;

typedef struct {
  Extent extent;
  uint64_t moment;
} Lingering;

static struct {
  /* Guards `spaces` against gpu_has_address. Those who change it hold the runtime's lock too. */
  pthread_mutex_t lock;
  VEC(Space) spaces; /* in order, and apart */
  VEC(Allocation *) held;
  size_t held_bytes[2]; /* by whether it is pinned */
  VEC(Lingering) lingering;
  uint64_t generation;
  bool has_unknown;
  Allocation foreign[KEPT_FOREIGN];
  size_t foreign_count;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

size_t spaces_gap_bytes(size_t bytes) {
  return MIN(MAX(bytes / GAP_RATIO, LEAST_GAP_BYTES), MAX_GAP_BYTES);
}

uint64_t spaces_generation(void) { return state.generation; }

bool gpu_has_unknown_memory(void) { return state.has_unknown; }

void spaces_expect_unknown(void) {
  state.generation += !state.has_unknown;
  state.has_unknown = true;
}

/* Finding */

/* The place of the first that ends after the address. */
static size_t place_after(uint64_t address) {
  size_t low = 0;
  for (size_t high = state.spaces.count; low < high;) {
    const size_t middle = (low + high) / 2;
    if (state.spaces.items[middle].end <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static Space *space_at(uint64_t address) {
  const size_t place = place_after(address);
  Space *space = place < state.spaces.count ? &state.spaces.items[place] : NULL;
  return space && space->allocation->address <= address ? space : NULL;
}

/* The host's own memory may come to lie where CUDA's was, or just before it. */
static bool host_can_read(uint64_t address) {
  const int before = errno;
  const bool can = !access((const char *)address, F_OK) || errno != EFAULT;
  errno = before;
  return can;
}

bool gpu_has_address(uint64_t address) {
  pthread_mutex_lock(&state.lock);
  const Space *space = space_at(address);
  const bool has = space && space->allocation->kind != MEMORY_REGISTERED &&
                   (!space->is_released || !host_can_read(address));
  pthread_mutex_unlock(&state.lock);
  return has;
}

static Allocation *ask_driver(uint64_t address) {
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                  CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                  CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
  uint64_t start = 0, bytes = 0;
  unsigned type = 0;
  if (REAL(cuPointerGetAttributes)(COUNT_OF(wanted), wanted, (void *[]){&start, &bytes, &type},
                                   address) ||
      !type || address - start >= bytes)
    return NULL;
  spaces_expect_unknown();
  Allocation *allocation = &state.foreign[state.foreign_count++ % KEPT_FOREIGN];
  *allocation = (Allocation){.kind = type == CU_MEMORYTYPE_HOST ? MEMORY_PINNED : MEMORY_DEVICE,
                             .address = start,
                             .bytes = bytes,
                             .is_live = true,
                             .is_foreign = true};
  return allocation;
}

/* A pointer just before an allocation, as for an array that counts from 1, is that one's. */
Allocation *gpu_allocation_near(uint64_t address) {
  if (address < NULL_RANGE >> 12) return NULL;
  const Space *space = space_at(address);
  Allocation *own = space ? space->allocation : NULL;
  if (own && !space->is_released && address - own->address <= own->bytes) return own;
  Allocation *foreign = !space || space->is_released ? ask_driver(address) : NULL;
  if (foreign) return foreign;
  if (own && space->is_released && host_can_read(address)) return NULL;

  const size_t place = place_after(address) + (space != NULL);
  Allocation *next = place < state.spaces.count ? state.spaces.items[place].allocation : NULL;
  const uint64_t past = !own ? MAX_GAP_BYTES : address - MIN(address, own->address + own->bytes);
  return next && next->is_live && next->kind == MEMORY_DEVICE &&
                 next->address - address < MIN(past, spaces_gap_bytes(next->bytes)) &&
                 !host_can_read(address)
             ? next
             : own;
}

/* Changing */

/* The host's accesses to the gap are reported, and once it is freed those to its start. */
static void set_marks(const Space *space, bool is_freed, bool is_released) {
  const Allocation *allocation = space->allocation;
  if (allocation->kind == MEMORY_DEVICE || allocation->kind == MEMORY_REGISTERED ||
      allocation->symbol)
    return;
  const char *start = (const char *)allocation->address;
  const size_t whole = ROUND_UP(allocation->bytes, GRANULE_BYTES),
               gap = (space->end - allocation->address -
                      MIN(whole, space->end - allocation->address)) /
                     GRANULE_BYTES * GRANULE_BYTES;
  if (is_released)
    marks_set(start + whole - GRANULE_BYTES, GRANULE_BYTES + gap, 0);
  else
    marks_fence(start, allocation->bytes, whole + gap, MARK_BLOCK_END);
  if (is_freed) marks_set(start, MIN(whole, MARKED_BYTES), is_released ? 0 : MARK_FREED);
}

Allocation *spaces_add(MemoryKind kind, const void *start, size_t bytes, size_t gap_bytes) {
  const uint64_t address = (uintptr_t)start;
  const Space space = {allocations_record(kind, address, bytes), address + bytes + gap_bytes,
                       false};
  pthread_mutex_lock(&state.lock);
  const size_t first = place_after(address), count = state.spaces.count;
  size_t end = first;
  while (end < count && state.spaces.items[end].allocation->address < space.end) end++;
  VEC_PUSH(state.spaces, space);
  memmove(state.spaces.items + first + 1, state.spaces.items + end, (count - end) * sizeof space);
  state.spaces.items[first] = space;
  state.spaces.count -= end - first;
  pthread_mutex_unlock(&state.lock);
  if (gap_bytes) set_marks(&space, false, false);
  state.generation++;
  return space.allocation;
}

static void let_go(const Allocation *allocation) {
  Space *space = space_at(allocation->address);
  if (!space || space->allocation != allocation) return;
  set_marks(space, true, true);
  space->is_released = true;
}

static void free_really(void *context) {
  const Allocation *allocation = context;
  nvidia_succeeds((allocation->kind == MEMORY_PINNED ? REAL(cudaFreeHost) : REAL(cudaFree))(
      (void *)allocation->address));
}

static void release_oldest(void) {
  Allocation *allocation = state.held.items[0];
  memmove(state.held.items, state.held.items + 1, --state.held.count * sizeof(Allocation *));
  state.held_bytes[allocation->kind == MEMORY_PINNED] -= allocation->bytes;
  let_go(allocation);
  forward_outside(free_really, allocation);
}

size_t spaces_release_all(void) {
  const size_t bytes = state.held_bytes[false] + state.held_bytes[true];
  while (state.held.count) release_oldest();
  return bytes;
}

size_t spaces_held_device_bytes(void) { return state.held_bytes[false]; }

static void hold(Allocation *allocation) {
  enum { SLIGHT_BYTES = 64 << 20 };
  const bool is_pinned = allocation->kind == MEMORY_PINNED;
  set_marks(space_at(allocation->address), true, false);
  VEC_PUSH(state.held, allocation);
  state.held_bytes[is_pinned] += allocation->bytes;
  size_t free_bytes = SLIGHT_BYTES, total_bytes = SIZE_MAX;
  if (state.held_bytes[false] > SLIGHT_BYTES)
    nvidia_succeeds(REAL(cudaMemGetInfo)(&free_bytes, &total_bytes));
  while (state.held.count > MAX_HELD || state.held_bytes[true] > MAX_HELD_HOST_BYTES ||
         state.held_bytes[false] > MIN(free_bytes, total_bytes / HELD_RATIO))
    release_oldest();
}

/* A pool uses the same few addresses again and again. */
static void linger(const Allocation *allocation) {
  enum { SEARCHED = 64 };
  const Lingering entry = {{allocation->address, allocation->bytes}, state.generation};
  for (size_t age = 1; age <= MIN(state.lingering.count, SEARCHED); age++) {
    Lingering *known = &state.lingering.items[state.lingering.count - age];
    if (known->extent.address != allocation->address) continue;
    *known = (Lingering){{allocation->address, MAX(known->extent.bytes, allocation->bytes)},
                         entry.moment};
    return;
  }
  VEC_PUSH(state.lingering, entry);
}

void spaces_free(Allocation *allocation, FreeKind kind) {
  allocations_note_freed(allocation);
  state.generation++;
  if (kind == FREE_LATER) hold(allocation);
  if (kind == FREE_DONE) let_go(allocation);
  if (kind == FREE_QUEUED) linger(allocation);
}

void spaces_settle(uint64_t moment) {
  size_t kept = 0;
  VEC_EACH (entry, state.lingering)
    if (entry->moment > moment) state.lingering.items[kept++] = *entry;
  state.generation += kept != state.lingering.count;
  state.lingering.count = kept;
}

void spaces_reset(void) {
  VEC_EACH (space, state.spaces) {
    if (space->allocation->is_live) allocations_note_freed(space->allocation);
    if (!space->is_released) let_go(space->allocation);
  }
  state.held.count = state.lingering.count = state.held_bytes[false] = state.held_bytes[true] = 0;
  state.generation++;
}

Extent *spaces_list(size_t *count) {
  Extent *extents = mem_alloc(1 + state.spaces.count + state.lingering.count, sizeof *extents);
  *count = 1;
  VEC_EACH (space, state.spaces)
    if (space->allocation->is_live)
      extents[(*count)++] = (Extent){space->allocation->address, space->allocation->bytes};
  VEC_EACH (entry, state.lingering) extents[(*count)++] = entry->extent;
  return extents;
}

SimRegion *gpu_fetch(const Allocation *allocation) {
  SimRegion *region = sim_allocate(allocations_memory(), allocation->bytes, &(Diag){0});
  const void *from = allocation->backup ? allocation->backup : (const void *)allocation->address;
  if (region) sim_mark_written(region, 0, allocation->bytes);
  if (!region || nvidia_copy(region->data, from, allocation->bytes)) return region;
  sim_free(allocations_memory(), region);
  return NULL;
}
