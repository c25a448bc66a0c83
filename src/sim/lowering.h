/* lowering.h: the state that the two halves of lowering share: operands.c gives each operand a
 * slot, and lower.c turns instructions into ops. */
#ifndef CUSH_SIM_LOWERING_H
#define CUSH_SIM_LOWERING_H

#include "ptx/origins.h"
#include "sim/intent.h"
#include "sim/state.h"

typedef VEC(Slot) Slots;

typedef struct {
  SimModule *module;
  const PtxModule *ptx;
  const LaunchRequest *request;
  const SimOptions *options;
  SimKernel *kernel;
  Diag *diag;
  int *array_of; /* by variable, or -1 */
  Map constants;

  /* For the function at hand: */
  const PtxFunction *source;
  SimFunction *function;
  PtxOrigins *origins;
  Intents intents;
  Slot *registers, *tags; /* by register; no bits until first needed */
  Slot scratch;
  Map frame_constants; /* -> `prologue` */
  Map local_offsets;   /* by variable */
  VEC(Op) prologue, ops;
} Lowering;

/* Builds the kernel's list of arrays. */
bool operands_list_arrays(Lowering *l, const PtxReach *reach);

Slot operands_new_slot(Lowering *l, unsigned bits);
Slot operands_constant(Lowering *l, uint64_t value, unsigned bits);
/* Part of a kernel's parameter, extended from `type` to `bits`. */
Slot operands_param(Lowering *l, size_t offset_bytes, PtxType type, unsigned bits);
Slot operands_register(Lowering *l, int id);
Slot operands_register_tag(Lowering *l, int id);
Slot operands_tag(Lowering *l, PtxOrigin origin);
/* A literal takes the given type. */
Slot operands_slot(Lowering *l, const PtxOperand *operand, PtxType type);
/* Appends the slots of an operand or of a list's items. A 128-bit register gives two. */
void operands_flatten(Lowering *l, const PtxOperand *operand, PtxType type, Slots *out);
Address operands_address(Lowering *l, const PtxOperand *operand, PtxSpace space);
/* Appends each word of some of a call's parameters, followed by its tag. */
void operands_words(Lowering *l, int id, Slots *out);

/* An op with its lists copied and padded. */
Op operands_make_op(Lowering *l, Handler *run, const Slot *out, size_t out_count, const Slot *in,
                    size_t in_count);

#endif
