-- Seeded kernels, each of which applies many instructions to awkward values.
local gpu = require("cush")
local process = require("tests.process")
local generate = require("tests.generate")

describe("generated kernels", function()
  it("give the same bits lane by lane as with vector instructions", function()
    local function digest(environment)
      local script = 'io.write(require("tests.generate").run(1, "full"))'
      return (process.shell(environment .. " " .. process.join({ process.CUSH, "--device=sim", "-e", script })))
    end
    local scalar = digest("CUSH_SCALAR=1")
    assert.is_true(#scalar > 0)
    assert.same({}, generate.differences(1, scalar, digest("")))
  end)

  it("give the same bits in the simulator as on a GPU, guarded or not #gpu", function()
    for seed = 1, tonumber(os.getenv("CUSH_SEEDS")) or 4 do
      local hardware = generate.run(seed, "off")
      assert.equal("cuda", gpu.device().kind)
      assert.equal("", table.concat(generate.differences(seed, hardware, generate.run(seed, "full")), "\n"))
      assert.equal("", table.concat(generate.differences(seed, hardware, generate.run(seed, "guard")), "\n"))
    end
  end)
end)
