--- Gives the spelling that works for what was typed from habit, in Python or C, or by a slip.
local args = require("cush.base.args")
local dtypes = require("cush.base.dtypes")
local locals = require("cush.prompt.locals")
local tokens = require("cush.base.tokens")

local habits = {}

--- This loads the library, which an entry of plain Lua does without.
---@return table
local function members() return (require("cush.prompt.members")) end

local LOOP = "a loop is `for i = 0, n - 1 do ... end`"

--- Patterns for an entry that does not parse, with its strings emptied, and their hints.
local SYNTAX = {
  { "^%s*import%s", 'the library is already there, as `gpu`; gpu.import("file.cu") takes kernels, and require Lua' },
  { "^%s*from%s+[%w_.]+%s+import", 'the library is already there, as `gpu`; require("name") loads Lua' },
  { "^%s*def%s", "a function is `function name(a, b) ... end`" },
  { "%f[%w_]lambda%f[^%w_]", "a function is `function(x) return ... end`" },
  { "%f[%w_]in%s+range%s*%(", LOOP }, { "%f[%w_]for%s*%(", LOOP },
  { "%f[%w_]elif%f[^%w_]", "write `elseif`" },
  { "!=", "write ~= for !=" }, { "%*%*", "write ^ for **, as in x ^ 2" },
  { "&&", "write `and` for &&" }, { "||", "write `or` for ||" }, { "!%s*[%a_(]", "write `not` for !" },
  { "([%a_][%w_.]*)%s*([-+*/])=", "write %1 = %1 %2 ..." }, { "([%a_][%w_.]*)%+%+", "write %1 = %1 + 1" },
  { "([%a_][%w_.]*)%[%s*:%s*,%s*([%w_-]+)%s*%]", "write %1:column(%2)" },
  { "([%a_][%w_.]*)%[%s*([%w_-]+)%s*:%s*([%w_-]+)%s*%]", "write %1:slice(%2, %3)" },
  { "([%a_][%w_.]*)%[%s*([%w_-]+)%s*:%s*%]", "write %1:slice(%2)" },
  { "([%a_][%w_.]*)%[%s*:%s*([%w_-]+)%s*%]", "write %1:slice(0, %2)" },
  { "([%a_][%w_.]*)%[[^]]*:[^](]*%]", "a range of a buffer is %1:slice(first, stop)" },
  { "([%a_][%w_.]*)%[%s*([%w_-]+)%s*,%s*([%w_-]+)%s*%]", "write %1[%2][%3]" },
  { "^%s*%[([^][]*)%]", "a list is {%1}, and gpu.array{%1} makes a buffer of it" },
  { "[=(,]%s*%[([^][]*)%]", "a list is {%1}, and gpu.array{%1} makes a buffer of it" },
  { "%f[%w_]if%s[^\n]*[:{]%s*$", "write `if x > 0 then ... end`" },
  { "^%s*%l+[%s*]+([%a_][%w_]*)%s*=", "a variable has no type: write %1 = ..." },
  { "^%s*#%s", "a comment starts with --" }, { "^%s*//", "a comment starts with --" },
  { "%d%.?f%f[^%w_]", "a number takes no suffix" },
}

--- For a name that has no value.
local NAMES = {
  len = "the length of x is #x", range = "gpu.arange(n) is a buffer of 0 to n - 1, and " .. LOOP,
  str = "write tostring(x)", int = "write math.floor(x), or b:astype(\"i32\")", float = "write tonumber(x)",
  list = "b:totable() gives a buffer's elements", enumerate = "write `for i, x in pairs(b) do ... end`",
  printf = "write print(string.format(...))", sizeof = "b.nbytes is a buffer's size", dir = "help(x) lists what x has",
  np = "the library is `gpu`", numpy = "the library is `gpu`", cp = "the library is `gpu`",
  torch = "the library is `gpu`", plt = "gpu.plot(b) draws a buffer", cudaMalloc = "gpu.empty(n, dtype) makes a buffer",
}
local CONSTANTS = { True = "true", False = "false", None = "nil", NULL = "nil", nullptr = "nil" }
local FIELDS = { size = "%s.count", length = "#%s", ndim = "#%s.shape", T = "%s:transpose()" }

---@param text string
---@return string?
local function syntax_hint(text)
  local code = text:gsub("%[(=*)%[.-%]%1%]", '""'):gsub('"[^"\n]*"', '""'):gsub("'[^'\n]*'", '""')
  for _, habit in ipairs(SYNTAX) do
    local captures = { code:match(habit[1]) }
    if captures[1] then return (habit[2]:gsub("%%(%d)", function(n) return captures[tonumber(n)] end)) end
  end
end

--- The nearest name, or what else to write, for a function that is nil.
---@param list cush.Token[]
---@param at integer
---@return string
local function suggestion_for(list, at)
  local name, mark, names, otherwise = list[at].text, at > 1 and list[at - 1].text, {}, ""
  if mark == "." or mark == ":" then
    local owner = members().resolve(list, at - 2, members().guess)
    if members().class_of(owner) == "cush.Kernel" and members().all(members().specimen("cush.Launch"))[name] then
      return ("\n  hint: give the launch's shape first, as in %s{threads = n}:%s(...)"):format(list[at - 2].text, name)
    end
    for known, member in pairs(members().all(owner)) do
      names[#names + 1] = (mark == "." or type(member) == "function") and known or nil
    end
    local noun = mark == ":" and members().meta(owner, "noun")
    if type(noun) == "string" then otherwise = "\n  hint: help(x) lists the methods of " .. noun end
  elseif require("cush")[name] and math[name] then
    return ("\n  hint: write gpu.%s for a buffer, or math.%s for a number"):format(name, name)
  elseif require("cush")[name] or math[name] then
    return (" (did you mean '%s.%s'?)"):format(math[name] and "math" or "gpu", name)
  else
    names = locals.names()
  end
  table.sort(names)
  local suggestion = args.suggest(name, names)
  return suggestion:find("'" .. name .. "'") and "" or suggestion == "" and otherwise or suggestion
end

--- A method that was called with a dot lacks its object.
---@param list cush.Token[]
---@return string?
local function colon_hint(list)
  for at = 2, #list - 2 do
    local owner = list[at].text == "." and list[at + 2].text:find("^[({]") and members().resolve(list, at - 1)
    local name, class = list[at + 1].text, owner and members().class_of(owner)
    if class and members().all(members().specimen(class))[name] then
      return ("a method takes a colon: %s:%s(...)"):format(list[at - 1].text, name)
    end
  end
end

--- Adds to an error what the entry may have meant.
---@param message string
---@param text string the entry
---@return string
function habits.explain(message, text)
  local list = tokens.split(text)
  local head, verb, kind, name, rest = message:match("^([^\n]*attempt to (%l+) a nil value %((%l+) '([%w_]+)'%))(.*)")
  local hint = kind == "global" and NAMES[name] or nil
  if not head and not message:find("hint: ") then
    hint = message:find("^[^\n]* near ") and syntax_hint(text) or not message:find("colon") and colon_hint(list) or nil
  end
  if hint then return message .. "\n  hint: " .. hint end
  for at, token in ipairs(verb == "call" and list or {}) do
    if token.text == name then return head .. suggestion_for(list, at) .. rest end
  end
  return message
end

--- Warns of what an entry would silently take as nil.
---@param text string
---@return string?
function habits.doubts(text)
  local list, warnings = tokens.split(text), {}
  local function warn(format, ...) warnings[#warnings + 1] = "warning: " .. format:format(...) end
  local function is_buffer(at) return args.is_buffer(members().resolve(list, at)) end
  for at, token in ipairs(list) do
    local word, before, after = token.text, at > 1 and list[at - 1].text or "", list[at + 1] and list[at + 1].text or ""
    -- A name that the entry itself declares, as a parameter say, appears in it again.
    local is_lone = token.kind == "name" and not before:find("^[.:]$") and after ~= "=" and not text:find("function")
      and not text:find(word .. "%s*[=,][^()]*=") and not text:find(word .. "%s*=") and locals.value_of(word) == nil
    if before == "." and FIELDS[word] and is_buffer(at - 2) then
      warn("a buffer has no %s, so that is nil; write %s", word, FIELDS[word]:format(list[at - 2].text))
    elseif before == "." and word == "shape" and text:find("^%[%s*0%s*%]", token.to + 1) then
      warn("shape[0] is nil: a Lua list counts from 1, so write shape[1], or #%s", list[at - 2].text)
    elseif before == "." and word == "shape" and text:find("^%[%s*%-", token.to + 1) then
      warn("a Lua list has no negative index, so that is nil; the last is shape[#%s.shape]", list[at - 2].text)
    elseif is_lone and CONSTANTS[word] then
      warn("%s is an unset variable, so nil; write %s", word, CONSTANTS[word])
    elseif is_lone and dtypes.of(word) and before:find("^[,(=]$") and after:find("^[,)}]$") then
      warn('%s is an unset variable, so nil; a dtype is a string: "%s"', word, word)
    end
  end
  return warnings[1] and table.concat(warnings, "\n")
end

return habits
