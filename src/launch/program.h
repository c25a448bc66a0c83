/* program.h: a compiled source or a module of PTX, and its kernels as loaded on a device. */
#ifndef CUSH_PROGRAM_H
#define CUSH_PROGRAM_H

#include "compile/compile.h"
#include "device/device.h"
#include "guard/run.h"
#include "model/needs.h"
#include "source/subscripts.h"

typedef struct Program Program;

typedef struct {
  Program *program;
  const Signature *signature;
  int function;       /* in the PTX */
  bool *is_pointer;   /* by parameter */
  PtxEffect *effects; /* likewise; NULL until kernel_effect asks */
  bool has_limits;
  KernelLimits limits;
  bool has_needs;
  Needs needs;
  unsigned trusted_threads; /* a block of up to so many needs no word from ptxas */
} Kernel;

struct Program {
  Device *device;
  bool is_builtin;
  int arch;       /* of a GPU whose limits it must keep to, beside the device's; or 0 */
  CompileJob job; /* owned through `arena` */
  AssembleOptions assembly;
  Compiled *compiled, *unoptimised;
  VEC(SourceLine) bad_subscripts; /* of `unoptimised`, as SimBuild takes them */
  bool has_debug_info;
  DebugInfo debug_info;
  bool has_tried_fuller;
  Compiled *fuller; /* another unoptimised build, if that one's debug information falls short */
  DebugInfo fuller_info;
  Sources sources;       /* its owner adds them */
  Subscripts subscripts; /* of the PTX that has the debug information */
  Kernel *kernels;       /* one for each of compiled->kernels */
  Guard *guard;          /* NULL until it is needed */
  DeviceModule *module;
  DeviceModule *twins;     /* has the guarded kernels, and may be `module` */
  const PtxModule *loaded; /* the PTX of `module`: the compiler's, or the guard's */
  Arena arena;
};

/* Returns a program that the caller owns, or NULL. `job->arch` is taken from the device, and
 * nothing of `job` is borrowed but the context of its backend. */
Program *program_new(Device *device, const CompileJob *job, bool is_builtin, CompileLogs *logs,
                     Diag *diag);
/* Accepts NULL. */
void program_free(Program *program);

/* Makes sure that `module` is loaded, and with `guarded` that `twins` is. */
bool program_load(Program *program, bool guarded, Diag *diag);

/* Whether the user declared the variable at file scope, as __device__ or __constant__. */
bool program_is_global(const PtxVariable *variable);
/* Returns a global's memory, with one reference, or NULL. It is valid while the program is. */
Memory *program_variable(Program *program, int variable, Diag *diag);

/* The same source compiled without optimisation. NULL for a program that was given as PTX, and for
 * code that compiles only when optimised. */
const PtxModule *program_unoptimised(Program *program);

/* The debug information of that build, or of a program's own PTX, and that PTX; or NULL. */
const DebugInfo *program_debug_info(Program *program, const PtxModule **ptx);

/* The build of a kernel that follows its source most closely, and what is known of that build's names. */
const DebugInfo *program_source_view(Program *program, const Kernel *kernel, const PtxModule **ptx,
                                     int *function);

/* What the kernel needs and allows, unguarded; NULL on failure. */
const KernelLimits *kernel_limits(Kernel *kernel, Diag *diag);

/* Asks ptxas, once, and adds its answer to the kernel's limits. Fails if no GPU would run the kernel. */
bool kernel_ask_assembler(Kernel *kernel, Diag *diag);

/* What the kernel plainly does through this pointer parameter. */
PtxEffect kernel_effect(Kernel *kernel, int param);

#endif
