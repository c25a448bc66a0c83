-- Modules that are given as PTX.
local gpu = require("cush")
local helpers = require("tests.helpers")
local process = require("tests.process")
local raises = helpers.raises

local HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"
local REGISTERS = ".reg .pred %p<4>; .reg .b32 %r<8>; .reg .b64 %rd<8>; .reg .f32 %f<4>;"

-- A module with one kernel, k, whose body starts on line 7.
local function module_text(params, body, tuning)
  return ("%s.visible .entry k(%s) %s\n{\n%s\n%s\nret;\n}\n"):format(HEAD, params, tuning or "", REGISTERS, body)
end

local function kernel_of(...) return gpu.module(module_text(...)).k end

local function findings_of(launch, ...)
  local ok, report = pcall(launch, ...)
  assert.is_false(ok)
  return assert(report.findings, report)
end

-- out[t] = x[t] * by
local SCALE = module_text(".param .u64 out, .param .u64 x, .param .f32 by", [[
ld.param.u64 %rd1, [out];
ld.param.u64 %rd2, [x];
ld.param.f32 %f1, [by];
mov.u32 %r1, %tid.x;
mul.wide.u32 %rd3, %r1, 4;
add.s64 %rd4, %rd2, %rd3;
ld.global.f32 %f2, [%rd4];
mul.f32 %f2, %f2, %f1;
add.s64 %rd5, %rd1, %rd3;
st.global.f32 [%rd5], %f2;]])

describe("a module of PTX", function()
  for _, check in ipairs({ "off", "guard", "full" }) do
    it("runs with check = " .. check, function()
      local out = gpu.empty(4)
      gpu.module(SCALE).k({ 1, 4, check = check })(out, gpu.arange(4, "f32"), 3)
      assert.same({ 0, 3, 6, 9 }, out:totable())
    end)
  end

  it("is read from a file, however that was saved", function()
    for _, text in ipairs({ SCALE, "\239\187\191" .. SCALE:gsub("\n", "\r\n"), "/* a */ // b\n" .. SCALE }) do
      local file <close> = helpers.file(text)
      assert.equal("kernel k(.u64 .ptr out, .u64 .ptr x, .f32 by)", tostring(gpu.import(file.path).k))
    end
    assert.equal("k", gpu.kernel(SCALE).name)
  end)

  it("takes back what k:ptx() gave, under the kernels' own names", function()
    local source = gpu.kernel("namespace n { template <int N> __global__ void put(int *x) { *x = N; } }",
      { name = "n::put<7>" })
    local m, x = gpu.module(source:ptx()), gpu.zeros(1, "i32")
    assert.equal("module: n::put<7>", tostring(m))
    assert.equal(m.put, m._ZN1n3putILi7EEEvPi)
    m.put({ 1, 1 })(x)
    assert.equal(7, x[0])
    assert.is_nil(findings_of(m.put({ 1, 1 }), nil)[1].source)
    raises(function() return m["put<8>"] end, "no kernel is named 'put<8>'")
  end)

  it("branches through a table of labels", function()
    local out = gpu.zeros(2, "i32")
    kernel_of(".param .u64 out", [[
      ld.param.u64 %rd1, [out]; mov.u32 %r1, %tid.x;
      table: .branchtargets FIRST, SECOND;
      brx.idx %r1, table;
      FIRST: st.u32 [%rd1], 5; ret;
      SECOND: st.u32 [%rd1+4], 6;]])({ 1, 2 })(out)
    assert.same({ 5, 6 }, out:totable())
  end)

  it("is guarded though it is older than the guard's own instructions", function()
    local k = gpu.kernel((SCALE:gsub("8%.0", "3.2"):gsub("sm_80", "sm_35")))
    assert.matches("^%.version 6%.3\n%.target sm_70\n", k:ptx({ guarded = true }))
    assert.equal(16, findings_of(k({ 1, 2, check = "guard" }), gpu.ones(1), gpu.ones(2), 1)[1].line)
  end)

  it("leaves the tags out of a name", function()
    local text = module_text("", ""):gsub("entry k", "entry _ZN8__main__3addB2v1B4optsEf")
    assert.equal("__main__::add", gpu.module(text).add.name)
  end)

  it("has globals, in the types that it declares", function()
    local m = gpu.module(HEAD .. ".global .u32 total = 5;\n.const .f32 table[2] = {1.5, 2.0};\n.global .b8 raw[3];\n"
      .. ".entry k() { red.global.add.u32 [total], 1; }")
    m.k({ 1, 32 })()
    assert.same({ { 37 }, { 1.5, 2 } }, { m.globals.total:totable(), m.globals.table:totable() })
    assert.same({ "u32", "u8", 3 }, { m.globals.total.dtype, m.globals.raw.dtype, #m.globals.raw })
  end)

  it("takes its block from .reqntid, and refuses another", function()
    local k = kernel_of("", "", ".reqntid 64, 2")
    assert.same({ { 3, 1, 1 }, { 64, 2, 1 } }, { k({ 3 }).grid, k({ 3 }).block })
    assert.same({ 2, 1, 1 }, k({ threads = 65 }).grid)
    raises(function() k({ 1, 32 }) end, "requires 64 threads along x; got 32")
  end)

  it("refuses what needs a source", function()
    raises(function() gpu.module(SCALE, { defines = { N = 1 } }) end, "takes no defines, include, flags or arch")
    raises(function() gpu.module(SCALE, { flags = "-G" }) end, "takes no defines, include, flags or arch")
    raises(function() gpu.module(SCALE):sizeof("int") end, "this module is PTX")
    raises(function() gpu.import(SCALE) end, "use gpu.module")
    raises(function() gpu.kernel(HEAD) end, "has no .entry")
  end)

  it("is shown by the tools", function()
    local launch, out, x = gpu.module(SCALE).k({ 1, 4 }), gpu.empty(4), gpu.arange(4, "f32")
    assert.matches("out%[2%] = 6", tostring(launch:trace({ thread = 2 }, out, x, 3)))
    local accesses = launch:accesses(out, x, 3)
    assert.same({ 4, 4 }, { accesses.buffers.out.written, accesses.buffers.x.read })
    assert.matches("ld.global.f32 %f2, [%rd4];", tostring(launch:profile(out, x, 3)), 1, true)
  end)

  it("is timed, and its arguments are then as they were #gpu", function()
    local x = gpu.ones(32)
    assert.is_true(gpu.module(SCALE).k({ 1, 32 }):time(x.address, x, 2).median_ms > 0)
    assert.equal(32, x:sum())
  end)
end)

describe("the parameters of PTX", function()
  local function kinds_of(k) return helpers.list(#k.params, function(i) return k.params[i + 1].kind end) end
  local TWO = ".param .u64 a, .param .u64 b"
  local LOAD = "ld.param.u64 %rd1, [a]; ld.param.u64 %rd2, [b];\n"

  for how, body in pairs({
    ["converted, and not its offset"] = "cvta.to.global.u64 %rd3, %rd1; add.s64 %rd4, %rd2, %rd3; st.u8 [%rd4], 0;",
    ["a base, and not its stride"] = "mad.lo.s64 %rd3, %rd2, 4, %rd1; ld.u32 %r1, [%rd3+4];",
    ["a base, and not a masked length"] = "and.b64 %rd3, %rd2, %rd5; add.s64 %rd4, %rd3, %rd1; ld.u32 %r1, [%rd4];",
    ["stepped in a loop, and not its end"] =
      "mov.u64 %rd3, %rd1; L: st.u8 [%rd3], 0; add.s64 %rd3, %rd3, 1; setp.lt.u64 %p1, %rd3, %rd2; @%p1 bra L;",
    ["a base, and not an index of shared memory"] = ".shared .b8 s[4]; mov.u64 %rd3, s; add.s64 %rd4, %rd3, %rd2;"
      .. "ld.shared.u8 %r1, [%rd4]; st.global.u8 [%rd1], %r1;",
  }) do
    it("count as a pointer what is " .. how, function()
      assert.same({ "pointer", "number" }, kinds_of(kernel_of(TWO, LOAD .. body)))
    end)
  end

  it("count as a pointer what is marked, or what a callee uses as one", function()
    assert.same({ "number", "pointer" }, kinds_of(kernel_of(".param .u64 a, .param .u64 .ptr .global .align 4 b", "")))
    local source = gpu.kernel([[
      __device__ __noinline__ void put(long long n, char *p) { p[2 * n] = 1; }
      __global__ void k(char *p, long long n) { put(n, p); }]], { flags = "-G" })
    assert.equal("kernel k(.u64 .ptr p, .u64 n)", tostring(gpu.kernel(source:ptx())))
  end)

  it("bound a buffer by its allocation where the code leaves doubt", function()
    local k = kernel_of(TWO, LOAD .. "add.s64 %rd3, %rd1, %rd2; st.u8 [%rd3], 9;")
    assert.same({ "number", "number" }, kinds_of(k))
    for _, check in ipairs({ "guard", "full" }) do
      local x = gpu.empty(4, "u8")
      k({ 1, 1, check = check })(3, x)
      assert.equal(9, x[3])
      assert.equal("out-of-bounds", findings_of(k({ 1, 1, check = check }), x, 4)[1].kind)
    end
  end)

  it("take an address for a pointer, and bound it by the end of its allocation", function()
    local k, x = gpu.module(SCALE).k, gpu.ones(6)
    k({ 1, 4 })(x.address + 8, gpu.ones(4), 5)
    assert.same({ 1, 1, 5, 5, 5, 5 }, x:totable())
    local finding = findings_of(k({ 1, 5 }), x.address + 8, gpu.ones(5), 5)[1]
    assert.same({ "range", "out", 4 }, { finding.cause, finding.buffer, finding.index })
    assert.equal("null", findings_of(k({ 1, 1 }), 0, x, 1)[1].cause)
    raises(function() k({ 1, 1 })(4096, x, 1) end, "argument 1", "0x1000 is in no live buffer")
    kernel_of(".param .u64 .ptr unused", "")({ 1, 1 })(4096)
  end)

  -- Returns the bytes that the kernel made of a value, after `use` has had its way with it.
  local function received(type, value, use)
    local register = type:find("64") and "%rd2" or "%r1"
    local body = ("ld.param.u64 %%rd1, [out]; ld.param.%s %s, [v]; %s st.global.%s [%%rd1], %s;")
      :format(type, register, use or "", type, register)
    local out = gpu.zeros(tonumber(type:match("%d+")) // 8, "u8")
    kernel_of(".param .u64 out, .param ." .. type .. " v", body)({ 1, 1 })(out, value)
    return out:bytes()
  end

  it("take an integer of either sign that fits their size", function()
    assert.equal("\255\255\255\255", received("u32", -1))
    assert.equal("\255\255\255\255", received("s32", 0xffffffff))
    assert.equal("\4\0", received("u16", 4.0))
    assert.equal("\1", received("u8", true))
    assert.equal(("<i8"):pack(math.mininteger), received("u64", math.mininteger))
    assert.error_matches(function() received("u32", 1 << 32) end, "4294967296 does not fit 32 bits")
    assert.error_matches(function() received("u8", -129) end, "129 does not fit 8 bits")
    assert.error_matches(function() received("u32", 2.5) end, "2.5 is not an integer")
    assert.error_matches(function() received("u32", gpu.zeros(1)) end, "expected a number")
    assert.error_matches(function() received("u64", "x") end, "expected a buffer or an integer")
  end)

  it("take plain bits as the code uses them, or else as they were given", function()
    assert.equal(("<f"):pack(2), received("b32", 2, "add.f32 %f1, %r1, %r1;"))
    assert.equal(("<i4"):pack(2), received("b32", 2.0, "add.s32 %r2, %r1, 1;"))
    assert.equal(("<i4"):pack(2), received("b32", 2))
    assert.equal(("<f"):pack(2), received("b32", 2.0))
    assert.equal(("<d"):pack(0.1), received("b64", 0.1))
  end)

  it("take a string of the right size for an array of bytes", function()
    local launch, out = kernel_of(".param .u64 out, .param .align 4 .b8 pair[8]",
      "ld.param.u64 %rd1, [out]; ld.param.u32 %r1, [pair+4]; st.u32 [%rd1], %r1;")({ 1, 1 }), gpu.zeros(1, "i32")
    launch(out, ("<i4i4"):pack(1, 2))
    assert.equal(2, out[0])
    raises(function() launch(out, "abc") end, "argument 2 (.b8 pair[8])", "takes 8 bytes")
  end)
end)

describe("a finding in PTX", function()
  local STORES = "ld.param.u64 %%rd1, [out];\n%s\nst.global.u32 [%%rd1+8], 0;\n%s\nst.global.u32 [%%rd1+400], 0;\n%s"
  local python

  setup(function() python = helpers.file("def k(out):\n    out[2] = 0\n    out[100] = 0\n") end)
  teardown(function() os.remove(python.path) end)

  -- The line, the index and the source of each finding, in the simulator and under the guard alike.
  local function places(text)
    local lists = {}
    for i, check in ipairs({ "full", "guard" }) do
      local findings = findings_of(gpu.module(text).k({ 1, 1, check = check }), gpu.zeros(1, "i32"))
      lists[i] = helpers.list(#findings, function(n)
        return ("%d %d %s"):format(findings[n + 1].line, findings[n + 1].index, findings[n + 1].source)
      end)
    end
    assert.equal(lists[1][1], lists[2][1]) -- the guard keeps only a thread's first fault
    return lists[1]
  end

  local function with_files(...)
    return module_text(".param .u64 out", STORES:format(...)) .. ('.file 1 "%s"\n'):format(python.path)
      .. '.file 2 "/env/site-packages/triton/language/standard.py"\n'
  end

  it("stands at the PTX's own line if there is no other, so that two mistakes stay two", function()
    local expected = { "9 2 st.global.u32 [%rd1+8], 0;", "11 100 st.global.u32 [%rd1+400], 0;" }
    assert.same(expected, places(module_text(".param .u64 out", STORES:format("", "", ""))))
    assert.same(expected, places(module_text(".param .u64 out", STORES:format(".loc 1 2 0", "", ""))))
    assert.same(expected, places(with_files("", "", "") .. ".entry other() {\n.loc 1 1 0\nret; }"))
    local file <close> = helpers.file(SCALE)
    assert.equal(file.path, findings_of(gpu.import(file.path).k({ 1, 1 }), nil, gpu.ones(1), 1)[1].file)
  end)

  it("quotes the line that the PTX was compiled from", function()
    assert.same({ "2 2     out[2] = 0", "3 100     out[100] = 0" }, places(with_files(".loc 1 2 4", ".loc 1 3 4", "")))
  end)

  it("finds that file beside the PTX", function()
    local name = python.path:match("[^/]*$")
    local text = module_text(".param .u64 out", STORES:format(".loc 1 2 4", "", ""))
    local file <close> = helpers.file(text .. ('.file 1 "%s", 0, 0\n'):format(name))
    assert.equal("    out[2] = 0", findings_of(gpu.import(file.path).k({ 1, 1 }), nil)[1].source)
  end)

  it("gives the user's line for one in Triton's library", function()
    local inlined = ".loc 1 3 4\n.loc 2 90 1, function_name $name, inlined_at 1 3 4"
    assert.same({ "2 2     out[2] = 0", "3 100     out[100] = 0" },
      places(with_files(".loc 1 2 4\nmov.u32 %r1, 0;\n.loc 2 80 1", inlined, "")
        .. ".section .debug_str {\n$name:\n.b8 102, 0\n}\n"))
  end)

  it("gives the user's line for one in a toolkit's header, however that toolkit is laid out", function()
    for _, folder in ipairs({ "/targets/x86_64-linux/", "/", "//" }) do
      local text = with_files(".loc 1 2 4", ".loc 1 3 4\n.loc 3 90 1, function_name $name, inlined_at 1 3 4", "")
        .. ('.file 3 "/elsewhere/bin/..%sinclude/cuda_fp16.hpp"\n'):format(folder)
        .. ".section .debug_str {\n$name:\n.b8 102, 0\n}\n"
      assert.same({ "2 2     out[2] = 0", "3 100     out[100] = 0" }, places(text))
    end
  end)

  it("is kept apart from another of its kind when only a library has lines", function()
    local text = with_files(".loc 2 80 1", "ld.global.u32 %r1, [%rd1+12];", "")
    local findings = findings_of(gpu.module(text).k({ 1, 1, check = "full" }), gpu.zeros(1, "i32"))
    assert.same({ "read", "write" }, { findings[1].action, findings[2].action })
    assert.is_nil(findings[1].line)
  end)

  it("is not moved by the lines that LLVM counts inside inline assembly", function()
    local start = "// begin inline asm\n.loc 1 2 4\nmov.u32 %r1, 0;\n.loc 1 3 4"
    assert.same({ "2 2     out[2] = 0" }, places(with_files(start, "// end inline asm", "")))
  end)

  it("names local and shared arrays as the PTX does", function()
    local k = kernel_of(".param .u32 i", [[
      // A .shared array and a .local one.
      .local .align 4 .b32 mine[4];
      .shared .align 4 .b32 ours[2];
      ld.param.u32 %r1, [i]; mul.wide.u32 %rd1, %r1, 4;
      mov.u64 %rd2, mine; add.s64 %rd2, %rd2, %rd1; st.local.u32 [%rd2], 1;
      mov.u64 %rd3, ours; add.s64 %rd3, %rd3, %rd1; st.shared.u32 [%rd3], 1;]])
    for _, check in ipairs({ "guard", "full" }) do
      assert.equal("mine", findings_of(k({ 1, 1, check = check }), 4)[1].buffer)
      assert.equal("ours", findings_of(k({ 1, 1, check = check }), 2)[1].buffer)
    end
  end)

  it("holds dynamic shared memory to the launch's size", function()
    local k = gpu.module(HEAD .. ".extern .shared .align 4 .b8 pool[];\n.entry k() { st.shared.u32 [pool+8], 1; }").k
    k({ 1, 1, shared = 12 })()
    assert.matches("the launch gives 8 bytes", findings_of(k({ 1, 1, shared = 8 }))[1].message)
  end)
end)

describe("malformed PTX", function()
  for body, cause in pairs({
    ["add.s32 %r1, %r9, 1;"] = "'%r9' is no declared register",
    ["mov.u32 %r1, %tix.x;"] = "'%tix.x' is no declared register",
    ["@%p9 ret;"] = "'%p9' is no declared predicate",
    ["bra DONE;"] = "'DONE' is no label",
    ["L: L: ret;"] = "'L' is defined twice",
    ["add.s32 %r1, %r2;"] = "add.s32 takes 3 operands; got 2",
    ["neg.s32 %r1, %r2, %r3;"] = "neg.s32 takes 2 operands; got 3",
    ["shfl.sync.up.b32 %r1, %r2;"] = "takes 5 operands; got 2",
    ["ld.global.u32 %r1, %rd1;"] = "an operand of the wrong kind",
    ["add %r1, %r1, 1;"] = "add lacks a type",
    ["frob.s32 %r1, %r2;"] = "'frob' is no instruction of PTX",
    ["add.s32 %r1, %r1, 1"] = "expected ';' at the end of the instruction",
    ["ld.global.u32 %r1, [%rd1;"] = "expected ']', found ';'",
    [".reg .b33 %x;"] = "'.b33' is no type",
    [".rge .b32 %x;"] = "'.rge' is no directive",
    ["\1"] = "found the byte 0x01",
  }) do
    it("is refused with its line: " .. cause, function()
      local text = module_text("", body)
      raises(function() gpu.module(text) end, "module: invalid PTX: line 7: ", cause)
      assert.not_matches("inline assembly", select(2, pcall(gpu.module, text)))
    end)
  end

  it("is refused if its head is wrong", function()
    raises(function() gpu.module(".target sm_80\n") end, "line 1: expected the .version")
    raises(function() gpu.module(".version 8.0\n.entry k() {}") end, "line 2: expected a .target")
    raises(function() gpu.module((HEAD:gsub("64", "32"))) end, "line 3: expected an .address_size of 64")
    raises(function() gpu.module(HEAD .. ".global .u64 p = q;") end, "line 4: q is not defined")
  end)

  it("is refused wherever a kernel is cut short", function()
    for last = SCALE:find(".visible", 1, true), #SCALE - 2 do
      local text = SCALE:sub(1, last)
      raises(function() gpu.module(text) end, "invalid PTX: line ")
    end
  end)

  it("is refused in a file that is empty, or is not text", function()
    local box = process.sandbox()
    finally(function() box:remove() end)
    local causes = { [""] = "line 1: expected the .version", ["\n\127ELF\2\1\1\0"] = "line 2: it holds a zero" }
    for bytes, cause in pairs(causes) do
      box:write("x.ptx", bytes)
      raises(function() gpu.import(box:path("x.ptx")) end, "import: invalid PTX: " .. box:path("x.ptx"), cause)
    end
  end)

  it("is not what only the simulator lacks, which is refused at a launch", function()
    for _, body in ipairs({
      "sust.p.1d.b32.trap [%rd1, {%r1}], {%r1};", "mov.u32 %r1, %cluster_ctarank;",
      "redux.sync.max.f32 %f1, %f1, 1;", "wgmma.fence.sync.aligned;",
    }) do
      local k = kernel_of("", body)
      if gpu.device().kind == "sim" then
        local refusal = select(2, pcall(function() k({ 1, 32 })() end))
        assert.matches(body:find("^sust") and "line 7: the simulator does not support" or "line 7: no GPU would",
          refusal)
      end
    end
  end)
end)
