-- The mistakes that are found around a wgmma. Its values are compared with an H100's in tests/forms/.
local gpu = require("cush")
local hopper = require("tests.hopper")
local verdicts = require("tests.verdicts")

if not hopper.is_here then return pending("wgmma needs an H100") end

-- A is 64 x 32 and B is 8 x 32, of bytes. Every sum is 32 times their values.
local HEAD = [[
__device__ unsigned long long describe(const void *p) { return at(p) >> 4 & 0x3fff | 8ull << 16 | 16ull << 32; }
#define PIN asm volatile("" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) :: "memory")
#define MULTIPLY PIN; PTX("wgmma.fence.sync.aligned;"); \
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, %4, %5, 1;" \
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "l"(describe(a)), "l"(describe(b)) : "memory")
#define COMMIT PTX("wgmma.commit_group.sync.aligned;")
#define WAIT(n) PTX("wgmma.wait_group.sync.aligned " #n ";"); PIN
#define FILL(n) for (int i = t; i < 2048; i += 128) { a[i] = n; if (i < 256) b[i] = 3; }
#define FENCE PTX("fence.proxy.async;")
]]

local function product(body, sum, threads)
  return { head = HEAD, launch = { 1, threads or 128 }, size = 128, want = function() return sum or 192 end, body = [[
    __shared__ __align__(128) char a[2048], b[256];
    int d[4] = {};
]] .. body .. "\ny[t] = (d[0] + d[1] + d[2] + d[3]) / 4;" }
end

describe("a wgmma", function()
  for name, middle in pairs({
    ["with no wait"] = "COMMIT; «¦WAIT(0);»", ["with no commit"] = "«¦COMMIT;» WAIT(0);",
    ["after a wait that leaves one group"] = "COMMIT; WAIT(«1¦0»);",
  }) do
    it("has no sums yet " .. name, function()
      local finding = hopper.is_mended("error race", product("FILL(2); FENCE; __syncthreads();\nMULTIPLY;\n" .. middle),
        "used a sum while the wgmma on line", "pass a wgmma.wait_group")
      assert.matches("MULTIPLY", finding.other.source)
    end)
  end

  it("keeps its tiles until its wait", function()
    hopper.is_mended("error race", product([[
      FILL(2); FENCE; __syncthreads();
      MULTIPLY; COMMIT; «¦WAIT(0);» __syncthreads();
      FILL(1); // HERE
      FENCE; __syncthreads();
      MULTIPLY; COMMIT; WAIT(0);]], 288), "while a wgmma that reads it was in flight", "pass a wgmma.wait_group")
  end)

  it("needs a barrier on each side of the writes to its tiles", function()
    local hint = "put a __syncthreads() between the writes and the wgmma"
    hopper.is_mended("error race", product("FILL(2); FENCE; «¦__syncthreads();»\nMULTIPLY; COMMIT; WAIT(0);"), hint)
    hopper.is_mended("error race", product([[
      if (t < 128) FILL(2); FENCE; __syncthreads();
      if (t < 128) { MULTIPLY; COMMIT; WAIT(0); } «¦__syncthreads();»
      if (t >= 128) { a[t] = 1; x[t - 128] = ((volatile char *)a)[t]; return; }]], 192, 256), hint)
  end)

  it("gets what its own warpgroup has copied and waited for, but PTX wants a barrier", function()
    local case = product([[
      x[t] = 0x03030303; FILL(2); FENCE; __syncthreads();
      if (t >= 64) PTX("cp.async.ca.shared.global [%0], [%1], 4;", "r"(at(b + (t - 64) * 4)), "l"(x + t));
      PTX("cp.async.wait_all;"); FENCE; «¦__syncthreads();»
      MULTIPLY; COMMIT; WAIT(0);]])
    hopper.is_mended("warning race", case, "between threads, each needs a barrier")
    case = hopper.case(case)
    case.strict = true
    verdicts.is("error race", case)
  end)

  it("needs a proxy fence after them", function()
    hopper.is_mended("error race", product([[
      FILL(2); // HERE
      «¦FENCE;» __syncthreads();
      MULTIPLY; COMMIT; WAIT(0);]]), "by a wgmma, with no proxy fence between")
  end)

  it("reads only its tiles, and only what was written", function()
    verdicts.is("error uninitialized", hopper.case(product([[
      a[t] = b[t] = 1; FENCE; __syncthreads();
      MULTIPLY; COMMIT; WAIT(0); // HERE]])))
    verdicts.is("error out-of-bounds", hopper.case(product([[
      FILL(2); FENCE; __syncthreads();
      { char *a = b; MULTIPLY; } COMMIT; WAIT(0); // HERE]])))
  end)

  it("needs four warps", function()
    local report = verdicts.report(hopper.case(product([[
      FILL(2); FENCE; __syncthreads();
      if (t < 64) { MULTIPLY; COMMIT; WAIT(0); }]])))
    assert.matches("without all four of its warps", tostring(report))
  end)

  it("shows in the tools, and is named by the guard", function()
    local case = product("FILL(2); FENCE; __syncthreads();\nMULTIPLY; COMMIT; WAIT(0);")
    local launch, told = hopper.quietly(verdicts.launch, hopper.case(case, true, "guard"))
    assert.matches("the guard cannot check wgmma", told)
    local y, x = gpu.zeros(128, "i32"), gpu.arange(128)
    assert.matches("read  b%[0%] to b%[%d+%]", tostring(launch:trace(0, y, x)))
    assert.equal(2048, launch:accesses(y, x).buffers.a.read)
    assert.equal(4, hopper.requests(launch:profile(y, x), "a", "read"))
  end)
end)

describe("setmaxnreg", function()
  local source = [[
    __global__ void __launch_bounds__(384, 1) k(int *y) {
      if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 %d;");
      else asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
      y[threadIdx.x] = 1;
    }]]

  it("hands registers over, and hangs if too few are given up", function()
    local y = gpu.zeros(384, "i32")
    gpu.kernel(source:format(40), { arch = "90a" })({ 1, 384 })(y)
    assert.equal(384, y:sum())
    assert.matches("setmaxnreg after which warps wait for ever",
      tostring(gpu.kernel(source:format(64), { arch = "90a" })({ 1, 384 }):check(y)))
  end)
end)
