--- NumPy's .npy files: a magic string, a version, a header that is a Python literal, and the elements.
local buffer = require("cush.buffer")
local dtypes = require("cush.base.dtypes")
local escape = require("cush.base.format").escape
local rearrange = require("cush.rearrange")
local storage = require("cush.base.storage")

local npy = {}

local MAGIC = "\147NUMPY"
local MAX_HEADER_BYTES, MAX_AXES = 1 << 20, 32
local STRUCTURED = "holds a structured array, which cush cannot load; save each field by itself"

--- Reads a header, and never runs it.
---
--- header = "{" (string ":" value ","?)* "}"
--- value  = string | "True" | "False" | "(" (integer "L"? ","?)* ")"
---@param source cush.Source
---@param text string
---@return table<string, any>
local function parse_header(source, text)
  local at = 1

  ---@param pattern string
  ---@return string? capture
  local function take(pattern)
    local _, last, capture = text:find("^" .. pattern, text:match("^%s*()", at))
    at = last and last + 1 or at
    return last and (capture or "")
  end

  ---@generic T
  ---@param found T?
  ---@param wanted string
  ---@return T
  local function expect(found, wanted)
    if found then return found end
    local rest = text:match("^%s*([^\n]*)", at):sub(1, 24):gsub(" +$", "")
    source:refuse('has a damaged header: expected %s, found "%s"', wanted, escape(rest))
    return found
  end

  ---@param close string
  ---@param item function
  local function items(close, item)
    while not take("%" .. close) do
      item()
      if not take(",") then return expect(take("%" .. close), "',' or '" .. close .. "'") end
    end
  end

  local function take_string() return take("u?'([^']*)'") or take('u?"([^"]*)"') end

  local function value()
    if take("True") then return true end
    if take("False") then return false end
    if not take("%(") then return expect(take_string(), "a string, True, False or a shape") end
    local lengths = {}
    items(")", function()
      local digits = expect(take("(%d+)L?"), "a length, 0 or more")
      if math.type(tonumber(digits)) ~= "integer" then source:refuse("has a length that overflows 64 bits") end
      lengths[#lengths + 1] = tonumber(digits)
    end)
    return lengths
  end

  local fields = {}
  expect(take("{"), "'{'")
  items("}", function()
    local key = expect(take_string(), "a key")
    expect(take(":"), "':'")
    if key == "descr" and take("[[(]") then source:refuse(STRUCTURED) end
    fields[key] = value()
  end)
  expect(take("$"), "its end")
  return fields
end

local FIELDS = { { "descr", "string" }, { "fortran_order", "boolean" }, { "shape", "table" } }

---@param source cush.Source
---@return {descr: string, fortran_order: boolean, shape: integer[]} header
---@return integer offset of the elements
local function read_header(source)
  local start = source:peek(0, 12)
  if start:find("^PK[\3\5]") then source:refuse('is an .npz archive; load it with {format = "npz"}') end
  if start:find("^\128[\2-\5]") then source:refuse("is a pickle, not a .npy file; write it with numpy.save") end
  source:check_unpacked()
  if start:sub(1, #MAGIC) ~= MAGIC:sub(1, #start) then
    source:refuse("is not a .npy file: it does not start with NumPy's magic string")
  end
  if #start < 12 then source:refuse("is truncated: it has only %d bytes", #start) end
  local major, minor = start:byte(7, 8)
  if major < 1 or major > 3 then source:refuse("is .npy version %d.%d; cush reads versions 1 to 3", major, minor) end

  local length, after = string.unpack(major == 1 and "<I2" or "<I4", start, 9)
  local offset = after - 1 + length
  if offset > source.nbytes then source:refuse("is truncated: it ends inside its header of %d bytes", length) end
  if length > MAX_HEADER_BYTES then
    source:refuse("has a header of %d bytes; the limit is %d", length, MAX_HEADER_BYTES)
  end
  local header = parse_header(source, source:peek(after - 1, length))
  for _, field in ipairs(FIELDS) do
    local key, kind = table.unpack(field)
    if type(header[key]) ~= kind then source:refuse("has a damaged header: it lacks a valid '%s'", key) end
  end
  return header, offset
end

--- What NumPy has and cush lacks, by the letter of its kind, and what to do in Python.
local REFUSED = {
  c = { "complex numbers", "save .real and .imag" },
  O = { "pickled Python objects", "save an array of numbers or of byte strings" },
  U = { "Unicode strings", 'save numpy.char.encode(a, "utf-8")' },
  M = { "datetimes", 'save a.astype("int64")' },
  m = { "timedeltas", 'save a.astype("int64")' },
  V = { "structured or opaque records", 'save each field by itself, or if they are bfloat16, pass the dtype "bf16"' },
  f = { "long doubles", 'save a.astype("float64")' },
}
local NUMBERS = {
  b1 = "u8", ["?"] = "u8", i1 = "i8", u1 = "u8", i2 = "i16", u2 = "u16", i4 = "i32", u4 = "u32", i8 = "i64",
  u8 = "u64", f2 = "f16", f4 = "f32", f8 = "f64",
}

---@param source cush.Source
---@param descr string such as "<f4" or "|S10"
---@param wanted? string the dtype that the user asked for
---@return string dtype
---@return integer? width of a byte string
local function element_of(source, descr, wanted)
  local code = descr:match("^[<>|=]?(.*)")
  if NUMBERS[code] then return NUMBERS[code] end
  if code == "V2" and wanted == "bf16" then return wanted end -- as JAX and ml_dtypes save it
  local width = math.tointeger(tonumber(code:match("^[Sa](%d+)$")))
  if width then return "char", width end
  local refused = REFUSED[code:match("^f1[26]$") and "f" or code:match("^([^f])%d*%f[^%w]")]
  descr = escape(descr:sub(1, 40))
  if not refused then source:refuse("has the dtype '%s', which cush does not know", descr) end
  source:refuse("holds %s ('%s'), which cush cannot load; %s", refused[1], descr, refused[2])
  return ""
end

--- Puts Fortran's order right. The characters of a string stay together.
---@param stored cush.Buffer with the axes of `shape` reversed, but for the characters'
---@param shape integer[]
---@param width? integer
---@return cush.Buffer
local function to_row_major(stored, shape, width)
  if not width then return rearrange.transpose(stored) end
  local planes <close> = rearrange.transpose(stored)
  local rows <close> = rearrange.transpose(buffer.reshape(planes, { width, -1 }))
  return buffer.copy(buffer.reshape(rows, shape))
end

--- An array with no axes gives one element, and byte strings give an axis more.
---@param source cush.Source
---@param wanted? string
---@return cush.Buffer
function npy.load(source, wanted)
  local header, offset = read_header(source)
  local dtype, width = element_of(source, header.descr, wanted)
  local shape, reversed, long_axes, is_empty = header.shape, {}, 0, width == 0
  for i, length in ipairs(shape) do
    reversed[#shape + 1 - i] = length
    long_axes, is_empty = long_axes + (length > 1 and 1 or 0), is_empty or length == 0
  end
  shape[#shape + 1], reversed[#shape + 1] = width, width
  shape[1] = shape[1] or 1
  if #shape > MAX_AXES then source:refuse("has %d axes; the limit is %d", #shape, MAX_AXES) end

  local is_big_endian = header.descr:find("^>") ~= nil
  if not header.fortran_order or long_axes < 2 or is_empty then
    return source:buffer(offset, shape, dtype, is_big_endian)
  end
  local stored <close> = source:buffer(offset, reversed, dtype, is_big_endian)
  return to_row_major(stored, shape, width)
end

local ALIGN_BYTES, MAX_STRING_BYTES = 64, (1 << 31) - 1

--- Writes version 1, as NumPy does. The last axis of a char buffer becomes its strings.
---@param b cush.Buffer
---@param path string
function npy.save(b, path)
  local widened <close> = b.dtype == "bf16" and buffer.astype(b, "f32") or nil
  b = widened or b
  local shape, element = b.shape, dtypes.of(b)
  local descr = (element.bytes == 1 and "|" or "<") .. element.kind .. element.bytes
  if b.dtype == "char" then descr = "|S" .. (shape[#shape] <= MAX_STRING_BYTES and table.remove(shape) or 1) end
  local lengths = table.concat(shape, ", ") .. (#shape == 1 and "," or "")
  local text = ("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }"):format(descr, lengths)
  local padding = -#string.pack("c6BBs2", MAGIC, 1, 0, text .. "\n") % ALIGN_BYTES
  storage.write(path, "save", string.pack("<c6BBs2", MAGIC, 1, 0, text .. (" "):rep(padding) .. "\n"), b)
end

return npy
