/* tokens.h: splits C++ source into tokens, in linear time, whatever the bytes.
 *
 * No preprocessor runs. Every branch of an #if is read, except where `role` says otherwise. */
#ifndef CUSH_TOKENS_H
#define CUSH_TOKENS_H

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

typedef enum {
  TOKEN_CODE,
  TOKEN_HASH,      /* starts a directive */
  TOKEN_DIRECTIVE, /* the rest of one */
  TOKEN_ALTERNATE, /* after the #else of a branch with open brackets, which it would open again */
  TOKEN_DEAD,      /* under #if 0 */
} TokenRole;

typedef struct Token {
  Span text; /* a name, a number, a literal, a header's <name>, "::" or one other character */
  int line;
  TokenRole role;
  const struct Token *next;   /* the next one of code */
  const struct Token *closer; /* of an opening bracket in code, else NULL */
} Token;

typedef struct {
  Token *items;
  /* An empty token after the last. It is its own `next`, and closes what nothing else does. */
  const Token *end;
  const Token *first_code;
  bool has_odd_spaces; /* such as the no-break spaces of web pages, which count as white space */
} Tokens;

/* The result borrows `source`; release it with free(tokens.items). */
Tokens tokens_read(const char *source);

bool token_is_name(const Token *token);
static inline bool token_is(const Token *token, const char *text) {
  return token->text.len == strlen(text) && !memcmp(token->text.text, text, token->text.len);
}
/* Whether the token is one of these characters. */
static inline bool token_is_mark(const Token *token, const char *marks) {
  return token->text.len == 1 && strchr(marks, *token->text.text);
}
/* Whether `word` is among `words`, which spaces part. One that ends in * stands for any ending. */
bool word_is_among(Span word, const char *words);
static inline bool token_among(const Token *token, const char *words) {
  return word_is_among(token->text, words);
}

/* The next token of code, past the whole group if this one opens a bracket. */
static inline const Token *token_after(const Token *token) {
  return (token->closer ? token->closer : token)->next;
}

/* Whether a directive with one of these names starts here. */
bool token_starts_directive(const Token *token, const char *names);
/* The token after the directive that starts at `hash`. */
const Token *token_directive_end(const Token *hash);

#endif
