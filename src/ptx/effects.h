/* effects.h: what a kernel may do to global memory, judged from its PTX alone. */
#ifndef CUSH_PTX_EFFECTS_H
#define CUSH_PTX_EFFECTS_H

#include "ptx/query.h"

/* Adds to `by_param` what the kernel plainly does through each of its pointer parameters. Returns
 * what it does through addresses that cannot be traced to one parameter or variable. */
PtxEffect ptx_effects(const PtxModule *module, int kernel, const bool *is_pointer,
                      PtxEffect *by_param);

/* Whether the kernel reads the texture in that parameter with tex1Dfetch. */
bool ptx_fetches(const PtxModule *module, int kernel, int param);

#endif
