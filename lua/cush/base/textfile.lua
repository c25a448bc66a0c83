--- Reads text files as people save them.
local core = require("cush.core")
local storage = require("cush.base.storage")

local textfile = {}

---@param source cush.Source
---@return cush.Buffer
local function load_utf16(source)
  local bytes, reason = core.utf16(source:peek(0, source.nbytes))
  if not bytes then source:refuse("starts as UTF-16, but cannot be read as that: %s", reason) end
  local text = core.empty({ #bytes }, "char")
  core.write(text, bytes --[[@as string]])
  return text
end

--- Returns a file's text as a new char buffer, without its byte-order mark. UTF-16 becomes UTF-8,
--- and any other bytes stay as they are. "-" is standard input.
---@param path string
---@param operation string
---@return cush.Buffer
function textfile.load(path, operation)
  local source <close> = storage.open(path, operation)
  source:check_unpacked()
  local start = source:peek(0, 1024)
  if start:find("^\255\254\0\0") or start:find("^\0\0\254\255") then source:refuse("is UTF-32; save it as UTF-8") end
  if start:find("^\255\254") or start:find("^\254\255") then return load_utf16(source) end
  -- Words may hold zeros, and a file of them ends in a newline of one byte.
  if start:find("\0.*\0") and not source:peek(source.nbytes - 2, 2):find("^[^\0]\n") then
    source:refuse("holds zero bytes, as UTF-16 or UTF-32 with no byte-order mark would; save it as UTF-8")
  end
  local skip = start:find("^\239\187\191") and 3 or 0
  return source:buffer(skip, { source.nbytes - skip }, "char")
end

--- Replaces a file with a buffer's bytes, or else leaves it whole. "-" is standard output.
---@param path string
---@param text cush.Buffer
---@param operation string
function textfile.save(path, text, operation) storage.write(path, operation, "", text) end

return textfile
