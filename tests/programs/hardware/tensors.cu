// Tensor maps: loads, stores and reductions in every rank, type and swizzle, and what the encoder refuses.
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstring>

#include "digest.cuh"

const int TENSOR_BYTES = 1 << 15, TILE_BYTES = 1 << 13;
const int TYPE_BYTES[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
const char *const ACTIONS[] = {"load", "store", "add", "min", "max",
                               "inc",  "dec",   "and", "or",  "xor"};
enum { LOAD, STORE, ADD, MIN, MAX, INC, DEC, AND, OR, XOR };

struct Job {
  int action, rank, at[5], bytes, shift;
};

#define COORDINATES_1 "{%3}"
#define COORDINATES_2 "{%3, %4}"
#define COORDINATES_3 "{%3, %4, %5}"
#define COORDINATES_4 "{%3, %4, %5, %6}"
#define COORDINATES_5 "{%3, %4, %5, %6, %7}"
#define IN_RANK(n, opcode, before, after)                                                      \
  if (job.rank == n)                                                                           \
  asm volatile(opcode ".tensor." #n "d" before "[%1, " COORDINATES_##n "]" after ::"r"(place), \
               "l"(map), "r"(gate), "r"(job.at[0]), "r"(job.at[1]), "r"(job.at[2]),            \
               "r"(job.at[3]), "r"(job.at[4])                                                  \
               : "memory")
#define IN_ANY_RANK(...)     \
  {                          \
    IN_RANK(1, __VA_ARGS__); \
    IN_RANK(2, __VA_ARGS__); \
    IN_RANK(3, __VA_ARGS__); \
    IN_RANK(4, __VA_ARGS__); \
    IN_RANK(5, __VA_ARGS__); \
  }
#define REDUCE(ACTION, word) \
  if (job.action == ACTION)  \
  IN_ANY_RANK("cp.reduce.async.bulk", ".global.shared::cta." word ".tile.bulk_group ", ", [%0];")

// A load that brings other than `job.bytes` leaves a mark.
__device__ void transfer(const CUtensorMap *map, uint4 *tile, const Job &job) {
  __shared__ alignas(1024) uint4 staged[TILE_BYTES / 16];
  __shared__ uint64_t barrier;
  const unsigned place = __cvta_generic_to_shared(staged) + job.shift,
                 gate = __cvta_generic_to_shared(&barrier);
  for (int i = threadIdx.x; i < TILE_BYTES / 16; i += blockDim.x) staged[i] = tile[i];
  if (!threadIdx.x) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(gate) : "memory");
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (!threadIdx.x && job.action == LOAD) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map));
    IN_ANY_RANK("cp.async.bulk.prefetch", ".L2.global ", ";");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(gate), "r"(job.bytes)
                 : "memory");
    IN_ANY_RANK("cp.async.bulk", ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], ",
                ", [%2];");
    int done = 0;
    for (int tries = 0; tries < 2000 && !done; tries++, __nanosleep(100))
      asm volatile(
          "{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(gate)
          : "memory");
    if (!done) staged[TILE_BYTES / 16 - 1].w = 0xdeadbeef;
  } else if (!threadIdx.x) {
    if (job.action == STORE)
      IN_ANY_RANK("cp.async.bulk", ".global.shared::cta.bulk_group ", ", [%0];");
    REDUCE(ADD, "add") REDUCE(MIN, "min") REDUCE(MAX, "max") REDUCE(INC, "inc") REDUCE(DEC, "dec");
    REDUCE(AND, "and") REDUCE(OR, "or") REDUCE(XOR, "xor");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
  __syncthreads();
  for (int i = threadIdx.x; i < TILE_BYTES / 16; i += blockDim.x) tile[i] = staged[i];
}

__global__ void by_value(const __grid_constant__ CUtensorMap map, uint4 *tile, Job job) {
  transfer(&map, tile, job);
}

// Gives a map of 2 axes another address, shape and type.
__global__ void rewritten(CUtensorMap *map, char *address, uint4 *tile, Job job) {
  __shared__ alignas(128) CUtensorMap draft;
  const unsigned at = __cvta_generic_to_shared(&draft);
#define REPLACE(field, type, rest) \
  "tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], " rest ";"
  if (!threadIdx.x) {
    draft = *map;
    asm volatile(
        REPLACE("global_address", "b64", "%1") REPLACE("rank", "b32", "2")
            REPLACE("global_dim", "b32", "0, 20") REPLACE("global_dim", "b32", "2, 3")
                REPLACE("global_stride", "b64", "0, 96") REPLACE("global_stride", "b64", "1, 2048")
                    REPLACE("box_dim", "b32", "0, 8") REPLACE("box_dim", "b32", "2, 2")
                        REPLACE("element_stride", "b32", "2, 1") REPLACE("elemtype", "b32", "7")
                            REPLACE("swizzle_mode", "b32", "1") REPLACE("fill_mode", "b32", "1")
                                REPLACE("interleave_layout", "b32", "0")::"r"(at),
        "l"(address)
        : "memory");
  }
  __syncwarp();
  asm volatile(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
      "[%0], [%1], 128;"
      "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map),
      "r"(at)
      : "memory");
  transfer(map, tile, job);
}

#define BULK(word)                                                        \
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group." word \
               " [%0], [%1], 64;" ::"l"(to += 4),                         \
               "r"(from)                                                  \
               : "memory")

__global__ void reduce_without_map(uint4 *to, const uint4 *tile) {
  __shared__ uint4 staged[4];
  for (int i = 0; i < 4; i++) staged[i] = tile[i];
  const unsigned from = __cvta_generic_to_shared(staged);
  asm volatile("fence.proxy.async;" ::: "memory");
  BULK("add.u32");
  BULK("add.s32");
  BULK("add.u64");
  BULK("add.f32");
  BULK("add.f64");
  BULK("add.noftz.f16");
  BULK("add.noftz.bf16");
  BULK("min.s32");
  BULK("max.u32");
  BULK("min.u64");
  BULK("max.s64");
  BULK("min.f16");
  BULK("max.bf16");
  BULK("inc.u32");
  BULK("dec.u32");
  BULK("and.b32");
  BULK("or.b64");
  BULK("xor.b32");
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

struct Shape {
  int type = 7, rank = 2, offset = 0, interleave = 0, swizzle = 0, promotion = 0, fill = 0;
  cuuint64_t sizes[6] = {24, 10, 2, 2, 2, 2}, strides[5] = {128, 2048, 4096, 8192, 16384};
  cuuint32_t box[6] = {8, 4, 1, 1, 1, 1}, steps[6] = {1, 1, 1, 1, 1, 1};
};

char *tensor;
uint4 *tile;

CUresult encode(CUtensorMap *map, const Shape &s) {
  return cuTensorMapEncodeTiled(
      map, (CUtensorMapDataType)s.type, s.rank, tensor + s.offset, s.sizes, s.strides, s.box,
      s.steps, (CUtensorMapInterleave)s.interleave, (CUtensorMapSwizzle)s.swizzle,
      (CUtensorMapL2promotion)s.promotion, (CUtensorMapFloatOOBfill)s.fill);
}

// No word is a NaN or an infinity in any type, and some are subnormal.
void refill(void *to, size_t bytes) {
  std::vector<uint16_t> words(bytes / 2);
  for (uint16_t &word : words) word = draw(1 << 16) & (draw(8) ? 0xbfff : 0x807f);
  cudaMemcpy(to, words.data(), bytes, cudaMemcpyDefault);
}

int box_bytes(const Shape &s) {
  int bytes = s.interleave ? 8 << s.interleave : TYPE_BYTES[s.type];
  for (int axis = 0; axis < s.rank; axis++)
    if (!s.interleave || axis != s.rank - 2)
      bytes *= (s.box[axis] + s.steps[axis] - 1) / s.steps[axis];
  return bytes;
}

void finish(const std::string &name, int action) {
  digest_device(name, action == LOAD ? (void *)tile : tensor,
                action == LOAD ? TILE_BYTES : TENSOR_BYTES);
}

void try_job(int action, const Shape &s, const char *more = "") {
  static int count;
  Job job = {
      action, s.rank, {}, box_bytes(s), (int)draw(4) * (s.swizzle && count % 2 ? 1024 : 128)};
  for (int axis = 0; axis < s.rank; axis++)
    job.at[axis] = action == LOAD && !draw(3) ? -(int)draw(s.box[axis]) : draw(s.sizes[axis]);
  if (!s.interleave) job.at[0] &= -16 / TYPE_BYTES[s.type];
  const std::string name = named("%d %s type %d rank %d swizzle %d fill %d%s", count++,
                                 ACTIONS[action], s.type, s.rank, s.swizzle, s.fill, more);
  CUtensorMap map;
  if (CUresult error = encode(&map, s)) return (void)printf("%s: error %d\n", name.c_str(), error);
  refill(tensor, TENSOR_BYTES), refill(tile, TILE_BYTES);
  by_value<<<1, 32>>>(map, tile, job);
  finish(name, action);
}

Shape any_shape(int type, int rank, int swizzle) {
  Shape s;
  const int unit = 16 / TYPE_BYTES[type];
  s.type = type, s.rank = rank, s.swizzle = swizzle, s.offset = 16 * draw(4);
  s.sizes[0] = unit * (2 + draw(7)), s.sizes[1] = 3 + draw(12);
  s.box[0] = unit * (swizzle ? 1 << swizzle : 1 + draw(6)), s.box[1] = 1 + draw(rank > 3 ? 3 : 12);
  for (int axis = 2; axis < rank; axis++) s.box[axis] = 1 + draw(2);
  return s;
}

void try_jobs() {
  for (int action : {LOAD, STORE}) {
    for (int rank = 1; rank <= 5; rank++)
      for (int i = 0; i < 8; i++) try_job(action, any_shape(draw(10), rank, i % 4));
    for (int type = 0; type < 13; type++) {
      Shape s = any_shape(type, 2, 0);
      s.fill = type > 5, s.sizes[0] -= 1;
      s.box[0] = s.sizes[0] + 1;
      try_job(action, s, " ragged");
    }
    for (int i = 0; i < 6; i++) {
      Shape s = any_shape(2, 3, i % 4);
      s.steps[1] = 2 + draw(3), s.steps[2] = 1 + draw(2), s.box[1] += 4;
      try_job(action, s, " stepping");
    }
    for (int swizzle = 1; swizzle < 4; swizzle++) {
      Shape s = any_shape(1, 2, swizzle);
      s.box[0] /= 2, s.box[1] = 9;
      try_job(action, s, " narrow");
    }
  }
  for (int type : {2, 3, 4, 5, 6, 7, 8, 9, 10})
    for (int action = ADD; action <= XOR; action++)
      if (action == ADD                    ? type != 5
          : action == MIN || action == MAX ? type < 7 || type == 9
          : action == INC || action == DEC ? type == 2
                                           : type < 5)
        try_job(action, any_shape(type, 1 + draw(3), draw(4)));
  refill(tensor, TENSOR_BYTES), refill(tile, TILE_BYTES);
  reduce_without_map<<<1, 1>>>((uint4 *)tensor, tile);
  finish("reductions without a map", ADD);

  CUtensorMap map, *on_device;
  Shape s;
  s.type = 1;
  encode(&map, s);
  cudaMalloc(&on_device, sizeof map);
  cudaMemcpy(on_device, &map, sizeof map, cudaMemcpyDefault);
  rewritten<<<1, 32>>>(on_device, tensor + 64, tile, {LOAD, 3, {16, 1, 2}, 8 * 4 * 2 * 4, 0});
  finish("rewritten by a kernel", LOAD);
  STATUS(cuTensorMapReplaceAddress(&map, tensor + 8));
  STATUS(cuTensorMapReplaceAddress(&map, tensor + 256));
  by_value<<<1, 32>>>(map, tile, {LOAD, 2, {8, 1}, box_bytes(s), 0});
  finish("moved by the host", LOAD);
}

#define TRY(...)                                            \
  do {                                                      \
    Shape s;                                                \
    __VA_ARGS__;                                            \
    printf("%s: %d\n", #__VA_ARGS__, (int)encode(maps, s)); \
  } while (0)

void try_errors() {
  alignas(64) CUtensorMap maps[2];
  TRY(s.rank = 0);
  TRY(s.rank = 5);
  TRY(s.rank = 6);
  TRY(s.type = 13);
  TRY(s.type = 16);
  TRY(s.offset = 8);
  TRY(s.sizes[1] = 0);
  TRY(s.sizes[1] = 1ull << 32);
  TRY(s.sizes[1] = (1ull << 32) + 1);
  TRY(s.strides[0] = 100);
  TRY(s.strides[0] = 16);
  TRY(s.strides[0] = 0);
  TRY(s.strides[0] = 1ull << 40);
  TRY(s.box[1] = 0);
  TRY(s.box[1] = 256);
  TRY(s.box[1] = 257);
  TRY(s.box[0] = 6);
  TRY(s.box[0] = 256, s.box[1] = 227);
  TRY(s.box[0] = 256, s.box[1] = 228);
  TRY(s.box[0] = 256, s.box[1] = 229);
  TRY(s.box[0] = 256, s.box[1] = 256);
  TRY(s.steps[1] = 0);
  TRY(s.steps[1] = 8);
  TRY(s.steps[1] = 9);
  TRY(s.steps[0] = 0);
  TRY(s.steps[0] = 2);
  TRY(s.swizzle = 1, s.box[0] = 12);
  TRY(s.swizzle = 2, s.box[0] = 20);
  TRY(s.swizzle = 3, s.box[0] = 36);
  TRY(s.swizzle = 3, s.box[0] = 12);
  TRY(s.swizzle = 3, s.offset = 16);
  TRY(s.swizzle = 4);
  TRY(s.swizzle = 7);
  TRY(s.promotion = 3);
  TRY(s.promotion = 4);
  TRY(s.fill = 2);
  TRY(s.fill = 1, s.type = 2);
  TRY(s.interleave = 1);
  TRY(s.interleave = 3, s.rank = 3);
  TRY(s.interleave = 2, s.rank = 3, s.swizzle = 1, s.offset = 16);
  TRY(s.interleave = 2, s.rank = 3, s.swizzle = 1, s.strides[0] = 112);
  STATUS(encode((CUtensorMap *)((char *)maps + 16), Shape()));
  STATUS(encode(nullptr, Shape()));
}

int main(int argc, char **argv) {
  dump_folder = argv[1];
  cudaMalloc(&tensor, TENSOR_BYTES);
  cudaMalloc(&tile, TILE_BYTES);
  try_errors();
  try_jobs();
}
