/* subscripts.h: finds the bounds of rows and members in a build with -G.
 *
 * Its PTX shows no types and no casts, so `tile[r][c]` looks there just like a walk over the whole tile.
 * An index is bounded only where the source's text, the debug information and the PTX all agree. */
#ifndef CUSH_SUBSCRIPTS_H
#define CUSH_SUBSCRIPTS_H

#include "model/sources.h"
#include "model/subscript.h"
#include "source/debuginfo.h"

typedef struct {
  VEC(Subscript) list;
  Arena arena;
} Subscripts;

/* The result borrows from `ptx` and `info`. */
Subscripts subscripts_find(const PtxModule *ptx, const DebugInfo *info, const Sources *sources);
void subscripts_free(Subscripts *subscripts);

#endif
