/* sim.h: runs PTX on the CPU as an H100 would, a warp at a time, with blocks across cores.
 *
 * No kernel can touch the host's memory or crash the process: every access is checked, whatever
 * the watchers. */
#ifndef CUSH_SIM_H
#define CUSH_SIM_H

#include "model/launch.h"
#include "sim/memory.h"

enum { SIM_ARCH = 90, SIM_MULTIPROCESSORS = 132, SIM_MAX_SHARED_BYTES = 227 << 10 };

typedef struct SimModule SimModule;
typedef struct Watcher Watcher;
typedef struct Inspection Inspection;

/* Finds a variable that exists already, so that two builds of one source share it; else NULL. */
typedef SimRegion *SimBinder(void *context, const PtxVariable *variable);

/* What is known of a build beside its PTX. A zeroed one says nothing. */
typedef struct {
  const char *toolkit_folder; /* lines of files under it are not the user's */
  bool is_unoptimised;        /* the code follows the source statement by statement */
  /* In unoptimised code, a local array's constant index is folded into its address, so only the
   * compiler can tell which lines have one out of range. */
  const SourceLine *bad_subscripts;
  size_t bad_subscript_count;
  SimBinder *bind;
  void *bind_context;
} SimBuild;

/* How the simulator runs one launch. */
typedef struct {
  const Watcher *const *watchers; /* ends with NULL */
  bool finds_undefined;           /* follow values that were never written */
  bool is_rehearsal;              /* print nothing, and undo every write at the end */
  Inspection *inspection;         /* for the watcher of a tool */
  /* If not NULL, this block runs first, others only while it waits, and the launch ends with it. */
  const uint64_t *focus_block;
  const LaunchStop *stop; /* NULL unless the kernel is guarded */
} SimOptions;

/* Borrows `memory`, `ptx` and what `build` points to. */
SimModule *sim_module_new(SimMemory *memory, const PtxModule *ptx, const SimBuild *build);
/* Accepts NULL. */
void sim_module_free(SimModule *module);

/* The memory of a __device__ or __constant__ variable, or NULL with `diag` filled in. */
SimRegion *sim_variable(SimModule *module, int id, Diag *diag);

/* Mistakes of the kernel become findings. Fails, before anything has run, for an instruction that
 * is not supported; and when the host's memory runs out. */
bool sim_launch(SimModule *module, int function, const LaunchRequest *request,
                const SimOptions *options, Diag *diag);

#endif
