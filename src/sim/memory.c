#include "sim/memory.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "base/room.h"

/* A freed slot is not used again until this many others were, so a stale pointer is recognised. */
enum { QUARANTINE_SLOTS = 1 << 16, MAX_SLOTS = 1 << 22 };
enum { MAP_FROM_BYTES = 64 << 10, HOST_ALIGN = 64, MAX_SPARE_SLABS = 16 };
enum { HEAP_BYTES = 8 << 20 };
#define START_IN_SLOT ((uint64_t)1 << (SLOT_SHIFT - 2))

/* The memory's lock guards all that can change. */
typedef struct {
  SimRegion base;
  SimMemory *memory;
  uint8_t *written;
  SimFetch *fetch;
  int holders; /* while there are any, `data` and `written` stay put */
  bool is_borrowed, is_heap, is_freed, was_changed;
} Region;

struct SimMemory {
  pthread_mutex_t lock;
  VEC(Region *) slots;  /* from FIRST_SLOT; NULL where freed */
  VEC(Region *) mapped; /* those with addresses of their own, by address */
  atomic_bool has_mapped;
  size_t next_slot, live_count, limit_bytes;
  _Atomic size_t live_bytes;
  _Atomic int64_t heap_bytes, heap_limit_bytes;
  bool overcommits;
  uint8_t *spare_slabs[MAX_SPARE_SLABS];
  int spare_count;
};

static void lock(SimMemory *memory) { pthread_mutex_lock(&memory->lock); }
static void unlock(SimMemory *memory) { pthread_mutex_unlock(&memory->lock); }

static uint8_t *take_zeros(size_t bytes) {
  if (bytes >= MAP_FROM_BYTES) return mem_map(bytes);
  uint8_t *block = aligned_alloc(HOST_ALIGN, ROUND_UP(bytes + 1, HOST_ALIGN));
  return block ? memset(block, 0, bytes) : NULL;
}

/* When a kernel's blocks race, so do the threads that run them, so ThreadSanitizer is told to overlook
 * a region's bytes. That cannot be taken back, so their addresses must never hold anything else. A list
 * of functions to overlook would not do: a report may have lost the earlier access's stack. */
#ifdef __SANITIZE_THREAD__
void AnnotateBenignRaceSized(const char *file, int line, void *at, size_t bytes, const char *why);
#endif

static uint8_t *take_bytes(size_t bytes) {
  uint8_t *block = take_zeros(bytes);
#ifdef __SANITIZE_THREAD__
  if (block) AnnotateBenignRaceSized(__FILE__, __LINE__, block, bytes, "a kernel's memory");
#endif
  return block;
}

static void drop_bytes(uint8_t **block, size_t bytes) {
#ifndef __SANITIZE_THREAD__
  if (bytes >= MAP_FROM_BYTES)
    mem_unmap(*block, bytes);
  else
    free(*block);
#endif
  *block = NULL;
}

SimMemory *sim_memory_new(size_t limit_bytes) {
  SimMemory *memory = mem_alloc(1, sizeof *memory);
  memory->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
  memory->heap_limit_bytes = HEAP_BYTES;
  /* The map of written bytes may take as much again as the data. */
  memory->limit_bytes =
      MIN(limit_bytes ? limit_bytes : room_measure().total_bytes / 5 * 2, 2 * START_IN_SLOT);
  return memory;
}

static Region *new_region(SimMemory *memory, uint64_t address, size_t bytes) {
  Region *region = mem_resize(NULL, 1, sizeof *region);
  *region = (Region){.base = {.address = address, .bytes = bytes}, .memory = memory};
  return region;
}

static size_t room_of(const Region *region) {
  return region->is_heap ? memory_heap_room(region->base.bytes) : region->base.bytes;
}

static void destroy(Region *region) {
  if (!region) return;
  if (region->base.data && !region->is_borrowed) {
    region->memory->live_bytes -= room_of(region);
    drop_bytes(&region->base.data, room_of(region));
  }
  drop_bytes(&region->written, room_of(region));
  free(region);
}

void sim_memory_free(SimMemory *memory) {
  VEC_EACH (region, memory->slots) destroy(*region);
  VEC_EACH (region, memory->mapped) destroy(*region);
  for (int i = 0; i < memory->spare_count; i++) mem_unmap(memory->spare_slabs[i], SLAB_BYTES);
  free(memory->slots.items);
  free(memory->mapped.items);
  free(memory);
}

size_t sim_free_bytes(SimMemory *memory) { return memory->limit_bytes - memory->live_bytes; }

void sim_overcommit(SimMemory *memory) { memory->overcommits = true; }

void sim_set_heap(SimMemory *memory, size_t bytes) { memory->heap_limit_bytes = (int64_t)bytes; }

/* Gives a region its data and its map of written bytes. */
static bool back(Region *region, Diag *diag) {
  SimMemory *memory = region->memory;
  const size_t bytes = room_of(region);
  size_t live_bytes = memory->live_bytes;
  do {
    if (bytes > memory->limit_bytes - live_bytes)
      return diag_fail(
          diag, 0,
          "out of memory: %zu bytes were asked for, and the simulator has %zu of its %zu free",
          bytes, memory->limit_bytes - live_bytes, memory->limit_bytes);
  } while (!atomic_compare_exchange_weak(&memory->live_bytes, &live_bytes, live_bytes + bytes));
  if (memory->overcommits || room_has(bytes)) region->base.data = take_bytes(bytes);
  if (region->base.data) region->written = take_bytes(bytes);
  if (region->written) return true;
  drop_bytes(&region->base.data, bytes);
  memory->live_bytes -= bytes;
  return diag_fail(diag, 0, "out of memory: the system refused %zu bytes", bytes);
}

static Region *new_backed(SimMemory *memory, size_t bytes, bool is_heap, Diag *diag) {
  if (!mem_keep_reserve(diag)) return NULL;
  Region *region = new_region(memory, 0, bytes);
  region->is_heap = is_heap;
  if (back(region, diag)) return region;
  free(region);
  return NULL;
}

/* With the lock held. Frees the region if there is no slot for it. */
static Region *give_slot(SimMemory *memory, Region *region, Diag *diag) {
  if (memory->live_count == MAX_SLOTS) {
    diag_fail(diag, 0, "out of memory: the simulator holds at most %d allocations", MAX_SLOTS);
    destroy(region);
    return NULL;
  }
  size_t slot = memory->slots.count;
  if (slot < QUARANTINE_SLOTS + memory->live_count) {
    VEC_PUSH(memory->slots, NULL);
  } else {
    do slot = memory->next_slot++ % memory->slots.count;
    while (memory->slots.items[slot]);
  }
  memory->live_count++;
  region->base.address = SLOT_ADDRESS(FIRST_SLOT + slot) + START_IN_SLOT;
  return memory->slots.items[slot] = region;
}

SimRegion *sim_allocate(SimMemory *memory, size_t bytes, Diag *diag) {
  Region *region = new_backed(memory, bytes, false, diag);
  if (!region) return NULL;
  lock(memory);
  region = give_slot(memory, region, diag);
  unlock(memory);
  return (SimRegion *)region;
}

/* How many mapped regions start at or below `address`. */
static size_t mapped_below(const SimMemory *memory, uint64_t address) {
  size_t low = 0, high = memory->mapped.count;
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if (memory->mapped.items[middle]->base.address <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static Region *add_mapped(SimMemory *memory, size_t place, uint64_t address, size_t bytes) {
  memory->has_mapped = true;
  VEC_PUSH(memory->mapped, NULL);
  Region **at = memory->mapped.items + place;
  memmove(at + 1, at, (memory->mapped.count - 1 - place) * sizeof(Region *));
  return *at = new_region(memory, address, bytes);
}

SimRegion *sim_map(SimMemory *memory, void *data, size_t bytes, Diag *diag) {
  const uint64_t address = (uintptr_t)data, end = SLOT_ADDRESS(SLOT_SHARED);
  if (!data || !bytes || address >= end || bytes > end - address) {
    diag_fail(diag, 0, "cannot map %zu bytes at %p", bytes, data);
    return NULL;
  }
  lock(memory);
  const size_t place = mapped_below(memory, address + bytes - 1);
  const SimRegion *below = place ? &memory->mapped.items[place - 1]->base : NULL;
  Region *region = NULL;
  if (below && below->address + below->bytes > address) {
    diag_fail(diag, 0, "the %zu bytes at %p overlap memory that is mapped already", bytes, data);
  } else {
    region = add_mapped(memory, place, address, bytes);
    region->base.data = data;
    region->is_borrowed = true;
  }
  unlock(memory);
  return (SimRegion *)region;
}

SimRegion *sim_mirror(SimMemory *memory, uint64_t address, size_t bytes, SimFetch *fetch,
                      void *owner) {
  lock(memory);
  Region *region = add_mapped(memory, mapped_below(memory, address), address, bytes);
  region->base.owner = owner;
  region->fetch = fetch;
  unlock(memory);
  return &region->base;
}

static uint64_t slot_of(uint64_t address) { return (address >> SLOT_SHIFT) - FIRST_SLOT; }

SimRegion *sim_allocate_at(SimMemory *memory, uint64_t address, size_t bytes, Diag *diag) {
  lock(memory);
  Region *region;
  if (address < SLOT_ADDRESS(FIRST_SLOT)) {
    region = add_mapped(memory, mapped_below(memory, address), address, bytes);
  } else {
    while (memory->slots.count <= slot_of(address)) VEC_PUSH(memory->slots, NULL);
    region = memory->slots.items[slot_of(address)] = new_region(memory, address, bytes);
    memory->live_count++;
  }
  unlock(memory);
  return back(region, diag) ? &region->base : NULL;
}

/* Takes one holder off, or with `frees` the name, and destroys a region that has neither left. */
static void release(Region *region, bool frees, bool was_changed) {
  SimMemory *memory = region->memory;
  const uint64_t slot = slot_of(region->base.address);
  const bool has_slot = slot < MAX_SLOTS + QUARANTINE_SLOTS;
  lock(memory);
  assert(frees ? !region->is_freed : region->holders > 0);
  if (frees && !has_slot) {
    const size_t end = mapped_below(memory, region->base.address);
    memmove(memory->mapped.items + end - 1, memory->mapped.items + end,
            (memory->mapped.count-- - end) * sizeof(Region *));
  }
  region->is_freed |= frees;
  region->holders -= !frees;
  region->was_changed |= was_changed;
  const bool is_last = region->is_freed && !region->holders;
  if (is_last && has_slot) memory->slots.items[slot] = NULL, memory->live_count--;
  /* A full map says nothing. */
  if (was_changed && !region->holders && !is_last && region->written &&
      !memchr(region->written, 0, region->base.bytes))
    drop_bytes(&region->written, room_of(region));
  unlock(memory);
  if (is_last) destroy(region);
}

void sim_free(SimMemory *memory, SimRegion *region) {
  assert(((Region *)region)->memory == memory);
  release((Region *)region, true, false);
}

void memory_let_go(SimRegion *region, bool was_changed) {
  release((Region *)region, false, was_changed);
}

/* With the lock held. */
static Region *find(const SimMemory *memory, uint64_t address) {
  if (slot_of(address) < memory->slots.count) {
    Region *region = memory->slots.items[slot_of(address)];
    return region && !region->is_freed ? region : NULL;
  }
  const size_t below = mapped_below(memory, address);
  Region *region = below ? memory->mapped.items[below - 1] : NULL;
  return region && address - region->base.address <= region->base.bytes ? region : NULL;
}

SimRegion *sim_region_at(SimMemory *memory, uint64_t address) {
  lock(memory);
  Region *region = find(memory, address);
  unlock(memory);
  return (SimRegion *)region;
}

bool memory_was_freed(SimMemory *memory, uint64_t address) {
  lock(memory);
  const bool was = slot_of(address) < memory->slots.count && !find(memory, address);
  unlock(memory);
  return was;
}

static Hold hold_of(Region *region) {
  region->holders++;
  return (Hold){&region->base, region->written, region->is_heap};
}

bool memory_hold(SimMemory *memory, uint64_t address, Hold *hold, Diag *diag) {
  *hold = (Hold){0};
  if (address < SLOT_ADDRESS(FIRST_SLOT) && !memory->has_mapped) return true;
  lock(memory);
  Region *region = find(memory, address);
  const bool is_new = region && !region->base.data, ok = !is_new || back(region, diag);
  if (is_new && ok && region->fetch(&region->base))
    drop_bytes(&region->written, region->base.bytes);
  if (region && ok) *hold = hold_of(region);
  unlock(memory);
  return ok;
}

bool sim_was_changed(SimRegion *base) {
  Region *region = (Region *)base;
  lock(region->memory);
  const bool was = region->was_changed;
  unlock(region->memory);
  return was;
}

void memory_return_heap(SimMemory *memory, int64_t bytes) { memory->heap_bytes -= bytes; }

static bool reserve_heap(SimMemory *memory, uint64_t bytes) {
  int64_t taken = memory->heap_bytes;
  do {
    if (bytes > (uint64_t)MAX(memory->heap_limit_bytes - taken, 0)) return false;
  } while (!atomic_compare_exchange_weak(&memory->heap_bytes, &taken, taken + (int64_t)bytes));
  return true;
}

void memory_take_heap(SimMemory *memory, const uint64_t *sizes, Hold *holds, size_t count) {
  Diag ignored;
  for (size_t i = 0; i < count; i++) {
    holds[i] = (Hold){.is_heap = reserve_heap(memory, sizes[i])};
    if (holds[i].is_heap)
      holds[i].region = (SimRegion *)new_backed(memory, sizes[i], true, &ignored);
  }
  lock(memory);
  for (size_t i = 0; i < count; i++) {
    Region *region =
        holds[i].region ? give_slot(memory, (Region *)holds[i].region, &ignored) : NULL;
    if (!region && holds[i].is_heap) memory_return_heap(memory, (int64_t)sizes[i]);
    holds[i] = region ? hold_of(region) : (Hold){0};
  }
  unlock(memory);
}

bool memory_renew_heap(SimRegion *base, size_t bytes) {
  Region *region = (Region *)base;
  if (!reserve_heap(region->memory, bytes)) return false;
  memset(base->data, 0, base->bytes);
  memset(region->written, 0, base->bytes);
  base->bytes = bytes;
  return true;
}

void sim_clear_heap(SimMemory *memory) {
  VEC_EACH (region, memory->slots)
    if (*region && (*region)->is_heap) release(*region, true, false);
  memory->heap_bytes = 0;
}

/* What the host does to a region's map of written bytes. Returns the map, or NULL, and holds it. */
static uint8_t *hold_map(SimRegion *base, bool will_be_full) {
  Region *region = (Region *)base;
  lock(region->memory);
  if (will_be_full && !region->holders) drop_bytes(&region->written, room_of(region));
  uint8_t *written = hold_of(region).written;
  unlock(region->memory);
  return written;
}

void sim_mark_written(SimRegion *region, size_t offset_bytes, size_t bytes) {
  uint8_t *written = hold_map(region, bytes == region->bytes);
  if (written) memset(written + offset_bytes, 1, bytes);
  memory_let_go(region, false);
}

/* Gives a region a map again. While a run holds it with none, all of it stays written. */
static bool restore_map(Region *region, Diag *diag) {
  const size_t bytes = room_of(region);
  lock(region->memory);
  const bool wants = !region->written && !region->holders;
  if (wants && (region->written = take_bytes(bytes))) memset(region->written, 1, bytes);
  const bool ok = !wants || region->written;
  unlock(region->memory);
  return ok || diag_fail(diag, 0, "out of memory: the system refused %zu bytes", bytes);
}

void sim_mark_unwritten(SimRegion *region, size_t offset_bytes, size_t bytes) {
  restore_map((Region *)region, &(Diag){0});
  uint8_t *written = hold_map(region, false);
  if (written) memset(written + offset_bytes, 0, bytes);
  memory_let_go(region, false);
}

size_t sim_find_stretch(SimRegion *region, bool is_written, size_t *start, size_t end) {
  const uint8_t *map = hold_map(region, false);
  size_t stop = is_written ? end : *start;
  if (map) {
    const uint8_t *first = memchr(map + *start, is_written, end - *start);
    *start = first ? (size_t)(first - map) : end;
    const uint8_t *other = memchr(map + *start, !is_written, end - *start);
    stop = other ? (size_t)(other - map) : end;
  }
  memory_let_go(region, false);
  return stop - *start;
}

bool sim_copy(SimRegion *to, size_t to_offset, SimRegion *from, size_t from_offset, size_t bytes,
              Diag *diag) {
  const uint8_t *source = hold_map(from, false);
  const bool ok =
      !source || !memchr(source + from_offset, 0, bytes) || restore_map((Region *)to, diag);
  if (ok) memmove(to->data + to_offset, from->data + from_offset, bytes);
  if (ok && source) {
    uint8_t *target = hold_map(to, false);
    if (target) memmove(target + to_offset, source + from_offset, bytes);
    memory_let_go(to, false);
  }
  if (!source) sim_mark_written(to, to_offset, bytes);
  memory_let_go(from, false);
  return ok;
}

void sim_fill(SimRegion *region, size_t offset_bytes, uint8_t value, size_t bytes) {
  const bool unmaps = !value && bytes == region->bytes && bytes >= MAP_FROM_BYTES &&
                      !((Region *)region)->is_borrowed;
  if (!unmaps || madvise(region->data, bytes, MADV_DONTNEED))
    memset(region->data + offset_bytes, value, bytes);
  sim_mark_written(region, offset_bytes, bytes);
}

uint8_t *memory_take_slab(SimMemory *memory) {
  lock(memory);
  uint8_t *spare = memory->spare_count ? memory->spare_slabs[--memory->spare_count] : NULL;
  unlock(memory);
  return spare ? spare : mem_map(SLAB_BYTES);
}

void memory_return_slab(SimMemory *memory, uint8_t *slab) {
  lock(memory);
  const bool is_kept = memory->spare_count < MAX_SPARE_SLABS;
  if (is_kept) memory->spare_slabs[memory->spare_count++] = slab;
  unlock(memory);
  if (!is_kept) mem_unmap(slab, SLAB_BYTES);
}
