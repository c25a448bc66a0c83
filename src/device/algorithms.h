/* algorithms.h: device-wide sorts, scans and products, which are the only work that is not a kernel of ours.
 *
 * C++ includes this too. */
#ifndef CUSH_DEVICE_ALGORITHMS_H
#define CUSH_DEVICE_ALGORITHMS_H

#include "base/dtype.h"

/* A stable sort into rising order. The two zeros are equal, and a NaN goes to the end that its
 * sign bit names. */
typedef struct {
  Dtype dtype; /* of the keys */
  size_t count;
  uint64_t keys[2]; /* the input, and as much room again */
  /* With no values, the input is kept and the result is in keys[1]. With them, the keys are u32
   * or u64, there are fewer than 2^32, and both halves are overwritten. */
  uint64_t values[2]; /* u32, or 0 for none */
  int bits;           /* only this many of a key's lowest count */
  int result;         /* set by the sort: the half that holds the result */
} SortJob;

/* Running sums. Integers give 64 bits of their own signedness. Floats keep their type, and are
 * added in at least 32 bits. */
typedef struct {
  Dtype dtype; /* of the input */
  size_t count;
  uint64_t to, from;
  bool is_exclusive;
} ScanJob;

/* c = a b, for matrices of doubles that lie row after row. No side is 0. */
typedef struct {
  int rows, inner, columns;
  uint64_t c, a, b;
} ProductJob;

static inline Dtype scan_result(Dtype dtype) {
  return dtype_is_float(dtype) ? dtype : dtype_info[dtype].kind == 'i' ? DTYPE_I64 : DTYPE_U64;
}

#endif
