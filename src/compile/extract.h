/* extract.h: the device code of a whole program, which is all that NVRTC accepts.
 *
 * Kernels and whatever they mention stay, and the rest turns into spaces, so every line keeps its
 * number. It takes time linear in the source and its headers, whatever their bytes. */
#ifndef CUSH_EXTRACT_H
#define CUSH_EXTRACT_H

#include "base/mem.h"
#include "base/text.h"

/* The compiler knows a header by this and its path in hexadecimal, so no path becomes source. */
#define EXTRACT_HEADER_FOLDER "/cush/header/"

typedef struct {
  const char *source;
  const char *file;   /* the compiler's name for it */
  const char *macros; /* #define lines that hold before it */
  const char *wanted; /* source whose names must stay declared */
  /* Appends a header's text and returns a path that is the same for each way to name it, for the
   * caller to free; or returns NULL. `includer` is such a path, or NULL. May itself be NULL. */
  char *(*read_header)(void *context, const char *includer, Span name, Text *text);
  void *context;
} ExtractJob;

typedef struct {
  const char *name, *text, *path;
} ExtractedHeader;

typedef struct {
  const char *source;
  const char *standins;         /* goes before the source */
  VEC(ExtractedHeader) headers; /* the source includes the user's own under these names */
  const char *notes;            /* in the compiler's form, on host code that may explain an error */
  bool is_program;              /* it has a main, a launch or a header of the C++ library */
  bool is_changed; /* it has host code of any kind, or something else that NVRTC would refuse */
  bool has_computed_include; /* #include MACRO, which only the compiler can follow */
} Extracted;

typedef struct Extractor Extractor;

/* Borrows the job's strings. */
Extractor *extract_new(const ExtractJob *job);
/* Valid until the next call with this extractor. */
const Extracted *extract_result(Extractor *extractor);
/* Names are all that the extractor sees, so a kernel's `size` also keeps a constant `size` of the
 * host's, and a name that a macro pastes together keeps nothing. This leaves out the constants, aliases
 * and macros' declarations in which the compiler's `log` has errors, and keeps what it says is
 * undefined. Returns whether that changes anything. */
bool extract_learn(Extractor *extractor, const char *log);
/* Whether a later `log` names something that was left out in that way. */
bool extract_is_to_blame(const Extractor *extractor, const char *log);
/* Accepts NULL. */
void extract_free(Extractor *extractor);

#endif
