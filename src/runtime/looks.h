/* looks.h: close looks at a launch. They rehearse it in the kernel's unoptimised build, where rows,
 * members, variables and numbers can be followed. That is slow, so each kernel gets only a few. */
#ifndef CUSH_RUNTIME_LOOKS_H
#define CUSH_RUNTIME_LOOKS_H

#include "runtime/reach.h"
#include "sim/events.h"

/* Looks at the start and at the end of the grid, if this is among the kernel's first launches. */
void looks_at_first(Kernel *kernel, const LaunchRequest *request, const SimOptions *options,
                    Findings *out);

/* A watcher that notes, in the run's Reach, the first block to store a NaN or an infinity of 16 bits. */
extern const Watcher looks_for_oddities;

/* Whether such a block would get a look. */
bool looks_want_block(const Kernel *kernel);
void looks_at_block(Kernel *kernel, const LaunchRequest *request, const SimOptions *options,
                    uint64_t block, Findings *out);

#endif
