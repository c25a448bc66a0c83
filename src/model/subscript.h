/* subscript.h: a bound that only the source knows, of an index within a row or a member. */
#ifndef CUSH_SUBSCRIPT_H
#define CUSH_SUBSCRIPT_H

#include "ptx/ptx.h"

typedef struct {
  const PtxInstr *instr;   /* that uses the address */
  const PtxOperand *index; /* a register; or NULL, if the index is `constant` */
  int64_t constant, length;
  bool is_member;
  const char *name, *text; /* "tile" and "tile[r]", for the index c of tile[r][c] */
} Subscript;

#endif
