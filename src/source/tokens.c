#include "source/tokens.h"

#include <string.h>

typedef VEC(Token) TokenList;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) {
  return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '$' || c & 0x80;
}

bool token_is_name(const Token *token) {
  const Span text = token->text;
  return text.len && is_letter(*text.text) && text.text[text.len - 1] != '"';
}

bool word_is_among(Span word, const char *words) {
  for (size_t len; (len = strcspn(words, " ")); words += len + (words[len] == ' ')) {
    const bool is_prefix = len > 1 && words[len - 1] == '*';
    if ((is_prefix ? word.len >= len - 1 : word.len == len) &&
        !memcmp(word.text, words, len - is_prefix))
      return true;
  }
  return false;
}

bool token_starts_directive(const Token *token, const char *names) {
  return token->role == TOKEN_HASH && token[1].role == TOKEN_DIRECTIVE &&
         token_among(token + 1, names);
}

const Token *token_directive_end(const Token *hash) {
  do hash++;
  while (hash->role == TOKEN_DIRECTIVE);
  return hash;
}

/* The bytes of a no-break, wide or zero-width space in UTF-8, or of a byte-order mark; else 0. */
static size_t wide_space_bytes(const char *at) {
  const unsigned char *u = (const unsigned char *)at;
  if (u[0] == 0xC2) return u[1] == 0xA0 ? 2 : 0;
  if (u[0] == 0xE2 && u[1] == 0x80) return (u[2] >= 0x80 && u[2] <= 0x8F) || u[2] == 0xAF ? 3 : 0;
  return !strncmp(at, "\xE3\x80\x80", 3) || !strncmp(at, "\xEF\xBB\xBF", 3) ? 3 : 0;
}

/* Likewise, with Latin-1's no-break space and the end-of-file mark of DOS. */
static size_t odd_space_bytes(const char *at) {
  return *at == '\xA0' || *at == '\x1A' ? 1 : wide_space_bytes(at);
}

/* The bytes of a backslash that joins two lines, with the line's end; else 0. */
static size_t splice_bytes(const char *at) {
  if (*at != '\\') return 0;
  return at[1] == '\n' ? 2 : at[1] == '\r' && at[2] == '\n' ? 3 : 0;
}

/* Returns `at` if no comment starts there. */
static const char *skip_comment(const char *at) {
  if (at[0] == '/' && at[1] == '*') {
    for (at += 2; *at && (at[0] != '*' || at[1] != '/');) at++;
    return *at ? at + 2 : at;
  }
  if (at[0] == '/' && at[1] == '/')
    while (*at && *at != '\n') at += MAX(splice_bytes(at), 1);
  return at;
}

static const char *skip_quoted(const char *at, char closer) {
  for (at++; *at && *at != closer && *at != '\n';)
    at += *at == '\\' && at[1] && closer != '>' ? MAX(splice_bytes(at), 2) : 1;
  return at + (*at == closer);
}

/* raw = '"' delimiter "(" ... ")" delimiter '"' */
static const char *skip_raw_string(const char *quote) {
  enum { MAX_DELIMITER = 16 };
  size_t len = 0;
  while (len <= MAX_DELIMITER && quote[1 + len] && !strchr("( \n\"", quote[1 + len])) len++;
  if (quote[1 + len] != '(') return skip_quoted(quote, '"');
  const char *at = quote + len + 2;
  while (*at && (*at != ')' || strncmp(at + 1, quote + 1, len) != 0 || at[len + 1] != '"')) at++;
  return *at ? at + len + 2 : at;
}

static const char *skip_word(const char *start) {
  const char *at = start + 1;
  const bool is_number = is_digit(*start);
  while (is_digit(*at) || (is_number && (*at == '.' || *at == '\'')) ||
         (is_letter(*at) && !wide_space_bytes(at) && (*at != '\xA0' || at[-1] & 0x80)))
    at++;
  const bool is_raw =
      *at == '"' && word_is_among((Span){start, (size_t)(at - start)}, "R LR uR UR u8R");
  return is_raw ? skip_raw_string(at) : at;
}

static const char *skip_token(const char *at, const TokenList *before) {
  if (*at == '"' || *at == '\'') return skip_quoted(at, *at);
  if (is_letter(*at) || is_digit(*at)) return skip_word(at);
  if (*at == '<' && before->count > 1 && token_starts_directive(&VEC_LAST(*before) - 1, "include"))
    return skip_quoted(at, '>');
  return at + 1 + (at[0] == ':' && at[1] == ':');
}

static bool split(const char *at, TokenList *out) {
  bool has_odd_spaces = false, in_directive = false;
  int line = 1;
  while (*at) {
    const char *start = at;
    const size_t odd_bytes = odd_space_bytes(at);
    if (odd_bytes || splice_bytes(at)) {
      has_odd_spaces |= odd_bytes > 0;
      at += odd_bytes + splice_bytes(at);
    } else if (strchr(" \t\n\r\f\v", *at)) {
      in_directive &= *at++ != '\n';
    } else if ((at = skip_comment(start)) == start) {
      const TokenRole role = in_directive ? TOKEN_DIRECTIVE : *at == '#' ? TOKEN_HASH : TOKEN_CODE;
      in_directive = role != TOKEN_CODE;
      at = skip_token(at, out);
      VEC_PUSH(*out, (Token){.text = {start, (size_t)(at - start)}, .line = line, .role = role});
    }
    for (; start < at; start++) line += *start == '\n';
  }
  VEC_PUSH(*out, (Token){.text = {at, 0}, .line = line});
  return has_odd_spaces;
}

typedef struct {
  TokenRole outer_role;
  long depth_before; /* of brackets, at the #if */
  bool is_settled;   /* by an #if 1 */
} Conditional;

static bool has_condition(const Token *hash, const char *value) {
  return token_is(hash + 1, "if") && token_directive_end(hash) == hash + 3 &&
         token_is(hash + 2, value);
}

static void assign_roles(TokenList *tokens) {
  VEC(Conditional) open = {0};
  TokenRole role = TOKEN_CODE;
  long depth = 0;
  for (Token *token = tokens->items; token < &VEC_LAST(*tokens); token++) {
    if (token->role == TOKEN_CODE) {
      token->role = role;
      if (role == TOKEN_CODE) depth += token_is_mark(token, "({") - token_is_mark(token, ")}");
    } else if (token_starts_directive(token, "if*")) {
      VEC_PUSH(open, (Conditional){role, depth, has_condition(token, "1")});
      if (has_condition(token, "0")) role = TOKEN_DEAD;
    } else if (open.count && token_starts_directive(token, "else elif*")) {
      const Conditional last = VEC_LAST(open);
      role = last.is_settled              ? TOKEN_DEAD
             : depth != last.depth_before ? TOKEN_ALTERNATE
                                          : last.outer_role;
    } else if (open.count && token_starts_directive(token, "endif")) {
      role = open.items[--open.count].outer_role;
    }
  }
  free(open.items);
}

/* A brace also closes the other brackets that were left open inside it. */
static const Token *link_code(TokenList *tokens) {
  Token *end = &VEC_LAST(*tokens);
  const Token *first = end, **link = &first;
  VEC(Token *) open = {0};
  VEC_EACH (token, *tokens) {
    if (token->role != TOKEN_CODE) continue;
    *link = token;
    link = &token->next;
    if (token_is_mark(token, "([{")) {
      token->closer = end;
      VEC_PUSH(open, token);
    } else if (token_is(token, "}")) {
      for (bool is_closed = false; open.count && !is_closed; open.count--) {
        VEC_LAST(open)->closer = token;
        is_closed = token_is(VEC_LAST(open), "{");
      }
    } else if (open.count && token_is_mark(token, ")]") && !token_is(VEC_LAST(open), "{")) {
      open.items[--open.count]->closer = token;
    }
  }
  end->next = end;
  free(open.items);
  return first;
}

Tokens tokens_read(const char *source) {
  TokenList list = {0};
  const bool has_odd_spaces = split(source, &list);
  assign_roles(&list);
  return (Tokens){list.items, &VEC_LAST(list), link_code(&list), has_odd_spaces};
}
