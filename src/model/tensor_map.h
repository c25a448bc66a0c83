/* tensor_map.h: what the 128 bytes of a CUtensorMap hold in the simulator. A GPU's are laid out in a
 * way of its own, which nothing here reads. */
#ifndef CUSH_MODEL_TENSOR_MAP_H
#define CUSH_MODEL_TENSOR_MAP_H

#include "ptx/ptx.h"

enum { TENSOR_MAP_BYTES = 128, MAX_TENSOR_AXES = 5, TENSOR_MAP_MARK = 0x70616d74 };

/* In the order of CUtensorMapDataType. */
typedef enum {
  TENSOR_U8,
  TENSOR_U16,
  TENSOR_U32,
  TENSOR_S32,
  TENSOR_U64,
  TENSOR_S64,
  TENSOR_F16,
  TENSOR_F32,
  TENSOR_F64,
  TENSOR_BF16,
  TENSOR_F32_FTZ,
  TENSOR_TF32,
  TENSOR_TF32_FTZ,
  TENSOR_TYPE_COUNT
} TensorType;

/* The fields are cuTensorMapEncodeTiled's arguments. Axis 0 is the innermost. */
typedef struct {
  uint64_t address;
  uint64_t sizes[MAX_TENSOR_AXES];
  uint64_t strides_bytes[MAX_TENSOR_AXES - 1]; /* from axis 1 on */
  uint32_t box[MAX_TENSOR_AXES];
  uint32_t mark;
  uint8_t steps[MAX_TENSOR_AXES];
  uint8_t axes, type, interleave, swizzle, promotion, fills_nan;
  uint8_t unused[13];
} TensorMap;

_Static_assert(sizeof(TensorMap) == TENSOR_MAP_BYTES, "a tensor map has a CUtensorMap's size");

/* Fails, saying why, for what an H100's driver refuses. */
bool tensor_map_check(const TensorMap *map, Diag *diag);

/* The rest are for a map that passes. */
PtxType tensor_map_type(const TensorMap *map);

/* What a step along axis 0 takes: an element, or a group of interleaved ones. */
static inline unsigned tensor_map_unit_bytes(const TensorMap *map) {
  return map->interleave ? 8u << map->interleave : ptx_bits(tensor_map_type(map)) / 8;
}

/* How many places along an axis one copy visits. */
uint32_t tensor_map_count(const TensorMap *map, int axis);

#endif
