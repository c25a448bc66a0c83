--- Expressions over whole buffers.
local args = require("cush.base.args")
local dtypes = require("cush.base.dtypes")
local elementwise = require("cush.parts.elementwise")
local expression = require("cush.parts.expression")
local marks = require("cush.parts.marks")
local wordlist = require("cush.parts.wordlist")

local map = {}

local MAX_VALUES = 64
local KEYWORDS = [[ alignas alignof and asm auto bool break case catch char class compl const continue default delete do
  double else enum explicit export extern false float for friend goto if inline int long mutable namespace new not
  nullptr operator or private protected public register return short signed sizeof static struct switch template this
  throw true try typedef typename union unsigned using virtual void volatile while xor ]]
local IS_KEYWORD = {}
for keyword in KEYWORDS:gmatch("%S+") do IS_KEYWORD[keyword] = true end

--- A float is a double unless the float buffers are narrower, and a float holds it.
---@param value number|boolean
---@param input? cush.Dtype
---@return cush.Dtype
local function scalar_type(value, input)
  if math.type(value) ~= "float" then return dtypes.default(tonumber(value) or 0) end
  local fits = math.abs(value --[[@as number]]) <= 3.4e38 or value == math.huge or value == -math.huge or value ~= value
  return dtypes.of(fits and input and input.kind == "f" and input.bytes < 8 and "f32" or "f64")
end

--- Beside a word list, a string is one word.
---@param value any
---@param values table
---@return any
local function word_or_same(value, values)
  if type(value) ~= "string" then return value end
  for _, other in pairs(values) do
    if wordlist.is(other) then return wordlist.from_list({ value }) end
  end
  return value
end

--- The operands in the order of their names, and the dtype of the buffers among them: of the floats,
--- if there are any.
---@param values table
---@param operation string
---@param result? string
---@return cush.Operand[]
---@return cush.Dtype?
local function operands_of(values, operation, result)
  local operands, input, has_shape = {}, nil, false
  for name, value in pairs(values) do
    if type(name) ~= "string" or not name:find("^[%a_][%w_]*$") or IS_KEYWORD[name] then
      args.fail("%s: %s cannot name a variable in CUDA; write {x = buffer, k = 2}", operation, args.describe(name))
    end
    operands[#operands + 1] = { name = name, value = word_or_same(value, values) }
  end
  args.integer(#operands, operation .. ": the number of values", 1, MAX_VALUES)
  table.sort(operands, function(a, b) return a.name < b.name end)
  for _, operand in ipairs(operands) do
    local value, subject = operand.value, operation .. ": " .. operand.name
    if wordlist.is(value) then
      wordlist.count(value, subject) -- refuses a freed list
      has_shape = true
    elseif type(value) ~= "number" and type(value) ~= "boolean" then
      operand.value, has_shape = args.buffer(value, subject), true
      local element = dtypes.of(operand.value)
      if not input or element.kind == "f" and input.kind ~= "f" then input = element end
      if (element.kind == "f") == (input.kind == "f") then input = dtypes.promote(input, element) end
    end
  end
  if not has_shape then args.fail("%s: one of the values must be a buffer, to give the result a shape", operation) end
  for _, operand in ipairs(operands) do
    local value = operand.value
    if type(value) == "number" or type(value) == "boolean" then
      operand.scalar = scalar_type(value, input)
      if type(value) == "boolean" then operand.value = value and 1 or 0 end
    elseif result == "double" or input and input.name == "f64" then
      operand.value = args.is_buffer(value) and args.unrounded(value, values[operand.name]) or value
    end
  end
  return operands, input
end

---@param operation string
---@param text string
---@param operands cush.Operand[]
---@param input? cush.Dtype
---@param result? string
---@return cush.Definition
local function define(operation, text, operands, input, result)
  local parameters, examples, index = {}, {}, "i64 i"
  for i, operand in ipairs(operands) do
    local ctype = operand.scalar and operand.scalar.ctype or wordlist.is(operand.value) and "CheckedWord"
      or ("Number<%s>"):format(dtypes.of(operand.value --[[@as cush.Buffer]]).ctype)
    parameters[i], examples[i] = ctype .. " " .. operand.name, ("*(%s *)0"):format(ctype)
    if operand.name == "i" then index = "i64" end
  end
  local value = ("decltype(Expression{}(%s, 0))"):format(table.concat(examples, ", "))
  return {
    type = "Expression", result = expression.result(value, input and input.ctype or "int", result),
    is_guarded = expression.needs_guard(text),
    source = expression.source(table.concat(parameters, ", ") .. ", " .. index, text, operation),
  }
end

--- The operand `x`, if one kernel can both test and list its elements. That may test some twice.
---@param text string
---@param operands cush.Operand[]
---@return integer?
local function listed_operand(text, operands)
  local place, count = nil, 1
  for _, length in ipairs(elementwise.shape(operands) or { -1 }) do count = count * length end
  for i, operand in ipairs(operands) do
    if wordlist.is(operand.value) then return nil end
    if operand.name == "x" and operand.value.count == count then place = i end
  end
  return not expression.needs_guard(text) and not text:find("printf") and place or nil
end

--- For `filter` it returns the kept elements where it can, and says so; and else a flag for each.
---@param operation string
---@param text any
---@param values table
---@param result? string a C++ type; the expression's own by default
---@return cush.Buffer
---@return boolean is_filtered
local function evaluate_as_given(operation, text, values, result)
  local operands, input = operands_of(values, operation, result)
  local key = { result or "" }
  for i, operand in ipairs(operands) do key[i + 1] = operand.name end
  local kept = operation == "filter" and not wordlist.is(values.w) and listed_operand(text, operands) or nil
  return elementwise.run({
    operation = operation, key = table.concat(key, ",") .. ";" .. text,
    define = function() return define(operation, text, operands, input, result) end,
  }, operands, kept), kept ~= nil
end

---@param text string
---@param name any
---@return boolean
local function is_beside_division(text, name)
  local word = "%f[%w_]" .. tostring(name):gsub("[^%w_]", "") .. "%f[^%w_]"
  return (text:find("/[%s(]*" .. word) or text:find(word .. "[%s)]*/")) ~= nil
end

--- Expressions that did not compile until their whole floats became integers.
---@type table<string, true>
local needs_integers = {}

--- A float such as 2^20 stays a float unless the expression can take only an integer, as `x % k`
--- can. Even then, one beside a `/` does, so that the division does not truncate.
---@param operation string
---@param text any
---@param values table
---@param result? string
---@return cush.Buffer
---@return boolean is_filtered
local function evaluate(operation, text, values, result)
  expression.check(text, operation)
  local whole, has_whole = {}, false
  for name, value in pairs(values) do
    local integer = math.type(value) == "float" and math.tointeger(value)
    whole[name] = integer and not is_beside_division(text, name) and integer or value
    has_whole = has_whole or math.type(whole[name]) ~= math.type(value)
  end
  if not has_whole then return evaluate_as_given(operation, text, values, result) end
  if not needs_integers[text] then
    local ok, out, is_filtered = pcall(evaluate_as_given, operation, text, values, result)
    if ok then return out, is_filtered end
    if type(out) ~= "string" or not out:find("must have integral") then error(out, 0) end
    needs_integers[text] = true
  end
  return evaluate_as_given(operation, text, whole, result)
end

--- The values that a user gave, with one more under `name`.
---@param values any
---@param operation string
---@param name? string
---@param value? any
---@return table
local function values_with(values, operation, name, value)
  if not (args.is_plain_table(values) or values == nil and name) then
    args.fail("%s: the values must be a table, such as {x = buffer, k = 2}; got %s", operation, args.describe(values))
  end
  local all = {}
  for key, given in pairs(values or {}) do all[key] = given end
  if name and all[name] ~= nil then args.fail("%s: %s is taken; give the other value another name", operation, name) end
  if name then all[name] = value end
  return all
end

---@param text any
---@param values any
---@param dtype any
---@return cush.Buffer
local function map_values(text, values, dtype)
  local result = dtype ~= nil and dtypes.check(dtype, "map: dtype").ctype or nil
  return (evaluate("map", text, values_with(values, "map"), result))
end

---@param first any a word list, or what serves as a buffer
---@param text any
---@param values any
---@param dtype any
---@return cush.Buffer
local function map_method(first, text, values, dtype)
  if type(values) == "string" and dtype == nil then values, dtype = nil, values end
  if wordlist.is(first) then return map_values(text, values_with(values, "map", "w", first), dtype) end
  return map_values(text, values_with(values, "map", "x", args.buffer(first, "map: the buffer")), dtype)
end

--- Evaluates a CUDA expression for every element, in one kernel. The values are buffers, whose
--- shapes broadcast, word lists and numbers; `i` is the index. A number is an argument, so another
--- does not recompile. As a method, the buffer is `x`, and a word list is `w`.
---
---     gpu.map("k * x + i", {x = {10, 20, 30}, k = 2})  --> i64[3] 20 41 62
---     gpu.array({1.0, 4.0}):map("sqrtf(x)")  --> f32[2] 1.0 2.0
---@param text string an expression, or statements that end in a `return`
---@param values table<string, cush.Buffer|cush.Words|table|number>
---@param dtype? string by default the expression's own, but floats keep the buffers' width
---@return cush.Buffer
---@overload fun(b: cush.Buffer|cush.Words|table, text: string, values?: table, dtype?: string): cush.Buffer
function map.map(text, values, dtype, ...)
  local is_method = type(values) == "string" or args.is_buffer(text) or wordlist.is(text)
  if is_method then return map_method(text, values, dtype, ...) end
  return map_values(text, values, dtype)
end

--- Returns the elements `x` of a buffer, or the words `w` of a list, for which a CUDA expression is
--- true, in their order. `i` is the index. The result is flat.
---
---     gpu.arange(10):filter("x % k == 0", {k = 3})  --> i32[4] 0 3 6 9
---@generic T: cush.Buffer|cush.Words
---@param b T|table|string
---@param text string
---@param values? table<string, cush.Buffer|table|number> more variables, as for gpu.map
---@return T
function map.filter(b, text, values)
  local is_words = wordlist.is(b)
  if not is_words then b = args.buffer(b, "filter: the buffer") end
  local out, is_filtered = evaluate("filter", text, values_with(values, "filter", is_words and "w" or "x", b), "bool")
  if is_filtered then return out end
  local flags <close> = out
  local count = is_words and #b or b.count
  if flags.count ~= count then
    args.fail("filter: the values broadcast to %d elements, but there are %d to filter", flags.count, count)
  end
  local kept <close> = marks.of_flags(flags)
  if not is_words then return kept:elements(b --[[@as cush.Buffer]]) end
  local places <close> = kept:places("i64")
  return wordlist.take(b --[[@as cush.Words]], places)
end

return map
