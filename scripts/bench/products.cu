// Four ways to c = a * transpose(b), for square matrices whose side is a multiple of 128.
#include <cuda.h>
#include <cuda_fp16.h>

// 256 threads have a tile of 128 x 128, and each keeps 8 x 8 of it in registers.
__global__ void registers(float *c, const float *a, const float *b, int side) {
  __shared__ __align__(16) float as[8][128], bs[8][128];
  const int t = threadIdx.x, row = t / 16 * 8, column = t % 16 * 8;
  float sums[8][8] = {};
  for (int k = 0; k < side; k += 8) {
    const float4 x = *(const float4 *)&a[(blockIdx.y * 128 + t / 2) * side + k + t % 2 * 4],
                 y = *(const float4 *)&b[(blockIdx.x * 128 + t / 2) * side + k + t % 2 * 4];
    for (int i = 0; i < 4; i++)
      as[t % 2 * 4 + i][t / 2] = (&x.x)[i], bs[t % 2 * 4 + i][t / 2] = (&y.x)[i];
    __syncthreads();
    for (int step = 0; step < 8; step++)
      for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) sums[i][j] += as[step][row + i] * bs[step][column + j];
    __syncthreads();
  }
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 8; j++)
      c[(blockIdx.y * 128 + row + i) * side + blockIdx.x * 128 + column + j] = sums[i][j];
}

// In the others, a warpgroup has a tile of 64 x 64.

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)

__device__ unsigned at(const void *p) { return __cvta_generic_to_shared(p); }

__device__ __forceinline__ void multiply(float (&d)[32], const half *a, const half *b) {
  const unsigned long long swizzled = 1ull << 62 | 64ull << 32 | 1 << 16;
  PTX("wgmma.fence.sync.aligned;");
  for (int k = 0; k < 64; k += 16)
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, "
        "%9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, "
        "%27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, 0, 0;"
        : SUMS
        : "l"(swizzled | at(a + k) >> 4 & 0x3fff), "l"(swizzled | at(b + k) >> 4 & 0x3fff));
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : SUMS::"memory");
}

__device__ __forceinline__ void store(float *c, const float (&d)[32], int side) {
  const int t = threadIdx.x, row = blockIdx.y * 64 + t / 32 * 16 + t % 32 / 4;
  for (int i = 0; i < 32; i++)
    c[(row + i / 2 % 2 * 8) * side + blockIdx.x * 64 + i / 4 * 8 + t % 4 * 2 + i % 2] = d[i];
}

__global__ void by_stores(float *c, const half *a, const half *b, int side) {
  __shared__ __align__(1024) half as[4096], bs[4096];
  float d[32] = {};
  for (int k = 0; k < side; k += 64) {
    for (int i = threadIdx.x; i < 4096; i += 128) {
      as[i ^ i / 64 % 8 * 8] = a[(blockIdx.y * 64 + i / 64) * side + k + i % 64];
      bs[i ^ i / 64 % 8 * 8] = b[(blockIdx.x * 64 + i / 64) * side + k + i % 64];
    }
    PTX("fence.proxy.async;");
    __syncthreads();
    multiply(d, as, bs);
    __syncthreads();
  }
  store(c, d, side);
}

__global__ void by_copies(float *c, const half *a, const half *b, int side) {
  __shared__ __align__(1024) half as[4096], bs[4096];
  float d[32] = {};
  for (int k = 0; k < side; k += 64) {
    for (int i = threadIdx.x * 8; i < 4096; i += 1024)
      PTX("cp.async.cg.shared.global [%0], [%1], 16; cp.async.cg.shared.global [%2], [%3], 16;",
          "r"(at(&as[i ^ i / 64 % 8 * 8])), "l"(&a[(blockIdx.y * 64 + i / 64) * side + k + i % 64]),
          "r"(at(&bs[i ^ i / 64 % 8 * 8])),
          "l"(&b[(blockIdx.x * 64 + i / 64) * side + k + i % 64]));
    PTX("cp.async.wait_all; fence.proxy.async;");
    __syncthreads();
    multiply(d, as, bs);
    __syncthreads();
  }
  store(c, d, side);
}

__device__ void load(half *tile, const CUtensorMap &map, int x, int y, unsigned barrier) {
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, "
      "%3}], [%4];",
      "r"(at(tile)), "l"(&map), "r"(x), "r"(y), "r"(barrier));
}

__global__ void by_maps(float *c, const __grid_constant__ CUtensorMap a,
                        const __grid_constant__ CUtensorMap b, int side) {
  __shared__ __align__(1024) half as[4096], bs[4096];
  __shared__ unsigned long long barrier;
  float d[32] = {};
  if (threadIdx.x == 0)
    PTX("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;", "r"(at(&barrier)));
  for (int k = 0; k < side; k += 64) {
    __syncthreads();
    if (threadIdx.x == 0) {
      PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16384;", "r"(at(&barrier)));
      load(as, a, k, blockIdx.y * 64, at(&barrier));
      load(bs, b, k, blockIdx.x * 64, at(&barrier));
    }
    PTX("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }",
        "r"(at(&barrier)), "r"(k / 64 % 2));
    multiply(d, as, bs);
  }
  store(c, d, side);
}
