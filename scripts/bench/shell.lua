-- Times the shell itself: a launch, and starting up.
-- Usage: cush scripts/bench/shell.lua
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")

local CALLS = 2000
local empty = gpu.kernel("__global__ void nothing(float *y, const float *x, float a, int n) {}")
local x, y = gpu.zeros(1), gpu.zeros(1)

---@param check string
---@param waits boolean
---@return number
local function microseconds(check, waits)
  local launch = empty({ 1, 32, check = check })
  return 1e3 / CALLS * measure.milliseconds(function()
    for _ = 1, CALLS do
      launch(y, x, 0.5, 1)
      if waits then gpu.sync() end
    end
  end)
end

print(gpu.device().name)
print(("%-44s %8.2f us"):format('a launch, check = "off"', microseconds("off", false)))
print(("%-44s %8.2f us"):format("the same, waited for", microseconds("off", true)))
print(("%-44s %8.2f us"):format("a guarded launch, which waits", microseconds("guard", false)))

local first_result = (" --device %s -e 'assert(gpu.pairs({1, 2}, \"a + b\")[0] == 3)'"):format(gpu.device().kind)
local first_ms = measure.command(measure.cush() .. first_result, 5)
print(("%-44s %8.0f ms"):format("process start to first result, and exit", first_ms))

---@param program string
---@return number
local function start_ms(program)
  return measure.command(("for i in $(seq 200); do %s -e 'x = 1'; done"):format(program), 3) / 200
end

local own, lua = start_ms(measure.cush()), start_ms("lua5.4")
print(("%-44s %8.2f ms, %.2fx lua5.4's %.2f ms"):format("cush -e 'x = 1'", own, own / lua, lua))
