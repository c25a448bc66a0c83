/* Passes the program's calls on to NVIDIA's libraries. */
#include <string.h>

#include "runtime/gpu/calling.h"
#include "runtime/gpu/spaces.h"
#include "runtime/gpu/state.h"

/* What a stand-in puts in %r11. cmake/Forwarders.cmake and lua/cush/program/stubs.lua write those. */
typedef struct {
  const char *name;
  const Route *_Atomic route;
} Entry;

#define PARAMETERS                                                                            \
  uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, double s, double t, \
      double u, double v, double w, double x, double y, double z, StackArguments stack

__attribute__((used)) static PER_THREAD Entry *entered;
static PER_THREAD bool is_calling;
static PER_THREAD size_t harmless;

__asm__(
    ".pushsection .text\n"
    ".globl __cushForward\n"
    ".type __cushForward, @function\n"
    "__cushForward: movq entered@gottpoff(%rip), %rax\n"
    "movq %r11, %fs:(%rax)\n"
    "jmp forward\n"
    ".popsection");

bool gpu_is_calling(void) { return is_calling; }

void gpu_limit_call(size_t bytes) { harmless = MIN(harmless, bytes); }

Result forward_call(void *function, const Arguments *arguments) {
  const uint64_t *w = arguments->words;
  const double *r = arguments->reals;
  return ((Result(*)(PARAMETERS))function)(w[0], w[1], w[2], w[3], w[4], w[5], r[0], r[1], r[2],
                                           r[3], r[4], r[5], r[6], r[7], arguments->stack);
}

void forward_outside(void (*function)(void *), void *context) {
  is_calling = true;
  calls_unlocked(function, context, true);
  is_calling = false;
}

typedef struct {
  const Forwarded *call;
  Result result;
} Errand;

static void run_errand(void *context) {
  Errand *errand = context;
  errand->result = forward_call(errand->call->route->real, &errand->call->arguments);
}

Result forward_unlocked(const Forwarded *call) {
  Errand errand = {.call = call};
  forward_outside(run_errand, &errand);
  return errand.result;
}

int forward_check(const Forwarded *call) {
  return (int)forward_call(call->route->own, &call->arguments).word;
}

size_t forward_harmless_bytes(void) { return harmless; }

static bool loses_context(cudaError_t status) {
  return status == cudaErrorIllegalAddress || status == cudaErrorAssert ||
         (status >= cudaErrorHardwareStackError && status <= cudaErrorLaunchFailure);
}

cudaError_t forward_fail(cudaError_t status) {
  if (!status || status == cudaErrorNotReady || status == cudaErrorCudartUnloading) return status;
  if (!loses_context(status)) return calls_fail(status, "%s", cudaGetErrorString(status));
  /* What the guard has found may be the cause, and can no longer be fetched. */
  Text message = report_begin("api", "error", "fault");
  char *reason = text_printf(
      "a kernel that the guard does not check has faulted, and the GPU's memory is lost: %s",
      cudaGetErrorString(status));
  record_string(&message, "reason", reason);
  free(reason);
  report_send(&message, REPORT_FINDING, calls_current(), 0);
  calls_doom(status);
  return calls_waited();
}

int forward_real(Forwarded *call) {
  const cudaError_t status = (cudaError_t)forward_unlocked(call).word;
  if (status && call->route->is_explained && !loses_context(status) && forward_check(call))
    return calls_set_last_error(status);
  return forward_fail(status);
}

/* NVIDIA's runtime would crash on one that has been destroyed. */
static cudaError_t check_handles(const Forwarded *call) {
  const Route *route = call->route;
  for (unsigned left = route->streams | route->events; left; left &= left - 1) {
    const int number = __builtin_ctz(left);
    if (gpu_was_destroyed(ARGUMENT(call, void *, number)))
      return calls_fail(cudaErrorInvalidResourceHandle,
                        "the %s was never created, or has been destroyed",
                        route->streams >> number & 1 ? "stream" : "event");
  }
  return cudaSuccess;
}

static int call_runtime(Forwarded *call) {
  const Route *route = call->route;
  if (!route->outlasts_trap) TRY(calls_refusal());
  TRY(check_handles(call));
  const int status = route->hook ? route->hook(call) : forward_real(call);
  if (!route->waits || status) return status;
  state_collect();
  return calls_waited();
}

static void restart_clock(const bool *is_paused) {
  if (*is_paused) report_tell("resume", &(Text){0});
}

__attribute__((used)) static Result forward(PARAMETERS) {
  enum { MAX_EARLY_CALLS = 256 };
  static uint64_t early_calls;
  Entry *entry = entered;
  Forwarded call = {entry->route, {{a, b, c, d, e, f}, {s, t, u, v, w, x, y, z}, stack}};
  /* One of NVIDIA's libraries is calling another. */
  if (is_calling && call.route) return forward_call(call.route->real, &call.arguments);
  if (is_calling) return forward_call(nvidia_function(entry->name), &call.arguments);

  LOCKED(entry->name);
  if (!gpu_is_used()) calls_refuse("cush does not support %s", entry->name);
  if (!call.route) {
    entry->route = call.route = routes_find(entry->name);
    units_load_early();
  }
  state_yield_to_stop();
  /* Waking the GPU takes up to seconds, which are not the program's. */
  __attribute__((cleanup(restart_clock))) const bool is_waking =
      state_is_asleep() && ++early_calls < MAX_EARLY_CALLS;
  if (is_waking) report_tell("pause", &(Text){0});
  const Route *route = call.route;
  harmless = SIZE_MAX;
  for (size_t i = 0; route->names_code && i < COUNT_OF(call.arguments.words); i++)
    units_load_for(ARGUMENT(&call, void *, i));
  if (route->makes_memory) spaces_expect_unknown();
  if (route->is_runtimes) return (Result){.word = (unsigned)call_runtime(&call)};
  allocations_use_all();
  return route->hook ? (Result){.word = (unsigned)route->hook(&call)} : forward_unlocked(&call);
}
