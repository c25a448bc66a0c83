/* guard.h: rewrites PTX so that a GPU refuses bad accesses and can be stopped, and runs it. */
#ifndef CUSH_GUARD_H
#define CUSH_GUARD_H

#include "device/device.h"

/* A guarded kernel takes each array's size, some limits and the guard's state after its own parameters.
 * A request's `params` must have room for them. */
enum { GUARD_MAX_LIMITS = 48 };
#define GUARD_EXTRA_BYTES(param_count) (8 * ((param_count) + GUARD_MAX_LIMITS + 2))

/* A module's guarded kernels. */
typedef struct Guard Guard;

typedef struct {
  int function;
  const bool *is_pointer; /* by parameter */
  int max_registers;      /* of the twin; 0 leaves it to the assembler */
} GuardTarget;

/* Returns a guard that the caller owns, or NULL. It borrows `ptx` and each `is_pointer`. Lines of
 * files under `toolkit_folder` are not the user's. */
Guard *guard_new(const PtxModule *ptx, const GuardTarget *targets, size_t count,
                 const char *toolkit_folder, Diag *diag);
/* Accepts NULL. */
void guard_free(Guard *guard);

/* Guards the targets and loads the result, with each twin held to its original's occupancy as far as
 * that makes it spill nothing: that sets each target's `max_registers`. Returns a module and a guard
 * that the caller owns, or NULL for both. */
DeviceModule *guard_load(Device *device, const PtxModule *ptx, GuardTarget *targets, size_t count,
                         const char *toolkit_folder, const AssembleOptions *options, Guard **guard,
                         Diag *diag);

/* The whole of the original module, and after it the guarded kernels. */
const PtxModule *guard_ptx(const Guard *guard);

/* The number of a target's guarded twin in that PTX. */
int guard_twin(const Guard *guard, size_t target);

/* The first instruction in a target that the guard cannot check; empty when it checks them all. */
Span guard_unchecked(const Guard *guard, size_t target);

/* The device memory through which guarded kernels report. Its size is fixed. */
typedef struct GuardState GuardState;

GuardState *guard_state_new(Device *device, Diag *diag);
/* Accepts NULL. */
void guard_state_free(GuardState *state);

/* Runs a target of `module`, which was loaded from guard_ptx, and waits for it. Faults become the
 * request's findings. */
bool guard_launch(GuardState *state, const Guard *guard, size_t target, DeviceModule *module,
                  const LaunchRequest *request, Diag *diag);

#endif
