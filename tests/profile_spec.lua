local helpers = require("tests.helpers")
local pictures = require("tests.pictures")

local function line_with(profile, text)
  for _, line in ipairs(profile.lines) do
    if line.source:find(text, 1, true) then return line end
  end
  error("no line holds " .. text)
end

describe("launch:profile", function()
  local m = gpu.module([=[
    __global__ void strided(float *y, const float *x, int stride, int shift) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      y[i] = x[i * stride + shift];
    }
    __global__ void banks(float *y, int stride) {
      __shared__ float tile[2048];
      tile[threadIdx.x * stride] = 1;
      __syncthreads();
      y[threadIdx.x] = tile[0];
    }
    __global__ void few(int *y) {
      if (threadIdx.x < 8)
        atomicAdd(y + threadIdx.x, 1);
    }
    __global__ void copy_async(float *y, const float *x) {
      __shared__ alignas(16) float tile[128];
      unsigned to = __cvta_generic_to_shared(tile + 4 * threadIdx.x);
      asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(to), "l"(x + 4 * threadIdx.x) : "memory");
      asm volatile("cp.async.wait_all;" ::: "memory");
      y[threadIdx.x] = tile[4 * threadIdx.x];
    }
    __global__ void spin(volatile int *flag) { while (!*flag) {} }
  ]=])

  it("counts the sectors of each request", function()
    for _, row in ipairs({ { 0, 0, 1 }, { 1, 0, 4 }, { 1, 1, 5 }, { 2, 0, 8 }, { 8, 0, 32 }, { 9, 0, 32 } }) do
      local p = m.strided({ 50, 64 }):profile(gpu.zeros(3200), gpu.zeros(30000), row[1], row[2])
      assert.same({ 100 * row[3], 400, 200 }, { p.read_sectors, p.write_sectors, p.requests })
      assert.equal((row[3] + 4) / 2, line_with(p, "y[i]").sectors_per_request)
    end
  end)

  it("counts sectors from the allocation's start, not the view's", function()
    assert.equal(5, m.strided({ 1, 32 }):profile(gpu.zeros(32), gpu.zeros(40):slice(3), 1, 0).read_sectors)
  end)

  it("counts bank conflicts, and none for a broadcast", function()
    for stride, conflicts in pairs({ [1] = 0, [2] = 1, [8] = 7, [32] = 31, [33] = 0 }) do
      local p = m.banks({ 1, 32 }):profile(gpu.zeros(32), stride)
      assert.same({ conflicts, 2 }, { p.bank_conflicts, p.shared_requests })
      assert.equal(conflicts, line_with(p, "* stride] = 1").bank_conflicts)
    end
  end)

  it("counts active lanes and atomics", function()
    local p = m.few({ 3, 32 }):profile(gpu.zeros(8, "i32"))
    assert.equal(8, line_with(p, "atomicAdd").active_lanes)
    assert.equal(3, p.atomic_sectors)
    assert.equal(3 * m.few({ 1, 32 }):profile(gpu.zeros(8, "i32")).instructions, p.instructions)
  end)

  it("counts an asynchronous copy as one request", function()
    local p = m.copy_async({ 1, 32 }):profile(gpu.zeros(32), gpu.zeros(128))
    assert.same({ 16, 2 }, { p.read_sectors, p.requests })
  end)

  it("prints the source with its figures, and names what is wasteful", function()
    pictures.shows(m.strided({ 1, 32 }):profile(gpu.zeros(32), gpu.zeros(256), 8, 0),
      "profile of strided: 1 block of 32 threads", "18.0!", "y[i] = x[i * stride + shift];",
      "2 requests, 36 sectors (32 read, 4 written)", "reads of x take 32.0 sectors a request where 4.0 would do")
  end)

  it("shows a helper's lines under its header's name", function()
    local header <close> = helpers.file("__device__ void put(int *y, int i) {\n  y[2 * i] = i;\n}\n")
    local k = gpu.kernel(('#include "%s"\n__global__ void k(int *y) { put(y, threadIdx.x); }'):format(header.path))
    local p = k({ 1, 32 }):profile(gpu.zeros(64, "i32"))
    local line = line_with(p, "y[2 * i]")
    assert.same({ header.path, 2, 8 }, { line.file, line.line, line.sectors })
    pictures.shows(p, "in " .. header.path .. ":", "y[2 * i] = i;")
  end)

  it("counts once a racing launch that is run again, and shows the race", function()
    local k = gpu.kernel("__global__ void k(int *y) { y[threadIdx.x] = blockIdx.x; }")
    local p = k({ 3000, 32 }):profile(gpu.zeros(32, "i32"))
    assert.same({ 3000, false, "race" }, { p.requests, p.ok, p.findings[1].kind })
    pictures.shows(p, "error: race in k")
  end)

  it("returns what ran until a timeout", function()
    local p = m.spin({ 1, 1, timeout = 0.05 }):profile(gpu.zeros(1, "i32"))
    assert.equal("timeout", p.findings[1].kind)
    assert.is_true(p.requests > 10)
  end)

  it("takes a launch of no threads", function()
    pictures.shows(m.few({ threads = 0 }):profile(gpu.zeros(0, "i32")), "0 warp instructions")
  end)

  it("leaves its arguments as they were, as the other tools do", function()
    local y, launch = gpu.full(8, 5), m.few({ 2, 32 })
    launch:profile(y)
    launch:accesses(y)
    launch:trace(0, y)
    assert.same({ 5, 5, 5, 5, 5, 5, 5, 5 }, y:totable())
  end)

  it("refuses wrong arguments at the caller's line", function()
    local freed = gpu.zeros(8, "i32")
    freed:free()
    helpers.raises(function() m.few({ 1, 1 }):profile() end, "few takes 1 argument; got 0")
    helpers.raises(function() m.few({ 1, 1 }):profile(freed) end, "freed")
    helpers.raises(function() m.few({ 1, 1 }).profile(gpu.zeros(8)) end, "with a colon")
  end)

  it("gives the script's line for an instruction that the simulator lacks", function()
    local line = debug.getinfo(1, "l").currentline + 2
    local k = gpu.kernel([=[__global__ void k(int *y) {
      asm volatile("sust.p.1d.b32.trap [%0, {%1}], {%1};" :: "l"(y), "r"(*y));
    }]=])
    helpers.raises(function() k({ 1, 1 }):profile({ 1 }) end, ("profile_spec.lua line %d: the simulator"):format(line))
  end)
end)
