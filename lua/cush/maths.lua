--- Functions of each element.
local args = require("cush.base.args")
local dtypes = require("cush.base.dtypes")
local map = require("cush.map")

local maths = {}

--- Floats keep their dtype, and integers become f64, as they do under `/`.
---@param name string as CUDA has it
---@param b any
---@return cush.Buffer
local function real(name, b)
  if type(b) == "number" then args.fail("%s: takes a buffer; Lua's `math` has the functions of numbers", name) end
  b = args.buffer(b, name .. ": the buffer")
  local is_float = dtypes.of(b).kind == "f"
  return map.map(name .. (is_float and "(x)" or "((double)x)"), { x = b }, is_float and b.dtype or "f64")
end

--- Every dtype is kept.
---@param name string
---@param b any
---@param by_kind table<string, string> the expression for each kind of dtype that it changes
---@return cush.Buffer
local function exact(name, b, by_kind)
  b = args.buffer(b, name .. ": the buffer")
  return map.map(by_kind[dtypes.of(b).kind] or "x", { x = b }, b.dtype)
end

--- Returns the square root of each element. Integers give f64.
---
---     gpu.sqrt{4.0, 9.0}  --> f32[2] 2.0 3.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.sqrt(b) return real("sqrt", b) end

--- Returns the exponential of each element. Integers give f64.
---
---     gpu.exp{0.0}  --> f32[1] 1.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.exp(b) return real("exp", b) end

--- Returns the natural logarithm of each element. Integers give f64.
---
---     gpu.log{1.0}  --> f32[1] 0.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.log(b) return real("log", b) end

--- Returns the logarithm to base 2 of each element. Integers give f64.
---
---     gpu.log2{8.0}  --> f32[1] 3.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.log2(b) return real("log2", b) end

--- Returns the logarithm to base 10 of each element. Integers give f64.
---
---     gpu.log10{1.0}  --> f32[1] 0.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.log10(b) return real("log10", b) end

--- Returns the sine of each element. Integers give f64.
---
---     gpu.sin{0.0}  --> f32[1] 0.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.sin(b) return real("sin", b) end

--- Returns the cosine of each element. Integers give f64.
---
---     gpu.cos{0.0}  --> f32[1] 1.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.cos(b) return real("cos", b) end

--- Returns the tangent of each element. Integers give f64.
---
---     gpu.tan{0.0}  --> f32[1] 0.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.tan(b) return real("tan", b) end

--- Returns the hyperbolic tangent of each element. Integers give f64.
---
---     gpu.tanh{0.0}  --> f32[1] 0.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.tanh(b) return real("tanh", b) end

--- Returns the magnitude of each element.
---
---     gpu.abs{-2, 3}  --> i32[2] 2 3
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.abs(b) return exact("abs", b, { f = "fabs(x)", i = "x < 0 ? 0ull - x : x" }) end

--- Rounds each element down.
---
---     gpu.floor{-1.5, 1.5}  --> f32[2] -2.0 1.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.floor(b) return exact("floor", b, { f = "floor(x)" }) end

--- Rounds each element up.
---
---     gpu.ceil{-1.5, 1.5}  --> f32[2] -1.0 2.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.ceil(b) return exact("ceil", b, { f = "ceil(x)" }) end

--- Rounds each element to the nearest whole number, and a half to the even one.
---
---     gpu.round{1.5, 2.5}  --> f32[2] 2.0 2.0
---@param b cush.Buffer|table
---@return cush.Buffer
function maths.round(b) return exact("round", b, { f = "rint(x)" }) end

return maths
