#include "device/device.h"

#include <cuda_runtime_api.h>
#include <string.h>

#include "base/ranks.h"

bool device_choice_is_valid(const char *choice) {
  if (span_starts(span_of(choice), "cuda:")) {
    const size_t digits = strspn(choice + 5, "0123456789");
    return digits && digits < 6 && !choice[5 + digits];
  }
  return !strcmp(choice, "auto") || !strcmp(choice, "sim") || !strcmp(choice, "cuda");
}

static int count_gpus(void) {
  int count = 0;
  return cudaGetDeviceCount(&count) || !count ? 1 : count;
}

/* The ranks of one machine take the visible GPUs in turn. If none opens, `diag` is the first's. */
static Device *open_any_gpu(Diag *diag) {
  const int count = count_gpus(), first = ranks_find().local_rank % count;
  Device *gpu = device_open_cuda(first, diag);
  for (int i = 1; !gpu && i < count; i++) gpu = device_open_cuda((first + i) % count, &(Diag){0});
  if (gpu) *diag = (Diag){0};
  return gpu;
}

static bool check_choice(const char *choice, Diag *diag) {
  *diag = (Diag){0};
  return device_choice_is_valid(choice) ||
         diag_fail(diag, 0, "the device must be auto, sim, cuda or cuda:N; got '%s'", choice);
}

int device_find_gpu(const char *choice, int *arch, bool *is_needed, Diag *diag) {
  *is_needed = strcmp(choice, "auto") != 0 && strcmp(choice, "sim") != 0;
  if (!check_choice(choice, diag) || !strcmp(choice, "sim") ||
      (!*is_needed && !device_has_driver()))
    return -1;
  const char *colon = strchr(choice, ':');
  const int index =
      colon ? (int)strtol(colon + 1, NULL, 10) : ranks_find().local_rank % count_gpus();
  return (*arch = device_probe_cuda(index, diag)) ? index : -1;
}

Device *device_open(const char *choice, Diag *diag) {
  if (!check_choice(choice, diag)) return NULL;
  if (!strcmp(choice, "sim")) return device_open_sim();
  const char *colon = strchr(choice, ':');
  Device *gpu =
      colon ? device_open_cuda((int)strtol(colon + 1, NULL, 10), diag) : open_any_gpu(diag);
  if (gpu || strcmp(choice, "auto") != 0) return gpu;
  if (!device_has_driver()) *diag = (Diag){0};
  return device_open_sim();
}

Memory *device_allocation_at(const Device *device, uint64_t address) {
  Memory *ending = NULL;
  for (Memory *memory = device->allocations; memory; memory = memory->next) {
    if (address - memory->address < memory->bytes) return memory;
    if (address - memory->address == memory->bytes) ending = memory;
  }
  return ending;
}

static Memory **list_of(const Memory *memory) {
  return memory->is_variable ? &memory->device->variables : &memory->device->allocations;
}

/* Returns a copy with one reference, which is in its device's list. */
static Memory *enlist(Memory record) {
  Memory *memory = mem_alloc(1, sizeof *memory);
  *memory = record;
  memory->references = 1;
  memory->next = *list_of(memory);
  if (memory->next) memory->next->previous = memory;
  return *list_of(memory) = memory;
}

Memory *device_variable(Device *device, uint64_t address, size_t bytes) {
  return enlist(
      (Memory){.device = device, .address = address, .bytes = bytes, .is_variable = true});
}

Memory *device_allocate(Device *device, size_t bytes, Diag *diag) {
  uint64_t address;
  if (!device->ops->allocate(device, bytes, &address, diag)) return NULL;
  device->live_bytes += bytes;
  device->generation++;
  return enlist((Memory){.device = device, .address = address, .bytes = bytes, .is_fresh = true});
}

void memory_free(Memory *memory) {
  if (memory->is_freed) return;
  memory->is_freed = true;
  *(memory->previous ? &memory->previous->next : list_of(memory)) = memory->next;
  if (memory->next) memory->next->previous = memory->previous;
  if (memory->is_variable) return;
  Device *device = memory->device;
  device->ops->free(device, memory->address);
  device->live_bytes -= memory->bytes;
  device->generation++;
}

void memory_release(Memory *memory) {
  if (!memory || --memory->references) return;
  memory_free(memory);
  free(memory);
}

bool memory_is_usable(const Memory *memory, Diag *diag) {
  if (memory->is_freed) return diag_fail(diag, 0, "the buffer was freed");
  const char *loss = memory->device->loss;
  return !loss ||
         diag_fail(diag, 0, "the buffer was lost when %s and destroyed the GPU's context", loss);
}
