-- Functions of each element, linspace, and the plots of series and bars.
local helpers = require("tests.helpers")

describe("a function of each element", function()
  local values = { 0.25, 1, 1.5, 7 }
  for name, f in pairs({
    sqrt = math.sqrt, exp = math.exp, log = math.log, sin = math.sin, cos = math.cos, tan = math.tan,
    log2 = function(x) return math.log(x, 2) end, log10 = function(x) return math.log(x, 10) end,
    tanh = function(x) return 1 - 2 / (math.exp(2 * x) + 1) end, floor = math.floor, ceil = math.ceil,
  }) do
    it(name .. " agrees with Lua's", function()
      local result = gpu[name](gpu.array(values, "f64"))
      for i, x in ipairs(values) do assert.near(f(x), result[i - 1], 1e-12 * math.max(f(x), 1)) end
    end)
  end

  it("keeps a float's dtype, and an integer's where it is exact", function()
    assert.equal("f16[1] 3.0", tostring(gpu.array({ 9 }, "f16"):sqrt()))
    assert.equal("f64[1] 3.0", tostring(gpu.sqrt { 9 }))
    assert.equal("i64[2] 9007199254740993 2", tostring(gpu.abs { -9007199254740993, 2 }))
    assert.equal("f32[3] 2.0 2.0 -1.0", tostring(gpu.round { 1.5, 2.5, -0.75 }))
    helpers.raises(function() gpu.sqrt(2) end, "takes a buffer")
  end)
end)

describe("gpu.linspace", function()
  it("includes both ends", function()
    assert.same({ 1, 0.5, 0, -0.5, -1 }, gpu.linspace(1, -1, 5):totable())
    assert.equal(0.7, gpu.linspace(0.1, 0.7, 1000, "f64")[-1])
    assert.same({ { 3 }, {} }, { gpu.linspace(3, 4, 1):totable(), gpu.linspace(3, 4, 0):totable() })
  end)
end)

describe("a plot", function()
  it("draws several series on one scale", function()
    local p = gpu.plot({ up = gpu.arange(4), down = gpu.array { 1.5, 0, -1, -2 } }, { width = 30, height = 6 })
    assert.same({ { "down", "up" }, -2, 3, 3 }, { p.names, p.min, p.max, p.cells[2][4].max })
    assert.matches("\n 3 | +o+\n.*\n%-2 | +%*+\n.*%* down   o up$", tostring(p))
    assert.equal(2, select(2, p:svg():gsub("<path ", "")))
    helpers.raises(function() gpu.plot { gpu.arange(3), gpu.arange(4) } end, "has 3 values, and 2 has 4")
  end)

  it("draws a histogram as bars from zero", function()
    local counts = gpu.histogram({ 0, 0, 1, 2, 2 }, 3, { low = 0, high = 3 })
    assert.matches("3 bins from 0 to 3\n2 |########          ########\n1 |######## ######## ########\n0 |",
      tostring(counts:plot { width = 30, height = 3 }), 1, true)
    assert.is_nil(tostring(counts:plot { bars = false }):find("#"))
  end)
end)
