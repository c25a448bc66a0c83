/* cuBLAS's gemm in all its forms, and gemv, which is gemm with one column. */
#include <stdio.h>

#include "runtime/blas.h"

void blas_multiply(const BlasWork *work, double *const *arrays) {
  typedef void Gemm(const char *, const char *, const int *, const int *, const int *,
                    const double *, const double *, const int *, const double *, const int *,
                    const double *, double *, const int *);
  const int lda = MAX(work->forms[0] == 'N' ? work->m : work->k, 1),
            ldb = MAX(work->forms[1] == 'N' ? work->k : work->n, 1);
  ((Gemm *)blas_routine(work->is_complex ? "z" : "d", "gemm"))(
      &work->forms[0], &work->forms[1], &work->m, &work->n, &work->k, arrays[0], arrays[1], &lda,
      arrays[2], &ldb, arrays[3], arrays[4], &work->m);
}

typedef struct {
  const void *pointer;
  cudaDataType type;
  int step;
  long long stride;
} Matrix;

typedef struct {
  int forms[2], m, n, k;
  const void *alpha, *beta;
  cudaDataType scalar_type;
  Matrix a, b, c;
  int batch;
  bool has_tables;
} Product;

static Operand operand_of(const char *name, const Product *p, Matrix matrix, int rows, int columns,
                          bool is_transposed) {
  return (Operand){name,
                   (uintptr_t)matrix.pointer,
                   matrix.type,
                   is_transposed ? columns : rows,
                   is_transposed ? rows : columns,
                   matrix.step,
                   matrix.stride,
                   p->has_tables,
                   .is_read = true};
}

/* cuBLAS prints this line too. `position` is the parameter's in the Fortran routine. */
static int refuse_value(const Product *p, const char *routine, int position, const char *name,
                        int value, int least) {
  const char letter = p->c.type == CUDA_R_64F   ? 'D'
                      : p->c.type == CUDA_C_32F ? 'C'
                      : p->c.type == CUDA_C_64F ? 'Z'
                                                : 'S';
  printf(" ** On entry to %c%s  parameter number %d had an illegal value\n", letter, routine,
         position);
  return blas_fail(BLAS_INVALID_VALUE, "%s must be at least %d%s; got %d", name, least,
                   least ? ", since matrices are stored by columns" : "", value);
}

static BlasWork work_of(const Blas *handle, const Product *p) {
  BlasWork work = {
      .routine = blas_multiply,
      .m = p->m,
      .n = p->n,
      .k = p->k,
      .batch = p->m && p->n ? p->batch : 0,
      .forms = {"NTC"[p->forms[0]], "NTC"[p->forms[1]]},
      .is_complex = operands_is_complex(p->c.type),
      .operands = {blas_scalars(handle, "alpha", p->alpha, p->scalar_type, 1, true, false),
                   operand_of("A", p, p->a, p->m, p->k, p->forms[0]),
                   operand_of("B", p, p->b, p->k, p->n, p->forms[1]),
                   blas_scalars(handle, "beta", p->beta, p->scalar_type, 1, true, false),
                   operand_of("C", p, p->c, p->m, p->n, false)}};
  work.operands[4].is_written = work.operands[4].is_scaled = true;
  return work;
}

static int check_forms(const Product *p) {
  if ((unsigned)p->forms[0] < 3 && (unsigned)p->forms[1] < 3) return BLAS_SUCCESS;
  blas_fail(BLAS_INVALID_VALUE, "an operation is CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C");
  return BLAS_INVALID_VALUE;
}

static int gemm(const Blas *handle, const Product *p) {
  TRY(check_forms(p));
  const struct {
    const char *name;
    int position, value, least;
  } limits[] = {{"m", 3, p->m, 0},
                {"n", 4, p->n, 0},
                {"k", 5, p->k, 0},
                {"lda", 8, p->a.step, MAX(p->forms[0] ? p->k : p->m, 1)},
                {"ldb", 10, p->b.step, MAX(p->forms[1] ? p->n : p->k, 1)},
                {"ldc", 13, p->c.step, MAX(p->m, 1)},
                {"batchCount", 14, p->batch, 0}};
  for (size_t i = 0; i < COUNT_OF(limits); i++)
    if (limits[i].value < limits[i].least)
      return refuse_value(p, "GEMM", limits[i].position, limits[i].name, limits[i].value,
                          limits[i].least);
  const BlasWork work = work_of(handle, p);
  return blas_submit(handle, &work);
}

/* `m` and `n` are those of A as it is stored. */
static int gemv(const Blas *handle, Product p) {
  TRY(check_forms(&p));
  if (p.m < 0 || p.n < 0)
    return refuse_value(&p, "GEMV", p.m < 0 ? 2 : 3, p.m < 0 ? "m" : "n", MIN(p.m, p.n), 0);
  if (p.a.step < MAX(p.m, 1)) return refuse_value(&p, "GEMV", 6, "lda", p.a.step, MAX(p.m, 1));
  const int rows = p.forms[0] ? p.n : p.m;
  p.k = p.forms[0] ? p.m : p.n, p.m = rows, p.n = p.k > 0;
  BlasWork work = work_of(handle, &p);
  for (int i = 2; i < MAX_OPERANDS; i += 2) {
    Operand *vector = &work.operands[i];
    vector->name = i == 2 ? "x" : "y", vector->columns = vector->rows, vector->rows = 1;
  }
  return blas_submit(handle, &work);
}

/* The type of alpha and beta, from a cublasComputeType_t or the cudaDataType that once stood for it. */
static cudaDataType scalar_type(int compute, cudaDataType result) {
  enum { COMPUTE_16F = 64, COMPUTE_64F = 70, COMPUTE_32I = 72 };
  if (compute < COMPUTE_16F) return (cudaDataType)compute;
  if (operands_is_complex(result)) return result;
  return (compute & ~1) == COMPUTE_16F   ? CUDA_R_16F
         : (compute & ~1) == COMPUTE_64F ? CUDA_R_64F
         : (compute & ~1) == COMPUTE_32I ? CUDA_R_32I
                                         : CUDA_R_32F;
}

/* The API. Each way of passing a matrix has a macro for its parameters, and one for its value. */

#define PLAIN(x) const void *x, int ld##x
#define PLAIN_OF(x, T) \
  { x, T, ld##x, 0 }
#define STRIDED(x) PLAIN(x), long long stride_##x
#define STRIDED_OF(x, T) \
  { x, T, ld##x, stride_##x }
#define TYPED(x) const void *x, cudaDataType type_##x, int ld##x
#define TYPED_OF(x, T) \
  { x, type_##x, ld##x, 0 }
#define TYPED_STRIDED(x) TYPED(x), long long stride_##x
#define TYPED_STRIDED_OF(x, T) \
  { x, type_##x, ld##x, stride_##x }

#define GEMM(name, WAY, T, count, tables, ...)                                           \
  EXPORTED int cublas##name(Blas *handle, int form_a, int form_b, int m, int n, int k,   \
                            const void *alpha, WAY(a), WAY(b), const void *beta, WAY(c), \
                            ##__VA_ARGS__) {                                             \
    BLAS_CALL(handle);                                                                   \
    return gemm(handle, &(Product){{form_a, form_b},                                     \
                                   m,                                                    \
                                   n,                                                    \
                                   k,                                                    \
                                   alpha,                                                \
                                   beta,                                                 \
                                   T,                                                    \
                                   WAY##_OF(a, T),                                       \
                                   WAY##_OF(b, T),                                       \
                                   WAY##_OF(c, T),                                       \
                                   count,                                                \
                                   tables});                                             \
  }
#define GEMV(name, WAY, T, count, tables, ...)                                               \
  EXPORTED int cublas##name(Blas *handle, int form, int m, int n, const void *alpha, WAY(a), \
                            WAY(x), const void *beta, WAY(y), ##__VA_ARGS__) {               \
    BLAS_CALL(handle);                                                                       \
    return gemv(handle, (Product){{form, 0},                                                 \
                                  m,                                                         \
                                  n,                                                         \
                                  0,                                                         \
                                  alpha,                                                     \
                                  beta,                                                      \
                                  T,                                                         \
                                  WAY##_OF(a, T),                                            \
                                  WAY##_OF(x, T),                                            \
                                  WAY##_OF(y, T),                                            \
                                  count,                                                     \
                                  tables});                                                  \
  }
#define FORMS(DEFINE, name, plain_name, T)                \
  DEFINE(plain_name, PLAIN, T, 1, false)                  \
  DEFINE(name##Batched, PLAIN, T, batch, true, int batch) \
  DEFINE(name##StridedBatched, STRIDED, T, batch, false, int batch)
#define PRODUCTS(letter, T) \
  FORMS(GEMM, letter##gemm, letter##gemm_v2, T) FORMS(GEMV, letter##gemv, letter##gemv_v2, T)

PRODUCTS(S, CUDA_R_32F)
PRODUCTS(D, CUDA_R_64F)
PRODUCTS(C, CUDA_C_32F)
PRODUCTS(Z, CUDA_C_64F)
FORMS(GEMM, Hgemm, Hgemm, CUDA_R_16F)
GEMM(SgemmEx, TYPED, CUDA_R_32F, 1, false)
GEMM(CgemmEx, TYPED, CUDA_C_32F, 1, false)
GEMM(GemmEx, TYPED, scalar_type(compute, type_c), 1, false, int compute)
GEMM(GemmBatchedEx, TYPED, scalar_type(compute, type_c), batch, true, int batch, int compute)
GEMM(GemmStridedBatchedEx, TYPED_STRIDED, scalar_type(compute, type_c), batch, false, int batch,
     int compute)
