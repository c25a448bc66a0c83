local gpu = require("cush")
local helpers = require("tests.helpers")
local holds, list, raises = helpers.holds, helpers.list, helpers.raises

before_each(function() math.randomseed(1) end)

describe("gpu.array", function()
  it("chooses i32, i64, f32 or char from its values", function()
    assert.equal("i32", gpu.array({ -(1 << 31), (1 << 31) - 1 }).dtype)
    assert.equal("i64", gpu.array({ 1, 1 << 31 }).dtype)
    assert.equal("f32", gpu.array({ 1, 2.5 }).dtype)
    assert.equal("char", gpu.array("text").dtype)
  end)

  it("gives nested tables more axes", function()
    local nested = { { { 1, 2, 3 }, { 4, 5, 6 } } }
    local b = gpu.array(nested, "i16")
    assert.same({ { 1, 2, 3 }, "i16", 6, 12, 1 }, { b.shape, b.dtype, b.count, b.nbytes, #b })
    assert.same(nested, b:totable())
  end)

  it("keeps the values of every dtype", function()
    for _, dtype in ipairs(helpers.DTYPES) do
      local values = helpers.values(37)
      local b = gpu.array(values, dtype)
      holds(values, b)
      assert.equal(37 * helpers.bytes_of(dtype), b.nbytes)
    end
  end)

  it("takes the limits of each integer dtype, and nothing past them", function()
    for dtype, range in pairs({
      i8 = { -128, 127 }, u8 = { 0, 255 }, i16 = { -32768, 32767 }, u16 = { 0, 65535 },
      i32 = { -(1 << 31), (1 << 31) - 1 }, u32 = { 0, (1 << 32) - 1 },
    }) do
      holds(range, gpu.array(range, dtype))
      raises(function() gpu.array({ range[1] - 1 }, dtype) end, "table[1]", "does not fit " .. dtype)
      raises(function() gpu.array({ 0, range[2] + 1 }, dtype) end, "table[2]", "does not fit " .. dtype)
    end
    holds({ math.mininteger, math.maxinteger }, gpu.array({ math.mininteger, math.maxinteger }))
  end)

  it("keeps every byte of a string", function()
    local bytes = list(256, function(i) return i end)
    local b = gpu.array(string.char(table.unpack(bytes)))
    holds(bytes, b)
    assert.equal(string.char(table.unpack(bytes)), b:bytes())
  end)

  it("accepts C's and NumPy's names for dtypes", function()
    for name, dtype in pairs({ int = "i32", uint8_t = "u8", double = "f64", float16 = "f16", size_t = "u64" }) do
      assert.equal(dtype, gpu.array({ 1 }, name).dtype)
    end
  end)

  it("makes empty buffers", function()
    assert.same({ 0 }, gpu.array({}).shape)
    assert.same({ {}, {} }, gpu.array({ {}, {} }):totable())
    assert.equal("", gpu.array(""):bytes())
  end)

  it("says where a table is wrong", function()
    raises(function() gpu.array({ { 1, 2 }, { 3 } }) end, "table[2]", "ragged")
    raises(function() gpu.array({ { 1, 2 }, { 3, "x" } }) end, "table[2][2]", "expected a number")
    raises(function() gpu.array({ 2.5 }, "i32") end, "2.5 is not an integer")
    raises(function() gpu.array({ 1e6 }, "f16") end, "too large for f16")
    raises(function() gpu.array({ [0] = 1, 2 }) end, "starts at 1")
    raises(function() gpu.array(5) end, "array: the values", "got 5")
    raises(function() gpu.array({ 1 }, "flaot") end, "array: dtype", "did you mean 'float'")
  end)

  it("refuses a table that holds itself", function()
    local cycle = {}
    cycle[1] = cycle
    raises(function() gpu.array(cycle) end, "nests more than")
  end)
end)

describe("a new buffer", function()
  it("is f32 unless its value says otherwise", function()
    assert.same({ "f32", "f32", "f32" }, { gpu.empty(1).dtype, gpu.zeros(1).dtype, gpu.full(1, 0.5).dtype })
    assert.same({ "i32", "i64", "i32" }, { gpu.full(1, 7).dtype, gpu.full(1, 1 << 40).dtype, gpu.arange(3).dtype })
  end)

  it("holds its value throughout, in every dtype", function()
    for _, dtype in ipairs(helpers.DTYPES) do
      for _, n in ipairs({ 0, 1, 7, 4096 // helpers.bytes_of(dtype) + 1 }) do
        holds(list(n, function() return 0 end), gpu.zeros(n, dtype))
        holds(list(n, function() return 1 end), gpu.ones(n, dtype))
        holds(list(2 * n, function() return 42 end), gpu.full({ 2, n }, 42, dtype))
      end
    end
  end)

  it("counts up from 0 with arange", function()
    for _, dtype in ipairs({ "i16", "i32", "f32", "u64" }) do
      for _, n in ipairs(helpers.sizes_around(16, 4096 // helpers.bytes_of(dtype))) do
        holds(list(n, function(i) return i end), gpu.arange(n, dtype))
      end
    end
    raises(function() gpu.arange(257, "u8") end, "arange", "256 does not fit u8")
  end)

  it("takes a whole float as a length", function() assert.same({ 1024, 2 }, gpu.empty({ 2 ^ 10, 4 / 2 }).shape) end)

  it("names what is wrong with a shape", function()
    raises(function() gpu.empty(5 / 2) end, "empty: shape", "2.5", "//")
    raises(function() gpu.zeros(-1) end, "zeros: shape", "0 or more")
    raises(function() gpu.zeros({ 2, "3" }) end, "shape[2]", '"3"')
    raises(function() gpu.empty() end, "shape", "nil")
    raises(function() gpu.empty(0 / 0) end, "shape must be an integer")
    raises(function() gpu.empty(1e30) end, "shape", "too large")
    raises(function() gpu.empty({ 1 << 40, 1 << 40 }) end, "shape", "overflows")
    raises(function() gpu.full(1, 300, "u8") end, "full: the value", "does not fit u8")
  end)

  it("is an error when it exceeds memory, and others stay usable", function()
    local kept = gpu.array({ 1, 2 })
    raises(function() gpu.empty(1 << 50, "u8") end, "memory")
    holds({ 1, 2 }, kept:copy())
  end)
end)

describe("indexing", function()
  it("starts at 0, and counts negative indices from the end", function()
    local b = gpu.array({ 10, 20, 30 })
    b[1], b[-1] = 21, 31
    assert.same({ 10, 21, 31, 10, 31 }, { b[0], b[1], b[2], b[-3], b[2.0] })
  end)

  it("gives numbers for char", function()
    local b = gpu.array("a\255")
    assert.same({ 97, 255 }, { b[0], b[1] })
    b[0], b[1] = "x", 121
    assert.equal("xy", b:bytes())
  end)

  it("gives a row as a view", function()
    local m = gpu.array({ { 1, 2 }, { 3, 4 } })
    m[1][0] = 9
    assert.same({ { 1, 2 }, { 9, 4 } }, m:totable())
    assert.equal(m.address + 8, m[1].address)
  end)

  it("assigns a table, a buffer, a number or text to a row", function()
    local m = gpu.zeros({ 3, 2 }, "i32")
    m[0], m[1], m[2] = { 1, 2 }, gpu.array({ 3, 4 }), 5
    assert.same({ { 1, 2 }, { 3, 4 }, { 5, 5 } }, m:totable())
    local text = gpu.full({ 2, 3 }, "x")
    text[1] = "a"
    assert.equal("xxxa\0\0", text:bytes())
  end)

  it("visits every element with pairs", function()
    local values, seen = helpers.values(9000), {}
    for i, value in pairs(gpu.array(values)) do seen[i + 1] = value end
    assert.same(values, seen)
    local rows = {}
    for i, row in pairs(gpu.array({ { 1 }, { 2 } })) do rows[i] = row[0] end
    assert.same({ [0] = 1, 2 }, rows)
  end)

  it("points a loop from 1 to pairs and totable", function()
    local b = gpu.array({ 1, 2, 3 })
    raises(function() return b[#b] end, "index 3", "0 to 2", "pairs", "totable")
    raises(function() for _, value in ipairs(b) do assert(value) end end, "pairs", "totable")
  end)

  it("refuses a bad index or value, and changes nothing", function()
    local b, m = gpu.array({ 1, 2, 3 }, "u8"), gpu.array({ { 1, 2 } }, "u8")
    raises(function() return b[-4] end, "index -4 is out of range")
    raises(function() return b[math.mininteger] end, "out of range")
    raises(function() return b[1.5] end, "1.5", "//")
    raises(function() b[3] = 0 end, "index 3 is out of range")
    raises(function() b[0] = 256 end, "256 does not fit u8")
    raises(function() b[0] = nil end, "expected a number")
    raises(function() b.shape = { 1 } end, "shape")
    raises(function() m[0] = { 7, 256 } end, "256 does not fit u8")
    raises(function() m[0] = { 7 } end, "shape")
    holds({ 1, 2, 3 }, b)
    holds({ 1, 2 }, m)
  end)
end)

describe("a view", function()
  it("from slice leaves out `to`, and stops at the ends", function()
    local b = gpu.array({ 0, 1, 2, 3, 4 })
    holds({ 1, 2 }, b:slice(1, 3))
    holds({ 1, 2, 3 }, b:slice(1, -1))
    holds({ 3, 4 }, b:slice(-2))
    holds({ 0, 1, 2, 3, 4 }, b:slice(-99, 99))
    holds({}, b:slice(4, 2))
    assert.same({ { 3, 4 } }, gpu.slice({ { 1, 2 }, { 3, 4 } }, 1, 2):totable())
  end)

  it("shares its buffer's memory", function()
    local b = gpu.zeros(4, "u16")
    b:slice(1, 2)[0] = 1
    b:reshape({ 2, 2 })[1][0] = 2
    b:view("u8")[7] = 1
    holds({ 0, 1, 2, 256 }, b)
  end)

  it("keeps that memory alive", function()
    local view = gpu.array({ 1, 2, 3 }):slice(1)
    collectgarbage()
    collectgarbage()
    holds({ 2, 3 }, view)
  end)

  it("from reshape works out one length of -1", function()
    local b = gpu.zeros(12)
    assert.same({ 3, 4 }, b:reshape({ 3, -1 }).shape)
    assert.same({ 2, 3, 2 }, b:reshape(2, -1, 2).shape)
    assert.same({ 0, 5 }, gpu.zeros(0):reshape({ -1, 5 }).shape)
    raises(function() b:reshape({ 5, -1 }) end, "reshape", "12 elements")
    raises(function() b:reshape({ -1, -1 }) end, "only one length")
    raises(function() b:reshape({ 1 << 62, 4, 3 }) end, "reshape", "12 elements")
  end)

  it("of another dtype has the same bytes", function()
    assert.equal(0x3F800000, gpu.array({ 1.0 }):view("u32")[0])
    assert.same({ 2, 12 }, gpu.zeros({ 2, 3 }):view("u8").shape)
    raises(function() gpu.array("abc"):view("u16") end, "view", "3 bytes")
    raises(function() gpu.array("abcde"):slice(1):view("u32") end, "aligned")
  end)
end)

describe("copying", function()
  it("makes a buffer of its own", function()
    local b = gpu.array({ { 1, 2 } })
    local copy, converted = b:copy(), b:astype("i32")
    b[0][0] = 9
    assert.same({ { 1, 2 } }, copy:totable())
    assert.same({ { 1, 2 } }, converted:totable())
  end)

  it("converts from and to every dtype, at any size and alignment", function()
    for i, from in ipairs(helpers.DTYPES) do
      local to = helpers.DTYPES[(i + 4) % #helpers.DTYPES + 1]
      local per_block = 4096 // math.max(helpers.bytes_of(from), helpers.bytes_of(to))
      for _, n in ipairs(helpers.sizes_around(16, per_block)) do
        local values = helpers.values(n)
        local converted = helpers.view(values, from):astype(to)
        assert.equal(to, converted.dtype)
        holds(values, converted, from .. " to " .. to)
      end
    end
  end)

  it("converts as a C cast does", function()
    holds({ 2, -2 }, gpu.astype({ 2.9, -2.9 }, "i32"))
    holds({ 44, 255 }, gpu.astype({ 300, -1 }, "u8"))
    holds({ 200 }, gpu.astype("\200", "i32"))
  end)

  it("fills a view and nothing beside it", function()
    for _, dtype in ipairs({ "u8", "i16", "f32", "f64" }) do
      for _, n in ipairs(helpers.sizes_around(8, 4096 // helpers.bytes_of(dtype))) do
        local skip = math.random(0, 9)
        local b = gpu.zeros(skip + n + 9, dtype)
        b:slice(skip, skip + n):fill(7)
        holds(list(#b, function(i) return i >= skip and i < skip + n and 7 or 0 end), b)
      end
    end
  end)

  it("takes a table, a string or a buffer of any dtype as its source", function()
    local b = gpu.zeros({ 2, 2 }, "u8")
    holds({ 1, 2, 3, 4 }, b:copy_from({ { 1, 2 }, { 3, 4 } }))
    holds({ 97, 98, 99, 100 }, b:copy_from("abcd"))
    holds({ 5, 6, 7, 8 }, b:copy_from(gpu.array({ 5, 6, 7, 8 })))
  end)

  it("is right between views that overlap", function()
    local b = gpu.array({ 0, 1, 2, 3, 4 })
    b:slice(1):copy_from(b:slice(0, -1))
    holds({ 0, 0, 1, 2, 3 }, b)
  end)

  it("leaves the buffer as it was when it fails", function()
    local b = gpu.array({ { 1, 2, 3 }, { 4, 5, 6 } }, "i8")
    raises(function() b:copy_from({ 1, 2 }) end, "copy_from", "{2}", "{2, 3}")
    raises(function() b:copy_from(gpu.zeros({ 3, 2 }, "i8")) end, "copy_from", "{3, 2}")
    raises(function() b:copy_from({ 0, 0, 0, 0, 0, 128 }) end, "table[6]", "does not fit i8")
    raises(function() b:fill(0.5) end, "fill: the value", "not an integer")
    raises(function() b:astype() end, "astype: dtype")
    holds({ 1, 2, 3, 4, 5, 6 }, b)
  end)
end)

describe("freeing", function()
  it("gives the memory back at once", function()
    local b = gpu.empty(1 << 20, "u8")
    local before = gpu.device().used_bytes
    b:free()
    assert.is_true(gpu.device().used_bytes <= before - (1 << 20))
  end)

  it("makes any later use an error, of views too", function()
    local b = gpu.zeros(4)
    local view = b:slice(1)
    b:free()
    b:free()
    raises(function() return b[0] end, "freed")
    raises(function() view[0] = 1 end, "freed")
    raises(function() view:totable() end, "totable: the buffer", "freed")
    raises(function() gpu.zeros(4):copy_from(b) end, "the source", "freed")
  end)

  it("happens at the end of a <close> variable's scope", function()
    local escaped
    do
      local b <close> = gpu.zeros(4)
      escaped = b
    end
    raises(function() escaped:copy() end, "freed")
  end)

  it("a view leaves its buffer", function()
    local b = gpu.array({ 1, 2 })
    b:slice(1):free()
    holds({ 1, 2 }, b)
  end)

  it("is left to the collector, which device bytes drive", function()
    local before, most = gpu.device().used_bytes, 0
    for _ = 1, 100 do
      gpu.empty(32 << 20, "u8")
      most = math.max(most, gpu.device().used_bytes - before)
    end
    assert.is_true(most < 1 << 30, most)
  end)

  it("lets a loop make and drop more 1 GB buffers than the device holds #gpu #vast", function()
    for i = 1, 3 * (gpu.device().total_bytes >> 30) do assert.equal(i, gpu.full(1 << 28, i)[-1]) end
  end)
end)

describe("a buffer of over 2^32 elements #gpu #vast", function()
  it("is made, converted and indexed exactly", function()
    local n = (1 << 32) + 5
    local b <close> = gpu.full(n, 258, "u16")
    b[n - 2] = 7
    local narrow <close> = b:astype("u8")
    holds({ 2, 2, 7, 2 }, narrow:slice(n - 4))
    assert.same({ n, 2 * n }, { #b, b.nbytes })
  end)
end)
