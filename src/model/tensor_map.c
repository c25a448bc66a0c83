#include "model/tensor_map.h"

#include <inttypes.h>

enum { MAX_BOX = 256, MAX_STEP = 8, MAX_BOX_BYTES = 228 << 10 };

PtxType tensor_map_type(const TensorMap *map) {
  static const PtxType TYPES[TENSOR_TYPE_COUNT] = {
      T_U8, T_U16, T_U32, T_S32, T_U64, T_S64, T_F16, T_F32, T_F64, T_BF16, T_F32, T_TF32, T_TF32};
  return TYPES[map->type];
}

/* With an interleave, the axis before the last counts groups of channels, and a copy takes one. */
uint32_t tensor_map_count(const TensorMap *map, int axis) {
  if (axis >= map->axes || (map->interleave && axis == map->axes - 2)) return 1;
  const uint32_t step = axis || map->interleave ? map->steps[axis] : 1;
  return (map->box[axis] + step - 1) / step;
}

static bool check_axis(const TensorMap *map, int axis, unsigned align_bytes, Diag *diag) {
  if (!map->sizes[axis] || map->sizes[axis] > (uint64_t)1 << 32)
    return diag_fail(diag, 0, "an axis has 1 to 2^32 elements; got %" PRIu64, map->sizes[axis]);
  if (!map->box[axis] || map->box[axis] > MAX_BOX)
    return diag_fail(diag, 0, "a box has 1 to %d elements along each axis; got %u", MAX_BOX,
                     map->box[axis]);
  if (!map->steps[axis] || map->steps[axis] > MAX_STEP)
    return diag_fail(diag, 0, "an element stride is 1 to %d; got %u", MAX_STEP, map->steps[axis]);
  const uint64_t stride = axis ? map->strides_bytes[axis - 1] : 0;
  return !(stride % align_bytes || stride >> 40) ||
         diag_fail(
             diag, 0,
             "a stride, such as a row's bytes, is a multiple of %u and below 2^40; got %" PRIu64,
             align_bytes, stride);
}

static bool check_box(const TensorMap *map, Diag *diag) {
  const unsigned row_bytes = map->box[0] * ptx_bits(tensor_map_type(map)) / 8;
  if (row_bytes % 16)
    return diag_fail(diag, 0, "a box's rows take a multiple of 16 bytes; got %u", row_bytes);
  if (map->swizzle && !map->interleave && row_bytes > 16u << map->swizzle)
    return diag_fail(diag, 0, "with a swizzle of %u bytes, a box's rows take at most that; got %u",
                     16u << map->swizzle, row_bytes);
  uint64_t bytes = tensor_map_unit_bytes(map);
  for (int axis = 0; axis < map->axes; axis++) bytes *= tensor_map_count(map, axis);
  return bytes <= MAX_BOX_BYTES ||
         diag_fail(diag, 0, "a box takes at most %d bytes, to fit shared memory; got %" PRIu64,
                   MAX_BOX_BYTES, bytes);
}

bool tensor_map_check(const TensorMap *map, Diag *diag) {
  const struct {
    const char *name;
    unsigned value, count;
  } CHOICES[] = {{"data type", map->type, TENSOR_TYPE_COUNT},
                 {"interleave", map->interleave, 3},
                 {"swizzle", map->swizzle, 4},
                 {"L2 promotion", map->promotion, 4},
                 {"fill", map->fills_nan, 2}};
  for (size_t i = 0; i < COUNT_OF(CHOICES); i++)
    if (CHOICES[i].value >= CHOICES[i].count)
      return diag_fail(diag, 0, "%u is no %s that an H100 has", CHOICES[i].value, CHOICES[i].name);
  const unsigned least_axes = map->interleave ? 3 : 1, align_bytes = map->interleave == 2 ? 32 : 16;
  if (map->axes < least_axes || map->axes > MAX_TENSOR_AXES)
    return diag_fail(diag, 0, "a tensor map%s has %u to %d axes; got %u",
                     map->interleave ? " with an interleave" : "", least_axes, MAX_TENSOR_AXES,
                     map->axes);
  if (map->address % align_bytes)
    return diag_fail(diag, 0, "the tensor's address must be a multiple of %u", align_bytes);
  if (map->fills_nan && !ptx_is_float(tensor_map_type(map)))
    return diag_fail(diag, 0, "only floats can be filled with NaN");
  for (int axis = 0; axis < map->axes; axis++)
    if (!check_axis(map, axis, align_bytes, diag)) return false;
  return check_box(map, diag);
}
