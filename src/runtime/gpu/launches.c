/* The hooks of launches: each gives its kernel's twin the bounds of its pointers. */
#include <string.h>

#include "runtime/gpu/calling.h"
#include "runtime/gpu/spaces.h"
#include "runtime/gpu/state.h"
#include "runtime/launch_report.h"

/* A parameter that is known to be a pointer and points at nothing keeps its address, for the finding. */
static Extent bounds_of(uint64_t address, bool is_pointer) {
  Allocation *allocation = allocations_near(address);
  /* Only the program's own allocations have a gap, in which a pointer to their end can lie. */
  if (!allocation && is_pointer && (allocation = allocations_near(address - 1)) &&
      !allocations_holds(allocation, address, 0))
    allocation = NULL;
  Extent heap;
  if (allocation && allocation->is_live) {
    allocations_use(allocation, false, false);
    return (Extent){allocation->address, allocation->bytes};
  }
  if (!allocation && address >= NULL_RANGE && state_is_in_heap(address, &heap)) return heap;
  if (!allocation && gpu_has_unknown_memory() && address >= NULL_RANGE >> 12)
    return (Extent){0, UNBOUNDED_BYTES};
  return (Extent){is_pointer ? address : 0, 0};
}

cudaError_t launches_prepare(const void *function, const cudaLaunchConfig_t *config, void ***args,
                             bool is_graphs, Tagged **out) {
  static PER_THREAD VEC(uint64_t) scratch;
  *out = NULL;
  Kernel *kernel = units_kernel_at(function);
  if (!kernel) return cudaSuccess;
  units_load_for(function);
  if (!kernel->unit_has_ptx)
    return allocations_use_all(), launch_report_unchecked(kernel, (Span){0}), cudaSuccess;
  TRY(kernels_find(function, &kernel));
  const int param_count = kernel->source->header.param_count;
  if (param_count) NEED(*args);
  const uint64_t state_address = state_prepare();
  if (!state_address) return forward_fail(cudaErrorMemoryAllocation);
  modules_prepare(kernel->module, state_address);

  const GuardedKernel *twin = state_twin(kernel);
  Tagged *tagged = *out =
      mem_alloc(1, sizeof *tagged + (twin ? twin->pointers.count : 0) * sizeof(Extent));
  Launch *launch = tagged->launch = kernels_describe_launch(kernel, config, *args);
  tagged->place = launch_report_place(launch);
  state_remember(tagged, is_graphs);
  if (!twin || twin->looks_up) allocations_use_all();
  if (!twin || twin->unchecked.len)
    launch_report_unchecked(kernel, twin ? twin->unchecked : (Span){0});
  if (!twin) return cudaSuccess;
  for (size_t i = 0; i < twin->pointers.count; i++) {
    const GuardPointer *pointer = &twin->pointers.items[i];
    uint64_t address;
    memcpy(&address, launch->params + pointer->offset_bytes, sizeof address);
    tagged->bounds[i] = bounds_of(address, twin->is_pointer[pointer->param]);
  }
  if (twin->looks_up) state_update_table();
  if (twin->words_symbol) return cudaSuccess;

  while (scratch.count < (size_t)param_count + 1 + twin->words.count) VEC_PUSH(scratch, 0);
  uint64_t *words = scratch.items + param_count + 1;
  words_fill(twin, launch->params, tagged->bounds, state_address, tagged->tag, words);
  if (param_count) memcpy(scratch.items, *args, (size_t)param_count * sizeof(void *));
  scratch.items[param_count] = (uintptr_t)words;
  *args = (void **)scratch.items;
  return cudaSuccess;
}

cudaError_t launches_explain(cudaError_t status, const Tagged *tagged,
                             const cudaLaunchConfig_t *config) {
  const bool is_about_shape =
      status == cudaErrorInvalidValue || status == cudaErrorInvalidConfiguration ||
      status == cudaErrorLaunchOutOfResources || status == cudaErrorInvalidClusterSize ||
      status == cudaErrorCooperativeLaunchTooLarge;
  if (tagged && is_about_shape &&
      kernels_configure(tagged->launch->kernel, config, &(LaunchShape){0}, &(bool){false}))
    return calls_set_last_error(status);
  return forward_fail(status);
}

typedef struct {
  cudaLaunchConfig_t config;
  const void *function;
  void **args;
  bool waits;
  cudaError_t status;
} Order;

static void send(void *context) {
  Order *order = context;
  order->status = REAL(cudaLaunchKernelExC)(&order->config, order->function, order->args);
  if (!order->status && order->waits)
    order->status = REAL(cudaStreamSynchronize)(order->config.stream);
}

static cudaError_t launch(Order order) {
  cudaStream_t *stream = &order.config.stream;
  TRY(streams_find(*stream, &(Stream *){NULL}));
  if (!*stream && streams_are_per_thread()) *stream = cudaStreamPerThread;
  const bool is_captured = state_is_capturing(*stream);
  Tagged *tagged;
  TRY(launches_prepare(order.function, &order.config, &order.args, is_captured, &tagged));
  const Kernel *kernel = tagged ? tagged->launch->kernel : NULL;
  /* A kernel that polls may be waiting for the host. */
  if (tagged && report_settings()->keeps_arguments && kernel->is_guarded && !state_has_captures() &&
      !kernel->polls && !backups_are_taken())
    order.waits = true, tagged->is_kept = backups_take(tagged, *stream);
  forward_outside(send, &order);
  if (tagged && order.waits) state_collect(), tagged->is_kept = false, backups_drop();
  if (order.status) return launches_explain(order.status, tagged, &order.config);
  if (!is_captured) launch_report_count(tagged ? tagged->place : -1);
  if (kernel && kernel->prints && !is_captured && !order.waits)
    state_note_printer(tagged->launch->work.call);
  return cudaSuccess;
}

static dim3 shape_at(const Forwarded *call, int first) {
  dim3 shape;
  memcpy(&shape, &call->arguments.words[first], sizeof shape);
  return shape;
}

/* (function, grid, block, args, shared bytes, stream), of which a dim3 takes two words. The route's
 * `argument` says whether it is cooperative. */
int launches_plain(Forwarded *call) {
  cudaLaunchAttribute together = {.id = cudaLaunchAttributeCooperative, .val.cooperative = 1};
  const uint64_t *rest = call->arguments.stack.words;
  return launch((Order){{shape_at(call, 1), shape_at(call, 3), rest[0], (cudaStream_t)rest[1],
                         &together, (unsigned)call->route->argument},
                        ARGUMENT(call, void *, 0),
                        .args = ARGUMENT(call, void **, 5)});
}

int launches_extended(Forwarded *call) {
  const cudaLaunchConfig_t *config = ARGUMENT(call, const cudaLaunchConfig_t *, 0);
  NEED(config);
  return launch((Order){*config, ARGUMENT(call, void *, 1), .args = ARGUMENT(call, void **, 2)});
}

/* A launch that fails is explained by what has been set. */
int launches_set_attribute(Forwarded *call) {
  TRY(forward_real(call));
  Kernel *kernel = units_kernel_at(ARGUMENT(call, void *, 0));
  const enum cudaFuncAttribute attribute = ARGUMENT(call, enum cudaFuncAttribute, 1);
  if (kernel && attribute == cudaFuncAttributeMaxDynamicSharedMemorySize)
    kernel->max_dynamic_bytes = ARGUMENT(call, unsigned, 2);
  if (kernel && attribute == cudaFuncAttributeNonPortableClusterSizeAllowed)
    kernel->allows_large_clusters = ARGUMENT(call, int, 2);
  return cudaSuccess;
}

int launches_get_kernel(Forwarded *call) {
  TRY(forward_real(call));
  units_alias(*ARGUMENT(call, void **, 0), ARGUMENT(call, void *, 1));
  return cudaSuccess;
}
