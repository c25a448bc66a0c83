-- The simulator's time for the matrix products of products.cu, on one core with every check on.
-- Usage: cush scripts/bench/products.lua [SIDE]
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")
measure.on_one_simulated_core()

local side = tonumber(arg[1] or "1024", 10)
local m = gpu.import((arg[0]:gsub("lua$", "cu")), { arch = "90a" })
local a = gpu.random({ side, side }, { seed = 1 }):astype("f16")
local b = gpu.random({ side, side }, { seed = 2 }):astype("f16")
local wide_a, wide_b, box = a:astype("f32"), b:astype("f32"), { box = { 64, 64 }, swizzle = 128 }
local want = gpu.matmul(wide_a, wide_b:transpose())

local first
for _, row in ipairs({
  { "registers", 128, 256, wide_a, wide_b },
  { "by_stores", 64, 128, a, b },
  { "by_copies", 64, 128, a, b },
  { "by_maps", 64, 128, gpu.tensor_map(a, box), gpu.tensor_map(b, box) },
}) do
  local name, tiles, c = row[1], side // row[2], gpu.empty({ side, side })
  local launch = m[name]({ { tiles, tiles }, row[3], check = "full" })
  local seconds = measure.least(launch, function() return c, row[4], row[5], side end, 5, os.clock)
  assert(gpu.allclose(c, want, { rtol = 1e-4 }), name .. " is wrong")
  first = first or seconds
  print(("%-10s %6.2f s %6.2fx"):format(name, seconds, seconds / first))
end
