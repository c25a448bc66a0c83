-- Times the built-in jobs beside their floors, and checks a sample of each result.
-- Usage: cush scripts/bench/jobs.lua [PATTERN]...     Each picks jobs by name. Needs 16 GB on a GPU;
-- in the simulator the sizes shrink, and the times say nothing about a GPU.
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")

local SHRINK = gpu.device().kind == "cuda" and 0 or 14
local SAMPLES = 300
local copy_ms, fill_ms = measure.ceilings(1 << 31 >> SHRINK)
print(("%s: copies %.0f GB/s, fills %.0f GB/s"):format(gpu.device().name, 1e-6 / copy_ms, 1e-6 / fill_ms))
print(("%-44s %9s %9s %7s"):format("job", "ms", "floor ms", "ratio"))

---@alias bench.Run fun(): cush.Buffer
---@alias bench.Expected fun(k: integer): number

--- `setup` returns the job, the bytes that it must read, and the right value of an output element.
---@param name string
---@param setup fun(): bench.Run, integer, bench.Expected
local function job(name, setup)
  local is_wanted = #arg == 0
  for _, pattern in ipairs(arg) do is_wanted = is_wanted or name:find(pattern) ~= nil end
  if not is_wanted then return end
  local run, read_bytes, expected = setup()
  local ms = measure.milliseconds(run)
  local out <close> = run()
  local flat = out:reshape(-1)
  local samples, tolerance = { 0, #flat - 1 }, out.dtype == "f16" and 1e-3 or 1e-5
  for i = 3, SAMPLES do samples[i] = math.random(0, #flat - 1) end
  for _, k in ipairs(samples) do
    local got, want = flat[k], expected(k)
    local slack = math.type(got) == "float" and tolerance * math.abs(want) or 0
    assert(math.abs(got - want) <= slack, ("%s: element %d is %s, not %s"):format(name, k, got, want))
  end
  local floor = read_bytes > 0 and (read_bytes + out.nbytes) * copy_ms or out.nbytes * fill_ms
  print(("%-44s %9.3f %9.3f %6.2fx"):format(name, ms, floor, ms / floor))
  collectgarbage()
end

for _, case in ipairs({
  { "u8", 1 << 26, 53 }, { "u8", (1 << 26) + 3, 51 }, { "f32", 1 << 26, 13 }, { "u8", 1 << 28, 4 },
  { "f64", 1 << 26, 3 },
}) do
  local dtype, rows, width = case[1], case[2] >> SHRINK, case[3]
  job(("column %s %d x %d"):format(dtype, rows, width), function()
    local m = gpu.random({ rows, width }, dtype)
    return function() return m:column(-1) end, m.nbytes, function(k) return m[k][-1] end
  end)
end

for _, case in ipairs({ { "f32", 16384, 16384 }, { "u8", 32768, 32768 }, { "f32", 1 << 25, 7 } }) do
  local dtype, rows, cols = case[1], case[2] >> SHRINK, case[3]
  job(("transpose %s %d x %d"):format(dtype, rows, cols), function()
    local m = gpu.random({ rows, cols }, dtype)
    return function() return m:transpose() end, m.nbytes, function(k) return m[k % rows][k // rows] end
  end)
end

job("rotations", function()
  local n = 46341 >> SHRINK // 2
  local text = gpu.random(n, "u8")
  return function() return text:rotations() end, 0, function(k) return text[(k % n - k // n) % n] end
end)

job("gather f32, in order", function()
  local values, indices = gpu.random(1 << 28 >> SHRINK), gpu.arange(1 << 28 >> SHRINK)
  return function() return values:gather(indices) end, 2 * values.nbytes, function(k) return values[k] end
end)

for _, case in ipairs({
  { "i32", 32768 }, { "i32", 32771 }, { "f32", 32768 }, { "f64", 23171 }, { "i16", 46341 }, { "u8", 65537 },
}) do
  local dtype, n = case[1], case[2] >> SHRINK // 2
  job(("pairs %s %d"):format(dtype, n), function()
    local b = gpu.random(n, dtype, { high = 10 })
    return function() return b:pairs("a * 10 + b", { dtype = dtype }) end, 0, function(k)
      local i, j = gpu.pair_at(n, k)
      return b[i] * 10 + b[j]
    end
  end)
end

for _, case in ipairs({
  { "f32", 3 }, { "f32", 32 }, { "f32", 512 }, { "f32", 1 }, { "f32", 4 }, { "f32", 5 }, { "f32", 31 }, { "f32", 33 },
  { "f32", 100 }, { "f32", 511 }, { "f32", 513 }, { "f32", 2000 }, { "f32", 5000 },
  { "f32", 20001 }, { "f32", 1000000 }, { "f64", 5000 }, { "i32", 5000 }, { "f32", 5000, op = "max" },
  { "f32", 3, skip = 1 }, { "f32", 32, skip = 1 }, { "f32", 512, skip = 1 },
  { "f32", 3, edge = "zero" }, { "f32", 33, edge = "zero" },
  { "f32", 3, op = "max" }, { "f32", 512, op = "max" }, { "f32", 32, op = "mean" },
  { "i32", 32 }, { "f64", 3 }, { "f64", 32 }, { "f64", 512 }, { "f16", 3 }, { "f16", 32 }, { "f16", 512 },
  { "i16", 3 }, { "i16", 512 }, { "u8", 3 }, { "u8", 32 }, { "u8", 512 }, { "u8", 32, skip = 1 },
  { "u8", 3, op = "max" }, { "u8", 32, op = "max" }, { "u8", 41, op = "min" }, { "i16", 32, op = "max" },
}) do
  local dtype, radius, op = case[1], case[2], case.op or "sum"
  local name = ("window %s %s, radius %d"):format(op, dtype, radius)
  if case.skip then name = name .. ", odd view" end
  if case.edge then name = name .. ", edge " .. case.edge end
  job(name, function()
    local b = gpu.random(1 << 28 >> SHRINK, dtype, { high = dtype:find("f") and 1 or 250 }):slice(case.skip)
    return function() return b:stencil({ radius = radius, op = op, edge = case.edge }) end, b.nbytes, function(k)
      local first = case.edge and k - radius or k
      local window <close> = b:slice(math.max(first, 0), first + 2 * radius + 1):astype("f64")
      return window[op](window)
    end
  end)
end

for _, case in ipairs({
  { "A to Z", 10 }, { "A to Z", 7 }, { "A to Z, from word 3", 10, first = 3 },
  { "A to Z, columns", 10, layout = "columns" }, { "ACGT", 10, alphabet = "ACGT" },
  { "columns, from word 3", 10, layout = "columns", first = 3 },
  { "vowels, columns", 17, layout = "columns", alphabet = "aeiouy" }, { "A to Z, columns", 32, layout = "columns" },
  { "columns, from word 3", 100, layout = "columns", first = 3 }, { "A to Z, columns", 1000, layout = "columns" },
  { "hex digits", 10, alphabet = "0123456789abcdef" },
  { "62 letters", 10, alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789" },
}) do
  local count, length = (1 << 27 >> SHRINK) // math.max(case[2] // 10, 1) // 16 * 16, case[2]
  job(("random words of %d, %s"):format(length, case[1]), function()
    local options = { seed = 1, alphabet = case.alphabet, layout = case.layout, first = case.first }
    return function() return gpu.random_words(count, length, options) end, 0, function(k)
      local word, letter = k // length, k % length
      if case.layout then word, letter = k % count, k // count end
      local alone = { seed = 1, alphabet = case.alphabet, first = word + (case.first or 0) }
      return gpu.random_words(1, length, alone)[0][letter]
    end
  end)
end
