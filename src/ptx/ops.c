#include "ptx/ops.h"

#define X(id, name, operands, types, effects, meaning) [id] = {name, operands, types, effects},
#define C(id, name, operands, types, effects, meaning) \
  X(id, name, operands, types, (effects) | DOES_COMPUTE, meaning)
/* Of an unknown instruction, the worst is assumed: it writes its first operand. */
const PtxOpInfo ptx_op_info[OP_UNKNOWN + 1] = {PTX_OPS(C, X)[OP_UNKNOWN] = {"", "d?wrrr", 0, 0}};
#undef C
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
