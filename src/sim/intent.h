/* intent.h: reads off a function's PTX what its author meant, so that checkers raise no false
 * alarm at an idiom or at the optimiser's work. */
#ifndef CUSH_SIM_INTENT_H
#define CUSH_SIM_INTENT_H

#include "ptx/dataflow.h"
#include "ptx/flow.h"
#include "sim/events.h"

typedef struct {
  Site site;
  /* For a speculative load: the selp that alone uses its value, and on which side. */
  int selp;
  bool is_wanted_when_false;
  int last_wanted; /* of the loads that are put off until this instruction, or -1 */
  /* For a barrier or a collective: the instruction that only a thread that went around it reaches
   * while others wait there, or -1. */
  int skipped_at;
} Intent;

typedef struct {
  int load;     /* an instruction */
  int previous; /* in the same list, or -1 */
} Wanted;

typedef struct {
  Intent *intents; /* by instruction */
  VEC(Wanted) wanted;
  PtxDataflow data;
  const PtxFlow *flow;
} Intents;

/* The result borrows `flow`. */
Intents intent_read(const PtxModule *module, const PtxFunction *function, const PtxFlow *flow,
                    const SimBuild *build);
void intent_free(Intents *intents);

static inline const PtxInstr *intent_instr(const Intents *intents, int at) {
  return &intents->data.function->instrs.items[at];
}

/* idioms.c: marks the flags, tickets, locks and first guesses that the instruction shows. */
void idioms_read(Intents *intents, int at, const SimBuild *build);

#endif
