// Runs the case that its first argument names: as it should be, or with a second argument wrongly.
// A comment with the case's name marks the line of its finding.
#include <cublas_v2.h>
#include <curand.h>
#include <signal.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <vector>

constexpr int N = 96, BYTES = N * sizeof(float);
bool wrong;
float global_values[N];
__constant__ float weights[4];
__managed__ int counter;

__global__ void fill(float *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = i; // element_count, freed, host_pointer, unset_pointer
}
__global__ void scale(float *x, const float *by) {
  x[threadIdx.x] *=
      by[threadIdx.x]; // blank_heap, blank_stack, blank_managed, short_copy, never_cleared
}
__global__ void shift(float *out, const float *in, int by) {
  out[threadIdx.x] = in[(int)threadIdx.x - by]; // interior, pitch
}
__global__ void stripe(float *x, int phase) { x[2 * threadIdx.x + phase] = phase; }
struct Span {
  float *values;
  int count;
};
__global__ void through(Span span) {
  span.values[span.count - 1] = weights[1]; // in_struct
}
__global__ void count() { atomicAdd(&counter, 1); }
__global__ void say() { printf("device\n"); }
__global__ void insist(int n) {
  assert(n > 0); // assertion
}
__global__ void spin(volatile float *x) {
  for (int i = 1; i != *x; i += 2) continue; // kernel_hang
}

float *zeros() {
  float *d_zeros;
  cudaMalloc(&d_zeros, BYTES);
  cudaMemset(d_zeros, 0, BYTES);
  return d_zeros;
}
float fetch(const float *from) {
  float value;
  cudaMemcpy(&value, from, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}
cudaStream_t stream(unsigned flags = 0) {
  cudaStream_t made;
  cudaStreamCreateWithFlags(&made, flags);
  return made;
}
#define CHECK(call) \
  if (call) exit(3)

std::map<std::string, void (*)()> cases;
#define CASE(name)                                    \
  void name();                                        \
  const bool name##_is_known = (cases[#name] = name); \
  void name()

CASE(element_count) {
  float *d_out;
  cudaMalloc(&d_out, wrong ? N : BYTES);
  for (int round = 0; round < 5; round++) fill<<<3, 32>>>(d_out, N);
  printf("%g\n", fetch(d_out + 2));
}
CASE(freed) {
  float *x = zeros();
  if (wrong) cudaFree(x);
  fill<<<1, N>>>(x, N);
  if (!wrong) fetch(x);
}
CASE(host_pointer) {
  float *x = zeros();
  fill<<<1, N>>>(wrong ? global_values : x, N);
  fetch(x);
}
CASE(interior) {
  float *d_in = zeros(), *out = zeros();
  shift<<<1, 8>>>(out, d_in + 2, wrong ? 3 : 2);
  fetch(out);
}
CASE(in_struct) {
  float *d_values;
  const float chosen[4] = {1, 2, 3, 4};
  cudaMalloc(&d_values, BYTES);
  cudaMemcpyToSymbol(weights, chosen, sizeof chosen);
  through<<<1, 1>>>({d_values, N + wrong});
  if (!wrong) fetch(d_values + N - 1);
}
CASE(past_stack) {
  float local[N - 1], *x = zeros();
  cudaMemcpy(local, x, sizeof local + 4 * wrong, cudaMemcpyDeviceToHost); // past_stack
}
CASE(past_global) {
  cudaMemcpy(zeros(), global_values + wrong, BYTES, cudaMemcpyHostToDevice); // past_global
}
CASE(short_device) {
  float *d_x;
  cudaMalloc(&d_x, wrong ? N : BYTES);
  cudaMemcpy(d_x, global_values, BYTES, cudaMemcpyHostToDevice); // short_device
}
CASE(past_heap) {
  float *values = (float *)calloc(wrong ? N : BYTES, 1);
  cudaMemcpy(zeros(), values, BYTES, cudaMemcpyHostToDevice); // past_heap
}
CASE(past_vector) {
  std::vector<float> values(N - wrong);
  cudaMemcpyAsync(values.data(), zeros(), BYTES, cudaMemcpyDeviceToHost); // past_vector
}
CASE(past_device) {
  CHECK(cudaMemcpy(zeros() + wrong, global_values, BYTES, cudaMemcpyHostToDevice)); // past_device
}
CASE(host_loop) {
  float *values = new float[N];
  for (int i = 0; i < N + wrong; i++) values[i] = 1; // host_loop
}
CASE(host_after_free) {
  float *values = (float *)calloc(N, sizeof(float));
  if (wrong) free(values);
  printf("%d\n", values[8] == 1); // host_after_free
}
void scale_by(const float *values, int bytes) {
  float *x = zeros(), *by;
  cudaMalloc(&by, BYTES);
  cudaMemcpy(by, values, bytes, cudaMemcpyHostToDevice);
  scale<<<1, N>>>(x, by);
  fetch(x);
}
CASE(blank_heap) {
  float *values = new float[N];
  for (int i = 0; i < N - wrong; i++) values[i] = 1;
  scale_by(values, BYTES);
}
CASE(blank_stack) {
  float values[N];
  for (int i = wrong; i < N; i++) values[i] = 1;
  scale_by(values, BYTES);
}
CASE(short_copy) { scale_by(global_values, wrong ? N : BYTES); }
CASE(blank_managed) {
  float *x = zeros(), *by;
  cudaMallocManaged(&by, BYTES);
  for (int i = 0; i < N; i += 1 + wrong) by[i] = 0;
  scale<<<1, N>>>(x, by);
  fetch(x);
}
CASE(blank_download) {
  float *x, values[N], sum = 0;
  cudaMalloc(&x, BYTES);
  fill<<<N / 64, 64>>>(x, N);
  cudaMemcpy(values, x, BYTES, cudaMemcpyDeviceToHost); // blank_download
  for (int i = 0; i < (wrong ? N : 64); i++) sum += values[i];
  printf("%d\n", sum > 0);
}
CASE(short_download) {
  float *values = new float[N];
  cudaMemcpy(values, zeros(), wrong ? N : BYTES, cudaMemcpyDeviceToHost); // short_download
  printf("%d\n", values[N - 1] == 0);
}
CASE(counted_download) {
  float *x = zeros();
  cudaMemcpy(global_values, x, N, cudaMemcpyDeviceToHost); // counted_download
  if (!wrong) cudaMemcpy(global_values + N / 4, x + N / 4, 3 * N, cudaMemcpyDeviceToHost);
}
CASE(early_time) {
  cudaEvent_t event;
  float ms;
  cudaEventCreate(&event);
  cudaEventRecord(event);
  if (!wrong) cudaEventSynchronize(event);
  cudaEventElapsedTime(&ms, event, event); // early_time
}
CASE(stripes) {
  float *x = zeros();
  stripe<<<1, 32, 0, stream()>>>(x, 0);
  stripe<<<1, 32, 0, stream()>>>(x + wrong, 1); // stripes
  fetch(x);
}
CASE(nonblocking) {
  float *x = zeros();
  cudaDeviceSynchronize();
  fill<<<1, N, 0, stream(wrong ? cudaStreamNonBlocking : 0)>>>(x, N);
  cudaMemcpy(global_values, x, BYTES, cudaMemcpyDeviceToHost); // nonblocking
}
CASE(stale_event) {
  float *x = zeros();
  cudaStream_t first = stream(), second = stream();
  cudaEvent_t done;
  cudaEventCreate(&done);
  if (wrong) cudaEventRecord(done, first);
  fill<<<1, N, 0, first>>>(x, N);
  if (!wrong) cudaEventRecord(done, first);
  cudaStreamWaitEvent(second, done);
  cudaMemsetAsync(x, 0, 4, second); // stale_event
  fetch(x);
}
CASE(early_free) {
  float *x;
  cudaStream_t first = stream();
  cudaMallocAsync(&x, BYTES, first);
  cudaMemsetAsync(x, 0, BYTES, first);
  cudaFreeAsync(x, wrong ? stream() : first); // early_free
}
CASE(graph_edge) {
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaGraphNode_t clear, copy;
  float *x = zeros();
  cudaGraphCreate(&graph, 0);
  const cudaMemsetParams params = {x, 0, 0, 4, N, 1};
  cudaGraphAddMemsetNode(&clear, graph, nullptr, 0, &params);
  const cudaMemcpyKind kind = cudaMemcpyDefault;
  cudaGraphAddMemcpyNode1D(&copy, graph, &clear, !wrong, zeros(), x, 4, kind); // graph_edge
  cudaGraphInstantiate(&exec, graph);
  cudaGraphLaunch(exec, 0);
}
CASE(early_read) {
  float *pinned, copy[4];
  cudaMallocHost(&pinned, BYTES);
  cudaMemcpyAsync(pinned, zeros(), BYTES / 2, cudaMemcpyDeviceToHost);
  pinned[N - 1] = 1;
  if (!wrong) cudaStreamSynchronize(0);
  memcpy(copy, pinned, wrong ? 12 : 8); // early_read
}
CASE(managed_variable) {
  count<<<1, 32>>>();
  if (!wrong) cudaDeviceSynchronize();
  printf("%d\n", counter); // managed_variable
}
CASE(on_host) {
  float *d_x = zeros();
  printf("%g\n", wrong ? d_x[3] : fetch(d_x + 3)); // on_host
}
CASE(wrong_free) {
  float *pinned;
  cudaMallocHost(&pinned, BYTES);
  if (wrong) cudaFree(pinned); // wrong_free
  cudaFreeHost(pinned);
}
CASE(deleted) {
  float *x = zeros();
  if (wrong) delete[] x; // deleted
  cudaFree(x);
}
CASE(unchecked_launch) {
  fill<<<0, 1>>>(nullptr, 0); // unchecked_launch
  if (!wrong) cudaGetLastError();
  CHECK(cudaDeviceSynchronize());
}
CASE(unchecked_call) {
  float *x;
  if (!wrong && cudaMalloc(&x, size_t(1) << 50) != cudaSuccess) return;
  cudaMalloc(&x, // unchecked_call
             size_t(1) << 50);
}
CASE(byte_value) {
  cudaMemset(zeros(), wrong ? 256 : -1, BYTES); // byte_value
}
CASE(piling_up) {
  std::vector<float *> kept;
  for (int i = 0; i < 8; i++) {
    float *d_scratch;
    cudaMalloc(&d_scratch, BYTES); // piling_up
    cudaMemset(d_scratch, 0, BYTES);
    kept.push_back(d_scratch);
  }
  if (!wrong)
    for (float *x : kept) fetch(x);
}
CASE(never_fetched) {
  float *x = zeros();
  fill<<<1, N>>>(x, N); // never_fetched
  if (!wrong) fetch(x);
}
CASE(lost_output) {
  say<<<1, 1>>>(); // lost_output
  puts("host");
  if (!wrong) cudaDeviceSynchronize();
}
CASE(assertion) {
  insist<<<1, 1>>>(!wrong);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
CASE(blas_size) {
  cublasHandle_t blas;
  const float one = 1;
  float *x = zeros();
  cublasCreate(&blas);
  cublasSaxpy(blas, N / 2 + wrong, &one, zeros(), 2, x, 1); // blas_size
}
CASE(rand_target) {
  curandGenerator_t generator;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  curandGenerateUniform(generator, wrong ? global_values : zeros(), N); // rand_target
}
CASE(other_library) {
  int version;
  if (wrong) cublasGetProperty(MAJOR_VERSION, &version); // other_library
}
CASE(null_pointer) {
  float *volatile x = wrong ? nullptr : global_values;
  puts("before");
  *x = 1; // null_pointer
}
CASE(unset_pointer) {
  float **slot = new float *, *x = zeros();
  if (!wrong) *slot = x;
  fill<<<1, N>>>(*slot, N);
  fetch(x);
}
CASE(never_cleared) {
  float *x, *y = zeros();
  cudaMalloc(&x, BYTES);
  if (!wrong) cudaMemset(x, 0, BYTES);
  scale<<<1, N>>>(y, x);
  fetch(y);
}
CASE(pitch) {
  float *rows;
  size_t pitch;
  cudaMallocPitch(&rows, &pitch, 40, 2);
  cudaMemset2D(rows, pitch, 0, 40, 2);
  float *out = zeros();
  shift<<<1, 10>>>(out, rows, wrong ? -10 : -int(pitch / sizeof(float)));
  fetch(out);
}
__attribute__((noinline)) float sum_on_stack() { // large_local
  volatile float values[1 << 26];
  return values[0] = 1;
}
CASE(large_local) { printf("%g\n", wrong ? sum_on_stack() : std::vector<float>(1 << 20, 1)[0]); }

__global__ void hoard(float *x) {
  for (int i = 0; i < 12; i++) *(volatile float *)malloc(1 << 20) = *x; // full_heap
}
CASE(full_heap) {
  if (!wrong) cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20);
  hoard<<<1, 1>>>(zeros());
}
__global__ void edges(float *x, int width) {
  __shared__ float tile[9][8];
  tile[threadIdx.x / width][threadIdx.x % width] = x[threadIdx.x]; // row
}
CASE(row) { edges<<<1, 64>>>(zeros(), 8 + wrong); }
__global__ void ratio(float *x, int odd) {
  const float weight = blockIdx.x != odd;
  if (threadIdx.x == 0) atomicAdd(x, weight / weight); // late_nan
}
CASE(late_nan) {
  float *x = zeros();
  for (int i = 0; i < 20; i++) ratio<<<50, 32>>>(x, wrong && i == 19 ? 30 : -1);
  fetch(x);
}
__global__ void grow(float *x, float by) {
  half sum = by;
  sum += sum; // in_header
  *x = sum;
}
CASE(in_header) {
  float *x = zeros();
  grow<<<1, 1>>>(x, wrong ? 40000 : 4);
  fetch(x);
}
__global__ void twice(float *__restrict__ out, const float *__restrict__ in) {
  out[threadIdx.x] = 2 * in[threadIdx.x]; // in_place
}
CASE(in_place) {
  float *x = zeros();
  twice<<<1, N>>>(x, wrong ? x : zeros());
  fetch(x);
}
__global__ void await(volatile float *x) {
  while (*x == 0) continue; // certain_hang
}
CASE(certain_hang) {
  float *x = zeros();
  if (!wrong) fill<<<1, N>>>(x, N);
  await<<<1, 1>>>(x + 1);
}
__global__ void hungry(float *x) {
  float a[N];
#pragma unroll
  for (int i = 0; i < N; i++) a[i] = x[(i + threadIdx.x) % N];
  for (int round = 0; round < x[0]; round++)
#pragma unroll
    for (int i = 0; i < N; i++) a[i] *= a[(i + 7) % N];
#pragma unroll
  for (int i = 0; i < N; i++) assert(a[i] == 0);
}
CASE(registers) {
  hungry<<<1, wrong ? 1024 : 256>>>(zeros()); // registers
}
__global__ void agree(float *x, bool differs) {
  x[0] = 1;
  x[1] = differs * threadIdx.x; // cush: allow race
}
CASE(idiom) {
  float *x = zeros();
  agree<<<1, 2>>>(x, wrong);
  fetch(x);
}
CASE(kernel_hang) {
  if (wrong) spin<<<1, 1>>>(zeros());
}
CASE(host_hang) {
  if (wrong && !fork()) setsid(), printf("%d\n", getpid()), fflush(stdout), pause();
  for (volatile bool goes_on = wrong; goes_on;) continue; // host_hang
}
CASE(deaf) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  if (wrong) pause();
}
CASE(chatter) {
  for (static char line[1 << 16]; wrong;) fwrite(line, sizeof line, 1, stdout);
}

int main(int argc, char **argv) {
  wrong = argc > 2;
  cases.at(argv[1])();
}
