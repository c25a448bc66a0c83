/* names.h: gives a kernel the name and the line by which the user knows it. */
#ifndef CUSH_NAMES_H
#define CUSH_NAMES_H

#include "compile/compile.h"

/* Moves a string from the heap into the arena. */
const char *names_keep(Arena *arena, char *text);

/* Splits a symbol into "ns::sum<float, 256>" and "(float*, int)", the latter empty for extern "C". */
const char *names_split_symbol(Arena *arena, const char *symbol, const char **types);

/* The name by which the source knows a variable, for the caller to free. */
char *names_of_variable(const char *symbol);

/* Lists the kernel under `name`; or, if another has that name, with its `types` after it. */
void names_add_signature(Compiled *result, const PtxFunction *kernel, const char *name,
                         const char *types, Param *params);

#endif
