/* gpu.h: what the rest of the runtime asks of src/runtime/gpu/, when the program runs on a GPU.
 *
 * There the shell preloads libcush_gpu.so, whose functions have the names of this library's and all lead to
 * gpu/forward.c. That passes each call on to NVIDIA's library. It runs this library's function of the same
 * name only for its checks, and so those do no work on a GPU. */
#ifndef CUSH_RUNTIME_GPU_H
#define CUSH_RUNTIME_GPU_H

#include "runtime/kernels.h"
#include "runtime/report.h"

static inline bool gpu_is_used(void) { return report_settings()->is_on_gpu; }

/* Whether this thread is inside one of NVIDIA's libraries. It needs no lock. */
bool gpu_is_calling(void);
/* From the checks of a call: it would do harm beyond so many bytes, which may be 0. */
void gpu_limit_call(size_t bytes);
/* Whether the program has destroyed that stream or event. */
bool gpu_was_destroyed(const void *handle);

/* As allocations_near. Memory that a library made gets an allocation that lasts for some more calls. */
Allocation *gpu_allocation_near(uint64_t address);
/* Whether the program got that address from CUDA. It needs no lock. */
bool gpu_has_address(uint64_t address);
/* Whether the program may have memory that neither this library nor the driver can tell of. */
bool gpu_has_unknown_memory(void);
/* Fills a new region with the bytes, for the caller to free. NULL if that fails. */
SimRegion *gpu_fetch(const Allocation *allocation);

/* Guards and assembles the module, and gives it to NVIDIA's runtime. */
void gpu_load(Module *module);
/* Gives each of its variables an allocation. */
void gpu_find_variables(Module *module);
/* Returns the text of one module for that of several files. */
Text gpu_link(Span linked);

/* In a signal handler: has another thread stop the kernels and end the program. False if none has run. */
bool gpu_stop(Call interrupted);
/* Tells what the guard has found and not yet told. */
void gpu_conclude(void);

#endif
