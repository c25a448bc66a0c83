// <cuda.h> for device code. The compiler has all else that a kernel can use built in.
#pragma once

struct alignas(128) CUtensorMap_st {
  unsigned long long opaque[16];
};
typedef CUtensorMap_st CUtensorMap;
