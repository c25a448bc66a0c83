// Clusters: their registers, every way into another block's shared memory, and the launches that fail.
#include <cooperative_groups.h>

#include "digest.cuh"

namespace cg = cooperative_groups;

const int THREADS = 64, FACTS = 24;

__device__ unsigned offset_of(const void *p) { return __cvta_generic_to_shared(p); }
__device__ unsigned in_block(const void *p, unsigned rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(offset_of(p)), "r"(rank));
  return address;
}
__device__ int block_number() {
  return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

#define READ(name) asm volatile("mov.u32 %0, %%" name ";" : "=r"(*out++));
#define READ_AXES(name) READ(name ".x") READ(name ".y") READ(name ".z")

__global__ void registers(unsigned *out) {
  __shared__ int word;
  out += FACTS * block_number();
  READ_AXES("clusterid")
  READ_AXES("nclusterid") READ_AXES("cluster_ctaid") READ_AXES("cluster_nctaid");
  READ("cluster_ctarank") READ("cluster_nctarank");
  asm("{ .reg .pred p; mov.pred p, %%is_explicit_cluster; selp.b32 %0, 1, 0, p; }" : "=r"(*out++));
  const cg::cluster_group cluster = cg::this_cluster();
  const unsigned last = cluster.num_blocks() - 1;
  int *far = cluster.map_shared_rank(&word, last);
  *out++ = cluster.query_shared_rank(far), *out++ = cluster.query_shared_rank(&word);
  *out++ = __isShared(far), *out++ = __isClusterShared(far), *out++ = __isClusterShared(out);
  *out++ = far == &word, *out++ = offset_of(&word), *out++ = in_block(&word, last);
  asm("getctarank.shared::cluster.u32 %0, %1;" : "=r"(*out) : "r"(in_block(&word, last)));
}

__global__ void exchange(unsigned *out) {
  __shared__ uint4 mine[THREADS], inbox[THREADS];
  __shared__ unsigned tally[THREADS], *pointer;
  __shared__ uint64_t gate;
  const cg::cluster_group cluster = cg::this_cluster();
  const unsigned t = threadIdx.x, count = cluster.num_blocks(), rank = cluster.block_rank();
  const unsigned next = (rank + 1) % count, seed = 1000 * block_number() + t;
  mine[t] = {seed, seed * 3, seed ^ 77, ~seed}, tally[t] = t;
  if (!t)
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(offset_of(&gate)), "r"(THREADS)
                 : "memory");
  asm volatile("fence.proxy.async;" ::: "memory");
  cluster.sync();

  unsigned sum = cluster.map_shared_rank(mine, t % count)[THREADS - 1 - t].y, old;
  asm volatile("ld.shared::cluster.u32 %0, [%1+8];"
               : "=r"(old)
               : "r"(in_block(mine + t, next))
               : "memory");
  asm volatile("red.relaxed.cluster.shared::cluster.add.u32 [%0], %1;" ::"r"(
                   in_block(tally + t / 2, t % count)),
               "r"(old)
               : "memory");
  if (!t) *cluster.map_shared_rank(&pointer, next) = tally;
  cluster.sync();
  sum += pointer[t];
  cluster.sync();

  const unsigned far_gate = in_block(&gate, next);
  for (int phase = 0; phase < 4; phase++) {
    const unsigned to = in_block(inbox + t, next), from = offset_of(mine + t);
    asm volatile("mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [%0], %1;" ::"r"(
                     far_gate),
                 "r"(phase == 1 ? 4 : 16)
                 : "memory");
    if (phase == 0)
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %2, 5}, "
          "[%1];" ::"r"(to),
          "r"(far_gate), "r"(sum), "r"(seed)
          : "memory");
    if (phase == 1)
      asm volatile(
          "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], "
          "%2, [%1];" ::"r"(to),
          "r"(far_gate), "r"(seed)
          : "memory");
    if (phase == 2)
      asm volatile(
          "cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.xor.b32 "
          "[%0], [%2], 16, [%1];" ::"r"(to),
          "r"(far_gate), "r"(from)
          : "memory");
    if (phase == 3)
      asm volatile(
          "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%2], 16, "
          "[%1];" ::"r"(to),
          "r"(far_gate), "r"(from)
          : "memory");
    for (int done = 0; !done;)
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2; "
          "selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(offset_of(&gate)), "r"(phase % 2)
          : "memory");
    const uint4 got = inbox[t ^ 1];
    sum = sum * 31 + got.x + got.y * 3 + got.z * 5 + got.w * 7;
    asm volatile("fence.proxy.async;" ::: "memory");
    cluster.sync();
  }
  out[block_number() * THREADS + t] = sum;
}

__global__ void __cluster_dims__(2, 1, 1) in_pairs(unsigned *) {}
__global__ void __cluster_dims__() in_any(unsigned *) {}
__global__ void __launch_bounds__(THREADS, 1, 2) in_two_at_most(unsigned *) {}

unsigned *results;

cudaLaunchConfig_t shaped(dim3 grid, dim3 cluster, int threads) {
  static cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  return {grid, dim3(threads), 0, nullptr, &attribute, cluster.x != 0};
}

cudaError_t launch(void (*kernel)(unsigned *), dim3 grid, dim3 cluster, int threads = 1) {
  const cudaLaunchConfig_t config = shaped(grid, cluster, threads);
  return cudaLaunchKernelEx(&config, kernel, results);
}

int main(int argc, char **argv) {
  dump_folder = argv[1];
  cudaMalloc(&results, 64 * THREADS * sizeof *results);
  STATUS(launch(exchange, 16, 16, THREADS));
  for (auto kernel : {registers, exchange})
    STATUS(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  const dim3 SHAPES[][2] = {{3, 0},  {2, 1}, {6, 3}, {{4, 6}, {2, 3}}, {{2, 4, 4}, {2, 2, 2}},
                            {32, 16}};
  for (const auto &[grid, cluster] : SHAPES) {
    const std::string name = named(" of %u x %u x %u", cluster.x, cluster.y, cluster.z);
    const int blocks = grid.x * grid.y * grid.z;
    launch(registers, grid, cluster);
    digest_device("registers" + name, results, blocks * FACTS * sizeof *results);
    if (cluster.x < 2) continue;
    launch(exchange, grid, cluster, THREADS);
    digest_device("exchange" + name, results, blocks * THREADS * sizeof *results);
  }
  STATUS(launch(registers, 5, 2));
  STATUS(launch(registers, {4, 3}, {2, 2}));
  STATUS(launch(registers, 17, 17));
  STATUS(launch(in_pairs, 4, 0));
  STATUS(launch(in_pairs, 3, 0));
  STATUS(launch(in_pairs, 4, 2));
  STATUS(launch(in_pairs, 4, 4));
  STATUS(launch(in_any, 4, 0));
  STATUS(launch(in_any, 4, 4));
  STATUS(launch(in_two_at_most, 4, 4));
  cudaFuncAttributes attributes;
  STATUS(cudaFuncGetAttributes(&attributes, in_pairs));
  printf("%d %d %d %d\n", attributes.clusterDimMustBeSet, attributes.requiredClusterWidth,
         attributes.requiredClusterHeight, attributes.nonPortableClusterSizeAllowed);
  STATUS(cudaFuncSetAttribute(in_pairs, cudaFuncAttributeRequiredClusterWidth, 4));
  for (auto axis : {cudaFuncAttributeRequiredClusterWidth, cudaFuncAttributeRequiredClusterHeight,
                    cudaFuncAttributeRequiredClusterDepth})
    STATUS(
        cudaFuncSetAttribute(in_any, axis, axis == cudaFuncAttributeRequiredClusterWidth ? 2 : 1));
  STATUS(launch(in_any, 4, 0));
  STATUS(launch(in_any, 3, 0));
  int most;
  const cudaLaunchConfig_t config = shaped(32, 0, THREADS);
  for (auto kernel : {exchange, in_two_at_most}) {
    STATUS(cudaOccupancyMaxPotentialClusterSize(&most, kernel, &config));
    printf("%d\n", most);
  }
}
