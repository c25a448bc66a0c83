/* state.h: a launch while it runs, and what the interpreter's files call in one another. */
#ifndef CUSH_SIM_STATE_H
#define CUSH_SIM_STATE_H

#include <string.h>

#include "sim/code.h"

/* After the barriers that a kernel names, each warpgroup has one. */
enum {
  GROUP_WARPS = 4,
  NAMED_BARRIERS = 16,
  BARRIER_COUNT = NAMED_BARRIERS + MAX_WARPS / GROUP_WARPS
};
enum { MAX_MARKS = 64 };
enum { MAX_CALL_DEPTH = 1024, MAX_STACK_BYTES = 512 << 10 };

typedef struct Taint Taint;
typedef struct Scars Scars;
typedef struct Ticket Ticket;
typedef struct Family Family;
typedef struct LastErrors LastErrors;

/* One call, for the lanes that made it together. */
typedef struct Frame {
  const SimFunction *function;
  struct Frame *parent; /* or the next free frame */
  const Op *call;
  uint32_t lanes; /* that have not left it */
  int depth;
  size_t local_start; /* in each lane's stack */
  size_t local_end;
  uint32_t serial;
  LineId line, outer_line; /* the user's, at the call */
  Trail trail;             /* likewise */
  Taint *taint;            /* NULL until a value in it is undefined */
  Scars *scars;            /* and until one is a NaN or has overflowed */
  uint8_t *registers;
} Frame;

typedef enum {
  PATH_READY,
  PATH_YIELDED,
  PATH_AT_BARRIER,
  PATH_AT_COLLECTIVE,
  PATH_AT_CLUSTER
} PathState;

/* Lanes that are at the same place. One that waits has its `pc` just past the instruction. */
typedef struct {
  const Op *pc;
  Frame *frame;
  uint32_t mask;
  PathState state;
  int barrier;
  bool is_parked; /* before an instruction that needs the whole warp */
  const Op *loop; /* the backward branch at which it last used up a slice, if it is still there */
} Path;

/* A cp.async that has read its source and has not been waited for. */
typedef struct {
  Actor actor; /* with the lanes that have not landed */
  uint64_t number;
  unsigned bytes;
  uint32_t groups[WARP_LANES];
  uint64_t addresses[WARP_LANES], tags[WARP_LANES];
  uint8_t values[WARP_LANES * 16];
} PendingCopy;

/* One thread's bulk copy, which has moved its bytes and has not yet said so. */
typedef struct {
  Actor actor;
  uint64_t number;
  uint32_t bytes;
  bool signals;
  uint32_t mbarrier_offset; /* if it signals: in shared memory */
  uint32_t group;           /* if not: the thread's commits before it */
  uint64_t address, tag;    /* of its destination */
  bool has_read;
} BulkCopy;

/* A warp's last read of a word that others may write. */
typedef struct {
  Actor actor; /* with no lanes if there is none */
  ArrayLabel array;
  int64_t offset_bytes;
  uint64_t value;
  unsigned bytes;
  bool is_mbarrier;
} Poll;

/* A warp's wgmmas. */
typedef struct {
  uint64_t commits, done; /* groups */
  uint64_t busy_until;    /* 1 more than the group of the last */
  Ticket *tickets;        /* NULL until needed */
  uint16_t registers;     /* as setmaxnreg left them, or 0 */
  bool has_fenced;
} Products;

typedef struct {
  uint32_t index, live;
  bool has_started, has_marks;
  int path_count;
  size_t tainted_slots;
  uint64_t refusals, long_slices, clock;
  Path paths[WARP_LANES];
  uint32_t arrived[BARRIER_COUNT];
  uint32_t marked[MAX_MARKS]; /* the lanes that passed each mark since their last barrier */

  uint8_t *stack, *stack_written; /* `stack_bytes` for each lane */
  size_t stack_bytes;
  uint64_t calls;
  uint32_t stamp;                 /* counts writes to named registers */
  struct StackScars *stack_scars; /* NULL until a scarred number is stored there */
  VEC(PendingCopy) copies;
  uint32_t commits[WARP_LANES], bulk_commits[WARP_LANES];
  /* At the cluster's barrier: in this phase; and in the last, with no wait since. */
  uint32_t cluster_arrived, cluster_owed;
  Products products;
  LastErrors *errors; /* of the device runtime; NULL until there is one */
} Warp;

typedef struct {
  uint32_t expected_threads; /* 0 for the whole block */
  uint32_t votes, voters;
  uint64_t completions;
} Barrier;

/* The search for a proof that a block goes round in a circle. */
typedef struct {
  uint64_t slices, next_slices; /* that the block has had, and at which the search starts */
  bool is_on, is_cyclic;
  bool has_changed, reads_global;
  unsigned rounds, max_rounds;
  uint64_t changes; /* the count of all, when this proof began */
  uint64_t state;   /* a hash of an earlier one */
  Poll *polls;      /* by warp; NULL until needed */
} Doubt;

typedef struct Block {
  uint64_t number;
  uint32_t rank;
  struct Block *peers[MAX_CLUSTER_BLOCKS]; /* by rank, with itself */
  uint64_t cluster_phase;                  /* of the cluster's barrier, in the first */
  bool is_held;                            /* only that barrier can let any of its threads go on */
  Doubt doubt;
  uint32_t warp_count, live_warps;
  uint32_t busy_barriers; /* a bit for each at which some have arrived */
  Barrier barriers[BARRIER_COUNT];
  uint8_t *shared, *bank;
  uint8_t *shared_written; /* NULL unless undefined values are followed */
  struct Stash *stash;     /* where its undefined values came from; NULL until it has any */
  VEC(BulkCopy) bulk_copies;
  uint64_t copy_count; /* of both sorts so far */
  void *watcher_states[MAX_WATCHERS];
  Text output;
  struct Block *next_free;
  Warp warps[];
} Block;

typedef struct {
  uint64_t block;
  Text text;
} BlockOutput;

#define EACH_PEER(block, x, first)                                             \
  for (Block *const *block##_at = (first)->peers, *block;                      \
       block##_at < (first)->peers + (x)->run->request.shape.cluster_blocks && \
       (block = *block##_at);                                                  \
       block##_at++)

static inline uint64_t block_number_copy(Block *block) {
  return block->copy_count++ * MAX_CLUSTER_BLOCKS + block->rank;
}

/* The clusters that a worker has taken on, each by its first block, and how far it is with them. A launch
 * without clusters has clusters of one block. */
typedef struct {
  VEC(Block *) resident;
  size_t turn;             /* the one that runs */
  uint64_t next, end;      /* numbers that it has claimed, and not yet started */
  uint64_t finished;       /* and has not yet told the run of */
  unsigned stalled_rounds; /* in which all were waiting */

  /* Of the cluster whose turn it is, in this round of its blocks: */
  uint32_t rank, cluster_rounds;
  bool has_moved, is_impatient;

  /* Of the block whose turn it is: */
  int patience;
  unsigned first_slice, round_slice;
  uint32_t warp;
  bool has_run, has_ever_run; /* in this round of its warps, and in its turn */
} Schedule;

/* A worker, and the lanes that it is running. */
struct Exec {
  uint8_t *banks[BANK_COUNT];
  const Op *pc, *limit; /* the scheduler takes over when `pc` reaches `limit` */
  uint32_t mask;
  Frame *frame;
  Path *path;
  Warp *warp;
  Block *block;
  const SimArray *arrays; /* as that block sees them */
  SimRun *run;
  const LaneSet *lanes;
  bool finds_undefined, follows_numbers;
  uint32_t listeners[2]; /* the run's, and hang.c's while that listens */

  int fuel;         /* for backward branches and calls in this slice */
  bool has_polled;  /* in this slice: read a word that others may write */
  bool has_changed; /* and changed memory */
  bool has_updated; /* an atomic or a library has changed anything since hang.c last looked */
  bool block_has_advanced;
  unsigned slices;
  Schedule schedule;
  uint64_t changes;                      /* counts the times that it may have changed memory */
  uint64_t told_changes, stuck_at_epoch; /* as it last told the other workers */

  /* A pause comes just before an instruction, and all that is above stays as it is. */
  bool counts_steps, is_paused;
  uint64_t steps_left;

  Frame **free_frames; /* by function */
  Block *free_blocks;
  uint8_t *slab; /* in which it saves pages */
  size_t slab_left_bytes;
  RegionUse **recent_uses; /* a cache; NULL until needed */
  struct Freed *freed;     /* blocks of the heap; likewise */
  Lanes spare[2];
  double *matrices; /* room for a product; likewise */
  float *tiles;     /* and for a wgmma's */
  uint8_t *stage;   /* and for a bulk copy */
  size_t stage_bytes;
};

/* The workers beside the first. Times count from the start of the run. */
typedef struct {
  VEC(pthread_t) threads;
  atomic_int busy;
  bool was_called;
  double measured_room_s, next_progress_s;
} Crew;

struct SimRun {
  SimModule *module;
  SimMemory *memory;
  const SimKernel *kernel;
  LaunchRequest request;
  SimOptions options;
  Family *family; /* NULL unless its kernel launches others, or was launched by one */
  const Grid *grid;
  char *failure; /* why it was abandoned; NULL if it was not, or only to be repeated */

  /* All from here on belongs to one attempt, and is shared by its workers. */
  WatchedLaunch watched;
  enum { STAGE_READY, STAGE_BEGUN, STAGE_FINISHED } stage;
  SimArray *arrays; /* where the kernel has peers, a list for each rank */
  uint8_t *launch_bank, *warp_banks;
  RegionUse params; /* the packed parameters, for a kernel that takes their address */
  int watcher_count;
  const Watcher *watchers[MAX_WATCHERS]; /* those that apply */
  void *watcher_states[MAX_WATCHERS];
  uint32_t listeners[2]; /* the watchers that hear of accesses, by whether the array is read-only */
  uint32_t order_listeners;
  bool announces_steps;
  bool undoes;      /* its writes may be taken back */
  bool takes_turns; /* strong accesses to global memory hold `turn` */
  uint64_t block_count, cluster_count, max_resident; /* the last counts clusters */
  _Atomic RunState state;
  atomic_bool was_asked_to_stop, has_found_heap_full;
  /* The run hangs when all its workers are stuck in one epoch. `watched.lock` guards these. */
  _Atomic uint64_t epoch;
  int workers, stuck_workers;

  /* These change often, so they keep out of the others' lines of the cache. */
  _Alignas(64) _Atomic uint64_t next_cluster;
  _Atomic uint64_t finished_blocks;
  _Alignas(64) pthread_mutex_t turn;
  VEC(BlockOutput) outputs;
  VEC(uint8_t *) slabs;
  _Atomic size_t output_bytes;
  /* An index of the regions that it uses, by address, up to one in their list. */
  Map use_numbers;
  VEC(RegionUse *) indexed;
  const RegionUse *last_indexed;

  _Alignas(64) Exec first_worker;
  Crew crew;
  double start_s, spent_s, allowed_s;
};

/* Puts lanes of `bits` bits into a slot, for the lanes of `mask`. */
static inline void slot_put(const Exec *x, uint8_t *const banks[BANK_COUNT], Slot slot,
                            const void *lanes, unsigned bits, uint32_t mask) {
  if (lane_bits(slot.bits) == lane_bits(bits) && slot.bits >= bits)
    x->lanes->blend(slot_in(banks, slot), lanes, bits, mask);
  else
    EACH_LANE (lane, mask) slot_set(banks, slot, lane, lanes_get(lanes, bits, lane));
}

static inline void slot_fill(const Exec *x, uint8_t *const banks[BANK_COUNT], Slot slot,
                             uint64_t value, uint32_t mask) {
  Lanes lanes;
  lanes_fill(&lanes, slot.bits, value);
  slot_put(x, banks, slot, &lanes, slot.bits, mask);
}

static inline const Op *path_op(const Path *waiting) { return waiting->pc - 1; }

static inline LineId line_in(const Frame *frame, const Op *op) {
  return op->line ? op->line : frame->line;
}

static inline Actor actor_in(const Block *block, const Warp *warp, const Frame *frame, const Op *op,
                             uint32_t mask) {
  return (Actor){block->number,
                 warp->index,
                 mask,
                 line_in(frame, op),
                 op->line ? op->place : frame->trail.place,
                 &frame->trail};
}

static inline Actor actor_of(const Exec *x, const Op *op, uint32_t mask) {
  return actor_in(x->block, x->warp, x->frame, op, mask);
}

/* Where the frame's stack would start. */
static inline uint64_t frame_stack_address(const Frame *frame) {
  return SLOT_ADDRESS(SLOT_LOCAL) + ((uint64_t)frame->serial << SERIAL_SHIFT);
}

/* The handlers that the rows of ptx/ops.h name. */
#define C(...)
#define X(id, name, operands, types, effects, handler) Handler handler;
PTX_OPS(C, X) // NOLINT(readability-redundant-declaration)
#undef C
#undef X

/* compute.c */
Handler exec_stages, exec_check_divisor, exec_clock, exec_frame_constant;

/* run.c */
/* As sim_start, for a kernel's child if there is a family. */
SimRun *run_start(SimModule *module, int function, const LaunchRequest *request,
                  const SimOptions *options, Family *family, const Grid *grid, Diag *diag);
/* Settles its cluster too. */
bool run_check_shape(const SimKernel *kernel, LaunchShape *shape, bool cooperates, Diag *diag);
/* Ends the launch after a mistake that no thread could get past. */
void run_halt(SimRun *run);
/* Ends the launch with an error that says what the host had no memory for. */
void run_starve(SimRun *run, const char *what);
void run_abandon(SimRun *run, const Diag *why);
/* Says that what has happened depends on the order of the blocks. */
void run_want_order(SimRun *run);
void run_print(Exec *x, const char *text, size_t len);
void announce_update(Exec *x, const Update *update);
/* Returns false if the run is to pause instead. */
bool announce_step(Exec *x, const Op *op);
void announce_sync(Exec *x, Sync sync);
void announce_flight(Exec *x, const Flight *flight);
void announce_renewal(Exec *x, RegionUse *use);
void announce_mistake(Exec *x, const Mistake *mistake);
/* Says what the lanes did that no GPU allows, and returns false. */
__attribute__((format(printf, 4, 5))) bool announce_invalid(Exec *x, const Op *op, uint32_t mask,
                                                            const char *format, ...);

static inline void announce_access(const Exec *x, const Access *access) {
  const uint32_t listeners = x->listeners[access->array->is_read_only];
  EACH_LANE (i, access->site->is_for_order ? listeners & x->run->order_listeners : listeners)
    x->run->watchers[i]->access(x->block->watcher_states[i], access);
}

/* setup.c: fills in a run's arrays and banks. Release them even if that fails. */
bool setup_run(SimRun *run, Diag *diag);
void setup_release(SimRun *run);
/* Runs what was hoisted into a bank. */
void setup_complete(const SimKernel *kernel, int bank, uint8_t *const *banks);

/* crew.c */
/* How many cores a run may use: $CUSH_THREADS, or else all. */
int crew_size(void);
/* Looks at the clock and at Ctrl-C now and then. Returns whether the run goes on. */
bool crew_tick(Exec *x);
/* Waits for the other workers to end. */
void crew_dismiss(SimRun *run);

/* block.c */
/* Makes it the current block. */
void block_select(Exec *x, Block *block);
void blocks_begin(Exec *x, SimRun *run);
/* Runs until no block is left, the run is stopped, or the worker pauses; or goes on from there. */
void blocks_run(Exec *x);
void blocks_end(Exec *x);

/* cluster.c. These take a cluster's first block, and change which block is current. */
/* Ends the barrier's phase if all have arrived, and returns whether it did. */
bool cluster_release(Exec *x, Block *first);
/* When all its blocks are held: reports who waits, and lets them go on. */
void cluster_break_deadlock(Exec *x, Block *first);

/* warp.c */
Handler exec_mark;
/* Runs the warp until all its lanes have left, wait or have yielded, or until a pause. */
void warp_run(Exec *x, Warp *warp);
/* Gives back the frames of a warp that will not run again. */
void warp_abandon(Exec *x, Warp *warp);
void warp_free_frames(Exec *x);
/* Takes the lanes out of the current path, to wait just past the instruction. */
Path *warp_suspend(Exec *x, uint32_t mask, PathState state);
/* For an instruction that needs the whole warp. Returns false if the lanes are to wait for the rest, and run it
 * again then; and reports them if those will not come. */
bool warp_gather(Exec *x, const Op *op, uint32_t mask);
/* Announces the mistake, and ends the lanes. */
void warp_fail(Exec *x, const Op *op, uint32_t mask, Finding finding);
/* Makes it the current warp. */
void warp_select(Exec *x, Warp *warp);
/* The banks as another path of the current warp sees them. */
void warp_banks(const Exec *x, const Path *path, uint8_t *banks[BANK_COUNT]);

/* sync.c */
/* Releases whatever no longer waits for anyone, after lanes have left or begun to wait. */
void sync_release_barriers(Exec *x);
/* The lanes wait for the rest of their warpgroup. */
void sync_meet_group(Exec *x, const Op *op, uint32_t mask);
/* Reports lanes among `absent` of `warp` that went around the instruction at which `waiting` is. */
void sync_check_skipped(Exec *x, const Warp *own, const Path *waiting, const Warp *warp,
                        uint32_t absent);
/* When no lane of the block can run: reports those that wait, and lets them go on. */
void sync_break_deadlock(Exec *x);

/* collective.c */
/* The lanes that a path at a collective is waiting for. */
uint32_t collective_members(const Exec *x, const Path *path);
/* Lets it go on if they have all come; or, with `is_forced`, without those that have not. */
bool collective_release(Exec *x, const Path *leader, bool is_forced);
bool collective_release_any(Exec *x);

/* access.c */
Handler exec_echo, exec_subscript, exec_tag_lookup, exec_tag_either;

/* undefined.c: follows values that were never written, to wherever they are used. */
Handler exec_undefined;
/* Runs before an instruction of a warp that holds such values. */
void undefined_step(Exec *x, const Op *op, uint32_t mask);
/* Whether they are followed, and the access reads any. */
static inline bool undefined_is_in(const Exec *x, const Access *access) {
  return access->written && x->finds_undefined && !x->lanes->is_written(access);
}
/* Marks what a load just brought from bytes that were never written. */
void undefined_load(Exec *x, const Op *op, const Access *access);
/* After a store: reports such values, or marks their new place as never written. */
void undefined_store(Exec *x, const Op *op, const Access *access);
/* Reports at once the lanes of an access that read bytes that were never written. */
void undefined_check(Exec *x, const Access *access);
void undefined_copy(Exec *x, Frame *to_frame, Slot to, unsigned to_lane, const Frame *from_frame,
                    Slot from, unsigned from_lane);
/* Whether the shuffle at which these paths are has such a value in its source or its result. */
bool undefined_may_shuffle(const Exec *x, const Path *const *paths, int count);
/* Marks a value that a shuffle took from a lane that was not there. */
void undefined_shuffle(Exec *x, Frame *frame, const Op *op, unsigned lane, unsigned source_lane);
/* The lanes in which a slot holds such a value. */
uint32_t undefined_lanes(const Frame *frame, Slot slot);
void undefined_forget(Warp *warp, Frame *frame);
void undefined_forget_shared(Block *block);

/* numbers.c: follows NaNs, infinities and wrapped indices from where they arise to where they count. */
bool numbers_may_wrap(const PtxInstr *instr);
/* Runs the op, even for no lanes. */
void numbers_run(Exec *x, const Op *op, uint32_t mask);
void numbers_copy(Frame *to_frame, Slot to, unsigned to_lane, const Frame *from_frame, Slot from,
                  unsigned from_lane);
/* Call as lanes leave a function of the maths library, once they have its results. */
void numbers_return(Exec *x, const Frame *frame, uint32_t mask);
void numbers_forget(Frame *frame);
void numbers_forget_stack(Warp *warp);

/* hang.c */
extern const Watcher hang_listener;
/* Call as a worker turns to a block, and after each of its rounds that ended some slices. */
void hang_attend(Exec *x);
void hang_study(Exec *x, unsigned slices);
/* Call after a round of a cluster's blocks. */
void hang_study_cluster(Exec *x, Block *first);
/* Call when the worker has given each of its blocks a turn, and can start no other. */
void hang_conclude(Exec *x);
/* Call with 1 as a worker begins, and with -1 as it ends. */
void hang_count_worker(SimRun *run, int change);
/* Says who waits for what, in a block of a run that hangs. */
void hang_announce(Exec *x);

/* async.c */
/* Performs the cp.asyncs that these lanes have not waited for. */
void async_flush(Exec *x, uint32_t mask);

/* bulk.c */
/* Takes the oldest bulk copy that is to signal the mbarrier at that offset, and returns whether there
 * was one. `barrier` is the phase that its bytes count for. */
bool bulk_land(Exec *x, Block *owner, uint64_t mbarrier_offset, uint64_t barrier, uint32_t *bytes);

/* warpgroup.c: whether a wgmma has no use for that input. */
bool warpgroup_ignores(const Exec *x, const Op *op, unsigned i);
/* accumulators.c: call as a wgmma starts. */
void accumulators_note(Exec *x, const Op *op);

/* children.c */
/* The number of a function of the device runtime, for its op's `constant`; or -1. */
int children_find_service(const char *name);
Handler exec_service;
/* For a warp that has had errors, as its block ends: reports those that nothing asked about. */
void children_conclude(Exec *x, Warp *warp);

/* library.c: the handler of an external function, or NULL. */
Handler *library_handler(const char *name);

/* mbarrier.c */
typedef struct {
  bool is_valid;
  Block *owner;
  uint32_t offset_bytes; /* in its shared memory */
  uint64_t barrier;      /* its phase as it was, as a Sync names it */
} MBarrierTouch;

/* These work on the mbarrier at the instruction's last address. The first fills in `touches` for the
 * lanes whose address is right, and the second does what the instruction does. */
void mbarrier_look(Exec *x, const Op *op, uint32_t mask, MBarrierTouch touches[WARP_LANES]);
void mbarrier_touch(Exec *x, const Op *op, uint32_t mask);
/* The same for one lane, at any address. */
MBarrierTouch mbarrier_look_at(Exec *x, Actor actor, uint64_t address, uint64_t tag);
void mbarrier_touch_at(Exec *x, const Op *op, Actor actor, uint64_t address, uint64_t tag);
/* Says what an mbarrier with these bits still waits for. */
void mbarrier_describe(uint64_t bits, Text *out);

/* uses.c */
/* Before the run begins: sets `*out` to the use of the region at the address, or to NULL. */
bool uses_list(SimRun *run, uint64_t address, RegionUse **out, Diag *diag);
/* The same from any worker. */
RegionUse *uses_find(Exec *x, uint64_t address);
/* A kernel's malloc, for up to a warp's lanes, and its free, which fails for any other pointer. */
void uses_allocate(Exec *x, const uint64_t *sizes, uint64_t *addresses, size_t count);
bool uses_free(Exec *x, uint64_t address);
/* Lets every region go, having made final or taken back what the attempt did to it. */
void uses_finish(SimRun *run, bool keeps);

/* undo.c */
/* Call before a write. Returns false when the host has no room. Safe from any worker. */
bool undo_save(Exec *x, const Access *access);
bool undo_save_bytes(Exec *x, RegionUse *use, size_t offset, size_t bytes);
/* Forgets what was saved of the region, after putting it back if asked to. */
void undo_finish(RegionUse *use, bool restores);

#endif
