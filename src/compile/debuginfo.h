/* debuginfo.h: the source's names for what PTX only numbers, from the DWARF of a build with -G. */
#ifndef CUSH_DEBUGINFO_H
#define CUSH_DEBUGINFO_H

#include "ptx/ptx.h"

/* A variable of the source that lives in a local variable of the PTX, or in a kernel's parameter. */
typedef struct {
  const char *name;
  int home; /* that variable; of a parameter, no more is known */
  size_t offset_bytes, bytes;
  uint64_t scope;   /* the same for those of one block of the source */
  bool has_members; /* it is a struct, or an array of them */
  /* Of a parameter, or for a pointer of what it leads to; NULL and 0 if not known. */
  const char *type;
  size_t type_bytes;
} SourceVariable;

typedef struct {
  VEC(SourceVariable) variables;
  Arena arena;
} DebugInfo;

/* The result is empty if the module has no debug information that can be read, or if this machine
 * lacks libdw. Release it with debuginfo_free. */
DebugInfo debuginfo_read(const PtxModule *module);
void debuginfo_free(DebugInfo *info);

/* Whether cush was built for libdw, and finds it now. */
bool debuginfo_is_available(void);

#endif
