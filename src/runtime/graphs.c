/* The shape of a graph: its nodes and edges. */
#include "runtime/graphs.h"

#include <string.h>

Graph *graphs_new(void) { return handle_new(HANDLE_GRAPH, sizeof(Graph)); }

void nodes_include(Nodes *nodes, Node *node) {
  VEC_EACH (known, *nodes)
    if (*known == node) return;
  VEC_PUSH(*nodes, node);
}

static bool exclude(Nodes *nodes, const Node *node) {
  VEC_EACH (known, *nodes) {
    if (*known != node) continue;
    memmove(known, known + 1, (size_t)(nodes->items + --nodes->count - known) * sizeof(Node *));
    return true;
  }
  return false;
}

Node *graphs_add(Graph *graph, Step step, Node *const *before, size_t count) {
  Node *node = handle_new(HANDLE_NODE, sizeof *node);
  *node = (Node){.graph = graph, .place = graph->nodes.count, .step = step};
  for (size_t i = 0; i < count; i++) nodes_include(&node->before, before[i]);
  VEC_PUSH(graph->nodes, node);
  return node;
}

Graph *graphs_clone(const Graph *graph) {
  Graph *clone = graphs_new();
  VEC_EACH (node, graph->nodes) {
    Step step = (*node)->step;
    step.work = work_copy(step.work);
    if (step.child) step.child = graphs_clone(step.child);
    graphs_add(clone, step, NULL, 0)->original = *node;
  }
  VEC_EACH (node, clone->nodes)
    VEC_EACH (before, (*node)->original->before)
      VEC_PUSH((*node)->before, clone->nodes.items[(*before)->place]);
  return clone;
}

void graphs_free_step(Step step) {
  free(step.work);
  if (step.child) graphs_free(step.child);
}

static void end_node(Node *node) {
  graphs_free_step(node->step);
  free(node->before.items);
  handle_end(node);
}

void graphs_free(Graph *graph) {
  VEC_EACH (node, graph->nodes) end_node(*node);
  free(graph->nodes.items);
  handle_end(graph);
}

cudaGraphNodeType graphs_type(const Step *step) {
  return step->work      ? step->work->type
         : step->records ? cudaGraphNodeTypeEventRecord
         : step->awaits  ? cudaGraphNodeTypeWaitEvent
         : step->child   ? cudaGraphNodeTypeGraph
         : step->type    ? step->type
                         : cudaGraphNodeTypeEmpty;
}

/* The API. Edges have no data of their own: each is a whole dependency. */

#define GRAPH_CALL(graph) \
  API_CALL;               \
  NEED_HANDLE(graph, HANDLE_GRAPH, "graph")
#define NODE_CALL(node) \
  API_CALL;             \
  NEED_HANDLE(node, HANDLE_NODE, "node")

cudaError_t cudaGraphCreate(cudaGraph_t *pGraph, unsigned flags) {
  API_CALL;
  NEED(pGraph);
  if (flags) return calls_fail(cudaErrorInvalidValue, "the flags must be 0; got %u", flags);
  *pGraph = graphs_new();
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  GRAPH_CALL(graph);
  graphs_free(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphClone(cudaGraph_t *pGraphClone, cudaGraph_t originalGraph) {
  GRAPH_CALL(originalGraph);
  NEED(pGraphClone);
  *pGraphClone = graphs_clone(originalGraph);
  return cudaSuccess;
}

cudaError_t cudaGraphNodeFindInClone(cudaGraphNode_t *pNode, cudaGraphNode_t originalNode,
                                     cudaGraph_t clonedGraph) {
  GRAPH_CALL(clonedGraph);
  NEED(pNode);
  VEC_EACH (node, clonedGraph->nodes)
    if ((*node)->original == originalNode) return *pNode = *node, cudaSuccess;
  return calls_fail(cudaErrorInvalidValue, "the graph has no copy of that node");
}

cudaError_t cudaGraphDestroyNode(cudaGraphNode_t node) {
  NODE_CALL(node);
  Nodes *nodes = &node->graph->nodes;
  exclude(nodes, node);
  VEC_EACH (other, *nodes)
    exclude(&(*other)->before, node), (*other)->place = (size_t)(other - nodes->items);
  end_node(node);
  return cudaSuccess;
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, enum cudaGraphNodeType *pType) {
  NODE_CALL(node);
  NEED(pType);
  *pType = graphs_type(&node->step);
  return cudaSuccess;
}

cudaError_t cudaGraphChildGraphNodeGetGraph(cudaGraphNode_t node, cudaGraph_t *pGraph) {
  NODE_CALL(node);
  NEED(pGraph);
  *pGraph = node->step.child;
  return *pGraph ? cudaSuccess : calls_fail(cudaErrorInvalidValue, "the node has no child graph");
}

/* With no array, a question is about the count. */
static cudaError_t give(const Nodes *nodes, Node **out, size_t *count) {
  NEED(count);
  for (size_t i = 0; out && i < *count; i++) out[i] = i < nodes->count ? nodes->items[i] : NULL;
  *count = out ? MIN(*count, nodes->count) : nodes->count;
  return cudaSuccess;
}

static cudaError_t give_and_free(Nodes nodes, Node **out, size_t *count) {
  const cudaError_t status = give(&nodes, out, count);
  free(nodes.items);
  return status;
}

#if CUDART_VERSION >= 13000
#define CLEAR_EDGES(count) \
  if (edgeData && (count)) memset(edgeData, 0, *(count) * sizeof *edgeData)
#else
#define CLEAR_EDGES(count)
#endif

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *numNodes) {
  GRAPH_CALL(graph);
  return give(&graph->nodes, nodes, numNodes);
}

cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t *pRootNodes,
                                  size_t *pNumRootNodes) {
  GRAPH_CALL(graph);
  Nodes roots = {0};
  VEC_EACH (node, graph->nodes)
    if (!(*node)->before.count) VEC_PUSH(roots, *node);
  return give_and_free(roots, pRootNodes, pNumRootNodes);
}

cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t *from, cudaGraphNode_t *to,
                              SINCE_13(cudaGraphEdgeData *edgeData) size_t *numEdges) {
  GRAPH_CALL(graph);
  NEED(numEdges);
  CLEAR_EDGES(numEdges);
  Nodes starts = {0}, ends = {0};
  VEC_EACH (node, graph->nodes) {
    VEC_EACH (before, (*node)->before) {
      VEC_PUSH(starts, *before);
      VEC_PUSH(ends, *node);
    }
  }
  give_and_free(starts, from, &(size_t){*numEdges});
  return give_and_free(ends, to, numEdges);
}

cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t *pDependencies,
                                         SINCE_13(cudaGraphEdgeData *edgeData)
                                             size_t *pNumDependencies) {
  NODE_CALL(node);
  CLEAR_EDGES(pNumDependencies);
  return give(&node->before, pDependencies, pNumDependencies);
}

cudaError_t cudaGraphNodeGetDependentNodes(cudaGraphNode_t node, cudaGraphNode_t *pDependentNodes,
                                           SINCE_13(cudaGraphEdgeData *edgeData)
                                               size_t *pNumDependentNodes) {
  NODE_CALL(node);
  CLEAR_EDGES(pNumDependentNodes);
  Nodes later = {0};
  VEC_EACH (other, node->graph->nodes)
    VEC_EACH (before, (*other)->before)
      if (*before == node) VEC_PUSH(later, *other);
  return give_and_free(later, pDependentNodes, pNumDependentNodes);
}

static cudaError_t change_edges(Graph *graph, Node *const *from, Node *const *to, size_t count,
                                bool adds) {
  for (size_t i = 0; i < count; i++) {
    NEED_HANDLE(from[i], HANDLE_NODE, "node");
    NEED_HANDLE(to[i], HANDLE_NODE, "node");
    if (from[i]->graph != graph || to[i]->graph != graph || from[i] == to[i])
      return calls_fail(cudaErrorInvalidValue, "edge %zu does not join two nodes of this graph", i);
    const bool existed = exclude(&to[i]->before, from[i]);
    if (adds) VEC_PUSH(to[i]->before, from[i]);
    if (existed == adds)
      return calls_fail(cudaErrorInvalidValue, "edge %zu %s", i,
                        adds ? "exists already" : "does not exist");
  }
  return cudaSuccess;
}

cudaError_t cudaGraphAddDependencies(
    cudaGraph_t graph, const cudaGraphNode_t *from, const cudaGraphNode_t *to,
    SINCE_13(__attribute__((unused)) const cudaGraphEdgeData *edgeData) size_t numDependencies) {
  GRAPH_CALL(graph);
  return change_edges(graph, from, to, numDependencies, true);
}

cudaError_t cudaGraphRemoveDependencies(
    cudaGraph_t graph, const cudaGraphNode_t *from, const cudaGraphNode_t *to,
    SINCE_13(__attribute__((unused)) const cudaGraphEdgeData *edgeData) size_t numDependencies) {
  GRAPH_CALL(graph);
  return change_edges(graph, from, to, numDependencies, false);
}
