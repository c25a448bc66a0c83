-- gpu.run on the programs of tests/programs/, in the simulator.
local gpu = require("cush")
local helpers = require("tests.helpers")
local mistakes = require("tests.program_mistakes")
require("cush.busted")

local MISTAKES, LIBRARIES, CASES, run_case = mistakes.PATH, mistakes.LIBRARIES, mistakes.CASES, mistakes.run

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
      for start in line:gmatch('"(hint: [%a_ ]+)') do
        assert.matches(start, table.concat(told), 1, true)
      end
    end
  end)

  it("heeds waivers, and with strict no idiom", function()
    local waived, strict = run_case("idiom", true), run_case("idiom", true, { strict = true })
    assert.same({ true, 0, 1 }, { waived.ok, #waived.findings, waived.waived })
    assert.same({ false, "  x[0] = 1;" }, { strict.ok, strict.findings[1].source })
  end)

  it("gets the statuses that an H100 gives, and no finding for those that it looks at", function()
    local run = gpu.run("tests/programs/statuses.cu", { flags = LIBRARIES, check = "full" })
    local recorded <close> = assert(io.open("tests/programs/statuses.txt"))
    assert.same(helpers.lines(recorded:read("a")), helpers.lines(run.stdout))
    assert.same({}, run.findings)
  end)

  it("computes what a GPU does, with every check or none", function()
    for _, check in ipairs({ "full", gpu.device().kind == "sim" and "off" or nil }) do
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
    assert.matches("by[95]", tostring(finding.launch:trace(finding, table.unpack(finding.args))), 1, true)
    if gpu.device().kind ~= "sim" then return end -- a GPU's buffers do not know single unwritten elements
    local again = finding.launch:check(table.unpack(finding.args)).findings[1]
    assert.same({ "uninitialized", "by", 95, finding.line }, { again.kind, again.buffer, again.index, again.line })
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
