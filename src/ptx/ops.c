#include "ptx/ops.h"

#define X(id, name, has_destination, handler) [id] = {name, has_destination},
const PtxOpInfo ptx_op_info[OP_UNKNOWN] = {PTX_PURE_OPS(X) PTX_WARP_OPS(X)};
#undef X

#define X(id, name, bits, parts, kind) [id] = {name, bits, parts, kind},
const PtxTypeInfo ptx_type_info[T_COUNT] = {PTX_TYPES(X)};
#undef X

#define X(name) #name,
const char *const ptx_modifier_names[M_COUNT] = {PTX_MODIFIERS(X)};
#undef X

#define X(id, name) [id] = (name),
const char *const ptx_special_names[SR_COUNT] = {PTX_SPECIALS(X)};
#undef X

const char *const ptx_space_names[SPACE_PARAM + 1] = {"generic", "global", "shared",
                                                      "local",   "const",  "param"};
