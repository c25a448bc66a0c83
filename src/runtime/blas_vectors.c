/* cuBLAS's level 1. */
#include "runtime/blas.h"

static const int ONE = 1;

static const char *prefix_of(const BlasWork *work) { return work->is_complex ? "z" : "d"; }

/* Routines. The operands are in the order of the function's own parameters. */

/* For axpy, copy, scal, swap, rot and rotm: the vectors, x and y, each go with a step. */
static void update(const BlasWork *work, double *const *arrays) {
  const void *words[1 + 2 * MAX_OPERANDS] = {&work->n};
  for (int i = 0, count = 1; i < MAX_OPERANDS && arrays[i]; i++) {
    words[count++] = arrays[i];
    if (*work->operands[i].name >= 'x') words[count++] = &ONE;
  }
  typedef const void *Word;
  ((void (*)(Word, Word, Word, Word, Word, Word, Word))blas_routine(prefix_of(work), work->name))(
      words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
}

static void measure(const BlasWork *work, double *const *arrays) {
  *arrays[1] = ((double (*)(const int *, const double *, const int *))blas_routine(
      work->is_complex ? "dz" : "d", work->name))(&work->n, arrays[0], &ONE);
}

static void find(const BlasWork *work, double *const *arrays) {
  *arrays[1] = ((int (*)(const int *, const double *, const int *))blas_routine(
      work->is_complex ? "iz" : "id", work->name))(&work->n, arrays[0], &ONE);
}

/* As a product of matrices, since compilers differ on how Fortran returns a complex number. */
static void dot(const BlasWork *work, double *const *arrays) {
  BlasWork product = *work;
  product.m = product.n = 1, product.k = work->n, product.forms[0] = *work->name,
  product.forms[1] = 'N';
  blas_multiply(&product,
                (double *[]){(double[]){1, 0}, arrays[0], arrays[1], (double[]){0, 0}, arrays[2]});
}

/* For rotg and rotmg. */
static void make_rotation(const BlasWork *work, double *const *arrays) {
  ((void (*)(double *, double *, double *, double *, double *))blas_routine(
      prefix_of(work), work->name))(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4]);
}

/* The API. Each function is defined by its operands. */

#define VECTOR(name, type, reads, writes)                                           \
  (Operand) {                                                                       \
#name, (uintptr_t)(name), type, 1, MAX(n, 0), inc##name, .is_read = (reads),    \
                                                             .is_written = (writes) \
  }
#define IN(name, type) VECTOR(name, type, true, false)
#define OUT(name, type) VECTOR(name, type, false, true)
#define BOTH(name, type) VECTOR(name, type, true, true)
#define GIVEN(name, type) blas_scalars(handle, #name, name, type, 1, true, false)
#define RESULT(name, type) blas_scalars(handle, #name, name, type, 1, false, true)
#define CHANGED(name, type) blas_scalars(handle, #name, name, type, 1, true, true)
#define X void *x, int incx
#define Y void *y, int incy
#define LIST(...) __VA_ARGS__

/* `size` is the count of elements to work on, and `type` theirs. */
#define DEFINE(function, parameters, size, type, routine_, name_, ...)              \
  EXPORTED int cublas##function(Blas *handle, LIST parameters) {                    \
    BLAS_CALL(handle);                                                              \
    const int n = (size);                                                           \
    return blas_submit(handle, &(BlasWork){.routine = (routine_),                   \
                                           .name = (name_),                         \
                                           .n = MAX(n, 0),                          \
                                           .batch = 1,                              \
                                           .is_complex = operands_is_complex(type), \
                                           .operands = {__VA_ARGS__}});             \
  }
/* A function of one vector does nothing with a step below 1. */
#define FORWARD (incx > 0 ? length : 0)

#define FOR_ANY(name, T, R, i_name, real_name)                                                     \
  DEFINE(name##axpy_v2, (int length, void *alpha, X, Y), length, T, update, "axpy",                \
         GIVEN(alpha, T), IN(x, T), BOTH(y, T))                                                    \
  DEFINE(name##copy_v2, (int length, X, Y), length, T, update, "copy", IN(x, T), OUT(y, T))        \
  DEFINE(name##swap_v2, (int length, X, Y), length, T, update, "swap", BOTH(x, T), BOTH(y, T))     \
  DEFINE(name##scal_v2, (int length, void *alpha, X), FORWARD, T, update, "scal", GIVEN(alpha, T), \
         BOTH(x, T))                                                                               \
  DEFINE(name##rot_v2, (int length, X, Y, void *c, void *s), length, T, update, "rot", BOTH(x, T), \
         BOTH(y, T), GIVEN(c, R), GIVEN(s, T))                                                     \
  DEFINE(name##rotg_v2, (void *a, void *b, void *c, void *s), 0, T, make_rotation, "rotg",         \
         CHANGED(a, T), CHANGED(b, T), RESULT(c, R), RESULT(s, T))                                 \
  DEFINE(real_name##asum_v2, (int length, X, void *result), FORWARD, T, measure, "asum", IN(x, T), \
         RESULT(result, R))                                                                        \
  DEFINE(real_name##nrm2_v2, (int length, X, void *result), FORWARD, T, measure, "nrm2", IN(x, T), \
         RESULT(result, R))                                                                        \
  DEFINE(i_name##amax_v2, (int length, X, void *result), FORWARD, T, find, "amax", IN(x, T),       \
         RESULT(result, CUDA_R_32I))                                                               \
  DEFINE(i_name##amin_v2, (int length, X, void *result), FORWARD, T, find, "amin", IN(x, T),       \
         RESULT(result, CUDA_R_32I))
#define DOT(function, T, form)                                                                 \
  DEFINE(function, (int length, X, Y, void *result), length, T, dot, form, IN(x, T), IN(y, T), \
         RESULT(result, T))
#define FOR_REAL(name, T, i_name)                                                                  \
  FOR_ANY(name, T, T, i_name, name)                                                                \
  DOT(name##dot_v2, T, "T")                                                                        \
  DEFINE(name##rotm_v2, (int length, X, Y, void *param), length, T, update, "rotm", BOTH(x, T),    \
         BOTH(y, T), blas_scalars(handle, "param", param, T, 5, true, false))                      \
  DEFINE(name##rotmg_v2, (void *d1, void *d2, void *a, void *b, void *param), 0, T, make_rotation, \
         "rotmg", CHANGED(d1, T), CHANGED(d2, T), CHANGED(a, T), GIVEN(b, T),                      \
         blas_scalars(handle, "param", param, T, 5, false, true))
#define FOR_COMPLEX(name, T, R, i_name, real_name, mixed_name)                                \
  FOR_ANY(name, T, R, i_name, real_name)                                                      \
  DOT(name##dotu_v2, T, "T")                                                                  \
  DOT(name##dotc_v2, T, "C")                                                                  \
  DEFINE(mixed_name##scal_v2, (int length, void *alpha, X), FORWARD, T, update, "dscal",      \
         GIVEN(alpha, R), BOTH(x, T))                                                         \
  DEFINE(mixed_name##rot_v2, (int length, X, Y, void *c, void *s), length, T, update, "drot", \
         BOTH(x, T), BOTH(y, T), GIVEN(c, R), GIVEN(s, R))

FOR_REAL(S, CUDA_R_32F, Is)
FOR_REAL(D, CUDA_R_64F, Id)
FOR_COMPLEX(C, CUDA_C_32F, CUDA_R_32F, Ic, Sc, Cs)
FOR_COMPLEX(Z, CUDA_C_64F, CUDA_R_64F, Iz, Dz, Zd)

#define X_EX void *x, cudaDataType x_type, int incx
#define Y_EX void *y, cudaDataType y_type, int incy
DEFINE(AxpyEx, (int length, void *alpha, cudaDataType type, X_EX, Y_EX), length, x_type, update,
       "axpy", GIVEN(alpha, type), IN(x, x_type), BOTH(y, y_type))
DEFINE(ScalEx, (int length, void *alpha, cudaDataType type, X_EX), FORWARD, x_type, update, "scal",
       GIVEN(alpha, type), BOTH(x, x_type))
DEFINE(Nrm2Ex, (int length, X_EX, void *result, cudaDataType type), FORWARD, x_type, measure,
       "nrm2", IN(x, x_type), RESULT(result, type))
DEFINE(DotEx, (int length, X_EX, Y_EX, void *result, cudaDataType type), length, x_type, dot, "T",
       IN(x, x_type), IN(y, y_type), RESULT(result, type))
DEFINE(DotcEx, (int length, X_EX, Y_EX, void *result, cudaDataType type), length, x_type, dot, "C",
       IN(x, x_type), IN(y, y_type), RESULT(result, type))
