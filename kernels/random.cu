// Random values and words. Each is a function of the seed and of its place in the stream alone, so
// no launch shape or device changes it. docs/operations.md defines the streams.
#include <curand_philox4x32_x.h>

#include <cush/common.cuh>
using namespace cush;

enum Stream : unsigned { LETTERS, VALUES };

__device__ inline uint4 philox(u64 seed, Stream stream, u64 block) {
  return curand_Philox4x32_10(make_uint4(block, block >> 32, stream, 0),
                              make_uint2(seed, seed >> 32));
}

// random_values: uniform values from `low` up to `high`; for integers, `span` of them (0 for 2^64).
//
// Launch    256 threads a block; each thread makes 16 bytes.
// Limit     The multiplications of Philox.
template <class T>
__global__ void random_values(T *out, i64 count, u64 seed, If<is_float<T>, double, i64> low,
                              If<is_float<T>, double, u64> high_or_span) {
  constexpr int N = per_vector<T>, PER_BLOCK = is_float<T> && sizeof(T) < 8 ? 4 : 2;
  const i64 first = thread_number() * N;
  if (first >= count) return;
  Run<T, N> run;
#pragma unroll
  for (int k = 0; k < N; k++) {
    const uint4 block = philox(seed, VALUES, first / PER_BLOCK + k / PER_BLOCK);
    const unsigned words[] = {block.x, block.y, block.z, block.w};
    const u64 bits = PER_BLOCK == 4 ? u64{words[k % 4]} << 32
                                    : u64{words[k % 2 * 2 + 1]} << 32 | words[k % 2 * 2];
    if constexpr (is_float<T>) {
      constexpr int DIGITS = sizeof(T) == 8 ? 53 : sizeof(T) == 4 ? 24 : same<T, __half> ? 11 : 8;
      const double fraction = double(bits >> (64 - DIGITS)) / double(1ull << DIGITS);
      const T value = convert<T>(fma(fraction, high_or_span - low, low));
      run.at[k] = convert<double>(value) < high_or_span
                      ? value
                      : convert<T>(low); // rounding may reach `high`
    } else {
      run.at[k] = T(u64(low) + (high_or_span ? __umul64hi(bits, high_or_span) : bits));
    }
  }
  run.store(out, first, count);
}

// The bits of an integer below 2^23 are those of a subnormal float, on which a GPU's arithmetic is exact.
// That leaves its integer multiplier to Philox.
template <unsigned DIVISOR>
__device__ float quotient(float small) {
  constexpr float NOT_BELOW_RECIPROCAL = (1 + 0x1p-24) / DIVISOR;
  return __fmul_rz(small, NOT_BELOW_RECIPROCAL);
}

// The letters of an alphabet of SIZE. With IS_RANGE they are consecutive bytes, and need no table.
template <unsigned SIZE, bool IS_RANGE>
struct Letters {
  static constexpr u64 SQUARE = SIZE * SIZE, FOURTH = SQUARE * SQUARE;
  // A 64-bit fraction gives eight letters while SIZE^8 <= 2^44, which keeps their bias below 2^-20.
  static constexpr bool IS_SMALL = SIZE <= 45;
  static constexpr bool FITS_REGISTERS = SIZE <= 8;

  u64 seed;
  unsigned lowest, held[2] = {};
  const unsigned char *table;

  // Every thread of a block of 256 must construct it.
  __device__ Letters(u64 seed, const unsigned char *alphabet, unsigned lowest)
      : seed(seed), lowest(lowest) {
    if constexpr (!IS_RANGE && FITS_REGISTERS) {
      for (int k = 0; k < SIZE; k++) held[k / 4] |= unsigned{alphabet[k]} << k % 4 * 8;
    } else if constexpr (!IS_RANGE) {
      __shared__ unsigned char copy[SIZE];
      if (threadIdx.x < SIZE) copy[threadIdx.x] = alphabet[threadIdx.x];
      __syncthreads();
      table = copy;
    }
  }

  // Two digits as `first` + the high one + PLACE x the low one.
  template <int PLACE>
  __device__ static float spread(float digits, float first) {
    return fmaf(quotient<SIZE>(digits), 1 - PLACE * int{SIZE}, fmaf(digits, PLACE, first));
  }

  __device__ unsigned two(float digits) const {
    if constexpr (IS_RANGE)
      return __float_as_uint(spread<256>(digits, __uint_as_float(lowest * 0x101)));
    const float high = quotient<SIZE>(digits), low = fmaf(high, -float{SIZE}, digits);
    return __byte_perm(table[__float_as_uint(high)], table[__float_as_uint(low)], 0x40);
  }

  // Takes the fraction's next four digits in base SIZE.
  __device__ unsigned four(unsigned &low, unsigned &high) const {
    const u64 below = low * FOURTH, above = high * FOURTH + (below >> 32);
    low = below, high = above;
    const unsigned digits = above >> 32;
    const float front = IS_SMALL ? quotient<SQUARE>(__uint_as_float(digits))
                                 : __uint_as_float(digits / unsigned{SQUARE});
    const float back = IS_SMALL
                           ? fmaf(front, -float{SQUARE}, __uint_as_float(digits))
                           : __uint_as_float(digits - __float_as_uint(front) * unsigned{SQUARE});
    if constexpr (!IS_RANGE && FITS_REGISTERS)
      return __byte_perm(held[0], held[1],
                         __float_as_uint(spread<16>(front, 256 * spread<16>(back, 0))));
    return __byte_perm(two(front), two(back), 0x5410);
  }

  // Letters 16 x `group` to 16 x `group` + 15 of the stream.
  __device__ uint4 operator()(u64 group) const {
    uint4 a = philox(seed, LETTERS, IS_SMALL ? group : 2 * group);
    if constexpr (IS_SMALL) return {four(a.x, a.y), four(a.x, a.y), four(a.z, a.w), four(a.z, a.w)};
    uint4 b = philox(seed, LETTERS, 2 * group + 1);
    return {four(a.x, a.y), four(a.z, a.w), four(b.x, b.y), four(b.z, b.w)};
  }
};

// Returns 16 bytes from byte `skew` of a lane's own 16, which run on into the next lane's.
template <bool IS_SKEWED>
__device__ Run<char, 16> run_from(uint4 mine, unsigned skew) {
  unsigned words[8] = {mine.x, mine.y, mine.z, mine.w};
  if constexpr (IS_SKEWED) {
    for (int k = 0; k < 4; k++) words[4 + k] = __shfl_down_sync(ALL_LANES, words[k], 1);
    for (int k = 0; k < 6; k++) words[k] = skew & 8 ? words[k + 2] : words[k];
    for (int k = 0; k < 5; k++) words[k] = skew & 4 ? words[k + 1] : words[k];
    for (int k = 0; k < 4; k++) words[k] = __funnelshift_r(words[k], words[k + 1], 8 * (skew & 3));
  }
  Run<char, 16> run;
  memcpy(run.at, words, 16);
  return run;
}

// word_rows: out[k] is letter first + k of the stream.
//
// Launch    256 threads a block; each warp makes ROUNDS x 16 bytes for each of its lanes, or with
//           IS_SKEWED for all but the last.
// Requires  `out` is aligned to 16 bytes. IS_SKEWED says whether `first` is no multiple of 16.
// Plan      A lane makes 16 letters and stores them at once. When the output is skewed against the
//           stream, it takes the rest of its 16 from the next lane.
// Limit     Integer multiplications.
template <unsigned SIZE, bool IS_RANGE, bool IS_SKEWED, int ROUNDS>
__global__ void __launch_bounds__(256) word_rows(char *out, i64 count, u64 seed, i64 first,
                                                 const unsigned char *alphabet, unsigned lowest) {
  constexpr int LANES = WARP - IS_SKEWED;
  const Letters<SIZE, IS_RANGE> letters(seed, alphabet, lowest);
  const unsigned lane = threadIdx.x % WARP;
#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    const i64 group = (thread_number() / WARP * ROUNDS + round) * LANES + lane;
    const Run<char, 16> run = run_from<IS_SKEWED>(letters(first / 16 + group), first % 16);
    if (lane < LANES) run.store(out, 16 * group, count);
  }
}

// short_word_columns: out[k][w] is letter k of word first + w.
//
// Launch    256 threads a block; each lane makes 16 words, or with IS_SKEWED each but the last of a
//           warp, and then there is one lane more, for the words before the first boundary.
// Requires  `out` is aligned to 16 bytes. IS_SKEWED says whether `first` or `count` is no multiple
//           of 16.
// Plan      Sixteen words are whole groups of the stream. A lane transposes them in its registers,
//           and stores 16 bytes of each row.
// Limit     Integer multiplications.
template <unsigned SIZE, bool IS_RANGE, bool IS_SKEWED, int LENGTH>
__global__ void __launch_bounds__(256)
    short_word_columns(char *out, i64 count, u64 seed, i64 first, const unsigned char *alphabet,
                       unsigned lowest) {
  constexpr int LANES = WARP - IS_SKEWED;
  const Letters<SIZE, IS_RANGE> letters(seed, alphabet, lowest);
  const unsigned lane = threadIdx.x % WARP;
  const i64 batch = first / 16 + thread_number() / WARP * LANES + lane - IS_SKEWED;
  unsigned made[4 * LENGTH];
#pragma unroll
  for (int k = 0; k < LENGTH; k++) {
    const uint4 group = letters(batch * LENGTH + k);
    made[4 * k] = group.x, made[4 * k + 1] = group.y;
    made[4 * k + 2] = group.z, made[4 * k + 3] = group.w;
  }
  const auto two = [&](int at) {
    return __byte_perm(made[at / 4], made[(at + LENGTH) / 4],
                       at % 4 | (4 + (at + LENGTH) % 4) << 4);
  };
  const auto four = [&](int at) { return __byte_perm(two(at), two(at + 2 * LENGTH), 0x5410); };
#pragma unroll
  for (int k = 0; k < LENGTH; k++) {
    const uint4 mine = {four(k), four(k + 4 * LENGTH), four(k + 8 * LENGTH), four(k + 12 * LENGTH)};
    const unsigned skew = IS_SKEWED ? u64(first - k * count) % 16 : 0;
    const Run<char, 16> run = run_from<IS_SKEWED>(mine, skew);
    if (lane < LANES) run.store(out + k * count, 16 * batch - first + skew, count);
  }
}

// word_columns: the same, for words too long for registers.
//
// Launch    256 threads a block, and BATCHES x (16 x pitch + 4) bytes of shared memory. A block makes
//           `rows` letters of BATCHES x 16 words, or with IS_SKEWED of 16 fewer, and then there are 32
//           words more. `parts` blocks share a word.
// Requires  With IS_PARTED, `rows` is a multiple of 16 and `pitch` 16 more. Else both are the length.
// Plan      A block makes its letters in the stream's order, in shared memory, with each batch of 16
//           words in other banks. Then a lane gathers one letter of a batch, and stores that at once.
// Limit     Integer multiplications, and the rate of shared memory.
template <unsigned SIZE, bool IS_RANGE, bool IS_SKEWED, int BATCHES, bool IS_PARTED>
__global__ void __launch_bounds__(256)
    word_columns(char *out, i64 count, i64 length, int rows, int pitch, unsigned parts, u64 seed,
                 i64 first, const unsigned char *alphabet, unsigned lowest) {
  constexpr int LANES = BATCHES - IS_SKEWED, TEAMS = 256 / BATCHES;
  extern __shared__ unsigned tile[];
  const Letters<SIZE, IS_RANGE> letters(seed, alphabet, lowest);
  const int lane = threadIdx.x % BATCHES, team = threadIdx.x / BATCHES;
  const i64 batch = first / 16 + i64{IS_PARTED ? blockIdx.x / parts : blockIdx.x} * LANES + lane -
                    IS_SKEWED,
            top = IS_PARTED ? i64{blockIdx.x % parts} * rows : 0;
  rows = min(i64{rows}, length - top);

  unsigned *own = tile + lane * (4 * pitch + 1);
  const int word = IS_PARTED ? team % 16 : 0, step = IS_PARTED ? TEAMS / 16 : TEAMS;
  const i64 start = word * length + top;
  const int groups = IS_PARTED ? (start % 16 + rows + 15) / 16 : rows;
  for (int k = IS_PARTED ? team / 16 : team; k < groups; k += step) {
    const uint4 made = letters(batch * length + start / 16 + k);
    unsigned *to = own + word * pitch / 4 + 4 * k;
    to[0] = made.x, to[1] = made.y, to[2] = made.z, to[3] = made.w;
  }
  __syncthreads();

  for (int k = team; k - team % (WARP / BATCHES) < rows; k += TEAMS) {
    const unsigned char *from = reinterpret_cast<unsigned char *>(own) + min(k, rows - 1);
    const auto one = [&](int w) { return from[w * pitch + (IS_PARTED ? w * length & 15 : 0)]; };
    const auto two = [&](int w) { return __byte_perm(one(w), one(w + 1), 0x40); };
    const auto four = [&](int w) { return __byte_perm(two(w), two(w + 2), 0x5410); };
    const i64 row = (top + k) * count;
    const unsigned skew = IS_SKEWED ? u64(first - row) % 16 : 0;
    const Run<char, 16> run = run_from<IS_SKEWED>({four(0), four(4), four(8), four(12)}, skew);
    if (lane < LANES && k < rows) run.store(out + row, 16 * batch - first + skew, count);
  }
}

// few_word_columns: the same, for words too few to fill a tile.
//
// Launch    256 threads a block, and count x (length / 16 + 2) threads.
// Plan      A thread makes 16 letters of one word. Lanes take neighbouring words.
// Limit     The rate of one-byte stores.
template <unsigned SIZE, bool IS_RANGE>
__global__ void __launch_bounds__(256)
    few_word_columns(char *out, i64 count, i64 length, u64 seed, i64 first,
                     const unsigned char *alphabet, unsigned lowest) {
  const Letters<SIZE, IS_RANGE> letters(seed, alphabet, lowest);
  const i64 word = thread_number() % count, start = (first + word) * length,
            group = start / 16 + thread_number() / count;
  const uint4 made = letters(group);
  char held[16];
  memcpy(held, &made, 16);
#pragma unroll
  for (int k = 0; k < 16; k++)
    if (const u64 letter = 16 * group + k - start; letter < length)
      out[letter * count + word] = held[k];
}
