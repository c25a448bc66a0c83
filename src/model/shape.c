#include "model/shape.h"

#include <string.h>

bool shape_settle_cluster(LaunchShape *shape, const PtxFunction *kernel, unsigned max_blocks,
                          Diag *diag) {
  uint32_t *sizes = shape->cluster;
  const unsigned *own = kernel->cluster;
  if (!sizes[0]) memcpy(sizes, own, sizeof shape->cluster);
  shape->cluster_blocks = 1;
  if (!sizes[0])
    return !kernel->needs_clusters ||
           diag_fail(diag, 0,
                     "this kernel has __cluster_dims__, so its launch must give a cluster");
  if (own[0] && memcmp(sizes, own, sizeof shape->cluster) != 0)
    return diag_fail(diag, 0, "this kernel's __cluster_dims__ are %u x %u x %u; got %u x %u x %u",
                     own[0], own[1], own[2], sizes[0], sizes[1], sizes[2]);
  const bool is_bounded = kernel->max_cluster_blocks && kernel->max_cluster_blocks < max_blocks;
  const unsigned most = is_bounded ? kernel->max_cluster_blocks : max_blocks;
  const uint64_t area = (uint64_t)sizes[0] * sizes[1];
  if (!area || !sizes[2] || area > most / sizes[2])
    return diag_fail(diag, 0, "a cluster has 1 to %u blocks%s; got %u x %u x %u", most,
                     is_bounded ? ", by the kernel's __launch_bounds__"
                     : most < MAX_CLUSTER_BLOCKS
                         ? ", unless cudaFuncAttributeNonPortableClusterSizeAllowed is set"
                         : "",
                     sizes[0], sizes[1], sizes[2]);
  for (int i = 0; i < 3; i++)
    if (shape->grid[i] % sizes[i])
      return diag_fail(diag, 0,
                       "a grid is whole clusters, and its %u blocks along %c are no multiple of %u",
                       shape->grid[i], "xyz"[i], sizes[i]);
  shape->cluster_blocks = (uint32_t)area * sizes[2];
  return true;
}

uint64_t shape_block_at(const LaunchShape *shape, ClusterPlace place) {
  if (shape->cluster_blocks == 1) return place.cluster;
  uint64_t block = 0, step = 1;
  for (int i = 0; i < 3; step *= shape->grid[i++]) {
    const uint32_t size = shape->cluster[i], count = shape->grid[i] / size;
    block += step * (place.cluster % count * size + place.rank % size);
    place.cluster /= count, place.rank /= size;
  }
  return block;
}

ClusterPlace shape_place_of(const LaunchShape *shape, uint64_t block) {
  if (shape->cluster_blocks == 1) return (ClusterPlace){block, 0};
  ClusterPlace place = {0}, step = {1, 1};
  for (int i = 0; i < 3; block /= shape->grid[i++]) {
    const uint32_t size = shape->cluster[i], along = (uint32_t)(block % shape->grid[i]);
    place.cluster += step.cluster * (along / size), place.rank += step.rank * (along % size);
    step.cluster *= shape->grid[i] / size, step.rank *= size;
  }
  return place;
}
