/* query.h: questions about parsed PTX that both the simulator and the guard ask. */
#ifndef CUSH_PTX_QUERY_H
#define CUSH_PTX_QUERY_H

#include "ptx/ptx.h"

/* The operand that the instruction writes, or NULL. */
const PtxOperand *ptx_destination(const PtxInstr *instr);
bool ptx_writes_register(const PtxInstr *instr, int id);

/* Whether its .version is at least that. False if it has none. */
bool ptx_has_version(const PtxModule *module, long major, long minor);

/* The instruction's nth operand in brackets, from 0, or NULL. */
const PtxOperand *ptx_address(const PtxInstr *instr, int nth);

/* The letter that the instruction's row has for its operand `i`. */
char ptx_operand_letter(const PtxInstr *instr, int i);

typedef struct {
  bool reads, writes;
} PtxEffect;

/* What the instruction does to the memory at its nth address. */
PtxEffect ptx_effect(const PtxInstr *instr, int nth);

/* The bytes that one lane's ld, st, atom or red touches. */
static inline unsigned ptx_access_bytes(const PtxInstr *instr) {
  return instr->vector * ptx_bits(instr->types[0]) / 8;
}

/* Those of them that must be in bounds. The optimiser may widen a load to a whole vector, past the
 * end of an array, and use only its start. Being aligned, the rest cannot fault. */
unsigned ptx_needed_bytes(const PtxFunction *function, const PtxInstr *instr);

typedef enum { SCOPE_BLOCK, SCOPE_CLUSTER, SCOPE_DEVICE, SCOPE_COUNT } PtxScope;

static inline PtxScope ptx_scope(const PtxInstr *instr) {
  return ptx_has(instr, M_cta)       ? SCOPE_BLOCK
         : ptx_has(instr, M_cluster) ? SCOPE_CLUSTER
                                     : SCOPE_DEVICE;
}

/* Which of the instruction's state spaces its nth address is in. An mbarrier goes with the first. */
static inline int ptx_space_number(const PtxInstr *instr, int nth) {
  return nth == 1 && instr->spaces[1];
}

/* Whether it writes global memory that none of its addresses names. */
static inline bool ptx_writes_indirectly(const PtxInstr *instr) {
  return ptx_does(instr, DOES_PAINT) || instr->op == OP_TENSOR_STORE;
}

/* For an ld.param or st.param that names its parameter, that variable; else NULL. */
const PtxVariable *ptx_named_param(const PtxModule *module, const PtxInstr *instr);

typedef struct {
  const PtxOperand *results, *target, *args; /* the lists are empty when absent */
  const PtxFunction *callee;                 /* NULL for a call through a pointer */
} PtxCall;

/* Returns false when the instruction is no well-formed call. */
bool ptx_call(const PtxModule *module, const PtxInstr *instr, PtxCall *out);

/* How the functions of CUDA's device runtime are named. */
#define PTX_DEVICE_RUNTIME "__cudaCDP2"

/* What a kernel can reach. Release it with ptx_reach_free. */
typedef struct {
  bool *functions, *variables;
  bool *address_taken; /* by function: an indirect call may land here */
  bool prints, allocates, syncs_grid, reserves_shared;
  bool launches;  /* other kernels, which do not count as reached */
  bool has_peers; /* it can name the shared memory of other blocks of its cluster */
  bool has_wgmma;
  bool recurses;      /* or calls through a pointer */
  size_t local_bytes; /* of all its functions together */
} PtxReach;

/* The stack that a GPU gives to recursive calls, beside their local arrays. */
#define PTX_RECURSION_BYTES ((size_t)6144)

PtxReach ptx_reach(const PtxModule *module, int kernel);
void ptx_reach_free(PtxReach *reach);

/* The shared memory that a kernel declares. */
size_t ptx_static_shared_bytes(const PtxModule *module, const PtxReach *reach);

typedef struct {
  const char *file; /* borrowed from the module */
  int line;         /* 0 when unknown */
} SourceLine;

/* Whether it is a header of cush, in Triton's or Numba's library, or under `toolkit_folder`, which may
 * be NULL. */
bool ptx_is_library_file(const char *file, const char *toolkit_folder);

/* The innermost line of an inlining chain that is in no such file. */
SourceLine ptx_user_line(const PtxModule *module, int location, const char *toolkit_folder);

/* In a module or a kernel with no line information, each instruction has its own line, in this file. */
#define PTX_OWN_FILE "/cush/module.ptx"

/* The folder in which NVRTC sees cush's own headers. */
#define PTX_LIBRARY_FOLDER "/cush/include/"

/* Writes a variable's name in the CUDA source: "tile" for _ZZ1kPfE4tile. */
void ptx_source_name(const char *symbol, Text *out);

/* Returns the C++ name that a symbol stands for, or a copy of the symbol, for the caller to
 * free. */
char *ptx_demangle(const char *symbol);

#endif
