/* What nvcc's code registers before main: each file's PTX, kernels and variables. PTX is read only when
 * something of it is used. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "runtime/gpu.h"

enum { EARLY_PTX_BYTES = 8 << 20 };

struct Unit {
  const char *ptx, *recipe; /* NULL for a file that cush did not build */
  int version;
  bool is_relocatable;
  Module *module;
  const void *fatbin; /* of such a file */
};

static struct {
  VEC(Unit *) units;
  VEC(Kernel *) kernels;
  VEC(Variable *) variables;
  Map kernel_numbers, variable_numbers;
} state;

EXPORTED void **__cushRegisterUnit(const char *ptx, const char *recipe, int version,
                                   bool is_relocatable, bool has_thread_streams) {
  LOCKED(__func__);
  Unit *unit = mem_alloc(1, sizeof *unit);
  *unit = (Unit){ptx, recipe, version, is_relocatable, NULL, NULL};
  VEC_PUSH(state.units, unit);
  if (has_thread_streams) streams_use_thread_defaults();
  return (void **)unit;
}

EXPORTED void **__cudaRegisterFatBinary(const void *fatbin) {
  Unit *unit = (Unit *)__cushRegisterUnit(NULL, NULL, 0, false, false);
  unit->fatbin = fatbin;
  return (void **)unit;
}
EXPORTED void __cudaRegisterFatBinaryEnd(void) {}
EXPORTED void __cudaUnregisterFatBinary(void) {}

EXPORTED void __cudaRegisterFunction(Unit *unit, const void *stub,
                                     __attribute__((unused)) char *function, const char *symbol) {
  LOCKED(__func__);
  Kernel *kernel = mem_alloc(1, sizeof *kernel);
  *kernel = (Kernel){.stub = stub,
                     .symbol = symbol,
                     .unit = unit,
                     .unit_has_ptx = unit->ptx != NULL,
                     .max_dynamic_bytes = SIZE_MAX,
                     .carveout = -1};
  map_set(&state.kernel_numbers, (Span){0}, (uintptr_t)stub, (int)state.kernels.count);
  map_set(&state.kernel_numbers, (Span){0}, (uintptr_t)kernel, (int)state.kernels.count);
  VEC_PUSH(state.kernels, kernel);
}

EXPORTED void __cudaRegisterVar(Unit *unit, const void *shadow,
                                __attribute__((unused)) char *address, const char *symbol,
                                __attribute__((unused)) int is_extern, size_t bytes,
                                int is_constant) {
  LOCKED(__func__);
  Variable *variable = mem_alloc(1, sizeof *variable);
  *variable = (Variable){shadow, symbol, unit, bytes, .is_constant = is_constant};
  map_set(&state.variable_numbers, (Span){0}, (uintptr_t)shadow, (int)state.variables.count);
  VEC_PUSH(state.variables, variable);
}

EXPORTED void __cudaRegisterManagedVar(Unit *unit, const void *pointer, char *address,
                                       const char *symbol, int is_extern, size_t bytes) {
  LOCKED(__func__);
  __cudaRegisterVar(unit, pointer, address, symbol, is_extern, bytes, false);
  VEC_LAST(state.variables)->is_managed = true;
}

/* Loading */

static SimRegion *bind_managed(void *module, const PtxVariable *declared) {
  VEC_EACH (variable, ((Module *)module)->variables) {
    if (!(*variable)->is_managed || strcmp((*variable)->symbol, declared->name) != 0) continue;
    Allocation *allocation = allocations_new(MEMORY_MANAGED, declared->bytes, NULL);
    if (!allocation) return NULL;
    memset(allocation->region->data, 0, declared->bytes);
    if (declared->initial_bytes)
      memcpy(allocation->region->data, declared->initial, declared->initial_bytes);
    return allocation->region;
  }
  return NULL;
}

static void place_variable(Variable *variable) {
  const Module *module = variable->unit->module;
  const int id = ptx_find_variable(module->ptx, variable->symbol);
  if (id < 0) return;
  Diag diag;
  SimRegion *region = sim_variable(module->sim, id, &diag);
  if (!region) calls_refuse("%s", diag.message);
  variable->allocation = allocations_adopt(region, variable->symbol);
  if (variable->is_managed) *(void **)variable->shadow = (void *)region->address;
}

static void read_sources(Module *module) {
  VEC_EACH (path, module->ptx->files) {
    struct stat about;
    Text text = {0};
    if (*path && !ptx_is_library_file(*path, NULL) && !stat(*path, &about) &&
        S_ISREG(about.st_mode) && file_read(*path, &text))
      sources_add(&module->sources, *path, text_span(&text));
    free(text.data);
  }
}

static void gather(Module *module) {
  VEC_EACH (kernel, state.kernels)
    if ((*kernel)->unit->module == module) VEC_PUSH(module->kernels, *kernel);
  VEC_EACH (variable, state.variables)
    if ((*variable)->unit->module == module) VEC_PUSH(module->variables, *variable);
}

static void load(Unit *unit) {
  if (unit->module) return;
  if (!unit->ptx && gpu_is_used()) {
    (unit->module = mem_alloc(1, sizeof(Module)))->fatbin = unit->fatbin;
    gather(unit->module);
    return gpu_load(unit->module);
  }
  if (!unit->ptx)
    calls_refuse(
        "this kernel or variable is in a file that was compiled without cush; compile that file "
        "with cush-nvcc");
  if (unit->version != CUDART_VERSION / 1000)
    calls_refuse(
        "the program was compiled with CUDA %d, and cush with CUDA %d; build cush again with that "
        "toolkit",
        unit->version, CUDART_VERSION / 1000);
  Module *module = mem_alloc(1, sizeof *module);
  module->is_relocatable = unit->is_relocatable;
  Text text = {0};
  VEC_EACH (entry, state.units) {
    Unit *part = *entry;
    if (part != unit && (part->module || !part->is_relocatable || !unit->is_relocatable)) continue;
    text_put(&text, text.len ? PTX_LINK : "");
    text_put(&text, part->ptx);
    VEC_PUSH(module->recipes, part->recipe);
    part->module = module;
  }
  if (gpu_is_used() && module->recipes.count > 1) {
    const Text linked = gpu_link(text_span(&text));
    free(text.data);
    text = linked;
  }
  Diag diag;
  if (!(module->ptx = ptx_parse(text.data, text.len, &diag)))
    calls_refuse("cush cannot read line %d of the program's PTX: %s", diag.line, diag.message);
  free(text.data);
  read_sources(module);
  gather(module);
  if (gpu_is_used()) return gpu_load(module);
  module->sim = sim_module_new(allocations_memory(), module->ptx,
                               &(SimBuild){.bind = bind_managed, .bind_context = module});
  VEC_EACH (variable, module->variables) place_variable(*variable);
}

void units_load_for(const void *address) {
  const Kernel *kernel = units_kernel_at(address);
  const int number = kernel ? -1 : map_get(&state.variable_numbers, (Span){0}, (uintptr_t)address);
  if (kernel || number >= 0) load(kernel ? kernel->unit : state.variables.items[number]->unit);
}

void units_load_early(void) {
  static size_t count, bytes;
  for (; count < state.units.count; count++) {
    Unit *unit = state.units.items[count];
    if (unit->ptx && (bytes += strlen(unit->ptx)) <= EARLY_PTX_BYTES) load(unit);
  }
}

EXPORTED char __cudaInitModule(Unit *unit) {
  LOCKED(__func__);
  load(unit);
  return 1;
}

/* Kernels */

Kernel *units_kernel_at(const void *function) {
  const int number = map_get(&state.kernel_numbers, (Span){0}, (uintptr_t)function);
  return number < 0 ? NULL : state.kernels.items[number];
}

void units_alias(const void *handle, const void *stub) {
  map_set(&state.kernel_numbers, (Span){0}, (uintptr_t)handle,
          map_get(&state.kernel_numbers, (Span){0}, (uintptr_t)stub));
}

cudaError_t kernels_find(const void *function, Kernel **out) {
  Kernel *kernel = *out = units_kernel_at(function);
  if (!kernel) return calls_fail(cudaErrorInvalidResourceHandle, "the function is not a kernel");
  load(kernel->unit);
  if (kernel->module) return cudaSuccess;
  const PtxModule *ptx = kernel->unit->module->ptx;
  kernel->function = ptx ? ptx_find_function(ptx, kernel->symbol) : -1;
  if (kernel->function < 0)
    return calls_fail(cudaErrorInvalidDeviceFunction,
                      "the device's code has no such kernel, as when it depends on __CUDA_ARCH__");
  kernel->module = kernel->unit->module;
  kernel->recipe = kernel->unit->recipe;
  kernel->source = &ptx->functions.items[kernel->function];
  kernels_study(kernel);
  return cudaSuccess;
}

EXPORTED cudaError_t __cudaGetKernel(const void **handle, const void *stub) {
  *handle = stub;
  return cudaSuccess;
}

cudaError_t cudaGetKernel(cudaKernel_t *kernelPtr, const void *entryFuncAddr) {
  API_CALL;
  NEED(kernelPtr);
  return kernels_find(entryFuncAddr, kernelPtr);
}

/* Variables */

/* The program names a managed variable by its own address. */
static cudaError_t find_variable(const void *symbol, const Allocation **out) {
  const int number = map_get(&state.variable_numbers, (Span){0}, (uintptr_t)symbol);
  const Variable *variable = number >= 0 ? state.variables.items[number] : NULL;
  if (variable) load(variable->unit);
  VEC_EACH (entry, state.variables)
    if (gpu_is_used() &&
        (variable ? *entry == variable : (*entry)->is_managed && (*entry)->unit->module))
      gpu_find_variables((*entry)->unit->module);
  *out = variable ? variable->allocation : allocations_near((uintptr_t)symbol);
  if (*out && (*out)->symbol && (number >= 0 || (*out)->kind == MEMORY_MANAGED)) return cudaSuccess;
  calls_fail(cudaErrorInvalidSymbol,
             "the symbol is no __device__ or __constant__ variable; pass the variable itself, with "
             "no & and no quotes");
  return cudaErrorInvalidSymbol;
}

cudaError_t cudaGetSymbolAddress(void **devPtr, const void *symbol) {
  API_CALL;
  const Allocation *allocation;
  NEED(devPtr);
  TRY(find_variable(symbol, &allocation));
  *devPtr = (void *)allocation->address;
  return cudaSuccess;
}

cudaError_t cudaGetSymbolSize(size_t *size, const void *symbol) {
  API_CALL;
  const Allocation *allocation;
  NEED(size);
  TRY(find_variable(symbol, &allocation));
  *size = allocation->bytes;
  return cudaSuccess;
}
