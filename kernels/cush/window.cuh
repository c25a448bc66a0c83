// What the stencil kernels share: the operations, and a line of input with its edges.
//
// No kernel subtracts, so a NaN or a huge value affects only the windows that hold it.
#pragma once
#include <math.h>

#include <cush/common.cuh>

namespace cush {

// An operation combines values of the type Total. `repeat` combines `times` copies of one.
template <class Type, bool IS_MEAN>
struct Sum {
  using Total = Type;
  __device__ static Total identity() { return -Total{}; }
  __device__ static Total combine(Total a, Total b) { return a + b; }
  __device__ static Total repeat(Total value, i64 times) { return value * Total(times); }
  template <class Result>
  __device__ static Result finish(Total total, double width) {
    using Real = If<same<Total, double> || sizeof(Result) == 8 || !is_float<Result>, double, float>;
    if constexpr (IS_MEAN)
      return convert<Result>(Real(total) / Real(width));
    else
      return convert<Result>(total);
  }
};

// A NaN wins, as in NumPy.
template <class Type, bool IS_MAX>
struct Extreme {
  using Total = Type;
  __device__ static Total identity() {
    if constexpr (is_float<Total>)
      return (IS_MAX ? -1 : 1) * INFINITY;
    else
      return Total(u64{Total(-1) < Total(1)} << (8 * sizeof(Total) - 1) ^ (IS_MAX ? 0 : ~0ull));
  }
  __device__ static Total combine(Total a, Total b) {
    if constexpr (is_float<Total>)
      return (IS_MAX ? a > b : a < b) || a != a ? a : b;
    else
      return IS_MAX ? max(a, b) : min(a, b);
  }
  __device__ static Total repeat(Total value, i64) { return value; }
  template <class Result>
  __device__ static Result finish(Total total, double) {
    return convert<Result>(total);
  }
};

// The extremes of small integers in two tiles at once, each in the top bits of its half of a word. What
// lies below those bits only breaks ties.
template <class Type, bool IS_MAX>
struct Paired {
  using Total = unsigned;
  static constexpr int BELOW = 16 - 8 * sizeof(Type);
  static constexpr int N = per_vector<Type>, PER_WORD = N / 4;

  // Element k of both.
  __device__ static Total pack(const Run<Type, N> &first, const Run<Type, N> &second, int k) {
    unsigned a[4], b[4];
    memcpy(a, first.at, 16), memcpy(b, second.at, 16);
    return __byte_perm(a[k / PER_WORD], b[k / PER_WORD],
                       BELOW ? 0x4400 + k % 4 * 0x1111 : 0x5410 + k % 2 * 0x2222);
  }
  __device__ static Total identity() {
    return (Total(Extreme<Type, IS_MAX>::identity()) << BELOW & 0xffff |
            (IS_MAX ? 0 : (1 << BELOW) - 1)) *
           0x10001;
  }
  __device__ static Total combine(Total a, Total b) {
    if constexpr (Type(-1) < 0)
      return IS_MAX ? __vmaxs2(a, b) : __vmins2(a, b);
    else
      return IS_MAX ? __vmaxu2(a, b) : __vminu2(a, b);
  }
  __device__ static Run<Type, N> part(const Run<Total, N> &totals, int way) {
    unsigned words[4];
#pragma unroll
    for (int k = 0; k < 4; k++) {
      const Total *own = totals.at + k * PER_WORD;
      if constexpr (BELOW)
        words[k] = __byte_perm(__byte_perm(own[0], own[1], 0x7351),
                               __byte_perm(own[2], own[3], 0x7351), 0x5410 + way * 0x2222);
      else
        words[k] = __byte_perm(own[0], own[1], 0x5410 + way * 0x2222);
    }
    Run<Type, N> run;
    memcpy(run.at, words, 16);
    return run;
  }
};

template <class Op>
constexpr bool is_paired = false;
template <class Type, bool IS_MAX>
constexpr bool is_paired<Paired<Type, IS_MAX>> = true;

// In the order of lua/cush/stencil.lua.
enum Edge { VALID, ZERO, CLAMP, WRAP, REFLECT };

// The input is `lines` x `length` x `stride`, and the output `lines` x `outputs` x `stride`.
// Output p covers positions p + start to p + start + width - 1 of its line.
struct Geometry {
  i64 lines, length, stride, outputs, start, width, edge;

  __device__ i64 period() const { return edge == WRAP ? length : max(2 * length - 2, 1ll); }
};

// The element that stands at a position outside the line, or -1 for a zero.
__device__ __noinline__ i64 fold(i64 position, i64 length, i64 period, int edge) {
  if (edge == CLAMP) return position < 0 ? 0 : length - 1;
  if (edge != WRAP && edge != REFLECT) return -1;
  const i64 phase = (position % period + period) % period;
  return phase < length ? phase : period - phase;
}

template <class T, class Op>
struct Line {
  using Total = typename Op::Total;
  const T *elements;
  const Geometry &shape;

  __device__ Total element(i64 index) const {
    return convert<Total>(elements[index * shape.stride]);
  }

  __device__ Total operator[](i64 position) const {
    if (u64(position) >= u64(shape.length))
      position = fold(position, shape.length, shape.period(), shape.edge);
    return position < 0 ? Total{} : element(position);
  }

  // Combines positions `from` up to `to`, however far outside the line they reach, in a few calls
  // of `span`, which combines a range of real elements.
  template <class Span>
  __device__ Total total(i64 from, i64 to, Span span) const {
    const i64 length = shape.length, period = shape.period();
    Total sum = Op::identity();
    if (shape.edge != WRAP && shape.edge != REFLECT) {
      const i64 before = min(to, 0ll) - from, after = to - max(from, length);
      if (before > 0) sum = Op::repeat((*this)[-1], before);
      if (after > 0) sum = Op::combine(sum, Op::repeat((*this)[length], after));
      return Op::combine(sum, span(max(from, 0ll), min(to, length)));
    }
    const i64 laps = (to - from) / period;
    if (laps) sum = Op::repeat(Op::combine(span(0, length), span(1, 1 + period - length)), laps);
    for (i64 left = (to - from) % period, phase = (from % period + period) % period; left;) {
      const bool forward = phase < length;
      const i64 count = min(left, (forward ? length : period) - phase);
      const i64 first = forward ? phase : period - phase - count + 1;
      sum = Op::combine(sum, span(first, first + count));
      left -= count;
      phase = (phase + count) % period;
    }
    return sum;
  }
};

// Combines `value` over the lanes before this one (or with BACKWARD, after it) in its group.
template <class Op, int LANES, bool BACKWARD>
__device__ typename Op::Total scan_lanes(typename Op::Total value) {
  using Total = typename Op::Total;
  const int behind = BACKWARD ? LANES - 1 - threadIdx.x % LANES : threadIdx.x % LANES;
  const auto fetch = [&](Total mine, int gap) {
    const Total theirs = BACKWARD ? __shfl_down_sync(ALL_LANES, +mine, gap, LANES)
                                  : __shfl_up_sync(ALL_LANES, +mine, gap, LANES);
    return behind >= gap ? theirs : Op::identity();
  };
  if (LANES == 1) return Op::identity();
  value = fetch(value, 1);
#pragma unroll
  for (int gap = 1; gap < LANES - 1; gap *= 2) value = Op::combine(value, fetch(value, gap));
  return value;
}

} // namespace cush
