#include "compile/standins.h"

#include <string.h>

#include "base/embedded.h"
#include "source/tokens.h"

static const char DEVICE_HEADERS[] =
    "cuda/* nv/* cub/block/* cub/warp/* cub/thread/* cub/util_type.cuh cub/util_ptx.cuh "
    "cooperative_groups* cuda_fp* cuda_bf* cuda_pipeline* cuda_awbarrier* cuda_runtime* curand.h "
    "curand_kernel.h curand_normal.h curand_uniform.h curand_philox* cuComplex.h mma.h "
    "math_constants.h";

static const char HOST_HEADERS[] =
    "thrust/* cub/* cublas* cufft* cusparse* cusolver* cudnn* curand* cuda_* cudaGL.h "
    "cudaProfiler.h "
    "npp* nv* nccl.h device_* driver_* sm_* vector_* texture_* math_functions.h builtin_types.h "
    "helper_cuda* helper_functions.h helper_timer.h helper_string.h helper_image.h helper_gl.h "
    "cutil.h cutil_inline* shrUtils.h book.h cpu_bitmap.h cpu_anim.h windows.h Windows.h conio.h "
    "tchar.h stdafx.h pch.h unistd.h sys/* bits/* fcntl.h getopt.h errno.h ctype.h stdarg.h "
    "signal.h "
    "malloc.h memory.h strings.h pthread.h omp.h mpi.h GL/* opencv* boost/* "
    "torch/* ATen/* c10/* pybind11/*";

bool standin_is_embedded(Span name) {
  for (const EmbeddedFile *file = embedded_kernels; file->path; file++)
    if (span_is(name, standin_include_name(file->path))) return true;
  return false;
}

HeaderKind standin_header_kind(Span name) {
  Span base = name;
  for (size_t i = 0; i < name.len; i++)
    if (name.text[i] == '/' || name.text[i] == '\\')
      base = (Span){name.text + i + 1, name.len - i - 1};
  if (word_is_among(base, "cuPrintf.cu cuPrintf.cuh")) return HEADER_REPLACED;
  if (standin_is_embedded(name) || word_is_among(name, DEVICE_HEADERS)) return HEADER_DEVICE;
  const bool is_standard = !memchr(name.text, '.', name.len);
  return is_standard || word_is_among(name, HOST_HEADERS) || word_is_among(base, HOST_HEADERS)
             ? HEADER_HOST
             : HEADER_UNKNOWN;
}

const char *standin_include_name(const char *path) {
  return span_starts(span_of(path), "std/") ? path + strlen("std/") : path;
}

#ifdef __x86_64__
#define HOST_PROCESSOR "__x86_64__"
#else
#define HOST_PROCESSOR "__aarch64__"
#endif
#define FROM_LIBCUXX(header, scope) \
  "#include <cuda/std/" header ">\nnamespace " scope " { using ::cuda::std::@; }"
#define CUB_HEADER(name, header) \
  { "cub .", name, "#include <cub/" header ".cuh>" }

/* In `scopes` a dot stands for none, and in `source` an @ for the name. The first row to fit counts. */
static const struct {
  const char *scopes, *names, *source;
} STANDINS[] = {
    {".", "cuPrintf", "#define cuPrintf printf"},
    {".", "cuPrintfRestrict", "#define cuPrintfRestrict(...) ((void)0)"},
    {".", "__shfl __shfl_up __shfl_down __shfl_xor __any __all __ballot",
     "#define @(...) @_sync(__activemask(), __VA_ARGS__)"},
    {".", "M_PI* M_E M_LN* M_LOG* M_SQRT* M_1_PI M_2_* INFINITY NAN HUGE_VAL*",
     "#include <math.h>"},
    {".", "FLT_* DBL_*", "#include <float.h>"},
    {".", "CHAR_* UCHAR_MAX SHRT_* USHRT_MAX INT_M* UINT_MAX LONG_M* ULONG_MAX LLONG_* ULLONG_MAX",
     "#include <limits.h>"},
    {". std",
     "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t",
     "#include <cstdint>"},
    {".", "INT8_* INT16_* INT32_* INT64_* UINT8_* UINT16_* UINT32_* UINT64_* SIZE_MAX",
     "#include <stdint.h>"},
    {".", "uint ushort ulong RAND_MAX", "#include <stdlib.h>"},
    {".", "offsetof", "#include <stddef.h>"},
    {".", "__linux__ __unix__ __NVCC__ " HOST_PROCESSOR, "#define @ 1"},
    {".", "__BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__", "#define @ 1234"},
    {".", "__ORDER_BIG_ENDIAN__", "#define @ 4321"},
    {".", "__asm__", "#define @ asm"},
    {".", "__volatile__", "#define @ volatile"},
    {".", "EOF", "#include <stdio.h>"},
    {".", "CUDA_VERSION", "#define @ CUDART_VERSION"},
    {". std", "string", "namespace std { class string; }"},
    {". std", "vector", "namespace std { template <class...> class vector; }"},
    {"thrust", "device_vector host_vector", "namespace thrust { template <class...> class @; }"},
    {".", "ssize_t", "typedef long ssize_t;"},
    {".", "FILE", "struct FILE;"},
    {".", "cublasHandle_t", "typedef struct cublasContext *cublasHandle_t;"},
    {".", "cuComplex cuFloatComplex cuDoubleComplex make_cu*", "#include <cuComplex.h>"},
    {".", "cufftComplex", "#include <cuComplex.h>\ntypedef cuComplex @;"},
    {".", "cufftDoubleComplex", "#include <cuComplex.h>\ntypedef cuDoubleComplex @;"},
    {".", "cufftReal", "typedef float @;"},
    {".", "cufftDoubleReal", "typedef double @;"},
    {".", "half half2 __half __half2 __float2half* __half2float", "#include <cuda_fp16.h>"},
    {".", "__nv_bfloat16* nv_bfloat16*", "#include <cuda_bf16.h>"},
    {"std",
     "size_t ptrdiff_t printf memcpy memset malloc free abs fabs* sqrt* cbrt pow* exp exp2 expf "
     "expm1 log log2 log10 log1p logf sin sinf sinh cos cosf cosh tan tanf tanh asin* acos* atan* "
     "floor* ceil* round* lround trunc* rint fmod* fmin* fmax* fma hypot erf* lgamma tgamma "
     "copysign ldexp frexp modf isnan isinf isfinite signbit",
     "namespace std { using ::@; }"},
    {"std thrust", "min max clamp swap",
     "#include <cush/algorithm.cuh>\nnamespace std { using cush_algorithm::@; }\n"
     "namespace thrust { using cush_algorithm::@; }"},
    {". std", "numeric_limits", FROM_LIBCUXX("limits", "std")},
    {"std", "array", FROM_LIBCUXX("array", "std")},
    {"std", "complex", FROM_LIBCUXX("complex", "std")},
    {"std", "pair make_pair declval integer_sequence index_sequence make_index_sequence",
     FROM_LIBCUXX("utility", "std")},
    {"std", "tuple make_tuple tie get", FROM_LIBCUXX("tuple", "std")},
    {"std",
     "is_* enable_if* conditional* remove_* decay* common_type* make_signed* make_unsigned* "
     "integral_constant bool_constant true_type false_type",
     FROM_LIBCUXX("type_traits", "std")},
    {"thrust", "complex abs arg norm conj polar exp log pow sqrt",
     FROM_LIBCUXX("complex", "thrust")},
    {"thrust", "tuple make_tuple tie get", "#include <thrust/tuple.h>"},
    {"thrust", "pair make_pair", "#include <thrust/pair.h>"},
    {"thrust", "plus minus multiplies minimum maximum less greater",
     "#include <thrust/functional.h>"},
    CUB_HEADER("BlockReduce", "block/block_reduce"),
    CUB_HEADER("BlockScan", "block/block_scan"),
    CUB_HEADER("BlockLoad", "block/block_load"),
    CUB_HEADER("BlockStore", "block/block_store"),
    CUB_HEADER("BlockExchange", "block/block_exchange"),
    CUB_HEADER("BlockHistogram", "block/block_histogram"),
    CUB_HEADER("BlockRadixSort", "block/block_radix_sort"),
    CUB_HEADER("WarpReduce", "warp/warp_reduce"),
    CUB_HEADER("WarpScan", "warp/warp_scan"),
};

void standin_declare(Span scope, Span name, Text *out) {
  for (size_t i = 0; i < COUNT_OF(STANDINS); i++) {
    if (!word_is_among(scope.len ? scope : span_of("."), STANDINS[i].scopes) ||
        !word_is_among(name, STANDINS[i].names))
      continue;
    for (const char *at = STANDINS[i].source; *at; at++)
      text_add(out, *at == '@' ? name.text : at, *at == '@' ? name.len : 1);
    text_put(out, "\n");
    return;
  }
}
