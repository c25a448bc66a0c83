-- Values that the library should accept: its objects, and a value for each name that a parameter or
-- an option has. Everything here is a function, which makes a new value or chooses one at random.
local right = {}

function right.one_of(list) return list[math.random(#list)] end

local function any(...)
  local list = { ... }
  return function() return right.one_of(list) end
end

local SOURCE = [=[
#include <cush/words.cuh>
__constant__ float weights[4];
__device__ int total;
__global__ void scale(float *out, const float *in, int n, float by) {
  __shared__ float tile[64];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  tile[threadIdx.x % 64] = i < n ? in[i] * by + weights[i % 4] : 0;
  __syncthreads();
  if (i < n) out[i] = tile[threadIdx.x % 64];
}
__global__ void mixed(int *out, cush::Words words, const float **rows, int2 at, const char *text, bool on, char c) {
  if (on && threadIdx.x < words.size()) out[threadIdx.x] = words[threadIdx.x].size() + rows[at.x][at.y] + *text + c;
}]=]
local SMALL_SOURCE = "__global__ void one(int *out) { *out = 1; }"

-- Each dtype costs a compile of each operation, so a short run keeps to a few.
right.dtypes = { "f32", "u8" }
right.FILES = {
  ["in.cu"] = SMALL_SOURCE, ["in.txt"] = "b a\nc a\n", ["in.pgm"] = "P5 2 1 255\nab", ["main.c"] = "int main() {}",
}

local module = gpu.module(SOURCE)

local function floats() return gpu.array({ 1.5, 2, 3, 4, 5, 6 }) end
local function words() return gpu.words("pear fig apple fig") end

local function buffer()
  local dtype = right.one_of(right.dtypes)
  local b = gpu.array({ 3, 1, 4, 1, 5, 9 }, dtype)
  return right.one_of({ b, b, b:reshape({ 2, 3 }), b:slice(1) })
end

--- The arguments of a kernel, or of a launch's.
function right.arguments(k)
  if (k.kernel or k).name == "scale" then return { floats(), floats(), math.random(6, 7), 0.5 } end
  return { gpu.zeros(4, "i32"), words(), { floats(), { 1, 2 } }, ("i4i4"):pack(1, 1), "text", true, "c" }
end

local function report() return module.scale { 1, 8 }:check(floats(), floats(), 7, 1) end

--- All of k:tune but its need for a GPU.
function right.tune(k, options, ...)
  if getmetatable(k) ~= getmetatable(module.scale) then return module.scale.tune(k) end
  return require("cush.timing.tune").start(k, options, ...)
end

local function ranking() return right.tune(module.scale, { block = { 8 }, threads = 6 }, floats(), floats(), 6, 1) end

--- What the library returns as data, which users may alter.
right.results = {
  report = report,
  finding = function() return report().findings[1] end,
  profile = function() return module.scale { 2, 4 }:profile(floats(), floats(), 7, 1) end,
  trace = function() return module.scale { 2, 4 }:trace(6, floats(), floats(), 7, 1) end,
  why = function() return module.scale { 2, 4 }:why("out", 1, floats(), floats(), 7, 1) end,
  accesses = function() return module.scale { 2, 4 }:accesses(floats(), floats(), 7, 1) end,
  timing = function() return gpu.time(function() end, { runs = 2, bytes = 8 }) end,
  ranking = ranking,
  ranked = function() return ranking().best end,
  plot = function() return buffer():plot() end,
  diff = function() return gpu.diff(floats(), floats() * 2) end,
}

right.objects = {
  buffer = buffer,
  words = words,
  module = function() return module end,
  globals = function() return module.globals end,
  kernel = any(module.scale, module.mixed),
  launch = function() return right.one_of({ module.scale { 2, 4 }, module.mixed { 1, 4, check = "guard" } }) end,
}
for name, make in pairs(right.results) do right.objects[name] = make end

-- As many runs as the caller asks for would be no fault, so this one ends a long timing itself.
local function timed()
  local runs = 0
  return function()
    runs = runs + 1
    assert(runs < 1000, "the caller's own error")
  end
end

local small, flag = any(1, 2, 3), any(true, false)

--- By "function.name", or else by name.
right.named = {
  a = buffer, b = buffer, m = function() return floats():reshape({ 2, 3 }) end, source = floats, values = floats,
  shape = any(6, { 2, 3 }, { 1, 6, 1 }), dtype = function() return right.one_of(right.dtypes) end, value = small,
  step = any(1), axes = any({ 2, 1, 0 }),
  from = any(0, 1, -2), to = any(2, -1), n = any(4, 6), i = any(0), j = any(1), k = small, indices = any({ 1, 0 }),
  count = small, length = small, first = any(0, 1), seed = small, low = any(0, 1), high = any(8, 100), bins = small,
  alphabet = any("ab", "a\0\""), layout = any("rows", "columns"), by = any("word", "line"), width = any(30, 64),
  height = any(2, 9), title = any("<a>"), svg = any("out.svg"), path = any("out.svg"), wanted = any("fig"),
  format = any("raw", "npy"), axis = any(0, -1), keepdims = flag, exclusive = flag, descending = flag,
  equal_nan = flag, guarded = flag, rtol = any(0, 0.1), atol = any(0, 1), text = any("banana"), last = any("nnbaaa"),
  row = any(3), radius = any(1), weights = any({ 1, 2, 1 }), op = any("sum", "max"), edge = any("valid", "wrap"),
  name = any("one"), defines = any({}), include = any("."), flags = any("-DN=1"), type_name = any("int2"),
  f = timed, runs = small, bytes = small, grid = any(1, { 2, 1 }), block = any(4, { 8 }), threads = any(4, 6),
  shared = any(0, 64), check = any("guard", "full"), timeout = any(5), reference = any({ block = 4 }),
  ["buffer.value"] = function() return math.random(3) == 1 and buffer() or small() end,
  thread = any(0, { thread = { 1 }, block = 0 }), args = function() end, key = any(0, -1),
  ["map.text"] = any("x + 1"), ["filter.text"] = any("i > 1"), ["pairs.text"] = any("a < b"),
  ["map.values"] = function() return { x = buffer() } end, ["filter.values"] = any({ k = 2 }),
  ["kernel.source"] = any(SMALL_SOURCE), ["module.source"] = any(SMALL_SOURCE), ["import.path"] = any("in.cu"),
  ["words.source"] = any("b a", { "b", "" }), ["read_words.path"] = any("in.txt"),
  ["load.path"] = any("in.txt", "in.pgm"), ["save.path"] = any("out.svg", "out.bin", "out.npy", "out.pgm"),
  ["run.paths"] = any("main.c"), ["run.args"] = any({ 1, "a" }), stdin = any("b a"), ["load.name"] = function() end,
  ranges = any({ n = { 1, 40 } }), body = any(type), tries = small, strict = flag, arch = any(80, "90a"),
  ["matmul.a"] = floats, ["matmul.b"] = floats, ["reset_heap.bytes"] = any(8 << 20),
  ["why.name"] = any("out"), index = any(0, 1), bars = any(false), ["linspace.last"] = any(1, 2.5),
  channels = any(1), layered = any(false), cubemap = any(false), filter = any("point"),
  address = any("wrap", { "border" }),
  normalized = flag, read = any("element"), border = any(0, { 1, 2 }), swizzle = any(0, 32), fill = any("zero"),
  steps = any(1), box = any(4), cluster = any(1), ["tensor_map.b"] = floats,
  ["tensor_map.options"] = any({ box = 4 }),
  ["module.key"] = any("scale"), ["globals.key"] = any("weights", "total"), ["launch.key"] = any("grid"),
}

return right
