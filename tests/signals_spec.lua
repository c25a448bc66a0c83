-- The memory model: flags, tickets and locks, by default and with `strict`.
local verdicts = require("tests.verdicts")

local ERROR, WARNING, NOTHING = "error race", "warning race", "nothing"

local function holds(name, default, strict, case)
  it(name, function()
    verdicts.is(default, case)
    case.strict = true
    verdicts.is(strict, case)
  end)
end

describe("a flag between blocks", function()
  local HEAD = [[
#define PTX(text) asm volatile(text ::: "memory")
#define LOAD(order) ({ int v; asm volatile("ld." order ".s32 %0, [%1];" : "=r"(v) : "l"(x) : "memory"); v; })
#define STORE(order) asm volatile("st." order ".s32 [%0], 1;" :: "l"(x) : "memory")]]
  local WRITE, FENCE, RAISE = "y[t] = 7;\n", "__threadfence();", "if (t == 0) atomicExch(x, 1);"
  local RELEASE, AWAIT = WRITE .. FENCE .. "__syncthreads();" .. RAISE, "while (!atomicAdd(x, 0)) {}"

  for _, case in ipairs({
    { "with both fences", NOTHING, NOTHING, RELEASE, AWAIT .. FENCE },
    { "with a barrier and then one thread's fence", NOTHING, NOTHING, WRITE .. "__syncthreads();" .. FENCE .. RAISE,
      "if (t == 64) {" .. AWAIT .. FENCE .. "} __syncthreads();" },
    { "released and acquired", NOTHING, NOTHING, WRITE .. '__syncthreads(); if (!t) STORE("release.gpu");',
      'while (!LOAD("acquire.gpu")) {}' },
    { "with no acquire", WARNING, ERROR, RELEASE, AWAIT },
    { "read as volatile, with no acquire", WARNING, ERROR, RELEASE, "while (!*(volatile int *)x) {}" },
    { "read as relaxed, with no acquire", ERROR, ERROR, RELEASE, 'while (!LOAD("relaxed.gpu")) {}' },
    { "acquired for the block alone", ERROR, ERROR, RELEASE, 'while (!LOAD("relaxed.gpu")) {} __threadfence_block();' },
    { "fenced before the write", ERROR, ERROR, FENCE .. WRITE .. "__syncthreads();" .. RAISE, AWAIT .. FENCE },
    { "fenced by one thread before the barrier", ERROR, ERROR,
      WRITE .. "if (!t)" .. FENCE .. "__syncthreads();" .. RAISE,
      AWAIT .. FENCE },
    { "fenced for the block alone", ERROR, ERROR, WRITE .. "__threadfence_block(); __syncthreads();" .. RAISE,
      AWAIT .. FENCE },
    { "raised with no barrier after the others' fences", ERROR, ERROR, WRITE .. FENCE .. RAISE, AWAIT .. FENCE },
    { "fenced before the wait", WARNING, ERROR, RELEASE, FENCE .. AWAIT },
  }) do
    holds(case[1], case[2], case[3], {
      head = HEAD, launch = { 2, 64 }, size = 128,
      body = ("if (t < 64) {\n%s\n} else {\n%s\ny[t] = y[127 - t];\n}"):format(case[4], case[5]),
    })
  end
end)

describe("an idiom", function()
  local LAST_BLOCK = [[
    __shared__ bool is_last;
    if (threadIdx.x == 0) { y[blockIdx.x] = 1; __threadfence(); is_last = atomicAdd(x, 1) == gridDim.x - 1; }
    __syncthreads();
    if (!is_last) return;
    %s
    if (threadIdx.x < gridDim.x) y[32 + threadIdx.x] = y[threadIdx.x];
    if (threadIdx.x == 0) x[0] = 0;]]
  holds("of the last block, which resets its counter", NOTHING, NOTHING,
    { launch = { 8, 32 }, body = LAST_BLOCK:format("__threadfence();") })
  holds("of the last block, with no acquire", WARNING, ERROR, { launch = { 8, 32 }, body = LAST_BLOCK:format("") })
  holds("of a ticket that a shuffle hands on", NOTHING, ERROR, { launch = { 8, 32 }, body = [[
    int ticket = 0;
    if (threadIdx.x == 0) { y[blockIdx.x] = 1; __threadfence(); ticket = atomicInc((unsigned *)x, 7); __threadfence(); }
    if (__shfl_sync(~0u, ticket, 0) == 7 && threadIdx.x < 7) y[32 + threadIdx.x] = y[threadIdx.x];]] })
  holds("of a read that spares an atomicMax", NOTHING, ERROR, { body = "if (y[0] < x[t]) atomicMax(y, x[t]);" })
  holds("of a first guess for atomicCAS", NOTHING, ERROR, {
    body = "int seen = y[0], guess; do seen = atomicCAS(y, guess = seen, seen * 3 + 1); while (seen != guess);" })
  holds("of writing one value from all threads", NOTHING, ERROR, { body = "if (x[t] > 3) y[0] = 1;" })
  holds("of a load whose value is thrown away", NOTHING, ERROR, { launch = { 2, 32 }, body = [[
    int left;
    asm volatile("ld.global.s32 %0, [%1];" : "=r"(left) : "l"(x + min(t, 39)));
    if (t < 40) x[t] = 2 * left;]] })
  holds("of volatile stores of different values", ERROR, ERROR, { launch = { 2, 1 }, body = "*(volatile int *)y = t;" })
  holds("of a volatile count", ERROR, ERROR, { launch = { 4, 1 }, body = "*(volatile int *)y += 1;" })

  local LOCK = "while (atomicCAS%s(x, 0, 1)) {}\n%s\ny[0]++;\n%s\natomicExch%s(x, 0);"
  local FENCE = "__threadfence();"
  holds("of a lock", NOTHING, NOTHING, { launch = { 4, 1 }, body = LOCK:format("", FENCE, FENCE, "") })
  holds("of a lock with no acquire", WARNING, ERROR, { launch = { 4, 1 }, body = LOCK:format("", "", FENCE, "") })
  holds("of a lock with no release", ERROR, ERROR, { launch = { 4, 1 }, body = LOCK:format("", FENCE, "", "") })
  holds("of a lock for one block", ERROR, ERROR,
    { launch = { 4, 1 }, body = LOCK:format("_block", FENCE, FENCE, "_block") })
end)

describe("NVIDIA's own code", function()
  local GROUPS = "#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>\n"
    .. "namespace cg = cooperative_groups;"

  it("is left alone in tiles of several warps", function()
    verdicts.is(NOTHING, { head = GROUPS, launch = { 1, 256 }, size = 256, body = [[
      auto tile = cg::tiled_partition<128>(cg::this_thread_block());
      for (int i = 0; i < 3; i++) { y[t] += cg::reduce(tile, x[t], cg::plus<int>()) + tile.shfl(t, 70); }]] })
  end)

  it("may scan values that nothing wrote, if those are never used", function()
    local SCAN = [[
      __shared__ int sums[32];
      auto tile = cg::tiled_partition<32>(cg::this_thread_block());
      if (t < 4) sums[t] = t;
      tile.sync();
      int sum = sums[t];
      for (int d = 1; d < 32; d *= 2) { int other = tile.shfl_up(sum, d); if (t >= d) sum += other; }
      if (t < %d) y[t] = sum;]]
    verdicts.is(NOTHING, { head = GROUPS, launch = { 1, 32 }, body = SCAN:format(4) })
    local report = verdicts.report({ head = GROUPS, launch = { 1, 32 }, body = SCAN:format(5) })
    assert.same({ 1, "uninitialized", "sums" },
      { #report.findings, report.findings[1].kind, report.findings[1].buffer })
  end)

  it("is left alone in the atomicAdd of bfloat16 before sm_90", function()
    verdicts.is(NOTHING,
      { head = "#include <cuda_bf16.h>", options = { arch = 80 }, body = "atomicAdd((nv_bfloat16 *)y + t % 2, 1);" })
  end)

  it("may number a grid that is too large to synchronise", function()
    local case = { head = "#include <cooperative_groups.h>", launch = { 5000, 64 }, size = 320000,
      body = "y[cooperative_groups::this_grid().thread_rank()] = 1; __threadfence();" }
    verdicts.is(NOTHING, case)
    local y = require("cush").zeros(case.size, "i32")
    verdicts.launch(case)(y, y)
    assert.equal(case.size, y:sum())
  end)
end)

describe("a waiver", function()
  local function report_with(comment)
    return verdicts.report({ body = "y[0] = t; " .. comment .. "\nx[t + 1] = 0;" })
  end

  it("hides its kinds on its line, and is counted", function()
    local report = report_with("// cush: allow nan, race because any will do")
    assert.same({ 1, "out-of-bounds", 1 }, { #report.findings, report.findings[1].kind, report.waived })
    assert.matches("1 waived", tostring(report), 1, true)
  end)

  it("hides no other kind, and no other line", function()
    local report = report_with("// cush: allow out-of-bounds")
    assert.same({ 2, 0 }, { #report.findings, report.waived })
  end)

  it("lets a checked launch pass", function()
    local y = require("cush").zeros(1, "i32")
    verdicts.launch({ launch = { 1, 64, check = "full" }, body = "y[0] = t + 1; // cush: allow race" })(y, y)
    assert.is_true(y[0] > 0)
  end)
end)
