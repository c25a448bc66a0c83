/* cuda.h: what the files of the cuda device share. */
#ifndef CUSH_DEVICE_CUDA_H
#define CUSH_DEVICE_CUDA_H

#include <cuda_runtime_api.h>

#include "device/device.h"

typedef struct Staging Staging;

typedef struct {
  Device base;
  void *window; /* pinned, for `peek` */
  size_t window_bytes;
  Staging *staging; /* for large copies; made on first use */
  cudaStream_t stream;
  cudaStream_t side_stream; /* reaches memory while a kernel runs; made on first use */
  cudaMemPool_t pool;       /* NULL where the driver offers none, as on many virtual GPUs */
  cudaEvent_t marks[2];
  uint32_t *mapped; /* host memory that kernels see: the signal, then a constant 1 */
  bool has_print_buffer, has_used_heap;
  void *blas;          /* cuBLAS's handle; made on first use */
  bool reads_pageable; /* a copy may read the host's own pages after its call has returned */
  Diag mirror_failure; /* empty unless the simulator could not fetch an allocation */
} CudaDevice;

typedef struct {
  cudaKernel_t handle; /* NULL until the kernel is first used */
  KernelLimits limits;
  size_t dynamic_limit_bytes;
  bool prints, allocates, syncs_grid;
} CudaKernel;

struct DeviceModule {
  CudaDevice *device;
  const PtxModule *ptx;
  cudaLibrary_t library;
  CudaKernel *kernels; /* by function */
};

static inline void *cuda_pointer(uint64_t address) {
  return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* Makes the GPU the calling thread's current one, which the runtime keeps for each thread. */
CudaDevice *cuda_enter(Device *device);

/* Returns whether `error` is success. Otherwise describes it, and notes if it cost the context. */
bool cuda_check(CudaDevice *device, cudaError_t error, const char *doing, Diag *diag);

/* cuda_module.c */
DeviceModule *cuda_load(Device *device, const PtxModule *ptx, const AssembleOptions *options,
                        Diag *diag);
void cuda_unload(DeviceModule *module);
bool cuda_variable(DeviceModule *module, int variable, uint64_t *address, Diag *diag);
bool cuda_limits(DeviceModule *module, int kernel, KernelLimits *out, Diag *diag);
bool cuda_launch(DeviceModule *module, int kernel, const LaunchRequest *request,
                 const LaunchStop *stop, Diag *diag);

/* cuda_algorithms.c */
bool cuda_sort(Device *device, SortJob *job, Diag *diag);
bool cuda_scan(Device *device, const ScanJob *job, Diag *diag);
bool cuda_multiply(Device *device, const ProductJob *job, Diag *diag);

/* cuda_transfer.c */
bool cuda_upload(Device *device, uint64_t to, ByteSource from, size_t bytes, Diag *diag);
bool cuda_download(Device *device, void *to, uint64_t from, size_t bytes, Diag *diag);
/* Accepts NULL. */
void cuda_free_staging(Staging *staging);

/* cuda_descriptors.c */
extern const NativeOps cuda_natives;

/* cuda_mirror.c */
bool cuda_simulate(DeviceModule *module, const PtxModule *ptx, SimBuild build, int kernel,
                   const LaunchRequest *request, const SimOptions *options, Diag *diag);

#endif
