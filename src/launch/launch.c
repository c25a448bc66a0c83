#include "launch/launch.h"

#include <string.h>

#include "check/inspection.h"
#include "compile/toolkit.h"
#include "launch/locals.h"

enum { MAX_THREADS = 1024, FIRST_CLUSTER_ARCH = 90 };
/* Unoptimised code runs several times the instructions. */
enum { UNOPTIMISED_SLOWDOWN = 4 };

const char *const launch_check_names[CHECK_FULL + 1] = {
    [CHECK_OFF] = "off", [CHECK_GUARD] = "guard", [CHECK_FULL] = "full"};

bool launch_find_check(const char *name, CheckLevel *out) {
  for (*out = CHECK_OFF; *out <= CHECK_FULL; ++*out)
    if (!strcmp(name, launch_check_names[*out])) return true;
  return false;
}

static CheckLevel settle_check(const Launcher *launcher, const Launch *launch) {
  const Program *program = launch->kernel->program;
  const bool simulates = program->device->info.checks_fully;
  CheckLevel check = launch->check ? launch->check : launcher->check;
  /* Only the simulator finds races. */
  if (!check && launch->strictness > 0) check = CHECK_FULL;
  if (!check) check = program->is_builtin ? CHECK_OFF : simulates ? CHECK_FULL : CHECK_GUARD;
  /* Only the guard can stop a kernel on a GPU. */
  return check == CHECK_OFF && launch->timeout_s > 0 && !simulates ? CHECK_GUARD : check;
}

static bool check_shape(Launch *launch, const KernelLimits *limits, Diag *diag) {
  static const uint32_t MAX_GRID[3] = {INT32_MAX, 65535, 65535},
                        MAX_BLOCK[3] = {MAX_THREADS, MAX_THREADS, 64};
  LaunchShape *shape = &launch->shape;
  const Program *program = launch->kernel->program;
  const PtxFunction *function = &program->loaded->functions.items[launch->kernel->function];
  for (int i = 0; i < 3; i++) {
    if (shape->block[i] > MAX_BLOCK[i])
      return diag_fail(diag, 0, "a block has at most %u threads along %c; got %u", MAX_BLOCK[i],
                       "xyz"[i], shape -> block[i]);
    if (shape->grid[i] > MAX_GRID[i])
      return diag_fail(diag, 0, "a grid has at most %u blocks along %c; got %u", MAX_GRID[i],
                       "xyz"[i], shape -> grid[i]);
    if (function->required_threads[i] && shape->block[i] != function->required_threads[i])
      return diag_fail(diag, 0, "this kernel requires %u threads along %c; got %u",
                       function->required_threads[i], "xyz"[i], shape -> block[i]);
  }
  const uint32_t threads = shape_threads(shape);
  if (threads > MAX_THREADS)
    return diag_fail(diag, 0, "a block has at most %d threads; %u x %u x %u is %u", MAX_THREADS,
                     shape->block[0], shape->block[1], shape->block[2], threads);
  if (threads > limits->max_threads)
    return diag_fail(
        diag, 0, "a block of this kernel has at most %u threads, because of its %s; got %u",
        limits->max_threads,
        limits->max_threads == function->max_threads ? "__launch_bounds__" : "registers", threads);
  size_t limit_bytes = program->device->info.max_shared_bytes;
  if (program->arch) limit_bytes = MIN(limit_bytes, needs_max_shared_bytes(program->arch));
  if (shape->shared_bytes > limit_bytes || limits->shared_bytes + shape->shared_bytes > limit_bytes)
    return diag_fail(diag, 0,
                     "a block has at most %zu bytes of shared memory; got %zu, beside the %zu that "
                     "the kernel declares",
                     limit_bytes, shape->shared_bytes, limits->shared_bytes);
  const int arch = program->arch ? program->arch : program->device->info.arch;
  if (shape->cluster[0] && arch < FIRST_CLUSTER_ARCH)
    return diag_fail(diag, 0, "clusters need sm_%d or later, and this is for sm_%d",
                     FIRST_CLUSTER_ARCH, arch);
  return shape_settle_cluster(shape, function, MAX_CLUSTER_BLOCKS, diag);
}

/* A GPU's own assembler has spoken by now, and the simulator has none. */
static bool suits_a_gpu(const Launch *launch, Diag *diag) {
  Kernel *kernel = launch->kernel;
  const Program *program = kernel->program;
  const unsigned threads = shape_threads(&launch->shape);
  if (program->is_builtin || kernel->limits.registers || threads <= kernel->trusted_threads)
    return true;
  if (program->job.kind == SOURCE_PTX ||
      needs_are_in_doubt(program->compiled->ptx, kernel->function, threads, toolkit_headers()))
    return kernel_ask_assembler(kernel, diag);
  kernel->trusted_threads = threads;
  return true;
}

bool launch_prepare(const Launcher *launcher, Launch *launch, Diag *diag) {
  Kernel *kernel = launch->kernel;
  if (kernel->signature->param_count > MAX_ARGUMENTS)
    return diag_fail(diag, 0, "a kernel may have at most %d parameters", MAX_ARGUMENTS);
  launch->timeout_s = launch->timeout_s == 0 ? launcher->timeout_s : MAX(launch->timeout_s, 0);
  if (!launch->strictness)
    launch->strictness = launcher->is_strict && !kernel->program->is_builtin ? 1 : -1;
  launch->check = settle_check(launcher, launch);
  if (!program_load(kernel->program, launch->check == CHECK_GUARD, diag)) return false;
  if (kernel->program->loaded->functions.items[kernel->function].param_bytes > MAX_PARAM_BYTES)
    return diag_fail(diag, 0, "a kernel's parameters may take at most %d bytes", MAX_PARAM_BYTES);
  const KernelLimits *limits = kernel_limits(kernel, diag);
  return limits && suits_a_gpu(launch, diag) && check_shape(launch, limits, diag);
}

static LaunchRequest request_for(const Launcher *launcher, const Launch *launch,
                                 Arguments *arguments, Findings *findings) {
  findings->sources = &launch->kernel->program->sources;
  return (LaunchRequest){.name = launch->kernel->signature->name,
                         .shape = launch->shape,
                         .params = arguments->params,
                         .is_pointer = launch->kernel->is_pointer,
                         .is_indirect = arguments->is_indirect,
                         .arrays = arguments->arrays,
                         .timeout_s = launch->timeout_s,
                         .elapsed_ms = launch->elapsed_ms,
                         .console = &launcher->console,
                         .findings = findings};
}

static SimOptions options_for(const Launch *launch, const Watcher *const *watchers) {
  return (SimOptions){
      .watchers = watchers, .finds_undefined = true, .is_strict = launch->strictness > 0};
}

static bool simulate(const Kernel *kernel, const LaunchRequest *request, const SimOptions *options,
                     Diag *diag) {
  const Program *program = kernel->program;
  if (!program->device->ops->simulate(program->module, program->loaded, (SimBuild){0},
                                      kernel->function, request, options, diag))
    return false;
  locals_name(kernel, false, request->findings);
  return true;
}

static bool run_guarded(Launcher *launcher, const Kernel *kernel, const LaunchRequest *request,
                        Diag *diag) {
  const Program *program = kernel->program;
  if (!launcher->guard && !(launcher->guard = guard_state_new(program->device, diag))) return false;
  return guard_launch(launcher->guard, program->guard, (size_t)(kernel - program->kernels),
                      program->twins, request, diag);
}

bool launch_run(Launcher *launcher, const Launch *launch, Arguments *arguments, Findings *findings,
                Diag *diag) {
  const Kernel *kernel = launch->kernel;
  const Program *program = kernel->program;
  if (!shape_blocks(&launch->shape)) return true;
  const LaunchRequest request = request_for(launcher, launch, arguments, findings);
  if (launch->check == CHECK_FULL) {
    const bool heeds_unwritten = launcher->heeds_unwritten && !program->is_builtin;
    const SimOptions options =
        options_for(launch, heeds_unwritten ? checkers_for_results : checkers_for_errors);
    const bool ok = simulate(kernel, &request, &options, diag);
    /* An error explains what was left unwritten. */
    for (size_t i = findings_have_error(findings) ? findings->list.count : 0; i--;)
      if (finding_kind(&findings->list.items[i]) == FINDING_UNWRITTEN)
        findings->list.items[i] = findings->list.items[--findings->list.count];
    return ok;
  }
  const bool ok =
      launch->check == CHECK_GUARD
          ? run_guarded(launcher, kernel, &request, diag)
          : program->device->ops->launch(program->module, kernel->function, &request, NULL, diag);
  if (ok) locals_name(kernel, false, findings);
  return ok;
}

/* The kernel's number in the unoptimised build; or -1, since some code compiles only when
 * optimised. */
static int find_unoptimised(const Kernel *kernel) {
  const PtxModule *ptx = program_unoptimised(kernel->program);
  return ptx ? ptx_find_function(ptx, kernel->signature->symbol) : -1;
}

static bool simulate_unoptimised(const Kernel *kernel, int function, const LaunchRequest *request,
                                 const SimOptions *options, Diag *diag) {
  Program *program = kernel->program;
  const PtxModule *ptx = NULL;
  const DebugInfo *info = program_debug_info(program, &ptx);
  const bool has_names = info && options->inspection;
  if (has_names) options->inspection->has_names = true;
  const SimBuild build = {
      .is_unoptimised = true,
      .named_registers = has_names ? (const bool **)info->named_registers : NULL,
      .subscripts = program->subscripts.list.items,
      .subscript_count = program->subscripts.list.count,
      .bad_subscripts = program->bad_subscripts.items,
      .bad_subscript_count = program->bad_subscripts.count};
  if (!program->device->ops->simulate(program->module, ptx ? ptx : program_unoptimised(program),
                                      build, function, request, options, diag))
    return false;
  locals_name(kernel, true, request->findings);
  return true;
}

/* The optimiser deletes some mistakes along with the code that makes them, and blurs where a number went
 * wrong. A kernel with no unoptimised build has its numbers followed as it is. */
static bool check_closely(const Launch *launch, LaunchRequest request, Diag *diag) {
  const int function = find_unoptimised(launch->kernel);
  Findings *findings = request.findings, more = {.sources = findings->sources};
  request.findings = &more;
  SimOptions options =
      options_for(launch, function < 0 ? checkers_for_mistakes : checkers_for_errors);
  options.is_rehearsal = options.follows_numbers = true;
  request.timeout_s *= UNOPTIMISED_SLOWDOWN;
  const bool ok = function < 0
                      ? simulate(launch->kernel, &request, &options, diag)
                      : simulate_unoptimised(launch->kernel, function, &request, &options, diag);
  locals_share_names(findings, &more);
  findings_add_unoptimised(findings, &more);
  findings_free(&more);
  return ok;
}

bool launch_check(const Launcher *launcher, const Launch *launch, Arguments *arguments,
                  Findings *findings, Diag *diag) {
  if (!shape_blocks(&launch->shape)) return true;
  LaunchRequest request = request_for(launcher, launch, arguments, findings);
  SimOptions options = options_for(launch, checkers_for_everything);
  options.is_rehearsal = true;
  if (!simulate(launch->kernel, &request, &options, diag)) return false;
  return findings_were_cut_short(findings) || check_closely(launch, request, diag);
}

/* PTX that was made with -G, as a whole program's is, follows its source as it is. */
static int find_following_source(const Kernel *kernel) {
  if (kernel->program->job.kind != SOURCE_PTX) return find_unoptimised(kernel);
  const DebugInfo *info = program_debug_info(kernel->program, &(const PtxModule *){NULL});
  return info && info->bodies.count ? kernel->function : -1;
}

bool launch_inspect(const Launcher *launcher, const Launch *launch, Arguments *arguments,
                    Inspection *inspection, Findings *findings, Diag *diag) {
  if (!shape_blocks(&launch->shape)) return true;
  const Watcher *watchers[MAX_WATCHERS];
  checkers_after(inspection->watcher, checkers_for_errors, watchers);
  LaunchRequest request = request_for(launcher, launch, arguments, findings);
  SimOptions options = options_for(launch, watchers);
  options.is_rehearsal = true;
  options.inspection = inspection;
  options.focus_block = inspection->focus_block;
  const int function = inspection->follows_source ? find_following_source(launch->kernel) : -1;
  return function < 0 ? simulate(launch->kernel, &request, &options, diag)
                      : simulate_unoptimised(launch->kernel, function, &request, &options, diag);
}
