-- What the specs of an H100's own features share.
local assert = require("luassert")
local gpu = require("cush")
local helpers = require("tests.helpers")
local verdicts = require("tests.verdicts")

local hopper = {}

hopper.is_here = gpu.device().arch == 90

local HEAD = [[
#include <cuda.h>
// The part of cooperative_groups.h that is used here, which compiles far sooner.
struct Cluster {
  __device__ void sync() { __cluster_barrier_arrive(), __cluster_barrier_wait(); }
  template <class T> __device__ T *map_shared_rank(T *p, int rank) { return (T *)__cluster_map_shared_rank(p, rank); }
};
#define CLUSTER Cluster cluster; const int rank = __clusterRelativeBlockRank()
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
__device__ unsigned at(const void *p) { return __cvta_generic_to_shared(p); }
__device__ void wait(unsigned long long *bar) {
  PTX("{ .reg .pred p; L: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], 0; @!p bra L; }", "r"(at(bar)));
}
__device__ void expect(unsigned long long *bar, int bytes) {
  PTX("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;", "r"(at(bar)));
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(at(bar)), "r"(bytes));
}
]]

-- A case for tests/verdicts.lua. In its body's `«a¦b»`, a is a mistake and b its cure.
function hopper.case(case, is_mended, check)
  local launch = { check = check, timeout = 20 }
  for key, value in pairs(case.launch) do launch[key] = value end
  return {
    head = HEAD .. (case.head or ""), params = case.params, args = case.args, size = case.size, launch = launch,
    body = case.body:gsub("«(.-)¦(.-)»", is_mended and "%2" or "%1"), options = { arch = "90a" },
  }
end

-- Asserts that the mended kernel draws nothing, and fills its first argument with `want` under every check.
function hopper.is_right(case)
  verdicts.is("nothing", hopper.case(case, true))
  for _, check in ipairs({ "full", "guard", "off" }) do
    local values = case.args and case.args() or { gpu.zeros(case.size or 64, "i32"), gpu.arange(case.size or 64) }
    local launch = hopper.quietly(verdicts.launch, hopper.case(case, true, check))
    launch(table.unpack(values))
    local out = type(values[1].shape) == "table" and values[1] or values[1].buffer
    helpers.holds(helpers.list(out.count, case.want), out, check)
  end
end

-- Asserts that the mistake is found with these words, and that its cure makes the kernel right.
function hopper.is_mended(verdict, case, ...)
  local finding = verdicts.is(verdict, hopper.case(case, false))
  for _, text in ipairs({ ... }) do assert.matches(text, finding.message, 1, true) end
  hopper.is_right(case)
  return finding
end

-- How many requests of that kind the profile counts for a buffer.
function hopper.requests(profile, buffer, action)
  local count = 0
  for _, line in ipairs(profile.lines) do
    for _, access in ipairs(line.accesses) do
      if access.buffer == buffer and access.action == action then count = count + access.requests end
    end
  end
  return count
end

-- Calls `f` without the guard's warnings. Returns its result, and them.
function hopper.quietly(f, ...)
  local stderr, told = io.stderr, {}
  rawset(io, "stderr", { write = function(_, text) told[#told + 1] = text end })
  local ok, result = pcall(f, ...)
  rawset(io, "stderr", stderr)
  assert(ok, result)
  return result, table.concat(told)
end

return hopper
