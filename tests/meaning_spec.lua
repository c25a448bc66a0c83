-- A source means what it means to nvcc, whichever compiler takes it.
local gpu = require("cush")
local helpers = require("tests.helpers")
local process = require("tests.process")
local raises = helpers.raises

local box
before_each(function() box = process.sandbox() end)
after_each(function() box:remove() end)

local function values(k, count)
  local out = gpu.zeros(count or 1, "i32")
  k({ 1, 1 })(out)
  return table.unpack(out:totable())
end

local function import(text, options)
  box:write("a.cu", text)
  return gpu.import(box:path("a.cu"), options)
end

local ROUTES = { quick = "", nvcc = "\nint main() {}", lenient = "\n#include <absent.h>\nint main() {}" }

local function each_route(routes, title, source, want, options)
  for route in routes:gmatch("%a+") do
    it(("%s (%s)"):format(title, route), function()
      local k = gpu.kernel(source .. ROUTES[route], options)
      assert.equal(route, k.unit.route)
      assert.same(want, { values(k, #want) })
    end)
  end
end

describe("a source", function()
  each_route("quick nvcc", "has the types and constants of the C headers", [[
    #include <stdint.h>
    #include <stdio.h>
    #include <math.h>
    __device__ int pick(unsigned long) { return 1; }
    __device__ int pick(unsigned long long) { return 2; }
    __global__ void k(int *x) {
      x[0] = pick(uint64_t()) + 10 * pick(UINT64_MAX) + 100 * pick(UINT64_C(1));
      x[1] = sizeof(int_fast16_t), x[2] = EOF, x[3] = 2 * abs(-1.5), x[4] = sizeof(sqrt(2.f));
      x[5] = sizeof(NULL);
    }]], { 111, 8, -1, 3, 4, 8 })

  it("computes a function of a float and an integer in double", function()
    for _, name in ipairs({ "pow", "fmax" }) do
      assert.equal(8, values(gpu.kernel(("__global__ void k(int *x) { *x = sizeof(%s(1.5f, 2)); }"):format(name))))
    end
  end)

  each_route("nvcc lenient", "has the host's macros, pasted names and the layouts of its classes", [[
    #define REAL(n) real##n
    typedef int real4;
    struct S { int a; virtual void show() {} };
    __global__ void k(REAL(4) *x) {
    #if __BYTE_ORDER__ != __ORDER_BIG_ENDIAN__ && defined __NVCC__
      x[0] = 7;
    #endif
      x[1] = sizeof(S);
      __asm__ __volatile__("mov.u32 %0, 3;" : "=r"(x[2]));
    }]], { 7, 16, 3 })

  each_route("quick nvcc lenient", "goes on past the byte 0xFF",
    "// \255\n__global__ void k(int *x) { *x = 7; }", { 7 })

  local ASSERTS = "__global__ void k(int *x) { assert(*x == 5); *x = 7; }"
  each_route("quick nvcc", "has no asserts after NDEBUG", "#define NDEBUG\n#include <assert.h>\n" .. ASSERTS, { 7 })
  each_route("quick nvcc", "has none with NDEBUG among its defines", ASSERTS, { 7 }, { defines = { NDEBUG = true } })

  it("has asserts again once NDEBUG is gone", function()
    local k = gpu.kernel("#define NDEBUG\n#include <cassert>\n#undef NDEBUG\n#include <cassert>\n" .. ASSERTS)
    assert.equal("*x == 5", k({ 1, 1 }):check(gpu.zeros(1, "i32")).findings[1].text)
  end)

  it("with no host code still has the macros that it tests for", function()
    assert.equal(7, values(gpu.kernel("__global__ void k(int *x) {\n#if defined __GNUC__ && defined M_PI\n"
      .. "*x = 7;\n#endif\n}")))
  end)

  it("that only cush's stand-ins accept still compiles, and says so", function()
    local k = gpu.kernel("#include <stdint.h>\n__global__ void k(uint64_t *x) { atomicAdd(x, 1); }")
    assert.matches("nvcc cannot build this source.*atomicAdd", k.warnings)
  end)

  it("keeps its kernel among macros that bind it to PyTorch", function()
    local uses = ("BIND(%s)\n"):rep(8):format(("a b c d e f g h"):match(("(%a) ?"):rep(8)))
    assert.equal(7, values(gpu.kernel("#include <torch/extension.h>\n__global__ void k(int *x) { *x = 7; }\n"
      .. "#define BIND(tag) void run_##tag(torch::Tensor a) { k<<<1, 1>>>(a.data_ptr()); }\n" .. uses)))
  end)

  it("has its hidden and managed variables, and the unoptimised build of a hidden kernel", function()
    local m = gpu.module([[
      __managed__ int shared[2] = {3, 4};
      namespace {
      __device__ float hidden = 1.5;
      __global__ void k(int *x) { int a[2] = {1, 2}; a[2] = 1; *x = a[0] + shared[1] + hidden++; }
      }
      int main() {}]])
    assert.same({ { 3, 4 }, { 1.5 } }, { m.globals.shared:totable(), m.globals.hidden:totable() })
    assert.equal("out-of-bounds", m.k({ 1, 1 }):check(gpu.zeros(1, "i32")).findings[1].kind)
    assert.same({ 3 }, gpu.module("__managed__ int m = 3; __global__ void k() { m++; }").globals.m:totable())
  end)

  it("has the names of a kernel's parameters, whatever its launch bounds call", function()
    assert.equal("x", gpu.kernel("__global__ __launch_bounds__(sizeof(int)) void k(int *x) {}").params[1].name)
  end)

  it("has a kernel that takes a lambda", function()
    local m = gpu.module("template <class F> __global__ void each(int *x, F f) { *x = f(); }\n"
      .. "void go(int *x) { each<<<1, 1>>>(x, [] __device__ { return 7; }); }")
    local out = gpu.zeros(1, "i32")
    m.each({ 1, 1 })(out, "\0")
    assert.equal(7, out[0])
  end)
end)

describe("a header of the user's", function()
  for _, route in ipairs({ "nvcc", "lenient" }) do
    it(("comes before cush's and the toolkit's, and may end its lines with CR (%s)"):format(route), function()
      box:write("limits.h", "// steps\r#define STEPS 7\r")
      box:write("reduce.cu", "__global__ void mine(int *x) { *x = STEPS; }")
      local m = import('#include "limits.h"\n#include "reduce.cu"' .. (route == "lenient" and ROUTES.lenient or ""))
      assert.same({ "module: mine", 7, route }, { tostring(m), values(m.mine), m.mine.unit.route })
    end)
  end

  it("is named by an error in it, with its line", function()
    box:write("mine.h", "\n\n__device__ int f() { return oops; }\n")
    raises(function() import('#include "mine.h"\n__global__ void k(int *x) { *x = f(); }') end,
      'mine.h, line 3: identifier "oops" is undefined\n    3 | __device__ int f() { return oops; }')
  end)
end)

describe("defines", function()
  it("do not break the toolkit's headers", function()
    assert.equal(26, values(gpu.kernel("#include <curand_kernel.h>\n__global__ void k(int *x) { *x = N; }",
      { defines = { N = 26 } })))
  end)

  it("warn once where a whole float, which becomes an integer, is divided", function()
    local ran = box:run({ "-e", [[
      for _, code in ipairs{"1 / S", "1 / S", "1.0f / S", "(float)S / 3", "S * 2"} do
        io.write(#gpu.kernel("__global__ void k(float *x) { *x = " .. code .. "; }", {defines = {S = 2^1}}).warnings > 0
          and "y" or "n")
      end]] })
    assert.equal("yynnn", ran.out)
    assert.matches('^warning: defines.S is the integer 2[^\n]*\n$', ran.err)
  end)
end)

describe("the compiler's warnings", function()
  it("show once at the prompt, and not in a script", function()
    local line = 'k = gpu.kernel"__global__ void k() { int unused; }"\n'
    assert.equal(1, select(2, box:run({ "-i", stdin = line .. line }).err:gsub("never referenced", "")))
    assert.equal("", box:run({ "-e", line }).err)
  end)
end)

describe("flags for the assembler", function()
  it("are joined to their values", function()
    assert.same({ "--maxrregcount=32", "-Xptxas=-O0", "-Xptxas=-v", "-Ia b", "-Xptxas=-maxrregcount=40" },
      require("cush.cuda.flags").read({ "--maxrregcount", "32", "-Xptxas -O0,-v", "-I", "a b",
        "--ptxas-options=-maxrregcount 40" }, false, "kernel"))
  end)

  it("reach it #gpu", function()
    local source = [[__global__ void k(float *x) { float a[100];
      _Pragma("unroll") for (int i = 0; i < 100; i++) a[i] = x[i];
      for (int r = 0; r < x[0]; r++) _Pragma("unroll") for (int i = 0; i < 100; i++) a[i] *= a[(i + 7) % 100];
      _Pragma("unroll") for (int i = 0; i < 100; i++) x[i] = a[i]; }]]
    local function registers(flags) return gpu.kernel(source, { flags = flags }):resources().registers end
    assert.is_true(registers() > 100)
    assert.same({ 32, 40 }, { registers("--maxrregcount 32"), registers("-Xptxas -maxrregcount=40") })
    assert.not_equal(registers(), registers("-Xptxas -O0"))
  end)
end)

describe("control characters", function()
  local ESCAPE = "\27]0;title\7\u{9B}2J"
  local function stays_text(text)
    assert.matches("\\x1B]0;title\\x07", text, 1, true)
    assert.is_nil(text:find("[\27\7]") or text:find("\u{9B}", 1, true))
  end

  it("stay text in reports, compile errors and the names of files", function()
    local name = "a" .. ESCAPE .. ".cu"
    box:write(name, ('__global__ void k(int *x) { assert(!"%s"); } // %s'):format(ESCAPE, ESCAPE))
    local launch = gpu.import(box:path(name)).k({ 1, 1 })
    stays_text(tostring(launch:check(gpu.zeros(1, "i32"))))
    stays_text(tostring(launch:trace(0, gpu.zeros(1, "i32"))))
    stays_text(select(2, pcall(gpu.kernel, "__global__ void k() { oops; } // " .. ESCAPE)))
    stays_text(gpu.kernel("__global__ void k() { int unused; /* " .. ESCAPE .. " */ }").warnings)
    stays_text(select(2, pcall(gpu.load, "absent" .. ESCAPE)))
  end)
end)

describe("the simulator", function()
  it("knows the spaces of constants and grid constants", function()
    local k = gpu.kernel([[__constant__ int c[4]; struct S { int a[4]; };
      __global__ void k(int *o, const __grid_constant__ S s, int i) {
        const void *volatile p = i ? (void *)o : (void *)c, *volatile q = i ? (void *)o : (void *)&s;
        o[0] = __isConstant(p); o[1] = __isGlobal(p); o[2] = __isGlobal(q); o[3] = __isGridConstant(q); }]])
    for _, check in ipairs({ "off", "full" }) do
      local out = gpu.zeros(4, "i32")
      k({ 1, 1, check = check })(out, ("\0"):rep(16), 0)
      assert.same({ 1, 0, 1, 1 }, out:totable())
    end
  end)

  it("warns of a printf that a GPU would garble", function()
    local function causes(format, arguments)
      local report = gpu.kernel(('__global__ void k() { printf("%s"%s); }'):format(format, arguments))({ 1, 1 }):check()
      return report.findings[1] and report.findings[1].cause
    end
    assert.is_nil(causes(("%d"):rep(29) .. "%hd%lld%lf", (", 1"):rep(30) .. ", 1ll, 1.0"))
    assert.equal("arguments", causes(("%d"):rep(33), (", 1"):rep(33)))
    for format, argument in pairs({ ["%zu"] = ", 1ul", ["%hhd"] = ", 1", ["%F"] = ", 1.0", ["%td"] = ", 1l" }) do
      assert.equal("conversion", causes(format, argument))
    end
    local launch = [[gpu.kernel'__global__ void k() { printf("%zu", 7ul); }'{1, 1}()]]
    assert.matches("^warning: bad format.*%%zu", box:run({ "--device", "sim", "-e", launch }).err)
  end)
end)
