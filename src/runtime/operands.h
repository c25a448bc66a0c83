/* operands.h: the arrays that a library's call works on. They are checked like a kernel's, and reach the
 * host's library as dense copies in double precision. */
#ifndef CUSH_RUNTIME_OPERANDS_H
#define CUSH_RUNTIME_OPERANDS_H

#include <library_types.h>

#include "runtime/hazards.h"

enum { MAX_HOST_VALUES = 5 };

/* A matrix by columns. A vector is one row, with its increment as the `step`. */
typedef struct {
  const char *name; /* NULL for one that the call does not have */
  uint64_t address;
  cudaDataType type;
  int64_t rows, columns, step; /* in elements */
  int64_t stride;              /* to the next of a batch */
  bool is_table;               /* the address is that of a pointer to each of the batch */
  bool is_read, is_written;
  bool is_scaled; /* by the operand before it, and so not read if that is 0 */
  bool is_on_host;
  double values[MAX_HOST_VALUES]; /* of such a one, as they were at the call */
} Operand;

/* 0 for a type that is not supported. */
size_t operands_element_bytes(cudaDataType type);
static inline bool operands_is_complex(cudaDataType type) {
  return type == CUDA_C_32F || type == CUDA_C_64F;
}

/* Makes it one on the host, and reads it now. */
void operands_take_from_host(Operand *operand);

/* Returns the elements of one of the batch, for the caller to free. NULL, after a finding, if it is
 * not all inside one allocation. */
double *operands_load(const Operand *operand, int64_t nth, Call call, const Turn *turn);
void operands_store(const Operand *operand, int64_t nth, const double *values);

/* These only check bounds, and report what is outside them. The second is for a whole batch. */
bool operands_fit(const char *name, uint64_t address, size_t bytes, UseKind kind, Call call);
bool operands_all_fit(const Operand *operand, int64_t batch, Call call);

/* Checks and notes a use of bytes of device memory, and returns them or NULL. */
uint8_t *operands_open(const char *name, uint64_t address, size_t bytes, UseKind kind, Call call,
                       const Turn *turn);
void operands_close_written(uint64_t address, size_t bytes);

#endif
