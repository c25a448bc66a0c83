// What calls return at their edges. statuses.txt is what an H100 printed.
// FLAGS: -lcublas -lcurand
#include <cublas_v2.h>
#include <curand.h>

#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>

#define SHOW(call) show(#call, call)

void show(const char *text, cudaError_t status) {
  const cudaError_t last = cudaGetLastError();
  printf("%s: %s%s\n", text, cudaGetErrorName(status),
         last == status ? "" : ", not the last error");
}
void show(const char *text, long long value) { printf("%s: %lld\n", text, value); }

__constant__ int table[4];
__global__ void idle() {}
__global__ void __launch_bounds__(64) small() {}
__global__ void meet() { cooperative_groups::this_grid().sync(); }
__global__ void staged(int *out) {
  __shared__ int s[1000];
  s[threadIdx.x] = 1;
  __syncthreads();
  *out = s[0];
}

cudaError_t launch(void (*kernel)(), dim3 grid, dim3 block, size_t shared = 0) {
  kernel<<<grid, block, shared>>>();
  return cudaPeekAtLastError();
}

char *device, *pinned, *managed, host[256], other[256];
cudaStream_t stream, second;
cudaEvent_t event, fresh;

void memory() {
  char *p = host;
  size_t pitch, bytes;
  SHOW(cudaMalloc(&p, 0));
  SHOW(p == nullptr);
  SHOW(cudaMalloc(nullptr, 4));
  SHOW(cudaMallocManaged(&p, 0));
  SHOW(cudaMallocManaged(&p, 4, 77));
  SHOW(cudaMallocHost(&p, 0));
  SHOW(cudaHostAlloc(&p, 4, 0x100));
  for (size_t width : {1, 512, 513}) {
    cudaMallocPitch(&p, &pitch, width, 3);
    SHOW(pitch);
    cudaFree(p);
  }
  SHOW(cudaFree(p));
  SHOW(cudaFree(device + 8));
  SHOW(cudaFree(host));
  SHOW(cudaFree(pinned));
  SHOW(cudaFreeHost(device));
  SHOW(cudaFreeHost(managed));
  SHOW(cudaFreeHost(host));
  SHOW(cudaFreeHost(nullptr));
  SHOW(cudaFreeAsync(nullptr, stream));
  SHOW(cudaMemcpy(device, host, 65, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(host, device + 1, 64, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(device, nullptr, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, nullptr, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, host, 4, cudaMemcpyKind(9)));
  for (int kind = 0; kind < 5; kind++) {
    SHOW(kind);
    if (kind) SHOW(cudaMemcpy(device, host, 4, cudaMemcpyKind(kind)));
    if (kind) SHOW(cudaMemcpy(host, device, 4, cudaMemcpyKind(kind)));
    if (kind) SHOW(cudaMemcpy(device + 8, device, 4, cudaMemcpyKind(kind)));
    SHOW(cudaMemcpy(host, other, 4, cudaMemcpyKind(kind)));
    SHOW(cudaMemcpy(pinned, managed, 4, cudaMemcpyKind(kind)));
    SHOW(cudaMemcpy(managed, pinned, 4, cudaMemcpyKind(kind)));
  }
  SHOW(cudaMemcpy(pinned, device, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(managed, host, 65, cudaMemcpyHostToDevice));
  SHOW(cudaMemset(host, 0, 4));
  SHOW(cudaMemset(pinned, 0, 4));
  SHOW(cudaMemset(device, 0, 65));
  SHOW(cudaMemset(nullptr, 0, 0));
  SHOW(cudaMemset2D(device, 8, 0, 9, 2));
  SHOW(cudaMemcpy2D(device, 32, host, 32, 32, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(device, 8, host, 8, 9, 1, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpyToSymbol(table, host, 4, 13));
  SHOW(cudaMemcpyToSymbol((const void *)host, host, 4));
  SHOW(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpyFromSymbol(host, table, 4, 0, cudaMemcpyHostToDevice));
  SHOW(cudaGetSymbolSize(&bytes, (const void *)host));
  SHOW(cudaHostGetDevicePointer(&p, host, 0));
  SHOW(cudaHostUnregister(host));
  SHOW(cudaHostRegister(host, 256, 0));
  SHOW(cudaHostRegister(host, 256, 0));
  SHOW(cudaHostUnregister(host));
  cudaPointerAttributes about;
  for (char *pointer : {host, device + 8, pinned, managed}) {
    SHOW(cudaPointerGetAttributes(&about, pointer));
    printf("%d %d %d %d\n", about.type, about.device, about.devicePointer == pointer,
           about.hostPointer == pointer);
  }
}

void launches() {
  int count;
  SHOW(launch(idle, 0, 1));
  SHOW(launch(idle, 1, 0));
  SHOW(launch(idle, 1, dim3(1, 1, 65)));
  SHOW(launch(idle, dim3(1, 65536), 1));
  SHOW(launch(idle, 1, 1, 49152));
  SHOW(launch(idle, 1, 1, 49153));
  SHOW(launch(small, 1, 65));
  SHOW(cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 232449));
  SHOW(cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 232448));
  SHOW(launch(idle, 1, 1, 232448));
  SHOW(cudaLaunchKernel((void *)launches, 1, 1, nullptr, 0, 0));
  SHOW(cudaLaunchCooperativeKernel((void *)meet, 100000, 32, nullptr));
  SHOW(cudaLaunchCooperativeKernel((void *)meet, 8, 32, nullptr));
  cudaFuncAttributes about;
  SHOW(cudaFuncGetAttributes(&about, staged));
  printf("%zu %d %d\n", about.sharedSizeBytes, about.maxThreadsPerBlock,
         about.maxDynamicSharedSizeBytes);
  for (int threads : {32, 100, 1024, 2048}) {
    for (size_t shared : {0, 20000, 60000}) {
      const cudaError_t status =
          cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, staged, threads, shared);
      printf("%d threads, %zu bytes: %d blocks, %s\n", threads, shared, count,
             cudaGetErrorName(status));
    }
  }
  SHOW(cudaDeviceGetAttribute(&count, cudaDeviceAttr(9999), 0));
  SHOW(cudaDeviceGetAttribute(&count, cudaDevAttrWarpSize, 7));
  SHOW(cudaDeviceCanAccessPeer(&count, 0, 0));
  SHOW(cudaSetDevice(-1));
}

void streams() {
  float ms;
  cudaGraph_t graph;
  cudaStream_t made;
  cudaEvent_t flagged;
  SHOW(cudaStreamCreateWithFlags(&made, 8));
  SHOW(cudaEventCreateWithFlags(&flagged, 64));
  SHOW(cudaStreamDestroy(0));
  SHOW(cudaEventRecord(nullptr));
  SHOW(cudaEventQuery(fresh));
  SHOW(cudaEventSynchronize(fresh));
  SHOW(cudaStreamWaitEvent(stream, fresh));
  SHOW(cudaEventElapsedTime(&ms, fresh, fresh));
  SHOW(cudaStreamEndCapture(stream, &graph));
  SHOW(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
  for (int mistake = 0; mistake < 7; mistake++) {
    char *p;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    if (mistake == 0) SHOW(cudaStreamSynchronize(stream));
    if (mistake == 1) SHOW(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
    if (mistake == 2) SHOW(cudaMalloc(&p, 4));
    if (mistake == 3) SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    if (mistake == 4) SHOW(cudaDeviceSynchronize());
    if (mistake > 4) cudaEventRecord(event, stream);
    if (mistake == 5) SHOW(cudaEventQuery(event));
    if (mistake == 6) cudaStreamWaitEvent(second, event), idle<<<1, 1, 0, second>>>();
    SHOW(cudaMemsetAsync(device, 0, 4, stream));
    SHOW(cudaStreamEndCapture(stream, &graph));
  }
}

void libraries() {
  cublasHandle_t blas;
  curandGenerator_t generator;
  const float one = 1;
  float *x = (float *)device;
  cublasCreate(&blas);
  SHOW(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, x, 1, x, 2, &one, x + 8, 2));
  SHOW(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, -1, 2, 2, &one, x, 2, x, 2, &one, x + 8, 2));
  SHOW(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 0, 2, 2, &one, x, 2, x, 2, &one, x + 8, 2));
  SHOW(cublasSgemv(blas, CUBLAS_OP_N, 2, 2, &one, x, 2, x, 0, &one, x + 8, 1));
  SHOW(cublasSaxpy(nullptr, 2, &one, x, 1, x + 8, 1));
  SHOW(cublasSaxpy(blas, -1, &one, x, 1, x + 8, 1));
  SHOW(cublasSetVector(2, 4, host, 0, x, 1));
  cublasDestroy(blas);
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  SHOW(curandGenerateNormal(generator, x, 3, 0, 1));
  curandDestroyGenerator(generator);
}

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaMalloc(&device, 64), cudaMallocHost(&pinned, 64), cudaMallocManaged(&managed, 64);
  cudaMemset(device, 0, 64), cudaMemset(pinned, 0, 64), cudaMemset(managed, 0, 64);
  cudaStreamCreate(&stream), cudaStreamCreate(&second);
  cudaEventCreate(&event), cudaEventCreate(&fresh);
  memory(), launches(), streams(), libraries();
}
