/* PTX, which a user may write freely: parsing and importing it, finding its flow and its origins,
 * guarding it, and running it in the simulator. Each step may refuse, but none may crash. */
#include <string.h>

#include "compile/import.h"
#include "guard/guard.h"
#include "launch/arguments.h"
#include "ptx/flow.h"
#include "ptx/origins.h"
#include "sim/events.h"
#include "sim/sim.h"

#define TOOLKIT_FOLDER "/toolkit"
enum { ARRAY_BYTES = 4096 };

static void analyse(const PtxModule *ptx, const PtxFunction *function, const bool *is_pointer) {
  PtxFlow flow = ptx_flow(function);
  ptx_flow_free(&flow);
  PtxOrigins *origins = ptx_origins(ptx, function, is_pointer);
  PtxRule rules[PTX_MAX_RULES];
  VEC_EACH (instr, function->instrs) ptx_rules(origins, instr, rules);
  ptx_origins_free(origins);
}

static void ignore_output(const char *text, size_t len) { (void)text, (void)len; }

static void ignore_progress(const char *kernel, double done) { (void)kernel, (void)done; }

/* Runs one warp for a moment. Every pointer leads to one small array, and every other byte is 1. */
static void simulate(const PtxModule *ptx, int kernel, const bool *is_pointer) {
  const PtxFunction *function = &ptx->functions.items[kernel];
  SimMemory *memory = sim_memory_new(16 << 20);
  Diag diag;
  SimRegion *region = sim_allocate(memory, ARRAY_BYTES, &diag);
  sim_mark_written(region, 0, ARRAY_BYTES / 2);
  char *params = memset(mem_alloc(function->param_bytes, 1), 1, function->param_bytes);
  ArrayArgument *arrays = mem_alloc((size_t)function->header.param_count, sizeof *arrays);
  for (int i = 0; i < function->header.param_count; i++) {
    if (!is_pointer[i]) continue;
    arrays[i] = (ArrayArgument){.label = {.name = "a", .element_bytes = 4, .bytes = ARRAY_BYTES},
                                .address = region->address};
    memcpy(params + ptx->variables.items[function->header.first_param + i].offset_bytes,
           &region->address, sizeof region->address);
  }
  Findings findings = {0};
  const LaunchRequest request = {
      .name = "k",
      .shape = {{1, 1, 1}, {WARP_LANES, 1, 1}, 64},
      .params = params,
      .is_pointer = is_pointer,
      .arrays = arrays,
      .timeout_s = 0.002,
      .console = &(LaunchConsole){.print = ignore_output, .progress = ignore_progress},
      .findings = &findings};
  const SimOptions options = {.watchers = checkers_for_everything, .finds_undefined = true};
  const SimBuild build = {.toolkit_folder = TOOLKIT_FOLDER, .is_unoptimised = ptx->text.len % 2};
  SimModule *module = sim_module_new(memory, ptx, &build);
  sim_launch(module, kernel, &request, &options, &diag);
  sim_module_free(module);
  sim_memory_free(memory);
  findings_free(&findings);
  free(arrays);
  free(params);
}

static void try_kernel(const PtxModule *ptx, int kernel) {
  const PtxFunction *function = &ptx->functions.items[kernel];
  const PtxHeader *header = &function->header;
  bool *is_pointer = mem_alloc((size_t)header->param_count, sizeof *is_pointer);
  for (int i = 0; i < header->param_count; i++)
    is_pointer[i] = ptx->variables.items[header->first_param + i].bytes == sizeof(uint64_t);
  analyse(ptx, function, is_pointer);
  if (function->param_bytes <= MAX_PARAM_BYTES) simulate(ptx, kernel, is_pointer);

  Diag diag;
  Guard *guard = guard_new(ptx, &(GuardTarget){kernel, is_pointer, 0}, 1,
                           &(GuardOptions){.toolkit_folder = TOOLKIT_FOLDER}, &diag);
  if (guard && guard_twin(guard, 0) < 0) abort();
  guard_free(guard);
  free(is_pointer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len) {
  Diag diag;
  char *text = mem_string((const char *)data, len);
  compile_free(import_ptx(text, &diag));
  free(text);
  PtxModule *ptx = ptx_parse((const char *)data, len, &diag);
  if (!ptx) return 0;
  VEC_EACH (function, ptx->functions) {
    if (!function->is_defined) continue;
    if (function->is_kernel)
      try_kernel(ptx, (int)(function - ptx->functions.items));
    else
      analyse(ptx, function, NULL);
  }
  ptx_free(ptx);
  return 0;
}
