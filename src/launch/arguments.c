#include "launch/arguments.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const Param *param_at(const Arguments *arguments, int index) {
  return &arguments->kernel->signature->params[index];
}

static bool refuse(Dtype dtype, const char *value, Diag *diag) {
  const char *name = dtype_info[dtype].name;
  if (dtype_is_float(dtype)) return diag_fail(diag, 0, "%s is too large for %s", value, name);
  if (dtype == DTYPE_U64)
    return diag_fail(diag, 0, "%s does not fit u64 (0 to %" PRIu64 ")", value, UINT64_MAX);
  int64_t least, greatest;
  dtype_range(dtype, &least, &greatest);
  return diag_fail(diag, 0, "%s does not fit %s (%" PRId64 " to %" PRId64 ")", value, name, least,
                   greatest);
}

bool arguments_refuse_integer(Dtype dtype, int64_t value, Diag *diag) {
  char text[32];
  snprintf(text, sizeof text, "%" PRId64, value);
  return refuse(dtype, text, diag);
}

bool arguments_refuse_float(Dtype dtype, double value, Diag *diag) {
  char text[32];
  snprintf(text, sizeof text, "%.14g", isnan(value) ? NAN : value);
  if (dtype_is_float(dtype) || value == floor(value)) return refuse(dtype, text, diag);
  return diag_fail(diag, 0, "%s is not an integer%s", text,
                   isnan(value) ? "" : " (// divides and rounds down)");
}

/* PTX's integers have no sign of their own. */
static bool set_bits(Arguments *arguments, const Param *param, int64_t value, Diag *diag) {
  const unsigned bits = 8 * (unsigned)param->bytes;
  if (bits < 64 && (value < -((int64_t)1 << (bits - 1)) || value >= (int64_t)1 << bits))
    return diag_fail(diag, 0, "%" PRId64 " does not fit %u bits", value, bits);
  memcpy(arguments->params + param->offset_bytes, &value, param->bytes);
  return true;
}

bool arguments_set_integer(Arguments *arguments, int index, int64_t value, Diag *diag) {
  const Param *param = param_at(arguments, index);
  if (param->is_untyped && !dtype_is_float(param->dtype))
    return set_bits(arguments, param, value, diag);
  if (param->kind == PARAM_BOOL && value != 0 && value != 1)
    return diag_fail(diag, 0, "%" PRId64 " is not a bool (true, false, 1 or 0)", value);
  return dtype_store_integer(param->dtype, value, arguments->params + param->offset_bytes) ||
         arguments_refuse_integer(param->dtype, value, diag);
}

bool arguments_set_float(Arguments *arguments, int index, double value, Diag *diag) {
  const Param *param = param_at(arguments, index);
  if (param->kind == PARAM_BOOL && value != 0 && value != 1)
    return diag_fail(diag, 0, "%.14g is not a bool (true, false, 1 or 0)", value);
  Dtype dtype = param->dtype;
  if (!param->has_dtype) dtype = param->bytes == sizeof(float) ? DTYPE_F32 : DTYPE_F64;
  if (param->is_untyped && !dtype_is_float(dtype) && value == floor(value) && fabs(value) < 0x1p63)
    return set_bits(arguments, param, (int64_t)value, diag);
  return dtype_store_float(dtype, value, arguments->params + param->offset_bytes) ||
         arguments_refuse_float(dtype, value, diag);
}

bool arguments_set_bytes(Arguments *arguments, int index, Span bytes, Diag *diag) {
  const Param *param = param_at(arguments, index);
  if (bytes.len != param->bytes)
    return diag_fail(diag, 0, "it takes %zu bytes, padding included, but the string has %zu",
                     param->bytes, bytes.len);
  memcpy(arguments->params + param->offset_bytes, bytes.text, bytes.len);
  return true;
}

bool arguments_view_fits(const Param *param, const View *view, Diag *diag) {
  if (!memory_is_usable(view->memory, diag)) return false;
  if (!param->has_dtype || param->dtype == view->dtype) return true;
  const size_t bytes = dtype_bytes(param->dtype);
  const bool takes_integers = !dtype_is_float(param->dtype) || bytes == 2;
  if (takes_integers && !dtype_is_float(view->dtype) && dtype_bytes(view->dtype) == bytes)
    return true;
  const char *wanted = dtype_info[param->dtype].name;
  return diag_fail(diag, 0, "expected a buffer of %s, got one of %s (:astype(\"%s\") converts it)",
                   wanted, dtype_info[view->dtype].name, wanted);
}

bool arguments_set_view(Arguments *arguments, int index, const View *view, Diag *diag) {
  const Param *param = param_at(arguments, index);
  const bool is_table = param->kind == PARAM_POINTERS;
  if (view &&
      !(is_table ? memory_is_usable(view->memory, diag) : arguments_view_fits(param, view, diag)))
    return false;
  ArrayArgument *array = &arguments->arrays[index];
  *array =
      (ArrayArgument){.label = {.name = param->name,
                                .element_bytes = is_table ? sizeof(uint64_t) : param->element_bytes,
                                .space = SPACE_GLOBAL},
                      .is_record = !param->has_dtype,
                      .is_restrict = strcasestr(param->declaration, "restrict") != NULL,
                      .is_output = !param->is_const && !is_table};
  if (is_table)
    array->label.element_type = "pointers";
  else if (param->has_dtype && param->element_bytes == dtype_bytes(param->dtype))
    array->label.element_type = dtype_info[view ? view->dtype : param->dtype].name;
  if (view && param->is_untyped) {
    array->label.element_type = dtype_info[view->dtype].name;
    array->is_record = dtype_bytes(view->dtype) == 1;
  }
  if (view) {
    array->address = view->address;
    array->label.bytes = view->bytes;
    if (!array->label.element_bytes) array->label.element_bytes = dtype_bytes(view->dtype);
  }
  memcpy(arguments->params + param->offset_bytes, &array->address, sizeof array->address);
  return true;
}

bool arguments_set_address(Arguments *arguments, int index, uint64_t address, Diag *diag) {
  Kernel *kernel = arguments->kernel;
  Memory *memory = device_allocation_at(kernel->program->device, address);
  const PtxEffect effect = kernel_effect(kernel, index);
  if (address && !memory && (effect.reads || effect.writes))
    return diag_fail(diag, 0,
                     "the kernel uses it as an address, and 0x%" PRIx64 " is in no live buffer",
                     address);
  if (!arguments_set_view(arguments, index, NULL, diag)) return false;
  memcpy(arguments->params + param_at(arguments, index)->offset_bytes, &address, sizeof address);
  if (!memory) return true;
  arguments->arrays[index].address = address;
  arguments->arrays[index].label.bytes = memory->address + memory->bytes - address;
  return true;
}
