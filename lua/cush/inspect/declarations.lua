--- Reads the types and shapes of __shared__, __constant__ and __device__ variables off the source,
--- since PTX keeps only their bytes. What it cannot make out, it leaves unsaid.
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")

local declarations = {}

--- The source and the user's headers, without comments.
---@param unit cush.Unit
---@return string
local function users_text(unit)
  local texts = { unit.source }
  for _, file in ipairs(compile.users_files(unit)) do texts[#texts + 1] = core.read_regular_file(file) end
  return (table.concat(texts, "\n"):gsub("//[^\n]*", ""):gsub("/%*.-%*/", " "))
end

--- The text that each macro, constant and alias stands for.
---@param text string
---@param flags string[]
---@return table<string, string>
local function meanings_in(text, flags)
  local meanings = {}
  local function note(name, meaning) meanings[name] = meanings[name] or meaning end
  for _, flag in ipairs(flags) do flag:gsub("^%-D([%w_]+)=(.*)", note) end
  text:gsub("#%s*define%s+([%w_]+)[ \t]+([^\n]+)", note)
  for _, keyword in ipairs({ "const", "enum", "using" }) do
    for statement in text:gmatch("%f[%w]" .. keyword .. "[^;]*") do
      statement:gsub("%f[%w_]([%a_][%w_]*)%s*=([^,;}]+)", note)
    end
  end
  for meaning, name in text:gmatch("typedef%s+([%w_ ]-)%s+([%w_]+)%s*;") do note(name, meaning) end
  return meanings
end

--- Gives the parameters of a kernel's template the meanings that they have in this instance.
---@param before string the source up to the kernel's name
---@param instance string such as "sum<float, 256>"
---@param meanings table<string, string>
local function add_template_arguments(before, instance, meanings)
  local parameters = before:match(".*%f[%w]template%s*(%b<>)[^;{}]*$")
  local next_argument = (instance:match("<(.*)>") or ""):gsub("%b<>", ""):gmatch("[^,]+")
  for parameter in (parameters or "<>"):sub(2, -2):gsub("%b<>", ""):gmatch("[^,]+") do
    local name = parameter:gsub("=.*", ""):match("([%w_]+)%s*$")
    meanings[name or ""] = next_argument() or parameter:match("=(.*)")
  end
end

local MAX_EXPANSIONS, MAX_EXPRESSION = 8, 1000

--- The value of an axis's length, if it is plain arithmetic.
---@param expression string
---@param meanings table<string, string>
---@return integer?
local function evaluate(expression, meanings)
  for _ = 1, MAX_EXPANSIONS do
    expression = expression:gsub("%f[%w_](%d+)[uUlL]+", "%1")
      :gsub("%f[%w_][%a_][%w_]*", function(name) return meanings[name] and "(" .. meanings[name] .. ")" end)
    if #expression > MAX_EXPRESSION then return nil end
  end
  local chunk = not expression:find("[^%d%s()+*/%%<>-]") and load("return " .. expression:gsub("/", "//"), "", "t", {})
  local ok, value = pcall(chunk or error)
  return ok and math.type(value) == "integer" and value > 0 and value or nil
end

local QUALIFIERS = { const = "", constexpr = "", extern = "", static = "", volatile = "", inline = "" }

--- The dtype of a type's name, and the bytes of one of that type, which may be a vector.
---@param name string
---@param meanings table<string, string>
---@return string? dtype
---@return integer? bytes
local function type_of(name, meanings)
  name = name:gsub("__%l+__", ""):gsub("[%w_]+", QUALIFIERS):gsub("[%w_]+", meanings)
  name = name:gsub("%s+", " "):match("^ ?(.-) ?$")
  for _, guess in ipairs({ { name, 1 }, { name:match("^(.*%a)([1-4])$") } }) do
    local dtype = guess[1] and dtypes.of(guess[1]) --[[@as cush.Dtype?]]
    if dtype then return dtype.name, dtype.bytes * (math.tointeger(tonumber(guess[2])) or 1) end
  end
end

--- Appends a hint for each variable of a statement such as `float a[N][4], b`.
---@param statement string
---@param meanings table<string, string>
---@param hints cush.ArrayHint[]
local function read_statement(statement, meanings, hints)
  local axes = {}
  statement = statement:gsub("%b[]", function(axis)
    axes[#axes + 1] = axis:sub(2, -2)
    return "@" .. #axes
  end):gsub("__align__%s*%b()", ""):gsub("alignas%s*%b()", ""):gsub("%b<>", " T "):gsub("=[^,]*", "")
  if statement:find("(", 1, true) then return end
  local dtype, bytes
  for at, declarator in statement:gmatch("()([^,]+)") do
    local before, name, rest = declarator:match("^(.-)%f[%w_]([%a_][%w_]*)([%s@%d]*)$")
    if not name then return end
    if at == 1 then dtype, bytes = type_of(before, meanings) end
    local hint = { variable = name, dtype = dtype, element_bytes = bytes, count = 1 }
    if before:find("*", 1, true) then hint.dtype, hint.element_bytes = "u64", 8 end
    for position, axis in rest:gmatch("()@(%d+)") do
      local length = evaluate(axes[tonumber(axis)] or "", meanings)
      hint.row_length = rest:find("@") < position and length or nil
      hint.count = hint.count and length and hint.count * length
    end
    hint.is_scalar = not rest:find("@")
    hints[#hints + 1] = hint
  end
end

--- PTX has no source to read, and its own variables are all the user's.
---@param unit cush.Unit
---@return cush.ArrayHint[]
local function hints_of_ptx(unit)
  local hints, ids, declared = {}, core.globals(unit.program)
  for name in pairs(ids) do
    local dtype = declared[name] ~= "u8" and declared[name] or nil -- any array may be declared as bytes
    local bytes = dtype and dtypes.of(dtype).bytes
    hints[#hints + 1] = { variable = name:match("[^:]*$"), dtype = dtype, element_bytes = bytes }
  end
  table.sort(hints, function(a, b) return a.variable < b.variable end)
  return hints
end

---@type table<cush.Kernel, cush.ArrayHint[]>
local known = setmetatable({}, { __mode = "k" })

--- Returns a hint for each variable. Of two with one name, the kernel's own comes first.
---@param k cush.Kernel
---@return cush.ArrayHint[]
function declarations.of(k)
  if known[k] then return known[k] end
  if k.unit.is_ptx then return hints_of_ptx(k.unit) end
  local text, hints = users_text(k.unit), {}
  local meanings = meanings_in(text, k.unit.flags)
  local start = text:find("%f[%w_]" .. (k.name:match("([%w_]+)%s*<") or k.name:match("[%w_]*$")) .. "%s*%(") or 1
  add_template_arguments(text:sub(1, start - 1), k.name, meanings)
  text = (text:sub(start) .. ";" .. text:sub(1, start - 1)):gsub("#[^\n]*", ""):gsub("=%s*%b{}", "")
  for statement in text:gmatch("[^;{}]+") do
    for _, space in ipairs({ "__shared__", "__constant__", "__device__", "__managed__" }) do
      if statement:find(space, 1, true) then
        read_statement(statement, meanings, hints)
        break
      end
    end
  end
  -- A size that was misread matches no array, so each name is also given with nothing else.
  for i = 1, #hints do hints[#hints + 1] = { variable = hints[i].variable } end
  known[k] = hints
  return hints
end

return declarations
