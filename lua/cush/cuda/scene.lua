--- The phrases that the sentences about findings share.
local scene = {}

--- A finding with what its sentences need.
---@class cush.Scene
---@field finding cush.Finding
---@field launch cush.ReportedLaunch
---@field name string of the array
---@field element_bytes integer
---@field length integer of the array, in elements
---@field lines string[]
---@field others cush.Finding[] of the same report

scene.PAST = { read = "read", write = "wrote", atomic = "atomically updated" }

--- A thread's or a block's place, along the axes that the launch uses.
---@param place cush.Place
---@param sizes integer[]
---@return string
function scene.coordinates(place, sizes)
  if sizes[3] > 1 then return ("(%d, %d, %d)"):format(place.x, place.y, place.z) end
  return sizes[2] > 1 and ("(%d, %d)"):format(place.x, place.y) or tostring(place.x)
end

---@param s cush.Scene
---@param party? cush.Party the finding's own by default
---@return string
function scene.who(s, party)
  party = party or s.finding
  local launch = party.child or s.launch
  local thread, block = scene.coordinates(party.thread, launch.block), scene.coordinates(party.block, launch.grid)
  local grid = party.child and (" of the %s launched on line %d"):format(launch.name, launch.line) or ""
  return ("thread %s of block %s%s"):format(thread, block, grid)
end

---@param s cush.Scene
---@param offset_bytes? integer the finding's own by default
---@return string
function scene.element(s, offset_bytes)
  local index = (offset_bytes or s.finding.offset_bytes) // s.element_bytes
  return s.finding.buffer and ("%s[%d]"):format(s.name, index) or ("element %d of %s"):format(index, s.name)
end

---@param s cush.Scene
---@param format string
---@param ... any
function scene.say(s, format, ...) s.lines[#s.lines + 1] = format:format(...) end

---@param s cush.Scene
function scene.say_count(s)
  local f = s.finding
  if (f.count or 0) < 2 then return end
  local least, greatest = f.least_offset_bytes, f.greatest_offset_bytes
  if f.array and least and least // s.element_bytes ~= greatest // s.element_bytes then
    scene.say(s, "%d threads did so, at %s to %s", f.count, scene.element(s, least), scene.element(s, greatest))
  else
    scene.say(s, "%d threads did so", f.count)
  end
end

return scene
