-- Thousands of forms of instructions, on awkward operands, against the answers that an H100 gave.
local gpu = require("cush")
local helpers = require("tests.helpers")
local process = require("tests.process")

-- The forms that the simulator gets wrong, as patterns. One that no longer applies fails the spec.
local KNOWN_DIFFERENCES = {
  "^lop3%.and", "^lop3%.or",
  "^vote%.sync%.%a+%.pred .*%-1;",
  "^mul[.rnp]*%.ftz", "^fma%.r[np]%.ftz", "^mad%.r[np]%.ftz",
  "^rcp%.r.%.ftz%.f64",
  "^rcp%.approx%.ftz%.f64", "^rsqrt%.approx%.ftz%.f64",
  "^cvt%.f32%.f32", "^cvt%.r[zmp]i%.f64%.f64", "^cvt%.ftz%.f64%.f32", "^cvt[.rnzmp]*%.f64%.b?f16", "^cvt%.rna",
  "^cvt%.r[mp]%.ftz[.sat]*%.f16%.f32",
  "^atom[.global]*%.add%.f64 f64 .*global", "^red[.global]*%.add%.f64 f64 .*global",
  "^isspacep%.%a+ to_const",
}

local function assert_agrees(environment, device, check, known)
  local command = process.join({ process.CUSH, "--device", device, "tests/forms/check.lua", check })
  local lines = helpers.lines(process.shell(environment .. " " .. command .. " 2>&1"))
  local last, problems, is_seen = table.remove(lines), {}, {}
  for _, line in ipairs(lines) do
    local is_known = false
    for _, pattern in ipairs(known) do
      if line:find(pattern) then is_known, is_seen[pattern] = true, true end
    end
    if not is_known then problems[#problems + 1] = line end
  end
  for _, pattern in ipairs(known) do
    if not is_seen[pattern] then problems[#problems + 1] = "no longer differs: " .. pattern end
  end
  assert(#problems == 0, table.concat(problems, "\n"))
  assert.matches("^[1-9]%d* forms compared$", last)
end

describe("the simulator", function()
  it("gives an H100's answers", function() assert_agrees("", "sim", "full", KNOWN_DIFFERENCES) end)

  it("does so with the checks off", function() assert_agrees("", "sim", "off", KNOWN_DIFFERENCES) end)

  it("does so without vector instructions", function()
    assert_agrees("CUSH_SCALAR=1", "sim", "off", KNOWN_DIFFERENCES)
  end)
end)

describe("a GPU #gpu", function()
  it("gives the recorded answers, guarded or not", function()
    if gpu.device().arch ~= 90 then return pending("the answers are those of compute capability 9.0") end
    assert_agrees("", "cuda", "off", {})
    assert_agrees("", "cuda", "guard", {})
  end)
end)
