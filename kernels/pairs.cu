// pairs: out[k] is Function's value for pair number first + k, of the pairs i < j with i slowest.
//
// Launch    256 threads a block, a block for each 256 x ROUNDS x 16 bytes of output.
// Requires  `out` is aligned to 16 bytes. Index holds n and a block's worth of pairs beyond it.
// Plan      Threads are laid along the output, so none is idle and each store is 16 bytes. A thread
//           takes one square root to find its first pair, and steps from there.
// Limit     Memory bandwidth for the output.
// Accuracy  The square root is only a guess, which integer arithmetic corrects.
#include <cush/common.cuh>
using namespace cush;

// The Function for the pairs themselves.
template <class T>
struct Both {
  struct alignas(2 * sizeof(T)) Pair {
    T a, b;
  };
  template <class From>
  __device__ Pair operator()(From a, From b, i64, i64) const {
    return {convert<T>(a), convert<T>(b)};
  }
};

// With no type chosen, a result has the expression's own, except that floats keep the input's
// width whatever the literals are.
template <class T, class Value>
using Natural = If<is_float<T> && is_float<Value>, T,
                   If<same<Value, bool>, unsigned char, If<same<Value, Number<T>>, T, Value>>>;
template <class T, class Function>
using NaturalResult = Natural<T, decltype(Function{}(T{}, T{}, 0ll, 0ll))>;

__device__ inline u64 triangle(u64 side) {
  return side % 2 ? (side + 1) / 2 * side : side / 2 * (side + 1);
}

template <class Index>
struct Place {
  Index i, j;

  // Counted from the end, the rows have 1, 2, 3, ... pairs.
  __device__ Place(i64 n, i64 k) {
    const u64 after = triangle(n - 1) - 1 - k;
    u64 short_rows = (sqrt(8.0 * after + 1) - 1) / 2;
    while (triangle(short_rows) > after) short_rows--;
    while (triangle(short_rows + 1) <= after) short_rows++;
    i = n - 2 - short_rows;
    j = n - 1 - (after - triangle(short_rows));
  }

  // The pair stepped to must exist.
  __device__ void step(Index n, int pairs) {
    for (j += pairs; j >= n; j -= n - i - 1) i++;
  }
};

template <class T, class Result, class Function, class Index, int ROUNDS>
__global__ void __launch_bounds__(256)
    pairs(Result *__restrict__ out, const T *__restrict__ in, Index n, i64 first, i64 count) {
  constexpr int N = per_vector<Result>;
  const auto value = [](T a, T b, i64 i, i64 j) { return convert<Result>(Function{}(a, b, i, j)); };
  i64 at = (i64{blockIdx.x} * (256 * ROUNDS) + threadIdx.x) * N;
  if (at >= count) return;
  Place<Index> place(n, first + at);
#pragma unroll 1
  for (int round = 1;; round++) {
    Run<T, N> partners;
    if (at + N <= count && partners.fits(place.j, n)) {
      const T a = in[place.i];
      partners.load(in + place.j);
      Run<Result, N> run;
#pragma unroll
      for (int k = 0; k < N; k++) run.at[k] = value(a, partners.at[k], place.i, i64{place.j} + k);
      run.store_aligned(out + at);
    } else {
      Place<Index> next = place;
#pragma unroll 1
      for (i64 k = at; k < min(at + N, count); k++) {
        next.step(n, k > at);
        out[k] = value(in[next.i], in[next.j], next.i, next.j);
      }
    }
    at += 256 * N;
    if (round == ROUNDS || at >= count) return;
    place.step(n, 256 * N);
  }
}
