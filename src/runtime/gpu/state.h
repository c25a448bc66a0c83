/* state.h: the guard's state on the GPU, and the launches that it may yet report on.
 *
 * Each launch has a tag. A kernel that faults leaves that in its record, and sets a word of the host's memory,
 * so a clean launch copies nothing and waits for nothing. */
#ifndef CUSH_RUNTIME_GPU_STATE_H
#define CUSH_RUNTIME_GPU_STATE_H

#include "guard/layout.h"
#include "runtime/kernels.h"

/* The bounds of a pointer into memory that is not known, where the program may have such memory. */
#define UNBOUNDED_BYTES ((uint64_t)1 << 62)
/* The tag of every launch of a kernel whose words are in a variable. */
#define SHARED_TAG UINT32_MAX

typedef struct Tagged {
  Launch *launch;
  uint32_t tag;
  int place;       /* as launch_report_place gives it */
  bool is_kept;    /* its allocations have their backups */
  Extent bounds[]; /* by its twin's pointers */
} Tagged;

static inline const GuardedKernel *state_twin(const Kernel *kernel) {
  return kernel->is_guarded ? &kernel->module->guard->kernels.items[kernel->target] : NULL;
}

/* Makes the state, if there is none. Returns its address, or 0. */
uint64_t state_prepare(void);
/* Whether there is none yet. */
bool state_is_asleep(void);
/* If the program is being stopped, gives up the lock for good, to the thread that does that. */
void state_yield_to_stop(void);
void state_reset(void);
/* Brings the table of allocations up to date. */
void state_update_table(void);
/* Whether a kernel's malloc may have given that address; if so, sets the heap's bounds. */
bool state_is_in_heap(uint64_t address, Extent *heap);

/* Gives it a tag, and takes it over. A graph's is remembered for longer. */
void state_remember(Tagged *tagged, bool is_graphs);
/* NULL if it has been forgotten. */
Tagged *state_recall(uint32_t tag);
/* The program has waited: tells what the guard has found. */
void state_collect(void);
/* A kernel that prints has been launched. */
void state_note_printer(Call call);

void state_count_captures(int change);
bool state_has_captures(void);
bool state_is_capturing(cudaStream_t stream);

/* launches.c. Returns the launch, which is remembered, and the arguments for its twin, which last until
 * this thread's next launch. Both stay as they are for a kernel that is not the program's own. */
cudaError_t launches_prepare(const void *function, const cudaLaunchConfig_t *config, void ***args,
                             bool is_graphs, Tagged **out);
/* Has a failure explained as the simulator would. Returns `status`. */
cudaError_t launches_explain(cudaError_t status, const Tagged *tagged,
                             const cudaLaunchConfig_t *config);

/* modules.c: whether any kernel looks pointers up, and whether any allocates. */
bool modules_look_up(void);
bool modules_allocate(void);
/* Finds the module's variables, if that has not been done since the device was reset. */
void modules_prepare(Module *module, uint64_t state_address);
void modules_reset(void);
/* The latest launch of a kernel that could have left that tag in that record, or NULL. */
const Tagged *modules_guess_launch(uint32_t tag, size_t record);

/* backups.c: for -i. Copies all that the launch may reach, in its stream. */
bool backups_take(const Tagged *tagged, cudaStream_t stream);
/* By another thread's launch. */
bool backups_are_taken(void);
/* Writes the launch's field `snapshot`. */
void backups_describe(Text *out, const Tagged *tagged);
void backups_drop(void);
void backups_reset(void);

#endif
