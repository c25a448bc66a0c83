--- Loads buffers from files, and saves them.
local args = require("cush.base.args")
local buffer = require("cush.buffer")
local dtypes = require("cush.base.dtypes")
local netpbm = require("cush.files.netpbm")
local npy = require("cush.files.npy")
local storage = require("cush.base.storage")

local files = {}

local raw = {}

---@param source cush.Source
---@param dtype? string
---@return cush.Buffer
function raw.load(source, dtype)
  local element = dtypes.of(dtype or "char")
  if source.nbytes % element.bytes ~= 0 then
    source:refuse("has %d bytes, which is no multiple of the %d of %s", source.nbytes, element.bytes, element.name)
  end
  return source:buffer(0, { source.nbytes // element.bytes }, element.name)
end

---@param b cush.Buffer
---@param path string
function raw.save(b, path) storage.write(path, "save", "", b) end

--- Each has load(source, dtype) and save(buffer, path, format), and goes by its extension.
local FORMATS = { raw = raw, npy = npy, pgm = netpbm, ppm = netpbm }
local FORMAT_NAMES = { "raw", "npy", "pgm", "ppm" }

---@class cush.FileOptions
---@field format? "raw"|"npy"|"pgm"|"ppm" by default, the name's extension says

---@class cush.LoadOptions
---@field format? "raw"|"npy"|"npz"|"pgm"|"ppm" by default, the name's extension says
---@field name? string the one array to take from an .npz archive

---@param path string
---@param chosen any
---@param operation string
---@return string
local function format_of(path, chosen, operation)
  local names = operation == "load" and { "raw", "npy", "npz", "pgm", "ppm" } or FORMAT_NAMES
  if chosen ~= nil then return (args.choice(chosen, operation .. ": format", names)) end
  local extension = path:match("%.(%a+)$")
  return extension and FORMATS[extension:lower()] and extension:lower() or "raw"
end

---@param source cush.Source
---@param format string
---@param dtype? string
---@return cush.Buffer
local function load_one(source, format, dtype)
  local loaded = FORMATS[format].load(source, dtype)
  if not dtype or dtype == loaded.dtype then return loaded end
  local stored <close> = loaded
  return buffer.astype(stored, dtype)
end

---@param source cush.Source
---@param dtype? string
---@param wanted? string
---@return cush.Buffer|table<string, cush.Buffer>
local function load_archive(source, dtype, wanted)
  local arrays, names = {}, {}
  if not wanted and source:peek(0, 4) == "PK\5\6" then return arrays end -- it starts with its end
  for path, open in source:members() do
    local name = path:gsub("%.npy$", "")
    if not path:find("/$") then names[#names + 1] = name end
    if name == (wanted or names[#names]) then
      local member <close> = open()
      arrays[name] = load_one(member, (path:find("%.npy$") or member:peek(1, 5) == "NUMPY") and "npy" or "raw", dtype)
    end
  end
  if wanted and not arrays[wanted] then
    source:refuse("has no array named '%s'; it has %s", wanted, #names > 0 and table.concat(names, ", ") or "none")
  end
  return wanted and arrays[wanted] or arrays
end

--- Reads a .npy array, or a .pgm or .ppm image, into a new buffer. An .npz archive gives a table of its
--- arrays by name. Any other name gives the file's raw bytes, and "-" is standard input.
---
---     gpu.save({1, 2, 3}, "three.npy")
---     gpu.load("three.npy")  --> i32[3] 1 2 3
---@param path string
---@param dtype? string what raw bytes are, char by default; an array or an image is converted to it
---@param options? cush.LoadOptions
---@return cush.Buffer
function files.load(path, dtype, options)
  args.text(path, "load: the path")
  if args.is_plain_table(dtype) and options == nil then dtype, options = nil, dtype --[[@as table]] end
  if dtype ~= nil then dtype = dtypes.check(dtype, "load: dtype").name end
  options = args.options(options, "load", { "format", "name" })
  local format = format_of(path, options.format, "load")
  local name = options.name ~= nil and args.text(options.name, "load: name") or nil
  local source <close> = storage.open(path, "load")
  -- `save` gives such a name raw bytes.
  if not options.format and path:lower():find("%.npz$") and source:peek(0, 4):find("^PK[\3\5][\4\6]") then
    format = "npz"
  end
  if format == "npz" then return load_archive(source, dtype, name) --[[@as cush.Buffer]] end
  if name then source:refuse("is no .npz archive, so it takes no name") end
  return load_one(source, format, dtype)
end

--- Writes a buffer as a .npy array, or as a .pgm or .ppm image. Any other name gets its raw bytes,
--- and "-" is standard output. If that fails, a file that was there stays whole.
---
---     gpu.array({{0, 128}, {255, 64}}, "u8"):save("tiny.pgm")
---     gpu.load("tiny.pgm")[1]  --> u8[2] 255 64
---@param b cush.Buffer|table|string
---@param path string
---@param options? cush.FileOptions
function files.save(b, path, options)
  if type(b) == "string" and args.is_buffer(path) then args.fail("save: the buffer comes first, as in b:save(path)") end
  b = args.buffer(b, "save: the buffer")
  args.text(path, "save: the path")
  local format = format_of(path, args.options(options, "save", { "format" }).format, "save")
  FORMATS[format].save(b, path, format)
end

return files
