/* printf.h: reads a kernel's printf format, and says where each argument is in the buffer that the
 * compiler packs them into. */
#ifndef CUSH_PTX_PRINTF_H
#define CUSH_PTX_PRINTF_H

#include "base/text.h"

/* Start one with `at` alone. */
typedef struct {
  const char *at;
  int offset;
} PrintfScan;

typedef struct {
  Span before; /* text to print as it is */
  char letter; /* 0 when there is only that text */
  Span flags, size;
  int width, precision;               /* the latter is -1 when absent */
  int width_offset, precision_offset; /* of the argument for a `*`, or -1 */
  int offset;
  unsigned bytes, value_bits;
} PrintfConversion;

/* Returns false at the end of the format. */
bool printf_next(PrintfScan *scan, PrintfConversion *out);

#endif
