/* lanes.h: the work that is done for 32 lanes at once.
 *
 * lanes/set.c is compiled once for each instruction set, and the best that the processor runs is
 * chosen at run time. All of them give the same bits. */
#ifndef CUSH_SIM_LANES_H
#define CUSH_SIM_LANES_H

#include "sim/slot.h"

typedef struct Address Address;
typedef struct Exec Exec;
typedef struct Op Op;
typedef struct Stage Stage;

typedef void Handler(Exec *x, const Op *op, uint32_t mask);

/* Computes all 32 lanes of a slot from up to three others, of which it may be one; and then goes on
 * to the next stage, so that a chain of them needs no loop around it. */
typedef void LaneKernel(const Stage *stage, uint8_t *const *banks);

struct Stage {
  LaneKernel *kernel;
  Slot out, in[3];
  Rounding rounding; /* the processor's, while it runs. A chain has only the usual */
};

/* The kernel that ends a chain. */
LaneKernel stage_stop;
/* Runs a single stage. */
void stage_run(Stage stage, uint8_t *const *banks);

/* A load may look this far past the end of shared memory or of the stacks. */
enum { OVERREAD_BYTES = 2 * MAX_ACCESS_BYTES };
enum { FAR_BYTES = 1 << 30 };
/* A __constant__ variable starts this far into its slot, which no other allocation reaches. */
#define CONSTANT_IN_SLOT ((uint64_t)7 << (SLOT_SHIFT - 3))

enum { MAX_STAGES = 64, MAX_RECIPE_INS = 8, MAX_VECTOR_PARTS = 8 };

/* An instruction that only computes, as stages. The common ones need a single stage. Only the last
 * stages write to registers, one for each result in turn. */
typedef struct {
  const PtxInstr *instr;
  const Slot *in, *out;
  size_t in_count, out_count;
  Literals *literals;

  Stage stages[MAX_STAGES];
  size_t stage_count;
} Recipe;

/* What the lanes of a shuffle, vote, match, reduction or election bring, and what they take away. */
typedef struct {
  uint32_t mask;
  Lanes in[3];
  Lanes out;
  uint32_t flags;               /* the second result */
  uint32_t sources[WARP_LANES]; /* of a shuffle: the lane that each one read */
  uint32_t misses;              /* and those for which that lane was absent */
} Meeting;

/* Each lane's operands of an atomic access, and the values that it finds. */
typedef struct {
  const PtxInstr *instr;
  const void *operand, *other; /* the second is what a compare-and-swap stores */
  unsigned offset_bytes;       /* of this part of a vector */
  bool keeps_subnormals;       /* even in global memory */
  Lanes before, after;
} Atomic;

/* A warp's part of a wgmma. */
typedef struct {
  const float *a, *b;             /* A has its 16 rows side by side for each depth */
  size_t column_step, depth_step; /* in B */
  const Slot *sums;               /* NULL for zeros */
  const Op *op;
} RowProduct;

typedef struct {
  /* Fills in the recipe's stages. */
  void (*plan)(Recipe *recipe);
  /* By lane_bits / 32: these take their first operand in the lanes of the third, else the second. */
  LaneKernel *selects[3];
  LaneKernel *copies[3]; /* and these only take the first */
  /* The handler that suits a load or a store best. */
  Handler *(*mover)(const Op *op);
  /* Copies the lanes of `mask` between slots of that many bits. */
  void (*blend)(void *to, const void *from, unsigned bits, uint32_t mask);
  /* The lanes that hold `value`. */
  uint32_t (*holding)(const void *lanes, unsigned bits, uint64_t value);

  /* By whether a slot of addresses has 64 bits: these describe it in another, for `place`. */
  LaneKernel *shapes[2];
  /* Gives each lane's generic address. */
  void (*spread)(const Exec *x, const Address *address, uint64_t *out);
  /* These fill in where an access's lanes are. They fail, having done nothing else, unless all may go
   * ahead, in one array and within FAR_BYTES of one another. `made` may hold the array. */
  bool (*place)(Exec *x, const Address *address, Access *access, SimArray *made);
  bool (*locate)(Access *access, const SimArray *array, const uint64_t *addresses);
  /* These move the bytes of an access's lanes from and to `values`, where they lie side by side. */
  void (*gather)(const Access *access, void *values);
  void (*scatter)(const Access *access);
  /* These need the access to have a map of written bytes. */
  bool (*is_written)(const Access *access);
  void (*mark_written)(const Access *access);
  /* Between such values and a slot for each part of a vector. */
  void (*unpack)(void *const *parts, const void *values, unsigned part_bytes, unsigned count);
  void (*pack)(void *values, const void *const *parts, unsigned part_bytes, unsigned count);
  /* Returns whether it changed anything. */
  bool (*update)(const Access *access, Atomic *atomic);

  void (*meet)(const PtxInstr *instr, Meeting *meeting);

  /* A matrix holds doubles by rows. `places` says where each lane's element of a register goes. */
  void (*read_elements)(double *matrix, const uint16_t *places, const void *lanes, PtxType type,
                        unsigned shift);
  void (*write_elements)(void *lanes, const double *matrix, const uint16_t *places, PtxType type,
                         unsigned shift, bool saturates);
  /* c += a b, or the count of the places where they differ. The sides of c are multiples of 8. */
  void (*multiply)(double *c, const double *a, const double *b, const unsigned shape[3],
                   bool counts_differences);
  /* `count` is a multiple of 8. */
  void (*decode)(float *out, const uint8_t *bytes, size_t count, PtxType type);
  void (*multiply_rows)(const Exec *x, const RowProduct *product);
} LaneSet;

/* With $CUSH_SCALAR, the one that any processor runs. */
const LaneSet *lanes_best(void);

#endif
