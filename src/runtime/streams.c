#include "runtime/streams.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "base/interrupt.h"
#include "runtime/gpu.h"
#include "runtime/graphs.h"
#include "runtime/hazards.h"
#include "runtime/kernels.h"

/* Work that may wait for the host gets this long to end before the host goes on. */
#define KERNEL_PATIENCE_S 0.005
#define HOST_PATIENCE_S 0.05
enum { HIGHEST_PRIORITY = -5 };

typedef struct {
  Work *work;
  Turn turn;
  bool is_started;
} Held;

static struct {
  Clock submitted, done, host, told;
  Clock blocking; /* all the work of the streams that the legacy one waits for */
  VEC(size_t) free_lanes;
  VEC(Held *) held;
  Stream *legacy;
  bool has_thread_defaults, has_had_nonblocking;
} state;

static PER_THREAD Stream *thread_stream;

/* Clocks */

static void clock_set(Clock *clock, size_t lane, uint64_t tick) {
  while (clock->count <= lane) VEC_PUSH(*clock, 0);
  clock->items[lane] = tick;
}

void clock_join(Clock *clock, const Clock *other) {
  for (size_t lane = other->count; lane--;)
    if (other->items[lane] > clock_at(clock, lane)) clock_set(clock, lane, other->items[lane]);
}

const Clock *streams_host_clock(void) { return &state.host; }

void streams_let_host_know(const Clock *clock) { clock_join(&state.told, clock); }

uint64_t streams_host_may_know(size_t lane) {
  return MAX(clock_at(&state.host, lane), clock_at(&state.told, lane));
}

bool streams_is_done(const Clock *clock) {
  for (size_t lane = 0; lane < clock->count; lane++)
    if (clock->items[lane] > clock_at(&state.done, lane)) return false;
  return true;
}

/* Streams */

/* A lane can serve again once the host has waited for all of its work, which all later work follows. */
static size_t take_lane(void) {
  VEC_EACH (entry, state.free_lanes) {
    const size_t lane = *entry;
    if (clock_at(&state.host, lane) < state.submitted.items[lane]) continue;
    *entry = state.free_lanes.items[--state.free_lanes.count];
    return lane;
  }
  VEC_PUSH(state.submitted, 0);
  return state.submitted.count - 1;
}

static Stream *new_stream(unsigned flags) {
  Stream *stream = handle_new(HANDLE_STREAM, sizeof *stream);
  *stream = (Stream){.lane = take_lane(), .flags = flags};
  return stream;
}

Stream *streams_new_hidden(void) { return new_stream(cudaStreamNonBlocking); }

void streams_end(Stream *stream) {
  handle_end(stream);
  VEC_PUSH(state.free_lanes, stream->lane);
  free(stream->clock.items);
  stream->clock = (Clock){0};
}

void streams_use_thread_defaults(void) { state.has_thread_defaults = true; }

bool streams_are_per_thread(void) { return state.has_thread_defaults; }

void streams_expect_company(void) { state.has_had_nonblocking = true; }

cudaError_t streams_find(cudaStream_t handle, Stream **out) {
  if (!state.legacy) state.legacy = new_stream(cudaStreamDefault);
  if (gpu_is_used() && !gpu_was_destroyed(handle)) return *out = state.legacy, cudaSuccess;
  if (!handle) handle = state.has_thread_defaults ? cudaStreamPerThread : cudaStreamLegacy;
  if (handle == cudaStreamPerThread && !thread_stream)
    thread_stream = new_stream(cudaStreamDefault);
  *out = handle == cudaStreamLegacy      ? state.legacy
         : handle == cudaStreamPerThread ? thread_stream
                                         : handle;
  if (*out == state.legacy) return capture_forbid_legacy();
  if (handle_is(*out, HANDLE_STREAM)) return cudaSuccess;
  return calls_fail(cudaErrorInvalidResourceHandle,
                    "the stream was never created, or has been destroyed");
}

void streams_follow(Stream *stream, const Clock *clock) {
  clock_join(&stream->clock, clock);
  if (stream->flags != cudaStreamNonBlocking) clock_join(&state.blocking, &stream->clock);
}

void streams_catch_up(Stream *stream) {
  clock_join(&stream->clock, &state.host);
  if (stream->flags != cudaStreamNonBlocking)
    clock_join(&stream->clock, stream == state.legacy ? &state.blocking : &state.legacy->clock);
}

/* Work */

void *work_new(size_t bytes, cudaGraphNodeType type, void (*run)(const Work *, const Turn *)) {
  Work *work = mem_alloc(1, bytes);
  *work = (Work){run, bytes, type, calls_current(), false};
  return work;
}

Work *work_copy(const Work *work) {
  return work ? memcpy(mem_alloc(1, work->bytes), work, work->bytes) : NULL;
}

static bool is_ready(const Turn *turn) {
  for (size_t lane = 0; lane < turn->clock.count; lane++)
    if (turn->clock.items[lane] - (lane == turn->lane) > clock_at(&state.done, lane)) return false;
  return true;
}

static void run(Held *held) {
  held->work->run(held->work, &held->turn);
  clock_set(&state.done, held->turn.lane, held->turn.tick);
  size_t place = 0;
  while (state.held.items[place] != held) place++;
  memmove(state.held.items + place, state.held.items + place + 1,
          (--state.held.count - place) * sizeof(Held *));
  free(held->turn.clock.items);
  free(held->work);
  free(held);
}

static void run_all_ready(void);

static void *run_aside(void *context) {
  Held *held = context;
  LOCKED(held->work->call.name);
  run(held);
  run_all_ready();
  calls_wake();
  return NULL;
}

static void run_all_ready(void) {
  for (size_t i = 0; i < state.held.count;) {
    Held *held = state.held.items[i++];
    if (held->is_started || !is_ready(&held->turn)) continue;
    held->is_started = true;
    pthread_t thread;
    if (held->work->may_wait && !pthread_create(&thread, NULL, run_aside, held)) {
      pthread_detach(thread);
    } else {
      run(held);
      i = 0;
    }
  }
}

cudaError_t streams_submit(Stream *stream, Work *work) {
  if (stream->capture) return capture_add(stream, (Step){.work = work});
  streams_catch_up(stream);
  const size_t lane = stream->lane;
  const uint64_t tick = ++state.submitted.items[lane];
  clock_set(&stream->clock, lane, tick);
  streams_follow(stream, &(Clock){0});
  Held *held = mem_alloc(1, sizeof *held);
  *held = (Held){
      work, {lane, tick, .is_alone = stream == state.legacy && !state.has_had_nonblocking}, false};
  clock_join(&held->turn.clock, &stream->clock);
  const bool runs_aside = work->may_wait && is_ready(&held->turn);
  const double patience_s =
      work->type == cudaGraphNodeTypeKernel ? KERNEL_PATIENCE_S : HOST_PATIENCE_S;
  VEC_PUSH(state.held, held);
  run_all_ready();
  for (const double end_s = runs_aside ? clock_seconds() + patience_s : 0;
       runs_aside && clock_at(&state.done, lane) < tick && clock_seconds() < end_s;)
    calls_sleep(end_s - clock_seconds());
  return cudaSuccess;
}

/* Waiting. Other threads go on meanwhile, so a wait keeps its own copy of the clock. */

static void sleep_until_done(const Clock *clock, bool learns) {
  Clock wanted = {0};
  clock_join(&wanted, clock);
  while (!streams_is_done(&wanted)) calls_sleep(1);
  if (learns) clock_join(&state.host, &wanted);
  free(wanted.items);
}

void streams_drain(Stream *stream) {
  streams_catch_up(stream);
  if (state.held.count) sleep_until_done(&stream->clock, false);
}

cudaError_t streams_wait_for(const Clock *clock) {
  sleep_until_done(clock, true);
  hazards_settle();
  kernels_flush_output();
  return calls_waited();
}

cudaError_t streams_wait(Stream *stream) {
  if (stream->capture)
    return capture_spoil(stream->capture, cudaErrorStreamCaptureUnsupported,
                         "the stream is being captured");
  streams_catch_up(stream);
  return streams_wait_for(&stream->clock);
}

cudaError_t streams_wait_for_all(void) { return streams_wait_for(&state.submitted); }

void streams_conclude(Text *out) { record_boolean(out, "has_times", events_were_timed()); }

/* The API */

cudaError_t cudaDeviceSynchronize(void) {
  API_CALL;
  TRY(capture_forbid(true));
  return streams_wait_for_all();
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority) {
  API_CALL;
  NEED(pStream);
  if (flags > cudaStreamNonBlocking)
    return calls_fail(cudaErrorInvalidValue, "0x%x is no set of its flags", flags);
  state.has_had_nonblocking |= flags;
  (*pStream = new_stream(flags))->priority = MAX(MIN(priority, 0), HIGHEST_PRIORITY);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
  API_CALL;
  return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream) {
  API_CALL;
  return cudaStreamCreateWithPriority(pStream, 0, 0);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  API_CALL;
  if (!handle_is(stream, HANDLE_STREAM))
    return calls_fail(cudaErrorInvalidResourceHandle,
                      "the stream was never created, or has been destroyed");
  streams_end(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  API_CALL;
  TRY(streams_find(stream, &stream));
  return streams_wait(stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  API_CALL;
  TRY(streams_find(stream, &stream));
  streams_catch_up(stream);
  return stream->capture || streams_is_done(&stream->clock) ? streams_wait(stream)
                                                            : cudaErrorNotReady;
}

#define STREAM_GETTER(name, Type, value)             \
  cudaError_t name(cudaStream_t stream, Type *out) { \
    API_CALL;                                        \
    NEED(out);                                       \
    TRY(streams_find(stream, &stream));              \
    *out = (value);                                  \
    return cudaSuccess;                              \
  }
STREAM_GETTER(cudaStreamGetFlags, unsigned, stream->flags)
STREAM_GETTER(cudaStreamGetPriority, int, stream->priority)
STREAM_GETTER(cudaStreamGetId, unsigned long long, (uintptr_t)stream)
STREAM_GETTER(cudaStreamGetDevice, int, 0)

/* These are about caches and scheduling, and change no result. */
cudaError_t cudaStreamSetAttribute(cudaStream_t hStream, cudaStreamAttrID attr,
                                   const cudaStreamAttrValue *value) {
  API_CALL;
  NEED(value);
  TRY(streams_find(hStream, &hStream));
  if (attr == cudaLaunchAttributePriority)
    hStream->priority = MAX(MIN(value->priority, 0), HIGHEST_PRIORITY);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
  if (leastPriority) *leastPriority = 0;
  if (greatestPriority) *greatestPriority = HIGHEST_PRIORITY;
  return cudaSuccess;
}
