local gpu = require("cush")
local helpers = require("tests.helpers")
local holds, list, raises = helpers.holds, helpers.list, helpers.raises

-- One dtype of each size, which is all that moving an element depends on.
local DTYPES = { "char", "f16", "i32", "f64" }

before_each(function() math.randomseed(3) end)

describe("gpu.column", function()
  it("takes the last column of the rotations of a text", function()
    local rows = gpu.rotations("$" .. ("abcdefghijklmnopqrstuvwxyz"):rep(2))
    assert.equal('char[53] "zyxwvutsrqponmlkjihgfedcbazyxwvutsrqponmlkjihgfedcba$"', tostring(rows:column(-1)))
  end)

  it("takes a table in the matrix's place", function() holds({ 1, 3 }, gpu.column({ { 1, 2 }, { 3, 4 } }, 0)) end)

  for _, dtype in ipairs(DTYPES) do
    it("is right for narrow and wide rows of " .. dtype, function()
      for _, width in ipairs({ 1, 3, 32 // helpers.bytes_of(dtype) + 1 }) do
        for _, rows in ipairs(helpers.sizes_around(256, 1024, 2048)) do
          local values, j = helpers.values(rows * width), math.random(-width, width - 1)
          local column = helpers.view(values, dtype):reshape({ rows, width }):column(j)
          assert.equal(dtype, column.dtype)
          holds(list(rows, function(r) return values[r * width + j % width + 1] end), column)
        end
      end
    end)
  end

  it("names a bad matrix or index", function()
    local m = gpu.zeros({ 2, 3 })
    raises(function() m:column(3) end, "column: index 3", "3 columns (0 to 2)")
    raises(function() m:column(-4) end, "column: index -4")
    raises(function() m:column() end, "column: index", "nil")
    raises(function() gpu.column({ 1, 2 }, 0) end, "column: the matrix", "2 axes")
    raises(function() gpu.column(nil, 0) end, "column: the matrix", "nil")
  end)
end)

describe("gpu.rotations", function()
  it("rotates row r right by r", function() assert.equal("abccabbca", gpu.rotations("abc"):bytes()) end)

  for _, dtype in ipairs(DTYPES) do
    it("is right at every size of " .. dtype, function()
      for _, n in ipairs(helpers.sizes_around(4, 16, 32, 64, 100)) do
        local values = helpers.values(n)
        local rows = helpers.view(values, dtype):rotations()
        assert.same({ n, n }, rows.shape)
        holds(list(n * n, function(k) return values[(k % n - k // n) % n + 1] end), rows)
      end
    end)
  end

  it("refuses a matrix", function()
    raises(function() gpu.rotations({ { 1 } }) end, "rotations: the text", "1 axis")
  end)
end)

describe("gpu.transpose", function()
  local function check(dtype, rows, cols, skip)
    local values = helpers.values(rows * cols)
    local out = helpers.view(values, dtype, skip):reshape({ rows, cols }):transpose()
    assert.same({ cols, rows }, out.shape)
    local expected = list(rows * cols, function(k) return values[k % rows * cols + k // rows + 1] end)
    holds(expected, out, ("%s %d x %d"):format(dtype, rows, cols))
  end

  it("is right around the edges of a square tile", function()
    for _, dtype in ipairs(DTYPES) do
      for _, shape in ipairs({ { 63, 65 }, { 64, 64 }, { 65, 63 }, { 129, 70 } }) do
        check(dtype, shape[1], shape[2])
      end
    end
  end)

  it("is right for small elements whose rows are whole words", function()
    for _, dtype in ipairs({ "u8", "i16" }) do
      for _, shape in ipairs({ { 128, 128 }, { 132, 260 } }) do check(dtype, shape[1], shape[2], 0) end
    end
  end)

  it("is right for thin matrices", function()
    for i, short in ipairs({ 1, 2, 3, 8, 9, 32 }) do
      local tile = 4096 >> math.max(math.ceil(math.log(short, 2)), 1)
      for long = tile - 1, tile + 1 do
        check(DTYPES[i % 4 + 1], short, long)
        check(DTYPES[i % 4 + 1], long, short)
      end
    end
  end)

  it("is right for one element, and for none", function()
    for _, shape in ipairs({ { 1, 1 }, { 0, 0 }, { 0, 5 }, { 5, 0 } }) do check("i32", shape[1], shape[2]) end
  end)

  it("reverses any number of axes", function()
    holds({ 1, 2 }, gpu.transpose({ 1, 2 }))
    local b = gpu.reshape(helpers.values(5 * 7 * 11), { 5, 7, 11 })
    local nested, out = b:totable(), b:transpose()
    assert.same({ 11, 7, 5 }, out.shape)
    holds(list(b.count, function(k) return nested[k % 5 + 1][k // 5 % 7 + 1][k // 35 + 1] end), out)
  end)
end)

describe("gpu.gather", function()
  it("gives the result the shape of the indices", function()
    assert.equal("cac", gpu.gather("abc", { 2, 0, -1 }):bytes())
    assert.same({ { 30, 10 }, { 20, 20 } }, gpu.gather({ 10, 20, 30 }, { { 2, 0 }, { 1, 1 } }):totable())
  end)

  it("takes rows from a matrix", function()
    assert.same({ { 5, 6 }, { 1, 2 } }, gpu.gather({ { 1, 2 }, { 3, 4 }, { 5, 6 } }, { -1, 0 }):totable())
    assert.same({ 3, 0 }, gpu.zeros({ 2, 0 }, "i32"):gather({ 0, 1, 1 }).shape)
  end)

  for i, index_dtype in ipairs({ "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64" }) do
    it("takes indices of " .. index_dtype, function()
      local values = helpers.values(100)
      local b = helpers.view(values, DTYPES[i % 4 + 1])
      for _, n in ipairs(helpers.sizes_around(256, 1024)) do
        local indices = helpers.values(n, index_dtype:find("i") and -100 or 0, 99)
        holds(list(n, function(k) return values[indices[k + 1] % 100 + 1] end),
          b:gather(helpers.view(indices, index_dtype)))
      end
    end)
  end

  it("names the first index that is out of range", function()
    local b = gpu.array({ 1, 2, 3 })
    raises(function() b:gather({ 0, 3, 9 }) end, "indices[1] is 3", "3 elements (0 to 2)")
    raises(function() b:gather({ -4 }) end, "indices[0] is -4")
    raises(function() b:gather({ math.mininteger }) end, "out of range")
    raises(function() b:gather(gpu.array({ -1 }, "i64"):view("u64")) end, "18446744073709551615")
    raises(function() b:slice(0, 0):gather({ 0 }) end, "0 elements")
  end)

  it("refuses indices that are not integers", function()
    raises(function() gpu.gather("abc", { 0.5 }) end, "gather: indices", "not an integer")
    raises(function() gpu.gather("abc", gpu.zeros(1)) end, "gather: indices", "f32")
  end)
end)

describe("rearranging over 2^32 elements #gpu #vast", function()
  it("keeps every index exact", function()
    local n = 65543
    local values = helpers.values(n, 0, 255)
    local rows <close> = gpu.array(values, "u8"):rotations()
    local columns <close> = rows:transpose()
    local last = list(n, function(r) return values[n - r] end)
    holds(last, rows:column(-1))
    holds(last, columns[-1])
    holds(list(n, function(c) return values[(c + 1) % n + 1] end), rows:gather({ -1 }))
  end)
end)
