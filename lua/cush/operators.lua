--- Lua's arithmetic and bitwise operators on buffers, by NumPy's rules.
local args = require("cush.base.args")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local elementwise = require("cush.parts.elementwise")
local reduce = require("cush.reduce")

--- Each metamethod has a function of its name in kernels/cush/operators.cuh.
local SYMBOLS = {
  add = "+", sub = "-", mul = "*", div = "/", idiv = "//", mod = "%", pow = "^", unm = "-",
  band = "&", bor = "|", bxor = "~", bnot = "~", shl = "<<", shr = ">>",
}
local IS_BITWISE = { band = true, bor = true, bxor = true, bnot = true, shl = true, shr = true }

--- The dtype in which two operands meet. A number takes the buffer's, unless it is a float and the
--- buffer's is not.
---@param a cush.Buffer|number
---@param b cush.Buffer|number
---@return cush.Dtype
local function common_type(a, b)
  if type(a) == "number" then a, b = b, a end
  local element = dtypes.of(a --[[@as cush.Buffer]])
  if type(b) ~= "number" then return dtypes.promote(element, dtypes.of(b)) end
  return math.type(b) == "float" and element.kind ~= "f" and dtypes.of("f64") or element
end

---@param value cush.Buffer|number
---@param name string
---@param common cush.Dtype
---@param subject string
---@return cush.Operand
local function operand_of(value, name, common, subject)
  if type(value) ~= "number" then return { name = name, value = value } end
  if common.kind == "f" then return { name = name, value = value + 0.0, scalar = dtypes.of("f64") } end
  local fits, reason = core.encode(value, common.name)
  if not fits then args.fail("%s: %s; widen the buffer with :astype", subject, reason) end
  return { name = name, value = value, scalar = dtypes.of("i64") }
end

--- For these, a negative number is not the same as its bits.
local NEEDS_SIGN = { idiv = true, mod = true, pow = true, shl = true, shr = true }

--- Lua writes a u64 from 2^63 on as a negative integer, but one of ordinary size means what it says.
---@param value cush.Buffer|number
---@param subject string
local function refuse_negative(value, subject)
  if type(value) == "number" and value < 0 and value >= -(1 << 53) then
    args.fail('%s: %d does not fit u64; convert the buffer with :astype("i64"), or for 2^64 - %d use a u64 buffer',
      subject, value, -value)
  end
end

--- The function for a power, where a cheaper one serves.
---@param exponent cush.Buffer|number
---@param common cush.Dtype
---@return string
local function power_for(exponent, common)
  if exponent == 2 then return "square" end
  if exponent == 0.5 then return "root" end
  local is_small_whole = type(exponent) == "number" and exponent % 1 == 0 and exponent >= 0 and exponent < 16
  if is_small_whole and common.kind == "f" and common.bytes < 8 then return "whole_power" end
  if common.kind ~= "i" then return "pow" end
  local least = type(exponent) == "number" and exponent or exponent.count > 0 and reduce.min(exponent --[[@as table]])
    or 0
  if least < 0 then args.fail("operator ^: an integer has no negative power; got %d (:astype makes floats)", least) end
  return "pow"
end

for name, symbol in pairs(SYMBOLS) do
  local subject = "operator " .. symbol
  core.Buffer["__" .. name] = function(left, right)
    local a, b = left, right
    if name == "unm" or name == "bnot" then b = 0 end
    if type(a) ~= "number" then a = args.buffer(a, subject .. ": the left side") end
    if type(b) ~= "number" then b = args.buffer(b, subject .. ": the right side") end
    if IS_BITWISE[name] then a, b = math.tointeger(a) or a, math.tointeger(b) or b end
    local common = common_type(a, b)
    if name == "div" and common.kind ~= "f" then common = dtypes.of("f64") end
    if common.name == "f64" then a, b = args.unrounded(a, left), args.unrounded(b, right) end
    if IS_BITWISE[name] and common.kind == "f" then
      args.fail("%s needs integers, but its operands meet as %s", subject, common.name)
    end
    if common.name == "u64" and NEEDS_SIGN[name] then
      refuse_negative(b, subject)
      if name ~= "shl" then refuse_negative(a, subject) end
    end
    local member = name == "pow" and power_for(b, common) or name
    local function define()
      local applied = ("operators::Apply<%s, operators::Of<Number<%s>>::%s>"):format(common.ctype, common.ctype, member)
      return { type = applied, result = common.ctype }
    end
    return elementwise.run(
      { operation = "arithmetic", subject = subject, key = member .. common.name, define = define },
      { operand_of(a, "the left side", common, subject), operand_of(b, "the right side", common, subject) })
  end
end

function core.Buffer.__lt()
  args.fail('< and > give one boolean in Lua; to compare elements, write gpu.map("a < b", {a = ..., b = ...})')
end
core.Buffer.__le = core.Buffer.__lt
