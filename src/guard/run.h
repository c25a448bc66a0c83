/* run.h: loads guarded kernels on a device, and runs them one at a time. */
#ifndef CUSH_GUARD_RUN_H
#define CUSH_GUARD_RUN_H

#include "device/device.h"
#include "guard/guard.h"

/* Guards the targets and loads the result. `plain` is the loaded original, from which it sets each
 * target's `max_registers`. Returns a module and a guard that the caller owns, or NULL for both. */
DeviceModule *guard_load(Device *device, const PtxModule *ptx, DeviceModule *plain,
                         GuardTarget *targets, size_t count, const GuardOptions *options,
                         const AssembleOptions *assembly, Guard **guard, Diag *diag);

/* The device memory through which guarded kernels report. Its size is fixed. */
typedef struct GuardState GuardState;

GuardState *guard_state_new(Device *device, Diag *diag);
/* Accepts NULL. */
void guard_state_free(GuardState *state);

/* Runs a target of `module`, which was loaded from guard_ptx, and waits for it. Faults become the
 * request's findings. Its `params` must have room for as many bytes as any kernel may take. */
bool guard_launch(GuardState *state, const Guard *guard, size_t target, DeviceModule *module,
                  const LaunchRequest *request, Diag *diag);

#endif
