/* child.h: runs a function in a copy of this process, so that it can be bounded and stopped, and so
 * that its crash is not ours. */
#ifndef CUSH_CHILD_H
#define CUSH_CHILD_H

#include "base/text.h"

typedef struct {
  /* Only what it adds to `out` comes back. It has no standard output. */
  void (*work)(const void *context, Text *out);
  const void *context;
  unsigned cpu_s;
  size_t memory_bytes; /* beyond what it starts with */
} ChildJob;

typedef enum {
  CHILD_FINISHED,
  CHILD_INTERRUPTED, /* by Ctrl-C */
  CHILD_OUT_OF_TIME,
  CHILD_DIED,
  CHILD_FAILED, /* it could not be started or heard, and errno says why */
} ChildEnd;

/* Lowers this process's limits, with system calls alone. Past its time it gets SIGKILL. */
void child_limit(unsigned cpu_s, size_t address_bytes);

/* Waits for the job, and adds its output to `out` if it finished. */
ChildEnd child_run(const ChildJob *job, Text *out);

#endif
