#include "runtime/hazards.h"

#include <string.h>

#include "runtime/marks.h"
#include "runtime/report.h"

/* Beyond this many for one allocation, the oldest is forgotten. */
enum { MAX_HAZARDS = 512 };

static VEC(Allocation *) busy;

Ranges *ranges_new(void) {
  Ranges *ranges = mem_alloc(1, sizeof *ranges);
  ranges->references = 1;
  return ranges;
}

void ranges_add(Ranges *ranges, size_t start, size_t end) {
  if (ranges->list.count && start <= VEC_LAST(ranges->list).end)
    VEC_LAST(ranges->list).end = MAX(VEC_LAST(ranges->list).end, end);
  else
    VEC_PUSH(ranges->list, (Range){start, end});
}

void ranges_release(Ranges *ranges) {
  if (!ranges || --ranges->references) return;
  free(ranges->list.items);
  free(ranges);
}

/* The first range that ends after `offset`, or NULL. */
static const Range *range_after(const Ranges *ranges, size_t offset) {
  size_t low = 0;
  for (size_t high = ranges->list.count; low < high;) {
    const size_t middle = (low + high) / 2;
    if (ranges->list.items[middle].end <= offset)
      low = middle + 1;
    else
      high = middle;
  }
  return low < ranges->list.count ? &ranges->list.items[low] : NULL;
}

/* The first bytes that are in both; empty if there are none. */
static Range overlap(const Ranges *a, const Ranges *b) {
  if (a->list.count > b->list.count) return overlap(b, a);
  VEC_EACH (range, a->list) {
    const Range *other = range_after(b, range->start);
    if (other && other->start < range->end)
      return (Range){MAX(range->start, other->start), MIN(range->end, other->end)};
  }
  return (Range){0};
}

static bool covers(const Ranges *outer, const Ranges *inner) {
  VEC_EACH (range, inner->list) {
    const Range *other = range_after(outer, range->start);
    if (!other || other->start > range->start || other->end < range->end) return false;
  }
  return true;
}

/* The host's accesses to these bytes are looked at, or no longer. */
static void mark(const Allocation *allocation, const Hazard *hazard, bool is_busy) {
  if (allocation->kind == MEMORY_DEVICE || hazard->agent.signals_host) return;
  VEC_EACH (range, hazard->ranges->list) {
    const char *start = (const char *)allocation->address + range->start;
    marks_replace(start, range->end - range->start, is_busy ? 0 : MARK_BUSY,
                  is_busy ? MARK_BUSY : 0);
  }
  /* Its last granule may be partly outside it, which allocations_holds knows too. */
  const uint8_t part = allocation->bytes % GRANULE_BYTES;
  if (part && allocation->kind != MEMORY_REGISTERED)
    marks_replace((const char *)allocation->address + allocation->bytes, 1,
                  is_busy ? part : MARK_BUSY, is_busy ? MARK_BUSY : part);
}

static bool writes(UseKind kind) { return kind == USE_WRITE || kind == USE_STRONG_WRITE; }

static bool may_race(UseKind a, UseKind b) {
  return (writes(a) || writes(b)) && (a < USE_STRONG_READ || b < USE_STRONG_READ);
}

static void describe(Text *out, const Agent *agent, UseKind kind) {
  record_string(out, "action", writes(kind) ? "write" : "read");
  if (!agent->kernel) return;
  record_open(out, "inside");
  record_string(out, "kernel", agent->kernel);
  record_string(out, "file", agent->at.file);
  if (agent->at.line) record_integer(out, "line", agent->at.line);
  record_close(out);
}

static void report(const Allocation *allocation, const Hazard *old, const Agent *agent,
                   UseKind kind, Range both) {
  Text message = report_begin("race", "error", agent->call.name ? "streams" : "host");
  const uint64_t key = (uintptr_t)old->agent.call.stack ^ (uintptr_t)allocation->made.stack << 16;
  if (!report_is_known(agent->call, key)) {
    allocations_describe(&message, allocation);
    record_integer(&message, "offset_bytes", (int64_t)both.start);
    record_integer(&message, "access_bytes", (int64_t)(both.end - both.start));
    describe(&message, agent, kind);
    record_open(&message, "other");
    calls_describe(&message, old->agent.call);
    describe(&message, &old->agent, old->kind);
    record_close(&message);
  }
  report_send(&message, REPORT_FINDING, agent->call, key);
}

static void drop(Allocation *allocation, Hazard *hazard) {
  ranges_release(hazard->ranges);
  const Hazard *end = allocation->hazards.items + --allocation->hazards.count;
  memmove(hazard, hazard + 1, (size_t)(end - hazard) * sizeof *hazard);
}

/* A use that follows another of its kind, and covers it, races with all that the other could. */
void hazards_note(Allocation *allocation, Ranges *ranges, UseKind kind, const Turn *turn,
                  const Agent *agent) {
  if (!report_settings()->checks_fully) return;
  if (!allocation->hazards.count) VEC_PUSH(busy, allocation);
  bool has_raced = false;
  for (size_t i = allocation->hazards.count; i--;) {
    Hazard *old = &allocation->hazards.items[i];
    if (old->tick <= clock_at(&turn->clock, old->lane)) {
      if (old->kind == kind && (old->ranges == ranges || covers(ranges, old->ranges)))
        drop(allocation, old);
    } else if (!has_raced && may_race(kind, old->kind) &&
               !(agent->twins && agent->twins == old->agent.twins)) {
      const Range both = overlap(ranges, old->ranges);
      if ((has_raced = both.end)) report(allocation, old, agent, kind, both);
    }
  }
  if (allocation->hazards.count == MAX_HAZARDS) drop(allocation, allocation->hazards.items);
  ranges->references++;
  VEC_PUSH(allocation->hazards, (Hazard){turn->lane, turn->tick, kind, ranges, *agent});
  mark(allocation, &VEC_LAST(allocation->hazards), true);
}

void hazards_note_span(Allocation *allocation, size_t start, size_t bytes, UseKind kind,
                       const Turn *turn, const Agent *agent) {
  Ranges *ranges = ranges_new();
  ranges_add(ranges, start, start + bytes);
  hazards_note(allocation, ranges, kind, turn, agent);
  ranges_release(ranges);
}

/* One finding tells of all the host's accesses to what a work uses. A kernel's volatile read is there
 * to see the host's write. */
void hazards_check_host(Allocation *allocation, size_t start, size_t bytes, bool is_write) {
  const UseKind kind = is_write ? USE_WRITE : USE_READ;
  bool has_raced = false;
  for (size_t i = allocation->hazards.count; i--;) {
    Hazard *old = &allocation->hazards.items[i];
    if (old->agent.signals_host || old->tick <= streams_host_may_know(old->lane) ||
        !may_race(kind, old->kind) || old->kind == USE_STRONG_READ)
      continue;
    const Range *range = range_after(old->ranges, start);
    if (!range || range->start >= start + bytes) continue;
    old->agent.signals_host = true;
    if (!has_raced)
      report(allocation, old, &(Agent){.call = {NULL, calls_current().stack}}, kind,
             (Range){MAX(start, range->start), MIN(start + bytes, range->end)});
    has_raced = true;
  }
  /* A mark that outlived its hazards would slow every access. */
  if (!allocation->hazards.count)
    marks_replace((const char *)allocation->address + start, bytes, MARK_BUSY, 0);
}

static void settle(Allocation *allocation, const Clock *known) {
  size_t kept = 0;
  VEC_EACH (hazard, allocation->hazards) {
    if (known && hazard->tick > clock_at(known, hazard->lane)) {
      allocation->hazards.items[kept++] = *hazard;
      continue;
    }
    hazard->agent.signals_host = false;
    mark(allocation, hazard, false);
    ranges_release(hazard->ranges);
  }
  if (kept == allocation->hazards.count) return;
  allocation->hazards.count = kept;
  VEC_EACH (hazard, allocation->hazards) mark(allocation, hazard, true);
}

void hazards_settle(void) {
  size_t kept = 0;
  VEC_EACH (entry, busy) {
    settle(*entry, streams_host_clock());
    if ((*entry)->hazards.count) busy.items[kept++] = *entry;
  }
  busy.count = kept;
}

void hazards_forget(Allocation *allocation) {
  settle(allocation, NULL);
  free(allocation->hazards.items);
  allocation->hazards.items = NULL;
  allocation->hazards.capacity = 0;
}
