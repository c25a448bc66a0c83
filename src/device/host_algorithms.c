#include "device/host_algorithms.h"

#include <dlfcn.h>
#include <string.h>

#include "base/interrupt.h"
#include "base/mem.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static uint8_t *host_pointer(uint64_t address) {
  return (uint8_t *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static inline uint64_t load(const uint8_t *array, size_t index, size_t bytes) {
  switch (bytes) {
    case 1: return array[index];
    case 2: return ((const uint16_t *)array)[index];
    case 4: return ((const uint32_t *)array)[index];
    default: return ((const uint64_t *)array)[index];
  }
}

static inline void store(uint8_t *array, size_t index, size_t bytes, uint64_t bits) {
  switch (bytes) {
    case 1: array[index] = (uint8_t)bits; break;
    case 2: ((uint16_t *)array)[index] = (uint16_t)bits; break;
    case 4: ((uint32_t *)array)[index] = (uint32_t)bits; break;
    default: ((uint64_t *)array)[index] = bits;
  }
}

/* Bits whose order as unsigned integers is the keys' order. */
static inline uint64_t ordered(uint64_t key, char kind, uint64_t sign) {
  if (kind == 'f') return key > sign ? ~key : key | sign;
  return kind == 'i' ? key ^ sign : key;
}

/* One pass of a radix sort. */
static void sort_by_digit(const SortJob *job, int shift, const uint8_t *from, uint8_t *to,
                          const uint32_t *from_values, uint32_t *to_values) {
  const size_t bytes = dtype_bytes(job->dtype);
  const char kind = dtype_info[job->dtype].kind;
  const uint64_t sign = (uint64_t)1 << (8 * bytes - 1);
  const unsigned mask = (1u << MIN(DIGIT_BITS, job->bits - shift)) - 1;
  size_t starts[DIGITS + 1] = {0};
  for (size_t i = 0; i < job->count; i++)
    starts[(ordered(load(from, i, bytes), kind, sign) >> shift & mask) + 1]++;
  for (int digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
  for (size_t i = 0; i < job->count; i++) {
    const uint64_t key = load(from, i, bytes);
    const size_t at = starts[ordered(key, kind, sign) >> shift & mask]++;
    store(to, at, bytes, key);
    if (to_values) to_values[at] = from_values[i];
  }
}

bool host_sort(SortJob *job, Diag *diag) {
  const size_t bytes = job->count * dtype_bytes(job->dtype);
  const int passes = (job->bits + DIGIT_BITS - 1) / DIGIT_BITS;
  const uint8_t *from = host_pointer(job->keys[0]);
  uint8_t *keys[2] = {host_pointer(job->keys[0]), host_pointer(job->keys[1])}, *spare = NULL;
  int half = 0;
  if (!job->values[0]) {
    if (!(keys[0] = spare = mem_map(bytes)))
      return diag_fail(diag, 0, "out of memory: the system refused %zu bytes", bytes);
    half = (passes + 1) % 2; /* so that the last pass writes keys[1] */
  }
  int pass = 0;
  for (; pass < passes && !interrupt_pending(); pass++) {
    sort_by_digit(job, pass * DIGIT_BITS, from, keys[!half],
                  (uint32_t *)host_pointer(job->values[half]),
                  (uint32_t *)host_pointer(job->values[!half]));
    half = !half;
    from = keys[half];
  }
  mem_unmap(spare, bytes);
  job->result = half;
  return pass == passes || diag_fail(diag, 0, "interrupted");
}

/* A GPU adds floats in a tree, which loses far less than adding them in turn at their own width. */
static void scan_floats(const ScanJob *job) {
  const size_t bytes = dtype_bytes(job->dtype);
  double sum = 0;
  for (size_t i = 0; i < job->count; i++) {
    const double before = sum;
    sum += dtype_load_float(job->dtype, host_pointer(job->from) + i * bytes);
    const double value = job->is_exclusive ? before : sum;
    uint8_t *to = host_pointer(job->to) + i * bytes;
    if (!dtype_store_float(job->dtype, value, to))
      dtype_store_float(job->dtype, value * __builtin_inf(), to);
  }
}

bool host_scan(const ScanJob *job, Diag *diag) {
  if (interrupt_pending()) return diag_fail(diag, 0, "interrupted");
  if (dtype_is_float(job->dtype)) {
    scan_floats(job);
    return true;
  }
  const size_t bytes = dtype_bytes(job->dtype);
  const uint64_t sign = dtype_info[job->dtype].kind == 'i' ? (uint64_t)1 << (8 * bytes - 1) : 0;
  uint64_t *to = (uint64_t *)host_pointer(job->to), sum = 0;
  for (size_t i = 0; i < job->count; i++) {
    const uint64_t value = (load(host_pointer(job->from), i, bytes) ^ sign) - sign;
    sum += value;
    to[i] = job->is_exclusive ? sum - value : sum;
  }
  return true;
}

bool host_multiply(const ProductJob *job, Diag *diag) {
  enum { ROW_MAJOR = 101, NOT_TRANSPOSED = 111 };
  void *library = dlopen("libopenblas.so.0", RTLD_LAZY);
  void (*gemm)(int, int, int, int, int, int, double, uint64_t, int, uint64_t, int, double, uint64_t,
               int) = library ? dlsym(library, "cblas_dgemm") : NULL;
  if (!gemm)
    return diag_fail(diag, 0, "with no GPU it needs OpenBLAS (Debian's libopenblas0): %s",
                     dlerror());
  gemm(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, job->rows, job->columns, job->inner, 1, job->a,
       job->inner, job->b, job->columns, 0, job->c, job->columns);
  return true;
}
