--- Makes new buffers.
local args = require("cush.base.args")
local buffer = require("cush.buffer")
local builtin = require("cush.cuda.builtin")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local map = require("cush.map")

local create = {}

--- Copies a table of numbers, a string or a buffer into a new buffer. Nested tables give more axes.
--- By default integers are i32 (i64 if one needs it), floats f32, and a string char.
---
---     gpu.array({{1, 2}, {3, 4}}, "f32")
---@param values table|string|cush.Buffer
---@param dtype? string
---@return cush.Buffer
function create.array(values, dtype)
  dtype = dtype ~= nil and dtypes.check(dtype, "array: dtype").name or nil
  if args.is_plain_table(values) then return core.from_table(values --[[@as table]], dtype, "array") end
  local source = args.buffer(values, "array: the values")
  if source ~= values and (dtype or "char") == "char" then return source end
  return buffer.astype(source, dtype or source.dtype)
end

--- Returns a buffer whose elements were never written.
---
---     gpu.empty({2, 3}, "i16").nbytes  --> 12
---@param shape integer|integer[]
---@param dtype? string f32 by default
---@return cush.Buffer
function create.empty(shape, dtype)
  return core.empty(args.shape(shape, "empty: shape"), dtypes.check(dtype, "empty: dtype", "f32").name)
end

--- Returns a buffer of zeros.
---
---     gpu.zeros(3, "i32")  --> i32[3] 0 0 0
---@param shape integer|integer[]
---@param dtype? string f32 by default
---@return cush.Buffer
function create.zeros(shape, dtype)
  return buffer.fill(core.empty(args.shape(shape, "zeros: shape"), dtypes.check(dtype, "zeros: dtype", "f32").name), 0)
end

--- Returns a buffer of ones.
---
---     gpu.ones(2)  --> f32[2] 1.0 1.0
---@param shape integer|integer[]
---@param dtype? string f32 by default
---@return cush.Buffer
function create.ones(shape, dtype)
  return buffer.fill(core.empty(args.shape(shape, "ones: shape"), dtypes.check(dtype, "ones: dtype", "f32").name), 1)
end

--- Returns a buffer that holds one value throughout.
---
---     gpu.full(3, "x")  --> char[3] "xxx"
---@param shape integer|integer[]
---@param value number|string a string of one byte is a char
---@param dtype? string by default, as gpu.array would choose for the value
---@return cush.Buffer
function create.full(shape, value, dtype)
  local default = type(value) == "number" and dtypes.default(value).name or "f32"
  if type(value) == "string" then default = "char" end
  dtype = dtypes.check(dtype, "full: dtype", default).name
  local bytes, reason = core.encode(value, dtype)
  if not bytes then args.fail("full: the value: %s", reason) end
  return buffer.fill(core.empty(args.shape(shape, "full: shape"), dtype), value)
end

--- Returns 0, 1, ..., n - 1.
---
---     gpu.arange(3, "f32")  --> f32[3] 0.0 1.0 2.0
---@param n integer
---@param dtype? string i32 by default, or i64 if n needs it
---@return cush.Buffer
function create.arange(n, dtype)
  n = args.integer(n, "arange: n", 0)
  local element = dtypes.check(dtype, "arange: dtype", dtypes.default(n - 1).name)
  local fits, reason = core.encode(math.max(n - 1, 0), element.name)
  if not fits then args.fail("arange: the last value: %s", reason) end
  local out = core.empty({ n }, element.name)
  builtin.cover(builtin.kernel("elements.cu", "arange", { element }), n, builtin.per_block(element))(out, n)
  return out
end

--- Returns n evenly spaced values, of which the first and the last are given.
---
---     gpu.linspace(0, 1, 5)  --> f32[5] 0.0 0.25 0.5 0.75 1.0
---@param first number
---@param last number
---@param n integer
---@param dtype? string f32 by default
---@return cush.Buffer
function create.linspace(first, last, n, dtype)
  first, last = args.finite(first, "linspace: first") + 0.0, args.finite(last, "linspace: last") + 0.0
  n, dtype = args.integer(n, "linspace: n", 0), dtypes.check(dtype, "linspace: dtype", "f32").name
  local places <close>, steps = create.arange(n), math.max(n - 1, 1)
  local values = { x = places, first = first, last = last, steps = steps, step = last / steps - first / steps }
  return map.map("x == steps ? last : first + x * step", values, dtype)
end

return create
