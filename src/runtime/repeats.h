/* repeats.h: proves that running a launch again would change nothing.
 *
 * That holds if nothing that it touched has changed since it last ran, and that run either read nothing
 * that it wrote, or left every byte as it found it. */
#ifndef CUSH_RUNTIME_REPEATS_H
#define CUSH_RUNTIME_REPEATS_H

#include "runtime/reach.h"

struct Repeat {
  Launch *launch;
  uint64_t number; /* from 1; no other record has it */
  Reach reach;     /* of its last run */
  VEC(int) findings;
  bool is_settled;
  uint64_t others_version;
  unsigned streak;       /* of runs between which nothing else changed its memory */
  VEC(uint8_t *) before; /* by touch: a copy of what it is about to write to, or NULL */
};

/* The record of the launches that are like this one. */
Repeat *repeats_find(const Launch *launch);
bool repeats_may_skip(const Repeat *repeat, bool follows_device);
/* Call these around a run. The second takes over `reach`, and returns whether memory may have changed. */
void repeats_before(Repeat *repeat);
bool repeats_after(Repeat *repeat, Reach *reach);
/* Call once the allocations' versions are up to date. */
void repeats_stamp(Repeat *repeat);

#endif
