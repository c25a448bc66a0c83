/* access.h: takes an access from its addresses to its bytes: finds the array behind each lane,
 * refuses what is outside it, tells the watchers, and hands over to what moves the values.
 *
 * Nearly always the whole warp is inside one array. That case is inlined here. */
#ifndef CUSH_SIM_ACCESS_H
#define CUSH_SIM_ACCESS_H

#include "sim/state.h"

/* Where each lane points, and what it may reach from there. */
typedef struct {
  _Alignas(32) uint64_t addresses[WARP_LANES]; /* generic */
  const uint64_t *tags;
} Pointers;

/* The Site of an asynchronous copy's access. */
#define COPY_SITE(...) \
  { .is_piece = true, .is_copy = true, .used_bytes = UINT32_MAX, __VA_ARGS__ }

/* Moves the values of lanes that are in bounds. */
typedef void Transfer(Exec *x, const Access *access, const void *context);

/* Sets what is known before the addresses are looked at. */
static inline void access_begin(Access *access, Actor actor, const Site *site, unsigned bytes,
                                unsigned align_bytes) {
  access->actor = actor;
  access->site = site;
  access->bytes = bytes;
  access->align_bytes = align_bytes;
  access->values = NULL;
}

static inline void access_pointers(const Exec *x, const Address *address, Pointers *out) {
  x->lanes->spread(x, address, out->addresses);
  out->tags = slot_in(x->banks, address->tag);
}

/* Checks and announces the access, and calls `transfer` for each array that it reaches. Returns the
 * lanes that were refused. */
uint32_t access_run(Exec *x, const Pointers *pointers, Access *access, Transfer *transfer,
                    const void *context);
/* The same for one lane. Returns whether it was allowed. */
bool access_one(Exec *x, uint64_t address, uint64_t tag, Access *access, Transfer *transfer,
                const void *context);
/* These move `bytes` for each of the 32 lanes. A refused read gives zeros, and reading what was
 * never written is a mistake at once. */
uint32_t access_read(Exec *x, const Pointers *pointers, Access *access, void *values);
uint32_t access_write(Exec *x, const Pointers *pointers, Access *access, const void *values);
/* One lane moves a run of bytes, whether or not they were ever written; or with NULL only checks it. Returns
 * whether that was allowed. */
bool access_fetch(Exec *x, Actor actor, const Site *site, uint64_t address, uint64_t tag,
                  void *bytes, unsigned count, unsigned align_bytes);
/* Whether so many bytes there are all in one array. */
bool access_fits(Exec *x, uint64_t address, uint64_t tag, size_t bytes);
/* The tag of what a texture, a surface or a tensor map with that address may reach. */
uint64_t access_tag_of_whole(Exec *x, uint64_t address);
/* The block whose shared memory the array is in. */
static inline Block *access_owner(const Exec *x, const SimArray *array) {
  return x->run->watched.has_peers ? x->block->peers[array->rank] : x->block;
}
/* The tag of the array that holds the address, or 0. */
uint64_t access_lookup(Exec *x, uint64_t address);
/* Where an array of the current frame or of a caller's starts, for a finding's label. */
LocalPlace access_local_place(const Exec *x, const SimArray *array);

/* For access_at: */

/* The array of the lanes' tags, if they all have the same; `made` may hold it. */
const SimArray *access_tagged(Exec *x, const Address *address, uint32_t mask,
                              uint64_t first_address, SimArray *made);
/* The part of access_perform for local memory, another block's, and for what needs more than a flag. */
void access_perform_slowly(Exec *x, Access *access, Transfer *transfer, const void *context);
uint32_t access_at_slowly(Exec *x, const Address *address, Access *access, Transfer *transfer,
                          const void *context);

/* The one array that the lanes at an address should be in, or NULL. */
static inline const SimArray *access_array_at(Exec *x, const Address *address, uint32_t mask,
                                              uint64_t first_address, SimArray *made) {
  return address->array >= 0 ? &x->arrays[address->array]
                             : access_tagged(x, address, mask, first_address, made);
}

/* What a checker learns through a word must go with the value that the kernel finds there. */
static inline bool access_takes_turn(const Exec *x, const Access *access) {
  return access->site->strength && x->run->takes_turns && !access->array->is_read_only;
}

static inline bool access_may_touch(const Access *access, const SimArray *array) {
  return access->site->kind == ACCESS_READ || !array->use || !array->use->is_constant;
}

/* Points the access at the memory of its array, which is global or the block's own shared. */
static inline void access_open(const Exec *x, Access *access) {
  const RegionUse *use = access->array->use;
  access->data = use ? use->data : x->block->shared;
  access->written = use ? use->written : x->block->shared_written;
}

__attribute__((always_inline)) static inline void access_perform(Exec *x, Access *access,
                                                                 Transfer *transfer,
                                                                 const void *context) {
  const SimArray *array = access->array;
  const RegionUse *use = array->use;
  const bool is_plain =
      use ? (access->site->kind == ACCESS_READ || (use->is_dirty && !x->run->undoes)) &&
                !access_takes_turn(x, access)
          : array->label.space == SPACE_SHARED;
  if (!is_plain) return access_perform_slowly(x, access, transfer, context);
  access_open(x, access);
  announce_access(x, access);
  if (transfer) transfer(x, access, context);
}

/* The same as access_run, at an instruction's address. */
__attribute__((always_inline)) static inline uint32_t access_at(Exec *x, const Address *address,
                                                                Access *access, Transfer *transfer,
                                                                const void *context) {
  SimArray made;
  if (!x->lanes->place(x, address, access, &made))
    return access_at_slowly(x, address, access, transfer, context);
  access_perform(x, access, transfer, context);
  return 0;
}

#endif
