-- Measures the debugger in a launch of a million threads, once its kernel is compiled.
-- Usage: cush scripts/bench/debugger.lua
local gpu = require("cush")

local THREADS, BLOCK, RUNS = 1 << 20, 256, 7

local total = gpu.kernel([=[
__global__ void total(float *out, const float *x) {
  __shared__ float part[256];
  const int t = threadIdx.x;
  part[t] = x[blockIdx.x * blockDim.x + t];
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) part[t] += part[t + half];
  }
  if (t == 0) out[blockIdx.x] = part[0];
}]=])
local launch, out, x = total { THREADS // BLOCK, BLOCK }, gpu.empty(THREADS // BLOCK), gpu.ones(THREADS)

---@param name string
---@param f function
local function report(name, f)
  local times = {}
  for i = 1, RUNS do
    local start = gpu.clock()
    local _ = tostring(f())
    times[i] = 1e3 * (gpu.clock() - start)
  end
  table.sort(times)
  print(("%-12s %8.2f ms, and at most %8.2f"):format(name, times[RUNS // 2 + 1], times[RUNS]))
end

local d = launch:debug(THREADS - BLOCK, out, x)
report("first stop", function() return launch:debug(THREADS - 1, out, x) end)
report("next", function() return d:next() end)
for _ = 1, 2 * RUNS do d:next() end
report("back", function() return d:back() end)
report("why", function() return launch:why("out", #out - 1, out, x) end)
