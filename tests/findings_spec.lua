local gpu = require("cush")
local mistakes = require("tests.mistakes")

local function check(launch, ...) return launch:check(...) end

describe("the checkers", function()
  for _, case in ipairs(mistakes.wrong) do
    it("find " .. case[1], function()
      mistakes.assert_finds(case, check(mistakes.prepare(case, "full")))
      if case.is_deleted then return end
      local ok, report = pcall(mistakes.prepare(case, "full"))
      if case.severity == "warning" then return assert.is_true(ok) end
      mistakes.assert_finds(case, report)
    end)
  end

  for _, case in ipairs(mistakes.right) do
    it("let pass " .. case[1], function()
      local launch, out, input, n = mistakes.prepare(case, "full")
      local report = launch:check(out, input, n)
      assert(report.ok, tostring(report))
      launch(out, input, n)
      assert.equal(case.first, out[0])
    end)
  end
end)

describe("a report", function()
  local take_last = gpu.kernel([=[
__global__ void take_last(char *last, const char *rows, int side) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < side * side && at % side == side - 1)
    last[at] = rows[at];
}]=])
  local rows = gpu.rotations("$" .. ("abcdefghijklmnopqrstuvwxyz"):rep(2))

  for _, level in ipairs({ "full", "guard" }) do
    it("names the line, the thread and the element under " .. level .. ", and keeps the valid write", function()
      local last = gpu.zeros(53, "char")
      local _, report = pcall(take_last({ grid = 3, block = 1024, check = level }), last, rows, 53)
      assert.equal([[
error: out-of-bounds write in take_last, tests/findings_spec.lua line 33
   33 |     last[at] = rows[at];
  thread 105 of block 0 wrote last[105], but last holds 53 char (0 to 52)
  52 threads did so, at last[105] to last[2808] ]], report .. " ")
      assert.same({ x = 105, y = 0, z = 0 }, report.findings[1].thread)
      assert.equal(("z"):byte(), last[52])
    end)

    it("bounds a view by the view under " .. level, function()
      local whole = gpu.zeros(4000, "char")
      local _, report = pcall(take_last({ 3, 1024, check = level }), whole:slice(0, 53), rows, 53)
      assert.equal("out-of-bounds", report.findings[1].kind)
      assert.matches("wrote last[105], but last holds 53 char", tostring(report), 1, true)
      assert.equal(0, whole[105])
    end)
  end

  it("gives warnings with their figures, and :check changes nothing", function()
    local last = gpu.empty(53, "char")
    local text = tostring(take_last({ 3, 1024 }):check(last, rows, 53))
    assert.matches("wrote 1 of 53 elements", text, 1, true)
    assert.matches("only 53 of 3072 threads", text, 1, true)
    assert.equal(('char[53] "%s"'):format(("?"):rep(53)), tostring(last))
    local stride = gpu.kernel("__global__ void k(float *x) { x[8 * threadIdx.x] = 1; }")
    local report = stride({ 1, 32 }):check(gpu.zeros(256))
    assert.is_true(report.ok)
    assert.matches("32 sectors a request where 4 would do", tostring(report), 1, true)
  end)

  it("says when the grid is larger than the data", function()
    local k = gpu.kernel("__global__ void k(int *x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 1; }")
    assert.matches("grid %(1024 threads%) is larger", tostring(k({ threads = 1000 }):check(gpu.zeros(1000, "i32"))))
  end)

  it("does not blame the grid for an index that is one too far", function()
    local k = gpu.kernel("__global__ void k(int *x) { x[threadIdx.x + 1] = 1; }")
    assert.matches("one past the end", tostring(k({ 1, 2 }):check(gpu.zeros(2, "i32"))))
  end)

  it("is the same every time, although blocks race on several cores", function()
    local k = gpu.kernel("__global__ void k(int *x) { x[(blockIdx.x * 7 + threadIdx.x) % 500] += blockIdx.x; }")
    local outcomes = {}
    for i = 1, 4 do
      local x = gpu.zeros(500, "i32")
      outcomes[i] = select(2, pcall(k({ 600, 128, check = "full" }), x)) .. x:bytes()
      assert.equal(outcomes[1], outcomes[i])
    end
    assert.matches("^error: race", outcomes[1])
  end)
end)

describe("the simulator", function()
  for feature, assembly in pairs({
    ["Blackwell's tensor cores"] = "tcgen05.fence::before_thread_sync;",
    ["memory that spans GPUs"] = "multimem.st.global.b32 [%0], 1;",
    ["im2col tensor maps"] = "cp.async.bulk.prefetch.tensor.3d.L2.global.im2col [%0, {0, 0, 0}], {0};",
  }) do
    it("refuses " .. feature .. " before the launch, by name and line", function()
      local x = gpu.zeros(1)
      local source = '__global__ void k(float *x) {\n  *x = 1; asm volatile("' .. assembly .. '" :: "l"(x));\n}'
      local is_newer = feature:find("Blackwell")
      if is_newer and gpu.device().kind == "cuda" then return pending("this GPU may not load it") end
      local launch = gpu.kernel(source, { arch = is_newer and "100a" or "90a" })({ 1, 1, check = "full" })
      assert.error_matches(function() launch(x) end, "line 2: the simulator does not support " .. feature)
      assert.equal(0, x[0])
    end)
  end
end)

describe("an undefined value in shared memory", function()
  it("is told, where it was first read, only if it reaches a result", function()
    local scan = gpu.kernel([[
      __global__ void scan(int *out, int wanted) {
        __shared__ int s[64];
        if (threadIdx.x < 40) s[threadIdx.x] = 1;
        for (int gap = 1; gap < 64; gap *= 2) {
          __syncthreads();
          const int sum = s[threadIdx.x] + (threadIdx.x >= gap ? s[threadIdx.x - gap] : 0);
          __syncthreads();
          s[threadIdx.x] = sum;
        }
        __syncthreads();
        if (threadIdx.x == 0) *out = s[wanted];
      }]])({ 1, 64 })
    assert.is_true(scan:check(gpu.zeros(1, "i32"), 39).ok)
    local finding = scan:check(gpu.zeros(1, "i32"), 40).findings[1]
    assert.same({ "uninitialized", 40, 40 }, { finding.kind, finding.index, finding.thread.x })
    assert.matches("const int sum", finding.source)
  end)
end)
