--- Word files: each is refused by name, or gives the words and the lines that plain Lua finds.
local attempt = require("attempt")

local UTF16_UNITS = { ["\255\254"] = "<I2", ["\254\255"] = ">I2" }

---@param bytes string
---@return string
local function text_of(bytes)
  local unit, codes = UTF16_UNITS[bytes:sub(1, 2)], {}
  if not unit then return (bytes:gsub("^\239\187\191", "")) end
  for at = 3, #bytes - 1, 2 do
    local code, previous = unit:unpack(bytes, at), codes[#codes] or 0
    local is_pair = previous >> 10 == 0x36 and code >> 10 == 0x37
    codes[#codes + (is_pair and 0 or 1)] = is_pair and 0x10000 + ((previous & 0x3FF) << 10 | code & 0x3FF) or code
  end
  return utf8.char(table.unpack(codes))
end

local PIECES = { word = "%S+", line = "%S[^\r\n]*" }

return function(path, bytes)
  for by, pattern in pairs(PIECES) do
    local list <close> = attempt(gpu.read_words, path, { by = by })
    if not list then return end
    local words, count = list:totable(), 0
    for piece in text_of(bytes):gmatch(pattern) do
      count = count + 1
      assert(words[count] == piece:match("^.*%S"), "a " .. by .. " differs")
    end
    assert(#words == count, "there is a " .. by .. " too many")
  end
end
