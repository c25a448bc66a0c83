/* dtype.h: the element types of buffers and of kernels' parameters. */
#ifndef CUSH_DTYPE_H
#define CUSH_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* kernels/cush/probe.cuh gives these numbers to C++ types, in this order. */
#define DTYPES(X)               \
  X(DTYPE_I8, "i8", 1, 'i')     \
  X(DTYPE_U8, "u8", 1, 'u')     \
  X(DTYPE_I16, "i16", 2, 'i')   \
  X(DTYPE_U16, "u16", 2, 'u')   \
  X(DTYPE_I32, "i32", 4, 'i')   \
  X(DTYPE_U32, "u32", 4, 'u')   \
  X(DTYPE_I64, "i64", 8, 'i')   \
  X(DTYPE_U64, "u64", 8, 'u')   \
  X(DTYPE_F16, "f16", 2, 'f')   \
  X(DTYPE_BF16, "bf16", 2, 'f') \
  X(DTYPE_F32, "f32", 4, 'f')   \
  X(DTYPE_F64, "f64", 8, 'f')   \
  X(DTYPE_CHAR, "char", 1, 'c')

#define X(id, ...) id,
typedef enum { DTYPES(X) DTYPE_COUNT } Dtype;
#undef X

typedef struct {
  const char *name;
  size_t bytes;
  char kind; /* i signed, u unsigned, f floating, c text */
} DtypeInfo;

extern const DtypeInfo dtype_info[DTYPE_COUNT];

static inline size_t dtype_bytes(Dtype dtype) { return dtype_info[dtype].bytes; }
static inline bool dtype_is_float(Dtype dtype) { return dtype_info[dtype].kind == 'f'; }

/* Returns false for a name that is not one of the list's. */
bool dtype_find(const char *name, Dtype *out);

/* The integers that the dtype holds. u64 takes any 64 bits, as Lua has no larger integer, and
 * char takes a byte of either signedness. */
void dtype_range(Dtype dtype, int64_t *least, int64_t *greatest);

/* These write one element, or return false when the value does not fit. A float is rounded, but
 * must not become infinite by it; an integer dtype takes only a whole one. */
bool dtype_store_integer(Dtype dtype, int64_t value, void *element);
bool dtype_store_float(Dtype dtype, double value, void *element);

int64_t dtype_load_integer(Dtype dtype, const void *element);
double dtype_load_float(Dtype dtype, const void *element);

#endif
