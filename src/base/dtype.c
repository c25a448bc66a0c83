#include "base/dtype.h"

#include <math.h>
#include <string.h>

#include "base/floats.h"

#define X(id, name, bytes, kind) [id] = {name, bytes, kind},
const DtypeInfo dtype_info[DTYPE_COUNT] = {DTYPES(X)};
#undef X

bool dtype_find(const char *name, Dtype *out) {
  for (*out = 0; *out < DTYPE_COUNT; ++*out)
    if (!strcmp(name, dtype_info[*out].name)) return true;
  return false;
}

void dtype_range(Dtype dtype, int64_t *least, int64_t *greatest) {
  const size_t bits = 8 * dtype_bytes(dtype);
  const char kind = dtype_info[dtype].kind;
  *least = bits == 64 ? INT64_MIN : kind == 'u' ? 0 : -((int64_t)1 << (bits - 1));
  *greatest = bits == 64 ? INT64_MAX : ((int64_t)1 << (bits - (kind == 'i'))) - 1;
}

bool dtype_store_integer(Dtype dtype, int64_t value, void *element) {
  if (dtype == DTYPE_F32) return dtype_store_float(dtype, (float)value, element); /* rounds once */
  if (dtype_is_float(dtype)) return dtype_store_float(dtype, (double)value, element);
  int64_t least, greatest;
  dtype_range(dtype, &least, &greatest);
  if (value < least || value > greatest) return false;
  memcpy(element, &value, dtype_bytes(dtype));
  return true;
}

bool dtype_store_float(Dtype dtype, double value, void *element) {
  uint64_t bits;
  switch (dtype) {
    case DTYPE_F16: bits = float_encode(value, FORMAT_F16, ROUND_NEAREST); break;
    case DTYPE_BF16: bits = float_encode(value, FORMAT_BF16, ROUND_NEAREST); break;
    case DTYPE_F32: bits = f32_bits((float)value); break;
    case DTYPE_F64: bits = f64_bits(value); break;
    case DTYPE_U64:
      return value == floor(value) && value >= 0 && value < 0x1p64 &&
             dtype_store_integer(dtype, (int64_t)(uint64_t)value, element);
    default:
      return value == floor(value) && value >= -0x1p63 && value < 0x1p63 &&
             dtype_store_integer(dtype, (int64_t)value, element);
  }
  if (isfinite(value) && !isfinite(dtype_load_float(dtype, &bits))) return false;
  memcpy(element, &bits, dtype_bytes(dtype));
  return true;
}

int64_t dtype_load_integer(Dtype dtype, const void *element) {
  uint64_t bits = 0;
  memcpy(&bits, element, dtype_bytes(dtype));
  const size_t spare = dtype_info[dtype].kind == 'i' ? 64 - 8 * dtype_bytes(dtype) : 0;
  return (int64_t)(bits << spare) >> spare;
}

double dtype_load_float(Dtype dtype, const void *element) {
  const int64_t bits = dtype_load_integer(dtype, element);
  switch (dtype) {
    case DTYPE_F16: return float_decode((uint32_t)bits, FORMAT_F16);
    case DTYPE_BF16: return float_decode((uint32_t)bits, FORMAT_BF16);
    case DTYPE_F32: return f32_of((uint64_t)bits);
    case DTYPE_F64: return f64_of((uint64_t)bits);
    case DTYPE_U64: return (double)(uint64_t)bits;
    default: return (double)bits;
  }
}
