local gpu = require("cush")
local helpers = require("tests.helpers")
local holds, list, raises, values, view = helpers.holds, helpers.list, helpers.raises, helpers.values, helpers.view

-- Each reduction of `length` values, which at(k) gives from 0.
local function reference(length, at)
  local r = { sum = 0, argmin = 0, argmax = 0 }
  for k = 0, length - 1 do
    r.sum = r.sum + at(k)
    if at(k) < at(r.argmin) then r.argmin = k end
    if at(k) > at(r.argmax) then r.argmax = k end
  end
  r.min, r.max, r.mean = at(r.argmin), at(r.argmax), r.sum / length
  return r
end

describe("reductions", function()
  it("agree with a loop, at any size and alignment", function()
    for dtype, names in pairs({ f32 = { "sum", "argmax" }, i8 = { "min", "mean" } }) do
      for _, size in ipairs({ 1, 3, 17, 255, 1025, 20000, 140001 }) do
        local x = values(size, -128, 127)
        local want, b = reference(size, function(k) return x[k + 1] end), view(x, dtype)
        for _, name in ipairs(names) do assert.equal(want[name], b[name](b), name .. size) end
      end
    end
  end)

  it("work along each axis", function()
    for _, shape in ipairs({ { 3, 70, 8 }, { 600, 3, 1 }, { 2, 5, 301 } }) do
      local x = values(shape[1] * shape[2] * shape[3], -50, 50)
      local b = gpu.array(x, "i32"):reshape(shape)
      for axis, inner in ipairs({ shape[2] * shape[3], shape[3], 1 }) do
        local length = shape[axis]
        for _, name in ipairs({ "sum", "argmin" }) do
          holds(list(#x // length, function(k)
            return reference(length, function(j) return x[(k // inner * length + j) * inner + k % inner + 1] end)[name]
          end), b[name](b, { axis = axis - 1 }), name .. axis)
        end
      end
    end
  end)

  it("give NumPy's shapes and dtypes", function()
    local m = gpu.ones({ 2, 3 }, "u8")
    local sums, means, kept = m:sum({ axis = 0 }), m:mean({ axis = -1 }), m:max({ axis = 1, keepdims = true })
    assert.same({ "u64", { 3 }, "f64", { 2 }, "u8", { 2, 1 } },
      { sums.dtype, sums.shape, means.dtype, means.shape, kept.dtype, kept.shape })
    assert.equal("integer", math.type(m:sum()))
  end)

  it("accumulate widely", function()
    assert.equal(3000 * 0x7fffffff, gpu.full(3000, 0x7fffffff):sum())
    assert.equal(100000, gpu.ones(100000, "f16"):sum())
    assert.equal((1 << 24) + 999, gpu.map("i ? x : 1 << 24", { x = gpu.ones(1000) }):sum())
    assert.equal(math.maxinteger, gpu.max({ math.mininteger, math.maxinteger }))
  end)

  it("let a NaN win, the first of them", function()
    local b = gpu.array({ 1, math.huge, 0 / 0, -math.huge, 0 / 0 })
    assert.same({ 2, 2 }, { b:argmin(), b:argmax() })
    assert.is_true(b:max() ~= b:max() and b:min() ~= b:min())
    assert.equal(0, gpu.full(1001, -math.huge):slice(1):argmax())
    assert.equal(0, gpu.ones(1003):slice(1):argmin())
  end)

  it("say what an empty buffer lacks", function()
    assert.equal(0, gpu.empty(0):sum())
    holds({ 0, 0 }, gpu.empty({ 0, 2 }):sum({ axis = 0 }))
    raises(function() local _ = gpu.empty(0):max() end, "max: the buffer is empty")
    raises(function() local _ = gpu.ones(2):sum({ axis = 1 }) end, "axis 1 is out of range")
    raises(function() local _ = gpu.ones(2):sum({ axes = 0 }) end, "did you mean 'axis'")
  end)
end)

describe("histogram", function()
  it("bins bytes over their whole range", function()
    local x, want = values(70001, 0, 255), list(256, function() return 0 end)
    for _, value in ipairs(x) do want[value + 1] = want[value + 1] + 1 end
    holds(want, view(x, "u8"):histogram(256))
    holds({ 1, 2 }, gpu.array({ -1, 0, 5 }, "i8"):histogram(2))
  end)

  it("closes the last bin, and leaves out what is outside", function()
    holds({ 1, 1, 2 }, gpu.histogram({ -1, 0, 1, 2, 3, 4, 0 / 0 }, 3, { low = 0, high = 3 }))
    holds({ 2, 1 }, gpu.histogram({ 1.0, 2.0, 9.0 }, 2))
    holds({ 0, 3, 0 }, gpu.histogram({ 7.0, 7.0, 7.0 }, 3))
  end)

  it("puts a value on an edge in the bin above, with few bins or many", function()
    for _, bins in ipairs({ 49, 10007 }) do
      local edges = gpu.array(list(bins, function(k) return k * (1 / bins) end), "f64")
      holds(list(bins, function() return 1 end), edges:histogram(bins, { low = 0, high = 1 }))
    end
  end)

  it("puts equal floats in the middle bin, however coarse they are", function()
    for _, dtype in ipairs({ "f16", "bf16", "f32" }) do
      holds({ 0, 0, 0, 0, 0, 2, 0, 0, 0, 0 }, gpu.full(2, dtype == "f32" and 1e8 or 4096, dtype):histogram(10), dtype)
    end
  end)

  it("works out edges in the elements' own type when they give the range, as NumPy does", function()
    local function f32(value) return (("f"):unpack(("f"):pack(value))) end
    local low, high = f32(-3.3), f32(4.1)
    local step = f32(f32(high - low) / 1000)
    local edges = list(1001, function(k) return k == 1000 and high or f32(f32(k * step) + low) end)
    holds(list(1000, function(k) return k == 999 and 2 or 1 end), gpu.array(edges, "f32"):histogram(1000))
  end)

  it("rounds its edges as the elements were rounded", function()
    local tenths = list(10, function(k) return k / 10 end)
    for _, dtype in ipairs({ "f32", "f16" }) do
      holds(list(10, function() return 1 end), gpu.array(tenths, dtype):histogram(10, { low = 0, high = 1 }), dtype)
    end
    holds({ 1 }, gpu.histogram({ 0.1, math.huge }, 1, { low = 0, high = 0.1 }))
  end)

  it("bins a long buffer as it does each short part, on and beside every edge", function()
    for _, case in ipairs({
      { "f32", 256, -3.3, 4.1 }, { "f32", 7, 1e6, 1e6 + 1 }, { "f32", 3000 }, { "f64", 100, 0.1, 0.7 },
      { "f16", 30, -2, 5 }, { "f16", 20 }, { "i32", 50, -100, 100 }, { "i16", 9000, 0, 9000 },
    }) do
      local dtype, bins, low, high = case[1], case[2], case[3] or -1.7, case[4] or 2.9
      local part = gpu.array(list(999, function(k)
        local value = low + (high - low) * (k // 3 * (bins // 330 + 1) % (bins + 2)) / bins
        value = value + (k % 3 - 1) * (dtype:find("i") and 1 or math.abs(value) * (dtype == "f16" and 1e-3 or 1e-7))
        return dtype:find("i") and math.floor(value) or value
      end), dtype)
      local range, long = case[3] and { low = low, high = high }, part:gather(gpu.arange(40 * 999) % 999)
      holds((part:histogram(bins, range) * 40):totable(), long:histogram(bins, range), dtype .. " " .. bins)
    end
  end)

  it("refuses a range that it cannot use", function()
    raises(function() local _ = gpu.histogram({ 0 / 0 }, 3) end, "give the range")
    raises(function() local _ = gpu.histogram({ 1 }, 3, { low = 2, high = 1 }) end, "high must not be below low")
    raises(function() local _ = gpu.histogram({ 1 }, 0) end, "bins must be 1 to")
  end)

  it("is enough to equalise an image", function()
    local image = gpu.array({ { 10, 10 }, { 20, 30 } }, "u8")
    local levels = (image:histogram(256):scan() * 255 // image.count):astype("u8")
    assert.same({ { 127, 127 }, { 191, 255 } }, levels:gather(image):totable())
  end)
end)
