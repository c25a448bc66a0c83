/* Writes the name and the nanoseconds of each kernel that a program runs to the file $KERNEL_TIMES, and ends the
 * program after a few thousand.
 *
 * As $CUDA_INJECTION64_PATH it asks CUPTI. Another tool cannot run beside that, so there it is built with
 * -DBY_EVENTS and preloaded, and puts events around each <<<...>>> of a program that has the shared runtime. */
#define _GNU_SOURCE
#include <cuda_runtime_api.h>
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_LAUNCHES = 3000, BUFFER_BYTES = 1 << 16 };
static const double MAX_NANOSECONDS = 1.5e9;

static void note(const char *name, double nanoseconds) {
  static FILE *out;
  static int count;
  static double total;
  if (!out) out = fopen(getenv("KERNEL_TIMES"), "w");
  fprintf(out, "%s %.0f\n", name, nanoseconds);
  fflush(out);
  if (++count == MAX_LAUNCHES || (total += nanoseconds) > MAX_NANOSECONDS) _exit(0);
}

#ifdef BY_EVENTS
typedef cudaError_t Launch(cudaKernel_t, dim3, dim3, void **, size_t, cudaStream_t);

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **args,
                               size_t bytes, cudaStream_t stream) {
  static cudaEvent_t start, end;
  const char *name = "";
  float ms = 0;
  if (!start) cudaEventCreate(&start), cudaEventCreate(&end);
  cudaFuncGetName(&name, kernel);
  cudaEventRecord(start, stream);
  const cudaError_t status =
      ((Launch *)dlsym(RTLD_NEXT, __func__))(kernel, grid, block, args, bytes, stream);
  cudaEventRecord(end, stream);
  cudaEventSynchronize(end);
  cudaEventElapsedTime(&ms, start, end);
  note(name, 1e6 * ms);
  return status;
}
#else
static void give_buffer(uint8_t **buffer, size_t *bytes, size_t *most_records) {
  *buffer = malloc(*bytes = BUFFER_BYTES);
  *most_records = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
                        size_t used) {
  (void)context, (void)stream, (void)bytes;
  for (CUpti_Activity *record = NULL; !cuptiActivityGetNextRecord(buffer, used, &record);) {
    const CUpti_ActivityKernel9 *kernel = (const CUpti_ActivityKernel9 *)record;
    note(kernel->name, (double)(kernel->end - kernel->start));
  }
  free(buffer);
}

static void flush(void) { cuptiActivityFlushAll(1); }

int InitializeInjection(void) {
  cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  cuptiActivityFlushPeriod(100);
  atexit(flush);
  return 1;
}
#endif
