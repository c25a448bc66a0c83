--- The entries that are not Lua, and those that as Lua would not do what was meant.
local cuda = require("cush.prompt.cuda")
local docs = require("cush.prompt.docs")
local locals = require("cush.prompt.locals")
local sources = require("cush.prompt.sources")
local stepping = require("cush.prompt.stepping")
local tokens = require("cush.base.tokens")

local commands = {}

--- Runs `?topic` or `topic?`. The user's own variable comes before a function of the library.
---@param topic string
local function ask(topic)
  local list = tokens.split(topic)
  local value = require("cush.prompt.members").resolve(list, #list)
  local is_of_lua = type(value) == "function" and debug.getinfo(value, "S").what == "C"
  if value == nil or type(value) == "string" or is_of_lua then value = topic:match("^[\"'](.*)[\"']$") or topic end
  require("cush.help")(value)
end

---@param line string
local function run_in_shell(line)
  io.stdout:flush()
  local ok, how, code = os.execute(line)
  if not ok then print(("(it ended with %s %d)"):format(how == "exit" and "status" or "signal", code)) end
end

--- The shell's own function with this name, unless the user has put another in its place.
---@param name string
---@return function?
local function tool_named(name)
  local value = locals.value_of(name)
  return type(value) == "function" and docs.unwrap(value) ~= value and value or nil
end

---@param text string
---@return function?
local function command_for(text)
  local topic = text:match("^%s*%?+%s*([^\n]-)%s*$") or text:match("^%s*([%a_][%w_.:]*)%?+%s*$")
  if topic then return function() ask(topic) end end
  local line = text:match("^%s*!([^\n]*)$")
  if line then return function() run_in_shell(line) end end
  local edited = text:match("^%s*edit%s*%(%s*([%a_][%w_]*)%s*%)[%s;]*$")
  local edit = edited and tool_named("edit")
  if edit then
    return function() return sources.replace(locals.value_of(edited), edit(locals.value_of(edited))) end
  end
  local name = text:match("^%s*(%l+)%s*$") or text:match("^%s*(%l+)%(%)%s*$")
  if (name == "exit" or name == "quit") and locals.value_of(name) == nil then
    return function() print("Ctrl-D or os.exit() leaves") end
  end
  return (name == "help" or name == "who") and tool_named(name) or nil
end

--- Returns the entry for a text, unless that is plain Lua.
---@param text string
---@param is_typed boolean it is no line of a paste
---@return cush.Entry?
function commands.parse(text, is_typed)
  local command = stepping.command_for(text, is_typed) or command_for(text)
  return command and { chunk = command, is_command = true } or cuda.parse(text)
end

return commands
