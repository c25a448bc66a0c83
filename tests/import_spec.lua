local gpu = require("cush")
local helpers = require("tests.helpers")
local process = require("tests.process")
local programs = require("tests.programs")
local raises = helpers.raises

local PROGRAM = [=[
#include <cstdio>
/* café { */
void report(int x) {
  printf("%d", x);
}
__global__ void k(int *out) {
  out[0] = 42;
  out[threadIdx.x] = 42;
}
int main() { k<<<1, 2>>>(0); }
]=]

local box
before_each(function() box = process.sandbox() end)
after_each(function() box:remove() end)

local function import(text, options, name)
  box:write(name or "program.cu", text)
  return gpu.import(box:path(name or "program.cu"), options)
end

local function result(k)
  local out = gpu.zeros(1, "i32")
  k({ 1, 1 })(out)
  return out[0]
end

local function place_of_mistake(k)
  local finding = k({ 1, 2 }):check(gpu.zeros(1, "i32")).findings[1]
  return { finding.file, finding.line, finding.source }
end

local function utf16(text, unit)
  return unit:pack(0xFEFF) .. text:gsub(utf8.charpattern, function(c) return unit:pack(utf8.codepoint(c)) end)
end

describe("a whole program", function()
  for feature, source in pairs(programs) do
    it("that nvcc cannot build may have " .. feature, function()
      local k = gpu.kernel("#include <torch/extension.h>\n" .. source)
      assert.equal(42, result(k))
      assert.matches("nvcc cannot build this source.*torch/extension.h", k.warnings)
    end)
  end

  for form, text in pairs({
    plain = PROGRAM,
    CRLF = PROGRAM:gsub("\n", "\r\n"),
    CR = PROGRAM:gsub("\n", "\r"),
    ["a byte-order mark"] = "\239\187\191" .. PROGRAM,
    ["a notebook's cell"] = PROGRAM:gsub("^.-\n", "%%%%writefile a.cu\n"),
    ["Markdown's fences"] = PROGRAM:gsub("^.-\n", "```cuda\n") .. "```\nWhy doesn't {it work?\n",
    ["a terminal session"] = PROGRAM:gsub("^.-\n", "$ cat t1.cu\n") .. "$ nvcc t1.cu\n$ ./a.out\n42 }\n",
    ["UTF-16"] = utf16(PROGRAM:gsub("\n", "\r\n"), "<I2"),
    ["big-endian UTF-16"] = utf16(PROGRAM, ">I2"),
    ["Latin-1"] = PROGRAM:gsub("é", "\xE9"):gsub("void ", "void\xA0") .. "\26",
    ["the spaces of a web page"] = PROGRAM:gsub("void ", "void\u{A0}"):gsub("include ", "include\u{A0}\u{200B}"),
  }) do
    it("keeps its file's name and lines: " .. form, function()
      assert.same({ box:path("program.cu"), 8, "  out[threadIdx.x] = 42;" }, place_of_mistake(import(text).k))
    end)
  end

  it("may print with cuPrintf, whether or not that file is there", function()
    box:write("old.cu", '#include "util/cuPrintf.cu"\n#include "../book.h"\n#include <cutil.h>\n'
      .. '__global__ void k() { cuPrintf("%d\\n", 7); }\nmain() { cudaPrintfInit(); }')
    local run = { "-e", 'gpu.import("old.cu").k{1, 1}()' }
    assert.equal("7\n", box:output(run))
    box:shell("mkdir util && echo '#error not this' > util/cuPrintf.cu")
    assert.equal("7\n", box:output(run))
  end)

  it("takes options, and has its variables and types", function()
    local m = import("#include <vector>\nstruct Pair { char c; double d; };\n__constant__ int base[2];\n"
      .. "KERNEL void k(int *out) { *out = base[1] + N; }\nint main() {}",
      { defines = { N = 2 }, flags = "-DKERNEL=__global__" })
    m.globals.base = { 0, 40 }
    assert.same({ 42, 16 }, { result(m.k), m:sizeof("Pair") })
  end)

  it("has the C headers that nvcc includes unasked", function()
    assert.equal(3, result(import("__global__ void k(int *out) { *out = uint8_t(M_PI); }").k))
  end)

  it("comes from the cache the second time, and not once a header has changed", function()
    box:write("program.cu", '#include "value.h"\n__global__ void k(int *out) { *out = VALUE; }\nint main() {}')
    local run = { "-e", [[local out = gpu.array{0}; gpu.import("program.cu").k{1, 1}(out)
      print(out[0], io.open("/proc/self/stat"):read("a"):match("%) " .. ("%S+ "):rep(8) .. "(%d+)") ~= "0")]] }
    for value = 1, 2 do
      box:write("value.h", ("#include <map>\nconst int VALUE = %d;"):format(value))
      assert.equal(value .. "\ttrue\n", box:output(run))
      assert.equal(value .. "\tfalse\n", box:output(run))
    end
  end)
end)

describe("a program's headers", function()
  it("may hold host code and kernels, under any name of a folder", function()
    local folder = 'a "b"\n#error $(c) \\'
    box:shell("mkdir -p " .. process.quote(folder .. "/sub"))
    box:write(folder .. "/sub/kernel.cuh", '#pragma once\n#include "half.h"\n' .. PROGRAM:gsub("int main.*", ""))
    local half = "#include <map>\nconst int HALF = 21;\nextern std::map<int, int> m;"
    box:write(folder .. "/sub/half.h", utf16(half, "<I2"))
    box:write(folder .. "/table.inc", "1, 2 * HALF, 3")
    local m = import('#include "sub/kernel.cuh"\n#include "sub\\kernel.cuh"\n__constant__ int table[] = {\n'
      .. '#include "table.inc"\n};\n__global__ void second(int *out) { *out = table[1]; }', nil, folder .. '/"\n.cu')
    assert.equal(42, result(m.second))
    assert.equal("kernel k(int *out)", tostring(m.k))
    assert.same({ box:path(folder .. "/sub/kernel.cuh"), 10, "  out[threadIdx.x] = 42;" }, place_of_mistake(m.k))
  end)

  it("are left out if they are missing, which a warning or the error says", function()
    assert.matches('not found: +"mine.h"', import('#include "mine.h"\n' .. PROGRAM).k.warnings)
    raises(function() import('#include "mine.h"\n' .. PROGRAM:gsub("42", "mine()")) end, '"mine.h" was not found')
  end)
end)

describe("a program's templates", function()
  local TEMPLATES = [=[
    #define WIDE 64
    struct Add { __device__ int operator()(int a, int b) const { return a + b; } };
    template <class T, int N, bool B = false> __global__ void sum(const T *in, T *out) { *out = *in + N; }
    template <class T, class Op> __global__ void apply(T *__restrict__ x, Op op) { *x = op(*x, 1); }
    template <typename T> __global__ void scale(T *x, T by) { *x *= by; }
    template <int N> __global__ void unused(int *x) { *x = N; }
    template <class T> void launch(T *a, T *b) { sum<T, WIDE, true><<<1, 1, 4 * sizeof(T)>>>(a, b); }
    template void launch<int>(int *, int *);
    int main() {
      float *host = (float *)malloc(4), *a, *b;
      typedef double real;
      const int width = 32;
      unsigned long long counts[2];
      struct Local {};
      cudaMemcpy(a, host, 4, cudaMemcpyHostToDevice);
      launch(a, b);
      sum<real, width><<<1, 1>>>(nullptr, nullptr);
      apply<<<dim3(1, 1), 1>>>(counts, Add());
      scale<<<1, 1>>>(b + 1, 2.0f);
      scale<<<1, 1>>>((char *)a, 'a');
      scale<Local><<<1, 1>>>(0, Local());
    }]=]

  -- nvcc refuses a kernel for a local type.
  for route, source in pairs({ nvcc = TEMPLATES:gsub("scale<Local>[^\n]*", ""), lenient = TEMPLATES }) do
    it("have the instances that the host launches, and any other on demand: " .. route, function()
      local m, names = import(source), {}
      for name in pairs(m) do names[#names + 1] = name end
      table.sort(names)
      assert.same({ "apply<unsigned long long, Add>", "scale<char>", "scale<float>", "sum<double, 32>",
        "sum<float, WIDE, true>", "sum<int, WIDE, true>" }, names)
      assert.equal(route, m.apply.unit.route)
      assert.equal(m["apply<unsigned long long, Add>"], m.apply)
      assert.equal(m["sum<int, WIDE, true>"], m["sum<int, 64, true>"])
      assert.equal(5, result(m["unused<5>"]))
      raises(function() return m.scale end, "scale is a template", 'm["scale<')
    end)
  end

  it("have instances that only the compiler can work out", function()
    local m = import("template <int N> __global__ void k(int *x) { *x = N; }\n"
      .. "template <int N> void go() { k<N * N><<<1, 1>>>(0); if constexpr (N < 3) go<N + 1>(); }\n"
      .. "int main() { go<2>(); }")
    assert.same({ 4, 9 }, { result(rawget(m, "k<4>") or m["k<2 * 2>"]), result(rawget(m, "k<9>") or m["k<3 * 3>"]) })
    local count = 0
    for _ in pairs(m) do count = count + 1 end
    assert.equal(2, count)
  end)
end)

describe("a wrong program", function()
  it("has its compile errors at the file's own lines", function()
    raises(function() import(PROGRAM:gsub("42;", "oops; // why", 1), { defines = { A = 1 } }) end,
      'program.cu, line 7: identifier "oops" is undefined\n    7 |   out[0] = oops; // why\n      |            ^')
  end)

  it("is told when a kernel uses host code", function()
    raises(function() import((PROGRAM:gsub("out%[0%] = 42", "report(1)"))) end, "report (line 3) is host code")
  end)

  it("never loses part of a kernel to a stray or missing brace", function()
    raises(function() import((PROGRAM:gsub("42;", "42; }", 1))) end, "line 9: expected a declaration")
    raises(function() import((PROGRAM:gsub("x%);\n}", "x);\n"))) end, "line 3: a bracket in this is never closed")
  end)

  it("is named when it cannot be read", function()
    raises(function() gpu.import("absent.cu") end, "import", "absent.cu")
    raises(function() gpu.import(PROGRAM) end, "use gpu.module")
    raises(function() import("\127ELF\2\1\1\0\0\0\0\0\0\0\0\0\3\0>\0") end, "program.cu")
  end)
end)

describe("a kernel in a script", function()
  local SCRIPT = [==[
local sources = { other = 1, bad = [=[

__global__ void k(int *out) {
  out[N] = 1; }]=] }
local function show(k) print((k{1, 1}:check(gpu.zeros(1, "i32")):oneline():match("^[^ ]*"))) end
show(gpu.kernel(sources.bad, { defines = { N = 1 } }))
show(gpu.kernel("__global__ void k(int *out) { out[1] = 1; }"))
print()
print()
show(gpu.kernel("__global__ void k(int *out) { out[1] = 1; }"))
show(gpu.kernel((sources.bad:gsub("N", "2"))))
print(select(2, pcall(gpu.kernel, sources.bad)):match("compile error: (.-):"))
]==]

  for ending, text in pairs({ LF = SCRIPT, CRLF = SCRIPT:gsub("\n", "\r\n") }) do
    it("has the script's file and line, unless it was built at run time: " .. ending, function()
      box:write("my.lua", text)
      assert.equal("my.lua:4:\nmy.lua:7:\n\n\nmy.lua:10:\nkernel.cu:3:\nmy.lua, line 4\n", box:output({ "my.lua" }))
    end)
  end

  it("has the lines of a module that returns it", function()
    box:write("mine.lua", "\nreturn gpu.kernel[[\n__global__ void k(int *x) { x[1] = 0; }]]")
    for _, call in ipairs({ 'require("mine")', 'dofile("./mine.lua")' }) do
      local code = ("print(%s{1, 1}:check(gpu.array{0}):oneline())"):format(call)
      assert.matches("^%./mine%.lua:3: error", box:output({ "-e", code }))
    end
  end)

  it("stays in the cache when it moves", function()
    local text = 'gpu.kernel[[__global__ void k() {}]] print((io.open("/proc/self/maps"):read("a"):find("nvrtc")))'
    box:write("a.lua", text)
    box:write("b.lua", "\n\n" .. text)
    assert.not_equal("nil\n", box:output({ "a.lua" }))
    assert.equal("nil\n", box:output({ "b.lua" }))
  end)
end)

describe("a kernel that is compiled again", function()
  local module = require("cush.module")

  it("keeps its name and options, and takes the changes", function()
    local source = "template <int M> __global__ void k(int *out) { *out = M * A + B; }\nint main() {}"
    local k = import(source, { name = "k<10>", defines = { A = 1, B = 2 } }).k
    assert.equal(source, module.source_of(k))
    assert.equal(42, result(module.recompile(k, { defines = { A = 4 } })))
    assert.equal(8, result(module.recompile(k, { source = source:gsub("%+", "-") })))
    assert.is_nil(gpu.recompile)
  end)
end)
