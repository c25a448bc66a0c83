// <cuda.h> for device code: empty, as the compiler has all that a kernel can use built in.
