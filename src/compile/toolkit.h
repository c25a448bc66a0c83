/* toolkit.h: finds the CUDA toolkit on this machine, without loading any of it. */
#ifndef CUSH_TOOLKIT_H
#define CUSH_TOOLKIT_H

#include "base/diag.h"

typedef struct {
  char *nvrtc_path, *include_folder;
  char *ptxas_path, *builtins_path; /* NULL when there is none */
  char *identity;                   /* changes whenever the compiler does */
} Toolkit;

/* Looks where cush was built against, then in $CUDA_HOME, $CUDA_PATH, beside an nvcc on the PATH, and in the usual places. The
 * result lasts as long as the process; NULL when there is no toolkit. */
const Toolkit *toolkit_find(Diag *diag);

/* Its `include_folder`, or NULL when there is no toolkit. */
const char *toolkit_headers(void);

#endif
