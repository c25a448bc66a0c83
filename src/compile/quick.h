/* quick.h: says whether NVRTC, with cush's stand-ins for the C headers, reads a source as nvcc does.
 *
 * It need only find the differences that NVRTC would pass in silence. What NVRTC refuses goes to nvcc anyway. */
#ifndef CUSH_QUICK_H
#define CUSH_QUICK_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  bool is_program;      /* it has a main or a launch */
  bool has_own_headers; /* or may have */
  bool is_quick;
} QuickSurvey;

QuickSurvey quick_survey(const char *source, const char *const *flags, size_t flag_count);

#endif
