/* why.h: who last wrote an element, and which elements its value came from.
 *
 * Values are followed back through registers, calls, shuffles and all memory. What only chose an address or a
 * branch does not count. */
#ifndef CUSH_DEBUG_WHY_H
#define CUSH_DEBUG_WHY_H

#include "debug/rehearsal.h"

/* A value that a thread read. */
typedef struct {
  uint64_t address; /* generic */
  ThreadId who;
  LineId line;
  PtxType type;
  uint32_t bytes;
  uint8_t value[16];
  bool has_value, is_unset;
  bool was_passed_on; /* the launch had put it there, and what that came from is listed too */
} Ingredient;

typedef struct {
  uint64_t address; /* the caller sets these three */
  size_t bytes;
  ArrayArgument array;

  uint64_t writes;
  ThreadId who; /* of the last */
  LineId line;
  bool is_atomic, has_several_writers;
  uint8_t value[16]; /* at the end */
  bool is_set;       /* then */
  uint64_t nearest;  /* with no writes: the address of the nearest byte that was written, or 0 */
  VEC(Ingredient) reads; /* latest first */
  bool is_of_one_block;  /* other blocks' writes were not followed */
  bool is_cut;           /* there was no room to follow it */
  LineId lost_line;      /* at which a value came from an instruction that is not followed; or 0 */
  VEC(SourceLine) lines; /* by LineId */
  VEC(SimArray) arrays;  /* the launch's */
} Why;

bool why_find(Why *why, Rehearsal *rehearsal, Diag *diag);
void why_release(Why *why);

#endif
