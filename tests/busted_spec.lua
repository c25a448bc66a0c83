local gpu = require("cush")
local json = require("cush.base.json")
local helpers = require("tests.helpers")
local process = require("tests.process")
require("cush.busted")
local raises = helpers.raises

local FILL = [=[
__global__ void fill(int *x, int step) {
  x[step * threadIdx.x] = 100 % 7;
}]=]
local fill = gpu.kernel(FILL)
local good = fill({ 1, 4 }):check(gpu.empty(4, "i32"), 1)
local bad = fill({ 1, 6 }):check(gpu.empty(4, "i32"), 1)
local warned = fill({ 1, 3 }):check(gpu.empty(4, "i32"), 1)

describe("cush.busted", function()
  it("has assert.clean, which allows warnings and prints the report", function()
    assert.clean(good)
    assert.clean(warned)
    assert.is_not.clean(bad)
    raises(function() assert.clean(bad) end, "Expected no error", tostring(bad))
    raises(function() assert.clean(bad, "my words") end, "my words", tostring(bad))
    raises(function() assert.not_clean(good) end, "Expected an error", "no findings")
  end)

  it("has assert.finds", function()
    assert.finds("out-of-bounds", bad)
    assert.finds("unwritten", warned)
    assert.not_finds("race", bad)
    raises(function() assert.finds("race", bad) end, "a finding of kind race", tostring(bad))
    raises(function() assert.not_finds("out-of-bounds", bad) end, "no finding of kind out-of-bounds", tostring(bad))
  end)

  it("has assert.allclose, which prints the reason", function()
    local a, b = gpu.array({ 1.0, 2.0 }), gpu.array({ 1.0, 2.5 })
    assert.allclose(a, { 1, 2 })
    assert.allclose(a, b, { atol = 0.6 })
    assert.not_allclose(a, b)
    raises(function() assert.allclose(a, b) end, (select(2, gpu.allclose(a, b))))
    raises(function() assert.not_allclose(a, a) end, "all are close")
  end)

  it("refuses wrong arguments, also in a negation", function()
    raises(function() assert.not_clean(nil) end, "assert.clean(report)", "got nil")
    raises(function() assert.not_finds(bad, "race") end, "assert.finds(kind, report)")
    raises(function() assert.not_finds("races", bad) end, "did you mean 'race'")
    raises(function() assert.not_allclose({ 1 }, { 1 }, { atoll = 1 }) end, "did you mean 'atol'")
  end)
end)

describe("a report for tools", function()
  it("has a line for each finding", function()
    assert.equal("tests/busted_spec.lua:10: error: out-of-bounds write in fill: thread 4 of block 0 wrote x[4], "
      .. "but x holds 4 i32 (0 to 3); 2 threads did so, at x[4] to x[5]", bad.findings[1]:oneline())
    assert.matches("^tests/busted_spec.lua:%d+: warning: unwritten elements in fill: [^\n]*$", warned:oneline())
    assert.equal("", good:oneline())
  end)

  it("converts to JSON", function()
    assert.equal('{"findings":[],"ok":true}', good:json())
    assert.equal(('{"findings":[%s],"ok":false}'):format(bad.findings[1]:json()), bad:json())
    for _, field in ipairs({ '"kind":"out-of-bounds"', '"line":10', '"thread":{"x":4,"y":0,"z":0}', '"index":4' }) do
      assert.matches(field, bad:json(), 1, true)
    end
  end)

  it("is valid JSON for any bytes and numbers", function()
    assert.equal([["\"\\\u0000\t\n\u00e9é\u00ed\u00a0\u0080"]], json.encode('"\\\0\t\n\xE9é\xED\xA0\x80'))
    assert.equal("[null,null,9223372036854775807,0.5,1e+100]",
      json.encode({ 0 / 0, -math.huge, math.maxinteger, 0.5, 1e100 }))
  end)
end)

describe("the example project", function()
  it("passes its specs with no GPU, and fails them once its kernel is wrong", function()
    local box = process.sandbox()
    finally(function() box:remove() end)
    assert(os.execute("cp -r scripts/examples/project/. " .. process.quote(box.folder)))
    local command = 'CUSH_DEVICE=sim busted --lua="$CUSH" 2>&1'
    local output, status = box:shell(command)
    assert.equal(0, status, output)
    assert.matches("6 successes / 0 failures / 0 errors", output)
    box:write("smooth.cu", (box:read("smooth.cu"):gsub("i >= n", "i > n")))
    output, status = box:shell(command)
    assert.equal(1, status)
    assert.matches("out-of-bounds write in smooth, smooth.cu line 8", output, 1, true)
  end)
end)
