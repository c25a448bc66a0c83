#include "ptx/sections.h"

#include <string.h>

#include "ptx/lexer.h"

typedef struct {
  Parser p;
  const PtxModule *module;
  size_t section;        /* at hand */
  Map variables, labels; /* by name: a number, and an offset */
} Assembler;

/* term = name | number */
static bool parse_term(Assembler *a, uint64_t *out) {
  const Span name = a->p.token.text;
  PtxOperand number = {0};
  if (!lexer_take(&a->p, TOKEN_WORD)) {
    if (!statement_parse_number(&a->p, &number)) return false;
    *out = (uint64_t)number.value;
    return true;
  }
  const int variable = map_get(&a->variables, name, 0), offset = map_get(&a->labels, name, 0);
  int mark = -1;
  for (size_t before = a->section + 1; mark < 0 && offset < 0 && variable < 0 && before--;)
    mark = map_get(&a->module->marks, name, before);
  *out = offset >= 0     ? (uint64_t)offset
         : mark >= 0     ? (uint64_t)mark + 1
         : variable >= 0 ? (uint64_t)(variable + 1) << PTX_SECTION_VARIABLE_SHIFT
                         : !span_starts(name, ".");
  return true;
}

/* value = term (("+" | "-") term)* */
static bool parse_value(Assembler *a, size_t bytes, Text *out) {
  uint64_t value, term;
  if (!parse_term(a, &value)) return false;
  for (bool adds; (adds = lexer_take(&a->p, '+')) || lexer_take(&a->p, '-');) {
    if (!parse_term(a, &term)) return false;
    value += adds ? term : -term;
  }
  text_add(out, &value, bytes);
  return true;
}

/* body = "{" (label ":" | (".b8" | ".b16" | ".b32" | ".b64") value ("," value)*)* "}" */
static bool parse_body(Assembler *a, Text *out) {
  Parser *p = &a->p;
  if (!lexer_expect(p, '{')) return false;
  while (!lexer_take(p, '}')) {
    Span word;
    if (!lexer_expect_word(p, &word)) return false;
    if (lexer_take(p, ':')) {
      map_set(&a->labels, word, 0, (int)MIN(out->len, INT32_MAX));
      continue;
    }
    const size_t bytes = span_starts(word, ".b") ? strtoul(word.text + 2, NULL, 10) / 8 : 0;
    if (!bytes || bytes > sizeof(uint64_t)) return false;
    do {
      if (!parse_value(a, bytes, out)) return false;
    } while (lexer_take(p, ','));
  }
  return true;
}

/* Reads every section, for its labels. Those of one name are joined. */
static bool read_sections(Assembler *a, const PtxModule *module, const char *name, Text *out) {
  bool is_found = false, ok = true;
  VEC_EACH (section, module->sections) {
    Text other = {0};
    a->section = (size_t)(section - module->sections.items);
    a->p.next = section->text;
    a->p.end = section->text + section->len;
    lexer_advance(&a->p);
    const bool is_wanted = lexer_take_word(&a->p, name);
    if (!is_wanted) lexer_advance(&a->p);
    ok &= parse_body(a, is_wanted ? out : &other) || !is_wanted;
    is_found |= is_wanted;
    free(other.data);
  }
  return is_found && ok;
}

bool ptx_section(const PtxModule *module, const char *name, Text *out) {
  Assembler a = {.p.diag = &(Diag){0}, .module = module};
  VEC_EACH (variable, module->variables)
    map_set(&a.variables, span_of(variable->name), 0, (int)(variable - module->variables.items));
  /* A label may be used before its place, so it takes a second reading. */
  Text first = {0};
  const bool ok = read_sections(&a, module, name, &first) && read_sections(&a, module, name, out);
  free(first.data);
  map_free(&a.variables);
  map_free(&a.labels);
  return ok;
}
