// histogram: adds each element from `low` to `high` to its bin, of `bins` equal ones.
//
// Launch    256 threads a block, a block for each `per_block` elements (a multiple of 16), and with
//           IS_PRIVATE four bytes of shared memory for each slot.
// Plan      A block counts in shared memory, and adds its counts to the output at the end. Its
//           slots are the bins; for bytes they are the 256 values, which are binned only then.
// Limit     The rate of atomics in shared memory.
// Accuracy  A guess at the bin is corrected against the edges low + k x step. As in NumPy, floats
//           meet those edges rounded to their own type, so 0.7f is in the bin that starts at 0.7.
//           With IS_NARROW each operation on the way to an edge is rounded too.
#include <cush/common.cuh>
using namespace cush;

template <class T, bool IS_NARROW>
struct Bins {
  using Edge = If<is_float<T>, Number<T>, double>;
  int count;
  double low, high, step, scale;

  __device__ static Edge rounded(double edge) { return convert<If<is_float<T>, T, double>>(edge); }
  __device__ Edge edge(int k) const {
    if constexpr (IS_NARROW)
      return convert<T>(__fadd_rn(Edge(convert<T>(__fmul_rn(k, step))), rounded(low)));
    else
      return rounded(__dadd_rn(__dmul_rn(k, step), low));
  }

  // -1 for a value outside them all. The last bin holds `high` too.
  __device__ int of(Edge value) const {
    if (!(value >= rounded(low) && value <= rounded(high) && value - value == 0)) return -1;
    int bin = max(min(int((value - low) * scale), count - 1), 0);
    while (value < edge(bin)) bin--;
    while (bin < count - 1 && value >= edge(bin + 1)) bin++;
    return bin;
  }
};

template <class T, bool IS_PRIVATE, bool IS_NARROW>
__global__ void __launch_bounds__(256)
    histogram(u64 *__restrict__ counts, const T *__restrict__ in, i64 count, i64 per_block,
              int bin_count, double low, double high, double step) {
  constexpr int N = per_vector<T>;
  constexpr bool IS_BYTE = sizeof(T) == 1;
  extern __shared__ unsigned slots[];
  const Bins<T, IS_NARROW> bins{bin_count, low, high, step, bin_count / (high - low)};
  const int slot_count = !IS_PRIVATE ? 0 : IS_BYTE ? 256 : bin_count;
  for (int k = threadIdx.x; k < slot_count; k += 256) slots[k] = 0;
  __syncthreads();

  const auto tally = [&](Number<T> value) {
    const int slot = IS_BYTE ? (unsigned char)value : bins.of(value);
    if (slot < 0) return;
    if constexpr (IS_PRIVATE)
      atomicAdd(&slots[slot], 1);
    else
      atomicAdd(&counts[slot], 1);
  };
  const i64 start = blockIdx.x * per_block, end = min(start + per_block, count);
  for (i64 at = start + threadIdx.x * N; at < end; at += 256 * N) {
    Run<T, N> run;
    if (run.fits(at, count)) {
      run.load(in + at);
#pragma unroll
      for (int k = 0; k < N; k++) tally(run.at[k]);
    } else {
#pragma unroll 1
      for (i64 k = at; k < min(at + N, count); k++) tally(in[k]);
    }
  }

  __syncthreads();
  for (int k = threadIdx.x; k < slot_count; k += 256) {
    const int bin = IS_BYTE ? bins.of(Number<T>(k)) : k;
    if (bin >= 0 && slots[k]) atomicAdd(&counts[bin], slots[k]);
  }
}
