local process = require("tests.process")

local CAP_KB = 600000
local BOMBS = ("dofile(%q)"):format(require("lfs").currentdir() .. "/tests/faults/bombs.lua")

describe("past a limit, under a cap on memory and time #unsanitized", function()
  local box
  setup(function() box = process.sandbox() end)
  teardown(function() box:remove() end)

  local CAPPED = 'ulimit -v %d; %s timeout -s KILL 60 "$CUSH" --device sim case.lua 2>&1'

  --- The code must raise an error that holds the pattern, and leave the shell working.
  local function refuses(what, code, pattern, variables, cap_kb)
    it("refuses " .. what, function()
      box:write("case.lua", ([[
        local kept = gpu.arange(100)
        print(select(2, pcall(function() %s end)))
        print(kept:sum())]]):format(code))
      local output, status = box:shell(CAPPED:format(cap_kb or CAP_KB, variables or ""))
      assert.matches(pattern, output)
      assert.matches("\n4950\n$", output)
      assert.equal(0, status)
    end)
  end

  local function output_of(code, after)
    box:write("case.lua", code)
    return (box:shell(CAPPED:format(CAP_KB, "") .. (after or "")))
  end

  describe("the compiler", function()
    local TOO_LONG = "a source, with its own headers, has at most 16 MiB"
    refuses("a source of 100 MB", "gpu.kernel(('int x;\\n'):rep(1000):rep(15000))", TOO_LONG)
    refuses("a kernel of a million lines",
      "gpu.kernel('__global__ void k(int *x) {' .. ('  x[threadIdx.x] += 1;\\n'):rep(1e6) .. '}')", TOO_LONG)
    refuses("a header that is too long to strip",
      [[io.open("a.h", "w"):write((" "):rep(17e6)):close() gpu.kernel'#include "a.h"\n#include <absent.h>']], TOO_LONG)
    refuses("a source that it has no room to read", "gpu.kernel((';'):rep(15e6))", "out of memory")
    refuses("macros that take all its memory", "gpu.kernel(" .. BOMBS .. ".macros)", "out of memory", "", 300000)
    refuses("templates that take all its time", "gpu.kernel(" .. BOMBS .. ".templates)",
      "limit of 1 s; CUSH_COMPILE_SECONDS", "CUSH_COMPILE_SECONDS=1", 4000000)
    refuses("the same under nvcc", "gpu.kernel(" .. BOMBS .. ".templates .. '\\nint main() {}')",
      "limit of 1 s; CUSH_COMPILE_SECONDS", "CUSH_COMPILE_SECONDS=1", 4000000)
    refuses("a template that never ends", [[gpu.kernel[=[
      template <int N> struct B { static const int v = B<N + 1>::v; };
      __global__ void k(int *x) { *x = B<0>::v; }]=] ]], "excessive recursion")
    refuses("a header that includes itself",
      [[io.open("b.h", "w"):write('#include "b.h"\n'):close() gpu.kernel'#include "b.h"']], "includes itself")
    refuses("an endless file", "gpu.import('/dev/zero')", "the limit here for a pipe or a device")
  end)

  describe("a buffer", function()
    refuses("tables nested 100,000 deep", "local t = {1} for _ = 1, 1e5 do t = {t} end gpu.array(t)", "32 deep")
    refuses("a table that holds itself", "local t = {} t[1] = t gpu.array(t)", "32 deep")
    for leaf, cause in pairs({ ["{1}"] = "out of memory", ["{}"] = "more than 2147483647 rows" }) do
      refuses("shared rows that end in " .. leaf,
        ("local t = %s for _ = 1, %d do t = {t, t} end gpu.array(t)"):format(leaf, leaf == "{}" and 31 or 29), cause)
    end
    refuses("33 axes", "gpu.zeros({('\\1'):rep(33):byte(1, -1)})", "32 axes")
    refuses("2^40 elements", "gpu.empty(2^40)", "out of memory: 4398046511104 bytes")
    refuses("a size past 64 bits", "gpu.empty({2^40, 2^40})", "overflows 64 bits")
    refuses("buffers without end", "local t = {} while true do t[#t + 1] = gpu.empty(2^22) end",
      "the simulator has %d+ of its 245760000 free")
    refuses("a table that the host cannot hold", "gpu.zeros(2^27, 'u8'):totable()", "case.lua:2: out of memory")
    refuses("a table of 2^40 empty rows", "gpu.zeros({2^20, 2^20, 0}):totable()", "a Lua table holds at most")
    refuses("strings without end", "local b, t = gpu.zeros(2^24), {} while true do t[#t + 1] = b:bytes() end",
      "out of memory: the host has no room for 67108864 bytes")
    refuses("an endless pipe of words", "gpu.read_words('-')", "more than 122880000 bytes", "yes |")
    refuses("a map of 65 values", "local t = {} for i = 1, 65 do t['x' .. i] = kept end gpu.map('x1', t)", "64")
    refuses("2^31 bins", "kept:histogram(2^31)", "1073741824")

    it("prints in a line, however large it is", function()
      assert.equal("u8[200000000] 0 0 0 ... 0 0 0\n", output_of("print(gpu.zeros(2e8, 'u8'))"))
    end)
  end)

  describe("a launch", function()
    local SCATTER = [[
      local x = gpu.zeros(2^27, "u8")
      local launch = gpu.kernel[=[__global__ void k(char *x) {
        size_t i = (blockIdx.x * 256 + threadIdx.x) * 128;
        x[i] = x[i + 3] + x[i + 9];
        x[i + 64] = 1;
      }]=]{2^12, 256}]]
    refuses("shadows that do not fit", SCATTER .. "launch(x)", 'out of memory for the checkers.*check = "off"')
    for _, tool in ipairs({ "check", "profile", "accesses" }) do
      refuses("the same under " .. tool, SCATTER .. ("launch:%s(x)"):format(tool), "out of memory for the checkers")
    end
    refuses("stacks that do not fit", [[gpu.kernel[=[__global__ void k(int *x) {
        volatile int a[120000];
        a[*x] = 1;
        __syncthreads();
        x[1 + threadIdx.x] = a[*x];
      }]=]{1, 1024}(gpu.zeros(1025, "i32"))]], "out of memory", "", 300000)
    for _, check in ipairs({ "off", "guard", "full" }) do
      refuses("endless recursion, with check = " .. check, ([[gpu.kernel[=[
        __device__ int f(int *x, int n) { return *x ? n : f(x, n + 1) * f(x, n + 2); }
        __global__ void k(int *x) { x[1] = f(x, 0); }]=]{1, 1, check = %q}(gpu.zeros(2, "i32"))]]):format(check),
        "stack%-overflow")
    end
    refuses("endless recursion in Lua", "local function f() return 1 + f() end f()", "stack overflow")
    local CHATTER = [[gpu.kernel'__global__ void k(int n) { while (n--) printf("%60000d", 1); }'{1, 1}]]
    refuses("output that it has no room for", CHATTER .. "(-1)", "out of memory", "", 300000)

    it("leaves out what a kernel prints past 256 MiB, and says so", function()
      assert.matches("1\n%[the rest of this kernel's output is left out: the limit is 256 MiB%]\n$",
        output_of(CHATTER .. "(4600)", " | tail -c 100"))
    end)
  end)

  it("keeps no memory for thousands of kernels that were dropped", function()
    assert.equal("true\ttrue\n", output_of([[
      local function resident_kb(kernels)
        for _ = 1, kernels do gpu.kernel"__device__ int n; __global__ void k() { n++; }"{1, 1}() end
        collectgarbage()
        return tonumber(io.open("/proc/self/status"):read("a"):match("VmRSS:%s*(%d+)"))
      end
      local before = resident_kb(1000)
      print(resident_kb(3000) < before + 20000, gpu.device().free_bytes > gpu.device().total_bytes - 1e4)]]))
  end)
end)

describe("the simulator", function()
  local box
  before_each(function() box = process.sandbox() end)
  after_each(function() box:remove() end)

  it("keeps within its control group's memory, and within what others have left of it", function()
    if not process.can_mount() then return pending("needs a mount namespace") end
    box:write("a.lua", "print(gpu.device().total_bytes, pcall(gpu.empty, 1e8, 'u8'))")
    assert.matches("^400000000\ttrue.*\n400000000\tfalse\t[^\n]*out of memory", (box:shell_with_mounts([[
      mount -t tmpfs none /sys/fs/cgroup && echo 1000000000 >/sys/fs/cgroup/memory.max || exit
      "$CUSH" --device sim a.lua
      echo anon 900000000 >/sys/fs/cgroup/memory.stat
      "$CUSH" --device sim a.lua]])))
  end)

  it("gives the script's line for an instruction that it lacks", function()
    box:write("a.lua", '\n\ngpu.kernel[[\n__global__ void k() {\n'
      .. '  asm("sust.p.1d.b32.trap [%0, {0}], {0};" :: "l"(0L));\n}]]{1, 1}()')
    assert.matches("k: a.lua line 5: the simulator does not support", box:run({ "--device", "sim", "a.lua" }).err)
  end)
end)

describe("the cache", function()
  it("drops the entries used longest ago once it passes 1 GiB", function()
    local box = process.sandbox()
    finally(function() box:remove() end)
    box:shell([[mkdir cache; cd cache
      for age in 1 2; do truncate -s 600M 000000000000000$age.entry; touch -d "$age days ago" *$age.entry; done]])
    box:output({ "-e", "gpu.kernel((' '):rep(5e6) .. '__global__ void k() {}')" })
    assert.equal("cache/0000000000000001.entry\n", (box:shell("ls cache/000000000000000*")))
  end)
end)
