/* dataflow.h: which instructions of a function write and read each register, and where a value goes. */
#ifndef CUSH_PTX_DATAFLOW_H
#define CUSH_PTX_DATAFLOW_H

#include "ptx/query.h"

typedef struct {
  const PtxModule *module;
  const PtxFunction *function;
  int *definitions; /* by register: how many instructions write it */
  int *definers;    /* and the last of them */
  int *uses;        /* how often it is read */
  int *first_user;  /* and where the list of those who do starts in `users` */
  int *users;
} PtxDataflow;

PtxDataflow ptx_dataflow(const PtxModule *module, const PtxFunction *function);
void ptx_dataflow_free(PtxDataflow *data);

/* The one instruction that writes the operand, or NULL. */
const PtxInstr *ptx_definer(const PtxDataflow *data, const PtxOperand *operand);
/* What the operand is a copy of, through any moves. */
const PtxOperand *ptx_original(const PtxDataflow *data, const PtxOperand *operand);
/* Whether two operands are computed in the same way. The offsets of addresses do not count. */
bool ptx_are_alike(const PtxDataflow *data, const PtxOperand *a, const PtxOperand *b);

enum { PTX_MAX_SLICE = 96 };

/* The instructions that take a result, or anything that is computed from it. */
typedef struct {
  int members[PTX_MAX_SLICE];
  bool is_end[PTX_MAX_SLICE]; /* it does more with the value than pass it on */
  int count;
  bool is_whole; /* or there was no room for more */
} PtxSlice;

/* A call of a function that only computes passes a value on, and with `crosses_lanes` so do votes and
 * shuffles. */
void ptx_slice(const PtxDataflow *data, int start, bool crosses_lanes, PtxSlice *out);

/* Whether the instruction is a call that changes nothing but its results. */
bool ptx_is_pure_call(const PtxModule *module, const PtxInstr *instr);

#endif
