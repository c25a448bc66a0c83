--- Brings a program's kernel and its memory into the shell.
local build = require("cush.program.build")
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local host_places = require("cush.program.places")
local kernel = require("cush.cuda.kernel")

local replay = {}

local DTYPES = {
  float = "f32", double = "f64", int = "i32", ["unsigned int"] = "u32", char = "char", ["signed char"] = "i8",
  ["unsigned char"] = "u8", bool = "u8", short = "i16", ["unsigned short"] = "u16", long = "i64",
  ["unsigned long"] = "u64", ["long long"] = "i64", ["unsigned long long"] = "u64", __half = "f16", half = "f16",
  __nv_bfloat16 = "bf16", pointers = "u64", unsigned = "u32", uint = "u32", uchar = "u8", ushort = "u16",
  size_t = "u64", longlong = "i64", ulonglong = "u64",
}

--- The dtype for the values of a C++ type, or for those of its vectors.
---@param name? string
---@return string?
function replay.dtype_of(name)
  local sign, bits = (name or ""):match("^(u?)int(%d+)_t$")
  return bits and (sign == "u" and "u" or "i") .. bits or name and DTYPES[name:gsub("[1-4]$", "")]
end

---@class cush.Launched: cush.ReportedLaunch
---@field symbol string
---@field recipes cush.Recipe[] that of the kernel's file, and of those that it is linked with

---@param ptx string
---@param launched cush.Launched
---@return cush.Kernel?
local function kernel_in(ptx, launched)
  local unit = compile.try({ source = ptx, flags = {}, instances = {}, is_ptx = true })
  for _, field in ipairs({ "symbol", "name" }) do
    for number, signature in ipairs(unit and unit.signatures or {}) do
      if signature[field] == launched[field] then return kernel.new(unit --[[@as cush.Unit]], number) end
    end
  end
end

--- The kernel as compiled with -G, which names its parameters and follows its source.
---@param launched cush.Launched
---@param is_linked? boolean with the other files, so that it can run
---@return cush.Kernel?
function replay.kernel(launched, is_linked)
  local ptx = build.debug_module(is_linked and launched.recipes or { launched.recipes[1] })
  return ptx and kernel_in(ptx:gsub('(\n%s*%.file%s+%d+%s+")([^"\\]*%.cu)"', function(head, path)
    return head .. host_places.shorten(path) .. '"'
  end), launched)
end

--- An allocation whose written stretches are in a file.
---@class cush.Saved: cush.Allocation
---@field path? string
---@field file? file*
---@field written integer[] a start and a length for each stretch
---@field pointers integer[] the places of the words that point into allocations
---@field is_whole boolean
---@field copy? cush.Buffer of bytes

---@class cush.Snapshot
---@field params string[]
---@field has_arguments boolean
---@field allocations cush.Saved[]
---@field ptx_path? string
---@field ptx_file? file*

--- Opens the files, so that they outlast their folder. Returns whether all is there.
---@param snapshot cush.Snapshot
---@return boolean
function replay.keep(snapshot)
  local is_whole = true
  snapshot.ptx_file = snapshot.ptx_path and io.open(snapshot.ptx_path, "rb")
  for _, saved in ipairs(snapshot.allocations) do
    saved.file = saved.is_whole and io.open(saved.path, "rb") or nil
    is_whole = is_whole and saved.file ~= nil
  end
  return is_whole
end

---@param list cush.Saved[]
---@param address integer
---@return cush.Saved?
local function holder_of(list, address)
  for _, saved in ipairs(list) do
    if saved.copy and address >= saved.address and address <= saved.address + saved.bytes then return saved end
  end
end

--- Points the words of some bytes that lead into an allocation at its copy.
---@param list cush.Saved[]
---@param word string eight bytes
---@return string
local function redirected(list, word)
  local address = ("<j"):unpack(word)
  local saved = holder_of(list, address)
  return saved and ("<j"):pack(saved.copy.address + address - saved.address) or word
end

local PIECE_BYTES = 1 << 24

--- Gives each its `copy`. What was never written stays so.
---@param list cush.Saved[]
---@param homes? table<string, cush.Buffer> for variables, by name
local function restore(list, homes)
  for _, saved in ipairs(list) do
    saved.copy = saved.file and (homes and saved.symbol and homes[saved.name] or core.empty({ saved.bytes }, "u8"))
  end
  for _, saved in ipairs(list) do
    local function part(start, bytes) return core.view(saved.copy, start, { bytes }, "u8") end
    for i = 1, saved.file and saved.file:seek("set") and #saved.written or 0, 2 do
      local stop = saved.written[i] + saved.written[i + 1]
      for start = saved.written[i], stop - 1, PIECE_BYTES do
        local bytes = saved.file:read(math.min(PIECE_BYTES, stop - start))
        core.write(part(start, #bytes), bytes)
      end
    end
    for _, at in ipairs(saved.file and saved.pointers or {}) do
      core.write(part(at, 8), redirected(list, core.read(part(at, 8))))
    end
  end
end

---@param saved cush.Saved
---@param start integer
---@param dtype? string
---@return cush.Buffer
local function view_of(saved, start, dtype)
  local size = dtypes.of(dtype or "u8").bytes
  if start % size ~= 0 then return view_of(saved, start) end
  return core.view(saved.copy, start, { (saved.bytes - start) // size }, dtype or "u8")
end

local FORMATS = { f32 = "<f", f64 = "<d" }

---@param param cush.Param
---@param bytes string
---@param list cush.Saved[]
---@return any
local function argument_of(param, bytes, list)
  if param.kind == "struct" then return (bytes:gsub("........", function(word) return redirected(list, word) end)) end
  local dtype = replay.dtype_of(param.source_type)
  local saved = #bytes == 8 and holder_of(list, (("<j"):unpack(bytes)))
  if saved then return view_of(saved, ("<j"):unpack(bytes) - saved.address, dtype) end
  -- A pointer to the host's memory, or to freed memory, has no counterpart here.
  if param.kind == "pointer" then return 0 end
  return ((FORMATS[param.dtype] or ((dtype or "i"):find("^u") and "<I" or "<i") .. #bytes):unpack(bytes))
end

--- The launch that a finding is about, and its arguments as they were before it.
---@param launched cush.Launched
---@param snapshot cush.Snapshot
---@return {launch: cush.Launch?, args: any[]?}
function replay.launch(launched, snapshot)
  local k = replay.kernel(launched, true) or snapshot.ptx_file and kernel_in(snapshot.ptx_file:read("a"), launched)
  if not k then return {} end
  local launch = kernel.launch(k, launched.grid, launched.block, launched.shared, { cluster = launched.cluster })
  if not snapshot.has_arguments then return { launch = launch } end
  local homes, values = {}, {}
  for name, id in pairs((core.globals(k.unit.program))) do
    homes[name:match("[^:]*$")] = core.variable(k.unit.program, id)
  end
  restore(snapshot.allocations, homes)
  for i, param in ipairs(k.params) do values[i] = argument_of(param, snapshot.params[i], snapshot.allocations) end
  -- What the arguments point into must last as long as they do.
  return { launch = launch, args = setmetatable(values, { snapshot }) }
end

--- The type of an allocation's elements, by the declaration of its pointer or the sizeof in its size.
---@param saved cush.Saved
---@param places cush.Places
---@return string?
local function declared_dtype(saved, places)
  if not saved.at then return nil end
  local name, lines = (saved.name or ""):gsub("%b[]", ""):match("([%w_]*)$"), places:lines_of(saved.at.file)
  for number = saved.at.line, 1, -1 do
    local line = (lines[number] or ""):gsub("%f[%w_]const ", ""):gsub("%f[%w_]static ", ""):gsub("std::", "")
    local declared = name ~= "" and line:find("%*%s*" .. name .. "%f[^%w_]")
      and line:match("^%s*([%w_ ]*[%w_])[%s*]+[%a_]")
    local sized = number == saved.at.line
      and (line:match("sizeof%s*%(%s*([%w_ ]+)%)") or line:match("vector<([%w_ ]+)>"))
    local dtype = replay.dtype_of(sized or nil) or replay.dtype_of(declared or nil)
    if dtype then return dtype end
  end
end

--- The live allocations as buffers, by their names in the program. One whose type is not known has bytes.
---@param list cush.Saved[]
---@param places cush.Places
---@param known table<integer, string> dtypes, by address
---@return table<string, cush.Buffer>
function replay.variables(list, places, known)
  local vars, counts = {}, {}
  restore(list)
  for _, saved in ipairs(list) do
    local name = saved.name or saved.at and "line" .. saved.at.line or "unnamed"
    counts[name] = (counts[name] or 0) + 1
    if saved.copy then
      local dtype = known[saved.address] or declared_dtype(saved, places)
      vars[counts[name] > 1 and name .. "_" .. counts[name] or name] = view_of(saved, 0, dtype)
    end
  end
  return vars
end

return replay
