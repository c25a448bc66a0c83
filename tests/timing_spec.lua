local core = require("cush.core")
local gpu = require("cush")
local helpers = require("tests.helpers")

local ON_GPU = gpu.device().kind == "cuda"

describe("k:resources", function()
  local k = gpu.kernel [=[
    __global__ void __launch_bounds__(128) pick(float *out, int at) {
      __shared__ float tile[128];
      tile[threadIdx.x] = threadIdx.x;
      __syncthreads();
      out[threadIdx.x] = tile[at];
    }]=]

  it("gives the unguarded kernel's, before a guarded launch and after", function()
    local before = k:resources()
    assert.is_true(before.registers >= 8 and before.registers <= 32)
    assert.same({ registers = before.registers, spill_bytes = 0, shared_bytes = 512, local_bytes = 0,
      max_threads = 128 },
      before)
    k { block = 128, check = "guard" } (gpu.empty(128), 3)
    assert.same(before, k:resources())
  end)

  it("counts an array that lives in local memory", function()
    local spills = gpu.kernel [=[
      __global__ void spills(int *x) {
        int kept[100];
        for (int i = 0; i < 100; i++) kept[i] = x[i];
        x[0] = kept[x[100]];
      }]=]
    assert.equal(400, spills:resources().local_bytes)
  end)

  it("asks for the colon", function() helpers.raises(function() k.resources() end, "k:resources()") end)
end)

local function assert_summarises(t)
  local sorted = { table.unpack(t.times_ms) }
  table.sort(sorted)
  assert.same({ #sorted, sorted[1], sorted[#sorted] }, { t.runs, t.min_ms, t.max_ms })
  assert.near((sorted[(t.runs + 1) // 2] + sorted[t.runs // 2 + 1]) / 2, t.median_ms, 1e-9)
  assert.is_true(t.min_ms > 0 and t.spread_ms >= 0 and t.spread_ms <= t.max_ms - t.min_ms)
  assert.equal(not ON_GPU, t.simulated)
  assert.equal(not ON_GPU, tostring(t):find("not a GPU's") ~= nil)
  for line in tostring(t):gmatch("[^\n]+") do assert.is_true(#line <= 80, line) end
end

describe("launch:time", function()
  local m = gpu.module [=[
    __device__ int calls, *kept;
    struct Holder { int *to; };
    __global__ void axpy(float *y, const float *x, float *unused) { y[threadIdx.x] += 2 * x[threadIdx.x]; }
    __global__ void shift(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x] + 1; }
    __global__ void bump_rows(int **rows) { rows[threadIdx.x][0]++; }
    __global__ void count() { calls++; }
    __global__ void keep(int *x) { kept = x; }
    __global__ void bump_held(Holder holder) { ++*holder.to, ++*kept; }]=]

  -- Times a launch, and asserts that each unguarded run starts from what `state` gives at first.
  local function assert_repeats(state, launch, ...)
    local before, kernel_time, runs = state(), core.kernel_time, 0
    finally(function() core.kernel_time = kernel_time end)
    function core.kernel_time(timed, ...)
      assert.equal("off", core.describe_launch(timed).check)
      assert.same(before, state())
      runs = runs + 1
      local ms = kernel_time(timed, ...)
      assert.not_same(before, state())
      return ms
    end
    assert.is_true(launch:time(...).runs <= runs)
    assert.same(before, state())
  end

  it("gives the median and the spread, and says whose they are", function()
    assert_summarises(m.axpy { block = 64 }:time(gpu.zeros(64), gpu.zeros(64), nil))
  end)

  it("counts the bytes read plus the bytes written", function()
    local x, y, counts = gpu.zeros(64), gpu.zeros(64), gpu.zeros(64, "i32")
    local t = m.axpy { block = 64 }:time(y, x, gpu.zeros(1000))
    assert.equal(3 * 256, t.bytes)
    assert.near(t.bytes / t.median_ms / 1e6, t.gb_per_s, 1e-9)
    assert.equal(2 * 256, m.axpy { block = 64 }:time(y, y, nil).bytes)
    assert.equal(2 * 256, m.shift { block = 64 }:time(counts, counts).bytes)
  end)

  it("gives each run the same inputs when a kernel works in place", function()
    local y = gpu.arange(8, "f32")
    assert_repeats(function() return y:bytes() end, m.axpy { block = 8, timeout = 60 }, y, y, nil)
  end)

  it("keeps overlapping views overlapping", function()
    local x = gpu.array { 5, 0, 0 }
    assert_repeats(function() return x:bytes() end, m.shift { block = 1 }, x:slice(1, 3), x:slice(0, 2))
  end)

  it("restores the buffers of a table", function()
    local a, b = gpu.array { 1 }, gpu.array { 2 }
    assert_repeats(function() return { a[0], b[0] } end, m.bump_rows { block = 3 }, { a, b, { 3 } })
  end)

  it("restores variables", function()
    m.globals.calls = 7
    assert_repeats(function() return m.globals.calls[0] end, m.count { block = 1 })
  end)

  it("restores what stored pointers lead to", function()
    local a, b = gpu.array { 1 }, gpu.array { 2 }
    m.keep { block = 1 } (b)
    assert_repeats(function() return { a[0], b[0] } end, m.bump_held { block = 1 }, ("<i8"):pack(a.address))
  end)

  it("leaves a fresh output fresh, and takes a table in a buffer's place", function()
    local out = gpu.empty(2, "i32")
    m.shift { block = 2 }:time(out, { 1, 2 })
    assert.equal("uninitialized", m.shift { block = 2 }:check({ 0, 0 }, out).findings[1].kind)
  end)

  for _, check in ipairs({ "off", "guard", "full" }) do
    it("raises a finding and keeps no write, with check = " .. check, function()
      local out, launch = gpu.zeros(4, "i32"), m.shift { block = 8, check = check }
      local ok, report = pcall(launch.time, launch, out, gpu.arange(8))
      assert.same({ false, "out-of-bounds", "to" }, { ok, report.findings[1].kind, report.findings[1].buffer })
      assert.equal(check == "full" and "simulator" or "guard", report.findings[1].found_by)
      assert.same({ 0, 0, 0, 0 }, out:totable())
    end)
  end

  it("keeps a kernel quiet, but not what follows", function()
    assert.equal("before\nafter\n", (helpers.cush("-e", [[
      local k = gpu.kernel '__global__ void hello() { printf("hello"); }'
      print("before") k{block = 1}:time() print("after")]])))
  end)

  it("refuses what a launch would", function()
    local launch, freed = m.shift { block = 1 }, gpu.zeros(1, "i32")
    freed:free()
    helpers.raises(function() launch:time({ 1 }) end, "shift takes 2 arguments; got 1")
    helpers.raises(function() launch:time(freed, { 1 }) end, "argument 1", "freed")
    helpers.raises(function() launch:time({ 1 }, { 1.5 }) end, "argument 2", "1.5")
    helpers.raises(function() launch.time({ 1 }, { 1 }) end, "colon")
  end)

  it("gives occupancy and the card's copy rate #gpu", function()
    local t = m.axpy { grid = 1, block = 256 }:time(gpu.zeros(256), gpu.zeros(256), nil)
    assert.is_true(t.runs >= 5 and t.copy_gb_per_s > 0 and t.waves < 1)
    assert.equal(1, t.occupancy)
    assert.matches("copy rate", tostring(t))
    local crowded = m.axpy { block = 32, shared = gpu.device().max_shared_bytes }
    assert.is_true(crowded:time(gpu.zeros(32), gpu.zeros(32), nil).occupancy < 0.05)
  end)
end)

describe("gpu.time", function()
  it("warms a function up, and then times as many calls as asked", function()
    local calls, b = 0, gpu.zeros(1 << 12)
    local t = gpu.time(function() calls = calls + 1 return b:copy() end, { runs = 4, bytes = 2 * b.nbytes })
    assert_summarises(t)
    assert.same({ 4, 2 * b.nbytes }, { t.runs, t.bytes })
    assert.is_true(calls > 4)
  end)

  it("takes a launch with its arguments", function()
    local k = gpu.kernel "__global__ void one(int *x) { *x = 1; }"
    assert.equal("one", gpu.time(k { block = 1 }, gpu.zeros(1, "i32")).kernel)
  end)

  it("passes on an error from any call", function()
    local calls, problem = 0, {}
    assert.equal(problem, select(2, pcall(gpu.time, function()
      calls = calls + 1
      if calls == 2 then error(problem) end
    end)))
  end)

  it("says what it takes", function()
    helpers.raises(function() gpu.time(gpu.zeros(1)) end, "give a function", "a buffer")
    helpers.raises(function() gpu.time(print, { run = 3 }) end, "did you mean 'runs'")
    helpers.raises(function() gpu.time(print, { runs = 0 }) end, "runs must be 1 or more")
  end)
end)
