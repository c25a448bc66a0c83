-- The guard tests a loop's range once, before it. That must let through no access that it would else refuse.
local gpu = require("cush")

local SIZE, MARGIN = 600, 64

-- Each visits the indices that its Lua twin lists, and reads and writes there.
local LOOPS = {
  { "for (int i = from; i < to; i += step) VISIT(i * scale);" },
  { "for (int i = from; i <= to; i += 3) VISIT(i + scale);", step = 3, is_closed = true, is_offset = true },
  { "for (int i = to; i > from; i -= step) VISIT(i * scale);", is_backward = true },
  { "for (long long i = from; i < to; i += step) VISIT(i * scale);" },
  { "int *p = x + from; for (int i = from; i < to; i++, p += scale) VISIT(p - x);", step = 1, is_pointer = true },
  { "for (int i = from; i < to; i++) if (i != to - 1) VISIT(i * scale);", step = 1, skips_last = true },
}

local function indices_of(loop, from, to, step, scale)
  local indices, stride = {}, loop.step or step
  local first, last = from, (loop.is_closed and to or to - 1) - (loop.skips_last and 1 or 0)
  if loop.is_backward then first, last, stride = to, from + 1, -stride end
  for i = first, last, stride do
    indices[#indices + 1] = loop.is_offset and i + scale or loop.is_pointer and from + (i - from) * scale or i * scale
  end
  return indices
end

describe("a loop under the guard", function()
  for _, loop in ipairs(LOOPS) do
    it("does all that is in bounds, and reports the first that is not: " .. loop[1], function()
      local k = gpu.kernel(("#define VISIT(at) x[at] += 1\n"
        .. "__global__ void k(int *x, int from, int to, int step, int scale) { %s }"):format(loop[1]))
      assert.matches("%%g_turn", k:ptx({ guarded = true }))
      math.randomseed(7)
      local seen = {}
      for _ = 1, 150 do
        local step, scale = math.random(1, 4), math.random(-1, 3)
        local from = math.random(-2, 6)
        local to = math.random(2) == 1 and math.random(0, 40) or SIZE // math.max(scale, 1) + math.random(-6, 6)
        local expected, stray = gpu.zeros(SIZE + 2 * MARGIN, "i32"):totable(), nil
        for _, index in ipairs(indices_of(loop, from, to, step, scale)) do
          local is_inside = index >= 0 and index < SIZE
          if is_inside then expected[MARGIN + index + 1] = expected[MARGIN + index + 1] + 1 end
          stray = stray or not is_inside and index or nil
        end
        local all = gpu.zeros(SIZE + 2 * MARGIN, "i32")
        local ok, report = pcall(k({ 1, 1, check = "guard" }), all:slice(MARGIN, -MARGIN), from, to, step, scale)
        local case = table.concat({ from, to, step, scale }, " ")
        assert.equal(stray, not ok and report.findings[1].index or nil, case)
        assert.same(expected, all:totable(), case)
        seen[ok] = true
      end
      assert.same({ [true] = true, [false] = true }, seen)
    end)
  end

  it("is not deceived by an index that wraps round to where it began", function()
    local k = gpu.kernel([[__global__ void k(char *x, unsigned step, int turns) {
      unsigned at = 0;
      for (int i = 0; i < turns; i++, at += step) x[at] = 1; }]])
    local _, report = pcall(k({ 1, 1, check = "guard" }), gpu.zeros(8, "char"), 1 << 28, 68)
    assert.same({ 1 << 28, "guard" }, { report.findings[1].index, report.findings[1].found_by })
  end)

  it("finds an address that is aligned only at both ends", function()
    local k = gpu.kernel([[__global__ void k(char *x, int step, int turns) {
      for (int i = 0; i < turns; i++) *(int *)(x + i * step) = 1; }]])
    local _, report = pcall(k({ 1, 1, check = "guard" }), gpu.zeros(4096, "char"), 5, 68)
    assert.same({ "misaligned", "guard" }, { report.findings[1].kind, report.findings[1].found_by })
  end)

  it("is stopped at its timeout, when it counts to a vast number or misses its end", function()
    local k = gpu.kernel([[__global__ void k(volatile float *x, size_t end) {
      for (size_t i = 0; i != end; i += 2) *x = i; }]])
    for _, last in ipairs({ 1 << 50, 101 }) do
      local _, report = pcall(k({ 1, 1, check = "guard", timeout = 0.1 }), gpu.zeros(1), last)
      assert.equal("timeout", report.findings[1].kind)
    end
  end)
end)
