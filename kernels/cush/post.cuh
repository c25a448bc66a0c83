// A value that one block leaves for later blocks of the same launch.
#pragma once

#include <cush/common.cuh>

namespace cush {

// A word of 64 bits is read and written whole, so what it says needs no fence.
__device__ inline u64 read_relaxed(const u64 *word) {
  u64 value;
  asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

__device__ inline void write_relaxed(u64 *word, u64 value) {
  asm volatile("st.relaxed.gpu.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

// It starts as zeros. Each word carries four bytes of the value, and a mark that it does.
template <class T>
struct Post {
  static constexpr int WORDS = (sizeof(T) + 3) / 4;
  static constexpr u64 MARK = 1ull << 32;
  u64 words[WORDS];

  __device__ void write(T value) {
    unsigned parts[WORDS] = {};
    memcpy(parts, &value, sizeof value);
    for (int k = 0; k < WORDS; k++) write_relaxed(words + k, MARK | parts[k]);
  }

  __device__ T await() const {
    unsigned parts[WORDS];
    for (int k = 0; k < WORDS; k++) {
      u64 word;
      do word = read_relaxed(words + k);
      while (word < MARK);
      parts[k] = word;
    }
    T value;
    memcpy(&value, parts, sizeof value);
    return value;
  }
};

} // namespace cush
