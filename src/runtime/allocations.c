#include "runtime/allocations.h"

#include <assert.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/map.h"
#include "base/room.h"
#include "runtime/gpu.h"
#include "runtime/hazards.h"
#include "runtime/marks.h"
#include "runtime/report.h"

/* What both sides reach comes from one stretch of addresses, which are not used again. Each allocation
 * has a gap on either side, so that an index that is far off still names it. */
#define ARENA_BYTES ((size_t)1 << 43)
enum {
  PAGE_BYTES = 4096,
  LEAST_GAP_BYTES = 64 << 10,
  MARKED_GAP_BYTES = 4096,
  MARKED_FREED_BYTES = 1 << 20
};
enum { MAX_BLANK_SCANS = 32 };
/* A line leaks once it has left behind this many allocations. */
enum { LEAKED_COUNT = 3 };

typedef VEC(Allocation *) Allocations;

static struct {
  SimMemory *memory;
  Allocations all, in_arena, registered, with_blanks;
  Map by_slot;
  _Atomic uintptr_t arena;
  size_t arena_used_bytes, count_on_host;
  uint64_t now, last_result_at, all_used_at;
} state;

SimMemory *allocations_memory(void) {
  if (!state.memory) sim_overcommit(state.memory = sim_memory_new(DEVICE_BYTES));
  return state.memory;
}

size_t allocations_device_bytes(void) {
  return DEVICE_BYTES - sim_free_bytes(allocations_memory());
}

bool allocations_any_on_host(void) { return state.count_on_host; }

bool allocations_is_cudas(uint64_t address) {
  if (gpu_is_used()) return gpu_has_address(address);
  return allocations_is_device_address(address) ||
         (state.arena && address - state.arena < ARENA_BYTES);
}

static size_t gap_bytes(size_t bytes) { return ROUND_UP(MAX(bytes, LEAST_GAP_BYTES), PAGE_BYTES); }

static void *take_from_arena(size_t bytes) {
  if (!state.arena) state.arena = (uintptr_t)mem_map(ARENA_BYTES);
  if (!state.arena || bytes > DEVICE_BYTES ||
      3 * gap_bytes(bytes) > ARENA_BYTES - state.arena_used_bytes)
    return NULL;
  char *start = (char *)state.arena + state.arena_used_bytes + gap_bytes(bytes);
  state.arena_used_bytes += 3 * gap_bytes(bytes);
  marks_set(start - MARKED_GAP_BYTES, MARKED_GAP_BYTES, MARK_BLOCK_END);
  marks_fence(start, bytes, ROUND_UP(bytes, GRANULE_BYTES) + MARKED_GAP_BYTES, MARK_BLOCK_END);
  return start;
}

Allocation *allocations_record(MemoryKind kind, uint64_t address, size_t bytes) {
  Allocation *allocation = mem_alloc(1, sizeof *allocation);
  state.now++;
  *allocation = (Allocation){.kind = kind,
                             .address = address,
                             .bytes = bytes,
                             .is_live = true,
                             .version = state.now,
                             .made_at = state.now};
  VEC_PUSH(state.all, allocation);
  state.count_on_host += kind != MEMORY_DEVICE;
  return allocation;
}

void allocations_note_freed(Allocation *allocation) {
  allocation->is_live = false;
  state.count_on_host -= allocation->kind != MEMORY_DEVICE;
  allocation->freed = calls_current();
  allocation->version = ++state.now;
}

static Allocation *add(MemoryKind kind, SimRegion *region) {
  if (kind == MEMORY_DEVICE)
    map_set(&state.by_slot, (Span){0}, region->address >> SLOT_SHIFT, (int)state.all.count);
  Allocation *allocation = region->owner = allocations_record(kind, region->address, region->bytes);
  allocation->region = region;
  return allocation;
}

Allocation *allocations_new(MemoryKind kind, size_t bytes, void *host) {
  Diag diag;
  if (kind == MEMORY_PINNED && bytes > room_measure().total_bytes) return NULL;
  if (kind == MEMORY_MANAGED || kind == MEMORY_PINNED) host = take_from_arena(bytes);
  SimRegion *region = kind == MEMORY_DEVICE ? sim_allocate(allocations_memory(), bytes, &diag)
                                            : sim_map(allocations_memory(), host, bytes, &diag);
  if (!region) return NULL;
  Allocation *allocation = add(kind, region);
  allocation->made = calls_current();
  if (kind == MEMORY_REGISTERED) VEC_PUSH(state.registered, allocation);
  if (kind == MEMORY_DEVICE || kind == MEMORY_REGISTERED) return allocation;
  VEC_PUSH(state.in_arena, allocation);
  if (report_settings()->checks_fully && (allocation->blank_end = marks_fill_blank(host, bytes)))
    VEC_PUSH(state.with_blanks, allocation);
  return allocation;
}

Allocation *allocations_adopt(SimRegion *region, const char *symbol) {
  Allocation *allocation = region->owner ? region->owner : add(MEMORY_DEVICE, region);
  allocation->symbol = symbol;
  allocation->made = (Call){0};
  allocation->blank_end = 0;
  return allocation;
}

void allocations_free(Allocation *allocation) {
  hazards_forget(allocation);
  sim_free(state.memory, allocation->region);
  allocation->region = NULL;
  allocations_note_freed(allocation);
  allocation->blank_end = 0;
  VEC_EACH (entry, state.registered)
    if (*entry == allocation) *entry = state.registered.items[--state.registered.count];
  if (allocation->kind == MEMORY_DEVICE || allocation->kind == MEMORY_REGISTERED) return;
  void *start = (void *)allocation->address;
  madvise(start, ROUND_UP(allocation->bytes, PAGE_BYTES), MADV_DONTNEED);
  marks_set(start, MIN(ROUND_UP(allocation->bytes, GRANULE_BYTES), MARKED_FREED_BYTES), MARK_FREED);
}

Allocation *allocations_next(size_t *position) {
  while (*position < state.all.count)
    if (state.all.items[(*position)++]->is_live) return state.all.items[*position - 1];
  return NULL;
}

void allocations_reset(void) {
  size_t position = 0;
  for (Allocation *allocation; (allocation = allocations_next(&position));)
    if (!allocation->symbol) allocations_free(allocation);
}

Allocation *allocations_near(uint64_t address) {
  if (gpu_is_used()) return gpu_allocation_near(address);
  if (allocations_is_device_address(address)) {
    const int number = map_get(&state.by_slot, (Span){0}, address >> SLOT_SHIFT);
    return number < 0 ? NULL : state.all.items[number];
  }
  if (!allocations_is_cudas(address)) {
    VEC_EACH (entry, state.registered)
      if (address - (*entry)->address < (*entry)->bytes) return *entry;
    return NULL;
  }
  size_t low = 0;
  for (size_t high = state.in_arena.count; high - low > 1;) {
    const Allocation *middle = state.in_arena.items[(low + high) / 2];
    *(middle->address - gap_bytes(middle->bytes) <= address ? &low : &high) = (low + high) / 2;
  }
  return state.in_arena.count ? state.in_arena.items[low] : NULL;
}

bool allocations_holds(const Allocation *allocation, uint64_t address, size_t bytes) {
  const uint64_t offset = address - allocation->address;
  return allocation->is_live && offset <= allocation->bytes && bytes <= allocation->bytes - offset;
}

void allocations_use(Allocation *allocation, bool reads, bool changes) {
  allocation->used_at = ++state.now;
  allocation->was_read |= reads;
  allocation->was_read_since_written |= reads;
  if (changes) allocation->version = state.now;
}

void allocations_use_all(void) { state.all_used_at = ++state.now; }

void allocations_note_result(void) { state.last_result_at = ++state.now; }

/* The host's writes are not watched, but show as words that are no longer blank. */
static void find_blanks(Allocation *allocation) {
  const size_t start = allocation->blank_start, bytes = allocation->blank_end - start;
  sim_mark_written(allocation->region, start, bytes);
  allocation->blank_end = 0;
  if (allocation->blank_scans++ == MAX_BLANK_SCANS) return;
  for (size_t at = 0, len; (len = marks_find_blank(allocation->region->data + start, &at, bytes));
       at += len) {
    sim_mark_unwritten(allocation->region, start + at, len);
    if (!allocation->blank_end) allocation->blank_start = start + at;
    allocation->blank_end = start + at + len;
  }
}

void allocations_find_blanks(void) {
  size_t kept = 0;
  VEC_EACH (entry, state.with_blanks) {
    if ((*entry)->blank_end) find_blanks(*entry);
    if ((*entry)->blank_end) state.with_blanks.items[kept++] = *entry;
  }
  state.with_blanks.count = kept;
}

void allocations_describe_fields(Text *out, const Allocation *allocation) {
  static const char *const KINDS[] = {"device", "managed", "pinned", "registered"};
  record_string(out, "memory", KINDS[allocation->kind]);
  record_integer(out, "address", (int64_t)allocation->address);
  record_integer(out, "bytes", (int64_t)allocation->bytes);
  if (allocation->pitch_bytes) record_integer(out, "pitch_bytes", (int64_t)allocation->pitch_bytes);
  if (allocation->symbol) {
    Text name = {0};
    ptx_source_name(allocation->symbol, &name);
    record_string(out, "name", name.data);
    record_string(out, "symbol", allocation->symbol);
    free(name.data);
  }
  calls_describe(out, allocation->made);
  const Call *calls[] = {&allocation->freed, &allocation->blank_upload};
  for (size_t i = 0; i < COUNT_OF(calls); i++) {
    if (!calls[i]->name) continue;
    record_open(out, i ? "blank_upload" : "freed");
    calls_describe(out, *calls[i]);
    record_close(out);
  }
}

void allocations_describe(Text *out, const Allocation *allocation) {
  record_open(out, "allocation");
  allocations_describe_fields(out, allocation);
  size_t start = 0;
  const size_t len = allocation->region
                         ? sim_find_stretch(allocation->region, true, &start, allocation->bytes)
                         : 0;
  record_integer(out, "written_start_bytes", start ? 0 : (int64_t)len);
  record_close(out);
}

/* The end */

static bool is_programs(const Allocation *allocation) {
  return allocation->made.stack && !allocation->is_borrowed &&
         allocation->kind != MEMORY_REGISTERED;
}

/* A result that is worked on in place counts as read, unless nothing at all came back while it lived or after. */
static void report_unread(const Allocation *allocation) {
  if (!allocation->writer.name || allocation->kind != MEMORY_DEVICE || !is_programs(allocation))
    return;
  if (allocation->was_read &&
      (allocation->was_read_since_written || state.last_result_at > allocation->made_at))
    return;
  Text message = report_begin("unread", "warning", NULL);
  record_string(&message, "writer", allocation->writer_kernel);
  allocations_describe(&message, allocation);
  report_send(&message, REPORT_FINDING, allocation->writer, (uintptr_t)allocation->made.stack);
}

typedef struct {
  const Allocation *latest;
  size_t count, left_behind, bytes;
} Pile;

/* An allocation is left behind if the next from its line takes over its variable, and it is never
 * used again. */
static void report_leaks(void) {
  VEC(Pile) piles = {0};
  Map numbers = {0};
  size_t position = 0;
  for (const Allocation *allocation; (allocation = allocations_next(&position));) {
    if (!is_programs(allocation)) continue;
    const uint64_t key = (uintptr_t)allocation->made.stack;
    int number = map_get(&numbers, (Span){0}, key);
    if (number < 0) {
      map_set(&numbers, (Span){0}, key, number = (int)piles.count);
      VEC_PUSH(piles, (Pile){0});
    }
    assert(piles.items);
    Pile *pile = &piles.items[number];
    pile->left_behind += pile->latest && pile->latest->holder == allocation->holder &&
                         pile->latest->used_at < allocation->made_at &&
                         state.all_used_at < allocation->made_at;
    *pile = (Pile){allocation, pile->count + 1, pile->left_behind, pile->bytes + allocation->bytes};
  }
  VEC_EACH (pile, piles) {
    if (pile->left_behind < LEAKED_COUNT) continue;
    Text message = report_begin("leak", "warning", NULL);
    allocations_describe(&message, pile->latest);
    record_integer(&message, "leaked_count", (int64_t)pile->count);
    record_integer(&message, "leaked_bytes", (int64_t)pile->bytes);
    report_send(&message, REPORT_FINDING, pile->latest->made, 0);
  }
  free(piles.items);
  map_free(&numbers);
}

void allocations_conclude(Text *out) {
  int64_t count = 0, bytes = 0;
  VEC_EACH (entry, state.all) {
    report_unread(*entry);
    if ((*entry)->short_download.name)
      report_doubt(
          (*entry)->short_download, "count",
          "it fetches %zu bytes, where both arrays have %zu, and the rest is never fetched",
          (*entry)->short_bytes, (*entry)->bytes);
    if ((*entry)->is_live && is_programs(*entry)) count++, bytes += (int64_t)(*entry)->bytes;
  }
  report_leaks();
  record_integer(out, "live_count", count);
  record_integer(out, "live_bytes", bytes);
}
