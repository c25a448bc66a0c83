#include "compile/names.h"

#include <string.h>

#include "compile/toolkit.h"

const char *names_keep(Arena *arena, char *text) {
  const char *kept = arena_string(arena, text, strlen(text));
  free(text);
  return kept;
}

/* Removes each part of the text from `open` through the next `close`. */
static void cut(char *text, const char *open, const char *close) {
  for (char *at, *end; (at = strstr(text, open)) && (end = strstr(at, close));)
    memmove(at, end + strlen(close), strlen(end) - strlen(close) + 1);
}

char *names_of_variable(const char *symbol) {
  char *name = ptx_demangle(symbol);
  if (span_starts(span_of(name), "_INTERNAL_")) cut(name, "_INTERNAL_", "::");
  cut(name, "(anonymous namespace)::", "::");
  return name;
}

const char *names_split_symbol(Arena *arena, const char *symbol, const char **types) {
  char *full = ptx_demangle(symbol);
  cut(full, "(anonymous namespace)::", "::");
  cut(full, "[abi:", "]"); /* Numba keeps its options in these */
  char *open = full + strlen(full);
  for (int depth = 0; strchr(full, '(') && open > full && (*open != '(' || depth);) {
    open--;
    depth += (*open == ')') - (*open == '(');
  }
  *types = arena_string(arena, open, strlen(open));
  *open = '\0';
  const char *name = names_keep(arena, full);
  return span_starts(span_of(name), "void ") ? name + strlen("void ") : name;
}

static SourceLine start_of(const PtxModule *ptx, const PtxFunction *kernel) {
  const char *toolkit_folder = toolkit_headers();
  VEC_EACH (instr, kernel->instrs) {
    const SourceLine at = ptx_user_line(ptx, instr->location, toolkit_folder);
    if (at.line) return at;
  }
  return (SourceLine){0};
}

void names_add_signature(Compiled *result, const PtxFunction *kernel, const char *name,
                         const char *types, Param *params) {
  VEC_EACH (other, result->kernels)
    if (!strcmp(other->name, name))
      name = names_keep(&result->arena, text_printf("%s%s", name, types));
  VEC_PUSH(result->kernels, (Signature){name, kernel->name, params, kernel->header.param_count,
                                        start_of(result->ptx, kernel)});
}
