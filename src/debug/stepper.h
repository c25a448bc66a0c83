/* stepper.h: takes a rehearsal forward to where a thread stops, or to any earlier place by running it again. */
#ifndef CUSH_DEBUG_STEPPER_H
#define CUSH_DEBUG_STEPPER_H

#include "debug/rehearsal.h"

/* GO_START is for a thread that has not begun, and stops before its first line. */
typedef enum { GO_START, GO_STEP, GO_NEXT, GO_FINISH, GO_CONTINUE, GO_SEEK } Motion;

typedef enum {
  STOP_STEP,
  STOP_BREAK,
  STOP_WATCH,
  STOP_FINDING,
  STOP_INTERRUPT,
  STOP_END
} StopReason;

typedef struct {
  uint64_t address; /* generic */
  size_t bytes;
  uint64_t block; /* if it is in shared memory */
} Watch;

/* All that is needed to come back to a stop. */
typedef struct {
  uint64_t first_block, steps;
  uint64_t told_steps; /* what is found up to then stops nothing */
  ThreadId who;        /* is followed */
} Position;

typedef struct {
  uint64_t address;
  uint32_t bytes;
  uint8_t value[MAX_ACCESS_BYTES];
} Written;

enum { MAX_WRITES_KEPT = 8 };

typedef struct {
  Written writes[MAX_WRITES_KEPT]; /* the followed thread's first stores to global memory */
  size_t write_count;              /* of all of them */
  StopReason reason;
  size_t number; /* of the watch, or of the finding */
  LineId line;   /* of a watched write */
} Stop;

enum { MAX_LEVELS_KEPT = 256 };

/* Start with a zeroed one, whose rehearsal is then set. */
typedef struct {
  Rehearsal rehearsal;
  Position position;
  bool breaks[1 << LINE_BITS]; /* by line */
  VEC(Watch) watches;
  Findings told; /* the one that it last stopped at */

  /* The rest is its own. */
  const Watcher *watchers[MAX_WATCHERS];
  uint8_t **inlined; /* by function and instruction: how many bodies are around it */
  Map begun_blocks;
  bool is_over;
  Motion motion;
  uint64_t goal_steps;
  int start_level, level;        /* of the followed thread, counting inlined calls */
  LineId lines[MAX_LEVELS_KEPT]; /* its last at each */
  bool is_resuming, may_have_ended, has_stop;
  /* By level: it has passed a loop's test since it came to its line. */
  bool has_done_round[MAX_LEVELS_KEPT];
  size_t finding_count;
  Stop stop;
} Stepper;

void stepper_release(Stepper *stepper);

/* These fail only if the launch cannot run, or the host's memory ran out. */
bool stepper_seek(Stepper *stepper, Position position, Diag *diag);
/* A watch or a finding makes it follow the thread that caused that. */
bool stepper_go(Stepper *stepper, Motion motion, Stop *stop, Diag *diag);

/* THREAD_ELSEWHERE is never the answer. */
ThreadState stepper_find(const Stepper *stepper, ThreadId who, Peek *out);

#endif
