// Kernels that launch kernels: streams, events, tails, copies, recursion, and the calls that fail.
#include "digest.cuh"

struct Step {
  int times;
  char plus;
  double unused;
};

__global__ void apply(unsigned *x, Step step) {
  unsigned &own = x[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x];
  own = own * step.times + step.plus;
}

__global__ void halve(unsigned *x, int count) {
  x[threadIdx.x] = x[threadIdx.x] * 3 + count;
  __syncthreads();
  if (count == 1 || threadIdx.x) return;
  for (int side = 0; side < 2; side++)
    halve<<<1, count / 2, 0, cudaStreamFireAndForget>>>(x + side * count / 2, count / 2);
  apply<<<1, count, 0, cudaStreamTailLaunch>>>(x, {5, 1});
  apply<<<1, count, 0, cudaStreamTailLaunch>>>(x, {7, 2});
}

__global__ void chain(unsigned *x) {
  cudaStream_t streams[2];
  cudaEvent_t event;
  x += 64 * blockIdx.x;
  for (cudaStream_t &stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaMemsetAsync(x, 0, 32 * sizeof *x, streams[0]);
  apply<<<dim3(2, 2), 8, 0, streams[0]>>>(x, {3, 4});
  cudaEventRecord(event, streams[0]);
  cudaStreamWaitEvent(streams[1], event, 0);
  cudaMemcpyAsync(x + 32, x, 32 * sizeof *x, cudaMemcpyDeviceToDevice, streams[1]);
  apply<<<1, 64, 0, streams[1]>>>(x, {9, 5});
  cudaEventDestroy(event);
  for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
}

__global__ void keep(unsigned *to, unsigned *from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void discard(unsigned *x) { cudaFree(x); }

__global__ void borrow(unsigned *x) {
  unsigned *room;
  cudaMalloc((void **)&room, 16 * sizeof *room);
  for (int i = 0; i < 16; i++) room[i] = i * i;
  apply<<<1, 16>>>(room, {2, 1});
  keep<<<1, 16>>>(x, room);
  discard<<<1, 1>>>(room);
}

#define TELL(...) printf("%s: %d\n", #__VA_ARGS__, (int)(__VA_ARGS__))

__global__ void ask(unsigned *x) {
  int value;
  size_t limit;
  cudaStream_t stream;
  cudaEvent_t event;
  TELL((apply<<<1, 2048>>>(x, {}), cudaPeekAtLastError()));
  printf("%s, %s\n", cudaGetErrorName(cudaPeekAtLastError()),
         cudaGetErrorString(cudaGetLastError()));
  cudaGetLastError();
  TELL((apply<<<0, 1>>>(x, {}), cudaGetLastError()));
  TELL((apply<<<1, 1, 1 << 16>>>(x, {}), cudaGetLastError()));
  TELL(cudaGetLastError());
  TELL(cudaStreamCreateWithFlags(&stream, 0));
  TELL(cudaEventCreateWithFlags(&event, 0));
  TELL((cudaGetDevice(&value), value));
  TELL((cudaGetDeviceCount(&value), value));
  TELL((cudaDeviceGetAttribute(&value, cudaDevAttrMaxThreadsPerBlock, 0), value));
  TELL((cudaDeviceGetLimit(&limit, cudaLimitDevRuntimePendingLaunchCount), limit));
}

int main(int argc, char **argv) {
  dump_folder = argv[1];
  unsigned *x;
  const size_t bytes = 192 * sizeof *x;
  cudaMalloc(&x, bytes);
  cudaMemset(x, 7, bytes);
  chain<<<3, 1>>>(x);
  digest_device("streams and events", x, bytes);
  halve<<<1, 64>>>(x, 64);
  digest_device("recursion and tails", x, bytes);
  borrow<<<1, 1>>>(x);
  digest_device("the heap", x, bytes);
  ask<<<1, 1>>>(x);
  STATUS(cudaDeviceSynchronize());
}
