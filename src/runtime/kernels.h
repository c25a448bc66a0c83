/* kernels.h: the program's kernels and variables, and launches of those kernels. */
#ifndef CUSH_RUNTIME_KERNELS_H
#define CUSH_RUNTIME_KERNELS_H

#include "model/needs.h"
#include "runtime/hazards.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10 };

typedef struct Unit Unit;
typedef struct CUkern_st Kernel;

typedef struct {
  const void *shadow; /* the host's stand-in; for a managed variable, the pointer to it */
  const char *symbol;
  Unit *unit;
  size_t bytes;
  bool is_managed, is_constant;
  Allocation *allocation;
} Variable;

/* The PTX of one file, or of all that were compiled with -rdc. */
typedef struct {
  PtxModule *ptx;
  SimModule *sim;
  VEC(const char *) recipes; /* for each file, a record of how it was compiled */
  Sources sources;
  bool is_relocatable;
  bool was_built_again;
  struct DebugBuild *debug; /* NULL until it is needed, and if it fails */
  VEC(Kernel *) kernels;
  VEC(Variable *) variables;

  /* On a GPU: */
  struct Guard *guard;
  const void *fatbin; /* in place of `ptx`, for a file that cush did not build */
  bool is_prepared;
} Module;

typedef struct Repeat Repeat;

struct CUkern_st {
  const void *stub; /* on the host */
  const char *symbol;
  Unit *unit;
  bool unit_has_ptx;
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

  /* On a GPU: */
  bool is_guarded, is_known_unchecked;
  size_t target; /* of its module's guard */
  struct Tagged *latest;
};

/* units.c: finds a loaded kernel by its stub or its handle. */
cudaError_t kernels_find(const void *function, Kernel **out);
/* NULL for what is no kernel's stub or handle. It may not be loaded. */
Kernel *units_kernel_at(const void *function);
void units_alias(const void *handle, const void *stub);
/* Loads the file that has this kernel or variable, if it is one. */
void units_load_for(const void *address);
/* Loads the first few megabytes of PTX, so that the program does not time that with its kernels. */
void units_load_early(void);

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

/* Only reads the configuration. Fails if its cluster does not suit the kernel. */
bool kernels_read_shape(const Kernel *kernel, const cudaLaunchConfig_t *config, LaunchShape *shape,
                        bool *is_cooperative, Diag *diag);

/* launch.c */
typedef struct {
  Work work;
  Kernel *kernel;
  LaunchShape shape;
  bool is_cooperative;
  _Alignas(16) uint8_t params[];
} Launch;

/* The first checks nothing. */
Launch *kernels_describe_launch(Kernel *kernel, const cudaLaunchConfig_t *config, void **args);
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
