-- Pointers that stay within their arrays, and are wrong all the same.
local gpu = require("cush")
local helpers = require("tests.helpers")
local verdicts = require("tests.verdicts")

describe("__restrict__", function()
  local function aliased(params, body, shift)
    return { params = params, body = body, args = function()
      local x = gpu.arange(128)
      return { x:slice(shift or 0, (shift or 0) + 64), x:slice(0, 64) }
    end }
  end
  local BOTH = "int *__restrict__ y, const int *__restrict__ x"

  it("is an error when a read follows a write through the other", function()
    local finding = verdicts.is("error alias",
      aliased("int *y, int *__restrict__ x", "y[t] = 1;\ny[t] += x[t]; // HERE"))
    assert.matches("read x[0], which was written through y", finding.message, 1, true)
  end)

  it("is a warning when the write comes last", function()
    verdicts.is("warning alias", aliased(BOTH, "y[t] = 2 * x[t];"))
  end)

  it("leaves alone separate parts, shared reads and plain pointers", function()
    verdicts.is("nothing", aliased(BOTH, "y[t] = 2 * x[t];", 64))
    verdicts.is("nothing", aliased(BOTH, "if (t < 32) y[t + 32] = y[t] + x[t];"))
    verdicts.is("nothing", aliased("int *y, const int *x", "y[t] = 2 * x[t];"))
  end)
end)

describe("an index", function()
  local TYPES = "struct Cell { int near[3], count; __device__ int at(int i) { return near[i]; } };\n"
    .. "struct Tail { int count, items[1]; };\n__device__ int table[4][5];"

  for name, body in pairs({
    ["a shared row"] =
      "__shared__ int s[9][8];\ns[t / 8][t % 8] = t; __syncthreads();\nif (t < 56) y[t] = s[t / 8][t % 8 + 1];",
    ["a row, below its start"] = "if (t < 5) y[t] = table[2][t - 1];",
    ["a local row"] = "int a[3][4] = {};\ny[t] = a[t % 2][x[4]];",
    ["a row behind a pointer"] = "int (*rows)[8] = (int (*)[8])x;\ny[t] = rows[t % 4][t % 9];",
    ["a middle axis"] =
      "__shared__ int s[4][2][8];\n(&s[0][0][0])[t] = t; __syncthreads();\ny[t] = s[t % 2][t % 3][t % 8];",
    ["a member"] = "Cell *cells = (Cell *)x;\ny[t] = cells[t % 4].near[t % 4];",
    ["a member behind an arrow"] = "Cell *cell = (Cell *)y;\natomicAdd(&cell->near[t % 4], 1);",
    ["a member in a method"] = "y[t] = ((Cell *)x)->at(t % 4);",
  }) do
    it("may not leave " .. name, function()
      local finding = verdicts.is("warning out-of-bounds", { head = TYPES, body = body })
      assert.is_true(finding.subscript == finding.length or finding.subscript == -1)
    end)
  end

  for name, body in pairs({
    ["through a flat pointer"] = "int *flat = &table[0][0]; y[t] = flat[t % 20];",
    ["through a row's pointer"] = "int *row = table[1]; y[t] = row[t % 10];",
    ["to name a row's end"] =
      "int sum = 0; for (int *p = &table[1][0]; p < &table[1][x[5]]; p++) sum += *p; y[t] = sum;",
    ["in a tail of one element"] = "Tail *tail = (Tail *)x; y[t] = tail->items[t % 60];",
  }) do
    it("may go on " .. name, function() verdicts.is("nothing", { head = TYPES, body = body }) end)
  end
end)

describe("a pointer to a local variable", function()
  local HEAD = [[
struct View { int *items; };
__device__ View make(int i) { int items[4] = {i, i, i, i}; View view = {items}; return view; }
__device__ int total(View view, int i) { int spare[4] = {}; spare[i] = 1; return view.items[i] + spare[0]; } // HERE]]

  it("is dead once its function has returned, though another has its place", function()
    assert.equal("returned",
      verdicts.is("error out-of-bounds", { head = HEAD, body = "y[t] = total(make(t), t % 4);" }).cause)
  end)

  it("lives through the calls that its function makes", function()
    verdicts.is("nothing", { head = HEAD, body = "int own[4] = {t}; y[t] = total({own}, t % 4) + total({own}, 0);" })
  end)
end)

describe("a mistake in a helper", function()
  it("is told with the calls that led there", function()
    for _, inlining in ipairs({ "__forceinline__", "__noinline__" }) do
      local finding = verdicts.is("error out-of-bounds", { head = ([[
__device__ %s int get(int *p, int i) { return p[i]; } // HERE
__device__ %s int next(int *p, int i) { return get(p, i + 1); }]]):format(inlining, inlining), body = [[
      y[t] = get(x, t);
      y[t] += next(x, t);]] })
      assert.same({ 2, 6 }, { finding.calls[1].line, finding.calls[2].line })
      assert.matches("line 1 was reached from line 2, from line 6", finding.message, 1, true)
    end
  end)
end)

describe("the heap", function()
  local simulated = gpu.device().kind == "sim" and it or pending

  it("reuses what was freed", function()
    verdicts.is("nothing", { launch = { 1, 32 }, body = [[
      for (int i = 0; i < 3000; i++) {
        volatile int *p = (int *)malloc(4096);
        *p = i;
        y[t] += *p;
        free((void *)p);
      }]] })
  end)

  simulated("explains a null once it is full, and can be reset", function()
    finally(function() gpu.reset_heap(8 << 20) end)
    local launch = verdicts.launch({ launch = { 1, 1 }, body = "*(volatile int *)malloc(3 << 20) = 1;" })
    local y = gpu.zeros(1, "i32")
    gpu.reset_heap(4 << 20)
    launch(y, y)
    assert.matches("malloc had found the heap full", tostring(select(2, pcall(launch, y, y))), 1, true)
    gpu.reset_heap()
    launch(y, y)
    helpers.raises(function() gpu.reset_heap(-1) end, "reset_heap")
  end)
end)
