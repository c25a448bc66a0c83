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

typedef struct SourceType SourceType;

typedef struct {
  const char *name; /* NULL for a base class, or an anonymous union */
  size_t offset_bytes;
  const SourceType *type;
  unsigned bits, shift; /* of a bit-field */
} SourceMember;

struct SourceType {
  enum { SOURCE_SCALAR, SOURCE_POINTER, SOURCE_REFERENCE, SOURCE_ARRAY, SOURCE_RECORD } kind;
  size_t bytes;
  const SourceType *element; /* of an array, or what a pointer leads to */
  size_t length;             /* of an array; 0 if it is not known */
  SourceMember *members;
  size_t member_count;
  const char *name; /* or NULL */
  char letter;      /* of a number: 'i', 'u', 'f', or 'b' for a bool */
};

/* A variable of the source that is no scalar, and one place where it is held. */
typedef struct {
  const char *name;
  const SourceType *type;
  int function;              /* in whose code it is known; -1 for all */
  const char *register_name; /* or NULL, if it is in memory: */
  int home;
  size_t offset_bytes;
} SourceHolder;

/* The instructions of a function, or of one inlined call in it. Outer ones come first. */
typedef struct {
  const char *name;
  int function, start, end;
} SourceBody;

/* A variable of the source, wherever its value is. */
typedef struct {
  const char *name;
  const SourceType *type;
  int function, body; /* -1 at file scope */
  int start, end;     /* the instructions of its scope */
  int line;
  bool is_param;
  int home; /* the variable of the PTX that it is in; or -1, and then it is in these by turns: */
  size_t offset_bytes;
  const int *registers;
  size_t register_count;
  bool is_indirect; /* they hold its address */
  bool is_constant;
  int64_t constant;
} SourceLocal;

typedef struct {
  VEC(SourceVariable) variables;
  VEC(SourceHolder) holders;
  /* Only with scopes: */
  VEC(SourceLocal) locals;
  VEC(SourceBody) bodies;
  bool **named_registers; /* as a SimBuild takes them */
  Arena arena;
} DebugInfo;

/* The result is empty if the module has no debug information that can be read, or if this machine
 * lacks libdw. Release it with debuginfo_free. */
DebugInfo debuginfo_read(const PtxModule *module, bool with_scopes);
void debuginfo_free(DebugInfo *info);

/* Whether cush was built for libdw, and finds it now. */
bool debuginfo_is_available(void);

#endif
