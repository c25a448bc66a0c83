/* The regions that a run has touched. It holds each until it ends, and keeps beside it all that is
 * the run's own, so that regions know nothing of launches. */
#include "sim/family.h"

enum { RECENT_USES = 1024, RECENT_SHIFT = 8 };

/* A block that the run has allocated and freed is given out again by the worker that freed it, once
 * that holds so many others. Until then a stale pointer to it is recognised. */
enum { QUARANTINE_BLOCKS = 1 << 14, QUARANTINE_BYTES = 32 << 20, SIZE_CLASSES = 64 };

struct Freed {
  size_t count, bytes;
  struct {
    RegionUse *oldest, *newest;
  } classes[SIZE_CLASSES];
};

static RegionUse *new_use(const SimRun *run, Hold hold) {
  SimRegion *region = hold.region;
  RegionUse *use = mem_resize(NULL, 1, sizeof *use);
  *use = (RegionUse){.data = region->data,
                     .written = hold.written,
                     .bytes = region->bytes,
                     .is_constant = region->is_constant,
                     .is_heap = hold.is_heap,
                     .whole = {.address = region->address,
                               .use = use,
                               .index = -1,
                               .is_record = true,
                               .is_read_only = !run->kernel->stores_anywhere,
                               .label = {.bytes = region->bytes,
                                         .space = SPACE_GLOBAL,
                                         .region = region->address}},
                     .region = region};
  if (!run->grid || !run->grid->parent) return use;
  use->of_root = uses_find(&run->family->root->first_worker, region->address);
  use->is_freed = use->of_root->is_freed;
  use->whole.label = use->of_root->whole.label;
  use->whole.is_record = use->of_root->whole.is_record;
  return use;
}

static void link_use(SimRun *run, RegionUse *use) {
  use->next = run->watched.uses;
  run->watched.uses = use;
}

/* With the run's lock held. Few runs reach more than their own list of arrays, so the index is made
 * only for those. */
static void index_uses(SimRun *run) {
  for (RegionUse *use = run->watched.uses; use != run->last_indexed; use = use->next) {
    map_set(&run->use_numbers, (Span){0}, use->whole.address, (int)run->indexed.count);
    VEC_PUSH(run->indexed, use);
  }
  run->last_indexed = run->watched.uses;
}

bool uses_list(SimRun *run, uint64_t address, RegionUse **out, Diag *diag) {
  Hold hold;
  *out = NULL;
  if (!memory_hold(run->memory, address, &hold, diag)) return false;
  if (!hold.region) return true;
  for (*out = run->watched.uses; *out && (*out)->region != hold.region;) *out = (*out)->next;
  if (*out)
    memory_let_go(hold.region, false);
  else
    link_use(run, *out = new_use(run, hold));
  return true;
}

static RegionUse **recent(Exec *x, uint64_t address) {
  if (!x->recent_uses) x->recent_uses = mem_alloc(RECENT_USES, sizeof(RegionUse *));
  const bool has_slot = address >= SLOT_ADDRESS(FIRST_SLOT);
  return &x->recent_uses[(address >> (has_slot ? SLOT_SHIFT : RECENT_SHIFT)) % RECENT_USES];
}

static bool covers(const RegionUse *use, uint64_t address) {
  return address >= SLOT_ADDRESS(FIRST_SLOT) ? !((address ^ use->whole.address) >> SLOT_SHIFT)
                                             : address - use->whole.address < use->bytes;
}

RegionUse *uses_find(Exec *x, uint64_t address) {
  SimRun *run = x->run;
  RegionUse **known = recent(x, address);
  if (*known && covers(*known, address)) return *known;
  Hold hold;
  Diag diag;
  if (!memory_hold(run->memory, address, &hold, &diag)) run_abandon(run, &diag);
  if (!hold.region) return NULL;
  pthread_mutex_lock(&run->watched.lock);
  index_uses(run);
  const int number = map_get(&run->use_numbers, (Span){0}, hold.region->address);
  /* The host may have mapped the address anew. */
  const bool is_new = number < 0 || run->indexed.items[number]->region != hold.region;
  *known = is_new ? new_use(run, hold) : run->indexed.items[number];
  if (is_new) link_use(run, *known);
  pthread_mutex_unlock(&run->watched.lock);
  if (!is_new) memory_let_go(hold.region, false);
  return *known;
}

static unsigned class_of(uint64_t bytes) {
  return (unsigned)__builtin_ctzll(memory_heap_room(bytes));
}

static RegionUse *reuse(Exec *x, uint64_t bytes) {
  struct Freed *freed = x->freed;
  if (!freed || (freed->count < QUARANTINE_BLOCKS && freed->bytes < QUARANTINE_BYTES)) return NULL;
  RegionUse **oldest = &freed->classes[class_of(bytes)].oldest, *use = *oldest;
  if (!use || !memory_renew_heap(use->region, bytes)) return NULL;
  *oldest = use->next_freed;
  freed->count--, freed->bytes -= memory_heap_room(bytes);
  announce_renewal(x, use);
  use->bytes = use->whole.label.bytes = bytes;
  use->is_freed = false;
  return use;
}

/* Another worker finds these only through a pointer that is stored after they are listed. */
void uses_allocate(Exec *x, const uint64_t *sizes, uint64_t *addresses, size_t count) {
  SimRun *run = x->run;
  Hold holds[WARP_LANES];
  uint64_t wanted[WARP_LANES];
  RegionUse *uses[WARP_LANES];
  size_t new_count = 0;
  for (size_t i = 0; i < count; i++) {
    const RegionUse *use = reuse(x, sizes[i]);
    addresses[i] = use ? use->whole.address : 0;
    if (!use) wanted[new_count++] = sizes[i];
  }
  if (!new_count) return;
  memory_take_heap(run->memory, wanted, holds, new_count);
  for (size_t i = 0, k = 0; i < count; i++) {
    if (addresses[i]) continue;
    RegionUse *use = uses[k] = holds[k].region ? new_use(run, holds[k]) : NULL;
    if (use) (*recent(x, addresses[i] = use->whole.address) = use)->is_new = true;
    if (use && use->of_root) use->of_root->is_new = true;
    k++;
  }
  pthread_mutex_lock(&run->watched.lock);
  for (size_t k = 0; k < new_count; k++)
    if (uses[k]) link_use(run, uses[k]);
  pthread_mutex_unlock(&run->watched.lock);
}

bool uses_free(Exec *x, uint64_t address) {
  RegionUse *use = uses_find(x, address);
  if (!use || !use->is_heap || use->whole.address != address ||
      atomic_exchange(&use->is_freed, true))
    return false;
  memory_return_heap(x->run->memory, (int64_t)use->bytes);
  if (!use->is_new || use->of_root) return true;
  if (!x->freed) x->freed = mem_alloc(1, sizeof *x->freed);
  __typeof__(x->freed->classes[0]) *class = &x->freed->classes[class_of(use->bytes)];
  *(class->oldest ? &class->newest->next_freed : &class->oldest) = use;
  class->newest = use;
  use->next_freed = NULL;
  x->freed->count++, x->freed->bytes += memory_heap_room(use->bytes);
  return true;
}

void uses_finish(SimRun *run, bool keeps) {
  for (RegionUse *use = run->watched.uses, *next; use; use = next) {
    next = use->next;
    if (use->of_root) {
      if (use->is_dirty) use->of_root->is_dirty = true;
      use->of_root->is_freed = (bool)use->is_freed;
      use->is_new = false, use->is_freed = false;
    }
    undo_finish(use, !keeps);
    if (!keeps)
      memory_return_heap(run->memory, (int64_t)use->bytes * (use->is_new - use->is_freed));
    if (keeps ? use->is_freed : use->is_new) sim_free(run->memory, use->region);
    memory_let_go(use->region, keeps && use->is_dirty);
    free(use);
  }
  VEC_EACH (slab, run->slabs) memory_return_slab(run->memory, *slab);
  free(run->slabs.items);
  map_free(&run->use_numbers);
  free(run->indexed.items);
}
