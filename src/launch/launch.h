/* launch.h: checks a launch's shape, picks how the launch is checked, and runs it. */
#ifndef CUSH_LAUNCH_H
#define CUSH_LAUNCH_H

#include "launch/arguments.h"

typedef enum { CHECK_DEFAULT, CHECK_OFF, CHECK_GUARD, CHECK_FULL } CheckLevel;

extern const char *const launch_check_names[CHECK_FULL + 1];

/* Returns false for a name other than "off", "guard" and "full". */
bool launch_find_check(const char *name, CheckLevel *out);

/* What every launch of a shell shares. */
typedef struct {
  CheckLevel check;     /* for launches that choose none */
  double timeout_s;     /* likewise; 0 for none */
  bool is_strict;       /* for the user's kernels */
  bool heeds_unwritten; /* a plain launch of the user's under `full` does too */
  LaunchConsole console;
  GuardState *guard; /* NULL until the first guarded launch */
} Launcher;

typedef struct {
  Kernel *kernel;
  LaunchShape shape;
  CheckLevel check;
  int strictness;     /* 1 or -1; 0 for the launcher's */
  double timeout_s;   /* 0 for the launcher's, and below 0 for none */
  double *elapsed_ms; /* if not NULL, gets the kernel's time on the device */
} Launch;

/* Settles the launch's defaults and loads its kernel. Fails, naming the limit, for a shape that
 * the device or the kernel does not allow. */
bool launch_prepare(const Launcher *launcher, Launch *launch, Diag *diag);

/* The kernel's mistakes are findings, not failures. */
bool launch_run(Launcher *launcher, const Launch *launch, Arguments *arguments, Findings *findings,
                Diag *diag);

/* Runs the launch under every checker, optimised and not, and leaves memory as it was. */
bool launch_check(const Launcher *launcher, const Launch *launch, Arguments *arguments,
                  Findings *findings, Diag *diag);

/* Runs the launch under a tool's watcher and the checkers for errors, and leaves memory as it was. */
bool launch_inspect(const Launcher *launcher, const Launch *launch, Arguments *arguments,
                    Inspection *inspection, Findings *findings, Diag *diag);

#endif
