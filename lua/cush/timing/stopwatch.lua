--- Repeats a measurement, and says what its times mean.
local core = require("cush.core")
local kernel = require("cush.cuda.kernel")
local reach = require("cush.timing.reach")
local results = require("cush.base.results")

local stopwatch = {}

---@class cush.Timing
---@field median_ms number
---@field min_ms number
---@field max_ms number
---@field mean_ms number
---@field spread_ms number between the first and the third quartile
---@field runs integer
---@field times_ms number[] in the order of the runs
---@field device string its name
---@field simulated boolean whether these are the simulator's times, and so no GPU's
---@field kernel? string its name
---@field bytes? integer read plus written
---@field gb_per_s? number
---@field copy_gb_per_s? number of a large copy on this GPU, read plus written
---@field occupancy? number 0 to 1: the warps that fit a multiprocessor at once, of the most that can
---@field waves? number the grid's blocks, over those that the whole GPU holds at once
---@field registers? integer of each thread
local Timing = { __name = "cush.timing", noun = "a timing" }

--- Each phase makes at least `least` runs, and goes on up to `most` while it has `seconds` left.
local PLANS = {
  cuda = { warm_up = { least = 1, most = 50, seconds = 0.025 }, timed = { least = 5, most = 101, seconds = 0.25 } },
  sim = { warm_up = { least = 0, most = 0, seconds = 0 }, timed = { least = 1, most = 5, seconds = 0.1 } },
}

---@param run fun(): number
---@param phase {least: integer, most: integer, seconds: number}
---@return number[]
local function repeat_runs(run, phase)
  local times, deadline = {}, core.clock() + phase.seconds
  while #times < phase.least or #times < phase.most and core.clock() < deadline do times[#times + 1] = run() end
  return times
end

--- Interpolates between neighbours, as NumPy does.
---@param sorted number[]
---@param fraction number
---@return number
local function quantile(sorted, fraction)
  local place = 1 + fraction * (#sorted - 1)
  local below, above = sorted[math.floor(place)], sorted[math.ceil(place)]
  return below + (above - below) * (place % 1)
end

--- Warms up, and then times.
---@param run fun(): number does the work once, and returns its milliseconds
---@param runs? integer as many as the device and the work suit, by default
---@return cush.Timing
function stopwatch.measure(run, runs)
  local device = core.device()
  local plan = PLANS[device.kind]
  repeat_runs(run, plan.warm_up)
  local times = repeat_runs(run, runs and { least = runs, most = runs, seconds = 0 } or plan.timed)
  local sorted, total = table.move(times, 1, #times, 1, {}), 0
  table.sort(sorted)
  for _, ms in ipairs(times) do total = total + ms end
  return setmetatable({
    median_ms = quantile(sorted, 0.5), min_ms = sorted[1], max_ms = sorted[#sorted], mean_ms = total / #times,
    spread_ms = quantile(sorted, 0.75) - quantile(sorted, 0.25), runs = #times, times_ms = times,
    device = device.name, simulated = device.kind == "sim",
  }, Timing --[[@as metatable]])
end

--- Far more than any cache holds.
local COPY_BYTES = 512 << 20
local copy_gb_per_s

--- Measured once for each shell.
---@return number
local function copy_rate()
  if not copy_gb_per_s then
    local bytes = math.min(COPY_BYTES, core.device().free_bytes // 4)
    local from <close> = core.empty({ bytes }, "u8")
    local to <close> = core.empty({ bytes }, "u8")
    core.fill(from, 1)
    local copying = stopwatch.measure(function() return core.elapsed(core.copy, to, from) end, 9)
    copy_gb_per_s = 2 * bytes / copying.median_ms / 1e6
  end
  return copy_gb_per_s
end

---@param timing cush.Timing
---@param bytes integer that each run moved
function stopwatch.add_rate(timing, bytes)
  timing.bytes = bytes
  if bytes == 0 or timing.median_ms == 0 then return end
  timing.gb_per_s = bytes / timing.median_ms / 1e6
  if not timing.simulated then timing.copy_gb_per_s = copy_rate() end
end

--- Runs a launch under its own check, or under the guard if it has none. It prints nothing.
---@param launch cush.Launch
---@param arguments table
function stopwatch.run_checked(launch, arguments)
  local about = core.describe_launch(launch)
  if about.check == "off" then
    launch = kernel.launch(about.kernel, about.grid, about.block, about.shared,
      { check = "guard", timeout = about.timeout, cluster = about.cluster })
  end
  core.muted(launch, table.unpack(arguments, 1, arguments.n))
end

local NO_TIMEOUT = -1

--- Times a launch's kernel unguarded. It prints nothing.
---@param launch cush.Launch
---@param arguments table
---@param uses cush.Use[]
---@param restore fun() called before each run, outside the timed part
---@return cush.Timing
function stopwatch.time_launch(launch, arguments, uses, restore)
  local about = core.describe_launch(launch)
  local k, grid, block = about.kernel, about.grid, about.block
  local unguarded = kernel.launch(k, grid, block, about.shared,
    { check = "off", timeout = NO_TIMEOUT, cluster = about.cluster })
  local timing = core.muted(stopwatch.measure, function()
    restore()
    return core.kernel_time(unguarded, table.unpack(arguments, 1, arguments.n))
  end)
  stopwatch.add_rate(timing, reach.moved_bytes(uses))
  local occupancy, blocks = core.occupancy(k.unit.program, k.number, block[1] * block[2] * block[3], about.shared)
  timing.kernel, timing.registers, timing.occupancy = k.name, k:resources().registers, occupancy
  timing.waves = blocks and grid[1] * grid[2] * grid[3] / (blocks * core.device().multiprocessors)
  return timing
end

--- Three figures, with no exponent.
---@param value number
---@return string
function stopwatch.figure(value)
  local decimals = value > 0 and 2 - math.floor(math.log(value, 10)) or 0
  return ("%." .. math.max(0, math.min(decimals, 4)) .. "f"):format(value)
end

---@param fraction number
---@return string
function stopwatch.percent(fraction) return fraction < 0.01 and "<1%" or ("%.0f%%"):format(100 * fraction) end

---@param bytes number
---@return string
local function size(bytes)
  for power, unit in ipairs({ "kB", "MB", "GB" }) do
    if bytes >= 1000 ^ power and (bytes < 1000 ^ (power + 1) or unit == "GB") then
      return stopwatch.figure(bytes / 1000 ^ power) .. " " .. unit
    end
  end
  return bytes .. " bytes"
end

---@param t cush.Timing
---@return string
local function show(t)
  local figure, percent = stopwatch.figure, stopwatch.percent
  local runs = t.runs == 1 and "1 run" or ("the median of %d runs"):format(t.runs)
  local lines = { ("%s%s ms, %s"):format(t.kernel and t.kernel .. ": " or "", figure(t.median_ms), runs) }
  local function add(label, format, ...) lines[#lines + 1] = ("  %-10s " .. format):format(label, ...) end
  if t.runs > 1 then
    add("spread", "%s to %s ms; the middle half within %s ms", figure(t.min_ms), figure(t.max_ms),
      figure(t.spread_ms))
  end
  if t.copy_gb_per_s then
    add("bandwidth", "%s GB/s, %s of this card's copy rate of %s GB/s", figure(t.gb_per_s),
      percent(t.gb_per_s / t.copy_gb_per_s), figure(t.copy_gb_per_s))
    add("", "counting %s%s", size(t.bytes), t.kernel and ": whole buffers, those read plus those written" or "")
  end
  if t.occupancy then
    local idle = t.waves < 1 and ("; the grid fills %s of that"):format(percent(t.waves)) or ""
    add("occupancy", "%s, with %d registers a thread%s", percent(t.occupancy), t.registers, idle)
  end
  add("device", "%s", t.simulated and "the simulator: this time is not a GPU's, nor a guide to it" or t.device)
  return table.concat(lines, "\n")
end
results.printable(Timing, show)

return stopwatch
