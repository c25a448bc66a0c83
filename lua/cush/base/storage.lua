--- What every file format needs: an open file to take buffers from, and a safe write.
local args = require("cush.base.args")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")

local storage = {}

--- An open file, pipe or standard input. Offsets start at 0.
---@class cush.Source
---@field reader cush.Reader
---@field nbytes integer
---@field name string
---@field operation string
local Source = {}
Source.__index = Source

function Source:__close() local _ <close> = self.reader end

--- Opens a file for the caller to close. "-" is standard input.
---@param path string
---@param operation string
---@return cush.Source
function storage.open(path, operation)
  local name = path == "-" and "standard input" or path == "" and '""' or path
  local reader, nbytes = core.open(path, name, operation)
  return setmetatable({ reader = reader, nbytes = nbytes, name = name, operation = operation }, Source)
end

--- Goes through the members of a zip archive. Each comes with a function that opens it, for the caller to close.
---@return fun(): string?, (fun(): cush.Source)?
function Source:members()
  return function()
    local member = core.next_member(self.reader)
    return member, function()
      local name = ("%s in %s"):format(member, self.name)
      local reader, nbytes = core.open_member(self.reader, name, self.operation)
      return setmetatable({ reader = reader, nbytes = nbytes, name = name, operation = self.operation }, Source)
    end
  end
end

--- Raises an error that starts with the file's name.
---@param format string
---@param ... any
function Source:refuse(format, ...) args.fail("%s: %s %s", self.operation, self.name, format:format(...)) end

--- Returns `count` bytes, or as many as there are.
---@param offset integer
---@param count integer
---@return string
function Source:peek(offset, count) return core.peek(self.reader, offset, count) end

--- Returns a new buffer of the bytes from `offset`. Nothing is allocated unless the file has them.
---@param offset integer
---@param shape integer[]
---@param dtype string
---@param is_big_endian? boolean
---@return cush.Buffer
function Source:buffer(offset, shape, dtype, is_big_endian)
  local extent, is_empty, left = 1.0 * dtypes.of(dtype).bytes, false, self.nbytes - offset
  for _, length in ipairs(shape) do extent, is_empty = extent * math.max(length, 1), is_empty or length == 0 end
  if extent >= 2 ^ 62 then self:refuse("claims the shape {%s}, which is too large", table.concat(shape, ", ")) end
  if extent > left and not is_empty then
    self:refuse("is truncated: its header promises %.0f bytes of data, and %d follow", extent, left)
  end
  local out = core.empty(shape, dtype)
  core.load(self.reader, offset, out, is_big_endian)
  return out
end

--- Patterns for the first bytes of packed files. Plain text matches none.
local PACKINGS = {
  { "^\31\139", "gzip" }, { "^\31\157", "compress" }, { "^PK\3\4", "zip" }, { "^PK\5\6", "zip" }, { "^PK\7\8", "zip" },
  { "^\xFD7zXZ\0", "xz" }, { "^%(\181/\253", "zstd" }, { "^BZh[1-9]1AY&SY", "bzip2" },
  { "^BZh[1-9]\23rE8P\144", "bzip2" }, { "^7z\188\175'\28", "7z" }, { "^Rar!\26\7", "rar" }, { '^\4"M\24', "lz4" },
  { "^LZIP\1", "lzip" }, { "^]\0\0.." .. ("\255"):rep(8), "lzma" },
}

--- Refuses a compressed file.
function Source:check_unpacked()
  local start = self:peek(0, 16)
  for _, packing in ipairs(PACKINGS) do
    if start:find(packing[1]) then self:refuse("is compressed (%s); unpack it first", packing[2]) end
  end
end

--- Replaces a file with a header and a buffer's bytes, or else leaves it whole. "-" is standard output.
---@param path string
---@param operation string
---@param header string
---@param b cush.Buffer
---@param is_big_endian? boolean
function storage.write(path, operation, header, b, is_big_endian)
  local name = path == "-" and "standard output" or path == "" and '""' or path
  core.save(path, name, operation, header, b, is_big_endian)
end

return storage
