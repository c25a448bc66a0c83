/* origins.h: finds which array each address of a function comes from.
 *
 * Most addresses come from one array whatever the run: a pointer parameter, a variable or a local
 * array. The rest are tracked: their registers get bounds that travel with them at run time, and
 * each instruction that writes such a register has a rule that says how. */
#ifndef CUSH_PTX_ORIGINS_H
#define CUSH_PTX_ORIGINS_H

#include "ptx/query.h"

typedef enum {
  ORIGIN_UNKNOWN,  /* look the address up */
  ORIGIN_PARAM,    /* `id` is the position of a kernel's pointer parameter */
  ORIGIN_VARIABLE, /* `id` is the variable */
  ORIGIN_LOCAL,    /* one array of the local variable `id`, which holds all of a function's */
  ORIGIN_TRACKED,  /* `id` is a register that has run-time bounds */
} PtxOriginKind;

typedef struct {
  PtxOriginKind kind;
  int id;
  uint32_t offset_bytes, bytes; /* of an ORIGIN_LOCAL */
} PtxOrigin;

typedef enum {
  RULE_COPY,   /* from `a` */
  RULE_SELECT, /* from `a` or `b`, by the predicate of this selp */
  RULE_EITHER, /* from `a` if that has bounds, else from `b` */
  RULE_LOOKUP, /* from the array that `value` points into */
} PtxRuleKind;

/* Sets the bounds of register `id`, after the instruction has run. The words of a call's
 * parameters count as registers: a call copies their bounds with them. */
typedef struct {
  PtxRuleKind kind;
  int id;
  PtxOrigin a, b;
  const PtxOperand *value; /* the pointer itself */
} PtxRule;

enum { PTX_MAX_RULES = 4 };

typedef struct PtxOrigins PtxOrigins;

/* `pointer_params` says, by position, which parameters of a kernel are pointers; with NULL, none
 * is known to be. The result borrows from `module`, and the caller frees it. */
PtxOrigins *ptx_origins(const PtxModule *module, const PtxFunction *function,
                        const bool *pointer_params);
void ptx_origins_free(PtxOrigins *origins);

PtxOrigin ptx_origin_of(const PtxOrigins *origins, const PtxOperand *operand);

/* Whether the register needs run-time bounds. */
bool ptx_is_tracked(const PtxOrigins *origins, int id);

/* Fills `rules` for one of the function's instructions, and returns how many. */
int ptx_rules(const PtxOrigins *origins, const PtxInstr *instr, PtxRule rules[PTX_MAX_RULES]);

#endif
