--- All pairs i < j of a buffer's elements, with i slowest.
local args = require("cush.args")
local builtin = require("cush.builtin")
local core = require("cush.core")
local dtypes = require("cush.dtypes")

local pairing = {}

--- The number of pairs of this many elements still fits 63 bits.
local MAX_ELEMENTS = 1 << 32
local ROUNDS = 8

--- 1 + 2 + ... + side, without overflow on the way.
---@param side integer
---@return integer
local function triangle(side) return side % 2 == 0 and side // 2 * (side + 1) or (side + 1) // 2 * side end

--- Returns the position of the pair (i, j) among the pairs of n elements.
---
---     gpu.pair_index(4, 1, 3)  --> 4
---@param n integer
---@param i integer from 0
---@param j integer above i
---@return integer
function pairing.pair_index(n, i, j)
  n = args.integer(n, "pair_index: n", 0, MAX_ELEMENTS)
  i, j = args.index(i, "pair_index: i =", n, "elements"), args.index(j, "pair_index: j =", n, "elements")
  if i >= j then args.fail("pair_index: i must be less than j; got i = %d, j = %d", i, j) end
  return triangle(n - 1) - triangle(n - 1 - i) + (j - i - 1)
end

--- Returns the pair at position k: the exact inverse of pair_index.
---
---     gpu.pair_at(4, 4)  --> 1, 3
---@param n integer
---@param k integer from 0
---@return integer i
---@return integer j
function pairing.pair_at(n, k)
  n = args.integer(n, "pair_at: n", 0, MAX_ELEMENTS)
  -- Counted from the end, the rows have 1, 2, 3, ... pairs.
  local after = triangle(n - 1) - 1 - args.index(k, "pair_at: k =", triangle(n - 1), "pairs")
  local short_rows = math.min(math.floor((math.sqrt(8.0 * after + 1) - 1) / 2), n - 2)
  while triangle(short_rows) > after do short_rows = short_rows - 1 end
  while triangle(short_rows + 1) <= after do short_rows = short_rows + 1 end
  return n - 2 - short_rows, n - 1 - (after - triangle(short_rows))
end

---@param element cush.Dtype
---@param expression? string
---@param result? cush.Dtype
---@param index string
---@return cush.Kernel
local function kernel_for(element, expression, result, index)
  if not expression then
    local both = ("Both<%s>"):format((result or element).ctype)
    return builtin.kernel("pairs.cu", "pairs", { element, both .. "::Pair", both, index, ROUNDS })
  end
  local parameters = ("Number<%s> a, Number<%s> b, i64 i, i64 j"):format(element.ctype, element.ctype)
  local natural = ("NaturalResult<%s, Expression>"):format(element.ctype)
  local appendix = builtin.expression(parameters, expression)
  return builtin.kernel("pairs.cu", "pairs", { element, result or natural, "Expression", index, ROUNDS }, appendix)
end

---@class cush.PairsOptions
---@field dtype? string of the result; the expression's own by default
---@field first? integer the pair to start at
---@field count? integer how many pairs to take; all the rest by default

--- Returns a CUDA expression's value for every pair of elements `a` and `b`, at positions `i` < `j`.
--- With no expression, returns the pairs themselves, as rows.
---
---     gpu.pairs({1, 2, 3, 4}, "a * 10 + b")  --> 12 13 14 23 24 34
---@param b cush.Buffer|table|string
---@param expression? string
---@param options? cush.PairsOptions
---@return cush.Buffer
function pairing.pairs(b, expression, options)
  b = args.buffer_of_axes(b, "pairs: the buffer", 1)
  if args.is_plain_table(expression) and options == nil then expression, options = nil, expression --[[@as table]] end
  if expression ~= nil and not args.text(expression, "pairs: the expression"):find("%S") then
    args.fail("pairs: the expression is empty")
  end
  options = args.options(options, "pairs", { "dtype", "first", "count" })
  local n = args.integer(#b, "pairs: the buffer's length", 0, MAX_ELEMENTS)
  local first = args.integer_or(options.first, 0, "pairs: first", 0, triangle(n - 1))
  local rest = triangle(n - 1) - first
  local count = args.integer_or(options.count, rest, "pairs: count", 0, rest)
  local element, result = dtypes.of(b), options.dtype ~= nil and dtypes.check(options.dtype, "pairs: dtype") or nil

  local k = kernel_for(element, expression, result, n < 1 << 30 and "int" or "i64")
  local value = k.params[1]
  if expression and not (value.kind == "pointer" and value.dtype) then
    args.fail("pairs: the expression must give a number")
  end
  local dtype = value.dtype or (result or element).name
  local width = value.element_bytes // dtypes.of(dtype).bytes
  local out = core.empty(width > 1 and { count, width } or { count }, dtype)
  builtin.cover(k, count, builtin.per_block({ bytes = value.element_bytes }, ROUNDS))(out, b, n, first, count)
  return out
end

return pairing
