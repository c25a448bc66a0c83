/* sources.h: the text of the user's files, and the comments in it that waive findings. */
#ifndef CUSH_SOURCES_H
#define CUSH_SOURCES_H

#include "ptx/query.h"

/* From that place to the end of its file. */
typedef struct {
  SourceLine at;
  const char *text;
} SourceText;

/* A zeroed one is empty. */
typedef struct {
  VEC(SourceText) files, waivers;
  Arena arena;
} Sources;

/* Keeps copies. `file` is the name that the PTX has for it. */
void sources_add(Sources *sources, const char *file, Span text);
/* Empty for a file that was not added. */
const char *sources_text(const Sources *sources, const char *file);
void sources_free(Sources *sources);

/* Whether a line has a comment such as `// cush: allow race, alias` that names the kind. */
bool sources_waive(const Sources *sources, SourceLine at, const char *kind);
bool sources_line_waives(const char *line, const char *kind);

#endif
