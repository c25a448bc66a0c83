-- The eight kernels of workloads.cu, with their launch shapes and arguments.
local gpu = require("cush")

---@class bench.Workload
---@field name string
---@field kernel cush.Kernel
---@field grid integer[]
---@field block integer[]
---@field args any[]

--- `n` is the length of the vectors, and `side` that of the matrices.
---@param n integer
---@param side integer
---@return bench.Workload[]
return function(n, side)
  local file <close> = assert(io.open((arg[0]:gsub("[^/]*$", "workloads.cu"))))
  local module = gpu.module(file:read("a"))
  local x, y, letters = gpu.random(n), gpu.random(n), gpu.random(n, "u8")
  local a, b, c = gpu.random(side * side), gpu.random(side * side), gpu.zeros(side * side)
  local edge, tiles = math.floor(math.sqrt(n)) // 32 * 32, { side // 16, side // 16 }
  local list = {}
  for i, row in ipairs({
    { "saxpy", { n // 256 }, { 256 }, y, x, 0.5, n },
    { "window_sum", { n // 256 }, { 256 }, y, x, n },
    { "transpose", { edge // 32, edge // 32 }, { 32, 8 }, y, x, edge },
    { "total", { n >> 15 }, { 256 }, gpu.zeros(1), x, n },
    { "histogram", { n >> 15 }, { 256 }, gpu.zeros(256, "u32"), letters, n },
    { "matmul_naive", tiles, { 16, 16 }, c, a, b, side },
    { "matmul_tiled", tiles, { 16, 16 }, c, a, b, side },
    { "mandelbrot", { side // 4, side // 4 }, { 16, 16 }, gpu.empty(16 * side * side, "i32"), 4 * side },
  }) do
    list[i] = { name = row[1], kernel = module[row[1]], grid = row[2], block = row[3], args = { table.unpack(row, 4) } }
  end
  return list
end
