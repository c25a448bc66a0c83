/* Judges the host's accesses to memory that has a mark. */
#include <string.h>

#include "runtime/hazards.h"
#include "runtime/marks.h"
#include "runtime/report.h"

enum { KEPT_DOWNLOADS = 256 };

static Download downloads[KEPT_DOWNLOADS];
static size_t download_count;

/* Copying them is no mistake, so the words are made blank and marked, to see whether they are read.
 * The mark also takes the place of one for half a granule. */
void host_expect_blank(Download download) {
  const size_t skew = -(uintptr_t)download.start % sizeof(uint32_t);
  download.start += skew, download.offset_bytes += skew;
  if (download.bytes < skew ||
      !(download.bytes = marks_fill_blank(download.start, download.bytes - skew)))
    return;
  marks_replace(download.start, download.bytes, 0, MARK_BLANK);
  marks_replace(download.start + download.bytes - 1, 1, sizeof(uint32_t), MARK_BLANK);
  downloads[download_count++ % KEPT_DOWNLOADS] = download;
}

static bool is_blank(const uint8_t *address) {
  return *(const uint32_t *)(address - (uintptr_t)address % sizeof(uint32_t)) == BLANK_WORD;
}

/* What is read whole, such as a struct, may have padding. */
static void check_blank(const uint8_t *address, size_t bytes, bool writes) {
  const uint8_t *granule = address - (uintptr_t)address % GRANULE_BYTES;
  if (*marks_of(address) != MARK_BLANK) return;
  if (!is_blank(granule) && !is_blank(granule + sizeof(uint32_t))) *marks_of(address) = 0;
  if (writes || bytes > GRANULE_BYTES || !is_blank(address) || !is_blank(address + bytes - 1))
    return;
  for (size_t age = 1; age <= MIN(download_count, KEPT_DOWNLOADS); age++) {
    const Download *download = &downloads[(download_count - age) % KEPT_DOWNLOADS];
    if ((size_t)(address - download->start) >= download->bytes) continue;
    Text message =
        report_begin("uninitialized", "error", download->is_beyond ? "short" : "download");
    allocations_describe(&message, download->from);
    record_integer(&message, "offset_bytes",
                   (int64_t)download->offset_bytes + (address - download->start));
    record_integer(&message, "access_bytes", (int64_t)bytes);
    record_integer(&message, "blank_bytes", (int64_t)download->bytes);
    record_integer(&message, "copied_bytes", (int64_t)download->offset_bytes);
    record_open(&message, "other");
    calls_describe(&message, calls_current());
    record_close(&message);
    marks_replace(download->start, download->bytes, MARK_BLANK, 0);
    report_send(&message, REPORT_FINDING, download->call, MARK_BLANK);
    return;
  }
}

static void report_stray(const char *address, size_t bytes, bool writes,
                         const Allocation *allocation) {
  Text message = report_begin("out-of-bounds", "error", "host");
  if (report_is_known(calls_current(), writes))
    return (void)report_send(&message, REPORT_FINDING, calls_current(), writes);
  record_string(&message, "action", writes ? "write" : "read");
  record_integer(&message, "access_bytes", (int64_t)bytes);
  if (allocation) {
    allocations_describe(&message, allocation);
    record_integer(&message, "offset_bytes", (int64_t)((uintptr_t)address - allocation->address));
  } else {
    marks_describe(&message, address, address);
  }
  report_send(&message, REPORT_FINDING, calls_current(), writes);
}

static void check(const void *address, size_t bytes, bool writes, bool is_scalar) {
  LOCKED(NULL);
  Allocation *allocation = allocations_near((uintptr_t)address);
  if (allocation ? !allocations_holds(allocation, (uintptr_t)address, bytes)
                 : marks_extent(address, bytes, true) < bytes)
    return report_stray(address, bytes, writes, allocation);
  if (allocation)
    hazards_check_host(allocation, (uintptr_t)address - allocation->address, bytes, writes);
  if (is_scalar && report_settings()->checks_fully) check_blank(address, bytes, writes);
}

static void check_range(const void *address, size_t bytes, bool writes) {
  if (marks_extent(address, bytes, false) < bytes) check(address, bytes, writes, false);
}

/* The compiler checks in line and reports, or in a large function leaves both to a call. */
#define CHECKS(action, writes, size)                                                     \
  EXPORTED void __asan_report_##action##size##_noabort(const void *address) {            \
    check(address, size, writes, true);                                                  \
  }                                                                                      \
  EXPORTED void __asan_##action##size##_noabort(const void *address) {                   \
    if (marks_extent(address, size, false) < (size)) check(address, size, writes, true); \
  }
#define ALL_CHECKS(action, writes)                                                      \
  CHECKS(action, writes, 1)                                                             \
  CHECKS(action, writes, 2)                                                             \
  CHECKS(action, writes, 4)                                                             \
  CHECKS(action, writes, 8)                                                             \
  CHECKS(action, writes, 16)                                                            \
  EXPORTED void __asan_report_##action##_n_noabort(const void *address, size_t bytes) { \
    check_range(address, bytes, writes);                                                \
  }                                                                                     \
  EXPORTED void __asan_##action##N_noabort(const void *address, size_t bytes) {         \
    check_range(address, bytes, writes);                                                \
  }
ALL_CHECKS(load, false)
ALL_CHECKS(store, true)

EXPORTED void *__cushMemmove(void *to, const void *from, size_t bytes) {
  check_range(from, bytes, false);
  check_range(to, bytes, true);
  return memmove(to, from, bytes);
}

EXPORTED void *__cushMemcpy(void *to, const void *from, size_t bytes) {
  return __cushMemmove(to, from, bytes);
}

EXPORTED void *__cushMemset(void *to, int value, size_t bytes) {
  check_range(to, bytes, true);
  return memset(to, value, bytes);
}
