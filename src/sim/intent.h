/* intent.h: reads off a function's PTX what its author meant, so that checkers raise no false
 * alarm at an idiom or at the optimiser's work. */
#ifndef CUSH_SIM_INTENT_H
#define CUSH_SIM_INTENT_H

#include "ptx/flow.h"
#include "sim/events.h"

typedef struct {
  Site site;
  /* For a speculative load: the selp that alone uses its value, and on which side. */
  int selp;
  bool is_wanted_when_false;
  /* For a barrier or a collective: the instruction that only a thread that went around it reaches
   * while others wait there, or -1. */
  int skipped_at;
} Intent;

typedef struct {
  Intent *intents;  /* by instruction */
  int *definitions; /* by register: how many instructions write it */
  int *uses;        /* and how many read it */
  int *definers;    /* and the last that writes it */
} Intents;

Intents intent_read(const PtxModule *module, const PtxFunction *function, const PtxFlow *flow,
                    bool is_unoptimised);
void intent_free(Intents *intents);

#endif
