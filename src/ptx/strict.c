/* What is refused in PTX that no compiler of ours has just written. An instruction that is PTX's, but
 * that has no row or has modifiers beyond its row, passes: a GPU may run it. */
#include <string.h>

#include "ptx/lexer.h"

/* PTX's other opcodes. */
static const char OTHER_OPCODES[] = " clusterlaunchcontrol istypep multimem tcgen05 ";
/* Those with operands that the parser may not read, such as [texture, sampler, {x, y}]. */
static const char WITH_OTHER_OPERANDS[] = " tcgen05 tex tld4 ";
/* The other special registers, less any number at the end. */
static const char OTHER_SPECIALS[] =
    " %aggr_smem_size %cluster_ctaid %cluster_nctaid %clusterid"
    " %ctaid %current_graph_exec %envreg %nclusterid %nctaid %ntid %pm %tid"
    " %reserved_smem_offset_begin %reserved_smem_offset_cap %reserved_smem_offset_end"
    " %reserved_smem_offset ";
static const char OTHER_DIRECTIVES[] = " .address_size .alias .pragma .target .version ";
static const char ATTRIBUTES[] =
    " align attribute const global local param ptr reg samplerref shared surfref texref v2 v4 ";

static bool is_listed(const char *list, Span word) {
  for (const char *at = list; word.len && (at = memmem(at, strlen(at), word.text, word.len)); at++)
    if (at[-1] == ' ' && at[word.len] == ' ') return true;
  return false;
}

static Span first_word(Span name) {
  const char *dot = memchr(name.text, '.', name.len);
  return (Span){name.text, dot ? (size_t)(dot - name.text) : name.len};
}

static bool refuse(const Parser *p, Span word, const char *reason) {
  return diag_fail(p->diag, lexer_line_at(p, word.text), "'%.*s' %s", (int)MIN(word.len, 100),
                   word.text, reason);
}

bool strict_check_start(Parser *p) {
  if (!lexer_take_word(p, ".version"))
    return lexer_unexpected(p, "the .version that starts a module");
  p->module->version = p->token.text;
  if (!lexer_take(p, TOKEN_NUMBER)) return lexer_unexpected(p, "a version, such as 8.0");
  return span_is(p->token.text, ".target") || lexer_unexpected(p, "a .target after the .version");
}

bool strict_check_directive(Parser *p, Span word) {
  if (p->function >= 0 || !is_listed(OTHER_DIRECTIVES, word))
    return refuse(p, word, "is no directive that can stand here");
  return !span_is(word, ".address_size") || span_is(p->token.text, "64") ||
         lexer_unexpected(p, "an .address_size of 64");
}

bool strict_check_attribute(const Parser *p, Span word) {
  return statement_type(p, word) || is_listed(ATTRIBUTES, first_word(word)) ||
         refuse(p, (Span){word.text - 1, word.len + 1}, "is no type");
}

bool strict_check_label(const Parser *p, Span name) {
  return map_get(&p->labels, name, (uint64_t)p->scope) < 0 || refuse(p, name, "is defined twice");
}

bool strict_check_unknown_name(const Parser *p, Span name) {
  Span stem = first_word(name);
  while (stem.len && strchr("0123456789_", stem.text[stem.len - 1])) stem.len--;

  if (is_listed(OTHER_SPECIALS, stem)) return true;
  return refuse(p, name,
                *name.text == '%' ? "is no declared register"
                                  : "is no label, register or variable of this function");
}

/* A row says only which forms the simulator runs, and PTX has more, such as redux.f32. */
static bool is_beyond_its_row(const PtxInstr *instr) {
  const bool is_old_collective =
      (instr->op == OP_SHFL || instr->op == OP_VOTE) && !ptx_has(instr, M_sync);
  const bool has_other_type =
      instr->types[0] && !(ptx_op_info[instr->op].types & TYPE_BIT(instr->types[0]));
  return instr->unknown.len || is_old_collective || has_other_type || ptx_does(instr, DOES_MATRIX);
}

static bool refuse_operands(const Parser *p, const PtxInstr *instr) {
  const char *letters = ptx_op_info[instr->op].operands;
  const int least = (int)strcspn(letters, "?"), most = (int)strlen(letters) - (letters[least] != 0);
  const int line = lexer_line_at(p, instr->name.text), len = (int)MIN(instr->name.len, 100);
  if (instr->operand_count >= least && instr->operand_count <= most)
    return diag_fail(p->diag, line,
                     "%.*s lacks a type, or has an operand of the wrong kind or size", len,
                     instr->name.text);
  if (least == most)
    return diag_fail(p->diag, line, "%.*s takes %d operand%s; got %d", len, instr->name.text, least,
                     least == 1 ? "" : "s", instr->operand_count);
  return diag_fail(p->diag, line, "%.*s takes %d to %d operands; got %d", len, instr->name.text,
                   least, most, instr->operand_count);
}

bool strict_check_instruction(const Parser *p, const PtxInstr *instr, bool has_read_operands) {
  const Span opcode = first_word(instr->name);
  if (!statement_is_opcode(p, opcode) && !is_listed(OTHER_OPCODES, opcode))
    return refuse(p, opcode.len ? opcode : instr->name, "is no instruction of PTX");
  if (!has_read_operands) {
    if (is_listed(WITH_OTHER_OPERANDS, opcode)) return true;
    const int line = lexer_line_at(p, p->previous_end);
    return p->token.line > line && p->previous_end[-1] != ',' && p->token.kind != TOKEN_END &&
           diag_fail(p->diag, line, "expected ';' at the end of the instruction");
  }
  return instr->op == OP_UNKNOWN || is_beyond_its_row(instr) || forms_allow(p->module, instr) ||
         refuse_operands(p, instr);
}
