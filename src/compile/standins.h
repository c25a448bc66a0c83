/* standins.h: what a whole program gets from the host's headers, for a compiler that has none. */
#ifndef CUSH_STANDINS_H
#define CUSH_STANDINS_H

#include "base/text.h"

typedef enum {
  HEADER_UNKNOWN,
  HEADER_DEVICE,   /* the run-time compiler can read it */
  HEADER_HOST,     /* well known, and of no use to device code */
  HEADER_REPLACED, /* has stand-ins, which serve even if the file is there */
} HeaderKind;

HeaderKind standin_header_kind(Span name);

/* The name by which a file of embedded_kernels is included: those under std/ go by the system's. */
const char *standin_include_name(const char *path);

/* Appends source that declares `scope::name`, if that has a stand-in. `scope` may be empty. */
void standin_declare(Span scope, Span name, Text *out);

/* Whether cush has a header of that name. */
bool standin_is_embedded(Span name);

#endif
