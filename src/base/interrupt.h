/* interrupt.h: the clock, and the Ctrl-C flag that long work polls. */
#ifndef CUSH_INTERRUPT_H
#define CUSH_INTERRUPT_H

#include <stdbool.h>

/* Seconds since an arbitrary moment; never runs backward. */
double clock_seconds(void);

/* Safe in a signal handler. */
void interrupt_set(bool pending);
bool interrupt_pending(void);

#endif
