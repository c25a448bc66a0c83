/* Going forwards tells which registers are surely integers, and which surely addresses. Going
 * backwards from each access then picks, at each sum, the side that must be its base. */
#include "ptx/pointers.h"

#include <ctype.h>

#include "ptx/query.h"

enum { MAX_CALL_DEPTH = 64 };

/* A sum, or a register with several definitions, has the greatest of its parts'. */
typedef enum { VALUE_INTEGER, VALUE_EITHER, VALUE_ADDRESS } Value;

typedef struct {
  const PtxModule *module;
  bool *is_pointer; /* by variable, for the parameters of every function met */
  bool *is_met;     /* by function */
} Search;

/* One function's part of it. */
typedef struct {
  Search *search;
  const PtxFunction *function;
  Value *values; /* by register */
  bool *is_base; /* likewise */
} Body;

static bool is_wide(PtxType type) { return ptx_bits(type) == 64 && !ptx_is_float(type); }

/* The variable of the function's own parameter that the instruction loads whole, or -1. */
static int loaded_param(const PtxModule *module, const PtxInstr *instr) {
  const PtxVariable *param = instr->op == OP_LD ? ptx_named_param(module, instr) : NULL;
  return param && param->param >= 0 && param->bytes == ptx_bits(instr->types[0]) / 8 &&
                 param->bytes == ptx_bits(param->type) / 8
             ? (int)(param - module->variables.items)
             : -1;
}

/* The one register that the instruction writes, or -1. */
static int result_of(const PtxInstr *instr) {
  const PtxOperand *destination = ptx_destination(instr);
  return destination && ptx_item_count(destination) == 1 &&
                 ptx_item(destination, 0)->kind == OPERAND_REGISTER
             ? ptx_item(destination, 0)->id
             : -1;
}

/* A bit for each operand that could carry an address into the result. */
static unsigned carriers(const PtxInstr *instr) {
  switch (instr->op) {
    case OP_MOV:
    case OP_CVTA:
    case OP_MAPA:
    case OP_SUB: return 1 << 1;
    case OP_ADD:
    case OP_MIN:
    case OP_MAX:
    case OP_SELP: return 1 << 1 | 1 << 2;
    case OP_MAD: return 1 << 3;
    case OP_AND: /* which aligns it */
      return instr->operands[2].kind == OPERAND_INTEGER && instr->operands[2].value < 0 ? 1 << 1
                                                                                        : 0;
    default: return 0;
  }
}

static Value value_of(const Body *body, const PtxOperand *operand) {
  switch (operand->kind) {
    case OPERAND_REGISTER: return body->values[operand->id];
    case OPERAND_VARIABLE: return VALUE_ADDRESS;
    case OPERAND_LIST: return VALUE_EITHER;
    default: return VALUE_INTEGER;
  }
}

static Value evaluate(const Body *body, const PtxInstr *instr) {
  const int param = loaded_param(body->search->module, instr);
  if (instr->op == OP_CVTA || (param >= 0 && body->search->is_pointer[param])) return VALUE_ADDRESS;
  switch (instr->op) {
    case OP_LD:
    case OP_LDU:
    case OP_ATOM:
    case OP_OR:
    case OP_XOR:
    case OP_UNKNOWN: return is_wide(instr->types[0]) ? VALUE_EITHER : VALUE_INTEGER;
    default: break;
  }
  Value value = VALUE_INTEGER;
  for (int i = 1; i < MIN(instr->operand_count, 4); i++)
    if (carriers(instr) >> i & 1) value = MAX(value, value_of(body, &instr->operands[i]));
  return value;
}

static bool spread_values(Body *body) {
  bool has_changed = false;
  VEC_EACH (instr, body->function->instrs) {
    const PtxOperand *destination = ptx_destination(instr);
    for (int i = 0; destination && i < ptx_item_count(destination); i++) {
      const PtxOperand *item = ptx_item(destination, i);
      if (item->kind != OPERAND_REGISTER || evaluate(body, instr) <= body->values[item->id])
        continue;
      body->values[item->id] = evaluate(body, instr);
      has_changed = true;
    }
  }
  return has_changed;
}

/* Returns whether the flag is new. */
static bool raise_flag(bool *flag) {
  const bool is_new = !*flag;
  *flag = true;
  return is_new;
}

static bool mark_base(Body *body, const PtxOperand *operand) {
  return operand->kind == OPERAND_REGISTER && raise_flag(&body->is_base[operand->id]);
}

static bool mark_sources(Body *body, const PtxInstr *instr) {
  unsigned sources = carriers(instr);
  if (instr->op == OP_ADD) {
    const Value a = value_of(body, &instr->operands[1]), b = value_of(body, &instr->operands[2]);
    sources = a == b ? 0 : a > b ? 1 << 1 : 1 << 2;
  }
  bool has_changed = false;
  for (int i = 1; i < MIN(instr->operand_count, 4); i++)
    if (sources >> i & 1) has_changed |= mark_base(body, &instr->operands[i]);
  return has_changed;
}

static bool spread_bases(Body *body) {
  Search *search = body->search;
  bool has_changed = false;
  for (size_t at = body->function->instrs.count; at--;) {
    const PtxInstr *instr = &body->function->instrs.items[at];
    const PtxVariable *named = ptx_named_param(search->module, instr);
    if (named && instr->op == OP_ST && search->is_pointer[named - search->module->variables.items])
      has_changed |= mark_base(body, &instr->operands[1]);
    for (int i = 0; i < 2 && ptx_address(instr, i); i++)
      if (instr->spaces[i] <= SPACE_GLOBAL) has_changed |= mark_base(body, ptx_address(instr, i));
    const int result = result_of(instr), param = loaded_param(search->module, instr);
    const bool is_global = instr->op == OP_CVTA && instr->spaces[0] == SPACE_GLOBAL;
    if (result < 0 || !(is_global || body->is_base[result])) continue;
    has_changed |= mark_sources(body, instr);
    if (param >= 0 && is_wide(instr->types[0]))
      has_changed |= raise_flag(&search->is_pointer[param]);
  }
  return has_changed;
}

static void search_function(Search *search, const PtxFunction *function, int depth);

/* An argument is a pointer if the callee's parameter is. */
static void search_calls(Search *search, const PtxFunction *function, int depth) {
  VEC_EACH (instr, function->instrs) {
    PtxCall call;
    if (!ptx_call(search->module, instr, &call) || !call.callee) continue;
    search_function(search, call.callee, depth + 1);
    for (int i = 0; i < MIN(call.args->count, call.callee->header.param_count); i++)
      search->is_pointer[call.args->items[i].id] |=
          search->is_pointer[call.callee->header.first_param + i];
  }
}

static void search_function(Search *search, const PtxFunction *function, int depth) {
  const PtxHeader *header = &function->header;
  if (depth > MAX_CALL_DEPTH || !raise_flag(&search->is_met[header->function])) return;
  for (int id = header->first_param; id < header->first_param + header->param_count; id++) {
    const PtxVariable *param = &search->module->variables.items[id];
    search->is_pointer[id] = param->is_pointer && param->bytes == sizeof(uint64_t);
  }
  search_calls(search, function, depth);
  Body body = {search, function, mem_alloc(function->registers.count, sizeof(Value)),
               mem_alloc(function->registers.count, sizeof(bool))};
  do {
    while (spread_values(&body)) continue;
  } while (spread_bases(&body));
  free(body.values);
  free(body.is_base);
}

void ptx_pointer_params(const PtxModule *module, const PtxFunction *function, bool *out) {
  Search search = {module, mem_alloc(module->variables.count, sizeof(bool)),
                   mem_alloc(module->functions.count, sizeof(bool))};
  search_function(&search, function, 0);
  for (int i = 0; i < function->header.param_count; i++)
    out[i] = search.is_pointer[function->header.first_param + i];
  free(search.is_pointer);
  free(search.is_met);
}

/* The type of an instruction's operand `i`, if it says what the value means. */
static PtxType meaning_of(const PtxInstr *instr, int i) {
  const int letter = tolower(ptx_operand_letter(instr, i));
  if (instr->operands[i].is_address || letter == 'n') return T_U32;
  const PtxType type = letter == 'v' ? instr->types[0] : letter == 's' ? instr->types[1] : T_NONE;
  if (ptx_is_float(type) || instr->op == OP_SHL) return type;
  const bool moves = instr->op == OP_MOV || instr->op == OP_ST || instr->op == OP_SELP;
  return moves || *ptx_type_info[type].name == 'b' ? T_NONE : type;
}

void ptx_param_uses(const PtxModule *module, const PtxFunction *function, PtxType *out) {
  int *holds = mem_alloc(function->registers.count, sizeof *holds); /* a position, from 1 */
  for (int i = 0; i < function->header.param_count; i++) out[i] = T_NONE;
  VEC_EACH (instr, function->instrs) {
    int copied = 0;
    for (int i = ptx_destination(instr) != NULL; i < instr->operand_count; i++) {
      const PtxOperand *operand = &instr->operands[i];
      const int position = operand->kind == OPERAND_REGISTER ? holds[operand->id] : 0;
      if (position && !out[position - 1]) out[position - 1] = meaning_of(instr, i);
      if (position && (instr->op == OP_MOV || (instr->op == OP_SELP && i < 3))) copied = position;
    }
    const int result = result_of(instr), param = loaded_param(module, instr);
    if (result >= 0) holds[result] = param >= 0 ? module->variables.items[param].param + 1 : copied;
  }
  free(holds);
}
