/* Whether a launch's shape suits its kernel, as CUDA judges it, and the API's questions about clusters. */
#include <string.h>

#include "runtime/kernels.h"
#include "runtime/report.h"

static cudaError_t check_shape(Kernel *kernel, const LaunchShape *shape, bool is_cooperative) {
  static const uint32_t MAX_GRID[] = {INT32_MAX, UINT16_MAX, UINT16_MAX},
                        MAX_BLOCK[] = {1024, 1024, 64};
  const uint32_t *block = shape->block;
  for (int i = 0; i < 3; i++) {
    if (!shape->grid[i] || shape->grid[i] > MAX_GRID[i])
      return calls_fail(cudaErrorInvalidValue, "a grid has 1 to %u blocks along %c; got %u",
                        MAX_GRID[i], "xyz"[i], shape -> grid[i]);
    if (!block[i] || block[i] > MAX_BLOCK[i])
      return calls_fail(cudaErrorInvalidValue, "a block has 1 to %u threads along %c; got %u",
                        MAX_BLOCK[i], "xyz"[i], block[i]);
  }
  const uint32_t most =
      kernel->source->max_threads ? MIN(kernel->source->max_threads, MAX_BLOCK[0]) : MAX_BLOCK[0];
  if (shape_threads(shape) > most)
    return calls_fail(cudaErrorInvalidValue, "a block has at most %u threads%s; %u x %u x %u is %u",
                      most,
                      kernel->source->max_threads ? ", by the kernel's __launch_bounds__" : "",
                      block[0], block[1], block[2], shape_threads(shape));
  if (kernel->static_shared_bytes > DEFAULT_SHARED_BYTES)
    return calls_fail(
        cudaErrorInvalidPtx,
        "a kernel may declare at most %d bytes of shared memory, and this one has %zu",
        DEFAULT_SHARED_BYTES, kernel->static_shared_bytes);
  kernels_ask_assembler(kernel, is_cooperative ? 0 : shape_threads(shape));
  if (kernel->refusal) return calls_fail(cudaErrorInvalidPtx, "%s", kernel->refusal);
  if (shape_threads(shape) > kernels_max_threads(kernel))
    return calls_fail(cudaErrorLaunchOutOfResources,
                      "each thread needs %d registers, so a block has at most %u threads; got %u",
                      kernel->needs.registers, kernels_max_threads(kernel), shape_threads(shape));
  if (shape->shared_bytes > kernel->max_dynamic_bytes)
    return calls_fail(cudaErrorInvalidValue,
                      "the kernel may have %zu bytes of dynamic shared memory, unless "
                      "cudaFuncSetAttribute allows more; got %zu",
                      kernel->max_dynamic_bytes, shape->shared_bytes);
  const size_t resident =
      (size_t)SIM_MULTIPROCESSORS *
      (size_t)kernels_occupancy(kernel, shape_threads(shape), shape->shared_bytes);
  if (is_cooperative && shape_blocks(shape) > resident)
    return calls_fail(cudaErrorCooperativeLaunchTooLarge,
                      "the device holds %zu of these blocks at once; got %zu", resident,
                      (size_t)shape_blocks(shape));
  return cudaSuccess;
}

static unsigned most_cluster_blocks(const Kernel *kernel) {
  return kernel->allows_large_clusters ? MAX_CLUSTER_BLOCKS : PORTABLE_CLUSTER_BLOCKS;
}

/* The attributes that are passed over only tune a launch, or let it start sooner. */
bool kernels_read_shape(const Kernel *kernel, const cudaLaunchConfig_t *config, LaunchShape *shape,
                        bool *is_cooperative, Diag *diag) {
  const dim3 grid = config->gridDim, block = config->blockDim;
  *shape = (LaunchShape){.grid = {grid.x, grid.y, grid.z},
                         .block = {block.x, block.y, block.z},
                         .shared_bytes = config->dynamicSmemBytes};
  *is_cooperative = false;
  for (const cudaLaunchAttribute *a = config->attrs; a && a < config->attrs + config->numAttrs;
       a++) {
    *is_cooperative |= a->id == cudaLaunchAttributeCooperative && a->val.cooperative;
    if (a->id == cudaLaunchAttributeClusterDimension)
      memcpy(shape->cluster, &a->val.clusterDim, sizeof shape->cluster);
    if (!report_settings()->is_on_gpu && (a->id == cudaLaunchAttributeProgrammaticEvent ||
                                          a->id == cudaLaunchAttributeLaunchCompletionEvent))
      calls_refuse("cush does not support a launch that records an event");
  }
  PtxFunction wanted = *kernel->source;
  memcpy(wanted.cluster, kernel->cluster, sizeof wanted.cluster);
  return shape_settle_cluster(shape, &wanted, most_cluster_blocks(kernel), diag);
}

cudaError_t kernels_configure(Kernel *kernel, const cudaLaunchConfig_t *config, LaunchShape *shape,
                              bool *is_cooperative) {
  NEED(config);
  Diag diag;
  const bool has_cluster = kernels_read_shape(kernel, config, shape, is_cooperative, &diag);
  TRY(check_shape(kernel, shape, *is_cooperative));
  return has_cluster ? cudaSuccess : calls_fail(cudaErrorInvalidClusterSize, "%s", diag.message);
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int *clusterSize, const void *func,
                                                 const cudaLaunchConfig_t *launchConfig) {
  KERNEL_CALL(func);
  NEED(clusterSize);
  NEED(launchConfig);
  const unsigned *own = kernel->cluster;
  *clusterSize = (int)(own[0] ? own[0] * own[1] * own[2] : most_cluster_blocks(kernel));
  return cudaSuccess;
}

/* A cluster stays within one group of multiprocessors. How large those are differs from card to card. */
cudaError_t cudaOccupancyMaxActiveClusters(int *numClusters, const void *func,
                                           const cudaLaunchConfig_t *launchConfig) {
  static const unsigned GROUPS[] = {18, 18, 16, 16, 16, 16, 16, 16};
  KERNEL_CALL(func);
  NEED(numClusters);
  LaunchShape shape = {.cluster_blocks = 1};
  kernels_ask_assembler(kernel, 0);
  TRY(kernels_configure(kernel, launchConfig, &shape, &(bool){false}));
  const unsigned each =
      (unsigned)kernels_occupancy(kernel, shape_threads(&shape), shape.shared_bytes);
  *numClusters = 0;
  for (size_t i = 0; i < COUNT_OF(GROUPS); i++)
    *numClusters += (int)(GROUPS[i] * each / shape.cluster_blocks);
  return cudaSuccess;
}
