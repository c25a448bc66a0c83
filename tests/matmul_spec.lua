local gpu = require("cush")
local helpers = require("tests.helpers")
local holds, list, values = helpers.holds, helpers.list, helpers.values

local function product(a, b, rows, inner, columns)
  return list(rows * columns, function(i)
    local sum = 0
    for k = 0, inner - 1 do sum = sum + a[i // columns * inner + k + 1] * b[k * columns + i % columns + 1] end
    return sum
  end)
end

describe("gpu.matmul", function()
  it("multiplies views of any shape and dtype", function()
    for _, dtype in ipairs({ "f16", "bf16", "f32", "f64", "i32", "i64" }) do
      local rows, inner, columns = math.random(40), math.random(25), math.random(40)
      local a, b = values(rows * inner, -3, 3), values(inner * columns, -3, 3)
      local c = gpu.matmul(helpers.view(a, dtype):reshape({ rows, inner }),
        helpers.view(b, dtype):reshape({ inner, columns }))
      assert.same({ dtype, { rows, columns } }, { c.dtype, c.shape })
      holds(product(a, b, rows, inner, columns), c, dtype)
    end
  end)

  it("rounds only once", function()
    assert.equal(1, gpu.matmul(gpu.array({ 1e8, 1, -1e8 }, "f32"), gpu.ones(3)))
  end)

  it("takes vectors, stacks and empty axes as NumPy does", function()
    local m = { { 1, 2 }, { 3, 4 } }
    assert.same({ 13, 24 }, gpu.matmul({ 10, 1 }, m):totable())
    assert.same({ { { 1, 2 }, { 3, 4 } }, { { 3, 4 }, { 1, 2 } } },
      gpu.matmul({ { { 1, 0 }, { 0, 1 } }, { { 0, 1 }, { 1, 0 } } }, m):totable())
    assert.same({ { 0, 0 } }, gpu.matmul(gpu.zeros({ 1, 0 }), gpu.zeros({ 0, 2 })):totable())
  end)

  it("is refused with the cause", function()
    helpers.raises(function() gpu.matmul(gpu.zeros({ 2, 3 }), gpu.zeros({ 2, 3 })) end, "rows of 3 meet columns of 2")
    helpers.raises(function() gpu.matmul(gpu.zeros({ 2, 1, 1 }), gpu.zeros({ 3, 1, 1 })) end, "leading axes differ")
    helpers.raises(function() gpu.matmul(gpu.array({ 1 << 40 }, "i64"), { 1 << 20 }) end, "2^53")
  end)
end)
