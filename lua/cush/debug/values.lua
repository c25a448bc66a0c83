--- A kernel's values as Lua's: numbers, and objects for arrays, structs and pointers, indexed as in C.
local args = require("cush.base.args")
local arrays = require("cush.debug.arrays")
local types = require("cush.debug.types")

local values = {}

--- What a thread can see.
---@class cush.Sight
---@field arrays cush.LaunchArray[]
---@field read fun(address: integer, count: integer): string?, string?

--- A value with its type. It is a copy, though what a pointer leads to is read when it is asked for.
---@class cush.TypedValue
---@field type cush.SourceType
---@field sight cush.Sight
---@field bytes string
---@field written string a 1 for each byte that was
---@field address? integer

--- Returns the cell at an address, or one that nothing wrote.
---@param type cush.SourceType
---@param sight cush.Sight
---@param address? integer
---@return cush.TypedValue
function values.at(type, sight, address)
  local array = address and type.length == 0 and arrays.holding(sight.arrays, address)
  if array then
    local length = (array.address + array.bytes - address) // math.max(type.element.bytes, 1)
    type = { kind = "array", element = type.element, length = length, bytes = length * type.element.bytes }
  end
  local bytes, written
  if address then bytes, written = sight.read(address, type.bytes) end
  local none = not bytes and ("\0"):rep(type.bytes)
  return { type = type, sight = sight, address = address, bytes = bytes or none, written = written or none }
end

--- Returns the cell of a register's bits.
---@param type cush.SourceType
---@param sight cush.Sight
---@param bits integer
---@return cush.TypedValue
function values.of_bits(type, sight, bits)
  local rest = ("\0"):rep(type.bytes)
  return { type = type, sight = sight, bytes = (("<j"):pack(bits) .. rest):sub(1, type.bytes),
    written = (("\1"):rep(8) .. rest):sub(1, type.bytes) }
end

---@param cell cush.TypedValue
---@param type cush.SourceType
---@param offset_bytes integer
---@return cush.TypedValue
local function part_of(cell, type, offset_bytes)
  local first, last = offset_bytes + 1, offset_bytes + type.bytes
  return { type = type, sight = cell.sight, bytes = cell.bytes:sub(first, last),
    written = cell.written:sub(first, last), address = cell.address and cell.address + offset_bytes }
end

---@param cell cush.TypedValue
---@param member cush.SourceMember
---@return cush.TypedValue
local function member_of(cell, member)
  local part = part_of(cell, member.type, member.offset_bytes)
  if not member.bits or not part.written:find("\1") then return part end
  local field = ("<j"):unpack(part.bytes .. ("\0"):rep(8)) >> member.shift & (1 << member.bits) - 1
  local sign = member.type.letter == "i" and 1 << member.bits - 1 or 0
  return values.of_bits(member.type, cell.sight, (field ~ sign) - sign)
end

---@param cell cush.TypedValue that has no parts
---@return any
local function number_of(cell)
  if #cell.bytes < cell.type.bytes or cell.written:find("\0", 1, true) then return nil end
  return types.decode(cell.type, cell.bytes)
end

--- A reference stands for what it refers to.
---@param cell cush.TypedValue
---@return cush.TypedValue
function values.referent(cell)
  local type = cell.type
  return type.kind == "reference" and type.element and values.at(type.element, cell.sight, number_of(cell)) or cell
end

local WHOLE_ITEMS, EDGE_ITEMS, MAX_CHANGES = 16, 4, 4

--- Returns a cell as text, in the form of C's initialisers. A long array shows its ends.
---@param cell cush.TypedValue
---@return string
function values.show(cell)
  local type, texts = cell.type, {}
  if not types.has_parts(type) then
    local value = number_of(cell)
    local is_address = value and type.kind ~= "scalar" and type.kind ~= "record"
    return is_address and arrays.pointer(cell.sight.arrays, value, type) or types.show(type, value)
  end
  for i, member in ipairs(types.members(type)) do
    texts[i] = ("%s = %s"):format(member.name, values.show(member_of(cell, member)))
  end
  local length, index = type.length or 0, 0
  local is_long = length > (type.element and types.has_parts(type.element) and EDGE_ITEMS or WHOLE_ITEMS)
  local edge = length > WHOLE_ITEMS and not types.has_parts(type.element) and EDGE_ITEMS or EDGE_ITEMS // 2
  while index < length do
    if is_long and index == edge then texts[#texts + 1], index = "...", length - edge end
    texts[#texts + 1], index = values.show(part_of(cell, type.element, index * type.element.bytes)), index + 1
  end
  return "{" .. table.concat(texts, ", ") .. "}"
end

--- Says how a variable differs from what it was, or nothing if it does not.
---@param name string
---@param old? cush.TypedValue
---@param new cush.TypedValue
---@return string?
function values.change(name, old, new)
  if not new.written:find("\1") or old and old.bytes == new.bytes and old.written == new.written then return nil end
  if not (old and old.written:find("\1")) and new.type.kind ~= "array" then return name .. " = " .. values.show(new) end
  old = old and #old.bytes == #new.bytes and old or values.at(new.type, new.sight)
  if not types.has_parts(new.type) then return ("%s = %s (was %s)"):format(name, values.show(new), values.show(old)) end
  local texts, count, at = {}, 0, 0
  local size = math.max(types.innermost(new.type).bytes, 1)
  while at < #new.bytes do
    if old.bytes:sub(at + 1, at + size) ~= new.bytes:sub(at + 1, at + size)
      or old.written:sub(at + 1, at + size) ~= new.written:sub(at + 1, at + size) then
      count = count + 1
      if count <= MAX_CHANGES then
        local path, part = types.part_at(new.type, at, size)
        texts[count] = ("%s%s = %s"):format(name, path, values.show(part_of(new, part, at)))
      end
    end
    at = at + size
  end
  if count > MAX_CHANGES then texts[#texts + 1] = ("and %d more of %s"):format(count - MAX_CHANGES, name) end
  return table.concat(texts, ", ")
end

---@type table<table, cush.TypedValue>
local cells = setmetatable({}, { __mode = "k" })
local Value = { __name = "cush.value", noun = "a kernel's value" }

--- Returns a cell for the user: a number, a boolean, an object, or nil if nothing wrote it.
---@param cell cush.TypedValue
---@return any
function values.for_user(cell)
  cell = values.referent(cell)
  if not types.has_parts(cell.type) and (cell.type.kind ~= "pointer" or not number_of(cell)) then
    return number_of(cell)
  end
  local object = setmetatable({}, Value)
  cells[object] = cell
  return object
end

--- Returns an element or a member. A pointer's members are those of what it leads to.
---@param cell cush.TypedValue
---@param key any
---@return cush.TypedValue
function values.inside(cell, key)
  cell = values.referent(cell)
  local type = cell.type
  if type.kind == "pointer" and type.element and type.element.bytes > 0 then
    local is_member = key == tostring(key)
    local start = number_of(cell)
    local address = start and start + (is_member and 0 or args.integer(key, "the index")) * type.element.bytes
    if address and not cell.sight.read(address, type.element.bytes) then
      args.fail("there is nothing at [%s] of %s", is_member and 0 or key, values.show(cell))
    end
    local target = values.at(type.element, cell.sight, address)
    return is_member and values.inside(target, key) or target
  end
  if type.kind == "array" then
    return part_of(cell, type.element, args.index(key, "index", type.length, "elements") * type.element.bytes)
  end
  local names = {}
  for i, member in ipairs(types.members(type)) do
    if member.name == key then return member_of(cell, member) end
    names[i] = member.name
  end
  args.fail("%s has no member %s%s", type.name or "this value", args.describe(key), args.suggest(key, names))
  return cell
end

function Value.__index(object, key) return values.for_user(values.inside(cells[object], key)) end
function Value.__newindex() args.fail("the debugger cannot change a kernel's values") end
function Value.__tostring(object) return values.show(cells[object]) end
function Value.__concat(a, b) return tostring(a) .. tostring(b) end

function Value.__len(object)
  local type = cells[object].type
  if type.kind ~= "array" then args.fail("only an array has a length; this is a %s", type.name or type.kind) end
  return type.length
end

return values
