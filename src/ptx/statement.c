/* Parses one instruction: its predicate, its modifiers and its operands. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/floats.h"
#include "ptx/lexer.h"
#include "ptx/query.h"

enum { WORD_OPCODE, WORD_TYPE, WORD_SPACE, WORD_MODIFIER, WORD_SPECIAL };
enum { MAX_NESTING = 16 };

typedef VEC(PtxOperand) Operands;

void statement_learn_vocabulary(Parser *p) {
  Map *words = &p->vocabulary;
  for (int i = OP_UNKNOWN; i--;)
    map_set(words, (Span){ptx_op_info[i].name, strcspn(ptx_op_info[i].name, ".")}, WORD_OPCODE, i);
  for (int i = 1; i < T_COUNT; i++) map_set(words, span_of(ptx_type_info[i].name), WORD_TYPE, i);
  for (int i = 1; i <= SPACE_PARAM; i++) map_set(words, span_of(ptx_space_names[i]), WORD_SPACE, i);
  for (int i = 0; i < M_COUNT; i++)
    map_set(words, span_of(ptx_modifier_names[i]), WORD_MODIFIER, i);
  for (int i = 0; i < SR_COUNT; i++) map_set(words, span_of(ptx_special_names[i]), WORD_SPECIAL, i);
}

PtxType statement_type(const Parser *p, Span word) {
  const int type = map_get(&p->vocabulary, word, WORD_TYPE);
  return type < 0 ? T_NONE : (PtxType)type;
}

bool statement_is_opcode(const Parser *p, Span word) {
  return map_get(&p->vocabulary, word, WORD_OPCODE) >= 0;
}

/* number = "-"? (integer | "0f" hex | "0d" hex | decimal) */
bool statement_parse_number(Parser *p, PtxOperand *out) {
  const bool negative = lexer_take(p, '-');
  const Span text = p->token.text;
  if (!lexer_take(p, TOKEN_NUMBER)) return lexer_unexpected(p, "a number");
  const int radix = text.text[0] == '0' && text.len > 2 ? tolower(text.text[1]) : 0;
  uint64_t bits;
  if (radix == 'f' || radix == 'd') {
    out->kind = radix == 'f' ? OPERAND_F32 : OPERAND_F64;
    bits = strtoull(text.text + 2, NULL, 16) ^ (uint64_t)negative << (radix == 'f' ? 31 : 63);
  } else if (radix != 'x' && strspn(text.text, "0123456789bBU") < text.len) {
    out->kind = OPERAND_F64;
    bits = f64_bits(strtod(text.text, NULL)) ^ (uint64_t)negative << 63;
  } else {
    out->kind = OPERAND_INTEGER;
    bits = radix == 'b' ? strtoull(text.text + 2, NULL, 2) : strtoull(text.text, NULL, 0);
    bits = negative ? -bits : bits;
  }
  out->value = (int64_t)bits;
  return true;
}

const PtxOperand *statement_find_label(const Parser *p, Span name, int scope) {
  for (; scope >= 0; scope = p->scope_parents.items[scope]) {
    const int target = map_get(&p->labels, name, (uint64_t)scope);
    if (target >= 0) return &p->label_targets.items[target];
  }
  return NULL;
}

static bool find_binding(const Parser *p, Span name, PtxOperand *out) {
  Span stem = name;
  while (stem.len && isdigit((unsigned char)stem.text[stem.len - 1])) stem.len--;
  for (size_t i = p->bindings.count; i--;) {
    const Binding *binding = &p->bindings.items[i];
    unsigned long number = 0;
    if (binding->is_range) {
      if (binding->name.len < stem.len || binding->name.len >= name.len ||
          memcmp(binding->name.text, name.text, binding->name.len) != 0)
        continue;
      number = strtoul(name.text + binding->name.len, NULL, 10);
      if (number >= (unsigned long)binding->count) continue;
    } else if (!span_equal(binding->name, name)) {
      continue;
    }
    out->kind = binding->is_variable ? OPERAND_VARIABLE : OPERAND_REGISTER;
    out->id = binding->id + (int)number;
    return true;
  }
  return false;
}

/* A table of branch targets comes before its use, and the instruction's form depends on it. */
static bool find_table(const Parser *p, Span name, PtxOperand *out) {
  const PtxOperand *target = statement_find_label(p, name, p->scope);
  if (!target || target->kind != OPERAND_LIST || out->is_address) return false;
  *out = *target;
  return true;
}

/* A name that is nothing else may be a label, which is resolved at the end of the function. */
static void resolve_name(const Parser *p, Span name, PtxOperand *out) {
  if (find_binding(p, name, out)) return;
  const char *dot = memchr(name.text, '.', name.len);
  if (dot && find_binding(p, (Span){name.text, (size_t)(dot - name.text)}, out)) {
    out->part = (Span){dot + 1, (size_t)(name.text + name.len - dot - 1)};
    /* A part of a vector, such as %v.x, is not understood. */
    if (!strchr("bh", dot[1]) || out->part.len < 2 ||
        strspn(dot + 2, "01234567") < out->part.len - 1)
      *out = (PtxOperand){0};
    return;
  }
  if ((out->id = map_get(&p->vocabulary, name, WORD_SPECIAL)) >= 0)
    out->kind = OPERAND_SPECIAL;
  else if ((out->id = map_get(&p->module->variable_names, name, 0)) >= 0)
    out->kind = OPERAND_VARIABLE;
  else if ((out->id = map_get(&p->module->function_names, name, 0)) >= 0)
    out->kind = OPERAND_FUNCTION;
  else if (span_is(name, "WARP_SZ"))
    out->kind = OPERAND_INTEGER, out->value = 32;
  else if (!find_table(p, name, out))
    out->kind = span_is(name, "_") ? OPERAND_SINK : OPERAND_LABEL;
}

/* term = ("!" | "-")? (name | number) (("+" | "-") number)* */
static bool parse_term(Parser *p, PtxOperand *out) {
  out->negated = lexer_take(p, '!') ||
                 (p->token.kind == '-' && (*p->next == '%' || isalpha((unsigned char)*p->next)) &&
                  lexer_take(p, '-'));
  const char *start = p->token.text.text;
  if (p->token.kind == TOKEN_WORD) {
    resolve_name(p, p->token.text, out);
    lexer_advance(p);
  } else if (!statement_parse_number(p, out)) {
    return false;
  }
  out->text = lexer_since(p, start);
  while (lexer_take(p, '+') || p->token.kind == '-') {
    PtxOperand offset = {0};
    if (!statement_parse_number(p, &offset)) return false;
    out->value = (int64_t)((uint64_t)out->value + (uint64_t)offset.value);
  }
  return true;
}

static void make_list(Parser *p, const PtxOperand *items, size_t count, PtxOperand *out) {
  *out = (PtxOperand){.kind = OPERAND_LIST, .count = (int)count};
  out->items = arena_copy(&p->module->arena, items, count * sizeof *items);
  for (size_t i = 0; i < count; i++)
    if (items[i].kind == OPERAND_LABEL)
      VEC_PUSH(p->label_uses, (LabelUse){&out->items[i], p->scope});
}

/* A copy of the operands with a blank one after them. Labels among them are not resolved. */
static PtxOperand *with_one_more(Parser *p, const PtxOperand *items, int count) {
  PtxOperand *more = arena_alloc(&p->module->arena, (size_t)(count + 1) * sizeof *more);
  for (int i = 0; i < count; i++)
    more[i] = items[i].kind == OPERAND_LABEL ? (PtxOperand){0} : items[i];
  return more;
}

static bool parse_operand(Parser *p, int depth, PtxOperand *out);

/* list = (operand ("," operand)*)? close. The brackets of an address may hold one more operand. */
static bool parse_list(Parser *p, int close, int depth, PtxOperand *out) {
  Operands items = {0};
  bool ok = true;
  while (ok && !lexer_take(p, close)) {
    PtxOperand item = {0};
    ok = (!items.count || lexer_expect(p, ',')) && parse_operand(p, depth + 1, &item);
    VEC_PUSH(items, item);
    if (!ok || !item.is_address) continue;
    if (lexer_take(p, ',')) {
      VEC_PUSH(items, (PtxOperand){0});
      ok = parse_operand(p, depth + 1, &VEC_LAST(items));
    }
    ok = ok && lexer_expect(p, ']');
  }
  if (ok) make_list(p, items.items, items.count, out);
  free(items.items);
  return ok;
}

/* operand = "[" term | "{" list ("|" term)? | "(" list | term ("|" term)? */
static bool parse_operand(Parser *p, int depth, PtxOperand *out) {
  const char *start = p->token.text.text;
  if (depth > MAX_NESTING) return lexer_unexpected(p, "an operand");
  if (lexer_take(p, '[')) {
    out->is_address = true;
    return parse_term(p, out);
  }
  if (lexer_take(p, '{')) {
    if (!parse_list(p, '}', depth, out)) return false;
    if (lexer_take(p, '|')) {
      PtxOperand *items = with_one_more(p, out->items, out->count);
      out->items = items;
      if (!parse_term(p, &items[out->count++])) return false;
      if (items[out->count - 1].kind != OPERAND_REGISTER) return lexer_unexpected(p, "a predicate");
    }
  } else if (lexer_take(p, '(')) {
    if (!parse_list(p, ')', depth, out)) return false;
  } else {
    if (!parse_term(p, out)) return false;
    if (!lexer_take(p, '|')) return true;
    PtxOperand pair[2] = {*out};
    if (!parse_term(p, &pair[1])) return false;
    make_list(p, pair, 2, out);
  }
  out->text = lexer_since(p, start);
  return true;
}

bool statement_parse_labels(Parser *p, PtxOperand *out) { return parse_list(p, ';', 0, out); }

static bool add_shape(PtxInstr *instr, Span word) {
  char copy[16] = "";
  memcpy(copy, word.text, MIN(word.len, sizeof copy - 1));
  char *at = copy;
  for (int i = 0; i < 3 && *at == "mnk"[i] && isdigit((unsigned char)at[1]); i++)
    instr->shape[i] = (uint16_t)strtoul(at + 1, &at, 10);
  return at != copy && !*at;
}

/* What follows `::` mostly refines a hint, and changes no result; but a cache policy is one more operand. */
static bool add_modifier(const Parser *p, PtxInstr *instr, Span word) {
  const char *colons = memchr(word.text, ':', word.len);
  const bool is_in_cluster = span_is(word, "shared::cluster");
  if (span_is(word, "L2::cache_hint"))
    word = span_of(ptx_modifier_names[M_cache_hint]);
  else if (colons)
    word.len = (size_t)(colons - word.text);
  int id;
  if ((id = map_get(&p->vocabulary, word, WORD_TYPE)) >= 0) {
    size_t slot = 0;
    while (slot < COUNT_OF(instr->types) - 1 && instr->types[slot]) slot++;
    instr->types[slot] = (PtxType)id;
  } else if ((id = map_get(&p->vocabulary, word, WORD_SPACE)) >= 0) {
    const int nth = instr->spaces[0] != SPACE_GENERIC;
    instr->spaces[nth] = (PtxSpace)id, instr->is_in_cluster[nth] = is_in_cluster;
  } else if ((id = map_get(&p->vocabulary, word, WORD_MODIFIER)) >= 0) {
    instr->modifiers[id / 64] |= (uint64_t)1 << id % 64;
  } else if (span_is(word, "row") || span_is(word, "col")) {
    instr->layouts[instr->layouts[0] != 0] = word.text[0];
  } else if (span_is(word, "v2") || span_is(word, "v4") || span_is(word, "v8")) {
    instr->vector = (uint8_t)(word.text[1] - '0');
  } else {
    return add_shape(instr, word);
  }
  return true;
}

/* name = opcode ("." modifier)* */
static void decode_name(const Parser *p, PtxInstr *instr) {
  const char *end = instr->name.text + instr->name.len;
  for (const char *at = instr->name.text; at < end;) {
    const char *dot = memchr(at, '.', (size_t)(end - at));
    const Span word = {at, (size_t)((dot ? dot : end) - at)};
    if (at == instr->name.text) {
      const int op = map_get(&p->vocabulary, word, WORD_OPCODE);
      instr->op = op < 0 ? OP_UNKNOWN : (Opcode)op;
    } else if (!add_modifier(p, instr, word) && !instr->unknown.len) {
      instr->unknown = word;
    }
    at += word.len + 1;
  }
  forms_decode(instr);
}

/* instruction = ("@" term)? name list, where the list closes with ";". One whose operands are
 * not understood is kept as an unknown instruction. */
bool statement_parse_instruction(Parser *p) {
  const char *start = p->token.text.text;
  PtxInstr instr = {.vector = 1,
                    .location = p->location,
                    .is_inline_asm = p->asm_start != NULL,
                    .is_nested = p->scope > 0,
                    .used_bytes = p->used_bytes};
  p->used_bytes = UINT32_MAX;
  if (lexer_take(p, '@')) {
    if (!parse_term(p, &instr.predicate)) return false;
    if (instr.predicate.kind != OPERAND_REGISTER)
      return diag_fail(p->diag, p->token.line, "'%.*s' is no declared predicate",
                       (int)MIN(instr.predicate.text.len, 60), instr.predicate.text.text);
  }
  if (!lexer_expect_word(p, &instr.name)) return false;
  decode_name(p, &instr);

  PtxOperand list = {0};
  const bool has_read_operands = parse_list(p, ';', 0, &list);
  instr.operands = list.items;
  instr.operand_count = list.count;
  for (int i = 0; i < list.count; i++)
    if (ptx_operand_letter(&instr, i) == 'x') instr.operands[i].is_address = false;
  if (instr.op == OP_WGMMA && list.count) {
    instr.operands = with_one_more(p, list.items, list.count);
    instr.operands[instr.operand_count++] = list.items[0];
  }
  if (p->is_strict && !strict_check_instruction(p, &instr, has_read_operands)) return false;
  if (!has_read_operands) {
    while (p->token.kind != TOKEN_END && p->token.kind != ';') lexer_advance(p);
    if (!lexer_expect(p, ';')) return false;
    instr.op = OP_UNKNOWN;
  }
  if (instr.op != OP_UNKNOWN && !forms_allow(p->module, &instr)) instr.op = OP_UNKNOWN;
  instr.text = lexer_since(p, start);
  VEC_PUSH(p->module->functions.items[p->function].instrs, instr);
  return true;
}
