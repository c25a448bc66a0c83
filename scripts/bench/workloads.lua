-- The eight kernels of workloads.cu, with their launch shapes and arguments.
local gpu = require("cush")

---@class bench.Workload
---@field name string
---@field kernel cush.Kernel
---@field grid integer[]
---@field block integer[]
---@field arguments fun(): ... makes new ones at each call

--- `n` is the length of the vectors, and `side` that of the matrices.
---@param n integer
---@param side integer
---@return bench.Workload[]
return function(n, side)
  local module, random = gpu.import((arg[0]:gsub("[^/]*$", "workloads.cu"))), gpu.random
  local edge, tiles = math.floor(math.sqrt(n)) // 32 * 32, { side // 16, side // 16 }
  local function product() return gpu.zeros(side * side), random(side * side), random(side * side), side end
  local function image() return random(16 * side * side, "i32"), 4 * side end
  local list = {}
  for i, row in ipairs({
    { "saxpy", { n // 256 }, { 256 }, function() return random(n), random(n), 0.5, n end },
    { "window_sum", { n // 256 }, { 256 }, function() return gpu.zeros(n), random(n), n end },
    { "transpose", { edge // 32, edge // 32 }, { 32, 8 }, function() return gpu.zeros(n), random(n), edge end },
    { "total", { n >> 15 }, { 256 }, function() return gpu.zeros(1), random(n), n end },
    { "histogram", { n >> 15 }, { 256 }, function() return gpu.zeros(256, "u32"), random(n, "u8"), n end },
    { "matmul_naive", tiles, { 16, 16 }, product },
    { "matmul_tiled", tiles, { 16, 16 }, product },
    { "mandelbrot", { side // 4, side // 4 }, { 16, 16 }, image },
  }) do
    list[i] = { name = row[1], kernel = module[row[1]], grid = row[2], block = row[3], arguments = row[4] }
  end
  return list
end
