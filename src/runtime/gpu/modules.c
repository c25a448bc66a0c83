/* Guards the program's PTX, has the shell assemble it, and registers it with NVIDIA's runtime as nvcc's code
 * would have, but with each kernel's twin behind its stub. */
#include <fatbinary_section.h>
#include <string.h>

#include "runtime/gpu/calling.h"
#include "runtime/gpu/spaces.h"
#include "runtime/gpu/state.h"
#include "runtime/snapshot.h"

/* As crt/host_runtime.h declares them. */
typedef void **RegisterBinary(const void *fatbin);
typedef void EndRegistering(void **handle);
typedef void RegisterFunction(void **handle, const void *stub, const char *function,
                              const char *symbol, int thread_limit, void *, void *, void *, void *,
                              void *);
typedef void RegisterVariable(void **handle, const void *shadow, const char *address,
                              const char *symbol, int is_extern, size_t bytes, int is_constant,
                              int is_global);

static struct {
  VEC(Module *) modules;
  bool looks_up, allocates;
} state;

bool modules_look_up(void) { return state.looks_up; }

bool modules_allocate(void) { return state.allocates; }

Text gpu_link(Span linked) {
  Text message = {0}, answer = {0};
  snapshot_write_text(&message, "ptx_path", linked);
  report_inquire("link", &message, &answer);
  return answer;
}

/* Assembling */

/* What ptxas said, a zero byte, and the fatbin if there is one. */
static Text assemble(const Module *module, Span ptx) {
  Text message = {0}, answer = {0};
  snapshot_write_text(&message, "ptx_path", ptx);
  text_format(&message, "recipe=%s,", module->recipes.items[0]);
  report_inquire("load", &message, &answer);
  text_put(&answer, "");
  return answer;
}

static Span fatbin_in(const Text *answer) {
  const size_t start = MIN(strlen(answer->data) + 1, answer->len);
  return (Span){answer->data + start, answer->len - start};
}

static Needs needs_in(const Text *answer, const PtxModule *ptx, int function) {
  Needs needs;
  needs_read(answer->data, ptx, function, NULL, &needs, &(Diag){0});
  return needs;
}

/* Returns whether a budget has grown. */
static bool set_budgets(const Module *module, GuardTarget *targets, size_t count, const Text *plain,
                        const Text *guarded) {
  bool has_grown = false;
  for (size_t i = 0; i < count; i++) {
    const Needs before = needs_in(plain, module->ptx, targets[i].function);
    const bool spills =
        guarded &&
        needs_in(guarded, guard_ptx(module->guard), guard_twin(module->guard, i)).spill_bytes >
            before.spill_bytes;
    const int budget = guard_register_budget(&module->ptx->functions.items[targets[i].function],
                                             before.registers, spills);
    has_grown |= budget > targets[i].max_registers;
    targets[i].max_registers = MAX(targets[i].max_registers, budget);
  }
  return has_grown;
}

/* Replaces the answer with that for the guarded module. */
static void guard(Module *module, Text *answer) {
  VEC(GuardTarget) targets = {0};
  VEC_EACH (entry, module->kernels) {
    Kernel *kernel;
    if (ptx_find_function(module->ptx, (*entry)->symbol) < 0 || kernels_find(*entry, &kernel))
      continue;
    kernel->target = targets.count;
    VEC_PUSH(targets, (GuardTarget){kernel->function, kernel->is_pointer, 0});
  }
  Text guarded = {0};
  Diag diag;
  for (int pass = 0; targets.count && pass < 2; pass++) {
    if (!set_budgets(module, targets.items, targets.count, answer, pass ? &guarded : NULL) && pass)
      break;
    guard_free(module->guard);
    module->guard = guard_new(module->ptx, targets.items, targets.count,
                              &(GuardOptions){.is_for_program = true}, &diag);
    if (!module->guard) calls_refuse("%s", diag.message);
    free(guarded.data);
    guarded = assemble(module, guard_ptx(module->guard)->text);
    if (!fatbin_in(&guarded).len)
      calls_refuse("the guard's code does not assemble: %.900s", guarded.data);
  }
  if (targets.count) free(answer->data), *answer = guarded;
  free(targets.items);
}

/* Registering */

static const void *wrap(Span fatbin) {
  __fatBinC_Wrapper_t *wrapper = mem_alloc(1, sizeof *wrapper);
  *wrapper = (__fatBinC_Wrapper_t){FATBINC_MAGIC, FATBINC_VERSION,
                                   memcpy(mem_alloc(1, fatbin.len), fatbin.text, fatbin.len), NULL};
  return wrapper;
}

static const char *device_name(const Module *module, Kernel *kernel) {
  if (!module->guard || !kernel->module) return kernel->symbol;
  const GuardedKernel *twin = &module->guard->kernels.items[kernel->target];
  kernel->is_guarded = !twin->has_children;
  state.looks_up |= twin->looks_up, state.allocates |= kernel->allocates;
  return kernel->is_guarded ? guard_ptx(module->guard)->functions.items[twin->guarded].name
                            : kernel->symbol;
}

static void register_all(Module *module, const void *fatbin) {
  void **handle = ((RegisterBinary *)nvidia_function("__cudaRegisterFatBinary"))(fatbin);
  RegisterFunction *add_function = nvidia_function("__cudaRegisterFunction");
  RegisterVariable *add_variable = nvidia_function("__cudaRegisterVar"),
                   *add_managed = nvidia_function("__cudaRegisterManagedVar");
  VEC_EACH (entry, module->kernels) {
    const char *name = device_name(module, *entry);
    add_function(handle, (*entry)->stub, name, name, -1, NULL, NULL, NULL, NULL, NULL);
    const GuardedKernel *twin = state_twin(*entry);
    if (twin && twin->words_symbol)
      add_variable(handle, twin, twin->words_symbol, twin->words_symbol, 0,
                   twin->words.count * sizeof(uint64_t), 0, 0);
  }
  bool has_managed = false;
  VEC_EACH (entry, module->variables) {
    const Variable *variable = *entry;
    if (module->ptx && ptx_find_variable(module->ptx, variable->symbol) < 0) continue;
    (variable->is_managed ? add_managed : add_variable)(handle, variable->shadow, variable->symbol,
                                                        variable->symbol, 0, variable->bytes,
                                                        variable->is_constant, 0);
    has_managed |= variable->is_managed;
  }
  ((EndRegistering *)nvidia_function("__cudaRegisterFatBinaryEnd"))(handle);
  if (has_managed) ((EndRegistering *)nvidia_function("__cudaInitModule"))(handle);
}

void gpu_load(Module *module) {
  Text answer = {0};
  if (module->ptx) {
    answer = assemble(module, module->ptx->text);
    Diag diag = {.message = "the assembler gave no code"};
    if (!fatbin_in(&answer).len) {
      const bool is_explained = module->ptx->functions.count &&
                                !needs_read(answer.data, module->ptx, 0, NULL, &(Needs){0}, &diag);
      calls_refuse("%.900s", is_explained || !*answer.data ? diag.message : answer.data);
    }
    if (report_settings()->is_guarded) guard(module, &answer);
  }
  register_all(module, module->ptx ? wrap(fatbin_in(&answer)) : module->fatbin);
  free(answer.data);
  VEC_PUSH(state.modules, module);
}

/* On the device */

void modules_prepare(Module *module, uint64_t state_address) {
  if (module->is_prepared) return;
  RELAXED;
  module->is_prepared = true;
  VEC_EACH (entry, module->variables) {
    Variable *variable = *entry;
    const bool exists = !module->ptx || ptx_find_variable(module->ptx, variable->symbol) >= 0;
    void *address = variable->is_managed ? *(void **)variable->shadow : NULL;
    /* A library's empty tags are many, and never used. */
    if (!exists ||
        (variable->bytes == 1 &&
         (strstr(variable->symbol, "4cuda3std") || strstr(variable->symbol, "6thrust"))) ||
        (!address && !nvidia_succeeds(REAL(cudaGetSymbolAddress)(&address, variable->shadow))))
      continue;
    variable->allocation = spaces_add(variable->is_managed ? MEMORY_MANAGED : MEMORY_DEVICE,
                                      address, variable->bytes, 0);
    variable->allocation->symbol = variable->symbol;
  }
  VEC_EACH (entry, module->kernels) {
    const GuardedKernel *twin = state_twin(*entry);
    if (!twin || !twin->words_symbol) continue;
    uint64_t words[twin->words.count];
    void *address;
    words_fill(twin, NULL, NULL, state_address, SHARED_TAG, words);
    if (nvidia_succeeds(REAL(cudaGetSymbolAddress)(&address, twin)))
      nvidia_copy(address, words, sizeof words);
  }
}

void gpu_find_variables(Module *module) { modules_prepare(module, state_prepare()); }

void modules_reset(void) {
  VEC_EACH (module, state.modules) (*module)->is_prepared = false;
}

const Tagged *modules_guess_launch(uint32_t tag, size_t record) {
  VEC_EACH (module, state.modules) {
    VEC_EACH (kernel, (*module)->kernels) {
      const GuardedKernel *twin = state_twin(*kernel);
      if (twin && (*kernel)->latest && (tag == SHARED_TAG) == (twin->words_symbol != NULL) &&
          (record / 2 + MAX_SITES - twin->first_site) % MAX_SITES < twin->sites.count)
        return (*kernel)->latest;
    }
  }
  return NULL;
}
