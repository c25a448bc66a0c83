// Windows along one axis. lua/cush/stencil.lua picks the kernel by the window's width.
//
// Each splits a window into a suffix of one stretch of the input, whole stretches, and a prefix of
// a later one (van Herk's method), so the work for an output hardly grows with the radius.
#include <cush/post.cuh>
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

template <int N, class T>
__device__ __noinline__ Run<T, N> run_at_edge(const T *elements, i64 position, i64 length,
                                              i64 period, int edge) {
  Run<T, N> run;
#pragma unroll 1
  for (int k = 0; k < N; k++) {
    const i64 index =
        u64(position + k) < u64(length) ? position + k : fold(position + k, length, period, edge);
    run.at[k] = index < 0 ? T{} : elements[index];
  }
  return run;
}

// Loads a thread's part of a tile: ROUNDS runs, `gap` apart, from `position` on.
template <int N, int ROUNDS, class T, class Op>
__device__ void load_runs(Run<T, N> (&held)[ROUNDS], const Line<T, Op> &input, i64 position,
                          int gap) {
  if (Run<T, N>::fits(position, input.shape.length - (ROUNDS - 1) * gap)) {
#pragma unroll
    for (int round = 0; round < ROUNDS; round++)
      held[round].load(input.elements + position + round * gap);
  } else {
#pragma unroll
    for (int round = 0; round < ROUNDS; round++)
      held[round] = run_at_edge<N>(input.elements, position + round * gap, input.shape.length,
                                   input.shape.period(), input.shape.edge);
  }
}

// A tile's runs in shared memory. Each 16 bytes of a run are in a plane of their own, so that
// neighbouring lanes use neighbouring banks.
template <class Total, int N, int RUNS>
struct Planes {
  static constexpr int PART = N < per_vector<Total> ? N : per_vector<Total>;
  Total *values;

  __device__ Total &at(int run, int k) const {
    return values[(k / PART * RUNS + run) * PART + k % PART];
  }
  __device__ void store(int run, const Run<Total, N> &from) const {
#pragma unroll
    for (int k = 0; k < N; k += PART) {
      Run<Total, PART> part;
      memcpy(part.at, from.at + k, sizeof part);
      part.store_aligned(&at(run, k));
    }
  }
  // The N values from `skew` on in that run.
  __device__ Run<Total, N> load(int run, int skew) const {
    Run<Total, PART> parts[N / PART + 1];
#pragma unroll
    for (int k = skew / PART * PART; k < skew + N; k += PART)
      parts[k / PART - skew / PART].load_aligned(&at(run + k / N, k % N));
    Run<Total, N> out;
#pragma unroll
    for (int k = 0; k < N; k++) out.at[k] = parts[(k + skew % PART) / PART].at[(k + skew) % PART];
    return out;
  }
};

// tiled: for windows of up to half a tile, along the last axis.
//
// Launch    THREADS a block, `tiles` blocks a line, and a Total of shared memory for each of a
//           tile's THREADS x ROUNDS x 16 / sizeof(Result) inputs. With Paired, a block has two tiles.
// Requires  `out` is aligned to 16 bytes, and WIDTH is more than 16 / sizeof(Result).
// Plan      A stretch belongs to some lanes of one warp, which scan it both ways by shuffles. The
//           suffixes stay in registers, and the prefixes go to shared memory. So global memory is
//           read and written 16 bytes a lane, and there is one barrier.
// Limit     Memory bandwidth. Neighbouring tiles overlap by the window, which the cache supplies.
template <class T, class Result, class Op, int WIDTH, int THREADS, int ROUNDS>
__global__ void __launch_bounds__(THREADS, THREADS > 256 ? 3 : 5)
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
  constexpr int WAYS = 1 + is_paired<Op>;
  extern __shared__ __align__(16) unsigned char shared[];
  const Planes<Total, N, THREADS * ROUNDS> prefixes{reinterpret_cast<Total *>(shared)};

  // Each line's tiles start where its output is aligned.
  const i64 line = shape.lines == 1 ? 0 : blockIdx.x / tiles;
  const i64 first = (blockIdx.x - line * tiles) * (WAYS * OUTPUTS) - line * shape.outputs % N;
  const Line<T, Op> input{in + line * shape.length, shape};

  prefetch_later_tile(in, line * shape.length + first, WAYS * OUTPUTS, shape.lines * shape.length);
  Run<T, N> held[WAYS][ROUNDS];
#pragma unroll
  for (int way = 0; way < WAYS; way++)
    load_runs(held[way], input, first + shape.start + way * OUTPUTS + threadIdx.x * N, THREADS * N);

  Run<Total, N> suffixes[ROUNDS];
#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    Total *suffix = suffixes[round].at;
#pragma unroll
    for (int k = 0; k < N; k++) {
      if constexpr (is_paired<Op>)
        suffix[k] = Op::pack(held[0][round], held[1][round], k);
      else
        suffix[k] = convert<Total>(held[0][round].at[k]);
    }
    Run<Total, N> prefix = suffixes[round];
    for (int k = 1; k < N; k++) prefix.at[k] = Op::combine(prefix.at[k - 1], prefix.at[k]);
    const Total before = scan_lanes<Op, LANES, false>(prefix.at[N - 1]),
                after = scan_lanes<Op, LANES, true>(prefix.at[N - 1]);
    for (int k = 0; k < N && LANES > 1; k++) prefix.at[k] = Op::combine(before, prefix.at[k]);
    prefixes.store(round * THREADS + threadIdx.x, prefix);
    for (int k = N; k--;) suffix[k] = Op::combine(suffix[k], k == N - 1 ? after : suffix[k + 1]);
  }
  __syncthreads();

#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    const int own = round * THREADS + threadIdx.x, at = own * N;
    if (at >= OUTPUTS) break;
    // A stretch's last prefix is its total. A window spans one more stretch if it starts late in its own.
    const auto total = [&](int k) { return prefixes.at((own / LANES + k + 1) * LANES - 1, N - 1); };
    Total between = Op::identity();
#pragma unroll
    for (int k = 1; k < REACH / STRETCH; k++) between = Op::combine(between, total(k));
    const Total longer = Op::combine(between, total(REACH / STRETCH));

    Run<Total, N> sums = prefixes.load(own + REACH / N, REACH % N);
#pragma unroll
    for (int k = 0; k < N; k++) {
      const bool is_late = REACH % STRETCH && at % STRETCH + k + REACH % STRETCH >= STRETCH;
      sums.at[k] =
          Op::combine(Op::combine(suffixes[round].at[k], is_late ? longer : between), sums.at[k]);
    }
#pragma unroll
    for (int way = 0; way < WAYS; way++) {
      Run<Result, N> run;
      if constexpr (is_paired<Op>) {
        run = Op::part(sums, way);
      } else {
#pragma unroll
        for (int k = 0; k < N; k++) run.at[k] = Op::template finish<Result>(sums.at[k], WIDTH);
      }
      run.store(out + line * shape.outputs, first + way * OUTPUTS + at, shape.outputs);
    }
  }
}

// wide: for windows wider than a tile of 256 x ROUNDS x 16 bytes of output, along the last axis.
//
// Launch    256 threads a block, and `tiles` blocks a line, of which the first (width - 1) / tile make no
//           output. `posts` has three zeroed Posts for each block.
// Requires  `out` is aligned to 16 bytes. Blocks start in the order of their numbers.
// Plan      A block scans the tile in which its windows start backward, and the one in which they end
//           forward. It posts the second tile's total and that of its last (width - 1) % tile, and
//           each GROUP's last block the total of them all. The posts of the blocks before it make up
//           the middle that its windows share.
// Limit     Memory bandwidth. The input is read twice, the second time from the cache if that holds a window.
template <class T, class Result, class Op, int ROUNDS>
__global__ void __launch_bounds__(256, sizeof(typename Op::Total) > 4 ? 2 : 4)
    wide(Result *__restrict__ out, const T *__restrict__ in, Geometry shape, unsigned tiles,
         Post<typename Op::Total> *posts) {
  using Total = typename Op::Total;
  constexpr int N = per_vector<Result>, WARPS = 256 / WARP, TILE = 256 * ROUNDS * N, GROUP = 256;
  __shared__ Total of_starts[WARPS], of_ends[WARPS], of_tail[WARPS], of_middle[WARPS],
      of_group[WARPS];
  const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP,
            at = (warp * ROUNDS * WARP + lane) * N;
  const i64 line = shape.lines == 1 ? 0 : blockIdx.x / tiles, reach = shape.width - 1;
  const int own = blockIdx.x - line * tiles, oldest = own - reach / TILE;
  const i64 first = i64{oldest} * TILE - line * shape.outputs % N;
  const Line<T, Op> input{in + line * shape.length, shape};
  Post<Total> *wholes = posts + 3 * line * tiles, *tails = wholes + tiles, *groups = tails + tiles;
  const auto gather = [&](Total *by_warp, Total value) {
    value = Op::combine(scan_lanes<Op, WARP, true>(value), value);
    if (lane == 0) by_warp[warp] = value;
  };
  const auto among = [&](const Total *by_warp, int from, int to) {
    Total sum = Op::identity();
#pragma unroll
    for (int k = 0; k < WARPS; k++) sum = k >= from && k < to ? Op::combine(sum, by_warp[k]) : sum;
    return sum;
  };

  prefetch_later_tile(input.elements, first + shape.start + reach, TILE, shape.length);
  Run<T, N> ends[ROUNDS], starts[ROUNDS];
  load_runs(ends, input, first + shape.start + reach + at, WARP * N);
  if (oldest >= 0) load_runs(starts, input, first + shape.start + at, WARP * N);
  Total whole = Op::identity(), tail = whole;
#pragma unroll
  for (int k = 0; k < ROUNDS * N; k++) {
    const Total value = convert<Total>(ends[k / N].at[k % N]);
    whole = Op::combine(whole, value);
    if (k / N * int{WARP} * N + k % N >= TILE - int(reach % TILE) - at)
      tail = Op::combine(tail, value);
  }
  gather(of_ends, whole);
  gather(of_tail, tail);
  __syncthreads();
  if (threadIdx.x < 2)
    (threadIdx.x ? tails : wholes)[own].write(among(threadIdx.x ? of_tail : of_ends, 0, WARPS));
  if (own % GROUP == GROUP - 1) {
    gather(of_group, wholes[own - threadIdx.x].await());
    __syncthreads();
    if (threadIdx.x == 0) groups[own / GROUP].write(among(of_group, 0, WARPS));
  }
  if (oldest < 0) return;

  // Within this warp's part of the two tiles.
  Run<Total, N> sums[ROUNDS];
  Total earlier = Op::identity(), later = earlier;
#pragma unroll
  for (int round = ROUNDS; round--;) {
    Total *suffix = sums[round].at;
    for (int k = N; k--;)
      suffix[k] = Op::combine(convert<Total>(starts[round].at[k]),
                              k == N - 1 ? Op::identity() : suffix[k + 1]);
    const Total after = Op::combine(scan_lanes<Op, WARP, true>(suffix[0]), later);
    for (int k = 0; k < N; k++) suffix[k] = Op::combine(suffix[k], after);
    later = __shfl_sync(ALL_LANES, +suffix[0], 0);
  }
#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    Total prefix[N];
    for (int k = 0; k < N; k++)
      prefix[k] =
          Op::combine(k ? prefix[k - 1] : Op::identity(), convert<Total>(ends[round].at[k]));
    const Total before = Op::combine(earlier, scan_lanes<Op, WARP, false>(prefix[N - 1]));
    for (int k = 0; k < N; k++)
      sums[round].at[k] = Op::combine(sums[round].at[k], Op::combine(before, prefix[k]));
    earlier = __shfl_sync(ALL_LANES, +Op::combine(before, prefix[N - 1]), WARP - 1);
  }

  // The latest group is taken block by block, since its total comes late.
  const int low = min((oldest + GROUP) / GROUP * GROUP, own),
            high = max((own / GROUP - 1) * GROUP, low);
  Total middle = threadIdx.x == 255 ? tails[oldest].await() : Op::identity();
  for (int k = oldest + 1 + threadIdx.x; k < low; k += 256)
    middle = Op::combine(middle, wholes[k].await());
  for (int k = low / GROUP + threadIdx.x; k < high / GROUP; k += 256)
    middle = Op::combine(middle, groups[k].await());
  for (int k = high + threadIdx.x; k < own; k += 256)
    middle = Op::combine(middle, wholes[k].await());
  __syncwarp();
  gather(of_middle, middle);
  if (lane == 0) of_starts[warp] = later;
  __syncthreads();

  const Total common =
      Op::combine(Op::combine(among(of_starts, warp + 1, WARPS), among(of_middle, 0, WARPS)),
                  among(of_ends, 0, warp));
#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    Run<Result, N> run;
    for (int k = 0; k < N; k++)
      run.at[k] = Op::template finish<Result>(Op::combine(sums[round].at[k], common), shape.width);
    run.store(out + line * shape.outputs, first + at + round * WARP * N, shape.outputs);
  }
}

constexpr int VAST_ITEMS = 8, VAST_TILE = 256 * VAST_ITEMS;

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

// tile_totals: combines each whole VAST_TILE of each line, for `vast`.
//
// Launch    256 threads a block, a block for each total.
template <class T, class Op>
__global__ void __launch_bounds__(256)
    tile_totals(typename Op::Total *totals, const T *in, Geometry shape) {
  const i64 tiles = shape.length / VAST_TILE;
  const Line<T, Op> input{in + blockIdx.x / tiles * shape.length, shape};
  auto sum = Op::identity();
  for (int k = 0; k < VAST_ITEMS; k++)
    sum = Op::combine(sum, input.element(blockIdx.x % tiles * VAST_TILE + 256 * k + threadIdx.x));
  scan_block<Op, false>(sum, &sum);
  if (threadIdx.x == 0) totals[blockIdx.x] = sum;
}

// vast: for windows far wider than their line, along the last axis.
//
// Launch    256 threads a block, `tiles` blocks a line, each for VAST_TILE outputs.
// Plan      A block's windows share their middle, which it takes from `totals`. It scans the tile
//           in which they start backward, and the one in which they end forward.
// Limit     Memory bandwidth; the input is read three times.
template <class T, class Result, class Op>
__global__ void __launch_bounds__(256) vast(Result *out, const T *in, Geometry shape,
                                            unsigned tiles, const typename Op::Total *totals) {
  using Total = typename Op::Total;
  const i64 line = blockIdx.x / tiles, first = i64{blockIdx.x % tiles} * VAST_TILE,
            position = first + shape.start;
  const Line<T, Op> input{in + line * shape.length, shape};
  const Total middle =
      input.total(position + VAST_TILE, position + shape.width - 1, [&](i64 from, i64 to) {
        const i64 low = min((from + VAST_TILE - 1) / VAST_TILE * VAST_TILE, max(from, to)),
                  high = max(to / VAST_TILE * VAST_TILE, low);
        Total sum = Op::identity();
        for (i64 k = from + threadIdx.x; k < low; k += 256)
          sum = Op::combine(sum, input.element(k));
        for (i64 k = low / VAST_TILE + threadIdx.x; k < high / VAST_TILE; k += 256)
          sum = Op::combine(sum, totals[line * (shape.length / VAST_TILE) + k]);
        for (i64 k = high + threadIdx.x; k < to; k += 256) sum = Op::combine(sum, input.element(k));
        scan_block<Op, false>(sum, &sum);
        return sum;
      });

  const int at = threadIdx.x * VAST_ITEMS;
  Total suffix[VAST_ITEMS], prefix[VAST_ITEMS], unused;
#pragma unroll
  for (int k = 0; k < VAST_ITEMS; k++) {
    const int back = VAST_ITEMS - 1 - k;
    suffix[back] = Op::combine(input[position + at + back], k ? suffix[back + 1] : Op::identity());
    prefix[k] =
        Op::combine(k ? prefix[k - 1] : Op::identity(), input[position + shape.width - 1 + at + k]);
  }
  const Total after = scan_block<Op, true>(suffix[0], &unused),
              before = scan_block<Op, false>(prefix[VAST_ITEMS - 1], &unused);
  const Total common = Op::combine(Op::combine(after, middle), before);
#pragma unroll
  for (int k = 0; k < VAST_ITEMS; k++)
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
