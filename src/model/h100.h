/* h100.h: what an H100 80GB HBM3 says of itself, to the host and to its kernels. */
#ifndef CUSH_MODEL_H100_H
#define CUSH_MODEL_H100_H

#include <stddef.h>

enum { H100_ATTRIBUTE_COUNT = 148, H100_LIMIT_COUNT = 7 };

/* By cudaDeviceAttr. */
extern const int h100_attributes[H100_ATTRIBUTE_COUNT];
/* By cudaLimit, before any is set. */
extern const size_t h100_limits[H100_LIMIT_COUNT];

#endif
