--- Steps through one thread of a launch, forward and back.
local args = require("cush.base.args")
local arrays = require("cush.debug.arrays")
local core = require("cush.core")
local results = require("cush.base.results")
local scope = require("cush.debug.scope")
local stops = require("cush.debug.stops")
local threads = require("cush.inspect.threads")
local tool = require("cush.inspect.tool")
local types = require("cush.debug.types")
local values = require("cush.debug.values")

local WARP_LANES = 32

--- What a debugger keeps to itself.
---@class cush.DebugState
---@field launch cush.Launch
---@field about cush.LaunchInfo
---@field stepper cush.Stepper
---@field view cush.View
---@field stop cush.Stop
---@field history cush.Stop[]
---@field scope? cush.Scope
---@field earlier? cush.Scope the same call, when it was last seen
---@field frames cush.Scope[] the calls that were seen and have not returned
---@field breaks table<integer, true|fun(locals: table): any> by the view's lines
---@field watches {address: integer, bytes: integer, block: integer, name: string}[]
---@field was_shown? boolean since the last call
---@field news? string what the last call did, if it did not move

--- A launch that has stopped. It follows one thread, and its methods return it.
---@class cush.Debugger
---@field line? integer the next to run
---@field file? string
---@field locals table<string, any> the variables in scope; one that nothing wrote is nil
---@field who cush.Who
---@field is_done boolean whether the thread has ended
---@field reason? string why it stopped: "step", "break", "watch", "finding", "interrupt" or "end"
---@field finding? cush.Finding that it stopped at
local methods = {}
local Debugger = { __name = "cush.debugger", noun = "a debugger", __index = methods }

---@type table<cush.Debugger, cush.DebugState>
local states = setmetatable({}, { __mode = "k" })

--- `latest` is the one that was last used, which the prompt's commands drive.
---@type {latest: cush.Debugger?, [string]: any}
local debugger = { Debugger = Debugger, methods = methods }

---@param d any
---@param method string
---@return cush.DebugState
local function state_of(d, method)
  if not states[d] then args.fail("%s: call it with a colon, as in d:%s()", method, method) end
  debugger.latest, states[d].news, states[d].was_shown = d, nil, false
  return states[d]
end

---@param seen? cush.Scope
---@return table<string, any>
local function locals_of(seen)
  local locals = {}
  for name, cell in pairs(seen and seen.cells or {}) do locals[name] = values.for_user(cell) end
  return setmetatable(locals, { __tostring = function() return stops.variables(seen) end })
end

--- Takes in where the stepper now stands.
---@param d cush.Debugger
---@param stop cush.Stop
---@return cush.Debugger
local function arrive(d, stop)
  local state = states[d]
  if stop.block ~= state.stop.block or stop.thread ~= state.stop.thread then stop.writes, state.frames = nil, {} end
  state.stop, state.scope = stop, scope.of(state.stepper, state.view, stop.block, stop.thread)
  if state.scope then state.earlier = scope.enter(state.frames, state.scope) end
  local at = state.scope and state.view.lines[state.scope.line]
  local place = at and tool.locate(state.about.kernel.unit, at.file, at.line) or {}
  d.line, d.file, d.locals, d.is_done = place.line, place.file, locals_of(state.scope), not state.scope
  d.who, d.reason = threads.who(stop.block, stop.thread, state.about), stop.reason
  d.finding = stop.findings and stop.findings[1]
  return d
end

---@param d cush.Debugger
---@param motion "step"|"next"|"finish"|"continue"
---@return cush.Debugger
local function move(d, motion)
  local state, breaks = state_of(d, motion), {}
  if d.is_done and motion ~= "continue" then
    state.news = "the thread has ended; back() undoes a move, and continue() runs the others"
    return d
  end
  for line, condition in pairs(state.breaks) do breaks[line] = (condition == true or motion == "continue") or nil end
  table.insert(state.history, state.stop)
  local stop, is_wanted, problem
  repeat
    stop = core.go(state.stepper, motion, breaks, state.watches)
    local seen = stop.reason == "break" and scope.of(state.stepper, state.view, stop.block, stop.thread)
    local condition, ok = seen and state.breaks[seen.line], true
    is_wanted = true
    if type(condition) == "function" then ok, is_wanted = pcall(condition, locals_of(seen or nil)) end
    if not ok then problem, is_wanted = { is_wanted }, true end
  until is_wanted
  stop.is_over = motion == "continue" and stop.reason == "end"
  stop.findings = stop.findings and core.hooks.report(stop.findings, state.launch).findings
  arrive(d, stop)
  if problem then error(problem[1], 0) end
  return d
end

--- Runs to the thread's next line, into any function of yours that it calls.
---@return cush.Debugger
function methods:step() return move(self, "step") end

--- Runs to the thread's next line, over the functions that it calls.
---@return cush.Debugger
function methods:next() return move(self, "next") end

--- Runs until the function returns.
---@return cush.Debugger
function methods:finish() return move(self, "finish") end

--- Runs to a breakpoint, a watched write, any thread's finding, or the launch's end.
---@return cush.Debugger
function methods:continue() return move(self, "continue") end

--- Undoes the last move, exactly.
---@return cush.Debugger
function methods:back()
  local state = state_of(self, "back")
  local stop = state.history[#state.history]
  if not stop then
    state.news = "there is no move to undo"
    return self
  end
  core.seek(state.stepper, stop)
  state.history[#state.history], stop.writes = nil, nil
  return arrive(self, stop)
end

--- Stops whenever the thread comes to a line, or to the next one that has code. With a function,
--- `continue` stops there only if that returns true for the variables. With false, it stops there no more.
---@param line integer|string a number in the file where it stands, or "file:line"
---@param condition? false|fun(locals: table<string, any>): any
---@return cush.Debugger
function methods:break_at(line, condition)
  local state, file, number = state_of(self, "break_at"), tostring(line):match("^(.+):(%d+)$")
  number = args.integer(tonumber(number or line) or line, "break_at: line", 1)
  if condition and type(condition) ~= "function" then
    args.fail("break_at: the condition must be a function of the variables; got %s", args.describe(condition))
  end
  local k, found, nearest = state.about.kernel, {}, math.maxinteger
  local own = k.unit.signatures[k.number].file
  file = file or self.file or own and tool.locate(k.unit, own, 1).file
  for id, at in ipairs(state.view.lines) do
    local place = tool.locate(k.unit, at.file, at.line)
    local is_there = not file or ("/" .. place.file):sub(-#file - 1) == "/" .. file or place.file == file
    if is_there and place.line >= number and place.line <= nearest then
      if place.line < nearest then found, nearest = {}, place.line end
      found[#found + 1] = id
    end
  end
  if #found == 0 then args.fail("break_at: %s runs no code at or after line %d of %s", k.name, number, file) end
  for _, id in ipairs(found) do state.breaks[id] = condition == nil or condition or nil end
  state.news = ("%s at line %d"):format(condition == false and "no breakpoint" or "a breakpoint", nearest)
  return self
end

--- Stops after any thread writes an element, and follows that thread. A shared array is this block's.
---@param name string a buffer among the parameters, or a `__shared__` or `__device__` variable
---@param index? integer|integer[]
---@return cush.Debugger
function methods:watch(name, index)
  local state = state_of(self, "watch")
  local array = arrays.named(state.view.arrays, name, "watch")
  local offset, bytes = arrays.locate(array, index, "watch")
  local element = name .. types.part_at(array.type, offset, bytes)
  table.insert(state.watches,
    { address = array.address + offset, bytes = bytes, block = state.stop.block, name = element })
  state.news = "watching " .. element
  return self
end

--- Follows another thread from where it stands. One of a block that is not running starts at its first line.
---@param thread integer|cush.ThreadChoice
---@return cush.Debugger
function methods:thread(thread)
  local state = state_of(self, "thread")
  local block, number = threads.choose(thread, state.about, "thread")
  local old = state.stop
  local stop = { first_block = old.first_block, steps = old.steps, told_steps = old.told_steps }
  stop.block, stop.thread = block, number
  local calls, has_ended = core.calls_of(state.stepper, block, number)
  local is_near = block == old.block
  if not calls and not is_near then stop.first_block, stop.steps, stop.told_steps = block, 0, 0 end
  core.seek(state.stepper, stop)
  if not calls and not (is_near and has_ended) or calls and calls[1].at == 0 and not calls[2] then
    table.insert(state.history, old)
    stop = core.go(state.stepper, "start", {}, {})
  end
  return arrive(self, stop)
end

--- Returns one variable in each lane of the thread's warp, from lane 0. It is nil where it is not set.
---@param name string
---@return table<integer, any>
function methods:lanes(name)
  local state = state_of(self, "lanes")
  state.was_shown = true
  local block, known = state.about.block, state.scope and state.scope.names or {}
  if not (state.scope and state.scope.cells[args.string(name, "lanes: name")]) then
    args.fail("lanes: no variable is named %s here%s", args.describe(name), args.suggest(name, known))
  end
  local first, lanes, texts = state.stop.thread // WARP_LANES * WARP_LANES, {}, {}
  for lane = 0, math.min(WARP_LANES, block[1] * block[2] * block[3] - first) - 1 do
    local seen = scope.of(state.stepper, state.view, state.stop.block, first + lane, name)
    local cell = seen and seen.cells[name]
    texts[lane + 1] = cell and values.show(cell) or "-"
    if cell then lanes[lane] = values.for_user(cell) end
  end
  return setmetatable(lanes, {
    __len = function() return #texts end, __tostring = function() return stops.lanes(texts) end,
  })
end

results.printable(Debugger, function(d)
  states[d].was_shown = true
  return stops.show(d, states[d])
end)

--- What the prompt's commands look at.
---@param d cush.Debugger
---@return cush.DebugState
function debugger.state(d) return states[d] end

---@param launch cush.Launch
---@param choice any
---@param ... any the kernel's arguments
---@return cush.Debugger
function debugger.start(launch, choice, ...)
  local about = tool.describe(launch, "debug")
  local block, thread = threads.choose(choice, about, "debug")
  local stepper = core.stepper(launch, ...)
  core.seek(stepper, { first_block = block, steps = 0, told_steps = 0, block = block, thread = thread })
  local view = core.stepper_view(stepper)
  arrays.add_types(view, about.kernel, { ... })
  local d = setmetatable({}, Debugger)
  states[d] = { launch = launch, about = about, stepper = stepper, view = view, history = {}, breaks = {}, watches = {},
    frames = {}, stop = core.go(stepper, "start", {}, {}) }
  debugger.latest = d
  return arrive(d, states[d].stop)
end

return debugger
