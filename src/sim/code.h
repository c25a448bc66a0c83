/* code.h: a kernel lowered for the interpreter.
 *
 * All that an instruction's name says is settled here, once. Blocks are laid out so that the lanes
 * furthest behind should always run first. Nothing changes once lowered, so runs share it. */
#ifndef CUSH_SIM_CODE_H
#define CUSH_SIM_CODE_H

#include "sim/lanes.h"

/* Each shared array has 2^SHARED_SHIFT addresses, in the middle of which it starts. But a kernel that takes
 * addresses apart, for a wgmma or a cluster, is flat: it has those of a GPU. */
enum {
  SHARED_SHIFT = 22,
  MAX_SHARED_ARRAYS = (1 << (32 - SHARED_SHIFT)) - 2,
  RESERVED_SHARED_BYTES = 1024
};

/* A local address holds the serial number of its frame, above its place in the stack. */
enum { SERIAL_SHIFT = 21, MAX_SERIAL = (1 << (SLOT_SHIFT - SERIAL_SHIFT - 1)) - 1 };

/* A tag says, at run time, which array a pointer came from. 0 is none. */
enum { TAG_SHIFT = 62, TAG_LOCAL_SHIFT = 24 };
#define TAG_ARRAY ((uint64_t)1 << TAG_SHIFT)  /* + its index in the launch */
#define TAG_LOCAL ((uint64_t)2 << TAG_SHIFT)  /* + its start << TAG_LOCAL_SHIFT, + its size */
#define TAG_REGION ((uint64_t)3 << TAG_SHIFT) /* + its address */

struct Address {
  Slot base, tag;
  int64_t offset_bytes;
  int array;      /* its index in the launch, when the tag is always that; else -1 */
  bool is_shared; /* the value is relative to the shared window; every other address is generic */
  bool is_own;    /* its instruction cannot reach another block's shared memory */

  Slot shape; /* if there is one, it describes `base` */
  /* If there is an index, `base` is the same for all lanes, and each adds its index times `scale`. */
  Slot index;
  uint32_t scale;
  bool is_index_signed;
  int64_t least_scaled_index; /* these follow from the last two */
  uint64_t scaled_index_span;
};

typedef struct MatrixForm MatrixForm;

/* What an op means to numbers.c. */
typedef enum {
  NUMBER_PLAIN,
  NUMBER_FLOAT, /* it may make a NaN or an infinity */
  NUMBER_INDEX, /* it may wrap, and that cannot be meant */
  NUMBER_GUARD, /* a test for NaN, or a branch that only picks another float for one */
} NumberRole;

/* Lists of operands are padded to these lengths, with zeros and with a scratch slot. */
enum { PADDED_INS = 6, PADDED_OUTS = 2 };

/* An instruction that computes is an op for each stage of its recipe, and the first of them speaks
 * for all. Any other is one op with a handler. */
struct Op {
  /* From here to the next op that needs a handler or starts a block, as one chain: for a path that
   * has all of its frame's lanes, and for one that does not. NULL if this op needs a handler. */
  const Stage *chains[2];
  uint8_t chain_length, length; /* in ops: of that, and of this instruction */
  bool is_step;                 /* the first op of an instruction */
  bool keeps_idle_lanes;        /* they may have values in the slot of the stage's result */
  Slot predicate;
  Handler *run;
  const Op *target; /* of a branch */
  Slot *in, *out;   /* lists and vectors are flattened; addresses are left out */
  Address *addresses;
  uint16_t in_count, out_count;
  uint8_t address_count;
  uint8_t bytes, part_bytes; /* that each lane of a load, store or atomic moves */
  LineId line, outer_line;   /* the innermost and the outermost of an inlining chain */

  PlaceId place;
  int at; /* its instruction's number */

  Site site;
  Stage stage;
  const PtxInstr *instr;
  union {
    const Op **targets;               /* of a brx */
    const struct SimFunction *callee; /* NULL through a pointer, which is the last of `in` */
    const MatrixForm *matrix;
    const Subscript *subscript;
    const int *tickets; /* of a wgmma's sums */
  };
  uint64_t constant, scale; /* what the handler says */
  int mark; /* of a barrier: the mark that only a thread that skipped it passes early, or -1 */
  uint8_t numbers;    /* a NumberRole */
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
  Slot *registers, *stamps; /* by register, in a build that names some */
  /* Of a function of the maths library, whose inner workings are none of the user's business: */
  const char *maths_name;
  PtxType maths_result, maths_params[MAX_SHOWN_OPERANDS];
} SimFunction;

/* Visits a set of special registers. */
#define EACH_SPECIAL(id, set)          \
  for (uint64_t id##_left = (set), id; \
       id##_left && (id = (uint64_t)__builtin_ctzll(id##_left), true); id##_left &= id##_left - 1)

/* A variable in a function's local memory. */
typedef struct {
  const SimFunction *function;
  const PtxVariable *variable;
  size_t start_bytes; /* in the frame */
} SimLocal;

/* A slot of the launch's bank that holds part of a parameter. */
typedef struct {
  Slot slot;
  size_t offset_bytes;
  PtxType type;
} ParamSlot;

/* A slot of a block's bank that holds the address of a shared variable. */
typedef struct {
  Slot slot;
  uint32_t offset_bytes;
} SharedSlot;

typedef struct SimKernel {
  const PtxFunction *source;
  bool *is_pointer;       /* by parameter: what it was lowered for */
  bool has_guessed;       /* those from the PTX */
  struct SimKernel *next; /* the same function, lowered for other pointers */
  const LaneSet *lanes;
  SimFunction *functions; /* by number in the module */
  size_t function_count;
  const SimFunction *entry;
  VEC(SourceLine) lines;
  VEC(Place) places;
  LineId kernel_line;
  PlaceId kernel_place;
  uint8_t *literals;
  size_t bank_bytes[BANK_COUNT];  /* but for frames and literals */
  VEC(Stage) hoisted[BANK_COUNT]; /* what completes a bank, once its special registers are set */
  VEC(ParamSlot) param_slots;
  VEC(SharedSlot) shared_slots;
  VEC(SimLocal) locals;
  VEC(SimArray) arrays; /* blank ones for the parameters, then the variables */
  int *array_of;        /* by variable, or -1 */
  VEC(bool) is_stored;  /* by array */
  int first_shared, shared_count, dynamic_shared, param_block; /* arrays; the last two may be -1 */
  size_t static_shared_bytes;
  uint64_t specials[BANK_COUNT];      /* a bit for each that is read, by its bank */
  uint32_t special_offsets[SR_COUNT]; /* there */
  bool has_copies, has_bulk_copies, has_wgmma, has_locks, has_cluster_scope;
  bool is_flat, has_peers, syncs_cluster, launches;
  int ticket_count;
  bool stores_anywhere; /* through a pointer whose array is not known */
  bool has_fences;      /* or acquires, of any scope */
  bool orders_blocks;   /* it has a fence or a release that reaches other blocks */
  bool heeds_clock;     /* for more than how long to sleep */
  bool allocates, syncs_grid, reserves_shared;
  Arena arena;
} SimKernel;

struct SimModule {
  SimMemory *memory;
  const PtxModule *ptx;
  SimBuild build;
  pthread_mutex_t lock;  /* guards what is made on first use; a holder may take it again */
  SimRegion **variables; /* by number; NULL until needed */
  bool *is_borrowed;
  SimKernel **kernels; /* by function; likewise */
};

/* module.c. Returns the kernel as lowered for these pointers, or for those that the PTX shows. */
const SimKernel *module_kernel(SimModule *module, int function, const bool *is_pointer, Diag *diag);

/* lower.c. Returns a kernel that the caller owns, or NULL. */
SimKernel *lower_kernel(SimModule *module, int function, const bool *is_pointer, Diag *diag);
void lower_free(SimKernel *kernel);

/* chain.c: gives ops their chains. `starts_block` is by op. */
void chain_ops(SimKernel *kernel, Op *ops, size_t count, const bool *starts_block);

/* Where a function is. */
static inline uint64_t function_address(int id) {
  return SLOT_ADDRESS(SLOT_CODE) + 16 * (uint64_t)(id + 1);
}

/* support.c: returns why the simulator cannot run the instruction, or NULL. */
const char *support_refusal(const PtxModule *module, const PtxInstr *instr);

/* texture.c, warpgroup.c */
bool texture_is_supported(const PtxInstr *instr);
bool warpgroup_is_supported(const PtxInstr *instr);

/* matrix.c */
bool matrix_is_supported(const PtxInstr *instr);
/* Works out where the elements of a supported instruction's fragments belong. */
const MatrixForm *matrix_form(const PtxInstr *instr, Arena *arena);

#endif
