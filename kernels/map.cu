// elementwise: out[k] is a function of each operand's element k, and of k. lua/cush/parts/elementwise.lua
// writes the kernel that calls it, with a parameter for each operand.
//
// Launch    256 threads a block; each thread makes N elements.
// Requires  `out` is aligned to 16 bytes.
// Plan      A thread moves 16 bytes of the widest type at once. A broadcast operand finds its
//           place once for the whole run, and divides by multiplying.
// Limit     Memory bandwidth.
#include <cush/operands.cuh>
using namespace cush;

template <int N, class Result, class Function, class... Runs>
__device__ void store_run(Result *out, i64 first, Function function, Runs... runs) {
  Run<Result, N> results;
#pragma unroll
  for (int k = 0; k < N; k++) results.at[k] = convert<Result>(function(runs[k]..., first + k));
  results.store_aligned(out + first);
}

// WIDEST is the size of the operands' widest element. 16 gives each thread one element.
template <unsigned WIDEST, class Result, class Function, class... Operands>
__device__ void elementwise(Result *out, i64 count, Function function, Operands... operands) {
  constexpr int N =
      sizeof(Result) > 16 ? 1 : 16 / (sizeof(Result) > WIDEST ? sizeof(Result) : WIDEST);
  const i64 first = thread_number() * N;
  if constexpr (N > 1)
    if (first + N <= count)
      return store_run<N>(out, first, function, operands.template run<N>(first)...);
#pragma unroll 1
  for (i64 k = first; k < min(first + N, count); k++)
    out[k] = convert<Result>(function(operands[k]..., k));
}
