/* ptx.h: turns PTX text into decoded functions and variables.
 *
 * A module never changes once parsed, so any number of launches may share it. Every Span points
 * into the module's own copy of the text, which lets a rewriter splice that text and keep the
 * statements it does not understand verbatim. */
#ifndef CUSH_PTX_H
#define CUSH_PTX_H

#include "base/diag.h"
#include "base/floats.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "ptx/ops.h"

typedef enum {
  OPERAND_OTHER, /* not understood: only its text is known */
  OPERAND_SINK,  /* `_` */
  OPERAND_REGISTER,
  OPERAND_SPECIAL,
  OPERAND_INTEGER,
  OPERAND_F32,      /* `value` holds its bits */
  OPERAND_F64,      /* likewise */
  OPERAND_VARIABLE, /* its address, plus `value` */
  OPERAND_FUNCTION,
  OPERAND_LABEL, /* `id` is the instruction that follows the label */
  OPERAND_LIST,  /* {a, b}, (a, b), a|b, or the labels of a .branchtargets */
} PtxOperandKind;

typedef struct PtxOperand {
  PtxOperandKind kind;
  bool negated;    /* !p, or -r in a vmad */
  bool is_address; /* [base + value] */
  int id;          /* of the register, special register, variable or function */
  int64_t value;
  struct PtxOperand *items;
  int count;
  Span text; /* for an address, its base alone */
  Span part; /* of a video instruction's register, such as b0 or h10 */
} PtxOperand;

/* A place in the CUDA source. `caller` is where its function was inlined, or -1. */
typedef struct {
  int file, line, caller;
} PtxLocation;

typedef struct {
  Opcode op;
  PtxType types[4];      /* in the order written */
  PtxSpace spaces[2];    /* likewise */
  bool is_in_cluster[2]; /* by those: it is .shared::cluster */
  uint8_t vector;        /* 1, or the N of .vN */
  uint16_t shape[3];     /* .mMnNkK */
  char layouts[2];       /* 'r' for .row and 'c' for .col, in the order written */
  uint64_t modifiers[(M_COUNT + 63) / 64];
  /* What some of those modifiers come to: */
  Rounding rounding;
  bool rounds_to_integer;
  uint8_t outcomes;      /* of a comparison: the set of IS_LESS and the like for which it holds */
  PtxModifier operation; /* how it combines values, such as M_add or M_xor; or M_COUNT */

  PtxOperand predicate; /* OPERAND_OTHER when there is none */
  PtxOperand *operands; /* those of a wgmma end with its sums again, since it reads them too */
  int operand_count;
  int location; /* in the module's list, or -1 */
  bool is_inline_asm;
  bool is_nested;      /* in a scope inside its function's */
  uint32_t used_bytes; /* of a load, as a mask: the rest is padding */
  Span text;           /* the whole statement, its semicolon included */
  Span name;           /* the opcode and its modifiers */
  Span unknown;        /* the first modifier that was not understood */
} PtxInstr;

/* A word of an initialiser that holds the address of a variable or function. */
typedef struct {
  size_t offset_bytes;
  PtxOperand target;
  int byte; /* when only one byte of the address is stored, which; else -1 */
} PtxRelocation;

typedef struct {
  const char *name;
  PtxSpace space;
  PtxType type;
  size_t bytes, align_bytes;
  bool is_extern;
  bool is_pointer; /* a parameter that is marked .ptr */
  int function;    /* that declares it, or -1 */
  int word;        /* a parameter of a call is held in one register for each 8 bytes: the first */
  int param;       /* its position in a function's parameter list, or -1 */
  size_t offset_bytes; /* of a kernel's parameter among the others */
  uint8_t *initial;    /* the rest is zero */
  size_t initial_bytes;
  PtxRelocation *relocations;
  size_t relocation_count;
} PtxVariable;

/* A function's results and parameters. */
typedef struct {
  int function;
  Span results, params; /* with their parentheses; empty, but in place, when absent */
  int first_result, result_count, first_param, param_count; /* variables */
} PtxHeader;

typedef struct {
  const char *name;
  bool is_kernel, is_defined;
  PtxHeader header;
  Span body;                                 /* between the braces */
  int body_line;                             /* of the first of them */
  const char *first_statement;               /* in it, that is no declaration */
  Span directives;                           /* between the parameters and the body */
  unsigned max_threads, required_threads[3]; /* 0 where not stated */
  unsigned cluster[3], max_cluster_blocks;   /* likewise */
  bool needs_clusters;
  size_t param_bytes;
  VEC(PtxType) registers;
  VEC(PtxInstr) instrs;
} PtxFunction;

typedef struct {
  Span text;
  Span version, target; /* such as "8.0" and "sm_80"; empty when absent */

  VEC(PtxFunction) functions;
  VEC(PtxVariable) variables;

  VEC(PtxLocation) locations;
  VEC(const char *) files; /* by number; NULL for a number that is not used */
  VEC(Span) sections;      /* from the name of each to its closing brace */
  Map function_names, variable_names;
  Map marks; /* the instruction after each label of debug information, by its name and the sections before it */
  Arena arena;
} PtxModule;

/* Between the texts of files that were compiled with -rdc, this makes one module of them. */
#define PTX_LINK "\n.pragma \"cush_link\";\n"

/* Returns a module that the caller owns, or NULL with `diag` filled in. Keeps no pointer into
 * `text`. */
PtxModule *ptx_parse(const char *text, size_t len, Diag *diag);

/* The same for PTX from elsewhere. It also fails, with the line, for what no assembler would take:
 * an unknown opcode or name, operands that do not fit, a missing .version. */
PtxModule *ptx_parse_strictly(const char *text, size_t len, Diag *diag);

/* Frees the module and everything in it. Accepts NULL. */
void ptx_free(PtxModule *module);

/* These return -1 for an unknown name. */
static inline int ptx_find_function(const PtxModule *module, const char *name) {
  return map_get(&module->function_names, span_of(name), 0);
}
static inline int ptx_find_variable(const PtxModule *module, const char *name) {
  return map_get(&module->variable_names, span_of(name), 0);
}

static inline bool ptx_has(const PtxInstr *instr, PtxModifier modifier) {
  return instr->modifiers[modifier / 64] >> modifier % 64 & 1;
}

/* Whether its row has any of these effects. */
static inline bool ptx_does(const PtxInstr *instr, unsigned effects) {
  return ptx_op_info[instr->op].effects & effects;
}

static inline bool ptx_is_predicated(const PtxInstr *instr) {
  return instr->predicate.kind == OPERAND_REGISTER;
}

/* A list's items, or any other operand as a list of one. */
static inline int ptx_item_count(const PtxOperand *operand) {
  return operand->kind == OPERAND_LIST ? operand->count : 1;
}
static inline const PtxOperand *ptx_item(const PtxOperand *operand, int i) {
  return operand->kind == OPERAND_LIST ? &operand->items[i] : operand;
}

#endif
