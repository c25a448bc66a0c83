--- Turns the runtime's messages into findings.
local explain = require("cush.program.explain")
local places = require("cush.program.places")
local replay = require("cush.program.replay")
local reports = require("cush.cuda.report")

local findings = {}

--- Gives a call its `at`, and returns its stack.
---@param known cush.Places
---@param call? table
---@return cush.HostPlace[]
local function place_call(known, call)
  if not call then return {} end
  local stack = known:stack_of(call.frames)
  call.at, call.frames = stack[1], nil
  if call.inside and call.inside.file then call.inside.file = places.shorten(call.inside.file) end
  return stack
end

--- Gives an allocation its places and its name.
---@param known cush.Places
---@param allocation cush.Allocation
function findings.place_allocation(known, allocation)
  local stack = place_call(known, allocation)
  allocation.name = allocation.name or known:name_of(stack, allocation.call)
  place_call(known, allocation.freed)
  place_call(known, allocation.blank_upload)
end

--- The engine counts from the start of an allocation, and the kernel from its pointer.
---@param m table
---@param param? cush.Param
local function name_array(m, param)
  local array, allocation = m.array, m.allocation
  if m.param then m.buffer = param and param.name or "argument " .. m.param end
  m.buffer = m.buffer or allocation and allocation.name
  if not (array and m.param) then return end
  array.element_type, array.element_bytes = param and param.source_type, param and param.source_bytes or 0
  local skipped = allocation and m.pointer - allocation.address or 0
  if skipped == 0 or not m.offset_bytes then return end
  array.start_bytes, array.bytes = -skipped, array.bytes - skipped
  for _, field in ipairs({ "offset_bytes", "least_offset_bytes", "greatest_offset_bytes" }) do
    m[field] = m[field] - skipped
  end
end

---@param party cush.Party
local function shorten(party)
  if party.file then party.file = places.shorten(party.file) end
  if party.child then shorten(party.child --[[@as cush.Party]]) end
  for _, call in ipairs(party.calls or {}) do shorten(call) end
end

---@param m table
---@param timeout? number
local function complete_kernel(m, timeout)
  local launched, snapshot = m.launched, m.snapshot
  local k = m.param and replay.kernel(launched)
  name_array(m, k and k.params[m.param])
  local rival = m.kind == "alias" and tonumber(m.text:sub(2))
  if rival then m.text = k and k.params[rival].name or "argument " .. rival end
  for _, party in pairs({ m, m.other, m.via, m.caller, m.other and m.other.caller }) do shorten(party) end
  -- A library's kernel has no line of the user's but that of its launch.
  if not m.line and m.at then m.file, m.line = m.at.file, m.at.line end
  launched.timeout, launched.is_programs = timeout, true
  reports.new({ m }, launched)
  m.message, m.launched_at = explain.kernel(m, launched), m.at
  if snapshot and replay.keep(snapshot) then
    reports.defer(m, function() return replay.launch(launched, snapshot) end)
  end
end

---@param m table
local function complete_host(m)
  local other = m.other
  if m.at then m.file, m.line, m.source, m.within = m.at.file, m.at.line, m.at.source, m.at.name end
  m.buffer, m.kernel = m.allocation and m.allocation.name, m.inside and m.inside.kernel or m.writer
  m.message, m.found_by = explain.host(m), "runtime"
  if other then
    local at = other.at or {}
    m.other = { file = at.file, line = at.line, source = at.source, action = other.action, call = other.call }
  end
  reports.adopt(m)
end

local PRIVATE_FIELDS = {
  "allocation", "at", "host", "id", "inside", "launched", "param", "pointer", "reason", "snapshot", "type",
  "was_checked", "was_noticed", "writer",
}

--- Completes a message in place.
---@param m table
---@param known cush.Places
---@param timeout? number
---@return cush.Finding
function findings.complete(m, known, timeout)
  if m.host then
    m.allocation = { memory = "host", bytes = m.host.bytes, name = m.host.name, frames = m.host.frames,
      freed = m.host.was_freed and {} or nil }
  end
  local allocation = m.allocation
  known:learn({ m.frames or {}, allocation and allocation.frames or {}, m.other and m.other.frames or {} })
  m.stack = place_call(known, m)
  if not m.launched then place_call(known, m.other) end
  if allocation then
    findings.place_allocation(known, allocation)
    local at = allocation.at or {}
    m.allocated = { name = allocation.name, file = at.file, line = at.line, bytes = allocation.bytes,
      address = allocation.address }
  end
  if m.launched then complete_kernel(m, timeout) else complete_host(m) end
  for _, field in ipairs(PRIVATE_FIELDS) do m[field] = nil end
  return m
end

return findings
