/* pointers.h: what a function's code shows of its parameters, whose types PTX does not keep. */
#ifndef CUSH_PTX_POINTERS_H
#define CUSH_PTX_POINTERS_H

#include "ptx/ptx.h"

/* Sets `out[i]` for each parameter: whether it is a pointer. That is one of 64 bits that is marked
 * .ptr, is converted to a global address, or is the base of an address, here or in a callee. The
 * answer is no where the code leaves doubt, as for `p` and `n` in a generic `[p + n]`. */
void ptx_pointer_params(const PtxModule *module, const PtxFunction *function, bool *out);

/* Sets `out[i]` to the type as which arithmetic first takes that parameter's value, or to T_NONE
 * if it is only moved or stored. */
void ptx_param_uses(const PtxModule *module, const PtxFunction *function, PtxType *out);

#endif
