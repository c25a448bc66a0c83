// Operations that make each element from its own index or from one other element.
//
// Launch    256 threads a block; each thread makes 16 bytes of the wider type.
// Requires  `out` is aligned to 16 bytes, except in `fill`.
// Limit     Memory bandwidth.
#include <cush/common.cuh>
using namespace cush;

// out[k] = value. Threads are counted from the 16-byte boundary at or before `out`.
template <class T>
__global__ void fill(void *out, i64 count, T value) {
  Run<T, per_vector<T>> run;
  for (T &element : run.at) element = value;
  const i64 skew = reinterpret_cast<u64>(out) % 16 / sizeof(T);
  run.store(static_cast<T *>(out), thread_number() * per_vector<T> - skew, count);
}

// out[k] = k.
template <class T>
__global__ void arange(T *out, i64 count) {
  const i64 first = thread_number() * per_vector<T>;
  Run<T, per_vector<T>> run;
  for (int k = 0; k < per_vector<T>; k++) run.at[k] = convert<T>(first + k);
  run.store(out, first, count);
}

// out[k] = in[k], converted as by a cast.
template <class To, class From>
__global__ void astype(To *out, const From *in, i64 count) {
  constexpr int N = per_vector<If<(sizeof(To) > sizeof(From)), To, From>>;
  const i64 first = thread_number() * N;
  Run<From, N> source;
  if (!source.fits(first, count)) {
    for (i64 k = first; k < min(first + N, count); k++) out[k] = convert<To>(in[k]);
    return;
  }
  source.load(in + first);
  Run<To, N> result;
  for (int k = 0; k < N; k++) result.at[k] = convert<To>(source.at[k]);
  result.store_aligned(out + first);
}
