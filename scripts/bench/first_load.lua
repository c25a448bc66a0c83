-- Times large kernels from their source to the end of a first launch, with and without the guard.
-- Usage: cush scripts/bench/first_load.lua     Needs a GPU.
local gpu = require("cush")

assert(gpu.device().kind == "cuda", "this benchmark needs a GPU")

local HEAD = "__global__ void k(float *o, const float *a, const int *at, int n) { int t = threadIdx.x;"
local KERNELS = {
  { "a block's radix sort", [[
    using Sort = cub::BlockRadixSort<float, 256, 16>;
    __shared__ Sort::TempStorage room;
    float keys[16];
    for (int j = 0; j < 16; j++) keys[j] = a[t * 16 + j] + FRESH;
    Sort(room).Sort(keys);
    for (int j = 0; j < 16; j++) o[t * 16 + j] = keys[j];]], "#include <cub/block/block_radix_sort.cuh>" },
  { "a product tiled in registers", [[
    __shared__ float left[16][128], right[16][128];
    float sums[8][8] = {};
    for (int from = 0; from < n; from += 16) {
      UNROLL for (int e = t, j = 0; j < 8; j++, e += 256) {
        left[e % 16][e / 16] = a[e / 16 * n + from + e % 16];
        right[e / 128][e % 128] = a[(from + e / 128) * n + e % 128];
      }
      __syncthreads();
      UNROLL for (int j = 0; j < 1024; j++)
        sums[j / 8 % 8][j % 8] += left[j / 64][t / 16 * 8 + j / 8 % 8] * right[j / 64][t % 16 * 8 + j % 8];
      __syncthreads();
    }
    UNROLL for (int j = 0; j < 64; j++)
      o[(t / 16 * 8 + j / 8) * n + t % 16 * 8 + j % 8] = sums[j / 8][j % 8] * FRESH;]] },
  { "600 accesses through indices", [=[
    float sum = FRESH;
    UNROLL for (int j = 0; j < 200; j++) sum += j * a[at[t + j * n]], o[t + j * n] = sum;]=] },
  { "1,536 accesses at fixed offsets", [[
    UNROLL for (int j = 0; j < 512; j++) o[t + j * 256] = a[t + j * 256] * FRESH + at[t + j];]] },
}

local floats, indices = gpu.zeros(1 << 18, "f32"), gpu.zeros(1 << 18, "i32")

--- The least of three. A fresh constant keeps each out of every cache.
---@param case string[]
---@param check string
---@return number
local function seconds(case, check)
  local least = math.huge
  for _ = 1, 3 do
    local body = case[2]:gsub("UNROLL", '_Pragma("unroll")'):gsub("FRESH", math.random(2, 1 << 23))
    local start = gpu.clock()
    local k = gpu.kernel(("%s\n%s\n%s }"):format(case[3] or "", HEAD, body))
    k({ 1, 256, check = check })(floats, floats, indices, 128)
    gpu.sync()
    least = math.min(least, gpu.clock() - start)
  end
  return least
end

print(("%-32s %11s %9s %7s"):format(gpu.device().name, "unguarded s", "guarded s", "ratio"))
for _, case in ipairs(KERNELS) do
  local plain, guarded = seconds(case, "off"), seconds(case, "guard")
  print(("%-32s %11.2f %9.2f %6.2fx"):format(case[1], plain, guarded, guarded / plain))
end
