/* blas.h: cuBLAS, over the host's BLAS. Its own header is not needed, so its enums are ints here. */
#ifndef CUSH_RUNTIME_BLAS_H
#define CUSH_RUNTIME_BLAS_H

#include "runtime/operands.h"

enum {
  BLAS_SUCCESS = 0,
  BLAS_NOT_INITIALIZED = 1,
  BLAS_INVALID_VALUE = 7,
  BLAS_MAPPING_ERROR = 11,
  BLAS_EXECUTION_FAILED = 13,
  BLAS_NOT_SUPPORTED = 15
};
enum { MAX_OPERANDS = 5 };

typedef struct {
  cudaStream_t stream;
  int scalars_are_on_device, math_mode, atomics_mode;
} Blas;

typedef struct BlasWork BlasWork;

/* Computes in place, on an array for each operand. */
typedef void Routine(const BlasWork *work, double *const *arrays);

struct BlasWork {
  Work work;
  Routine *routine;
  const char *name; /* for a routine that serves several */
  int m, n, k, batch;
  char forms[2]; /* 'N', 'T' or 'C' */
  bool is_complex;
  Operand operands[MAX_OPERANDS];
};

#define BLAS_CALL(handle)              \
  LOCKED(__func__);                    \
  if (!handle_is(handle, HANDLE_BLAS)) \
  return blas_fail(BLAS_NOT_INITIALIZED, "the handle was never created, or has been destroyed")
#define blas_fail(status, ...) calls_fail_library(status, cublasGetStatusName(status), __VA_ARGS__)

EXPORTED const char *cublasGetStatusName(int status);
EXPORTED const char *cublasGetStatusString(int status);

/* The host's routine of that Fortran name, with `prefix` before it. */
void *blas_routine(const char *prefix, const char *name);
/* A few values that are on the host or on the device, as the handle says. */
Operand blas_scalars(const Blas *handle, const char *name, const void *pointer, cudaDataType type,
                     int count, bool is_read, bool is_written);
/* The routine for gemm, whose operands are alpha, A, B, beta and C. */
Routine blas_multiply;
/* Submits a copy, and waits if a result goes to the host. */
int blas_submit(const Blas *handle, const BlasWork *work);

#endif
