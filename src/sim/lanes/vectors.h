/* vectors.h: the few things on eight words at once that a compiler does not find in plain loops. */
#ifndef CUSH_LANES_VECTORS_H
#define CUSH_LANES_VECTORS_H

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "sim/lanes.h"

typedef uint32_t u32;
typedef int32_t s32;
typedef uint64_t u64;
typedef int64_t s64;
typedef float f32;
typedef double f64;

#define INLINE __attribute__((always_inline)) static inline

/* A loop whose rounds are independent, for the compiler to vectorise. */
#ifdef __clang__
#define ALL_LANES_DO(lane) for (int lane = 0; lane < WARP_LANES; lane++)
#else
#define ALL_LANES_DO(lane) _Pragma("GCC ivdep") for (int lane = 0; lane < WARP_LANES; lane++)
#endif

/* The lanes of a warp are four octets. */
enum { OCTETS = WARP_LANES / 8 };
#define EACH_OCTET(i) _Pragma("GCC unroll 4") for (size_t i = 0; i < OCTETS; i++)

typedef u32 Octet __attribute__((vector_size(32), aligned(1), may_alias));
typedef u64 Quartet __attribute__((vector_size(32), aligned(1), may_alias));

#define OCTET_LANES ((Octet){0, 1, 2, 3, 4, 5, 6, 7})

/* All ones in the lanes of octet `i` that the mask has. */
INLINE Octet octet_of_mask(u32 mask, size_t i) {
  typedef s32 Signed __attribute__((vector_size(32)));
  return (Octet)((Signed)((mask + (Octet){0}) << (31 - 8 * (u32)i - OCTET_LANES)) >> 31);
}

#ifdef __AVX2__

INLINE bool octet_has_any(Octet words, Octet bits) {
  return !_mm256_testz_si256((__m256i)words, (__m256i)bits);
}

INLINE Octet octet_of_low_words(Quartet a, Quartet b) {
  const __m256 mixed = _mm256_shuffle_ps((__m256)a, (__m256)b, _MM_SHUFFLE(2, 0, 2, 0));
  return (Octet)_mm256_permute4x64_epi64((__m256i)mixed, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE Octet octet_shuffled(Octet words, Octet places) {
  return (Octet)_mm256_permutevar8x32_epi32((__m256i)words, (__m256i)places);
}

INLINE Octet octet_gathered(const uint8_t *origin, Octet steps) {
  return (Octet)_mm256_i32gather_epi32((const int *)origin, (__m256i)steps, 1);
}

/* The least or the greatest of a warp's signed words. */
INLINE s32 octets_extreme(const Octet words[OCTETS], bool is_max) {
#define BEST(a, b) (is_max ? _mm256_max_epi32(a, b) : _mm256_min_epi32(a, b))
  __m256i best =
      BEST(BEST((__m256i)words[0], (__m256i)words[1]), BEST((__m256i)words[2], (__m256i)words[3]));
  best = BEST(best, _mm256_permute2x128_si256(best, best, 1));
  best = BEST(best, _mm256_shuffle_epi32(best, _MM_SHUFFLE(1, 0, 3, 2)));
  return (s32)((Octet)BEST(best, _mm256_shuffle_epi32(best, _MM_SHUFFLE(2, 3, 0, 1))))[0];
#undef BEST
}

/* A bit for each lane, from words that are all ones or all zeros. */
INLINE u32 mask_of_words(const Octet truths[OCTETS]) {
  const __m256i low = _mm256_packs_epi32((__m256i)truths[0], (__m256i)truths[1]);
  const __m256i high = _mm256_packs_epi32((__m256i)truths[2], (__m256i)truths[3]);
  const Octet bytes = (Octet)_mm256_packs_epi16(low, high);
  return (u32)_mm256_movemask_epi8((__m256i)octet_shuffled(bytes, (Octet){0, 4, 1, 5, 2, 6, 3, 7}));
}

#else

INLINE bool octet_has_any(Octet words, Octet bits) {
  const Quartet both = (Quartet)(words & bits);
  return both[0] | both[1] | both[2] | both[3];
}

INLINE Octet octet_of_low_words(Quartet a, Quartet b) {
  return (Octet){(u32)a[0], (u32)a[1], (u32)a[2], (u32)a[3],
                 (u32)b[0], (u32)b[1], (u32)b[2], (u32)b[3]};
}

INLINE Octet octet_shuffled(Octet words, Octet places) {
  Octet result;
  for (int i = 0; i < 8; i++) result[i] = words[places[i] % 8];
  return result;
}

INLINE Octet octet_gathered(const uint8_t *origin, Octet steps) {
  Octet result;
  for (int i = 0; i < 8; i++) result[i] = *(const u32 *)(origin + (s32)steps[i]);
  return result;
}

INLINE s32 octets_extreme(const Octet words[OCTETS], bool is_max) {
  const s32 *lanes = (const s32 *)words;
  s32 best = lanes[0];
  for (int lane = 0; lane < WARP_LANES; lane++)
    best = is_max ? MAX(best, lanes[lane]) : MIN(best, lanes[lane]);
  return best;
}

INLINE u32 mask_of_words(const Octet truths[OCTETS]) {
  Octet bits = {0};
  EACH_OCTET (i) bits |= truths[i] & (Octet){1, 2, 4, 8, 16, 32, 64, 128} << 8 * i;
  return bits[0] | bits[1] | bits[2] | bits[3] | bits[4] | bits[5] | bits[6] | bits[7];
}

#endif

INLINE Octet octet_of(u32 value) { return value + (Octet){0}; }

/* The words of a warp at eight places among its lanes. */
INLINE Octet octets_shuffled(const Octet words[OCTETS], Octet places) {
  Octet result = {0};
  EACH_OCTET (i) result |= octet_shuffled(words[i], places) & (Octet)(places >> 3 == (u32)i);
  return result;
}

/* The bits that any of a warp's words has. */
INLINE u32 octets_bits(const Octet words[OCTETS]) {
  const Quartet all = (Quartet)(words[0] | words[1] | words[2] | words[3]);
  const u64 pair = all[0] | all[1] | all[2] | all[3];
  return (u32)(pair | pair >> 32);
}

/* A bit for each lane, from double words. */
INLINE u32 mask_of_doubles(const Quartet truths[2 * OCTETS]) {
  Octet words[OCTETS];
  EACH_OCTET (i) words[i] = octet_of_low_words(truths[2 * i], truths[2 * i + 1]);
  return mask_of_words(words);
}

#endif
