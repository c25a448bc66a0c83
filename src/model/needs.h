/* needs.h: what a kernel needs of a GPU, and whether one would take it, as ptxas tells. */
#ifndef CUSH_NEEDS_H
#define CUSH_NEEDS_H

#include "ptx/query.h"

typedef struct {
  int registers; /* 0 if ptxas gave no answer */
  size_t spill_bytes;
} Needs;

/* ptxas takes time, so it is asked only about a kernel that it might refuse, or whose registers might
 * not allow a block of that size. */
bool needs_are_in_doubt(const PtxModule *ptx, int kernel, unsigned threads,
                        const char *toolkit_folder);

/* Reads the log of `ptxas -v`. Fails with its reason, and the user's line if it names one. */
bool needs_read(const char *log, const PtxModule *ptx, int kernel, const char *toolkit_folder,
                Needs *out, Diag *diag);

/* How many threads with these needs one multiprocessor has registers for. */
unsigned needs_resident_threads(Needs needs);

/* The most shared memory that a block may have, on a GPU such as 80. */
size_t needs_max_shared_bytes(int arch);

#endif
