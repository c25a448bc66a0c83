// Windows along one axis. lua/cush/stencil.lua picks the kernel by the window's width.
//
// Each splits a window into a suffix of one stretch of the input, whole stretches, and a prefix of
// a later one (van Herk's method), so the work for an output hardly grows with the radius.
#include <cush/window.cuh>
using namespace cush;

// narrow: for windows of a few elements, and for few weights, along the last axis.
//
// Launch    256 threads a block; each thread makes ROUNDS x 16 bytes of output.
// Requires  `out` is aligned to 16 bytes.
// Plan      A thread holds all the input for 16 bytes of output in registers; the overlap between
//           neighbours comes from the cache. There is no shared memory and no barrier.
// Limit     Memory bandwidth.
template <class T, class Result, class Op, int WIDTH, bool IS_WEIGHTED, int ROUNDS>
__global__ void __launch_bounds__(256)
    narrow(Result *__restrict__ out, const T *__restrict__ in, Geometry shape,
           const typename Op::Total *__restrict__ weights, double divisor) {
  using Total = typename Op::Total;
  constexpr int N = per_vector<Result>, HELD = (N + WIDTH - 1 + N - 1) / N * N;
  const auto window = [&](auto value_at) {
    Total sum = Op::identity();
#pragma unroll
    for (int k = 0; k < WIDTH; k++)
      sum = Op::combine(sum, IS_WEIGHTED ? Total(weights[k] * value_at(k)) : value_at(k));
    return Op::template finish<Result>(sum, divisor);
  };
  const i64 count = shape.lines * shape.outputs,
            first = (i64{blockIdx.x} * (256 * ROUNDS) + threadIdx.x) * N;
  const i64 line = shape.lines == 1 ? 0 : first / shape.outputs,
            position = first - line * shape.outputs + shape.start;

  Run<T, HELD> held[ROUNDS];
  if (line < shape.lines && held[0].fits(position, shape.length - 256 * N * (ROUNDS - 1))) {
#pragma unroll
    for (int round = 0; round < ROUNDS; round++)
      held[round].load(in + line * shape.length + position + 256 * N * round);
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
      Run<Result, N> run;
#pragma unroll
      for (int p = 0; p < N; p++)
        run.at[p] = window([&](int k) { return convert<Total>(held[round].at[p + k]); });
      run.store_aligned(out + first + 256 * N * round);
    }
    return;
  }
#pragma unroll 1
  for (int item = 0; item < ROUNDS * N; item++) {
    const i64 at = first + item / N * (256 * N) + item % N, row = at / shape.outputs;
    if (at >= count) return;
    const Line<T, Op> input{in + row * shape.length, shape};
    out[at] = window([&](int k) { return input[at - row * shape.outputs + shape.start + k]; });
  }
}

// tiled: for windows of up to half a tile, along the last axis.
//
// Launch    THREADS a block, `tiles` blocks a line, and a Total of shared memory for each of a
//           tile's THREADS x ROUNDS x 16 / sizeof(Result) inputs.
// Requires  `out` is aligned to 16 bytes, and WIDTH is more than 16 / sizeof(Result).
// Plan      A stretch belongs to some lanes of one warp, which scan it both ways by shuffles. The
//           suffixes stay in registers, and the prefixes go to shared memory. So global memory is
//           read and written 16 bytes a lane, and there is one barrier.
// Limit     Memory bandwidth. Neighbouring tiles overlap by the window, which the cache supplies.
template <class T, class Result, class Op, int WIDTH, int THREADS, int ROUNDS>
__global__ void __launch_bounds__(THREADS)
    tiled(Result *__restrict__ out, const T *__restrict__ in, Geometry shape, unsigned tiles) {
  using Total = typename Op::Total;
  constexpr int N = per_vector<Result>, TILE = THREADS * ROUNDS * N, REACH = WIDTH - 1;
  constexpr int LANES = REACH >= 32 * N   ? 32
                        : REACH >= 16 * N ? 16
                        : REACH >= 8 * N  ? 8
                        : REACH >= 4 * N  ? 4
                        : REACH >= 2 * N  ? 2
                                          : 1;
  constexpr int STRETCH = LANES * N, OUTPUTS = (TILE - REACH - N) / (8 * N) * (8 * N);
  extern __shared__ __align__(16) unsigned char shared[];
  Total *prefixes = reinterpret_cast<Total *>(shared);

  // Each line's tiles start where its output is aligned.
  const i64 line = shape.lines == 1 ? 0 : blockIdx.x / tiles;
  const i64 first = (blockIdx.x - line * tiles) * OUTPUTS - line * shape.outputs % N,
            position = first + shape.start;
  const Line<T, Op> input{in + line * shape.length, shape};
  Run<Total, N> suffixes[ROUNDS];
  if (Run<T, N>::fits(position, shape.length - (TILE - N))) {
    Run<T, N> held[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; round++)
      held[round].load(input.elements + position + (round * THREADS + threadIdx.x) * N);
#pragma unroll
    for (int k = 0; k < ROUNDS * N; k++)
      suffixes[k / N].at[k % N] = convert<Total>(held[k / N].at[k % N]);
  } else {
#pragma unroll
    for (int k = 0; k < ROUNDS * N; k++)
      suffixes[k / N].at[k % N] = input[position + (k / N * THREADS + threadIdx.x) * N + k % N];
  }

#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    Run<Total, N> prefix = suffixes[round];
    Total *suffix = suffixes[round].at;
    for (int k = 1; k < N; k++) prefix.at[k] = Op::combine(prefix.at[k - 1], prefix.at[k]);
    const Total before = scan_lanes<Op, LANES, false>(prefix.at[N - 1]),
                after = scan_lanes<Op, LANES, true>(prefix.at[N - 1]);
    for (int k = 0; k < N && LANES > 1; k++) prefix.at[k] = Op::combine(before, prefix.at[k]);
    prefix.store_aligned(prefixes + (round * THREADS + threadIdx.x) * N);
    for (int k = N; k--;) suffix[k] = Op::combine(suffix[k], k == N - 1 ? after : suffix[k + 1]);
  }
  __syncthreads();

#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    const int at = (round * THREADS + threadIdx.x) * N;
    if (at >= OUTPUTS) break;
    // A stretch's last prefix is its total. A window spans one more stretch if it starts late in its own.
    const Total *totals = prefixes + at / STRETCH * STRETCH + STRETCH - 1;
    Total between = Op::identity();
#pragma unroll
    for (int k = 1; k < REACH / STRETCH; k++) between = Op::combine(between, totals[k * STRETCH]);
    const Total longer = Op::combine(between, totals[REACH / STRETCH * STRETCH]);
    Run<Total, N> ends[2];
    ends[0].load_aligned(prefixes + at + REACH / N * N);
    if constexpr (REACH % N != 0) ends[1].load_aligned(prefixes + at + REACH / N * N + N);
    Run<Result, N> run;
#pragma unroll
    for (int k = 0; k < N; k++) {
      const bool is_late = REACH % STRETCH && at % STRETCH + k + REACH % STRETCH >= STRETCH;
      const Total end = ends[(k + REACH % N) / N].at[(k + REACH) % N];
      const Total sum =
          Op::combine(Op::combine(suffixes[round].at[k], is_late ? longer : between), end);
      run.at[k] = Op::template finish<Result>(sum, WIDTH);
    }
    run.store(out + line * shape.outputs, first + at, shape.outputs);
  }
}

constexpr int WIDE_ITEMS = 8, WIDE_TILE = 256 * WIDE_ITEMS;

// Combines `value` over the threads of a block of 256 that come before this one, or after it.
template <class Op, bool BACKWARD>
__device__ typename Op::Total scan_block(typename Op::Total value, typename Op::Total *whole) {
  __shared__ typename Op::Total warps[256 / WARP];
  auto sum = scan_lanes<Op, WARP, BACKWARD>(value);
  __syncthreads();
  if (threadIdx.x % WARP == (BACKWARD ? 0 : WARP - 1))
    warps[threadIdx.x / WARP] = Op::combine(sum, value);
  __syncthreads();
  *whole = Op::identity();
  for (unsigned warp = 0; warp < 256 / WARP; warp++) {
    *whole = Op::combine(*whole, warps[warp]);
    if (BACKWARD ? warp > threadIdx.x / WARP : warp < threadIdx.x / WARP)
      sum = Op::combine(sum, warps[warp]);
  }
  return sum;
}

// tile_totals: combines each whole WIDE_TILE of each line, for `wide`.
//
// Launch    256 threads a block, a block for each total.
template <class T, class Op>
__global__ void __launch_bounds__(256)
    tile_totals(typename Op::Total *totals, const T *in, Geometry shape) {
  const i64 tiles = shape.length / WIDE_TILE;
  const Line<T, Op> input{in + blockIdx.x / tiles * shape.length, shape};
  auto sum = Op::identity();
  for (int k = 0; k < WIDE_ITEMS; k++)
    sum = Op::combine(sum, input.element(blockIdx.x % tiles * WIDE_TILE + 256 * k + threadIdx.x));
  scan_block<Op, false>(sum, &sum);
  if (threadIdx.x == 0) totals[blockIdx.x] = sum;
}

// wide: for windows wider than WIDE_TILE, along the last axis.
//
// Launch    256 threads a block, `tiles` blocks a line, each for WIDE_TILE outputs.
// Plan      A block's windows share their middle, which it takes from `totals`. It scans the tile
//           in which they start backward, and the one in which they end forward.
// Limit     Memory bandwidth; the input is read three times.
template <class T, class Result, class Op>
__global__ void __launch_bounds__(256) wide(Result *out, const T *in, Geometry shape,
                                            unsigned tiles, const typename Op::Total *totals) {
  using Total = typename Op::Total;
  const i64 line = blockIdx.x / tiles, first = i64{blockIdx.x % tiles} * WIDE_TILE,
            position = first + shape.start;
  const Line<T, Op> input{in + line * shape.length, shape};
  const Total middle =
      input.total(position + WIDE_TILE, position + shape.width - 1, [&](i64 from, i64 to) {
        const i64 low = min((from + WIDE_TILE - 1) / WIDE_TILE * WIDE_TILE, max(from, to)),
                  high = max(to / WIDE_TILE * WIDE_TILE, low);
        Total sum = Op::identity();
        for (i64 k = from + threadIdx.x; k < low; k += 256)
          sum = Op::combine(sum, input.element(k));
        for (i64 k = low / WIDE_TILE + threadIdx.x; k < high / WIDE_TILE; k += 256)
          sum = Op::combine(sum, totals[line * (shape.length / WIDE_TILE) + k]);
        for (i64 k = high + threadIdx.x; k < to; k += 256) sum = Op::combine(sum, input.element(k));
        scan_block<Op, false>(sum, &sum);
        return sum;
      });

  const int at = threadIdx.x * WIDE_ITEMS;
  Total suffix[WIDE_ITEMS], prefix[WIDE_ITEMS], unused;
#pragma unroll
  for (int k = 0; k < WIDE_ITEMS; k++) {
    const int back = WIDE_ITEMS - 1 - k;
    suffix[back] = Op::combine(input[position + at + back], k ? suffix[back + 1] : Op::identity());
    prefix[k] =
        Op::combine(k ? prefix[k - 1] : Op::identity(), input[position + shape.width - 1 + at + k]);
  }
  const Total after = scan_block<Op, true>(suffix[0], &unused),
              before = scan_block<Op, false>(prefix[WIDE_ITEMS - 1], &unused);
  const Total common = Op::combine(Op::combine(after, middle), before);
#pragma unroll
  for (int k = 0; k < WIDE_ITEMS; k++)
    if (first + at + k < shape.outputs)
      out[line * shape.outputs + first + at + k] = Op::template finish<Result>(
          Op::combine(Op::combine(suffix[k], common), prefix[k]), shape.width);
}

// Where a thread of the next two kernels works: on ITEMS outputs from `first` of one line.
template <int ITEMS>
struct Chunk {
  i64 first, in_offset, out_offset;
  bool exists;

  __device__ explicit Chunk(const Geometry &shape) {
    const i64 chunks = (shape.outputs + ITEMS - 1) / ITEMS, rest = thread_number() / shape.stride;
    const i64 across = thread_number() - rest * shape.stride, line = rest / chunks;
    first = (rest - line * chunks) * ITEMS;
    in_offset = line * shape.length * shape.stride + across;
    out_offset = (line * shape.outputs + first) * shape.stride + across;
    exists = line < shape.lines;
  }
};

// strided: for any window along any axis, and for short lines.
//
// Launch    A thread for each ITEMS outputs of a line.
// Requires  The window is at least ITEMS wide.
// Plan      Lanes run across the lines, so their accesses are neighbours. A thread's windows share
//           their middle.
// Limit     The cache: an output costs 2 + width / ITEMS reads, up to the length of the line.
template <class T, class Result, class Op, int ITEMS>
__global__ void strided(Result *__restrict__ out, const T *__restrict__ in, Geometry shape) {
  using Total = typename Op::Total;
  const Chunk<ITEMS> chunk(shape);
  if (!chunk.exists) return;
  const Line<T, Op> input{in + chunk.in_offset, shape};
  const i64 position = chunk.first + shape.start;
  Total suffix[ITEMS], prefix[ITEMS];
  suffix[ITEMS - 1] =
      input.total(position + ITEMS - 1, position + shape.width, [&](i64 from, i64 to) {
        Total sum = Op::identity();
        for (i64 k = from; k < to; k++) sum = Op::combine(sum, input.element(k));
        return sum;
      });
  prefix[0] = Op::identity();
#pragma unroll
  for (int k = 1; k < ITEMS; k++) {
    suffix[ITEMS - 1 - k] = Op::combine(input[position + ITEMS - 1 - k], suffix[ITEMS - k]);
    prefix[k] = Op::combine(prefix[k - 1], input[position + shape.width - 1 + k]);
  }
#pragma unroll
  for (int k = 0; k < ITEMS; k++)
    if (chunk.first + k < shape.outputs)
      out[chunk.out_offset + k * shape.stride] =
          Op::template finish<Result>(Op::combine(suffix[k], prefix[k]), shape.width);
}

// weighted: for any number of weights along any axis.
//
// Launch    A thread for each ITEMS outputs of a line.
// Plan      A thread slides its inputs through registers, so each is read once for ITEMS products.
// Limit     Arithmetic: a multiply and an add for each weight of each output.
template <class T, class Result, class Op, int ITEMS>
__global__ void weighted(Result *__restrict__ out, const T *__restrict__ in, Geometry shape,
                         const typename Op::Total *__restrict__ weights, double divisor) {
  using Total = typename Op::Total;
  const Chunk<ITEMS> chunk(shape);
  if (!chunk.exists) return;
  const Line<T, Op> input{in + chunk.in_offset, shape};
  const i64 position = chunk.first + shape.start;
  Total sums[ITEMS], held[ITEMS];
#pragma unroll
  for (int k = 0; k < ITEMS; k++)
    sums[k] = Op::identity(), held[k] = k ? input[position + k - 1] : Total{};
#pragma unroll ITEMS
  for (i64 w = 0; w < shape.width; w++) {
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      held[k] = k + 1 < ITEMS ? held[k + 1] : input[position + w + k];
      sums[k] += weights[w] * held[k];
    }
  }
#pragma unroll
  for (int k = 0; k < ITEMS; k++)
    if (chunk.first + k < shape.outputs)
      out[chunk.out_offset + k * shape.stride] = Op::template finish<Result>(sums[k], divisor);
}
