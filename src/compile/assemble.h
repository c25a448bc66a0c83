/* assemble.h: turns PTX into machine code, with the toolkit's ptxas, through the disk cache.
 *
 * The driver can do this too, but one that is older than the toolkit rejects its PTX. */
#ifndef CUSH_ASSEMBLE_H
#define CUSH_ASSEMBLE_H

#include "base/diag.h"
#include "base/text.h"

/* Appends to `image` something that the CUDA runtime can load: a cubin, or where the toolkit has
 * no ptxas, the PTX itself. `max_registers` is 0 for no limit. */
bool assemble_ptx(Span ptx, int max_registers, Text *image, Diag *diag);

#endif
