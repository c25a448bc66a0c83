/* record.h: writes plain data as the fields of a Lua table constructor, on one line.
 *
 * A NULL key makes an item of a list. */
#ifndef CUSH_RECORD_H
#define CUSH_RECORD_H

#include "base/text.h"

/* A NULL string writes nothing. */
void record_string(Text *out, const char *key, const char *value);
void record_bytes(Text *out, const char *key, Span value);
void record_integer(Text *out, const char *key, int64_t value);
void record_number(Text *out, const char *key, double value);
void record_boolean(Text *out, const char *key, bool value);
/* What is written between these two goes into a table of its own. */
void record_open(Text *out, const char *key);
void record_close(Text *out);

#endif
