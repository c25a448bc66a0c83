#include "base/interrupt.h"

#include <stdatomic.h>
#include <time.h>

static atomic_bool interrupted;

double clock_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void interrupt_set(bool pending) { interrupted = pending; }

bool interrupt_pending(void) { return interrupted; }
