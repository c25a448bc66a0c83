/* Launches: checks them as CUDA does, runs them in the engine, and passes on what it finds. */
#include <stdio.h>
#include <string.h>

#include "base/interrupt.h"
#include "runtime/launch_report.h"
#include "runtime/looks.h"
#include "runtime/repeats.h"
#include "runtime/report.h"
#include "runtime/snapshot.h"
#include "sim/events.h"

enum { MAX_CONFIGURATIONS = 16, MAX_HELD_OUTPUT_BYTES = 8 << 20 };

static struct {
  int64_t skipped;
  Text output;
  Call printer; /* the last launch that added to it */
} state;

static PER_THREAD Text *own_output;

uint64_t kernels_pointer(const Launch *launch, int index) {
  return *(const uint64_t *)(launch->params + kernels_param(launch->kernel, index)->offset_bytes);
}

/* Output */

static void collect(const char *text, size_t len) { text_add(own_output, text, len); }
static void show_no_progress(const char *kernel, double done) { (void)kernel, (void)done; }

void kernels_flush_output(void) {
  if (state.output.len) fwrite(state.output.data, 1, state.output.len, stdout);
  state.output.len = 0;
}

void kernels_conclude(Text *out, bool is_whole) {
  const bool is_unseen = state.output.len && is_whole;
  kernels_flush_output();
  if (is_unseen) launch_report_lost_output(state.printer);
  launch_report_conclude(out);
  record_integer(out, "skipped_count", state.skipped);
}

/* Running */

typedef struct {
  Reach reach;
  SimOptions options;
  LaunchRequest request;
  Findings findings, looked; /* the latter in close looks */
  Text output;
  bool ok, was_taken_back;
  Diag diag;
} Run;

/* Whether the shell will want the arguments as they were. */
static bool has_news(const Run *run) {
  const Launch *launch = run->reach.launch;
  bool has = false;
  VEC_EACH (finding, run->findings.list) has |= launch_report_is_new(launch, finding);
  VEC_EACH (finding, run->looked.list) has |= launch_report_is_new(launch, finding);
  return has && report_settings()->keeps_arguments;
}

static bool takes_back(void *context) {
  Run *run = context;
  VEC_EACH (finding, run->looked.list)
    if (finding->cause == CAUSE_NAN || finding->cause == CAUSE_INFINITY) run->reach.odd_block = 0;
  return run->was_taken_back = run->reach.odd_block || has_news(run);
}

static void simulate(void *context) {
  Run *run = context;
  const Kernel *kernel = run->reach.launch->kernel;
  own_output = &run->output;
  signals_count_kernel(1);
  run->ok =
      sim_launch(kernel->module->sim, kernel->function, &run->request, &run->options, &run->diag);
  signals_count_kernel(-1);
}

static void attempt(Run *run) {
  const Launch *launch = run->reach.launch;
  if (launch->work.may_wait)
    calls_unlocked(simulate, run, true);
  else
    simulate(run);
  if (run->ok) return;
  Text message = report_begin("api", "error", "unsupported");
  record_string(&message, "reason", run->diag.message);
  report_send(&message, REPORT_FINDING, launch->work.call, 0);
  report_exit(EXIT_FAILURE);
}

/* A pointer may reach all of its allocation, so p[-1] is fine where that exists. */
static ArrayArgument *arrays_of(const Launch *launch) {
  const Kernel *kernel = launch->kernel;
  ArrayArgument *arrays = mem_alloc((size_t)kernel->source->header.param_count, sizeof *arrays);
  for (int i = 0; i < kernel->source->header.param_count; i++) {
    if (!kernel->is_pointer[i]) continue;
    const uint64_t address = kernels_pointer(launch, i);
    const Allocation *allocation = allocations_near(address);
    const SimRegion *region =
        allocation ? allocation->region : sim_region_at(allocations_memory(), address);
    arrays[i] = kernel->arrays[i];
    arrays[i].address = region ? region->address : address;
    arrays[i].label.bytes = region ? region->bytes : 0;
  }
  return arrays;
}

static bool is_librarys(const Kernel *kernel) {
  return span_starts(span_of(kernel->name), "cub::") ||
         span_starts(span_of(kernel->name), "thrust::");
}

/* A launch that was taken back gets the look that it asked for, gives its arguments, and runs again. */
static void attempt_again(Run *run, Text *snapshot) {
  Kernel *kernel = run->reach.launch->kernel;
  if (run->reach.odd_block && !interrupt_pending())
    looks_at_block(kernel, &run->request, &run->options, run->reach.odd_block - 1, &run->looked);
  if (has_news(run)) {
    VEC(Allocation *) touched = {0};
    VEC_EACH (touch, run->reach.touches) VEC_PUSH(touched, touch->allocation);
    snapshot_launch(snapshot, run->reach.launch, touched.items, touched.count, true);
    free(touched.items);
  }
  if (interrupt_pending()) return;
  findings_free(&run->findings);
  run->options.takes_back = NULL;
  attempt(run);
}

static void execute(const Launch *launch, Repeat *repeat, Run *run) {
  static const LaunchConsole CONSOLE = {collect, show_no_progress};
  const Settings *settings = report_settings();
  const Watcher *watchers[MAX_WATCHERS] = {
      settings->checks_fully && (run->reach.follows_device || allocations_any_on_host())
          ? &reach_bytes
          : &reach_allocations};
  const Watcher *const *checkers =
      settings->checks_fully ? checkers_for_errors : checkers_for_faults;
  const bool may_look = settings->checks_fully && !launch->work.may_wait;
  const bool seeks_oddities = may_look && looks_want_block(launch->kernel);
  watchers[1] = &looks_for_oddities;
  for (int i = 0; checkers[i]; i++) watchers[i + 1 + seeks_oddities] = checkers[i];
  run->findings.sources = run->looked.sources = &launch->kernel->module->sources;
  run->options = (SimOptions){
      .watchers = watchers,
      .finds_undefined = settings->checks_fully,
      .is_uncooperative = !launch->is_cooperative,
      .is_strict = settings->is_strict,
      .has_other_writers = launch->work.may_wait || run->reach.follows_device,
      .takes_back = seeks_oddities || (settings->keeps_arguments && !launch->work.may_wait)
                        ? takes_back
                        : NULL,
      .context = run};
  run->request = (LaunchRequest){.name = launch->kernel->name,
                                 .shape = launch->shape,
                                 .params = (void *)launch->params,
                                 .is_pointer = launch->kernel->is_pointer,
                                 .arrays = arrays_of(launch),
                                 .console = &CONSOLE,
                                 .findings = &run->findings};
  allocations_find_blanks();
  if (may_look && !is_librarys(launch->kernel))
    looks_at_first(launch->kernel, &run->request, &run->options, &run->looked);
  attempt(run);
  Text snapshot = {0};
  if (run->was_taken_back) attempt_again(run, &snapshot);
  if (!findings_were_cut_short(&run->findings))
    findings_add_unoptimised(&run->findings, &run->looked);
  if (run->output.len)
    text_add(&state.output, run->output.data, run->output.len), state.printer = launch->work.call;
  if (state.output.len > MAX_HELD_OUTPUT_BYTES) kernels_flush_output();
  findings_sort(&run->findings);
  repeat->findings.count = 0;
  bool hangs = false;
  VEC_EACH (finding, run->findings.list) {
    const int id = launch_report_finding(launch, finding, &snapshot);
    VEC_PUSH(repeat->findings, id);
    hangs |= finding->cause == CAUSE_HANG;
  }
  if (interrupt_pending()) signals_end_stopped();
  if (hangs) kernels_flush_output(), report_exit(EXIT_FAILURE);
  findings_free(&run->looked);
  findings_free(&run->findings);
  void *blocks[] = {(void *)run->request.arrays, snapshot.data, run->output.data};
  for (size_t i = 0; i < COUNT_OF(blocks); i++) free(blocks[i]);
}

static void note_touches(const Launch *launch, const Repeat *repeat, bool changes,
                         const Turn *turn) {
  const Kernel *kernel = launch->kernel;
  VEC_EACH (touch, repeat->reach.touches) {
    Allocation *allocation = touch->allocation;
    allocations_use(allocation, touch->may_read, changes && touch->has_written);
    if (touch->has_written && !is_librarys(kernel) && !repeat->findings.count) {
      allocation->writer = launch->work.call, allocation->writer_kernel = kernel->name;
      allocation->was_read_since_written = false;
    }
    if (kernel->prints || (touch->has_written && allocation->kind != MEMORY_DEVICE))
      allocations_note_result();
    for (UseKind kind = 0; kind < USE_KINDS && allocation->region; kind++) {
      const Agent agent = {launch->work.call, kernel->name, touch->lines[kind],
                           repeat->is_settled ? repeat->number : 0, kernel->signals_host};
      if (touch->ranges[kind]) hazards_note(allocation, touch->ranges[kind], kind, turn, &agent);
    }
  }
}

static void run_launch(const Work *work, const Turn *turn) {
  const Launch *launch = (const Launch *)work;
  launch_report_count(launch_report_place(launch));
  /* While the lock is given up, the kernel's records may change. */
  Repeat own = {.launch = (Launch *)launch}, *repeat = work->may_wait ? &own : repeats_find(launch);
  bool changes = false;
  if (repeats_may_skip(repeat, !turn->is_alone)) {
    state.skipped++;
    VEC_EACH (id, repeat->findings) report_repeat(*id);
  } else {
    Run run;
    memset(&run, 0, offsetof(Run, diag));
    run.reach = (Reach){.launch = launch, .follows_device = !turn->is_alone};
    repeats_before(repeat);
    execute(launch, repeat, &run);
    changes = repeats_after(repeat, &run.reach);
  }
  note_touches(launch, repeat, changes, turn);
  repeats_stamp(repeat);
  reach_free(&own.reach);
  free(own.findings.items);
}

/* The API */

Launch *kernels_describe_launch(Kernel *kernel, const cudaLaunchConfig_t *config, void **args) {
  Launch *launch =
      work_new(sizeof *launch + kernel->source->param_bytes, cudaGraphNodeTypeKernel, run_launch);
  launch->kernel = kernel;
  kernels_read_shape(kernel, config, &launch->shape, &launch->is_cooperative, &(Diag){0});
  for (int i = 0; i < kernel->source->header.param_count; i++)
    memcpy(launch->params + kernels_param(kernel, i)->offset_bytes, args[i],
           kernels_param(kernel, i)->bytes);
  return launch;
}

cudaError_t kernels_new_launch(const void *function, const cudaLaunchConfig_t *config, void **args,
                               Work **out) {
  Kernel *kernel;
  TRY(kernels_find(function, &kernel));
  TRY(kernels_configure(kernel, config, &(LaunchShape){0}, &(bool){false}));
  if (kernel->source->header.param_count) NEED(args);
  Launch *launch = kernels_describe_launch(kernel, config, args);
  for (int i = 0; i < kernel->source->header.param_count; i++) {
    const Allocation *allocation = kernel->polls && kernel->is_pointer[i]
                                       ? allocations_near(kernels_pointer(launch, i))
                                       : NULL;
    launch->work.may_wait |= allocation && allocation->kind != MEMORY_DEVICE;
  }
  *out = &launch->work;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args) {
  API_CALL;
  NEED(config);
  Work *work = NULL;
  Stream *stream;
  TRY(streams_find(config->stream, &stream));
  TRY(kernels_new_launch(func, config, args, &work));
  return streams_submit(stream, work);
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream) {
  API_CALL;
  return cudaLaunchKernelExC(&(cudaLaunchConfig_t){gridDim, blockDim, sharedMem, stream, NULL, 0},
                             func, args);
}

cudaError_t cudaLaunchCooperativeKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                                        size_t sharedMem, cudaStream_t stream) {
  API_CALL;
  cudaLaunchAttribute together = {.id = cudaLaunchAttributeCooperative, .val.cooperative = 1};
  return cudaLaunchKernelExC(
      &(cudaLaunchConfig_t){gridDim, blockDim, sharedMem, stream, &together, 1}, func, args);
}

/* What <<<...>>> becomes. A launch's arguments may make launches of their own. */

static PER_THREAD cudaLaunchConfig_t configurations[MAX_CONFIGURATIONS];
static PER_THREAD unsigned configuration_count;

EXPORTED unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                              cudaStream_t stream) {
  configurations[configuration_count++ % MAX_CONFIGURATIONS] =
      (cudaLaunchConfig_t){grid, block, shared_bytes, stream, NULL, 0};
  return 0;
}

EXPORTED cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                                cudaStream_t *stream) {
  const cudaLaunchConfig_t *last = &configurations[--configuration_count % MAX_CONFIGURATIONS];
  *grid = last->gridDim, *block = last->blockDim, *shared_bytes = last->dynamicSmemBytes,
  *stream = last->stream;
  return cudaSuccess;
}

EXPORTED cudaError_t __cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **args,
                                        size_t shared_bytes, cudaStream_t stream) {
  API_CALL;
  return cudaLaunchKernel(function, grid, block, args, shared_bytes, stream);
}
