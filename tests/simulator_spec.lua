-- Thousands of forms of instructions, on awkward operands, against the answers that an H100 gave.
local gpu = require("cush")
local process = require("tests.process")

local function assert_agrees(environment, device, check)
  local command = process.join({ process.CUSH, "--device", device, "tests/forms/check.lua", check })
  local output = process.shell(environment .. " " .. command .. " 2>&1")
  assert(output:find("^[1-9]%d* forms compared\n$"), output)
end

describe("the simulator", function()
  it("gives an H100's answers", function() assert_agrees("", "sim", "full") end)

  it("does so with the checks off", function() assert_agrees("", "sim", "off") end)

  it("does so without vector instructions", function() assert_agrees("CUSH_SCALAR=1", "sim", "off") end)
end)

describe("a GPU #gpu", function()
  it("gives the recorded answers, guarded or not", function()
    if gpu.device().arch ~= 90 then return pending("the answers are those of compute capability 9.0") end
    assert_agrees("", "cuda", "off")
    assert_agrees("", "cuda", "guard")
  end)
end)
