// Prints the host's microseconds for each launch of a small kernel: queued, and waited for.
#include <algorithm>
#include <chrono>
#include <cstdio>

__global__ void add(float *out, const float *a, const float *b, int n) {
  if (int i = threadIdx.x; i < n) out[i] = a[i] + b[i];
}

static double microseconds(float *x, bool waits) {
  constexpr int ROUNDS = 21, LAUNCHES = 2000;
  double times[ROUNDS];
  for (double &time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < LAUNCHES; i++) {
      add<<<1, 32>>>(x, x + 32, x + 64, 32);
      if (waits) cudaDeviceSynchronize();
    }
    cudaDeviceSynchronize();
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(times, times + ROUNDS);
  return times[ROUNDS / 2] / LAUNCHES;
}

int main() {
  float *x;
  cudaMalloc(&x, 96 * sizeof *x);
  cudaMemset(x, 0, 96 * sizeof *x);
  const double queued = microseconds(x, false);
  printf("%.2f %.2f\n", queued, microseconds(x, true));
  cudaFree(x);
}
