-- What may and may not touch a cp.async before its wait.
local gpu = require("cush")

local SOURCE = [[
#include <cuda_pipeline.h>
__global__ void k(int *y, int *x) {
  __shared__ __align__(16) int s[2][256];
  const int t = threadIdx.x;
  for (int i = 0; i < 4; i++) s[0][4 * t + i] = s[1][4 * t + i] = -1;
  __syncthreads();
  __pipeline_memcpy_async(&s[0][4 * t], x + 4 * t, 16);
  __pipeline_commit();
  __pipeline_memcpy_async(&s[1][4 * t], x + 256 + 4 * t, 16);
  __pipeline_commit();
  %s
  __pipeline_wait_prior(0);
}]]

-- `WAIT` stands where the hint says that the wait is missing.
local function run(code, wait)
  local y, x = gpu.zeros(64, "i32"), gpu.arange(512)
  local launch = gpu.kernel(SOURCE:format((code:gsub("WAIT", wait))))({ 1, 64, check = "full" })
  local report = launch:check(y, x)
  if report.ok then launch(y, x) end
  return report, y[0]
end

describe("a copy in flight", function()
  for name, case in pairs({
    ["a read by its own thread"] = { "WAIT y[t] = s[1][4 * t + 3];", 259 },
    ["a read after a barrier"] = { "WAIT __syncthreads(); y[t] = s[1][255 - t]; __syncthreads();", 511 },
    ["a read after the wait for an older group"] = { "__pipeline_wait_prior(1); WAIT y[t] = s[1][4 * t];", 256 },
    ["a write to its destination"] = { "WAIT s[1][4 * t] = 5; __pipeline_wait_prior(0); y[t] = s[1][4 * t];", 5 },
    ["a write to its source"] = { "WAIT x[257 + 4 * t] = 0; __pipeline_wait_prior(0); y[t] = s[1][4 * t + 1];", 257 },
  }) do
    it("races with " .. name .. ", until the hint is taken", function()
      local finding = run(case[1], "").findings[1]
      assert.same({ "race", "in-flight", 11, 9 }, { finding.kind, finding.cause, finding.line, finding.other.line })
      assert.not_matches("__syncthreads", finding.message)
      local report, first = run(case[1], "__pipeline_wait_prior(0);")
      assert(report.ok, tostring(report))
      assert.equal(case[2], first)
    end)
  end

  it("leaves alone an older stage, and reads of its source", function()
    local report, first = run("__pipeline_wait_prior(1); __syncthreads(); y[t] = s[0][255 - t] + x[300];", "")
    assert(report.ok, tostring(report))
    assert.equal(555, first)
  end)
end)
