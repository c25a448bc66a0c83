-- Times the kernels of whole programs on a GPU: plain, under the guard, and under compute-sanitizer's memcheck.
-- Usage: cush scripts/bench/guarded_programs.lua [--no-peer] 'NAME [ARG]...'...
-- NAME.plain is the program as `nvcc -cudart shared` builds it, and NAME.cush as cush-nvcc does.
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local measure = require("measure")
local system = require("cush.base.system")

local here, quote = arg[0]:gsub("[^/]*$", ""), measure.quote
local has_peer = arg[1] ~= "--no-peer" or not table.remove(arg, 1)
local _ <close>, folder = system.temporary_folder()
local nvcc = quote(require("cush.nvcc.plan").nvcc())
local build = ("%s -shared -Xcompiler -fPIC -cudart shared %s"):format(nvcc, quote(here .. "kernel_times.c"))
measure.output(("%s -lcupti -o %s/cupti.so && %s -DBY_EVENTS -o %s/events.so"):format(build, folder, build, folder))

--- Each kernel's times, in the order of its launches. A twin goes by its original's name.
---@param tool string what comes before the command
---@param command string
---@return table<string, number[]> times
---@return table<string, true> guarded
local function times_of(tool, command)
  local times, guarded, path = {}, {}, folder .. "/times"
  os.remove(path)
  os.execute(("KERNEL_TIMES=%s timeout 60 env %s %s >/dev/null 2>&1"):format(path, tool, command))
  for name, twin, nanoseconds in (system.read(path) or ""):gmatch("([^%s$]+)(%S*) (%d+)") do
    times[name], guarded[name] = times[name] or {}, twin ~= "" or nil
    table.insert(times[name], tonumber(nanoseconds))
  end
  return times, guarded
end

--- Over the launches that both runs reached, of the program's own kernels. A first launch also loads its kernel,
--- so it counts only where there is no other.
---@param plain table<string, number[]>
---@param checked table<string, number[]>
---@param own table<string, true>
---@return number
local function ratio_of(plain, checked, own)
  local before, after = 0, 0
  for name in pairs(own) do
    local count = math.min(#(plain[name] or {}), #(checked[name] or {}))
    for i = math.min(count, 2), count do
      if i > 0 then before, after = before + plain[name][i], after + checked[name][i] end
    end
  end
  return after / before
end

print(("%-32s %8s %9s"):format("kernels' time over plain", "guard", "memcheck"))
local CUPTI, logs = "CUDA_INJECTION64_PATH=" .. folder .. "/cupti.so", { 0, 0 }
local PEER = "compute-sanitizer --tool memcheck env LD_PRELOAD=" .. folder .. "/events.so"
for _, words in ipairs(arg) do
  local name, rest = words:match("^(%S+)(.*)")
  local plain = times_of(CUPTI, quote(name .. ".plain") .. rest)
  local guarded, own = times_of(CUPTI, quote(name .. ".cush") .. rest)
  local ratios = { ratio_of(plain, guarded, own) }
  ratios[2] = has_peer and ratio_of(plain, times_of(PEER, quote(name .. ".plain") .. rest), own) or 1
  for i, ratio in ipairs(ratios) do logs[i] = logs[i] + math.log(ratio) / #arg end
  print(("%-32s %7.2fx %8.1fx"):format(words:match("[^/]*$"), table.unpack(ratios)))
end
print(("%-32s %7.2fx %8.1fx"):format("geometric mean", math.exp(logs[1]), math.exp(logs[2])))

local source = quote(here .. "launches.cu")
measure.output(("%s -O2 -arch=native %s -o %s/launches"):format(nvcc, source, folder))
print("\nmicroseconds for a launch: queued, and waited for")
io.write("plain    ", measure.output(folder .. "/launches"))
io.write("guard    ", measure.output(("%s --flags -O2 %s 2>/dev/null"):format(measure.cush(), source)))
if has_peer then io.write("memcheck ", measure.output("compute-sanitizer " .. folder .. "/launches | grep -v =")) end
