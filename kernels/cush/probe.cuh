// Describes a kernel's parameters in a variable that src/compile/probes.c reads back from the
// PTX. Every name has a prefix, so that no macro of the user's can touch it.
#pragma once

#ifdef CUSH_AS_NVCC // NVRTC's has 32 bits
#undef NULL
#define NULL 0L
#endif

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
namespace cush {
class Words;
}

// In the order of ParamKind (src/compile/compile.h) and of Dtype (src/base/dtype.h).
enum { cush_struct, cush_number, cush_bool, cush_pointer, cush_pointers, cush_words };
enum {
  cush_i8,
  cush_u8,
  cush_i16,
  cush_u16,
  cush_i32,
  cush_u32,
  cush_i64,
  cush_u64,
  cush_f16,
  cush_bf16,
  cush_f32,
  cush_f64,
  cush_char,
  cush_no_dtype
};

template <unsigned cush_Kind, unsigned cush_Dtype, unsigned cush_Const = 0>
struct cush_facts {
  enum : unsigned { cush_kind = cush_Kind, cush_dtype = cush_Dtype, cush_const = cush_Const };
};

template <class cush_T, bool = __is_enum(cush_T)>
struct cush_value : cush_facts<cush_struct, cush_no_dtype> {};
template <class cush_T>
struct cush_value<cush_T, true> : cush_value<__underlying_type(cush_T)> {};

#define CUSH_VALUE(type, kind, dtype) \
  template <>                         \
  struct cush_value<type> : cush_facts<kind, dtype> {};
#define CUSH_FAMILY(type, stem, dtype)    \
  CUSH_VALUE(type, cush_number, dtype)    \
  CUSH_VALUE(stem##1, cush_struct, dtype) \
  CUSH_VALUE(stem##2, cush_struct, dtype) \
  CUSH_VALUE(stem##3, cush_struct, dtype) \
  CUSH_VALUE(stem##4, cush_struct, dtype)
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1215, 1444 // some vector types are deprecated
CUSH_FAMILY(signed char, char, cush_i8)
CUSH_FAMILY(unsigned char, uchar, cush_u8)
CUSH_FAMILY(short, short, cush_i16)
CUSH_FAMILY(unsigned short, ushort, cush_u16)
CUSH_FAMILY(int, int, cush_i32)
CUSH_FAMILY(unsigned, uint, cush_u32)
CUSH_FAMILY(long, long, cush_i64)
CUSH_FAMILY(unsigned long, ulong, cush_u64)
CUSH_FAMILY(long long, longlong, cush_i64)
CUSH_FAMILY(unsigned long long, ulonglong, cush_u64)
CUSH_FAMILY(float, float, cush_f32)
CUSH_FAMILY(double, double, cush_f64)
#pragma nv_diagnostic pop
CUSH_VALUE(char, cush_number, cush_char)
CUSH_VALUE(bool, cush_bool, cush_u8)
CUSH_VALUE(__half, cush_number, cush_f16)
CUSH_VALUE(__half2, cush_struct, cush_f16)
CUSH_VALUE(__nv_bfloat16, cush_number, cush_bf16)
CUSH_VALUE(__nv_bfloat162, cush_struct, cush_bf16)
CUSH_VALUE(cush::Words, cush_words, cush_no_dtype)
#undef CUSH_FAMILY
#undef CUSH_VALUE

// The size of a type, or 0 for one that has none.
template <class cush_T, class = char>
struct cush_size {
  enum : unsigned { cush_bytes = 0 };
};
template <class cush_T>
struct cush_size<cush_T, decltype(char(sizeof(cush_T)))> {
  enum : unsigned { cush_bytes = sizeof(cush_T) };
};

// What a pointer leads to, without qualifiers or array bounds.
template <class cush_T, unsigned cush_Kind = cush_pointer, unsigned cush_Const = 0>
struct cush_pointee : cush_facts<cush_Kind, cush_value<cush_T>::cush_dtype, cush_Const>,
                      cush_size<cush_T> {};
#define CUSH_POINTEE(pattern, kind, is_const)                      \
  template <class cush_T, unsigned cush_Kind, unsigned cush_Const> \
  struct cush_pointee<pattern, cush_Kind, cush_Const> : cush_pointee<cush_T, kind, is_const> {};
CUSH_POINTEE(const cush_T, cush_Kind, 1)
CUSH_POINTEE(volatile cush_T, cush_Kind, cush_Const)
CUSH_POINTEE(const volatile cush_T, cush_Kind, 1)
CUSH_POINTEE(cush_T *, cush_pointers, 0)
#undef CUSH_POINTEE

template <class cush_T>
struct cush_param : cush_value<cush_T>, cush_size<cush_T> {};
template <class cush_T>
struct cush_param<cush_T *> : cush_pointee<cush_T> {};
template <class cush_T>
struct cush_param<cush_T *__restrict__> : cush_param<cush_T *> {};
template <class cush_T, size_t cush_N>
struct cush_param<cush_T (*)[cush_N]> : cush_param<cush_T *> {};

struct cush_description {
  unsigned cush_kind, cush_dtype, cush_bytes, cush_const;
};

template <class... cush_P>
struct cush_signature {
  cush_description cush_params[sizeof...(cush_P) + 1] = {
      {cush_param<cush_P>::cush_kind, cush_param<cush_P>::cush_dtype,
       cush_param<cush_P>::cush_bytes, cush_param<cush_P>::cush_const}...};
};

template <class... cush_P>
__device__ cush_signature<cush_P...> cush_signature_of(void (*)(cush_P...));

#define CUSH_PROBE(number, ...) \
  __device__ decltype(cush_signature_of(__VA_ARGS__)) cush_probe_##number;

// NVRTC tells a kernel's symbol when asked, and nvcc shows it in the value of a pointer. nvcc also puts
// the first external name of a file into the symbols of its anonymous namespace, so that is fixed here.
#ifdef __CUDACC_RTC__
#define CUSH_SYMBOL(...)
#else
#define CUSH_SYMBOL(number, ...) __device__ auto *cush_probe_symbol_##number = __VA_ARGS__;
__device__ int cush_probe_first;
#endif

// Describes any type, for lua/cush/module.lua: its size, its dtype, and the lengths of its axes.
template <class cush_T, size_t... cush_N>
struct cush_axes {
  size_t cush_dtype = cush_pointee<cush_T>::cush_kind == cush_pointers
                          ? cush_u64
                          : cush_pointee<cush_T>::cush_dtype;
  size_t cush_lengths[sizeof...(cush_N) + 1] = {cush_N...};
};
template <class cush_T, size_t cush_M, size_t... cush_N>
struct cush_axes<cush_T[cush_M], cush_N...> : cush_axes<cush_T, cush_N..., cush_M> {};

template <class cush_T>
struct cush_type {
  size_t cush_bytes = sizeof(cush_T);
  cush_axes<cush_T> cush_rest;
};
// decltype of a __managed__ variable needs parentheses, which make a reference.
template <class cush_T>
struct cush_type<cush_T &> : cush_type<cush_T> {};
