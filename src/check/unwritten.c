/* Warns when a kernel leaves whole elements of a fresh output unwritten. */
#include <string.h>

#include "sim/events.h"

typedef struct {
  WatchedLaunch *launch;
  struct Output {
    bool is_fresh;
    _Atomic LineId line; /* the first in the source that writes to it */
  } outputs[];
} Unwritten;

static void *start(WatchedLaunch *launch) {
  Unwritten *state = mem_alloc(1, sizeof *state + launch->param_count * sizeof(struct Output));
  state->launch = launch;
  for (size_t i = 0; i < launch->param_count; i++) {
    const SimArray *array = &launch->arrays[i];
    state->outputs[i].is_fresh =
        array->use && array->use->written && launch->request->arrays &&
        launch->request->arrays[i].is_output &&
        !memchr(array->use->written + array->start_bytes, 1, array->label.bytes);
  }
  return state;
}

static void watch_access(void *context, const Access *access) {
  Unwritten *state = context;
  if (access->site->kind == ACCESS_READ ||
      (size_t)access->array->index >= state->launch->param_count)
    return;
  const SourceLine *lines = state->launch->lines;
  _Atomic LineId *line = &state->outputs[access->array->index].line;
  for (LineId known = *line; !known || lines[access->actor.line].line < lines[known].line;)
    if (atomic_compare_exchange_weak(line, &known, access->actor.line)) break;
}

static void check_output(const WatchedLaunch *launch, const SimArray *array, LineId line) {
  const size_t bytes = MAX(array->label.element_bytes, 1), count = array->label.bytes / bytes;
  Finding finding = {.cause = CAUSE_UNWRITTEN,
                     .first.at = launch->lines[line ? line : launch->kernel_line],
                     .has_array = true,
                     .has_offset = true,
                     .array = array->label};
  size_t written = 0;
  for (size_t i = 0; i < count; i++) {
    if (memchr(array->use->written + array->start_bytes + i * bytes, 1, bytes)) {
      written++;
      continue;
    }
    if (written == i) finding.offset_bytes = finding.least_offset_bytes = (int64_t)(i * bytes);
    finding.greatest_offset_bytes = (int64_t)(i * bytes);
  }
  finding.elements.written = written;
  finding.elements.total = count;
  if (written < count) findings_add(launch->request->findings, &finding);
}

static void finish(void *context, bool is_complete) {
  Unwritten *state = context;
  for (size_t i = 0; is_complete && i < state->launch->param_count; i++)
    if (state->outputs[i].is_fresh)
      check_output(state->launch, &state->launch->arrays[i], state->outputs[i].line);
  free(state);
}

const Watcher checker_unwritten = {.start = start,
                                   .finish = finish,
                                   .access = watch_access,
                                   .takes_runs = true,
                                   .skips_read_only = true};
