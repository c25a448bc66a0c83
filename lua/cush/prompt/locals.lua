--- Makes the prompt's top-level locals last, as if all of its entries were one block.
---
--- After each such declaration, an entry hands over a closure whose one upvalue is the variable.
--- Later entries are compiled inside declarations of the same names, and joined to those upvalues.
local core = require("cush.core")
local tokens = require("cush.base.tokens")

local locals = {}

---@type table<string, {get: function, is_const: boolean}>
local kept = {}
--- The values of <close> variables, in order.
local closing = {}

---@param name string
---@param attribute string
---@param get function
local function keep(name, attribute, get)
  local value = get()
  if attribute == "close" and value then
    if not rawget(debug.getmetatable(value) or {}, "__close") then
      core.raise(("variable '%s' got a non-closable value"):format(name))
    end
    closing[#closing + 1] = value
  end
  -- The compiler may have folded a constant into `get`, and left it no upvalue.
  kept[name] = { get = attribute == "" and get or function() return value end, is_const = attribute ~= "" }
end

local UNARY, BINARY = { ["-"] = true, ["not"] = true, ["#"] = true, ["~"] = true }, {}
for operator in (", + - * / // % ^ .. == ~= < <= > >= & | ~ << >> and or . :"):gmatch("%S+") do
  BINARY[operator] = true
end

--- The last token of the list of expressions that starts at `at`, in valid Lua.
---@param list cush.Token[]
---@param at integer
---@return integer
local function end_of_expressions(list, at)
  while true do
    while UNARY[list[at].text] do at = at + 1 end
    local takes_suffix = list[at].kind == "name" or list[at].text == "("
    at = assert(tokens.partner(list, at))
    while takes_suffix and list[at + 1] and (list[at + 1].kind == "string" or list[at + 1].text:find("^[[({]")) do
      at = assert(tokens.partner(list, at + 1))
    end
    if not (list[at + 1] and BINARY[list[at + 1].text]) then return at end
    at = at + 2
  end
end

--- Reads the statement whose `local` is at `at`, and turns its <close> into <const>.
---@param list cush.Token[]
---@param at integer
---@param edited table<integer, string> new texts for tokens
local function edit_declaration(list, at, edited)
  local calls = {}
  local function hand_over(name, attribute)
    calls[#calls + 1] = ("__cush_keep(%q, %q, function() return %s end);"):format(name, attribute, name)
  end
  local function follows(text) return list[at + 1] and list[at + 1].text == text end
  if follows("function") then
    hand_over(list[at + 2].text, "")
    at = assert(tokens.partner(list, at + 1))
  else
    at = at - 1
    repeat
      at = at + 2
      hand_over(list[at].text, follows("<") and list[at + 2].text or "")
      if follows("<") then edited[at + 2], at = "const", at + 3 end
    until not follows(",")
    if follows("=") then at = end_of_expressions(list, at + 2) end
  end
  edited[at] = list[at].text .. ";" .. table.concat(calls)
end

--- The entry with each top-level local handed over, and declarations of the kept ones that it names.
---@param text string
---@return string body
---@return string declarations
local function rewrite(text)
  local list, edited, named = tokens.split(text), {}, { _ENV = kept._ENV }
  local pieces, from, declarations = {}, 1, {}
  for at, token in ipairs(list) do
    if token.text == "local" and token.depth == 0 then edit_declaration(list, at, edited) end
    named[token.text] = kept[token.text]
    if edited[at] then pieces[#pieces + 1], from = text:sub(from, token.from - 1) .. edited[at], token.to + 1 end
  end
  for name, variable in pairs(named) do
    declarations[#declarations + 1] = ("local %s%s = ...;"):format(name, variable.is_const and " <const>" or "")
  end
  return table.concat(pieces) .. text:sub(from), table.concat(declarations)
end

--- A variable to be closed keeps `return f()` from being a tail call, which would lose f's name.
local FRAME = "local __cush_keep = ...; %s return function(...) local __cush_frame <close> = nil; %s\nend"

--- Loads an entry that is known to be valid Lua on its own.
---@param text string
---@param chunk_name string
---@return function? chunk
---@return string? problem such as an assignment to a constant
function locals.load(text, chunk_name)
  local body, declarations = rewrite(text)
  local make, problem = load(FRAME:format(declarations, body), chunk_name, "t")
  if not make then return nil, problem end
  local chunk = make(keep)
  for i = 1, debug.getinfo(chunk, "u").nups do
    local variable = kept[debug.getupvalue(chunk, i)]
    if variable then debug.upvaluejoin(chunk, i, variable.get, 1) end
  end
  return chunk
end

--- Returns the value of a local, or else of the global; no metamethod runs.
---@param name string
---@return any
function locals.value_of(name)
  if kept[name] then return kept[name].get() end
  return rawget(_G, name)
end

--- Returns the names of the kept locals and of the globals.
---@return string[]
function locals.names()
  local names = {}
  for name in pairs(kept) do names[#names + 1] = name end
  for name in next, _G do names[#names + 1] = tokens.is_name(name) and not kept[name] and name or nil end
  return names
end

--- Sets a global, which no local hides from then on.
---@param name string
---@param value any
function locals.set_global(name, value)
  kept[name] = nil
  rawset(_G, name, value)
end

--- Gives a local, or else the global, another value. A constant keeps its own.
---@param name string
---@param value any
function locals.set(name, value)
  if not kept[name] then
    rawset(_G, name, value)
  elseif not kept[name].is_const then
    debug.setupvalue(kept[name].get, 1, value)
  end
end

--- Ends the block: closes its <close> variables, the last first.
function locals.close()
  if #closing == 0 then return end
  local _ <close> = table.remove(closing, 1)
  locals.close()
end

return locals
