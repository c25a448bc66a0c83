--- Where a stopped thread is, and which variables it can see there.
local core = require("cush.core")
local values = require("cush.debug.values")

local scope = {}

---@class cush.Scope
---@field line integer among the view's
---@field function_name? string
---@field key string the same throughout one call
---@field names string[] in the order of their declarations
---@field outer table<string, boolean> whether each is declared outside any function
---@field cells table<string, cush.TypedValue>

--- The innermost of the user's functions around an instruction.
---@param view cush.View
---@param call cush.Call
---@return integer
local function body_at(view, call)
  local found = 0
  for number, body in ipairs(view.bodies) do
    local is_around = body.function_id == call.function_id and call.at >= body.first and call.at <= body.last
    if is_around and not body.is_library then found = number end
  end
  return found
end

--- Returns a thread's scope, or nil if it is not running.
---@param stepper cush.Stepper
---@param view cush.View
---@param block integer
---@param thread integer
---@param only? string the one variable that is wanted
---@return cush.Scope?
function scope.of(stepper, view, block, thread, only)
  local calls = core.calls_of(stepper, block, thread)
  if not calls then return nil end
  while calls[2] and calls[1].is_library do table.remove(calls, 1) end
  local call, seen, chosen = calls[1], {}, {}
  local body, line = body_at(view, call), (view.lines[call.line] or {}).line or 0
  for number, variable in ipairs(view.locals) do
    local is_near = variable.body == body and call.at >= variable.first and call.at <= variable.last
    local rival = view.locals[seen[variable.name]]
    local is_declared = variable.is_param or variable.line <= line
    if (variable.body == 0 and not rival or is_near and (is_declared or not rival))
      and (only or variable.name) == variable.name then
      if not rival then chosen[#chosen + 1] = variable.name end
      if not rival or rival.body == 0 or variable.first >= rival.first then seen[variable.name] = number end
    end
  end

  local sight = { arrays = view.arrays }
  function sight.read(address, count) return core.memory_of(stepper, block, thread, address, count) end
  local names, cells, outer = {}, {}, {}
  for _, name in ipairs(chosen) do
    local variable = view.locals[seen[name]]
    local bits, address = core.local_of(stepper, block, thread, call.depth, seen[name])
    if variable.body > 0 or address then
      local cell = bits and values.of_bits(variable.type, sight, bits) or values.at(variable.type, sight, address)
      names[#names + 1], cells[name], outer[name] = name, values.referent(cell), variable.body == 0
    end
  end
  return {
    line = call.line, function_name = view.bodies[body] and view.bodies[body].name, names = names,
    cells = cells, outer = outer, key = ("%d %d %d %d"):format(block, thread, call.depth, body),
  }
end

--- Keeps a scope as the latest view of its call, and forgets the calls that have returned to it.
---@param frames cush.Scope[]
---@param now cush.Scope
---@return cush.Scope? earlier the view that it replaces
function scope.enter(frames, now)
  local at = 1
  while frames[at] and frames[at].key ~= now.key do at = at + 1 end
  local earlier = frames[at]
  for i = #frames, at, -1 do frames[i] = nil end
  frames[at] = now
  return earlier
end

return scope
