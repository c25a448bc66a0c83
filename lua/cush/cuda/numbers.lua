--- The sentences about a NaN and an overflow.
local scene = require("cush.cuda.scene")

local numbers = {}

local FORMS = {
  add = "%s + %s", sub = "%s - %s", mul = "%s * %s", div = "%s / %s", fma = "%s * %s + %s", mad = "%s * %s + %s",
  shl = "%s << %s", rcp = "1 / %s", cvt = "%s",
}
local FUNCTIONS = { ex2 = "exp2", lg2 = "log2" }
local TYPES = { f16 = "half", bf16 = "bfloat16", e4m3 = "an 8-bit float", e5m2 = "an 8-bit float" }

---@param value number
---@return string
local function shown(value)
  return value ~= value and "NaN" or (math.abs(value) < 2 ^ 32 and value % 1 == 0 and "%.0f" or "%g"):format(value)
end

---@param f cush.Finding
---@return string
local function expression_of(f)
  local texts = {}
  for i, operand in ipairs(f.operands) do texts[i] = shown(operand) end
  if f.text == "mma" then return "a product of matrices" end
  if FORMS[f.text] then return FORMS[f.text]:format(table.unpack(texts)) end
  return ("%s(%s)"):format(FUNCTIONS[f.text] or f.text:gsub("^__nv_", ""), table.concat(texts, ", "))
end

---@param s cush.Scene
function numbers.explain(s)
  local f = s.finding
  local outcome = f.kind == "nan" and "which is NaN"
    or f.cause == "index" and "which does not fit 32 bits"
    or ("which is too large for %s and became %s"):format(TYPES[f.number_type:gsub("x2$", "")], shown(f.result))
  scene.say(s, "%s computed %s, %s", scene.who(s), expression_of(f), outcome)
  if f.via and f.via.line ~= f.line then scene.say(s, "and that value counted on line %d", f.via.line) end
  scene.say_count(s)
  if f.cause == "index" then
    scene.say(s, "hint: widen an operand before the arithmetic, as in (size_t)a * b")
  elseif f.cause == "float" and f.text ~= "cvt" then
    scene.say(s, "hint: compute this in float")
  end
end

return numbers
