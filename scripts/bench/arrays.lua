-- Times map, the operators and the reductions against the time to move their bytes, and sort and
-- scan against CUB.
--
--     cush scripts/bench/arrays.lua [LOG2_COUNT [CUB]]     CUB is the program that cub.cu makes
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")

local count = 1 << (tonumber(arg[1]) or 28)
local per_byte = measure.ceilings(8 * count)
local x, y = gpu.random(count, "f32", { seed = 1 }), gpu.random(count, "f32", { seed = 2, low = 1, high = 2 })
local wide, thin, short = x:reshape(-1, 1 << 12), x:reshape(-1, 4), x:slice(0, count // 100 * 100):reshape(-1, 100)
local noise = gpu.random(4 * count, "u8", { seed = 3 })
local row, column = y:slice(0, 1 << 12), y:slice(0, #wide):reshape(-1, 1)

--- Each job, with the bytes that it must move for an element.
local JOBS = {
  { "map k * x + y", 12, function() return gpu.map("k * x + y", { k = 2.5, x = x, y = y }) end },
  { "map expf(x)", 8, function() return x:map("expf(x)") end },
  { "map x > 0.5f", 5, function() return x:map("x > 0.5f") end },
  { "x + y", 12, function() return x + y end },
  { "x * 2", 8, function() return x * 2 end },
  { "x / y", 12, function() return x / y end },
  { "x // y", 12, function() return x // y end },
  { "x % 0.3", 8, function() return x % 0.3 end },
  { "x ^ 2", 8, function() return x ^ 2 end },
  { "x ^ 3", 8, function() return x ^ 3 end },
  { "x ^ 2.5", 8, function() return x ^ 2.5 end },
  { "y ^ x", 12, function() return y ^ x end },
  { "matrix + row", 8, function() return wide + row end },
  { "matrix - column", 8, function() return wide - column end },
  { "sum", 4, function() x:sum() end },
  { "mean", 4, function() x:mean() end },
  { "max", 4, function() x:max() end },
  { "argmax", 4, function() x:argmax() end },
  { "sum, rows of 4096", 4, function() return wide:sum({ axis = 1 }) end },
  { "sum, rows of 100", 4.04, function() return short:sum({ axis = 1 }) end },
  { "sum, rows of 4", 5, function() return thin:sum({ axis = 1 }) end },
  { "sum, 4096 columns", 4, function() return wide:sum({ axis = 0 }) end },
  { "sum, 4 columns", 4, function() return thin:sum({ axis = 0 }) end },
  { "argmin, 4096 columns", 4, function() return wide:argmin({ axis = 0 }) end },
  { "histogram, 256 bins", 4, function() return x:histogram(256, { low = 0, high = 1 }) end },
  { "histogram, i32", 4, function() return x:view("i32"):histogram(256, { low = 0, high = 1 << 30 }) end },
  { "histogram, u8", 4, function() return noise:histogram() end },
  { "filter, half kept", 6, function() return x:filter("x < 0.5f") end },
  { "filter, 1% kept", 4.04, function() return x:filter("x < 0.01f") end },
  { "filter, all kept", 8, function() return x:filter("x < 2") end },
}

print(("%s, %d elements\n%-22s %9s %9s %7s"):format(gpu.device().name, count, "job", "ms", "floor", "ratio"))
for _, job in ipairs(JOBS) do
  local ms, floor = measure.milliseconds(job[3]), per_byte * job[2] * count
  print(("%-22s %9.3f %9.3f %7.2f"):format(job[1], ms, floor, ms / floor))
end

if not arg[2] then return end
local peer <close> = assert(io.popen(("%s %d"):format(measure.quote(arg[2]), count)))
print(("\n%-22s %9s %9s %7s"):format("job", "ms", "CUB", "ratio"))
for name, dtype, theirs in peer:read("a"):gmatch("(%a+) (%w+) ([%d.]+)") do
  local b <close> = gpu.random(count, dtype, { seed = 1 })
  local ms = measure.milliseconds(function() return gpu[name](b) end)
  print(("%-22s %9.3f %9.3f %7.2f"):format(name .. " " .. dtype, ms, theirs, ms / tonumber(theirs)))
end
