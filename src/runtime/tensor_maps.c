/* Tensor maps. CUDA has their functions in the driver's API alone, so those are here, with the few
 * that a program calls around them. */
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
#include <string.h>

#include "model/tensor_map.h"
#include "runtime/allocations.h"

static CUresult refuse(const char *reason) {
  return (CUresult)calls_fail_library(CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE", "%s",
                                      reason);
}

static CUresult store(CUtensorMap *out, const TensorMap *map) {
  Diag diag;
  if (!tensor_map_check(map, &diag)) return refuse(diag.message);
  memcpy((void *)out, map, sizeof *map);
  return CUDA_SUCCESS;
}

static uint8_t byte_of(unsigned value) { return (uint8_t)MIN(value, UINT8_MAX); }

CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                cuuint32_t tensorRank, void *globalAddress,
                                const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion l2Promotion,
                                CUtensorMapFloatOOBfill oobFill) {
  LOCKED(__func__);
  if (!tensorMap || !globalDim || !globalStrides || !boxDim || !elementStrides)
    return refuse("the map, or one of the four arrays, is null");
  TensorMap map = {.address = (uintptr_t)globalAddress,
                   .mark = TENSOR_MAP_MARK,
                   .axes = byte_of(tensorRank),
                   .type = byte_of(tensorDataType),
                   .interleave = byte_of(interleave),
                   .swizzle = byte_of(swizzle),
                   .promotion = byte_of(l2Promotion),
                   .fills_nan = byte_of(oobFill)};
  for (unsigned axis = 0; tensorRank <= MAX_TENSOR_AXES && axis < tensorRank; axis++) {
    map.sizes[axis] = globalDim[axis], map.box[axis] = boxDim[axis];
    map.steps[axis] = byte_of(elementStrides[axis]);
    if (axis) map.strides_bytes[axis - 1] = globalStrides[axis - 1];
  }
  return store(tensorMap, &map);
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *tensorMap, void *globalAddress) {
  LOCKED(__func__);
  TensorMap map = {0};
  if (tensorMap) memcpy(&map, (const void *)tensorMap, sizeof map);
  if (map.mark != TENSOR_MAP_MARK) return refuse("nothing has encoded that map");
  map.address = (uintptr_t)globalAddress;
  return store(tensorMap, &map);
}

CUresult cuInit(unsigned Flags) {
  LOCKED(__func__);
  return Flags ? refuse("its flags must be 0") : CUDA_SUCCESS;
}

/* The functions above give no other status. */
CUresult cuGetErrorName(CUresult error, const char **pStr) {
  *pStr = error == CUDA_ERROR_INVALID_VALUE ? "CUDA_ERROR_INVALID_VALUE"
          : error == CUDA_SUCCESS           ? "CUDA_SUCCESS"
                                            : NULL;
  return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
  const CUresult status = cuGetErrorName(error, pStr);
  if (status == CUDA_SUCCESS) *pStr = cudaGetErrorString((cudaError_t)error);
  return status;
}

CUresult cuGetProcAddress(const char *symbol, void **pfn, __attribute__((unused)) int cudaVersion,
                          __attribute__((unused)) cuuint64_t flags,
                          CUdriverProcAddressQueryResult *symbolStatus) {
#define ENTRY(name) \
  { #name, (void *)(name) }
  static const struct {
    const char *name;
    void *function;
  } ENTRIES[] = {
      ENTRY(cuTensorMapEncodeTiled), ENTRY(cuTensorMapReplaceAddress), ENTRY(cuInit),
      ENTRY(cuGetErrorName),         ENTRY(cuGetErrorString),          ENTRY(cuGetProcAddress)};
  LOCKED("cuGetProcAddress");
  if (!symbol || !pfn) return refuse("the symbol, or the place for its address, is null");
  if (symbolStatus) *symbolStatus = CU_GET_PROC_ADDRESS_SUCCESS;
  for (size_t i = 0; i < COUNT_OF(ENTRIES); i++)
    if (!strcmp(symbol, ENTRIES[i].name)) return *pfn = ENTRIES[i].function, CUDA_SUCCESS;
  calls_refuse("cush does not support %s, of the driver's API", symbol);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr,
                                             unsigned cudaVersion, unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus) {
  API_CALL;
  NEED(symbol);
  NEED(funcPtr);
  if (driverStatus) *driverStatus = cudaDriverEntryPointSuccess;
  return (cudaError_t)cuGetProcAddress(symbol, funcPtr, (int)cudaVersion, flags, NULL);
}

cudaError_t cudaGetDriverEntryPoint(const char *symbol, void **funcPtr, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *driverStatus) {
  API_CALL;
  return cudaGetDriverEntryPointByVersion(symbol, funcPtr, CUDART_VERSION, flags, driverStatus);
}
