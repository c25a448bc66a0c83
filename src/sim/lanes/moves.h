/* moves.h: moves the bytes of an access's lanes. */
#ifndef CUSH_LANES_MOVES_H
#define CUSH_LANES_MOVES_H

#include "sim/lanes/recipe.h"

INLINE void blend(void *to, const void *from, unsigned bits, u32 mask) {
  if (bits == 1)
    select1_warp(to, from, to, &mask);
  else if (bits > 32)
    select64_warp(to, from, to, &mask);
  else
    select32_warp(to, from, to, &mask);
}

static u32 holding(const void *lanes, unsigned bits, u64 value) {
  Lanes truths;
  if (bits == 1) return *(const u32 *)lanes ^ (value ? 0 : ALL_LANES);
  if (bits > 32) {
    ALL_LANES_DO (lane) truths.wide[lane] = -(u64)(((const u64 *)lanes)[lane] == value);
    return mask_of_doubles((const Quartet *)&truths);
  }
  ALL_LANES_DO (lane) truths.narrow[lane] = -(u32)(((const u32 *)lanes)[lane] == (u32)value);
  return mask_of_words((const Octet *)&truths);
}

/* A word for each lane, from `origin` on. */
INLINE Octet words_of(const Access *access, const uint8_t *origin, size_t i, bool bunched) {
  const Octet steps = ((const Octet *)access->steps)[i];
  if (!bunched) return octet_gathered(origin, steps);
  const s32 first = access->steps[8 * i];
  return octet_shuffled(*(const Octet *)(origin + first), (steps - (u32)first) >> 2);
}

INLINE void gather_words(const Access *access, const uint8_t *origin, void *out, bool bunched) {
  EACH_OCTET (i) ((Octet *)out)[i] = words_of(access, origin, i, bunched);
}

/* Calls an inlined function with a size that the compiler knows, as its last argument. */
#define BY_SIZE(bytes, function, ...)          \
  ((bytes) == 4    ? function(__VA_ARGS__, 4)  \
   : (bytes) == 16 ? function(__VA_ARGS__, 16) \
   : (bytes) == 8  ? function(__VA_ARGS__, 8)  \
   : (bytes) == 2  ? function(__VA_ARGS__, 2)  \
   : (bytes) == 1  ? function(__VA_ARGS__, 1)  \
                   : function(__VA_ARGS__, bytes))

/* Copies a whole warp's values in pieces that the compiler keeps in vector registers. */
INLINE void copy_warp(uint8_t *restrict to, const uint8_t *restrict from, size_t size) {
#pragma GCC unroll 8
  for (size_t i = 0; i < size; i++) {
    ((Octet *)to)[i] = ((const Octet *)from)[i];
    __asm__("" ::: "memory"); /* or this becomes a memcpy, whose narrow stores stall wide loads */
  }
}

INLINE void gather_sized(const Access *access, uint8_t *restrict values, size_t size) {
  const uint8_t *restrict from = access->data + access->origin;
  const s32 *steps = access->steps;
  const u32 mask = access->actor.mask;
  if (access->pattern == PATTERN_CONTIGUOUS && mask == ALL_LANES)
    copy_warp(values, from, size);
  else if (access->pattern == PATTERN_CONTIGUOUS)
    memcpy(values + first_lane(mask) * size, from, (size_t)__builtin_popcount(mask) * size);
  else if (mask != ALL_LANES)
    EACH_LANE (lane, mask) memcpy(values + lane * size, from + steps[lane], size);
  else if (access->pattern == PATTERN_UNIFORM)
    ALL_LANES_DO (lane) memcpy(values + lane * size, from, size);
  else if (size == 4 && access->pattern == PATTERN_BUNCHED)
    gather_words(access, from, values, true);
  else if (size == 4)
    gather_words(access, from, values, false);
  else
    ALL_LANES_DO (lane) memcpy(values + lane * size, from + steps[lane], size);
}

static void gather(const Access *access, void *values) {
  BY_SIZE(access->bytes, gather_sized, access, values);
}

INLINE void mark_sized(const Access *access, size_t size) {
  uint8_t *to = access->written + access->origin;
  const s32 *steps = access->steps;
  const u32 mask = access->actor.mask;
  if (access->pattern == PATTERN_CONTIGUOUS && mask == ALL_LANES && size <= 4)
    for (size_t i = 0; i < size; i++) ((Octet *)to)[i] = octet_of(UINT32_MAX / 0xff);
  else if (access->pattern == PATTERN_CONTIGUOUS)
    memset(to, 1, (size_t)__builtin_popcount(mask) * size);
  else
    EACH_LANE (lane, mask) memset(to + steps[lane], 1, size);
}

static void mark_written(const Access *access) { BY_SIZE(access->bytes, mark_sized, access); }

INLINE void scatter_sized(const Access *access, size_t size) {
  uint8_t *to = access->data + access->origin;
  const uint8_t *values = access->values;
  const s32 *steps = access->steps;
  const u32 mask = access->actor.mask;
  if (access->pattern == PATTERN_CONTIGUOUS && mask == ALL_LANES)
    copy_warp(to, values, size);
  else if (access->pattern == PATTERN_CONTIGUOUS)
    memcpy(to, values + first_lane(mask) * size, (size_t)__builtin_popcount(mask) * size);
  else
    EACH_LANE (lane, mask) memcpy(to + steps[lane], values + lane * size, size);
  if (access->written) mark_sized(access, size);
}

static void scatter(const Access *access) { BY_SIZE(access->bytes, scatter_sized, access); }

/* The step of a lane that takes no part is zero, so it does no harm to look at them all. */
INLINE bool is_written_sized(const Access *access, size_t size) {
  const uint8_t *map = access->written + access->origin;
  const u32 mask = access->actor.mask;
  if (access->pattern == PATTERN_CONTIGUOUS && mask != ALL_LANES)
    return !memchr(map, 0, (size_t)__builtin_popcount(mask) * size);
  const u64 ones = UINT64_MAX / 0xff;
  Octet words = octet_of((u32)ones);
  if (access->pattern == PATTERN_CONTIGUOUS) {
    for (size_t i = 0; i < size; i++) words &= ((const Octet *)map)[i];
    return !octet_has_any(~words, octet_of((u32)ones));
  }
  const bool bunched = access->pattern == PATTERN_BUNCHED;
  if (size % 4 == 0 && (bunched || (size == 4 && access->pattern == PATTERN_SCATTERED))) {
    for (size_t at = 0; at < size; at += 4)
      EACH_OCTET (i) words &= words_of(access, map + at, i, bunched);
    return !octet_has_any(~words, octet_of((u32)ones));
  }
  u64 all = ones;
  for (int lane = 0; lane < (access->pattern == PATTERN_UNIFORM ? 1 : WARP_LANES); lane++) {
    for (size_t at = 0; at < size; at += sizeof(u64)) {
      u64 marks = 0;
      memcpy(&marks, map + access->steps[lane] + at, MIN(size - at, sizeof marks));
      all &= marks | (size - at < sizeof marks ? UINT64_MAX << 8 * (size - at) : 0);
    }
  }
  return all == ones;
}

static bool is_written(const Access *access) {
  return BY_SIZE(access->bytes, is_written_sized, access);
}

#define PARTS(name, Part, Lane)                                                              \
  INLINE void unpack_##name(void *const *parts, const Part *restrict values, size_t count) { \
    Lane *to[MAX_VECTOR_PARTS];                                                              \
    for (size_t i = 0; i < count; i++) to[i] = parts[i];                                     \
    ALL_LANES_DO (lane) {                                                                    \
      _Pragma("GCC unroll 8") for (size_t i = 0; i < count; i++) to[i][lane] =               \
          values[lane * count + i];                                                          \
    }                                                                                        \
  }                                                                                          \
  INLINE void pack_##name(Part *restrict values, const void *const *parts, size_t count) {   \
    const Lane *from[MAX_VECTOR_PARTS];                                                      \
    for (size_t i = 0; i < count; i++) from[i] = parts[i];                                   \
    ALL_LANES_DO (lane) {                                                                    \
      _Pragma("GCC unroll 8") for (size_t i = 0; i < count; i++) values[lane * count + i] =  \
          (Part)from[i][lane];                                                               \
    }                                                                                        \
  }
PARTS(1, uint8_t, u32)
PARTS(2, uint16_t, u32)
PARTS(4, u32, u32)
PARTS(8, u64, u64)

#define BY_COUNT(function, to, from)    \
  (count == 1   ? function(to, from, 1) \
   : count == 2 ? function(to, from, 2) \
   : count == 4 ? function(to, from, 4) \
                : function(to, from, 8))
#define BY_PARTS(verb, to, from)                    \
  (part_bytes == 4   ? BY_COUNT(verb##_4, to, from) \
   : part_bytes == 2 ? BY_COUNT(verb##_2, to, from) \
   : part_bytes == 1 ? BY_COUNT(verb##_1, to, from) \
                     : BY_COUNT(verb##_8, to, from))

static void unpack(void *const *parts, const void *values, unsigned part_bytes, unsigned count) {
  BY_PARTS(unpack, parts, values);
}

static void pack(void *values, const void *const *parts, unsigned part_bytes, unsigned count) {
  BY_PARTS(pack, values, parts);
}

#endif
