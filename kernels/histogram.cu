// histogram: adds each element from `low` to `high` to its bin, of `bins` equal ones.
//
// Launch    256 threads a block, a block for each `per_block` elements (a multiple of 16), and four
//           bytes of shared memory for each of the COPIES of each slot. With none it counts in place.
// Plan      A block counts in shared memory, and adds its counts to the output at the end. Its
//           slots are the bins; for bytes they are the 256 values, which are binned only then.
//           Lanes use different copies, so that they seldom meet in a bank.
// Limit     Memory bandwidth; for bytes, the rate of atomics in shared memory.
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

  __device__ bool has(Edge value) const {
    return value >= rounded(low) && value <= rounded(high) && value - value == 0;
  }

  // -1 for a value outside them all. The last bin holds `high` too.
  __device__ int of(Edge value) const {
    if (!has(value)) return -1;
    int bin = max(min(int((value - low) * scale), count - 1), 0);
    while (value < edge(bin)) bin--;
    while (bin < count - 1 && value >= edge(bin + 1)) bin++;
    return bin;
  }

  // Whether rounding moves no edge, and no guess in the type Edge, by as much as a quarter of a bin.
  __device__ bool are_wide() const {
    constexpr int DIGITS = same<T, __nv_bfloat16> ? 8
                           : same<T, __half>      ? 11
                           : same<T, float>       ? 24
                                                  : 53;
    const double reach = max(-low, high), least = same<T, __half> ? 0x1p-20 : 0x1p-100;
    return reach < 0x1p100 && step > least && count < 1 << 20 &&
           ((IS_NARROW ? 8 : 2) * reach * scale + (DIGITS < 24 ? 0 : 6 * count)) * 4 <
               1ll << DIGITS;
  }

  // The same as `of` for such bins, from the nearest edge alone. Adding SHIFT leaves its number in
  // the low bits, with no conversion.
  __device__ int of_wide(Edge value) const {
    constexpr Edge SHIFT = sizeof(Edge) == 4 ? 0x1p23 : 0x1p52;
    const Edge shifted = fma(value - Edge(low), Edge(scale), SHIFT + 1);
    int above;
    memcpy(&above, &shifted, sizeof above);
    const int nearest = (above & 0x3fffff) - 1;
    return has(value) ? min(nearest - (value < edge(nearest)), count - 1) : -1;
  }
};

template <class T, int COPIES, bool IS_NARROW>
__global__ void __launch_bounds__(256)
    histogram(u64 *__restrict__ counts, const T *__restrict__ in, i64 count, i64 per_block,
              int bin_count, double low, double high, double step) {
  constexpr int N = per_vector<T>, ROUNDS = 4;
  constexpr bool IS_BYTE = sizeof(T) == 1;
  extern __shared__ unsigned slots[];
  const Bins<T, IS_NARROW> bins{bin_count, low, high, step, bin_count / (high - low)};
  const int slot_count = !COPIES ? 0 : IS_BYTE ? 256 : bin_count;
  for (int k = threadIdx.x; k < slot_count * COPIES; k += 256) slots[k] = 0;
  __syncthreads();

  const auto tally = [&](Number<T> value, bool is_wide) {
    const int slot = IS_BYTE   ? (unsigned char)value
                     : is_wide ? bins.of_wide(value)
                               : bins.of(value);
    if (slot < 0) return;
    if constexpr (COPIES > 0)
      atomicAdd(&slots[slot * COPIES + threadIdx.x % COPIES], 1);
    else
      atomicAdd(&counts[slot], 1);
  };
  const i64 start = blockIdx.x * per_block, end = min(start + per_block, count);
  const bool is_quick = IS_BYTE || bins.are_wide();
  for (i64 at = start; at < end; at += ROUNDS * 256 * N) {
    Run<T, N> runs[ROUNDS];
    if (is_quick && at + ROUNDS * 256 * N <= end &&
        (is_aligned(in, 16) || runs[0].fits(at, count - (ROUNDS * 256 - 1) * N))) {
#pragma unroll
      for (int round = 0; round < ROUNDS; round++)
        runs[round].load(in + at + (round * 256 + threadIdx.x) * N);
#pragma unroll
      for (int k = 0; k < ROUNDS * N; k++) tally(runs[k / N].at[k % N], true);
    } else {
#pragma unroll 4
      for (i64 k = at + threadIdx.x; k < min(at + ROUNDS * 256 * N, end); k += 256)
        tally(in[k], false);
    }
  }
  __syncthreads();

  for (int k = threadIdx.x; k < slot_count; k += 256) {
    unsigned sum = 0;
    for (int copy = 0; copy < COPIES; copy++)
      sum += slots[k * COPIES + (copy + k) % max(COPIES, 1)];
    const int bin = IS_BYTE ? bins.of(Number<T>(k)) : k;
    if (bin >= 0 && sum) atomicAdd(&counts[bin], sum);
  }
}
