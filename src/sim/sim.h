/* sim.h: the engine. It runs PTX on the CPU as an H100 would, a warp at a time, with blocks across
 * cores, and needs neither Lua nor the toolkit.
 *
 * No kernel can reach other memory than it was given, or crash the process: every access is checked,
 * whatever the watchers. Host threads may share memory and modules; a run belongs to one at a time.
 * A run that is rehearsed or repeated puts back whole pages, so nothing else should write to the
 * regions that it writes. */
#ifndef CUSH_SIM_H
#define CUSH_SIM_H

#include "model/launch.h"
#include "model/subscript.h"

enum { SIM_ARCH = 90, SIM_MULTIPROCESSORS = 132, SIM_MAX_SHARED_BYTES = 227 << 10 };

/* Memory */

typedef struct SimMemory SimMemory;

/* An allocation, or some of the host's memory. */
typedef struct {
  uint64_t address; /* as kernels see it */
  size_t bytes;
  uint8_t *data;
  bool is_constant;
  void *owner; /* for whoever made it */
} SimRegion;

/* With a limit of 0, it takes one that leaves the system room to breathe. */
SimMemory *sim_memory_new(size_t limit_bytes);
/* Frees its regions too. Its modules must have been freed. */
void sim_memory_free(SimMemory *memory);

/* Returns zeroed memory that counts as never written, or NULL when that would pass the limit. */
SimRegion *sim_allocate(SimMemory *memory, size_t bytes, Diag *diag);
/* Lets kernels use the host's memory, at its own address. It counts as written. Fails if it overlaps
 * what is mapped already. */
SimRegion *sim_map(SimMemory *memory, void *data, size_t bytes, Diag *diag);
/* A run that is using the region keeps it until it ends. */
void sim_free(SimMemory *memory, SimRegion *region);
/* The region that `address` belongs to, in bounds or not; NULL if none or freed. */
SimRegion *sim_region_at(SimMemory *memory, uint64_t address);
/* Says that the host has put values in `data`. */
void sim_mark_written(SimRegion *region, size_t offset_bytes, size_t bytes);

/* Modules */

typedef struct SimModule SimModule;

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
  const Subscript *subscripts; /* those of one function are together, in its order */
  size_t subscript_count;
  /* If not NULL, sim/peek.h can read every register. It says, by function and register, which hold variables;
   * a function's list may be NULL. */
  const bool *const *named_registers;
  SimBinder *bind;
  void *bind_context;
} SimBuild;

/* Borrows `memory`, `ptx` and what `build` points to. `build` may be NULL. */
SimModule *sim_module_new(SimMemory *memory, const PtxModule *ptx, const SimBuild *build);
/* Accepts NULL. */
void sim_module_free(SimModule *module);
/* The memory of a __device__ or __constant__ variable, or NULL with `diag` filled in. */
SimRegion *sim_variable(SimModule *module, int id, Diag *diag);
/* Zeros that count as written, at an address in the variable's state space; NULL on failure. */
SimRegion *sim_allocate_variable(SimMemory *memory, const PtxVariable *variable, Diag *diag);

/* Runs */

typedef struct SimRun SimRun;
typedef struct Watcher Watcher;
typedef struct Inspection Inspection;
struct Step;

/* The lists of src/check/. Each finds what the one before does, and more: what the engine refuses to do,
 * such as an access out of bounds; all that it runs into; every kind of error; outputs that are left
 * unwritten; and what costs time. */
extern const Watcher *const checkers_for_faults[];
extern const Watcher *const checkers_for_mistakes[];
extern const Watcher *const checkers_for_errors[];
extern const Watcher *const checkers_for_results[];
extern const Watcher *const checkers_for_everything[];
/* Fills a list of MAX_WATCHERS with a tool's watcher, and then one of those. */
void checkers_after(const Watcher *first, const Watcher *const *checkers, const Watcher **list);

typedef struct {
  const Watcher *const *watchers; /* ends with NULL */
  bool finds_undefined;           /* follow values that were never written */
  bool follows_numbers;           /* and NaNs and overflows, which is many times slower */
  bool is_strict;                 /* no idiom excuses a race */
  bool has_other_writers;         /* so no wait can be known to last for ever */
  bool is_rehearsal;              /* print nothing, and undo every write at the end */
  Inspection *inspection;         /* for the watcher of a tool */
  /* If not NULL, this block runs first, others only while it waits, and the launch ends with it. */
  const uint64_t *focus_block;
  bool goes_past_focus; /* the other blocks run after it all the same */
  /* If not NULL, it is asked before each step of an advance that has a limit, and again after a pause. */
  bool (*pauses)(void *context, const struct Step *step);
  bool is_uncooperative; /* as on a GPU, synchronising the grid then traps */
  /* If not NULL, it is asked at the end whether to take back the run's writes and its output. */
  bool (*takes_back)(void *context);
  void *context;          /* for those two, and for the client's own watchers */
  const LaunchStop *stop; /* NULL unless the kernel is guarded */
} SimOptions;

/* Returns a run that has done nothing yet, or NULL: for an instruction that is not supported, a
 * shape that no GPU takes, or want of memory. It borrows what `request` and `options` point to.
 * With no `is_pointer`, the PTX says which parameters are pointers; with no `arrays`, each is
 * bounded by its whole region; and with no `console`, output is dropped. */
SimRun *sim_start(SimModule *module, int function, const LaunchRequest *request,
                  const SimOptions *options, Diag *diag);

#define SIM_TO_THE_END UINT64_MAX

/* Runs that many instructions of warps, and returns whether there are more. Pauses change nothing
 * of what happens. A finding is in the request's list from the step that makes it, and has its full
 * count at the end. Only a run that goes to its end in one call uses several cores. */
bool sim_advance(SimRun *run, uint64_t steps);

/* The lanes that take the next step. Lane 0 is thread 32 x `warp`. */
typedef struct {
  uint64_t block;
  uint32_t warp, lanes;
  SourceLine at;
} SimPlace;

/* For a run whose last advance said that there was more. */
SimPlace sim_place(const SimRun *run);

/* Fails if the run has ended because the host's memory ran out. */
bool sim_has_room(const SimRun *run, Diag *diag);

/* Prints the kernel's output, and frees the run, finished or not. Mistakes of the kernel are
 * findings; this fails only if the host's memory ran out. */
bool sim_end(SimRun *run, Diag *diag);

/* Starts a run, takes it to its end, and ends it. */
bool sim_launch(SimModule *module, int function, const LaunchRequest *request,
                const SimOptions *options, Diag *diag);

#endif
