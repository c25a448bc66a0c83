/* launch.h: one launch, as every way of running it receives it. */
#ifndef CUSH_MODEL_LAUNCH_H
#define CUSH_MODEL_LAUNCH_H

#include "model/finding.h"

/* These write the fields of a shape, and of a finding of such a launch, in the manner of base/record.h. */
void launch_describe_shape(const LaunchShape *shape, Text *out);
void launch_describe_finding(const LaunchShape *shape, const Finding *finding, Text *out);

/* The view of a buffer that a parameter was given. */
typedef struct {
  ArrayLabel label;
  uint64_t address; /* 0 for a null pointer */
  bool is_record;   /* its elements are structs, which may have padding */
  bool is_restrict;
  bool is_output; /* the parameter is not const */
} ArrayArgument;

/* How a launch reaches the user while it runs. Only the launching thread calls these. */
typedef struct {
  void (*print)(const char *text, size_t len);
  /* `done` runs from 0 to 1, and is negative once more at the end. */
  void (*progress)(const char *kernel, double done);
} LaunchConsole;

typedef struct {
  const char *name; /* for the user */
  LaunchShape shape;
  void *params;                /* packed */
  const bool *is_pointer;      /* by parameter */
  const bool *is_indirect;     /* likewise, or NULL: a texture, a surface or a tensor map */
  const ArrayArgument *arrays; /* by parameter; only those of these two kinds are set */
  double timeout_s;            /* 0 for none */
  double *elapsed_ms;          /* if not NULL, the launch is waited for and timed */
  const LaunchConsole *console;
  Findings *findings;
} LaunchRequest;

/* How a guarded kernel is asked to stop, at its timeout or at Ctrl-C. */
typedef struct {
  uint64_t address;          /* of a word of device memory, which is set to 1 */
  volatile uint32_t *signal; /* set too when that happens, so that the word gets cleared */
} LaunchStop;

#endif
