/* code.h: a kernel lowered for the interpreter.
 *
 * Every operand becomes a slot: 32 lanes' values at a fixed place in a bank of memory. Registers
 * are in the frame's bank, and constants and special registers in the others, so a handler reads
 * them all alike. Blocks are laid out so that the lanes furthest behind should always run first. */
#ifndef CUSH_SIM_CODE_H
#define CUSH_SIM_CODE_H

#include "sim/events.h"
#include "sim/sim.h"

enum { BANK_FRAME, BANK_LAUNCH, BANK_WARP, BANK_BLOCK, BANK_COUNT };

/* A slot takes one unit, or two when it has 64 bits. A predicate is one word, a bit for each lane.
 * Values are kept zero-extended. */
enum { UNIT_BYTES = WARP_LANES * sizeof(uint32_t) };

typedef struct {
  uint32_t offset_bytes;
  uint8_t bank, bits; /* no bits: there is no such operand */
  bool negated;
} Slot;

/* Each shared array has 2^SHARED_SHIFT addresses, in the middle of which it starts. */
enum {
  SHARED_SHIFT = 22,
  MAX_SHARED_ARRAYS = (1 << (32 - SHARED_SHIFT)) - 2,
  RESERVED_SHARED_BYTES = 1024
};

/* A tag says, at run time, which array a pointer came from. 0 is none. */
enum { TAG_SHIFT = 62, TAG_LOCAL_SHIFT = 24 };
#define TAG_ARRAY ((uint64_t)1 << TAG_SHIFT)  /* + its index in the launch */
#define TAG_LOCAL ((uint64_t)2 << TAG_SHIFT)  /* + its start << TAG_LOCAL_SHIFT, + its size */
#define TAG_REGION ((uint64_t)3 << TAG_SHIFT) /* + its address */

typedef struct {
  Slot base, tag;
  int64_t offset_bytes;
  bool is_shared; /* the value is relative to the shared window; every other address is generic */
} Address;

typedef struct Exec Exec;
typedef struct Op Op;

typedef void Handler(Exec *x, const Op *op, uint32_t mask);
/* One lane of a pure instruction. */
typedef void Eval(const Op *op, const uint64_t *in, uint64_t *out);
/* All 32 lanes of a common one. */
typedef void LaneKernel(void *out, const void *a, const void *b, const void *c);

/* Lists of operands are padded to these lengths, with zeros and with a scratch slot. */
enum { PADDED_INS = 6, PADDED_OUTS = 2, MAX_PURE_OPERANDS = 8 };

struct Op {
  Handler *run;
  LaneKernel *kernel;
  Slot predicate;
  Slot *in, *out; /* lists and vectors are flattened; addresses are left out */
  uint16_t in_count, out_count;
  LineId line, outer_line; /* the innermost and the outermost of an inlining chain */
  const Op *target;        /* of a branch */

  Eval *eval;
  const PtxInstr *instr;
  Address *addresses;
  Site site;
  const Op **targets; /* of a brx */
  const struct SimFunction
      *callee;              /* NULL for a call through a pointer, which is the last of `in` */
  uint64_t constant, scale; /* what the handler says */
  int mark;     /* of a barrier: the mark that only a thread that skipped it passes early, or -1 */
  bool is_step; /* the first op of an instruction */
  bool starts_round;  /* the first of one of the user's loops */
  bool is_loop_test;  /* the branch on the condition at the top of one */
  uint8_t loop_depth; /* of those, in its function */
};

typedef struct SimFunction {
  int id;
  Op *ops; /* NULL for a function that the kernel cannot reach */
  size_t frame_bytes, local_bytes;
  Slot *params, *results; /* each word, followed by its tag */
  int param_count, result_count;
} SimFunction;

/* A slot of the launch's bank that holds part of a parameter. */
typedef struct {
  Slot slot;
  size_t offset_bytes;
  PtxType type;
} ParamSlot;

/* A variable in a function's local memory. */
typedef struct {
  const SimFunction *function;
  const PtxVariable *variable;
  size_t start_bytes; /* in the frame */
} SimLocal;

typedef struct {
  const PtxFunction *source;
  SimFunction *functions; /* by number in the module */
  size_t function_count;
  const SimFunction *entry;
  VEC(SourceLine) lines;
  LineId kernel_line;
  Text constants; /* the launch's bank, without the parameters */
  VEC(ParamSlot) param_slots;
  VEC(SimLocal) locals;
  VEC(SimArray) arrays; /* blank ones for the parameters, then the variables */
  VEC(bool) is_stored;  /* by array */
  int first_shared, shared_count, dynamic_shared, param_block; /* arrays; the last two may be -1 */
  size_t static_shared_bytes;
  uint64_t specials;    /* a bit for each that is read */
  bool stores_anywhere; /* through a pointer whose array is not known */
  bool needs_one_core;  /* it orders memory between blocks, or allocates */
  bool syncs_grid;
  Arena arena;
} SimKernel;

struct SimModule {
  SimMemory *memory;
  const PtxModule *ptx;
  SimBuild build;
  SimRegion **variables; /* by number; NULL until needed */
  bool *is_borrowed;
  SimKernel **kernels; /* by function; likewise */
};

/* lower.c. Returns a kernel that the caller owns, or NULL. */
SimKernel *lower_kernel(SimModule *module, int function, const LaunchRequest *request,
                        const SimOptions *options, Diag *diag);
void lower_free(SimKernel *kernel);

/* module.c: where a function or variable is. */
static inline uint64_t function_address(int id) {
  return SLOT_ADDRESS(SLOT_CODE) + 16 * (uint64_t)(id + 1);
}

/* support.c: returns why the simulator cannot run the instruction, or NULL. */
const char *support_refusal(const PtxModule *module, const PtxInstr *instr);

/* lanes.c, which is compiled once for each instruction set. */
typedef struct {
  const char *names; /* the instructions that it serves, each followed by a space */
  const char *sizes; /* of the result and each operand: p predicate, 4 or 8 bytes */
  LaneKernel *kernel;
} LaneEntry;

typedef struct {
  const LaneEntry *entries; /* ends with a NULL kernel */
  void (*blend32)(void *to, const void *from, uint32_t mask);
  void (*blend64)(void *to, const void *from, uint32_t mask);
  /* Sets offsets[lane] = bases[lane] + shift, and returns the lanes for which that is above
   * `last`, or for which it plus `phase` is no multiple of `align`. Then adds `start` to each. */
  uint32_t (*locate)(uint64_t *offsets, const uint64_t *bases, uint64_t shift, uint64_t last,
                     uint64_t phase, uint64_t align, uint64_t start);
  /* The lanes whose value is not first + lane x step. */
  uint32_t (*off_line)(const uint64_t *values, uint64_t first, uint64_t step);
  /* These add `shift` to each lane: the first in 64 bits, and the second in 32, within `window`. */
  void (*offset)(uint64_t *to, const uint64_t *from, uint64_t shift);
  void (*widen)(uint64_t *to, const void *from, unsigned bits, uint32_t shift, uint64_t window);
} LaneSet;

extern const LaneSet lanes_portable, lanes_avx2;
/* module.c: the best that this processor runs. */
const LaneSet *lanes_best(void);

#endif
