/* Loads guarded kernels. A twin is held to its original's occupancy, and is assembled again with more
 * registers if that makes it spill. */
#include "guard/layout.h"
#include "guard/run.h"

/* Sets the budgets; with `module`, of the twins that spill in it. Sets `*has_changed` if one does. */
static bool set_budgets(const DeviceOps *ops, const PtxModule *ptx, DeviceModule *plain,
                        const Guard *guard, DeviceModule *module, GuardTarget *targets,
                        size_t count, bool *has_changed, Diag *diag) {
  for (size_t i = 0; i < count; i++) {
    KernelLimits before, guarded = {0};
    if (!ops->limits(plain, targets[i].function, &before, diag) ||
        (module && !ops->limits(module, guard_twin(guard, i), &guarded, diag)))
      return false;
    const bool spills = guarded.registers >= targets[i].max_registers &&
                        guarded.local_bytes > before.local_bytes + sizeof(Context);
    const int budget =
        guard_register_budget(&ptx->functions.items[targets[i].function], before.registers, spills);
    *has_changed |= budget > targets[i].max_registers;
    targets[i].max_registers = MAX(targets[i].max_registers, budget);
  }
  return true;
}

DeviceModule *guard_load(Device *device, const PtxModule *ptx, DeviceModule *plain,
                         GuardTarget *targets, size_t count, const GuardOptions *options,
                         const AssembleOptions *assembly, Guard **guard, Diag *diag) {
  const DeviceOps *ops = device->ops;
  *guard = NULL;
  for (bool ok = set_budgets(ops, ptx, plain, NULL, NULL, targets, count, &(bool){false}, diag);
       ok;) {
    bool is_cramped = false;
    *guard = guard_new(ptx, targets, count, options, diag);
    DeviceModule *module = *guard ? ops->load(device, guard_ptx(*guard), assembly, diag) : NULL;
    ok = module && set_budgets(ops, ptx, plain, *guard, module, targets, count, &is_cramped, diag);
    if (ok && !is_cramped) return module;
    if (module) ops->unload(module);
    guard_free(*guard);
    *guard = NULL;
  }
  return NULL;
}
