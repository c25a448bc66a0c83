-- What a whole program needs of the shell before it runs on a GPU.
local assembly = require("cush.program.assembly")
local gpu = require("cush")
local helpers = require("tests.helpers")
local link = require("cush.program.link")
local process = require("tests.process")
local setting = require("cush.program.setting")

local SHARED = [[
#include <cstdio>
template <class T> __device__ __noinline__ T twice(T x) { return 2 * x; }
static __device__ __noinline__ int own() { return NUMBER; }
extern __shared__ int room[];
]]
local FILES = { [[
extern __device__ int table[2];
__device__ int look_up(int i);
__device__ int (*chosen)(int) = look_up;
extern "C" __global__ void show(int *out, int i) {
  room[0] = twice(own());
  if (i < 0) printf("first");
  *out = room[0] + chosen(i);
}]], [[
__device__ int table[2] = {100, 200};
__device__ int look_up(int i) {
  if (i < 0) printf("second");
  return table[i] + twice(own()) + room[0];
}]] }

describe("files that were compiled with -rdc #unsanitized", function()
  local linked
  setup(function()
    local box, texts = process.sandbox(), {}
    for i, text in ipairs(FILES) do
      box:write(i .. ".cu", SHARED .. text)
      local line = "%s -rdc=true -lineinfo -arch=sm_80 -DNUMBER=%d -ptx %d.cu 2>&1"
      assert.same({ "", 0 }, { box:shell(line:format(process.quote(require("cush.nvcc.plan").nvcc()), i * i, i)) })
      texts[i] = box:read(i .. ".ptx")
    end
    box:remove()
    linked = link.join(table.concat(texts, link.SEPARATOR))
  end)

  it("become one module, in which each keeps its own statics and lines", function()
    local launch, out = gpu.module(linked).show({ 1, 1, shared = 4, check = "guard" }), gpu.zeros(1, "i32")
    launch(out, 1)
    assert.equal(2 + 200 + 8 + 2, out[0])
    local _, report = pcall(launch, out, 2)
    assert.same({ "2.cu", 8 }, { report.findings[1].file:match("[^/]*$"), report.findings[1].line })
  end)

  it("are assembled under the build's own limit on registers, or refused with the reason", function()
    local log, fatbin = assembly.load(linked, { flags = { "-maxrregcount=24" } }, 90):match("^([^%z]*)%z(.*)")
    assert.matches("Used 24 registers", log)
    assert.equal(0xBA55ED50, (("<I4"):unpack(fatbin)))
    assert.matches("^[^%z]*nonsense[^%z]*$", assembly.load(linked .. "nonsense", { flags = {} }, 90))
  end)
end)

describe("a binary for another generation of GPU", function()
  local function on(arch, is_needed)
    return { check = "guard", gpu = { index = 0, arch = arch, is_needed = is_needed } }
  end

  it("goes to the simulator with every check, unless a GPU was asked for", function()
    local chosen = on(80)
    assert.matches("built for sm_90.*%-arch=sm_80", setting.suit(chosen, "\n.target sm_75\n\n.target sm_90\n"))
    assert.same({ check = "full" }, chosen)
    assert.is_nil(setting.suit(on(100), "\n.target sm_90\n"))
    helpers.raises(function() setting.suit(on(100, true), "\n.target sm_90a\n") end, "built for sm_90a")
  end)
end)
