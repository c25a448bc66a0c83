-- Small kernels, and what :check says of them.
local assert = require("luassert")
local gpu = require("cush")

local verdicts = {}

local SOURCE = "%s\n__global__ void k(%s) {\n  const int t = blockIdx.x * blockDim.x + threadIdx.x;\n%s\n}"

-- By default, one block of 64 threads runs `body` with `int *y` and `int *x`; `head` comes before the kernel.
function verdicts.launch(case)
  local options = {}
  for key, value in pairs(case.launch or { 1, 64 }) do options[key] = value end
  options.strict = case.strict
  return gpu.kernel(SOURCE:format(case.head or "", case.params or "int *y, int *x", case.body), case.options)(options)
end

-- y is zeroed, and x counts up from 0.
function verdicts.report(case)
  local values = case.args and case.args() or { gpu.zeros(case.size or 64, "i32"), gpu.arange(case.size or 64) }
  return verdicts.launch(case):check(table.unpack(values))
end

-- Asserts that the first finding is such as "error race" or "warning nan", and on a line marked HERE; or that
-- there is "nothing". Returns the finding.
function verdicts.is(expected, case)
  local report = verdicts.report(case)
  local finding = report.findings[1]
  assert.equal(expected, finding and finding.severity .. " " .. finding.kind or "nothing", tostring(report))
  if finding and ((case.head or "") .. case.body):find("HERE") then
    assert.matches("HERE", finding.source, 1, true, tostring(report))
  end
  return finding
end

return verdicts
