// A whole program with one mistake, for `cush scripts/examples/squares.cu`.
#include <cstdio>

__global__ void square(float *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = i * i;
}

int main() {
  const int n = 24;
  float *d_squares, first[4];
  cudaMalloc(&d_squares, n);
  square<<<1, 32>>>(d_squares, n);
  cudaMemcpy(first, d_squares, sizeof first, cudaMemcpyDeviceToHost);
  printf("3 squared is %g\n", first[3]);
  cudaFree(d_squares);
}
