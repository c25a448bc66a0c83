/* arguments.h: checks a launch's arguments against the kernel's signature, and packs them.
 *
 * Each call sets one parameter, or fails with the cause alone: the caller names the argument. */
#ifndef CUSH_ARGUMENTS_H
#define CUSH_ARGUMENTS_H

#include "launch/program.h"

enum { MAX_ARGUMENTS = 256, MAX_PARAM_BYTES = 32764 };

/* Needs no initialising beyond `kernel` and `is_indirect`, since every parameter is set before a launch. */
typedef struct {
  Kernel *kernel;
  ArrayArgument arrays[MAX_ARGUMENTS];
  bool is_indirect[MAX_ARGUMENTS];
  _Alignas(16) uint8_t params[MAX_PARAM_BYTES];
} Arguments;

/* A run of elements in device memory. */
typedef struct {
  Memory *memory;
  uint64_t address;
  size_t bytes;
  Dtype dtype;
} View;

bool arguments_set_integer(Arguments *arguments, int index, int64_t value, Diag *diag);
bool arguments_set_float(Arguments *arguments, int index, double value, Diag *diag);
bool arguments_set_bytes(Arguments *arguments, int index, Span bytes, Diag *diag);
/* With NULL, passes a null pointer. For a T ** parameter, `view` holds the pointers. */
bool arguments_set_view(Arguments *arguments, int index, const View *view, Diag *diag);

/* For an untyped pointer. The kernel may reach from there to the end of the allocation. */
bool arguments_set_address(Arguments *arguments, int index, uint64_t address, Diag *diag);

/* Whether the view may stand where the parameter's pointer leads. */
bool arguments_view_fits(const Param *param, const View *view, Diag *diag);

/* Says why a number does not fit the dtype, and returns false. */
bool arguments_refuse_integer(Dtype dtype, int64_t value, Diag *diag);
bool arguments_refuse_float(Dtype dtype, double value, Diag *diag);

#endif
