-- gpu.texture, gpu.surface and gpu.tensor_map. tests/hardware_spec.lua compares every mode with an H100.
local gpu = require("cush")
local helpers = require("tests.helpers")
local hopper = require("tests.hopper")
local verdicts = require("tests.verdicts")

local m = gpu.module([[
#define READER(name, T, ...) \
  __global__ void name(T *out, cudaTextureObject_t t, float x, float y, float z) { *out = __VA_ARGS__; }
__global__ void line(float *out, cudaTextureObject_t t, float x, float y, float z) { *out = tex1D<float>(t, x); }
__global__ void plane(float *out, cudaTextureObject_t t, float x, float y, float z) { *out = tex2D<float>(t, x, y); }
READER(volume, int, tex3D<int>(t, x, y, z))
READER(colour, float4, tex2D<float4>(t, x, y))
READER(lines, float, tex1DLayered<float>(t, x, y))
READER(planes, int, tex2DLayered<int>(t, x, y, z))
READER(cube, int, texCubemap<int>(t, x, y, z))
__global__ void both(float *out, cudaTextureObject_t a, cudaTextureObject_t b) {
  out[threadIdx.x] = tex1Dfetch<float>(a, threadIdx.x) + 100 * tex1D<float>(b, threadIdx.x + 1.0f);
}
__global__ void flip(cudaSurfaceObject_t to, cudaSurfaceObject_t from, int scale) {
  const int x = threadIdx.x, y = threadIdx.y;
  surf2Dwrite(surf2Dread<int>(from, 4 * x, y), to, scale * y, x);
}
__global__ void clash(cudaSurfaceObject_t s) { surf1Dwrite(threadIdx.x, s, 0); }
]])

local function launch(name, block, check) return (hopper.quietly(m[name], { 1, block, check = check })) end

-- Every check must read the same.
local function read(name, texture, x, y, z)
  local seen = {}
  for i, check in ipairs({ "full", "guard", "off" }) do
    local out = gpu.zeros(name == "colour" and 4 or 1, m[name].params[1].dtype)
    launch(name, 1, check)(out, texture, x, y or 0, z or 0)
    seen[i] = out:totable()
    assert.same(seen[1], seen[i], check)
  end
  return table.unpack(seen[1])
end

describe("gpu.texture", function()
  local line, plane = gpu.array({ 10.0, 20.0, 40.0, 80.0 }), gpu.arange(6):astype("f32"):reshape({ 2, 3 })

  it("takes the last axis as x, and clamps to the nearest texel by default", function()
    assert.same({ 5, 2, 3 }, { read("plane", gpu.texture(plane), 2.9, 1), read("plane", gpu.texture(plane), 9, -9),
      read("plane", gpu.texture(plane), 0, 1) })
    assert.equal(23, read("volume", gpu.texture(gpu.arange(24):reshape({ 2, 3, 4 })), 3, 2, 1))
  end)

  it("filters with weights of 8 bits", function()
    local texture = gpu.texture(line, { filter = "linear" })
    assert.same({ 30, 10 + 10 * 26 / 256 }, { read("line", texture, 2), read("line", texture, 0.6) })
  end)

  it("has each way of addressing", function()
    for address, want in pairs({ clamp = 80, wrap = 20, mirror = 40, border = -1 }) do
      assert.equal(want, read("line", gpu.texture(line, { address = address, normalized = true, border = -1 }), 1.3))
    end
    local texture = gpu.texture(plane, { address = { "border", "clamp" }, border = 7 })
    assert.same({ 7, 3 }, { read("plane", texture, -1, 0), read("plane", texture, 0, 5) })
    assert.equal(20, read("line", gpu.texture(line, { address = "border", filter = "linear" }), 1.5))
  end)

  it("has channels, normalised reads, layers and faces", function()
    local pixels = gpu.array({ { { 0, 255, 0, 0 }, { 255, 255, 0, 255 } } }, "u8")
    assert.same({ 1, 1, 0, 1 }, { read("colour", gpu.texture(pixels, { channels = 4, read = "normalized" }), 1, 0) })
    assert.equal(4, read("lines", gpu.texture(plane, { layered = true }), 1, 1))
    local stack = gpu.arange(24):reshape({ 6, 2, 2 })
    assert.equal(22, read("planes", gpu.texture(stack, { layered = true }), 0, 1, 5))
    assert.equal(3, read("cube", gpu.texture(stack, { cubemap = true }), 0.1, -1, 0.1) // 4)
  end)

  it("serves tex1Dfetch and tex1D, with the buffer's present values", function()
    local b = gpu.array({ 1.0, 3.0 })
    local texture, out = gpu.texture(b, { filter = "linear" }), gpu.zeros(3)
    for i, check in ipairs({ "full", "guard", "off" }) do
      b[0] = i
      launch("both", 3, check)(out, texture, texture)
      helpers.holds({ i + 50 * (i + 3), 303, 300 }, out, check)
    end
  end)

  it("keeps its buffer alive, and refuses one that was freed", function()
    local texture = gpu.texture(gpu.array({ 5.0 }))
    collectgarbage()
    assert.equal(5, read("line", texture, 0))
    assert.equal("texture of f32[1]", tostring(texture))
    texture.buffer:free()
    local run = launch("line", 1)
    helpers.raises(function() run(gpu.zeros(1), texture, 0, 0, 0) end, "argument 2", "the buffer was freed")
  end)

  it("says what no GPU has", function()
    local run, out = launch("line", 1), gpu.zeros(1)
    helpers.raises(function() gpu.texture(gpu.zeros(4, "f64")) end, "no texel holds f64")
    helpers.raises(function() gpu.texture(gpu.arange(4), { filter = "linear" }) end, "integers can be filtered only")
    helpers.raises(function() gpu.texture(line, { read = "normalized" }) end, "only integers of 8 or 16 bits")
    helpers.raises(function() gpu.texture(plane, { channels = 3 }) end, "1, 2 or 4 channels")
    helpers.raises(function() gpu.texture(plane, { channels = 4 }) end, "the shape is {2, 3}")
    helpers.raises(function() gpu.texture(gpu.zeros({ 1, 1, 1, 1 })) end, "1 to 3 axes")
    helpers.raises(function() gpu.texture(gpu.zeros({ 5, 2, 2 }), { cubemap = true }) end, "6 square faces")
    helpers.raises(function() gpu.texture(line, { address = "warp" }) end, "did you mean 'wrap'")
    helpers.raises(function() run(out, line, 0, 0, 0) end, "expected what gpu.texture makes; got a buffer")
    helpers.raises(function() run(gpu.texture(line), 0, 0, 0, 0) end, "goes to a parameter of type cudaTextureObject_t")
  end)

  it("is checked, and shown by the tools", function()
    local run, out = launch("plane", 1), gpu.zeros(1)
    assert.matches("read t[4], which nothing had written",
      tostring(run:check(out, gpu.texture(gpu.empty({ 2, 3 })), 1, 1, 0)), 1, true)
    assert.matches("nothing had created one", tostring(run:check(out, 0, 1, 1, 0)))
    assert.matches("used a surface as a texture", tostring(run:check(out, gpu.surface(plane), 1, 1, 0)))
    assert.matches("integers as floats", tostring(run:check(out, gpu.texture(plane:astype("i32")), 1, 1, 0)))
    local texture = gpu.texture(plane, { filter = "linear" })
    assert.matches("read  t[4] = 4", tostring(run:trace(0, out, texture, 1, 1, 0)), 1, true)
    assert.equal(4, run:accesses(out, texture, 1, 1, 0).buffers.t.read)
  end)
end)

describe("gpu.surface", function()
  local from = gpu.surface(gpu.arange(6):reshape({ 2, 3 }))

  it("leaves what the kernel wrote in its buffer, but for a check or a timing", function()
    for _, check in ipairs({ "full", "guard", "off" }) do
      local out, flip = gpu.zeros({ 3, 2 }, "i32"), launch("flip", { 3, 2 }, check)
      assert.is_true(flip:check(gpu.surface(out), from, 4).ok)
      hopper.quietly(flip.time, flip, gpu.surface(out), from, 4)
      assert.equal(0, out:sum())
      flip(gpu.surface(out), from, 4)
      helpers.holds({ 0, 3, 1, 4, 2, 5 }, out, check)
    end
  end)

  it("has its mistakes found", function()
    local to, flip = gpu.surface(gpu.zeros({ 3, 2 }, "i32")), launch("flip", { 3, 2 })
    assert.matches("wrote a surface at x = 8, but it ends at 7", tostring(flip:check(to, from, 8)))
    assert.matches("x counts bytes, so multiply it", tostring(flip:check(to, from, 1)))
    assert.equal("race", launch("clash", 2):check(gpu.surface(gpu.zeros(1, "i32"))).findings[1].kind)
  end)
end)

describe("gpu.tensor_map", function()
  it("says what a GPU's driver would refuse", function()
    local b = gpu.zeros({ 8, 64 })
    helpers.raises(function() gpu.tensor_map(b) end, "give the shape that one copy moves")
    helpers.raises(function() gpu.tensor_map(b, { box = 8 }) end, "each of the buffer's 2 axes; got 1")
    helpers.raises(function() gpu.tensor_map(b, { box = { 8, 3 } }) end, "a multiple of 16 bytes; got 12")
    helpers.raises(function() gpu.tensor_map(b, { box = { 257, 4 } }) end, "1 to 256 elements")
    helpers.raises(function() gpu.tensor_map(b, { box = { 8, 64 }, swizzle = 128 }) end, "at most that; got 256")
    helpers.raises(function() gpu.tensor_map(b, { box = { 8, 4 }, swizzle = 16 }) end, "0, 32, 64 or 128")
    helpers.raises(function() gpu.tensor_map(gpu.zeros({ 8, 5 }), { box = { 8, 4 } }) end, "a row's bytes", "got 20")
    helpers.raises(function() gpu.tensor_map(b:slice(1, 2):reshape(64):slice(1, 9), { box = 4 }) end, "address must")
  end)

  if not hopper.is_here then return pending("tensor maps need an H100") end

  -- Loads the box of 4 x 8 that starts at row 2, column 4 of a matrix of 5 x 12.
  local function load(body, options, params)
    return {
      launch = { 1, 32 }, params = "int *y, " .. (params or "const __grid_constant__ CUtensorMap map"),
      args = function()
        local b = gpu.arange(60):reshape({ 5, 12 })
        return { gpu.zeros(32, "i32"), gpu.tensor_map(b, options or { box = { 4, 8 } }) }
      end,
      want = function(i) return i < 24 and (2 + i // 8) * 12 + 4 + i % 8 or 0 end,
      head = [[
#define LOAD(map, x) if (t == 0) PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes" \
  "[%0], [%1, {%2, 2}], [%3];", "r"(at(tile)), "l"(map), "r"(x), "r"(at(&bar)))
]],
      body = "__shared__ __align__(256) int tile[32];\n__shared__ unsigned long long bar;\n" .. body,
    }
  end
  local START = "if (t == 0) expect(&bar, 128);\n__syncthreads();\n"

  it("loads a box, with zeros outside, once its mbarrier says so", function()
    hopper.is_mended("error race",
      load(START .. "LOAD(&map, 4);\n«__syncthreads()¦wait(&bar)»;\ny[t] = tile[t]; // HERE"),
      "wait on its mbarrier")
  end)

  it("is not waited for by a try whose answer goes unread", function()
    hopper.is_mended("error race", load(START .. [[LOAD(&map, 4);
      «PTX("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%0], 0; }", "r"(at(&bar)))¦wait(&bar)»;
      y[t] = tile[t]; // HERE]]), "wait on its mbarrier")
  end)

  it("may be passed in global memory", function()
    hopper.is_right(load(START .. "LOAD(map, 4); wait(&bar); y[t] = tile[t];", nil, "const CUtensorMap *map"))
  end)

  it("has its mistakes found", function()
    local body = START .. "LOAD(&map, %d); // HERE\nwait(&bar); y[t] = tile[t];"
    assert.matches("no multiple of 16 bytes", verdicts.is("error invalid", hopper.case(load(body:format(3)))).message)
    assert.matches("__grid_constant__",
      verdicts.is("error invalid", hopper.case(load(body:format(4), nil, "CUtensorMap map"))).message)
    assert.matches("out%-of%-bounds write[^\n]*\n[^\n]*HERE\n[^\n]*wrote tile",
      tostring(verdicts.report(hopper.case(load(body:format(4), { box = { 8, 8 } })))))
    assert.is_true(verdicts.is("error timeout", hopper.case(load(body:format(4):gsub("// HERE", ""),
      { box = { 2, 8 } }))).certain)
  end)

  it("stores a swizzled box, up to the buffer's edge", function()
    local case = {
      launch = { 1, 64 }, params = "const __grid_constant__ CUtensorMap map",
      args = function() return { gpu.tensor_map(gpu.zeros({ 7, 8 }, "i32"), { box = { 8, 8 }, swizzle = 32 }) } end,
      want = function(i) return i end,
      body = [[
        __shared__ __align__(256) int tile[64];
        tile[t ^ t / 32 * 4] = t; // HERE
        «¦PTX("fence.proxy.async;");» __syncthreads();
        if (t == 0) PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];"
                        "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;", "l"(&map), "r"(at(tile)));]],
    }
    hopper.is_mended("error race", case, "no proxy fence")
    case.body = case.body:gsub("// HERE", ""):gsub("«¦(.-)»", "%1"):gsub("cp.async.bulk.wait_group 0;", "")
    assert.matches("its block ended with no cp.async.bulk.wait_group",
      verdicts.is("warning invalid", hopper.case(case)).message)
  end)

  it("shows in the tools", function()
    local case = load(START .. "LOAD(&map, 4); wait(&bar); y[t] = tile[t];")
    local run = hopper.quietly(verdicts.launch, hopper.case(case))
    assert.matches("wrote tile[0] to tile[31]", tostring(run:trace(0, table.unpack(case.args()))), 1, true)
    local map = run:accesses(table.unpack(case.args())).buffers.map
    assert.same({ 24, { 5, 12 } }, { map.read, map.shape })
    assert.equal(1, hopper.requests(run:profile(table.unpack(case.args())), "map", "read"))
  end)
end)
