-- The race checker against a plain model of it, on random programs. Their accesses differ in size and
-- layout, so the checker's records pass through every way in which it keeps them.
local gpu = require("cush")

local BLOCKS, THREADS, BYTES = 2, 96, 2048
local READ, WRITE, ATOMIC, BARRIER = 0, 1, 2, 3

-- Step s has an action and a size, and gives each thread an offset, or -1. No two threads write alike.
local kernel = gpu.kernel(([[
template <typename T> __device__ unsigned touch(char *at, int action) {
  T value;
  memset(&value, 1 + blockIdx.x * blockDim.x + threadIdx.x, sizeof value);
  if (action == 1) *(T *)at = value; else value = *(T *)at;
  unsigned sum = 0;
  for (int i = 0; i < sizeof value; i++) sum += ((unsigned char *)&value)[i];
  return sum;
}
__global__ void k(unsigned *sums, char *global, const int2 *steps, const int *offsets, int count) {
  __shared__ __align__(16) char shared[%d];
  for (int i = threadIdx.x; i < sizeof shared; i += blockDim.x) shared[i] = 0;
  __syncthreads();
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned sum = 0;
  for (int s = 0; s < count; s++) {
    const int action = steps[s].x, bytes = steps[s].y, offset = offsets[s * gridDim.x * blockDim.x + thread];
    char *at = (global ? global : shared) + offset;
    if (action == 3) __syncthreads();
    else if (offset < 0) continue;
    else if (action == 2) atomicAdd((unsigned *)at, 0);
    else sum += bytes == 1 ? touch<char>(at, action) : bytes == 2 ? touch<short>(at, action)
              : bytes == 4 ? touch<int>(at, action) : bytes == 8 ? touch<long long>(at, action)
              : touch<int4>(at, action);
  }
  sums[thread] = sum;
}]]):format(BYTES))

-- The element of a thread, given a random number.
local LAYOUTS = {
  function(thread, n) return n + thread end,
  function(thread) return thread end,
  function(thread, n) return n - thread end,
  function(thread, n) return n + thread * 3 end,
  function(thread, n) return n + thread // 8 end,
  function(thread, n) return thread ~ n % 64 end,
  function(_, n) return n end,
  function(thread, n) return thread == n % (BLOCKS * THREADS) and n end,
  function() return math.random(4) == 1 and math.random(BYTES) end,
}

-- Remembers every access to every byte.
local function new_model(is_shared)
  local model, history = { phase = 0 }, {}
  local function accesses(thread, byte)
    local key = is_shared and thread // THREADS * BYTES + byte or byte
    history[key] = history[key] or {}
    return history[key]
  end
  function model.races(thread, action, offset, bytes)
    for byte = offset, offset + bytes - 1 do
      for _, old in ipairs(accesses(thread, byte)) do
        local is_near = old.thread // THREADS == thread // THREADS
        local is_ordered = old.thread == thread or is_near and old.phase < model.phase
        if not is_ordered and (action == WRITE or action ~= old.action) then return true end
      end
    end
  end
  function model.add(thread, action, offset, bytes)
    local access = { thread = thread, action = action, phase = model.phase }
    for byte = offset, offset + bytes - 1 do table.insert(accesses(thread, byte), access) end
  end
  return model
end

-- A program from which every access that would race is left out, and the places of those that were.
local function new_program(is_shared)
  local model, steps, offsets, dropped = new_model(is_shared), {}, {}, {}
  local least_bytes, barrier_odds = 1 << math.random(0, 2), math.random(2, 6)
  for step = 1, math.random(2, 30) do
    local action = math.random(barrier_odds) == 1 and BARRIER or ({ READ, READ, WRITE, WRITE, ATOMIC })[math.random(5)]
    local bytes = action == ATOMIC and 4 or least_bytes << math.max(math.random(-3, 2), 0)
    local layout, n = LAYOUTS[math.random(#LAYOUTS)], math.random(0, BYTES)
    steps[step], model.phase = { action, bytes }, model.phase + (action == BARRIER and 1 or 0)
    for thread = 0, BLOCKS * THREADS - 1 do
      local element = action ~= BARRIER and layout(thread, n)
      local offset = element and element * bytes % BYTES
      offsets[#offsets + 1] = -1
      if offset and model.races(thread, action, offset, bytes) then
        dropped[#dropped + 1] = { #offsets, offset }
      elseif offset then
        model.add(thread, action, offset, bytes)
        offsets[#offsets] = offset
      end
    end
  end
  return gpu.array(steps, "i32"), gpu.array(offsets, "i32"), dropped
end

local function has_race(is_shared, steps, offsets)
  local ok, report = pcall(kernel({ BLOCKS, THREADS, check = "full" }), gpu.zeros(BLOCKS * THREADS, "u32"),
    not is_shared and gpu.zeros(BYTES, "char") or nil, steps, offsets, #steps)
  assert(ok or report.findings[1].kind == "race", tostring(report))
  return not ok
end

describe("the race checker", function()
  for space, is_shared in pairs({ shared = true, global = false }) do
    it("passes right programs in " .. space .. " memory, and finds any one access that races", function()
      local found = 0
      for seed = 1, 100 do
        math.randomseed(seed)
        local steps, offsets, dropped = new_program(is_shared)
        assert.is_false(has_race(is_shared, steps, offsets), "seed " .. seed)
        for _ = 1, math.min(#dropped, 8) do
          local place, offset = table.unpack(dropped[math.random(#dropped)])
          offsets[place - 1] = offset
          assert.is_true(has_race(is_shared, steps, offsets), ("seed %d, access %d"):format(seed, place))
          offsets[place - 1], found = -1, found + 1
        end
      end
      assert.is_true(found > 300)
    end)
  end

  it("lets the last block reset the counter, and no other", function()
    local k = gpu.kernel([[
      __global__ void k(unsigned *count, unsigned resetter) {
        __threadfence();
        if (atomicAdd(count, 1) == resetter) *count = 0;
      }]])
    assert.is_true(k({ 4, 1 }):check(gpu.zeros(1, "u32"), 3).ok)
    assert.equal("race", k({ 4, 1 }):check(gpu.zeros(1, "u32"), 2).findings[1].kind)
  end)

  it("orders by an mbarrier only the warps that waited for it, in any round", function()
    local k = gpu.kernel([[
      #include <cuda/barrier>
      __global__ void k(int *out, int hasty_warp, int hasty_round, int is_writer) {
        __shared__ cuda::barrier<cuda::thread_scope_block> bar;
        __shared__ int s[128];
        if (threadIdx.x == 0) init(&bar, 128);
        __syncthreads();
        int v = threadIdx.x;
        for (int r = 0; r < 4; r++) {
          const bool is_hasty = threadIdx.x / 32 == hasty_warp && r == hasty_round;
          s[threadIdx.x] = v;
          auto token = bar.arrive();
          if (is_hasty && !is_writer) v += s[127 - threadIdx.x];
          bar.wait(std::move(token));
          v += s[127 - threadIdx.x];
          token = bar.arrive();
          if (is_hasty && is_writer) s[threadIdx.x] = -1;
          bar.wait(std::move(token));
        }
        out[threadIdx.x] = v;
      }]])
    local launch, out = k({ 1, 128 }), gpu.zeros(128, "i32")
    assert.is_true(launch:check(out, -1, 0, 0).ok)
    for case = 0, 31 do
      local finding = launch:check(out, case % 4, case // 4 % 4, case // 16).findings[1]
      assert.same({ "race", "s" }, { finding.kind, finding.buffer }, case)
    end
  end)

  it("remembers the first of very many accesses between two barriers", function()
    local k = gpu.kernel([[
      __global__ void k(int *out, int rounds, int last) {
        __shared__ int early[64], busy[1024];
        for (int i = threadIdx.x; i < 1024; i += 64) busy[i] = i;
        __syncthreads();
        early[threadIdx.x] = 1;
        int sum = 0;
        for (int r = 0; r < rounds; r++) sum += busy[(threadIdx.x * 5 + r) % 1024];
        out[threadIdx.x] = sum + early[threadIdx.x ^ last];
      }]])
    local launch, out = k({ 1, 64, check = "full" }), gpu.zeros(64, "i32")
    for _, rounds in ipairs({ 10, 3000, 20000 }) do
      assert.is_true(launch:check(out, rounds, 0).ok)
      local finding = launch:check(out, rounds, 32).findings[1]
      assert.same({ "race", "early" }, { finding.kind, finding.buffer })
    end
  end)
end)
