--- cush seed.lua TARGET FOLDER: writes the inputs that a target starts from.
local target, folder = ...
local root = arg[0]:gsub("[^/]*$", "..")
package.path = root .. "/?.lua;" .. package.path

local count = 0

---@param bytes string
local function add(bytes)
  count = count + 1
  local file <close> = assert(io.open(("%s/seed-%d"):format(folder, count), "wb"))
  assert(file:write(bytes))
end

--- The kernels of the specs' cases, right and wrong.
---@return string[]
local function case_sources()
  local sources = {}
  for _, kind in ipairs({ "conformance", "mistakes" }) do
    local cases = ("%s/tests/cases/%s/"):format(root, kind)
    for name in require("lfs").dir(cases) do
      local case = name:find("%.lua$") and dofile(cases .. name) or {}
      sources[#sources + 1] = case.wrong or case.right
    end
  end
  return sources
end

local seeders = {}

local PROGRAM = [[
#include <vector>
#include "h"
#if defined(N) && N > 1 // a \
#define CALL(k, ...) k<<<1, N>>>(__VA_ARGS__)
#else
#endif
namespace a::b { using namespace std; typedef int (*F)(int); enum class E : char { x = 1'0 }; }
extern "C" { __global__ void __launch_bounds__(32) k(int a[2], a::b::F f = 0, S<int, (1 > 2)> s = {}); }
template <class T, int M = 2> __global__ void t(T *p) { p[0] = std::max(S<T, M>::f(), size); }
static const int size = 4, other = sizeof R"x(")x";
int main() try { std::vector<int> v{'"'}; t<float><<<1, 1>>>(nullptr); /* } */ } catch (...) {}]]
local HEADER = [[
#pragma once
/*
k(10): error: as the compiler would say */
template <class T, int M> struct S : B { S() : x{1} {} __device__ static T f(); ~S(); T operator()(T); int x; };]]

function seeders.source()
  for _, source in ipairs(case_sources()) do add(source) end
  add(PROGRAM .. "\0" .. HEADER)
end

local CALLERS = {
  'printf("%s %d", (char *)p, *p);', "assert(*p);", "free(malloc(*p));", "int a[4] = {}; a[*p] = 1; *p = a[p[1]];",
  "*next(p) = 1;", "*steps[*p](p) = 1;", "__shared__ int s[32]; s[*p] = 1; __syncthreads(); *p = s[1];",
  "for (int i = 0; i < *p; i++) p[i + 1] = i;",
}
local CALLER = [[
static __device__ __noinline__ int *next(int *p) { return *p ? next(p + 1) + 1 : p; }
static __device__ int *(*steps[])(int *) = {next};
extern "C" __global__ void k(int *p) { %s }]]

---@param source string
---@return string
local function compact_ptx(source)
  return (gpu.kernel(source):ptx():gsub("//[^\n]*", ""):gsub("[ \t]+", " "):gsub("%s*\n%s*", "\n"))
end

--- Small inputs run faster. So of each case, only a few lines around each new instruction are kept.
function seeders.ptx()
  for _, body in ipairs(CALLERS) do add(compact_ptx(CALLER:format(body))) end
  local seen = {}
  for _, source in ipairs(case_sources()) do
    local kernel = compact_ptx(source):match("%.entry .*")
    local head, lines = kernel:match("^(.-)\n%.loc "), {}
    for line in kernel:gmatch("\n{? ?(%l[^\n]*;)") do
      lines[#lines + 1] = line
      local name = line:match("^[^ ;]*")
      if not seen[name] then add(("%s\n%s\n}\n"):format(head, table.concat(lines, "\n", math.max(#lines - 4, 1)))) end
      seen[name] = true
    end
  end
end

function seeders.npy()
  local descrs = { "|b1", "|u1", ">i2", "<u4", ">i8", "<f2", ">f4", "<f8", "|S2", "<c8", "|O", "<U1", "<M8[s]", "<V2" }
  for _, descr in ipairs(descrs) do
    for version, shape in ipairs({ "", "2, 3", "2L, 1L, 2L," }) do
      local header = ("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n")
        :format(descr, count % 2 == 0 and "True" or "False", shape)
      add(string.pack("<c6BB" .. (version == 1 and "s2" or "s4"), "\147NUMPY", version, 0, header) .. ("abc"):rep(16))
    end
  end
end

function seeders.image()
  for _, header in ipairs({ "\n2 1\n255\n", " #a\r\n1 1\r\n65535\r\n", " 3 1 15#b\n", "\n1 2 9\n# c\n" }) do
    for kind = 1, 7 do add(("P%d%s1 2 3 #d\n4 5 6\n"):format(kind, header)) end
  end
end

function seeders.words()
  for _, text in ipairs({ "one two\n", " a\tb \r\n\r\nc\rd\0e\v\f", "été 中文\n😀", ("long"):rep(1100) .. " end" }) do
    add(text)
    add("\239\187\191" .. text)
    for _, unit in ipairs({ "<I2", ">I2" }) do
      local units = text:gsub(utf8.charpattern, function(c) return unit:pack(utf8.codepoint(c) & 0xFFFF) end)
      add(unit:pack(0xFEFF) .. units .. unit:pack(0xD83D) .. unit:pack(0xDE00))
      add(units)
    end
  end
end

seeders[target]()
