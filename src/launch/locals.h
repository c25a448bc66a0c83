/* locals.h: names the local arrays in findings, from the compiler's debug information.
 *
 * An array that cannot be told for sure stays unnamed. */
#ifndef CUSH_LOCALS_H
#define CUSH_LOCALS_H

#include "launch/program.h"

/* Names those of a run of the kernel's usual build, or of its unoptimised one. Compiles the latter
 * if some finding needs it. */
void locals_name(const Kernel *kernel, bool is_unoptimised, Findings *findings);

/* Where a finding of the usual build stayed unnamed, and the unoptimised one made the very same
 * access, takes the name from there. */
void locals_share_names(Findings *findings, const Findings *unoptimised);

static inline bool locals_is_about_one(const Finding *finding) {
  return finding->has_array && finding->array.space == SPACE_LOCAL;
}

#endif
