/* includes.h: finds the user's own headers, in the folders that the flags name with -I and -iquote. */
#ifndef CUSH_INCLUDES_H
#define CUSH_INCLUDES_H

#include "base/text.h"

/* The folder of such a flag, or NULL for any other. */
const char *includes_folder(const char *flag);

/* Whether there is one that comes before the toolkit's and cush's own. */
bool includes_exists(const char *const *flags, size_t flag_count, Span name, bool is_quoted);

/* Appends a header's text, as UTF-8 with newlines. Returns its real path for the caller to free, or NULL.
 * `includer` is the path of a header to look beside first, or NULL. */
char *includes_read(const char *const *flags, size_t flag_count, const char *includer, Span name,
                    Text *out);

#endif
