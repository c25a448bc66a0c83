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
---@param text? string the chunk
---@param path? string or else its file
---@return string
function errors.describe_syntax(message, text, path)
  local file <close> = path and io.open(path, "rb") or nil
  for quoted in (text or file and file:read("a") or ""):gmatch("%[%[(.-)%]%]") do
    if errors.is_cut_short(quoted) then return message .. "\n" .. errors.CUT_SHORT_HINT end
  end
  return message
end

local MAX_FRAMES = 12

--- A message handler: returns the error's text, and the user's own frames when there is more to
--- tell than the text does.
---@param problem any
---@return string
function errors.describe(problem)
  local meta = getmetatable(problem)
  local has_text = type(problem) == "string" or type(problem) == "number" or type(meta) == "table" and meta.__tostring
  local text = has_text and tostring(problem) or ("an error whose value is a %s"):format(type(problem))
  local frames = {}
  for level = 2, 200 do
    local frame = debug.getinfo(level, "Sln")
    if not frame then break end
    local is_top_of_prompt = frame.what == "main" and frame.source == "=prompt"
    if frame.currentline > 0 and not frame.source:find("^@%[cush%]") and not is_top_of_prompt then
      local place = ("%s:%d"):format(frame.short_src, frame.currentline)
      local is_told = #frames == 0 and not frame.name and text:find(place .. ":", 1, true) == 1
      local line = ("\n  at %s%s"):format(place, frame.name and ", in " .. frame.name or "")
      frames[#frames + 1] = not is_told and line or nil
    end
  end
  local rest = #frames > MAX_FRAMES and "\n  ..." or ""
  return text .. table.concat(frames, "", 1, math.min(#frames, MAX_FRAMES)) .. rest
end

return errors
