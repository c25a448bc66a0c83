--- Times kernels and functions.
local args = require("cush.base.args")
local core = require("cush.core")
local kernel = require("cush.cuda.kernel")
local reach = require("cush.timing.reach")
local stopwatch = require("cush.timing.stopwatch")
require("cush.timing.tune")

local timing = {}

---@class cush.Launch
local Launch = kernel.Launch

--- Times the kernel. It runs checked once, which raises any finding, and then unguarded, between
--- device events, on the same inputs each time. The arguments stay as they were, and the kernel
--- prints nothing. A GPU also gives GB/s, against its own copy rate, and occupancy.
---
---     local twice = gpu.kernel"__global__ void twice(float *x) { x[threadIdx.x] *= 2; }"
---     local t = twice{block = 256}:time(gpu.zeros(256))
---     t.min_ms <= t.median_ms  --> true
---     t.bytes  --> 2048
---@param ... any the kernel's arguments
---@return cush.Timing
function Launch:time(...)
  if getmetatable(self) ~= core.Launch then args.fail("time: call it with a colon, as in launch:time(arguments)") end
  local k = core.describe_launch(self).kernel
  local arguments = reach.arguments(k, ...)
  local uses = reach.uses(k, arguments)
  return reach.preserve(uses, function(restore)
    stopwatch.run_checked(self, arguments)
    return stopwatch.time_launch(self, arguments, uses, restore)
  end)
end

---@class cush.TimeOptions
---@field runs? integer timed calls; by default as many as take a moment
---@field bytes? integer that one call reads plus writes, to get GB/s

--- Times a function, with the work that it queues on the device, after warming it up. It is called
--- as it is: its launches keep their checks, and what it changes stays changed.
--- `gpu.time(launch, ...)` is `launch:time(...)`.
---
---     local m = gpu.zeros{64, 64}
---     gpu.time(function() return m:transpose() end, {runs = 3}).runs  --> 3
---@param f function|cush.Launch
---@param ... cush.TimeOptions|any the options, or a launch's arguments
---@return cush.Timing
function timing.time(f, ...)
  if getmetatable(f) == core.Launch then return Launch.time(f --[[@as cush.Launch]], ...) end
  if type(f) ~= "function" then
    args.fail("time: give a function, as in gpu.time(function() ... end), or a launch; got %s", args.describe(f))
  end
  if select("#", ...) > 1 then args.fail("time: the function gets no arguments; wrap it in one that passes them") end
  local options = args.options(..., "time", { "runs", "bytes" })
  local runs = options.runs ~= nil and args.integer(options.runs, "time: runs", 1) or nil
  local bytes = options.bytes ~= nil and args.integer(options.bytes, "time: bytes", 0)

  local used_bytes = core.device().used_bytes
  f() -- compiles what it needs
  local result = stopwatch.measure(function()
    -- Otherwise each call would pay for new memory, and some for freeing the results of the others.
    if core.device().used_bytes > used_bytes then collectgarbage() end
    used_bytes = core.device().used_bytes
    return core.elapsed(f)
  end, runs)
  if bytes then stopwatch.add_rate(result, bytes) end
  return result
end

return timing
