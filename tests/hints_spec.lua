-- Doing what a hint says must give the right values, with no finding.
local CASES = require("tests.hints")
local gpu = require("cush")
local helpers = require("tests.helpers")
local verdicts = require("tests.verdicts")

local function prepare(case, is_mended)
  local function chosen(text) return text and (text:gsub("«(.-)¦(.-)»", is_mended and "%2" or "%1")) end
  local x = gpu.arange(case.size or 64)
  local y = case.is_in_place and x or case.y and case.y(is_mended) or gpu.zeros(#x, "i32")
  return verdicts.launch({
    head = chosen(case.head), params = chosen(case.params), body = chosen(case.body),
    launch = is_mended and case.mended or case.launch,
  }), y, x
end

describe("a hint", function()
  local given = {}

  for _, case in ipairs(CASES) do
    local needs_other_gpu = case.arch and gpu.device().kind == "cuda" and gpu.device().arch < case.arch
    local test = needs_other_gpu and pending or it
    test("mends the kernel: " .. case.hint, function()
      local launch, y, x = prepare(case, false)
      local report = launch:check(y, x)
      local hint = tostring(report):match("\n  hint: ([^\n]*)")
      assert(hint and hint:find(case.hint, 1, true), tostring(report))
      given[#given + 1] = hint

      launch, y, x = prepare(case, true)
      assert.equal("no findings", tostring(launch:check(y, x)))
      launch(y, x)
      helpers.holds(helpers.list(#y, case.want), y)
    end)
  end

  it("has a case, if kernels can draw it", function()
    -- Those of whole programs are in tests/program_spec.lua.
    local all = table.concat(given, "\n") .. "\nfree each block after its last use, or raise\nCUDA does not clear"
    for _, name in ipairs({ "explain", "numbers" }) do
      for line in io.lines("lua/cush/cuda/" .. name .. ".lua") do
        for start in line:gmatch('"hint: ([%a_ ]+)') do assert.matches(start:sub(1, 18), all, 1, true) end
      end
    end
  end)
end)
