-- Prints the global sectors that launch:profile counts for the kernels of workloads.cu, beside those
-- that Nsight Compute (ncu) counts on the GPU. Fails if any two differ by more than 5%.
-- Usage: cush scripts/bench/profile.lua
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")

local N, SIDE, TOLERANCE = 1 << 20, 128, 0.05
local workloads = require("workloads")(N, SIDE)

-- ncu runs this part, in a process of its own.
if arg[1] == "launch" then
  for _, work in ipairs(workloads) do work.kernel({ work.grid, work.block, check = "off" })(work.arguments()) end
  return gpu.sync()
end

local SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_%s.sum"
local ACTIONS = { ld = "read", st = "write", atom = "atomic", red = "atomic" }

--- Sectors by kernel and action; none without a GPU and ncu.
---@return table<string, table<string, number>>?
local function count_on_gpu()
  if gpu.device().kind ~= "cuda" or not os.execute("command -v ncu >/dev/null") then return nil end
  local metrics, names, counts = {}, {}, {}
  for op in pairs(ACTIONS) do metrics[#metrics + 1] = SECTORS:format(op) end
  for i, work in ipairs(workloads) do names[i], counts[work.name] = work.name, {} end
  local command = "ncu --csv --clock-control none --print-units base --metrics %s -k 'regex:^(%s)$' %s '%s' launch 2>&1"
  local pipe <close> =
    assert(io.popen(command:format(table.concat(metrics, ","), table.concat(names, "|"), measure.cush(), arg[0])))
  local output = pipe:read("a")
  for line in output:gmatch("[^\n]+") do
    local op, value = line:match('_op_(%l+)%.sum",.*"([%d,]+)"%s*$')
    for name, count in pairs(op and counts or {}) do
      if line:find('"' .. name .. '"', 1, true) then
        count[ACTIONS[op]] = (count[ACTIONS[op]] or 0) + tonumber((value:gsub(",", "")))
      end
    end
  end
  for name, count in pairs(counts) do assert(count.read, "ncu counted nothing for " .. name .. ":\n" .. output) end
  return counts
end

local counted, worst = count_on_gpu(), 0
print(("%-14s %-7s %10s %10s %11s %9s"):format("kernel", "action", "profile", "ncu", "difference", "seconds"))
for _, work in ipairs(workloads) do
  local args, start = table.pack(work.arguments()), gpu.clock()
  local profile = work.kernel({ work.grid, work.block }):profile(table.unpack(args))
  local seconds = ("%.2f"):format(gpu.clock() - start)
  for _, action in ipairs({ "read", "write", "atomic" }) do
    local ours, theirs = profile[action .. "_sectors"], counted and counted[work.name][action]
    if ours > 0 or (theirs or 0) > 0 then
      local difference = theirs and math.abs(ours - theirs) / math.max(theirs, 1)
      print(("%-14s %-7s %10d %10s %11s %9s"):format(work.name, action, ours, theirs or "",
        difference and ("%.2f%%"):format(100 * difference) or "", seconds))
      worst, seconds = math.max(worst, difference or 0), ""
    end
  end
end
if not counted then return print("there is no GPU with ncu to compare with") end
print(("the greatest difference is %.2f%%, on %s"):format(100 * worst, gpu.device().name))
os.exit(worst <= TOLERANCE)
