--- Files, tools and lists, for running nvcc and what it builds.
local args = require("cush.base.args")
local core = require("cush.core")

local system = {}

--- Appends the lists to the first.
---@param list any[]
---@param ... any[]
---@return any[] list
function system.extend(list, ...)
  for _, more in ipairs({ ... }) do table.move(more, 1, #more, #list + 1, list) end
  return list
end

---@param path string
---@return string?
function system.read(path)
  local file <close> = io.open(path, "rb")
  return file and file:read("a")
end

---@param path string
---@param bytes string
function system.write(path, bytes)
  local file, reason = io.open(path, "wb")
  if file then reason = select(2, file:write(bytes)) or select(2, file:close()) end
  if reason then args.fail("cannot write a temporary file: %s", reason) end
end

--- Plain data, as Lua that makes it.
---@param value any
---@return string
function system.encode(value)
  if type(value) ~= "table" then return (("%q"):format(value):gsub("\\\n", "\\n")) end
  local fields = {}
  for key, item in pairs(value) do fields[#fields + 1] = ("[%q]=%s"):format(key, system.encode(item)) end
  table.sort(fields)
  return "{" .. table.concat(fields, ",") .. "}"
end

---@param text string
---@return any value nil if the text is damaged
function system.decode(text)
  local ok, value = pcall(load("return " .. text, "=record", "t", {}) --[[@as function]])
  return ok and value or nil
end

--- A new folder whose path needs no quoting, and what owns it.
---@return cush.Process owner
---@return string path
function system.temporary_folder()
  return core.temporary_folder((os.getenv("TMPDIR") or ""):match("^/[%w_./-]*$") or "/tmp")
end

--- Runs a tool to its end.
---@param options cush.SpawnOptions
---@return boolean ok
---@return string output with its errors
---@return string? signal the description of the one that killed it
function system.run(options)
  options.captures, options.input = true, options.input or "/dev/null"
  local process <close>, output = core.spawn(options), {}
  while true do
    local event, value, signal = core.hear(process, 1)
    if event == "interrupt" or signal == "Interrupt" then args.fail("interrupted") end
    if signal then output[#output + 1] = ("%s: %s\n"):format(options.words[1], signal) end
    if event == "exit" then return value == 0, table.concat(output), signal end
    output[#output + 1] = value
  end
end

--- Splits text into words as a shell would, by spaces and quotes, but expands nothing.
---@param text string
---@return string[]
function system.split(text)
  local words, word, quote, is_escaped = {}, nil, nil, false
  for letter in (text .. " "):gmatch(".") do
    if is_escaped then
      word, is_escaped = word .. (quote and not letter:find('[$`"\\]') and "\\" or "") .. letter, false
    elseif letter == "\\" and quote ~= "'" then
      word, is_escaped = word or "", true
    elseif letter == quote or not quote and letter:find("[\"']") then
      word, quote = word or "", not quote and letter or nil
    elseif quote or letter:find("%S") then
      word = (word or "") .. letter
    else
      words[#words + 1], word = word, nil
    end
  end
  if word then args.fail("a quote is not closed in: %s", text) end
  return words
end

return system
