--- Turns one thread's events into its steps and accesses.
local assignments = require("cush.debug.assignments")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local listing = require("cush.inspect.listing")
local threads = require("cush.inspect.threads")
local tool = require("cush.inspect.tool")

local trace = {}

---@class cush.TraceAccess
---@field action "read"|"write"|"atomic"
---@field line integer
---@field buffer? string none for a local array or a stray pointer
---@field space? "global"|"shared"|"const"
---@field index? integer in the elements of the kernel's pointer
---@field offset_bytes integer from the buffer's start
---@field element string as it is shown: "tile[2][5]"
---@field dtype string of the value
---@field value? number read, or written; none for a refused read or atomic
---@field before? number what an atomic found
---@field refused? "out-of-bounds"|"misaligned"
---@field reason? string why it was refused
---@field count? integer of elements, for a bulk copy or a wgmma, which show no values
---@field rank? integer of the block whose shared memory it is, if that is another
---@field is_unset? boolean nothing had written what was read

---@class cush.TraceStep
---@field file string
---@field line integer
---@field source string
---@field round? integer of the innermost loop, from 1
---@field accesses cush.TraceAccess[]
---@field assignments cush.Assignment[] that changed a local variable
---@field mistakes? string[] the kinds of those that are no refused access

---@class cush.TraceRound
---@field round integer
---@field is_wrong? boolean it holds a mistake
---@field [integer] cush.TraceStep|cush.TraceLoop

---@class cush.TraceLoop
---@field count integer of rounds; a very long loop's list lacks those in the middle
---@field rounds cush.TraceRound[]

---@class cush.Trace: cush.Inspection
---@field who cush.Who
---@field steps cush.TraceStep[] in order
---@field accesses cush.TraceAccess[] of all the steps
---@field outline (cush.TraceStep|cush.TraceLoop)[] the steps again, inside their loops
---@field is_complete boolean whether `steps` lacks nothing

--- The dtype in which an access's bytes are shown: the array's own, unless the kernel used another.
---@param event table
---@param array? cush.ListedArray
---@return cush.Dtype
local function dtype_of(event, array)
  local kind, bits = (event.type or "b8"):match("^(%a+)(%d+)")
  local bytes = math.max(math.min(tonumber(bits) // 8, 8), 1)
  local own = array and array.dtype and dtypes.of(array.dtype)
  local float = (kind == "f" or kind == "bf") and dtypes.of(kind .. bits)
  local fits = own and event.bytes % own.bytes == 0 and event.offset_bytes % own.bytes == 0
  if own and fits and not (float and float.bytes ~= own.bytes) and not (float and own.kind ~= "f") then return own end
  return float or dtypes.sized(bytes == 1 and "u" or "i", bytes)
end

--- Names the place of an access: "x[3]", "tile[2][5]", "points[7].y" or "pairs[1]+8".
---@param array cush.ListedArray
---@param offset_bytes integer
---@param element_bytes integer
---@param bytes integer
---@return string
local function element_of(array, offset_bytes, element_bytes, bytes)
  local index, rest, row = offset_bytes // element_bytes, offset_bytes % element_bytes, array.row_length
  local text = ("%s[%d]"):format(array.name, index)
  if array.is_scalar and index == 0 then text = array.name end
  if row and index >= 0 then text = ("%s[%d][%d]"):format(array.name, index // row, index % row) end
  if bytes < element_bytes and array.dtype and rest % bytes == 0 and element_bytes <= 4 * bytes then
    return text .. "." .. ("xyzw"):sub(rest // bytes + 1, rest // bytes + 1)
  end
  return (rest > 0 or bytes < element_bytes) and ("%s+%d"):format(text, rest) or text
end

local REASONS = {
  null = "the pointer is null", freed = "that memory was freed", wild = "the address is in no buffer",
  constant = "kernels may only read it", rank = "the cluster has no such block",
}

--- An access for each element that the event used, or one in all if it was refused.
---@param event table
---@param array? cush.ListedArray
---@return cush.TraceAccess[]
local function accesses_of(event, array)
  local dtype, list = dtype_of(event, array), {}
  local element_bytes = array and array.element_bytes > 0 and array.element_bytes or dtype.bytes
  for at = 0, (event.mistake or event.is_run) and 0 or event.bytes - dtype.bytes, dtype.bytes do
    local offset = event.offset_bytes + at
    local access = { action = event.action, offset_bytes = offset, dtype = dtype.name, is_unset = event.is_unset }
    local function decode(bytes) return bytes and core.decode(bytes:sub(at + 1, at + dtype.bytes), dtype.name) end
    access.value, access.before = decode(event.value), decode(event.before)
    if array then
      access.buffer, access.space, access.index = array.name, array.space, offset // element_bytes
      access.element = element_of(array, offset, element_bytes, dtype.bytes)
    elseif event.cause == "local" then
      access.index = offset // element_bytes
      access.element = ("element %d of a local array"):format(access.index)
    else
      access.element = event.mistake and ("address 0x%x"):format(offset) or ("byte %d of a buffer"):format(offset)
    end
    if event.is_run then
      access.count = event.bytes // element_bytes
      access.element = array and ("%s to %s"):format(access.element,
        element_of(array, offset + event.bytes - dtype.bytes, element_bytes, dtype.bytes)) or access.element
    end
    if event.rank then
      access.rank, access.element = event.rank, ("%s of rank %d"):format(access.element, event.rank)
    end
    access.refused, access.reason = event.mistake, REASONS[event.cause]
    if array and event.cause == "range" then access.reason = ("it holds %d"):format(array.bytes // element_bytes) end
    if event.mistake or event.is_run or event.used_bytes >> at & (1 << dtype.bytes) - 1 ~= 0 then
      list[#list + 1] = access
    end
  end
  return list
end

--- Moves a loop's last round out of it, where that is only the test that ended the loop, or where
--- the loop is one line that ran once, as the `do { } while (0)` of a macro is.
---@param loop cush.TraceLoop
---@param around table the list that ends with the loop
---@param is_tested_out boolean
local function close_loop(loop, around, is_tested_out)
  local last = loop.rounds[#loop.rounds]
  local is_on_one_line = last[1] and last[1].line and last[1].line == last[#last].line
  if not (is_on_one_line and (is_tested_out or loop.count == 1 and #last == 1)) then return end
  loop.rounds[#loop.rounds], loop.count = nil, loop.count - 1
  if loop.count == 0 then around[#around] = nil end
  for _, item in ipairs(last) do
    item.round, around[#around + 1] = item.line and around.round, item
  end
end

--- Gives the result its steps, accesses and outline.
---@param result cush.Trace
---@param seen cush.ToolResults
---@param unit cush.Unit
---@param read_assignment fun(event: table): cush.Assignment?
local function replay(result, seen, unit, read_assignment)
  local places, loops, steps = {}, {}, result.steps
  ---@type any[] the outline, and then the open round of each loop
  local lists = { result.outline }
  for _, event in ipairs(seen.events) do
    local list, step = lists[#lists], steps[#steps]
    if event.kind == "line" then
      local place = places[event.line] or tool.locate(unit, seen.lines[event.line].file, seen.lines[event.line].line)
      step = {
        file = place.file, line = place.line, source = place.source, round = list.round, accesses = {},
        assignments = {},
      }
      places[event.line], steps[#steps + 1], list[#list + 1] = place, step, step
    elseif event.kind == "round" then
      if event.round == 1 then
        loops[#loops + 1] = { count = 0, rounds = {} }
        list[#list + 1] = loops[#loops]
      end
      local loop, round = loops[#loops], { round = event.round }
      result.is_complete = result.is_complete and event.round == loop.count + 1
      loop.count, loop.rounds[#loop.rounds + 1], lists[#loops + 1] = event.round, round, round
    elseif event.kind == "leave" or event.kind == "tested out" then
      lists[#lists] = nil
      close_loop(table.remove(loops), lists[#lists], event.kind == "tested out")
    elseif event.kind == "assignment" then
      local made = step and step.assignments or {}
      made[#made + 1] = read_assignment(event)
    elseif event.kind == "access" and step then
      for _, access in ipairs(accesses_of(event, seen.arrays[event.array])) do
        access.line = step.line
        step.accesses[#step.accesses + 1], result.accesses[#result.accesses + 1] = access, access
      end
    elseif step and (event.mistake ~= "uninitialized" or event.cause == "variable") then
      step.mistakes = step.mistakes or {}
      table.insert(step.mistakes, event.cause == "interrupt" and "interrupted" or event.mistake)
    end
    for i = 2, (event.mistake or event.is_unset) and #lists or 0 do lists[i].is_wrong = true end
  end
end

local Trace = tool.class("trace", "a trace", listing.show)

---@param launch cush.Launch
---@param choice any
---@param ... any the kernel's arguments
---@return cush.Trace
function trace.run(launch, choice, ...)
  local about = tool.describe(launch, "trace")
  local block, thread = threads.choose(choice, about, "trace")
  local seen, result = tool.run("trace", launch, { block, thread }, ...)
  ---@cast result cush.Trace
  result.who = threads.who(block, thread, about)
  result.steps, result.accesses, result.outline, result.is_complete = {}, {}, {}, not seen.is_cut
  replay(result, seen, about.kernel.unit, assignments.reader(core.scopes(launch), seen.arrays))
  if seen.is_cut then table.insert(result.outline, { note = "the thread went on, but the trace is full" }) end
  return tool.finish(result, Trace)
end

return trace
