#include "compile/import.h"

#include <string.h>

#include "compile/names.h"
#include "ptx/pointers.h"
#include "source/debuginfo.h"

bool import_dtype(PtxType type, Dtype *out) {
  const char *name = ptx_type_info[type].name;
  if (ptx_is_float(type)) return dtype_find(name, out);
  const char kind = ptx_is_signed(type) ? 'i' : 'u';
  for (*out = 0; *out < DTYPE_COUNT; ++*out)
    if (dtype_info[*out].kind == kind && 8 * dtype_bytes(*out) == ptx_bits(type)) return true;
  return false;
}

/* Compilers call a parameter KERNEL_param_N, which tells less than its position does. */
static const char *name_of(Compiled *result, const DebugInfo *info, int id) {
  const PtxVariable *param = &result->ptx->variables.items[id];
  VEC_EACH (variable, info->variables)
    if (variable->home == id) return names_keep(&result->arena, text_printf("%s", variable->name));
  const char *suffix = strstr(param->name, "_param_");
  return suffix ? names_keep(&result->arena, text_printf("argument%d", param->param + 1))
                : param->name;
}

/* `use` settles what a parameter of plain bits holds. */
static Param describe(Compiled *result, const PtxVariable *variable, const char *name,
                      bool is_pointer, PtxType use) {
  Param param = {.name = name,
                 .offset_bytes = variable->offset_bytes,
                 .bytes = variable->bytes,
                 .is_untyped = true};
  const char *type = ptx_type_info[variable->type].name;
  const size_t type_bytes = MAX(ptx_bits(variable->type) / 8, 1);
  const bool is_bits = *type == 'b' && !ptx_is_float(variable->type);
  if (variable->bytes != type_bytes || !import_dtype(variable->type, &param.dtype)) {
    param.kind = PARAM_STRUCT;
    param.declaration = names_keep(
        &result->arena, text_printf(".%s %s[%zu]", type, name, variable->bytes / type_bytes));
    return param;
  }
  param.kind = is_pointer ? PARAM_POINTER : PARAM_NUMBER;
  param.declaration =
      names_keep(&result->arena, text_printf(".%s %s%s", type, is_pointer ? ".ptr " : "", name));
  if (is_pointer) return param;
  Dtype used;
  if (is_bits && import_dtype(use, &used) && dtype_bytes(used) == param.bytes) param.dtype = used;
  param.has_dtype = !is_bits || use || param.bytes < sizeof(float);
  param.element_bytes = param.bytes;
  return param;
}

static void add_signature(Compiled *result, const DebugInfo *info, const PtxFunction *kernel) {
  const PtxModule *ptx = result->ptx;
  const size_t count = (size_t)kernel->header.param_count;
  bool *is_pointer = mem_alloc(count, sizeof *is_pointer);
  PtxType *uses = mem_alloc(count, sizeof *uses);
  ptx_pointer_params(ptx, kernel, is_pointer);
  ptx_param_uses(ptx, kernel, uses);
  Param *params = arena_alloc(&result->arena, count * sizeof *params);
  for (size_t i = 0; i < count; i++) {
    const int id = kernel->header.first_param + (int)i;
    params[i] = describe(result, &ptx->variables.items[id], name_of(result, info, id),
                         is_pointer[i], uses[i]);
    VEC_EACH (variable, info->variables) {
      if (variable->home != id || !variable->type) continue;
      params[i].source_type = names_keep(&result->arena, text_printf("%s", variable->type));
      params[i].source_bytes = variable->type_bytes;
    }
  }
  const char *types, *name = names_split_symbol(&result->arena, kernel->name, &types);
  names_add_signature(result, kernel, name, types, params);
  free(uses);
  free(is_pointer);
}

void import_add_untyped(Compiled *result, const PtxFunction *kernel) {
  add_signature(result, &(DebugInfo){0}, kernel);
}

Compiled *import_ptx(const char *text, Diag *diag) {
  PtxModule *ptx = mem_keep_reserve(diag) ? ptx_parse_strictly(text, strlen(text), diag) : NULL;
  if (!ptx) return NULL;
  Compiled *result = mem_alloc(1, sizeof *result);
  result->ptx = ptx;
  DebugInfo info = debuginfo_read(ptx, false);
  VEC_EACH (function, ptx->functions)
    if (function->is_kernel && function->is_defined) add_signature(result, &info, function);
  debuginfo_free(&info);
  return result;
}
