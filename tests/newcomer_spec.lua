-- The prompt as one who knows C and Python meets it, in a real terminal.
local process = require("tests.process")
local start = require("tests.terminal")

local ADD = [[
__global__ void add(float *x, int n) { // {
  int i = blockIdx.x * blockDim.x + threadIdx.x;

  if (i < n) x[i] += 1;
}]]

describe("a newcomer", function()
  local box, terminal
  local function ask(line) return (terminal:ask(line)) end
  local function answers(line, text) assert.matches(text, ask(line), 1, true) end
  local function paste(text)
    terminal:paste(text)
    return (terminal:enter())
  end
  before_each(function()
    box = process.sandbox()
    box:write("editor", [[sed -i 's/= 2/= 3/; s/+= 1/+= 5/' "$1"]])
    terminal = start(box, 'EDITOR="sh editor" "$CUSH"')
  end)
  after_each(function()
    terminal:close()
    box:remove()
  end)

  it("pastes kernels, launches them and edits them", function()
    assert.matches("-- add = gpu.kernel[=[ ... ]=]", paste(ADD), 1, true)
    ask("x, n = gpu.zeros(3), 3")
    answers("add<<<(n + 31) / 32, dim3(32, 1), 0>>>(x, n);", "-- add{(n + 31) // 32, {32, 1}, shared = 0}(x, n);")
    ask("edit(add)")
    answers("add{1, 3}(x, n); x", "f32[3] 6.0 6.0 6.0")
    paste("#define BY 2\ntemplate <class T> __global__ void set(T *x, T v) { *x = BY * v; }\n__global__ void idle() {}")
    ask("set<float><<<1, 1>>>(x, 4.5f); idle<<<1, 1>>>()")
    answers("x[0], 'a<<<1, 2>>>'", "9.0")
    answers("add{100 / 32, 32}", "round up, here to 4")
    answers("add{blocks = 4}", "did you mean 'grid'")
    answers("add:trace(0, x, n)", "add{threads = n}:trace(...)")
  end)

  it("steps with gdb's commands, and keeps Lua", function()
    paste(ADD)
    ask("n = 70")
    answers("d = add{2, 32}:debug(33, gpu.zeros(64), 64)", "=>   2 |")
    answers("n", "i = 33")
    answers("", "wrote x[33] = 1.0")
    answers("back", "=>   4 |")
    answers("p x[i] + n", "x[i] + n = 64.0")
    answers("p j", "no variable is named 'j'")
    answers("b = n + 1; b", "71")
    answers("back", "=>   2 |")
    answers("b 4", "a breakpoint at line 4")
    answers("c", "=>   4 |")
    answers("lanes i", "lane 24:  56")
    answers("watch x[40]", "watching x[40]")
    answers("c", "line 4 wrote x[40] = 1.0")
    ask("q")
    assert.equal("70", ask("n"))
  end)

  it("mends a file, and runs the new kernel", function()
    box:write("k.cu", '#include "v.h"\n__global__ void k(int *x) { int v = 1; *x = v + more(); }')
    box:write("v.h", "__device__ int more() { return 10; }")
    ask('m = gpu.import("k.cu"); local k = m.k; launch, x = k{1, 1}, gpu.zeros(1, "i32")')
    ask("!sed -i s/1/2/ k.cu")
    answers("launch(x); x", "k.cu has changed, and was compiled again\ni32[1] 12")
    ask("edit(k)")
    assert.matches("v = 3", box:read("k.cu"))
    box:write("v.h", "__device__ int more() { return 20; }")
    answers("m.k{1, 1}(x); x", "i32[1] 23")
    box:write("k.cu", "__global__ void k(int *x) { *x = 2 + oops; }")
    answers("k{1, 1}(x)", '"oops" is undefined')
    ask('edit("k.cu")')
    assert.matches("= 3 + oops", box:read("k.cu"), 1, true)
  end)

  it("keeps a launch strict when its file is compiled again", function()
    box:write("k.cu", "__global__ void k(int *x) { *x = 1; }")
    ask('launch = gpu.import("k.cu").k{1, 64, check = "full", strict = true}')
    ask("!sed -i s/1/2/ k.cu")
    assert.matches("compiled again\nerror: race", ask('launch(gpu.zeros(1, "i32"))'))
  end)

  it("is given Lua's spelling of each habit", function()
    ask("a = gpu.zeros{2, 3}")
    for line, text in pairs({
      ["a[1:3]"] = "a:slice(1, 3)", ["len(a)"] = "#x", ["import numpy"] = "as `gpu`", ["[1, 2, 3]"] = "{1, 2, 3}",
      ["1 != 2"] = "~=", ["2 ** 3"] = "write ^", ["a.sum()"] = "a:sum(...)", ["range(3)"] = "gpu.arange(n)",
      ["for i in range(3):"] = "for i = 0, n - 1", ["a.shape[0]"] = "shape[1]", ["a.size"] = "a.count",
      ["gpu.zeros(3, int)"] = '"int"', ["print(a.shape)"] = "{2, 3}", ["sqrt(2)"] = "math.sqrt",
      ["!echo $((6 * 7))"] = "42", ["?race"] = "nothing to order", ["?syncthreads"] = "waits until every thread",
      ["?tutorial"] = "window.cu", ["x += 1"] = "x = x + ",
    }) do
      answers(line, text)
    end
    assert.is_nil(ask("rangy()"):find("did you mean"))
    assert.equal("1", ask("(function(int) return math.abs(int) end)(1)"))
  end)
end)

describe("the tutorial's program", function()
  it("prints what the tutorial shows, from the finding to the mended line", function()
    local box = process.sandbox()
    finally(function() box:remove() end)
    local source = assert(io.open("scripts/examples/window.cu")):read("a")
    box:write("window.cu", source)
    box:write("editor", [[sed -i '8s/at;/at + 3;/' "$1"]])
    local typed, shown = {}, {}
    for block in assert(io.open("docs/tutorial.md")):read("a"):gmatch("```console\n(.-)```") do
      for line in block:gmatch("[^\n]+") do
        if line:find("^> gpu.run") then typed[#typed + 1] = 'edit("window.cu")' end
        typed[#typed + 1], shown[#shown + 1] = line:match("^> (.*)"), line:find("^[>$] ") == nil and line or nil
      end
    end
    typed[#typed + 1] = "launch:trace(0, table.unpack(args))"
    box:write("typed", table.concat(typed, "\n") .. "\n")
    local output = box:shell('CUSH_DEVICE=sim; "$CUSH" window.cu 2>&1; '
      .. 'EDITOR="sh editor" "$CUSH" -i window.cu <typed 2>&1')
    assert.is_true(#shown > 20)
    for _, line in ipairs(shown) do assert.matches(line .. "\n", output, 1, true) end
    assert.matches("set   centre = 0", output, 1, true)
  end)
end)
