-- The simulator and the guard read the PTX that is compiled for the GPU at hand, whichever that is.
local core = require("cush.core")
local helpers = require("tests.helpers")

local function assembles(ptx)
  local file <close> = helpers.file(ptx)
  return os.execute(("'%s' -O0 -arch=%s %s -o /dev/null"):format(core.toolkit().ptxas, ptx:match("%.target (%S+)"),
    file.path))
end

describe("the PTX of other GPUs", function()
  local function simulated(name, test) return (gpu.device().kind == "sim" and it or pending)(name, test) end

  local function kernel_for(arch, body)
    return gpu.kernel(("__global__ void k(float *x) { %s }"):format(body), { flags = "-arch=compute_" .. arch })
  end

  local function result_of(assembly)
    local x = gpu.array({ 1.5, -8, 4, 0 })
    kernel_for(100, ([[asm("{ .reg .b16 h, g; .reg .b64 a, b; %s }" : "=f"(x[3]) : "f"(x[0]), "f"(x[1]), "f"(x[2]));]])
      :format(assembly))({ 1, 1 })(x)
    return x[3]
  end

  for assembly, expected in pairs({
    ["max.f32 %0, %1, %2, %3;"] = 4,
    ["min.abs.f32 %0, %2, %3, %1;"] = 1.5,
    ["cvt.rn.f16.f32 h, %1; sub.f32.f16 %0, h, %2;"] = 9.5,
    ["cvt.rn.bf16.f32 h, %1; cvt.rn.bf16.f32 g, %2; fma.rn.f32.bf16 %0, h, g, %3;"] = -8,
    ["mov.b64 a, {%1, %2}; mov.b64 b, {%2, %3}; fma.rn.f32x2 a, a, b, a; mov.b64 {_, %0}, a;"] = -40,
    ["set.lt.f32.s32 %0, -1, 1;"] = 1,
  }) do
    simulated("gives what the ISA says for " .. assembly, function() assert.equal(expected, result_of(assembly)) end)
  end

  for _, assembly in ipairs({
    "redux.sync.max.f32 %0, %0, 1;",
    "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%0, %0}, [%1];",
    "tcgen05.fence::before_thread_sync;",
    "st.bulk.weak.shared::cta [%1], 8, 0;",
  }) do
    simulated("is refused, and not guessed at, in " .. assembly, function()
      local k = kernel_for("100a", ([[asm volatile("%s" : "+f"(x[0]) : "r"(0));]]):format(assembly))
      helpers.raises(function() k({ 1, 1 })(gpu.zeros(1)) end, "does not support")
    end)
  end

  for _, arch in ipairs({ 75, 120 }) do
    simulated("is guarded with the instructions of sm_" .. arch, function()
      local k = kernel_for(arch, [[
        __shared__ float tile[32];
        float *heap = (float *)malloc(4), *either = x[0] ? heap : tile;
        printf("%s", (char *)x);
        for (int i = 0; i < x[1]; i++) atomicAdd(either + i, 1);
        free(heap);
        x[2] = tile[0];]])
      assert(assembles(k:ptx({ guarded = true })))
      local _, report = pcall(k({ 1, 1, check = "guard" }), gpu.zeros(2))
      assert.same({ "out-of-bounds", 2 }, { report.findings[1].kind, report.findings[1].index })
    end)
  end
end)

describe("a matrix fragment", function()
  local k = gpu.kernel([[#include <cuda_fp16.h>
    __global__ void k(int *out, const half *a, int stride) {
      __hmma_m16n16k16_ld_a(out, (const int *)a, stride, 0);
    }]])

  it("must have each of its rows aligned", function()
    local launch, out, a = k({ 1, 32, check = "full" }), gpu.zeros(8, "i32"), gpu.zeros(1024, "f16")
    local function kinds(...)
      local found = {}
      for _, finding in ipairs(launch:check(out, ...).findings) do found[finding.kind] = true end
      return found
    end
    assert.is_nil(kinds(a, 24).misaligned)
    assert.is_true(kinds(a, 18).misaligned)
    assert.is_true(kinds(a:slice(2), 16).misaligned)
  end)
end)

describe("a GPU #gpu", function()
  local SOURCE = "__global__ void k(int *x) { *x = __CUDA_ARCH__; }"

  it("runs a kernel whose flags name an older one", function()
    local x = gpu.zeros(1, "i32")
    gpu.kernel(SOURCE, { flags = "-arch=sm_75" })({ 1, 1 })(x)
    assert.equal(750, x[0])
  end)

  it("refuses a kernel whose flags name another's own features", function()
    local arch = gpu.device().arch == 120 and "sm_90a" or "sm_120a"
    helpers.raises(function() gpu.kernel(SOURCE, { flags = "-arch=" .. arch })({ 1, 1 }) end, arch, "cannot run")
  end)

  it("sorts after an allocation has failed", function()
    local x = gpu.array({ 3, 1, 2 })
    assert.has_error(function() gpu.empty(gpu.device().total_bytes - 1, "u8") end)
    helpers.holds({ 1, 2, 3 }, x:sort())
  end)
end)
