/* lowering.h: the state that the parts of lowering share: operands.c gives each operand a slot,
 * emit.c turns an instruction into ops, lower.c does so for whole functions, hoist.c spares them
 * work, and reuse.c packs their frames. */
#ifndef CUSH_SIM_LOWERING_H
#define CUSH_SIM_LOWERING_H

#include "ptx/origins.h"
#include "sim/intent.h"
#include "sim/state.h"

typedef VEC(Slot) Slots;
typedef VEC(Op) Ops;

typedef struct {
  SimModule *module;
  const PtxModule *ptx;
  SimKernel *kernel;
  Diag *diag;
  int *array_of; /* by variable, or -1 */
  Literals literals;
  Map line_ids, place_ids;
  Map hoisted_shapes; /* by the slot that they describe -> their offset */
  Map matrix_numbers; /* by an instruction's name -> `matrices` */
  VEC(const MatrixForm *) matrices;

  /* For the function at hand: */
  const PtxFunction *source;
  SimFunction *function;
  const PtxFlow *flow;
  PtxOrigins *origins;
  Intents intents;
  Slot *registers, *tags; /* by register; no bits until first needed */
  Slot *shapes;           /* by register; no bits unless it is worth one */
  int *tickets;           /* by register: the number of its ticket, or 0; NULL if there are none */
  Slot scratch, carry;
  Map frame_constants; /* -> `prologue` */
  Map local_offsets;   /* by variable */
  Ops prologue, ops;
} Lowering;

/* Builds the kernel's list of arrays. */
bool operands_list_arrays(Lowering *l, const PtxReach *reach);

Slot operands_new_slot(Lowering *l, unsigned bits);
/* In the bank of the launch, the block or the warp. */
Slot operands_bank_slot(Lowering *l, int bank, unsigned bits);
/* Whether the operand is a register that only this instruction writes, and that has no slot yet: it
 * may then be given one in any bank. */
bool operands_is_free(const Lowering *l, const PtxInstr *instr, const PtxOperand *operand);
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

/* emit.c. These append to the function's ops. */
/* An instruction, with no lines or predicate yet. */
void emit_instruction(Lowering *l, const PtxInstr *instr, const Site *site);
/* What keeps the tags of the registers that it writes. */
void emit_rules(Lowering *l, const PtxInstr *instr);
/* Fills in a recipe, and makes room for its stages. */
void emit_plan(Lowering *l, Recipe *recipe);

/* hoist.c */
/* Takes over an instruction that computes, if its result is the same for many warps. */
bool hoist_instruction(Lowering *l, const PtxInstr *instr, const Slot *in, size_t in_count);
/* Fills in `shapes`. */
void hoist_choose_shapes(Lowering *l);
/* Appends what keeps them true after an instruction. */
void hoist_update_shapes(Lowering *l, const PtxInstr *instr);
/* Gives the address of a load, a store or an atomic a shape or an index, if it can. */
void hoist_address(Lowering *l, const PtxInstr *instr, Address *address);

/* accumulators.c */
/* Fills in `tickets`, which the caller frees. */
void accumulators_find(Lowering *l);
/* Appends what comes before an instruction. */
void accumulators_emit(Lowering *l, const PtxInstr *instr);
/* For a wgmma's op. */
const int *accumulators_list(Lowering *l, const PtxInstr *product);

/* stamps.c. These do nothing in a build that names no registers. */
void stamps_begin(Lowering *l);
/* Appends what comes after an instruction. */
void stamps_emit(Lowering *l, const PtxInstr *instr);

/* purposes.c. These take the number of an instruction. */
bool purposes_heeds_clock(const Lowering *l, int at);
NumberRole purposes_number_role(const Lowering *l, int at);
/* Fills in what the function has as one of the maths library, if it is. */
void purposes_read_maths(Lowering *l);

/* reuse.c: drops what computes a value that nothing reads, moves the function's slots, and sets the size of its frame. `starts_block` is by op. */
void reuse_slots(Lowering *l, const bool *starts_block);

#endif
