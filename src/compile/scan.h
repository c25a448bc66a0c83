/* scan.h: reads kernels' declarations off CUDA source, for what PTX forgets: the names of their
 * parameters. It runs no preprocessor, so it may miss a kernel or see one that #if hides. */
#ifndef CUSH_SCAN_H
#define CUSH_SCAN_H

#include <stdbool.h>

#include "base/mem.h"

typedef struct {
  const char *name;        /* "side"; empty when the parameter has none */
  const char *declaration; /* "int side" */
} ScannedParam;

typedef struct {
  const char *name; /* with its namespaces */
  bool is_template, is_definition;
  ScannedParam *params;
  size_t param_count;
} ScannedKernel;

typedef VEC(ScannedKernel) ScannedKernels;

/* Appends to `out`; the strings and lists live in `arena`. */
void scan_kernels(const char *source, Arena *arena, ScannedKernels *out);

#endif
