// Mistakes of kernels that launch kernels. The first argument picks one, and a second mends it.
#include <cstdio>
#include <cstring>

__global__ void add(int *y, const int *x) {
  y[threadIdx.x] += x[threadIdx.x]; // beyond, early, siblings
}

__global__ void beyond(int *y, int *x, bool is_mended) {
  if (threadIdx.x == 0) add<<<1, is_mended ? 64 : 65>>>(y, x);
}

__global__ void early(int *y, int *x, bool is_mended) {
  x[threadIdx.x] = 2 - y[threadIdx.x] / 9;
  if (is_mended) __syncthreads();
  if (threadIdx.x == 0) add<<<1, 64>>>(y, x);
}

__global__ void siblings(int *y, int *x, bool is_mended) {
  if (threadIdx.x) return;
  add<<<1, 64, 0, cudaStreamFireAndForget>>>(y, x);
  add<<<1, 64, 0, is_mended ? cudaStreamTailLaunch : cudaStreamFireAndForget>>>(y, x);
}

__global__ void shared(int *y, int *x, bool is_mended) {
  __shared__ int own[64];
  int *volatile source = is_mended ? x : own;
  if (threadIdx.x == 0) add<<<1, 64>>>(y, source); // shared
}

__global__ void unchecked(int *y, int *x, bool is_mended) {
  if (threadIdx.x == 0) add<<<1, is_mended ? 64 : 2048>>>(y, x); // unchecked
}

int main(int argc, char **argv) {
  const struct {
    const char *name;
    void (*kernel)(int *, int *, bool);
  } KERNELS[] = {{"beyond", beyond},
                 {"early", early},
                 {"siblings", siblings},
                 {"shared", shared},
                 {"unchecked", unchecked}};
  int *y, *x;
  cudaMallocManaged(&y, 64 * sizeof *y), cudaMallocManaged(&x, 64 * sizeof *x);
  for (int i = 0; i < 64; i++) y[i] = 0, x[i] = 1;
  for (const auto &each : KERNELS)
    if (!strcmp(each.name, argv[1])) each.kernel<<<1, 64>>>(y, x, argc > 2);
  cudaDeviceSynchronize();
  printf("%d\n", y[63]);
}
