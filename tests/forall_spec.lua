local gpu = require("cush")
local helpers = require("tests.helpers")

local function failure_of(ranges, body, options)
  local ok, failure = pcall(gpu.forall, ranges, body, options)
  assert.is_false(ok)
  return failure
end

local function tried(ranges, options)
  local list = {}
  gpu.forall(ranges, function(case) list[#list + 1] = case.n end, options)
  return list
end

describe("gpu.forall", function()
  it("tries the sizes where kernels break, within the range", function()
    local seen = {}
    for _, n in ipairs(tried({ n = { 1, 5000 } })) do
      assert.is_true(n >= 1 and n <= 5000)
      seen[n] = true
    end
    for _, n in ipairs({ 1, 31, 32, 33, 255, 256, 257, 1021, 1025, 5000 }) do assert.is_true(seen[n], n) end
  end)

  it("repeats itself with a seed, and leaves Lua's generator alone", function()
    math.randomseed(5)
    local first = math.random(0)
    math.randomseed(5)
    assert.same(tried({ n = { 1, 1e9 } }, { seed = 7 }), tried({ n = { 1, 1e9 } }, { seed = 7 }))
    assert.not_same(tried({ n = { 1, 1e9 } }, { seed = 7 }), tried({ n = { 1, 1e9 } }, { seed = 8 }))
    assert.equal(first, math.random(0))
    assert.equal(5, #tried({ n = { 1, 1e9 } }, { tries = 5 }))
  end)

  it("shrinks to the least that fails, whatever the seed", function()
    for seed = 1, 5 do
      for least, passes in pairs({
        [700001] = function(n) return n <= 700000 end,
        [301] = function(n) return n < 300 or n % 4 == 0 end,
        [512] = function(n) return n % 256 ~= 0 or n == 256 end,
      }) do
        assert.equal(least, failure_of({ n = { 1, 1e6 } }, function(c) assert(passes(c.n)) end, { seed = seed }).case.n)
      end
    end
  end)

  it("shrinks each of several parameters, and takes choices", function()
    local failure = failure_of({ rows = { 1, 300 }, columns = { 1, 300 }, dtype = { "f32", "f16", "i8" } }, function(c)
      if c.rows > 40 and c.columns > 7 and c.dtype ~= "f32" then error({ why = c.rows }) end
    end)
    assert.same({ { rows = 41, columns = 8, dtype = "f16" }, { why = 41 } }, { failure.case, failure.cause })
    assert.matches(('{columns = 8, dtype = "f16", rows = 41} (seed %d)'):format(failure.seed), tostring(failure), 1,
      true)
  end)

  it("hands over a kernel's report", function()
    local k = gpu.kernel("__global__ void k(int *y, int n) { int i = threadIdx.x; if (i <= n) y[i] = 1; }")
    local failure = failure_of({ n = { 3, 90 } },
      function(c) k({ 1, 128, check = "full" })(gpu.zeros(c.n, "i32"), c.n) end)
    assert.same({ 3, "out-of-bounds" }, { failure.case.n, failure.cause.findings[1].kind })
  end)

  it("is refused with the cause, for bad arguments", function()
    helpers.raises(function() gpu.forall({}, print) end, "names the ranges")
    helpers.raises(function() gpu.forall({ n = 5 }, print) end, "two ends")
    helpers.raises(function() gpu.forall({ n = { 5, 1 } }, print) end, "the end of n")
    helpers.raises(function() gpu.forall({ n = { 1, 5 } }) end, "must be a function")
    helpers.raises(function() gpu.forall({ n = { 1, 5 } }, print, { trys = 1 }) end, "tries")
  end)
end)
