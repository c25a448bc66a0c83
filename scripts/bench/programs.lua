-- Measures what cush adds to a small whole program: its build, a rerun, a launch and unused memory.
-- Usage: cush scripts/bench/programs.lua
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")

local SOURCE = [[
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>
__global__ void empty(int) {}
__global__ void fill(int *x) { x[threadIdx.x] = 1; }
int main(int argc, char **) {
  int *x, first;
  cudaMalloc(&x, argc > 1 ? size_t(64) << 30 : 128);
  fill<<<1, 32>>>(x);
  cudaMemcpy(&first, x, sizeof first, cudaMemcpyDeviceToHost);
  for (int varies = 0; argc > 1 && varies < 2; varies++) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 100000; i++) empty<<<1, 1>>>(i * varies);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    printf("an empty launch, %s: %.1f us\n", varies ? "run" : "skipped", 10 * time.count());
  }
  std::ifstream status("/proc/self/status");
  for (std::string line; argc > 1 && getline(status, line);)
    if (!line.find("VmHWM")) printf("peak memory, with 64 GiB allocated: %d MiB\n", stoi(line.substr(7)) / 1024);
  cudaFree(x);
}]]

local folder = measure.output("mktemp -d"):match("[^\n]+")
assert(assert(io.open(folder .. "/small.cu", "w")):write(SOURCE)):close()

--- The least of three.
---@param command string
---@return number
local function seconds(command)
  local least = math.huge
  for _ = 1, 3 do
    local start = gpu.clock()
    measure.output(("cd %s && export CUSH_CACHE=cache && %s 2>&1"):format(measure.quote(folder), command))
    least = math.min(least, gpu.clock() - start)
  end
  return least
end

local plain = seconds(measure.quote(require("cush.nvcc.plan").nvcc()) .. " small.cu")
local first = seconds("rm -rf cache && " .. measure.cush() .. " small.cu")
print(("nvcc builds it in %.2f s; a first run takes %.2f s, or %.2fx"):format(plain, first, first / plain))
print(("a rerun takes %.3f s"):format(seconds(measure.cush() .. " small.cu")))
io.write(gpu.run(folder .. "/small.cu", { args = { "all" } }).stdout)
measure.output("rm -r " .. measure.quote(folder))
