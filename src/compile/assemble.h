/* assemble.h: turns PTX into machine code, with the toolkit's ptxas, through the disk cache.
 *
 * The driver can do this too, but one that is older than the toolkit rejects its PTX. */
#ifndef CUSH_ASSEMBLE_H
#define CUSH_ASSEMBLE_H

#include "base/diag.h"
#include "base/text.h"

typedef struct {
  int max_registers;        /* 0 for no limit */
  const char *const *flags; /* of a compile job, of which those like -Xptxas=-O0 count */
  size_t flag_count;
} AssembleOptions;

AssembleOptions assemble_options(const char *const *flags, size_t flag_count);

/* Appends to `image` something that the CUDA runtime can load on a GPU of `arch`, such as 90: a
 * cubin, or the PTX itself where no ptxas knows that GPU. */
bool assemble_ptx(Span ptx, int arch, const AssembleOptions *options, Text *image, Diag *diag);

/* Appends what ptxas says as it assembles one kernel for `arch`, whether or not it succeeds; or nothing,
 * if there is no ptxas. It fails only if that cannot run. */
bool assemble_log(Span ptx, const char *kernel, const char *arch, const AssembleOptions *options,
                  Text *log, Diag *diag);

#endif
