--- The arrays of a launch, in the types that the source gives them, and the names of their elements.
local args = require("cush.base.args")
local dtypes = require("cush.base.dtypes")
local types = require("cush.debug.types")

local arrays = {}

---@param element cush.SourceType
---@return cush.SourceType
local function array_of(element) return { kind = "array", element = element, length = 0, bytes = 0 } end

---@param array cush.LaunchArray
---@param view cush.View
---@param k cush.Kernel
---@param values any[] the kernel's arguments
---@return cush.SourceType?
local function type_of(array, view, k, values)
  local own_body, fallback = nil, nil
  for number, body in ipairs(view.bodies) do own_body = own_body or body.function_id == view.function_id and number end
  for _, variable in ipairs(view.locals) do
    local type, is_own = variable.type, variable.body == own_body
    if variable.name == array.name then
      local leads_to = variable.is_param and is_own and type.kind == "pointer" and type.element
      if leads_to and leads_to.bytes > 0 and array.space == "global" then return array_of(leads_to) end
      local fits = type.bytes == array.bytes or type.length == 0
      if not variable.is_param and variable.home >= 0 and fits then fallback = is_own and type or fallback or type end
    end
  end
  for i, param in ipairs(k.params) do
    local dtype = param.name == array.name and (args.is_buffer(values[i]) and values[i].dtype or param.dtype)
    if dtype then return array_of(types.of_dtype(dtype)) end
  end
  return fallback
end

--- Gives each array of a view its type, where that is known.
---@param view cush.View
---@param k cush.Kernel
---@param values any[] the kernel's arguments
function arrays.add_types(view, k, values)
  for _, array in ipairs(view.arrays) do array.type = type_of(array, view, k, values) end
end

--- The array that holds an address.
---@param list cush.LaunchArray[]
---@param address integer
---@return cush.LaunchArray?
function arrays.holding(list, address)
  for _, array in ipairs(list) do
    if array.name and address >= array.address and address < array.address + array.bytes then return array end
  end
end

--- The array that holds an address, or else the one that a refused access missed most narrowly.
---@param list cush.LaunchArray[]
---@param address integer
---@return cush.LaunchArray?
local function nearest(list, address)
  local found, least = nil, 1 << 32
  for _, array in ipairs(list) do
    local gap = math.max(array.address - address, address - (array.address + array.bytes - 1))
    if array.name and gap < least then found, least = array, gap end
  end
  return arrays.holding(list, address) or found
end

--- The type of a value as PTX names it, such as "f32" or "b16".
---@param name? string
---@param bytes integer
---@return cush.SourceType
local function type_of_ptx(name, bytes)
  local is_float = name and name:find("^b?f%d+$") and dtypes.of(name)
  return types.of_dtype(is_float and name or dtypes.sized(bytes == 1 and "u" or "i", math.min(bytes & -bytes, 8)).name)
end

---@class cush.Element
---@field buffer? string
---@field space? string
---@field index? integer in the elements of the kernel's pointer, counting through all the axes of an array
---@field element string as it is shown: "tile[2][5]"
---@field value? number|boolean none if nothing had written it
---@field text string the element with its value

--- The numbers that some bytes of memory hold, each with its name.
---@param list cush.LaunchArray[]
---@param access cush.Bytes
---@return cush.Element[]
function arrays.elements(list, access)
  local array, found, at = nearest(list, access.address), {}, 0
  local bytes = access.bytes or #access.value
  local own = type_of_ptx(access.type, bytes)
  local whole = array and array.type or array_of(own)
  while at < bytes do
    local offset = access.address + at - (array and array.address or 0)
    local path, part, rest = types.part_at(whole, offset, 1)
    -- Bytes that are used as another type, as dynamic shared memory often is, show as that type.
    local is_other = types.has_parts(part) or part.bytes == 0 or rest > 0 or part.bytes > bytes - at
      or own.letter == "f" and part.letter ~= "f"
    if is_other then path, part = path .. (rest > 0 and "+" .. rest or ""), own end
    local entry = { element = array and array.name .. path or ("address 0x%x"):format(offset) }
    if array then
      entry.buffer, entry.space = array.name, array.space
      entry.index = offset // math.max(types.innermost(whole).bytes, 1)
    end
    if access.value and at + part.bytes <= #access.value then
      entry.value = types.decode(part, access.value:sub(at + 1))
    end
    entry.text = ("%s = %s"):format(entry.element, types.show(part, entry.value))
    if not array or offset < 0 or offset >= array.bytes then entry.text = entry.element .. " (refused)" end
    found[#found + 1], at = entry, at + part.bytes
  end
  return found
end

--- A pointer as text: "&x[3]".
---@param list cush.LaunchArray[]
---@param address integer
---@param type cush.SourceType the pointer's
---@return string
function arrays.pointer(list, address, type)
  local array, size = arrays.holding(list, address), math.max(type.element and type.element.bytes or 1, 1)
  if not array then return types.show(type, address) end
  local whole = array.type or array_of({ kind = "scalar", bytes = size })
  local path, _, rest = types.part_at(whole, address - array.address, size)
  return ("&%s%s%s"):format(array.name, path, rest > 0 and "+" .. rest or "")
end

--- The array with a name.
---@param list cush.LaunchArray[]
---@param name any
---@param operation string
---@return cush.LaunchArray
function arrays.named(list, name, operation)
  local names = {}
  args.string(name, operation .. ": the array's name")
  for _, array in ipairs(list) do
    if array.name == name then return array end
    names[#names + 1] = array.space ~= "local" and array.space ~= "param" and array.name or nil
  end
  args.fail("%s: no array is named '%s'%s; the launch has %s", operation, name, args.suggest(name, names),
    #names > 0 and table.concat(names, ", ") or "none")
  return list[1]
end

--- Where an element is in its array.
---@param array cush.LaunchArray
---@param index any a number, or one for each axis
---@param operation string
---@param shape? integer[] of the buffer, if the array is one
---@return integer offset_bytes
---@return integer bytes
function arrays.locate(array, index, operation, shape)
  if not array.type then args.fail("%s: the type of %s is not known", operation, array.name) end
  local type, subject = array.type --[[@as cush.SourceType]], operation .. ": index"
  local bytes = math.max(types.innermost(type).bytes, 1)
  if args.is_plain_table(index) then
    local lengths, flat = shape or {}, 0
    while not shape and type.kind == "array" do
      lengths[#lengths + 1] = type.length > 0 and type.length or array.bytes // math.max(type.element.bytes, 1)
      type = type.element
    end
    if #index ~= #lengths then
      args.fail("%s has %d numbers, and %s takes %d", subject, #index, array.name, #lengths)
    end
    for axis, length in ipairs(lengths) do
      flat = flat * length + args.index(index[axis], subject, length, "along that axis of " .. array.name)
    end
    index = flat
  end
  if index == nil and array.bytes == bytes then index = 0 end
  return args.index(index, subject, array.bytes // bytes, "elements in " .. array.name) * bytes, bytes
end

return arrays
