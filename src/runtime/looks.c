#include "runtime/looks.h"

#include <string.h>

#include "base/interrupt.h"
#include "runtime/report.h"
#include "source/subscripts.h"

/* In instructions of warps. A look that takes fewer than the least is charged that. */
enum { KERNEL_STEPS = 2000000, LOOK_STEPS = 400000, LEAST_STEPS = 125000, BLOCK_STEPS = 20000000 };
enum { MAX_BLOCK_LOOKS = 4 };

typedef struct DebugBuild {
  PtxModule *ptx;
  SimModule *sim;
  DebugInfo info;
  Subscripts subscripts;
} DebugBuild;

static SimRegion *bind_variable(void *context, const PtxVariable *wanted) {
  const Module *module = context;
  const int id = ptx_find_variable(module->ptx, wanted->name);
  return id < 0 ? NULL : sim_variable(module->sim, id, &(Diag){0});
}

static const DebugBuild *build_again(Module *module) {
  if (module->was_built_again) return module->debug;
  module->was_built_again = true;
  Text message = {0}, text = {0};
  record_open(&message, "recipes");
  VEC_EACH (recipe, module->recipes) text_format(&message, "%s,", *recipe);
  record_close(&message);
  report_inquire("rebuild", &message, &text);
  PtxModule *ptx = text.len ? ptx_parse(text.data, text.len, &(Diag){0}) : NULL;
  free(text.data);
  if (!ptx) return NULL;
  DebugBuild *debug = module->debug = mem_alloc(1, sizeof *debug);
  debug->ptx = ptx;
  debug->info = debuginfo_read(ptx, false);
  debug->subscripts = subscripts_find(ptx, &debug->info, &module->sources);
  debug->sim = sim_module_new(allocations_memory(), ptx,
                              &(SimBuild){.is_unoptimised = true,
                                          .subscripts = debug->subscripts.list.items,
                                          .subscript_count = debug->subscripts.list.count,
                                          .bind = bind_variable,
                                          .bind_context = module});
  return debug;
}

/* Takes up to `*steps`, and leaves there those that it did not need. Returns whether there was more. */
static bool look(const Kernel *kernel, LaunchRequest request, SimOptions options, uint64_t *steps,
                 Findings *out) {
  const DebugBuild *debug = build_again(kernel->module);
  const int function = debug ? ptx_find_function(debug->ptx, kernel->symbol) : -1;
  /* The source may have changed since the program was built. */
  const bool is_same =
      function >= 0 &&
      debug->ptx->functions.items[function].param_bytes == kernel->source->param_bytes &&
      debug->ptx->functions.items[function].header.param_count ==
          kernel->source->header.param_count;
  Findings found = {.sources = out->sources};
  request.findings = &found;
  options.watchers = checkers_for_errors;
  options.takes_back = NULL;
  options.is_rehearsal = options.follows_numbers = true;
  Diag ignored;
  SimRun *run =
      is_same ? sim_start(debug->sim, function, &request, &options, &ignored)
              : sim_start(kernel->module->sim, kernel->function, &request, &options, &ignored);
  bool has_more = run != NULL;
  for (; has_more && *steps; *steps -= MIN(*steps, LEAST_STEPS))
    has_more = sim_advance(run, LEAST_STEPS);
  if (run && sim_end(run, &ignored) && !interrupt_pending()) findings_add_unoptimised(out, &found);
  findings_free(&found);
  return has_more;
}

void looks_at_first(Kernel *kernel, const LaunchRequest *request, const SimOptions *options,
                    Findings *out) {
  const uint64_t last = shape_blocks(&request->shape) - 1;
  SimOptions own = *options;
  for (bool has_more = true; has_more && kernel->looked_steps < KERNEL_STEPS;
       own.focus_block = &last) {
    uint64_t steps = LOOK_STEPS;
    has_more = look(kernel, *request, own, &steps, out) && last && !own.focus_block;
    kernel->looked_steps += LOOK_STEPS - steps + (steps == LOOK_STEPS) * LOOK_STEPS;
  }
}

bool looks_want_block(const Kernel *kernel) {
  return kernel->computes_floats && kernel->looked_blocks < MAX_BLOCK_LOOKS;
}

void looks_at_block(Kernel *kernel, const LaunchRequest *request, const SimOptions *options,
                    uint64_t block, Findings *out) {
  SimOptions own = *options;
  own.focus_block = &block;
  kernel->looked_blocks++;
  look(kernel, *request, own, &(uint64_t){BLOCK_STEPS}, out);
}

/* Oddities */

static void *start(WatchedLaunch *launch) { return launch->options->context; }

/* Each word is tested as an f32, as a pair of 16 bits, or as the upper half of an f64. */
static bool is_odd(PtxType type, uint32_t word, bool is_upper) {
  const uint32_t exponent = type == T_F16 || type == T_F16X2 ? 0x7c00 : 0x7f80;
  if (type == T_F64) return is_upper && (word & INT32_MAX) > 0x7ff00000;
  if (ptx_part_bits(type) > 16) return (word & INT32_MAX) > 0x7f800000;
  return (word & exponent) == exponent || (word >> 16 & exponent) == exponent;
}

static void watch_access(void *state, const Access *access) {
  const PtxType type = access->site->made_as;
  if (!type || !access->array->use) return;
  const uint8_t *values = access->site->kind == ACCESS_ATOMIC ? access->addends : access->values;
  if (!values) return;
  bool has_odd = false;
  if (access->actor.mask == ALL_LANES) {
    const uint32_t *words = (const uint32_t *)values;
    for (unsigned i = 0; i < access->bytes * WARP_LANES / 4; i++)
      has_odd |= is_odd(type, words[i], i & 1);
  }
  EACH_LANE (lane, access->actor.mask == ALL_LANES ? 0 : access->actor.mask) {
    uint32_t words[MAX_ACCESS_BYTES / 4] = {0};
    memcpy(words, values + (size_t)lane * access->bytes, access->bytes);
    for (unsigned i = 0; 4 * i < access->bytes; i++) has_odd |= is_odd(type, words[i], i & 1);
  }
  _Atomic uint64_t *first = &((Reach *)state)->odd_block;
  for (uint64_t known = *first; has_odd && (!known || access->actor.block + 1 < known);)
    if (atomic_compare_exchange_weak(first, &known, access->actor.block + 1)) break;
}

const Watcher looks_for_oddities = {
    .start = start, .access = watch_access, .skips_read_only = true};
