local gpu = require("cush")
local helpers = require("tests.helpers")
local holds, list, raises = helpers.holds, helpers.list, helpers.raises

local EDGES = { "valid", "zero", "clamp", "wrap", "reflect" }
local NAN = 0 / 0

before_each(function() math.randomseed(5) end)

-- The line as numpy.pad extends it.
local function pad(line, radius, edge)
  local n = #line
  if edge == "valid" or n == 0 then return line end
  return list(n + 2 * radius, function(k)
    local at = k - radius
    if edge == "zero" then return line[at + 1] or 0 end
    if edge == "clamp" then return line[math.max(0, math.min(at, n - 1)) + 1] end
    if edge == "wrap" or n == 1 then return line[at % n + 1] end
    at = at % (2 * n - 2)
    return line[math.min(at, 2 * n - 2 - at) + 1]
  end)
end

local function add(a, b) return a + b end
local COMBINE = {
  sum = add,
  mean = add,
  min = function(a, b) return (a < b or a ~= a) and a or b end,
  max = function(a, b) return (a > b or a ~= a) and a or b end,
}

-- A window is two of half its width, and perhaps one more element.
local function windows(line, width, combine)
  if width == 1 then return line end
  local halves = windows(line, width // 2, combine)
  return list(#line - width + 1, function(k)
    local both = combine(halves[k + 1], halves[k + 1 + width // 2])
    return width % 2 == 0 and both or combine(both, line[k + width])
  end)
end

local function dot(weights, line, offset)
  local sum = 0
  for w, weight in ipairs(weights) do sum = sum + weight * line[offset + w] end
  return sum
end

local function reference(line, options)
  local weights, results, divisor = options.weights
  local padded = pad(line, options.radius or #weights // 2, options.edge or "valid")
  if weights then
    results = list(#padded - #weights + 1, function(k) return dot(weights, padded, k) end)
    divisor = windows(weights, #weights, add)[1]
  else
    divisor = 2 * options.radius + 1
    results = windows(padded, divisor, COMBINE[options.op or "sum"])
  end
  if options.op ~= "mean" then return results end
  return list(#results, function(k) return results[k + 1] / divisor end)
end

local TOLERANCES = { f16 = 2 ^ -11, bf16 = 2 ^ -8, f32 = 2 ^ -22, f64 = 2 ^ -51 }

-- Compares with the reference along the middle axis of lines x length x stride.
local function check(dtype, shape, options, values)
  local lines, length, stride = table.unpack(shape)
  local is_signed = not (dtype:find("u") or dtype == "char")
  values = values or helpers.values(lines * length * stride, is_signed and -100 or 0, is_signed and 100 or 255)
  local expected = {}
  for k = 0, lines * stride - 1 do
    local line, across = k // stride, k % stride
    local results = reference(list(length, function(p) return values[(line * length + p) * stride + across + 1] end),
      options)
    for p, result in ipairs(results) do expected[(line * #results + p - 1) * stride + across + 1] = result end
  end
  options.axis = 1
  local out = helpers.view(values, dtype):reshape(shape):stencil(options)
  local context = ("%s %s, {%s}, radius %d, %s"):format(options.op or "sum", dtype, table.concat(shape, ", "),
    options.radius or #options.weights // 2, options.edge)
  holds(expected, out, context, TOLERANCES[out.dtype])
end

-- Checks lines with each of these numbers of outputs, under "valid" and under one other edge.
local function check_sizes(dtype, op, radius, sizes)
  for i, outputs in ipairs(sizes) do
    check(dtype, { 1, outputs + 2 * radius, 1 }, { radius = radius, op = op, edge = "valid" })
    check(dtype, { 1, outputs, 1 }, { radius = radius, op = op, edge = EDGES[i % 4 + 2] })
  end
end

describe("gpu.stencil", function()
  it("sums 30 ones with radius 3 into 24 sevens", function()
    holds(list(24, function() return 7 end), gpu.stencil(gpu.full(30, 1), { radius = 3 }))
  end)

  it("extends each edge as numpy.pad does", function()
    for edge, expected in pairs({
      valid = { 111 }, zero = { 11, 111, 110 }, clamp = { 12, 111, 210 }, wrap = { 111, 111, 111 },
      reflect = { 21, 111, 120 },
    }) do
      holds(expected, gpu.stencil({ 1, 10, 100 }, { radius = 1, edge = edge }), edge)
    end
  end)

  for _, case in ipairs({
    { "f32", "sum", 0 }, { "f32", "sum", 3 }, { "u8", "sum", 4 }, { "i8", "min", 7 }, { "i16", "max", 1 },
    { "f64", "mean", 2 }, { "f16", "sum", 1 }, { "char", "max", 2 },
  }) do
    local dtype, op, radius = table.unpack(case)
    it(("is right for the narrow %s of %s, radius %d"):format(op, dtype, radius), function()
      check_sizes(dtype, op, radius, helpers.sizes_around(16, 1024, 2048, 4096))
    end)
  end

  -- The last number is how many outputs one block makes.
  for _, case in ipairs({
    { "f32", "sum", 5, 992 }, { "i32", "sum", 8, 992 }, { "f32", "min", 17, 960 }, { "u8", "sum", 32, 928 },
    { "u8", "max", 8, 896 }, { "i16", "min", 63, 832 }, { "f64", "sum", 33, 944 }, { "i32", "mean", 100, 816 },
    { "bf16", "max", 20, 960 }, { "f32", "sum", 512, 3040 }, { "i64", "max", 769, 6640 }, { "f32", "sum", 2048, 4064 },
  }) do
    local dtype, op, radius, per_block = table.unpack(case)
    it(("is right for the tiled %s of %s, radius %d"):format(op, dtype, radius), function()
      check_sizes(dtype, op, radius, { 1, 2, per_block - 1, per_block, per_block + 1, 3 * per_block + 5 })
    end)
  end

  for _, case in ipairs({ { "f32", "sum", 2049 }, { "u8", "mean", 3000 }, { "i16", "min", 4096 } }) do
    local dtype, op, radius = table.unpack(case)
    it(("is right for the wide %s of %s, radius %d"):format(op, dtype, radius), function()
      check_sizes(dtype, op, radius, { 1, 2047, 2048, 2049, 9001 })
    end)
  end

  it("finds the extremes of small integers, two tiles at a time", function()
    for _, case in ipairs({ { "u8", "min", 41 }, { "i8", "max", 32 }, { "i16", "min", 9 }, { "u16", "max", 700 } }) do
      local dtype, shift = case[1], case[1]:find("u") and 128 or 0
      local values = list(2 * 9001, function(k)
        return shift + math.floor(100 * math.sin(k / 900)) + math.random(-27, 27)
      end)
      check(dtype, { 2, 9001, 1 }, { op = case[2], radius = case[3], edge = "reflect" }, values)
    end
  end)

  it("adds up windows of millions, which span groups of tiles", function()
    local x = gpu.random(6000000, "i32", { seed = 1, high = 100 })
    local sums = x:scan()
    for _, radius in ipairs({ 4096, 1700001 }) do
      local width = 2 * radius + 1
      local expected = sums:slice(width - 1) - sums:slice(0, 1 - width) + x:slice(0, 1 - width)
      assert.is_true(gpu.allclose(x:stencil({ radius = radius }), expected, { rtol = 0, atol = 0 }))
    end
  end)

  it("finds the one extreme of a wide window", function()
    local ramp = list(12000, function(k) return k * 7919 % 12007 end)
    for _, edge in ipairs(EDGES) do check("i16", { 1, #ramp, 1 }, { radius = 2500, op = "min", edge = edge }, ramp) end
  end)

  it("keeps the rows of a matrix apart", function()
    for _, radius in ipairs({ 3, 5, 2049 }) do
      for i, edge in ipairs(EDGES) do
        local length = 509 + i + (edge == "valid" and 2 * radius + 5 or 0)
        check("f32", { 3, length, 1 }, { radius = radius, edge = edge })
      end
    end
  end)

  it("runs along any axis", function()
    for _, case in ipairs({ { "i32", "sum", 0 }, { "u8", "max", 1 }, { "f32", "mean", 4 }, { "i64", "min", 11 } }) do
      for _, edge in ipairs(EDGES) do
        for _, shape in ipairs({ { 1, 1, 3 }, { 2, 7, 33 }, { 3, 8, 2 }, { 1, 9, 5 }, { 9, 41, 1 }, { 2, 30, 7 } }) do
          check(case[1], shape, { radius = case[3], op = case[2], edge = edge })
        end
      end
    end
    local m = gpu.zeros({ 5, 7 })
    assert.same({ 5, 5 }, m:stencil({ radius = 1 }).shape)
    assert.same({ 3, 7 }, m:stencil({ radius = 1, axis = -2 }).shape)
  end)

  it("takes a radius longer than the input", function()
    for _, radius in ipairs({ 3, 5, 512, 2049 }) do
      for _, edge in ipairs(EDGES) do
        for _, length in ipairs({ 0, 1, 2, 3 }) do check("f32", { 1, length, 1 }, { radius = radius, edge = edge }) end
        check("f32", { 1, 3, 2 }, { radius = radius, edge = edge })
      end
    end
  end)

  it("takes a huge radius in no more time", function()
    local line, laps = { 1, 20, 300, 4000 }, 1 << 40
    -- What twelve more of radius adds to every window.
    for edge, added in pairs({ zero = 0, clamp = 12 * 4001, wrap = 6 * 4321, reflect = 4 * 4641 }) do
      local near = reference(line, { radius = 5, edge = edge })
      local expected = list(4, function(k) return near[k + 1] + laps * added end)
      local b, options = gpu.array(line, "i64"), { radius = 5 + 12 * laps, edge = edge }
      holds(expected, b:stencil(options), edge)
      holds(expected, gpu.array({ line, line }, "i64"):stencil(options)[1], edge)
    end
    assert.same({ 0 }, gpu.stencil(line, { radius = 1 << 60 }).shape)
  end)

  it("lets a NaN or 1e30 affect only the windows that hold it", function()
    for _, case in ipairs({ { "sum", 3 }, { "sum", 5 }, { "min", 17 }, { "sum", 512 }, { "sum", 2049 } }) do
      local op, radius = case[1], case[2]
      for _, odd_one in ipairs({ NAN, 1e30, -math.huge }) do
        local values = helpers.values(5 * radius + 100)
        values[2 * radius + 50] = odd_one
        check("f32", { 1, #values, 1 }, { radius = radius, op = op }, values)
      end
    end
    local values = helpers.values(120)
    values[61] = NAN
    check("f32", { 1, 60, 2 }, { radius = 5, op = "max", edge = "wrap" }, values)
  end)

  it("widens sums of small integers to 32 bits, and gives a mean of integers as f64", function()
    for dtype, expected in pairs({ u8 = "u32", i8 = "i32", i16 = "i32", u16 = "u32", i64 = "i64", f16 = "f16" }) do
      assert.equal(expected, gpu.zeros(0, dtype):stencil({ radius = 1 }).dtype)
      assert.equal(dtype, gpu.zeros(0, dtype):stencil({ radius = 1, op = "max" }).dtype)
    end
    holds({ 9 * 255 }, gpu.full(9, 255, "u8"):stencil({ radius = 4 }))
    local mean = gpu.full(3, 2147483647):stencil({ radius = 1, op = "mean" })
    assert.same({ "f64", 2147483647 }, { mean.dtype, mean[0] })
  end)

  it("gives the dtype that is asked for", function()
    assert.equal("i64[1] 6442450941", tostring(gpu.full(3, 2147483647):stencil({ radius = 1, dtype = "i64" })))
    assert.equal("u8[1] 200", tostring(gpu.full(3, 200, "u8"):stencil({ radius = 1, op = "mean", dtype = "u8" })))
    check("u8", { 1, 2000, 1 }, { radius = 6, dtype = "f32" })
    check("u8", { 1, 2000, 1 }, { radius = 7, op = "max", dtype = "f32" })
    check("i16", { 1, 2000, 1 }, { radius = 7, op = "min", dtype = "i32" })
  end)

  describe("with weights", function()
    it("does not flip them", function()
      holds({ 321, 432 }, gpu.stencil({ 1, 2, 3, 4 }, { weights = { 1, 10, 100 } }))
    end)

    it("is right for few and for many, along any axis", function()
      for _, case in ipairs({ { "f32", 1 }, { "u8", 5 }, { "f32", 33 }, { "i16", 35 }, { "f64", 101 } }) do
        local weights = helpers.values(case[2], -9, 9)
        for i, length in ipairs(helpers.sizes_around(8, 120, 1024 + #weights)) do
          check(case[1], { 1, length, 1 }, { weights = weights, edge = EDGES[i % 5 + 1] })
        end
        check(case[1], { 2, 600, 1 }, { weights = weights, edge = "reflect" })
        check(case[1], { 2, 50, 3 }, { weights = weights, edge = "clamp" })
      end
    end)

    it("divides a mean by their sum", function() check("f32", { 1, 50, 1 }, { weights = { 1, 2, 1 }, op = "mean" }) end)

    it("gives floats for integers when they have fractions", function()
      holds({ 2.25 }, gpu.stencil({ 1, 2, 4 }, { weights = { 0.25, 0.5, 0.25 } }))
      holds({ 2.25 }, gpu.stencil({ 1, 2, 4 }, { weights = gpu.array({ 0.25, 0.5, 0.25 }) }))
    end)

    it("gives signed results for unsigned input when one is negative", function()
      for _, dtype in ipairs({ "u8", "u32" }) do
        holds({ -200 }, gpu.array({ 200, 0, 0 }, dtype):stencil({ weights = { -1, 0, 1 } }))
      end
    end)
  end)

  it("names a bad option", function()
    local b = gpu.zeros(9)
    raises(function() b:stencil() end, "radius or weights")
    raises(function() b:stencil(3) end, "options must be a table")
    raises(function() b:stencil({ radius = 1, weights = { 1 } }) end, "either radius or weights")
    raises(function() b:stencil({ raduis = 1 }) end, "unknown option 'raduis'", "did you mean 'radius'")
    raises(function() b:stencil({ radius = -1 }) end, "stencil: radius", "-1")
    raises(function() b:stencil({ radius = 1.5 }) end, "stencil: radius", "//")
    raises(function() b:stencil({ radius = math.maxinteger }) end, "stencil: radius")
    raises(function() b:stencil({ radius = 1, op = "men" }) end, "stencil: op", "did you mean")
    raises(function() b:stencil({ radius = 1, edge = "same" }) end, "stencil: edge", "valid, zero, clamp")
    raises(function() b:stencil({ radius = 1, axis = 1 }) end, "stencil: axis 1")
    raises(function() b:stencil({ radius = 1, dtype = "f8" }) end, "stencil: dtype")
    raises(function() b:stencil({ weights = { 1, 1 } }) end, "weights must be odd")
    raises(function() b:stencil({ weights = { 1, "x", 1 } }) end, "weights: table[2]")
    raises(function() b:stencil({ weights = { 1 }, op = "max" }) end, "weights", "not max")
    raises(function() b:stencil({ weights = { -1, 0, 1 }, op = "mean" }) end, "add up to 0")
  end)

  it("is right past element 2^32 #gpu #vast", function()
    local n = (1 << 32) + 12345
    local b <close> = gpu.random(n, "u8", { seed = 1 })
    for _, radius in ipairs({ 3, 32, 3000 }) do
      local out <close> = b:stencil({ radius = radius, dtype = "u32" })
      local first = (1 << 32) - 100
      holds(reference(b:slice(first):totable(), { radius = radius }), out:slice(first))
    end
  end)
end)
