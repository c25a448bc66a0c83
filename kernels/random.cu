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

// Letters are limited by a GPU's integer multiplier, so other units do what they can. The bits of a small
// integer are those of a subnormal float or double, on which arithmetic is exact, or rounds toward zero.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr bool HAS_QUICK_DOUBLES = true;
#else
constexpr bool HAS_QUICK_DOUBLES = false;
#endif

// `small` is below 2^23.
template <unsigned DIVISOR>
__device__ float quotient(float small) {
  constexpr float NOT_BELOW_RECIPROCAL = (1 + 0x1p-24) / DIVISOR;
  return __fmul_rz(small, NOT_BELOW_RECIPROCAL);
}

// A word as such a double.
struct Word {
  double bits;
  __device__ static Word of(unsigned value) { return {__hiloint2double(0, value)}; }
  __device__ unsigned value() const { return __double2loint(bits); }
  __device__ Word high_product(unsigned factor) const {
    return {__dmul_rz(bits, factor * 0x1p-32)};
  }
  // Keeping the upper half, which is 0, saves clearing a register.
  __device__ Word operator^(unsigned other) const {
    return {__hiloint2double(__double2hiint(bits), value() ^ other)};
  }
};

// A number of 64 bits over 2^64.
struct Fraction {
  Word low, high;

  // The whole part of its product with FACTOR, as quotient and remainder by DIVISOR.
  template <u64 FACTOR, unsigned DIVISOR>
  __device__ uint2 digits() const {
    if constexpr (!HAS_QUICK_DOUBLES) {
      const u64 bits = u64{high.value()} << 32 | low.value();
      return {unsigned(__umul64hi(bits, FACTOR / DIVISOR)),
              unsigned(__umul64hi(bits * (FACTOR / DIVISOR), DIVISOR))};
    }
    constexpr double NOT_BELOW_RECIPROCAL = (1 + 0x1p-51) / DIVISOR;
    const double below = __dmul_rz(low.bits, FACTOR * 0x1p-32),
                 whole = __dmul_rz(__fma_rz(high.bits, FACTOR, below), 0x1p-32),
                 front = __dmul_rz(whole, NOT_BELOW_RECIPROCAL);
    return {Word{front}.value(), Word{fma(front, -double{DIVISOR}, whole)}.value()};
  }
};

struct Fractions {
  Fraction first, second;
};

__device__ inline Fractions fractions(u64 seed, u64 block) {
  if constexpr (!HAS_QUICK_DOUBLES) {
    const uint4 made = philox(seed, LETTERS, block);
    return {{Word::of(made.x), Word::of(made.y)}, {Word::of(made.z), Word::of(made.w)}};
  }
  // Philox again. The first round has only one product, since the stream's number is 0.
  unsigned key_x = seed, key_z = seed >> 32, y = 0, w = unsigned(block) * PHILOX_M4x32_0;
  Word x = Word::of(block >> 32 ^ key_x), z = Word::of(block).high_product(PHILOX_M4x32_0) ^ key_z;
#pragma unroll
  for (int round = 1; round < 10; round++) {
    key_x += PHILOX_W32_0, key_z += PHILOX_W32_1;
    const Word next_x = z.high_product(PHILOX_M4x32_1) ^ (y ^ key_x),
               next_z = x.high_product(PHILOX_M4x32_0) ^ (w ^ key_z);
    y = z.value() * PHILOX_M4x32_1, w = x.value() * PHILOX_M4x32_0;
    x = next_x, z = next_z;
  }
  return {{x, Word::of(y)}, {z, Word::of(w)}};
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

  __device__ unsigned four(float front, float back) const {
    if constexpr (!IS_RANGE && FITS_REGISTERS)
      return __byte_perm(held[0], held[1],
                         __float_as_uint(spread<16>(front, 256 * spread<16>(back, 0))));
    return __byte_perm(two(front), two(back), 0x5410);
  }

  __device__ unsigned four(unsigned digits) const {
    const float front = quotient<SQUARE>(__uint_as_float(digits));
    return four(front, fmaf(front, -float{SQUARE}, __uint_as_float(digits)));
  }

  __device__ unsigned four(Fraction fraction) const {
    const uint2 pairs = fraction.digits<FOURTH, SQUARE>();
    return four(__uint_as_float(pairs.x), __uint_as_float(pairs.y));
  }

  // Letters 16 x `group` to 16 x `group` + 15 of the stream.
  __device__ __forceinline__ uint4 operator()(u64 group) const {
    const Fractions a = fractions(seed, IS_SMALL ? group : 2 * group);
    if constexpr (IS_SMALL) {
      const uint2 front = a.first.digits<FOURTH * FOURTH, FOURTH>(),
                  back = a.second.digits<FOURTH * FOURTH, FOURTH>();
      return {four(front.x), four(front.y), four(back.x), four(back.y)};
    } else {
      const Fractions b = fractions(seed, 2 * group + 1);
      return {four(a.first), four(a.second), four(b.first), four(b.second)};
    }
  }
};

// Returns 16 bytes from byte `skew` of a lane's own 16, which run on into the next lane's. With IS_UNIFORM,
// all lanes have the same skew.
template <bool IS_SKEWED, bool IS_UNIFORM = true>
__device__ Run<char, 16> run_from(uint4 mine, unsigned skew) {
  const auto next = [](unsigned word) { return __shfl_down_sync(ALL_LANES, word, 1); };
  const auto shifted = [&](unsigned a, unsigned b, unsigned c, unsigned d, unsigned e) {
    return uint4{__funnelshift_r(a, b, 8 * skew), __funnelshift_r(b, c, 8 * skew),
                 __funnelshift_r(c, d, 8 * skew), __funnelshift_r(d, e, 8 * skew)};
  };
  const auto [x, y, z, w] = mine;
  if constexpr (IS_SKEWED && IS_UNIFORM) {
    mine = skew < 4    ? shifted(x, y, z, w, next(x))
           : skew < 8  ? shifted(y, z, w, next(x), next(y))
           : skew < 12 ? shifted(z, w, next(x), next(y), next(z))
                       : shifted(w, next(x), next(y), next(z), next(w));
  } else if constexpr (IS_SKEWED) {
    unsigned words[8] = {x, y, z, w, next(x), next(y), next(z), next(w)};
    for (int k = 0; k < 6; k++) words[k] = skew & 8 ? words[k + 2] : words[k];
    for (int k = 0; k < 5; k++) words[k] = skew & 4 ? words[k + 1] : words[k];
    mine = shifted(words[0], words[1], words[2], words[3], words[4]);
  }
  Run<char, 16> run;
  memcpy(run.at, &mine, 16);
  return run;
}

// word_rows: out[k] is letter first + k of the stream.
//
// Launch    256 threads a block; each warp makes ROUNDS x 16 bytes for each of its lanes, or with
//           a SKEW for all but the last.
// Requires  `out` is aligned to 16 bytes. SKEW is `first` modulo 16.
// Plan      A lane makes 16 letters and stores them at once. When the output is skewed against the
//           stream, it takes the rest of its 16 from the next lane.
// Limit     Arithmetic.
template <unsigned SIZE, bool IS_RANGE, unsigned SKEW, int ROUNDS>
__global__ void __launch_bounds__(256) word_rows(char *out, i64 count, u64 seed, i64 first,
                                                 const unsigned char *alphabet, unsigned lowest) {
  constexpr int LANES = WARP - (SKEW > 0);
  const Letters<SIZE, IS_RANGE> letters(seed, alphabet, lowest);
  const unsigned lane = threadIdx.x % WARP;
  const i64 start = thread_number() / WARP * (ROUNDS * LANES), own = start + lane;
  const auto make = [&](int round) {
    return run_from<(SKEW > 0)>(letters(first / 16 + own + round * LANES), SKEW);
  };
  if (16 * (start + ROUNDS * LANES) <= count) {
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
      const Run<char, 16> run = make(round);
      if (lane < LANES) run.store_aligned(out + 16 * own + 16 * round * LANES);
    }
    return;
  }
#pragma unroll 1
  for (int round = 0; 16 * (start + round * LANES) < count; round++) {
    const Run<char, 16> run = make(round);
    if (lane < LANES) run.store(out, 16 * (own + round * LANES), count);
  }
}

__device__ __noinline__ void store_at_edge(Run<char, 16> run, char *row, i64 place, i64 count) {
  run.store(row, place, count);
}

__device__ inline void store_row(Run<char, 16> run, char *row, i64 place, i64 count,
                                 bool is_inside) {
  if (is_inside)
    run.store_aligned(row + place);
  else
    store_at_edge(run, row, place, count);
}

// short_word_columns: out[k][w] is letter k of word first + w.
//
// Launch    256 threads a block; each lane makes 16 words, or with IS_SKEWED each but the last of a
//           warp, and then there is one lane more, for the words before the first boundary.
// Requires  `out` is aligned to 16 bytes. IS_SKEWED says whether `first` or `count` is no multiple
//           of 16.
// Plan      Sixteen words are whole groups of the stream. A lane transposes them in its registers,
//           and stores 16 bytes of each row.
// Limit     Arithmetic.
template <unsigned SIZE, bool IS_RANGE, bool IS_SKEWED, int LENGTH>
__global__ void __launch_bounds__(256)
    short_word_columns(char *out, i64 count, u64 seed, i64 first, const unsigned char *alphabet,
                       unsigned lowest) {
  constexpr int LANES = WARP - IS_SKEWED;
  const Letters<SIZE, IS_RANGE> letters(seed, alphabet, lowest);
  const unsigned lane = threadIdx.x % WARP;
  const i64 batch = first / 16 + thread_number() / WARP * LANES + lane - IS_SKEWED,
            place = 16 * batch - first;
  const bool is_inside = place >= 0 && place + 32 <= count;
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
    if (lane < LANES) store_row(run, out + k * count, place + skew, count, is_inside);
  }
}

// word_columns: the same, for words too long for registers.
//
// Launch    256 threads a block. A block makes ROWS letters of BATCHES x 16 words, or with IS_SKEWED of
//           16 fewer, and then there are 32 words more. `parts` blocks share a word.
// Requires  With one part, SLIP is -1, and PITCH is the length. Else SLIP is the length modulo
//           16, and PITCH is a multiple of 16, with 16 more than the letters of a part.
// Plan      A block makes its letters in the stream's order, in shared memory, with each batch of 16
//           words in other banks. Then a lane transposes four letters of a batch, and stores four rows.
// Limit     Arithmetic.
template <unsigned SIZE, bool IS_RANGE, bool IS_SKEWED, int BATCHES, int PITCH, int SLIP>
__global__ void __launch_bounds__(256)
    word_columns(char *out, i64 count, i64 length, unsigned parts, u64 seed, i64 first,
                 const unsigned char *alphabet, unsigned lowest) {
  constexpr bool IS_PARTED = SLIP >= 0;
  constexpr int LANES = BATCHES - IS_SKEWED, TEAMS = 256 / BATCHES, WARP_TEAMS = WARP / BATCHES;
  constexpr int ROWS = IS_PARTED ? PITCH - 16 : PITCH, STRIDE = (PITCH + 1) / 2 * 8 + WARP_TEAMS;
  __shared__ __align__(16) unsigned tile[BATCHES][STRIDE];
  const Letters<SIZE, IS_RANGE> letters(seed, alphabet, lowest);
  const int lane = threadIdx.x % BATCHES, team = threadIdx.x / BATCHES;
  const i64 batch = first / 16 + i64{IS_PARTED ? blockIdx.x / parts : blockIdx.x} * LANES + lane -
                    IS_SKEWED,
            top = IS_PARTED ? i64{blockIdx.x % parts} * ROWS : 0;
  const int rows = IS_PARTED ? min(i64{ROWS}, length - top) : ROWS;

  const int word = IS_PARTED ? team % 16 : 0, step = IS_PARTED ? TEAMS / 16 : TEAMS;
  const i64 start = word * length + top, group = batch * length + start / 16;
  const int groups = IS_PARTED ? (start % 16 + (rows + 3) / 4 * 4 + 15) / 16 : ROWS;
  if (!IS_PARTED && team == 0) tile[lane][4 * PITCH] = 0;
  for (int k = IS_PARTED ? team / 16 : team; k < groups; k += step) {
    const uint4 made = letters(group + k);
    Run<unsigned, WARP_TEAMS> runs[4 / WARP_TEAMS];
    memcpy(runs, &made, sizeof made);
    for (int part = 0; part < 4 / WARP_TEAMS; part++)
      runs[part].store_aligned(tile[lane] + word * PITCH / 4 + 4 * k + part * WARP_TEAMS);
  }
  __syncthreads();

  const i64 place = 16 * batch - first;
  const bool is_inside = place >= 0 && place + 32 <= count;
  for (int quad = team; 4 * (quad - team % WARP_TEAMS) < rows; quad += TEAMS) {
    const unsigned *from = tile[lane] + min(quad, (rows - 1) / 4);
    unsigned turned[4][4];
#pragma unroll
    for (int w = 0; w < 16; w += 4) {
      const auto four = [&](int w) {
        const int at = w * PITCH + (IS_PARTED ? w * SLIP % 16 : 0);
        return at % 4 ? __funnelshift_r(from[at / 4], from[at / 4 + 1], at % 4 * 8) : from[at / 4];
      };
      const unsigned held[] = {four(w), four(w + 1), four(w + 2), four(w + 3)};
#pragma unroll
      for (int k = 0; k < 4; k++) {
        const unsigned pairs = k < 2 ? 0x5140 : 0x7362;
        turned[k][w / 4] =
            __byte_perm(__byte_perm(held[0], held[1], pairs), __byte_perm(held[2], held[3], pairs),
                        k % 2 ? 0x7632 : 0x5410);
      }
    }
    i64 row = (top + 4 * quad) * count;
#pragma unroll
    for (int k = 0; k < 4; k++, row += count) {
      const unsigned skew = IS_SKEWED ? u64(first - row) % 16 : 0;
      const Run<char, 16> run = run_from<IS_SKEWED, WARP_TEAMS == 1>(
          {turned[k][0], turned[k][1], turned[k][2], turned[k][3]}, skew);
      if (lane < LANES && 4 * quad + k < rows)
        store_row(run, out + row, place + skew, count, is_inside);
    }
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
