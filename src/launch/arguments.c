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

bool arguments_set_integer(Arguments *arguments, int index, int64_t value, Diag *diag) {
  const Param *param = param_at(arguments, index);
  if (param->kind == PARAM_BOOL && value != 0 && value != 1)
    return diag_fail(diag, 0, "%" PRId64 " is not a bool (true, false, 1 or 0)", value);
  return dtype_store_integer(param->dtype, value, arguments->params + param->offset_bytes) ||
         arguments_refuse_integer(param->dtype, value, diag);
}

bool arguments_set_float(Arguments *arguments, int index, double value, Diag *diag) {
  const Param *param = param_at(arguments, index);
  if (param->kind == PARAM_BOOL && value != 0 && value != 1)
    return diag_fail(diag, 0, "%.14g is not a bool (true, false, 1 or 0)", value);
  return dtype_store_float(param->dtype, value, arguments->params + param->offset_bytes) ||
         arguments_refuse_float(param->dtype, value, diag);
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
                      .is_output = !param->is_const && !is_table};
  if (is_table)
    array->label.element_type = "pointers";
  else if (param->has_dtype && param->element_bytes == dtype_bytes(param->dtype))
    array->label.element_type = dtype_info[view ? view->dtype : param->dtype].name;
  if (view) {
    array->address = view->address;
    array->label.bytes = view->bytes;
    if (!array->label.element_bytes) array->label.element_bytes = dtype_bytes(view->dtype);
  }
  memcpy(arguments->params + param->offset_bytes, &array->address, sizeof array->address);
  return true;
}
