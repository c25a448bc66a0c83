/* Loads guarded kernels. The checks take registers, so a twin that takes too many is assembled again
 * under a limit. */
#include "guard/guard.h"

/* Registers come in eights. A twin may take `spare` more than its original, but never so many that
 * its largest block shrinks. */
static int register_budget(const KernelLimits *plain, int spare) {
  enum { FULL_OCCUPANCY = 32, PER_BLOCK = 65536, MOST = 255, WARP_GROUP_THREADS = 128 };
  const int for_block = PER_BLOCK / (int)ROUND_UP(plain->max_threads, WARP_GROUP_THREADS) / 8 * 8;
  return MIN(MIN(MAX(ROUND_UP(plain->registers + spare, 8), FULL_OCCUPANCY), for_block), MOST);
}

/* A twin is first held to its original's occupancy, and gets more registers if that makes it spill.
 * Sets `*is_cramped` if a target's limit has changed. */
static bool compare_limits(const DeviceOps *ops, const Guard *guard, DeviceModule *module,
                           GuardTarget *targets, size_t count, size_t *unspilled_bytes,
                           bool *is_cramped, Diag *diag) {
  for (size_t i = 0; i < count; i++) {
    KernelLimits plain, guarded;
    if (!ops->limits(module, targets[i].function, &plain, diag) ||
        !ops->limits(module, guard_twin(guard, i), &guarded, diag))
      return false;
    const int tight = register_budget(&plain, 0), before = targets[i].max_registers;
    if (!before) unspilled_bytes[i] = guarded.local_bytes;
    if (!before && guarded.registers > tight) targets[i].max_registers = tight;
    if (before && guarded.local_bytes > unspilled_bytes[i])
      targets[i].max_registers = register_budget(&plain, 8);
    *is_cramped |= targets[i].max_registers != before;
  }
  return true;
}

DeviceModule *guard_load(Device *device, const PtxModule *ptx, GuardTarget *targets, size_t count,
                         const char *toolkit_folder, const AssembleOptions *options, Guard **guard,
                         Diag *diag) {
  size_t *unspilled_bytes = mem_alloc(count, sizeof *unspilled_bytes);
  DeviceModule *module = NULL;
  for (bool is_cramped = true; !module && is_cramped;) {
    is_cramped = false;
    *guard = guard_new(ptx, targets, count, toolkit_folder, diag);
    module = *guard ? device->ops->load(device, guard_ptx(*guard), options, diag) : NULL;
    const bool ok = module && compare_limits(device->ops, *guard, module, targets, count,
                                             unspilled_bytes, &is_cramped, diag);
    if (ok && !is_cramped) break;
    is_cramped &= ok;
    if (module) device->ops->unload(module);
    guard_free(*guard);
    module = NULL;
    *guard = NULL;
  }
  free(unspilled_bytes);
  return module;
}
