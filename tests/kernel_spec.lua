local gpu = require("cush")
local helpers = require("tests.helpers")
local holds, list, raises = helpers.holds, helpers.list, helpers.raises

local SCALE = [=[
__global__ void scale(float *out, const float *in, float factor, int side) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < side) out[i] = factor * in[i];
}]=]

local TWO = "__global__ void one(int *x) { *x = 1; }\n__global__ void two(int *x) { *x = 2; }"
local TEMPLATE = "template <class T, int N> __global__ void put(T *x) { *x = N + T(0.5); }"

-- Runs one thread on a new buffer and any other arguments, and returns the buffer's elements.
local function results(k, count, dtype, ...)
  local out = gpu.zeros(count, dtype)
  k({ 1, 1 })(out, ...)
  return out:totable()
end

before_each(function() math.randomseed(8) end)

describe("gpu.kernel", function()
  it("compiles the source's one kernel, which prints as its signature", function()
    local k = gpu.kernel(SCALE)
    assert.equal("kernel scale(float *out, const float *in, float factor, int side)", tostring(k))
    local out = gpu.empty(2)
    k({ grid = 1, block = 32 })(out, gpu.array({ 1.0, 2.0 }), 3, 2)
    holds({ 3, 6 }, out)
    assert.matches(".entry", k:ptx(), 1, true)
  end)

  it("finds a kernel however it is declared", function()
    for _, source in ipairs({
      'extern "C" __global__ void f(int *x) { *x = 5; }',
      "namespace a { namespace b { __global__ void f(int *x) { *x = 5; } } }",
      "// __global__ void old(int *x) {}\nstatic __global__ void __launch_bounds__(64) f(int x[]) { *x = 5; }",
      "__global__ void f(int *);\r\nvoid __global__ f(int *__restrict__ x) { *x = 5; }",
    }) do
      assert.same({ 5 }, results(gpu.kernel(source), 1, "i32"), source)
    end
  end)

  it("takes the kernel that is named", function()
    assert.same({ 2 }, results(gpu.kernel(TWO, { name = "two" }), 1, "i32"))
    raises(function() gpu.kernel(TWO) end, "several kernels", "one, two")
    raises(function() gpu.kernel(TWO, { name = "tow" }) end, "did you mean 'two'")
    raises(function() gpu.kernel("__device__ int f() { return 1; }") end, "no __global__ function")
  end)

  it("makes the instance of a template that is named", function()
    assert.same({ 3.5 }, results(gpu.kernel(TEMPLATE, { name = "put<float,3>" }), 1, "f32"))
    raises(function() gpu.kernel(TEMPLATE) end, "put is a template")
    raises(function() gpu.kernel(TEMPLATE, { name = "put<float>" }) end, "put<float>")
  end)

  it("passes defines exactly", function()
    local k = gpu.kernel("__global__ void f(double *x) { T a[N] = {X, ON}; x[0] = a[0], x[1] = a[1], x[2] = N; }",
      { defines = { N = 2 ^ 3, X = 1 / 3, ON = true, T = "const double" } })
    assert.same({ 1 / 3, 1, 8 }, results(k, 3, "f64"))
  end)

  it("passes include folders and flags", function()
    local header <close> = helpers.file("#define FROM_HEADER 30\n")
    local folder, name = header.path:match("(.*)/(.*)")
    local source = ("#include <%s>\n__global__ void f(int *x) { *x = FROM_HEADER + A + B; }"):format(name)
    assert.same({ 33 }, results(gpu.kernel(source, { include = folder, flags = "-DA=1 -DB=2" }), 1, "i32"))
  end)

  it("has the usual C headers", function()
    local includes = ("assert.h float.h limits.h math.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h "
      .. "inttypes.h cmath cstdint cstdio"):gsub("%S+", "#include <%0>\n")
    local k = gpu.kernel(includes .. [=[
      __global__ void f(double *x, uint8_t byte) {
        x[0] = FLT_EPSILON, x[1] = INT_MAX, x[2] = M_PI, x[3] = sizeof(std::int64_t), x[4] = sqrtf(byte);
      }]=])
    assert.same({ 2 ^ -23, 2 ^ 31 - 1, math.pi, 8, 4 }, results(k, 5, "f64", 16))
  end)

  it("names a bad source or option", function()
    raises(function() gpu.kernel() end, "kernel: the source", "nil")
    raises(function() gpu.kernel(SCALE, { define = {} }) end, "did you mean 'defines'")
    raises(function() gpu.kernel(SCALE, { defines = { "N" } }) end, "defines", "macro's name")
    raises(function() gpu.kernel(SCALE, { defines = { N = {} } }) end, "defines.N")
    raises(function() gpu.kernel(SCALE, { flags = "--no-such-flag" }) end, "no-such-flag")
  end)
end)

describe("a compile error", function()
  it("shows the line", function()
    raises(function() gpu.kernel("__global__ void f(int *x) {\n  *x = oops;\n}") end,
      'line 2: identifier "oops" is undefined', "2 |   *x = oops;")
  end)

  it("counts lines from the user's first, whatever is defined", function()
    raises(function() gpu.kernel("\n__global__ void f() { oops; }", { defines = { A = 1, B = "2 +\n3" } }) end,
      "line 2: ", "2 | __global__ void f()")
  end)

  it("suggests a missing include", function()
    raises(function() gpu.kernel("__global__ void f(curandState *s) {}") end, "#include <curand_kernel.h>")
    raises(function() gpu.kernel("__global__ void f(float *x) { *x = FLT_MAX; }") end, "#include <float.h>")
    raises(function() gpu.kernel("__global__ void f(cush::Words w) { w.size(); }") end, "#include <cush/words.cuh>")
    raises(function() gpu.kernel('#include "absent.h"\n__global__ void f() {}') end, "absent.h", "include = ")
  end)

  it("suggests a missing define", function()
    raises(function() gpu.kernel("__global__ void f(int *x) { *x = RADIUS; }") end, "defines = {RADIUS = ")
  end)

  it("suggests other quotes for a kernel that two brackets cut short", function()
    raises(function() gpu.kernel("__global__ void f(int *a, int *b) { a[b[0") end, "[=[ ]=]")
  end)
end)

describe("a launch", function()
  local shape_of
  setup(function()
    local k = gpu.kernel([=[
      __global__ void shape(unsigned *out) {
        if (atomicAdd(out + 6, 1)) return;
        out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
        out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
      }]=])
    function shape_of(options)
      local out = gpu.zeros(7, "u32")
      k(options)(out)
      return out:totable()
    end
  end)

  it("takes its sizes by name or by position, as numbers or lists", function()
    assert.same({ 3, 1, 1, 64, 1, 1, 192 }, shape_of({ 3, 2 ^ 6 }))
    assert.same({ 2, 3, 4, 5, 6, 1, 720 }, shape_of({ grid = { 2, 3, 4 }, block = { x = 5, y = 6 } }))
  end)

  it("rounds threads up to blocks of 256, of 16 x 16, or as given", function()
    assert.same({ 2, 1, 1, 256, 1, 1, 512 }, shape_of({ threads = 257 }))
    assert.same({ 2, 1, 1, 16, 16, 1, 512 }, shape_of({ threads = { 17, 16 } }))
    assert.same({ 4, 1, 1, 3, 1, 1, 12 }, shape_of({ threads = 10, block = 3 }))
    assert.equal(0, shape_of({ threads = 0 })[7])
  end)

  it("names the limit that a shape breaks", function()
    local k = gpu.kernel(SCALE)
    raises(function() k({ 1, 2048 }) end, "block", "1024", "2048")
    raises(function() k({ 1, { 64, 32 } }) end, "at most 1024 threads", "2048")
    raises(function() k({ 1, { 1, 1, 65 } }) end, "block.z", "64")
    raises(function() k({ { 1, 65536 }, 1 }) end, "grid.y", "65535")
    raises(function() k({ 0, 1 }) end, "grid", "got 0")
    raises(function() k({ 53 / 2, 32 }) end, "grid", "//")
    raises(function() k({ threads = 1 << 60 }) end, "threads", "2147483647")
    raises(function() k({ 1, 1, shared = 1 << 20 }) end, tostring(gpu.device().max_shared_bytes))
    raises(function() gpu.kernel("__global__ void __launch_bounds__(64) f() {}")({ 1, 65 }) end, "at most 64")
  end)

  it("says how to write a shape that is missing or unclear", function()
    local k = gpu.kernel(SCALE)
    raises(function() k(gpu.zeros(1)) end, "shape first")
    raises(function() k({ grid = 1 }) end, "needs a block")
    raises(function() k({ grid = 1, threads = 1 }) end, "either grid or threads")
    raises(function() k({ grid = 1, blok = 1 }) end, "did you mean 'block'")
    raises(function() k({ blocks = 4, block = 1 }) end, "did you mean 'grid'")
    raises(function() k({ 1, 1, check = "on" }) end, "off, guard, full")
    raises(function() k({ 1, 1, timeout = 0 }) end, "timeout")
  end)

  it("may use more than 48 KB of shared memory", function()
    local k = gpu.kernel([=[
      __global__ void reverse(int *x, int n) {
        extern __shared__ int held[];
        for (int i = threadIdx.x; i < n; i += blockDim.x) held[i] = x[i];
        __syncthreads();
        for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = held[n - 1 - i];
      }]=])
    local x = gpu.arange(15000)
    k({ 1, 256, shared = x.nbytes })(x, #x)
    holds(list(#x, function(i) return #x - 1 - i end), x)
  end)

  it("runs shuffles, atomics and calls at every level of checking", function()
    local k = gpu.kernel([=[
      __device__ __noinline__ int fibonacci(int n) {
        int a = 0, b = 1;
        while (n--) b += a, a = b - a;
        return a;
      }
      __global__ void total(int *out, const int *in, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x, sum = i < n ? fibonacci(in[i]) : 0;
        for (int gap = 16; gap; gap /= 2) sum += __shfl_down_sync(~0u, sum, gap);
        if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
      }]=])
    local values, expected = helpers.values(700, 1, 6), 0
    for _, value in ipairs(values) do expected = expected + ({ 1, 1, 2, 3, 5, 8 })[value] end
    for _, check in ipairs({ "off", "guard", "full" }) do
      local out = gpu.zeros(1, "i32")
      k({ threads = #values, check = check })(out, helpers.view(values, "i32"), #values)
      assert.equal(expected, out[0], check)
    end
  end)

  it("prints in order with print, also into a pipe", function()
    local output, status = helpers.cush("-e", [==[
      local k = gpu.kernel[=[__global__ void f(int n, const char *s) { printf("%d %s %.2f\n", n, s, n / 4.0); }]=]
      print("first")
      k{1, 1}(1, "checked")
      io.write("between\n")
      k{1, 1, check = "off"}(2, "unchecked")
      print("last")]==])
    assert.same({ "first\n1 checked 0.25\nbetween\n2 unchecked 0.50\nlast\n", 0 }, { output, status })
  end)
end)

describe("a kernel's arguments", function()
  it("are converted to each parameter's type", function()
    local k = gpu.kernel([=[
      #include <cuda_fp16.h>
      enum Colour { RED, GREEN };
      __global__ void f(double *x, char a, short b, unsigned c, long long d, float e, double g, bool h, __half i,
                        Colour j) {
        x[0] = a, x[1] = b, x[2] = c, x[3] = d, x[4] = e, x[5] = g, x[6] = h, x[7] = float(i), x[8] = j;
      }]=])
    assert.same({ 65, -2, 2 ^ 32 - 1, -2 ^ 40, 3, 0.1, 1, 1.5, 1 },
      results(k, 9, "f64", "A", -2, 2 ^ 32 - 1, -(1 << 40), 3, 0.1, true, 1.5, 1))
  end)

  it("are named when they are wrong, and no buffer changes", function()
    local launch, out, input = gpu.kernel(SCALE)({ 1, 2 }), gpu.zeros(2), gpu.ones(2)
    raises(function() launch(out, input, 1, 2.5) end, "argument 4 (int side): 2.5 is not an integer")
    raises(function() launch(out, input, 1, 1 << 31) end, "argument 4 (int side)", "does not fit")
    raises(function() launch(out, input, 1e39, 2) end, "argument 3 (float factor)", "too large")
    raises(function() launch(out, input, "12", 2) end, "argument 3", "expected a number")
    raises(function() launch(out, input, input, 2) end, "argument 3", "got a buffer")
    raises(function() launch(out, 1, 1, 2) end, "argument 2 (const float *in)", "expected a buffer")
    raises(function() launch(out, gpu.array({ 1, 2 }), 1, 2) end, "argument 2", "f32", "i32")
    raises(function() launch(out, { 1, "x" }, 1, 2) end, "argument 2", "table[2]")
    raises(function() launch({ 0, 0 }, input, 1, 2) end, "argument 1", "read-only")
    raises(function() launch(out, input, 1) end, "takes 4 arguments; got 3")
    input:free()
    raises(function() launch(out, input, 1, 2) end, "argument 2", "freed")
    holds({ 0, 0 }, out)
  end)

  it("may be a table or a string that is only read, or nil for a null pointer", function()
    local k = gpu.kernel([=[
      __global__ void f(float *x, const float *table, const char *text, const int *absent) {
        x[0] = table[1], x[1] = text[0], x[2] = text[2], x[3] = absent == nullptr;
      }]=])
    assert.same({ 2, 104, 0, 1 }, results(k, 4, "f32", { 1, 2 }, "hi", nil))
  end)

  it("may not be a table if any kind of instruction writes to it", function()
    for _, statement in ipairs({
      "x[0] = 1", "atomicAdd(x, 1)",
      "fragment<accumulator, 16, 16, 16, float> c; fill_fragment(c, 1); store_matrix_sync(x, c, 16, mem_row_major)",
    }) do
      local source = "#include <mma.h>\nusing namespace nvcuda::wmma;\n__global__ void k(float *x) { %s; }"
      local launch, zeros = gpu.kernel(source:format(statement))({ 1, 32 }), gpu.zeros(256):totable()
      raises(function() launch(zeros) end, "argument 1", "the kernel writes to it")
    end
  end)

  it("fit pointers of either signedness, to vectors, to void and to structs", function()
    local k = gpu.kernel([=[
      struct Point { int x; float y; };
      __global__ void f(float *out, const unsigned *u, const float4 *v, const void *any, const Point *p) {
        out[0] = *u, out[1] = v->w, out[2] = *(const short *)any, out[3] = p->y;
      }]=])
    local point = gpu.array(("<i4f"):pack(1, 2.5))
    assert.same({ 7, 4, 9, 2.5 },
      results(k, 4, "f32", gpu.array({ 7 }), gpu.array({ 1, 2, 3, 4.0 }), gpu.array({ 9 }, "i16"), point))
  end)

  it("may be a table of buffers, or a packed struct", function()
    local k = gpu.kernel([=[
      struct Line { char row; double slope; };
      __global__ void f(double *out, int **rows, Line line) { *out = rows[line.row][1]++ * line.slope; }]=])
    local rows = { gpu.array({ 1, 2 }), gpu.array({ 3, 4 }) }
    assert.same({ 2 }, results(k, 1, "f64", rows, ("<!8bd"):pack(1, 0.5)))
    holds({ 3, 5 }, rows[2])
    local launch, out = k({ 1, 1 }), gpu.zeros(1, "f64")
    raises(function() launch(out, rows, ("<bd"):pack(1, 0.5)) end, "argument 3", "16 bytes", "padding")
    raises(function() launch(out, { rows[1], out }, ("\0"):rep(16)) end, "argument 2", "entry 2")
  end)
end)
