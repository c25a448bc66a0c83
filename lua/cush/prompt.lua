--- The interactive prompt: reads entries, runs them and prints their results.
local args = require("cush.base.args")
local commands = require("cush.prompt.commands")
local core = require("cush.core")
local entry = require("cush.prompt.entry")
local errors = require("cush.base.errors")
local format = require("cush.base.format")
local habits = require("cush.prompt.habits")
local locals = require("cush.prompt.locals")
local sources = require("cush.prompt.sources")
local stepping = require("cush.prompt.stepping")
local style = require("cush.base.style")
local terminal = require("cush.terminal")

local prompt = {}

--- Colours the first line of each error and warning.
---@param text string
---@param stream file*
---@return string
local function paint_findings(text, stream)
  return (text:gsub("[^\n]+", function(line)
    local severity = line:match("^(error): ") or line:match("^(warning): ")
    return severity and style.paint(line, severity, stream)
  end))
end

---@param text string
local function complain(text)
  while text:find("^prompt:1: ") do text = text:gsub("^prompt:1: ", "") end
  text = text:gsub("^([^\n]*attempt to [^\n]*)%(upvalue '", "%1(local '") -- as the user declared it
  if not text:find("^error: ") then text = "error: " .. text end
  io.stdout:flush()
  io.stderr:write(paint_findings(text, io.stderr), "\n")
end

--- A result as it is shown. `tostring` has no colour, so it is added here.
---@param value any
---@return string
local function present(value)
  local text = format.value(value, style.width())
  if args.is_buffer(value) then
    return (text:gsub("^%S+", function(title) return style.paint(title, "name") end))
  end
  return type(value) == "table" and paint_findings(text, io.stdout) or text
end

---@param ... any
local function show(...)
  local texts = table.pack(...)
  if texts.n == 0 then return end
  locals.set_global("_", (...))
  for i = 1, texts.n do texts[i] = present(texts[i]) end
  print(table.concat(texts, table.concat(texts):find("\n") and "\n" or "\t"))
end

---@param earlier? string the entry's lines so far
---@return string|false|nil line false after Ctrl-C, and nil at the end of input
local function read_line(earlier)
  local own = rawget(_G, earlier and "_PROMPT2" or "_PROMPT")
  local has_text, text = pcall(tostring, own)
  if not (own and has_text) then text = earlier and ">> " or "> " end
  if terminal.is_terminal then
    return terminal.read(text, function(line)
      return require("cush.prompt.complete")(earlier and earlier .. "\n" .. line or line)
    end)
  end
  io.stdout:write(text):flush()
  local line, problem = io.stdin:read("l")
  if problem and problem:find("^Interrupted") then return false end
  return line
end

--- Lines of a paste that are still to be run.
---@type string[]
local pending = {}
local last_entry = ""

--- The lines of a transcript, such as the manual's, that were typed at its prompts.
---@param transcript string
---@return string[]
local function typed_lines(transcript)
  local lines = {}
  for line in transcript:gmatch("[^\n]+") do
    lines[#lines + 1] = line:match("^>>? (.*)") or line:match("^>>?()$") and "" or nil
  end
  return lines
end

--- Reads lines until they make an entry. Returns false when there is none to run, and nil at the
--- end of input.
---@return cush.Entry|false|nil
local function read_entry()
  local text, parsed, is_typed, has_prompts
  repeat
    is_typed = #pending == 0
    local line = table.remove(pending, 1) or read_line(text)
    if line == false or line == nil and not text then return line end
    if line == nil then break end
    has_prompts = has_prompts or is_typed and not text and line:find("^> ") ~= nil
    if has_prompts and line:find("^>") then
      local lines = typed_lines(line)
      if #lines > 1 and not text then -- a paste of several entries prints the result of each
        pending = lines
        if terminal.is_terminal then terminal.remember(table.concat(lines, "\n")) end
        return false
      end
      line = #lines > 0 and table.concat(lines, "\n") or line
    end
    text = text and text .. "\n" .. line or line
    parsed = commands.parse(text, is_typed) or entry.parse(text)
    if parsed.problem and not parsed.is_unfinished and text == line and line:find("\n") then
      -- A paste that is no single chunk, such as several expressions, runs as if it were typed.
      for piece in (line .. "\n"):gmatch("(.-)\n") do pending[#pending + 1] = piece end
      parsed = false
    end
  until not (parsed and parsed.is_unfinished)
  if is_typed and terminal.is_terminal then terminal.remember(text) end
  last_entry = text
  return parsed
end

--- Reads and runs one entry. Returns false at the end of input.
---@return boolean
local function step()
  sources.note()
  local parsed = read_entry()
  if not parsed then return parsed == false end
  if parsed.stands_for then print(style.paint(core.plain("-- " .. parsed.stands_for), "dim")) end
  if not parsed.chunk then error(parsed.problem, 0) end
  sources.refresh(last_entry)
  local doubts = not parsed.is_command and habits.doubts(last_entry)
  if doubts then io.stderr:write(paint_findings(doubts, io.stderr), "\n") end
  local results = table.pack(parsed.chunk())
  if not parsed.is_silent then show(table.unpack(results, 1, results.n)) end
  local stop = stepping.unseen_stop()
  if stop and results.n == 0 and not parsed.is_silent then print(paint_findings(stop, io.stdout)) end
  return true
end

--- Runs the user's start-up file, if there is one.
function prompt.start_up()
  local folder = terminal.config_folder()
  if not (folder and core.read_regular_file(folder .. "/init.lua")) then return end
  local chunk, problem = loadfile(folder .. "/init.lua")
  if not chunk then error(problem, 0) end
  chunk()
end

--- Runs the prompt until the input ends. No error ends it.
function prompt.run()
  require("cush.base.notices").is_at_prompt = true
  require("cush.core").heed_unwritten()
  terminal.begin_entry()
  local function greet()
    local has_device, device = pcall(core.device)
    local where = has_device and format.device(device) or "no device"
    print(style.paint(("cush %s on %s"):format(core.version, where), "heading"))
    print("Type help() for help. Tab completes, and Ctrl-D leaves.")
    if not has_device then complain(tostring(device)) end
  end
  local function loop()
    while true do
      terminal.begin_entry()
      local ok, outcome = xpcall(step, errors.describe)
      if ok and not outcome then return end
      if not ok then
        pending = {}
        complain(habits.explain(tostring(outcome), last_entry))
      end
    end
  end
  -- Ctrl-C may land between two steps.
  pcall(greet)
  repeat until pcall(loop)
  print()
  local is_closed, problem = xpcall(locals.close, errors.describe)
  if not is_closed then complain(tostring(problem)) end
end

return prompt
