/* guard.h: rewrites PTX so that a GPU refuses bad accesses and can be stopped. */
#ifndef CUSH_GUARD_H
#define CUSH_GUARD_H

#include "model/launch.h"

/* A module's guarded kernels. */
typedef struct Guard Guard;

typedef struct {
  int function;
  const bool *is_pointer; /* by parameter */
  int max_registers;      /* of the twin; 0 leaves it to the assembler */
} GuardTarget;

typedef struct {
  const char *toolkit_folder; /* lines of files under it are not the user's */
  bool keeps_originals;       /* else they may be left empty, which saves assembling them */
  /* The host gives bounds to each pointer among the parameters, inside structs too, and they may start
   * before it. Launches run side by side. */
  bool is_for_program;
} GuardOptions;

/* Returns a guard that the caller owns, or NULL. It borrows `ptx` and each `is_pointer`. */
Guard *guard_new(const PtxModule *ptx, const GuardTarget *targets, size_t count,
                 const GuardOptions *options, Diag *diag);
/* Accepts NULL. */
void guard_free(Guard *guard);

/* The original module, and after it the guarded kernels. */
const PtxModule *guard_ptx(const Guard *guard);
/* The number of a target's guarded twin in that PTX. */
int guard_twin(const Guard *guard, size_t target);
/* The first instruction in a target that the guard cannot check; empty when it checks them all. */
Span guard_unchecked(const Guard *guard, size_t target);

/* The checks take registers. This is how many a twin may have, to run as many threads at once as its
 * original; or with `spills`, since that made it spill. */
int guard_register_budget(const PtxFunction *original, int registers, bool spills);

#endif
