// A moving average of three samples. The specs import this file as it is, main and all.
#include <iostream>
#include <vector>

__global__ void smooth(float *out, const float *in, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  out[i] = (in[max(i - 1, 0)] + in[i] + in[min(i + 1, n - 1)]) / 3;
}

int main() {
  std::vector<float> signal = {0, 3, 6, 0};
  const int n = signal.size();
  float *in, *out;
  cudaMalloc(&in, n * sizeof(float));
  cudaMalloc(&out, n * sizeof(float));
  cudaMemcpy(in, signal.data(), n * sizeof(float), cudaMemcpyHostToDevice);
  smooth<<<(n + 255) / 256, 256>>>(out, in, n);
  cudaMemcpy(signal.data(), out, n * sizeof(float), cudaMemcpyDeviceToHost);
  for (float sample : signal) std::cout << sample << '\n';
  return cudaGetLastError() != cudaSuccess;
}
