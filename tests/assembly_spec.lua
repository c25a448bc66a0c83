-- The compiler passes inline assembly on unread, so the simulator and the guard get what the user typed.
local helpers = require("tests.helpers")

local function kernel_with(assembly)
  return gpu.kernel(([[
extern "C" __global__ void k(char c, long long *p) {
  asm volatile("%s" : "+l"(p[0]) : "l"(p) : "memory");
}]]):format(assembly))
end

describe("inline assembly", function()
  it("runs when it is well formed", function()
    local p = gpu.array({ 5 }, "i64")
    kernel_with("add.s64 %0, %0, 2;")({ 1, 1 })(0, p)
    assert.equal(7, p[0])
  end)

  it("is guarded at an offset that wraps around", function()
    local k = kernel_with("ld.global.u64 %0, [%1]; st.global.u64 [%1+9223372036854775800], %0;")
    local _, report = pcall(k({ 1, 1, check = "guard" }), 0, gpu.array({ 5 }, "i64"))
    local finding = report.findings[1]
    assert.same({ "out-of-bounds", (1 << 60) - 1, "guard" }, { finding.kind, finding.index, finding.found_by })
  end)

  it("is blamed when the PTX cannot be read", function()
    helpers.raises(function() kernel_with("/* never closed") end, "inline assembly", "found its end")
  end)

  for _, assembly in ipairs({
    "add.s64 %0, %0;", "mov.b64 [%1], %0;", "and %0, %1, 8;", "ld.param.u64 %0, [k_param_0];", "ld.u64 [%1], %0;",
    "call (%0), %1, (%0);", "cvt.sat.b128.s64 %0, %1;", "add.b128 %0, %0, %1;",
    "wmma.store.d.sync.aligned.row.m8n8k4.b128 [%1], {%0, %0};",
  }) do
    it("is refused, and not guessed at, in " .. assembly, function()
      local k, p = kernel_with(assembly), gpu.array({ 5 }, "i64")
      local is_simulated = gpu.device().kind == "sim"
      local _, refusal = pcall(function() k({ 1, 1, check = "full" })(0, p) end)
      local by_assembler = refusal:match("the assembler failed") or refusal:match("no GPU would run this")
      assert.matches(by_assembler or "does not support", refusal)
      if is_simulated then
        assert.matches(assembly:match("^[%w.]+"), k:ptx({ guarded = true }):match("%$g0.*"), 1, true)
      end
      assert.equal(5, p[0])
    end)
  end
end)
