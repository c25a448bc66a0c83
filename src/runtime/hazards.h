/* hazards.h: finds races between streams, and between the host and work that it has not waited for.
 *
 * An allocation remembers which bytes each work touched, until the host has waited for that work. */
#ifndef CUSH_RUNTIME_HAZARDS_H
#define CUSH_RUNTIME_HAZARDS_H

#include "runtime/allocations.h"
#include "runtime/streams.h"

/* A strong use is atomic or volatile. Two of those do not race. */
typedef enum { USE_READ, USE_WRITE, USE_STRONG_READ, USE_STRONG_WRITE, USE_KINDS } UseKind;

typedef struct {
  size_t start, end;
} Range;

/* In order, and apart. Shared by counting references. */
typedef struct {
  int references;
  VEC(Range) list;
} Ranges;

Ranges *ranges_new(void);
/* The range starts at or after the last one's start. */
void ranges_add(Ranges *ranges, size_t start, size_t end);
/* Accepts NULL. */
void ranges_release(Ranges *ranges);

/* What made a use. */
typedef struct {
  Call call;
  const char *kernel;
  SourceLine at;     /* in it */
  uint64_t twins;    /* if not 0, launches that have the same here write the same values */
  bool signals_host; /* it has its own way to tell the host that it is done */
} Agent;

struct Hazard {
  size_t lane;
  uint64_t tick;
  UseKind kind;
  Ranges *ranges;
  Agent agent;
};

/* Reports the uses that this one races with, and remembers it. */
void hazards_note(Allocation *allocation, Ranges *ranges, UseKind kind, const Turn *turn,
                  const Agent *agent);
void hazards_note_span(Allocation *allocation, size_t start, size_t bytes, UseKind kind,
                       const Turn *turn, const Agent *agent);
void hazards_check_host(Allocation *allocation, size_t start, size_t bytes, bool is_write);
/* Forgets what the host has now waited for. */
void hazards_settle(void);
void hazards_forget(Allocation *allocation);

#endif
