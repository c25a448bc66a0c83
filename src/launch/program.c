#include "launch/program.h"

#include <string.h>

#include "compile/toolkit.h"
#include "ptx/effects.h"

static const char *const *copy_strings(Arena *arena, const char *const *strings, size_t count) {
  const char **copies = arena_alloc(arena, count * sizeof *copies);
  for (size_t i = 0; i < count; i++)
    copies[i] = arena_string(arena, strings[i], strlen(strings[i]));
  return copies;
}

Program *program_new(Device *device, const CompileJob *job, bool is_builtin, Text *log,
                     Diag *diag) {
  Program *program = mem_alloc(1, sizeof *program);
  *program = (Program){.device = device, .is_builtin = is_builtin, .job = *job};
  Arena *arena = &program->arena;
  program->job.arch = device->info.arch;
  program->job.source = arena_string(arena, job->source, strlen(job->source));
  program->job.flags = copy_strings(arena, job->flags, job->flag_count);
  program->job.instances = copy_strings(arena, job->instances, job->instance_count);
  if (!(program->compiled = compile_source(&program->job, log, diag))) {
    program_free(program);
    return NULL;
  }
  program->kernels = arena_alloc(arena, program->compiled->kernels.count * sizeof(Kernel));
  Kernel *kernel = program->kernels;
  VEC_EACH (signature, program->compiled->kernels) {
    *kernel = (Kernel){.program = program,
                       .signature = signature,
                       .function = ptx_find_function(program->compiled->ptx, signature->symbol),
                       .is_pointer = arena_alloc(arena, (size_t)signature->param_count)};
    for (int i = 0; i < signature->param_count; i++)
      kernel->is_pointer[i] =
          signature->params[i].kind == PARAM_POINTER || signature->params[i].kind == PARAM_POINTERS;
    kernel++;
  }
  return program;
}

void program_free(Program *program) {
  if (!program) return;
  if (program->module) program->device->ops->unload(program->module);
  guard_free(program->guard);
  compile_free(program->compiled);
  compile_free(program->unoptimised);
  free(program->bad_subscripts.items);
  arena_free(&program->arena);
  free(program);
}

bool program_is_global(const PtxVariable *variable) {
  return (variable->space == SPACE_GLOBAL || variable->space == SPACE_CONST) &&
         variable->function < 0 && !strchr(variable->name, '$') &&
         !span_starts(span_of(variable->name), "cush_probe_") &&
         !span_starts(span_of(variable->name), "__");
}

static int max_registers(const CompileJob *job) {
  for (size_t i = 0; i < job->flag_count; i++) {
    const char *flag = strstr(job->flags[i], "-maxrregcount=");
    if (flag) return (int)strtol(strchr(flag, '=') + 1, NULL, 10);
  }
  return 0;
}

/* Registers come in eights. A twin may take `spare` more than its original, but never so many that
 * its largest block shrinks. */
static int register_budget(const KernelLimits *plain, int spare) {
  enum { FULL_OCCUPANCY = 32, PER_BLOCK = 65536, MOST = 255, WARP_GROUP_THREADS = 128 };
  const int for_block = PER_BLOCK / (int)ROUND_UP(plain->max_threads, WARP_GROUP_THREADS) / 8 * 8;
  return MIN(MIN(MAX(ROUND_UP(plain->registers + spare, 8), FULL_OCCUPANCY), for_block), MOST);
}

/* A twin is first held to its original's occupancy, and gets more registers if that makes it spill.
 * Sets `*is_cramped` if a target's limit has changed. */
static bool compare_limits(Program *program, DeviceModule *module, GuardTarget *targets,
                           size_t *unspilled_bytes, bool *is_cramped, Diag *diag) {
  const DeviceOps *ops = program->device->ops;
  for (size_t i = 0; i < program->compiled->kernels.count; i++) {
    KernelLimits plain, guarded;
    if (!ops->limits(module, targets[i].function, &plain, diag) ||
        !ops->limits(module, guard_twin(program->guard, i), &guarded, diag))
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

/* The checks take registers. A twin that takes too many is assembled again under a limit. */
static DeviceModule *load_guarded(Program *program, Diag *diag) {
  const Toolkit *toolkit = toolkit_find(diag);
  const size_t count = program->compiled->kernels.count;
  GuardTarget *targets = mem_alloc(count, sizeof *targets);
  for (size_t i = 0; i < count; i++)
    targets[i] = (GuardTarget){program->kernels[i].function, program->kernels[i].is_pointer, 0};
  size_t *unspilled_bytes = mem_alloc(count, sizeof *unspilled_bytes);
  DeviceModule *module = NULL;
  for (bool is_cramped = toolkit != NULL; is_cramped;) {
    is_cramped = false;
    guard_free(program->guard);
    program->guard =
        guard_new(program->compiled->ptx, targets, count, toolkit->include_folder, diag);
    module = program->guard ? program->device->ops->load(program->device, guard_ptx(program->guard),
                                                         max_registers(&program->job), diag)
                            : NULL;
    if (!module || (compare_limits(program, module, targets, unspilled_bytes, &is_cramped, diag) &&
                    !is_cramped))
      break;
    program->device->ops->unload(module);
    module = NULL;
  }
  free(unspilled_bytes);
  free(targets);
  return module;
}

/* The guard's PTX holds the unguarded kernels too, so that both see the same variables. A module
 * that has variables therefore starts out with it: loading again would lose their values. */
bool program_load(Program *program, bool guarded, Diag *diag) {
  const DeviceOps *ops = program->device->ops;
  if (program->module && (!guarded || program->loaded != program->compiled->ptx)) return true;
  VEC_EACH (variable, program->compiled->ptx->variables)
    guarded |= !program->is_builtin && program_is_global(variable);
  DeviceModule *module = guarded ? load_guarded(program, diag)
                                 : ops->load(program->device, program->compiled->ptx,
                                             max_registers(&program->job), diag);
  if (!module) return false;
  if (program->module) ops->unload(program->module);
  program->module = module;
  program->loaded = guarded ? guard_ptx(program->guard) : program->compiled->ptx;
  return true;
}

Memory *program_variable(Program *program, int variable, Diag *diag) {
  const PtxVariable *declared = &program->compiled->ptx->variables.items[variable];
  uint64_t address;
  if (!program_load(program, false, diag) ||
      !program->device->ops->variable(
          program->module, ptx_find_variable(program->loaded, declared->name), &address, diag))
    return NULL;
  return device_variable(program->device, address, declared->bytes);
}

/* warning = file "(" line "): warning #175-" */
static void find_bad_subscripts(Program *program, const char *log) {
  for (const char *end = log; (end = strstr(end, "): warning #175-")); end++) {
    const char *newline = memrchr(log, '\n', (size_t)(end - log)),
               *file = newline ? newline + 1 : log;
    const char *open = memrchr(file, '(', (size_t)(end - file));
    if (open)
      VEC_PUSH(program->bad_subscripts,
               (SourceLine){arena_string(&program->arena, file, (size_t)(open - file)),
                            (int)strtol(open + 1, NULL, 10)});
  }
}

const PtxModule *program_unoptimised(Program *program, Diag *diag) {
  if (!program->unoptimised) {
    CompileJob job = program->job;
    job.unoptimised = true;
    Text log = {0};
    program->unoptimised = compile_source(&job, &log, diag);
    if (program->unoptimised && log.data) find_bad_subscripts(program, log.data);
    free(log.data);
  }
  return program->unoptimised ? program->unoptimised->ptx : NULL;
}

const KernelLimits *kernel_limits(Kernel *kernel, Diag *diag) {
  Program *program = kernel->program;
  if (!kernel->has_limits)
    kernel->has_limits =
        program_load(program, false, diag) &&
        program->device->ops->limits(program->module, kernel->function, &kernel->limits, diag);
  return kernel->has_limits ? &kernel->limits : NULL;
}

bool kernel_stores_to(Kernel *kernel, int param) {
  if (kernel->is_stored) return kernel->is_stored[param];
  const PtxModule *ptx = kernel->program->compiled->ptx;
  const size_t count = (size_t)kernel->signature->param_count;
  PtxEffect *effects = mem_alloc(count, sizeof *effects);
  ptx_effects(ptx, ptx_find_function(ptx, kernel->signature->symbol), kernel->is_pointer, effects);
  kernel->is_stored = arena_alloc(&kernel->program->arena, count);
  for (size_t i = 0; i < count; i++) kernel->is_stored[i] = effects[i].writes;
  free(effects);
  return kernel->is_stored[param];
}
