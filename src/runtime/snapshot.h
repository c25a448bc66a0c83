/* snapshot.h: hands copies of memory to the shell, through files in its folder. */
#ifndef CUSH_RUNTIME_SNAPSHOT_H
#define CUSH_RUNTIME_SNAPSHOT_H

#include "runtime/reach.h"

/* Writes the field `snapshot`: the launch's parameters, its PTX, and all that it can reach. */
void snapshot_launch(Text *out, const Reach *reach);
/* Sends the live allocations. */
void snapshot_send_live(void);

#endif
