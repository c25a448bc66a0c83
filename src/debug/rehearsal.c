#include "debug/rehearsal.h"

#include <string.h>

#include "compile/toolkit.h"
#include "ptx/effects.h"

static bool copy_memory(Rehearsal *r, const Memory *memory, Diag *diag) {
  const SimRegion *known = sim_region_at(r->memory, memory->address);
  if (known && known->address == memory->address) return true;
  SimRegion *copy = sim_allocate_at(r->memory, memory->address, memory->bytes, diag);
  return copy && memory->device->ops->fetch(memory, copy, diag);
}

static bool copy_variable(Rehearsal *r, int id, Diag *diag) {
  Program *program = r->kernel->program;
  Memory *memory = program_variable(program, id, diag);
  const bool ok = memory && copy_memory(r, memory, diag);
  if (ok)
    sim_region_at(r->memory, memory->address)->is_constant =
        program->compiled->ptx->variables.items[id].space == SPACE_CONST;
  memory_release(memory);
  return ok;
}

static SimRegion *bind_variable(void *context, const PtxVariable *wanted) {
  Rehearsal *r = context;
  Program *program = r->kernel->program;
  const int id = ptx_find_variable(program->compiled->ptx, wanted->name);
  Memory *memory =
      id >= 0 && program_is_global(wanted) ? program_variable(program, id, &(Diag){0}) : NULL;
  SimRegion *region = memory ? sim_region_at(r->memory, memory->address) : NULL;
  memory_release(memory);
  return region;
}

/* A kernel that follows pointers from memory may reach any buffer. */
static bool copy_reach(Rehearsal *r, const Arguments *arguments, Diag *diag) {
  const Kernel *kernel = r->kernel;
  const Program *program = kernel->program;
  const int count = kernel->signature->param_count;
  PtxEffect effects[MAX_ARGUMENTS] = {0};
  const PtxEffect untraced =
      ptx_effects(program->compiled->ptx, kernel->function, kernel->is_pointer, effects);
  for (const Memory *memory = program->device->allocations; memory; memory = memory->next) {
    bool is_reached = untraced.reads || untraced.writes;
    for (int i = 0; i < count; i++)
      is_reached |=
          kernel->is_pointer[i] && arguments->arrays[i].address - memory->address <= memory->bytes;
    if (is_reached && !copy_memory(r, memory, diag)) return false;
  }
  for (const Memory *memory = program->device->variables; memory; memory = memory->next)
    if (!copy_memory(r, memory, diag)) return false;
  VEC_EACH (variable, program->compiled->ptx->variables)
    if (program_is_global(variable) &&
        !copy_variable(r, (int)(variable - program->compiled->ptx->variables.items), diag))
      return false;
  return true;
}

bool rehearsal_set(Rehearsal *r, const Launch *launch, const Arguments *arguments, Diag *diag) {
  Kernel *kernel = r->kernel = launch->kernel;
  Program *program = kernel->program;
  const size_t count = (size_t)kernel->signature->param_count;
  r->info = program_source_view(program, kernel, &r->ptx, &r->function);
  r->memory = sim_memory_new(0);
  r->is_strict = launch->strictness > 0;
  r->request = (LaunchRequest){
      .name = kernel->signature->name,
      .shape = launch->shape,
      .params = arena_copy(&r->arena, arguments->params,
                           program->compiled->ptx->functions.items[kernel->function].param_bytes),
      .is_pointer = kernel->is_pointer,
      .is_indirect = arena_copy(&r->arena, arguments->is_indirect, count),
      .arrays = arena_copy(&r->arena, arguments->arrays, count * sizeof(ArrayArgument)),
      .timeout_s = launch->timeout_s,
      .findings = &r->findings};
  const bool **unnamed = arena_alloc(&r->arena, r->ptx->functions.count * sizeof *unnamed);
  r->module = sim_module_new(
      r->memory, r->ptx,
      &(SimBuild){.toolkit_folder = toolkit_headers(),
                  .is_unoptimised = r->ptx != program->compiled->ptx || r->info->bodies.count,
                  .named_registers =
                      r->info->named_registers ? (const bool **)r->info->named_registers : unnamed,
                  .bind = bind_variable,
                  .bind_context = r});
  return copy_reach(r, arguments, diag);
}

bool rehearsal_is_library(const Rehearsal *r, const SourceBody *body) {
  const PtxFunction *function = &r->ptx->functions.items[body->function];
  for (int at = MAX(body->start, 0); at < MIN(body->end, (int)function->instrs.count); at++) {
    const int location = function->instrs.items[at].location;
    const int number = location < 0 ? -1 : r->ptx->locations.items[location].file;
    const char *file = (size_t)number < r->ptx->files.count ? r->ptx->files.items[number] : NULL;
    if (file && !ptx_is_library_file(file, toolkit_headers())) return false;
  }
  return true;
}

bool rehearsal_start(Rehearsal *r, SimOptions options, Diag *diag) {
  if (!rehearsal_end(r, diag)) return false;
  findings_free(&r->findings);
  r->findings = (Findings){.sources = &r->kernel->program->sources};
  options.is_rehearsal = options.goes_past_focus = true;
  options.is_strict = r->is_strict;
  options.focus_block = &r->first_block;
  return (r->run = sim_start(r->module, r->function, &r->request, &options, diag)) != NULL;
}

bool rehearsal_end(Rehearsal *r, Diag *diag) {
  SimRun *run = r->run;
  r->run = NULL;
  return !run || sim_end(run, diag);
}

void rehearsal_release(Rehearsal *r) {
  rehearsal_end(r, &(Diag){0});
  findings_free(&r->findings);
  sim_module_free(r->module);
  if (r->memory) sim_memory_free(r->memory);
  arena_free(&r->arena);
}
