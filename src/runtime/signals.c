/* Says where a program was when it crashed or was stopped.
 *
 * The handlers allocate and take no lock, which is unsafe; but the program is ending, and an alarm
 * ends it if they hang. */
#include <execinfo.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ucontext.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "runtime/gpu.h"
#include "runtime/marks.h"
#include "runtime/report.h"

enum { MAX_FRAMES = 48, HANDLER_STACK_BYTES = 256 << 10, HANG_S = 60, NEAR_STACK_BYTES = 1 << 20 };
/* What the shell sends at the time limit. */
#define STOP_SIGNAL SIGXCPU

static atomic_int running_kernels;
static atomic_bool is_ending;

void signals_count_kernel(int change) { running_kernels += change; }

void signals_end_stopped(void) { report_exit(128 + SIGINT); }

/* The frames from the instruction that was interrupted. */
static Call interrupted_call(const ucontext_t *context) {
  void *frames[MAX_FRAMES];
  const size_t depth = (size_t)backtrace(frames, MAX_FRAMES);
  char *place = (char *)context->uc_mcontext.gregs[REG_RIP];
  size_t first = 0;
  while (first + 1 < depth && frames[first] != place) first++;
  frames[first] = place + 1;
  return (Call){calls_name(), calls_stack_of(frames + first, depth - first)};
}

/* The processor does not say which address it could not even form, but a register holds it. Checked
 * code faults sooner, at the address's shadow. */
static const Allocation *touched_allocation(const siginfo_t *info, const ucontext_t *context,
                                            uint64_t *address) {
  if (gpu_is_used()) {
    *address = (uintptr_t)info->si_addr;
    const Allocation *allocation = gpu_has_address(*address) ? allocations_near(*address) : NULL;
    return allocation && allocation->kind == MEMORY_DEVICE ? allocation : NULL;
  }
  const uint64_t granule = *address = marks_subject((uintptr_t)info->si_addr);
  for (int i = REG_R8; i < REG_RSP; i++) {
    const uint64_t held = (uint64_t)context->uc_mcontext.gregs[i];
    const bool fits = info->si_code == SI_KERNEL || held - granule < GRANULE_BYTES;
    if (fits && allocations_is_device_address(held) && allocations_near(held)) *address = held;
  }
  return allocations_is_device_address(*address) ? allocations_near(*address) : NULL;
}

static Text describe_crash(int number, const siginfo_t *info, const ucontext_t *context) {
  uint64_t address;
  const Allocation *touched =
      number == SIGSEGV || number == SIGBUS ? touched_allocation(info, context, &address) : NULL;
  if (touched) {
    Text message = report_begin("host-access", "error", NULL);
    allocations_describe(&message, touched);
    record_integer(&message, "offset_bytes", (int64_t)(address - touched->address));
    return message;
  }
  address = (uintptr_t)info->si_addr;
  const bool is_at_stack =
      address + NEAR_STACK_BYTES - (uint64_t)context->uc_mcontext.gregs[REG_RSP] <
      2 * NEAR_STACK_BYTES;
  const bool is_stack = is_at_stack || marks_is_below_stack(address);
  Text message =
      report_begin("crash", "error",
                   number == SIGABRT                                          ? "abort"
                   : number == SIGFPE                                         ? "division"
                   : number == SIGILL                                         ? "instruction"
                   : is_stack                                                 ? "stack"
                   : address < NULL_RANGE >> 12 && info->si_code != SI_KERNEL ? "null"
                                                                              : "address");
  record_integer(&message, "address", (int64_t)address);
  return message;
}

static void on_crash(int number, siginfo_t *info, void *context) {
  if (!atomic_exchange(&is_ending, true)) {
    signal(SIGALRM, SIG_DFL);
    alarm(HANG_S);
    gpu_conclude();
    Text message = describe_crash(number, info, context);
    report_send(&message, REPORT_FINDING, interrupted_call(context), 0);
    report_finish(false);
  }
  signal(number, SIG_DFL);
  raise(number);
}

void signals_report_stop(Call call) {
  Text message = report_begin("timeout", "error", "interrupt");
  report_send(&message, REPORT_FINDING, call, 0);
}

static void on_stop(int number, siginfo_t *info, void *context) {
  (void)number, (void)info;
  interrupt_set(true);
  if (running_kernels || atomic_exchange(&is_ending, true)) return;
  const Call call = interrupted_call(context);
  if (gpu_stop(call)) return;
  signals_report_stop(call);
  signals_end_stopped();
}

void signals_install(void) {
  static const int CRASHES[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  /* The first one loads the unwinder. */
  backtrace(&(void *){0}, 1);
  sigaltstack(&(stack_t){.ss_sp = mem_map(HANDLER_STACK_BYTES), .ss_size = HANDLER_STACK_BYTES},
              NULL);
  struct sigaction action = {.sa_sigaction = on_crash,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  for (size_t i = 0; i < COUNT_OF(CRASHES); i++) sigaction(CRASHES[i], &action, NULL);
  action.sa_sigaction = on_stop;
  sigaction(SIGINT, &action, NULL);
  sigaction(STOP_SIGNAL, &action, NULL);
}
