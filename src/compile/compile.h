/* compile.h: turns CUDA source into parsed PTX and the signatures of its kernels. */
#ifndef CUSH_COMPILE_H
#define CUSH_COMPILE_H

#include "base/dtype.h"
#include "compile/backend.h"
#include "ptx/query.h"

/* kernels/cush/probe.cuh gives these numbers to C++ types, in this order. */
typedef enum {
  PARAM_STRUCT, /* anything else that is passed by value */
  PARAM_NUMBER,
  PARAM_BOOL,
  PARAM_POINTER,
  PARAM_POINTERS, /* T ** */
  PARAM_WORDS,    /* cush::Words */
} ParamKind;

typedef struct {
  ParamKind kind;
  const char *name, *declaration; /* "side" and "int side", as far as they are known */
  size_t offset_bytes, bytes;     /* among the packed parameters */
  /* These describe the value, or for a pointer what it leads to. */
  bool has_dtype; /* a number or a vector of numbers */
  Dtype dtype;
  size_t element_bytes; /* 0 for void */
  bool is_const;
  /* Only its PTX is known. So an integer may have either sign, 64 bits may be a buffer's address or an
 * integer, and a number with no dtype may be a float. */
  bool is_untyped;
  /* What debug information says of such a one's value or elements; NULL and 0 without it. */
  const char *source_type;
  size_t source_bytes;
} Param;

typedef struct {
  const char *name;   /* as the user would write it: "sum<float, 256>" */
  const char *symbol; /* in the PTX */
  Param *params;
  int param_count;
  SourceLine start; /* the first that has code */
} Signature;

typedef enum {
  SOURCE_DEVICE, /* cush's own, for NVRTC */
  SOURCE_ANY,    /* the user's, perhaps with host code */
  SOURCE_FILE,   /* likewise, and the kernels of its headers count as its own */
  SOURCE_PTX,    /* it needs no compiler; of the job, only `source` counts */
} SourceKind;

/* The ways to compile a user's source, in the order in which they are tried. */
typedef enum {
  ROUTE_ANY,
  ROUTE_QUICK, /* NVRTC, where it means what nvcc would */
  ROUTE_NVCC,
  ROUTE_LENIENT, /* NVRTC, with host code and missing headers left out */
} CompileRoute;

typedef struct {
  const char *source;
  SourceKind kind;
  CompileRoute route;
  Backend nvcc;
  /* If it has templates, it will be compiled again with instances; so those need not be listed yet. */
  bool is_draft;
  const char *const *flags;
  size_t flag_count;
  const char *const *instances; /* of templates, to be compiled too */
  size_t instance_count;
  int arch;         /* 90 for compute_90 */
  bool unoptimised; /* keeps every access that the source makes */
} CompileJob;

typedef struct {
  PtxModule *ptx;
  CompileRoute route;
  VEC(Signature) kernels;
  VEC(const char *) templates; /* names of kernels that need template arguments */
  VEC(const char *) headers;   /* paths of the user's own */
  Arena arena;
} Compiled;

/* The compilers' own messages are appended to these. */
typedef struct {
  Text *last;
  Text *refusal; /* nvcc's, if it failed; may be NULL */
} CompileLogs;

/* Returns a result that the caller owns, or NULL with `diag` filled in. */
Compiled *compile_source(const CompileJob *job, CompileLogs *logs, Diag *diag);

/* Accepts NULL. */
void compile_free(Compiled *compiled);

#endif
