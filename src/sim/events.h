/* events.h: what the simulator announces, and the watchers that listen.
 *
 * A watcher keeps its own state and never changes the run. A block's events come in order on one
 * thread, but different blocks may run on different threads at once. */
#ifndef CUSH_SIM_EVENTS_H
#define CUSH_SIM_EVENTS_H

#include <pthread.h>
#include <stdatomic.h>

#include "sim/memory.h"

enum { WARP_LANES = 32, MAX_WARPS = 32, MAX_BLOCK_THREADS = WARP_LANES * MAX_WARPS };
enum { MAX_ACCESS_BYTES = 32 }; /* of one lane */
#define ALL_LANES 0xffffffffu

/* Visits the lanes of a mask, from the lowest. */
#define EACH_LANE(lane, mask)                                              \
  for (uint32_t lane##_left = (mask), lane;                                \
       lane##_left && (lane = (uint32_t)__builtin_ctz(lane##_left), true); \
       lane##_left &= lane##_left - 1)

static inline unsigned first_lane(uint32_t mask) { return (unsigned)__builtin_ctz(mask); }
static inline unsigned last_lane(uint32_t mask) { return 31 - (unsigned)__builtin_clz(mask); }

/* The user's lines are numbered from 1 within a kernel. 0 stands for library code. */
typedef uint16_t LineId;
enum { LINE_BITS = 14 };

/* A place is such a line and the inlined calls that led to it. Places are numbered likewise. */
typedef uint16_t PlaceId;
typedef enum { ROLE_OTHER, ROLE_COPY, ROLE_TILE, ROLE_COMPARE_AND_SWAP } PlaceRole;

typedef struct {
  LineId line;
  PlaceId caller; /* 0 if it is in its function's own text */
  PlaceRole role;
  bool is_of_cluster; /* the scope of its access */
} Place;

/* The place of a call that is under way. The kernel's own frame has no `up`. */
typedef struct Trail {
  PlaceId place;
  const struct Trail *up;
} Trail;

typedef struct RegionUse RegionUse;

/* Something that an access must stay inside. */
typedef struct {
  uint64_t address;   /* generic */
  RegionUse *use;     /* NULL unless in global or constant memory */
  size_t start_bytes; /* in the region, or in the block's shared memory */
  int index;          /* in the launch's list, or -1 */
  bool is_record;     /* its elements may have padding */
  bool is_read_only;  /* the kernel has no store that could reach its memory */
  uint8_t rank;       /* of the block whose shared memory it is in, if the kernel has peers */
  ArrayLabel label;
} SimArray;

/* A region as one run uses it. Other runs may be using it too. */
struct RegionUse {
  uint8_t *data, *written; /* the region's, which stay put until the run ends */
  size_t bytes;
  bool is_constant, is_heap;
  bool is_new;          /* the kernel allocated it */
  atomic_bool is_freed; /* by the kernel; the run keeps it until it ends */
  atomic_bool is_dirty; /* the kernel may have changed it */
  void *_Atomic backup; /* what undoes its writes */
  void *_Atomic shadow; /* the race checker's record of it */
  void *_Atomic notes;  /* for a watcher of the client's */
  SimArray whole;       /* for a pointer of which no more is known */
  SimRegion *region;    /* NULL for the kernel's parameters */
  RegionUse
      *of_root; /* in a child's run: that of the host's launch, which alone undoes and frees */
  RegionUse *next, *next_freed;
};

/* The most bytes that it can come to have. */
static inline size_t use_room(const RegionUse *use) {
  return use->is_heap ? memory_heap_room(use->bytes) : use->bytes;
}

/* Lanes of one warp, at a line. */
typedef struct {
  uint64_t block;
  uint32_t warp, mask;
  LineId line;
  PlaceId place;
  const Trail *trail; /* lasts only for the event, and may be NULL */
} Actor;

typedef enum { STRENGTH_PLAIN, STRENGTH_VOLATILE, STRENGTH_BLOCK, STRENGTH_DEVICE } Strength;

/* What is known about an access before it runs. */
typedef struct {
  AccessKind kind;
  PtxType type; /* of each part of the value; none for a copy */
  Strength strength;
  bool is_of_cluster; /* its strength is the device's, but reaches only so far */
  bool acquires, releases;
  bool is_relaxed;     /* says so: it acquires only at a later fence */
  bool is_signal;      /* a volatile read or an atomic whose value is tested, as a flag's is */
  bool is_ticket;      /* an atomic that tells its thread how many came before */
  bool takes_lock;     /* an atomic that is tried until it finds 0, and leaves something else */
  bool is_guess;       /* a plain read that counts as relaxed, since an atomic then settles it */
  bool is_put_off;     /* may go unused; for races, it is announced again where it is used */
  bool is_for_order;   /* moves nothing, and is announced only to watchers that ask */
  bool is_speculative; /* may go unused; it is announced again for the lanes that use it */
  bool is_echo;        /* that second announcement */
  bool is_piece;       /* part of a larger operation, so no request of its own */
  bool is_copy;        /* an asynchronous copy's */
  bool is_bulk;        /* it takes the other path to memory, as those in bulk and wgmma do */
  bool is_tile;        /* a wgmma's */
  bool is_run;         /* one lane's, of any number of bytes */
  bool is_unheard;     /* by any watcher */
  bool is_landing;     /* a cp.async's write, which was announced for order as it started */
  PtxType
      made_as; /* of a store or an atomic sum: the type of float that was computed for it, if any */
  uint8_t spare_bytes; /* at the end of a widened load, which may be out of bounds */
  uint32_t used_bytes; /* of each lane's, as a mask */
} Site;

typedef enum {
  PATTERN_SCATTERED,
  PATTERN_BUNCHED, /* scattered, but each eight lanes are within 32 bytes from their first */
  PATTERN_UNIFORM,
  PATTERN_CONTIGUOUS, /* the mask has no gap, and each lane follows the one before */
} Pattern;

/* An access that is in bounds, just before it happens. */
typedef struct {
  Actor actor;
  const Site *site;
  const SimArray *array;
  Pattern pattern;
  unsigned bytes, align_bytes; /* for each lane */
  uint8_t *data, *written;     /* the whole region or shared memory; `written` may be NULL */
  uint64_t origin;             /* the first lane's offset into those */
  const uint8_t *values;       /* of a write: `bytes` for each of the 32 lanes */
  const uint8_t *addends;      /* likewise, of an atomic whose site has `made_as` */
  const int32_t *steps;        /* from there to each lane's; 0 outside the mask */
  _Alignas(32) uint8_t room[WARP_LANES * sizeof(uint64_t)]; /* that they may be in */
} Access;

static inline bool access_is_scattered(const Access *access) {
  return access->pattern <= PATTERN_BUNCHED;
}

static inline uint64_t access_offset(const Access *access, unsigned lane) {
  return access->origin + (uint64_t)(int64_t)access->steps[lane];
}

/* What a lane writes. */
static inline const uint8_t *access_value(const Access *access, unsigned lane) {
  return access->values + (access->site->is_run ? 0 : (size_t)lane * access->bytes);
}

/* Where a kernel has peers, an address in shared memory has its block's rank above its offset. */
enum { RANK_SHIFT = 24 };
#define RANK_BITS ((uint64_t)UINT8_MAX << RANK_SHIFT)

/* A number for the lane's first byte that no other byte which its block can reach has. */
static inline uint64_t access_place(const Access *access, unsigned lane) {
  const SimArray *array = access->array;
  return (array->use ? array->use->whole.address
                     : SLOT_ADDRESS(SLOT_SHARED) + ((uint64_t)array->rank << RANK_SHIFT)) +
         access_offset(access, lane);
}

/* A watcher's states for the blocks of one cluster, which last until all of them have ended. */
typedef struct {
  unsigned count, rank; /* the second is that of the block that is given this */
  void *states[MAX_CLUSTER_BLOCKS];
} Peers;

/* The rank of the block whose memory is accessed; for global memory, the accessor's. */
static inline unsigned peers_owner(const Peers *peers, const Access *access) {
  return access->array->use ? peers->rank : access->array->rank;
}

/* This block's rank as the block of that rank sees it: -1 if that is the same one. */
static inline int peers_stranger(const Peers *peers, unsigned rank) {
  return rank == peers->rank ? -1 : (int)peers->rank;
}

/* One of the grids of a launch whose kernel launches others; or else what a kernel put in a stream. */
typedef struct Grid {
  GridLabel label;
  const struct Grid *parent, *after[2]; /* its siblings that a stream and an event put before it */
  ThreadId launcher;
  uint64_t number; /* higher than its earlier siblings' */
  unsigned depth;
  bool is_tail;
} Grid;

/* One lane's part of an atomic access, just after it happened. */
typedef struct {
  const Access *access;
  unsigned lane;
  const uint8_t *before, *after; /* `access->bytes` each */
} Update;

/* An instruction that some lanes are about to run. */
typedef struct Step {
  Actor actor;
  const struct Exec *exec; /* for sim/peek.h */
  int loop_depth;          /* how many of the user's loops are around it, in its callers too */
  bool starts_round;       /* of the innermost */
  bool is_loop_test;       /* it branches on the condition at the top of the innermost */
  bool is_library; /* it has no line of the user's, so the actor has that of the last call */
} Step;

typedef enum {
  SYNC_BLOCK,   /* every thread of the block has arrived */
  SYNC_WARP,    /* the actor's lanes have met */
  SYNC_SHUFFLE, /* they have traded values, which orders none of their accesses */
  SYNC_FENCE,
  SYNC_ARRIVE, /* the lanes arrive at a barrier that need not hold the whole block */
  SYNC_DEPART, /* the lanes have seen that barrier complete */
  SYNC_PROXY,  /* a fence between plain accesses and bulk copies */
  SYNC_LAUNCH, /* the lane has put a child in a stream */
} SyncKind;

typedef struct {
  SyncKind kind;
  Actor actor;
  PtxScope scope;          /* of a fence */
  bool acquires, releases; /* likewise */
  PtxSpace space;          /* of a proxy fence, if it names one */
  /* These name one completion of a barrier. Those of an mbarrier are told apart only by parity. */
  uint64_t barrier, round;
  bool is_of_cluster; /* that is the cluster's */
  bool is_relaxed;    /* an arrival there tells only of what came before a fence */
  unsigned rank;      /* of the block that an mbarrier is in, as its array has it */
  const Grid *child;
} Sync;

/* What becomes of an asynchronous copy, whose accesses are announced just before it starts; or of a group of
 * wgmmas, which starts before each one's. */
typedef enum {
  FLIGHT_STARTS,
  FLIGHT_HAS_READ, /* the lanes know that it is done with its source */
  FLIGHT_LANDS,    /* the lanes know that it is done */
  FLIGHT_SIGNALS,  /* it is done for those who see the barrier complete */
} FlightStage;

typedef struct {
  FlightStage stage;
  Actor actor;
  uint64_t number;  /* among its cluster's copies, or its block's groups */
  CopyWait wait;    /* as it starts, and always for a group */
  uint64_t barrier; /* as it signals */
} Flight;

/* Something wrong that the interpreter met and went past. */
typedef struct {
  Actor actor;
  Finding finding;        /* without its line, thread, count and offset */
  const int64_t *offsets; /* by lane, in the array; or NULL */
  bool is_refusal;        /* it changed the run: an access was skipped, or threads were stopped */
  /* Of an access that was skipped, all but where its lanes are; its array may be NULL. */
  const Access *refused;
} Mistake;

typedef enum {
  RUN_GOING,
  RUN_TIMED_OUT,
  RUN_INTERRUPTED,
  RUN_HUNG,
  RUN_HALTED,
  RUN_ABANDONED
} RunState;

/* A launch as watchers see it. */
typedef struct {
  const LaunchRequest *request;
  const SimOptions *options;
  const SourceLine *lines; /* by LineId */
  const Place *places;     /* by PlaceId */
  LineId kernel_line;
  const SimArray *arrays; /* the parameters by position, and then the variables */
  size_t line_count, array_count, param_count, shared_bytes;
  const _Atomic RunState *state;
  SimRegion *workspace;    /* through which cooperative groups synchronise a grid, or NULL */
  RegionUse *_Atomic uses; /* a list of all so far */
  size_t spare_bytes;      /* of host memory, for all watchers' shadows */
  bool is_parallel;
  bool has_copies, has_bulk_copies, has_wgmma, has_locks, has_cluster_scope; /* the kernel does */
  bool has_peers;      /* it reaches into other blocks, and its clusters have some */
  const Grid *grid;    /* NULL unless its kernel launches others, or was launched by one */
  void **family_notes; /* then, a place for one watcher's state that all those runs share */

  /* The only things here that a watcher may change: */
  atomic_bool wants_order;           /* the result depends on scheduling: run again on one core */
  atomic_bool is_starved;            /* `spare_bytes` ran out */
  _Alignas(64) pthread_mutex_t lock; /* guards the request's findings, and watchers' own state */
} WatchedLaunch;

enum { MAX_WATCHERS = 16 };

/* Any function may be NULL. A block's state is the launch's if there is no `start_block`. */
struct Watcher {
  void *(*start)(WatchedLaunch *launch);
  /* `is_complete` is false when the launch was stopped or will be repeated. */
  void (*finish)(void *state, bool is_complete);
  void *(*start_block)(void *state, uint64_t block);
  void (*finish_block)(void *block_state);
  /* Once all the blocks of a cluster of several have started. */
  void (*join)(void *block_state, const Peers *peers);
  /* With these, a state outlives its block, and serves the worker's later ones. */
  void (*restart_block)(void *block_state, uint64_t block);
  void (*free_block)(void *block_state);
  void (*access)(void *block_state, const Access *access);
  void (*sync)(void *block_state, const Sync *sync);
  void (*mistake)(void *block_state, const Mistake *mistake);
  void (*flight)(void *block_state, const Flight *flight);
  /* These slow the launch, and an update is announced only if some watcher takes steps. */
  void (*step)(void *block_state, const Step *step);
  void (*update)(void *block_state, const Update *update);
  /* A block of the heap is given out again. */
  void (*renew)(void *block_state, RegionUse *use);
  /* Whether the launch has anything for it to watch. If not, it is left out. */
  bool (*applies)(const WatchedLaunch *launch);
  bool may_want_order;
  bool takes_runs;       /* whole; others hear of one in pieces of up to 16 bytes */
  bool follows_children; /* it watches the grids that kernels launch too */
  bool follows_order;    /* it hears of the accesses that are only for that */
  bool skips_read_only;  /* it need not hear of arrays that the kernel cannot write */
};

#endif
