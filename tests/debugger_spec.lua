-- launch:debug and launch:why, and the variables in a trace.
local helpers = require("tests.helpers")

local SOURCE = [=[
struct Point { float x; int n; unsigned flag : 3; int small : 4; };
__device__ float square(float v) {
  float r = v * v;
  return r;
}
__global__ void k(const float *x, float *out, int n) {
  __shared__ float tile[2][32];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  float few[3];
  Point p;
  p.x = 1.5f, p.flag = 5, p.small = -2;
  float2 v = make_float2(1, 2);
  few[t % 2] = v.y;
  tile[t / 32][t % 32] = square(x[i]);
  __syncthreads();
  float sum = 0;
  for (int j = 0; j < 3; j++)
    sum += tile[(t + j) / 32 % 2][(t + j) % 32];
  if (i < n) out[i] = sum + p.x;
}
__global__ void total(int *out, const int *x) {
  int v = x[threadIdx.x];
  for (int by = 16; by; by /= 2) v += __shfl_down_sync(~0u, v, by);
  if (threadIdx.x % 32 == 0) atomicAdd(out, v);
}
__global__ void flip(float2 *out, const float2 *x) { out[threadIdx.x] = {x[threadIdx.x].y, 7}; }
]=]
-- Built at run time, so that its lines count from 1.
local m = gpu.module(SOURCE .. "\n")
local x, out = gpu.arange(256, "f32"), gpu.zeros(256)
local launch = m.k { 4, 64 }

local function at(line, thread) return launch:debug(thread or 67, x, out, 250):break_at(line):continue() end

describe("launch:debug", function()
  local function lines_of(d, motion, count) return helpers.list(count, function() return d[motion](d).line end) end

  it("stops before the thread's first line, with its parameters", function()
    local d = launch:debug({ block = 1, thread = 3 }, x, out, 250)
    assert.same({ 8, 67, false, 250, 5.0 }, { d.line, d.who.number, d.is_done, d.locals.n, d.locals.x[5] })
    assert.is_nil(d.locals.t)
  end)

  it("steps into calls, over them, and out of them", function()
    assert.same({ 3, 4, 14, 15 }, lines_of(at(14), "step", 4))
    assert.same({ 15, 16, 17, 18, 17, 18 }, lines_of(at(14), "next", 6))
    local d = at(4)
    assert.same({ v = 67, r = 4489 }, d.locals)
    assert.equal(14, d:finish().line)
  end)

  it("passes over the toolkit's inlined functions", function()
    local k = gpu.kernel([[#include <cooperative_groups.h>
      __global__ void k(int *x) {
        auto tile = cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block());
        int first = tile.shfl(x[threadIdx.x], 0);
        x[threadIdx.x] = first;
      }]] .. "\n")
    local d = k { 1, 32 }:debug(9, gpu.arange(32) + 7)
    assert.same({ 3, 4, 5, 7 }, { d.line, d:step().line, d:step().line, d.locals.first })
  end)

  it("shows structs, vectors and arrays in their types, and ? for what nothing wrote", function()
    local locals = at(16).locals
    assert.same({ 1.5, 5, -2, 2.0 }, { locals.p.x, locals.p.flag, locals.p.small, locals.v.y })
    assert.same({ "{?, 2.0, ?}", 2, 32, 100.0 ^ 2 }, { tostring(locals.few), #locals.tile, #locals.tile[0],
      locals.tile[1][4] })
    assert.is_nil(locals.p.n)
    helpers.raises(function() return locals.few[3] end, "index 3 is out of range")
    helpers.raises(function() return locals.x[256] end, "nothing at [256]")
    helpers.raises(function() return locals.p.flags end, "did you mean 'flag'")
  end)

  it("shows a base class's members as the struct's own", function()
    local k = gpu.kernel([[struct A { int a; }; struct B : A { int b; };
      __global__ void k(B both) { printf("%d", both.a); }]])
    assert.equal("{a = 1, b = 2}", tostring(k { 1, 1 }:debug(0, ("ii"):pack(1, 2)).locals.both))
  end)

  it("prints the source and what changed", function()
    local d = at(18):next()
    assert.matches("\n=>  17 | for %(int j.*\n  sum = 4489.0 %(was 0.0%)$", tostring(d))
    assert.matches("\n  wrote out%[67%] = 13875.5$", tostring(at(19):next()))
  end)

  it("goes back through every state that it passed", function()
    local d, states = launch:debug(67, x, out, 250), {}
    while not d.is_done do
      states[#states + 1] = d.line .. tostring(d.locals)
      d:step()
    end
    assert.is_true(#states > 15)
    for i = #states, 1, -1 do assert.equal(states[i], d:back().line .. tostring(d.locals)) end
    assert.matches("no move to undo", tostring(d:back()))
    assert.equal(0, out:sum())
  end)

  it("breaks on a condition, and on the next line that has code", function()
    local d = launch:debug(0, x, out, 250):break_at(18, function(locals) return locals.j == 2 end):continue()
    assert.same({ 18, 2, 1.0 }, { d.line, d.locals.j, d.locals.sum })
    assert.equal(11, at(9).line)
    assert.is_true(d:break_at(18, false):continue().is_done)
    helpers.raises(function() d:break_at(500) end, "no code at or after line 500")
  end)

  it("stops in each round of a loop on one line, also one that calls", function()
    local k = gpu.kernel([[__device__ int twice(int v) { return 2 * v; }
      __global__ void k(int *y) {
        int sum = 0;
        for (int j = 0; j < 4; j++) sum += twice(j);
        *y = sum;
      }]] .. "\n")
    local d = k { 1, 1 }:debug(0, gpu.zeros(1, "i32")):break_at(4, function(locals) return locals.j == 3 end)
    assert.same({ 4, 6, 12 }, { d:continue().line, d.locals.sum, d:next().locals.sum })
  end)

  it("follows the thread that writes a watched element", function()
    local d = launch:debug(0, x, out, 250):watch("tile", { 1, 8 }):watch("out", 200)
    assert.same({ 40, 1600 }, { d:continue().who.number, d.locals.tile[1][8] })
    assert.same({ 200, "watch" }, { d:continue().who.number, d.reason })
    helpers.raises(function() d:watch("tiles", 0) end, "did you mean 'tile'")
  end)

  it("follows other threads, and shows a warp", function()
    local d = at(14)
    assert.same({ 64, 95, 32 }, { d:lanes("i")[0], d:lanes("i")[31], #d:lanes("i") })
    assert.same({ 70, 14 }, { d:thread(70).locals.i, d.line })
    assert.same({ 8, 100 }, { d:thread(100).line, d:next().locals.i })
    assert.same({ 8, 200 }, { d:thread(200).line, d:next().locals.i })
  end)

  it("stops before another thread's mistake, and then goes on", function()
    local d = m.k { 5, 64 }:debug(0, x, out, 250):continue()
    assert.same({ "out-of-bounds", 14, 256 }, { d.finding.kind, d.line, d.locals.i })
    assert.equal("end", d:continue().reason)
  end)
end)

describe("launch:why", function()
  local function told(reads)
    local list = {}
    for i, read in ipairs(reads) do list[i] = ("%s %d %g"):format(read.buffer, read.index, read.value) end
    return list
  end
  local function sorted(list) return table.sort(list) or list end

  it("follows a value through a call and shared memory", function()
    local why = launch:why("out", 127, x, out, 250)
    assert.same({ 127, 19, 127 ^ 2 + 64 ^ 2 + 65 ^ 2 + 1.5 }, { why.who.number, why.line, why.value })
    assert.same({ "x 127 127", "x 64 64", "x 65 65" }, sorted(told(why.reads)))
    assert.same({ "tile 63 16129", "tile 0 4096", "tile 1 4225" }, told(why.through))
    assert.equal(127, launch:why("out", { 1, 63 }, x, out:reshape(4, 64), 250).index)
  end)

  it("follows shuffles and atomics", function()
    local why, sum = m.total { 1, 64 }:why("out", 0, gpu.zeros(1, "i32"), gpu.arange(64)), 0
    for _, read in ipairs(why.reads) do sum = sum + (read.buffer == "x" and read.value or 0) end
    assert.same({ 2016, 2016, 2 }, { why.value, sum, why.writes })
  end)

  it("gives each lane's atomic what the lane before left", function()
    local k = gpu.kernel("__global__ void k(int *sum) { atomicAdd(sum, 5); }")
    assert.same({ "sum 0 5", "sum 0 10" }, told(k { 1, 3 }:why("sum", 0, gpu.zeros(1, "i32")).through))
  end)

  it("takes the types of the template's own instance", function()
    local instances = gpu.module("template <class T> __global__ void copy(T *y, const T *x) { *y = *x; }",
      { name = { "copy<int>", "copy<float>" } })
    for name, dtype in pairs({ ["copy<int>"] = "i32", ["copy<float>"] = "f32" }) do
      assert.equal(3, instances[name] { 1, 1 }:why("y", 0, gpu.zeros(1, dtype), { 3 }).value)
    end
  end)

  it("names members", function()
    local why = m.flip { 1, 4 }:why("out", 2, gpu.zeros(8), gpu.arange(8, "f32"))
    assert.same({ { x = 5, y = 7 }, 1, "x[2].y" }, { why.value, #why.reads, why.reads[1].element })
  end)

  it("says that nothing wrote an element, and names the nearest", function()
    local why = launch:why("out", 253, x, out, 250)
    assert.same({ 249, 0 }, { why.nearest, why.writes })
    assert.matches("nothing in this launch of k wrote it\n.*out%[249%]", tostring(why))
  end)

  it("refuses a wrong name or index", function()
    helpers.raises(function() launch:why("ot", 0, x, out, 250) end, "did you mean 'out'")
    helpers.raises(function() launch:why("out", 256, x, out, 250) end, "index 256 is out of range")
    helpers.raises(function() launch:why("tile", 0, x, out, 250) end, "shared memory")
  end)
end)

describe("a trace", function()
  it("has each assignment to a variable", function()
    local made = {}
    for _, step in ipairs(launch:trace(1, x, out, 250).steps) do
      for _, assignment in ipairs(step.assignments) do
        made[assignment.name] = made[assignment.name] or {}
        table.insert(made[assignment.name], assignment.value)
      end
    end
    assert.same({ { 0, 1, 5, 14 }, { 0, 1, 2, 3 }, { 2 }, { 1.5 } }, { made.sum, made.j, made["few[1]"], made["p.x"] })
  end)
end)
