/* rehearsal.h: a launch on copies of its memory, unoptimised, that can be run any number of times and goes the same
 * way each time. */
#ifndef CUSH_DEBUG_REHEARSAL_H
#define CUSH_DEBUG_REHEARSAL_H

#include "launch/launch.h"
#include "sim/peek.h"

typedef struct {
  Kernel *kernel; /* whose program must outlast it */
  const PtxModule *ptx;
  const DebugInfo *info; /* empty if there is none */
  int function;
  SimMemory *memory;
  SimModule *module;
  LaunchRequest request;
  bool is_strict;
  Findings findings; /* of the last run */
  uint64_t first_block;
  SimRun *run; /* NULL unless one is under way */
  Arena arena;
} Rehearsal;

/* Fills in a zeroed rehearsal, which the caller releases even if that fails. */
bool rehearsal_set(Rehearsal *rehearsal, const Launch *launch, const Arguments *arguments,
                   Diag *diag);
void rehearsal_release(Rehearsal *rehearsal);

/* Whether a body holds none of the user's lines, as an inlined function of the toolkit's does. */
bool rehearsal_is_library(const Rehearsal *rehearsal, const SourceBody *body);

/* Takes back any earlier run, and starts one on one core, from `first_block`. It borrows the options' watchers. */
bool rehearsal_start(Rehearsal *rehearsal, SimOptions options, Diag *diag);
/* Ends the run, and puts the memory back. Fails if the host's memory ran out. */
bool rehearsal_end(Rehearsal *rehearsal, Diag *diag);

#endif
