-- A wrong kernel for each hint. In `«a¦b»`, a is the mistake and b is what the hint asks for.
-- Unless a case says otherwise, one block of 64 threads runs its body with `int *y`, zeroed, and `int *x`, which
-- counts up from 0; each has 64 elements. `t` is the thread's place in the grid. `want` gives y, from 0.
local gpu = require("cush")

local function mirrored(i) return 63 - i end

local PIPELINE = "#include <cuda_pipeline.h>\n"
local BULK = [[
__device__ unsigned at(void *p) { return __cvta_generic_to_shared(p); }
__device__ void wait(unsigned long long *bar, int parity) {
  asm volatile("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }"
               :: "r"(at(bar)), "r"(parity) : "memory");
}
__device__ void store(int *to, int *from) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;" :: "l"(to), "r"(at(from)) : "memory");
}
#define DO(text) asm volatile(text ::: "memory")
]]

return {
  -- Bounds
  { hint = "compute it in 64 bits", want = function(i) return i end,
    body = "y[t] = x[«¦(long long)»t * (x[1] << 26) - t * ((1LL << 26) - 1)];" },
  { hint = "`shared` counts bytes", launch = { 1, 64, shared = 64 }, mended = { 1, 64, shared = 256 },
    want = mirrored,    body = "extern __shared__ int s[]; s[t] = t; __syncthreads(); y[t] = s[63 - t];" },
  { hint = "skip this read, or use a neutral value", launch = { 1, 96 }, want = function() return 63 * 32 end, body = [[
    __shared__ int s[96];
    s[t] = «x[t]¦t < 64 ? x[t] : 0»;
    __syncthreads();
    int sum = 0;
    for (int i = 0; i < 96; i++) sum += s[i];
    if (t < 64) y[t] = sum;]] },
  { hint = "skip this write", launch = { 3, 32 }, want = function(i) return i end,
    body = "__syncthreads(); «¦if (t < 64)» y[t] = t;" },
  { hint = "look for a <= that should be <", want = function() return 63 * 32 end,
    body = "int sum = 0; for (int i = 0; i «<=¦<» x[63] + 1; i++) sum += x[i]; y[t] = sum;" },
  { hint = "free each block after its last use; gpu.reset_heap", launch = { 1, 1 }, want = function(i) return i end,
    body = [[
    for (int i = 0; i < 64; i++) {
      volatile int *p = (int *)malloc(1 << 20);
      *p = i;
      y[i] = *p;
      «¦free((void *)p);»
    }]] },
  { hint = "is for an instruction with .shared", want = mirrored, body = [[
    __shared__ int s[64];
    s[t] = t;
    __syncthreads();
    asm volatile("ld«¦.shared».s32 %0, [%1];" : "=r"(y[t]) : "l"(__cvta_generic_to_shared(s + 63 - t)));]] },
  { hint = "return the value itself", want = function(i) return i + 1 end,
    head = "__device__ __noinline__ int «*¦»next(int i) { int n = i + 1, *p = &n; return «p¦*p»; }",
    body = "y[t] = «*¦»next(t);" },
  { hint = "memcpy does not", want = function(i) return i % 32 + 1 end,
    body = "int2 v; «v = *(int2 *)(x + t % 32)¦memcpy(&v, x + t % 32, 8)»; y[t] = v.y + v.x - t % 32;" },

  -- Memory that nothing wrote
  { hint = "write it, then __syncthreads()", want = function() return 64 end, body = [[
    __shared__ int count;
    «¦if (t == 0) count = 0; __syncthreads();»
    atomicAdd(&count, 1);
    __syncthreads();
    y[t] = count;]] },
  { hint = "make it with gpu.zeros", want = function(i) return i end, body = "y[t] += x[t];",
    y = function(is_mended) return (is_mended and gpu.zeros or gpu.empty)(64, "i32") end },

  -- Races
  { hint = "put a __syncthreads() between the two", want = mirrored, body = [[
    __shared__ int s[64];
    s[t] = t;
    «¦__syncthreads();»
    y[t] = s[63 - t];]] },
  { hint = "in a loop, on the way back too", want = function(i) return 3 * (63 - i) + 3 end, body = [[
    __shared__ int s[64];
    for (int i = 0; i < x[3]; i++) {
      s[t] = t + i;
      __syncthreads();
      y[t] += s[63 - t];
      «¦__syncthreads();»
    }]] },
  { hint = "put a __syncwarp() between the two", want = function(i) return i < 32 and 31 - i or 0 end, body = [[
    __shared__ int s[32];
    if (t >= 32) return;
    s[t] = t;
    «¦__syncwarp();»
    y[t] = s[31 - t];]] },
  { hint = "read into a variable, and let all threads pass a __syncthreads()", want = mirrored,
    body = "«x[t] = x[63 - t];¦int v = x[63 - t]; __syncthreads(); x[t] = v;»\n y[t] = x[t];" },
  { hint = "put a __syncwarp() between each read and write", launch = { 1, 32 },
    want = function(i) return i == 0 and 31 * 16 or 0 end, body = [[
    __shared__ volatile int s[48];
    s[t] = t;
    if (t < 16) s[32 + t] = 0;
    __syncwarp();
    for (int d = 16; d; d /= 2) { «s[t] += s[t + d];¦int v = s[t] + s[t + d]; __syncwarp(); s[t] = v; __syncwarp();» }
    if (t == 0) y[0] = s[0];]] },
  { hint = "or use an atomic such as atomicAdd", want = function(i) return i == 0 and 63 * 32 or 0 end,
    body = "«y[0] += t¦atomicAdd(y, t)»;" },
  { hint = "write to a second buffer", launch = { 2, 32 }, want = mirrored,
    body = "int v = x[63 - t];\n «x¦y»[t] = v;" },
  { hint = "start the second after the whole of the first", launch = { 1, 64, shared = 768 },
    want = function(i) return 63 - i + i end, body = [[
    extern __shared__ double sums[];
    int *counts = «(int *)sums + 64¦(int *)(sums + 64)»;
    sums[t] = t;
    counts[t] = t;
    __syncthreads();
    y[t] = sums[63 - t] + counts[t];]] },
  { hint = "use one for the device", launch = { 2, 32 }, want = function(i) return i == 0 and 64 or 0 end,
    body = "atomicAdd«_block¦»(y, 1);" },
  { hint = "order them with a barrier or a launch", want = function(i) return i == 0 and 69 or 0 end, body = [[
    if (t == 63) *(volatile int *)y = 5;
    «¦__syncthreads();»
    atomicAdd(y, 1);]] },
  { hint = "put a __threadfence() after the earlier access and before the signal", launch = { 2, 1 },
    want = function(i) return i < 2 and 7 or 0 end, body = [[
    if (t == 0) {
      y[0] = 7;
      «¦__threadfence();»
      atomicExch(x, 1);
    } else {
      while (!atomicAdd(x, 0)) {}
      «¦__threadfence();»
      y[1] = y[0];
    }]] },
  { hint = "put a __threadfence() after the atomic or the wait", launch = { 2, 1 },
    want = function(i) return i < 2 and 7 or 0 end, body = [[
    if (t == 0) {
      y[0] = 7;
      __threadfence();
      atomicExch(x, 1);
    } else {
      while (!atomicAdd(x, 0)) {}
      «¦__threadfence();»
      y[1] = y[0];
    }]] },
  { hint = "right after the lock is taken", launch = { 4, 1 }, want = function(i) return i == 0 and 4 or 0 end,
    body = [[
    while (atomicCAS(x, 0, 1)) {}
    «¦__threadfence();»
    *(volatile int *)y += 1;
    __threadfence();
    atomicExch(x, 0);]] },

  -- Copies
  { hint = "wait until its group is done, before any barrier", head = PIPELINE, want = mirrored, body = [[
    __shared__ int s[64];
    __pipeline_memcpy_async(s + t, x + t, 4);
    __pipeline_commit();
    __pipeline_wait_prior(«1¦0»);
    __syncthreads();
    y[t] = s[63 - t];]] },
  { hint = "other threads need a __syncthreads() after it", head = PIPELINE, want = mirrored, body = [[
    __shared__ int s[64];
    __pipeline_memcpy_async(s + t, x + t, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    «¦__syncthreads();»
    y[t] = s[63 - t];]] },
  { hint = "wait on its mbarrier first", head = BULK, arch = 90, want = mirrored, body = [[
    __shared__ __align__(16) int s[64];
    __shared__ unsigned long long bar;
    if (t == 0) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(at(&bar)) : "memory");
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;" :: "r"(at(&bar)) : "memory");
      asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
                   :: "r"(at(s)), "l"(x), "r"(at(&bar)) : "memory");
    }
    __syncthreads();
    wait(&bar, «1¦0»);
    y[t] = s[63 - t];]] },
  { hint = "pass cp.async.bulk.wait_group", head = BULK, arch = 90, want = function(i) return i end, body = [[
    __shared__ __align__(16) int s[64];
    s[t] = t;
    DO("fence.proxy.async;");
    __syncthreads();
    if (t == 0) { store(y, s); «¦DO("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");» }
    __syncthreads();
    s[t] = -1;]] },
  { hint = "a plain fence.proxy.async after its store", head = BULK, arch = 90, want = function(i) return i end,
    body = [[
    __shared__ __align__(16) int s[64];
    s[t] = t;
    «¦DO("fence.proxy.async;");»
    __syncthreads();
    if (t == 0) { store(y, s); DO("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"); }]] },

  -- Pointers and numbers
  { hint = "remove __restrict__", want = function(i) return i + 2 end, is_in_place = true,
    params = "int *«__restrict__¦» y, int *«__restrict__¦» x", body = "y[t] = x[t] + 1;\n y[t] = x[t] + 1;" },
  { hint = "widen an operand", want = function(i) return i * 70000 * 70000 // (1 << 32) end,
    body = "long long area = «¦(long long)»x[t] * 70000 * (x[1] * 70000); y[t] = area >> 32;" },
  { hint = "compute this in float", head = "#include <cuda_fp16.h>\n", want = function(i) return 16 * i end, body = [[
    «half¦float» v = 16 * x[t], square = v * v;
    y[t] = sqrtf(square);]] },

  -- Barriers
  { hint = "move it out of the condition", want = mirrored, body = [[
    __shared__ int s[64];
    s[t] = t;
    «if (t < 32) __syncthreads();¦__syncthreads();»
    y[t] = s[63 - t];]] },
  { hint = "keep all 32 running with a neutral value", launch = { 1, 32 },
    want = function(i) return i == 0 and 190 or 0 end, body = [[
    «if (t >= 20) return; int v = x[t];¦int v = t < 20 ? x[t] : 0;»
    for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);
    if (t == 0) y[0] = v;]] },
  { hint = "use the result only where its lane is there", launch = { 1, 32 },
    want = function(i) return i == 0 and 190 or 0 end, body = [[
    if (t >= 20) return;
    int v = x[t];
    for (int d = 16; d; d /= 2) { int other = __shfl_down_sync(0xfffff, v, d); «¦if (t + d < 20)» v += other; }
    if (t == 0) y[0] = v;]] },
  { hint = "__ballot_sync gives one", launch = { 1, 32 }, want = function(i) return i < 20 and 3 or 0 end,
    body = "unsigned mask = «0xffff¦__ballot_sync(~0u, t < 20)»; if (t < 20) y[t] = __shfl_sync(mask, t, 3);" },

  -- The stack
  { hint = "the local arrays are too large", launch = { 1, 1 }, want = function(i) return i == 0 and 5 or 0 end,
    head = "__device__ __noinline__ int pick(int i) { volatile int a[«1 << 18¦8»]; a[i] = i; return a[i]; }",
    body = "y[0] = pick(x[5]);" },
  { hint = "may never reach its base case", launch = { 1, 1 }, want = function(i) return i == 0 and 105 or 0 end,
    head = "__device__ int f(int n, volatile int *y) { return n «==¦<=» 0 ? 1 : f(n - 2, y) * (*y = n); }",
    body = "y[0] = f(x[7], y);" },

  -- Speed
  { hint = "give neighbouring threads", launch = { 8, 256 }, size = 65536, want = function(i) return i end,
    body = "for (int i = 0; i < 32; i++) { int j = «32 * t + i¦2048 * i + t»; y[j] = x[j]; }" },
  { hint = "pad each row by 4 bytes", launch = { 16, 1024 }, size = 16384,
    want = function(i) return i - i % 1024 + i % 32 * 32 + i % 1024 // 32 end, body = [[
    __shared__ int s[32][«32¦33»];
    s[threadIdx.x / 32][t % 32] = x[t];
    __syncthreads();
    y[t] = s[t % 32][threadIdx.x / 32];]] },
  { hint = "give each thread one element", launch = { 64, 256 }, size = 16384, want = function(i) return i end,
    body = "«if (t < 4) for (int i = t; i < 16384; i += 4) y[i] = i;¦y[t] = t;»" },

  -- Printing
  { hint = "split the call", launch = { 1, 1 }, want = function() return 0 end,
    head = '#define F "%.0d%.0d%.0d%.0d%.0d%.0d%.0d%.0d"\n#define A 0, 0, 0, 0, 0, 0, 0, 0',
    body = 'printf(F F F «F F, A, A, A, A, A¦, A, A, A); printf(F F, A, A»);' },
  { hint = "its only sizes are h, l and ll", launch = { 1, 1 }, want = function() return 0 end,
    body = 'printf("%.0«z¦l»u", (size_t)t);' },
}
