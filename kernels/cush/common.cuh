// What the built-in kernels share: conversions, and runs of elements that move 16 bytes at a time.
#pragma once

namespace cush {

using i64 = long long;
using u64 = unsigned long long;
constexpr unsigned WARP = 32, ALL_LANES = 0xffffffffu;

template <bool CONDITION, class Then, class Else>
struct Choose {
  using Type = Then;
};
template <class Then, class Else>
struct Choose<false, Then, Else> {
  using Type = Else;
};
template <bool CONDITION, class Then, class Else>
using If = typename Choose<CONDITION, Then, Else>::Type;

template <class A, class B>
constexpr bool same = false;
template <class A>
constexpr bool same<A, A> = true;

template <class T>
constexpr bool is_narrow_float = same<T, __half> || same<T, __nv_bfloat16>;
template <class T>
constexpr bool is_float = is_narrow_float<T> || same<T, float> || same<T, double>;

// The type in which an element is worked on: 16-bit floats become float, and text is unsigned.
template <class T>
using Number = If<is_narrow_float<T>, float, If<same<T, char>, unsigned char, T>>;

template <class To, class From>
__device__ To convert(From value) {
  if constexpr (same<To, From>)
    return value;
  else if constexpr (is_narrow_float<To> && same<From, double>)
    return To(value);
  else
    return To(Number<To>(Number<From>(value)));
}

// An unsigned type of this many bytes.
template <int BYTES>
using Bits =
    If<BYTES == 1, unsigned char,
       If<BYTES == 2, unsigned short, If<BYTES == 4, unsigned, If<BYTES == 8, u64, uint4>>>>;

// The elements in 16 bytes.
template <class T>
constexpr int per_vector = 16 / sizeof(T);

__device__ inline i64 thread_number() { return i64{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class T>
__device__ bool is_aligned(const T *pointer, unsigned bytes) {
  return reinterpret_cast<u64>(pointer) % bytes == 0;
}

// A block that takes `tile` elements from `first` on calls this. It brings into the cache the tile of a block that
// starts a microsecond later, so that memory stays busy while blocks compute, or wait for each other. A tile has
// at most 128 bytes for each thread.
template <class T>
__device__ void prefetch_later_tile(const T *array, i64 first, int tile, i64 count) {
  constexpr int PER_LINE = 128 / sizeof(T), AHEAD = (2 << 20) / sizeof(T);
  if (first + AHEAD < 0 || first + AHEAD + tile > count || threadIdx.x * PER_LINE >= tile) return;
  asm volatile("prefetch.global.L2 [%0];" ::"l"(
      __cvta_generic_to_global(array + first + AHEAD + threadIdx.x * PER_LINE)));
}

// N neighbouring elements, held in registers.
template <class T, int N>
struct Run {
  static constexpr int BYTES = N * sizeof(T);
  // The widest access that divides the run.
  static constexpr int UNIT = BYTES % 16 ? BYTES & -BYTES : 16;
  // `load` may touch this many elements on either side of the run.
  static constexpr int SLACK = sizeof(T) < 4 && BYTES >= 4 ? 4 / sizeof(T) : 0;

  alignas(UNIT) T at[N];

  __device__ void load_aligned(const T *from) {
#pragma unroll
    for (int k = 0; k < BYTES / UNIT; k++) {
      const Bits<UNIT> unit = reinterpret_cast<const Bits<UNIT> *>(from)[k];
      memcpy(reinterpret_cast<char *>(at) + k * UNIT, &unit, UNIT);
    }
  }

  // Small elements that are not aligned come as whole words, which are then shifted into place.
  __device__ void load(const T *from) {
    if (is_aligned(from, UNIT)) return load_aligned(from);
    if constexpr (SLACK && BYTES % 4 == 0) {
      const unsigned skew = reinterpret_cast<u64>(from) % 4;
      const unsigned *words =
          reinterpret_cast<const unsigned *>(reinterpret_cast<const char *>(from) - skew);
#pragma unroll
      for (int k = 0; k < BYTES / 4; k++) {
        const unsigned word = __funnelshift_r(words[k], words[k + 1], 8 * skew);
        memcpy(reinterpret_cast<char *>(at) + 4 * k, &word, 4);
      }
    } else {
#pragma unroll
      for (int k = 0; k < N; k++) at[k] = from[k];
    }
  }

  // Whether `load` at element `first` stays inside an array of `count`.
  __device__ static bool fits(i64 first, i64 count) {
    return first >= SLACK && first + N + SLACK <= count;
  }

  __device__ void store_aligned(T *to) const {
#pragma unroll
    for (int k = 0; k < BYTES / UNIT; k++) {
      Bits<UNIT> unit;
      memcpy(&unit, reinterpret_cast<const char *>(at) + k * UNIT, UNIT);
      reinterpret_cast<Bits<UNIT> *>(to)[k] = unit;
    }
  }

  // Stores at element `first` of an array of `count`, leaving out what falls outside it.
  // `array + first` is aligned.
  __device__ void store(T *array, i64 first, i64 count) const {
    if (first >= 0 && first + N <= count) return store_aligned(array + first);
#pragma unroll
    for (int k = 0; k < N; k++)
      if (first + k >= 0 && first + k < count) array[first + k] = at[k];
  }
};

} // namespace cush
