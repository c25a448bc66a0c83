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

Program *program_new(Device *device, const CompileJob *job, bool is_builtin, CompileLogs *logs,
                     Diag *diag) {
  Program *program = mem_alloc(1, sizeof *program);
  *program = (Program){.device = device, .is_builtin = is_builtin, .job = *job};
  Arena *arena = &program->arena;
  program->job.arch = device->info.arch;
  program->job.source = arena_string(arena, job->source, strlen(job->source));
  program->job.flags = copy_strings(arena, job->flags, job->flag_count);
  program->job.instances = copy_strings(arena, job->instances, job->instance_count);
  program->assembly = assemble_options(program->job.flags, job->flag_count);
  if (!(program->compiled = compile_source(&program->job, logs, diag))) {
    program_free(program);
    return NULL;
  }
  program->job.route = program->compiled->route;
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
  if (program->twins && program->twins != program->module)
    program->device->ops->unload(program->twins);
  if (program->module) program->device->ops->unload(program->module);
  guard_free(program->guard);
  compile_free(program->compiled);
  compile_free(program->unoptimised);
  compile_free(program->fuller);
  debuginfo_free(&program->fuller_info);
  free(program->bad_subscripts.items);
  subscripts_free(&program->subscripts);
  sources_free(&program->sources);
  debuginfo_free(&program->debug_info);
  arena_free(&program->arena);
  free(program);
}

bool program_is_global(const PtxVariable *variable) {
  return (variable->space == SPACE_GLOBAL || variable->space == SPACE_CONST) &&
         variable->function < 0 && !strchr(variable->name, '$') &&
         !span_starts(span_of(variable->name), "cush_probe_") &&
         !span_starts(span_of(variable->name), "_ZN08NumbaEnv") &&
         !span_starts(span_of(variable->name), "__");
}

/* Whether kernels could leave one another the address of a function, or values in variables. */
static bool has_shared_state(const Program *program, bool counts_functions) {
  const PtxModule *ptx = program->compiled->ptx;
  bool has = false;
  VEC_EACH (variable, ptx->variables) has |= !program->is_builtin && program_is_global(variable);
  VEC_EACH (function, ptx->functions)
    VEC_EACH (instr, function->instrs)
      has |= counts_functions && instr->op == OP_MOV && instr->operand_count == 2 &&
             instr->operands[1].kind == OPERAND_FUNCTION;
  return has;
}

/* Kernels that share state must be in one module, so then the guard's holds the unguarded ones too. */
static bool load_twins(Program *program, Diag *diag) {
  const size_t count = program->compiled->kernels.count;
  const GuardOptions options = {toolkit_headers(),
                                .keeps_originals = has_shared_state(program, true)};
  GuardTarget *targets = mem_alloc(count, sizeof *targets);
  for (size_t i = 0; i < count; i++)
    targets[i] = (GuardTarget){program->kernels[i].function, program->kernels[i].is_pointer, 0};
  program->twins = guard_load(program->device, program->compiled->ptx, program->module, targets,
                              count, &options, &program->assembly, &program->guard, diag);
  free(targets);
  if (program->twins && options.keeps_originals) {
    program->device->ops->unload(program->module);
    program->module = program->twins, program->loaded = guard_ptx(program->guard);
  }
  return program->twins != NULL;
}

/* A module that has variables starts out with its twins: loading again would lose their values. */
bool program_load(Program *program, bool guarded, Diag *diag) {
  if (program->module) return !guarded || program->twins || load_twins(program, diag);
  program->loaded = program->compiled->ptx;
  program->module =
      program->device->ops->load(program->device, program->loaded, &program->assembly, diag);
  if (!program->module) return false;
  if (!(guarded || has_shared_state(program, false)) || load_twins(program, diag)) return true;
  program->device->ops->unload(program->module);
  program->module = NULL;
  return false;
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

const PtxModule *program_unoptimised(Program *program) {
  if (!program->unoptimised && program->job.kind != SOURCE_PTX) {
    CompileJob job = program->job;
    job.unoptimised = true;
    Text log = {0};
    program->unoptimised = compile_source(&job, &(CompileLogs){&log, NULL}, &(Diag){0});
    if (program->unoptimised && log.data) find_bad_subscripts(program, log.data);
    free(log.data);
  }
  return program->unoptimised ? program->unoptimised->ptx : NULL;
}

const DebugInfo *program_debug_info(Program *program, const PtxModule **ptx) {
  if (!debuginfo_is_available()) return NULL;
  *ptx = program->job.kind == SOURCE_PTX ? program->compiled->ptx : program_unoptimised(program);
  if (!*ptx) return NULL;
  if (!program->has_debug_info) {
    program->debug_info = debuginfo_read(*ptx, true);
    program->subscripts = subscripts_find(*ptx, &program->debug_info, &program->sources);
  }
  program->has_debug_info = true;
  return &program->debug_info;
}

static bool has_shared(const PtxModule *ptx) {
  VEC_EACH (variable, ptx->variables)
    if (variable->space == SPACE_SHARED) return true;
  return false;
}

/* NVRTC's debug information leaves out shared variables, and nvcc's does not. */
static void compile_fuller(Program *program) {
  if (program->has_tried_fuller || program->job.kind == SOURCE_PTX ||
      program->job.route != ROUTE_QUICK)
    return;
  program->has_tried_fuller = true;
  const PtxModule *ptx = program_unoptimised(program);
  if (!ptx || !has_shared(ptx) || !debuginfo_is_available()) return;
  CompileJob job = program->job;
  job.unoptimised = true, job.route = ROUTE_NVCC;
  Text log = {0};
  program->fuller = compile_source(&job, &(CompileLogs){&log, NULL}, &(Diag){0});
  if (program->fuller) program->fuller_info = debuginfo_read(program->fuller->ptx, true);
  free(log.data);
}

const DebugInfo *program_source_view(Program *program, const Kernel *kernel, const PtxModule **ptx,
                                     int *function) {
  static const DebugInfo NONE;
  const char *symbol = kernel->signature->symbol;
  compile_fuller(program);
  if (program->fuller && (*function = ptx_find_function(*ptx = program->fuller->ptx, symbol)) >= 0)
    return &program->fuller_info;
  const DebugInfo *info = program_debug_info(program, ptx);
  if (!info) *ptx = program_unoptimised(program);
  if (*ptx && (*function = ptx_find_function(*ptx, symbol)) >= 0) return info ? info : &NONE;
  *ptx = program->compiled->ptx, *function = kernel->function;
  return &NONE;
}

const KernelLimits *kernel_limits(Kernel *kernel, Diag *diag) {
  Program *program = kernel->program;
  if (!kernel->has_limits)
    kernel->has_limits =
        program_load(program, false, diag) &&
        program->device->ops->limits(program->module, kernel->function, &kernel->limits, diag);
  return kernel->has_limits ? &kernel->limits : NULL;
}

bool kernel_ask_assembler(Kernel *kernel, Diag *diag) {
  if (kernel->has_needs) return true;
  if (!kernel_limits(kernel, diag)) return false;
  const Program *program = kernel->program;
  const PtxModule *ptx = program->compiled->ptx;
  const int wanted = program->arch ? program->arch : program->device->info.arch;
  const Span target = ptx->target;
  const bool is_for_target =
      target.len > strlen("sm_") && strtol(target.text + strlen("sm_"), NULL, 10) >= wanted;
  char *arch =
      is_for_target ? text_printf("%.*s", SPAN_ARGS(target)) : text_printf("sm_%d", wanted);
  Text log = {0};
  kernel->has_needs =
      assemble_log(ptx->text, kernel->signature->symbol, arch, &program->assembly, &log, diag) &&
      needs_read(text_span(&log).text, ptx, kernel->function, toolkit_headers(), &kernel->needs,
                 diag);
  free(arch);
  free(log.data);
  if (!kernel->limits.registers) kernel->limits.registers = kernel->needs.registers;
  kernel->limits.max_threads =
      MIN(kernel->limits.max_threads, needs_resident_threads(kernel->needs));
  return kernel->has_needs;
}

PtxEffect kernel_effect(Kernel *kernel, int param) {
  if (kernel->effects) return kernel->effects[param];
  kernel->effects = arena_alloc(&kernel->program->arena,
                                (size_t)kernel->signature->param_count * sizeof(PtxEffect));
  ptx_effects(kernel->program->compiled->ptx, kernel->function, kernel->is_pointer,
              kernel->effects);
  return kernel->effects[param];
}
