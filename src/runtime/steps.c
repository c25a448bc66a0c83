/* What the nodes of a graph do: the API's functions that add them, and that change them. */
#include "runtime/copies.h"
#include "runtime/graphs.h"
#include "runtime/kernels.h"

static cudaError_t kernel_step(const struct cudaKernelNodeParams *p, Step *out) {
  NEED(p);
  if (p->extra) calls_refuse("cush does not support a kernel node's `extra`");
  const cudaLaunchConfig_t config = {p->gridDim, p->blockDim, p->sharedMemBytes, NULL, NULL, 0};
  return kernels_new_launch(p->func, &config, p->kernelParams, &out->work);
}

static cudaError_t copy_step(const struct cudaMemcpy3DParms *p, Step *out) {
  out->type = cudaGraphNodeTypeMemcpy;
  return copies_new_3d(p, &out->work);
}

static cudaError_t row_step(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            Step *out) {
  return copy_step(
      &(struct cudaMemcpy3DParms){
          .dstPtr.ptr = to, .srcPtr.ptr = (void *)from, .extent = {bytes, 1, 1}, .kind = kind},
      out);
}

static cudaError_t fill_step(const struct cudaMemsetParams *p, Step *out) {
  NEED(p);
  if (p->elementSize != 1 && p->elementSize != 2 && p->elementSize != 4)
    return calls_fail(cudaErrorInvalidValue, "an element has 1, 2 or 4 bytes; got %u",
                      p->elementSize);
  const size_t bytes = p->width * p->elementSize;
  out->type = cudaGraphNodeTypeMemset;
  return copies_new_fill((Layout){(uintptr_t)p->dst, p->height > 1 ? p->pitch : bytes, 0}, p->value,
                         p->elementSize, (struct cudaExtent){bytes, p->height, 1}, &out->work);
}

static cudaError_t host_step(const struct cudaHostNodeParams *p, Step *out) {
  NEED(p);
  NEED(p->fn);
  out->work = events_host_function(p->fn, p->userData);
  return cudaSuccess;
}

static cudaError_t child_step(Graph *child, Step *out) {
  NEED_HANDLE(child, HANDLE_GRAPH, "child graph");
  out->child = graphs_clone(child);
  return cudaSuccess;
}

static cudaError_t event_step(Event *event, bool records, Step *out) {
  NEED_HANDLE(event, HANDLE_EVENT, "event");
  *(records ? &out->records : &out->awaits) = event;
  return cudaSuccess;
}

static cudaError_t allocation_step(size_t bytes, void **pointer, Step *out) {
  Allocation *allocation = allocations_new(MEMORY_DEVICE, bytes, NULL);
  if (!allocation)
    return calls_fail(cudaErrorMemoryAllocation, "the device has no room for %zu bytes", bytes);
  allocation->is_borrowed = true;
  *pointer = (void *)allocation->address;
  out->work = memory_lifetime(allocation, cudaGraphNodeTypeMemAlloc);
  return cudaSuccess;
}

static cudaError_t free_step(void *pointer, Step *out) {
  Allocation *allocation = allocations_near((uintptr_t)pointer);
  if (!allocation || !allocation->is_borrowed)
    return calls_fail(cudaErrorInvalidValue, "no graph allocated that memory");
  out->work = memory_lifetime(allocation, cudaGraphNodeTypeMemFree);
  return cudaSuccess;
}

static cudaError_t any_step(struct cudaGraphNodeParams *p, Step *out) {
  NEED(p);
  switch (p->type) {
    case cudaGraphNodeTypeKernel:
      return kernel_step(
          &(struct cudaKernelNodeParams){p->kernel.func, p->kernel.gridDim, p->kernel.blockDim,
                                         p->kernel.sharedMemBytes, p->kernel.kernelParams,
                                         p->kernel.extra},
          out);
    case cudaGraphNodeTypeMemcpy: return copy_step(&p->memcpy.copyParams, out);
    case cudaGraphNodeTypeMemset:
      return fill_step(
          &(struct cudaMemsetParams){p->memset.dst, p->memset.pitch, p->memset.value,
                                     p->memset.elementSize, p->memset.width, p->memset.height},
          out);
    case cudaGraphNodeTypeHost:
      return host_step(&(struct cudaHostNodeParams){p->host.fn, p->host.userData}, out);
    case cudaGraphNodeTypeGraph: return child_step(p->graph.graph, out);
    case cudaGraphNodeTypeEmpty: return cudaSuccess;
    case cudaGraphNodeTypeWaitEvent: return event_step(p->eventWait.event, false, out);
    case cudaGraphNodeTypeEventRecord: return event_step(p->eventRecord.event, true, out);
    case cudaGraphNodeTypeMemAlloc: return allocation_step(p->alloc.bytesize, &p->alloc.dptr, out);
    case cudaGraphNodeTypeMemFree: return free_step(p->free.dptr, out);
    default: calls_refuse("cush does not support graph nodes of type %d", p->type);
  }
}

static cudaError_t add(Node **node, Graph *graph, Node *const *before, size_t count, Step step) {
  NEED(node);
  NEED_HANDLE(graph, HANDLE_GRAPH, "graph");
  for (size_t i = 0; i < count; i++)
    if (!before || !handle_is(before[i], HANDLE_NODE) || before[i]->graph != graph)
      return calls_fail(cudaErrorInvalidValue, "dependency %zu is no node of this graph", i);
  *node = graphs_add(graph, step, before, count);
  return cudaSuccess;
}

static cudaError_t replace(Node *node, Step step) {
  NEED_HANDLE(node, HANDLE_NODE, "node");
  if (graphs_type(&node->step) != graphs_type(&step))
    return calls_fail(cudaErrorInvalidValue, "the node is of another type");
  graphs_free_step(node->step);
  node->step = step;
  return cudaSuccess;
}

/* `make` is a call that fills in `step`. */
#define ADDER(name, make, ...)                                                                    \
  cudaError_t name(Node **node, Graph *graph, Node *const *before, size_t count, ##__VA_ARGS__) { \
    API_CALL;                                                                                     \
    Step step = {0};                                                                              \
    TRY(make);                                                                                    \
    return add(node, graph, before, count, step);                                                 \
  }
/* For a graph, and for an executable one. */
#define SETTERS(name, make, ...)                                                   \
  cudaError_t cudaGraph##name(Node *node, __VA_ARGS__) {                           \
    API_CALL;                                                                      \
    Step step = {0};                                                               \
    TRY(make);                                                                     \
    return replace(node, step);                                                    \
  }                                                                                \
  cudaError_t cudaGraphExec##name(cudaGraphExec_t exec, Node *node, __VA_ARGS__) { \
    API_CALL;                                                                      \
    Step step = {0};                                                               \
    TRY(make);                                                                     \
    return replace(exec_find(exec, node), step);                                   \
  }
#define NODE_KIND(adder, setter, make, ...) \
  ADDER(adder, make, __VA_ARGS__) SETTERS(setter, make, __VA_ARGS__)

NODE_KIND(cudaGraphAddKernelNode, KernelNodeSetParams, kernel_step(p, &step),
          const struct cudaKernelNodeParams *p)
NODE_KIND(cudaGraphAddMemcpyNode, MemcpyNodeSetParams, copy_step(p, &step),
          const struct cudaMemcpy3DParms *p)
NODE_KIND(cudaGraphAddMemcpyNode1D, MemcpyNodeSetParams1D, row_step(to, from, bytes, kind, &step),
          void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind)
NODE_KIND(cudaGraphAddMemsetNode, MemsetNodeSetParams, fill_step(p, &step),
          const struct cudaMemsetParams *p)
NODE_KIND(cudaGraphAddHostNode, HostNodeSetParams, host_step(p, &step),
          const struct cudaHostNodeParams *p)
NODE_KIND(cudaGraphAddEventRecordNode, EventRecordNodeSetEvent, event_step(event, true, &step),
          Event *event)
NODE_KIND(cudaGraphAddEventWaitNode, EventWaitNodeSetEvent, event_step(event, false, &step),
          Event *event)
ADDER(cudaGraphAddEmptyNode, cudaSuccess)
ADDER(cudaGraphAddChildGraphNode, child_step(child, &step), Graph *child)
ADDER(cudaGraphAddMemAllocNode, allocation_step(p->bytesize, &p->dptr, &step),
      struct cudaMemAllocNodeParams *p)
ADDER(cudaGraphAddMemFreeNode, free_step(pointer, &step), void *pointer)
SETTERS(NodeSetParams, any_step(p, &step), struct cudaGraphNodeParams *p)

cudaError_t cudaGraphAddNode(Node **node, Graph *graph, Node *const *before,
                             SINCE_13(__attribute__((unused)) const cudaGraphEdgeData *data)
                                 size_t count,
                             struct cudaGraphNodeParams *p) {
  API_CALL;
  Step step = {0};
  TRY(any_step(p, &step));
  return add(node, graph, before, count, step);
}

/* The list of pointers lasts as long as the program, and they as long as the node's parameters. */
cudaError_t cudaGraphKernelNodeGetParams(Node *node, struct cudaKernelNodeParams *out) {
  API_CALL;
  NEED(out);
  NEED_HANDLE(node, HANDLE_NODE, "node");
  if (graphs_type(&node->step) != cudaGraphNodeTypeKernel)
    return calls_fail(cudaErrorInvalidValue, "the node is of another type");
  Launch *launch = (Launch *)node->step.work;
  const Kernel *kernel = launch->kernel;
  const uint32_t *grid = launch->shape.grid, *block = launch->shape.block;
  void **params = mem_alloc((size_t)kernel->source->header.param_count, sizeof *params);
  for (int i = 0; i < kernel->source->header.param_count; i++)
    params[i] = launch->params + kernels_param(kernel, i)->offset_bytes;
  *out = (struct cudaKernelNodeParams){(void *)kernel->stub,
                                       {grid[0], grid[1], grid[2]},
                                       {block[0], block[1], block[2]},
                                       (unsigned)launch->shape.shared_bytes,
                                       params,
                                       NULL};
  return cudaSuccess;
}
