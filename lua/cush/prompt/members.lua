--- Looks inside values without running any code of the user's: no function, and no metamethod.
local core = require("cush.core")
local debugger = require("cush.debug.debugger")
local docs = require("cush.prompt.docs")
local gpu = require("cush")
local kernel = require("cush.cuda.kernel")
local locals = require("cush.prompt.locals")
local tokens = require("cush.base.tokens")
local wordlist = require("cush.parts.wordlist")

local members = {}

local MAX_ANCESTORS = 32
local BUFFER_FIELDS = { "shape", "dtype", "count", "nbytes", "address" }

local _ = gpu.version -- the table fills itself on first use

--- A field of the value's metatable.
---@param value any
---@param field string
---@return any
function members.meta(value, field) return rawget(debug.getmetatable(value) or {}, field) end

--- The library's classes that have methods.
members.CLASSES = { "cush.Buffer", "cush.Words", "cush.Kernel", "cush.Launch", "cush.Debugger" }

---@param class string
---@return any meta nil for any other class
---@return any methods
local function class_named(class)
  if class == "cush.Buffer" then return core.Buffer, core.Buffer.methods end
  if class == "cush.Words" then return wordlist.meta, wordlist.meta.methods end
  if class == "cush.Kernel" then return kernel.Kernel, kernel.Kernel end
  if class == "cush.Launch" then return core.Launch, kernel.Launch end
  if class == "cush.Debugger" then return debugger.Debugger, debugger.methods end
end

--- Returns which of those classes the value is of, if any.
---@param value any
---@return string?
function members.class_of(value)
  for _, class in ipairs(members.CLASSES) do
    if rawequal(debug.getmetatable(value), (class_named(class))) then return class end
  end
end

--- Returns a stand-in for an object of one of those classes, which has its methods and its noun.
---@param class string
---@return table?
function members.specimen(class)
  local meta, methods = class_named(class)
  return meta and setmetatable({}, { __index = methods, __call = meta.__call, noun = meta.noun })
end

--- The tables in which a key of the value is sought, in order.
---@param value any
---@return table[]
local function holders(value)
  local meta = debug.getmetatable(value)
  if rawequal(meta, core.Launch) then return { kernel.Launch, core.describe_launch(value) } end
  local list = {}
  if rawequal(meta, core.Buffer) then
    list[1] = {}
    for _, field in ipairs(BUFFER_FIELDS) do list[1][field] = select(2, pcall(meta.__index, value, field)) end
  end
  for _ = 1, MAX_ANCESTORS do
    list[#list + 1] = type(value) == "table" and value or nil
    local index = members.meta(value, "__index")
    if type(index) == "function" then index = members.meta(value, "methods") end
    if type(index) ~= "table" then break end
    value = index
  end
  return list
end

--- Returns value[key], as far as tables hold it.
---@param value any
---@param key any
---@return any
function members.get(value, key)
  for _, holder in ipairs(holders(value)) do
    if rawget(holder, key) ~= nil then return rawget(holder, key) end
  end
end

--- Returns the value's fields and methods by name, metamethods aside.
---@param value any
---@return table<string, any>
function members.all(value)
  local found = {}
  for _, holder in ipairs(holders(value)) do
    for key, member in next, holder do
      local is_meta = type(key) == "string" and (key:find("^__") or key == "noun" and not rawequal(holder, value))
      if tokens.is_name(key) and not is_meta and found[key] == nil then found[key] = member end
    end
  end
  return found
end

--- The key that a literal, or a variable, stands for.
---@param token cush.Token
---@return any
local function key_of(token)
  if token.kind == "name" then return locals.value_of(token.text) end
  return tonumber(token.text) or token.kind == "string" and token.text:sub(2, -2) or nil
end

---@alias cush.Guess fun(callee: any): any gives a value like the one that a call would

--- What a value does when it is called.
---@param callee any
---@return cush.Block?
function members.docs_of(callee)
  local f = type(callee) == "function" and callee or members.meta(callee, "__call")
  return type(f) == "function" and docs.of(docs.unwrap(f)) or nil
end

--- Stands in for the result of a call, so that `b:sort():` and `k{1, 32}:` have methods.
---@type cush.Guess
function members.guess(callee)
  local block = members.docs_of(callee)
  for class in (block and block.returns[1] and block.returns[1].type or ""):gmatch("[^|]+") do
    local specimen = class == "string" and "" or members.specimen(class)
    if specimen then return specimen end
  end
end

--- The value of the expression, such as `t.list[1].name`, that ends at the token `at`.
---@param list cush.Token[]
---@param at integer
---@param guess? cush.Guess
---@return any
function members.resolve(list, at, guess)
  local token = list[at]
  if not token then return nil end
  if token.kind == "name" then
    if not (at > 1 and list[at - 1].text:find("^[.:]$")) then return locals.value_of(token.text) end
    return members.get(members.resolve(list, at - 2, guess), token.text)
  end
  local opener = (token.kind == "string" or token.text:find("^[])}]$")) and tokens.partner(list, at)
  if not opener then return nil end
  local before = list[opener - 1]
  if not (before and (before.kind == "name" or before.kind == "string" or before.text:find("^[])}]$"))) then
    if token.text == ")" then return members.resolve(list, at - 1, guess) end
    return token.kind == "string" and "" or nil
  end
  local subject = members.resolve(list, opener - 1, guess)
  if token.text ~= "]" then return guess and guess(subject) end
  if members.meta(subject, "noun") == core.Buffer.noun then return guess and subject end -- a row is a buffer too
  if at == opener + 2 then return members.get(subject, key_of(list[at - 1])) end
end

return members
