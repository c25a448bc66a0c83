--- The types of a kernel's source: their numbers, their members, and the names of their parts.
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local format = require("cush.base.format")

local types = {}

local HALVES = { __half = "f16", __half_raw = "f16", __nv_bfloat16 = "bf16", __nv_bfloat16_raw = "bf16" }

--- The dtype that holds a type's values, if they are numbers.
---@param type cush.SourceType
---@return string?
function types.dtype(type)
  if type.kind == "record" then return HALVES[type.name] end
  local letter = type.letter == "b" and "u" or type.letter or "u"
  local dtype = type.kind == "scalar" and dtypes.sized(letter --[[@as "i"|"u"|"f"]], type.bytes)
  return dtype and dtype.name or nil
end

--- The type of the values of a dtype.
---@param name string
---@return cush.SourceType
function types.of_dtype(name)
  local dtype = dtypes.of(name)
  if name == "bf16" then return { kind = "record", name = "__nv_bfloat16", bytes = 2 } end
  return { kind = "scalar", name = dtype.ctype, bytes = dtype.bytes, letter = dtype.kind }
end

--- Whether a type has elements or members.
---@param type cush.SourceType
---@return boolean
function types.has_parts(type) return type.kind == "array" or type.kind == "record" and not HALVES[type.name] end

--- The named members of a record, those of its base classes and anonymous unions too.
---@param type cush.SourceType
---@return cush.SourceMember[]
function types.members(type)
  local list = {}
  for _, member in ipairs(type) do
    local is_named = member.name and not member.name:find("^__b_") -- as nvcc names a base class
    for _, inner in ipairs(is_named and { member } or types.members(member.type)) do
      local offset = inner.offset_bytes + (inner == member and 0 or member.offset_bytes)
      list[#list + 1] = {
        name = inner.name, type = inner.type, offset_bytes = offset, bits = inner.bits, shift = inner.shift,
      }
    end
  end
  return list
end

--- What an array of any number of axes holds.
---@param type cush.SourceType
---@return cush.SourceType
function types.innermost(type) return type.kind == "array" and types.innermost(type.element) or type end

--- The smallest part that starts at or holds a byte and has at least this size.
---@param type cush.SourceType
---@param offset_bytes integer
---@param bytes integer
---@return string path such as "[2][5].x"
---@return cush.SourceType part
---@return integer rest_bytes how far into it that byte is
function types.part_at(type, offset_bytes, bytes)
  local path, part, start = "", nil, 0
  if type.kind == "array" and type.element.bytes > 0 and (type.element.bytes >= bytes or type.length == 0) then
    local index = offset_bytes // type.element.bytes
    path, part, start = ("[%d]"):format(index), type.element, index * type.element.bytes
  elseif types.has_parts(type) then
    for _, member in ipairs(types.members(type)) do
      local into = offset_bytes - member.offset_bytes
      if not part and not member.bits and into >= 0 and into + bytes <= member.type.bytes then
        path, part, start = "." .. member.name, member.type, member.offset_bytes
      end
    end
  end
  if not part then return "", type, offset_bytes end
  local inner, found, rest = types.part_at(part, offset_bytes - start, bytes)
  return path .. inner, found, rest
end

--- The value of a type that has no parts; a pointer's is its address.
---@param type cush.SourceType
---@param bytes string
---@return number|boolean
function types.decode(type, bytes)
  local dtype = types.dtype(type)
  local value = dtype and core.decode(bytes:sub(1, type.bytes), dtype) or ("<j"):unpack(bytes .. ("\0"):rep(8))
  if type.letter == "b" then return value ~= 0 end
  return value
end

--- Such a value as text. One that nothing wrote is `?`.
---@param type cush.SourceType
---@param value? number|boolean
---@return string
function types.show(type, value)
  if value == nil then return "?" end
  if value == true or value == false then return tostring(value) end
  ---@cast value integer
  if type.name == "char" then return ("'%s'"):format(format.escape(string.char(value & 255))) end
  local dtype = types.dtype(type)
  return dtype and format.number(value, dtype) or value == 0 and "nullptr" or ("0x%x"):format(value)
end

return types
