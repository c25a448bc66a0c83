--- Prints a trace: its lines with their accesses, and its loops folded.
local format = require("cush.base.format")
local layout = require("cush.base.layout")
local style = require("cush.base.style")
local threads = require("cush.inspect.threads")
local tool = require("cush.inspect.tool")

local listing = {}

--- A loop of up to this many rounds is shown whole.
local WHOLE_ROUNDS = 3
local MAX_LINES, TAIL_LINES, MAX_STEP_ACCESSES, MAX_SUMMARIES, MAX_BARS = 160, 40, 8, 6, 6

--- A line of source, or a note that may belong under one. Only those that get shown are laid out.
---@alias cush.ListingEntry {depth: integer, step: cush.TraceStep?, text: string?, paint: string?}

---@class cush.Page
---@field entries cush.ListingEntry[]
---@field depth integer of loops
---@field is_complete boolean whether the trace lacks no round
---@field file? string of the last line of source
---@field upkeep? cush.TraceStep a loop's line that was not shown, whose assignments go with the next round
---@field last? cush.TraceStep that line, unless a loop began or ended since

---@param page cush.Page
---@param text string
---@param paint string
---@param under? cush.TraceStep
local function note(page, text, paint, under)
  page.entries[#page.entries + 1] = { depth = page.depth, text = text, paint = paint, step = under }
end

---@param value number
---@param dtype string
---@return string
local function show_value(value, dtype)
  if dtype ~= "char" then return format.number(value, dtype) end
  return "'" .. format.escape(string.char(value --[[@as integer]])) .. "'"
end

local VERBS = { read = "read", write = "wrote", atomic = "updated" }
local COLOURS = { read = "cyan", write = "green", atomic = "magenta" }

---@param access cush.TraceAccess
---@return string text
---@return string paint
local function describe(access)
  local text = ("%-5s %s"):format(VERBS[access.action], access.element)
  if access.is_unset then return text .. ", which nothing had written", "warning" end
  if access.before then
    text = ("%s from %s to %s"):format(text, show_value(access.before, access.dtype),
      show_value(access.value, access.dtype))
  elseif access.value then
    text = text .. " = " .. show_value(access.value, access.dtype)
  end
  if not access.refused then return text, COLOURS[access.action] end
  return ("%s  REFUSED, %s%s"):format(text, access.refused, access.reason and ": " .. access.reason or ""), "error"
end

--- Appends the steps of a list, at any depth.
---@param list table
---@param steps cush.TraceStep[]
local function flatten(list, steps)
  for _, item in ipairs(list) do
    if item.rounds or not item.line then flatten(item.rounds or item, steps) else steps[#steps + 1] = item end
  end
end

--- Tells many accesses in a line for each buffer and action.
---@param page cush.Page
---@param steps {accesses: cush.TraceAccess[]}[]
---@param under? cush.TraceStep
local function summarise(page, steps, under)
  local groups = {}
  for _, step in ipairs(steps) do
    for _, access in ipairs(step.accesses) do
      local key = ("%s %s %s"):format(access.action, access.buffer, access.refused)
      if not groups[key] then
        groups[key] = { count = 0, least = access, greatest = access }
        groups[#groups + 1] = groups[key]
      end
      local group = groups[key]
      group.count = group.count + 1
      if access.offset_bytes < group.least.offset_bytes then group.least = access end
      if access.offset_bytes > group.greatest.offset_bytes then group.greatest = access end
    end
  end
  for i, group in ipairs(groups) do
    if i > MAX_SUMMARIES then return note(page, "and other buffers", "dim", under) end
    local least, greatest = group.least, group.greatest
    local range = least == greatest and least.element
      or ("%s to %s"):format(least.element:gsub(" to .*", ""), (greatest.element:gsub(".* to ", "")))
    local times = group.count > 1 and (", %d times"):format(group.count) or ""
    note(page, ("%-5s %s%s%s"):format(VERBS[least.action], range, times,
      least.refused and "  REFUSED" or ""), least.refused and "error" or COLOURS[least.action], under)
  end
end

---@param page cush.Page
---@param step cush.TraceStep
local function show_step(page, step)
  local is_bare = #step.accesses == 0 and not step.mistakes
  if is_bare and step.source:gsub("^([%s{};]*)%]=*%].*", "%1"):find("^[%s{};]*$") then return end
  if page.file and step.file ~= page.file then note(page, "in " .. step.file .. ":", "name") end
  if not (page.last and page.last.line == step.line and page.last.file == step.file) then
    page.entries[#page.entries + 1] = { depth = page.depth, step = step }
  end
  page.file, page.last = step.file, step
  for i, access in ipairs(step.accesses) do
    if i == MAX_STEP_ACCESSES and #step.accesses > i then
      summarise(page, { { accesses = table.move(step.accesses, i, #step.accesses, 1, {}) } }, step)
      break
    end
    local text, paint = describe(access)
    note(page, text, paint, step)
  end
  local changes, upkeep = {}, page.upkeep
  for _, list in ipairs({ upkeep and upkeep.line == step.line and upkeep.assignments or {}, step.assignments }) do
    for _, assignment in ipairs(list) do
      changes[math.min(#changes, MAX_STEP_ACCESSES) + 1] = #changes < MAX_STEP_ACCESSES and assignment.text or "..."
    end
  end
  page.upkeep = nil
  if #changes > 0 then note(page, "set   " .. table.concat(changes, ", "), "number", step) end
  for _, mistake in ipairs(step.mistakes or {}) do note(page, "error: " .. mistake, "error", step) end
end

local show_list

--- Shows the first and last rounds, and the first with a mistake; the others are summed up.
---@param page cush.Page
---@param loop cush.TraceLoop
local function show_loop(page, loop)
  local folded, shown, has_wrong = {}, 0, false
  for i, round in ipairs(loop.rounds) do
    if loop.count <= WHOLE_ROUNDS or i == 1 or i == #loop.rounds or round.is_wrong and not has_wrong then
      if round.round > shown + 1 then
        local rounds = round.round > shown + 2 and ("rounds %d to %d"):format(shown + 1, round.round - 1)
        note(page, "... " .. (rounds or ("round %d"):format(shown + 1)), "bold")
        local steps = {}
        flatten(folded, steps)
        page.depth = page.depth + 1
        if #folded == round.round - 1 - shown and page.is_complete then summarise(page, steps) end
        page.depth = page.depth - 1
      end
      note(page, ("round %d of %d"):format(round.round, loop.count), "bold")
      page.depth, page.last = page.depth + 1, nil
      local before = round.round > 1 and loop.rounds[i - 1].round == round.round - 1 and loop.rounds[i - 1]
      local last = before and #before > 1 and before[#before] or nil
      if round.round > 1 then page.upkeep = last --[[@as cush.TraceStep?]] end
      show_list(page, round)
      page.depth, folded, shown, has_wrong = page.depth - 1, {}, round.round, has_wrong or round.is_wrong or false
    else
      folded[#folded + 1] = round
    end
  end
  page.last, page.upkeep = nil, nil
end

--- The line at which a list starts.
---@param list table
---@return integer?
local function first_line(list)
  local item = list[1]
  return item and (item.rounds and first_line(item.rounds[1]) or item.line)
end

--- A loop's own line runs before it, at the end of each round and after it. Those tell nothing.
---@param list table
---@param i integer
---@return boolean
local function is_loop_upkeep(list, i)
  local step, before, after = list[i], list[i - 1], list[i + 1]
  if #step.accesses > 0 or step.mistakes then return false end
  for _, neighbour in pairs({ before, after }) do
    if neighbour.rounds and first_line(neighbour.rounds[1]) == step.line then return true end
  end
  return list.round ~= nil and not after and i > 1 and first_line(list) == step.line
end

---@param page cush.Page
---@param list table
function show_list(page, list)
  for i, item in ipairs(list) do
    if item.rounds then
      show_loop(page, item)
    elseif item.note then
      note(page, "... " .. item.note, "warning")
    elseif is_loop_upkeep(list, i) then
      page.upkeep = item
    else
      show_step(page, item)
    end
  end
end

---@param entry cush.ListingEntry
---@param indent integer that all the source shares
---@param lines string[]
local function lay_out(entry, indent, lines)
  local bars = ("| "):rep(math.min(entry.depth, MAX_BARS) + 1)
  local width = layout.width() - #bars - 6
  local pieces = entry.step and tool.source_lines(entry.step.source, indent, width)
  if entry.text then
    local spaces = pieces and (pieces[1]:match("^ *") .. "  "):sub(1, width // 4) or ""
    pieces = layout.wrap(spaces .. layout.clean(entry.text), width, spaces .. "  ")
  end
  for n, piece in ipairs(pieces or {}) do
    local number = n == 1 and not entry.text and entry.step.line or ""
    lines[#lines + 1] = style.paint(("%5s %s"):format(number, bars), "dim")
      .. (entry.paint and style.paint(piece, entry.paint) or piece)
  end
end

---@param result cush.Trace
---@param lines string[]
function listing.show(result, lines)
  layout.say(lines, ("trace of %s: %s"):format(result.kernel, threads.name(result.who, result)), "  ", "heading")
  local page = { entries = {}, depth = 0, is_complete = result.is_complete }
  show_list(page, result.outline)
  local entries, count, sources = page.entries, #page.entries, {}
  if count > MAX_LINES then
    entries = table.move(entries, 1, MAX_LINES - TAIL_LINES - 1, 1, {})
    local text = ("... %d lines are left out; `steps` has them"):format(count - MAX_LINES + 1)
    entries[#entries + 1] = { depth = 0, text = text, paint = "bold" }
    table.move(page.entries, count - TAIL_LINES + 1, count, #entries + 1, entries)
  end
  for _, entry in ipairs(entries) do sources[#sources + 1] = entry.step end
  local indent = tool.shared_indent(sources)
  for _, entry in ipairs(entries) do lay_out(entry, indent, lines) end
  if #result.accesses == 0 then layout.say(lines, "this thread touched no buffer", "  ", "dim") end
end

return listing
