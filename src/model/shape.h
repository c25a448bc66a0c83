/* shape.h: how a launch's threads fall into blocks, and its blocks into clusters. */
#ifndef CUSH_MODEL_SHAPE_H
#define CUSH_MODEL_SHAPE_H

#include "ptx/ptx.h"

enum { MAX_CLUSTER_BLOCKS = 16, PORTABLE_CLUSTER_BLOCKS = 8 };

typedef struct {
  uint32_t grid[3], block[3];
  size_t shared_bytes;
  uint32_t cluster[3];     /* zeros if the launch names none */
  uint32_t cluster_blocks; /* their product, or 1; shape_settle_cluster sets it */
} LaunchShape;

static inline uint32_t shape_threads(const LaunchShape *shape) {
  return shape->block[0] * shape->block[1] * shape->block[2];
}
static inline uint64_t shape_blocks(const LaunchShape *shape) {
  return (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2];
}

/* Takes the kernel's own cluster if the launch names none. Fails, saying why, if they do not suit. */
bool shape_settle_cluster(LaunchShape *shape, const PtxFunction *kernel, unsigned max_blocks,
                          Diag *diag);

/* Blocks, clusters and ranks are all numbered with x fastest. These need a settled shape. */
typedef struct {
  uint64_t cluster;
  uint32_t rank;
} ClusterPlace;

uint64_t shape_block_at(const LaunchShape *shape, ClusterPlace place);
ClusterPlace shape_place_of(const LaunchShape *shape, uint64_t block);

#endif
