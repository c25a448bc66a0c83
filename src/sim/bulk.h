/* bulk.h: what the copies that go by themselves share: those in bulk, of tensors, and st.async.
 *
 * The bytes move at once, but the copy says so as late as a GPU may: to its mbarrier only when a wait
 * there would fail without it. So a wait that is missing or wrong lets its thread through too soon. */
#ifndef CUSH_SIM_BULK_H
#define CUSH_SIM_BULK_H

#include "sim/access.h"

enum { PIECE_BYTES = 16 };

/* Where one lane points. */
typedef struct {
  uint64_t address, tag;
} Pointer;

/* One lane's instruction. */
typedef struct {
  Exec *x;
  const Op *op;
  Actor actor;
  const PtxInstr *reduction; /* whose operation and type combine what it writes; or NULL */
  bool flushes;              /* subnormal floats, as it does that */
  unsigned align_bytes;
} Copier;

Pointer bulk_pointer(const Copier *copier, int nth);
/* Room for what is on its way, until the worker's next copy. */
uint8_t *bulk_stage(Exec *x, size_t bytes);

/* These return whether all of it was allowed. What a read is refused is zero. */
bool bulk_read(const Copier *copier, Pointer from, uint8_t *to, size_t bytes);
bool bulk_write(const Copier *copier, Pointer to, const uint8_t *from, size_t bytes);

/* The blocks that a copy into shared memory goes to, as a set of ranks; `mask` is the operand that a
 * multicast has for that. Each address is then moved into each of them in turn. */
uint32_t bulk_destinations(const Copier *copier, Slot mask);
Pointer bulk_in_block(const Copier *copier, Pointer pointer, unsigned rank);

/* These start the copy whose accesses were just made: one that signals an mbarrier, and one of its
 * thread's next group. The second may be told where it wrote, if that is all in one piece. */
void bulk_start_signalling(const Copier *copier, Pointer to, Pointer mbarrier, size_t bytes);
void bulk_start_in_group(const Copier *copier, Pointer to, size_t bytes);

#endif
