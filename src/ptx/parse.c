/* Parses a module's directives: its variables, its functions and their scopes. */
#include <string.h>

#include "base/floats.h"
#include "base/room.h"
#include "ptx/lexer.h"

enum { MAX_SCOPE_DEPTH = 200, MAX_REGISTERS = 1 << 24, MAX_FILES = 1 << 16 };
enum { PARSED_BYTES_PER_BYTE = 16 };
#define MAX_VARIABLE_BYTES ((size_t)1 << 38)

static PtxFunction *current(const Parser *p) { return &p->module->functions.items[p->function]; }

static void skip_line(Parser *p, int line) {
  while (p->token.kind != TOKEN_END && p->token.line == line) lexer_advance(p);
}

static bool skip_through(Parser *p, int kind) {
  while (p->token.kind != TOKEN_END && p->token.kind != kind) lexer_advance(p);
  return lexer_expect(p, kind);
}

static bool at_directive(const Parser *p) {
  return p->token.kind == TOKEN_WORD && p->token.text.text[0] == '.';
}

static bool add_registers(Parser *p, PtxType type, size_t count, int *first) {
  PtxFunction *function = current(p);
  if (function->registers.count + count > MAX_REGISTERS)
    return diag_fail(p->diag, p->token.line, "more than %d registers", MAX_REGISTERS);
  *first = (int)function->registers.count;
  for (size_t i = 0; i < count; i++) VEC_PUSH(function->registers, type);
  return true;
}

/* Variables */

typedef struct {
  Text bytes;
  VEC(PtxRelocation) relocations;
} Initial;

/* symbol = ("generic" "(" name ")" | name) ("+" number)? */
static bool parse_symbol(Parser *p, PtxOperand *out) {
  const bool generic = lexer_take_word(p, "generic") && lexer_take(p, '(');
  if (!lexer_expect_word(p, &out->text) || (generic && !lexer_expect(p, ')'))) return false;
  return !lexer_take(p, '+') || statement_parse_number(p, out);
}

/* value = symbol | number | mask "(" symbol ")" */
static bool parse_value(Parser *p, PtxType type, Initial *initial) {
  PtxRelocation relocation = {.offset_bytes = initial->bytes.len, .byte = -1};
  PtxOperand number = {0};
  const bool whole_address = p->token.kind == TOKEN_WORD;
  if (!whole_address && !statement_parse_number(p, &number)) return false;
  if (whole_address || lexer_take(p, '(')) {
    if (!parse_symbol(p, &relocation.target)) return false;
    if (!whole_address && !lexer_expect(p, ')')) return false;
    if (!whole_address)
      relocation.byte = __builtin_ctzll((uint64_t)number.value | 1ull << 63) / 8;
    else if (ptx_bits(type) != 64)
      return lexer_unexpected(p, "an address in a 64-bit variable");
    VEC_PUSH(initial->relocations, relocation);
    number.value = 0;
  }
  uint64_t bits[2] = {(uint64_t)number.value};
  if (number.kind == OPERAND_F64 && type == T_F32) bits[0] = f32_bits((float)f64_of(bits[0]));
  text_add(&initial->bytes, bits, ptx_bits(type) / 8);
  return true;
}

/* initialiser = value | "{" initialiser ("," initialiser)* "}" */
static bool parse_initialiser(Parser *p, PtxVariable *variable) {
  Initial initial = {0};
  bool ok;
  int depth = 0;
  do {
    while (lexer_take(p, '{')) depth++;
    ok = p->token.kind == '}' || parse_value(p, variable->type, &initial);
    while (depth && lexer_take(p, '}')) depth--;
  } while (ok && depth && (ok = lexer_expect(p, ',')));

  Arena *arena = &p->module->arena;
  variable->initial = arena_copy(arena, initial.bytes.data, initial.bytes.len);
  variable->initial_bytes = initial.bytes.len;
  variable->bytes = MAX(variable->bytes, initial.bytes.len);
  variable->relocation_count = initial.relocations.count;
  variable->relocations = arena_copy(arena, initial.relocations.items,
                                     initial.relocations.count * sizeof(PtxRelocation));
  free(initial.bytes.data);
  free(initial.relocations.items);
  return ok;
}

/* attributes = (".align" count | ".attribute" "(" ... ")" | type | ".vN" | ".ptr" | space)* */
static bool parse_attributes(Parser *p, PtxVariable *variable) {
  size_t lanes = 1;
  bool of_pointee = false;
  while (at_directive(p)) {
    const Span word = {p->token.text.text + 1, p->token.text.len - 1};
    lexer_advance(p);
    if (p->is_strict && !strict_check_attribute(p, word)) return false;
    size_t align = 0;
    if (span_is(word, "align") && !lexer_expect_count(p, &align)) return false;
    if (span_is(word, "attribute") && !skip_through(p, ')')) return false;
    if (span_is(word, "v2") || span_is(word, "v4")) lanes = (size_t)(word.text[1] - '0');
    of_pointee |= span_starts(word, "ptr");
    if (align && !of_pointee) variable->align_bytes = align;
    if (statement_type(p, word)) variable->type = statement_type(p, word);
  }
  variable->is_pointer = of_pointee;
  variable->bytes = lanes * MAX(ptx_bits(variable->type) / 8, 1);
  variable->align_bytes = MAX(variable->align_bytes, variable->bytes);
  return true;
}

/* declarator = name ("[" count? "]")* ("=" initialiser)? */
static bool parse_declarator(Parser *p, PtxVariable variable) {
  Span name;
  if (!lexer_expect_word(p, &name)) return false;
  while (lexer_take(p, '[')) {
    size_t count = 0;
    if (p->token.kind != ']' && !lexer_expect_count(p, &count)) return false;
    if (count && variable.bytes > MAX_VARIABLE_BYTES / count)
      return diag_fail(p->diag, p->token.line, "%.*s is too large", SPAN_ARGS(name));
    variable.bytes *= count;
    if (!lexer_expect(p, ']')) return false;
  }
  if (lexer_take(p, '=') && !parse_initialiser(p, &variable)) return false;
  variable.name = arena_string(&p->module->arena, name.text, name.len);
  variable.function = p->function;
  const int id = (int)p->module->variables.count;
  const int earlier = p->is_linking && p->has_linkage && p->function < 0
                          ? map_get(&p->module->variable_names, name, 0)
                          : -1;
  if (earlier >= 0) {
    if (!variable.is_extern) p->module->variables.items[earlier] = variable;
    return true;
  }
  if (p->function >= 0)
    VEC_PUSH(p->bindings, (Binding){.name = name, .id = id, .is_variable = true});
  else if (variable.space != SPACE_PARAM)
    map_set(&p->module->variable_names, name, 0, id);
  if (variable.space == SPACE_PARAM && p->function >= 0 &&
      !(current(p)->is_kernel && variable.param >= 0) &&
      !add_registers(p, T_B64, (variable.bytes + 7) / 8, &variable.word))
    return false;
  VEC_PUSH(p->module->variables, variable);
  return true;
}

static PtxSpace take_space(Parser *p) {
  for (PtxSpace space = SPACE_GLOBAL; space <= SPACE_PARAM; space++) {
    if (!at_directive(p) ||
        !span_is((Span){p->token.text.text + 1, p->token.text.len - 1}, ptx_space_names[space]))
      continue;
    lexer_advance(p);
    return space;
  }
  return SPACE_GENERIC;
}

/* variables = attributes declarator ("," declarator)* ";" */
static bool parse_variables(Parser *p, PtxSpace space, bool is_extern) {
  PtxVariable variable = {.space = space, .is_extern = is_extern, .word = -1, .param = -1};
  if (!parse_attributes(p, &variable)) return false;
  do {
    if (!parse_declarator(p, variable)) return false;
  } while (lexer_take(p, ','));
  return lexer_expect(p, ';');
}

/* registers = type name ("<" count ">")? ("," ...)* ";" */
static bool parse_registers(Parser *p, Span glued_type) {
  PtxVariable model = {.type = statement_type(p, glued_type)};
  if (!parse_attributes(p, &model)) return false;
  do {
    Binding binding = {0};
    size_t count = 1;
    if (!lexer_expect_word(p, &binding.name)) return false;
    binding.is_range = lexer_take(p, '<');
    if (binding.is_range && !(lexer_expect_count(p, &count) && lexer_expect(p, '>'))) return false;
    if (!add_registers(p, model.type, count, &binding.id)) return false;
    binding.count = (int)count;
    VEC_PUSH(p->bindings, binding);
  } while (lexer_take(p, ','));
  return lexer_expect(p, ';');
}

/* Functions */

/* params = ("(" (".param" attributes declarator ","?)* ")")? */
static bool parse_params(Parser *p, bool numbered, Span *text, int *first, int *count) {
  const char *start = p->token.kind == '(' ? p->token.text.text : p->previous_end;
  *first = (int)p->module->variables.count;
  *text = (Span){start, 0};
  if (!lexer_take(p, '(')) return true;
  for (; !lexer_take(p, ')'); ++*count) {
    PtxVariable variable = {.space = SPACE_PARAM, .word = -1, .param = numbered ? *count : -1};
    if (*count && !lexer_expect(p, ',')) return false;
    if (!parse_attributes(p, &variable) || !parse_declarator(p, variable)) return false;
  }
  *text = lexer_since(p, start);
  return true;
}

/* header = params name params */
static bool parse_header(Parser *p, PtxHeader *header, Span *name) {
  return parse_params(p, false, &header->results, &header->first_result, &header->result_count) &&
         lexer_expect_word(p, name) &&
         parse_params(p, true, &header->params, &header->first_param, &header->param_count);
}

static uint64_t location_key(const size_t place[3]) {
  return (uint64_t)place[0] << 48 ^ (uint64_t)place[1] << 20 ^ place[2];
}

static bool parse_place(Parser *p, size_t place[3]) {
  if (!lexer_expect_count(p, &place[0])) return false;
  place[0] += p->first_file;
  return lexer_expect_count(p, &place[1]) && lexer_expect_count(p, &place[2]);
}

/* loc = place ("," "function_name" label "," "inlined_at" place)? */
static bool parse_location(Parser *p) {
  const int line = p->token.line;
  /* LLVM counts on through the lines of inline assembly, as if the source had them too. */
  const PtxFunction *function = current(p);
  if (p->asm_start && function->instrs.count &&
      VEC_LAST(function->instrs).text.text > p->asm_start) {
    skip_line(p, line);
    return true;
  }
  size_t place[3], caller[3];
  if (!parse_place(p, place)) return false;
  PtxLocation location = {(int)MIN(place[0], MAX_FILES), (int)MIN(place[1], INT32_MAX), -1};
  while (p->token.kind != TOKEN_END && p->token.line == line) {
    if (!lexer_take_word(p, "inlined_at")) {
      lexer_advance(p);
      continue;
    }
    if (!parse_place(p, caller)) return false;
    location.caller = map_get(&p->locations, (Span){0}, location_key(caller));
    if (location.caller >= 0) continue;
    location.caller = (int)p->module->locations.count;
    VEC_PUSH(p->module->locations,
             (PtxLocation){(int)MIN(caller[0], MAX_FILES), (int)MIN(caller[1], INT32_MAX), -1});
  }
  if (!location.line) return true; /* code that belongs to no line stays with the one before */
  p->location = (int)p->module->locations.count;
  VEC_PUSH(p->module->locations, location);
  map_set(&p->locations, (Span){0}, location_key(place), p->location);
  return true;
}

/* label = name ":" (".callprototype" ... ";" | ".branchtargets" list | ".calltargets" list)? */
static bool parse_label(Parser *p, Span name) {
  if (p->is_strict && !strict_check_label(p, name)) return false;
  PtxOperand target = {.kind = OPERAND_LABEL, .id = (int)current(p)->instrs.count};
  if (lexer_take_word(p, ".callprototype")) {
    if (!skip_through(p, ';')) return false;
  } else if (lexer_take_word(p, ".branchtargets") || lexer_take_word(p, ".calltargets")) {
    if (!statement_parse_labels(p, &target)) return false;
  }
  if (span_starts(name, "$L__tmp") || span_starts(name, "$L__func"))
    map_set(&p->module->marks, name, p->module->sections.count, target.id);
  map_set(&p->labels, name, (uint64_t)p->scope, (int)p->label_targets.count);
  VEC_PUSH(p->label_targets, target);
  return true;
}

static bool resolve_labels(Parser *p) {
  VEC_EACH (use, p->label_uses) {
    const Span name = use->operand->text;
    const PtxOperand *target = statement_find_label(p, name, use->scope);
    if (!target && p->is_strict && !strict_check_unknown_name(p, name)) return false;
    *use->operand = target ? *target : (PtxOperand){.is_address = use->operand->is_address};
    use->operand->text = name;
  }
  p->label_uses.count = p->label_targets.count = p->scope_parents.count = 0;
  map_free(&p->labels);
  return true;
}

static bool parse_pragma(Parser *p) {
  static const char PADDING[] = "\"used_bytes_mask ";
  if (span_starts(p->token.text, PADDING))
    p->used_bytes = (uint32_t)strtoul(p->token.text.text + strlen(PADDING), NULL, 0);
  return skip_through(p, ';');
}

static bool at_label(const Parser *p) {
  return p->token.kind == TOKEN_WORD && p->next[strspn(p->next, " \t")] == ':';
}

static bool parse_scope(Parser *p, int depth);

static bool parse_statement(Parser *p, int depth) {
  const Span word = p->token.text;
  if (!at_directive(p) && !current(p)->first_statement) current(p)->first_statement = word.text;
  if (lexer_take(p, '{')) return parse_scope(p, depth + 1);
  if (lexer_take(p, ';')) return true;
  if (at_label(p)) return lexer_take(p, TOKEN_WORD) && lexer_take(p, ':') && parse_label(p, word);
  if (!at_directive(p)) return statement_parse_instruction(p);

  const bool is_extern = lexer_take_word(p, ".extern");
  const PtxSpace space = take_space(p);
  if (space) return parse_variables(p, space, is_extern);
  lexer_advance(p);
  if (span_is(word, ".reg")) return parse_registers(p, (Span){0});
  if (span_starts(word, ".reg.")) return parse_registers(p, (Span){word.text + 5, word.len - 5});
  if (span_is(word, ".loc")) return parse_location(p);
  if (span_is(word, ".pragma")) return parse_pragma(p);
  return (!p->is_strict || strict_check_directive(p, word)) && skip_through(p, ';');
}

/* scope = statement* "}" */
static bool parse_scope(Parser *p, int depth) {
  if (depth > MAX_SCOPE_DEPTH) return lexer_unexpected(p, "scopes that nest less deeply");
  const size_t outer_bindings = p->bindings.count;
  const int outer = p->scope;
  p->scope = (int)p->scope_parents.count;
  VEC_PUSH(p->scope_parents, outer);
  while (!lexer_take(p, '}'))
    if (p->token.kind == TOKEN_END ? !lexer_expect(p, '}') : !parse_statement(p, depth))
      return false;
  p->bindings.count = outer_bindings;
  p->scope = outer;
  return true;
}

/* tuning = (".maxntid" | ".reqntid" | another directive) (count ("," count)*)? */
static bool parse_tuning(Parser *p, PtxFunction *function) {
  const Span word = p->token.text;
  lexer_advance(p);
  if (span_is(word, ".pragma")) return skip_through(p, ';');
  size_t sizes[3] = {1, 1, 1};
  for (int i = 0; i < 3 && (i ? lexer_take(p, ',') : p->token.kind == TOKEN_NUMBER); i++)
    if (!lexer_expect_count(p, &sizes[i])) return false;
  if (span_is(word, ".maxntid")) function->max_threads = (unsigned)(sizes[0] * sizes[1] * sizes[2]);
  for (int i = 0; i < 3 && span_is(word, ".reqntid"); i++)
    function->required_threads[i] = (unsigned)sizes[i];
  for (int i = 0; i < 3 && span_is(word, ".reqnctapercluster"); i++)
    function->cluster[i] = (unsigned)MIN(sizes[i], UINT16_MAX);
  if (span_is(word, ".maxclusterrank")) function->max_cluster_blocks = (unsigned)sizes[0];
  function->needs_clusters |=
      span_is(word, ".explicitcluster") || span_is(word, ".reqnctapercluster");
  return true;
}

static void lay_out_params(PtxModule *module, PtxFunction *kernel) {
  for (int i = 0; i < kernel->header.param_count; i++) {
    PtxVariable *param = &module->variables.items[kernel->header.first_param + i];
    param->offset_bytes = ROUND_UP(kernel->param_bytes, param->align_bytes);
    kernel->param_bytes = param->offset_bytes + param->bytes;
  }
}

/* Moves the newest function into the place of its earlier declaration, if it has one. */
static void merge_declarations(Parser *p, Span name) {
  PtxModule *module = p->module;
  const int earlier = map_get(&module->function_names, name, 0);
  if (earlier < 0) {
    map_set(&module->function_names, name, 0, p->function);
    return;
  }
  PtxFunction newest = module->functions.items[--module->functions.count];
  PtxFunction *kept = &module->functions.items[earlier];
  for (size_t i = (size_t)newest.header.first_result; i < module->variables.count; i++)
    module->variables.items[i].function = earlier;
  p->function = earlier;
  if (kept->is_defined) {
    free(newest.registers.items);
  } else {
    free(kept->registers.items);
    *kept = newest;
  }
}

/* Each file has its own copy of an inline function. */
static bool skip_body(Parser *p) {
  int depth = 0;
  do {
    if (p->token.kind == TOKEN_END) return lexer_expect(p, '}');
    depth += (p->token.kind == '{') - (p->token.kind == '}');
    lexer_advance(p);
  } while (depth > 0);
  return true;
}

/* function = header tuning* (";" | "{" scope) */
static bool parse_function(Parser *p, bool is_kernel) {
  PtxModule *module = p->module;
  p->function = (int)module->functions.count;
  VEC_PUSH(module->functions, (PtxFunction){.is_kernel = is_kernel});
  PtxHeader header = {0};
  Span name;
  if (!parse_header(p, &header, &name)) return false;
  current(p)->header = header;
  current(p)->name = arena_string(&module->arena, name.text, name.len);
  merge_declarations(p, name);
  current(p)->header.function = p->function;

  const char *start = p->previous_end;
  while (at_directive(p))
    if (!parse_tuning(p, current(p))) return false;
  if (p->is_linking && current(p)->is_defined) {
    if (!skip_body(p)) return false;
  } else if (!lexer_take(p, ';')) {
    if (current(p)->is_defined) return lexer_unexpected(p, "one definition of the function");
    current(p)->directives = lexer_since(p, start);
    current(p)->body_line = p->token.line;
    if (!lexer_expect(p, '{')) return false;
    start = p->previous_end;
    p->scope = p->location = -1;
    if (!parse_scope(p, 0) || !resolve_labels(p)) return false;
    current(p)->body = (Span){start, (size_t)(p->previous_end - 1 - start)};
    current(p)->is_defined = true;
    if (is_kernel) lay_out_params(module, current(p));
  }
  p->bindings.count = 0;
  p->function = -1;
  return true;
}

/* The module */

/* file = count string ... */
static bool parse_file(Parser *p) {
  const int line = p->token.line;
  size_t number;
  if (!lexer_expect_count(p, &number)) return false;
  number += p->first_file;
  if (number >= MAX_FILES || p->token.kind != TOKEN_STRING)
    return lexer_unexpected(p, "a file's name");
  while (p->module->files.count <= number) VEC_PUSH(p->module->files, NULL);
  char *name = arena_string(&p->module->arena, p->token.text.text + 1, p->token.text.len - 2);
  static const char LETTERS[] = "bfnrt", CONTROLS[] = "\b\f\n\r\t";
  char *to = name;
  for (char *from = name; *from; to++) {
    const bool escaped = *from == '\\' && from[1];
    from += escaped;
    if (escaped && strspn(from, "01234567") >= 3) {
      *to = (char)((from[0] - '0') << 6 | (from[1] - '0') << 3 | (from[2] - '0'));
      from += 3;
    } else if (escaped && strchr(LETTERS, *from)) {
      *to = CONTROLS[strchr(LETTERS, *from++) - LETTERS];
    } else {
      *to = *from++;
    }
  }
  *to = '\0';
  p->module->files.items[number] = name;
  skip_line(p, line);
  return true;
}

/* Its bytes are read only if someone asks for them. */
static bool parse_section(Parser *p) {
  const char *start = p->token.text.text;
  if (!skip_through(p, '}')) return false;
  VEC_PUSH(p->module->sections, lexer_since(p, start));
  return true;
}

/* An initialiser may name what is defined after it. */
static bool resolve_relocations(Parser *p) {
  VEC_EACH (variable, p->module->variables) {
    for (size_t i = 0; i < variable->relocation_count; i++) {
      PtxOperand *target = &variable->relocations[i].target;
      if (target->text.text < p->file_start) continue;
      target->id = map_get(&p->module->variable_names, target->text, 0);
      target->kind = target->id >= 0 ? OPERAND_VARIABLE : OPERAND_FUNCTION;
      if (target->id < 0) target->id = map_get(&p->module->function_names, target->text, 0);
      if (target->id < 0)
        return diag_fail(p->diag, lexer_line_at(p, target->text.text), "%.*s is not defined",
                         SPAN_ARGS(target->text));
    }
  }
  return true;
}

/* From here on, a name without linkage hides the earlier file's. */
static bool start_next_file(Parser *p) {
  if (!resolve_relocations(p)) return false;
  p->is_linking = true;
  p->is_strict = false;
  p->first_file = p->module->files.count;
  p->file_start = p->token.text.text;
  return skip_through(p, ';');
}

static bool parse_directive(Parser *p) {
  bool is_extern = p->has_linkage = false;
  for (bool more = true; more; p->has_linkage |= more) {
    more = lexer_take_word(p, ".extern");
    is_extern |= more;
    more = more || lexer_take_word(p, ".visible") || lexer_take_word(p, ".weak") ||
           lexer_take_word(p, ".common");
  }
  const PtxSpace space = take_space(p);
  if (space) return parse_variables(p, space, is_extern);
  if (!at_directive(p)) return lexer_unexpected(p, "a directive");
  const Token word = p->token;
  lexer_advance(p);
  if (span_is(word.text, ".entry")) return parse_function(p, true);
  if (span_is(word.text, ".func")) return parse_function(p, false);
  if (span_is(word.text, ".file")) return parse_file(p);
  if (span_is(word.text, ".section")) return parse_section(p);
  if (span_is(word.text, ".pragma") && span_is(p->token.text, "\"cush_link\""))
    return start_next_file(p);
  if (span_is(word.text, ".version")) p->module->version = p->token.text;
  if (span_is(word.text, ".target")) p->module->target = p->token.text;
  if (p->is_strict && !strict_check_directive(p, word.text)) return false;
  skip_line(p, word.line);
  return true;
}

static PtxModule *parse(const char *text, size_t len, bool is_strict, Diag *diag) {
  if (!room_has(len * PARSED_BYTES_PER_BYTE)) {
    diag_fail(diag, 0, "out of memory: the host has no room to read %zu bytes of PTX", len);
    return NULL;
  }
  PtxModule *module = mem_alloc(1, sizeof *module);
  module->text = (Span){arena_string(&module->arena, text, len), len};
  Parser p = {.module = module,
              .diag = diag,
              .line = 1,
              .is_strict = is_strict,
              .function = -1,
              .used_bytes = UINT32_MAX};
  p.file_start = p.next = module->text.text;
  p.end = p.next + len;
  statement_learn_vocabulary(&p);
  lexer_advance(&p);

  bool ok = !is_strict || strict_check_start(&p);
  while (ok && p.token.kind != TOKEN_END) ok = parse_directive(&p);
  ok = ok && resolve_relocations(&p);
  if (ok) lines_settle(module);

  map_free(&p.vocabulary);
  map_free(&p.labels);
  map_free(&p.locations);
  free(p.bindings.items);
  free(p.scope_parents.items);
  free(p.label_uses.items);
  free(p.label_targets.items);
  if (ok) return module;
  ptx_free(module);
  return NULL;
}

PtxModule *ptx_parse(const char *text, size_t len, Diag *diag) {
  return parse(text, len, false, diag);
}

PtxModule *ptx_parse_strictly(const char *text, size_t len, Diag *diag) {
  return parse(text, len, true, diag);
}

void ptx_free(PtxModule *module) {
  if (!module) return;
  VEC_EACH (function, module->functions) {
    free(function->registers.items);
    free(function->instrs.items);
  }
  free(module->functions.items);
  free(module->variables.items);

  free(module->locations.items);
  free(module->files.items);
  free(module->sections.items);
  map_free(&module->function_names);
  map_free(&module->marks);
  map_free(&module->variable_names);
  arena_free(&module->arena);
  free(module);
}
