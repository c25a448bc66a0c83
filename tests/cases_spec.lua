-- tests/cases/ holds wrong kernels with their repairs, and correct ones with what an H100 gave.
local gpu = require("cush")
local lfs = require("lfs")
local process = require("tests.process")

local function each_case(f)
  for _, folder in ipairs({ "tests/cases/conformance", "tests/cases/mistakes" }) do
    for name in lfs.dir(folder) do
      if name:find("%.lua$") then f(folder .. "/" .. name) end
    end
  end
end

local function run_cases(options)
  local command = "%s --device %s tests/cases/run.lua %s tests/cases/*/*.lua 2>&1"
  local pipe <close> = assert(io.popen(command:format(process.quote(process.CUSH), gpu.device().kind, options)))
  local count = 0
  each_case(function() count = count + 1 end)
  assert.equal(count .. " passed, 0 failed\n", pipe:read("a"))
end

describe("the recorded cases", function()
  it("give an H100's values, and each mistake draws its finding", function() run_cases("") end)

  it("do so under the guard too, which keeps the buffers around them", function() run_cases("--guard") end)

  it("are guarded by PTX that the assembler accepts", function()
    local ptxas = assert(require("cush.core").toolkit().ptxas, "the toolkit has no ptxas")
    local path = os.tmpname()
    finally(function() os.remove(path) end)
    each_case(function(case_path)
      local case = dofile(case_path)
      for _, source in ipairs({ case.right, case.wrong }) do
        local ptx = gpu.kernel(source):ptx({ guarded = true })
        assert(io.open(path, "w")):write(ptx):close()
        local command = ("'%s' -O0 -arch=%s %s -o /dev/null"):format(ptxas, ptx:match("%.target (%w+_%w+)"), path)
        assert(os.execute(command), case_path)
      end
    end)
  end)
end)
