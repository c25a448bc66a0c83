/* The instructions for textures and surfaces. Lanes that have one handle are served together. */
#include "sim/access.h"
#include "sim/sampler.h"

#define TEXEL_SITE(...) \
  { .is_piece = true, .used_bytes = UINT32_MAX, __VA_ARGS__ }
static const Site READ = TEXEL_SITE(.kind = ACCESS_READ);
static const Site WRITE = TEXEL_SITE(.kind = ACCESS_WRITE);
static const Site UPDATE = TEXEL_SITE(.kind = ACCESS_ATOMIC, .strength = STRENGTH_DEVICE);

/* What an instruction's name says of its image. */
typedef struct {
  int axes;
  bool is_layered, is_cube;
} Geometry;

static Geometry geometry_of(const PtxInstr *instr) {
  const bool is_cube = ptx_has(instr, M_cube) || ptx_has(instr, M_acube);
  return (Geometry){is_cube || ptx_has(instr, M_3d)                 ? 3
                    : ptx_has(instr, M_2d) || ptx_has(instr, M_a2d) ? 2
                                                                    : 1,
                    ptx_has(instr, M_a1d) || ptx_has(instr, M_a2d) || ptx_has(instr, M_acube),
                    is_cube};
}

/* The place of operand `i` in the op's list. */
static int place_of(const PtxInstr *instr, int i) {
  int place = 0;
  for (int k = ptx_destination(instr) != NULL; k < i; k++)
    place += ptx_item_count(&instr->operands[k]);
  return place;
}

static int count_of(const PtxInstr *instr, int i) {
  return i < instr->operand_count ? ptx_item_count(&instr->operands[i]) : 0;
}

/* The operand that holds offsets, if it is there. */
static int offsets_operand(const PtxInstr *instr) {
  return 3 + ptx_has(instr, M_level) + 2 * ptx_has(instr, M_grad);
}

bool texture_is_supported(const PtxInstr *instr) {
  const Geometry geometry = geometry_of(instr);
  const int at = ptx_destination(instr) ? 2 : 1, last = offsets_operand(instr);
  if (instr->op == OP_TXQ || instr->op == OP_SUQ)
    return instr->operands[at - 1].kind == OPERAND_REGISTER;
  if (instr->operands[at - 1].kind == OPERAND_VARIABLE ||
      count_of(instr, at) < geometry.axes + geometry.is_layered)
    return false;
  if (instr->op == OP_SURED) return instr->operation < M_cas && ptx_bits(instr->types[0]) >= 32;
  if (instr->op != OP_TEX && instr->op != OP_TLD4)
    return ptx_access_bytes(instr) <= MAX_TEXEL_BYTES &&
           count_of(instr, instr->op == OP_SULD ? 0 : 2) == instr->vector;
  /* An operand after those is a depth to compare with. */
  return count_of(instr, 0) >= instr->vector && instr->operand_count >= last &&
         (!ptx_has(instr, M_grad) ||
          MIN(count_of(instr, 3), count_of(instr, 4)) >= geometry.axes) &&
         (instr->operand_count == last ||
          (instr->operand_count == last + 1 && instr->operands[last].kind == OPERAND_LIST &&
           count_of(instr, last) >= geometry.axes));
}

/* Leaves in `mask` the lanes that have the first one's handle. */
static bool open_handle(Exec *x, const Op *op, uint32_t *mask, Texture *out) {
  const Opcode what = op->instr->op;
  const bool samples = what == OP_TEX || what == OP_TLD4 || what == OP_TXQ;
  const char *name = samples ? "texture" : "surface";
  const uint64_t handle = slot_get(x->banks, op->in[0], first_lane(*mask));
  *mask &= x->lanes->holding(slot_in(x->banks, op->in[0]), op->in[0].bits, handle);
  const RegionUse *use = uses_find(x, handle);
  *out = (Texture){0};
  if (use && use->whole.address == handle && use->bytes == sizeof *out)
    memcpy(out, use->data, sizeof *out);
  if (out->mark == (samples ? TEXTURE_MARK : SURFACE_MARK) &&
      image_check_format(&out->image, &(Diag){0}) && image_check_sizes(&out->image, &(Diag){0}) &&
      out->image.levels - 1u < MAX_LEVELS)
    return true;
  if (out->mark == (samples ? SURFACE_MARK : TEXTURE_MARK))
    return announce_invalid(x, op, *mask, "used a %s as a %s", samples ? "surface" : "texture",
                            name);
  if (memory_was_freed(x->run->memory, handle))
    return announce_invalid(x, op, *mask, "used a %s that had been destroyed", name);
  return announce_invalid(x, op, *mask,
                          "used 0x%llx as a %s, and nothing had created one with that handle",
                          (unsigned long long)handle, name);
}

/* A GPU gives zeros or rubbish for these. */
static bool suits(Exec *x, const Op *op, uint32_t mask, const Image *image) {
  const PtxInstr *instr = op->instr;
  const Geometry geometry = geometry_of(instr);
  const bool samples = instr->op == OP_TEX || instr->op == OP_TLD4;
  const bool fetches =
      samples && geometry.axes == 1 && !geometry.is_layered && !ptx_is_float(instr->types[1]);
  if (image->is_linear && !fetches)
    return announce_invalid(x, op, mask,
                            "sampled a texture of linear memory, which only tex1Dfetch reads");
  if (fetches && !image->is_linear)
    return announce_invalid(x, op, mask,
                            "called tex1Dfetch on a texture that is not of linear memory");
  if (samples && geometry.is_cube != image->is_cube)
    return announce_invalid(x, op, mask, "read a texture that is %s",
                            image->is_cube ? "a cubemap as one that is not" : "no cubemap as one");
  if (geometry.is_layered && !image->is_layered && !image->is_cube)
    return announce_invalid(x, op, mask, "asked for a layer of an array that has none");
  return true;
}

static void clear_results(Exec *x, const Op *op, uint32_t mask) {
  for (unsigned i = 0; i < op->out_count; i++) slot_fill(x, x->banks, op->out[i], 0, mask);
}

/* Textures */

static Sample sample_of(const Exec *x, const Op *op, unsigned lane) {
  const PtxInstr *instr = op->instr;
  const Geometry geometry = geometry_of(instr);
  const Slot *at = op->in + 1 + geometry.is_layered, *more = op->in + place_of(instr, 3);
  Sample sample = {
      .axes = geometry.axes,
      .is_indexed = !ptx_is_float(instr->types[1]),
      .is_cube = geometry.is_cube,
      .layer = geometry.is_layered ? (uint32_t)slot_get(x->banks, op->in[1], lane) : 0,
      .has_level = ptx_has(instr, M_level),
      .has_gradients = ptx_has(instr, M_grad),
      .gathered = instr->op != OP_TLD4
                      ? -1
                      : ptx_has(instr, M_g) + 2 * ptx_has(instr, M_b) + 3 * ptx_has(instr, M_a)};
  const uint32_t level = sample.has_level ? (uint32_t)slot_get(x->banks, *more, lane) : 0;
  sample.level = sample.is_indexed ? (float)(int32_t)level : f32_of(level);
  const int offsets = offsets_operand(instr);
  for (int axis = 0; axis < sample.axes; axis++) {
    const uint32_t bits = (uint32_t)slot_get(x->banks, at[axis], lane);
    const uint64_t offset = count_of(instr, offsets)
                                ? slot_get(x->banks, op->in[place_of(instr, offsets) + axis], lane)
                                : 0;
    sample.at[axis] = f32_of(bits);
    sample.index[axis] =
        (int32_t)((uint32_t)sign_extend(offset, 4) + (sample.is_indexed ? bits : 0));
    for (int i = 0; sample.has_gradients && i < 2; i++)
      sample.gradients[i][axis] =
          f32_of(slot_get(x->banks, op->in[place_of(instr, 3 + i) + axis], lane));
  }
  return sample;
}

static void give_channels(Exec *x, const Op *op, unsigned lane, uint32_t channels[4]) {
  const PtxType type = op->instr->types[0];
  for (int i = 0; ptx_part_bits(type) == 16 && i < 4; i++)
    channels[i] = (uint32_t)float_encode(f32_of(channels[i]), FORMAT_F16, ROUND_NEAREST);
  for (size_t i = 0; i < op->out_count; i++)
    slot_set(x->banks, op->out[i], lane,
             i >= MIN(op->instr->vector, 4 / ptx_parts(type)) ? 1 /* it is resident */
             : type == T_F16X2 ? channels[2 * i] | channels[2 * i + 1] << 16
                               : channels[i]);
}

static void sample_lanes(Exec *x, const Op *op, uint32_t mask, const Texture *texture) {
  Sample samples[WARP_LANES];
  Tap taps[WARP_LANES][MAX_TAPS];
  uint8_t texels[WARP_LANES][MAX_TAPS][MAX_TEXEL_BYTES];
  unsigned counts[WARP_LANES], most = 0;
  EACH_LANE (lane, mask) {
    counts[lane] = sampler_find_taps(texture, samples[lane] = sample_of(x, op, lane), taps[lane]);
    most = MAX(most, counts[lane]);
  }
  const unsigned bytes = image_texel_bytes(&texture->image);
  Lanes tags;
  lanes_fill(&tags, 64, access_tag_of_whole(x, texture->image.address));
  Pointers pointers = {.tags = tags.wide};
  for (unsigned i = 0; i < most; i++) {
    uint32_t readers = 0;
    EACH_LANE (lane, mask)
      if (i < counts[lane] && (pointers.addresses[lane] = taps[lane][i].address))
        readers |= 1u << lane;
    _Alignas(64) uint8_t values[WARP_LANES * MAX_TEXEL_BYTES];
    Access access;
    access_begin(&access, actor_of(x, op, readers), &READ, bytes, bytes);
    access_read(x, &pointers, &access, values);
    EACH_LANE (lane, readers) memcpy(texels[lane][i], values + (size_t)lane * bytes, bytes);
  }
  EACH_LANE (lane, mask) {
    uint32_t channels[4];
    sampler_blend(texture, &samples[lane], taps[lane], counts[lane], texels[lane], channels);
    give_channels(x, op, lane, channels);
  }
}

/* A GPU hands over the bits whatever the thread asks for. */
static void check_type(Exec *x, const Op *op, uint32_t mask, const Texture *texture) {
  const bool gives_floats = texture->image.kind == TEXELS_FLOAT || texture->gives_unit_values;
  if (gives_floats == ptx_is_float(op->instr->types[0])) return;
  const Finding finding = {
      .cause = CAUSE_INVALID,
      .is_warning = true,
      .text = gives_floats ? "read a texture of floats as integers, and got their bits"
                           : "read a texture of integers as floats, and got their bits"};
  announce_mistake(x, &(Mistake){actor_of(x, op, mask), finding, .is_refusal = false});
}

void exec_texture(Exec *x, const Op *op, uint32_t mask) {
  for (uint32_t group; mask; mask &= ~group) {
    Texture texture;
    group = mask;
    if (open_handle(x, op, &group, &texture) && suits(x, op, group, &texture.image)) {
      check_type(x, op, group, &texture);
      sample_lanes(x, op, group, &texture);
    } else {
      clear_results(x, op, group);
    }
  }
}

static uint32_t answer(const PtxInstr *instr, const Image *whole, uint32_t level) {
  const Image image = image_level(whole, MIN(level, whole->levels - 1u));
  if (ptx_has(instr, M_num_mipmap_levels)) return whole->levels;
  if (ptx_has(instr, M_array_size))
    return image.is_layered ? image.sizes[2] / (image.is_cube ? CUBE_FACES : 1) : 0;
  return image.sizes[ptx_has(instr, M_height) + 2 * ptx_has(instr, M_depth)];
}

void exec_texture_query(Exec *x, const Op *op, uint32_t mask) {
  for (uint32_t group; mask; mask &= ~group) {
    Texture texture;
    group = mask;
    const bool is_open = open_handle(x, op, &group, &texture);
    EACH_LANE (lane, group) {
      const uint32_t level = (uint32_t)slot_get(x->banks, op->in[1], lane);
      slot_set(x->banks, op->out[0], lane, is_open ? answer(op->instr, &texture.image, level) : 0);
    }
  }
}

/* Surfaces */

/* Returns whether the lane has a place. The first coordinate counts bytes. */
static bool place_lane(Exec *x, const Op *op, unsigned lane, const Image *image,
                       uint64_t *address) {
  const PtxInstr *instr = op->instr;
  const Geometry geometry = geometry_of(instr);
  const int64_t bytes = ptx_access_bytes(instr), row_bytes = (int64_t)image_row_bytes(image);
  const int64_t limits[3] = {row_bytes / bytes * bytes, MAX(image->sizes[1], 1),
                             MAX(image->sizes[2], 1)};
  int64_t at[3] = {0};
  for (int axis = 0; axis < geometry.axes; axis++)
    at[axis] = (int32_t)slot_get(x->banks, op->in[1 + geometry.is_layered + axis], lane);
  if (geometry.is_layered) at[2] = (uint16_t)slot_get(x->banks, op->in[1], lane);
  for (int axis = 0; axis < 3; axis++) {
    if (at[axis] >= 0 && at[axis] < limits[axis]) continue;
    if (ptx_has(instr, M_trap)) {
      const Finding finding = {.cause = CAUSE_SURFACE,
                               .first = {.has_action = true, .action = op->site.kind},
                               .text = axis == 2 && geometry.is_layered
                                           ? "layer"
                                           : (const char *[]){"x", "y", "z"}[axis],
                               .row = {at[axis], limits[axis]}};
      announce_mistake(x, &(Mistake){actor_of(x, op, 1u << lane), finding, .is_refusal = true});
    }
    if (!ptx_has(instr, M_clamp) || !limits[axis]) return false;
    at[axis] = at[axis] < 0 ? 0 : limits[axis] - (axis ? 1 : bytes);
  }
  if (at[0] % bytes)
    return announce_invalid(
        x, op, 1u << lane,
        "gave a surface x = %lld for an access of %lld bytes; x counts bytes, so "
        "multiply it by the element's size",
        (long long)at[0], (long long)bytes);
  *address = image->address + (uint64_t)((at[2] * limits[1] + at[1]) * row_bytes + at[0]);
  return true;
}

static void reduce(Exec *x, const Access *access, const void *context) {
  const Op *op = context;
  Lanes spare;
  const void *operands = slot_view(x->banks, op->in[op->in_count - 1], 8 * access->bytes, &spare);
  undefined_check(x, access);
  x->has_updated |=
      x->lanes->update(access, &(Atomic){op->instr, operands, operands, .offset_bytes = 0});
}

static void move_lanes(Exec *x, const Op *op, uint32_t mask, const Image *image) {
  const PtxInstr *instr = op->instr;
  const unsigned bytes = ptx_access_bytes(instr), part_bytes = bytes / instr->vector;
  const Slot *parts = instr->op == OP_SULD ? op->out : op->in + op->in_count - instr->vector;
  Lanes tags;
  lanes_fill(&tags, 64, access_tag_of_whole(x, image->address));
  Pointers pointers = {.tags = tags.wide};
  uint32_t placed = 0;
  EACH_LANE (lane, mask)
    placed |= (uint32_t)place_lane(x, op, lane, image, &pointers.addresses[lane]) << lane;
  _Alignas(64) uint8_t values[WARP_LANES * MAX_TEXEL_BYTES] = {0};
  Access access;
  access_begin(&access, actor_of(x, op, placed),
               instr->op == OP_SULD   ? &READ
               : instr->op == OP_SUST ? &WRITE
                                      : &UPDATE,
               bytes, bytes);
  if (instr->op == OP_SURED) return (void)access_run(x, &pointers, &access, reduce, op);
  if (instr->op == OP_SULD) access_read(x, &pointers, &access, values);
  EACH_LANE (lane, mask) {
    for (unsigned i = 0; i < instr->vector; i++) {
      uint8_t *at = values + (size_t)lane * bytes + (size_t)i * part_bytes;
      uint64_t value = instr->op == OP_SULD ? 0 : slot_get(x->banks, parts[i], lane);
      memcpy(instr->op == OP_SULD ? (void *)&value : at, instr->op == OP_SULD ? (void *)at : &value,
             part_bytes);
      if (instr->op == OP_SULD) slot_set(x->banks, parts[i], lane, value);
    }
  }
  if (instr->op == OP_SUST) access_write(x, &pointers, &access, values);
}

void exec_surface(Exec *x, const Op *op, uint32_t mask) {
  for (uint32_t group; mask; mask &= ~group) {
    Texture surface;
    group = mask;
    if (open_handle(x, op, &group, &surface) && suits(x, op, group, &surface.image))
      move_lanes(x, op, group, &surface.image);
    else
      clear_results(x, op, group);
  }
}
