-- What the assembler says of a kernel, with no GPU too.
local gpu = require("cush")
local helpers = require("tests.helpers")

local HUNGRY = [[
__global__ void k(float *x) {
  float a[100], sum = 0;
  _Pragma("unroll") for (int i = 0; i < 100; i++) a[i] = x[i + threadIdx.x];
  for (int r = 0; r < x[0]; r++) _Pragma("unroll") for (int i = 0; i < 100; i++) a[i] = a[i] * a[(i + 7) % 100] + 1;
  _Pragma("unroll") for (int i = 0; i < 100; i++) sum += a[i];
  if (sum) x[100 + threadIdx.x] = sum;
}]]

describe("what no GPU would run", function()
  for reason, source in pairs({
    ["too much shared data"] =
      "__global__ void k(float *x) { __shared__ volatile float s[16384]; s[0] = 1; *x = s[0]; }",
    ["too much global constant data"] =
      "__constant__ float c[20000]; __global__ void k(float *x) { *x = c[(int)x[1]]; }",
    ["Rounding modifier required"] = '__global__ void k(float *x) { asm("fma.f32 %0, %0, %0, %0;" : "+f"(*x)); }',
  }) do
    it("is refused with the assembler's reason: " .. reason, function()
      local ok, problem = pcall(function() gpu.kernel(source)({ 1, 1 })(gpu.zeros(2)) end)
      assert.is_false(ok)
      assert.matches(reason, tostring(problem), 1, true)
    end)
  end

  it("includes a block that needs too many registers", function()
    local k, x = gpu.kernel(HUNGRY), gpu.zeros(1200)
    local needs = k:resources()
    assert.is_true(needs.registers > 100 and needs.registers * needs.max_threads <= 65536)
    assert.equal(0, needs.spill_bytes)
    k({ 1, needs.max_threads })(x)
    helpers.raises(function() k({ 1, needs.max_threads + 32 })(x) end, "because of its registers")
  end)

  it("does not include one that spills to fit", function()
    local k = gpu.kernel((HUNGRY:gsub("void", "void __launch_bounds__(1024)")))
    assert.is_true(k:resources().registers <= 64 and k:resources().spill_bytes > 0)
    k({ 1, 1024 })(gpu.zeros(1200))
  end)
end)

describe("arch", function()
  local SOURCE = "__global__ void k(int *x) { extern __shared__ int s[]; s[0] = __CUDA_ARCH__; *x = s[0]; }"

  it("gives that GPU's features", function()
    local x = gpu.zeros(1, "i32")
    gpu.kernel(SOURCE, { arch = 75 })({ 1, 1, shared = 4 })(x)
    assert.equal(750, x[0])
    local ok, problem = pcall(function()
      gpu.kernel('__global__ void k() { asm("cp.async.wait_all;"); }', { arch = 75 })({ 1, 1 })()
    end)
    assert.is_false(ok)
    assert.matches("sm_80", tostring(problem), 1, true)
  end)

  it("gives its limit on shared memory", function()
    local x = gpu.zeros(1, "i32")
    gpu.kernel(SOURCE, { arch = 75 })({ 1, 1, shared = 64 << 10 })(x)
    helpers.raises(function() gpu.kernel(SOURCE, { arch = 75 })({ 1, 1, shared = (64 << 10) + 4 })(x) end, "65536")
  end)

  it("must be one", function() helpers.raises(function() gpu.kernel(SOURCE, { arch = "new" }) end, "arch") end)
end)
