--- Words the errors that reach the top of a script or of the prompt.
local errors = {}

errors.CUT_SHORT_HINT = "  hint: a ]] inside the kernel, as in a[b[i]], ends a [[ ]] string; quote it with [=[ ]=]"

--- Whether CUDA source stops inside two subscripts, as it does where ]] ended its string.
---@param source string
---@return boolean
function errors.is_cut_short(source)
  local _, opened = source:match("[^;{}]*$"):gsub("%b[]", ""):gsub("%[", "")
  return opened >= 2 and source:find("__%l+__") ~= nil
end

--- Adds a hint to Lua's message for a chunk that does not parse.
---@param message string
---@param text string the chunk
---@return string
function errors.describe_syntax(message, text)
  for quoted in text:gmatch("%[%[(.-)%]%]") do
    if errors.is_cut_short(quoted) then return message .. "\n" .. errors.CUT_SHORT_HINT end
  end
  return message
end

local MAX_FRAMES, MAX_LEVELS = 12, 200

---@param problem any
---@return string
local function text_of(problem)
  local kind = type(problem)
  local has_text = kind == "string" or kind == "number" or rawget(debug.getmetatable(problem) or {}, "__tostring")
  local ok, text = pcall(tostring, problem)
  if has_text and ok then return text end
  if problem == nil then return "an error with no value" end
  text = ("an error whose value is a %s"):format(kind)
  if has_text or kind ~= "table" or next(problem) == nil then return text end
  local is_shown, shown = pcall(function() return require("cush.base.format").value(problem) end)
  return is_shown and ("%s: %s"):format(text, shown) or text
end

--- A function that the library calls has only the library's name for it.
---@param frame? debuginfo
---@return boolean
local function is_library(frame) return frame ~= nil and frame.source:find("^@%[cush%]") ~= nil end

--- A message handler: returns the error's text, and the user's own frames when there is more to
--- tell than the text does. With CUSH_TRACEBACK set, the library's frames count too.
---@param problem any
---@return string
function errors.describe(problem)
  local text, shows_library = text_of(problem), (os.getenv("CUSH_TRACEBACK") or "") ~= ""
  local frames, is_first, last = {}, true, nil
  for level = 2, MAX_LEVELS do
    local frame = debug.getinfo(level, "Sln")
    if not frame then break end
    if frame.currentline > 0 and (shows_library or not is_library(frame)) then
      local place = ("%s:%d"):format(frame.short_src, frame.currentline)
      if is_first and not shows_library then
        text = text:gsub("^%[cush%]/[%w_/]+%.lua:%d+:", function() return place .. ":" end)
      end
      local name = frame.name ~= "?" and not is_library(debug.getinfo(level + 1, "S")) and frame.name
      local is_told = not name and (place == "prompt:1" or is_first and text:find(place .. ":", 1, true) == 1)
      local line = ("\n  at %s%s"):format(place, name and ", in " .. name or "")
      if line == last then
        frames[#frames] = line .. " (repeated)"
      elseif not is_told then
        frames[#frames + 1], last = line, line
      end
      is_first = false
    end
  end
  if not shows_library then text = text:gsub("%[cush%]/[%w_/]+%.lua:%d+: ", "") end
  local rest = #frames > MAX_FRAMES and "\n  ..." or ""
  return text .. table.concat(frames, "", 1, math.min(#frames, MAX_FRAMES)) .. rest
end

--- Whether an error, or the report that was raised as one, stands for Ctrl-C.
---@param problem any
---@return boolean
function errors.is_interrupt(problem)
  if type(problem) == "string" then return problem:match("[^\n]*"):find("interrupted!?$") ~= nil end
  for _, finding in ipairs(type(problem) == "table" and type(problem.findings) == "table" and problem.findings or {}) do
    if finding.cause == "interrupt" then return true end
  end
  return false
end

return errors
