// <inttypes.h> for device code.
#pragma once
#include <stdint.h>

#define PRId32 "d"
#define PRIi32 "i"
#define PRIu32 "u"
#define PRIx32 "x"
#define PRIX32 "X"
#define PRId64 CUSH_LONG_FORMAT "d"
#define PRIi64 CUSH_LONG_FORMAT "i"
#define PRIu64 CUSH_LONG_FORMAT "u"
#define PRIx64 CUSH_LONG_FORMAT "x"
#define PRIX64 CUSH_LONG_FORMAT "X"
