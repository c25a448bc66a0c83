/* snapshot.h: hands copies of memory to the shell, through files in its folder. */
#ifndef CUSH_RUNTIME_SNAPSHOT_H
#define CUSH_RUNTIME_SNAPSHOT_H

#include "runtime/kernels.h"

/* Writes the field `snapshot`: the launch's parameters, its PTX, and with `has_arguments` the allocations that it can
 * reach. */
void snapshot_launch(Text *out, const Launch *launch, Allocation *const *allocations, size_t count,
                     bool has_arguments);
/* Writes the path of a new file that has the text, if it can make one. */
void snapshot_write_text(Text *out, const char *key, Span text);
/* Sends the live allocations. */
void snapshot_send_live(void);

#endif
