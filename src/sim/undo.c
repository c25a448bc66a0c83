/* Remembers memory as it was, a page at a time, so that a run's writes can be taken back. */
#include "sim/state.h"

enum { PAGE_BYTES = 4096 };
/* A blank page was never written, and a zero one was written whole with zeros: neither is copied. */
enum { PAGE_UNSAVED, PAGE_SAVING, PAGE_SAVED, PAGE_BLANK, PAGE_ZERO };

/* A backup is the data, the map of written bytes, and each page's state. Its pages cost nothing
 * until they are used. */
static size_t padded_bytes(const RegionUse *use) { return ROUND_UP(use->bytes, PAGE_BYTES); }
static size_t backup_bytes(const RegionUse *use) {
  return 2 * padded_bytes(use) + padded_bytes(use) / PAGE_BYTES;
}
static _Atomic uint8_t *states_of(const RegionUse *use, uint8_t *backup) {
  return (_Atomic uint8_t *)(backup + 2 * padded_bytes(use));
}

static uint8_t *make_backup(SimRun *run, RegionUse *use) {
  pthread_mutex_lock(&run->watched.lock);
  uint8_t *backup = use->backup;
  if (!backup && (backup = memory_take_pages(run->memory, backup_bytes(use)))) {
    memset((void *)states_of(use, backup), PAGE_UNSAVED, padded_bytes(use) / PAGE_BYTES);
    use->backup = backup;
  }
  pthread_mutex_unlock(&run->watched.lock);
  return backup;
}

static bool is_zero(const uint8_t *bytes, size_t count) {
  return !*bytes && !memcmp(bytes, bytes + 1, count - 1);
}

static void save_page(const RegionUse *use, uint8_t *backup, size_t page) {
  _Atomic uint8_t *state = &states_of(use, backup)[page];
  if (!atomic_compare_exchange_strong(state, &(uint8_t){PAGE_UNSAVED}, PAGE_SAVING)) {
    while (*state == PAGE_SAVING) continue;
    return;
  }
  const size_t start = page * PAGE_BYTES, bytes = MIN(PAGE_BYTES, use->bytes - start);
  const bool is_clear = is_zero(use->data + start, bytes);
  if (is_clear && (!use->written || is_zero(use->written + start, bytes))) {
    *state = use->written ? PAGE_BLANK : PAGE_ZERO;
    return;
  }
  memcpy(backup + start, use->data + start, bytes);
  if (use->written) memcpy(backup + padded_bytes(use) + start, use->written + start, bytes);
  *state = PAGE_SAVED;
}

bool undo_save(SimRun *run, const Access *access) {
  RegionUse *use = access->array->use;
  if (use->is_new) return true;
  uint8_t *backup = use->backup;
  if (!backup && !(backup = make_backup(run, use))) return false;
  /* Lanes that are side by side reach two pages at most. */
  const uint32_t mask = access->actor.mask, ends = 1u << first_lane(mask) | 1u << last_lane(mask);
  EACH_LANE (lane, access_is_scattered(access) ? mask : ends) {
    const uint64_t offset = access_offset(access, lane);
    for (size_t page = offset / PAGE_BYTES; page <= (offset + access->bytes - 1) / PAGE_BYTES;
         page++)
      if (atomic_load_explicit(&states_of(use, backup)[page], memory_order_acquire) < PAGE_SAVED)
        save_page(use, backup, page);
  }
  return true;
}

void undo_finish(SimRun *run, RegionUse *use, bool restores) {
  uint8_t *backup = use->backup;
  if (!backup) return;
  for (size_t start = 0; restores && start < use->bytes; start += PAGE_BYTES) {
    const size_t bytes = MIN(PAGE_BYTES, use->bytes - start);
    const uint8_t state = states_of(use, backup)[start / PAGE_BYTES];
    if (state == PAGE_BLANK || state == PAGE_ZERO) memset(use->data + start, 0, bytes);
    if (state == PAGE_BLANK) memset(use->written + start, 0, bytes);
    if (state != PAGE_SAVED) continue;
    memcpy(use->data + start, backup + start, bytes);
    if (use->written) memcpy(use->written + start, backup + padded_bytes(use) + start, bytes);
  }
  memory_return_pages(run->memory, backup, backup_bytes(use));
}
