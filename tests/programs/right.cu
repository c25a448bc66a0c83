// Checks its own results, on a GPU as well. It prints the lines of those that are wrong, and then "ok".
// FLAGS: -lcublas -lcurand
#include <cooperative_groups.h>
#include <cublas_v2.h>
#include <curand.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

#define EXPECT(condition) \
  if (!(condition)) printf("line %d\n", __LINE__)
#define OK(call) EXPECT((call) == 0)

template <class T>
T *managed(std::vector<T> values) {
  T *copy;
  OK(cudaMallocManaged(&copy, values.size() * sizeof(T)));
  std::copy(values.begin(), values.end(), copy);
  return copy;
}

template <class T>
bool holds(const T *got, std::vector<T> wanted) {
  std::vector<T> copy(wanted.size());
  OK(cudaMemcpy(copy.data(), got, copy.size() * sizeof(T), cudaMemcpyDefault));
  return copy == wanted;
}

__global__ void add(int *x, int by) { x[threadIdx.x] += by; }

struct Padded {
  char tag;
  double value;
};
__global__ void move(Padded *to, const Padded *from) { to[threadIdx.x] = from[threadIdx.x]; }

void padding_is_not_read() {
  Padded *host = new Padded[2], *device, back[2];
  for (int i = 0; i < 2; i++) host[i].tag = 'a', host[i].value = i;
  OK(cudaMalloc(&device, 4 * sizeof *host));
  OK(cudaMemcpy(device, host, sizeof back, cudaMemcpyHostToDevice));
  move<<<1, 2>>>(device + 2, device);
  OK(cudaMemcpy(back, device + 2, sizeof back, cudaMemcpyDeviceToHost));
  const Padded last = back[1];
  EXPECT(last.tag == 'a' && last.value == 1);
}

void volumes() {
  cudaPitchedPtr volume;
  char text[] = "abcdefghijkl", part[5] = "";
  OK(cudaMalloc3D(&volume, make_cudaExtent(3, 2, 2)));
  cudaMemcpy3DParms in = {}, out = {};
  in.srcPtr = make_cudaPitchedPtr(text, 3, 3, 2), in.dstPtr = volume, in.extent = {3, 2, 2};
  out.srcPtr = volume, out.srcPos = {1, 1, 0}, out.dstPtr = make_cudaPitchedPtr(part, 2, 2, 1);
  out.extent = {2, 1, 2}, in.kind = out.kind = cudaMemcpyDefault;
  OK(cudaMemcpy3D(&in));
  OK(cudaMemcpy3D(&out));
  EXPECT(std::string(part) == "efkl");
}

void host_function_holds_its_stream() {
  static std::atomic<bool> is_open;
  int *x = managed<int>({1});
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  OK(cudaLaunchHostFunc(
      stream,
      [](void *) {
        while (!is_open) std::this_thread::yield();
      },
      nullptr));
  OK(cudaMemsetAsync(x, 0, sizeof(int), stream));
  EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady);
  is_open = true;
  OK(cudaStreamSynchronize(stream));
  EXPECT(*x == 0);
}

__global__ void answer(volatile int *words) {
  while (!words[0]) continue;
  words[1] = words[0] + 1;
}

void kernel_waits_for_host() {
  volatile int *words;
  OK(cudaHostAlloc((void **)&words, 2 * sizeof(int), cudaHostAllocMapped));
  words[0] = words[1] = 0;
  answer<<<1, 1>>>(words);
  words[0] = 6;
  while (!words[1]) continue;
  EXPECT(words[1] == 7);
  OK(cudaFreeHost((void *)words));
}

void threads() {
  int *x = managed<int>({0, 0, 0, 0});
  std::vector<std::thread> all;
  for (int i = 0; i < 4; i++) {
    all.emplace_back([=] {
      for (int round = 0; round < 50; round++) add<<<1, 1, 0, cudaStreamPerThread>>>(x + i, i);
      OK(cudaStreamSynchronize(cudaStreamPerThread));
    });
  }
  for (std::thread &thread : all) thread.join();
  EXPECT(x[1] == 50 && x[3] == 150);
}

void graphs() {
  int *x = managed<int>({0}), by = 2;
  void *arguments[] = {&x, &by};
  cudaKernelNodeParams params = {(void *)add, 1, 1, 0, arguments};
  cudaGraph_t inner, outer;
  cudaGraphNode_t child, last;
  cudaGraphExec_t exec;
  OK(cudaGraphCreate(&inner, 0) || cudaGraphCreate(&outer, 0));
  OK(cudaGraphAddKernelNode(&last, inner, nullptr, 0, &params));
  OK(cudaGraphAddChildGraphNode(&child, outer, nullptr, 0, inner));
  OK(cudaGraphAddKernelNode(&last, outer, &child, 1, &params));
  OK(cudaGraphInstantiate(&exec, outer));
  OK(cudaGraphLaunch(exec, 0));
  by = 100;
  OK(cudaGraphExecKernelNodeSetParams(exec, last, &params));
  OK(cudaGraphLaunch(exec, 0));
  OK(cudaGraphNodeSetEnabled(exec, last, 0));
  OK(cudaGraphLaunch(exec, 0));
  EXPECT(holds(x, {108}));
  cudaGraphExecUpdateResultInfo info;
  EXPECT(cudaGraphExecUpdate(exec, inner, &info) == cudaErrorGraphExecUpdateFailure);
  EXPECT(info.result == cudaGraphExecUpdateErrorTopologyChanged);
  cudaGetLastError();
}

__global__ void reverse(int *x) {
  const int value = x[gridDim.x - 1 - blockIdx.x];
  cooperative_groups::this_grid().sync();
  x[blockIdx.x] = value;
}

void cooperative() {
  int *x = managed<int>({1, 2, 3});
  cudaLaunchAttribute attribute = {cudaLaunchAttributeCooperative};
  attribute.val.cooperative = 1;
  const cudaLaunchConfig_t config = {3, 1, 0, 0, &attribute, 1};
  OK(cudaLaunchKernelEx(&config, reverse, x));
  EXPECT(holds(x, {3, 2, 1}));
}

__device__ int step;
__global__ void twice(int *out, const int *in) { *out = 2 * *in + step; }
__global__ void halve(int *x) { *x /= 2; }

// Each launch is like an earlier one, and only some of them change nothing.
void repeats() {
  int *in, *out;
  OK(cudaMalloc(&in, sizeof(int)) || cudaMalloc(&out, sizeof(int)));
  for (int value : {64, 64, 5}) {
    OK(cudaMemcpy(in, &value, sizeof value, cudaMemcpyHostToDevice));
    for (int round = 0; round < 10; round++) twice<<<1, 1>>>(out, in);
    EXPECT(holds(out, {2 * value}));
  }
  const int one = 1;
  OK(cudaMemcpyToSymbol(step, &one, sizeof one));
  twice<<<1, 1>>>(out, in);
  EXPECT(holds(out, {11}));
  for (int wanted : {5, 2, 1, 0, 0, 0, 0}) {
    halve<<<1, 1>>>(out);
    EXPECT(holds(out, {wanted}));
  }
  twice<<<1, 1>>>(out, in);
  EXPECT(holds(out, {11}));
}

void level_one(cublasHandle_t blas) {
  float *x = managed<float>({3, 9, -4, 9}), *y = managed<float>({1, 2}), two = 2, result;
  int place;
  OK(cublasSnrm2(blas, 2, x, 2, &result));
  EXPECT(result == 5);
  OK(cublasSasum(blas, 4, x, 1, &result));
  EXPECT(result == 25);
  OK(cublasIsamax(blas, 4, x, 1, &place));
  EXPECT(place == 2);
  OK(cublasIsamin(blas, 3, x + 1, 1, &place));
  EXPECT(place == 2);
  OK(cublasSaxpy(blas, 2, &two, x, -2, y, 1));
  EXPECT(holds(y, {-7, 8}));
  OK(cublasSswap(blas, 2, x, 1, y, 1));
  OK(cublasSscal(blas, 2, &two, y, 1));
  OK(cublasScopy(blas, 1, y + 1, 1, x + 3, 1));
  EXPECT(holds(x, {-7, 8, -4, 18}));
  float a = 3, b = 4, c, s;
  OK(cublasSrotg(blas, &a, &b, &c, &s));
  EXPECT(fabsf(a - 5) < 1e-5f && fabsf(c - 0.6f) < 1e-6f);
  c = 0, s = 1;
  OK(cublasSrot(blas, 1, x, 1, y, 1, &c, &s));
  EXPECT(holds(x, {6}) && holds(y, {7}));
  cuDoubleComplex *z = managed<cuDoubleComplex>({{1, 2}, {0, 0}});
  OK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE));
  OK(cublasZdotc(blas, 1, z, 1, z, 1, z + 1));
  EXPECT(holds((double *)(z + 1), {5, 0}));
  OK(cublasZdotu(blas, 1, z, 1, z, 1, z + 1));
  EXPECT(holds((double *)(z + 1), {-3, 4}));
  OK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST));
}

void products(cublasHandle_t blas) {
  const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
  const float one = 1, zero = 0;
  float *a = managed<float>({1, 2, 3, 4, 5, 6}), *c;
  OK(cudaMalloc(&c, 4 * sizeof(float)));
  OK(cublasSgemm(blas, N, T, 2, 2, 3, &one, a, 2, a, 2, &zero, c, 2));
  EXPECT(holds(c, {35, 44, 44, 56}));
  OK(cublasSgemv(blas, T, 2, 2, &one, a, 3, a, 2, &one, c, 3));
  EXPECT(holds(c, {42, 44, 44, 75}));
  OK(cublasSgemmStridedBatched(blas, N, N, 1, 1, 2, &one, a, 1, 2, a, 2, 0, &zero, c, 1, 1, 3));
  EXPECT(holds(c, {5, 11, 17}));
  float **table = managed<float *>({a + 4, a, c + 1, c});
  OK(cublasSgemmBatched(blas, N, N, 1, 1, 1, &one, table, 1, table, 1, &zero, table + 2, 1, 2));
  EXPECT(holds(c, {1, 25}));
  __half *h = managed<__half>({1.5f, 2.f});
  OK(cublasGemmEx(blas, T, N, 1, 1, 2, &one, h, CUDA_R_16F, 2, h, CUDA_R_16F, 2, &zero, c,
                  CUDA_R_32F, 1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  EXPECT(holds(c, {6.25f}));
}

void random_numbers() {
  curandGenerator_t generator;
  unsigned *words;
  OK(cudaMalloc(&words, 2 * sizeof *words));
  OK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
  OK(curandSetPseudoRandomGeneratorSeed(generator, 0));
  OK(curandGenerate(generator, words, 2));
  EXPECT(holds(words, {0x6627e8d5}));
}

// The frames that an exception leaves must not keep their marks.
void thrower(int depth) {
  volatile char small[9] = {};
  if (depth) return thrower(depth - 1 + small[8]);
  std::vector<int>().at(1);
}

void exceptions() {
  try {
    thrower(20);
  } catch (const std::out_of_range &) {
    [] {
      volatile char large[4000];
      for (volatile char &byte : large) byte = 0;
    }();
  }
}

int main() {
  cublasHandle_t blas;
  OK(cublasCreate(&blas));
  padding_is_not_read(), volumes(), repeats(), host_function_holds_its_stream(),
      kernel_waits_for_host();
  threads(), graphs(), cooperative(), level_one(blas), products(blas), random_numbers(),
      exceptions();
  OK(cudaDeviceSynchronize());
  puts("ok");
}
