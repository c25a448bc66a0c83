-- One test covers a stretch of straight code. When it fails, each access must still be judged by itself.
local gpu = require("cush")

local SIZE, MARGIN = 200, 64
local OFFSETS = { 5, 0, 33, -7, 2, 60, 1, 18, -30, 9, 41, 3, 27, -1, 12, 50 }

local ARRAYS = {
  parameter = { "int *a = x;" },
  ["choice of parameters"] = { "int *a = at == 12345 ? other : x;" },
  ["shared variable"] = {
    ("__shared__ int a[%d]; for (int i = 0; i < %d; i++) a[i] = x[i]; __syncthreads();"):format(SIZE, SIZE),
    ("__syncthreads(); for (int i = 0; i < %d; i++) x[i] = a[i];"):format(SIZE),
  },
}

local function kernel(array, count, index)
  local lines = { "__global__ void k(int *x, int *other, long at) { " .. array[1] }
  for i = 1, count do lines[i + 1] = ("%s += %d;"):format(index:format(OFFSETS[i]), i) end
  return gpu.kernel(table.concat(lines, "\n") .. "\n" .. (array[2] or "") .. "}")
end

describe("straight code under the guard", function()
  for name, array in pairs(ARRAYS) do
    for _, count in ipairs({ 4, #OFFSETS }) do
      it(("does what is in bounds, and names the first access that is not: %d of a %s"):format(count, name), function()
        local k, seen = kernel(array, count, "((volatile int *)a)[at + %d]"), {}
        assert.matches("%%g_offset0", k:ptx({ guarded = true }))
        for at = -62, SIZE + 32, 3 do
          local expected, stray = gpu.zeros(SIZE + 2 * MARGIN, "i32"):totable(), nil
          for i = 1, count do
            local index = at + OFFSETS[i]
            local is_inside = index >= 0 and index < SIZE
            if is_inside then expected[MARGIN + index + 1] = i end
            stray = stray or not is_inside and { index, i + 1 } or nil
          end
          local all = gpu.zeros(SIZE + 2 * MARGIN, "i32")
          local ok, report = pcall(k({ 1, 1, check = "guard" }), all:slice(MARGIN, MARGIN + SIZE), all, at)
          assert.same(stray, not ok and { report.findings[1].index, report.findings[1].line } or nil)
          assert.same(expected, all:totable())
          seen[ok] = true
        end
        assert.same({ [true] = true, [false] = true }, seen)
      end)
    end
  end

  it("refuses all of a misaligned group, as misaligned", function()
    local k, x = kernel(ARRAYS.parameter, #OFFSETS, "((volatile int *)((char *)a + at))[%d]"), gpu.zeros(SIZE, "i32")
    local _, report = pcall(k({ 1, 1, check = "guard" }), x, x, 202)
    assert.same({ "misaligned", 2, 0 }, { report.findings[1].kind, report.findings[1].line, x:sum() })
    k({ 1, 1, check = "guard" })(x, x, 200)
    assert.equal(#OFFSETS * (#OFFSETS + 1) // 2, x:sum())
  end)
end)
