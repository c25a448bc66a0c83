-- Elements that nothing has written, when the host takes them for values.
local gpu = require("cush")
local helpers = require("tests.helpers")
require("cush.busted")

local FILL = "__global__ void k(float *y) { y[threadIdx.x] = 0; }"
local simulated = gpu.device().kind == "sim" and it or pending

describe("a comparison", function()
  it("fails on a buffer that nothing wrote, and says so", function()
    assert.error_matches(function() assert.allclose(gpu.empty(4), { 0, 0, 0, 0 }) end, "was ever written")
    assert.is_false(gpu.allclose({ 0, 0 }, gpu.empty(2)))
    assert.allclose(gpu.empty(4):fill(0), { 0, 0, 0, 0 })
  end)

  simulated("names the elements that a kernel left out", function()
    local y = gpu.empty(8)
    gpu.kernel(FILL)({ 1, 5 })(y)
    assert.error_matches(function() assert.allclose(y, gpu.zeros(8)) end, "3 of its 8 elements were never written")
    assert.matches("from element 5 on", tostring(gpu.diff(y, gpu.zeros(8))), 1, true)
    assert.allclose(y:slice(0, 5), gpu.zeros(5))
  end)
end)

describe("the prompt", function()
  local function said(code)
    local typed <close> = helpers.file(code .. "\n")
    local process = require("tests.process")
    local command = ("%s --device %s -i <%s 2>&1"):format(process.quote(process.CUSH), gpu.device().kind, typed.path)
    local pipe <close> = assert(io.popen(command))
    return pipe:read("a")
  end

  it("warns of reading and of reducing them", function()
    assert.matches("element 2 of that buffer was never written", said("x = gpu.empty(4)[2]"), 1, true)
    assert.matches("sum read a buffer, but none of its elements", said("x = gpu.empty(4):sum()"), 1, true)
    assert.not_matches("written", said("x = gpu.zeros(4); y = x:sum() + x[2]"))
  end)

  simulated("warns of a plain launch that leaves a fresh output partly unwritten", function()
    assert.matches("wrote 5 of 8 elements", said(("gpu.kernel(%q){1, 5}(gpu.empty(8))"):format(FILL)), 1, true)
    assert.not_matches("written", said(("gpu.kernel(%q){1, 8}(gpu.empty(8))"):format(FILL)))
  end)

  it("is alone in that: a script is not warned", function()
    assert.equal("", (helpers.cush("-e", "x = gpu.empty(4)[2]")))
  end)
end)
