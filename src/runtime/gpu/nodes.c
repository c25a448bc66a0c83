/* The hooks of graphs. A kernel's node has the bounds that its pointers had when it was made. */
#include "runtime/gpu/calling.h"
#include "runtime/gpu/spaces.h"
#include "runtime/gpu/state.h"
#include "runtime/launch_report.h"

/* Those of an executable graph's kernels. */
typedef VEC(int) Places;

static Map numbers;
static VEC(Places) places;

/* Passes on a copy of the route's argument, in which `*args` has been replaced. */
static int pass_on(Forwarded *call, void *copy, const void *function,
                   const cudaLaunchConfig_t *config, void ***args, void **extra) {
  Tagged *tagged;
  if (extra && report_settings()->is_guarded && units_kernel_at(function))
    calls_refuse("cush does not support a kernel node's `extra`");
  if (extra) return forward_real(call);
  TRY(launches_prepare(function, config, args, true, &tagged));
  call->arguments.words[call->route->argument] = (uintptr_t)copy;
  return launches_explain((cudaError_t)forward_unlocked(call).word, tagged, config);
}

int nodes_kernel(Forwarded *call) {
  const struct cudaKernelNodeParams *p =
      ARGUMENT(call, const struct cudaKernelNodeParams *, call->route->argument);
  NEED(p);
  struct cudaKernelNodeParams copy = *p;
  return pass_on(call, &copy, p->func,
                 &(cudaLaunchConfig_t){p->gridDim, p->blockDim, p->sharedMemBytes, NULL, NULL, 0},
                 &copy.kernelParams, p->extra);
}

int nodes_any(Forwarded *call) {
  const struct cudaGraphNodeParams *p =
      ARGUMENT(call, const struct cudaGraphNodeParams *, call->route->argument);
  NEED(p);
  if (p->type == cudaGraphNodeTypeMemAlloc) spaces_expect_unknown();
  if (p->type != cudaGraphNodeTypeKernel) return forward_real(call);
  struct cudaGraphNodeParams copy = *p;
  return pass_on(call, &copy, p->kernel.func,
                 &(cudaLaunchConfig_t){p->kernel.gridDim, p->kernel.blockDim,
                                       p->kernel.sharedMemBytes, NULL, NULL, 0},
                 &copy.kernel.kernelParams, p->kernel.extra);
}

static int place_of(cudaGraphNode_t node) {
  struct cudaKernelNodeParams p;
  const Kernel *kernel = nvidia_succeeds(REAL(cudaGraphKernelNodeGetParams)(node, &p))
                             ? units_kernel_at(p.func)
                             : NULL;
  if (!kernel || !kernel->latest) return -1;
  const GuardedKernel *twin = state_twin(kernel);
  const Tagged *tagged = NULL;
  for (size_t i = 0; twin && !twin->words_symbol && i < twin->words.count; i++)
    if (twin->words.items[i].kind == WORD_TAG)
      tagged = state_recall(
          (uint32_t)((const uint64_t *)p.kernelParams[kernel->source->header.param_count])[i]);
  return (tagged ? tagged : kernel->latest)->place;
}

static void list_places(cudaGraph_t graph, Places *out) {
  size_t count = 0;
  nvidia_succeeds(REAL(cudaGraphGetNodes)(graph, NULL, &count));
  cudaGraphNode_t *nodes = mem_alloc(count, sizeof(cudaGraphNode_t));
  if (count && !nvidia_succeeds(REAL(cudaGraphGetNodes)(graph, nodes, &count))) count = 0;
  for (size_t i = 0; i < count; i++) {
    cudaGraphNodeType type;
    cudaGraph_t child;
    if (!nvidia_succeeds(REAL(cudaGraphNodeGetType)(nodes[i], &type))) continue;
    const int place = type == cudaGraphNodeTypeKernel ? place_of(nodes[i]) : -1;
    if (place >= 0) VEC_PUSH(*out, place);
    if (type == cudaGraphNodeTypeGraph &&
        nvidia_succeeds(REAL(cudaGraphChildGraphNodeGetGraph)(nodes[i], &child)))
      list_places(child, out);
  }
  free(nodes);
}

static Places *places_of(uintptr_t exec) {
  int number = map_get(&numbers, (Span){0}, exec);
  if (number < 0) {
    map_set(&numbers, (Span){0}, exec, number = (int)places.count);
    VEC_PUSH(places, (Places){0});
  }
  return &places.items[number];
}

int nodes_instantiate(Forwarded *call) {
  TRY(forward_real(call));
  list_places(ARGUMENT(call, cudaGraph_t, 1), places_of(*ARGUMENT(call, uintptr_t *, 0)));
  return cudaSuccess;
}

int nodes_launch(Forwarded *call) {
  if (modules_look_up()) state_update_table();
  allocations_use_all();
  TRY(forward_real(call));
  VEC_EACH (place, *places_of(ARGUMENT(call, uintptr_t, 0))) launch_report_count(*place);
  return cudaSuccess;
}

int nodes_destroy(Forwarded *call) {
  Places *own = places_of(ARGUMENT(call, uintptr_t, 0));
  free(own->items);
  *own = (Places){0};
  return forward_real(call);
}
