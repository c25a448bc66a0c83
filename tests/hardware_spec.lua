-- Whole programs that use clusters, tensor maps, textures and child grids.
local gpu = require("cush")
local helpers = require("tests.helpers")
local hopper = require("tests.hopper")

local FLAGS = "-arch=sm_90a -std=c++17 -lcuda"

describe("a kernel that launches a kernel", function()
  if gpu.device().kind ~= "sim" then return pending("a GPU would need it linked") end
  local source = [[
    __global__ void child(int *y) { y[threadIdx.x] += threadIdx.x; }
    __global__ void parent(int *y, int n) { child<<<1, n>>>(y); }]]

  it("runs from Lua, with -rdc", function()
    helpers.raises(function() gpu.module(source) end, "-rdc=true")
    local parent = gpu.module(source, { flags = "-rdc=true" }).parent
    for _, check in ipairs({ "full", "guard" }) do
      local y = gpu.ones(3, "i32")
      hopper.quietly(parent, { 1, 1, check = check })(y, 3)
      helpers.holds({ 1, 2, 3 }, y, check)
    end
    local finding = parent({ 1, 1 }):check(gpu.ones(3, "i32"), 4).findings[1]
    assert.same({ "out-of-bounds", "child", { 4, 1, 1 } }, { finding.kind, finding.child.name, finding.child.block })
  end)
end)

describe("a program #unsanitized", function()
  for _, name in ipairs({ "children", "clusters", "tensors", "textures" }) do
    it("prints what an H100 does of " .. name .. ", and draws nothing", function()
      local path = "tests/programs/hardware/" .. name
      local flags = FLAGS .. (name == "children" and " -rdc=true" or "")
      for _, check in ipairs({ "full", gpu.device().arch == 90 and gpu.device().kind == "cuda" and "guard" or nil }) do
        local run = gpu.run(path .. ".cu", { flags = flags, check = check })
        local recorded <close> = assert(io.open(path .. ".txt"))
        assert.same(helpers.lines(recorded:read("a")), helpers.lines(run.stdout), tostring(run))
        assert(#run.findings == 0, tostring(run))
      end
    end)
  end

  for name, case in pairs({
    beyond = { "out-of-bounds", "thread 64 of block 0 of the add launched on line 10", "1\n" },
    early = { "race", "let the block pass a __syncthreads() before one thread launches.", "2\n" },
    siblings = { "race", "launch the later into cudaStreamTailLaunch", "2\n" },
    shared = { "invalid", "a pointer to shared memory as argument 2", "1\n" },
    unchecked = { "invalid", "1024", "1\n" },
  }) do
    it("is told of a child's mistake: " .. name, function()
      local function run(...)
        return gpu.run("tests/programs/child_mistakes.cu",
          { flags = "-arch=sm_90 -rdc=true", args = { name, ... }, check = "full" })
      end
      local wrong, right = run(), run("mended")
      local finding = wrong.findings[1]
      assert.equal(case[1], finding and finding.kind, tostring(wrong))
      assert.matches(name, finding.source, 1, true)
      assert.matches(case[2], finding.message, 1, true)
      assert.same({ {}, case[3] }, { right.findings, right.stdout })
    end)
  end
end)
