/* A GPU's sort and scan: CUB's, with scratch memory from the device's pool. Its products are cuBLAS's. */
#include <dlfcn.h>
#include <string.h>

#include "compile/toolkit.h"
#include "device/cub.h"
#include "device/cuda.h"

/* CUB takes the runtime's last error for its own, even one that an earlier call has dealt with. */
static CudaDevice *begin(Device *device) {
  CudaDevice *cuda = cuda_enter(device);
  cudaGetLastError();
  return cuda;
}

static bool finish(CudaDevice *cuda, uint64_t scratch, cudaError_t error, const char *doing,
                   Diag *diag) {
  cuda->base.ops->free(&cuda->base, scratch);
  if (error == cudaErrorUnsupportedPtxVersion || error == cudaErrorNoKernelImageForDevice) {
    cudaGetLastError();
    return diag_fail(diag, 0,
                     "%s failed: this cush has no code for this GPU that its driver accepts; "
                     "build it with -DCUSH_ARCHITECTURES=%d",
                     doing, cuda->base.info.arch);
  }
  return cuda_check(cuda, error, doing, diag);
}

bool cuda_sort(Device *device, SortJob *job, Diag *diag) {
  CudaDevice *cuda = begin(device);
  size_t bytes = 0;
  uint64_t scratch = 0;
  cudaError_t error = cub_sort(job, NULL, &bytes, cuda->stream);
  if (!error && !device->ops->allocate(device, bytes, &scratch, diag)) return false;
  if (!error) error = cub_sort(job, cuda_pointer(scratch), &bytes, begin(device)->stream);
  return finish(cuda, scratch, error, "sorting", diag);
}

bool cuda_scan(Device *device, const ScanJob *job, Diag *diag) {
  CudaDevice *cuda = begin(device);
  size_t bytes = 0;
  uint64_t scratch = 0;
  cudaError_t error = cub_scan(job, NULL, &bytes, cuda->stream);
  if (!error && !device->ops->allocate(device, bytes, &scratch, diag)) return false;
  if (!error) error = cub_scan(job, cuda_pointer(scratch), &bytes, begin(device)->stream);
  return finish(cuda, scratch, error, "scanning", diag);
}

/* It is large and seldom wanted, so it is loaded late: from beside NVRTC, or from wherever the system has
 * it. */
static void *load_cublas(Diag *diag) {
  const Toolkit *toolkit = toolkit_find(diag);
  if (!toolkit) return NULL;
  const char *nvrtc = toolkit->nvrtc_path, *slash = strrchr(nvrtc, '/');
  const int folder_len = slash ? (int)(slash + 1 - nvrtc) : 0;
  char *path = text_printf("%.*slibcublas.so.%d", folder_len, nvrtc, CUDART_VERSION / 1000);
  void *library = dlopen(path, RTLD_LAZY);
  if (!library && !(library = dlopen(path + folder_len, RTLD_LAZY)))
    diag_fail(diag, 0, "it needs cuBLAS, which the toolkit lacks: %s", dlerror());
  free(path);
  return library;
}

/* cuBLAS's matrices lie column after column, so it is asked for the transpose: b' a'. */
bool cuda_multiply(Device *device, const ProductJob *job, Diag *diag) {
  CudaDevice *cuda = begin(device);
  void *library = load_cublas(diag);
  if (!library) return false;
  int (*create)(void **) = dlsym(library, "cublasCreate_v2");
  int (*set_stream)(void *, cudaStream_t) = dlsym(library, "cublasSetStream_v2");
  const char *(*describe)(int) = dlsym(library, "cublasGetStatusString");
  int (*gemm)(void *, int, int, int, int, int, const double *, const void *, int, const void *, int,
              const double *, void *, int) = dlsym(library, "cublasDgemm_v2");
  int status = cuda->blas ? 0 : create(&cuda->blas);
  if (!status) status = set_stream(cuda->blas, cuda->stream);
  if (!status)
    status = gemm(cuda->blas, 0, 0, job->columns, job->rows, job->inner, &(double){1},
                  cuda_pointer(job->b), job->columns, cuda_pointer(job->a), job->inner,
                  &(double){0}, cuda_pointer(job->c), job->columns);
  return !status || diag_fail(diag, 0, "cuBLAS failed: %s", describe(status));
}
