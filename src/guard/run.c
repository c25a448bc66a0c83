/* The host's side of a guarded launch. A clean one copies and clears nothing: a kernel that faults
 * says so through a word of mapped memory. */
#include <string.h>

#include "base/interrupt.h"
#include "guard/layout.h"

#define SIGN_BIT ((uint64_t)1 << 63)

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

typedef struct {
  uint64_t address, bytes;
} Extent;

static int by_address(const void *a, const void *b) {
  const uint64_t first = ((const Extent *)a)->address, second = ((const Extent *)b)->address;
  return (first > second) - (first < second);
}

/* Its first entry is empty, so a search always ends on one. */
static bool update_table(GuardState *state, Diag *diag) {
  Device *device = state->device;
  if (state->table && state->table_generation == device->generation) return true;
  VEC(Extent) extents = {0};
  VEC_PUSH(extents, (Extent){0});
  for (const Memory *memory = device->allocations; memory; memory = memory->next)
    if (memory != state->memory && memory != state->table)
      VEC_PUSH(extents, (Extent){memory->address, memory->bytes});
  qsort(extents.items, extents.count, sizeof(Extent), by_address);
  const size_t bytes = extents.count * sizeof(Extent);
  if (!state->table || state->table->bytes < bytes) {
    memory_release(state->table);
    state->table = device_allocate(device, 2 * bytes, diag);
  }
  const bool ok =
      state->table &&
      device->ops->write(device, state->table->address, extents.items, bytes, diag) &&
      device->ops->write(device, state->memory->address + offsetof(StateHeader, table_address),
                         &(Extent){state->table->address, extents.count}, sizeof(Extent), diag);
  state->table_generation = ok ? device->generation : 0;
  free(extents.items);
  return ok;
}

static void name_array(const Guard *guard, const GuardedKernel *kernel,
                       const LaunchRequest *request, const GuardSite *site,
                       const FaultRecord *record, Finding *finding, Text *name) {
  const PtxModule *ptx = guard->original;
  const bool is_named = site->origin.kind == ORIGIN_VARIABLE || site->origin.kind == ORIGIN_LOCAL;
  const uint32_t id = is_named ? (uint32_t)site->origin.id : record->variable - 1;
  const PtxVariable *variable = id < ptx->variables.count ? &ptx->variables.items[id] : NULL;
  finding->has_array = record->base || is_named;
  finding->array = (ArrayLabel){.bytes = record->size,
                                .space = variable           ? variable->space
                                         : record->variable ? SPACE_LOCAL
                                                            : SPACE_GLOBAL};
  if (is_named && variable && variable->space == SPACE_LOCAL)
    finding->array.local = (LocalPlace){variable->name, site->origin.offset_bytes};
  if (variable && variable->space != SPACE_LOCAL && variable->space != SPACE_PARAM) {
    ptx_source_name(variable->name, name);
    finding->array.name = name->data;
    finding->array.is_dynamic = variable->space == SPACE_SHARED && variable->is_extern;
  }
  for (int i = ptx->functions.items[kernel->original].header.param_count; !variable && i--;) {
    if (!kernel->is_pointer[i]) continue;
    const ArrayArgument *given = &request->arrays[i];
    if (site->origin.kind == ORIGIN_PARAM
            ? site->origin.id == i
            : record->base && given->address == record->base && given->label.bytes == record->size)
      finding->array = given->label, finding->has_array = true;
  }
}

static void add_finding(const Guard *guard, const GuardedKernel *kernel,
                        const LaunchRequest *request, const GuardSite *site,
                        const FaultRecord *record, bool is_misaligned) {
  const uint64_t thread = ~record->inverted_thread, address = record->base + record->offset;
  Finding finding = {.cause = is_misaligned ? CAUSE_MISALIGNED : site->cause,
                     .by_guard = true,
                     .first = {.at = site->at,
                               .has_action = site->is_access,
                               .has_thread = true,
                               .action = site->action,
                               .who = {thread >> 10, thread & 1023}},
                     .count = record->count,
                     .access_bytes = site->access_bytes};
  Text name = {0};
  if (site->cause == CAUSE_LOOP && interrupt_pending()) finding.cause = CAUSE_INTERRUPT;
  if (site->cause == CAUSE_ASSERT) finding.text = site->condition;
  if (site->cause == CAUSE_STACK_OVERFLOW) finding.stack.depth = (int)record->offset;
  if (site->cause == CAUSE_RANK) {
    finding.row.index = (int64_t)record->offset, finding.row.length = (int64_t)record->size;
  } else if (site->is_access) {
    finding.align_bytes = site->align_bytes;
    name_array(guard, kernel, request, site, record, &finding, &name);
    finding.has_offset = true;
    finding.offset_bytes = (int64_t)record->offset;
    finding.least_offset_bytes = (int64_t)(~record->inverted_least ^ SIGN_BIT);
    finding.greatest_offset_bytes = (int64_t)(record->greatest ^ SIGN_BIT);
    const bool is_null =
        finding.array.space == SPACE_GLOBAL &&
        (record->base ? address < NULL_RANGE >> 8
                      : finding.has_array || address + NULL_RANGE < 2 * NULL_RANGE);
    if (finding.cause == CAUSE_RANGE)
      finding.cause = is_null ? CAUSE_NULL : finding.has_array ? CAUSE_RANGE : CAUSE_WILD;
  }
  findings_add(request->findings, &finding);
  free(name.data);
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
    if (records[i].count)
      add_finding(guard, kernel, request, &kernel->sites.items[i / 2], &records[i], i % 2);
  *state->signal = 0;
  free(records);
  return ok;
}

bool guard_launch(GuardState *state, const Guard *guard, size_t target, DeviceModule *module,
                  const LaunchRequest *request, Diag *diag) {
  const GuardedKernel *kernel = &guard->kernels.items[target];
  if (kernel->has_children)
    return state->device->ops->launch(module, kernel->original, request, NULL, diag);
  if (kernel->looks_up && !update_table(state, diag)) return false;
  const PtxFunction *original = &guard->original->functions.items[kernel->original];
  uint64_t *extra = (uint64_t *)request->params + (original->param_bytes + 7) / 8;
  for (int i = 0; i < original->header.param_count; i++)
    if (kernel->is_pointer[i]) *extra++ = request->arrays[i].label.bytes;
  for (const GuardLimit *limit = kernel->limits; limit < kernel->limits + kernel->limit_count;
       limit++) {
    const ArrayArgument *array = &request->arrays[limit->param];
    const bool has_room =
        array->label.bytes >= limit->extent_bytes && array->address % limit->align_bytes == 0;
    *extra++ = has_room ? array->label.bytes - limit->extent_bytes + 1 : 0;
  }
  *extra = state->memory->address;

  LaunchRequest guarded = *request;
  guarded.is_pointer = kernel->is_pointer;
  guarded.is_indirect = NULL;
  const LaunchStop stop = {state->memory->address + offsetof(StateHeader, stop), state->signal};
  return state->device->ops->launch(module, kernel->guarded, &guarded, &stop, diag) &&
         (!*state->signal || collect(state, guard, kernel, request, diag));
}
