/* finding.h: what the checkers and the guard find. Findings are data; Lua makes the sentences. */
#ifndef CUSH_FINDING_H
#define CUSH_FINDING_H

#include "model/shape.h"
#include "model/sources.h"

/* The name that users see, and whether it is always a warning. */
#define FINDING_KINDS(X)                                 \
  X(FINDING_OUT_OF_BOUNDS, "out-of-bounds", false)       \
  X(FINDING_MISALIGNED, "misaligned", false)             \
  X(FINDING_UNINITIALIZED, "uninitialized", false)       \
  X(FINDING_RACE, "race", false)                         \
  X(FINDING_BARRIER, "barrier", false)                   \
  X(FINDING_ASSERT, "assert", false)                     \
  X(FINDING_TIMEOUT, "timeout", false)                   \
  X(FINDING_DIVISION_BY_ZERO, "division-by-zero", false) \
  X(FINDING_STACK_OVERFLOW, "stack-overflow", false)     \
  X(FINDING_ALIAS, "alias", false)                       \
  X(FINDING_INVALID, "invalid", false)                   \
  X(FINDING_NAN, "nan", true)                            \
  X(FINDING_OVERFLOW, "overflow", true)                  \
  X(FINDING_UNWRITTEN, "unwritten", true)                \
  X(FINDING_UNCOALESCED, "uncoalesced", true)            \
  X(FINDING_BANK_CONFLICT, "bank-conflict", true)        \
  X(FINDING_IDLE, "idle", true)                          \
  X(FINDING_PRINTF, "printf", true)

/* Which mistake of its kind a finding is. A kind's only or plainest cause has no name. */
#define FINDING_CAUSES(X)                                        \
  X(CAUSE_RANGE, FINDING_OUT_OF_BOUNDS, "range")                 \
  X(CAUSE_NULL, FINDING_OUT_OF_BOUNDS, "null")                   \
  X(CAUSE_FREED, FINDING_OUT_OF_BOUNDS, "freed")                 \
  X(CAUSE_WILD, FINDING_OUT_OF_BOUNDS, "wild")                   \
  X(CAUSE_CONSTANT, FINDING_OUT_OF_BOUNDS, "constant")           \
  X(CAUSE_SUBSCRIPT, FINDING_OUT_OF_BOUNDS, "subscript")         \
  X(CAUSE_CALL, FINDING_OUT_OF_BOUNDS, "call")                   \
  X(CAUSE_JUMP, FINDING_OUT_OF_BOUNDS, "jump")                   \
  X(CAUSE_FORMAT, FINDING_OUT_OF_BOUNDS, "format")               \
  X(CAUSE_FREE, FINDING_OUT_OF_BOUNDS, "free")                   \
  X(CAUSE_FULL_HEAP, FINDING_OUT_OF_BOUNDS, "heap")              \
  X(CAUSE_SHARED_OFFSET, FINDING_OUT_OF_BOUNDS, "shared-offset") \
  X(CAUSE_RETURNED, FINDING_OUT_OF_BOUNDS, "returned")           \
  X(CAUSE_ROW, FINDING_OUT_OF_BOUNDS, "row")                     \
  X(CAUSE_MEMBER, FINDING_OUT_OF_BOUNDS, "member")               \
  X(CAUSE_RANK, FINDING_OUT_OF_BOUNDS, "rank")                   \
  X(CAUSE_SURFACE, FINDING_OUT_OF_BOUNDS, "surface")             \
  X(CAUSE_MISALIGNED, FINDING_MISALIGNED, NULL)                  \
  X(CAUSE_UNSET_MEMORY, FINDING_UNINITIALIZED, NULL)             \
  X(CAUSE_UNSET_VARIABLE, FINDING_UNINITIALIZED, "variable")     \
  X(CAUSE_RACE, FINDING_RACE, NULL)                              \
  X(CAUSE_VOLATILE_RACE, FINDING_RACE, "volatile")               \
  X(CAUSE_STRONG_RACE, FINDING_RACE, "strong")                   \
  X(CAUSE_MIXED_RACE, FINDING_RACE, "mixed")                     \
  X(CAUSE_UNRELEASED, FINDING_RACE, "release")                   \
  X(CAUSE_UNACQUIRED, FINDING_RACE, "acquire")                   \
  X(CAUSE_LOOSE_LOCK, FINDING_RACE, "lock")                      \
  X(CAUSE_PROXY, FINDING_RACE, "proxy")                          \
  X(CAUSE_IN_FLIGHT, FINDING_RACE, "in-flight")                  \
  X(CAUSE_EARLY_SUM, FINDING_RACE, "accumulator")                \
  X(CAUSE_UNSTARTED, FINDING_RACE, "unstarted")                  \
  X(CAUSE_ENDED, FINDING_RACE, "ended")                          \
  X(CAUSE_KIN, FINDING_RACE, "child")                            \
  X(CAUSE_DIVERGENT, FINDING_BARRIER, "divergent")               \
  X(CAUSE_SKIPPED, FINDING_BARRIER, "skipped")                   \
  X(CAUSE_MASK, FINDING_BARRIER, "mask")                         \
  X(CAUSE_ABSENT, FINDING_BARRIER, "absent")                     \
  X(CAUSE_PARTIAL, FINDING_BARRIER, "partial")                   \
  X(CAUSE_PARTIAL_GROUP, FINDING_BARRIER, "warpgroup")           \
  X(CAUSE_DEADLOCK, FINDING_BARRIER, "deadlock")                 \
  X(CAUSE_ASSERT, FINDING_ASSERT, NULL)                          \
  X(CAUSE_TRAP, FINDING_ASSERT, "trap")                          \
  X(CAUSE_LOOP, FINDING_TIMEOUT, "loop")                         \
  X(CAUSE_HANG, FINDING_TIMEOUT, "hang")                         \
  X(CAUSE_GRID, FINDING_TIMEOUT, "grid")                         \
  X(CAUSE_INTERRUPT, FINDING_TIMEOUT, "interrupt")               \
  X(CAUSE_QUOTIENT, FINDING_DIVISION_BY_ZERO, "quotient")        \
  X(CAUSE_REMAINDER, FINDING_DIVISION_BY_ZERO, "remainder")      \
  X(CAUSE_STACK_OVERFLOW, FINDING_STACK_OVERFLOW, NULL)          \
  X(CAUSE_ALIAS, FINDING_ALIAS, NULL)                            \
  X(CAUSE_INVALID, FINDING_INVALID, NULL)                        \
  X(CAUSE_NAN, FINDING_NAN, NULL)                                \
  X(CAUSE_INFINITY, FINDING_OVERFLOW, "float")                   \
  X(CAUSE_WRAP, FINDING_OVERFLOW, "index")                       \
  X(CAUSE_UNWRITTEN, FINDING_UNWRITTEN, NULL)                    \
  X(CAUSE_UNCOALESCED, FINDING_UNCOALESCED, NULL)                \
  X(CAUSE_BANK_CONFLICT, FINDING_BANK_CONFLICT, NULL)            \
  X(CAUSE_IDLE, FINDING_IDLE, NULL)                              \
  X(CAUSE_CONVERSION, FINDING_PRINTF, "conversion")              \
  X(CAUSE_ARGUMENTS, FINDING_PRINTF, "arguments")

#define X(id, ...) id,
typedef enum { FINDING_KINDS(X) FINDING_KIND_COUNT } FindingKind;
typedef enum { FINDING_CAUSES(X) CAUSE_COUNT } FindingCause;
#undef X

extern const char *const finding_kind_names[FINDING_KIND_COUNT];
extern const char *const finding_cause_names[CAUSE_COUNT];

typedef enum { ACCESS_READ, ACCESS_WRITE, ACCESS_ATOMIC } AccessKind;

static inline const char *access_action(AccessKind kind) {
  return kind == ACCESS_READ ? "read" : kind == ACCESS_WRITE ? "write" : "atomic";
}

/* Below this, an address is a null pointer plus an index. */
#define NULL_RANGE ((uint64_t)1 << 32)

/* Where a local array starts. The compiler puts all of a function's in one variable, its depot. */
typedef struct {
  const char *variable; /* its symbol in the PTX; NULL when that is not known */
  uint32_t offset_bytes;
} LocalPlace;

/* An array as a finding names it. */
typedef struct {
  const char *name;         /* NULL when it has none */
  const char *element_type; /* NULL when only the size is known */
  size_t element_bytes;     /* 0 when that is not known either */
  size_t bytes;
  PtxSpace space;
  bool is_dynamic; /* shared memory that the launch sized */
  LocalPlace local;
  uint64_t region; /* the address of the allocation that it is in; 0 if none, or not known */
} ArrayLabel;

/* Threads and blocks are numbered with x fastest. */
typedef struct {
  uint64_t block;
  uint32_t thread;
} ThreadId;

enum { MAX_CALLS = 6, MAX_SHOWN_OPERANDS = 3 };

/* One of the grids of a launch whose kernel launches others. */
typedef struct {
  const char *name;
  LaunchShape shape;
  SourceLine launched_at; /* no line for the host's */
} GridLabel;

/* One side of a mistake. */
typedef struct {
  SourceLine at;
  SourceLine calls[MAX_CALLS]; /* the user's that led there, innermost first; then zeros */
  bool has_action, has_thread;
  AccessKind action;
  ThreadId who;
  const GridLabel *grid; /* NULL for the launch's own */
} Party;

/* How far apart two threads are. */
typedef enum { APART_IN_WARP, APART_IN_BLOCK, APART_IN_GRID } Apart;

/* What ends a copy, or a wgmma. */
typedef enum { WAIT_GROUP, WAIT_MBARRIER, WAIT_BULK_GROUP, WAIT_WARPGROUP } CopyWait;

typedef struct {
  FindingCause cause;
  bool is_warning, is_waived;
  bool by_guard;
  Party first, second;
  bool has_array, has_offset;
  ArrayLabel array;
  int64_t offset_bytes; /* of the first party's access, from the start of the array */
  int64_t least_offset_bytes, greatest_offset_bytes; /* over all threads */
  unsigned access_bytes;
  uint64_t count; /* of threads */
  /* ASSERT: the condition. CONVERSION: such as "%zu". ROW, MEMBER: what was indexed. ALIAS: the other
   * parameter. NAN, INFINITY, WRAP: the operation. SURFACE: the axis. INVALID: what the thread did.
   * Else NULL. */
  const char *text;
  /* UNRELEASED: the write that signalled. LOOSE_LOCK: where the lock was taken. NAN, INFINITY, WRAP:
   * where the value was used. */
  SourceLine via;
  /* The cause says which of these holds, if any. */
  union {
    unsigned align_bytes; /* RANGE to CONSTANT, MISALIGNED: what the access needs, or 0 */
    uint32_t mask;        /* MASK, DEADLOCK: the lanes that a collective names; 0 at a barrier */
    unsigned source_lane; /* ABSENT: that a shuffle read */
    struct {
      SourceLine first, second;
    } callers; /* DIVERGENT, if the parties wait on one line: from where each came to it */
    struct {
      int depth;    /* in calls */
      size_t bytes; /* 0 when not known */
    } stack;        /* STACK_OVERFLOW */
    struct {
      uint64_t done, total;
    } blocks; /* GRID; INTERRUPT, if it names no thread */
    struct {
      uint64_t written, total;
    } elements; /* UNWRITTEN */
    struct {
      double paid, least;
    } cost; /* UNCOALESCED, BANK_CONFLICT: sectors or passes for each request */
    struct {
      uint64_t busy, total;
    } threads; /* IDLE */
    struct {
      Apart apart;          /* the furthest of all pairs */
      bool has_two_writers; /* some pair does */
      bool has_copy;        /* a party is one */
      CopyWait wait;        /* of that, if it is in flight */
      bool has_tile;        /* a party is a wgmma */
      bool is_of_parent;    /* KIN: the second party's grid launched the first's, or its forebear */
    } race;                 /* any of that kind */
    struct {
      int64_t index, length;
    } row; /* ROW, MEMBER, SURFACE; RANK, with the cluster's size */
    struct {
      double operands[MAX_SHOWN_OPERANDS], result;
      int count;
      PtxType type;
    } number;        /* NAN, INFINITY, WRAP */
    int64_t awaited; /* HANG, if it has an array: what the thread keeps finding there */
  };
} Finding;

FindingKind finding_kind(const Finding *finding);

/* A zeroed list is empty. It owns a copy of every string in it. */
typedef struct {
  VEC(Finding) list;
  Arena arena;
  const Sources *sources; /* for their waivers; borrowed, and may be NULL */
} Findings;

/* Adds `finding`, or merges it into one of the same kind, line and array: counts add up, and the
 * lowest thread is kept. With no line, the cause and the action must be the same too. One that is
 * waived is kept apart. Returns the entry's position. */
size_t findings_add(Findings *findings, const Finding *finding);

/* Drops those that only repeat another in vaguer words. */
void findings_prune(Findings *findings);

/* Adds what a run of the unoptimised build found beyond them. */
void findings_add_unoptimised(Findings *findings, const Findings *more);

/* Errors first, then by line. */
void findings_sort(Findings *findings);
/* One that is waived does not count. */
bool findings_have_error(const Findings *findings);
/* Whether threads were stopped, by a timeout or a full stack. */
bool findings_were_cut_short(const Findings *findings);
/* Leaves the list empty, with its sources. */
void findings_free(Findings *findings);

static inline bool thread_precedes(ThreadId a, ThreadId b) {
  return a.block != b.block ? a.block < b.block : a.thread < b.thread;
}

#endif
