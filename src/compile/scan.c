#include "compile/scan.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

typedef VEC(Span) Tokens;

static bool in_name(char c) { return isalnum((unsigned char)c) || c == '_' || c & 0x80; }
static bool is_name(Span token) {
  return token.len && in_name(*token.text) && !isdigit((unsigned char)*token.text);
}

static const char *skip_to_line_end(const char *at) {
  while (*at && *at != '\n')
    at += at[0] == '\\' && at[1] ? 2 + (at[1] == '\r' && at[2] == '\n') : 1;
  return at;
}

/* Drops comments and preprocessor lines. */
static void tokenise(const char *at, Tokens *out) {
  while (*at) {
    const char *start = at++;
    if (isspace((unsigned char)*start)) continue;
    if (*start == '#' || (*start == '/' && *at == '/')) {
      at = skip_to_line_end(at);
      continue;
    }
    if (*start == '/' && *at == '*') {
      const char *end = strstr(at + 1, "*/");
      at = end ? end + 2 : at + strlen(at);
      continue;
    }
    if (*start == '"' || *start == '\'') {
      while (*at && *at != *start && *at != '\n') at += at[0] == '\\' && at[1] ? 2 : 1;
      at += *at == *start;
    } else if (in_name(*start)) {
      while (in_name(*at) || (*at == '\'' && isdigit((unsigned char)*start))) at++;
    }
    VEC_PUSH(*out, (Span){start, (size_t)(at - start)});
  }
}

static bool is_one_of(Span token, const char *const *words) {
  while (*words && !span_is(token, *words)) words++;
  return *words != NULL;
}

static int nesting(Span token, const char *openers, const char *closers) {
  return (strchr(openers, *token.text) != NULL) - (strchr(closers, *token.text) != NULL);
}

/* Returns the token after the bracket that closes the one at `open`. */
static const Span *skip_brackets(const Span *open, const Span *end) {
  int depth = 0;
  do depth += nesting(*open++, "(", ")");
  while (depth > 0 && open < end);
  return open;
}

static ScannedParam read_param(const Span *first, const Span *end, Arena *arena) {
  static const char *const QUALIFIERS[] = {
      "const", "volatile", "__restrict__", "__restrict", "struct", "__grid_constant__", NULL};
  Text text = {0};
  Span name = {"", 0};
  int names = 0, depth = 0;
  for (const Span *token = first; token < end && *token->text != '='; token++) {
    if (token > first && token[-1].text + token[-1].len != token->text) text_put(&text, " ");
    text_add(&text, token->text, token->len);
    depth += nesting(*token, "[<", "]>");
    if (!depth && is_name(*token) && !is_one_of(*token, QUALIFIERS) && names++) name = *token;
  }
  const ScannedParam param = {arena_string(arena, name.text, name.len),
                              arena_string(arena, text_span(&text).text, text.len)};
  free(text.data);
  return param;
}

static void read_params(const Span *first, const Span *end, Arena *arena, ScannedKernel *kernel) {
  if (first >= end || (first + 1 == end && span_is(*first, "void"))) return;
  kernel->params = arena_alloc(arena, (size_t)(end - first + 1) * sizeof *kernel->params);
  int depth = 0;
  for (const Span *token = first; token <= end; token++) {
    if (token < end) depth += nesting(*token, "([{<", ")]}>");
    if (token < end && (depth || *token->text != ',')) continue;
    kernel->params[kernel->param_count++] = read_param(first, token, arena);
    first = token + 1;
  }
}

/* kernel = "__global__" (specifier | attribute "(" ... ")")* name "(" params ")" */
static bool read_kernel(const Span *at, const Span *end, const Text *scope, Arena *arena,
                        ScannedKernel *out) {
  static const char *const ATTRIBUTES[] = {"__launch_bounds__", "__attribute__", "__maxnreg__",
                                           "__cluster_dims__", NULL};
  for (; at + 1 < end && !strchr(";{", *at->text); at++) {
    if (!is_name(*at) || *at[1].text != '(') continue;
    const Span *after = skip_brackets(at + 1, end);
    if (is_one_of(*at, ATTRIBUTES)) {
      at = after - 1;
      continue;
    }
    char *name = text_printf("%s%.*s", text_span(scope).text, SPAN_ARGS(*at));
    out->name = arena_string(arena, name, strlen(name));
    free(name);
    read_params(at + 2, after - 1, arena, out);
    out->is_definition = after < end && *after->text != ';';
    return true;
  }
  return false;
}

void scan_kernels(const char *source, Arena *arena, ScannedKernels *out) {
  Tokens tokens = {0};
  tokenise(source, &tokens);
  Text scope = {0};
  text_put(&scope, "");
  VEC(size_t) outer_scopes = {0};
  const Span *statement = tokens.items;
  VEC_EACH (token, tokens) {
    if (span_is(*token, "__global__")) {
      ScannedKernel kernel = {0};
      for (const Span *before = statement; before < token; before++)
        kernel.is_template |= span_is(*before, "template");
      if (read_kernel(token + 1, tokens.items + tokens.count, &scope, arena, &kernel))
        VEC_PUSH(*out, kernel);
    } else if (*token->text == '{') {
      VEC_PUSH(outer_scopes, scope.len);
      for (const Span *name = statement + 1; name < token && span_is(*statement, "namespace");
           name++)
        if (is_name(*name)) text_format(&scope, "%.*s::", SPAN_ARGS(*name));
    } else if (*token->text == '}' && outer_scopes.count) {
      scope.len = outer_scopes.items[--outer_scopes.count];
      scope.data[scope.len] = '\0';
    }
    if (strchr(";{}", *token->text)) statement = token + 1;
  }
  free(outer_scopes.items);
  free(scope.data);
  free(tokens.items);
}
