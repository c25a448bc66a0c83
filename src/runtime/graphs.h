/* graphs.h: graphs of work, built by hand or captured from streams. */
#ifndef CUSH_RUNTIME_GRAPHS_H
#define CUSH_RUNTIME_GRAPHS_H

#include "runtime/streams.h"

typedef struct CUgraph_st Graph;

/* What a node does: one of these, or nothing. It owns the work and the child. */
typedef struct {
  Work *work;
  Event *records, *awaits;
  Graph *child;
  cudaGraphNodeType type; /* of one whose work came to nothing */
} Step;

typedef struct CUgraphNode_st {
  Graph *graph;
  size_t place; /* in its graph's list */
  Step step;
  Nodes before;
  const struct CUgraphNode_st *original; /* of which it is a copy */
  bool is_disabled;
} Node;

struct CUgraph_st {
  Nodes nodes;
};

Graph *graphs_new(void);
Graph *graphs_clone(const Graph *graph);
void graphs_free(Graph *graph);
Node *graphs_add(Graph *graph, Step step, Node *const *before, size_t count);
void graphs_free_step(Step step);
cudaGraphNodeType graphs_type(const Step *step);
/* Adds the node unless the list has it. */
void nodes_include(Nodes *nodes, Node *node);

#define NEED_HANDLE(handle, kind, noun)                                       \
  if (!handle_is(handle, kind))                                               \
  return calls_fail(cudaErrorInvalidValue, "the " noun                        \
                                           " was never created, or has been " \
                                           "destroyed")

/* exec.c: the node's copy in an executable graph, or NULL. */
Node *exec_find(cudaGraphExec_t exec, const Node *original);

/* capture.c */
bool capture_is_active(const Capture *capture);
cudaError_t capture_add(Stream *stream, Step step);
cudaError_t capture_record(Stream *stream, Event *event);
cudaError_t capture_wait(Stream *stream, Event *event);
/* Fails, and so does the capture. */
cudaError_t capture_spoil(Capture *capture, cudaError_t status, const char *why);
/* These fail if a capture forbids a call that is not in a stream, or one in the legacy stream. */
cudaError_t capture_forbid(bool even_if_relaxed);
cudaError_t capture_forbid_legacy(void);

#endif
