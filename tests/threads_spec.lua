-- The simulator's threads. scripts/sanitize runs this under ThreadSanitizer.
local process = require("tests.process")

-- `repeat_each` prints what each use of a launch gives. If the script has an argument, it repeats each until
-- threads other than the first have had some of the processor, since they join only a launch that has run for a moment.
local PRELUDE = [==[
local MIX = [[
__device__ int mix(int value, int rounds) {
  for (int i = 0; i < rounds; i++) value = value * 31 % 1009 + i;
  return value;
}
]]

local function ticks(path)
  local file <close> = assert(io.open(path))
  local user, system = file:read("a"):match("%) " .. ("%S+ "):rep(11) .. "(%d+) (%d+)")
  return user + system
end

local function helpers_ticks() return ticks("/proc/self/stat") - ticks("/proc/thread-self/stat") end

local function repeat_each(uses)
  for i, use in ipairs(uses) do
    local first = tostring(use())
    local before, deadline = helpers_ticks(), gpu.clock() + 60
    while arg[1] and helpers_ticks() < before + 4 do
      assert(gpu.clock() < deadline, "no other thread worked on use " .. i)
      assert(tostring(use()) == first, "use " .. i .. " does not repeat")
    end
    io.stderr:write(first, "\n")
  end
end
]==]

-- A kernel that allocates or has a fence, as every guarded one does, keeps to one thread.
local SCRIPT = [==[
local m = gpu.module(MIX .. [=[
__global__ void work(int *out, int *total, const int *in, int n) {
  __shared__ int tile[64];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  tile[threadIdx.x] = in[(i * 33) % n];
  __syncthreads();
  if (threadIdx.x == 0) printf("%s", blockIdx.x % 2 ? "." : "");
  out[i] = mix(tile[63 - threadIdx.x], 300);
  atomicAdd(total + i % 4, out[i]);
}
__global__ void racy(int *last) { last[threadIdx.x] += mix(threadIdx.x, 200); }
__global__ void tardy(int *fresh) { atomicAdd(fresh + threadIdx.x, mix(threadIdx.x, blockIdx.x ? 200 : 20000)); }
__global__ void spin(int *out) { *out = mix(threadIdx.x, 1 << 30); }]=])
local N = 8192
local input = gpu.arange(N)

local function run(check, outputs)
  local out, total = gpu.empty(outputs, "i32"), gpu.zeros(4, "i32")
  local _, report = pcall(m.work{N // 64, 64, check = check}, out, total, input, N)
  return ("%s %s %s"):format(report, out:sum(), total)
end

local function tool(name)
  local launch = m.work{N // 64, 64}
  return launch[name](launch, gpu.empty(N - 100, "i32"), gpu.zeros(4, "i32"), input, N)
end

local USES = {
  function() return run("off", N) end,
  function() return run("full", N - 100) end,
  function() return tool("check") end,
  function() return tool("profile") end,
  function() return tool("accesses") end,
  function() return select(2, pcall(m.spin{8, 32, timeout = 0.1}, gpu.zeros(1, "i32"))).findings[1].kind end,
}

repeat_each(USES)

-- What these find depends on the order of blocks, so the simulator soon starts again on one thread.
for _ = 1, 3 do
  io.stderr:write(m.racy{32, 32}:check(gpu.zeros(32, "i32")) .. "\n")
  io.stderr:write(m.tardy{32, 32}:check(gpu.empty(32, "i32")) .. "\n")
end
]==]

-- Each kernel writes global memory in one of the simulator's ways, while other blocks read it.
-- ThreadSanitizer must report none of that.
local WRITERS = [==[
local m = gpu.module(MIX .. [=[
#define RACER(name, ...) __global__ void name(int *seen, int *words) {   \
  const int4 found = ((const int4 *)words)[threadIdx.x];                 \
  seen[blockIdx.x * 32 + threadIdx.x] = mix(found.x ^ found.y ^ found.z ^ found.w, 200); \
  __VA_ARGS__; }
RACER(stores, words[threadIdx.x] = gridDim.x)
RACER(vectors, ((int4 *)words)[threadIdx.x] = make_int4(gridDim.x, 0, 0, 0))
RACER(shorts, unsigned short *at = (unsigned short *)words + threadIdx.x * 2, old = 0, was;
      do was = old, old = atomicCAS(at, was, was + 1); while (old != was))
RACER(ints, atomicAdd(words + threadIdx.x, 1))
RACER(longs, atomicAdd((unsigned long long *)words + threadIdx.x, 1))
RACER(quads, asm volatile("{ .reg .b128 r; mov.b128 r, {%1, %1}; atom.exch.b128 r, [%0], r; }"
                          :: "l"(words + threadIdx.x * 4), "l"((long long)gridDim.x) : "memory"))
RACER(bulk, __shared__ __align__(16) int tile[32];
      tile[threadIdx.x] = gridDim.x;
      asm volatile("fence.proxy.async;" ::: "memory");
      __syncthreads();
      if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128;"
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                     :: "l"(words), "r"((unsigned)__cvta_generic_to_shared(tile)) : "memory"))
__global__ void neighbours(int *pages) {
  int sum = 0;
  for (int page = 0; page < gridDim.x; page++) sum += pages[page * 1024 + threadIdx.x];
  pages[blockIdx.x * 1024 + 32 + threadIdx.x] = mix(sum, 200);
}]=])

local uses = { function() return m.neighbours{64, 32}:check(gpu.zeros(64 * 1024, "i32")) end }
for name in ("stores vectors shorts ints longs quads bulk"):gmatch("%a+") do
  uses[#uses + 1] = function()
    local seen, words = gpu.empty(256 * 32, "i32"), gpu.empty(128, "i32")
    words[0] = 0
    m[name]{256, 32, check = "off"}(seen, words)
    return name .. " left " .. words[0]
  end
end
repeat_each(uses)
]==]

describe("the simulator's threads", function()
  local sandbox
  setup(function() sandbox = process.sandbox() end)
  teardown(function() sandbox:remove() end)

  -- Returns what the script printed, which is the same on one thread and on three.
  local function run_both_ways(script)
    sandbox:write("uses.lua", PRELUDE .. script)
    local alone = sandbox:run({ "--device=sim", "uses.lua", env = { CUSH_THREADS = 1 } })
    local together = sandbox:run({ "--device=sim", "uses.lua", "repeat", env = { CUSH_THREADS = 3 } })
    assert.equal(0, alone.status, alone.err)
    assert.equal(0, together.status, together.err)
    assert.equal(alone.err, together.err)
    return alone.err
  end

  it("share launches, checks and tools, and give what one thread does", function()
    assert.matches("out-of-bounds write in work", run_both_ways(SCRIPT), 1, true)
  end)

  it("write, in every way, where other blocks read", function()
    local printed = run_both_ways(WRITERS)
    assert.matches("no findings", printed, 1, true)
    assert.equal(7, select(2, printed:gsub("%a+ left 256\n", "")), printed)
  end)

  it("prepare the pages of a large buffer", function()
    local large <close> = gpu.zeros(48 << 20, "u8")
    large[-1] = 7
    assert.same({ 0, 0, 7 }, { large[0], large[24 << 20], large[-1] })
  end)
end)
