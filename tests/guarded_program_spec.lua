-- Whole programs on a GPU, under the guard.
local gpu = require("cush")
local helpers = require("tests.helpers")
local mistakes = require("tests.program_mistakes")
local process = require("tests.process")
require("cush.busted")

local ON_GPU, FLAGS = "tests/programs/on_gpu.cu", "-lcuda -lcufft"

local function run_own(name, is_wrong, options)
  options = options or {}
  options.args, options.flags, options.timeout = { name, is_wrong and "wrong" or nil }, FLAGS, options.timeout or 60
  return gpu.run(ON_GPU, options)
end

--- Addresses, and how much memory is free, are the device's own.
local function worded(finding) return (finding.message:gsub("0x%x+", "ADDRESS"):gsub("has %d+ free", "has N free")) end

describe("a whole program on a GPU #gpu #unsanitized", function()
  for _, case in ipairs(mistakes.CASES) do
    it("draws nothing when right, and when wrong what the simulator finds: " .. case[1], function()
      local right = mistakes.run(case[1], false, { check = "guard" })
      assert(right.ok and #right.findings == 0 and right.device == "cuda", tostring(right))
      if case.needs_simulator then return end
      local run, simulated = mistakes.run(case[1], true, { check = "guard" }), mistakes.run(case[1], true)
      assert.finds(case[2], run)
      assert.equal(worded(simulated.findings[1]), worded(run.findings[1]))
      assert.same({ simulated.findings[1].line, simulated.status }, { run.findings[1].line, run.status })
    end)
  end

  -- A case, what it prints when right and when wrong, and what its findings say.
  for _, case in ipairs({
    { "neighbour", "0 8\n", "0 8\n", "but x holds 128 int" },
    { "two_kernels", "2\n", "0\n", "wrote x[4], but x holds 4", "wrote made[6]" },
    { "reused", "0\n", "0\n", "memory that was freed" },
    { "pooled", "50\n", "50\n", "memory that was freed" },
    { "from_one", "3\n", "0\n", "wrote x[0], but x reaches only from 1 to 128" },
    { "in_graph", "12\n", "6\n", "wrote x[4]" },
    { "vast", "9\n", "0\n", "in take_vast" },
    { "from_driver", "4\n", "4\n", "wrote x[8], but x holds 8" },
    { "library", "4\n", "4\n", "wrote x[8]" },
    { "after_reset", "2\n", "0\n", "in put_through" },
    { "threads", "3000\n", "3000\n", "wrote x[4]" },
    { "from_array", "3\n", "0\n", "wrote 16 bytes of fetched, which holds 12" },
    { "never_waits", "", "", "wrote x[1]" },
    { "bystander", "1\n", "1\n", "wrote x[1]" },
    { "on_heap", "14\n", "4\n", "offsets" },
  }) do
    it("goes on unharmed, and is told of each mistake: " .. case[1], function()
      local right, wrong = run_own(case[1]), run_own(case[1], true)
      assert(right.ok and #right.findings == 0, tostring(right))
      assert.same({ case[2], case[3], #case - 3 }, { right.stdout, wrong.stdout, #wrong.findings }, tostring(wrong))
      for i = 4, #case do assert.matches(case[i], tostring(wrong.findings[i - 3]), 1, true) end
    end)
  end

  it("keeps launches asynchronous, and streams and graphs concurrent", function()
    local run = run_own("concurrent", false, { timeout = 20 })
    assert.same({ "3\n", {}, 2 }, { run.stdout, run.findings, #run.launches })
  end)

  it("counts the launches that made a mistake, and gives the launch without its arguments", function()
    local run = run_own("two_kernels", true)
    assert.same({ 3, 3, "guard" }, { run.findings[1].times, run.launches[1].count, run.findings[1].found_by })
    assert.same({ 1, 1, 1 }, run.findings[1].launch.grid)
    assert.is_nil(run.findings[1].args)
    assert.matches("races, unwritten memory and unread results were not checked", run.summary)
  end)

  it("is stopped at its time limit, in a kernel or on the host", function()
    local run = run_own("concurrent", true, { timeout = 4 })
    assert.same({ "timeout", 124 }, { run.findings[1].kind, run.status })
    assert.matches("// relay", tostring(run), 1, true)
    for _, name in ipairs({ "kernel_hang", "host_hang" }) do
      run = mistakes.run(name, true, { timeout = 4, check = "guard" })
      assert.matches("// " .. name, tostring(run), 1, true)
    end
  end)

  it("gets the statuses that it would without cush", function()
    local run = gpu.run("tests/programs/statuses.cu", { flags = mistakes.LIBRARIES })
    local recorded <close> = assert(io.open("tests/programs/statuses.txt"))
    assert.same(helpers.lines(recorded:read("a")), helpers.lines(run.stdout))
    assert.same({}, run.findings)
  end)

  it("computes the same guarded or not, and goes to the simulator for races", function()
    for _, check in ipairs({ "guard", "off" }) do
      local run = gpu.run("tests/programs/right.cu", { flags = mistakes.LIBRARIES, check = check, timeout = 60 })
      assert.same({ "ok\n", 0, {} }, { run.stdout, run.status, run.findings }, tostring(run))
    end
    assert.equal("sim", mistakes.run("idiom", true, { check = false, strict = true }).device)
  end)

  it("says so when a kernel that is not guarded faults", function()
    local run = mistakes.run("unset_pointer", true, { check = "off" })
    assert.matches("a kernel that the guard does not check has faulted", run.findings[1].message)
    assert.matches("hint: --check full", run.findings[1].message, 1, true)
  end)

  it("stops with -i, where the launch has its arguments as they were before it", function()
    local box = process.sandbox()
    finally(function() box:remove() end)
    box:write("on_gpu.cu", assert(io.open(ON_GPU)):read("a"))
    local session = box:run({ "-i", "--flags", FLAGS, "on_gpu.cu", "in_place", "wrong", stdin = [[
      print(finding.index, #args[1], args[1][0], args[2][0], #run.findings)
      print(launch:check(table.unpack(args)).findings[1].found_by, launch:trace(0, table.unpack(args)))
    ]] })
    assert.matches("1\t1\t5\t3\t1\n.*simulator.*= 15", session.out, session.err)
  end)

  it("leaves the prompt in the simulator after --check full, so that what was unwritten stays so", function()
    local box = process.sandbox()
    finally(function() box:remove() end)
    box:write("a.cu", [[__global__ void k(int *x) { x[2] = 1 + x[1]; }
      int main() { int *x; cudaMalloc(&x, 12); cudaMemset(x, 0, 4); k<<<1, 1>>>(x); cudaDeviceSynchronize(); }]])
    box:write("typed", "print(gpu.device().kind, launch:check(table.unpack(args)).findings[1].kind)\n")
    assert.matches("sim\tuninitialized", (box:shell('CUSH_DEVICE= "$CUSH" -i --check full a.cu <typed 2>&1')))
  end)
end)
