--- The product of matrices, as a reference for users' kernels.
local args = require("cush.base.args")
local buffer = require("cush.buffer")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local reduce = require("cush.reduce")
local unwritten = require("cush.base.unwritten")

local matmul = {}

--- A stack of matrices.
---@class cush.Factor
---@field batch integer[] the lengths of its leading axes
---@field rows integer
---@field columns integer

---@param b cush.Buffer
---@param is_first boolean a vector is then a row, and else a column
---@return cush.Factor
local function factor_of(b, is_first)
  local shape = b.shape
  if #shape == 1 then table.insert(shape, is_first and 1 or 2, 1) end
  local columns = table.remove(shape)
  return { columns = columns, rows = table.remove(shape), batch = shape }
end

---@param b cush.Buffer
---@return string
local function braced(b) return "{" .. table.concat(b.shape, ", ") .. "}" end

--- The leading axes broadcast. Returns nil if they cannot.
---@param a integer[]
---@param b integer[]
---@return integer[]? batch
---@return integer count
local function batch_of(a, b)
  local batch, count, axes = {}, 1, math.max(#a, #b)
  for axis = 1, axes do
    local first, second = a[axis - axes + #a] or 1, b[axis - axes + #b] or 1
    if first ~= second and first ~= 1 and second ~= 1 then return nil, 0 end
    batch[axis] = first == 1 and second or first
    count = count * batch[axis]
  end
  return batch, count
end

--- The matrix of a stack that goes into product number `nth`.
---@param doubles cush.Buffer
---@param factor cush.Factor
---@param batch integer[]
---@param nth integer
---@return cush.Buffer
local function matrix_of(doubles, factor, batch, nth)
  local offset, stride = 0, factor.rows * factor.columns * 8
  for back = 0, #factor.batch - 1 do
    local length, own = batch[#batch - back], factor.batch[#factor.batch - back]
    offset, stride, nth = offset + nth % length % own * stride, stride * own, nth // length
  end
  return core.view(doubles, offset, { factor.rows, factor.columns }, "f64")
end

---@param doubles cush.Buffer
---@return number
local function largest(doubles) return math.max(reduce.max(doubles) --[[@as number]], -reduce.min(doubles)) end

--- Returns the product, with NumPy's rules for vectors and for stacks of matrices. cuBLAS computes it in
--- doubles, or OpenBLAS with no GPU, so it is rounded only once, to the dtype of `a + b`.
---
---     gpu.matmul({{1, 2}, {3, 4}}, {10, 1})  --> i32[2] 12 34
---@param a cush.Buffer|table
---@param b cush.Buffer|table
---@return cush.Buffer|number
function matmul.matmul(a, b)
  a = unwritten.heed(args.buffer(a, "matmul: a"), "matmul")
  b = unwritten.heed(args.buffer(b, "matmul: b"), "matmul")
  local left, right = factor_of(a, true), factor_of(b, false)
  local batch, count = batch_of(left.batch, right.batch)
  if not batch or left.columns ~= right.rows then
    args.fail("matmul: the shapes %s and %s do not fit: %s", braced(a), braced(b),
      batch and ("rows of %d meet columns of %d"):format(left.columns, right.rows) or "their leading axes differ")
  end
  ---@cast batch integer[]
  local result = dtypes.of((core.empty({ 0 }, a.dtype) + core.empty({ 0 }, b.dtype)).dtype)
  local first <close>, second = buffer.astype(a, "f64"), buffer.astype(b, "f64")
  local _ <close>, product = second, buffer.fill(core.empty({ count, left.rows * right.columns }, "f64"), 0)
  local is_empty = a.count == 0 or b.count == 0
  if result.kind ~= "f" and not is_empty and largest(first) * largest(second) * left.columns > 2 ^ 53 then
    args.fail("matmul: these integers may add up to more than 2^53, which doubles do not hold exactly")
  end
  for nth = 0, is_empty and -1 or count - 1 do
    core.multiply(product[nth], matrix_of(first, left, batch, nth), matrix_of(second, right, batch, nth))
  end
  batch[#batch + 1] = #a.shape > 1 and left.rows or nil
  batch[#batch + 1] = #b.shape > 1 and right.columns or nil
  if result.kind ~= "f" then product = buffer.astype(product, "i64") end
  product = buffer.astype(core.view(product, 0, #batch > 0 and batch or { 1 }, product.dtype), result.name)
  return #batch > 0 and product or product[0]
end

return matmul
