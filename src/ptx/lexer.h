/* lexer.h: the tokens of PTX, and the state that the files of the parser share. */
#ifndef CUSH_PTX_LEXER_H
#define CUSH_PTX_LEXER_H

#include "ptx/ptx.h"

/* Any other token is one punctuation character, and its kind is that character. A word keeps its
 * dots, so `ld.global.f32`, `%tid.x` and `.reg` are one each. */
enum { TOKEN_END = 0, TOKEN_WORD = 256, TOKEN_NUMBER, TOKEN_STRING };

typedef struct {
  int kind, line;
  Span text;
} Token;

/* A name in scope inside a function: `count` registers from `id` on, or else a variable. */
typedef struct {
  Span name;
  int id, count;
  bool is_range, is_variable;
} Binding;

typedef struct {
  PtxOperand *operand;
  int scope;
} LabelUse;

typedef struct {
  PtxModule *module;
  Diag *diag;
  Token token;
  const char *next, *end, *previous_end;
  int line;
  Map vocabulary;
  bool is_strict;
  bool is_linking;        /* the text is past a PTX_LINK */
  bool has_linkage;       /* other files can name what is being declared */
  const char *file_start; /* of the part since the last PTX_LINK */
  size_t first_file;      /* what its numbers of .file count from */
  const char *asm_start;  /* of the block of inline assembly that the token is in, or NULL */

  /* Inside a function: */
  int function, scope, location;
  uint32_t used_bytes;
  VEC(Binding) bindings;
  VEC(int) scope_parents;
  VEC(LabelUse) label_uses;
  VEC(PtxOperand) label_targets;
  Map labels;    /* name and scope -> label_targets */
  Map locations; /* file, line and column -> the latest such location */
} Parser;

void lexer_advance(Parser *p);
/* These consume the token only if it matches. */
bool lexer_take(Parser *p, int kind);
bool lexer_take_word(Parser *p, const char *word);
/* These fail with a message when it does not. */
bool lexer_expect(Parser *p, int kind);
bool lexer_expect_word(Parser *p, Span *out);
bool lexer_expect_count(Parser *p, size_t *out);
bool lexer_unexpected(Parser *p, const char *wanted);
/* From `start` to the end of the last token consumed. */
Span lexer_since(const Parser *p, const char *start);

/* Counts from the start of the text, so it is for messages alone. */
int lexer_line_at(const Parser *p, const char *place);

/* statement.c */
void statement_learn_vocabulary(Parser *p);
/* T_NONE for a word that names no type. */
PtxType statement_type(const Parser *p, Span word);
bool statement_is_opcode(const Parser *p, Span word);
/* What a label stands for in a scope or those around it, or NULL if none is defined so far. */
const PtxOperand *statement_find_label(const Parser *p, Span name, int scope);
bool statement_parse_number(Parser *p, PtxOperand *out);
bool statement_parse_labels(Parser *p, PtxOperand *out);
bool statement_parse_instruction(Parser *p);

/* forms.c */
/* Settles the row of an instruction whose name was read, and what its modifiers come to. */
void forms_decode(PtxInstr *instr);
/* Whether a known instruction has the operands and the types that its row asks for. */
bool forms_allow(const PtxModule *module, const PtxInstr *instr);

/* lines.c: once all is read, finds a line for each instruction that lacks one of the user's. */
void lines_settle(PtxModule *module);

/* strict.c: these fail with a message. */
bool strict_check_start(Parser *p);
/* For one that the parser passes over, whose name it has just read. */
bool strict_check_directive(Parser *p, Span word);
bool strict_check_attribute(const Parser *p, Span word);
bool strict_check_label(const Parser *p, Span name);
bool strict_check_unknown_name(const Parser *p, Span name);
/* If its operands could not be read, the parser's diag says why, and stays unless there is better. */
bool strict_check_instruction(const Parser *p, const PtxInstr *instr, bool has_read_operands);

#endif
