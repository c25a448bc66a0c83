/* A module in the simulator: its variables, and its kernels once they are lowered. */
#include <string.h>

#include "sim/code.h"

SimModule *sim_module_new(SimMemory *memory, const PtxModule *ptx, const SimBuild *build) {
  SimModule *module = mem_alloc(1, sizeof *module);
  *module = (SimModule){memory,
                        ptx,
                        *build,
                        mem_alloc(ptx->variables.count, sizeof(SimRegion *)),
                        mem_alloc(ptx->variables.count, sizeof(bool)),
                        mem_alloc(ptx->functions.count, sizeof(SimKernel *))};
  return module;
}

void sim_module_free(SimModule *module) {
  if (!module) return;
  for (size_t i = 0; i < module->ptx->variables.count; i++)
    if (module->variables[i] && !module->is_borrowed[i])
      sim_free(module->memory, module->variables[i]);
  for (size_t i = 0; i < module->ptx->functions.count; i++) lower_free(module->kernels[i]);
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

SimRegion *sim_variable(SimModule *module, int id, Diag *diag) {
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
  if (!(*region = sim_allocate(module->memory, variable->bytes, diag))) return NULL;
  (*region)->is_constant = variable->space == SPACE_CONST;
  sim_mark_written(*region, 0, variable->bytes);
  if (variable->initial_bytes) memcpy((*region)->data, variable->initial, variable->initial_bytes);
  for (size_t i = 0; i < variable->relocation_count; i++)
    if (!relocate(module, &variable->relocations[i], (*region)->data, diag)) return NULL;
  return *region;
}

const LaneSet *lanes_best(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &lanes_avx2;
#endif
  return &lanes_portable;
}
