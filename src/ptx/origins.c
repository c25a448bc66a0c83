/* A register's value is abstracted as a sum of arrays' addresses, each with a sign, because the
 * optimiser steps one pointer through a loop and reaches another array as a + (b - a). */
#include "ptx/origins.h"

#include <string.h>

enum { MAX_TERMS = 4 };

/* What a value holds beside its terms. */
typedef enum {
  REST_UNSET,    /* nothing has defined the register yet */
  REST_CONSTANT, /* a literal, such as a null pointer: it merges with anything */
  REST_INTEGER,
  REST_MAYBE,      /* 64 bits from memory or a caller: a pointer or an integer */
  REST_POINTER,    /* a pointer into one of several arrays */
  REST_DIFFERENCE, /* one of the last two was subtracted */
  REST_LOST,
} Rest;

typedef struct {
  int root, times;
} Term;

typedef struct {
  Rest rest;
  int count;
  Term terms[MAX_TERMS]; /* by root */
} Value;

struct PtxOrigins {
  const PtxModule *module;
  const PtxFunction *function;
  const bool *pointer_params;
  Value *values;
  bool *tracked;
  int depot; /* the variable that holds the function's local arrays, or -1 */
  VEC(uint32_t) local_starts;
};

/* A root numbers the parameters, then the variables, then the local arrays. */
static int variable_root(const PtxOrigins *o, int id) {
  return o->function->header.param_count + id;
}
static int first_local_root(const PtxOrigins *o) {
  return variable_root(o, (int)o->module->variables.count);
}

static Value plain(Rest rest) { return (Value){.rest = rest}; }
static Value rooted(int root) { return (Value){REST_INTEGER, 1, {{root, 1}}}; }
static bool is_rooted(Value v) {
  return v.count == 1 && v.terms[0].times == 1 && v.rest <= REST_INTEGER;
}
static bool is_dynamic(Value v) { return v.rest == REST_MAYBE || v.rest == REST_POINTER; }
static bool is_number(Value v) { return !v.count && v.rest <= REST_INTEGER; }

static bool same(Value a, Value b) {
  return a.rest == b.rest && a.count == b.count &&
         !memcmp(a.terms, b.terms, sizeof(Term) * (size_t)a.count);
}

static Rest add_rests(Rest a, Rest b) {
  const Rest low = MIN(a, b), high = MAX(a, b);
  if (low <= REST_INTEGER) return high;
  if (high == REST_DIFFERENCE) return low == high ? high : REST_LOST;
  return low == REST_MAYBE ? high : REST_LOST;
}

static Value add(Value a, Value b) {
  if (!a.rest || !b.rest) return plain(REST_UNSET);
  Value sum = plain(add_rests(a.rest, b.rest));
  for (int i = 0, j = 0; i < a.count || j < b.count;) {
    const bool from_a = j == b.count || (i < a.count && a.terms[i].root <= b.terms[j].root);
    Term term = from_a ? a.terms[i++] : b.terms[j++];
    if (from_a && j < b.count && b.terms[j].root == term.root) term.times += b.terms[j++].times;
    if (!term.times) continue;
    if (sum.count == MAX_TERMS || abs(term.times) > 1) return plain(REST_LOST);
    sum.terms[sum.count++] = term;
  }
  /* Beside an array's own address, whatever was loaded is an offset. */
  const bool one_array = sum.count == 1 && sum.terms[0].times == 1;
  if (one_array && (sum.rest == REST_MAYBE || sum.rest == REST_DIFFERENCE)) sum.rest = REST_INTEGER;
  return sum.rest == REST_LOST || (sum.count && is_dynamic(sum)) ? plain(REST_LOST) : sum;
}

static Value negate(Value v) {
  for (int i = 0; i < v.count; i++) v.terms[i].times = -v.terms[i].times;
  if (is_dynamic(v)) v.rest = REST_DIFFERENCE;
  return v;
}

static Value merge(Value a, Value b) {
  if (a.rest <= REST_CONSTANT) return b.rest > a.rest ? b : a;
  if (b.rest <= REST_CONSTANT || same(a, b)) return a;
  if (!a.count && !b.count && MAX(a.rest, b.rest) <= REST_POINTER)
    return plain(MAX(a.rest, b.rest));
  const bool a_points = is_rooted(a) || (!a.count && a.rest <= REST_POINTER);
  const bool b_points = is_rooted(b) || (!b.count && b.rest <= REST_POINTER);
  if (a_points && b_points) return plain(REST_POINTER);
  const bool offsets = !a.count && !b.count && a.rest != REST_POINTER && b.rest != REST_POINTER;
  return plain(offsets ? MAX(a.rest, b.rest) : REST_LOST);
}

static Value value_of(const PtxOrigins *o, const PtxOperand *operand) {
  switch (operand->kind) {
    case OPERAND_REGISTER: return o->values[operand->id];
    case OPERAND_INTEGER: return plain(REST_CONSTANT);
    case OPERAND_VARIABLE: return rooted(variable_root(o, operand->id));
    default: return plain(REST_INTEGER);
  }
}

/* The compiler makes each local array's address as `add %SP, offset`. */
static bool is_local_start(const PtxOrigins *o, const PtxInstr *instr) {
  return o->depot >= 0 && instr->op == OP_ADD && instr->operand_count == 3 &&
         (span_is(instr->operands[1].text, "%SP") || span_is(instr->operands[1].text, "%SPL")) &&
         instr->operands[2].kind == OPERAND_INTEGER &&
         (uint64_t)instr->operands[2].value < o->module->variables.items[o->depot].bytes;
}

static int local_start_index(const PtxOrigins *o, int64_t offset_bytes) {
  size_t i = 0;
  while (i < o->local_starts.count && o->local_starts.items[i] != offset_bytes) i++;
  return (int)i;
}

static bool holds_pointers(const PtxInstr *instr) {
  return ptx_bits(instr->types[0]) == 64 && !ptx_is_float(instr->types[0]);
}

/* The word of a call's parameter that the instruction moves whole as its item `i`, or -1. */
static int param_word(const PtxOrigins *o, const PtxInstr *instr, int i) {
  const PtxVariable *param = ptx_named_param(o->module, instr);
  if (!param || param->word < 0 || !holds_pointers(instr)) return -1;
  const uint64_t offset = (uint64_t)ptx_address(instr, 0)->value + 8 * (uint64_t)i;
  return offset % 8 || offset >= param->bytes ? -1 : param->word + (int)(offset / 8);
}

/* Masking keeps a pointer's array when it only clears or flips low bits. */
static Value evaluate_bitwise(const PtxInstr *instr, Value a, Value b) {
  if (is_number(a) && is_number(b)) return add(a, b);
  const PtxOperand *mask = &instr->operands[2];
  if (instr->op == OP_AND && mask->kind == OPERAND_INTEGER)
    return mask->value >> (MIN(ptx_bits(instr->types[0]), 64) - 1) & 1 ? a : plain(REST_INTEGER);
  if (instr->op != OP_AND && mask->kind == OPERAND_INTEGER && (uint64_t)mask->value < 4096)
    return a;
  const bool arrays = a.count || b.count || a.rest == REST_POINTER || b.rest == REST_POINTER;
  return plain(arrays ? REST_LOST : REST_DIFFERENCE);
}

static Value evaluate(const PtxOrigins *o, const PtxInstr *instr) {
  Value in[3];
  for (int i = 0; i < 3; i++)
    in[i] =
        i + 1 < instr->operand_count ? value_of(o, &instr->operands[i + 1]) : plain(REST_INTEGER);
  if (ptx_is_float(instr->types[0]) || instr->operand_count < 2) return plain(REST_INTEGER);
  const Value loaded = plain(holds_pointers(instr) ? REST_MAYBE : REST_INTEGER);
  switch (instr->op) {
    case OP_MOV:
      if (instr->operands[0].kind == OPERAND_LIST) return plain(REST_INTEGER);
      return instr->operands[1].kind == OPERAND_LIST ? loaded : in[0];
    case OP_MAPA:
    case OP_CVTA: return in[0];
    case OP_CVT:
      return ptx_is_float(instr->types[1]) ||
                     MIN(ptx_bits(instr->types[0]), ptx_bits(instr->types[1])) < 32
                 ? plain(REST_INTEGER)
                 : in[0];
    case OP_ADD:
      if (is_local_start(o, instr))
        return rooted(first_local_root(o) + local_start_index(o, instr->operands[2].value));
      return add(in[0], in[1]);
    case OP_SUB: return add(in[0], negate(in[1]));
    case OP_NEG:
    case OP_NOT: return negate(in[0]);
    case OP_MAD:
      return ptx_has(instr, M_hi) ? plain(REST_INTEGER) : add(plain(REST_INTEGER), in[2]);
    case OP_AND:
    case OP_OR:
    case OP_XOR:
      return instr->operand_count == 3 && instr->types[0] ? evaluate_bitwise(instr, in[0], in[1])
                                                          : loaded;
    case OP_MIN:
    case OP_MAX:
    case OP_SLCT:
    case OP_SELP: return merge(in[0], in[1]);
    case OP_LD: {
      const PtxVariable *param = ptx_named_param(o->module, instr);
      const bool is_pointer =
          param && param->word < 0 && o->pointer_params && o->pointer_params[param->param];
      return is_pointer && holds_pointers(instr) ? rooted(param->param) : loaded;
    }
    case OP_LDU:
    case OP_ATOM:
    case OP_ALLOCA: return loaded;
    default: return plain(REST_INTEGER);
  }
}

static bool propagate(PtxOrigins *o) {
  bool changed = false;
  VEC_EACH (instr, o->function->instrs) {
    const PtxOperand *destination = ptx_destination(instr);
    if (!destination) continue;
    const Value value = evaluate(o, instr);
    for (int i = 0; i < ptx_item_count(destination); i++) {
      if (ptx_item(destination, i)->kind != OPERAND_REGISTER) continue;
      Value *held = &o->values[ptx_item(destination, i)->id];
      const Value merged = merge(*held, value);
      changed |= !same(merged, *held);
      *held = merged;
    }
  }
  return changed;
}

static PtxOrigin origin_of_root(const PtxOrigins *o, int root) {
  if (root < variable_root(o, 0)) return (PtxOrigin){.kind = ORIGIN_PARAM, .id = root};
  if (root < first_local_root(o))
    return (PtxOrigin){.kind = ORIGIN_VARIABLE, .id = root - variable_root(o, 0)};
  if (!o->local_starts.items) return (PtxOrigin){0};
  const uint32_t start = o->local_starts.items[root - first_local_root(o)];
  uint32_t end = (uint32_t)o->module->variables.items[o->depot].bytes;
  VEC_EACH (other, o->local_starts)
    if (*other > start) end = MIN(end, *other);
  return (PtxOrigin){ORIGIN_LOCAL, o->depot, start, end - start};
}

PtxOrigin ptx_origin_of(const PtxOrigins *o, const PtxOperand *operand) {
  const Value value = value_of(o, operand);
  if (is_rooted(value)) return origin_of_root(o, value.terms[0].root);
  return is_dynamic(value) ? (PtxOrigin){.kind = ORIGIN_TRACKED, .id = operand->id}
                           : (PtxOrigin){0};
}

static PtxRule copy_of(const PtxOrigins *o, const PtxOperand *source) {
  const PtxOrigin origin = ptx_origin_of(o, source);
  return (PtxRule){.kind = origin.kind ? RULE_COPY : RULE_LOOKUP, .a = origin};
}

static PtxRule rule_for(const PtxOrigins *o, const PtxInstr *instr, int item) {
  const int word = param_word(o, instr, item);
  if (word >= 0) return (PtxRule){.kind = RULE_COPY, .a = {.kind = ORIGIN_TRACKED, .id = word}};
  const Value value = evaluate(o, instr);
  if (is_rooted(value))
    return (PtxRule){.kind = RULE_COPY, .a = origin_of_root(o, value.terms[0].root)};
  const PtxOperand *in = instr->operands + 1;
  switch (is_dynamic(value) ? instr->op : OP_UNKNOWN) {
    case OP_MOV:
    case OP_CVT:
    case OP_CVTA:
    case OP_MAPA:
    case OP_SUB:
    case OP_AND:
    case OP_OR:
    case OP_XOR: return copy_of(o, &in[0]);
    case OP_MAD: return copy_of(o, &in[2]);
    case OP_ADD: {
      const Rest a = value_of(o, &in[0]).rest, b = value_of(o, &in[1]).rest;
      if (a != b) return copy_of(o, &in[a < b]);
      return (PtxRule){
          .kind = RULE_EITHER, .a = ptx_origin_of(o, &in[0]), .b = ptx_origin_of(o, &in[1])};
    }
    case OP_SELP: {
      if (instr->operand_count != 4) break;
      if (in[0].kind == OPERAND_INTEGER || in[1].kind == OPERAND_INTEGER)
        return copy_of(o, &in[in[0].kind == OPERAND_INTEGER]);
      const PtxRule rule = {
          .kind = RULE_SELECT, .a = ptx_origin_of(o, &in[0]), .b = ptx_origin_of(o, &in[1])};
      if (rule.a.kind && rule.b.kind) return rule;
      break;
    }
    default: break;
  }
  return (PtxRule){.kind = RULE_LOOKUP};
}

int ptx_rules(const PtxOrigins *o, const PtxInstr *instr, PtxRule rules[PTX_MAX_RULES]) {
  const bool passes = instr->op == OP_ST && param_word(o, instr, 0) >= 0;
  const PtxOperand *values = passes ? &instr->operands[1] : ptx_destination(instr);
  int count = 0;
  for (int i = 0; values && i < MIN(ptx_item_count(values), PTX_MAX_RULES); i++) {
    const PtxOperand *value = ptx_item(values, i);
    const int id = passes                            ? param_word(o, instr, i)
                   : value->kind == OPERAND_REGISTER ? value->id
                                                     : -1;
    if (id < 0 || !o->tracked[id]) continue;
    rules[count] = passes ? copy_of(o, value) : rule_for(o, instr, i);
    rules[count].id = id;
    rules[count++].value = value;
  }
  return count;
}

static bool track(PtxOrigins *o, PtxOrigin origin) {
  if (origin.kind != ORIGIN_TRACKED || o->tracked[origin.id]) return false;
  return o->tracked[origin.id] = true;
}

/* Only bounds that reach an access, a call or a return are worth keeping. */
static bool spread_demand(PtxOrigins *o) {
  bool changed = false;
  for (size_t at = o->function->instrs.count; at--;) {
    const PtxInstr *instr = &o->function->instrs.items[at];
    for (int i = 0; i < instr->operand_count; i++)
      if (instr->operands[i].is_address) changed |= track(o, ptx_origin_of(o, &instr->operands[i]));
    for (int i = 0; i < instr->vector && param_word(o, instr, i) >= 0 && instr->op == OP_ST; i++)
      o->tracked[param_word(o, instr, i)] = true;
    PtxRule rules[PTX_MAX_RULES];
    for (int i = ptx_rules(o, instr, rules); i--;)
      changed |= (int)track(o, rules[i].a) | (int)track(o, rules[i].b);
  }
  return changed;
}

PtxOrigins *ptx_origins(const PtxModule *module, const PtxFunction *function,
                        const bool *pointer_params) {
  PtxOrigins *o = mem_alloc(1, sizeof *o);
  *o = (PtxOrigins){
      .module = module, .function = function, .pointer_params = pointer_params, .depot = -1};
  o->values = mem_alloc(function->registers.count, sizeof *o->values);
  o->tracked = mem_alloc(function->registers.count, sizeof *o->tracked);
  VEC_EACH (instr, function->instrs) {
    if (instr->op == OP_MOV && instr->operand_count == 2 &&
        instr->operands[1].kind == OPERAND_VARIABLE && span_is(instr->operands[0].text, "%SPL"))
      o->depot = instr->operands[1].id;
    if (is_local_start(o, instr) &&
        local_start_index(o, instr->operands[2].value) == (int)o->local_starts.count)
      VEC_PUSH(o->local_starts, (uint32_t)instr->operands[2].value);
  }
  while (propagate(o)) continue;
  while (spread_demand(o)) continue;
  return o;
}

void ptx_origins_free(PtxOrigins *o) {
  if (!o) return;
  free(o->values);
  free(o->tracked);
  free(o->local_starts.items);
  free(o);
}

bool ptx_is_tracked(const PtxOrigins *o, int id) { return o->tracked[id]; }
