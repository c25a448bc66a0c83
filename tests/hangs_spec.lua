-- Hangs that can be proved are raised at once. The time limit only keeps a failing test short.
local verdicts = require("tests.verdicts")

local GROUPS = "#include <cooperative_groups.h>"

local function check(case)
  case.launch = { case[1] or 1, case[2] or 64, timeout = case.timeout or 20 }
  return case
end

describe("a hang", function()
  for name, case in pairs({
    ["on a flag that nobody sets"] = { says = "waits on x[0], which is 0",
      body = "while (!*(volatile int *)x) {} // HERE" },
    ["on a lock that its holder kept"] = { 4, 1, says = "waits on x[0], which is 1",
      body = "while (atomicCAS(x, 0, 1)) {} // HERE" },
    ["on a flag that is set after a barrier"] = { says = "waits for it on line", body = [[
      if (t == 0) while (!atomicAdd(x, 0)) __nanosleep(100); // HERE
      __syncthreads();
      if (t == 63) atomicExch(x, 1);]] },
    ["of two blocks that wait for each other"] = { 2, 1, says = "waits on y[", body = [[
      while (!atomicAdd(y + 1 - t, 0)) {} // HERE
      atomicExch(y + t, 1);]] },
    ["in a loop that never moves"] = { says = "for ever",
      body = "for (int i = x[3]; i; i >>= x[0]) y[t] = 1; // HERE" },
    ["at a grid's barrier that a block missed"] = { 2, 32, head = GROUPS, says = "the grid's barrier",
      body = "if (blockIdx.x) return;\ncooperative_groups::this_grid().sync(); // HERE" },
    ["at a cuda::barrier that expects too many"] = { head = "#include <cuda/barrier>", says = "waits", body = [[
      #pragma nv_diag_suppress static_var_with_dynamic_init
      __shared__ cuda::barrier<cuda::thread_scope_block> bar;
      if (t == 0) init(&bar, 65);
      __syncthreads();
      bar.arrive_and_wait(); // HERE]] },
  }) do
    it("is certain " .. name, function()
      local finding = verdicts.is("error timeout", check(case))
      assert.is_true(finding.certain)
      assert.matches(case.says, finding.message, 1, true)
    end)
  end

  for name, case in pairs({
    ["for a block that is slow"] = { 2, 1, body = [[
      if (t == 0) { while (!atomicAdd(x, 0)) {} return; }
      for (int i = 0; i < 300000; i++) *(volatile int *)y = 1;
      atomicExch(x, 1);]] },
    ["for the clock"] = { 1, 1, body = "for (long long start = clock64(); clock64() - start < 3000000;) {}" },
    ["that gives up"] = { 1, 1, body = "for (int i = 0; i < 300000 && !*(volatile int *)x; i++) {}" },
  }) do
    it("is not seen in a wait " .. name, function() verdicts.is("nothing", check(case)) end)
  end

  it("is not certain while something changes", function()
    assert.is_falsy(verdicts.is("error timeout",
      check({ timeout = 0.2, body = "while (x[1]) atomicAdd(y, 2);" })).certain)
  end)
end)
