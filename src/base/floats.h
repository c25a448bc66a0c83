/* floats.h: bit casts, and rounding into binary formats that C lacks. */
#ifndef CUSH_FLOATS_H
#define CUSH_FLOATS_H

#include <stdbool.h>
#include <stdint.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <fenv.h>
#endif

typedef struct {
  int exponent_bits, fraction_bits;
  bool finite_only; /* the top exponent holds numbers, and only all ones is NaN */
} FloatFormat;

#define FORMAT_F16 ((FloatFormat){5, 10, false})
#define FORMAT_BF16 ((FloatFormat){8, 7, false})
#define FORMAT_TF32 ((FloatFormat){8, 10, false})
#define FORMAT_F32 ((FloatFormat){8, 23, false})
#define FORMAT_E4M3 ((FloatFormat){4, 3, true})
#define FORMAT_E5M2 ((FloatFormat){5, 2, false})

typedef enum { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_NEAREST_AWAY } Rounding;

/* How the calling thread's arithmetic rounds. On x86, setting just the vector unit is far quicker
 * than fesetround, and also undoes a host program's flushing of subnormals. */
#ifdef __x86_64__
typedef unsigned FloatMode;
static inline FloatMode float_mode_get(void) { return _mm_getcsr(); }
static inline void float_mode_set(FloatMode mode) { _mm_setcsr(mode); }
static inline FloatMode float_mode_for(Rounding rounding) {
  static const FloatMode MODES[] = {_MM_ROUND_NEAREST, _MM_ROUND_TOWARD_ZERO, _MM_ROUND_DOWN,
                                    _MM_ROUND_UP, _MM_ROUND_NEAREST};
  return MODES[rounding] | _MM_MASK_MASK | _MM_EXCEPT_MASK;
}
#else
typedef int FloatMode;
static inline FloatMode float_mode_get(void) { return fegetround(); }
static inline void float_mode_set(FloatMode mode) { fesetround(mode); }
static inline FloatMode float_mode_for(Rounding rounding) {
  static const FloatMode MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD,
                                    FE_TONEAREST};
  return MODES[rounding];
}
#endif

/* Sets the usual mode, whatever the caller's is, and returns that. */
static inline FloatMode float_mode_enter(void) {
  const FloatMode mode = float_mode_get();
  float_mode_set(float_mode_for(ROUND_NEAREST));
  return mode;
}

/* Returns the format's bits for `value`. A NaN becomes the GPU's: all ones but the sign. */
uint32_t float_encode(double value, FloatFormat format, Rounding rounding);
double float_decode(uint32_t bits, FloatFormat format);

typedef union {
  float value;
  uint32_t bits;
} F32Bits;

typedef union {
  double value;
  uint64_t bits;
} F64Bits;

static inline float f32_of(uint64_t bits) { return (F32Bits){.bits = (uint32_t)bits}.value; }
static inline double f64_of(uint64_t bits) { return (F64Bits){.bits = bits}.value; }
static inline uint32_t f32_bits(float value) { return (F32Bits){.value = value}.bits; }
static inline uint64_t f64_bits(double value) { return (F64Bits){.value = value}.bits; }

#endif
