/* kernels.h: the program's kernels and variables, and launches of those kernels. */
#ifndef CUSH_RUNTIME_KERNELS_H
#define CUSH_RUNTIME_KERNELS_H

#include "model/needs.h"
#include "runtime/hazards.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10 };

/* The PTX of one file, or of all that were compiled with -rdc. */
typedef struct {
  PtxModule *ptx;
  SimModule *sim;
  VEC(const char *) recipes; /* for each file, a record of how it was compiled */
  Sources sources;
  bool is_relocatable;
  bool was_built_again;
  struct DebugBuild *debug; /* NULL until it is needed, and if it fails */
} Module;

typedef struct Unit Unit;
typedef struct Repeat Repeat;

typedef struct CUkern_st {
  const void *stub; /* on the host */
  const char *symbol;
  Unit *unit;
  size_t max_dynamic_bytes;
  int carveout, cluster_policy;
  bool allows_large_clusters;

  /* The rest is set once it is loaded. */
  Module *module;
  const char *name, *recipe;
  int function;
  const PtxFunction *source;
  bool *is_pointer, *is_read; /* by parameter */
  ArrayArgument *arrays;      /* likewise, but for what a launch decides */
  bool reads_anywhere;        /* through a pointer that is not plainly one parameter */
  size_t static_shared_bytes, local_bytes;
  unsigned cluster[3]; /* that it requires, or zeros */
  bool prints, allocates;
  bool polls, signals_host, computes_floats;
  bool has_needs;
  Needs needs;
  const char *refusal;      /* why no GPU would run it, once that is known */
  unsigned trusted_threads; /* a block of up to so many needs no word from ptxas */
  uint64_t looked_steps;    /* of its unoptimised build */
  int looked_blocks;        /* that stored a number which had gone wrong */
  VEC(Repeat *) repeats;
} Kernel;

/* units.c: finds a loaded kernel by its stub or its handle. */
cudaError_t kernels_find(const void *function, Kernel **out);
/* Begins a function of the API that is about `kernel`. */
#define KERNEL_CALL(function) \
  API_CALL;                   \
  Kernel *kernel;             \
  TRY(kernels_find(function, &kernel))

/* signature.c: fills in what the kernel's PTX and its symbol tell. */
void kernels_study(Kernel *kernel);
/* Asks ptxas, if a block of that many threads might not run. With 0 it asks in any case. */
void kernels_ask_assembler(Kernel *kernel, unsigned threads);
unsigned kernels_max_threads(const Kernel *kernel);
/* How many such blocks one multiprocessor holds. */
int kernels_occupancy(const Kernel *kernel, size_t threads, size_t dynamic_bytes);

/* configure.c: fails as CUDA does if the kernel cannot be launched so. */
cudaError_t kernels_configure(Kernel *kernel, const cudaLaunchConfig_t *config, LaunchShape *shape,
                              bool *is_cooperative);

/* launch.c */
typedef struct {
  Work work;
  Kernel *kernel;
  LaunchShape shape;
  bool is_cooperative;
  _Alignas(16) uint8_t params[];
} Launch;

cudaError_t kernels_new_launch(const void *function, const cudaLaunchConfig_t *config, void **args,
                               Work **out);
static inline const PtxVariable *kernels_param(const Kernel *kernel, int index) {
  return &kernel->module->ptx->variables.items[kernel->source->header.first_param + index];
}
/* The address that a pointer parameter was given. */
uint64_t kernels_pointer(const Launch *launch, int index);

/* A GPU prints when the host waits for it. */
void kernels_flush_output(void);
void kernels_conclude(Text *out, bool is_whole);

#endif
