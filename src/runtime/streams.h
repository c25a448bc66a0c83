/* streams.h: work, and what orders it.
 *
 * Work runs as soon as it is submitted, which CUDA allows. What CUDA promises is kept in vector clocks,
 * so a missing wait shows whatever ran first. Only work that may wait for the host, such as a host
 * function, runs on a thread of its own, and holds back what must follow it.
 *
 * The host's threads share one clock: what one has waited for, all have. */
#ifndef CUSH_RUNTIME_STREAMS_H
#define CUSH_RUNTIME_STREAMS_H

#include "runtime/calls.h"

/* For each lane, how many of its works come before. A zeroed one is empty. */
typedef VEC(uint64_t) Clock;

static inline uint64_t clock_at(const Clock *clock, size_t lane) {
  return lane < clock->count ? clock->items[lane] : 0;
}
void clock_join(Clock *clock, const Clock *other);

/* A work's place: it is number `tick` of its lane, and its clock counts itself. */
typedef struct {
  size_t lane;
  uint64_t tick;
  Clock clock;
  bool is_alone; /* no stream can run beside it */
} Turn;

/* Each kind starts with this, and is one block with nothing of its own to free. */
typedef struct Work {
  void (*run)(const struct Work *work, const Turn *turn);
  size_t bytes;
  cudaGraphNodeType type;
  Call call;
  bool may_wait;
} Work;

/* Zeroed but for these, and the current call. */
void *work_new(size_t bytes, cudaGraphNodeType type, void (*run)(const Work *, const Turn *));
Work *work_copy(const Work *work);

typedef struct Capture Capture;
typedef VEC(cudaGraphNode_t) Nodes;

typedef struct CUstream_st {
  size_t lane;
  Clock clock;
  unsigned flags;
  int priority;
  Capture *capture;
  Nodes tail; /* what the next captured node will follow */
} Stream;

typedef struct CUevent_st {
  unsigned flags;
  bool was_recorded;
  size_t lane;
  Clock clock;
  double time_s;
  Capture *capture; /* in which it was last recorded */
  Nodes tail;
} Event;

cudaError_t streams_find(cudaStream_t handle, Stream **out);
/* One that only its maker knows. */
Stream *streams_new_hidden(void);
void streams_end(Stream *stream);
void streams_use_thread_defaults(void);
bool streams_are_per_thread(void);
/* Says that work may run beside the legacy stream's from now on. */
void streams_expect_company(void);

/* Takes over the work, and runs or captures it. */
cudaError_t streams_submit(Stream *stream, Work *work);
/* Makes the stream's clock that of its next work, but for the work itself. */
void streams_catch_up(Stream *stream);
/* Makes the stream's next work follow the clock. */
void streams_follow(Stream *stream, const Clock *clock);
/* Lets all that it holds run, without the host counting as having waited. */
void streams_drain(Stream *stream);
cudaError_t streams_wait(Stream *stream);
cudaError_t streams_wait_for(const Clock *clock);
cudaError_t streams_wait_for_all(void);
bool streams_is_done(const Clock *clock);

/* What the host has waited for. */
const Clock *streams_host_clock(void);
/* Lets the host's own accesses count as coming after the clock, though its later work does not. */
void streams_let_host_know(const Clock *clock);
uint64_t streams_host_may_know(size_t lane);

/* events.c */
cudaError_t events_record(Stream *stream, Event *event);
Work *events_host_function(cudaHostFn_t function, void *data);
bool events_were_timed(void);

void streams_conclude(Text *out);

#endif
