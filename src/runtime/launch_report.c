#include "runtime/launch_report.h"

#include "runtime/report.h"

enum { MAX_PLACES = 10000 };

static struct {
  Map place_numbers;
  VEC(int64_t) place_counts;
  int64_t count;
} state;

static void describe_launch(Text *out, const Launch *launch) {
  record_string(out, "name", launch->kernel->name);
  launch_describe_shape(&launch->shape, out);
}

int launch_report_place(const Launch *launch) {
  const uint64_t key[] = {(uintptr_t)launch->kernel, (uintptr_t)launch->work.call.stack,
                          span_hash((Span){(const char *)&launch->shape, sizeof launch->shape})};
  const uint64_t hash = span_hash((Span){(const char *)key, sizeof key});
  const int number = map_get(&state.place_numbers, (Span){0}, hash);
  if (number >= 0 || state.place_counts.count == MAX_PLACES) return number;
  map_set(&state.place_numbers, (Span){0}, hash, (int)state.place_counts.count);
  VEC_PUSH(state.place_counts, 0);
  Text message = {0};
  describe_launch(&message, launch);
  calls_describe(&message, launch->work.call);
  report_tell("launch", &message);
  return (int)state.place_counts.count - 1;
}

void launch_report_count(int place) {
  state.count++;
  if (place >= 0) state.place_counts.items[place]++;
}

void launch_report_conclude(Text *out) {
  record_integer(out, "launch_count", state.count);
  record_open(out, "place_counts");
  VEC_EACH (count, state.place_counts) record_integer(out, NULL, *count);
  record_close(out);
}

static uint64_t key_of(const Launch *launch, const Finding *finding) {
  const uint64_t key[] = {
      (uintptr_t)launch->kernel, finding_kind(finding),
      (uint64_t)finding->first.at.line << 2 | finding->is_warning << 1 | finding->is_waived,
      span_hash(span_of(finding->array.name ? finding->array.name : ""))};
  return span_hash((Span){(const char *)key, sizeof key});
}

bool launch_report_is_new(const Launch *launch, const Finding *finding) {
  return !report_is_known(launch->work.call, key_of(launch, finding));
}

int launch_report_named_param(const Finding *finding) {
  const char *name = finding->array.name;
  return name && *name == '#' ? (int)strtol(name + 1, NULL, 10) - 1 : -1;
}

/* The parameter that an address in no live allocation most likely came from, or -1. */
static int nearest_param(const Launch *launch, uint64_t address) {
  int nearest = -1;
  uint64_t least = (uint64_t)1 << 30;
  for (int i = 0; i < launch->kernel->source->header.param_count; i++) {
    const uint64_t distance =
        launch->kernel->is_pointer[i] ? address - kernels_pointer(launch, i) : UINT64_MAX;
    if (distance < least) nearest = i, least = distance;
  }
  return nearest;
}

int launch_report_finding(const Launch *launch, const Finding *finding, const Text *snapshot) {
  const Kernel *kernel = launch->kernel;
  Text message = {0};
  if (finding_kind(finding) == FINDING_ASSERT)
    calls_doom(finding->cause == CAUSE_TRAP ? cudaErrorLaunchFailure : cudaErrorAssert);
  if (!launch_report_is_new(launch, finding))
    return report_send(&message, REPORT_FINDING, launch->work.call, key_of(launch, finding));
  const bool is_stray = finding->cause == CAUSE_FREED || finding->cause == CAUSE_WILD;
  const uint64_t address = is_stray ? (uint64_t)finding->offset_bytes : finding->array.region;
  int param = launch_report_named_param(finding);
  if (param < 0 && is_stray) param = nearest_param(launch, address);
  launch_describe_finding(&launch->shape, finding, &message);
  if (allocations_near(address)) allocations_describe(&message, allocations_near(address));
  if (param >= 0) {
    record_integer(&message, "param", param + 1);
    record_integer(&message, "pointer", (int64_t)kernels_pointer(launch, param));
  }
  record_open(&message, "launched");
  describe_launch(&message, launch);
  record_string(&message, "symbol", kernel->symbol);
  text_format(&message, "recipes={%s,", kernel->recipe);
  VEC_EACH (recipe, kernel->module->recipes)
    if (*recipe != kernel->recipe) text_format(&message, "%s,", *recipe);
  record_close(&message);
  record_close(&message);
  text_put(&message, text_span(snapshot).text);
  return report_send(&message, REPORT_FINDING, launch->work.call, key_of(launch, finding));
}

void launch_report_lost_output(Call printer) {
  report_doubt(
      printer, "output",
      "the program ended without waiting for this kernel, so a GPU may lose what it printed");
}

void launch_report_unchecked(Kernel *kernel, Span part) {
  if (kernel->is_known_unchecked || !report_settings()->is_guarded) return;
  kernel->is_known_unchecked = true;
  Text message = {0};
  char *name = ptx_demangle(kernel->symbol);
  record_string(&message, "name", kernel->name ? kernel->name : name);
  if (part.len) record_bytes(&message, "part", part);
  report_tell("unchecked", &message);
  free(name);
}
