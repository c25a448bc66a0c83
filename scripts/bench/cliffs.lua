-- The simulator's time for an ordinary kernel over that of its plainest twin, on one core with every
-- check on. Exits with 1 if a ratio is over its target.
-- Usage: cush scripts/bench/cliffs.lua [PATTERN [LOG2_THREADS]], where the pattern chooses rows by name.
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")
measure.on_one_simulated_core()

local pattern, N, SIDE = arg[1] or "", 1 << tonumber(arg[2] or "18", 10), 128

---@class bench.Trial
---@field source string
---@field shape table
---@field arguments fun(): ...
---@field flags? string
---@field seconds? number

-- A source that has the word gets the lines.
local HEADERS = {
  half = "#include <cuda_fp16.h>\n", bfloat = "#include <cuda_bf16.h>\n", fp8 = "#include <cuda_fp8.h>\n",
  curand = "#include <curand_kernel.h>\n", ["cuda::barrier"] = "#include <cuda/barrier>\n",
  ["cuda::pipeline"] = "#include <cuda/pipeline>\n", __pipeline = "#include <cuda_pipeline.h>\n",
  ["cg::"] = "#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>\n"
    .. "namespace cg = cooperative_groups;\n",
  fragment = "#include <mma.h>\nusing namespace nvcuda::wmma;\n",
}

---@param trial bench.Trial
---@return number
local function seconds(trial)
  if not trial.seconds then
    local lines = {}
    for word, header in pairs(HEADERS) do lines[#lines + 1] = trial.source:find(word, 1, true) and header or nil end
    table.sort(lines)
    local kernel = gpu.kernel(table.concat(lines) .. trial.source, { flags = trial.flags })
    trial.shape.check = "full"
    trial.seconds = measure.least(kernel(trial.shape), trial.arguments, 3, os.clock)
  end
  return trial.seconds
end

-- For each type, its dtype and how many elements of that it holds.
local TYPES = {
  float = { "f32", 1 }, double = { "f64", 1 }, half = { "f16", 1 }, half2 = { "f16", 2 },
  nv_bfloat16 = { "bf16", 1 }, nv_bfloat162 = { "bf16", 2 }, float2 = { "f32", 2 }, float4 = { "f32", 4 },
  ["unsigned char"] = { "u8", 1 }, short = { "i16", 1 }, int = { "i32", 1 }, unsigned = { "u32", 1 },
  ["long long"] = { "i64", 1 }, ["unsigned long long"] = { "u64", 1 },
}

--- A kernel in which thread t of a block, and i of the grid, has `body` and two random arrays of T.
---@param type string
---@param body string
---@param options? {flags?: string, before?: string}
---@return bench.Trial
local function each_thread(type, body, options)
  options = options or {}
  local dtype, parts = table.unpack(TYPES[type])
  return {
    source = ([[using T = %s; constexpr int N = %d; %s
      __global__ void k(T *y, const T *x) { const int t = threadIdx.x, i = blockIdx.x * 256 + t; %s }]])
      :format(type, N, options.before or "", body),
    flags = options.flags,
    shape = { N // 256, 256 },
    arguments = function() return gpu.zeros(N * parts, dtype), gpu.random(N * parts, dtype) end,
  }
end

--- Sixteen rounds of `step` on a value v of each thread, which starts as w.
---@param type string
---@param step string
---@param options? {flags?: string, before?: string}
---@return bench.Trial
local function rounds(type, step, options)
  return each_thread(type, ("T v = x[i], w = v; for (int r = 0; r < 16; r++) v = %s; y[i] = v;"):format(step), options)
end

--- Eight exchanges through shared memory, between the ends of groups of `width` threads.
---@param sync string
---@param width? integer
---@return bench.Trial
local function exchange(sync, width)
  return {
    source = ([[__global__ void k(int *y, int v) {
      __shared__ cuda::barrier<cuda::thread_scope_block> bar; __shared__ int s[256];
      if (threadIdx.x == 0) init(&bar, 256);
      __syncthreads();
      for (int r = 0; r < 8; r++) { s[threadIdx.x] = v; %s; v += s[threadIdx.x ^ %d]; %s; }
      y[blockIdx.x * 256 + threadIdx.x] = v; }]]):format(sync, (width or 256) - 1, sync),
    shape = { 32, 256 },
    arguments = function() return gpu.zeros(32 * 256, "i32"), math.random(100) end,
  }
end

--- Eight atomics from each thread, on scattered elements among 256.
---@param space "shared"|"global"
---@param type string
---@param call string
---@return bench.Trial
local function atomics(space, type, call)
  local loop = ("T v = x[i]; for (int r = 0; r < 8; r++) { T *p = s + (t * t + 37 * r) %% 256; %s; }"):format(call)
  return each_thread(type, space == "global" and "T *s = y; " .. loop
    or "__shared__ T s[256]; s[t] = x[t]; __syncthreads(); " .. loop .. " __syncthreads(); y[i] = s[t];")
end

--- Eight tiles of x pass through shared memory, each by way of `copy`.
---@param copy string
---@return bench.Trial
local function staged(copy)
  return each_thread("float", ([[__shared__ T s[256]; T v = 0;
    for (int r = 0; r < 8; r++) {
      const T *from = x + (i + 256 * r) %% N;
      %s; __syncthreads(); v += s[255 - t]; __syncthreads();
    }
    y[i] = v;]]):format(copy))
end

--- A product of square matrices, of which a block computes a square of side `tile`.
---@param source string
---@param dtypes string[] of the result and of the factors
---@param block integer|integer[]
---@param tile? integer
---@return bench.Trial
local function product(source, dtypes, block, tile)
  return { source = source, shape = { { SIDE // (tile or 16), SIDE // (tile or 16) }, block }, arguments = function()
    local a = gpu.random(SIDE * SIDE, dtypes[2])
    return gpu.zeros(SIDE * SIDE, dtypes[1]), a, a, SIDE
  end }
end

---@param types string the C++ types of the result, the factors and their fragments, and a fragment's depth
---@param dtypes string[]
---@return bench.Trial
local function wmma(types, dtypes)
  return product(([[using C = %s; using T = %s; using F = %s; constexpr int K = %s;
    __global__ void k(C *c, const T *a, const T *b, int n) {
      fragment<matrix_a, 16, 16, K, F, row_major> left; fragment<matrix_b, 16, 16, K, F, row_major> right;
      fragment<accumulator, 16, 16, K, C> sum; fill_fragment(sum, 0);
      for (int k = 0; k < n; k += K) {
        load_matrix_sync(left, a + blockIdx.y * 16 * n + k, n); load_matrix_sync(right, b + k * n + blockIdx.x * 16, n);
        mma_sync(sum, left, right, sum);
      }
      store_matrix_sync(c + blockIdx.y * 16 * n + blockIdx.x * 16, sum, n, mem_row_major); }]])
    :format(types:match("(.-), (.-), (.-), (.*)")), dtypes, 32)
end

local naive = product([[__global__ void k(float *c, const float *a, const float *b, int n) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y; float s = 0;
  for (int k = 0; k < n; k++) s += a[y * n + k] * b[k * n + x];
  c[y * n + x] = s; }]], { "f32", "f32" }, { 16, 16 })

local register_tiled = product([[__global__ void k(float *c, const float *a, const float *b, int n) {
  __shared__ __align__(16) float left[16][64], right[16][64];
  const int t = threadIdx.x, row = t / 16 * 4, col = t % 16 * 4, top = blockIdx.y * 64, side = blockIdx.x * 64;
  float sums[4][4] = {};
  for (int base = 0; base < n; base += 16) {
    for (int e = t; e < 1024; e += 256) {
      left[e % 16][e / 16] = a[(top + e / 16) * n + base + e % 16];
      right[e / 64][e % 64] = b[(base + e / 64) * n + side + e % 64];
    }
    __syncthreads();
    for (int k = 0; k < 16; k++)
      for (int p = 0; p < 4; p++) for (int q = 0; q < 4; q++) sums[p][q] += left[k][row + p] * right[k][col + q];
    __syncthreads();
  }
  for (int p = 0; p < 4; p++) for (int q = 0; q < 4; q++) c[(top + row + p) * n + side + col + q] = sums[p][q];
}]], { "f32", "f32" }, 256, 64)

local mma = product([[__global__ void k(float *c, const half *a, const half *b, int n) {
  __shared__ uint4 tiles[2][32];
  const int t = threadIdx.x, row = t % 16, col = t / 16 * 8;
  float d[2][4] = {};
  for (int k = 0; k < n; k += 16) {
    tiles[0][t] = *(const uint4 *)(a + (blockIdx.y * 16 + row) * n + k + col);
    tiles[1][t] = *(const uint4 *)(b + (k + row) * n + blockIdx.x * 16 + col);
    __syncwarp();
    unsigned p[4], q[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(p[0]), "=r"(p[1]), "=r"(p[2]), "=r"(p[3]) : "l"(tiles[0] + t) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q[0]), "=r"(q[1]), "=r"(q[2]), "=r"(q[3]) : "l"(tiles[1] + t) : "memory");
    for (int h = 0; h < 2; h++)
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(d[h][0]), "+f"(d[h][1]), "+f"(d[h][2]), "+f"(d[h][3])
          : "r"(p[0]), "r"(p[1]), "r"(p[2]), "r"(p[3]), "r"(q[2 * h]), "r"(q[2 * h + 1]));
    __syncwarp();
  }
  c += blockIdx.y * 16 * n + blockIdx.x * 16;
  for (int e = 0; e < 8; e++) c[(t / 4 + e / 2 % 2 * 8) * n + e / 4 * 8 + t % 4 * 2 + e % 2] = d[e / 4][e % 4];
}]], { "f32", "f16" }, 32)

local fma, mad = rounds("float", "v * v - 0.5f"), rounds("unsigned", "v * v + w")
local copy, barrier = each_thread("float", "y[i] = x[i];"), exchange("__syncthreads()")
local by_hand = staged("s[t] = *from")

-- A name, a kernel, its twin, and perhaps the most that their ratio may be.
---@type {[1]: string, [2]: bench.Trial, [3]: bench.Trial, [4]: number?}[]
local rows = {
  { "fast math", rounds("float", "v * v - 0.5f", { flags = "--use_fast_math" }), fma, 1.5 },
  { "half", rounds("half", "__hfma(v, v, __float2half(-0.5f))"), fma, 3 },
  { "__expf", rounds("float", "__expf(-v)"), fma, 4 },
  { "expf", rounds("float", "expf(-v)"), fma, 10 },
  { "cuda::barrier", exchange("bar.arrive_and_wait()"), barrier, 10 },
  { "wmma", wmma("float, half, half, 16", { "f32", "f16" }), naive, 0.5 },

  { "wmma bf16", wmma("float, nv_bfloat16, nv_bfloat16, 16", { "f32", "bf16" }), naive },
  { "wmma tf32", wmma("float, float, precision::tf32, 8", { "f32", "f32" }), naive },
  { "wmma int8", wmma("int, signed char, signed char, 16", { "i32", "i8" }), naive },
  { "mma.sync, ldmatrix", mma, naive },
  { "register-tiled product", register_tiled, naive },
  { "__syncwarp", exchange("__syncwarp()", 32), barrier },
  { "named barriers", exchange('asm volatile("bar.sync %0, 64;" :: "r"(1 + threadIdx.x / 64) : "memory")', 64),
    barrier },
  { "__syncthreads_count", exchange("v += __syncthreads_count(v & 1)"), barrier },
  { "cp.async", staged("__pipeline_memcpy_async(s + t, from, 4); __pipeline_commit(); __pipeline_wait_prior(0)"),
    by_hand },
  { "cuda::pipeline", staged([[cuda::pipeline<cuda::thread_scope_thread> pipe = cuda::make_pipeline();
    pipe.producer_acquire(); cuda::memcpy_async(s + t, from, 4, pipe); pipe.producer_commit();
    pipe.consumer_wait(); pipe.consumer_release()]]), by_hand },
  { "local array", each_thread("float", [[T a[16], v = x[i];
    for (int r = 0; r < 16; r++) a[r] = v + r;
    for (int r = 0; r < 16; r++) v += a[(t + r * r) % 16];
    y[i] = v;]]), fma },
  { "call", rounds("float", "f(v)", { before = "__noinline__ __device__ T f(T v) { return v * v - 0.5f; }" }), fma },
  { "divergent branch", rounds("float", "t + r & 2 ? v * v - 0.5f : __ldg(x + t)"), fma },
  { "curand_uniform, Philox", each_thread("float", [[curandStatePhilox4_32_10_t s; curand_init(1, i, 0, &s); T v = 0;
    for (int r = 0; r < 16; r++) v += curand_uniform(&s);
    y[i] = v;]]), fma },
  { "curand_normal, XORWOW", each_thread("float", [[curandState s; curand_init(i, 0, 0, &s); T v = 0;
    for (int r = 0; r < 16; r++) v += curand_normal(&s);
    y[i] = v;]]), fma },
}

-- A name, a type and a step. The twin is a multiply-add of floats, or for integers of unsigned ones.
local STEPS = [[
double | double | v * v - 0.5
bf16 | nv_bfloat16 | __hfma(v, v, T(-0.5f))
half2 | half2 | __hfma2(v, v, __float2half2_rn(-0.5f))
bf16x2 | nv_bfloat162 | __hfma2(v, v, __float2bfloat162_rn(-0.5f))
half compare | half | v > w ? v - w : __hmax(v + w, T(0.25f))
hexp | half | hexp(-v)
to half and back | float | __half2float(__float2half(v)) * w + 0.5f
to bf16 and back | float | __bfloat162float(__float2bfloat16(v)) * w + 0.5f
to fp8 e4m3 and back | float | float(__nv_fp8_e4m3(v)) * w + 0.5f
to fp8 e5m2 and back | float | float(__nv_fp8_e5m2(v)) * w + 0.5f
to double and back | float | v * 0.3 + 0.1
to int and back | float | int(v * 100) * 0.007f + w
to long long and back | double | (long long)(v * 100) * 0.007 + w
floorf | float | floorf(v * 9) * 0.1f + w
fminf, fabsf | float | fminf(fabsf(v - w), 0.4f) + 0.3f
__saturatef | float | __saturatef(v * w + 0.3f)
__fmaf_rz | float | __fmaf_rz(v, v, -0.5f)
__fadd_ru, __fmul_rd | float | __fadd_ru(__fmul_rd(v, v), -0.5f)
__fdiv_rd | float | __fdiv_rd(w, v + 1)
__fma_rd | double | __fma_rd(v, v, -0.5)
float division | float | w / (v + 1)
__fdividef | float | __fdividef(w, v + 1)
sqrtf | float | sqrtf(v + w)
rsqrtf | float | rsqrtf(v + 1)
logf | float | logf(v + 2)
__logf | float | __logf(v + 2)
sinf | float | sinf(v + w)
__sinf | float | __sinf(v + w)
tanhf | float | tanhf(v + w)
__tanhf | float | __tanhf(v + w)
powf | float | powf(v + 1, w)
__powf | float | __powf(v + 1, w)
erff | float | erff(v + w)
atan2f | float | atan2f(v, w)
fmodf | float | fmodf(v * 7 + w, 0.9f)
double division | double | w / (v + 1)
double sqrt | double | sqrt(v + w)
double exp | double | exp(-v)
double log | double | log(v + 2)
double sin | double | sin(v + w)
64-bit integers | unsigned long long | v * v + w
64-bit shifts | unsigned long long | (v << 13 ^ v >> 7) + w
__umul64hi | unsigned long long | __umul64hi(v, w) + w
16-bit integers | short | v * v + w
8-bit integers | unsigned char | v * v + w
integer division | int | w / (v % 1000 + 1001) + r
unsigned remainder | unsigned | w % (v / 4 + 1) + w
division by a constant | int | v / 7 + w / 2
64-bit division | unsigned long long | w / (v / 4096 + 1) + w
__popc, __clz, __brev | unsigned | __brev(v) + __popc(v) + __clz(v)
__byte_perm | unsigned | __byte_perm(v, w, 0x5140) + w
__funnelshift_l | unsigned | __funnelshift_l(v, w, v) + r
__dp4a | int | __dp4a(v, w, v)
__vabsdiffu4 | unsigned | __vabsdiffu4(v, w) + r
__shfl_xor_sync | float | v * 0.5f + __shfl_xor_sync(~0u, v, 1 << r % 5)
__shfl_down_sync | double | v * 0.5 + __shfl_down_sync(~0u, v, 1 << r % 5)
__shfl_sync | unsigned | w + __shfl_sync(~0u, v, v)
__ballot_sync | unsigned | v + __ballot_sync(~0u, v >> r & 1)
__any_sync | unsigned | v + __any_sync(~0u, v >> r & 1)
__match_any_sync | unsigned | v + __match_any_sync(~0u, v & 7)
__reduce_add_sync | unsigned | w + __reduce_add_sync(~0u, v)
cg::reduce | float | w + cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), v, cg::plus<T>()) / 64
]]
for name, type, step in STEPS:gmatch("(.-) | (.-) | (.-)\n") do
  rows[#rows + 1] = { name, rounds(type, step), TYPES[type][1]:find("f") and fma or mad }
end

for _, type in ipairs({ "unsigned char", "short", "double", "float2", "float4" }) do
  rows[#rows + 1] = { "copy " .. type, each_thread(type, "y[i] = x[i];"), copy }
end
for name, index in ("reversed N - 1 - i;shifted (i + 1) % N;strided i * 33 % N;permuted (i ^ i >> 7) * 40503u % N;")
  :gmatch("(%a+) (.-);") do
  rows[#rows + 1] = { "load " .. name, each_thread("float", ("y[i] = x[%s];"):format(index)), copy }
  rows[#rows + 1] = { "store " .. name, each_thread("float", ("y[%s] = x[i];"):format(index)), copy }
end

local ATOMICS = [[
atomicAdd float, double, half, half2, nv_bfloat16, unsigned long long,
atomicMax int, long long,
atomicOr unsigned,
atomicInc unsigned,
atomicExch int,
atomicCAS int,
]]
for _, space in ipairs({ "shared", "global" }) do
  local twin = atomics(space, "int", "atomicAdd(p, v)")
  rows[#rows + 1] = { space .. " atomicAdd int", twin, fma }
  for name, types in ATOMICS:gmatch("(%S+)(.-)\n") do
    for type in types:gmatch(" (.-),") do
      local call = name .. (name == "atomicCAS" and "(p, r, v)" or "(p, v)")
      rows[#rows + 1] = { ("%s %s %s"):format(space, name, type), atomics(space, type, call), twin }
    end
  end
end

local over, count = {}, 0
for _, row in ipairs(rows) do
  local name, trial, twin, target = row[1], row[2], row[3], row[4]
  if name:find(pattern) then
    local ratio = seconds(trial) / seconds(twin)
    local limit = target and ", at most " .. target or ""
    print(("%-36s %9.2f ms %8.1fx%s"):format(name, 1e3 * seconds(trial), ratio, limit))
    if target and ratio > target then over[#over + 1] = name end
    count = count + 1
  end
end
assert(count > 0, "no row matches " .. pattern)
if #over > 0 then print("over their targets: " .. table.concat(over, ", ")) end
os.exit(#over == 0)
