// Kernels whose blocks share more than their inputs: a fence, a lock or the heap. All take the same
// arguments, and a block of 256 threads works on a tile of 8,192 values. `state` starts as zeros.
constexpr int THREADS = 256, EACH = 32, TILE = THREADS * EACH;

// Every thread gets the sum.
__device__ float block_sum(const volatile float *values, int count) {
  __shared__ float partial[THREADS];
  float mine = 0;
  for (int i = threadIdx.x; i < count; i += THREADS) mine += values[i];
  __syncthreads();
  partial[threadIdx.x] = mine;
  for (int half = THREADS / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  __syncthreads();
  return partial[0];
}

// The block that finishes last adds up the sums of all.
__global__ void last_block(float *out, const float *in, float *sums, unsigned *state) {
  const float sum = block_sum(in + blockIdx.x * TILE, TILE);
  bool is_last = false;
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = sum;
    __threadfence();
    is_last = atomicAdd(state, 1) == gridDim.x - 1;
    __threadfence();
  }
  if (!__syncthreads_or(is_last)) return;
  const float total = block_sum(sums, gridDim.x);
  if (threadIdx.x == 0) *out = total;
}

__global__ void spin_lock(float *out, const float *in, float *, unsigned *state) {
  const float sum = block_sum(in + blockIdx.x * TILE, TILE);
  if (threadIdx.x) return;
  while (atomicCAS(state, 0, 1)) continue;
  __threadfence();
  *out += sum;
  __threadfence();
  atomicExch(state, 0);
}

// Adds to each value the sum of the tiles before its own, which it waits for.
__global__ void look_back(float *out, const float *in, float *sums, unsigned *state) {
  __shared__ unsigned tile;
  __shared__ float before;
  if (threadIdx.x == 0) tile = atomicAdd(state + gridDim.x, 1);
  __syncthreads();
  const float sum = block_sum(in + tile * TILE, TILE);
  if (threadIdx.x == 0) {
    while (tile && !atomicAdd(state + tile - 1, 0)) continue;
    __threadfence();
    before = tile ? sums[tile - 1] : 0;
    sums[tile] = before + sum;
    __threadfence();
    atomicExch(state + tile, 1);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < TILE; i += THREADS)
    out[tile * TILE + i] = in[tile * TILE + i] + before;
}

// Each thread reverses its values through an allocation of its own.
__global__ void heap(float *out, const float *in, float *, unsigned *) {
  const int first = blockIdx.x * TILE + threadIdx.x;
  float *copy = static_cast<float *>(malloc(EACH * sizeof(float)));
  assert(copy);
  for (int i = 0; i < EACH; i++) copy[i] = in[first + i * THREADS];
#pragma unroll 1
  for (int i = 0; i < EACH; i++) out[first + i * THREADS] = copy[EACH - 1 - i];
  free(copy);
}
