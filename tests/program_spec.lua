-- gpu.run on the programs of tests/programs/.
local gpu = require("cush")
local helpers = require("tests.helpers")
require("cush.busted")

local MISTAKES, LIBRARIES = "tests/programs/mistakes.cu", "-lcublas -lcurand"

local function run_case(name, is_wrong, options)
  options = options or {}
  options.args, options.flags = { name, is_wrong and "wrong" or nil }, LIBRARIES
  options.timeout = options.timeout or 60
  return gpu.run(MISTAKES, options)
end

-- A case, the kind of its finding, and what the message says. Where it has a hint, the right case takes it.
local CASES = {
  { "element_count", "out-of-bounds", "out is d_out, allocated on line", "96 bytes is 24 floats; is `sizeof(float)`" },
  { "freed", "out-of-bounds", "memory that was freed", "out is d_zeros" },
  { "host_pointer", "out-of-bounds", "through out", "cannot reach the host's memory" },
  { "interior", "out-of-bounds", "read in[-3], but in reaches only from -2 to 93", "in points into d_zeros" },
  { "in_struct", "out-of-bounds", "wrote d_values[96]" },
  { "past_stack", "out-of-bounds", "wrote 384 bytes of local, which holds 380 bytes" },
  { "past_global", "out-of-bounds", "read 384 bytes at byte 4 of global_values, which holds 384" },
  { "short_device", "out-of-bounds", "that is 4 times its size" },
  { "past_heap", "out-of-bounds", "of values, which holds 96 bytes" },
  { "past_vector", "out-of-bounds", "which holds 380 bytes" },
  { "past_device", "out-of-bounds", "would write 384 bytes at byte 4", "the program ended after that" },
  { "host_loop", "out-of-bounds", "the host wrote 4 bytes at byte 384 of values" },
  { "host_after_free", "out-of-bounds", "which was freed" },
  { "blank_heap", "uninitialized", "read by[95]", "the host had never written" },
  { "blank_stack", "uninitialized", "read by[0]" },
  { "short_copy", "uninitialized", "read by[24]", "is `sizeof(float)` missing from a cudaMemcpy" },
  { "blank_managed", "uninitialized", "read by[1]" },
  { "blank_download", "uninitialized", "fetched 128 bytes of x", "the host read byte 256" },
  { "short_download", "uninitialized", "fetched only 96 of the 384 bytes", "is a sizeof missing" },
  { "counted_download", "api", "fetches 96 bytes, where both arrays have 384" },
  { "early_time", "api", "cudaErrorNotReady" },
  { "stripes", "race", "wrote byte 8 of d_zeros", "in another stream" },
  { "nonblocking", "race", "cudaMemcpy on line", "fill on line" },
  { "stale_event", "race", "cudaMemsetAsync" },
  { "early_free", "race", "cudaFreeAsync" },
  { "graph_edge", "race", "cudaGraphAddMemsetNode" },
  { "early_read", "race", "read byte 0 of pinned", "may still have been writing it" },
  { "managed_variable", "race", "of counter" },
  { "on_host", "host-access", "byte 12 of d_zeros" },
  { "wrong_free", "bad-free", "CUDA's pinned memory", "free it with cudaFreeHost" },
  { "deleted", "bad-free", "free it with cudaFree" },
  { "unchecked_launch", "api", "blocks along x; got 0", "never looked" },
  { "unchecked_call", "api", "cudaErrorMemoryAllocation", "1125899906842624 bytes" },
  { "byte_value", "api", "an int becomes 0" },
  { "piling_up", "leak", "8 allocations of d_scratch pile up, 3072 bytes" },
  { "never_fetched", "unread", "fill wrote to d_zeros" },
  { "lost_output", "api", "may lose what it printed" },
  { "assertion", "assert", "n > 0" },
  { "blas_size", "out-of-bounds", "cublasSaxpy read 388 bytes of d_zeros for x" },
  { "rand_target", "out-of-bounds", "curandGenerateUniform was given the host's memory" },
  { "other_library", "api", "does not support cublasGetProperty" },
  { "null_pointer", "crash", "null pointer" },
  { "unset_pointer", "out-of-bounds", "that pointer was never given a value" },
  { "never_cleared", "uninitialized", "CUDA does not clear what it allocates" },
  { "pitch", "uninitialized", "its rows are 512 bytes apart" },
  { "large_local", "crash", "look for a large local array" },
  { "full_heap", "out-of-bounds", "found the heap full", "raise cudaLimitMallocHeapSize" },
  { "row", "out-of-bounds", "but that row holds 8" },
  { "late_nan", "nan", "thread 0 of block 30 computed 0 / 0" },
  { "in_header", "overflow", "computed 40000 + 40000" },
  { "in_place", "alias", "remove __restrict__ from" },
  { "certain_hang", "timeout", "no thread is left that could change it" },
  { "registers", "api", "cudaErrorLaunchOutOfResources" },
}

describe("a whole program", function()
  local told = {}

  for _, case in ipairs(CASES) do
    it("is told of its mistake, and only if it makes it: " .. case[1], function()
      local right = run_case(case[1])
      assert(right.ok and #right.findings == 0, tostring(right))
      local run = run_case(case[1], true)
      assert.finds(case[2], run)
      assert.equal(case[2], run.findings[1].kind)
      assert.matches("//.* " .. case[1] .. "%f[^%w_]", run.findings[1].source)
      for i = 3, #case do assert.matches(case[i], run.findings[1].message, 1, true) end
      told[#told + 1] = run.findings[1].message
    end)
  end

  it("has a case for each hint", function()
    for line in io.lines("lua/cush/program/explain.lua") do
      for start in line:gmatch('"(hint: [%a_ ]+)') do assert.matches(start, table.concat(told), 1, true) end
    end
  end)

  it("heeds waivers, and with strict no idiom", function()
    local waived, strict = run_case("idiom", true), run_case("idiom", true, { strict = true })
    assert.same({ true, 0, 1 }, { waived.ok, #waived.findings, waived.waived })
    assert.same({ false, "  x[0] = 1;" }, { strict.ok, strict.findings[1].source })
  end)

  it("gets the statuses that an H100 gives, and no finding for those that it looks at", function()
    local run = gpu.run("tests/programs/statuses.cu", { flags = LIBRARIES })
    local recorded <close> = assert(io.open("tests/programs/statuses.txt"))
    assert.same(helpers.lines(recorded:read("a")), helpers.lines(run.stdout))
    assert.same({}, run.findings)
  end)

  it("computes what a GPU does, with every check or none", function()
    for _, check in ipairs({ "full", "off" }) do
      local run = gpu.run("tests/programs/right.cu", { flags = LIBRARIES, check = check, timeout = 60 })
      assert(#run.findings == 0, tostring(run))
      assert.same({ "ok\n", 0 }, { run.stdout, run.status })
      assert.matches("skipped %d+ repeats", run.summary)
    end
  end)

  it("goes on after a refused access, and counts a mistake that is repeated", function()
    local run = run_case("element_count", true)
    assert.same({ "2\n", 0, false, 1 }, { run.stdout, run.status, run.ok, #run.findings })
    local finding, launch = run.findings[1], run.launches[1]
    assert.same({ 5, "fill", "out", 24, "d_out" },
      { finding.times, finding.kernel, finding.buffer, finding.index, finding.allocated.name })
    assert.same({ "fill", { 3, 1, 1 }, { 32, 1, 1 }, MISTAKES, finding.allocated.line + 1, 5 },
      { launch.name, launch.grid, launch.block, launch.file, launch.line, launch.count })
    assert.same({ "element_count", "main" }, { finding.stack[1].name, finding.stack[2].name })
    assert.matches('^{"findings":%[{.*"ok":false,"status":0', run:json())
    assert.matches("^tests/programs/mistakes.cu:%d+: error: out%-of%-bounds write in fill: [^\n]*$", run:oneline())
  end)

  it("hands over a launch, with its arguments as they were before it", function()
    local finding = run_case("blank_heap", true).findings[1]
    assert.same({ 0, 0 }, { finding.args[1][95], finding.args[1][0] })
    assert.same({ "f32", 96, 1 }, { finding.args[2].dtype, #finding.args[2], finding.args[2][94] })
    local again = finding.launch:check(table.unpack(finding.args)).findings[1]
    assert.same({ "uninitialized", "by", 95, finding.line }, { again.kind, again.buffer, again.index, again.line })
    assert.matches("by[95]", tostring(finding.launch:trace(finding, table.unpack(finding.args))), 1, true)
  end)

  it("hands over what a struct points to, and the variables", function()
    local finding = run_case("in_struct", true).findings[1]
    local address = ("<j"):unpack(finding.args[1])
    local trace = finding.launch:trace(0, ("<ji4i4"):pack(address, 96, 0))
    assert.is_true(trace.ok)
    assert.matches("= 2", tostring(trace), 1, true)
  end)

  it("prints a kernel's output when the host waits, and keeps what came before a crash", function()
    assert.equal("host\ndevice\n", run_case("lost_output").stdout)
    assert.equal("cudaErrorAssert\n", run_case("assertion", true).stdout)
    local crashed = run_case("null_pointer", true)
    assert.same({ "before\n", 139 }, { crashed.stdout, crashed.status })
  end)

  it("is stopped at its time limit, where it was, with all that it started", function()
    for _, name in ipairs({ "kernel_hang", "host_hang" }) do
      local run = run_case(name, true, { timeout = 0.5 })
      assert.same({ "timeout", false }, { run.findings[1].kind, run.ok })
      assert.matches("// " .. name, run.findings[1].source, 1, true)
      assert.matches("after 0.5 s", run.findings[1].message, 1, true)
      assert.is_nil(name == "host_hang" and io.open("/proc/" .. tonumber(run.stdout) .. "/stat") or nil)
    end
    assert.matches("was stopped after 0.2 s", run_case("deaf", true, { timeout = 0.2 }).findings[1].message, 1, true)
  end)

  it("is stopped if it prints without end", function()
    local run = run_case("chatter", true)
    assert.matches("printed 64 MiB", run.findings[1].message, 1, true)
    assert.is_true(#run.stdout < 65 << 20)
  end)

  it("is refused with the cause, for bad arguments", function()
    helpers.raises(function() gpu.run("missing.cu") end, "cannot read missing.cu")
    helpers.raises(function() gpu.run(MISTAKES, { timeout = 0 }) end, "timeout must be")
    helpers.raises(function() gpu.run(MISTAKES, { args = { {} } }) end, "args[1]")
    helpers.raises(function() gpu.run(MISTAKES, { flags = "-c" }) end, "other than a program")
    helpers.raises(function() gpu.run(MISTAKES, { flags = "--no-such-flag" }) end, "no-such-flag")
  end)
end)
