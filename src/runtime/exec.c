/* Executable graphs. A launch submits each node to a stream, with a stream for each branch, so that
 * only the graph's own edges order its work. */
#include "runtime/allocations.h"
#include "runtime/graphs.h"

typedef struct CUgraphExec_st {
  Graph *graph;
  Clock last_launch;
  unsigned long long flags;
} Exec;

/* Lists the nodes so that each follows those that it depends on. The list is short if there is a cycle. */
static Nodes sorted(const Graph *graph) {
  Nodes order = {0};
  bool *is_listed = mem_alloc(graph->nodes.count, sizeof *is_listed);
  for (size_t listed = SIZE_MAX; listed != order.count && order.count < graph->nodes.count;) {
    listed = order.count;
    VEC_EACH (node, graph->nodes) {
      bool is_ready = !is_listed[(*node)->place];
      VEC_EACH (before, (*node)->before) is_ready &= is_listed[(*before)->place];
      if (is_ready) VEC_PUSH(order, *node);
      is_listed[(*node)->place] |= is_ready;
    }
  }
  free(is_listed);
  return order;
}

typedef struct {
  Clock end;
  Stream *stream; /* NULL once a later node has taken it over */
} Done;

static void launch(const Graph *graph, Stream *stream);

static void run_step(const Step *step, Stream *stream) {
  if (step->work) streams_submit(stream, work_copy(step->work));
  if (step->records) events_record(stream, step->records);
  if (step->awaits) streams_follow(stream, &step->awaits->clock);
  if (step->child) launch(step->child, stream);
}

static void launch(const Graph *graph, Stream *stream) {
  Nodes order = sorted(graph);
  Done *done = mem_alloc(graph->nodes.count, sizeof *done);
  Clock start = {0};
  streams_catch_up(stream);
  clock_join(&start, &stream->clock);
  VEC_EACH (entry, order) {
    const Node *node = *entry;
    Done *own = &done[node->place];
    own->stream = entry == order.items ? stream : NULL;
    VEC_EACH (before, node->before)
      if (!own->stream)
        own->stream = done[(*before)->place].stream, done[(*before)->place].stream = NULL;
    if (!own->stream) streams_follow(own->stream = streams_new_hidden(), &start);
    VEC_EACH (before, node->before) streams_follow(own->stream, &done[(*before)->place].end);
    if (!node->is_disabled) run_step(&node->step, own->stream);
    clock_join(&own->end, &own->stream->clock);
  }
  for (Done *own = done; own < done + graph->nodes.count; own++) {
    streams_follow(stream, &own->end);
    if (own->stream && own->stream != stream) streams_end(own->stream);
    free(own->end.items);
  }
  free(start.items);
  free(done);
  free(order.items);
}

static bool has_branches(const Graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.items[i];
    if (node->step.child ||
        (i && (node->before.count != 1 || node->before.items[0]->place != i - 1)))
      return true;
  }
  return false;
}

#define EXEC_CALL(exec) \
  API_CALL;             \
  NEED_HANDLE(exec, HANDLE_EXEC, "executable graph")

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  EXEC_CALL(graphExec);
  TRY(streams_find(stream, &stream));
  if (stream->capture) return capture_add(stream, (Step){.child = graphs_clone(graphExec->graph)});
  if (has_branches(graphExec->graph)) streams_expect_company();
  streams_follow(stream, &graphExec->last_launch);
  launch(graphExec->graph, stream);
  clock_join(&graphExec->last_launch, &stream->clock);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
  API_CALL;
  NEED(pGraphExec);
  NEED_HANDLE(graph, HANDLE_GRAPH, "graph");
  const Nodes order = sorted(graph);
  free(order.items);
  if (order.count < graph->nodes.count)
    return calls_fail(cudaErrorInvalidValue, "the graph has a cycle");
  *(*pGraphExec = handle_new(HANDLE_EXEC, sizeof(Exec))) =
      (Exec){.graph = graphs_clone(graph), .flags = flags};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
  API_CALL;
  return cudaGraphInstantiateWithFlags(pGraphExec, graph, flags);
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                           cudaGraphInstantiateParams *instantiateParams) {
  API_CALL;
  NEED(instantiateParams);
  const cudaError_t status =
      cudaGraphInstantiateWithFlags(pGraphExec, graph, instantiateParams->flags);
  instantiateParams->errNode_out = NULL;
  instantiateParams->result_out = status ? cudaGraphInstantiateError : cudaGraphInstantiateSuccess;
  return status;
}

cudaError_t cudaGraphExecGetFlags(cudaGraphExec_t graphExec, unsigned long long *flags) {
  EXEC_CALL(graphExec);
  NEED(flags);
  *flags = graphExec->flags;
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t graphExec, cudaStream_t stream) {
  EXEC_CALL(graphExec);
  return streams_find(stream, &stream);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  EXEC_CALL(graphExec);
  graphs_free(graphExec->graph);
  free(graphExec->last_launch.items);
  handle_end(graphExec);
  return cudaSuccess;
}

Node *exec_find(cudaGraphExec_t exec, const Node *original) {
  if (!handle_is(exec, HANDLE_EXEC)) return NULL;
  VEC_EACH (node, exec->graph->nodes)
    if ((*node)->original == original) return *node;
  return NULL;
}

cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t hGraphExec, cudaGraphNode_t hNode,
                                    unsigned isEnabled) {
  API_CALL;
  NEED_HANDLE(hNode = exec_find(hGraphExec, hNode), HANDLE_NODE, "node");
  hNode->is_disabled = !isEnabled;
  return cudaSuccess;
}

cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t hGraphExec, cudaGraphNode_t hNode,
                                    unsigned *isEnabled) {
  API_CALL;
  NEED(isEnabled);
  NEED_HANDLE(hNode = exec_find(hGraphExec, hNode), HANDLE_NODE, "node");
  *isEnabled = !hNode->is_disabled;
  return cudaSuccess;
}

static cudaGraphExecUpdateResultInfo compare(const Graph *old, const Graph *new) {
  if (old->nodes.count != new->nodes.count)
    return (cudaGraphExecUpdateResultInfo){.result = cudaGraphExecUpdateErrorTopologyChanged};
  VEC_EACH (entry, new->nodes) {
    Node *node = *entry;
    const Node *twin = old->nodes.items[node->place];
    bool is_alike = twin->before.count == node->before.count;
    for (size_t i = 0; is_alike && i < node->before.count; i++)
      is_alike = twin->before.items[i]->place == node->before.items[i]->place;
    if (!is_alike || graphs_type(&twin->step) != graphs_type(&node->step))
      return (cudaGraphExecUpdateResultInfo){is_alike ? cudaGraphExecUpdateErrorNodeTypeChanged
                                                      : cudaGraphExecUpdateErrorTopologyChanged,
                                             node, NULL};
  }
  return (cudaGraphExecUpdateResultInfo){.result = cudaGraphExecUpdateSuccess};
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t hGraphExec, cudaGraph_t hGraph,
                                cudaGraphExecUpdateResultInfo *resultInfo) {
  EXEC_CALL(hGraphExec);
  NEED_HANDLE(hGraph, HANDLE_GRAPH, "graph");
  NEED(resultInfo);
  Graph *old = hGraphExec->graph;
  /* The result's information is the program's way of looking, so this is no failure to report. */
  if ((*resultInfo = compare(old, hGraph)).result)
    return calls_set_last_error(cudaErrorGraphExecUpdateFailure);
  hGraphExec->graph = graphs_clone(hGraph);
  VEC_EACH (node, hGraphExec->graph->nodes) {
    (*node)->original = old->nodes.items[(*node)->place]->original;
    (*node)->is_disabled = old->nodes.items[(*node)->place]->is_disabled;
  }
  graphs_free(old);
  return cudaSuccess;
}

/* A graph's memory lasts as long as the program. */

cudaError_t cudaDeviceGraphMemTrim(int device) { return cudaSetDevice(device); }

cudaError_t cudaDeviceGetGraphMemAttribute(
    int device, __attribute__((unused)) enum cudaGraphMemAttributeType attr, void *value) {
  API_CALL;
  NEED(value);
  size_t position = 0, *bytes = value;
  *bytes = 0;
  for (const Allocation *allocation; (allocation = allocations_next(&position));)
    *bytes += allocation->is_borrowed ? allocation->bytes : 0;
  return cudaSetDevice(device);
}
