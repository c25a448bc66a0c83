local gpu = require("cush")
local mistakes = require("tests.mistakes")
local process = require("tests.process")

local PATTERN = ("\x5A"):rep(4096)

describe("the guard", function()
  for _, case in ipairs(mistakes.wrong) do
    if case.guard then
      it("stops " .. case[1], function()
        local before = gpu.array(PATTERN)
        local launch, out, input, n = mistakes.prepare(case, "guard")
        local after = gpu.array(PATTERN)
        local _, report = pcall(launch, out, input, n)
        mistakes.assert_finds(case, report)
        -- In the simulator, an access that got past the guard would be found by the simulator.
        for _, finding in ipairs(report.findings) do assert.equal("guard", finding.found_by) end
        assert.equal(PATTERN:rep(2) .. gpu.arange(64):bytes(), before:bytes() .. after:bytes() .. input:bytes())
      end)
    end
  end

  for _, case in ipairs(mistakes.right) do
    it("leaves alone " .. case[1], function()
      local launch, out, input, n = mistakes.prepare(case, "guard")
      launch(out, input, n)
      assert.equal(case.first, out[0])
    end)
  end

  it("shares a module's variables with its unguarded kernels", function()
    local m = gpu.module("__device__ int total; __global__ void add() { atomicAdd(&total, 1); }")
    for _, check in ipairs({ "off", "guard", "full", "guard" }) do m.add({ 1, 8, check = check })() end
    assert.equal(32, m.globals.total[0])
  end)

  it("takes a kernel whose parameters leave no room for its own", function()
    local k = gpu.kernel("struct S { char a[32752]; }; __global__ void k(int *o, S s) { o[s.a[0]] = s.a[32751]; }")
    local launch, out = k({ 1, 1, check = "guard" }), gpu.zeros(3, "i32")
    launch(out, ("\2"):rep(32752))
    assert.same({ 0, 0, 2 }, out:totable())
    local _, report = pcall(launch, out:slice(0, 2), ("\2"):rep(32752))
    local first = report.findings[1]
    assert.same({ "o", 2, "guard" }, { first.buffer, first.index, first.found_by })
    local log = require("cush.core").assembler_log(k:ptx({ guarded = true }), "_Z1kPi1S$g0", "sm_" .. gpu.device().arch)
    assert.matches("Used %d+ registers", log)
  end)

  it("checks the buffers behind a table of pointers and a word list", function()
    local k = gpu.kernel([=[#include <cush/words.cuh>
      __global__ void k(int **rows, cush::Words words, int i) { rows[1][i] = words[i][0]; }]=])
    local rows, launch = { gpu.zeros(9, "i32"), gpu.zeros(2, "i32") }, k({ 1, 1, check = "guard" })
    launch(rows, gpu.words("a b c"), 1)
    assert.same({ 0, 98 }, rows[2]:totable())
    assert.matches("wrote element 2", tostring(select(2, pcall(launch, rows, gpu.words("a b c"), 2))))
    assert.matches("out%-of%-bounds read", tostring(select(2, pcall(launch, rows, gpu.words("a"), 1))))
  end)
end)

describe("the guard on a GPU #gpu", function()
  it("keeps bystanders and memory through 10,000 wrong and right launches", function()
    local k = gpu.kernel("__global__ void k(int *x, long long shift) { x[threadIdx.x + shift] = threadIdx.x; }")
    local launch, bystanders, used_bytes = k({ 4, 64, check = "guard" }), {}, nil
    for i = 1, 8 do bystanders[i] = gpu.array(PATTERN) end
    for round = 1, 10000 do
      local x <close> = gpu.zeros(64, "i32")
      local shifts = { 0, 1, (bystanders[round % 8 + 1].address - x.address) // 4, 0, math.random(0) >> 4 }
      local shift = shifts[round % 5 + 1]
      assert.equal(shift == 0, (pcall(launch, x, shift)))
      if round == 100 then used_bytes = gpu.device().used_bytes - x.nbytes end
    end
    for _, bystander in ipairs(bystanders) do assert.equal(PATTERN, bystander:bytes()) end
    assert.is_true(gpu.device().used_bytes <= used_bytes)
  end)

  it("counts 2^30 threads that miss a buffer of 10", function()
    local k = gpu.kernel("__global__ void k(int *x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 1; }")
    local _, report = pcall(k({ threads = 1 << 30, check = "guard" }), gpu.zeros(10, "i32"))
    assert.same({ (1 << 30) - 10, 10 }, { report.findings[1].count, report.findings[1].index })
  end)

  local function run(prefix, script)
    return (process.shell(("%s %s 2>&1"):format(prefix, process.join({ process.CUSH, "--device=cuda", "-e", script }))))
  end

  it("stops a spinning kernel at Ctrl-C, and keeps its buffers", function()
    local text = run("timeout -s INT 8", [[local x = gpu.arange(3)
      print(select(2, pcall(gpu.kernel("__global__ void k(volatile int *x) { while (!*x) {} }"){ 500, 64 }, x)), x)]])
    assert.matches("interrupted in k, line 1.*i32%[3%] 0 1 2", text)
  end)

  it("runs an instruction that it cannot check, with one warning", function()
    local text = run("", [[local k = gpu.kernel("__global__ void k(float *x) { if (*x) *x = tex1Dfetch<float>(1, 0); }")
      k{ 1, 1 }(gpu.zeros(1)) k{ 1, 2 }(gpu.zeros(1)) print("done")]])
    assert.matches("^warning: the guard cannot check tex[^\n]*\ndone\n$", text)
  end)

  it("says so when an unguarded kernel has lost the context", function()
    local text = run("", [[local x = gpu.zeros(1)
      gpu.kernel("__global__ void k(float *x) { x[1ll << 40] = 1; }"){ 1, 1, check = "off" }(x)
      print(select(2, pcall(gpu.sync))) print(select(2, pcall(x.totable, x))) print(x, "alive")]])
    assert.matches("context is lost.*buffer was lost.*%(lost%)\talive", text)
  end)
end)
