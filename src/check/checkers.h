/* checkers.h: the checkers that watch the simulator. Each list ends with NULL. */
#ifndef CUSH_CHECKERS_H
#define CUSH_CHECKERS_H

#include "sim/sim.h"

/* Only what the simulator refuses to do, such as an access out of bounds. */
extern const Watcher *const checkers_for_faults[];
/* Every kind of error. */
extern const Watcher *const checkers_for_errors[];
/* The warnings too. */
extern const Watcher *const checkers_for_everything[];

#endif
