/* The one device, which answers as an H100 does, and its settings. */
#include <stdio.h>

#include "model/h100.h"
#include "runtime/allocations.h"
#include "runtime/streams.h"

#define OF(name) h100_attributes[cudaDevAttr##name]

/* By cudaLimit: the difference from its first value. */
static size_t limit_changes[H100_LIMIT_COUNT];
static unsigned device_flags = cudaDeviceMapHost;
static enum cudaFuncCache cache_config;

cudaError_t cudaGetDeviceCount(int *count) {
  LOCKED(__func__);
  NEED(count);
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  LOCKED(__func__);
  return device
             ? calls_fail(cudaErrorInvalidDevice, "there is one device, number 0; got %d", device)
             : cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
  LOCKED(__func__);
  NEED(device);
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaChooseDevice(int *device,
                             __attribute__((unused)) const struct cudaDeviceProp *prop) {
  LOCKED(__func__);
  return cudaGetDevice(device);
}

cudaError_t cudaInitDevice(int device, __attribute__((unused)) unsigned deviceFlags,
                           __attribute__((unused)) unsigned flags) {
  LOCKED(__func__);
  return cudaSetDevice(device);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
  LOCKED(__func__);
  NEED(value);
  TRY(cudaSetDevice(device));
  if (attr < 1 || (int)attr >= H100_ATTRIBUTE_COUNT)
    return calls_fail(cudaErrorInvalidValue, "there is no attribute %d", attr);
  *value = h100_attributes[attr];
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
  LOCKED("cudaGetDeviceProperties");
  NEED(prop);
  TRY(cudaSetDevice(device));
  *prop = (struct cudaDeviceProp) {
    .name = "cush's simulated H100", .totalGlobalMem = DEVICE_BYTES,
    .maxThreadsDim = {OF(MaxBlockDimX), OF(MaxBlockDimY), OF(MaxBlockDimZ)},
    .maxGridSize = {OF(MaxGridDimX), OF(MaxGridDimY), OF(MaxGridDimZ)},
    .maxTexture2D = {OF(MaxTexture2DWidth), OF(MaxTexture2DHeight)},
    .maxTexture3D = {OF(MaxTexture3DWidth), OF(MaxTexture3DHeight), OF(MaxTexture3DDepth)},
    .maxTexture1DLayered = {OF(MaxTexture1DLayeredWidth), OF(MaxTexture1DLayeredLayers)},
    .maxTexture2DLayered = {OF(MaxTexture2DLayeredWidth), OF(MaxTexture2DLayeredHeight),
                            OF(MaxTexture2DLayeredLayers)},
    .maxTexture2DLinear = {OF(MaxTexture2DLinearWidth), OF(MaxTexture2DLinearHeight),
                           OF(MaxTexture2DLinearPitch)},
    .maxTextureCubemap = OF(MaxTextureCubemapWidth), .maxSurface1D = OF(MaxSurface1DWidth),
    .maxSurface2D = {OF(MaxSurface2DWidth), OF(MaxSurface2DHeight)},
    .maxSurface3D = {OF(MaxSurface3DWidth), OF(MaxSurface3DHeight), OF(MaxSurface3DDepth)},
    .sharedMemPerBlock = OF(MaxSharedMemoryPerBlock), .regsPerBlock = OF(MaxRegistersPerBlock),
    .warpSize = OF(WarpSize), .memPitch = OF(MaxPitch),
    .maxThreadsPerBlock = OF(MaxThreadsPerBlock), .totalConstMem = OF(TotalConstantMemory),
    .major = OF(ComputeCapabilityMajor), .minor = OF(ComputeCapabilityMinor),
    .textureAlignment = OF(TextureAlignment), .texturePitchAlignment = OF(TexturePitchAlignment),
    .multiProcessorCount = OF(MultiProcessorCount), .canMapHostMemory = OF(CanMapHostMemory),
    .maxTexture1D = OF(MaxTexture1DWidth), .surfaceAlignment = OF(SurfaceAlignment),
    .concurrentKernels = OF(ConcurrentKernels), .ECCEnabled = OF(EccEnabled),
    .pciDeviceID = OF(PciDeviceId), .asyncEngineCount = OF(AsyncEngineCount),
    .unifiedAddressing = OF(UnifiedAddressing), .memoryBusWidth = OF(GlobalMemoryBusWidth),
    .l2CacheSize = OF(L2CacheSize), .persistingL2CacheMaxSize = OF(MaxPersistingL2CacheSize),
    .maxThreadsPerMultiProcessor = OF(MaxThreadsPerMultiProcessor),
    .streamPrioritiesSupported = OF(StreamPrioritiesSupported),
    .globalL1CacheSupported = OF(GlobalL1CacheSupported),
    .localL1CacheSupported = OF(LocalL1CacheSupported),
    .sharedMemPerMultiprocessor = OF(MaxSharedMemoryPerMultiprocessor),
    .regsPerMultiprocessor = OF(MaxRegistersPerMultiprocessor), .managedMemory = OF(ManagedMemory),
    .concurrentManagedAccess = OF(ConcurrentManagedAccess),
    .computePreemptionSupported = OF(ComputePreemptionSupported),
    .canUseHostPointerForRegisteredMem = OF(CanUseHostPointerForRegisteredMem),
    .cooperativeLaunch = OF(CooperativeLaunch),
    .sharedMemPerBlockOptin = OF(MaxSharedMemoryPerBlockOptin),
    .maxBlocksPerMultiProcessor = OF(MaxBlocksPerMultiprocessor),
    .accessPolicyMaxWindowSize = OF(MaxAccessPolicyWindowSize),
    .reservedSharedMemPerBlock = OF(ReservedSharedMemoryPerBlock),
    .hostRegisterSupported = OF(HostRegisterSupported),
    .memoryPoolsSupported = OF(MemoryPoolsSupported), .clusterLaunch = OF(ClusterLaunch),
#if CUDART_VERSION < 13000
    .clockRate = OF(ClockRate), .memoryClockRate = OF(MemoryClockRate),
    .deviceOverlap = OF(GpuOverlap),
#endif
  };
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device) {
  LOCKED(__func__);
  NEED(pciBusId);
  snprintf(pciBusId, (size_t)MAX(len, 0), "%04x:%02x:%02x.0", OF(PciDomainId), OF(PciBusId),
           OF(PciDeviceId));
  return cudaSetDevice(device);
}

cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice) {
  LOCKED(__func__);
  NEED(canAccessPeer);
  TRY(cudaSetDevice(device));
  *canAccessPeer = 0;
  return cudaSetDevice(peerDevice);
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, __attribute__((unused)) unsigned flags) {
  LOCKED(__func__);
  return calls_fail(cudaErrorInvalidDevice, "there is one device, so %d is no peer of it",
                    peerDevice);
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
  LOCKED(__func__);
  NEED(runtimeVersion);
  *runtimeVersion = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
  LOCKED(__func__);
  return cudaRuntimeGetVersion(driverVersion);
}

cudaError_t cudaDeviceReset(void) {
  LOCKED(__func__);
  streams_wait_for_all();
  allocations_reset();
  calls_reset();
  return calls_set_last_error(cudaSuccess);
}

/* Settings. But for the heap's size, they change nothing here. */

static cudaError_t check_limit(enum cudaLimit limit) {
  if ((unsigned)limit < H100_LIMIT_COUNT && limit != cudaLimitDevRuntimeSyncDepth)
    return cudaSuccess;
  calls_fail(cudaErrorUnsupportedLimit, "this device has no limit number %d", limit);
  return cudaErrorUnsupportedLimit;
}

cudaError_t cudaDeviceSetLimit(enum cudaLimit limit, size_t value) {
  API_CALL;
  TRY(check_limit(limit));
  limit_changes[limit] = value - h100_limits[limit];
  if (limit == cudaLimitMallocHeapSize)
    sim_set_heap(allocations_memory(), MIN(value, DEVICE_BYTES));
  return cudaSuccess;
}

cudaError_t cudaDeviceGetLimit(size_t *pValue, enum cudaLimit limit) {
  API_CALL;
  NEED(pValue);
  TRY(check_limit(limit));
  *pValue = h100_limits[limit] + limit_changes[limit];
  return cudaSuccess;
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  API_CALL;
  if (flags & ~(unsigned)cudaDeviceMask)
    return calls_fail(cudaErrorInvalidValue, "0x%x is no set of its flags", flags);
  device_flags = flags | cudaDeviceMapHost;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceFlags(unsigned *flags) {
  API_CALL;
  NEED(flags);
  *flags = device_flags;
  return cudaSuccess;
}

cudaError_t cudaDeviceSetCacheConfig(enum cudaFuncCache cacheConfig) {
  API_CALL;
  cache_config = cacheConfig;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetCacheConfig(enum cudaFuncCache *pCacheConfig) {
  API_CALL;
  NEED(pCacheConfig);
  *pCacheConfig = cache_config;
  return cudaSuccess;
}

cudaError_t cudaDeviceSetSharedMemConfig(__attribute__((unused)) enum cudaSharedMemConfig config) {
  return cudaSuccess;
}
cudaError_t cudaCtxResetPersistingL2Cache(void) { return cudaSuccess; }
EXPORTED cudaError_t cudaProfilerStart(void) { return cudaSuccess; }
EXPORTED cudaError_t cudaProfilerStop(void) { return cudaSuccess; }
