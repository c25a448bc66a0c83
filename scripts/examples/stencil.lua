-- A 1-D stencil: each output combines a window of 2 x radius + 1 inputs.
-- Usage: cush scripts/examples/stencil.lua
local RADIUS, BLOCK = 3, 16
local ones = gpu.full(30, 1)

-- By default only whole windows count, so the result is 2 x radius shorter.
print(ones:stencil({ radius = RADIUS }))

-- With an edge, the input is extended and the result keeps its length.
local signal = gpu.array({ 3, 1, 4, 1, 5, 9, 2, 6 })
print(signal:stencil({ radius = 1, op = "max", edge = "clamp" }))
print(signal:stencil({ weights = { -1, 0, 1 }, edge = "wrap" }))

-- The classic kernel: a block copies its inputs to shared memory, with a halo of 2 x RADIUS. Every
-- thread must reach the barrier, so those past the end leave only after it.
local window_sum = gpu.kernel([=[
__global__ void window_sum(int *out, const int *in, int length) {
  __shared__ int tile[BLOCK + 2 * RADIUS];
  int first = blockIdx.x * BLOCK;
  for (int k = threadIdx.x; k < BLOCK + 2 * RADIUS && first + k < length; k += BLOCK)
    tile[k] = in[first + k];
  __syncthreads();

  if (first + threadIdx.x >= length - 2 * RADIUS) return;
  int sum = 0;
  for (int k = 0; k <= 2 * RADIUS; k++) sum += tile[threadIdx.x + k];
  out[first + threadIdx.x] = sum;
}]=], { defines = { RADIUS = RADIUS, BLOCK = BLOCK } })

local out = gpu.empty(#ones - 2 * RADIUS, "i32")
window_sum({ threads = #out, block = BLOCK })(out, ones, #ones)
print(out)
