/* Events and host functions. */
#include "base/interrupt.h"
#include "runtime/graphs.h"
#include "runtime/kernels.h"
#include "runtime/report.h"

static bool were_timed;

bool events_were_timed(void) { return were_timed; }

#define NEED_EVENT(event)                           \
  if (!handle_is(event, HANDLE_EVENT))              \
  return calls_fail(cudaErrorInvalidResourceHandle, \
                    "the event was never created, or has been destroyed")

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
  API_CALL;
  NEED(event);
  if (flags & ~(unsigned)(cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess))
    return calls_fail(cudaErrorInvalidValue, "0x%x is no set of its flags", flags);
  (*event = handle_new(HANDLE_EVENT, sizeof **event))->flags = flags;
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
  API_CALL;
  return cudaEventCreateWithFlags(event, 0);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  API_CALL;
  NEED_EVENT(event);
  handle_end(event);
  free(event->clock.items);
  event->clock = (Clock){0};
  return cudaSuccess;
}

typedef struct {
  Work work;
  Event *event;
} Stamp;

static void stamp(const Work *work, const Turn *turn) {
  (void)turn;
  ((const Stamp *)work)->event->time_s = clock_seconds();
}

cudaError_t events_record(Stream *stream, Event *event) {
  Stamp *work = work_new(sizeof *work, cudaGraphNodeTypeEventRecord, stamp);
  work->event = event;
  TRY(streams_submit(stream, &work->work));
  event->was_recorded = true;
  event->lane = stream->lane;
  event->capture = NULL;
  event->clock.count = 0;
  clock_join(&event->clock, &stream->clock);
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  API_CALL;
  NEED_EVENT(event);
  TRY(streams_find(stream, &stream));
  if (!stream->capture) return events_record(stream, event);
  return flags & cudaEventRecordExternal ? capture_add(stream, (Step){.records = event})
                                         : capture_record(stream, event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  API_CALL;
  return cudaEventRecordWithFlags(event, stream, 0);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  API_CALL;
  NEED_EVENT(event);
  TRY(streams_find(stream, &stream));
  if (stream->capture && flags & cudaEventWaitExternal)
    return capture_add(stream, (Step){.awaits = event});
  if (stream->capture || capture_is_active(event->capture)) return capture_wait(stream, event);
  streams_follow(stream, &event->clock);
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  API_CALL;
  NEED_EVENT(event);
  if (capture_is_active(event->capture))
    return capture_spoil(event->capture, cudaErrorCapturedEvent,
                         "the event was recorded in a stream that is being captured");
  return streams_wait_for(&event->clock);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  API_CALL;
  NEED_EVENT(event);
  return streams_is_done(&event->clock) ? cudaEventSynchronize(event) : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
  API_CALL;
  NEED(ms);
  NEED_EVENT(start);
  NEED_EVENT(end);
  if ((start->flags | end->flags) & cudaEventDisableTiming)
    return calls_fail(cudaErrorInvalidResourceHandle,
                      "an event was created with cudaEventDisableTiming");
  if (!start->was_recorded || !end->was_recorded)
    return calls_fail(cudaErrorInvalidResourceHandle, "the %s event was never recorded",
                      start->was_recorded ? "second" : "first");
  if (!streams_is_done(&start->clock) || !streams_is_done(&end->clock)) return cudaErrorNotReady;
  if (clock_at(&end->clock, end->lane) > streams_host_may_know(end->lane))
    report_doubt(
        calls_current(), "early",
        "nothing has waited for the second event, so on a GPU it may fail with cudaErrorNotReady");
  were_timed = true;
  *ms = (float)(1e3 * (end->time_s - start->time_s));
  return cudaSuccess;
}

/* Host functions */

typedef struct {
  Work work;
  cudaHostFn_t function;
  cudaStreamCallback_t callback; /* in its place */
  cudaStream_t stream;
  void *data;
} HostWork;

static void call_host(void *context) {
  const HostWork *work = context;
  if (work->function)
    work->function(work->data);
  else
    work->callback(work->stream, cudaSuccess, work->data);
}

/* The function may tell the host, by any means, that the work before it is done. */
static void run_host(const Work *work, const Turn *turn) {
  streams_let_host_know(&turn->clock);
  kernels_flush_output();
  calls_unlocked(call_host, (void *)work, false);
}

Work *events_host_function(cudaHostFn_t function, void *data) {
  HostWork *work = work_new(sizeof *work, cudaGraphNodeTypeHost, run_host);
  work->work.may_wait = true;
  work->function = function;
  work->data = data;
  return &work->work;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
  API_CALL;
  NEED(fn);
  TRY(streams_find(stream, &stream));
  return streams_submit(stream, events_host_function(fn, userData));
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback,
                                  void *userData, unsigned flags) {
  API_CALL;
  Stream *found;
  NEED(callback);
  if (flags) return calls_fail(cudaErrorInvalidValue, "the flags must be 0; got %u", flags);
  TRY(streams_find(stream, &found));
  if (found->capture)
    return capture_spoil(found->capture, cudaErrorStreamCaptureUnsupported,
                         "a callback cannot be captured, but cudaLaunchHostFunc can");
  HostWork *work = (HostWork *)events_host_function(NULL, userData);
  work->callback = callback;
  work->stream = stream;
  return streams_submit(found, &work->work);
}
