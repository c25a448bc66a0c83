-- Times eight ordinary kernels with and without the guard, and how soon it stops one that spins.
-- Usage: cush scripts/bench/guard.lua     Needs a GPU.
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local core = require("cush.core")
local gpu = require("cush")
local measure = require("measure")

assert(gpu.device().kind == "cuda", "this benchmark needs a GPU")

--- The median of 15 runs, between device events.
---@param work bench.Workload
---@param check string
---@return number
local function milliseconds(work, check)
  local launch, times = work.kernel({ work.grid, work.block, check = check }), {}
  local args = table.pack(work.arguments())
  for run = -1, 15 do times[math.max(run, 1)] = core.kernel_time(launch, table.unpack(args)) end
  return measure.median(times)
end

print(gpu.device().name)
print(("%-14s %12s %11s %7s"):format("kernel", "unguarded ms", "guarded ms", "ratio"))
local workloads, product = require("workloads")(1 << 26, 2048), 1
for _, work in ipairs(workloads) do
  local plain, guarded = milliseconds(work, "off"), milliseconds(work, "guard")
  product = product * guarded / plain
  print(("%-14s %12.3f %11.3f %6.2fx"):format(work.name, plain, guarded, guarded / plain))
end
print(("%-39s %6.2fx"):format("geometric mean", product ^ (1 / #workloads)))

local TIMEOUT = 0.1
local spin = gpu.kernel("__global__ void spin(volatile int *flag) { while (!*flag) {} }")
for _, blocks in ipairs({ 1, 1 << 10, 1 << 20 }) do
  local launch, flag = spin({ blocks, 256, timeout = TIMEOUT }), gpu.zeros(1, "i32")
  local start = gpu.clock()
  assert(not pcall(launch, flag))
  print(("%7d spinning blocks stop %.1f ms after their timeout"):format(blocks, 1e3 * (gpu.clock() - start - TIMEOUT)))
end
