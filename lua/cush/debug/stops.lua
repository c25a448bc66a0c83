--- Prints where a debugger stands: why it stopped, the source around, and what changed.
local arrays = require("cush.debug.arrays")
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local layout = require("cush.base.layout")
local style = require("cush.base.style")
local threads = require("cush.inspect.threads")
local tool = require("cush.inspect.tool")
local values = require("cush.debug.values")

local stops = {}

local LINES_AROUND, LANES_IN_A_ROW = 2, 8

--- Each variable on a line.
---@param seen? cush.Scope
---@return string
function stops.variables(seen)
  local lines = {}
  for _, name in ipairs(seen and seen.names or {}) do
    layout.say(lines, ("%s = %s"):format(name, values.show(assert(seen).cells[name])))
  end
  return #lines > 0 and table.concat(lines, "\n") or "no variables"
end

--- The values of a warp's lanes, in rows.
---@param texts string[]
---@return string
function stops.lanes(texts)
  local lines, width = {}, 0
  for _, text in ipairs(texts) do width = math.max(width, #text) end
  local per_row = LANES_IN_A_ROW
  while per_row > 1 and per_row * (width + 2) + #"lane 00:" > layout.width() do per_row = per_row // 2 end
  for i, text in ipairs(texts) do
    if (i - 1) % per_row == 0 then lines[#lines + 1] = ("lane %2d:"):format(i - 1) end
    lines[#lines] = lines[#lines] .. layout.right(text, width + 2)
  end
  return table.concat(lines, "\n")
end

---@param state cush.DebugState
---@param lines string[]
local function add_reason(state, lines)
  local stop = state.stop
  if stop.reason == "watch" then
    local watch, at = state.watches[stop.watch], state.view.lines[stop.line]
    local bytes = core.memory_of(state.stepper, stop.block, stop.thread, watch.address, watch.bytes)
    local now = bytes and arrays.elements(state.view.arrays, { address = watch.address, value = bytes }) or {}
    layout.say(lines, ("line %d wrote %s"):format(tool.locate(state.about.kernel.unit, at.file, at.line).line,
      #now == 1 and now[1].text or watch.name), "  ", "warning")
  elseif stop.findings and stop.findings[1] then
    lines[#lines + 1] = tostring(stop.findings[1])
  elseif stop.reason == "interrupt" then
    lines[#lines + 1] = "interrupted"
  end
end

---@param state cush.DebugState
---@param at {file: string, line: integer}
---@param lines string[]
local function add_source(state, at, lines)
  local unit, places = state.about.kernel.unit, {}
  for number = math.max(at.line - LINES_AROUND, 1), at.line + LINES_AROUND do
    local place = compile.source_line(unit, at.file, number) and tool.locate(unit, at.file, number)
    if place and place.source:find("%S") then places[#places + 1], places[place] = place, number == at.line end
  end
  local indent = tool.shared_indent(places)
  for _, place in ipairs(places) do
    for n, piece in ipairs(tool.source_lines(place.source, indent, layout.width() - 9)) do
      local margin = ("%s%4s | "):format(n == 1 and places[place] and "=>" or "  ", n == 1 and place.line or "")
      lines[#lines + 1] = style.paint(margin .. piece, places[place] and "bold" or "dim")
    end
  end
end

--- In a call that was just entered, only its own single values are told.
---@param state cush.DebugState
---@param lines string[]
local function add_changes(state, lines)
  local now, before, stop, texts = state.scope, state.earlier, state.stop, {}
  local olds = before and before.cells
  for _, name in ipairs(now and now.names or {}) do
    local cell = assert(now).cells[name]
    local is_told = olds or cell.type.kind ~= "array" and not assert(now).outer[name]
    texts[#texts + 1] = is_told and values.change(name, olds and olds[name] or nil, cell) or nil
  end
  if #texts > 0 then layout.say(lines, "  " .. table.concat(texts, ", "), "    ", "number") end
  texts = {}
  for _, write in ipairs(stop.writes or {}) do
    for _, element in ipairs(arrays.elements(state.view.arrays, write)) do texts[#texts + 1] = element.text end
  end
  local more = stop.writes and stop.write_count - #stop.writes or 0
  texts[#texts + 1] = more > 0 and ("and %d more"):format(more) or nil
  if #texts > 0 then layout.say(lines, "  wrote " .. table.concat(texts, ", "), "    ", "green") end
end

---@param d cush.Debugger
---@param state cush.DebugState
---@return string
function stops.show(d, state)
  if state.news then return layout.clean(state.news) end
  local lines, seen, who = {}, state.scope, threads.name(d.who, state.about)
  add_reason(state, lines)
  if seen then
    local place = d.line and (", %s line %d"):format(d.file, d.line) or ""
    local within = seen.function_name or state.about.kernel.name
    layout.say(lines, ("%s, in %s%s"):format(who, within, place), "  ", "heading")
    if d.line then add_source(state, state.view.lines[seen.line], lines) end
  else
    layout.say(lines, (state.stop.is_over and "the launch" or who) .. " has ended", "  ", "heading")
  end
  add_changes(state, lines)
  return table.concat(lines, "\n")
end

return stops
