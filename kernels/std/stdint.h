// <stdint.h> for device code. The 64-bit types are long long, as in NVIDIA's own headers.
#pragma once
#include <limits.h>

#define CUSH_INTEGERS(bits, type)                                             \
  typedef signed type int##bits##_t, int_least##bits##_t, int_fast##bits##_t; \
  typedef unsigned type uint##bits##_t, uint_least##bits##_t, uint_fast##bits##_t;
CUSH_INTEGERS(8, char)
CUSH_INTEGERS(16, short)
CUSH_INTEGERS(32, int)
CUSH_INTEGERS(64, long long)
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
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define PTRDIFF_MIN INT64_MIN
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX
#define INT8_C(value) value
#define INT16_C(value) value
#define INT32_C(value) value
#define INT64_C(value) value##LL
#define UINT8_C(value) value
#define UINT16_C(value) value
#define UINT32_C(value) value##U
#define UINT64_C(value) value##ULL
#endif
