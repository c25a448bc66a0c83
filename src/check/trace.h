/* trace.h: records what one thread does: its lines, its loops, its assignments, its accesses and its mistakes.
 *
 * Once a trace is long, each loop keeps only its first and last rounds, and the first in which the
 * thread made a mistake. */
#ifndef CUSH_TRACE_H
#define CUSH_TRACE_H

#include "check/inspection.h"

typedef enum {
  TRACE_LINE,
  TRACE_ROUND,      /* starts a round of the innermost loop; round 1 starts the loop */
  TRACE_LEAVE,      /* ends that loop */
  TRACE_TESTED_OUT, /* ends it too: its last round was only the test at its top, which failed */
  TRACE_ASSIGNMENT, /* to a register that holds a variable, or to the stack */
  TRACE_ACCESS,
  TRACE_MISTAKE,
} TraceKind;

typedef struct {
  TraceKind kind;
  LineId line;
  uint64_t round;

  const char *mistake, *cause; /* as in a finding; an access has them if it was refused */

  struct {
    int function, at, id; /* the last is a register's, or a local variable's of the PTX */
    bool is_register;
  } holder;

  AccessKind action;
  PtxType type;
  int array; /* or -1 */
  int rank;  /* of the block that has it, if that is another; else -1 */
  int64_t offset_bytes;
  uint32_t bytes, used_bytes; /* the second is a mask */
  bool has_value, is_unset;
  bool is_run;                                               /* of more bytes than a value has */
  uint8_t value[MAX_ACCESS_BYTES], before[MAX_ACCESS_BYTES]; /* the second is an atomic's */
} TraceEvent;

/* A loop that the thread is in. */
typedef struct {
  uint64_t round;
  size_t previous, current; /* where those rounds start among the events */
  uint64_t wrong_round;     /* the first with a mistake, or 0 */
} TraceLoop;

typedef struct {
  Inspection base;
  ThreadId who;
  VEC(TraceEvent) events;
  bool is_cut; /* even folded, the events were too many, and the later ones are missing */
  VEC(TraceLoop) loops;
  bool is_at_test; /* the last step was the innermost loop's test */
  LineId line;
  const PtxInstr *last; /* if its results are still to be looked at */
  int last_at;
} Trace;

Inspection *trace_new(ThreadId who);

#endif
