/* backend.h: what one run of a compiler takes and gives, whether that is NVRTC or nvcc. */
#ifndef CUSH_BACKEND_H
#define CUSH_BACKEND_H

#include "base/diag.h"
#include "base/text.h"
#include "compile/extract.h"

/* The name under which a compiler sees the source. */
#define BACKEND_SOURCE_NAME "/cush/kernel.cu"

typedef struct {
  const char *source;
  const char *const *flags;
  size_t flag_count;
  const char *const *expressions; /* of kernels, whose symbols are wanted */
  size_t expression_count;
  const ExtractedHeader *headers; /* found before any on disk */
  size_t header_count;
  int arch; /* of the GPU, such as 90; or 0 when a flag names one */
  unsigned cpu_s;
  size_t memory_bytes;
} BackendJob;

typedef enum { BACKEND_RAN, BACKEND_OUT_OF_TIME, BACKEND_DIED, BACKEND_FAILED } BackendEnd;

/* With BACKEND_RAN, `out` has gained strings, each with its terminator: the log; the paths of the
 * user's headers that were read, a line each; and unless the source has errors, a line with each
 * expression's symbol, and the PTX. With BACKEND_FAILED, `diag` is filled in. */
typedef struct {
  BackendEnd (*run)(void *context, const BackendJob *job, Text *out, Diag *diag);
  void *context;
} Backend;

#endif
