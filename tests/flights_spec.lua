-- What may and may not touch an asynchronous copy before its wait.
local gpu = require("cush")
local verdicts = require("tests.verdicts")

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

describe("an mbarrier", function()
  for between, verdict in pairs({ ["__syncthreads();"] = "nothing", [""] = "error race" }) do
    it(("that another warp uses after its start and '%s' draws %s"):format(between, verdict), function()
      verdicts.is(verdict, { size = 64, options = { arch = 90 }, body = [[
        __shared__ unsigned long long bar;
        const unsigned at = __cvta_generic_to_shared(&bar);
        if (t == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(at) : "memory");]] .. between .. [[
        if (t == 32) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at) : "memory");]] })
    end)
  end
end)

describe("a bulk copy", function()
  local HEAD = [[
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define AT(p) "r"((unsigned)__cvta_generic_to_shared(p))
#define FENCE(space) PTX("fence.proxy.async" space ";", )
#define LOAD(i, from) if (t == 0) { PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;", AT(bars + i)); \
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];", \
      AT(s[i]), "l"(from), AT(bars + i)); }
#define WAIT(i, parity) \
  PTX("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }", AT(bars + i), "r"(parity))
#define STORE(i, to) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;", \
  "l"(to), AT(s[i]))]]
  local START = [[
    __shared__ __align__(16) int s[2][64];
    __shared__ unsigned long long bars[2];
    if (t < 2) PTX("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;", AT(bars + t));
    __syncthreads();
]]
  local FILL, DRAIN = 's[0][t] = s[1][t] = t; FENCE(""); __syncthreads();', 'PTX("cp.async.bulk.wait_group 0;", );'
  local RELOAD = "for (int i = 0; i < 3; i++) { LOAD(0, x + 64 * i); WAIT(0, %s); y[t] += s[0][t]; __syncthreads(); }"
  local STORES = FILL .. 'if (t == 0) { STORE(0, y); STORE(1, y + 64); PTX("cp.async.bulk.wait_group%s;", ); %s '
    .. DRAIN .. "}"

  for name, case in pairs({
    ["reloaded, with each parity"] = { "nothing", RELOAD:format("i & 1") },
    ["reloaded, with one parity"] = { "error race", RELOAD:format("0") },
    ["read after the wait for another"] = { "error race",
      "LOAD(0, x); LOAD(1, x); WAIT(0, 0); y[t] = s[1][t]; WAIT(1, 0);" },
    ["whose source is written"] = { "error race", "LOAD(0, x); x[t] = 0; WAIT(0, 0); y[t] = s[0][t];" },
    ["whose older source is reused"] = { "nothing", STORES:format(".read 1", "s[0][5] = 0;") },
    ["whose newer source is reused"] = { "error race", STORES:format(".read 1", "s[1][5] = 0;") },
    ["whose result is read after a wait for its source"] = { "error race", STORES:format(".read 0", "x[0] = y[5];") },
    ["of shared stores, fenced for global memory"] = { "error race",
      's[0][t] = t; FENCE(".global"); __syncthreads(); if (t == 0) { STORE(0, y); ' .. DRAIN .. "}" },
    ["of global stores, with a fence"] = { "nothing",
      'x[t] = 1; FENCE(".global"); __syncthreads(); LOAD(0, x); WAIT(0, 0);' },
    ["of global stores, with none"] = { "warning race", "x[t] = 1; __syncthreads(); LOAD(0, x); WAIT(0, 0);" },
    ["over stores, with no fence"] = { "nothing",
      "s[0][t] = 1; __syncthreads(); LOAD(0, x); WAIT(0, 0); y[t] = s[0][t];" },
    ["over stores, strictly"] = { "error race",
      "s[0][t] = 1; __syncthreads(); LOAD(0, x); WAIT(0, 0); y[t] = s[0][t];", true },
  }) do
    it(name .. " draws " .. case[1], function()
      verdicts.is(case[1],
        { head = HEAD, body = START .. case[2], size = 256, strict = case[3], options = { arch = 90 } })
    end)
  end
end)
