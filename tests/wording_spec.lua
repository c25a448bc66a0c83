-- What a finding holds, and how it is worded with no kernel at hand.
local gpu = require("cush")
local helpers = require("tests.helpers")
local reports = require("cush.cuda.report")

describe("a finding's details", function()
  local function finding_of(kind, body, shape, before)
    local source = "%s\n__global__ void k(int *x, int *fresh) { int t = threadIdx.x;\n%s }"
    local k = gpu.kernel(source:format(before or "", body))
    for _, finding in ipairs(k(shape):check(gpu.zeros(2048, "i32"), gpu.empty(8, "i32")).findings) do
      if finding.kind == kind then return finding end
    end
    error("no finding of the kind " .. kind)
  end

  for _, case in ipairs({
    { "misaligned", "*(long long *)(x + 1) = 1;", { align_bytes = 8 }, { 8, 0, 0 } },
    { "barrier", "if (t < 3) __syncwarp(6);", { cause = "mask", mask = 6 }, { 6, 0, 0 } },
    { "barrier", "if (t < 2) x[t] = __shfl_sync(3, t, 5);", { cause = "absent", source_lane = 5 }, { 5, 0, 0 } },
    { "unwritten", "if (t < 3) fresh[t] = 1;", { written_elements = 3, total_elements = 8 }, { 3, 8, 0 } },
    { "uncoalesced", "x[32 * t] = 1;", { cost = 32, least_cost = 4 }, { 32, 4, 0 } },
    { "idle", "if (t < 2) x[t] = 1;", { busy_threads = 2, total_threads = 512 }, { 2, 512, 0 }, block = 512 },
  }) do
    it("have names, and are its figures too: " .. case[2], function()
      local finding = finding_of(case[1], case[2], { 1, case.block or 32 })
      for field, value in pairs(case[3]) do assert.equal(value, finding[field], field) end
      assert.same(case[4], finding.figures)
    end)
  end

  it("hold the two calls that lead to one barrier", function()
    local finding = finding_of("barrier", "if (t < 32) { x[t] = 1; wait(); x[t]++; }\nelse { wait(); x[t] = 3; }",
      { 1, 64 }, "__device__ __noinline__ void wait() { __syncthreads(); }")
    assert.same({ 4, 3 }, { finding.caller.line, finding.other.caller.line })
    assert.same({ 4, 3, 0 }, finding.figures)
    assert.matches("waits here from line 4, but thread 0 of block 0 from line 3", finding.message)
  end)
end)

describe("a report from plain data", function()
  local ORIGIN = { x = 0, y = 0, z = 0 }

  it("quotes its lines from their file", function()
    local file <close> = helpers.file("int i = threadIdx.x;\ntile[i] = 1;\nsum += tile[0];\n")
    local report = reports.new({ {
      kind = "race", severity = "error", found_by = "simulator", count = 1, buffer = "tile", offset_bytes = 8,
      array = { space = "shared", element_bytes = 4, bytes = 64, is_dynamic = false },
      file = file.path, line = 2, action = "write", thread = { x = 2, y = 1, z = 0 }, block = ORIGIN,
      other = { file = file.path, line = 3, action = "read", thread = ORIGIN, block = ORIGIN },
    } }, { name = "smooth", grid = { 1, 1, 1 }, block = { 4, 2, 1 } })
    assert.is_false(report.ok)
    assert.equal(table.concat({
      ("error: race in smooth, %s line 2"):format(file.path),
      "    2 | tile[i] = 1;",
      "    3 | sum += tile[0];",
      "  thread (2, 1) of block 0 wrote tile[2] on line 2,",
      "  and thread (0, 0) of block 0 read it on line 3, with nothing to order the two",
      "  hint: put a __syncthreads() between the two, where all threads pass it; in a loop, on the way back too",
    }, "\n"), tostring(report))
    assert.matches('"source":"tile[i] = 1;"', report:json(), 1, true)
  end)

  it("does without a file that is gone, a line, or any place at all", function()
    local function stopped(file, line, subject)
      subject.name, subject.grid, subject.block = "k", { 9, 1, 1 }, { 1, 1, 1 }
      local finding = { kind = "timeout", severity = "error", cause = "grid", done_blocks = 2, total_blocks = 9 }
      finding.file, finding.line = file, line
      return reports.new({ finding }, subject):oneline()
    end
    local text = "error: timeout in k: the launch was stopped %s, with 2 of its 9 blocks done"
    assert.equal("/gone.cu:4: " .. text:format("after 3 s"), stopped("/gone.cu", 4, { timeout = 3 }))
    assert.equal("k.cu:7: " .. text:format("at its time limit"), stopped(nil, nil, { file = "k.cu", line = 7 }))
    assert.equal(text:format("at its time limit"), stopped(nil, nil, {}))
  end)
end)
