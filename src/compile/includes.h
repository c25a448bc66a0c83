/* includes.h: describes the user's headers that a source may include, for the cache's key. */
#ifndef CUSH_INCLUDES_H
#define CUSH_INCLUDES_H

#include "base/text.h"

/* Appends the path and a hash of each header found from `source` through the -I options among
 * `flags`, whether or not an #if hides it. Returns false when only the preprocessor could tell
 * which they are, and the result must not be cached. */
bool includes_describe(const char *source, const char *const *flags, size_t flag_count, Text *out);

#endif
