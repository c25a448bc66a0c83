// What only a GPU can show, a case at a time: on_gpu NAME [wrong].
#include <cuda.h>
#include <cufft.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

static bool wrong;

template <class T>
static T fetch(const T *from) {
  T value{};
  cudaMemcpy(&value, from, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

static int *zeros(size_t count) {
  int *made;
  cudaMalloc(&made, count * sizeof(int));
  cudaMemset(made, 0, count * sizeof(int));
  return made;
}

__global__ void put(int *x, long long at, int value) { x[at] = value; } // put

struct Holder {
  int pad, *values;
};
__global__ void put_held(Holder h, int at, int value) { h.values[at] = value; }       // put_held
__global__ void put_through(int **table, int at, int value) { table[0][at] = value; } // put_through

static int **table_of(int *x) {
  int **table;
  cudaMalloc(&table, sizeof x);
  cudaMemcpy(table, &x, sizeof x, cudaMemcpyHostToDevice);
  return table;
}

__global__ void relay(volatile int *from, volatile int *to) {
  while (!*from) continue; // relay
  *to = *from + 1;
}

// Each kernel waits for one that is launched after it, and the last for the host.
static void concurrent() {
  int *flags;
  cudaHostAlloc(&flags, 4 * sizeof(int), cudaHostAllocMapped);
  memset(flags, 0, 4 * sizeof(int));
  cudaStream_t streams[2];
  for (cudaStream_t &stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
  relay<<<1, 1, 0, streams[0]>>>(flags + 1, flags + 2);
  cudaStreamEndCapture(streams[0], &graph);
  cudaGraphInstantiate(&exec, graph);
  cudaGraphLaunch(exec, streams[0]);
  relay<<<1, 1, 0, streams[1]>>>(flags, flags + 1);
  *(volatile int *)flags = !wrong;
  cudaDeviceSynchronize();
  printf("%d\n", flags[2]);
}

static void neighbour() {
  int *a = zeros(128), *b = zeros(128);
  put<<<1, 1>>>(a, wrong ? b - a : 0, 7);
  put<<<1, 1>>>(b, 1, 8);
  printf("%d %d\n", fetch(b), fetch(b + 1));
}

static void two_kernels() {
  int *a = zeros(4), *b = zeros(6);
  for (int i = 0; i < 3; i++) put<<<1, 1>>>(a, wrong ? 4 + i : i, 1);
  put_held<<<1, 1>>>({0, b}, wrong ? 6 : 5, 2);
  printf("%d\n", fetch(b + 5));
}

static void reused() {
  int *old = zeros(1 << 24), **table = table_of(old);
  if (wrong) cudaFree(old);
  int *fresh = zeros(1 << 24);
  put_through<<<1, 1>>>(table, 0, 5);
  printf("%d\n", fetch(fresh));
}

static void pooled() {
  int *result = zeros(1), **table = table_of(nullptr);
  for (int i = 1; i <= 50; i++) {
    int *x;
    cudaMallocAsync(&x, (100 - i) * sizeof(int), 0);
    cudaMemcpyAsync(table, &x, sizeof x, cudaMemcpyHostToDevice, 0);
    put_through<<<1, 1>>>(table, 99 - i, i);
    cudaMemcpyAsync(result, x + 99 - i, sizeof(int), cudaMemcpyDeviceToDevice, 0);
    cudaFreeAsync(x, 0);
    if (wrong && i == 50) put<<<1, 1>>>(x, 0, 0);
  }
  printf("%d\n", fetch(result));
}

static void from_one() {
  zeros(128);
  int *x = zeros(128);
  put<<<1, 1>>>(x - 1, wrong ? 0 : 1, 3);
  printf("%d\n", fetch(x));
}

static void in_graph() {
  int *x = zeros(4), value = 6;
  long long at = 0;
  void *args[] = {&x, &at, &value};
  cudaKernelNodeParams p = {(void *)put, dim3(1), dim3(1), 0, args, nullptr};
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t exec;
  cudaGraphCreate(&graph, 0);
  cudaGraphAddKernelNode(&node, graph, nullptr, 0, &p);
  cudaGraphInstantiate(&exec, graph);
  cudaGraphLaunch(exec, 0);
  at = wrong ? 4 : 3;
  cudaGraphExecKernelNodeSetParams(exec, node, &p);
  cudaGraphLaunch(exec, 0);
  printf("%d\n", fetch(x) + fetch(x + 3));
}

struct Vast {
  char bytes[32752];
};
__global__ void take_vast(int *out, Vast v) { out[v.bytes[0]] = v.bytes[32751]; } // take_vast

static void vast() {
  static Vast v;
  v.bytes[0] = wrong, v.bytes[32751] = 9;
  int *x = zeros(1);
  take_vast<<<1, 1>>>(x, v);
  printf("%d\n", fetch(x));
}

static void from_driver() {
  CUdeviceptr made;
  cudaFree(nullptr);
  cuMemAlloc(&made, 8 * sizeof(int));
  int *x = (int *)made;
  put_through<<<1, 1>>>(table_of(x), 0, 4);
  put<<<1, 1>>>(x, wrong ? 8 : 7, 1);
  printf("%d\n", fetch(x));
}

static void library() {
  const cufftComplex ones[4] = {{1, 0}, {1, 0}, {1, 0}, {1, 0}};
  cufftComplex *x;
  cudaMalloc(&x, sizeof ones);
  cudaMemcpy(x, ones, sizeof ones, cudaMemcpyHostToDevice);
  cufftHandle plan;
  cufftPlan1d(&plan, 4, CUFFT_C2C, 1);
  cufftExecC2C(plan, x, x, CUFFT_FORWARD);
  put<<<1, 1>>>((int *)x, wrong ? 8 : 7, 0);
  printf("%g\n", fetch(x).x);
}

static void after_reset() {
  put<<<1, 1>>>(zeros(1), 0, 1);
  cudaDeviceReset();
  int *x = zeros(2);
  put_through<<<1, 1>>>(table_of(x), wrong ? 2 : 1, 2);
  printf("%d\n", fetch(x + 1));
}

static void threads() {
  int *x = zeros(4);
  std::thread workers[4];
  for (int i = 0; i < 4; i++)
    workers[i] = std::thread([=] {
      for (int round = 1; round <= 3000; round++)
        put<<<1, 1, 0, cudaStreamPerThread>>>(x, i + wrong, round);
      cudaStreamSynchronize(cudaStreamPerThread);
    });
  for (std::thread &worker : workers) worker.join();
  printf("%d\n", fetch(x + 3));
}

static void from_array() {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  cudaArray_t array;
  cudaMallocArray(&array, &format, 2, 2);
  int given[4] = {1, 2, 3, 4}, fetched[3] = {};
  cudaMemcpy2DToArray(array, 0, 0, given, 8, 8, 2, cudaMemcpyHostToDevice);
  cudaMemcpy2DFromArray(fetched, 8, array, 0, 0, wrong ? 8 : 4, 2, cudaMemcpyDeviceToHost);
  printf("%d\n", fetched[2]);
}

static void never_waits() { put<<<1, 1>>>(zeros(1), wrong, 1); }

__global__ void count_long(unsigned *out, unsigned turns) {
  unsigned value = 1;
  for (unsigned i = 0; i < turns; i++) value = value * 5 + (value >> 31);
  *out = value != 0;
}

// A long kernel runs to its end, though one before it has faulted.
static void bystander() {
  int *x = zeros(1);
  put<<<1, 1>>>(x, wrong, 0);
  count_long<<<1, 1>>>((unsigned *)x, 40000000);
  printf("%d\n", fetch(x));
}

struct Shape {
  __device__ virtual int sides() const = 0;
};
struct Square : Shape {
  __device__ int sides() const override { return 4; }
};
__device__ int offsets[2] = {0, 10};
__global__ void make(Shape **shape, int **pointer) { *shape = new Square, *pointer = offsets; }
__global__ void ask(Shape *shape, int **pointer, int at, int *out) {
  *out = shape->sides() + (*pointer)[at];
} // ask

static void on_heap() {
  Shape **shape = (Shape **)zeros(2);
  int **pointer = (int **)zeros(2), *out = zeros(1);
  make<<<1, 1>>>(shape, pointer);
  ask<<<1, 1>>>(fetch(shape), pointer, wrong ? 2 : 1, out);
  printf("%d\n", fetch(out));
}

__global__ void scale(int *x, const int *by) { x[threadIdx.x] *= by[0]; } // scale

static void in_place() {
  int *x = zeros(1 << 20), *by = zeros(1);
  put<<<1, 1>>>(by, 0, 3);
  put<<<1, 1>>>(x, (1 << 20) - 1, 5);
  scale<<<1, 1 + wrong>>>(x + (1 << 20) - 1, by);
  printf("%d\n", fetch(x + (1 << 20) - 1));
}

int main(int argc, char **argv) {
  wrong = argc > 2;
#define CASE(name) \
  if (!strcmp(argv[1], #name)) return name(), 0
  CASE(concurrent);
  CASE(neighbour);
  CASE(two_kernels);
  CASE(reused);
  CASE(pooled);
  CASE(from_one);
  CASE(in_graph);
  CASE(vast);
  CASE(from_driver);
  CASE(library);
  CASE(after_reset);
  CASE(threads);
  CASE(from_array);
  CASE(never_waits);
  CASE(bystander);
  CASE(on_heap);
  CASE(in_place);
  return 2;
}
