--- How users name a thread to a tool, and how a tool names one to them.
local args = require("cush.base.args")
local coordinates = require("cush.cuda.explain").coordinates

local threads = {}

---@class cush.ThreadChoice
---@field thread integer|integer[]|cush.Place in its block
---@field block? integer|integer[]|cush.Place 0 by default

---@alias cush.Who {thread: cush.Place, block: cush.Place, number: integer}

local AXES = { "x", "y", "z" }

--- The number of a thread in its block, or of a block in its grid.
---@param value any a number, {x, y, z} or {x =, y =, z =}
---@param subject string
---@param sizes integer[]
---@return integer
local function number_of(value, subject, sizes)
  if type(value) ~= "table" then return args.integer(value, subject, 0, sizes[1] * sizes[2] * sizes[3] - 1) end
  args.options(value, subject, AXES, 3)
  local number = 0
  for i = 3, 1, -1 do
    local at = args.integer_or(value[i] or value[AXES[i]], 0, subject .. "." .. AXES[i], 0, sizes[i] - 1)
    number = number * sizes[i] + at
  end
  return number
end

---@param choice any
---@param about cush.LaunchInfo
---@param name string of the tool
---@return integer block
---@return integer thread
function threads.choose(choice, about, name)
  local size = about.block[1] * about.block[2] * about.block[3]
  local blocks = about.grid[1] * about.grid[2] * about.grid[3]
  if blocks == 0 then args.fail("%s: this launch has no threads", name) end
  if type(choice) == "number" then
    local number = args.integer(choice, name .. ": thread", 0, math.min(blocks, math.maxinteger // size) * size - 1)
    return number // size, number % size
  end
  if type(choice) == "table" and choice.findings and choice.findings[1] then choice = choice.findings[1] end
  if type(choice) == "table" and choice.severity and not choice.thread then
    args.fail("%s: this %s finding names no thread; give a thread's number", name, choice.kind)
  end
  if type(choice) ~= "table" or choice.thread == nil then
    args.fail("%s: give the thread first, as a number, {thread =, block =} or a finding; got %s", name,
      args.describe(choice))
  end
  if not choice.severity and not choice.action then args.options(choice, name, { "thread", "block", "number" }) end
  return number_of(choice.block or 0, name .. ": block", about.grid),
    number_of(choice.thread, name .. ": thread", about.block)
end

---@param number integer
---@param sizes integer[]
---@return cush.Place
local function place_of(number, sizes)
  return { x = number % sizes[1], y = number // sizes[1] % sizes[2], z = number // sizes[1] // sizes[2] }
end

---@param block integer
---@param thread integer
---@param shape {grid: integer[], block: integer[]}
---@return cush.Who
function threads.who(block, thread, shape)
  local number = block * shape.block[1] * shape.block[2] * shape.block[3] + thread
  return { thread = place_of(thread, shape.block), block = place_of(block, shape.grid), number = number }
end

--- "thread 3 of block (0, 1)"
---@param who cush.Who
---@param shape {grid: integer[], block: integer[]}
---@return string
function threads.name(who, shape)
  return ("thread %s of block %s"):format(coordinates(who.thread, shape.block), coordinates(who.block, shape.grid))
end

return threads
