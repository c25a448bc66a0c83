/* probes.h: compiles a source with one backend, and finds its kernels' signatures.
 *
 * PTX knows a parameter's size but not its type. So each kernel gets a probe: a variable, appended to
 * the source, that kernels/cush/probe.cuh fills with a description of the parameters. The first run
 * probes the kernels that a scan of the source finds; a second is needed only for any others. */
#ifndef CUSH_PROBES_H
#define CUSH_PROBES_H

#include "compile/compile.h"
#include "compile/scan.h"

typedef struct {
  const char *expression; /* of the kernel, or of its type */
  const char *symbol;     /* NULL until the compiler has said */
  bool is_type;
} Probe;

/* The state of one job. */
typedef struct {
  const CompileJob *job;
  Compiled *result;
  /* These say how to compile. */
  CompileRoute route;
  const Extracted *extracted; /* or NULL for the source as it is */
  bool reads_folders;         /* NVRTC may look for headers on disk */
  bool counts_headers;        /* their kernels are the source's, even if nothing uses them */

  ScannedKernels scanned;
  size_t own_scanned_count; /* the rest are in headers */
  VEC(Probe) probes;        /* the job's instances come first */
  Text output;              /* of the last run, starting with its log */
  bool has_given_up;        /* at a limit, at Ctrl-C, or for want of a compiler */
  Diag *diag;
} Compiler;

/* On success, `result->ptx` is set. Either way `output` has the log, unless it has given up. */
bool probes_compile(Compiler *c);
/* After a success, lists the kernels in `result`. */
void probes_add_signatures(Compiler *c);
/* Lists a header of the user's in `result`, and scans it. */
void probes_add_header(Compiler *c, const char *path, const char *text);

#endif
