/* diag.h: describes a failure. A Diag owns nothing, so it needs no freeing. */
#ifndef CUSH_DIAG_H
#define CUSH_DIAG_H

#include <stdbool.h>

typedef struct {
  int line; /* 0 where no line applies */
  char message[1024];
} Diag;

/* Fills `diag` and returns false, so that a caller can `return diag_fail(...)`. */
__attribute__((format(printf, 3, 4))) bool diag_fail(Diag *diag, int line, const char *format, ...);

#endif
