--- Compares two buffers, within tolerances.
local args = require("cush.base.args")
local buffer = require("cush.buffer")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local elementwise = require("cush.parts.elementwise")
local format = require("cush.base.format")
local reduce = require("cush.reduce")
local results = require("cush.base.results")
local unwritten = require("cush.base.unwritten")

local compare = {}

---@class cush.Tolerances
---@field rtol? number relative to the second buffer; 1e-5 by default
---@field atol? number 1e-8 by default
---@field equal_nan? boolean whether a NaN matches a NaN

local DEFAULTS = { rtol = 1e-5, atol = 1e-8 }

--- How two buffers differ. An index counts among all the elements.
---@class cush.Diff
---@field count integer of the elements that differ, or else that were never written
---@field total integer
---@field first? integer the index of the first
---@field worst? integer the index of the one furthest from its match
---@field max_error number its distance, or 0
---@field message string
local Diff = { __name = "cush.diff", noun = "a diff" }
results.printable(Diff, function(diff) return diff.message end)

--- A table of floats keeps the precision of the buffer that it is compared with.
---@param value any
---@param other any
---@param subject string
---@return cush.Operand
local function operand_of(value, other, subject)
  local name = subject:match(": (.*)")
  if type(value) == "number" then
    return { name = name, value = value, scalar = dtypes.of(math.type(value) == "float" and "f64" or "i64") }
  end
  local b = args.buffer(value, subject)
  if not (args.is_buffer(other) and other.dtype == "f32") then b = args.unrounded(b, value) end
  return { name = name, value = b }
end

---@param operation string
---@param a any
---@param b any
---@param options any
---@return cush.Operand[]
local function operands_of(operation, a, b, options)
  options = args.options(options, operation, { "rtol", "atol", "equal_nan" })
  if type(a) == "number" and type(b) == "number" then a = core.from_table({ a }, "f64", operation) end
  local operands = { operand_of(a, b, operation .. ": a"), operand_of(b, a, operation .. ": b") }
  for i, name in ipairs({ "rtol", "atol" }) do
    local value = options[name] == nil and DEFAULTS[name] or args.finite(options[name], operation .. ": " .. name)
    if value < 0 then args.fail("%s: %s must be 0 or more; got %s", operation, name, value) end
    operands[i + 2] = { name = name, value = value + 0.0, scalar = dtypes.of("f64") }
  end
  local equal_nan = args.flag(options.equal_nan, operation .. ": equal_nan")
  operands[5] = { name = "equal_nan", value = equal_nan and 1 or 0, scalar = dtypes.of("i32") }
  return operands
end

--- An operand's value at some coordinates of the broadcast shape, as text.
---@param operand cush.Operand
---@param place integer[]
---@return string
local function value_at(operand, place)
  local value = operand.value
  if operand.scalar then return tostring(value) end
  local shape, dtype = value.shape, value.dtype
  for axis, length in ipairs(shape) do value = value[place[#place - #shape + axis] % length] end
  return format.number(value --[[@as number]], dtype)
end

---@param operands cush.Operand[]
---@param shape integer[]
---@param index integer
---@return string
local function describe_at(operands, shape, index)
  local place = {}
  for axis = #shape, 1, -1 do place[axis], index = index % shape[axis], index // shape[axis] end
  local a, b = value_at(operands[1], place), value_at(operands[2], place)
  return ("[%s]: %s against %s"):format(table.concat(place, "]["), a, b)
end

--- An element that nothing wrote matches nothing, whatever bits it happens to hold.
---@param operands cush.Operand[]
---@return cush.Diff?
local function measure_unwritten(operands)
  for i, which in ipairs({ "first", "second" }) do
    local b = operands[i].value
    if args.is_buffer(b) then
      ---@cast b cush.Buffer
      local text, count, first = unwritten.describe(b)
      local diff = { count = count, total = b.count, first = first, worst = first, max_error = math.huge,
        message = ("the %s buffer cannot be compared: %s"):format(which, text) }
      if text then return setmetatable(diff, Diff --[[@as metatable]]) end
    end
  end
end

---@param operation string
---@param operands cush.Operand[]
---@return cush.Diff
local function measure(operation, operands)
  local blank = measure_unwritten(operands)
  if blank then return blank end
  local function apply(name, result)
    local function define() return { type = "operators::" .. name, result = result } end
    return elementwise.run({ operation = operation, key = name, define = define }, operands)
  end
  local is_far <close> = apply("IsFar", "bool")
  local diff = { count = reduce.sum(is_far), total = is_far.count, max_error = 0 }
  diff.message = ("none of the %d elements differ"):format(diff.total)
  if diff.count > 0 then
    local gaps <close> = apply("Excess", "double")
    diff.first, diff.worst = reduce.argmax(is_far), reduce.argmax(gaps)
    diff.max_error = buffer.reshape(gaps, gaps.count)[diff.worst]
    local first = describe_at(operands, gaps.shape, diff.first --[[@as integer]])
    local worst = describe_at(operands, gaps.shape, diff.worst --[[@as integer]])
    diff.message = ("%d of %d elements differ\n  the first is %s\n  the worst is %s"):format(diff.count, diff.total,
      first, worst)
  end
  return setmetatable(diff, Diff --[[@as metatable]])
end

--- Returns true if |a - b| <= atol + rtol * |b| everywhere, or else false and the reason, so it fits
--- `assert`. Shapes broadcast. An element that was never written is close to nothing.
---
---     gpu.allclose({1.0, 2.0}, {1.0, 2.000001})  --> true
---@param a cush.Buffer|table|string|number
---@param b cush.Buffer|table|string|number
---@param options? cush.Tolerances
---@return boolean
---@return string? reason
function compare.allclose(a, b, options)
  local operands = operands_of("allclose", a, b, options)
  local shape, reason = elementwise.shape(operands)
  if not shape then return false, reason end
  local diff = measure("allclose", operands)
  if diff.count == 0 then return true end
  return false, diff.message
end

--- Says how many elements are not close, as gpu.allclose means it, and which are the first and the
--- worst. The result prints, and has the fields count, total, first, worst and max_error.
---
---     gpu.diff({1, 2, 3}, {1, 5, 9}).worst  --> 2
---@param a cush.Buffer|table|string|number
---@param b cush.Buffer|table|string|number
---@param options? cush.Tolerances
---@return cush.Diff
function compare.diff(a, b, options) return measure("diff", operands_of("diff", a, b, options)) end

return compare
