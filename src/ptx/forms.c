/* Matches an instruction with its row of ops.h.
 *
 * The compiler passes inline assembly on unread, so an instruction may have any operands at all.
 * What comes after the parser relies on what is checked here. */
#include <string.h>

#include "ptx/lexer.h"
#include "ptx/query.h"

enum { MAX_COMPUTED_ITEMS = 7 };

static bool has_word(const PtxInstr *instr, Span word) {
  for (PtxModifier modifier = 0; modifier < M_COUNT; modifier++)
    if (ptx_has(instr, modifier) && span_is(word, ptx_modifier_names[modifier])) return true;
  return false;
}

/* Rows that share a first word are neighbours, and `instr->op` is the first of them. */
static Opcode find_row(const PtxInstr *instr) {
  const Span first = {instr->name.text, strcspn(ptx_op_info[instr->op].name, ".")};
  for (Opcode op = instr->op; op < OP_UNKNOWN; op++) {
    const char *at = ptx_op_info[op].name;
    if (!span_equal(first, (Span){at, strcspn(at, ".")})) break;
    at += first.len;
    while (*at && has_word(instr, (Span){at + 1, strcspn(at + 1, ".")}))
      at += 1 + strcspn(at + 1, ".");
    if (!*at) return op;
  }
  return OP_UNKNOWN;
}

void forms_decode(PtxInstr *instr) {
  enum { L = IS_LESS, E = IS_EQUAL, G = IS_GREATER, U = IS_UNORDERED };
  static const uint8_t OUTCOMES[M_COUNT] = {
      [M_eq] = E,          [M_ne] = L | G,      [M_lt] = L,      [M_le] = L | E,
      [M_gt] = G,          [M_ge] = G | E,      [M_lo] = L,      [M_ls] = L | E,
      [M_hi] = G,          [M_hs] = G | E,      [M_equ] = E | U, [M_neu] = L | G | U,
      [M_ltu] = L | U,     [M_leu] = L | E | U, [M_gtu] = G | U, [M_geu] = G | E | U,
      [M_num] = L | E | G, [M_nan] = U};
  static const Rounding ROUNDINGS[M_COUNT] = {
      [M_rz] = ROUND_ZERO,  [M_rm] = ROUND_DOWN,  [M_rp] = ROUND_UP, [M_rna] = ROUND_NEAREST_AWAY,
      [M_rzi] = ROUND_ZERO, [M_rmi] = ROUND_DOWN, [M_rpi] = ROUND_UP};
  instr->op = find_row(instr);
  instr->operation = M_COUNT;
  for (size_t word = 0; word < COUNT_OF(instr->modifiers); word++) {
    for (uint64_t left = instr->modifiers[word]; left; left &= left - 1) {
      const PtxModifier modifier = (PtxModifier)(64 * word + (size_t)__builtin_ctzll(left));
      instr->outcomes |= OUTCOMES[modifier];
      instr->rounding = MAX(instr->rounding, ROUNDINGS[modifier]);
      instr->rounds_to_integer |= modifier >= M_rni && modifier <= M_rpi;
      if (modifier >= M_and && modifier <= M_popc && instr->operation == M_COUNT)
        instr->operation = modifier;
    }
  }
}

/* Only a call's lists may be empty, and none holds a list or an address. */
static bool fits(const PtxInstr *instr, const PtxOperand *operand, char letter) {
  for (int i = 0; i < operand->count; i++)
    if (operand->items[i].kind == OPERAND_LIST || operand->items[i].is_address ||
        operand->items[i].part.len)
      return false;
  if (operand->part.len && (*instr->name.text != 'v' || instr->op == OP_VOTE)) return false;
  if (!letter || (!ptx_item_count(operand) && instr->op != OP_CALL)) return false;
  if (letter == 'h' || letter == '.') return letter == 'h' || !operand->is_address;
  if (letter == 'l' && operand->kind != OPERAND_LABEL) return false;
  if (letter == 't' && operand->kind != OPERAND_LIST) return false;
  if ((letter == 's' || letter == 'S') && !(TY_TYPED & TYPE_BIT(instr->types[1]))) return false;
  return operand->is_address == (strchr("rwu", letter) != NULL);
}

bool forms_allow(const PtxModule *module, const PtxInstr *instr) {
  const PtxOpInfo *row = &ptx_op_info[instr->op];
  if ((size_t)instr->operand_count < strcspn(row->operands, "?")) return false;
  int items = 0;
  for (int i = 0; i < instr->operand_count; i++) {
    if (!fits(instr, &instr->operands[i], ptx_operand_letter(instr, i))) return false;
    items += ptx_item_count(&instr->operands[i]);
  }
  if (!(row->types & TYPE_BIT(instr->types[0]))) return false;
  for (size_t i = 1; i < COUNT_OF(instr->types); i++)
    if (!(TY_ANY & TYPE_BIT(instr->types[i]))) return false;
  if (ptx_does(instr, DOES_COMPUTE) && items > MAX_COMPUTED_ITEMS) return false;
  const PtxVariable *param = ptx_named_param(module, instr);
  return !param || ptx_bits(instr->types[0]) / 8 <= param->bytes;
}
