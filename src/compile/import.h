/* import.h: takes PTX that another tool wrote, and makes what signatures it can from that alone. */
#ifndef CUSH_IMPORT_H
#define CUSH_IMPORT_H

#include "compile/compile.h"

/* Returns a result that the caller frees with compile_free; or NULL with `diag` filled in, and its
 * line set for a mistake in the text. */
Compiled *import_ptx(const char *text, Diag *diag);

/* The dtype that holds a type's values; bits count as unsigned. Fails for one that has none. */
bool import_dtype(PtxType type, Dtype *out);

/* Lists a kernel of `result->ptx` with what its PTX alone says of the parameters. */
void import_add_untyped(Compiled *result, const PtxFunction *kernel);

#endif
