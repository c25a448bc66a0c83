-- Local arrays get their names from the compiler's debug information.
local gpu = require("cush")

local FILL = "#define FILL(a, n) for (int j = 0; j < n; j++) a[j] = o[j] + n\n"
local GET = "__device__ __noinline__ int get(const int *p, int i) { return p[i]; }\n"

local function kernel_of(body, before)
  return gpu.kernel(FILL .. (before or "") .. "__global__ void k(int *o, int i) {\n" .. body .. "\n}")
end

-- The first finding of a launch, or with no level, of :check.
local function first_finding(k, i, check)
  local launch, o = k({ 1, 1, check = check }), gpu.zeros(64, "i32")
  if not check then return launch:check(o, i).findings[1], launch:check(o, i) end
  return select(2, pcall(launch, o, i)).findings[1]
end

describe("a local array", function()
  for _, case in ipairs({
    { "that is reached through a pointer, beside another", "a", 5,
      "int a[4], b[64]; FILL(a, 4); FILL(b, 64);\nint *p = a;\no[0] = p[i] + b[o[1]];" },
    { "that has the size of another on another line", "b", 4,
      "int a[4], b[4]; FILL(a, 4); FILL(b, 4);\no[0] = a[o[0]];\no[1] = b[i];" },
    { "of an inlined function", "t", 8, "int a[8]; FILL(a, 8);\no[0] = a[o[0]] + pick(o, i);",
      "__device__ __forceinline__ int pick(int *o, int i) { int t[8]; FILL(t, 8);\nreturn t[i] + o[9]; }\n" },
    { "that a macro indexes", "a", 4, "int a[4]; FILL(a, 4);\no[0] = AT(a);", "#define AT(x) x[i]\n" },
    { "that was passed to a function", "b", 16,
      "int a[4], b[16]; FILL(a, 4); FILL(b, 16);\no[0] = get(a, 0) + get(b, i);", GET },
  }) do
    it("is named by every check, if it is one " .. case[1], function()
      local k = kernel_of(case[4], case[5])
      for _, check in ipairs({ "guard", "full", false }) do
        local finding = first_finding(k, case[3], check or nil)
        assert.same({ case[2], case[3] }, { finding.buffer, finding.index }, check)
      end
    end)
  end

  it("is named only by :check when its line has another of its size", function()
    local k = kernel_of("int a[4], b[4]; FILL(a, 4); FILL(b, 4);\no[0] = a[o[0]] + b[i];")
    assert.is_nil(first_finding(k, 4, "full").buffer)
    assert.is_nil(first_finding(k, 4, "guard").buffer)
    local finding, report = first_finding(k, 4)
    assert.same({ "b", 1 }, { finding.buffer, #report.findings })
  end)

  it("is not taken for a larger one that may share its slot", function()
    local k = kernel_of("{ int a[4]; FILL(a, o[9] + 4); o[0] = a[i]; }"
      .. "{ int b[40]; FILL(b, o[9] + 4); o[1] = b[o[2]]; }")
    assert.not_equal("b", first_finding(k, 50, "guard").buffer)
    assert.equal("a", first_finding(k, 50).buffer)
  end)

  it("has its own length, without the padding after it", function()
    local k = kernel_of("char c[5]; double d[9]; FILL(c, 5); FILL(d, 9);\no[0] = d[o[0]];\no[1] = c[i];")
    assert.matches("but c holds 5 bytes", first_finding(k, 40, "full").message)
  end)

  it("is named where it was never written, also by a constant index", function()
    for _, index in ipairs({ "i", "2" }) do
      local k = kernel_of(("int a[8], b[4]; FILL(a, 8); b[0] = 1;\no[0] = a[i];\no[1] = b[%s];"):format(index))
      local finding = first_finding(k, 2)
      assert.same({ "uninitialized", "b", 2 }, { finding.kind, finding.buffer, finding.index })
    end
  end)

  it("is named in PTX that has debug information, and not in other PTX", function()
    local source = FILL .. "__global__ void k(int *o, int i) { int a[4], b[4]; FILL(a, 4); FILL(b, 4);"
      .. "o[0] = a[o[0]] + b[i]; }"
    assert.equal("b", first_finding(gpu.kernel(gpu.kernel(source, { flags = "-G" }):ptx()), 4, "guard").buffer)
    assert.is_nil(first_finding(gpu.kernel(gpu.kernel(source):ptx()), 4, "full").buffer)
  end)
end)
