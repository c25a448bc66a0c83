--- The interactive prompt: reads chunks, runs them and prints their results.

local core = require("cush.core")
local errors = require("cush.errors")
local format = require("cush.format")
local terminal = require("cush.terminal")

local prompt = {}

local HISTORY_ENTRIES = 2000

--- The history file has a line for each entry. Each is appended whole, so shells can share it.
---@return fun(entry: string) remember
local function open_history()
  local path, last = terminal.history_path(), nil
  local file <close> = path and io.open(path, "rb")
  local lines = {}
  for line in (file and file:read("a") or ""):gmatch("([^\n]+)\n") do lines[#lines + 1] = line end
  for i = math.max(#lines - HISTORY_ENTRIES + 1, 1), #lines do
    last = lines[i]:gsub("\\(.)", { n = "\n", ["\\"] = "\\" })
    terminal.remember(last)
  end
  return function(entry)
    if entry == last or not entry:find("%S") then return end
    last = entry
    terminal.remember(entry)
    local out <close> = path and io.open(path, "ab")
    if out then out:write(entry:gsub("[\\\n]", { ["\n"] = "\\n", ["\\"] = "\\\\" }) .. "\n") end
  end
end

--- Loads the text as an expression if it is one, and otherwise as statements.
---@param text string
---@return function? chunk
---@return string? problem
---@return boolean? is_unfinished
local function parse(text)
  local expression, as_expression = load("return " .. text, "=prompt")
  if expression then return expression end
  local chunk, problem = load(text, "=prompt")
  if chunk then return chunk end
  local problems = ("%s\n%s\n"):format(problem, as_expression)
  -- Only a backslash carries a quoted string on to the next line.
  local is_open_string = problems:find("unfinished string near <eof>\n") and not text:find("\\z?%s*$")
  return nil, problem, not is_open_string and problems:find("<eof>\n") ~= nil
end

---@param text string
local function complain(text)
  io.stdout:flush()
  io.stderr:write(text:find("^error: ") and "" or "error: ", (text:gsub("^prompt:1: ", "")), "\n")
end

local LEAVING = "Ctrl-D or os.exit() leaves"
local ADVICE = { exit = LEAVING, quit = LEAVING, help = "gpu lists the library, and cush's docs/ describe it" }

--- What to tell a user whose chunk is valid Lua, but will not do what they expect.
---@param text string
---@return string?
local function advice_for(text)
  if text:find("^%s*local%s[^\n;]*$") then return "a local ends with its line here; leave out `local` to keep it" end
  local name = text:match("^%s*(%l+)%s*$") or text:match("^%s*(%l+)%(%)%s*$")
  return name and rawget(_G, name) == nil and ADVICE[name] or nil
end

---@param ... any
local function show(...)
  local texts = table.pack(...)
  if texts.n == 0 then return end
  rawset(_G, "_", (...))
  for i = 1, texts.n do texts[i] = format.value(texts[i]) end
  print(table.concat(texts, table.concat(texts):find("\n") and "\n" or "\t"))
end

---@param is_first boolean
---@return string|false|nil line false after Ctrl-C, and nil at the end of input
local function read_line(is_first)
  local text = tostring(rawget(_G, is_first and "_PROMPT" or "_PROMPT2") or is_first and "> " or ">> ")
  if terminal.is_terminal then return terminal.read(text) end
  io.stdout:write(text):flush()
  return io.stdin:read("l")
end

--- Lines of a paste that are still to be run.
---@type string[]
local pending = {}

--- Reads and runs one chunk. Returns false at the end of input.
---@param remember fun(entry: string)
---@return boolean
local function step(remember)
  local text, chunk, problem, is_unfinished
  local is_typed = #pending == 0
  repeat
    local line = table.remove(pending, 1) or read_line(text == nil)
    if line == false then return true end
    if line == nil and not text then return false end
    if line == nil then break end
    text = text and text .. "\n" .. line or line
    chunk, problem, is_unfinished = parse(text)
    if not chunk and not is_unfinished and text == line and line:find("\n") then
      -- A paste that is no single chunk, such as several expressions, runs as if it were typed.
      remember(text)
      for piece in (line .. "\n"):gmatch("(.-)\n") do pending[#pending + 1] = piece end
      return true
    end
  until not is_unfinished
  if is_typed then remember(text) end
  if not chunk then error(errors.describe_syntax(problem --[[@as string]], text), 0) end
  local advice = advice_for(text)
  if advice then
    io.stdout:flush()
    io.stderr:write("note: ", advice, "\n")
  end
  if text:find(";%s*$") then chunk() else show(chunk()) end
  return true
end

--- Runs the prompt until the input ends. No error ends it.
function prompt.run()
  local has_device, device = pcall(core.device)
  local where = not has_device and "no device" or device.kind == "sim" and "the simulator" or device.name
  print(("cush %s on %s"):format(core.version, where))
  print('Try gpu.pairs({1, 2, 3, 4}, "a * 10 + b"). Ctrl-D leaves.')
  if not has_device then complain(tostring(device)) end
  local remember = terminal.is_terminal and open_history() or function() end
  local function loop()
    while true do
      local ok, outcome = xpcall(step, errors.describe, remember)
      if ok and not outcome then return end
      if not ok then
        pending = {}
        complain(tostring(outcome))
      end
    end
  end
  -- Ctrl-C may land between two steps.
  repeat until pcall(loop)
  print()
end

return prompt
