--- gdb's commands, for the debugger that was last used.
local args = require("cush.base.args")
local core = require("cush.core")
local format = require("cush.base.format")
local locals = require("cush.prompt.locals")
local values = require("cush.debug.values")

local stepping = {}

--- It is not loaded until the library is, and then no debugger has started.
---@return table
local function debugger() return package.loaded["cush.debug.debugger"] or {} end

local MOVES = {
  s = "step", step = "step", n = "next", next = "next", c = "continue", continue = "continue", fin = "finish",
  finish = "finish", back = "back",
}
local C_SPELLINGS = { ["->"] = ".", ["!="] = "~=", ["&&"] = " and ", ["||"] = " or " }

--- Compiles an expression of the kernel's variables, and then of the prompt's.
---@param d cush.Debugger
---@param expression string
---@return fun(variables: table): any
local function compile(d, expression)
  local lua = expression:gsub("[-!&|][>=&|]", C_SPELLINGS):gsub("^%*([%w_.]+)$", "%1[0]")
  local about, seen = debugger().state(d).about, {}
  local function sizes(list) return { x = list[1], y = list[2], z = list[3] } end
  local function look_up(_, name)
    local scope = debugger().state(d).scope
    if seen[name] ~= nil or scope and scope.cells[name] then return seen[name] end
    local value = ({ threadIdx = d.who.thread, blockIdx = d.who.block, blockDim = sizes(about.block),
      gridDim = sizes(about.grid) })[name] or locals.value_of(name)
    if value == nil and seen == d.locals then
      args.fail("no variable is named '%s' here%s", name, args.suggest(name, scope and scope.names or {}))
    end
    return value
  end
  local chunk, problem = load("return " .. lua, "=prompt", "t", setmetatable({}, { __index = look_up }))
  if not chunk then error(problem, 0) end
  return function(variables)
    seen = variables
    return chunk()
  end
end

---@param d cush.Debugger
---@param expression string
local function print_value(d, expression)
  local scope = debugger().state(d).scope
  local cell = scope and scope.cells[expression]
  local value = cell and values.show(cell) or compile(d, expression)(d.locals)
  local float = math.type(value) == "float" and tonumber(value)
  local text = float and format.number(float, select(2, core.encode(float, "f32")) == float and "f32" or "f64")
  print(core.plain(("%s = %s"):format(expression, text or value == nil and "?" or format.value(value))))
end

---@param d cush.Debugger
---@param text string "12", "file.cu:12" or "12 if j == 2"
local function set_break(d, text)
  local line, condition = text:match("^(%S+)%s+if%s+(.*)")
  d:break_at(line or text, condition and compile(d, condition))
end

---@type table<string, fun(d: cush.Debugger, argument: string)>
local WITH_ARGUMENT = {
  b = set_break, ["break"] = set_break, p = print_value, print = print_value,
  clear = function(d, line) d:break_at(line, false) end,
  thread = function(d, thread) d:thread(compile(d, thread)(d.locals)) end,
  lanes = function(d, name) print(d:lanes(name)) end,
  watch = function(d, element)
    local index = {}
    for subscript in element:gmatch("%b[]") do index[#index + 1] = compile(d, subscript:sub(2, -2))(d.locals) end
    d:watch(element:match("^[^[]*"), #index > 1 and index or index[1])
  end,
}

--- The move that an empty line repeats.
---@type string?
local last_move

--- Whether a text that starts with a command's name is Lua all the same, as `b = 2` and `p[0]` are.
---@param text string
---@param name string
---@param argument string
---@return boolean
local function is_lua(text, name, argument)
  if argument:find("^[=,]") then return true end
  return locals.value_of(name) ~= nil and not argument:find("^[%w_]") or load(text) ~= nil and argument:find("=") ~= nil
end

--- Returns what runs a command, or nil if the text is none or there is no debugger.
---@param text string
---@param is_typed boolean it is no line of a paste
---@return function?
function stepping.command_for(text, is_typed)
  local d, name, argument = debugger().latest, text:match("^%s*(%l*)%s*([^\n]-)%s*$")
  if not (d and name) then return nil end
  local move = argument == "" and (MOVES[name] or name == "" and is_typed and last_move) or nil
  -- Once the thread has ended, `n` is the user's variable again.
  if d.is_done and #name == 1 and locals.value_of(name) ~= nil then move = nil end
  last_move = move
  if move then return function() d[move](d) end end
  if argument == "" and name == "q" then return function() debugger().latest = nil end end
  if name == "info" and argument == "locals" then return function() print(d.locals) end end
  if WITH_ARGUMENT[name] and text:find("^%s*%l+%s+%S") and not is_lua(text, name, argument) then
    return function() WITH_ARGUMENT[name](d, argument) end
  end
end

--- Returns the debugger's stop as text, if nothing has shown it yet.
---@return string?
function stepping.unseen_stop()
  local d = debugger().latest
  return d and not debugger().state(d).was_shown and tostring(d) or nil
end

return stepping
