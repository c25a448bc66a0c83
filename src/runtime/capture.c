/* Capturing: a stream's work becomes the nodes of a graph, and its events the edges. */
#include <pthread.h>

#include "runtime/graphs.h"

/* It is never freed, since events remember it. */
struct Capture {
  Graph *graph;
  VEC(Stream *) streams; /* the first began it */
  enum cudaStreamCaptureMode mode;
  pthread_t thread;
  bool is_active, is_spoiled, owns_graph;
};

static VEC(Capture *) active;
static PER_THREAD enum cudaStreamCaptureMode thread_mode;

bool capture_is_active(const Capture *capture) { return capture && capture->is_active; }

cudaError_t capture_spoil(Capture *capture, cudaError_t status, const char *why) {
  capture->is_spoiled = true;
  return calls_fail(status, "%s", why);
}

static cudaError_t check_unspoiled(const Capture *capture) {
  return capture->is_spoiled ? calls_fail(cudaErrorStreamCaptureInvalidated,
                                          "an earlier error has spoiled the capture")
                             : cudaSuccess;
}

cudaError_t capture_forbid(bool even_if_relaxed) {
  VEC_EACH (entry, active) {
    const enum cudaStreamCaptureMode mode = (*entry)->mode;
    const bool applies =
        mode != cudaStreamCaptureModeRelaxed && thread_mode != cudaStreamCaptureModeRelaxed &&
        (pthread_equal((*entry)->thread, pthread_self()) ||
         (mode == cudaStreamCaptureModeGlobal && thread_mode == cudaStreamCaptureModeGlobal));
    if (applies || even_if_relaxed)
      return capture_spoil(*entry, cudaErrorStreamCaptureUnsupported,
                           "it may not be called while a stream is being captured");
  }
  return cudaSuccess;
}

cudaError_t capture_forbid_legacy(void) {
  VEC_EACH (entry, active)
    VEC_EACH (stream, (*entry)->streams)
      if ((*stream)->flags != cudaStreamNonBlocking)
        return capture_spoil(
            *entry, cudaErrorStreamCaptureImplicit,
            "it uses the default stream, which would wait for one that is being captured");
  return cudaSuccess;
}

cudaError_t capture_add(Stream *stream, Step step) {
  if (stream->capture->is_spoiled) graphs_free_step(step);
  TRY(check_unspoiled(stream->capture));
  Node *node = graphs_add(stream->capture->graph, step, stream->tail.items, stream->tail.count);
  stream->tail.count = 0;
  VEC_PUSH(stream->tail, node);
  return cudaSuccess;
}

cudaError_t capture_record(Stream *stream, Event *event) {
  event->capture = stream->capture;
  event->tail.count = 0;
  VEC_EACH (node, stream->tail) VEC_PUSH(event->tail, *node);
  return check_unspoiled(stream->capture);
}

static void enlist(Capture *capture, Stream *stream) {
  stream->capture = capture;
  stream->tail.count = 0;
  VEC_PUSH(capture->streams, stream);
}

cudaError_t capture_wait(Stream *stream, Event *event) {
  if (!capture_is_active(event->capture))
    return !event->was_recorded ? cudaSuccess
                                : capture_spoil(stream->capture, cudaErrorStreamCaptureIsolation,
                                                "the stream is being captured, and the event was "
                                                "recorded outside that capture");
  if (!stream->capture) enlist(event->capture, stream);
  if (stream->capture != event->capture)
    return capture_spoil(stream->capture, cudaErrorStreamCaptureMerge,
                         "the event belongs to another capture");
  VEC_EACH (node, event->tail) nodes_include(&stream->tail, *node);
  return cudaSuccess;
}

/* The API */

static cudaError_t begin(cudaStream_t stream, Graph *graph, Node *const *before, size_t count,
                         enum cudaStreamCaptureMode mode) {
  Stream *legacy;
  TRY(streams_find(stream, &stream));
  if (stream->capture)
    return calls_fail(cudaErrorIllegalState, "the stream is being captured already");
  if (!active.count && !streams_find(cudaStreamLegacy, &legacy) && stream == legacy)
    return calls_fail(cudaErrorStreamCaptureUnsupported, "the default stream cannot be captured");
  Capture *capture = mem_alloc(1, sizeof *capture);
  *capture = (Capture){.graph = graph ? graph : graphs_new(),
                       .mode = mode,
                       .thread = pthread_self(),
                       .is_active = true,
                       .owns_graph = !graph};
  enlist(capture, stream);
  for (size_t i = 0; i < count; i++) nodes_include(&stream->tail, before[i]);
  VEC_PUSH(active, capture);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
  API_CALL;
  return begin(stream, NULL, NULL, 0, mode);
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph,
                                          const cudaGraphNode_t *dependencies,
                                          __attribute__((unused))
                                          const cudaGraphEdgeData *dependencyData,
                                          size_t numDependencies, enum cudaStreamCaptureMode mode) {
  API_CALL;
  NEED_HANDLE(graph, HANDLE_GRAPH, "graph");
  return begin(stream, graph, dependencies, numDependencies, mode);
}

/* Whether the first stream has waited for the others' last nodes. */
static bool is_joined(const Capture *capture) {
  bool *is_before_end = mem_alloc(capture->graph->nodes.count, sizeof(bool)), joined = true;
  VEC_EACH (node, capture->streams.items[0]->tail) is_before_end[(*node)->place] = true;
  for (size_t place = capture->graph->nodes.count; place--;)
    VEC_EACH (before, capture->graph->nodes.items[place]->before)
      is_before_end[(*before)->place] |= is_before_end[place];
  VEC_EACH (stream, capture->streams)
    VEC_EACH (node, (*stream)->tail) joined &= is_before_end[(*node)->place];
  free(is_before_end);
  return joined;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
  API_CALL;
  TRY(streams_find(stream, &stream));
  Capture *capture = stream->capture;
  if (!capture) return calls_fail(cudaErrorIllegalState, "the stream is not being captured");
  if (stream != capture->streams.items[0])
    return capture_spoil(capture, cudaErrorStreamCaptureUnmatched,
                         "another stream began the capture");
  cudaError_t status = check_unspoiled(capture);
  if (!status && !is_joined(capture))
    status = calls_fail(cudaErrorStreamCaptureUnjoined,
                        "a stream joined the capture, and this one never waited for its work");
  VEC_EACH (member, capture->streams) (*member)->capture = NULL;
  VEC_EACH (entry, active)
    if (*entry == capture) *entry = active.items[--active.count];
  capture->is_active = false;
  if (status && capture->owns_graph) graphs_free(capture->graph);
  if (pGraph) *pGraph = status ? NULL : capture->graph;
  return status;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     enum cudaStreamCaptureStatus *captureStatus_out,
                                     unsigned long long *id_out, cudaGraph_t *graph_out,
                                     const cudaGraphNode_t **dependencies_out,
                                     SINCE_13(const cudaGraphEdgeData **edgeData_out)
                                         size_t *numDependencies_out) {
  API_CALL;
  NEED(captureStatus_out);
  TRY(streams_find(stream, &stream));
  const Capture *capture = stream->capture;
  *captureStatus_out = !capture              ? cudaStreamCaptureStatusNone
                       : capture->is_spoiled ? cudaStreamCaptureStatusInvalidated
                                             : cudaStreamCaptureStatusActive;
  if (!capture) return cudaSuccess;
  if (id_out) *id_out = (uintptr_t)capture;
  if (graph_out) *graph_out = capture->graph;
  if (dependencies_out) *dependencies_out = stream->tail.items;
  if (numDependencies_out) *numDependencies_out = stream->tail.count;
#if CUDART_VERSION >= 13000
  if (edgeData_out) *edgeData_out = mem_alloc(stream->tail.count, sizeof **edgeData_out);
#endif
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  enum cudaStreamCaptureStatus *pCaptureStatus) {
  API_CALL;
  return cudaStreamGetCaptureInfo(stream, pCaptureStatus, NULL, NULL, NULL, SINCE_13(NULL) NULL);
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t *dependencies,
                                                SINCE_13(__attribute__((unused))
                                                         const cudaGraphEdgeData *dependencyData)
                                                    size_t numDependencies,
                                                unsigned flags) {
  API_CALL;
  TRY(streams_find(stream, &stream));
  if (!stream->capture)
    return calls_fail(cudaErrorIllegalState, "the stream is not being captured");
  if (flags & cudaStreamSetCaptureDependencies) stream->tail.count = 0;
  for (size_t i = 0; i < numDependencies; i++) nodes_include(&stream->tail, dependencies[i]);
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
  const enum cudaStreamCaptureMode old = thread_mode;
  thread_mode = *mode;
  *mode = old;
  return cudaSuccess;
}
