// keep: lists the elements for which a function of the operands is true, in order.
// lua/cush/parts/elementwise.lua writes the kernel that calls it.
//
// Launch    256 threads a block, a block for each `spacing` tiles of 256 x ROUNDS x N elements. It takes
//           the first of them, so a `spacing` above 1 counts a sample. `totals` has a zero for each block.
// Requires  Blocks start in the order of their numbers. What does not fit `room` is only counted.
// Plan      One pass. A block posts how many it keeps, and adds up the posts before its own until it meets
//           a running total, which it then posts too (Merrill and Garland's look-back). Each
//           warp first packs what it keeps into shared memory, so that its stores are neighbours.
//           Blocks prefetch for later ones, so memory stays busy during the wait.
// Limit     Memory bandwidth.
#include <cush/operands.cuh>
#include <cush/post.cuh>

using namespace cush;

// A post is a count, above these two bits.
constexpr u64 IS_OWN = 1, IS_RUNNING = 2;

// One warp calls this. Returns how many the blocks before this one keep.
__device__ i64 look_back(u64 *totals, u64 own) {
  const unsigned lane = threadIdx.x % WARP;
  if (lane == 0) write_relaxed(totals + blockIdx.x, own << 2 | IS_OWN);
  u64 sum = 0;
  unsigned running = 0;
  for (i64 block = i64{blockIdx.x} - 1 - lane; !running; block -= WARP) {
    u64 post = IS_RUNNING;
    if (block >= 0) do
        post = read_relaxed(totals + block);
      while (!post);
    running = __ballot_sync(ALL_LANES, post & IS_RUNNING);
    if (!(running & ((1u << lane) - 1))) sum += post >> 2;
  }
  for (unsigned gap = WARP / 2; gap; gap /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, gap);
  if (lane == 0) write_relaxed(totals + blockIdx.x, (sum + own) << 2 | IS_RUNNING);
  return sum;
}

// A thread's runs of an operand, each a warp's worth after the last.
template <int N, int ROUNDS, class Operand>
struct Rounds {
  decltype(((Operand *)nullptr)->template run<N>(0)) runs[ROUNDS];

  __device__ Rounds(const Operand &operand, i64 first) {
#pragma unroll
    for (int round = 0; round < ROUNDS; round++)
      runs[round] = operand.template run<N>(first + round * WARP * N);
  }
};

template <int PLACE, class First, class... Rest>
__device__ const auto &nth(const First &first, const Rest &...rest) {
  if constexpr (PLACE == 0)
    return first;
  else
    return nth<PLACE - 1>(rest...);
}

template <class Operand>
__device__ void prefetch_later_tile(const Operand &, i64, int) {}
template <class T>
__device__ void prefetch_later_tile(const Dense<T> &operand, i64 first, int tile) {
  prefetch_later_tile(operand.elements, first, tile, operand.count);
}

// These two fill a warp's list with what it keeps, and return how many that is.
template <int PLACE, int N, int ROUNDS, class T, class Function, class... Inputs>
__device__ unsigned pack_whole(T *list, i64 first, Function function, const Inputs &...inputs) {
  unsigned masks[ROUNDS] = {};
#pragma unroll
  for (int k = 0; k < ROUNDS * N; k++) {
    const auto verdict = function(inputs.runs[k / N][k % N]..., first + k / N * WARP * N + k % N);
    masks[k / N] |= unsigned{convert<bool>(verdict)} << k % N;
  }
  unsigned kept = 0;
#pragma unroll
  for (int round = 0; round < ROUNDS; round += 2) {
    // Two rounds share a scan, in the halves of a word.
    const unsigned own = __popc(masks[round]) | __popc(masks[round + 1]) << 16;
    unsigned upto = own;
    for (unsigned gap = 1; gap < WARP; gap *= 2) {
      const unsigned theirs = __shfl_up_sync(ALL_LANES, upto, gap);
      if (threadIdx.x % WARP >= gap) upto += theirs;
    }
    const unsigned all = __shfl_sync(ALL_LANES, upto, WARP - 1);
#pragma unroll
    for (int half = 0; half < 2; half++) {
      T *to = list + kept + ((upto - own) >> 16 * half & 0xffff);
#pragma unroll
      for (int k = 0; k < N; k++)
        if (masks[round + half] >> k & 1) *to++ = nth<PLACE>(inputs...).runs[round + half].at[k];
      kept += all >> 16 * half & 0xffff;
    }
  }
  return kept;
}

template <int PLACE, class T, class Function, class... Operands>
__device__ unsigned pack_rest(T *list, i64 start, i64 count, Function function,
                              const Operands &...operands) {
  const unsigned lane = threadIdx.x % WARP;
  unsigned kept = 0;
  for (i64 k = start + lane; k - lane < count; k += WARP) {
    const unsigned mask =
        __ballot_sync(ALL_LANES, k < count && convert<bool>(function(operands[k]..., k)));
    if (mask >> lane & 1)
      list[kept + __popc(mask & ((1u << lane) - 1))] = nth<PLACE>(operands...).elements[k];
    kept += __popc(mask);
  }
  return kept;
}

// The elements are those of operand PLACE. WIDEST is the size of the operands' widest element.
template <unsigned WIDEST, int ROUNDS, int PLACE, class T, class Function, class... Operands>
__device__ void keep(T *out, i64 count, i64 room, u64 *totals, i64 spacing, Function function,
                     Operands... operands) {
  constexpr int N = 16 / WIDEST, WARPS = 256 / WARP, PER_WARP = ROUNDS * WARP * N;
  __shared__ Bits<sizeof(T)> lists[WARPS][PER_WARP];
  __shared__ unsigned kept_by[WARPS];
  __shared__ i64 kept_before;
  const unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
  const i64 start = (blockIdx.x * spacing * WARPS + warp) * PER_WARP, first = start + lane * N;

  if (spacing == 1)
    (prefetch_later_tile(operands, i64{blockIdx.x} * WARPS * PER_WARP, WARPS * PER_WARP), ...);
  T *list = reinterpret_cast<T *>(lists[warp]);
  const unsigned kept =
      start + PER_WARP <= count
          ? pack_whole<PLACE, N, ROUNDS>(list, first, function,
                                         Rounds<N, ROUNDS, Operands>(operands, first)...)
          : pack_rest<PLACE>(list, start, count, function, operands...);
  if (lane == 0) kept_by[warp] = kept;
  __syncthreads();

  unsigned in_block = 0;
  for (unsigned other = 0; other < WARPS; other++)
    in_block += other < warp || !warp ? kept_by[other] : 0;
  if (warp == 0) {
    const i64 before = look_back(totals, in_block);
    if (lane == 0) kept_before = before;
  }
  __syncthreads();

  const i64 place = kept_before + (warp ? in_block : 0);
  if (place + kept > room) return;
#pragma unroll 4
  for (unsigned k = lane; k < kept; k += WARP) out[place + k] = list[k];
}
