// A whole program that prints a wrong answer, for the tutorial: windows of 7 ones should sum to 7.
#include <cstdio>
#include <vector>

__global__ void window_sum(int *sums, const int *values) {
  __shared__ int tile[3 + 8 + 3];
  int t = threadIdx.x, at = blockIdx.x * 8 + t;
  int centre = at;
  tile[3 + t] = values[centre];
  if (t < 3) {
    tile[t] = values[centre - 3];
    tile[3 + 8 + t] = values[centre + 8];
  }
  __syncthreads();
  int sum = 0;
  for (int k = 0; k < 7; k++) sum += tile[t + k];
  sums[at] = sum;
}

int main() {
  std::vector<int> values(30, 1), sums(24);
  int *d_values, *d_sums;
  cudaMalloc(&d_values, 30 * sizeof(int));
  cudaMalloc(&d_sums, 24 * sizeof(int));
  cudaMemcpy(d_values, values.data(), 30 * sizeof(int), cudaMemcpyHostToDevice);
  window_sum<<<3, 8>>>(d_sums, d_values);
  cudaMemcpy(sums.data(), d_sums, 24 * sizeof(int), cudaMemcpyDeviceToHost);
  printf("%d %d %d %d\n", sums[0], sums[1], sums[2], sums[3]);
  cudaFree(d_values);
  cudaFree(d_sums);
}
