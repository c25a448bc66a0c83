--- Users' expressions: the CUDA around them, and how they are checked.
local args = require("cush.base.args")
local builtin = require("cush.cuda.builtin")
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")

local expression = {}

--- The text without its comments, strings and characters.
---@param text string
---@return string
local function code_of(text)
  return (text:gsub("\\.", ""):gsub("'[^'\n]'", ""):gsub('"[^"\n]*"', ""):gsub("/%*.-%*/", ""):gsub("//[^\n]*", ""))
end

---@param text any
---@param operation string
---@return string
function expression.check(text, operation)
  if not args.text(text, operation .. ": the expression"):find("%S") then
    args.fail("%s: the expression is empty", operation)
  end
  return text
end

--- Subscripts, statements, and the ways to make or follow a pointer.
local RISKS = {
  "[[{;]", "%->", "^%s*%*", "[^%w_)%s.]%s*%*", "%*%s*%)", "_cast", "assert", "c_str", "%.%s*begin", "%.%s*end%s*%(",
}

--- Whether an expression could reach memory or run for ever, and so is checked as a kernel is.
---@param text string
---@return boolean
function expression.needs_guard(text)
  local code = code_of(text)
  for _, pattern in ipairs(RISKS) do
    if code:find(pattern) then return true end
  end
  return false
end

local SOURCE = [[

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <cush/math.cuh>
#pragma nv_diag_error implicit_return_from_non_void_function
struct Expression : Scope {
  __device__ auto operator()(%s) const {
    %s
#line 1 "%s"
%s
%s
};
#line 1 "/cush/kernels/generated"
]]

--- Refuses statements with no `return`, and an `=` that can only have been meant as `==`. Released
--- programs may assign in the expression of `pairs`.
---@param text string no function's body
---@param operation string
local function check_plain(text, operation)
  local code = code_of(text):gsub("%b()%s*%b{}", ""):gsub("%b{}", ""):gsub("%b[]", "") .. " "
  if code:find(";") then
    args.fail("%s: the expression has statements, so it needs a return: %s", operation, args.describe(text))
  elseif operation ~= "pairs" and code:find("[%w_%s)]=[^=]") and not code:gsub("[%w_]%b()", ""):find(",") then
    args.fail("%s: the expression assigns with =, but == compares: %s", operation, args.describe(text))
  end
end

--- Returns the C++ type in which an expression's values are stored.
---@param value string their own type
---@param input string the type of the input's elements
---@param chosen? string
---@return string
function expression.result(value, input, chosen)
  return ("%s<%s, %s>"):format(chosen and "Chosen" or "Natural", chosen or input, value)
end

--- Returns source for a function object `Expression`, placed so that the compiler reports mistakes
--- against the user's own text. Text with a `return` of its own is the function's body.
---@param parameters string
---@param text string
---@param operation string
---@return string
function expression.source(parameters, text, operation)
  local is_body = code_of(text):gsub("%b()", ""):gsub("%[[&=]?%]%s*%b{}", ""):find("%f[%w_]return%f[^%w_]")
  if not is_body then
    text = text:gsub(";%s*$", ""):gsub(';%s*//[^\n"]*%s*$', "")
    check_plain(text, operation)
  end
  return SOURCE:format(parameters, is_body and "" or "return (", compile.EXPRESSION_FILE, text,
    is_body and ";}" or ");\n}")
end

--- Returns room for what a kernel writes through its first parameter. A vector adds an axis.
---@param k cush.Kernel
---@param shape integer[]
---@param operation string
---@return cush.Buffer
function expression.output(k, shape, operation)
  local value = k.params[1]
  if value.kind ~= "pointer" or not value.dtype then args.fail("%s: the expression must give a number", operation) end
  local width = value.element_bytes // dtypes.of(value.dtype).bytes
  if width == 1 then return core.empty(shape, value.dtype) end
  return core.empty(table.move({ width }, 1, 1, #shape + 1, { table.unpack(shape) }), value.dtype)
end

--- One of an expression's variables that is a word or a row.
---@class cush.Indexed
---@field name string
---@field items cush.Words|cush.Buffer

--- The record that kernels/cush/expression.cuh keeps names no item beyond this.
local LAST_ITEM = (1 << 27) - 1

---@param launch cush.Launch
---@param variable cush.Indexed
---@param item integer
---@param index integer
---@return cush.Report
local function report_index(launch, variable, item, index)
  local origin, is_word = { x = 0, y = 0, z = 0 }, not args.is_buffer(variable.items)
  local finding = {
    kind = "out-of-bounds", severity = "error", found_by = "guard", action = "read", cause = "range",
    file = compile.EXPRESSION_FILE, line = 1, buffer = variable.name, thread = origin, block = origin,
    array = { space = "global", element_bytes = 1, bytes = 0 }, access_bytes = 1,
    offset_bytes = index, least_offset_bytes = index, greatest_offset_bytes = index,
  }
  local report, it = core.hooks.report({ finding }, launch), variable.items[item]
  local which = is_word and ("word %d, %s, has a size of %d"):format(item, args.describe(it), #it)
    or ("row %d has a size of %d"):format(item, #it)
  finding.thread, finding.block, finding.array = nil, nil, nil
  finding.message = ("the expression read %s[%d], but %s\nhint: compare the index with %s.size() first"):format(
    variable.name, index, item < LAST_ITEM and which or "that is outside it", variable.name)
  return report
end

--- Runs a kernel with a thread for each of `count` items. Its last parameter is the record of an
--- index outside a word or a row, which is raised as a report.
---@param k cush.Kernel
---@param count integer
---@param variables cush.Indexed[]
---@param ... any the other arguments
function expression.run_indexed(k, count, variables, ...)
  local record <close> = core.empty({ 1 }, "u64")
  core.fill(record, 255)
  local arguments, launch = table.pack(...), builtin.cover(k, count)
  arguments[arguments.n + 1] = record
  launch(table.unpack(arguments, 1, arguments.n + 1))
  local index, rest = ("<i4I4"):unpack(core.read(record))
  if rest ~= 0xFFFFFFFF then error(report_index(launch, variables[(rest & 15) + 1], rest >> 4, index)) end
end

return expression
