// The operands of an expression over whole buffers. Each gives one element, or a run of them.
#pragma once

#include <cush/expression.cuh>
#include <cush/operators.cuh>

namespace cush {

// One value for every element.
template <class T>
struct Scalar {
  T value;
  __device__ T operator[](i64) const { return value; }
  template <int N>
  __device__ Scalar run(i64) const {
    return *this;
  }
};

// What an operand's `run` gives.
template <class T, int N>
struct Held : Run<T, N> {
  __device__ Number<T> operator[](int k) const { return this->at[k]; }

  __device__ void fetch(const T *array, i64 first, i64 count) {
    if (is_aligned(array + first, this->UNIT) || this->fits(first, count))
      return this->load(array + first);
#pragma unroll
    for (int k = 0; k < N; k++) this->at[k] = array[first + k];
  }
};

// An operand of the result's shape.
template <class T>
struct Dense {
  const T *elements;
  i64 count;
  __device__ Number<T> operator[](i64 k) const { return elements[k]; }
  template <int N>
  __device__ Held<T, N> run(i64 first) const {
    Held<T, N> held;
    held.fetch(elements, first, count);
    return held;
  }
};

// How an operand lies along the result's axes, the last first. Its stride is 0 where it repeats.
template <int AXES>
struct Layout {
  i64 count;
  struct {
    u64 length, reciprocal, stride;
  } axes[AXES];
};

// With IS_HUGE, indices are too large for a reciprocal of 64 bits to be exact.
template <class T, int AXES, bool IS_HUGE>
struct Broadcast {
  const T *elements;
  Layout<AXES> layout;

  // `left` gets the number of elements from k to the end of the last axis.
  __device__ i64 offset(u64 k, u64 &left) const {
    u64 sum = 0;
#pragma unroll
    for (int axis = 0; axis < AXES - 1; axis++) {
      const auto [length, reciprocal, stride] = layout.axes[axis];
      const u64 above = IS_HUGE ? k / length : __umul64hi(unsigned(k), reciprocal);
      const u64 place = k - above * length;
      if (axis == 0) left = length - place;
      sum += place * stride;
      k = above;
    }
    return sum + k * layout.axes[AXES - 1].stride;
  }

  __device__ Number<T> operator[](i64 k) const {
    u64 left;
    return elements[offset(k, left)];
  }

  template <int N>
  __device__ Held<T, N> run(i64 first) const {
    Held<T, N> held;
    u64 left = N;
    const i64 start = offset(first, left);
    if (left < N) {
#pragma unroll
      for (int k = 0; k < N; k++) held.at[k] = elements[offset(first + k, left)];
    } else if (layout.axes[0].stride) {
      held.fetch(elements, start, layout.count);
    } else {
      for (T &element : held.at) element = elements[start];
    }
    return held;
  }
};

struct WordOperand {
  Words words;
  u64 *record;
  unsigned variable;
  __device__ CheckedWord operator[](i64 k) const { return {words[k], {record, variable, k}}; }
};

// A list of one word, which every element sees.
struct OneWord {
  WordOperand list;
  __device__ CheckedWord operator[](i64) const { return list[0]; }
};

} // namespace cush
