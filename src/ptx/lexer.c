#include "ptx/lexer.h"

#include <ctype.h>
#include <string.h>

#define BEGIN_ASM "// begin inline asm"
#define END_ASM "// end inline asm"

static bool in_word(char c) {
  return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '.';
}

/* The text ends with a zero byte, so looking one character ahead is always safe. */
static const char *skip_blanks(Parser *p, const char *at) {
  while (at < p->end) {
    if (at[0] == '/' && at[1] == '/') {
      if (!strncmp(at, BEGIN_ASM, strlen(BEGIN_ASM))) p->asm_start = at;
      if (!strncmp(at, END_ASM, strlen(END_ASM))) p->asm_start = NULL;
      while (at < p->end && *at != '\n') at++;
    } else if (at[0] == '/' && at[1] == '*') {
      for (at += 2; at < p->end && !(at[0] == '*' && at[1] == '/'); at++) p->line += *at == '\n';
      at = at < p->end ? at + 2 : p->end;
    } else if (isspace((unsigned char)*at)) {
      p->line += *at++ == '\n';
    } else {
      break;
    }
  }
  return at;
}

void lexer_advance(Parser *p) {
  p->previous_end = p->next;
  const char *start = skip_blanks(p, p->next), *at = start + (start < p->end);
  int kind = start < p->end ? (unsigned char)*start : TOKEN_END;
  if (isdigit(kind)) {
    const bool decimal = *start != '0' || !isalpha((unsigned char)*at);
    while (in_word(*at) || (decimal && (*at == '-' || *at == '+') && tolower(at[-1]) == 'e')) at++;
    kind = TOKEN_NUMBER;
  } else if (kind == '%' || (kind && in_word(*start))) {
    while (in_word(*at) || (at[0] == ':' && at[1] == ':')) at += *at == ':' ? 2 : 1;
    kind = TOKEN_WORD;
  } else if (kind == '"') {
    while (at < p->end && *at != '"') at += *at == '\\' && at + 1 < p->end ? 2 : 1;
    kind = at < p->end ? TOKEN_STRING : '"';
    at += at < p->end;
  }
  p->token = (Token){kind, p->line, {start, (size_t)(at - start)}};
  p->next = at;
}

bool lexer_take(Parser *p, int kind) {
  if (p->token.kind != kind) return false;
  lexer_advance(p);
  return true;
}

bool lexer_take_word(Parser *p, const char *word) {
  return span_is(p->token.text, word) && lexer_take(p, TOKEN_WORD);
}

bool lexer_unexpected(Parser *p, const char *wanted) {
  if (p->token.kind == TOKEN_END)
    return diag_fail(p->diag, p->token.line, "expected %s, found its end", wanted);
  if (p->token.kind < TOKEN_WORD && !isgraph(p->token.kind))
    return diag_fail(p->diag, p->token.line, "expected %s, found the byte 0x%02x", wanted,
                     p->token.kind);
  return diag_fail(p->diag, p->token.line, "expected %s, found '%.*s'", wanted,
                   (int)MIN(p->token.text.len, 60), p->token.text.text);
}

bool lexer_expect(Parser *p, int kind) {
  const char quoted[] = {'\'', (char)kind, '\'', '\0'};
  return lexer_take(p, kind) || lexer_unexpected(p, quoted);
}

bool lexer_expect_word(Parser *p, Span *out) {
  *out = p->token.text;
  return lexer_take(p, TOKEN_WORD) || lexer_unexpected(p, "a name");
}

bool lexer_expect_count(Parser *p, size_t *out) {
  *out = strtoull(p->token.text.text, NULL, 0);
  if (p->token.kind != TOKEN_NUMBER || *out >> 40) return lexer_unexpected(p, "a count below 2^40");
  lexer_advance(p);
  return true;
}

Span lexer_since(const Parser *p, const char *start) {
  return (Span){start, p->previous_end > start ? (size_t)(p->previous_end - start) : 0};
}

int lexer_line_at(const Parser *p, const char *place) {
  int line = 1;
  for (const char *at = p->module->text.text; at < place; at++) line += *at == '\n';
  return line;
}
