--- The memory that a launch reaches, and how to put it back as it was.
---
--- The copies are what is kept, and the kernel runs on the originals. So views still overlap, and
--- stored pointers stay true.
local args = require("cush.base.args")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")

local reach = {}

--- Pointers are not looked for in a buffer that is larger, nor among floats.
local MAX_SEARCHED_BYTES = 64 << 20

--- Returns a launch's arguments, packed, with each table or string that stands for a buffer made
--- into one. What is wrong is left for the launch to refuse.
---@param k cush.Kernel
---@param ... any
---@return table
function reach.arguments(k, ...)
  local list = table.pack(...)
  for i, param in ipairs(list.n == #k.params and k.params or {}) do
    local subject = ("%s: argument %d (%s)"):format(k.name, i, param.declaration):gsub(" %(%)$", "")
    local terminator = param.element_bytes > 1 and "" or "\0"
    local function convert(value)
      if type(value) == "string" then return args.buffer(value .. terminator, subject) end
      return args.is_plain_table(value) and core.from_table(value, param.dtype, subject) or value
    end
    if param.kind == "pointer" then
      list[i] = convert(list[i])
    elseif param.kind == "pointers" and args.is_plain_table(list[i]) then
      local entries = {}
      for j = 1, rawlen(list[i]) do entries[j] = convert(list[i][j]) end
      list[i] = entries
    end
  end
  return list
end

--- One buffer that a launch reaches.
---@class cush.Use
---@field name string
---@field buffer cush.Buffer
---@field address integer
---@field source "argument"|"variable"|"pointer"
---@field reads boolean whether the kernel may
---@field writes boolean likewise
---@field is_output boolean whether nothing says that it stays as it is
---@field passes integer how often its bytes count as moved

---@param uses cush.Use[]
---@param use table all of a use but its address
local function add(uses, use)
  if not args.is_buffer(use.buffer) or core.unusable(use.buffer) or use.buffer.nbytes == 0 then return end
  use.address = core.extent(use.buffer)
  uses[#uses + 1] = use
end

--- The buffers that one argument gives the kernel, and their names.
---@param param cush.Param
---@param name string
---@param value any
---@return {[1]: string, [2]: any}[]
local function parts_of(param, name, value)
  if core.fields_of(value) then return { { name, value.buffer } } end
  if param.kind == "pointer" or args.is_buffer(value) then return { { name, value } } end
  if type(value) ~= "table" then return {} end
  if param.kind == "words" then return { { name, rawget(value, "chars") }, { name, rawget(value, "offsets") } } end
  if param.kind ~= "pointers" then return {} end
  local parts = {}
  for i = 1, rawlen(value) do parts[i] = { ("%s[%d]"):format(name, i - 1), value[i] } end
  return parts
end

--- Adds the allocations that pointers held in numbers, structs, variables or buffers lead to.
---@param uses cush.Use[]
---@param arguments table
local function add_pointees(uses, arguments)
  local seen = {}
  local function search(bytes)
    for address, whole in pairs(core.pointees(bytes)) do
      if not seen[address] then
        seen[address] = true
        local name = ("the buffer at 0x%x"):format(address)
        add(uses, { name = name, buffer = whole, source = "pointer", reads = true, writes = true, is_output = true,
          passes = 0 })
      end
    end
  end
  for i = 1, arguments.n do
    if math.type(arguments[i]) == "integer" then search(("<i8"):pack(arguments[i])) end
    if type(arguments[i]) == "string" then search(arguments[i]) end
  end
  for _, use in ipairs(uses) do -- which grows meanwhile
    if use.buffer.nbytes <= MAX_SEARCHED_BYTES and dtypes.of(use.buffer).kind ~= "f" then
      search(core.read(use.buffer):sub(-use.address % 8 + 1))
    end
  end
end

--- Lists what the kernel reaches with these arguments.
---@param k cush.Kernel
---@param arguments table from reach.arguments
---@return cush.Use[]
function reach.uses(k, arguments)
  local uses, effects, untraced = {}, core.effects(k.unit.program, k.number)
  for i, param in ipairs(k.params) do
    local plainly = param.kind == "pointer" and effects[i] or { reads = false, writes = false }
    local is_output = plainly.writes or not param.is_const and param.kind ~= "words"
    if core.fields_of(arguments[i]) then is_output = arguments[i].kind ~= "texture" end
    local reads, writes = plainly.reads or untraced.reads, plainly.writes or untraced.writes and is_output
    local passes = plainly.reads and plainly.writes and 2 or (reads or writes) and 1 or 0
    for _, part in ipairs(parts_of(param, param.name ~= "" and param.name or "argument " .. i, arguments[i])) do
      add(uses, { name = part[1], buffer = part[2], source = "argument", reads = reads, writes = writes,
        is_output = is_output, passes = passes })
    end
  end
  for name, id in pairs(core.globals(k.unit.program)) do
    add(uses, { name = name, buffer = core.variable(k.unit.program, id), source = "variable", reads = true,
      writes = true, is_output = true, passes = 0 })
  end
  if untraced.writes or k.unit.is_ptx then add_pointees(uses, arguments) end
  return uses
end

--- The bytes that some uses cover, each counted once.
---@param uses cush.Use[]
---@param wanted fun(use: cush.Use): boolean
---@return integer
local function covered_bytes(uses, wanted)
  local sorted, total, reached = { table.unpack(uses) }, 0, 0
  table.sort(sorted, function(a, b) return a.address < b.address end)
  for _, use in ipairs(sorted) do
    local last = use.address + use.buffer.nbytes
    if wanted(use) and last > reached then total, reached = total + last - math.max(reached, use.address), last end
  end
  return total
end

--- The bytes of the arguments that are read, plus those of the arguments that are written.
---@param uses cush.Use[]
---@return integer
function reach.moved_bytes(uses)
  return covered_bytes(uses, function(use) return use.passes == 2 or use.passes == 1 and not use.writes end)
    + covered_bytes(uses, function(use) return use.passes > 0 and use.writes end)
end

---@param buffer cush.Buffer
---@return cush.Buffer
function reach.copy(buffer)
  local copy = core.empty(buffer.shape, buffer.dtype)
  core.copy(copy, buffer)
  return copy
end

--- Keeps what the kernel may write, and calls `work(restore)`. The buffers are as they were after
--- each call of `restore`, and at the end, however that comes.
---@param uses cush.Use[]
---@param work fun(restore: fun()): any?
---@return any result of `work`
function reach.preserve(uses, work)
  local copies, was_fresh = {}, {}
  for i, use in ipairs(uses) do
    copies[i], was_fresh[i] = use.writes and reach.copy(use.buffer), select(2, core.extent(use.buffer))
  end
  local function restore()
    for i, use in ipairs(uses) do
      if not core.unusable(use.buffer) then
        if copies[i] then core.copy(use.buffer, copies[i]) end
        core.set_fresh(use.buffer, was_fresh[i])
      end
    end
  end
  -- A Ctrl-C may cut the last `restore` short, and this then finishes the job.
  local is_restored = false
  local _ <close> = setmetatable({}, { __close = function()
    if not is_restored then restore() end
    for _, copy in pairs(copies) do
      if copy then core.free(copy) end
    end
  end })
  local result = work(restore)
  restore()
  is_restored = true
  return result
end

return reach
