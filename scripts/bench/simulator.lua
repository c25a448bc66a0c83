-- Measures the simulator.
-- Usage: cush scripts/bench/simulator.lua [SECTION...] [CORES]
--
--   native   the processor time of workloads.cu on one core, over that of native.c
--   cores    the gain in wall time from CORES cores, 2 by default, also for cooperating.cu
--   memory   what a checked launch adds to the process for each 4-byte element that one thread writes
--   launch   the time of a launch of one warp
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")
local workloads = require("workloads")

local N, SIDE, TILE, MAX_DOUBLINGS = 1 << 20, 256, 8192, 7

---@param name string
---@return string path
local function beside(name) return (arg[0]:gsub("[^/]*$", name)) end

--- The least of four launches, in milliseconds of `clock`.
---@param work bench.Workload
---@param check string
---@param clock fun(): number
---@return number
local function milliseconds(work, check, clock)
  return 1e3 * measure.least(work.kernel({ work.grid, work.block, check = check }), work.arguments, 4, clock)
end

--- The eight and the cooperating kernels, with 2^doublings times the work of the smallest size.
---@param doublings integer
---@return bench.Workload[]
local function scaled(doublings)
  local n = N << doublings
  local works, module = workloads(n, math.floor(8 * 2 ^ (doublings / 3)) * 16), gpu.import(beside("cooperating.cu"))
  local function arguments() return gpu.zeros(n), gpu.ones(n), gpu.zeros(n // TILE), gpu.zeros(n // TILE + 1, "u32") end
  for _, name in ipairs({ "last_block", "spin_lock", "look_back", "heap" }) do
    table.insert(works,
      { name = name, kernel = module[name], grid = { n // TILE }, block = { 256 }, arguments = arguments })
  end
  return works
end

-- The statement of thread i of n, and how many elements of y it writes and spans.
local LAYOUTS = {
  { "aligned", "y[i] += 1;", 1, 1 },
  { "unaligned", "y[i + 1] += 1;", 1, 1 },
  { "strided", "y[2 * i] += 1;", 1, 2 },
  { "structs", "for (int k = 0; k < 3; k++) y[3 * i + k] += 1;", 3, 3 },
  { "permuted", "for (int k = 0; k < 3; k++) i = (i ^ i >> 11) * 0x9e3779b1 % n; y[i] += 1;", 1, 1 },
}

---@param field string
---@return integer
local function status_bytes(field)
  local status <close> = assert(io.open("/proc/self/status"))
  return 1024 * tonumber(status:read("a"):match(field .. ":%s*(%d+)"), 10)
end

-- The number of cores is read from the environment, so each of these runs in a process of its own.
local probes = {}

---@param index integer
---@return number full_ms
---@return number off_ms
function probes.processor(index)
  local work = workloads(N, SIDE)[index]
  return milliseconds(work, "full", os.clock), milliseconds(work, "off", os.clock)
end

--- Doubles the work until a launch lasts `least_ms`.
---@param index integer
---@param doublings integer
---@param least_ms integer
---@return number ms
---@return integer doublings
function probes.wall(index, doublings, least_ms)
  local ms = milliseconds(scaled(doublings)[index], "full", gpu.clock)
  if ms >= least_ms or doublings == MAX_DOUBLINGS then return ms, doublings end
  return probes.wall(index, math.min(doublings + math.ceil(math.log(least_ms / ms, 2)), MAX_DOUBLINGS), least_ms)
end

---@param index integer
---@return number bytes for each element
function probes.memory(index)
  local _, statement, written, span = table.unpack(LAYOUTS[index])
  local n = 1 << 23
  local k = gpu.kernel(("__global__ void k(float *y, unsigned n) { unsigned i = blockIdx.x * 256 + threadIdx.x; %s }")
    :format(statement))
  k({ 4, 256, check = "full" })(gpu.ones(1024 * span + 1), 1024)
  local y = gpu.ones(n * span + 1)
  -- An earlier peak would hide some of this one.
  assert(assert(io.open("/proc/self/clear_refs", "w")):write("5")):close()
  local before = status_bytes("VmRSS")
  k({ n // 256, 256, check = "full" })(y, n)
  return (status_bytes("VmHWM") - before) / (n * written)
end

---@return number full_us
---@return number off_us
function probes.launch()
  local saxpy, x, y, calls, us = workloads(N, SIDE)[1].kernel, gpu.ones(32), gpu.ones(32), 20000, {}
  for i, check in ipairs({ "full", "off" }) do
    local launch = saxpy({ 1, 32, check = check })
    us[i] = 1e3 / calls * measure.milliseconds(function()
      for _ = 1, calls do launch(y, x, 0.5, 32) end
    end)
  end
  return us[1], us[2]
end

---@param cores integer
---@param ... string|number the probe's name and arguments
---@return number ... its results
local function probe(cores, ...)
  local command = "CUSH_THREADS=%d %s --device sim %s --probe %s"
  command = command:format(cores, measure.cush(), measure.quote(arg[0]), table.concat({ ... }, " "))
  local results = {}
  for word in measure.output(command):gmatch("%S+") do results[#results + 1] = tonumber(word) end
  return table.unpack(results)
end

---@return table<string, number>
local function native_milliseconds()
  local program, by_name = os.tmpname(), {}
  local command = "${CC:-cc} -O2 -fno-tree-vectorize %s -o %s && %s %d %d"
  local output = measure.output(command:format(measure.quote(beside("native.c")), program, program, N, SIDE))
  os.remove(program)
  for name, ms in output:gmatch("(%S+)\t(%S+)") do by_name[name] = tonumber(ms) end
  return by_name
end

---@type table<string, fun(cores: integer)>
local sections = {}

function sections.native()
  local native, works = native_milliseconds(), workloads(N, SIDE)
  local mean, worst = { 1, 1 }, { 0, 0 }
  print(("%-14s %10s %10s %8s %10s %8s"):format("one core", "native, ms", "full, ms", "ratio", "off, ms", "ratio"))
  for index, work in ipairs(works) do
    io.write(("%-14s %10.2f"):format(work.name, native[work.name]))
    for i, ms in ipairs({ probe(1, "processor", index) }) do
      local ratio = ms / native[work.name]
      mean[i], worst[i] = mean[i] * ratio ^ (1 / #works), math.max(worst[i], ratio)
      io.write((" %10.2f %7.1fx"):format(ms, ratio))
    end
    print()
  end
  print(("%-25s %18.1fx %18.1fx"):format("geometric mean", mean[1], mean[2]))
  print(("%-25s %18.1fx %18.1fx"):format("worst", worst[1], worst[2]))
end

function sections.cores(cores)
  print(("%-14s %6s %11s %14s %8s"):format("checked", "work", "1 core, ms", cores .. " cores, ms", "gain"))
  for index, work in ipairs(scaled(0)) do
    local one_ms, doublings = probe(1, "wall", index, 0, 50 * cores)
    local many_ms = probe(cores, "wall", index, doublings, 0)
    print(("%-14s %5dx %11.1f %14.1f %7.2fx"):format(work.name, 1 << doublings, one_ms, many_ms, one_ms / many_ms))
  end
end

function sections.memory(cores)
  print(("%-18s %8s %9s"):format("bytes an element", "1 core", cores .. " cores"))
  for index, layout in ipairs(LAYOUTS) do
    print(("%-18s %8.1f %9.1f"):format(layout[1], probe(1, "memory", index), probe(cores, "memory", index)))
  end
end

function sections.launch(cores)
  print(("a launch of one warp takes %.2f us, or %.2f us with the checks off"):format(probe(cores, "launch")))
end

if arg[1] == "--probe" then
  local numbers = {}
  for i = 3, #arg do numbers[i - 2] = tonumber(arg[i]) end
  return print(probes[arg[2]](table.unpack(numbers)))
end

local chosen, cores = {}, 2
for _, word in ipairs(arg) do
  if word:find("^[1-9]%d*$") then
    cores = tonumber(word, 10)
  else
    chosen[#chosen + 1] = sections[word] or error("the sections are native, cores, memory and launch; got " .. word, 0)
  end
end
if #chosen == 0 then chosen = { sections.native, sections.cores, sections.memory, sections.launch } end
for i, section in ipairs(chosen) do
  if i > 1 then print() end
  section(cores)
end
