/* Runs a launch in the simulator on a GPU's memory. Each allocation is fetched when the kernel
 * first needs it, and sent back if the kernel changed it. */
#include <string.h>

#include "compile/toolkit.h"
#include "device/cuda.h"
#include "sim/memory.h"

typedef struct {
  DeviceModule *module;
  SimMemory *memory;
  VEC(SimRegion *) regions;
  VEC(Memory *) variables;
  VEC(SimRegion *) copies; /* of constants */
} Mirror;

/* A failure is reported when the launch ends, and nothing is sent back then. */
static bool fetch(const SimRegion *region) {
  const Memory *memory = region->owner;
  if (memory->is_fresh) return false;
  memory->device->ops->read(memory->device, region->data, region->address, region->bytes,
                            &cuda_enter(memory->device)->mirror_failure);
  return true;
}

static SimRegion *add_region(Mirror *mirror, Memory *memory) {
  SimRegion *region = sim_region_at(mirror->memory, memory->address);
  if (region && region->address == memory->address) return region;
  VEC_PUSH(mirror->regions,
           sim_mirror(mirror->memory, memory->address, memory->bytes, fetch, memory));
  return VEC_LAST(mirror->regions);
}

static SimRegion *bind_variable(void *context, const PtxVariable *wanted) {
  Mirror *mirror = context;
  const int id = ptx_find_variable(mirror->module->ptx, wanted->name);
  uint64_t address;
  Diag ignored;
  if (id < 0 || !cuda_variable(mirror->module, id, &address, &ignored)) return NULL;
  Device *device = &mirror->module->device->base;
  /* A mirror keeps the GPU's address, from which the simulator cannot tell that it is a constant's. */
  if (wanted->space == SPACE_CONST && strstr(mirror->module->ptx->text.text, "isspacep.")) {
    SimRegion *copy = sim_allocate_variable(mirror->memory, wanted, &ignored);
    if (copy)
      device->ops->read(device, copy->data, address, wanted->bytes,
                        &mirror->module->device->mirror_failure);
    if (copy) VEC_PUSH(mirror->copies, copy);
    return copy;
  }
  Memory *variable = device_variable(device, address, wanted->bytes);
  VEC_PUSH(mirror->variables, variable);
  SimRegion *region = add_region(mirror, variable);
  region->is_constant = wanted->space == SPACE_CONST;
  return region;
}

bool cuda_simulate(DeviceModule *module, const PtxModule *ptx, SimBuild build, int kernel,
                   const LaunchRequest *request, const SimOptions *options, Diag *diag) {
  Device *device = &module->device->base;
  Mirror mirror = {.module = module, .memory = sim_memory_new(0)};
  Memory *const lists[] = {device->allocations, device->variables};
  for (size_t i = 0; i < COUNT_OF(lists); i++)
    for (Memory *memory = lists[i]; memory; memory = memory->next) add_region(&mirror, memory);

  build.toolkit_folder = toolkit_headers();
  build.bind = bind_variable;
  build.bind_context = &mirror;
  SimModule *code = sim_module_new(mirror.memory, ptx, &build);
  Diag *failure = &module->device->mirror_failure;
  *failure->message = '\0';
  bool ok = sim_launch(code, kernel, request, options, diag) && device->ops->wait(device, diag);
  if (*failure->message) ok = diag_fail(diag, 0, "%s", failure->message);
  VEC_EACH (region, mirror.regions) {
    if (!ok || !sim_was_changed(*region)) continue;
    ok = device->ops->write(device, (*region)->address, (*region)->data, (*region)->bytes, diag);
    ((Memory *)(*region)->owner)->is_fresh = false;
  }
  sim_module_free(code);
  VEC_EACH (copy, mirror.copies) sim_free(mirror.memory, *copy);
  free(mirror.copies.items);
  sim_memory_free(mirror.memory);
  free(mirror.regions.items);
  VEC_EACH (variable, mirror.variables) memory_release(*variable);
  free(mirror.variables.items);
  return ok;
}
