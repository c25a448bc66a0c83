-- Small wrong and right kernels, for the specs of the checkers and of the guard.
-- Each is the body of k(int *out, const int *in, int n), run with n = 64 and buffers of 64.
-- `// HERE` marks the line of the finding. `guard` says that the guard stops the mistake too.
local gpu = require("cush")

local mistakes = {}

function mistakes.prepare(case, check)
  local source = ("%s\n__global__ void k(int *out, const int *in, int n) {\n  int t = threadIdx.x;\n%s\n}")
  local kernel = gpu.kernel(source:format(case.before or "", case[2]))
  local timeout = case.kind == "timeout" and 0.2 or 20
  local launch = kernel({ case.grid or 1, case.block or 64, shared = case.shared, check = check, timeout = timeout })
  return launch, gpu.zeros(64, "i32"), gpu.arange(64), 64
end

local function bounds(case)
  case.kind, case.guard = case.kind or "out-of-bounds", true
  return case
end

mistakes.wrong = {
  bounds { "a write past the end", "out[t + 1] = 1; // HERE", buffer = "out", index = 64, count = 1 },
  bounds { "a negative index", "out[t] = in[t - 2]; // HERE", buffer = "in", index = -2, count = 2 },
  bounds { "an index that lands in the other buffer", "out[(in - out) / in[1] + t] = 7; // HERE", buffer = "out" },
  bounds { "a far index", "out[(long long)t << 41] = 1; // HERE", buffer = "out", count = 63 },
  bounds { "a pointer chosen by a condition", "const int *p = t & 1 ? in : out;\nout[0] = p[n + t]; // HERE", block = 1 },
  bounds {
    "pointers swapped in a loop",
    "int *a = out, *b = (int *)in;\nfor (int i = 0; i < n + 1; i++) { int *c = a; a = b; b = c; }\nout[0] = a[n]; // HERE",
    block = 1, buffer = "in", index = 64,
  },
  bounds {
    "a pointer returned by a function", "at(out, t)[1] = 1; // HERE", buffer = "out", index = 64,
    before = "__device__ __noinline__ int *at(int *p, int i) { return p + i; }",
  },
  bounds {
    "a pointer loaded from memory", "__shared__ int *p;\nif (!t) p = out;\n__syncthreads();\np[t + 1] = 1; // HERE",
    buffer = "out", index = 64,
  },
  bounds { "a null pointer", "int *p = (int *)(long long)in[0];\np[t] = 1; // HERE", cause = "null" },
  bounds { "an invented pointer", "*(int *)(0x123456789a00ll + in[0]) = 1; // HERE", cause = "wild", count = 64 },
  bounds {
    "one shared array into the next", "__shared__ int a[64], b[64];\na[t] = b[t] = t;\n__syncthreads();\n"
      .. "out[t] = b[63 - t] + a[t + 1]; // HERE", buffer = "a", index = 64,
  },
  bounds { "dynamic shared memory", "extern __shared__ int s[];\ns[t] = t; // HERE", shared = 64, index = 16, count = 48 },
  bounds {
    "one local array into the next", "int a[4], b[4];\nfor (int i = 0; i < n / 16; i++) a[i] = b[i] = in[i];\n"
      .. "int v = b[t % 4];\nout[t] = v + a[t % 5]; // HERE", buffer = "a", index = 4,
  },
  bounds { "a constant table", "out[t] = c[t]; // HERE", before = "__constant__ int c[8];", buffer = "c", index = 8 },
  bounds {
    "a byte that indexes a table of 255", "__shared__ int s[255];\nout[t] = 255;\n__syncthreads();\n"
      .. "atomicExch(&s[((unsigned char *)out)[4 * (63 - t)]], t); // HERE", buffer = "s", index = 255,
  },
  bounds { "a mask that is too wide", "out[t] = c[in[t] & 15]; // HERE", before = "__constant__ int c[15];", buffer = "c", index = 15 },
  bounds { "a device variable", "atomicAdd(&d[t], 1); // HERE", before = "__device__ int d[8];", buffer = "d", index = 8 },
  bounds { "a string with no end", 'out[t] = 0x2b2b2b2b;\n__syncthreads();\nif (!t) printf("%s", (char *)out); // HERE' },
  bounds { "too few arguments for printf", 'if (!t) printf("%d %s %s %s", n); // HERE' },
  bounds { "a block from malloc", "int *p = (int *)malloc(8);\nif (p) p[n] = t; // HERE\nfree(p);", block = 1 },
  bounds {
    "an asynchronous copy", "__shared__ int s[64];\n__pipeline_memcpy_async(s + t, in + t + 1, 4); // HERE\n"
      .. "__pipeline_commit();\n__pipeline_wait_prior(0);\nout[t] = s[t];",
    before = "#include <cuda_pipeline.h>", buffer = "in",
  },
  bounds {
    "a tile for the tensor cores", "nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, int> c;\n"
      .. "nvcuda::wmma::fill_fragment(c, 1);\nnvcuda::wmma::store_matrix_sync(out, c, 16, nvcuda::wmma::mem_row_major); // HERE",
    before = "#include <mma.h>", block = 32, buffer = "out",
  },
  bounds { "a call through a bad pointer", "out[t] = ((int (*)(int))(long long)in[t])(t); // HERE", cause = "call" },
  bounds { "a loop that waits for a value past the end", "int i = t;\nwhile (in[i] != -1) i++; // HERE\nout[t] = i;" },
  bounds { "a wide load that is not aligned", "out[t] = ((const int2 *)(in + 1))[t % 8].y + *(const long long *)(in + 1) / 3; // HERE", kind = "misaligned" },
  bounds { "an assertion, with a barrier after it", "assert(t != 5); // HERE\n__syncthreads();\nout[t] = 1;", kind = "assert", count = 1 },
  bounds { "a trap", "if (t == n - 1) __trap(); // HERE\n__syncthreads();", kind = "assert" },
  bounds { "an endless loop", "while (in[t] >= 0) out[t]++; // HERE", kind = "timeout" },
  bounds { "a wait for a flag that nobody sets", "while (!atomicAdd(out, 0)) {} // HERE", kind = "timeout", grid = 3 },
  bounds {
    "endless recursion", "f(out + t, 0);", kind = "stack-overflow",
    before = "__device__ void f(int *p, int i) { if (i == -1) return; f(p, i + 1); *p = *p * 3 + i; } // HERE",
  },

  { "a local overrun that the optimiser deletes", "int a[4];\nfor (int i = 0; i <= 4; i++) a[i] = i; // HERE\nout[t] = a[1];", kind = "out-of-bounds", is_deleted = true },
  {
    "a constant index that lands in the next local array", "int a[4], b[4];\nfor (int i = 0; i < 4; i++) a[i] = b[i] = i;\n"
      .. "a[4] = t; // HERE\nout[t] = a[t % 4] + b[t % 4];", kind = "out-of-bounds", buffer = "a", is_deleted = true,
  },
  { "a shared scalar that is never written", "__shared__ int s;\nout[t] = s; // HERE", kind = "uninitialized", is_deleted = true },
  { "a variable that is never set", "int sum;\nfor (int i = 0; i < n; i++) sum += in[i]; // HERE\nout[t] = sum;", kind = "uninitialized", is_deleted = true },
  { "a loop that steps over its end", "int i = 0;\nwhile (i != n + 1) i += 2; // HERE\nout[t] = 1;", kind = "timeout", is_deleted = true },
  { "a use after free", "int *p = (int *)malloc(8);\np[0] = t;\nout[0] = (long long)p;\nfree(p);\nout[t] = ((volatile int *)p)[0]; // HERE", kind = "out-of-bounds", cause = "freed", block = 1 },
  { "a local array that is partly set", "int a[8];\nfor (int i = 0; i < n / 16; i++) a[i] = i;\nout[t] = a[t % 8]; // HERE", kind = "uninitialized" },
  { "a branch on what was never written", "__shared__ int s[64];\nif (t < 9) s[t] = 1;\n__syncthreads();\nif (s[t] == 1) out[t] = 1; // HERE", kind = "uninitialized", buffer = "s", index = 9 },
  { "count++ from every thread", "out[0]++; // HERE", kind = "race", buffer = "out" },
  { "count++ from one thread of each block", "if (!t) out[0]++; // HERE", kind = "race", grid = 40 },
  { "a read that comes before the write", "if (blockIdx.x == 0) out[1 + t % 2] = out[0];\nelse if (!t) out[0] = 1; // HERE", kind = "race", grid = 2, index = 0 },
  { "the same value, which one of them reads", "out[0] = 1; // HERE\n__threadfence_block();\nif (t == 9) out[1] = ((volatile int *)out)[0];", kind = "race" },
  { "a counter cleared with no barrier", "__shared__ int s;\nif (!t) s = 0; // HERE\natomicAdd(&s, 1); // HERE\n__syncthreads();\nout[t] = s;", kind = "race" },
  { "neighbouring bytes read as one word", "((char *)out)[t] = t; // HERE\nif (t == 40) out[63] = out[0];", kind = "race" },
  { "a lock with no fences", "if (t) return;\nwhile (atomicCAS(out, 0, 1)) {}\nout[1]++; // HERE\natomicExch(out, 0);", kind = "race", grid = 4, index = 1 },
  { "a fence for the block, between blocks", "if (t) return;\nwhile (atomicCAS(out, 0, 1)) {}\n__threadfence_block();\nout[1]++; // HERE\n__threadfence_block();\natomicExch(out, 0);", kind = "race", grid = 4 },
  { "an atomic for the block, between blocks", "atomicAdd_block(out, 1); // HERE", kind = "race", grid = 2 },
  { "lanes that share with no __syncwarp", "__shared__ int s[64];\ns[t] = t; // HERE\nout[t] = s[t ^ 1];", kind = "race", severity = "error" },
  {
    "volatile warp-synchronous code", "__shared__ volatile int s[64];\ns[t] = t;\n__syncthreads();\n"
      .. "if (t < 32) for (int d = 16; d; d /= 2) s[t] += s[t + d]; // HERE\nif (!t) out[0] = s[0];", kind = "race", severity = "warning",
  },
  {
    "a copy that is read before it is waited for", "__shared__ int s[64];\n__pipeline_memcpy_async(s + t, in + t, 4);\n"
      .. "__pipeline_commit();\nout[t] = s[t]; // HERE", before = "#include <cuda_pipeline.h>", kind = "uninitialized",
  },
  {
    "a barrier inside a reduction's condition", "__shared__ int s[64];\ns[t] = t;\n__syncthreads();\nfor (int d = n / 2; d; d /= 2)\n"
      .. "  if (t < d) { s[t] += s[t + d]; __syncthreads(); } // HERE\nif (!t) out[0] = s[0];", kind = "barrier",
  },
  { "a full mask from half a warp", "int v = t;\nif (t % 32 < 16) v = __shfl_xor_sync(~0u, v, 1); // HERE\n__syncthreads();\nout[t] = v;", kind = "barrier" },
  { "a shuffle from a lane that has left", "if (t >= 20) return;\nout[t] = __shfl_down_sync(~0u, t, 4); // HERE", kind = "barrier", count = 4 },
  { "barriers that wait for each other", 'if (t < 32) asm volatile("bar.sync 1, 64;"); // HERE\nelse asm volatile("bar.sync 2, 64;");', kind = "barrier" },
  { "a remainder by zero", "out[t] = 1000000000000ll % in[t]; // HERE", kind = "division-by-zero", count = 1 },
}

mistakes.right = {
  { "threads that all store one value", "if (in[t] > 3) out[0] = 1;", grid = 20, first = 1 },
  {
    "the last block adds up what the others wrote", "__shared__ bool last;\nif (!t) {\n  out[2 + blockIdx.x] = blockIdx.x;\n  __threadfence();\n"
      .. "  last = atomicAdd(out + 1, 1) == gridDim.x - 1;\n}\n__syncthreads();\nif (last && t < gridDim.x) atomicAdd(out, out[2 + t]);",
    grid = 60, first = 1770,
  },
  {
    "each thread fences, and one signals after a barrier", "if (blockIdx.x) {\n  if (t > 1) out[t] = t;\n  __threadfence();\n  __syncthreads();\n"
      .. "  if (!t) *(volatile int *)(out + 1) = 1;\n} else if (!t) {\n  while (!*(volatile int *)(out + 1)) {}\n  __threadfence();\n  out[0] = out[63];\n}",
    grid = 2, first = 63,
  },
  {
    "release and acquire", "cuda::atomic_ref<int, cuda::thread_scope_device> turn(out[1]);\nif (t) return;\n"
      .. "while (turn.load(cuda::memory_order_acquire) != gridDim.x - 1 - blockIdx.x) {}\nout[0]++;\nturn.store(gridDim.x - blockIdx.x, cuda::memory_order_release);",
    before = "#include <cuda/atomic>", grid = 9, first = 9,
  },
  { "a compare-and-swap that starts from a plain read", "int old = out[0], seen;\ndo { seen = old; old = atomicCAS(out, seen, seen + 2); } while (old != seen);", grid = 3, first = 384 },
  { "a test before an atomic maximum", "if (in[t] > out[0]) atomicMax(out, in[t]);", grid = 3, first = 63 },
  { "a speculated read of what another thread writes", "__shared__ int s[64];\ns[t] = t;\nout[t] = n > 100 ? s[5] : 3;", first = 3 },
  { "an early return that stores", "__shared__ int s[64];\nif (t >= n - 9) { out[t] = 0; return; }\ns[t] = t;\n__syncthreads();\nout[t] = s[54 - t];", first = 54 },
  { "lanes that meet in part", "__shared__ int s[64];\ns[t] = t;\n__syncwarp(0xfu << (t & 28));\nout[t] = s[t ^ 3];", first = 3 },
  {
    "a producer and a consumer at named barriers", '__shared__ int s[32];\nif (t >= 32) { s[t - 32] = t; asm volatile("bar.arrive 1, 64;" ::: "memory"); }\n'
      .. 'else { asm volatile("bar.sync 1, 64;" ::: "memory"); out[t] = s[t]; }', first = 32,
  },
  {
    "a grid that synchronises", "if (!t) out[1 + blockIdx.x] = blockIdx.x;\ncooperative_groups::this_grid().sync();\nif (!t && !blockIdx.x) out[0] = out[7];",
    before = "#include <cooperative_groups.h>", grid = 7, first = 6,
  },
  {
    "a tile of two warps", "auto tile = cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block());\n"
      .. "int sum = cooperative_groups::reduce(tile, t, cooperative_groups::plus<int>());\nif (t < 64) out[t] = sum;",
    before = "#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>", block = 128, first = 2016,
  },
  {
    "memcpy_async with a cuda::barrier", "__shared__ alignas(16) int s[64];\n__shared__ cuda::barrier<cuda::thread_scope_block> b;\nif (!t) init(&b, 64);\n"
      .. "__syncthreads();\ncuda::memcpy_async(cooperative_groups::this_thread_block(), s, in, cuda::aligned_size_t<16>(256), b);\nb.arrive_and_wait();\nout[t] = s[63 - t];",
    before = "#include <cooperative_groups.h>\n#include <cuda/barrier>", first = 63,
  },
  {
    "CUB on a tile that is not full", "using Load = cub::BlockLoad<int, 64, 2, cub::BLOCK_LOAD_TRANSPOSE>;\nusing Store = cub::BlockStore<int, 64, 2, cub::BLOCK_STORE_TRANSPOSE>;\n"
      .. "__shared__ Load::TempStorage a;\n__shared__ Store::TempStorage b;\nint v[2];\nLoad(a).Load(in + 5, v, n - 9);\nStore(b).Store(out, v, n - 9);",
    before = "#include <cub/block/block_load.cuh>\n#include <cub/block/block_store.cuh>", first = 5,
  },
  {
    "a list from malloc", "Node *head = nullptr;\nfor (int i = 0; i < n / 16; i++) head = new Node{head, i};\n"
      .. "while (head) { Node *next = head->next; out[t] += head->value; delete head; head = next; }",
    before = "struct Node { Node *next; int value; };", first = 6,
  },
  {
    "virtual calls on local objects", "A a;\nB b;\nA *p = in[t] & 1 ? &a : &b;\nout[t] = p->f(in);", first = 9,
    before = "struct A { int k = 1; __device__ virtual int f(const int *p) { return p[k]; } };\nstruct B : A { __device__ int f(const int *p) override { return p[k + 8]; } };",
  },
  {
    "structs with padding, copied through shared memory", "__shared__ P s[64];\nP p;\np.c = t, p.d = t;\ns[t] = p;\n__syncthreads();\nP q = s[63 - t];\n__syncthreads();\ns[t] = q;\n__syncthreads();\nout[t] = s[t ^ 1].c + s[t].d;",
    before = "struct P { char c; double d; };", first = 125,
  },
  {
    "a tile through ldmatrix and mma", "__shared__ alignas(16) unsigned short s[16][16];\nfor (int i = t; i < 256; i += 32) s[i / 16][i % 16] = i % 16 < 3 ? 0x4000 : 0;\n__syncwarp();\n"
      .. "unsigned a[4], ones = 0x3c003c00;\nfloat d[4] = {};\n"
      .. 'asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"((unsigned)__cvta_generic_to_shared(&s[t % 16][t / 16 * 8])));\n'
      .. 'asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%8}, {%0,%1,%2,%3};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(ones));\n'
      .. "out[t] = d[0] + d[3];", block = 32, first = 12,
  },
  {
    "a struct with pointers, through a call and back", "S s = pass({{out, out + 1, out + 2, out + 3, out + 4, out}, t}, in[5]);\nif (t < 64) s.p[in[5]][t] = s.k + 7;", first = 12,
    before = "struct S { int *p[6]; int k; };\n__device__ __noinline__ S pass(S s, int i) { s.p[i] = s.p[i - 5]; s.k += i; return s; }",
  },
  {
    "bit-fields set one by one", "__shared__ F s[64];\ns[t].a = 3;\n__syncthreads();\ns[63 - t].b = in[5];\n__syncthreads();\nout[t] = s[t].a + s[t].b;",
    before = "struct F { unsigned a : 3, b : 4, unused : 20; };", first = 8,
  },
  {
    "a load that is widened past the end of its array", "extern __shared__ int4 s[];\nif (t < 3) ((int *)s)[t] = t + 1;\n__syncthreads();\n"
      .. "const int4 &v = s[in[0]];\nout[t] = v.x + v.y + v.z;", shared = 12, first = 6,
  },
  { "a 128-bit compare-and-swap", "if (!t) atomicCAS((W *)out, W{0, 0}, W{5, 6});", before = "struct alignas(16) W { long long a, b; };", first = 5 },
  {
    "a pipeline of asynchronous copies", "auto block = cooperative_groups::this_thread_block();\n__shared__ int s[64];\n"
      .. "__shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;\nauto p = cuda::make_pipeline(block, &state);\n"
      .. "for (int r = 0; r < 4; r++) {\n  p.producer_acquire();\n  cuda::memcpy_async(block, s + r % 2 * 32, in + r * 8, 128, p);\n  p.producer_commit();\n"
      .. "  p.consumer_wait();\n  out[t] += s[r % 2 * 32 + 31 - t % 32];\n  p.consumer_release();\n}",
    before = "#include <cooperative_groups.h>\n#include <cuda/pipeline>\n#pragma nv_diag_suppress static_var_with_dynamic_init", first = 172,
  },
  {
    "a group of the lanes that took a branch", "if (t % 3 == 0) {\n  auto g = cooperative_groups::coalesced_threads();\n"
      .. "  int sum = cooperative_groups::reduce(g, 2, cooperative_groups::plus<int>());\n  if (!g.thread_rank()) atomicAdd(out, sum);\n}",
    before = "#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>", first = 44,
  },
  {
    "CUB's sort and its sum of the valid items", "using Sort = cub::BlockRadixSort<int, 64, 1>;\nusing Sum = cub::BlockReduce<int, 64>;\n"
      .. "__shared__ union { Sort::TempStorage a; Sum::TempStorage b; } s;\nint v[1] = {-in[t]}, w;\nSort(s.a).Sort(v);\n__syncthreads();\n"
      .. "if (t < n - 61) w = v[0];\nw = Sum(s.b).Sum(w, n - 61);\nif (!t) out[0] = -w;",
    before = "#include <cub/block/block_radix_sort.cuh>\n#include <cub/block/block_reduce.cuh>", first = 186,
  },
  { "half-precision atomics", "atomicAdd((__half *)out, __float2half(1));\natomicAdd((__nv_bfloat162 *)out + 1, __float2bfloat162_rn(1));", before = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>", first = 0x5400 },
  { "a switch that becomes a table", "switch (in[t] + 2) { case 0: out[t] = in[9]; break; case 1: out[t] = 5; case 2: out[t] += in[4]; break; case 3: return; case 4: out[t]--; }", first = 4 },
  { "recursion that ends", "out[t] = fib(in[12]);", before = "__device__ int fib(int i) { return i < 2 ? i : fib(i - 1) + fib(i - 2); }", first = 144 },
  { "a pointer past the end, stepped back", "__shared__ const int *end;\nif (!t) end = in + n;\n__syncthreads();\nout[t] = end[-1 - t];", first = 63 },
  {
    "a kernel that needs every register", "int v[56];\n#pragma unroll\nfor (int i = 0; i < 56; i++) v[i] = in[(t + i * n / 64) % 64];\n__syncthreads();\nint s = 0;\n"
      .. "#pragma unroll\nfor (int i = 0; i < 56; i++) s += v[i] * v[55 - i] * in[0] + v[i];\nif (t < 64) out[t] = s;", block = 512, first = 1540,
  },
}

function mistakes.assert_finds(case, report)
  for _, finding in ipairs(type(report) == "table" and report.findings or {}) do
    local matches = (finding.source or ""):find("// HERE", 1, true)
    for _, field in ipairs({ "kind", "severity", "cause", "buffer", "index", "count" }) do
      matches = matches and (case[field] == nil or case[field] == finding[field])
    end
    if matches then return finding end
  end
  error(("no %s finding as expected in: %s"):format(case.kind, report), 2)
end

return mistakes
