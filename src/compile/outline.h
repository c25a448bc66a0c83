/* outline.h: divides tokens into declarations, and says which of them are the host's.
 *
 * It reads only the head of each, so it needs no types and accepts anything, in linear time. */
#ifndef CUSH_OUTLINE_H
#define CUSH_OUTLINE_H

#include "base/map.h"
#include "source/tokens.h"

typedef enum {
  DECLARATION_HOST,   /* a function or variable that device code cannot use */
  DECLARATION_NEEDED, /* device code, or something whose use cannot be told */
  DECLARATION_NAMED,  /* needed if what is needed mentions one of its names */
} DeclarationUse;

typedef struct {
  const Token *first, *last; /* `last` is the end token if the source stops short */
  DeclarationUse use;
  bool is_member;      /* lies within an earlier declaration */
  bool is_dispensable; /* a constant or an alias: without it, a use fails to compile */
  bool is_function;
  bool is_macros;              /* a use of a macro that makes whole declarations */
  const Token *name;           /* the last that it declares, or NULL */
  const Token *bare_constexpr; /* of a function that has no execution space */
  const Token *used_namespace; /* the first name after `using namespace` */
} Declaration;

typedef struct {
  Span text;
  size_t declaration;
} DeclaredName;

/* A zeroed one is empty. It borrows the tokens, and may gather those of several files. */
typedef struct {
  VEC(Declaration) declarations; /* a macro's covers its directive */
  VEC(DeclaredName) names;
  Map macros;     /* what each one's body says about a declaration */
  Map prototypes; /* by name, class and arity: whether a bare definition would be device code */
  Map namespaces; /* a set */
} Outline;

/* Adds the #define that starts at `hash`. Macros come first, in the preprocessor's order. */
void outline_add_macro(Outline *outline, const Token *hash);
void outline_add_code(Outline *outline, const Tokens *tokens);
void outline_free(Outline *outline);

#endif
