/* cuBLAS's handles and transfers, and what its routines share. */
#include "runtime/blas.h"

#include <dlfcn.h>
#include <stdio.h>

#include "runtime/gpu.h"

static const struct {
  int status;
  const char *name, *text;
} STATUSES[] = {
    {BLAS_SUCCESS, "CUBLAS_STATUS_SUCCESS", "success"},
    {BLAS_NOT_INITIALIZED, "CUBLAS_STATUS_NOT_INITIALIZED", "the handle is not valid"},
    {BLAS_INVALID_VALUE, "CUBLAS_STATUS_INVALID_VALUE",
     "an argument has a value that is not allowed"},
    {BLAS_MAPPING_ERROR, "CUBLAS_STATUS_MAPPING_ERROR", "device memory could not be reached"},
    {BLAS_EXECUTION_FAILED, "CUBLAS_STATUS_EXECUTION_FAILED", "the work could not be run"},
    {BLAS_NOT_SUPPORTED, "CUBLAS_STATUS_NOT_SUPPORTED", "that is not supported"},
    {-1, "CUBLAS_STATUS_INTERNAL_ERROR", "an unknown status"},
};

static size_t row_of(int status) {
  size_t row = 0;
  while (STATUSES[row].status != status && STATUSES[row].status >= 0) row++;
  return row;
}

EXPORTED const char *cublasGetStatusName(int status) { return STATUSES[row_of(status)].name; }
EXPORTED const char *cublasGetStatusString(int status) { return STATUSES[row_of(status)].text; }

void *blas_routine(const char *prefix, const char *name) {
  static void *library;
  char symbol[32];
  if (!library) library = calls_load("libopenblas.so.0", "cuBLAS");
  snprintf(symbol, sizeof symbol, "%s%s_", prefix, name);
  void *routine = dlsym(library, symbol);
  if (!routine) calls_refuse("this OpenBLAS has no %s", symbol);
  return routine;
}

Operand blas_scalars(const Blas *handle, const char *name, const void *pointer, cudaDataType type,
                     int count, bool is_read, bool is_written) {
  Operand operand = {name,
                     (uintptr_t)pointer,
                     type,
                     count,
                     1,
                     count,
                     .is_read = is_read,
                     .is_written = is_written};
  if (!handle->scalars_are_on_device && pointer) operands_take_from_host(&operand);
  return operand;
}

static bool is_zero(const double *value, const Operand *operand) {
  return value[0] == 0 && (!operands_is_complex(operand->type) || value[1] == 0);
}

static void run_one(const BlasWork *blas, int nth, const Turn *turn) {
  double *arrays[MAX_OPERANDS] = {0};
  bool ok = true;
  for (int i = 0; i < MAX_OPERANDS && blas->operands[i].name; i++) {
    Operand operand = blas->operands[i];
    if (i && operand.is_scaled && ok && is_zero(arrays[i - 1], &blas->operands[i - 1]))
      operand.is_read = false;
    ok &= (arrays[i] = operands_load(&operand, nth, blas->work.call, turn)) != NULL;
  }
  if (ok) blas->routine(blas, arrays);
  for (int i = 0; i < MAX_OPERANDS; i++) {
    if (arrays[i] && blas->operands[i].is_written)
      operands_store(&blas->operands[i], nth, arrays[i]);
    free(arrays[i]);
  }
}

static void run(const Work *work, const Turn *turn) {
  const BlasWork *blas = (const BlasWork *)work;
  for (int nth = 0; nth < blas->batch; nth++) run_one(blas, nth, turn);
}

int blas_submit(const Blas *handle, const BlasWork *work) {
  Stream *stream;
  bool waits = false;
  for (const Operand *operand = work->operands;
       operand < work->operands + MAX_OPERANDS && operand->name; operand++) {
    if (gpu_is_used() && !operands_all_fit(operand, work->batch, calls_current()))
      gpu_limit_call(0);
    if (!gpu_is_used() && !operands_element_bytes(operand->type))
      calls_refuse("cush does not support type %d, which %s has", operand->type, operand->name);
    waits |= operand->is_on_host && operand->is_written;
  }
  if (gpu_is_used()) return calls_refusal() ? BLAS_EXECUTION_FAILED : BLAS_SUCCESS;
  if (calls_refusal() || streams_find(handle->stream, &stream)) return BLAS_EXECUTION_FAILED;
  BlasWork *copy = work_new(sizeof *copy, cudaGraphNodeTypeHost, run);
  const Work head = copy->work;
  *copy = *work;
  copy->work = head;
  return streams_submit(stream, &copy->work) || (waits && streams_wait(stream))
             ? BLAS_EXECUTION_FAILED
             : BLAS_SUCCESS;
}

/* Handles */

EXPORTED int cublasCreate_v2(Blas **handle) {
  LOCKED(__func__);
  *handle = handle_new(HANDLE_BLAS, sizeof **handle);
  return BLAS_SUCCESS;
}

EXPORTED int cublasDestroy_v2(Blas *handle) {
  BLAS_CALL(handle);
  handle_end(handle);
  streams_wait_for_all();
  return BLAS_SUCCESS;
}

/* Programs make one of these beside the other, and often never use it. */
EXPORTED int cublasLtCreate(Blas **handle) { return cublasCreate_v2(handle); }
EXPORTED int cublasLtDestroy(Blas *handle) { return cublasDestroy_v2(handle); }

#define SETTING(name, suffix, Type, field)                          \
  EXPORTED int cublasSet##name##suffix(Blas *handle, Type value) {  \
    BLAS_CALL(handle);                                              \
    handle->field = value;                                          \
    return BLAS_SUCCESS;                                            \
  }                                                                 \
  EXPORTED int cublasGet##name##suffix(Blas *handle, Type *value) { \
    BLAS_CALL(handle);                                              \
    *value = handle->field;                                         \
    return BLAS_SUCCESS;                                            \
  }
SETTING(Stream, _v2, cudaStream_t, stream)
SETTING(PointerMode, _v2, int, scalars_are_on_device)
SETTING(MathMode, , int, math_mode)
SETTING(AtomicsMode, , int, atomics_mode)

EXPORTED int cublasSetWorkspace_v2(Blas *handle) {
  BLAS_CALL(handle);
  return BLAS_SUCCESS;
}

EXPORTED int cublasGetVersion_v2(__attribute__((unused)) Blas *handle, int *version) {
  *version = CUDART_VERSION * 10;
  return BLAS_SUCCESS;
}

/* Transfers */

static int transfer(int rows, int columns, int element_bytes, const void *from, int from_step,
                    void *to, int to_step, enum cudaMemcpyKind kind, const cudaStream_t *stream) {
  if (rows < 0 || columns < 0 || element_bytes < 1 || from_step < 1 || to_step < 1)
    return blas_fail(BLAS_INVALID_VALUE,
                     "a size is negative, or an increment or a leading dimension is below 1");
  const size_t unit = (size_t)element_bytes, count = (size_t)rows * (size_t)columns;
  const bool is_dense = from_step == rows && to_step == rows;
  const size_t width = (is_dense ? count : (size_t)rows) * unit,
               height = is_dense ? 1 : (size_t)columns;
  const size_t to_pitch = is_dense ? width : (size_t)to_step * unit,
               from_pitch = is_dense ? width : (size_t)from_step * unit;
  const cudaError_t status =
      stream ? cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind, *stream)
             : cudaMemcpy2D(to, to_pitch, from, from_pitch, width, height, kind);
  return status ? BLAS_MAPPING_ERROR : BLAS_SUCCESS;
}

#define TRANSFERS(way, kind, suffix, when, ...)                                                \
  EXPORTED int cublas##way##Vector##suffix(int n, int bytes, const void *x, int incx, void *y, \
                                           int incy, ##__VA_ARGS__) {                          \
    LOCKED(__func__);                                                                          \
    return transfer(1, n, bytes, x, incx, y, incy, kind, when);                                \
  }                                                                                            \
  EXPORTED int cublas##way##Matrix##suffix(int rows, int columns, int bytes, const void *a,    \
                                           int lda, void *b, int ldb, ##__VA_ARGS__) {         \
    LOCKED(__func__);                                                                          \
    return transfer(rows, columns, bytes, a, lda, b, ldb, kind, when);                         \
  }
TRANSFERS(Set, cudaMemcpyHostToDevice, , NULL)
TRANSFERS(Get, cudaMemcpyDeviceToHost, , NULL)
TRANSFERS(Set, cudaMemcpyHostToDevice, Async, &stream, cudaStream_t stream)
TRANSFERS(Get, cudaMemcpyDeviceToHost, Async, &stream, cudaStream_t stream)
