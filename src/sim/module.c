/* A module in the simulator: its variables, and its kernels once they are lowered. */
#include <string.h>

#include "base/room.h"
#include "ptx/pointers.h"
#include "sim/code.h"

enum { LOWERED_BYTES_PER_PTX_BYTE = 24 };

SimModule *sim_module_new(SimMemory *memory, const PtxModule *ptx, const SimBuild *build) {
  SimModule *module = mem_alloc(1, sizeof *module);
  *module = (SimModule){.memory = memory,
                        .ptx = ptx,
                        .build = build ? *build : (SimBuild){0},
                        .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                        .variables = mem_alloc(ptx->variables.count, sizeof(SimRegion *)),
                        .is_borrowed = mem_alloc(ptx->variables.count, sizeof(bool)),
                        .kernels = mem_alloc(ptx->functions.count, sizeof(SimKernel *))};
  return module;
}

void sim_module_free(SimModule *module) {
  if (!module) return;
  for (size_t i = 0; i < module->ptx->variables.count; i++)
    if (module->variables[i] && !module->is_borrowed[i])
      sim_free(module->memory, module->variables[i]);
  for (size_t i = 0; i < module->ptx->functions.count; i++) {
    for (SimKernel *kernel = module->kernels[i], *next; kernel; kernel = next) {
      next = kernel->next;
      lower_free(kernel);
    }
  }
  free(module->variables);
  free(module->is_borrowed);
  free(module->kernels);
  free(module);
}

static bool relocate(SimModule *module, const PtxRelocation *relocation, uint8_t *data,
                     Diag *diag) {
  uint64_t address = function_address(relocation->target.id);
  if (relocation->target.kind == OPERAND_VARIABLE) {
    const SimRegion *target = sim_variable(module, relocation->target.id, diag);
    if (!target) return false;
    address = target->address + (uint64_t)relocation->target.value;
  }
  if (relocation->byte < 0)
    memcpy(data + relocation->offset_bytes, &address, sizeof address);
  else
    data[relocation->offset_bytes] = (uint8_t)(address >> 8 * relocation->byte);
  return true;
}

SimRegion *sim_allocate_variable(SimMemory *memory, const PtxVariable *variable, Diag *diag) {
  SimRegion *region = sim_allocate(memory, variable->bytes, diag);
  if (!region) return NULL;
  region->is_constant = variable->space == SPACE_CONST;
  if (region->is_constant)
    region->address = SLOT_ADDRESS(region->address >> SLOT_SHIFT) + CONSTANT_IN_SLOT;
  sim_mark_written(region, 0, variable->bytes);
  return region;
}

static SimRegion *make_variable(SimModule *module, int id, Diag *diag) {
  const PtxVariable *variable = &module->ptx->variables.items[id];
  SimRegion **region = &module->variables[id];
  if (*region) return *region;
  /* Another build numbers its strings differently, and has its functions elsewhere. */
  const bool is_shareable = module->build.bind && !variable->relocation_count &&
                            !strchr(variable->name, '$') &&
                            !span_starts(span_of(variable->name), "__");
  if (is_shareable && (*region = module->build.bind(module->build.bind_context, variable))) {
    module->is_borrowed[id] = true;
    return *region;
  }
  if (!(*region = sim_allocate_variable(module->memory, variable, diag))) return NULL;
  if (variable->initial_bytes) memcpy((*region)->data, variable->initial, variable->initial_bytes);
  for (size_t i = 0; i < variable->relocation_count; i++)
    if (!relocate(module, &variable->relocations[i], (*region)->data, diag)) return NULL;
  return *region;
}

SimRegion *sim_variable(SimModule *module, int id, Diag *diag) {
  pthread_mutex_lock(&module->lock);
  SimRegion *region = make_variable(module, id, diag);
  pthread_mutex_unlock(&module->lock);
  return region;
}

static SimKernel *add_kernel(SimModule *module, int function, const bool *is_pointer, Diag *diag) {
  const PtxFunction *source = &module->ptx->functions.items[function];
  if (!room_has(module->ptx->text.len * LOWERED_BYTES_PER_PTX_BYTE)) {
    diag_fail(diag, 0, "out of memory: the host has no room for the kernel's code");
    return NULL;
  }
  bool *guessed = mem_alloc((size_t)source->header.param_count, sizeof *guessed);
  if (!is_pointer) ptx_pointer_params(module->ptx, source, guessed);
  /* The caller may be in any mode, and what has only literals to work on is computed now. */
  const FloatMode callers_mode = float_mode_enter();
  SimKernel *kernel = lower_kernel(module, function, is_pointer ? is_pointer : guessed, diag);
  float_mode_set(callers_mode);
  free(guessed);
  if (!kernel) return NULL;
  kernel->has_guessed = !is_pointer;
  kernel->next = module->kernels[function];
  return module->kernels[function] = kernel;
}

const SimKernel *module_kernel(SimModule *module, int function, const bool *is_pointer,
                               Diag *diag) {
  const PtxModule *ptx = module->ptx;
  const PtxFunction *source =
      (size_t)function < ptx->functions.count ? &ptx->functions.items[function] : NULL;
  if (!source || !source->is_kernel || !source->is_defined) {
    diag_fail(diag, 0, "the module has no such kernel");
    return NULL;
  }
  pthread_mutex_lock(&module->lock);
  const SimKernel *kernel = module->kernels[function];
  while (kernel && (is_pointer ? memcmp(is_pointer, kernel->is_pointer,
                                        (size_t)source->header.param_count) != 0
                               : !kernel->has_guessed))
    kernel = kernel->next;
  if (!kernel) kernel = add_kernel(module, function, is_pointer, diag);
  pthread_mutex_unlock(&module->lock);
  return kernel;
}
