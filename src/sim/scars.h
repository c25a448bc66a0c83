/* scars.h: notes on the values in a frame's registers and in the threads' stacks, which say where a NaN,
 * an infinity or a wrapped integer arose. numbers.c decides what gets one. */
#ifndef CUSH_SIM_SCARS_H
#define CUSH_SIM_SCARS_H

#include "sim/state.h"

typedef enum {
  SCAR_NAN,
  SCAR_FROM_NAN, /* it is none itself, but a NaN decided it */
  SCAR_INFINITY, /* or anything computed from one */
  SCAR_WRAPPED,  /* it is wrong if it is taken for more than 32 bits */
  SCAR_WIDENED,  /* and it has been */
} ScarKind;

typedef struct {
  ScarKind kind;
  bool is_product; /* of a wrapped one: a multiplication did it, and looked like no hash */
  __int128
      exact[2]; /* and its value if nothing had wrapped, with signed operands and with unsigned */
  /* Where it arose: */
  uint32_t thread;
  PlaceId place;
  const char *operation;
  __typeof__(((Finding *)0)->number) number;
} Scar;

uint32_t scars_lanes(const Frame *frame, Slot slot);
/* NULL for a lane that has none. */
const Scar *scars_get(const Frame *frame, Slot slot, unsigned lane);
void scars_set(Frame *frame, Slot slot, unsigned lane, const Scar *scar);
void scars_clear(Frame *frame, Slot slot, uint32_t mask);

/* A scar in a stack lasts until that address is stored to again, or found with another value. */
void scars_store(Warp *warp, unsigned lane, uint64_t address, uint64_t value, const Scar *scar);
const Scar *scars_load(const Warp *warp, unsigned lane, uint64_t address, uint64_t value);

#endif
