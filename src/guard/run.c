/* The host's side of a guarded launch. A clean one copies and clears nothing: a kernel that faults
 * says so through a word of mapped memory. */
#include "guard/run.h"

#include <string.h>

#include "guard/layout.h"

struct GuardState {
  Device *device;
  Memory *memory, *table;
  uint64_t table_generation;
  volatile uint32_t *signal;
};

GuardState *guard_state_new(Device *device, Diag *diag) {
  GuardState *state = mem_alloc(1, sizeof *state);
  StateHeader header = {0};
  state->device = device;
  if ((state->signal = device->ops->signal(device, &header.signal_address, diag)) &&
      (state->memory = device_allocate(device, sizeof(DeviceState), diag)) &&
      device->ops->fill(device, state->memory->address, 0, sizeof(DeviceState), diag) &&
      device->ops->write(device, state->memory->address, &header, sizeof header, diag))
    return state;
  guard_state_free(state);
  return NULL;
}

void guard_state_free(GuardState *state) {
  if (!state) return;
  memory_release(state->memory);
  memory_release(state->table);
  free(state);
}

static bool update_table(GuardState *state, Diag *diag) {
  Device *device = state->device;
  if (state->table && state->table_generation == device->generation) return true;
  VEC(Extent) extents = {0};
  VEC_PUSH(extents, (Extent){0});
  for (const Memory *memory = device->allocations; memory; memory = memory->next)
    if (memory != state->memory && memory != state->table)
      VEC_PUSH(extents, (Extent){memory->address, memory->bytes});
  const size_t bytes = words_finish_table(extents.items, extents.count);
  if (!state->table || state->table->bytes < bytes) {
    memory_release(state->table);
    state->table = device_allocate(device, 2 * bytes, diag);
  }
  const bool ok =
      state->table &&
      device->ops->write(device, state->table->address, extents.items, bytes, diag) &&
      device->ops->write(device, state->memory->address + offsetof(StateHeader, table_address),
                         &state->table->address, sizeof(uint64_t), diag);
  state->table_generation = ok ? device->generation : 0;
  free(extents.items);
  return ok;
}

static bool collect(GuardState *state, const Guard *guard, const GuardedKernel *kernel,
                    const LaunchRequest *request, Diag *diag) {
  Device *device = state->device;
  const uint64_t records_address = state->memory->address + offsetof(DeviceState, records);
  const size_t count = 2 * kernel->sites.count, bytes = MAX(count, 1) * sizeof(FaultRecord);
  FaultRecord *records = mem_alloc(1, bytes);
  const bool ok = device->ops->read(device, records, records_address, bytes, diag) &&
                  device->ops->fill(device, records_address, 0, bytes, diag) &&
                  device->ops->fill(device, state->memory->address, 0,
                                    offsetof(StateHeader, signal_address), diag) &&
                  device->ops->wait(device, diag);
  for (size_t i = 0; ok && i < count; i++)
    if (records[i].count) records_add_finding(guard, kernel, request, i, records[i]);
  *state->signal = 0;
  free(records);
  return ok;
}

static bool pass_words(const GuardState *state, const Guard *guard, const GuardedKernel *kernel,
                       DeviceModule *module, const LaunchRequest *request, Diag *diag) {
  Device *device = state->device;
  Extent bounds[kernel->pointers.count + 1];
  uint64_t words[kernel->words.count], address;
  for (size_t i = 0; i < kernel->pointers.count; i++) {
    const ArrayArgument *array = &request->arrays[kernel->pointers.items[i].param];
    bounds[i] = (Extent){array->address, array->label.bytes};
  }
  words_fill(kernel, request->params, bounds, state->memory->address, 1, words);
  if (kernel->words_symbol)
    return device->ops->variable(module, ptx_find_variable(guard->ptx, kernel->words_symbol),
                                 &address, diag) &&
           device->ops->write(device, address, words, sizeof words, diag);
  const size_t own_bytes = guard->original->functions.items[kernel->original].param_bytes;
  memcpy((char *)request->params + ROUND_UP(own_bytes, sizeof *words), words, sizeof words);
  return true;
}

bool guard_launch(GuardState *state, const Guard *guard, size_t target, DeviceModule *module,
                  const LaunchRequest *request, Diag *diag) {
  const GuardedKernel *kernel = &guard->kernels.items[target];
  if (kernel->has_children)
    return state->device->ops->launch(module, kernel->original, request, NULL, diag);
  if ((kernel->looks_up && !update_table(state, diag)) ||
      !pass_words(state, guard, kernel, module, request, diag))
    return false;

  LaunchRequest guarded = *request;
  guarded.is_pointer = kernel->is_pointer;
  guarded.is_indirect = NULL;
  const LaunchStop stop = {state->memory->address + offsetof(StateHeader, stop), state->signal};
  return state->device->ops->launch(module, kernel->guarded, &guarded, &stop, diag) &&
         (!*state->signal || collect(state, guard, kernel, request, diag));
}
