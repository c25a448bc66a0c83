/* Remembers memory as it was, a page at a time, so that a run's writes can be taken back. Each worker
 * puts its copies side by side in slabs, so they are dense however the writes are spread. */
#include "sim/family.h"

enum { PAGE_BYTES = 4096 };

/* A region's backup has one of these for each page: a state, or else the address of a copy of the data,
 * which the map of written bytes follows. A blank page was never written, and a zero one was written
 * whole with zeros: neither is copied. */
typedef _Atomic uintptr_t Saved;
enum { PAGE_UNSAVED, PAGE_SAVING, PAGE_BLANK, PAGE_ZERO };

static Saved *make_backup(SimRun *run, RegionUse *use) {
  pthread_mutex_lock(&run->watched.lock);
  if (!use->backup) use->backup = calloc(use->bytes / PAGE_BYTES + 1, sizeof(Saved));
  pthread_mutex_unlock(&run->watched.lock);
  return use->backup;
}

static uint8_t *take_room(Exec *x, size_t bytes) {
  if (x->slab_left_bytes < bytes) {
    if (!(x->slab = memory_take_slab(x->run->memory))) return x->slab_left_bytes = 0, NULL;
    x->slab_left_bytes = SLAB_BYTES;
    pthread_mutex_lock(&x->run->watched.lock);
    VEC_PUSH(x->run->slabs, x->slab);
    pthread_mutex_unlock(&x->run->watched.lock);
  }
  x->slab_left_bytes -= bytes;
  return x->slab + SLAB_BYTES - x->slab_left_bytes - bytes;
}

/* For a page that is about to be written. To read an untouched one first would cost a second fault,
 * which interrupts every core. The exchange changes nothing, so other blocks may be reading. */
static bool is_zero(uint8_t *bytes, size_t count) {
  return atomic_compare_exchange_strong((_Atomic uint8_t *)bytes, &(uint8_t){0}, 0) &&
         !memcmp(bytes, bytes + 1, count - 1);
}

static uintptr_t copy_page(Exec *x, const RegionUse *use, size_t start) {
  const size_t bytes = MIN(PAGE_BYTES, use->bytes - start);
  if (is_zero(use->data + start, bytes) && (!use->written || is_zero(use->written + start, bytes)))
    return use->written ? PAGE_BLANK : PAGE_ZERO;
  uint8_t *copy = take_room(x, use->written ? 2 * bytes : bytes);
  if (!copy) return PAGE_UNSAVED;
  memcpy(copy, use->data + start, bytes);
  if (use->written) memcpy(copy + bytes, use->written + start, bytes);
  return (uintptr_t)copy;
}

static bool save_page(Exec *x, const RegionUse *use, Saved *backup, size_t page) {
  if (atomic_compare_exchange_strong(&backup[page], &(uintptr_t){PAGE_UNSAVED}, PAGE_SAVING))
    backup[page] = copy_page(x, use, page * PAGE_BYTES);
  while (backup[page] == PAGE_SAVING) continue;
  return backup[page] != PAGE_UNSAVED;
}

bool undo_save_bytes(Exec *x, RegionUse *use, size_t offset, size_t bytes) {
  if (use->is_new) return true;
  Saved *backup = use->backup;
  if (!backup && !(backup = make_backup(x->run, use))) return false;
  for (size_t page = offset / PAGE_BYTES; page <= (offset + bytes - 1) / PAGE_BYTES; page++)
    if (atomic_load_explicit(&backup[page], memory_order_acquire) <= PAGE_SAVING &&
        !save_page(x, use, backup, page))
      return false;
  return true;
}

bool undo_save(Exec *x, const Access *access) {
  RegionUse *use = access->array->use;
  if (use->of_root) use = use->of_root, x = &x->run->family->root->first_worker;
  /* Lanes that are side by side reach two pages at most. */
  const uint32_t mask = access->actor.mask, ends = 1u << first_lane(mask) | 1u << last_lane(mask);
  EACH_LANE (lane, access_is_scattered(access) ? mask : ends)
    if (!undo_save_bytes(x, use, access_offset(access, lane), access->bytes)) return false;
  return true;
}

void undo_finish(RegionUse *use, bool restores) {
  Saved *backup = use->backup;
  for (size_t start = 0; backup && restores && start < use->bytes; start += PAGE_BYTES) {
    const size_t bytes = MIN(PAGE_BYTES, use->bytes - start);
    const uintptr_t saved = backup[start / PAGE_BYTES];
    if (saved == PAGE_BLANK || saved == PAGE_ZERO) memset(use->data + start, 0, bytes);
    if (saved == PAGE_BLANK && use->written) memset(use->written + start, 0, bytes);
    if (saved <= PAGE_ZERO) continue;
    const uint8_t *copy = (const uint8_t *)saved; // NOLINT(performance-no-int-to-ptr)
    memcpy(use->data + start, copy, bytes);
    if (use->written) memcpy(use->written + start, copy + bytes, bytes);
  }
  free((void *)backup);
}
