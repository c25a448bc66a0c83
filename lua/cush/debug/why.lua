--- Answers why an element has its value.
local args = require("cush.base.args")
local arrays = require("cush.debug.arrays")
local core = require("cush.core")
local layout = require("cush.base.layout")
local threads = require("cush.inspect.threads")
local tool = require("cush.inspect.tool")
local types = require("cush.debug.types")

local why = {}

--- An element that a thread read.
---@class cush.Ingredient: cush.Element
---@field who cush.Who
---@field line integer

---@class cush.Why: cush.Inspection
---@field element string
---@field index integer
---@field value? number|boolean|table after the launch; a struct's is by member. None if nothing ever wrote it
---@field text string the element with its value
---@field writes integer how often the launch wrote it
---@field who? cush.Who wrote it last
---@field file? string
---@field line? integer
---@field source? string
---@field reads cush.Ingredient[] what its value came from, as that was before the launch, in the order of reading
---@field through cush.Ingredient[] what the launch itself wrote and read again on the way, as in shared memory
---@field nearest? integer if nothing wrote it: the index of the nearest element that was written
---@field notes string[]

local MAX_ARRAYS, WHOLE_ELEMENTS, EDGE_ELEMENTS = 8, 12, 4

--- "0 to 30 in steps of 2", for sorted indices that are evenly spaced; otherwise their ends.
---@param group cush.Ingredient[]
---@return string
local function span_of(group)
  local first, last = group[1], group[#group]
  local step = first.index and group[2].index - first.index or 0
  for i = 3, step > 0 and #group or 0 do
    if group[i].index - group[i - 1].index ~= step then step = 0 end
  end
  if step == 0 then return ("between %s and %s"):format(first.element, last.element) end
  return ("%s to %s%s"):format(first.element, last.element, step > 1 and " in steps of " .. step or "")
end

--- A paragraph for each array and line. A few elements show in full, and many by their ends.
---@param reads cush.Ingredient[]
---@param verb string
---@param lines string[]
local function show_reads(reads, verb, lines)
  local groups = {}
  for order, read in ipairs(reads) do
    local key = ("%s %d"):format(read.buffer, read.line)
    if not groups[key] then groups[key], groups[#groups + 1] = {}, key end
    table.insert(groups[key], setmetatable({ order = order }, { __index = read }))
  end
  for i, key in ipairs(groups) do
    if i > MAX_ARRAYS then return layout.say(lines, ("  and %d more such lines"):format(#groups - MAX_ARRAYS)) end
    local group, texts = groups[key], {}
    table.sort(group, function(a, b) return a.index ~= b.index and a.index < b.index or a.index == b.index
      and a.order < b.order end)
    for n, read in ipairs(group) do
      local is_shown = #group <= WHOLE_ELEMENTS or n <= EDGE_ELEMENTS or n > #group - EDGE_ELEMENTS
      texts[#texts + 1] = is_shown and read.text or n == EDGE_ELEMENTS + 1 and "..." or nil
    end
    local extent = #group > WHOLE_ELEMENTS and ("%d reads, %s: "):format(#group, span_of(group)) or ""
    layout.say(lines, ("  %s line %d: %s%s"):format(verb, group[1].line, extent, table.concat(texts, ", ")), "    ",
      verb == "from" and "cyan" or "dim")
  end
end

local Why = tool.class("why", "an answer", function(result, lines)
  if result.who then
    layout.say(lines, ("%s, written by %s on line %d"):format(result.text, threads.name(result.who, result),
      result.line), "  ", "heading")
    layout.say(lines, ("%5d | %s"):format(result.line, result.source:match("^%s*(.*)")), "        ")
    show_reads(result.reads, "from", lines)
    show_reads(result.through, "through", lines)
  else
    layout.say(lines, ("%s: nothing in this launch of %s wrote it"):format(result.text, result.kernel), "  ", "heading")
  end
  for _, note in ipairs(result.notes) do layout.say(lines, "  " .. note, "    ") end
end)

---@param result cush.Why
---@param answer cush.Answer
---@param unit cush.Unit
local function add_reads(result, answer, unit)
  local numbers = {}
  for _, read in ipairs(answer.reads) do
    local at = answer.lines[read.line]
    numbers[read.line] = numbers[read.line] or at and tool.locate(unit, at.file, at.line).line or 0
    if read.is_unset then read.value = nil end
    for _, element in ipairs(arrays.elements(answer.arrays, read)) do
      ---@cast element cush.Ingredient
      element.who, element.line = threads.who(read.block, read.thread, result), numbers[read.line]
      table.insert(read.was_passed_on and result.through or result.reads, element)
    end
  end
end

---@param answer cush.Answer
---@param has_reads boolean
---@param unit cush.Unit
---@return string[]
local function notes_on(answer, has_reads, unit)
  local notes, lost = {}, answer.lines[answer.lost_line]
  local function note(condition, text, ...) notes[#notes + 1] = condition and text:format(...) or nil end
  note(answer.writes > 1, "it was %s %d times, by %s", answer.is_atomic and "updated" or "written", answer.writes,
    answer.has_several_writers and "several threads" or "this thread")
  note(not has_reads and not lost and not answer.is_cut, "no element of any array went into it")
  note(answer.is_of_one_block, "what other blocks wrote was not followed")
  note(answer.is_cut, "the launch is too long to follow its value back")
  note(lost, "a value from line %d was not followed further", lost and tool.locate(unit, lost.file, lost.line).line)
  return notes
end

--- Gives the result the element's name and value.
---@param result cush.Why
---@param list cush.LaunchArray[]
---@param access cush.Bytes
local function add_value(result, list, access)
  local parts, texts, members = arrays.elements(list, access), {}, {}
  for i, part in ipairs(parts) do
    texts[i], members[part.element:sub(#result.element + 2)] = part.text, part.value
  end
  result.text, result.value = table.concat(texts, ", "), members
  if parts[1].element == result.element then result.value = parts[1].value end
end

---@param launch cush.Launch
---@param name any
---@param index any
---@param ... any the kernel's arguments
---@return cush.Why
function why.run(launch, name, index, ...)
  local about, given, shape = tool.describe(launch, "why"), { ... }, nil
  local k = about.kernel
  args.string(name, 'why: the name of an array, as in launch:why("out", 0, arguments),')
  threads.choose(0, about, "why")
  local stepper <close> = core.stepper(launch, ...)
  core.seek(stepper, { first_block = 0, steps = 0, told_steps = 0, block = 0, thread = 0 })
  local view = core.stepper_view(stepper)
  arrays.add_types(view, k, given)
  local array = arrays.named(view.arrays, name, "why")
  if array.space == "shared" or array.space == "local" then
    args.fail("why: %s is in %s memory, which ends with the launch; a debugger can watch it", name, array.space)
  end
  for i, param in ipairs(k.params) do
    if param.name == name and args.is_buffer(given[i]) and #given[i].shape > 1 then shape = given[i].shape end
  end
  local offset, bytes = arrays.locate(array, index, "why", shape)
  local answer = core.why(stepper, array.address, array.bytes, offset, bytes)
  answer.arrays = view.arrays

  local report = core.hooks.report(core.findings_so_far(stepper), launch)
  local result = {
    kernel = k.name, grid = about.grid, block = about.block, ok = report.ok, findings = report.findings,
    element = name .. types.part_at(array.type, offset, bytes), index = offset // bytes, writes = answer.writes,
    reads = {}, through = {}, text = "", notes = {},
  }
  add_value(result, view.arrays, { address = array.address + offset, bytes = bytes, value = answer.value })
  if answer.writes > 0 then
    local at = answer.lines[answer.line]
    local place = at and tool.locate(k.unit, at.file, at.line) or { line = 0, source = "" }
    result.who, result.file, result.line = threads.who(answer.block, answer.thread, about), place.file, place.line
    result.source = place.source
    add_reads(result, answer, k.unit)
    result.notes = notes_on(answer, #result.reads + #result.through > 0, k.unit)
  elseif answer.nearest then
    result.nearest = (answer.nearest - array.address) // bytes
    local path = types.part_at(array.type, result.nearest * bytes, bytes)
    result.notes = { "the nearest that it wrote is " .. name .. path }
  else
    result.notes = { "it wrote nothing in " .. name }
  end
  return tool.finish(result, Why)
end

return why
