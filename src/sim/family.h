/* family.h: a launch from the host, and all that its kernels launch in turn.
 *
 * Children run after their parent, one at a time and each with its own descendants, and tail launches last.
 * CUDA allows that order, and check/kin.c finds what would differ in another. */
#ifndef CUSH_SIM_FAMILY_H
#define CUSH_SIM_FAMILY_H

#include "sim/state.h"

/* The handles that CUDA's headers give a meaning. */
enum { STREAM_OF_BLOCK = 1, STREAM_OF_THREAD, STREAM_TAIL, STREAM_OF_ITS_OWN, FIRST_HANDLE = 16 };

/* Rows and slices of memory, for a copy or a fill. */
typedef struct {
  uint64_t address, pitch_bytes;
} Rows;

/* What a kernel has put in a stream. One that is neither a launch nor a copy only orders others. */
typedef struct {
  Grid grid;
  int function; /* or -1 */
  uint8_t *params;
  Rows to, from; /* a fill has no source */
  uint64_t row_bytes, rows;
  uint8_t fill;
} Errand;

struct Family {
  SimRun *root;
  Arena arena;
  Grid grid;             /* the root's */
  Map lasts;             /* by stream or event of the grid that is running -> `errands` */
  VEC(Errand *) errands; /* those of that grid, in the order given */
  VEC(Errand *) waiting; /* the next is last */
  uint64_t handles, outputs;
  void *notes;
  uint64_t texts[2]; /* the addresses of what cudaGetErrorName and its twin give; 0 until needed */
};

/* Sets the root's grid too. The second accepts NULL. */
Family *family_new(SimRun *root);
void family_free(Family *family);
/* Call once the root's own blocks have ended. */
void family_run(Family *family);
/* Takes over a child's output, to follow the root's. */
void family_take_output(Family *family, Text text);

/* Puts a blank errand of that lane's at the end of a stream. */
Errand *family_queue(Exec *x, const Op *op, unsigned lane, uint64_t stream);
/* Makes the event stand for the newest errand. */
void family_record(Exec *x, uint64_t event);
void family_await(Exec *x, uint64_t event, Errand *errand);

#endif
