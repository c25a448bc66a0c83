-- Clusters from Lua: their shape, the mistakes that are found in them, and the guard.
local gpu = require("cush")
local helpers = require("tests.helpers")
local hopper = require("tests.hopper")
local verdicts = require("tests.verdicts")

if not hopper.is_here then return pending("clusters need an H100") end

local PAIR = { 2, 32, cluster = 2 }

local function swapped(i) return i ~ 32 end

local function swap(middle)
  return { launch = PAIR, want = swapped, body = [[
    CLUSTER;
    __shared__ int mine[32];
    mine[threadIdx.x] = x[t];
]] .. middle }
end

describe("a cluster's shape", function()
  local source = [[
    __global__ void %s k(int *y) {
      y[blockIdx.y * gridDim.x + blockIdx.x] = 100 * __clusterSizeInBlocks() + __clusterRelativeBlockRank();
    }]]

  it("is the launch's, the kernel's, or one block", function()
    local free, fixed, y = gpu.kernel(source:format("")), gpu.kernel(source:format("__cluster_dims__(2, 1, 1)")),
      gpu.zeros(4, "i32")
    for launch, want in pairs({
      [free({ 4, 1 })] = { 100, 100, 100, 100 }, [free({ 4, 1, cluster = 4 })] = { 400, 401, 402, 403 },
      [free({ { 2, 2 }, 1, cluster = { y = 2 } })] = { 200, 200, 201, 201 },
      [fixed({ 4, 1 })] = { 200, 201, 200, 201 }, [fixed({ threads = 3, block = 1 })] = { 200, 201, 200, 201 },
    }) do
      launch(y)
      helpers.holds(want, y, tostring(launch))
    end
    assert.same({ 2, 1, 1 }, fixed({ 4, 1 }).cluster)
    assert.matches("cluster {4, 1, 1}", tostring(free({ 4, 1, cluster = 4 })))
    helpers.raises(function() free({ 5, 1, cluster = 2 }) end, "5 blocks along x are no multiple of 2")
    helpers.raises(function() free({ { 8, 4 }, 1, cluster = { 8, 4 } }) end, "1 to 16 blocks; got 8 x 4 x 1")
    helpers.raises(function() free({ 4, 1, cluster = 0 }) end, "cluster must be")
    helpers.raises(function() fixed({ 4, 1, cluster = 4 }) end, "__cluster_dims__ are 2 x 1 x 1")
  end)

  it("is refused for a GPU that has none", function()
    local k = gpu.kernel("__global__ void k() {}", { arch = 80 })
    helpers.raises(function() k({ 2, 1, cluster = 2 }) end, "clusters need sm_90 or later, and this is for sm_80")
  end)

  it("is kept for a timing", function()
    local k, y = gpu.kernel("__global__ void k(int *y) { assert(__clusterSizeInBlocks() == 2); *y = 1; }"),
      gpu.zeros(1, "i32")
    assert.is_number(k({ 2, 1, cluster = 2, check = "off" }):time(y).median_ms)
  end)
end)

describe("another block's shared memory", function()
  it("races unless the cluster's barrier orders it", function()
    local finding = hopper.is_mended("error race", swap([[
      cluster.sync();
      int *theirs = cluster.map_shared_rank(mine, rank ^ 1);
      theirs[threadIdx.x] = x[t]; // HERE
      «__syncthreads()¦cluster.sync()»;
      y[t] = mine[threadIdx.x];
      cluster.sync();]]), "put a cluster.sync() between the two")
    assert.equal("cluster", finding.race.within)
  end)

  it("ends with its block", function()
    hopper.is_mended("error race", swap([[
      cluster.sync();
      y[t] = cluster.map_shared_rank(mine, rank ^ 1)[threadIdx.x]; // HERE
      «¦cluster.sync();»]]), "of block 1, which may have ended", "cluster.sync() after the last use")
  end)

  it("is not there before its block has started", function()
    hopper.is_mended("error race", { launch = PAIR, want = swapped, body = [[
      CLUSTER;
      __shared__ int inbox[32];
      «¦cluster.sync();»
      cluster.map_shared_rank(inbox, rank ^ 1)[threadIdx.x] = x[t]; // HERE
      cluster.sync();
      y[t] = inbox[threadIdx.x];]] }, "may not have started", "cluster.sync() before the first use")
  end)

  it("is not ordered by a relaxed arrival", function()
    hopper.is_mended("error race", swap([[
      PTX("barrier.cluster.arrive.«relaxed¦release»; barrier.cluster.wait;");
      y[t] = cluster.map_shared_rank(mine, rank ^ 1)[threadIdx.x];
      cluster.sync();]]))
  end)

  it("needs atomics of the cluster's scope at least", function()
    hopper.is_mended("error race", { launch = PAIR, want = function() return 64 end, body = [[
      CLUSTER;
      __shared__ int count;
      if (threadIdx.x == 0) count = 0;
      cluster.sync();
      int *first = cluster.map_shared_rank(&count, 0);
      PTX("red.relaxed.«cta¦cluster».add.s32 [%0], 1;", "l"(first)); // HERE
      cluster.sync();
      y[t] = *first;
      cluster.sync();]] }, "block scope")
  end)

  it("takes st.async only once its mbarrier says so", function()
    hopper.is_mended("error race", { launch = PAIR, want = swapped, body = [[
      CLUSTER;
      __shared__ int inbox[32];
      __shared__ unsigned long long bar;
      if (threadIdx.x == 0) expect(&bar, sizeof inbox);
      cluster.sync();
      PTX("st.async.mbarrier::complete_tx::bytes.s32 [%0], %1, [%2];",
          "l"(cluster.map_shared_rank(inbox + threadIdx.x, rank ^ 1)), "r"(x[t]),
          "l"(cluster.map_shared_rank(&bar, rank ^ 1)));
      «cluster.sync()¦wait(&bar)»;
      y[t] = inbox[threadIdx.x]; // HERE
      cluster.sync();]] }, "wait on its mbarrier")
  end)

  it("is reached through a pointer that was kept in memory", function()
    hopper.is_right(swap([[
      __shared__ int *volatile kept;
      if (threadIdx.x == 0) kept = cluster.map_shared_rank(mine, rank ^ 1);
      cluster.sync();
      y[t] = kept[threadIdx.x];
      cluster.sync();]]))
  end)

  for name, read in pairs({
    ["a generic pointer"] = "y[t] = cluster.map_shared_rank(mine, to)[i]; // HERE",
    ["a .shared::cluster address"] = [[asm volatile("{ .reg .b32 a; mapa.shared::cluster.u32 a, %1, %2;" /* HERE */ \
      "ld.shared::cluster.s32 %0, [a]; }" : "=r"(y[t]) : "r"(at(mine + i)), "r"(to));]],
  }) do
    it("has its bounds and its rank checked through " .. name .. ", by the guard too", function()
      for _, check in ipairs({ "full", "guard" }) do
        local case = hopper.case(swap("const int to = (rank ^ 1) + far, i = threadIdx.x + past;\ncluster.sync();\n"
          .. read .. "\ncluster.sync();"), true, check)
        case.params = "int *y, int *x, int far, int past"
        local launch, y, x = verdicts.launch(case), gpu.zeros(64, "i32"), gpu.arange(64)
        local finding = select(2, pcall(launch, y, x, 0, 1)).findings[1]
        assert.same({ "out-of-bounds", "mine", 31, 128 },
          { finding.kind, finding.buffer, finding.thread.x, finding.offset_bytes })
        assert.same({ 33, 0 }, { y[0], y[31] })
        finding = select(2, pcall(launch, y, x, 2, 0)).findings[1]
        assert.matches("read the shared memory of rank 3, but its cluster has 2 blocks", finding.message)
        launch(y, x, 0, 0)
        helpers.holds(helpers.list(64, swapped), y)
      end
    end)
  end

  it("shows in the tools", function()
    local launch = verdicts.launch(hopper.case(swap([[
      cluster.sync();
      y[t] = cluster.map_shared_rank(mine, rank ^ 1)[threadIdx.x];
      cluster.sync();]])))
    local y, x = gpu.zeros(64, "i32"), gpu.arange(64)
    assert.matches("read  mine[3] of rank 1 = 35", tostring(launch:trace(3, y, x)), 1, true)
    assert.equal(32, launch:accesses(y, x).buffers.mine.read)
    assert.equal(2, hopper.requests(launch:profile(y, x), "mine", "read"))
  end)
end)

describe("a cluster's barrier", function()
  it("that a block never reaches is a deadlock", function()
    local finding = verdicts.is("error barrier", hopper.case({ launch = { 2, 64, cluster = 2 }, size = 128, body = [[
      CLUSTER;
      if (rank == 0 || threadIdx.x < 32) cluster.sync(); else __syncthreads();
      y[t] = 1;]] }))
    assert.matches("deadlock", finding.message)
  end)
end)
