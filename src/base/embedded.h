/* embedded.h: the files of lua/ and kernels/, built into the binary. */
#ifndef CUSH_EMBEDDED_H
#define CUSH_EMBEDDED_H

#include <stddef.h>

typedef struct {
  const char *path; /* from its folder: "cush/init.lua", "cush/words.cuh" */
  const char *text; /* zero-terminated */
  size_t len;
} EmbeddedFile;

/* Each ends with an entry whose path is NULL. */
extern const EmbeddedFile embedded_lua[], embedded_kernels[];

#endif
