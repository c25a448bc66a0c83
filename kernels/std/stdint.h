// <stdint.h> for device code.
#pragma once
#include <limits.h>

#define CUSH_INTEGERS(bits, type, fast)                       \
  typedef signed type int##bits##_t, int_least##bits##_t;     \
  typedef unsigned type uint##bits##_t, uint_least##bits##_t; \
  typedef signed fast int_fast##bits##_t;                     \
  typedef unsigned fast uint_fast##bits##_t;
CUSH_INTEGERS(8, char, char)
#ifdef CUSH_AS_NVCC // glibc's types
#define CUSH_LONG(value) value##L
#define CUSH_LONG_FORMAT "l"
CUSH_INTEGERS(16, short, long)
CUSH_INTEGERS(32, int, long)
CUSH_INTEGERS(64, long, long)
#else // those that the toolkit's headers have under NVRTC
#define CUSH_LONG(value) value##LL
#define CUSH_LONG_FORMAT "ll"
CUSH_INTEGERS(16, short, short)
CUSH_INTEGERS(32, int, int)
CUSH_INTEGERS(64, long long, long long)
#endif
#undef CUSH_INTEGERS
typedef int64_t intptr_t, intmax_t;
typedef uint64_t uintptr_t, uintmax_t;

#ifndef INT8_MAX
#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX CUSH_LONG(9223372036854775807)
#define UINT64_MAX CUSH_LONG(18446744073709551615U)
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define PTRDIFF_MIN INT64_MIN
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX
#define INT8_C(value) value
#define INT16_C(value) value
#define INT32_C(value) value
#define INT64_C(value) CUSH_LONG(value)
#define UINT8_C(value) value
#define UINT16_C(value) value
#define UINT32_C(value) value##U
#define UINT64_C(value) CUSH_LONG(value##U)
#endif
