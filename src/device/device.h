/* device.h: something that holds memory and runs kernels: a GPU, or the simulator.
 *
 * Work is done in the order in which it was asked for. Only reading and waiting block, so a GPU
 * may report one call's failure from a later one. */
#ifndef CUSH_DEVICE_H
#define CUSH_DEVICE_H

#include "compile/assemble.h"
#include "device/algorithms.h"
#include "model/tensor_map.h"
#include "model/texture.h"
#include "sim/sim.h"

typedef struct Device Device;
typedef struct DeviceModule DeviceModule;

/* An allocation, or a module's variable. */
typedef struct Memory {
  Device *device;
  uint64_t address;
  size_t bytes;
  bool is_fresh;    /* nothing can have written it */
  bool is_variable; /* its module owns the bytes */
  bool is_freed;
  int references;
  struct Memory *previous, *next;
} Memory;

typedef struct {
  const char *kind; /* "cuda" or "sim" */
  char name[256];
  int index, arch, multiprocessors;
  size_t total_bytes, max_shared_bytes;
  bool checks_fully; /* `full` is the default check */
} DeviceInfo;

typedef struct {
  int registers; /* 0 where not known */
  unsigned max_threads;
  size_t shared_bytes, local_bytes;
} KernelLimits;

/* Bytes that are made piece by piece, on their way to a device. */
typedef struct {
  /* Puts the source's bytes from `offset_bytes` at `to`. Several threads may call it at once. */
  bool (*read)(void *context, void *to, size_t offset_bytes, size_t bytes, Diag *);
  void *context;
} ByteSource;

typedef struct {
  void (*close)(Device *);
  bool (*allocate)(Device *, size_t bytes, uint64_t *address, Diag *);
  void (*free)(Device *, uint64_t address);
  size_t (*free_bytes)(Device *);
  bool (*write)(Device *, uint64_t to, const void *from, size_t bytes, Diag *);
  bool (*read)(Device *, void *to, uint64_t from, size_t bytes, Diag *);
  /* Like `read`, into memory of the device's own, which holds the bytes until its next use. Leaves
   * `bytes_at` NULL when there are too many for that. */
  bool (*peek)(Device *, const void **bytes_at, uint64_t from, size_t bytes, Diag *);
  /* Like `write`, as fast as the host's cores can make the bytes. Stops at the first failure. */
  bool (*upload)(Device *, uint64_t to, ByteSource from, size_t bytes, Diag *);
  /* The ranges do not overlap. */
  bool (*copy)(Device *, uint64_t to, uint64_t from, size_t bytes, Diag *);
  bool (*fill)(Device *, uint64_t to, uint8_t value, size_t bytes, Diag *);
  /* A job has at least one element. */
  bool (*sort)(Device *, SortJob *, Diag *);
  bool (*scan)(Device *, const ScanJob *, Diag *);
  bool (*multiply)(Device *, const ProductJob *, Diag *);
  /* Counts the elements of the range that nothing can have written, and gives the first one's number. */
  size_t (*count_unwritten)(const Memory *, uint64_t address, size_t count, size_t element_bytes,
                            size_t *first);
  bool (*wait)(Device *, Diag *);
  /* A word that a kernel can set and the host can read with no copy. */
  volatile uint32_t *(*signal)(Device *, uint64_t *address, Diag *);

  /* The module borrows `ptx`. Functions and variables go by their numbers in it. */
  DeviceModule *(*load)(Device *, const PtxModule *ptx, const AssembleOptions *, Diag *);
  void (*unload)(DeviceModule *);
  bool (*variable)(DeviceModule *, int variable, uint64_t *address, Diag *);
  bool (*limits)(DeviceModule *, int kernel, KernelLimits *, Diag *);
  /* With a `stop`, waits for the kernel, and asks it to stop at its timeout or Ctrl-C. */
  bool (*launch)(DeviceModule *, int kernel, const LaunchRequest *, const LaunchStop *stop, Diag *);
  /* Runs a kernel of `ptx` in the simulator, on this device's memory and this module's variables.
   * `ptx` is the module's own, or another build of its source. The device fills in the
   * toolkit and the binder of `build`. */
  bool (*simulate)(DeviceModule *, const PtxModule *ptx, SimBuild build, int kernel,
                   const LaunchRequest *, const SimOptions *, Diag *);
  /* Frees all that kernels have allocated, and unless `bytes` is 0 gives their heap that size. */
  bool (*reset_heap)(Device *, size_t bytes, Diag *);
  /* Fills a new region of that size with the bytes, and with what is known of which were written. */
  bool (*fetch)(const Memory *, SimRegion *into, Diag *);
} DeviceOps;

/* For a device whose kernels do not read a Texture or a TensorMap as it is. */
typedef struct DeviceTexture DeviceTexture;
typedef struct {
  DeviceTexture *(*new_texture)(Device *, const Texture *, Diag *);
  void (*free_texture)(DeviceTexture *);
  /* These two copy the texels from the image's memory, and back. */
  bool (*load_texture)(DeviceTexture *, uint64_t *handle, Diag *);
  bool (*store_texture)(DeviceTexture *, Diag *);
  bool (*encode_map)(Device *, const TensorMap *, void *out, Diag *);
} NativeOps;

struct Device {
  const DeviceOps *ops;
  const NativeOps *natives; /* or NULL */
  DeviceInfo info;
  Memory *allocations; /* the live ones */
  Memory *variables;   /* those of modules' variables that something refers to */
  size_t live_bytes;
  uint64_t generation; /* changes with every allocation and release */
  const char *loss;    /* what destroyed the GPU's context and all of its memory, or NULL */
};

/* `choice` is "auto", "sim", "cuda" or "cuda:N". With no N, the process's local rank picks, and
 * a GPU that cannot be used gives way to the next. */
bool device_choice_is_valid(const char *choice);

/* Returns a device that the caller closes, or NULL. When "auto" passes over a GPU whose driver is
 * installed, `diag` says why; otherwise success leaves its message empty. */
Device *device_open(const char *choice, Diag *diag);

/* The GPU that device_open would try first, with its `arch`, or -1. It makes no context there. `diag` is set
 * as by device_open; `*is_needed` says whether the simulator will not do. */
int device_find_gpu(const char *choice, int *arch, bool *is_needed, Diag *diag);

/* Returns memory with one reference, or NULL. */
Memory *device_allocate(Device *device, size_t bytes, Diag *diag);
Memory *device_variable(Device *device, uint64_t address, size_t bytes);
/* The live allocation that holds the address or ends at it, or NULL. */
Memory *device_allocation_at(const Device *device, uint64_t address);
/* Gives the bytes back now; the record stays until its last reference goes. */
void memory_free(Memory *memory);
/* Accepts NULL. */
void memory_release(Memory *memory);
/* Fails, saying why, when the bytes are gone. */
bool memory_is_usable(const Memory *memory, Diag *diag);

/* Whether NVIDIA's driver is installed, with or without a GPU that can be used. */
bool device_has_driver(void);

/* The two implementations. */
Device *device_open_cuda(int index, Diag *diag);
Device *device_open_sim(void);
/* The `arch` of a GPU that can be used, or 0. */
int device_probe_cuda(int index, Diag *diag);

#endif
