--- Names the variables that a trace saw set.
local arrays = require("cush.debug.arrays")
local types = require("cush.debug.types")

local assignments = {}

---@class cush.Assignment
---@field name string of the variable, or of its part: "v.x"
---@field value? number|boolean none if it came from what nothing wrote
---@field text string

--- Returns a function that gives the assignment for each event in turn, or nil where nothing changed.
---@param scopes cush.Scopes
---@param listed cush.ListedArray[]
---@return fun(event: table): cush.Assignment?
function assignments.reader(scopes, listed)
  local holders, latest = {}, {}
  for _, variable in ipairs(scopes.locals) do
    for _, register in ipairs(variable.home >= 0 and { false } or variable) do
      local key = register and variable.function_id .. " " .. register or variable.home
      holders[key] = holders[key] or {}
      table.insert(holders[key], variable)
    end
  end

  return function(event)
    local variable
    for _, held in ipairs(holders[event.register and event.function_id .. " " .. event.register or event.home] or {}) do
      local into = event.offset_bytes - held.offset_bytes
      local is_near = held.function_id == event.function_id and event.at >= held.first and event.at <= held.last
      if (is_near or not variable and not event.register) and into >= 0 and into < held.type.bytes then
        variable = held
      end
    end
    if not variable or variable.type.kind == "reference" then return nil end
    local path, part, rest = types.part_at(variable.type, event.offset_bytes - variable.offset_bytes, 1)
    if types.has_parts(part) or rest > 0 or event.value and #event.value < part.bytes then return nil end
    local assignment = { name = variable.name .. path }
    if event.value then assignment.value = types.decode(part, event.value) end
    local address = part.kind == "pointer" and assignment.value --[[@as integer?]]
    local shown = address and arrays.pointer(listed --[[@as any]], address, part) or types.show(part, assignment.value)
    assignment.text = ("%s = %s"):format(assignment.name, shown)

    -- The compiler also moves a value between a variable's registers, and a parameter into its first.
    latest[variable] = latest[variable] or {}
    local before = latest[variable][path]
    latest[variable][path] = shown
    return before ~= shown and (before or not variable.is_param) and assignment or nil
  end
end

return assignments
