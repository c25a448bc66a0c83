/* Copies through a tensor map, and the instructions that change a map. */
#include <inttypes.h>

#include "model/tensor_map.h"
#include "sim/bulk.h"

enum { MAP_ALIGN_BYTES = 64, TILE_ALIGN_BYTES = 128, NAN_FILL = 0x7ff7 };

/* The unit that makes copies keeps maps in a cache of its own, so no thread races with it for them. */
static const Site MAP_READ = {.kind = ACCESS_READ, .is_run = true, .is_unheard = true};

/* A box of a tensor, with its rows side by side in `bytes`. */
typedef struct {
  TensorMap map;
  int32_t at[MAX_TENSOR_AXES];
  size_t row_bytes, rows;
  uint8_t *bytes;
} Box;

static bool read_map(const Copier *copier, Pointer at, TensorMap *map) {
  Exec *x = copier->x;
  const uint64_t slot = at.address >> SLOT_SHIFT;
  const uint32_t lane = copier->actor.mask;
  if (slot == SLOT_LOCAL || slot == SLOT_SHARED)
    return announce_invalid(
        x, copier->op, lane,
        "used a tensor map in %s; it must be in global or constant memory, or a "
        "const __grid_constant__ parameter",
        slot == SLOT_LOCAL ? "a local copy" : "shared memory");
  if (!access_fetch(x, copier->actor, &MAP_READ, at.address, at.tag, map, sizeof *map,
                    MAP_ALIGN_BYTES))
    return false;
  Diag diag;
  if (map->mark != TENSOR_MAP_MARK)
    return announce_invalid(x, copier->op, lane, "used a tensor map that nothing had encoded");
  return tensor_map_check(map, &diag) ||
         announce_invalid(x, copier->op, lane, "used a bad tensor map: %s", diag.message);
}

static bool may_reduce(PtxModifier operation, PtxType type) {
  const bool is_integer = !ptx_is_float(type) && ptx_bits(type) >= 32;
  if (operation == M_add) return ptx_is_float(type) || (is_integer && type != T_S64);
  if (operation == M_min || operation == M_max)
    return is_integer || type == T_F16 || type == T_BF16;
  return operation == M_inc || operation == M_dec ? type == T_U32 : is_integer;
}

/* Each of these stops a kernel on a GPU. */
static bool check_box(const Copier *copier, const Box *box, Pointer tile, int axes) {
  Exec *x = copier->x;
  const Op *op = copier->op;
  const uint32_t lane = copier->actor.mask;
  if (axes != box->map.axes)
    return announce_invalid(x, op, lane, "gave %d coordinates for a tensor map of %u axes", axes,
                            box->map.axes);
  if ((int64_t)box->at[0] * tensor_map_unit_bytes(&box->map) % PIECE_BYTES)
    return announce_invalid(x, op, lane,
                            "started a box at element %" PRId32
                            " of its row, which is no multiple of 16 bytes",
                            box->at[0]);
  for (int axis = 0; op->instr->op == OP_TENSOR_STORE && axis < axes; axis++)
    if (box->at[axis] < 0)
      return announce_invalid(
          x, op, lane, "stored a box at coordinate %" PRId32 "; only a load may start below 0",
          box->at[axis]);
  if (copier->reduction && !may_reduce(op->instr->operation, tensor_map_type(&box->map)))
    return announce_invalid(x, op, lane, "asked for .%s of a tensor of %s, which no GPU has",
                            ptx_modifier_names[op->instr->operation],
                            ptx_type_info[tensor_map_type(&box->map)].name);
  if (tile.address % TILE_ALIGN_BYTES == 0) return true;
  const Site site = {.kind = op->instr->op == OP_TENSOR_LOAD ? ACCESS_WRITE : ACCESS_READ};
  return access_fetch(x, copier->actor, &site, tile.address, tile.tag, NULL, PIECE_BYTES,
                      TILE_ALIGN_BYTES);
}

/* Global memory */

/* Where a row of the box starts in the tensor's row, if that is inside the tensor. */
static bool find_row(const Box *box, size_t row, uint64_t *address) {
  const TensorMap *map = &box->map;
  *address = map->address;
  for (int axis = 1; axis < map->axes; row /= tensor_map_count(map, axis++)) {
    const int64_t at =
        box->at[axis] + (int64_t)(row % tensor_map_count(map, axis)) * map->steps[axis];
    if ((uint64_t)at >= map->sizes[axis]) return false;
    *address += (uint64_t)at * map->strides_bytes[axis - 1];
  }
  return true;
}

static void round_to_tf32(uint8_t *bytes, size_t count) {
  for (uint32_t *word = (uint32_t *)bytes; word < (uint32_t *)(bytes + count); word++)
    *word = (*word & INT32_MAX) > 0x7f800000 ? 0x7fffe000
                                             : (*word + 0xfff + (*word >> 13 & 1)) & ~0x1fffu;
}

/* An H100 stores whole pieces, even past a row's end. No harm is seen in that past an array's. */
static size_t stored_bytes(Exec *x, uint64_t address, size_t bytes) {
  const RegionUse *use = uses_find(x, address);
  const size_t whole = ROUND_UP(bytes, PIECE_BYTES);
  return use && address - use->whole.address + whole <= use->bytes ? whole : bytes;
}

static void move_rows(const Copier *copier, const Box *box, bool loads) {
  const TensorMap *map = &box->map;
  const int64_t unit = tensor_map_unit_bytes(map), step = map->interleave ? map->steps[0] : 1,
                count = tensor_map_count(map, 0);
  const int64_t run = step == 1 ? count : 1;
  const uint64_t tag = access_tag_of_whole(copier->x, map->address);
  for (size_t row = 0; row < box->rows; row++) {
    uint64_t start;
    for (int64_t i = 0; i < count && find_row(box, row, &start); i += run) {
      const int64_t at = box->at[0] + i * step, first = MAX(at, 0),
                    end = MIN(at + run, (int64_t)map->sizes[0]);
      if (first >= end) continue;
      const Pointer pointer = {start + (uint64_t)(first * unit), tag};
      uint8_t *own = box->bytes + row * box->row_bytes + (i + first - at) * unit;
      const size_t bytes = (size_t)((end - first) * unit);
      if (loads)
        bulk_read(copier, pointer, own, bytes);
      else
        bulk_write(copier, pointer, own, stored_bytes(copier->x, pointer.address, bytes));
      if (loads && tensor_map_type(map) == T_TF32) round_to_tf32(own, bytes);
    }
  }
}

/* Shared memory */

/* A swizzle trades pieces within a span, by the address of their 128 bytes. A narrower row takes a whole
 * span all the same. `image` has room for the box. */
static void move_tile(const Copier *copier, const Box *box, Pointer tile, uint8_t *image,
                      bool writes) {
  const TensorMap *map = &box->map;
  const size_t bytes = box->rows * box->row_bytes, span = (size_t)PIECE_BYTES << map->swizzle;
  const uint64_t traded = span - PIECE_BYTES;
  const bool has_gaps = map->swizzle && !map->interleave && box->row_bytes < span;
  const size_t whole_bytes = has_gaps ? 0 : bytes / span * span;
  if (!writes) bulk_read(copier, tile, image, whole_bytes);
  for (size_t at = 0; at < whole_bytes; at += PIECE_BYTES) {
    uint8_t *placed = image + (at ^ ((tile.address + at) >> 3 & traded));
    memcpy(writes ? placed : box->bytes + at, writes ? box->bytes + at : placed, PIECE_BYTES);
  }
  if (writes) bulk_write(copier, tile, image, whole_bytes);
  for (size_t at = whole_bytes; at < bytes; at += PIECE_BYTES) {
    const uint64_t plain =
        tile.address + (has_gaps ? at / box->row_bytes * span + at % box->row_bytes : at);
    const Pointer piece = {plain ^ (plain >> 3 & traded), tile.tag};
    if (writes)
      bulk_write(copier, piece, box->bytes + at, PIECE_BYTES);
    else
      bulk_read(copier, piece, box->bytes + at, PIECE_BYTES);
  }
}

static void copy_box(Copier copier) {
  const Op *op = copier.op;
  const bool loads = op->instr->op == OP_TENSOR_LOAD;
  const int axes = ptx_item_count(&op->instr->operands[1 + loads]);
  const Pointer tile = bulk_pointer(&copier, !loads);
  Box box = {.rows = 1};
  for (int axis = 0; axis < MIN(axes, MAX_TENSOR_AXES); axis++)
    box.at[axis] = (int32_t)slot_get(copier.x->banks, op->in[axis], first_lane(copier.actor.mask));
  /* On a GPU the kernel would end, so nobody should be left to wait for these bytes. */
  if (!read_map(&copier, bulk_pointer(&copier, loads), &box.map) ||
      !check_box(&copier, &box, tile, axes))
    return run_halt(copier.x->run);

  box.row_bytes = (size_t)tensor_map_count(&box.map, 0) * tensor_map_unit_bytes(&box.map);
  for (int axis = 1; axis < axes; axis++) box.rows *= tensor_map_count(&box.map, axis);
  const size_t bytes = box.rows * box.row_bytes;
  box.bytes = bulk_stage(copier.x, 2 * bytes);
  if (!loads) {
    const PtxType type = tensor_map_type(&box.map);
    const PtxInstr reduction = {.types = {type == T_TF32 ? T_F32 : type},
                                .operation = op->instr->operation};
    if (copier.reduction) copier.reduction = &reduction;
    copier.flushes = box.map.type == TENSOR_F32_FTZ || box.map.type == TENSOR_TF32_FTZ;
    move_tile(&copier, &box, tile, box.bytes + bytes, false);
    move_rows(&copier, &box, false);
    return bulk_start_in_group(&copier, tile, 0);
  }
  memset(box.bytes, 0, bytes);
  for (size_t at = 0; box.map.fills_nan && at < bytes / 2; at++)
    ((uint16_t *)box.bytes)[at] = NAN_FILL;
  move_rows(&copier, &box, true);
  EACH_LANE (rank, bulk_destinations(&copier, op->in[axes])) {
    const Pointer to = bulk_in_block(&copier, tile, rank);
    move_tile(&copier, &box, to, box.bytes + bytes, true);
    bulk_start_signalling(&copier, to, bulk_in_block(&copier, bulk_pointer(&copier, 2), rank),
                          bytes);
  }
}

void exec_copy_tensor(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask)
    copy_box((Copier){x, op, actor_of(x, op, 1u << lane),
                      ptx_has(op->instr, M_reduce) ? op->instr : NULL, .align_bytes = PIECE_BYTES});
}

/* Changing a map */

static const Site PLAIN_READ = {
    .kind = ACCESS_READ, .is_piece = true, .is_run = true, .used_bytes = UINT32_MAX};
static const Site PLAIN_WRITE = {
    .kind = ACCESS_WRITE, .is_piece = true, .is_run = true, .used_bytes = UINT32_MAX};

static bool move_map(const Copier *copier, const Site *site, int nth, TensorMap *map) {
  const Pointer at = bulk_pointer(copier, nth);
  return access_fetch(copier->x, copier->actor, site, at.address, at.tag, map, sizeof *map,
                      MAP_ALIGN_BYTES);
}

/* PTX numbers the types in another order than the driver. */
static uint8_t type_numbered(uint64_t number) {
  static const uint8_t LATER[] = {TENSOR_F32_FTZ, TENSOR_F64, TENSOR_BF16};
  return number - 8 < COUNT_OF(LATER) ? LATER[number - 8] : (uint8_t)MIN(number, UINT8_MAX);
}

static void replace(const PtxInstr *instr, TensorMap *map, uint64_t axis, uint64_t value) {
  const uint8_t small = (uint8_t)MIN(value, UINT8_MAX);
  if (ptx_has(instr, M_global_address)) map->address = value;
  if (ptx_has(instr, M_rank)) map->axes = small + 1;
  if (ptx_has(instr, M_elemtype)) map->type = type_numbered(value);
  if (ptx_has(instr, M_interleave_layout)) map->interleave = small;
  if (ptx_has(instr, M_swizzle_mode)) map->swizzle = small;
  if (ptx_has(instr, M_fill_mode)) map->fills_nan = small;
  if (axis >= MAX_TENSOR_AXES) return;
  if (ptx_has(instr, M_box_dim)) map->box[axis] = (uint32_t)value;
  if (ptx_has(instr, M_global_dim)) map->sizes[axis] = (uint32_t)value;
  if (ptx_has(instr, M_element_stride)) map->steps[axis] = small;
  if (ptx_has(instr, M_global_stride) && axis < MAX_TENSOR_AXES - 1)
    map->strides_bytes[axis] = value;
}

/* A kernel may build a whole map from zeros. */
void exec_map_replace(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask) {
    const Copier copier = {x, op, .actor = actor_of(x, op, 1u << lane)};
    TensorMap map;
    if (!move_map(&copier, &MAP_READ, 0, &map)) continue;
    replace(op->instr, &map, slot_get(x->banks, op->in[0], lane),
            slot_get(x->banks, op->in[op->in_count - 1], lane));
    map.mark = TENSOR_MAP_MARK;
    move_map(&copier, &PLAIN_WRITE, 0, &map);
  }
}

void exec_map_copy(Exec *x, const Op *op, uint32_t mask) {
  if (!warp_gather(x, op, mask)) return;
  const Sync met = {.kind = SYNC_WARP, .actor = actor_of(x, op, mask)};
  const Copier copier = {x, op, .actor = actor_of(x, op, mask & -mask)};
  TensorMap map;
  announce_sync(x, met);
  if (move_map(&copier, &PLAIN_READ, 1, &map)) move_map(&copier, &PLAIN_WRITE, 0, &map);
  announce_sync(x, met);
}
