-- The engine as a C library: the programs of tests/engine/, linked with neither Lua nor the toolkit.
local process = require("tests.process")

local ROOT = require("lfs").currentdir()

local PTX = [[
.version 8.0
.target sm_90
.address_size 64
.file 1 "fill.cu"
.visible .entry fill(.param .u64 values) {
  .reg .b32 %t, %v; .reg .b64 %p, %offset;
  .loc 1 1 0
  ld.param.u64 %p, [values]; mov.u32 %t, %tid.x; mul.wide.u32 %offset, %t, 4; add.u64 %p, %p, %offset;
  .loc 1 2 0
  mad.lo.u32 %v, %t, %t, 1;
  .loc 1 3 0
  st.global.u32 [%p], %v;
  .loc 1 4 0
  ret;
}
.visible .entry count(.param .u64 values, .param .u64 total) {
  .reg .b32 %i, %t, %b; .reg .b64 %p, %q, %offset;
  ld.param.u64 %p, [values]; ld.param.u64 %q, [total];
  mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mad.lo.u32 %i, %b, 64, %t;
  mul.wide.u32 %offset, %i, 4; add.u64 %p, %p, %offset;
  st.global.u32 [%p], %i; red.global.add.u32 [%q], 1;
  ret;
}]]

describe("a C program with the engine alone", function()
  local box
  setup(function() box = process.sandbox() end)
  teardown(function() box:remove() end)

  local function run(name, ptx)
    local words = {
      "cc", "-Wall", "-Wextra", "-g", "-I", ROOT .. "/src", ROOT .. "/tests/engine/" .. name .. ".c", "-o", name,
      process.BUILD .. "/libcush_engine.a", "-lstdc++", "-lm", "-pthread",
    }
    -- A sanitized library needs its sanitizer's runtime.
    local sanitizers = process.cached("CUSH_SANITIZE")
    if sanitizers ~= "" then words[#words + 1] = "-fsanitize=" .. sanitizers end
    assert.same({ "", 0 }, { box:shell(process.join(words) .. " 2>&1") })
    return box:shell(("timeout 120 ./%s %s 2>&1"):format(name, process.quote(ptx)))
  end

  it("loads PTX, maps its own memory, steps through a kernel and reads the findings", function()
    assert.same({ [[
line 1: 0, 0 found
line 1: 0, 0 found
line 2: 0, 0 found
line 3: 0, 0 found
line 4: 10, 1 found
out-of-bounds on line 3 at byte 16, by 2 threads, in 6 steps
]], 0 }, { run("steps", PTX) })
  end)

  it("launches from two threads on one memory and one module", function()
    assert.same({ [[
102400 right values, 0 findings
102200 right values, 200 findings
total 204800, 0 bytes lost
]], 0 }, { run("threads", PTX) })
  end)
end)
