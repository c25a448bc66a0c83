/* shapes.h: finds where the lanes of an access point.
 *
 * All that the bounds need to know of a whole warp's addresses is their shape: the first, and how the
 * others lie around it. That is worked out once for a register, however many accesses use it. */
#ifndef CUSH_LANES_SHAPES_H
#define CUSH_LANES_SHAPES_H

#include "sim/access.h"
#include "sim/lanes/formats.h"

#define TOO_FAR ((u64)1 << 62)

/* It lives in a slot of 64 bits. */
typedef struct {
  Octet steps[OCTETS]; /* from the first lane's address */
  u64 first;
  s64 least;  /* of the steps */
  u64 span;   /* from there to the greatest; or TOO_FAR, and then nothing else holds */
  u32 bits;   /* has every low zero that the steps share */
  s32 stride; /* from each lane to the next, if that is always the same; else below 0 */
  bool is_bunched;
} Shape;

_Static_assert(sizeof(Shape) <= MAX_SLOT_BYTES, "a shape must fit a slot");

/* Whether each octet of lanes stays within eight words from its first lane's, as rows of a block and
 * broadcasts do, and so needs only one load. */
INLINE bool are_bunched(const Octet steps[OCTETS]) {
  Octet apart = {0};
  EACH_OCTET (i) apart |= steps[i] - steps[i][0];
  return !octet_has_any(apart, octet_of(~(u32)(sizeof(Octet) - 1)));
}

/* Completes a shape from its steps, in units of `scale` bytes. `second` is the second lane's. */
INLINE void measure(Shape *shape, const Octet steps[OCTETS], u32 second, u32 scale, bool is_far) {
  Octet off_line = {0}, line = OCTET_LANES * second;
  EACH_OCTET (i) {
    shape->steps[i] = steps[i] * scale;
    off_line |= steps[i] ^ line;
    line += 8 * second;
  }
  u64 span = (u64)(WARP_LANES - 1) * second;
  if (!octet_has_any(off_line, off_line) && span <= INT32_MAX) {
    shape->least = 0;
    shape->bits = second * scale;
    shape->stride = (s32)(second * scale);
    shape->is_bunched = second * scale <= 4;
  } else {
    const s32 least = octets_extreme(steps, false);
    span = (u64)((s64)octets_extreme(steps, true) - least);
    shape->least = (s64)least * scale;
    shape->bits = octets_bits(steps) * scale;
    shape->stride = -1;
    shape->is_bunched = are_bunched(shape->steps);
  }
  shape->span = is_far || span * scale > FAR_BYTES ? TOO_FAR : span * scale;
}

INLINE void shape_of_words(Shape *shape, const u32 *words, u32 scale) {
  Octet steps[OCTETS];
  EACH_OCTET (i) steps[i] = ((const Octet *)words)[i] - words[0];
  shape->first = words[0];
  measure(shape, steps, words[1] - words[0], scale, false);
}

/* With 2^31 added, a step that fits a word has nothing in its high word. */
INLINE Octet wide_steps(const u64 *addresses, size_t i, u64 start, Quartet high[2]) {
  const Quartet *pair = (const Quartet *)addresses + 2 * i;
  high[0] = pair[0] - (start - SIGN32);
  high[1] = pair[1] - (start - SIGN32);
  return octet_of_low_words(high[0], high[1]) ^ SIGN32;
}

INLINE void shape_of_doubles(Shape *shape, const u64 *addresses) {
  Octet steps[OCTETS];
  Quartet far = {0}, high[2];
  EACH_OCTET (i) {
    steps[i] = wide_steps(addresses, i, addresses[0], high);
    far |= high[0] | high[1];
  }
  shape->first = addresses[0];
  measure(shape, steps, (u32)(addresses[1] - addresses[0]), 1,
          octet_has_any((Octet)far, (Octet)(~(u64)UINT32_MAX + (Quartet){0})));
}

INLINE s64 index_at(const Address *address, u32 index) {
  return address->is_index_signed ? (s32)index : (s64)index;
}

/* The steps between indices are right only if none has wrapped around. */
INLINE void shape_of_indices(Shape *shape, const Exec *x, const Address *address) {
  const u32 *indices = slot_in(x->banks, address->index), scale = address->scale;
  shape_of_words(shape, indices, scale);
  const s64 first = index_at(address, indices[0]) * scale;
  const u64 lowest = (u64)(first + shape->least - address->least_scaled_index);
  if (lowest > address->scaled_index_span || shape->span > address->scaled_index_span - lowest)
    shape->span = TOO_FAR;
  shape->first = *(const u64 *)slot_in(x->banks, address->base) + (u64)first;
}

WARP_KERNEL(shape32) { shape_of_words(out, first, 1); }
WARP_KERNEL(shape64) { shape_of_doubles(out, first); }

typedef enum { BY_SHAPE, BY_INDICES, BY_DOUBLES, BY_WORDS } Addressing;

static Addressing addressing_of(const Address *address) {
  return address->shape.bits       ? BY_SHAPE
         : address->index.bits     ? BY_INDICES
         : address->base.bits > 32 ? BY_DOUBLES
                                   : BY_WORDS;
}

/* `spare` may hold the result. */
INLINE const Shape *shape_at(const Exec *x, const Address *address, Addressing how, Shape *spare) {
  if (how == BY_SHAPE) return slot_in(x->banks, address->shape);
  if (how == BY_INDICES) shape_of_indices(spare, x, address);
  if (how == BY_DOUBLES) shape_of_doubles(spare, slot_in(x->banks, address->base));
  if (how == BY_WORDS) shape_of_words(spare, slot_in(x->banks, address->base), 1);
  return spare;
}

/* The generic address of a lane whose base is this. */
INLINE u64 generic(const Address *address, u64 base) {
  base += (u64)address->offset_bytes;
  return address->is_shared ? SLOT_ADDRESS(SLOT_SHARED) + (u32)base : base;
}

/* Whether `bytes` at each lane are inside the array and aligned, with the first lane at `first`. */
INLINE bool shape_fits(const Shape *shape, const SimArray *array, u64 first, unsigned bytes,
                       unsigned align_bytes) {
  const u64 lowest = first - array->address + (u64)shape->least, size = array->label.bytes;
  return lowest <= size && shape->span + bytes <= size - lowest &&
         !((first | shape->bits) & (align_bytes - 1));
}

/* A bunched load reads eight words from each octet's first lane, and at each part of a vector. Shared
 * memory and the stacks have room for that at their ends. */
INLINE bool may_overread(const SimArray *array, u64 highest) {
  return !array->use || array->label.bytes - (highest - array->address) >= OVERREAD_BYTES;
}

INLINE Pattern pattern_of(const Shape *shape, const SimArray *array, u64 first, unsigned bytes) {
  return shape->stride == (s32)bytes ? PATTERN_CONTIGUOUS
         : !shape->stride            ? PATTERN_UNIFORM
         : shape->is_bunched && may_overread(array, first + (u64)shape->least + shape->span)
             ? PATTERN_BUNCHED
             : PATTERN_SCATTERED;
}

INLINE void place_shape(Access *access, const Shape *shape, const SimArray *array, u64 first,
                        unsigned bytes) {
  access->array = array;
  access->origin = array->start_bytes + (first - array->address);
  access->pattern = pattern_of(shape, array, first, bytes);
  access->steps = (const s32 *)shape->steps;
}

/* The same for some of a warp's lanes. The others are given the first one's address. */
static bool locate(Access *access, const SimArray *array, const u64 *addresses) {
  const u32 mask = access->actor.mask, bytes = access->bytes, first = first_lane(mask);
  const u64 start = addresses[first];
  Shape *shape = (Shape *)&access->room;
  if (mask == ALL_LANES) {
    shape_of_doubles(shape, addresses);
  } else {
    Octet steps[OCTETS], far = {0}, off_line = {0};
    EACH_OCTET (i) {
      Quartet high[2];
      const Octet active = octet_of_mask(mask, i);
      steps[i] = wide_steps(addresses, i, start, high) & active;
      far |= octet_of_low_words(high[0] >> 32, high[1] >> 32) & active;
      off_line |= (steps[i] ^ (OCTET_LANES + (8 * (u32)i - first)) * bytes) & active;
    }
    if (octet_has_any(off_line | far, off_line | far) || (mask + (mask & -mask)) & mask) {
      measure(shape, steps, 0, 1, octet_has_any(far, far));
    } else {
      EACH_OCTET (i) shape->steps[i] = steps[i];
      shape->least = 0;
      shape->span = (u64)(last_lane(mask) - first) * bytes;
      shape->bits = shape->span ? bytes : 0;
      shape->stride = (s32)bytes;
    }
  }
  if (!access_may_touch(access, array) ||
      !shape_fits(shape, array, start, bytes - access->site->spare_bytes, access->align_bytes))
    return false;
  place_shape(access, shape, array, start, bytes);
  return true;
}

static void spread(const Exec *x, const Address *address, u64 *restrict out) {
  const void *bases = slot_in(x->banks, address->base);
  const u64 window = address->is_shared ? SLOT_ADDRESS(SLOT_SHARED) : 0;
  const u64 kept = address->is_shared || address->base.bits <= 32 ? UINT32_MAX : UINT64_MAX;
  const u64 offset = (u64)address->offset_bytes;
  if (address->index.bits) {
    /* A signed index is made unsigned, by counting from its least. */
    const u32 *indices = slot_in(x->banks, address->index), scale = address->scale;
    const u32 flip = address->is_index_signed ? SIGN32 : 0;
    const u64 start = *(const u64 *)bases + offset + (u64)address->least_scaled_index;
    ALL_LANES_DO (lane) out[lane] = window + ((start + (u64)(indices[lane] ^ flip) * scale) & kept);
  } else if (address->base.bits > 32) {
    ALL_LANES_DO (lane) out[lane] = window + ((((const u64 *)bases)[lane] + offset) & kept);
  } else {
    ALL_LANES_DO (lane) out[lane] = window + (u32)(((const u32 *)bases)[lane] + (u32)offset);
  }
}

static bool place(Exec *x, const Address *address, Access *access, SimArray *made) {
  const u32 mask = access->actor.mask;
  if (address->base.bits <= 32 && !address->is_shared) return false;
  if (mask != ALL_LANES) {
    Lanes addresses;
    spread(x, address, addresses.wide);
    const SimArray *array =
        access_array_at(x, address, mask, addresses.wide[first_lane(mask)], made);
    return array && locate(access, array, addresses.wide);
  }
  const Shape *shape = shape_at(x, address, addressing_of(address), (Shape *)&access->room);
  const u64 first = generic(address, shape->first);
  const SimArray *array = access_array_at(x, address, mask, first, made);
  if (!array || !access_may_touch(access, array) ||
      !shape_fits(shape, array, first, access->bytes - access->site->spare_bytes,
                  access->align_bytes))
    return false;
  place_shape(access, shape, array, first, access->bytes);
  return true;
}

#endif
