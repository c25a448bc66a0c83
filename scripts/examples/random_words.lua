-- Random words, as the rows of a char matrix.
-- Usage: cush scripts/examples/random_words.lua

-- A seed gives the same words on every device. Leave it out for fresh ones.
print(gpu.random_words(1000, 10, { seed = 1 }))

-- `first` starts further along the same stream, so a large list can be made in parts.
print(gpu.words(gpu.random_words(2, 10, { seed = 1, first = 998 })))

-- An alphabet is any 1 to 256 bytes.
print(gpu.random_words(1, 40, { seed = 1, alphabet = "ACGT" })[0])

-- With cuRAND in kernels of your own, each thread needs its own state. Setting one up is slow, so
-- one kernel does it once and others draw from it.
local m = gpu.module([=[
#include <curand_kernel.h>

__global__ void seed_states(curandState *states, int count, unsigned long long seed) {
  int word = blockIdx.x * blockDim.x + threadIdx.x;
  if (word < count) curand_init(seed, word, 0, &states[word]);
}

__global__ void draw_words(char *out, curandState *states, int count, int length) {
  int word = blockIdx.x * blockDim.x + threadIdx.x;
  if (word >= count) return;
  curandState state = states[word];
  for (int k = 0; k < length; k++) out[word * length + k] = 'a' + curand(&state) % 26;
  states[word] = state;
}]=])

local count, length = 4, 10
local states = gpu.empty(count * m:sizeof("curandState"), "u8")
local words = gpu.empty({ count, length }, "char")
m.seed_states({ threads = count })(states, count, 1234)
m.draw_words({ threads = count })(words, states, count, length)
print(gpu.words(words))
