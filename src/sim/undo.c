#include "sim/state.h"

enum { PAGE_BYTES = 4096, MAX_SPARE_BYTES = 24 << 20 };
enum { PAGE_UNSAVED, PAGE_SAVING, PAGE_SAVED, PAGE_BLANK };

/* The three arrays are untouched pages until they are used. */
typedef struct Backup {
  SimRegion *region;
  _Atomic uint8_t *pages;
  uint8_t *data, *written;
  size_t mapped_bytes;
  struct Backup *next;
} Backup;

struct Undo {
  pthread_mutex_t lock;
  SimMemory *memory;
  Backup *backups;
};

Undo *undo_new(SimMemory *memory) {
  Undo *undo = mem_alloc(1, sizeof *undo);
  undo->memory = memory;
  pthread_mutex_init(&undo->lock, NULL);
  return undo;
}

static uint8_t *take_pages(SimMemory *memory, size_t bytes) {
  uint8_t *spare = memory->spare_pages;
  if (!spare || memory->spare_bytes != bytes) return mem_map(bytes);
  memory->spare_pages = NULL;
  return spare;
}

static void give_back_pages(SimMemory *memory, uint8_t *pages, size_t bytes) {
  if (bytes > MAX_SPARE_BYTES) return mem_unmap(pages, bytes);
  mem_unmap(memory->spare_pages, memory->spare_bytes);
  memory->spare_pages = pages;
  memory->spare_bytes = bytes;
}

static Backup *backup_of(Undo *undo, SimRegion *region) {
  Backup *backup = __atomic_load_n(&region->backup, __ATOMIC_ACQUIRE);
  if (backup) return backup;
  pthread_mutex_lock(&undo->lock);
  const size_t bytes = ROUND_UP(region->bytes, PAGE_BYTES),
               mapped_bytes = 2 * bytes + bytes / PAGE_BYTES;
  uint8_t *mapped = region->backup ? NULL : take_pages(undo->memory, mapped_bytes);
  if (mapped) {
    memset(mapped + 2 * bytes, PAGE_UNSAVED, bytes / PAGE_BYTES);
    backup = mem_alloc(1, sizeof *backup);
    *backup = (Backup){region,       (_Atomic uint8_t *)(mapped + 2 * bytes),
                       mapped,       mapped + bytes,
                       mapped_bytes, undo->backups};
    undo->backups = backup;
    __atomic_store_n(&region->backup, backup, __ATOMIC_RELEASE);
  }
  backup = region->backup;
  pthread_mutex_unlock(&undo->lock);
  return backup;
}

static void save_page(Backup *backup, size_t page) {
  if (atomic_load_explicit(&backup->pages[page], memory_order_acquire) >= PAGE_SAVED) return;
  if (!atomic_compare_exchange_strong(&backup->pages[page], &(uint8_t){PAGE_UNSAVED},
                                      PAGE_SAVING)) {
    while (backup->pages[page] == PAGE_SAVING) continue;
    return;
  }
  const SimRegion *region = backup->region;
  const size_t start = page * PAGE_BYTES, bytes = MIN(PAGE_BYTES, region->bytes - start);
  const bool is_blank = region->written && !memchr(region->written + start, 1, bytes);
  if (!is_blank) memcpy(backup->data + start, region->data + start, bytes);
  if (!is_blank && region->written) memcpy(backup->written + start, region->written + start, bytes);
  backup->pages[page] = is_blank ? PAGE_BLANK : PAGE_SAVED;
}

bool undo_save(Undo *undo, const Access *access) {
  Backup *backup = backup_of(undo, access->array->region);
  const uint32_t mask = access->actor.mask,
                 ends = (mask & -mask) | 0x80000000u >> __builtin_clz(mask);
  EACH_LANE (lane, !backup ? 0 : access->pattern ? ends : mask) {
    save_page(backup, access->offsets[lane] / PAGE_BYTES);
    save_page(backup, (access->offsets[lane] + access->bytes - 1) / PAGE_BYTES);
  }
  return backup != NULL;
}

static void restore_pages(const Backup *backup) {
  SimRegion *region = backup->region;
  for (size_t start = 0; start < region->bytes; start += PAGE_BYTES) {
    const size_t bytes = MIN(PAGE_BYTES, region->bytes - start);
    if (backup->pages[start / PAGE_BYTES] == PAGE_BLANK && region->written) {
      memset(region->data + start, 0, bytes);
      memset(region->written + start, 0, bytes);
    }
    if (backup->pages[start / PAGE_BYTES] != PAGE_SAVED) continue;
    memcpy(region->data + start, backup->data + start, bytes);
    if (region->written) memcpy(region->written + start, backup->written + start, bytes);
  }
}

void undo_finish(Undo *undo, bool restore) {
  while (undo && undo->backups) {
    Backup *backup = undo->backups;
    undo->backups = backup->next;
    if (restore) restore_pages(backup);
    backup->region->backup = NULL;
    give_back_pages(undo->memory, backup->data, backup->mapped_bytes);
    free(backup);
  }
  free(undo);
}
