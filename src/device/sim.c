/* The simulator as a device. All of its work is done by the time a call returns. */
#include <stdio.h>
#include <string.h>

#include "compile/toolkit.h"
#include "device/device.h"
#include "device/host_algorithms.h"
#include "sim/memory.h"

typedef struct {
  Device base;
  SimMemory *memory;
  SimRegion *signal;
} SimDevice;

struct DeviceModule {
  SimDevice *device;
  const PtxModule *ptx;
  SimModule *code;
};

static SimMemory *memory_of(Device *device) { return ((SimDevice *)device)->memory; }

static SimRegion *locate(Device *device, uint64_t address, size_t *offset_bytes) {
  SimRegion *region = sim_region_at(memory_of(device), address);
  *offset_bytes = address - region->address;
  return region;
}

static void close_device(Device *device) {
  sim_memory_free(memory_of(device));
  free(device);
}

static bool allocate(Device *device, size_t bytes, uint64_t *address, Diag *diag) {
  const SimRegion *region = sim_allocate(memory_of(device), bytes, diag);
  if (region) *address = region->address;
  return region != NULL;
}

static void release(Device *device, uint64_t address) {
  sim_free(memory_of(device), sim_region_at(memory_of(device), address));
}

static size_t free_bytes(Device *device) { return sim_free_bytes(memory_of(device)); }

static bool write_bytes(Device *device, uint64_t to, const void *from, size_t bytes, Diag *diag) {
  (void)diag;
  size_t offset;
  SimRegion *region = locate(device, to, &offset);
  memcpy(region->data + offset, from, bytes);
  sim_mark_written(region, offset, bytes);
  return true;
}

static bool read_bytes(Device *device, void *to, uint64_t from, size_t bytes, Diag *diag) {
  (void)diag;
  size_t offset;
  const SimRegion *region = locate(device, from, &offset);
  memcpy(to, region->data + offset, bytes);
  return true;
}

static bool peek(Device *device, const void **bytes_at, uint64_t from, size_t bytes, Diag *diag) {
  (void)bytes, (void)diag;
  size_t offset;
  const SimRegion *region = locate(device, from, &offset);
  *bytes_at = region->data + offset;
  return true;
}

static bool upload(Device *device, uint64_t to, ByteSource from, size_t bytes, Diag *diag) {
  size_t offset;
  SimRegion *region = locate(device, to, &offset);
  if (!from.read(from.context, region->data + offset, 0, bytes, diag)) return false;
  sim_mark_written(region, offset, bytes);
  return true;
}

static bool copy(Device *device, uint64_t to, uint64_t from, size_t bytes, Diag *diag) {
  size_t to_offset, from_offset;
  SimRegion *target = locate(device, to, &to_offset), *source = locate(device, from, &from_offset);
  return sim_copy(target, to_offset, source, from_offset, bytes, diag);
}

static bool fill(Device *device, uint64_t to, uint8_t value, size_t bytes, Diag *diag) {
  (void)diag;
  size_t offset;
  SimRegion *region = locate(device, to, &offset);
  sim_fill(region, offset, value, bytes);
  return true;
}

/* Turns an address into the host's. `written_bytes` from there then count as written. */
static void to_host(Device *device, uint64_t *address, size_t written_bytes) {
  size_t offset;
  SimRegion *region = locate(device, *address, &offset);
  if (written_bytes) sim_mark_written(region, offset, written_bytes);
  *address = (uintptr_t)(region->data + offset);
}

static bool sort(Device *device, SortJob *job, Diag *diag) {
  SortJob host = *job;
  for (size_t half = 0; half < 2; half++) {
    to_host(device, &host.keys[half], half * job->count * dtype_bytes(job->dtype));
    if (job->values[half])
      to_host(device, &host.values[half], half * job->count * sizeof(uint32_t));
  }
  const bool ok = host_sort(&host, diag);
  job->result = host.result;
  return ok;
}

static bool scan(Device *device, const ScanJob *job, Diag *diag) {
  ScanJob host = *job;
  to_host(device, &host.from, 0);
  to_host(device, &host.to, job->count * dtype_bytes(scan_result(job->dtype)));
  return host_scan(&host, diag);
}

static bool multiply(Device *device, const ProductJob *job, Diag *diag) {
  ProductJob host = *job;
  to_host(device, &host.a, 0);
  to_host(device, &host.b, 0);
  to_host(device, &host.c, (size_t)job->rows * (size_t)job->columns * sizeof(double));
  return host_multiply(&host, diag);
}

static size_t count_unwritten(const Memory *memory, uint64_t address, size_t count,
                              size_t element_bytes, size_t *first) {
  size_t offset, unwritten = 0;
  SimRegion *region = locate(memory->device, address, &offset);
  for (size_t at = offset, bytes;
       (bytes = sim_find_stretch(region, false, &at, offset + count * element_bytes));
       at += bytes) {
    const size_t from = (at - offset + element_bytes - 1) / element_bytes,
                 to = (at + bytes - offset) / element_bytes;
    if (!unwritten) *first = from;
    unwritten += MAX(to, from) - from;
  }
  return unwritten;
}

static bool wait_for_work(Device *device, Diag *diag) {
  (void)device, (void)diag;
  return true;
}

static volatile uint32_t *signal_word(Device *device, uint64_t *address, Diag *diag) {
  SimDevice *sim = (SimDevice *)device;
  if (!sim->signal && !(sim->signal = sim_allocate(sim->memory, sizeof(uint32_t), diag)))
    return NULL;
  sim_mark_written(sim->signal, 0, sizeof(uint32_t));
  *address = sim->signal->address;
  return (volatile uint32_t *)sim->signal->data;
}

static DeviceModule *load(Device *device, const PtxModule *ptx, const AssembleOptions *options,
                          Diag *diag) {
  (void)options, (void)diag;
  DeviceModule *module = mem_alloc(1, sizeof *module);
  *module = (DeviceModule){
      (SimDevice *)device, ptx,
      sim_module_new(memory_of(device), ptx, &(SimBuild){.toolkit_folder = toolkit_headers()})};
  return module;
}

static void unload(DeviceModule *module) {
  sim_module_free(module->code);
  free(module);
}

static bool variable(DeviceModule *module, int id, uint64_t *address, Diag *diag) {
  const SimRegion *region = sim_variable(module->code, id, diag);
  if (region) *address = region->address;
  return region != NULL;
}

static bool limits(DeviceModule *module, int kernel, KernelLimits *out, Diag *diag) {
  (void)diag;
  const unsigned bound = module->ptx->functions.items[kernel].max_threads;
  PtxReach reach = ptx_reach(module->ptx, kernel);
  *out = (KernelLimits){.local_bytes = reach.local_bytes,
                        .max_threads = bound ? bound : 1024,
                        .shared_bytes = ptx_static_shared_bytes(module->ptx, &reach)};
  ptx_reach_free(&reach);
  return true;
}

static bool launch(DeviceModule *module, int kernel, const LaunchRequest *request,
                   const LaunchStop *stop, Diag *diag) {
  const SimOptions options = {
      .watchers = checkers_for_faults, .has_other_writers = stop != NULL, .stop = stop};
  return sim_launch(module->code, kernel, request, &options, diag);
}

static SimRegion *bind_variable(void *context, const PtxVariable *wanted) {
  const DeviceModule *module = context;
  const int id = ptx_find_variable(module->ptx, wanted->name);
  Diag ignored;
  return id < 0 ? NULL : sim_variable(module->code, id, &ignored);
}

static bool simulate(DeviceModule *module, const PtxModule *ptx, SimBuild build, int kernel,
                     const LaunchRequest *request, const SimOptions *options, Diag *diag) {
  if (ptx == module->ptx && !build.named_registers)
    return sim_launch(module->code, kernel, request, options, diag);
  build.toolkit_folder = toolkit_headers();
  build.bind = bind_variable;
  build.bind_context = module;
  SimModule *other = sim_module_new(module->device->memory, ptx, &build);
  const bool ok = sim_launch(other, kernel, request, options, diag);
  sim_module_free(other);
  return ok;
}

static bool reset_heap(Device *device, size_t bytes, Diag *diag) {
  (void)diag;
  sim_clear_heap(memory_of(device));
  if (bytes) sim_set_heap(memory_of(device), bytes);
  return true;
}

static bool fetch(const Memory *memory, SimRegion *into, Diag *diag) {
  size_t offset;
  SimRegion *source = locate(memory->device, memory->address, &offset);
  return sim_copy(into, 0, source, offset, memory->bytes, diag);
}

Device *device_open_sim(void) {
  static const DeviceOps OPS = {
      close_device, allocate,        release,       free_bytes,  write_bytes, read_bytes,
      peek,         upload,          copy,          fill,        sort,        scan,
      multiply,     count_unwritten, wait_for_work, signal_word, load,        unload,
      variable,     limits,          launch,        simulate,    reset_heap,  fetch};
  SimDevice *sim = mem_alloc(1, sizeof *sim);
  sim->memory = sim_memory_new(0);
  sim->base.ops = &OPS;
  sim->base.info = (DeviceInfo){.kind = "sim",
                                .name = "simulator",
                                .arch = SIM_ARCH,
                                .multiprocessors = SIM_MULTIPROCESSORS,
                                .total_bytes = sim_free_bytes(sim->memory),
                                .max_shared_bytes = SIM_MAX_SHARED_BYTES,
                                .checks_fully = true};
  return &sim->base;
}
