-- Times the simulator with every check on: on one core and on two, at ten times the size, and
-- beside Oclgrind (Debian's oclgrind) if that is installed. Also its memory for each element.
-- Usage: cush scripts/bench/simulator.lua
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")

local N, SIDE = 1 << 20, 128

---@return integer
local function peak_bytes()
  local status <close> = assert(io.open("/proc/self/status"))
  return 1024 * tonumber(status:read("a"):match("VmHWM:%s*(%d+)"))
end

-- The number of cores is read from the environment, so each measurement is a process of its own.
if arg[1] == "times" then
  for _, work in ipairs(require("workloads")(tonumber(arg[2], 10), tonumber(arg[3], 10))) do
    local launch = work.kernel({ work.grid, work.block, check = "full" })
    print(work.name, measure.milliseconds(function() launch(table.unpack(work.args)) end))
  end
  return
elseif arg[1] == "memory" then
  local n, skew = 1 << 24, tonumber(arg[2])
  local k = gpu.kernel([=[__global__ void step(float *y, const float *x) {
    int i = blockIdx.x * 256 + threadIdx.x;
    y[i] += x[i];
  }]=])
  local x, y = gpu.full(n, 1.5), gpu.full(n + skew, 1.5):slice(skew)
  local before = peak_bytes()
  k({ n // 256, 256, check = "full" })(y, x)
  print("bytes", (peak_bytes() - before) / n)
  return
end

---@param cores integer
---@param arguments string
---@return table<string, number> figures
---@return string[] names
local function child(cores, arguments)
  local command = ("CUSH_THREADS=%d %s --device sim '%s' %s"):format(cores, measure.cush(), arg[0], arguments)
  local pipe <close> = assert(io.popen(command))
  local figures, names = {}, {}
  for name, value in pipe:read("a"):gmatch("(%S+)\t(%S+)") do
    figures[name], names[#names + 1] = tonumber(value), name
  end
  return figures, names
end

local usual = ("times %d %d"):format(N, SIDE)
local one, names = child(1, usual)
local two = child(2, usual)
-- Ten times the elements; 2.125^3 = 9.6 times the products, and 2.125^2 = 4.5 times the pixels.
local large = child(1, ("times %d %d"):format(10 * N, SIDE * 17 // 8))
local WORK = { matmul_naive = 2.125 ^ 3, matmul_tiled = 2.125 ^ 3, mandelbrot = 2.125 ^ 2 }
print(("%-14s %11s %12s %8s %24s"):format("kernel", "1 core, ms", "2 cores, ms", "gain", "larger: time / work"))
for _, name in ipairs(names) do
  local growth = large[name] / one[name] / (WORK[name] or 10)
  print(("%-14s %11.1f %12.1f %7.2fx %23.2fx"):format(name, one[name], two[name], one[name] / two[name], growth))
end
for skew, layout in pairs({ [0] = "aligned", "unaligned" }) do
  print(("%.1f bytes for each element written, %s, on two cores"):format(child(2, "memory " .. skew).bytes, layout))
end

if not os.execute("command -v oclgrind-kernel >/dev/null") then return print("oclgrind is not installed") end
local ARRAY = "<size=%d fill=1>\n"
for name, shape in pairs({
  saxpy = ("%d 1 1\n256 1 1\n%s<size=4 fill=0.5>\n<size=4 fill=%d>"):format(N, ARRAY:format(4 * N):rep(2), N),
  matmul_tiled = ("%d %d 1\n16 16 1\n%s<size=4 fill=%d>"):format(SIDE, SIDE, ARRAY:format(4 * SIDE ^ 2):rep(3), SIDE),
}) do
  local path = os.tmpname()
  assert(io.open(path, "w")):write(arg[0]:gsub("[^/]*$", "workloads.cl"), "\n", name, "\n", shape, "\n"):close()
  local start = gpu.clock()
  assert(os.execute("oclgrind-kernel --num-threads 1 --data-races --uninitialized " .. path))
  local ms = 1e3 * (gpu.clock() - start)
  os.remove(path)
  print(("%-14s Oclgrind takes %.0f ms: %.0fx as long"):format(name, ms, ms / one[name]))
end
