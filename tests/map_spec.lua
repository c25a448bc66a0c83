local gpu = require("cush")
local helpers = require("tests.helpers")
local holds, list, raises, values, view = helpers.holds, helpers.list, helpers.raises, helpers.values, helpers.view

local function product(shape)
  local count = 1
  for _, length in ipairs(shape) do count = count * length end
  return count
end

-- The flat index in an array of `own` shape of element k of the broadcast `shape`.
local function source_index(k, shape, own)
  local index, stride = 0, 1
  for i = 0, #own - 1 do
    local length = own[#own - i]
    index, stride, k = index + k % shape[#shape - i] % length * stride, stride * length, k // shape[#shape - i]
  end
  return index
end

describe("gpu.map", function()
  it("gives every element its value, at any size and alignment", function()
    for _, dtype in ipairs({ "u8", "f32" }) do
      for _, size in ipairs(helpers.sizes_around(16, 1024, 4096)) do
        local x, y = values(size), values(size)
        local out = gpu.map("x * k - y + i", { x = view(x, dtype), y = view(y, "i16"), k = 3 }, "i32")
        holds(list(size, function(i) return x[i + 1] * 3 - y[i + 1] + i end), out, dtype .. size)
      end
    end
  end)

  it("broadcasts as NumPy does", function()
    for _, case in ipairs({
      { { 5, 1 }, { 37 }, { 5, 37 } }, { { 41, 3 }, { 3 }, { 41, 3 } }, { { 2, 1, 7, 1 }, { 3, 1, 9 }, { 2, 3, 7, 9 } },
      { { 6, 64 }, { 6, 1 }, { 6, 64 } }, { { 1 }, { 3, 11 }, { 3, 11 } }, { { 0, 1 }, { 4 }, { 0, 4 } },
    }) do
      local a, b, shape = values(product(case[1])), values(product(case[2])), case[3]
      local out = gpu.map("a * 200 + b", { a = view(a, "u8"):reshape(case[1]), b = view(b, "i32"):reshape(case[2]) })
      assert.same(shape, out.shape)
      holds(list(product(shape), function(k)
        return a[source_index(k, shape, case[1]) + 1] * 200 + b[source_index(k, shape, case[2]) + 1]
      end), out)
    end
  end)

  it("gives the expression's type, but keeps the width of floats", function()
    local function dtype(text, given) return gpu.map(text, { x = gpu.array({ 1 }, given) }).dtype end
    assert.same({ "f32", "f16", "f64", "u8", "i32", "char" }, {
      dtype("x * 0.5", "f32"), dtype("x * 0.5", "f16"), dtype("x * 0.5", "i32"), dtype("x > 0", "f32"),
      dtype("x + 1", "u8"), dtype("x", "char"),
    })
  end)

  it("does not compile again for another number", function()
    local core, compiles = require("cush.core"), 0
    local x, compile = gpu.array({ 1.0, 2.0 }), core.compile
    finally(function() core.compile = compile end)
    core.compile = function(...)
      compiles = compiles + 1
      return compile(...)
    end
    for k = 1, 3 do holds({ k + 0.5, 2 * k + 1.0 }, gpu.map("x * another", { x = x, another = k + 0.5 })) end
    assert.equal(1, compiles)
  end)

  it("works as a method, on mixed min and max, and on a function's body", function()
    holds({ 0, 2.5 }, gpu.array({ -1, 2.5 }):map("max(x, 0)"))
    holds({ 3, 10 }, gpu.array({ 3, 5 }):map("int s = 0; for (int k = 0; k < x; k++) s += k; return s;", "f64"))
    holds({ 4, 6 }, gpu.map({ 3, 5 }, "[&] { return x + k; }()", { k = 1 }))
  end)

  it("takes a whole float as an integer only where it must", function()
    holds({ 1, 3 }, gpu.map("x % k", { x = { 5, 7 }, k = 2 ^ 2 }))
    holds({ 1.25, 1.75 }, gpu.map("x / k", { x = { 5, 7 }, k = 2 ^ 2 }))
    holds({ 3.5 }, gpu.map("x % k + x / half_of", { x = { 5 }, k = 2 ^ 2, half_of = 2.0 }))
    raises(function() local _ = gpu.map("x % k", { x = { 5 }, k = 2.5 }) end, "must have integral")
  end)

  it("reports a mistake against the user's text", function()
    raises(function() local _ = gpu.map("x + zed", { x = { 1 } }) end, "1 | x + zed", '"zed" is undefined')
    raises(function() local _ = gpu.map("x +", { x = { 1 } }) end, "1 | x +")
    raises(function() local _ = gpu.map("&x", { x = { 1 } }) end, "must give a number")
    raises(function() local _ = gpu.map(" ", { x = { 1 } }) end, "is empty")
  end)

  it("names what is wrong with the values", function()
    raises(function() local _ = gpu.map("x + y", { x = { 1, 2 }, y = { 1, 2, 3 } }) end, "x is {2}", "y is {3}")
    raises(function() local _ = gpu.map("k", { k = 1 }) end, "must be a buffer")
    raises(function() local _ = gpu.map("x", { gpu.arange(2) }) end, "cannot name a variable")
    raises(function() local _ = gpu.map("x", { x = { 1 }, int = 1 }) end, '"int" cannot name')
    raises(function() local _ = gpu.map("x", { x = print }) end, "map: x must be a buffer")
  end)

  it("guards an expression that indexes, and the shell lives on", function()
    local ok, report = pcall(gpu.map, "int t[4] = {x, 2, 3, 4}; t[i] = 0; return t[x];", { x = { 1, 1 << 20 } })
    assert.is_false(ok)
    assert.equal("out-of-bounds", report.findings[1].kind)
    assert.equal(3, gpu.sum({ 1, 2 }))
  end)

  it("stops an expression that loops for ever at the timeout", function()
    local output, status = helpers.cush("--timeout", "0.3", "-e",
      'gpu.map("volatile int k = x; while (k) k += 2; return k;", {x = {1}})')
    assert.equal(1, status)
    assert.matches("timeout in map", output)
  end)
end)

describe("the operators", function()
  it("promote types as NumPy does", function()
    local function of(dtype) return gpu.ones(1, dtype) end
    assert.same({ "i16", "f64", "f32", "f16", "u8", "f64", "f64", "f32", "f64" }, {
      (of("u8") + of("i8")).dtype, (of("i32") + of("f32")).dtype, (of("i16") + of("f16")).dtype,
      (of("f16") + 1.5).dtype, (1 + of("u8")).dtype, (of("u8") + 1.5).dtype, (of("i32") / of("i32")).dtype,
      (of("f32") / 2).dtype, (of("u64") + of("i64")).dtype,
    })
  end)

  it("round down in // and take the divisor's sign in %, as Lua's own do", function()
    local a, b = values(500, -1000, 1000), list(500, function(i) return (i % 37 + 1) * (i % 2 * 2 - 1) end)
    for dtype, scale in pairs({ i32 = 1, f32 = 0.125 }) do
      local x = gpu.array(list(500, function(i) return a[i + 1] * scale end), dtype)
      holds(list(500, function(i) return a[i + 1] * scale // b[i + 1] end), x // gpu.array(b, dtype))
      holds(list(500, function(i) return a[i + 1] * scale % b[i + 1] end), x % gpu.array(b, dtype))
    end
  end)

  it("give exact remainders of doubles, however long the quotient", function()
    local a = list(2000, function(i) return (math.random() - 0.5) * 2.0 ^ (i % 70) end)
    a[1], a[2], a[3] = 1.0, 0.3, 0.30000000000000004
    holds(list(2000, function(i) return a[i + 1] % 0.1 end), gpu.array(a, "f64") % 0.1)
    holds({ 9, 2, 3 }, (gpu.array(a, "f64") // 0.1):slice(0, 3))
    holds({ 1, math.huge }, gpu.array({ 1, -1 }, "f64") % math.huge)
  end)

  it("refuse a negative number where u64 would take it for a huge one", function()
    local x = gpu.array({ 3 }, "u64")
    for _, operation in ipairs({ "x // -1", "x % -2", "-7 // x", "x ^ -1", "x >> -1" }) do
      assert.error_matches(function() load("local x = ... return " .. operation)(x) end, "does not fit u64")
    end
    assert.same({ 2, 3, 3 }, { (x + -1)[0], (x & -1)[0], (x % 0x9E3779B97F4A7C15)[0] })
  end)

  it("wrap, and give 0 for an integer divided by 0", function()
    holds({ 4 }, gpu.array({ 250 }, "u8") + 10)
    holds({ 0, -1 << 31 }, gpu.array({ 5, -1 << 31 }, "i32") // gpu.array({ 0, -1 }))
    holds({ 0, 0 }, gpu.array({ 5, -1 << 31 }, "i32") % gpu.array({ 0, -1 }))
  end)

  it("subtract, multiply, negate, shift and raise", function()
    local x = gpu.array({ 1, 2, 3 })
    holds({ 9, 8, 7 }, 10 - x)
    holds({ 2, 6, 12 }, x * { 2, 3, 4 })
    holds({ -1, -2, -3 }, -x)
    holds({ 1, 8, 27 }, x ^ 3)
    holds({ 1, 4, 9 }, x ^ 2)
    holds({ 2, 3 }, gpu.array({ 4.0, 9.0 }) ^ 0.5)
    for power = 0, 15 do holds({ (-1.5) ^ power, 1 }, gpu.array({ -1.5, 1 }) ^ power) end
    holds({ 2, 2 ^ 1.5 }, 2 ^ gpu.array({ 1.0, 1.5 }), "pow", 1e-6)
    holds({ 3, 0, 0 }, 3 << gpu.array({ 0, 32, -1 }))
    holds({ -2, -1 }, -8 >> gpu.array({ 2, 40 }))
    holds({ -2, -3, -4 }, ~x)
    holds({ 1, 0, 1 }, x & 1)
  end)

  it("refuse what NumPy refuses", function()
    raises(function() local _ = gpu.ones(1, "u8") + 300 end, "300 does not fit u8")
    raises(function() local _ = gpu.arange(2) ^ -1 end, "no negative power")
    raises(function() local _ = gpu.arange(2) + gpu.arange(3) end, "operator +", "{2}", "{3}")
    raises(function() local _ = gpu.ones(2) & 1 end, "needs integers")
    raises(function() local _ = gpu.ones(2) < 1 end, "gpu.map")
    raises(function() local _ = gpu.ones(2) + nil end, "the right side must be a buffer")
  end)

  it("are enough for a softmax", function()
    local m, along = gpu.array({ { 1.0, 2.0, 3.0 }, { 1000.0, 1000.0, 0.0 } }), { axis = 1, keepdims = true }
    local e = (m - m:max(along)):map("expf(x)")
    assert(gpu.allclose(e / e:sum(along), { { 0.09003057, 0.24472847, 0.66524096 }, { 0.5, 0.5, 0 } }))
  end)
end)

describe("filter", function()
  it("keeps the elements that pass, in order", function()
    for _, size in ipairs(helpers.sizes_around(32, 256, 3000)) do
      local x, kept = values(size), {}
      for i, value in ipairs(x) do kept[#kept + 1] = (value + i - 1) % 3 == 0 and value or nil end
      holds(kept, view(x, "i16"):filter("(x + i) % k == 0", { k = 3 }))
    end
  end)

  it("sizes a large result by a sample, however far off that is", function()
    local count = (1 << 20) + 12345
    local x = gpu.arange(count)
    for text, kept in pairs({
      ["x % 2 == 1"] = count // 2, ["x >= 8192"] = count - 8192, ["x < 100"] = 100, ["x < 0"] = 0, ["true"] = count,
      ["x >= 8192 && x < 400000"] = 400000 - 8192,
    }) do
      local out = x:filter(text)
      assert.same({ kept, kept * 4 }, { #out, out.nbytes }, text)
      assert.equal(x:map(("(%s) ? x : 0"):format(text)):sum(), out:sum(), text)
      assert(kept < 2 or (out:slice(1) - out:slice(0, -1)):min() > 0, text)
    end
  end)

  it("tests against other buffers of any width, which may broadcast", function()
    local x = gpu.arange(9000):astype("u8"):reshape(90, 100)
    local others = { y = gpu.arange(100):astype("f64"), z = gpu.arange(90):reshape(90, 1) % 60 }
    local out = x:filter("y < 2.5 && z == 1", others)
    holds({ 100, 101, 102, 6100 % 256, 6101 % 256, 6102 % 256 }, out)
  end)

  it("takes any number that is not zero as true, and flattens", function()
    local out = gpu.filter({ { 0.5, 0.0 }, { 256.0, -0.0 } }, "x")
    assert.same({ 0.5, 256 }, out:totable())
  end)
end)

describe("an expression", function()
  it("gives integers and mixed types to math functions", function()
    local sum = gpu.map("sqrt(n) + pow(x, 0.5) + fmax(n, x) + abs(unsigned(n)) + isnan(n)", { n = { 9 }, x = { 4.0 } })
    assert.same({ 23 }, sum:totable())
  end)

  it("may end in a semicolon and a comment, and assign where it then uses the value", function()
    assert.same({ 7 }, gpu.map({ 3 }, "(x = 2 * x, x + 1); // odd"):totable())
  end)

  it("is refused where it would give a value that was not meant", function()
    raises(function() gpu.map({ 1 }, "if (x > 2) return 1;") end, "missing return")
    raises(function() gpu.map({ 1 }, "int y = x; y") end, "needs a return")
    raises(function() gpu.filter({ 1 }, "x = 2") end, "filter", "== compares")
    raises(function() gpu.words("a"):filter("w") end, "must give a number")
    raises(function() gpu.arange(1):map(print) end, "the expression must be a string")
  end)

  it("takes a string beside a word list as a word", function()
    local w = gpu.words("pear fig pea")
    assert.same({ "pear", "pea" }, w:filter("w.starts_with(k)", { k = "pea" }):totable())
    assert.same({ "fig" }, w:filter("w.starts_with(k)", { k = gpu.words("f") }):totable())
  end)
end)

describe("a table of floats", function()
  it("is not rounded on its way to f64", function()
    local tenth = gpu.array({ 0.1 }, "f64")
    assert.equal(0, (tenth - { 0.1 })[0])
    assert.equal(0, tenth:map("x - y", { y = { 0.1 } })[0])
    assert.equal(0.1, gpu.astype({ 0.1 }, "f64")[0])
  end)
end)

describe("allclose and diff", function()
  it("use NumPy's tolerances", function()
    assert.is_true(gpu.allclose({ 1000.0, math.huge }, { 1000.005, math.huge }))
    assert.is_false((gpu.allclose({ 1000.0 }, { 1000.02 })))
    assert.is_true(gpu.allclose({ 1000.0 }, { 1000.02 }, { atol = 0.1 }))
    assert.is_false((gpu.allclose({ 0 / 0 }, { 0 / 0 })))
    assert.is_true(gpu.allclose({ 0 / 0 }, { 0 / 0 }, { equal_nan = true }))
    assert.is_false((gpu.allclose({ 1.0 }, { math.huge })))
  end)

  it("tell apart what f32 or a double could not", function()
    local exact = { rtol = 0, atol = 0 }
    assert.is_false((gpu.allclose({ (1 << 60) + 1 }, { 1 << 60 }, exact)))
    assert.is_true(gpu.allclose(gpu.array({ 0.1 }, "f64"), { 0.1 }, exact))
    assert.is_true(gpu.allclose(gpu.array({ 0.1 }), { 0.1 }, exact))
  end)

  it("say how many differ, the first and the worst", function()
    local diff = gpu.diff({ { 1, 2 }, { 3, 4 } }, { { 1, 5 }, { 3, 40 } })
    assert.same({ 2, 4, 1, 3, 36 }, { diff.count, diff.total, diff.first, diff.worst, diff.max_error })
    assert.equal("2 of 4 elements differ\n  the first is [0][1]: 2 against 5\n  the worst is [1][1]: 4 against 40",
      tostring(diff))
    assert.same({ false, tostring(diff) }, { gpu.allclose({ { 1, 2 }, { 3, 4 } }, { { 1, 5 }, { 3, 40 } }) })
    assert.equal(0, gpu.diff({ 1 }, { 1 }).count)
    assert.matches("a is {2}, and b is {3}", select(2, gpu.allclose({ 1, 2 }, { 1, 2, 3 })), 1, true)
  end)
end)
