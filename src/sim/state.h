/* state.h: a launch while it runs, and what the interpreter's files call in one another. */
#ifndef CUSH_SIM_STATE_H
#define CUSH_SIM_STATE_H

#include <string.h>

#include "sim/code.h"

enum { BARRIER_COUNT = 16, MAX_MARKS = 64 };
enum { MAX_CALL_DEPTH = 1024, MAX_STACK_BYTES = 512 << 10 };

typedef struct Taint Taint;
typedef struct Undo Undo;

/* One call, for the lanes that made it together. */
typedef struct Frame {
  const SimFunction *function;
  struct Frame *parent; /* or the next free frame */
  const Op *call;
  uint32_t lanes; /* that have not left it */
  int depth;
  size_t local_start; /* in each lane's stack */
  size_t local_end;
  LineId line, outer_line; /* the user's, at the call */
  Taint *taint;            /* NULL until a value in it is undefined */
  uint8_t *registers;
} Frame;

typedef enum { PATH_READY, PATH_YIELDED, PATH_AT_BARRIER, PATH_AT_COLLECTIVE } PathState;

/* Lanes that are at the same place. One that waits has its `pc` just past the instruction. */
typedef struct {
  const Op *pc;
  Frame *frame;
  uint32_t mask;
  PathState state;
  int barrier;
  const Op *loop; /* the backward branch at which it last used up a slice, if it is still there */
} Path;

/* A cp.async that has read its source and has not been waited for. */
typedef struct {
  const Op *op;
  LineId line;
  uint32_t mask;
  uint32_t groups[WARP_LANES];
  uint64_t addresses[WARP_LANES], tags[WARP_LANES];
  uint8_t values[WARP_LANES * 16];
} PendingCopy;

typedef struct {
  uint32_t index, live;
  bool has_started;
  int path_count;
  Path paths[WARP_LANES];
  uint32_t arrived[BARRIER_COUNT];
  uint32_t marked[MAX_MARKS]; /* the lanes that passed each mark since their last barrier */
  bool has_marks;
  size_t tainted_slots;
  uint64_t refusals, long_slices, clock;

  uint8_t *stack, *stack_written; /* `stack_bytes` for each lane */
  size_t stack_bytes;
  VEC(PendingCopy) copies;
  uint32_t commits[WARP_LANES];
} Warp;

typedef struct {
  uint32_t expected_threads; /* 0 for the whole block */
  uint32_t votes, voters;
  uint64_t completions;
} Barrier;

typedef struct Block {
  uint64_t number;
  uint32_t warp_count, live_warps;
  Barrier barriers[BARRIER_COUNT];
  uint8_t *shared, *shared_written, *specials;
  void *watcher_states[MAX_WATCHERS];
  Text output;
  struct Block *next_free;
  Warp warps[];
} Block;

typedef struct {
  uint64_t block;
  Text text;
} BlockOutput;

typedef enum { RUN_GOING, RUN_TIMED_OUT, RUN_INTERRUPTED, RUN_ABANDONED } RunState;

/* One attempt at a launch, shared by its workers. */
typedef struct {
  WatchedLaunch watched;
  const SimKernel *kernel;
  SimMemory *memory;
  const LaneSet *lanes;
  uint8_t *constants, *warp_specials;
  size_t warp_specials_bytes;
  SimArray *arrays;
  SimRegion params;     /* the packed parameters, for a kernel that takes their address */
  SimRegion *workspace; /* through which cooperative groups synchronise a grid */
  int watcher_count;
  bool announces_steps;
  void *watcher_states[MAX_WATCHERS];
  Undo *undo;                             /* NULL when nothing will be undone */
  VEC(SimRegion *) heap_made, heap_freed; /* by this attempt */

  uint64_t block_count, max_resident;
  _Alignas(64) _Atomic uint64_t next_block; /* these change often, so they have a cache line */
  _Atomic uint64_t finished_blocks;
  _Alignas(64) _Atomic RunState state;
  atomic_bool was_asked_to_stop;
  double start_s, deadline_s;
  VEC(BlockOutput) outputs;
  _Atomic size_t output_bytes;
  Diag failure; /* why it was abandoned; empty if only to be repeated */
} Run;

/* A worker, and the lanes that it is running. */
struct Exec {
  uint8_t *banks[BANK_COUNT];
  const Op *pc, *limit; /* the scheduler takes over when `pc` reaches `limit` */
  uint32_t mask;
  Frame *frame;
  Path *path;
  Warp *warp;
  Block *block;
  Run *run;
  const LaneSet *lanes;

  int fuel; /* for backward branches and calls in this slice */
  bool has_polled,
      has_changed; /* in this slice: read a word that others may write; changed memory */
  bool block_has_advanced;
  bool is_launcher; /* runs on the thread that launched */
  bool shows_progress;
  unsigned slices;
  double progress_at_s, measured_room_at_s;
  Frame **free_frames; /* by function */
  Block *free_blocks;
  struct Crew *crew;
};

/* Slots */

static inline void *slot_in(uint8_t *const banks[BANK_COUNT], Slot slot) {
  return banks[slot.bank] + slot.offset_bytes;
}

static inline uint32_t slot_mask(uint8_t *const banks[BANK_COUNT], Slot slot) {
  return *(const uint32_t *)slot_in(banks, slot) ^ (slot.negated ? ALL_LANES : 0);
}

static inline uint64_t low_bits(uint64_t value, unsigned bits) {
  return bits >= 64 ? value : value & (((uint64_t)1 << bits) - 1);
}
static inline int64_t sign_extend(uint64_t value, unsigned bits) {
  return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline uint64_t slot_get(uint8_t *const banks[BANK_COUNT], Slot slot, unsigned lane) {
  if (slot.bits == 1) return slot_mask(banks, slot) >> lane & 1;
  const void *lanes = slot_in(banks, slot);
  return slot.bits > 32 ? ((const uint64_t *)lanes)[lane] : ((const uint32_t *)lanes)[lane];
}

static inline void slot_set(uint8_t *const banks[BANK_COUNT], Slot slot, unsigned lane,
                            uint64_t value) {
  uint32_t *lanes = slot_in(banks, slot);
  if (slot.bits == 1)
    *lanes = (*lanes & ~(1u << lane)) | (uint32_t)(value & 1) << lane;
  else if (slot.bits > 32)
    ((uint64_t *)slot_in(banks, slot))[lane] = value;
  else
    lanes[lane] = (uint32_t)low_bits(value, slot.bits);
}

static inline unsigned first_lane(uint32_t mask) { return (unsigned)__builtin_ctz(mask); }

static inline LineId line_in(const Frame *frame, const Op *op) {
  return op->line ? op->line : frame->line;
}

static inline Actor actor_of(const Exec *x, const Op *op, uint32_t mask) {
  return (Actor){x->block->number, x->warp->index, mask, line_in(x->frame, op)};
}

/* The handlers that the rows of ptx/ops.h name. */
#define C(...)
#define X(id, name, operands, types, effects, handler) Handler handler;
PTX_OPS(C, X) // NOLINT(readability-redundant-declaration)
#undef C
#undef X

/* pure.c */
Handler exec_pure, exec_lanes, exec_division, exec_clock, exec_frame_constant;

/* run.c */
/* Ends the launch with an error that says what the host had no memory for. */
void run_starve(Run *run, const char *what);
void run_abandon(Run *run, const Diag *why);
/* Looks at the clock and at Ctrl-C now and then. Returns whether the launch goes on. */
bool run_tick(Exec *x);
void run_print(Exec *x, const char *text, size_t len);
void announce_access(Exec *x, const Access *access);
void announce_update(Exec *x, const Update *update);
void announce_step(Exec *x, const Op *op);
void announce_sync(Exec *x, Sync sync);
void announce_mistake(Exec *x, const Mistake *mistake);

/* block.c */
void blocks_run(Exec *x);

/* warp.c */
Handler exec_mark;
/* Runs the warp until all its lanes have left, wait or have yielded. */
void warp_run(Exec *x, Warp *warp);
/* Gives back the frames of a warp that will not run again. */
void warp_abandon(Exec *x, Warp *warp);
void warp_free_frames(Exec *x);
/* Takes the lanes out of the current path, to wait just past the instruction. */
Path *warp_suspend(Exec *x, uint32_t mask, PathState state);
/* Announces the mistake, and ends the lanes. */
void warp_fail(Exec *x, const Op *op, uint32_t mask, Finding finding);
/* The banks as another path of the current warp sees them. */
void warp_banks(const Exec *x, const Path *path, uint8_t *banks[BANK_COUNT]);

/* sync.c */
/* Releases whatever no longer waits for anyone, after lanes have left or begun to wait. */
void sync_release_barriers(Exec *x);
bool sync_release_collectives(Exec *x);
/* When no lane of the block can run: reports those that wait, and lets them go on. */
void sync_break_deadlock(Exec *x);

/* access.c */
Handler exec_echo, exec_tag_lookup, exec_tag_either;

/* Where each lane points, and what it may reach from there. */
typedef struct {
  uint64_t addresses[WARP_LANES]; /* generic */
  const uint64_t *tags;
  bool has_one_tag;
} Pointers;

typedef void Transfer(Exec *x, const Access *access, void *context);

/* One access by some lanes, still to be checked. */
typedef struct {
  Actor actor;
  const Site *site;
  unsigned bytes, align_bytes;
  const uint8_t *values;
  Transfer *transfer;
  void *context;
} Attempt;

void access_pointers(const Exec *x, const Address *address, Pointers *out);
/* Checks and announces the access, and calls its transfer for each array that it reaches. Returns
 * the lanes that were refused. */
uint32_t access_run(Exec *x, const Pointers *pointers, const Attempt *attempt);
/* These move `bytes` for each of the 32 lanes. A refused read gives zeros, and reading what was
 * never written is a mistake at once. */
uint32_t access_read(Exec *x, const Pointers *pointers, Attempt attempt, void *values);
uint32_t access_write(Exec *x, const Pointers *pointers, Attempt attempt, const void *values);
/* The tag of the array that holds the address, or 0. */
uint64_t access_lookup(const Exec *x, uint64_t address);
/* Where an array of the current frame or of a caller's starts, for a finding's label. */
LocalPlace access_local_place(const Exec *x, const SimArray *array);

/* undefined.c: follows values that were never written, to wherever they are used. */
Handler exec_undefined;
/* Runs before an instruction of a warp that holds such values. */
void undefined_step(Exec *x, const Op *op, uint32_t mask);
/* Marks what a load just brought from bytes that were never written. */
void undefined_load(Exec *x, const Op *op, const Access *access);
/* After a store: reports such values, or marks their new place as never written. */
void undefined_store(Exec *x, const Op *op, const Access *access);
/* Reports at once the lanes of an access that read bytes that were never written. */
void undefined_check(Exec *x, const Access *access);
void undefined_copy(Exec *x, Frame *to_frame, Slot to, unsigned to_lane, const Frame *from_frame,
                    Slot from, unsigned from_lane);
/* Marks a value that a shuffle took from a lane that was not there. */
void undefined_shuffle(Exec *x, Frame *frame, const Op *op, unsigned lane, unsigned source_lane);
void undefined_forget(Warp *warp, Frame *frame);

/* async.c: performs the copies that these lanes have not waited for. */
void async_flush(Exec *x, uint32_t mask);

/* library.c: the handler of an external function, or NULL. */
Handler *library_handler(const char *name);
/* Makes an attempt's calls of malloc and free final, or takes them back. */
void library_settle_heap(Run *run, bool keep);

/* undo.c: remembers memory as it was, a page at a time. */
Undo *undo_new(SimMemory *memory);
/* Returns false when the host has no room. Safe from any worker. */
bool undo_save(Undo *undo, const Access *access);
/* Frees it, after putting the memory back if asked to. Accepts NULL. */
void undo_finish(Undo *undo, bool restore);

#endif
