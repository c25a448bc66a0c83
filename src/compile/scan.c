#include "compile/scan.h"

#include <string.h>

#include "base/map.h"
#include "source/tokens.h"

/* Longer names of namespaces are cut, so that the kernels' names take linear space. */
enum { MAX_SCOPE_BYTES = 1024 };

static int nesting(const Token *token, const char *openers, const char *closers) {
  return token_is_mark(token, openers) - token_is_mark(token, closers);
}

static ScannedParam read_param(const Token *first, const Token *end, Arena *arena) {
  static const char QUALIFIERS[] =
      "const volatile __restrict__ __restrict struct __grid_constant__";
  Text text = {0};
  Span name = {"", 0};
  int names = 0, depth = 0;
  for (const Token *token = first; token < end && !token_is(token, "="); token = token->next) {
    if (token > first && token[-1].text.text + token[-1].text.len != token->text.text)
      text_put(&text, " ");
    text_add(&text, token->text.text, token->text.len);
    depth += nesting(token, "[<", "]>");
    if (!depth && token_is_name(token) && !token_among(token, QUALIFIERS) && names++)
      name = token->text;
  }
  const ScannedParam param = {arena_string(arena, name.text, name.len),
                              arena_string(arena, text_span(&text).text, text.len)};
  free(text.data);
  return param;
}

static void read_params(const Token *first, const Token *end, Arena *arena, ScannedKernel *kernel) {
  if (first >= end || (first->next == end && token_is(first, "void"))) return;
  kernel->params = arena_alloc(arena, (size_t)(end - first + 1) * sizeof *kernel->params);
  int depth = 0;
  for (const Token *token = first; token < end; token = token_after(token)) {
    depth += nesting(token, "<", ">");
    if (depth || !token_is(token, ",")) continue;
    kernel->params[kernel->param_count++] = read_param(first, token, arena);
    first = token->next;
  }
  kernel->params[kernel->param_count++] = read_param(first, end, arena);
}

/* kernel = "__global__" (specifier | attribute "(" ... ")")* name "(" params ")"
 * Returns the last token that it read. Sets no name if it met none. */
static const Token *read_kernel(const Token *at, const Text *scope, Arena *arena,
                                ScannedKernel *out) {
  static const char ATTRIBUTES[] = "__launch_bounds__ __attribute__ __maxnreg__ __cluster_dims__";
  for (; at->next->text.len && !token_is_mark(at->next, ";{}"); at = at->next) {
    const Token *open = at->next;
    if (!token_is_name(at) || !token_is(open, "(")) continue;
    if (token_among(at, ATTRIBUTES)) {
      at = open->closer;
      continue;
    }
    char *name = text_printf("%s%.*s", text_span(scope).text, SPAN_ARGS(at->text));
    out->name = arena_string(arena, name, strlen(name));
    free(name);
    read_params(open->next, open->closer, arena, out);
    out->is_definition = token_after(open)->text.len && !token_is(token_after(open), ";");
    return open->closer;
  }
  return at;
}

static void enter_namespace(const Token *keyword, const Token *brace, Text *scope) {
  for (const Token *name = keyword->next; name < brace; name = name->next)
    if (token_is_name(name) && scope->len + name->text.len < MAX_SCOPE_BYTES)
      text_format(scope, "%.*s::", SPAN_ARGS(name->text));
}

/* The set of macros such as `#define KERNEL extern "C" __global__ void`. */
static Map kernel_macros(const Tokens *tokens) {
  Map macros = {0};
  for (const Token *hash = tokens->items; hash < tokens->end; hash++) {
    if (!token_starts_directive(hash, "define")) continue;
    const Token *last = token_directive_end(hash) - 1;
    if (last > hash + 2 && token_is(last - token_is(last, "void"), "__global__"))
      map_set(&macros, hash[2].text, 0, 0);
  }
  return macros;
}

void scan_kernels(const char *source, Arena *arena, ScannedKernels *out) {
  const Tokens tokens = tokens_read(source);
  Map macros = kernel_macros(&tokens);
  Text scope = {0};
  text_put(&scope, "");
  VEC(size_t) outer_scopes = {0};
  const Token *statement = tokens.first_code;
  bool is_template = false;
  for (const Token *token = tokens.first_code; token < tokens.end; token = token->next) {
    is_template |= token_is(token, "template");
    if (token_is(token, "__global__") || (macros.count && map_get(&macros, token->text, 0) >= 0)) {
      ScannedKernel kernel = {.is_template = is_template};
      token = read_kernel(token, &scope, arena, &kernel);
      if (kernel.name) VEC_PUSH(*out, kernel);
    } else if (token_is(token, "{")) {
      VEC_PUSH(outer_scopes, scope.len);
      if (token_is(statement, "namespace")) enter_namespace(statement, token, &scope);
    } else if (token_is(token, "}") && outer_scopes.count) {
      scope.len = outer_scopes.items[--outer_scopes.count];
      scope.data[scope.len] = '\0';
    }
    if (token_is_mark(token, ";{}")) statement = token->next, is_template = false;
  }
  free(outer_scopes.items);
  free(scope.data);
  map_free(&macros);
  free(tokens.items);
}
