/* inspection.h: what the tools that look inside a kernel share: its lines, and a list of its arrays.
 *
 * A tool is a watcher, and a struct that starts with an Inspection and holds its results. Those
 * outlive the launch, so nothing in them points into it. */
#ifndef CUSH_INSPECTION_H
#define CUSH_INSPECTION_H

#include "sim/events.h"

/* What the user's source and arguments say of an array, and PTX does not. Zeros are unknown. */
typedef struct {
  /* One of these tells which array: */
  size_t param;     /* its position, from 1 */
  const char *name; /* of a variable */
  uint64_t address; /* of a buffer that is reached through a pointer in memory */

  size_t element_bytes, count, row_length;
} ArrayHint;

typedef struct {
  ArrayLabel label; /* with the hint's size of an element */
  uint64_t address;
  int hint;       /* or -1 */
  bool is_hidden; /* it is the compiler's or a library's */
} ListedArray;

/* The list has room for this many beside the parameters and variables. */
enum { MAX_UNNAMED_ARRAYS = 256 };

struct Inspection {
  const Watcher *watcher;
  void (*clear)(Inspection *); /* frees the tool's results */
  bool has_names;              /* the build has named registers */
  bool follows_source;         /* wants unoptimised code */
  const uint64_t *focus_block; /* as in SimOptions */
  VEC(ArrayHint) hints;
  Arena arena;

  WatchedLaunch *launch; /* only while it runs */
  SourceLine *lines;     /* by LineId */
  size_t line_count;
  ListedArray *arrays; /* the launch's, and then those that it reached through pointers */
  _Atomic size_t array_count;
};

/* For a watcher's `start`. Forgets any earlier attempt, and returns the launch's inspection. */
Inspection *inspection_start(WatchedLaunch *launch);

/* The array's place in the list, or -1 when the list is full. Safe from any worker. */
int inspection_find(Inspection *inspection, const SimArray *array);

/* Whether the lane is about to read bytes that nothing wrote. */
bool inspection_reads_unset(const Access *access, unsigned lane);

/* Frees the tool and its results. Accepts NULL. */
void inspection_free(Inspection *inspection);

#endif
