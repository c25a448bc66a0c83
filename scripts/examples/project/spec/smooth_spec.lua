local gpu = require("cush")
require("cush.busted")

describe("smooth", function()
  local smooth = gpu.import("smooth.cu").smooth

  it("averages each sample with its neighbours", function()
    local out = gpu.empty(4)
    smooth({ threads = 4 })(out, { 0, 3, 6, 0 }, 4)
    assert.allclose(out, { 1, 3, 3, 2 })
  end)

  for _, n in ipairs({ 1, 255, 256, 257 }) do
    it("makes no mistake on " .. n .. " samples", function()
      local launch, signal, out = smooth({ threads = n }), gpu.arange(n, "f32"), gpu.empty(n)
      local report = launch:check(out, signal, n)
      assert.clean(report)
      assert.not_finds("unwritten", report)
      launch(out, signal, n)
      assert.allclose(out, signal:stencil({ radius = 1, op = "mean", edge = "clamp" }))
    end)
  end

  it("is caught when it is told too great a length", function()
    assert.finds("out-of-bounds", smooth({ threads = 5 }):check(gpu.empty(4), gpu.zeros(4), 5))
  end)
end)
