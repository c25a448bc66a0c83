/* Tests a loop's range once, before it.
 *
 * In a counted loop, most addresses move by the same step each time round. If all do, and all are good the
 * first time and the last, a copy of the loop runs just as the compiler wrote it. Otherwise the checked one
 * does. The number of turns is a guess, which is trusted only if the loop's own condition fails there. */
#include <string.h>

#include "guard/rewriter.h"

enum { MAX_LOOP = 1024, MAX_RANGES = 48 };
/* A shorter loop is checked for less than the test costs, and a longer one must look at the stop flag. */
enum { LEAST_LAST_TURN = 3, MAX_HOISTED_FUEL = 1 << 20 };

/* What is known of a value in the loop. One that moves is its first value plus a slope for each turn. */
typedef struct {
  enum { VALUE_OTHER, VALUE_FIXED, VALUE_MOVING } kind;
  int counter; /* it is this register's value at the start of the turn, plus something fixed; or -1 */
  PtxOrigin origin; /* whose bounds, as they are before the loop, it has */
} Value;

typedef struct {
  Value value;
  bool is_certain; /* every whole turn runs it */
  bool has_first, has_slope, has_step, is_widening;
} Place;

typedef struct {
  AccessRange range;
  int at;
} Access;

typedef struct {
  Rewriter *r;
  const PtxInstr *instrs; /* from the loop's first */
  int first, count;
  Place *places;
  int *last_writers; /* by register: 1 more than the last place that writes it */
  bool *is_counter;  /* by register: each turn adds the same to it */
  Access accesses[MAX_RANGES];
  int access_count;
  int test, moving_side; /* the comparison that ends the loop, and which of its operands moves */
  bool stays_if;         /* its result while the loop goes on */
} Loop;

/* Finding a loop */

static int block_at(const Loop *l, int at) { return l->r->flow.block_of[l->first + at]; }

/* Where in the loop a branch goes; below 0 or from `count` on, if it leaves. */
static int target_of(const Loop *l, int at) { return l->instrs[at].operands[0].id - l->first; }

/* Its blocks must follow one another, with one way in and one way round. */
static bool find_extent(Loop *l) {
  const PtxFlow *flow = &l->r->flow;
  const int head = block_at(l, 0);
  if (flow->blocks.items[head].first != l->first || flow->blocks.items[head].loop != head)
    return false;
  int end = head;
  while (flow->blocks.items[end].loop == head) end++;
  l->count = flow->blocks.items[end].first - l->first;
  for (int b = 0; b < (int)flow->blocks.count; b++) {
    const bool is_inside = b >= head && b < end;
    if (!is_inside && ptx_in_loop(flow, b, head)) return false;
    VEC_EACH (to, flow->blocks.items[b].successors)
      if (*to >= head && *to < end &&
          (is_inside ? *to <= b && (*to != head || b != end - 1) : *to != head))
        return false;
  }
  const PtxInstr *latch = &l->instrs[l->count - 1];
  return l->count <= MAX_LOOP && latch->op == OP_BRA && latch->operands[0].kind == OPERAND_LABEL &&
         target_of(l, l->count - 1) == 0 && !latch->is_nested && !l->instrs->is_nested;
}

static bool is_param_load(const Loop *l, const PtxInstr *instr) {
  return instr->op == OP_LD && l->r->function->is_kernel && ptx_named_param(l->r->module, instr) &&
         ptx_named_param(l->r->module, instr)->word < 0;
}

/* Threads of one warp may take different copies, so neither may wait for another. The compiler marks what
 * is left over from unrolling, which is short. */
static bool can_be_copied(const Loop *l) {
  const char *gap = l->first ? l->instrs[-1].text.text : l->r->function->body.text;
  bool can = !memmem(gap, (size_t)(l->instrs->text.text - gap), "nounroll", strlen("nounroll"));
  for (const PtxInstr *instr = l->instrs; can && instr < l->instrs + l->count; instr++)
    can = ptx_does(instr, DOES_COMPUTE) || is_param_load(l, instr) ||
          quick_is_possible(l->r, instr) ||
          (instr->op == OP_BRA && instr->operands[0].kind == OPERAND_LABEL);
  return can;
}

static void survey(Loop *l) {
  for (int at = 0, skipped_until = 0; at < l->count; at++) {
    const PtxOperand *results = ptx_destination(&l->instrs[at]);
    l->places[at].is_certain = at >= skipped_until;
    if (l->instrs[at].op == OP_BRA && target_of(l, at) < l->count)
      skipped_until = MAX(skipped_until, target_of(l, at));
    for (int i = 0; results && i < ptx_item_count(results); i++)
      if (ptx_item(results, i)->kind == OPERAND_REGISTER)
        l->last_writers[ptx_item(results, i)->id] = at + 1,
                                          l->is_counter[ptx_item(results, i)->id] = true;
  }
}

/* Values */

/* The last place before `at` that writes the register, or -1. */
static int writer_of(const Loop *l, int id, int at) {
  if (!l->last_writers[id]) return -1;
  while (at-- && !ptx_writes_register(&l->instrs[at], id)) continue;
  return at;
}

static int version_of(const Loop *l, const PtxOperand *operand, int at) {
  return operand->kind == OPERAND_REGISTER ? writer_of(l, operand->id, at) : -1;
}

static Value register_value(const Loop *l, int id, int at) {
  const int version = writer_of(l, id, at);
  if (version >= 0)
    return l->places[version].is_certain || block_at(l, version) == block_at(l, at)
               ? l->places[version].value
               : (Value){.counter = -1};
  const PtxOrigin own = {.kind = ORIGIN_TRACKED, .id = id};
  if (!l->last_writers[id]) return (Value){VALUE_FIXED, -1, own};
  return l->is_counter[id] ? (Value){VALUE_MOVING, id, own} : (Value){.counter = -1};
}

static Value value_of(const Loop *l, const PtxOperand *operand, int at) {
  return operand->kind == OPERAND_REGISTER ? register_value(l, operand->id, at)
                                           : (Value){.kind = VALUE_FIXED, .counter = -1};
}

static bool moves(const Loop *l, int at, int operand) {
  return value_of(l, &l->instrs[at].operands[operand], at).kind == VALUE_MOVING;
}

static bool is_word(PtxType type) {
  return !ptx_is_float(type) && (ptx_bits(type) == 32 || ptx_bits(type) == 64);
}

/* The compiler adds to a number whose low bits are 0 with an `or`. */
static bool is_sum(const Loop *l, const PtxInstr *instr) {
  const PtxOperand *in = instr->operands + 1;
  return instr->op == OP_ADD ||
         (instr->op == OP_OR && in[0].kind == OPERAND_REGISTER && in[1].kind == OPERAND_INTEGER &&
          !ptx_origin_of(l->r->traced, in).kind &&
          (uint64_t)in[1].value < 1u << l->r->zero_bits[in->id]);
}

static bool is_linear(const Loop *l, int at) {
  const PtxInstr *instr = &l->instrs[at];
  const int inputs = instr->operand_count - 1;
  const unsigned bits = bounds_operand_bits(l->r, instr->operands);
  if (!is_word(instr->types[0]) || ptx_has(instr, M_sat) || ptx_has(instr, M_hi) ||
      instr->unknown.len || bits != ptx_bits(instr->types[0]) << ptx_has(instr, M_wide))
    return false;
  switch (instr->op) {
    case OP_MOV:
    case OP_NEG: return inputs == 1;
    case OP_CVTA: return inputs == 1 && instr->spaces[0] == SPACE_GLOBAL;
    case OP_CVT:
      return inputs == 1 && is_word(instr->types[1]) &&
             ptx_bits(instr->types[1]) == bounds_operand_bits(l->r, instr->operands + 1);
    case OP_SHL: return inputs == 2 && !moves(l, at, 2);
    case OP_MUL:
    case OP_MAD:
      return inputs == 2 + (instr->op == OP_MAD) && !(moves(l, at, 1) && moves(l, at, 2));
    default: return inputs == 2 && (instr->op == OP_SUB || is_sum(l, instr));
  }
}

/* Which operand is the counter that the instruction adds something fixed to, or 0. */
static int counted_operand(const Loop *l, int at) {
  const PtxInstr *instr = &l->instrs[at];
  if (instr->op == OP_MOV) return 1;
  if ((instr->op != OP_SUB && !is_sum(l, instr)) || moves(l, at, 1) == moves(l, at, 2)) return 0;
  return moves(l, at, 1) ? 1 : instr->op == OP_SUB ? 0 : 2;
}

static Value evaluate(const Loop *l, int at) {
  const PtxInstr *instr = &l->instrs[at];
  const Value other = {.counter = -1};
  const bool is_param = is_param_load(l, instr) && !ptx_is_predicated(instr) &&
                        instr->operands->kind == OPERAND_REGISTER;
  if (!is_param && (!quick_is_repeatable(instr) || instr->op == OP_DIV || instr->op == OP_REM))
    return other;
  Value value = {.kind = VALUE_FIXED, .counter = -1};
  for (int i = 1; i < instr->operand_count; i++) {
    if (!value_of(l, &instr->operands[i], at).kind) return other;
    if (moves(l, at, i)) value.kind = VALUE_MOVING;
  }
  if (value.kind == VALUE_MOVING && !is_linear(l, at)) return other;
  if (value.kind == VALUE_MOVING && counted_operand(l, at))
    value.counter = value_of(l, &instr->operands[counted_operand(l, at)], at).counter;
  PtxRule rules[PTX_MAX_RULES];
  if (ptx_rules(l->r->traced, instr, rules) && rules->kind == RULE_COPY)
    value.origin =
        rules->a.kind == ORIGIN_TRACKED ? register_value(l, rules->a.id, at).origin : rules->a;
  return value;
}

/* At first every register that the loop writes is taken for a counter. */
static void classify(Loop *l) {
  for (int at = 0; at < l->count; at++) l->places[at].value = evaluate(l, at);
  for (int id = 0; id < (int)l->r->function->registers.count; id++) {
    if (!l->last_writers[id]) continue;
    const Place *last = &l->places[l->last_writers[id] - 1];
    const bool keeps_bounds =
        !ptx_is_tracked(l->r->traced, id) ||
        (last->value.origin.kind == ORIGIN_TRACKED && last->value.origin.id == id);
    l->is_counter[id] = last->is_certain && last->value.counter == id && keeps_bounds;
  }
  for (int at = 0; at < l->count; at++) l->places[at].value = evaluate(l, at);
}

static bool add_access(Loop *l, int at) {
  const PtxInstr *instr = &l->instrs[at];
  const PtxOperand *address = ptx_address(instr, 0);
  AccessRange range = quick_range(l->r, instr);
  if (ranges_prove(l->r, &range)) return true;
  const Value value = value_of(l, address, at);
  if (range.origin.kind == ORIGIN_TRACKED) range.origin = value.origin;
  if (!value.kind || !range.origin.kind) return false;
  for (Access *known = l->accesses; known < l->accesses + l->access_count; known++)
    if (version_of(l, known->range.address, known->at) == version_of(l, address, at) &&
        quick_widen(&known->range, instr))
      return true;
  if (l->access_count == MAX_RANGES) return false;
  l->accesses[l->access_count++] = (Access){range, at};
  return true;
}

/* Looks for a comparison of something that moves, without which the predicate cannot be `stays_if`. */
static bool find_test(Loop *l, const PtxOperand *predicate, int at, bool stays_if) {
  const int version = version_of(l, predicate, at);
  if (version < 0 || !l->places[version].is_certain || ptx_is_predicated(&l->instrs[version]))
    return false;
  const PtxInstr *instr = &l->instrs[version];
  const PtxOperand *in = instr->operands + 1;
  stays_if ^= predicate->negated;
  if (instr->op == OP_NOT && instr->operand_count == 2) return find_test(l, in, version, !stays_if);
  if (instr->operand_count != 3) return false;
  if (instr->op == (stays_if ? OP_AND : OP_OR))
    return find_test(l, in, version, stays_if) || find_test(l, in + 1, version, stays_if);
  l->test = version, l->stays_if = stays_if, l->moving_side = moves(l, version, 1) ? 1 : 2;
  return instr->op == OP_SETP && quick_is_repeatable(instr) && is_word(instr->types[0]) &&
         moves(l, version, l->moving_side) &&
         value_of(l, &instr->operands[3 - l->moving_side], version).kind == VALUE_FIXED;
}

static bool understand(Loop *l) {
  survey(l);
  classify(l);
  bool has_test = false;
  for (int at = 0; at < l->count; at++) {
    const PtxInstr *instr = &l->instrs[at];
    if (quick_is_possible(l->r, instr) && !add_access(l, at)) return false;
    if (has_test || instr->op != OP_BRA || !l->places[at].is_certain) continue;
    if (at == l->count - 1 || target_of(l, at) < 0 || target_of(l, at) >= l->count)
      has_test = find_test(l, &instr->predicate, at, at == l->count - 1);
  }
  return has_test;
}

/* Code. Each of these writes what it needs once, and returns an operand. */

static unsigned bits_at(const Loop *l, int at) {
  return bounds_operand_bits(l->r, l->instrs[at].operands);
}

/* In the first turn. */
static const char *first_of(Loop *l, const PtxOperand *operand, int at) {
  Rewriter *r = l->r;
  if ((at = version_of(l, operand, at)) < 0) return quick_operand(r, operand);
  const PtxInstr *instr = &l->instrs[at];
  const char *name = emit_string(r, "%%g_first%d", at), *inputs = "";
  if (l->places[at].has_first) return name;
  l->places[at].has_first = true;
  for (const PtxOperand *in = instr->operands + 1; in < instr->operands + instr->operand_count;
       in++)
    inputs = in->is_address
                 ? emit_string(r, ", [%.*s+%lld]", SPAN_ARGS(in->text), (long long)in->value)
                 : emit_string(r, "%s, %s", inputs, first_of(l, in, at));
  emit(r, ".reg .%s %s; %.*s %s%s;",
       ptx_type_info[r->function->registers.items[instr->operands->id]].name, name,
       SPAN_ARGS(instr->name), name, inputs);
  return name;
}

static bool is_literal(const char *text) { return *text != '%'; }

/* What has been added to a counter once that place has run. */
static const char *step_until(Loop *l, int at) {
  if (at < 0) return "0";
  const PtxInstr *instr = &l->instrs[at];
  const int counted = counted_operand(l, at);
  const char *before = step_until(l, version_of(l, &instr->operands[counted], at)),
             *name = emit_string(l->r, "%%g_step%d", at);
  if (instr->op == OP_MOV) return before;
  const PtxOperand *added = &instr->operands[3 - counted];
  if (is_literal(before) && added->kind == OPERAND_INTEGER && added->value == (int16_t)added->value)
    return emit_string(
        l->r, "%lld",
        strtoll(before, NULL, 10) + (instr->op == OP_SUB ? -added->value : added->value));
  if (!l->places[at].has_step)
    emit(l->r, ".reg .b%u %s; %s.s%u %s, %s, %s;", bits_at(l, at), name,
         instr->op == OP_SUB ? "sub" : "add", bits_at(l, at), name, before, first_of(l, added, at));
  l->places[at].has_step = true;
  return name;
}

static const char *slope_of(Loop *l, const PtxOperand *operand, int at);

static void emit_product_slope(Loop *l, int at, const char *name) {
  const PtxInstr *instr = &l->instrs[at];
  const int side = moves(l, at, 1) ? 1 : 2;
  const char *slope = slope_of(l, &instr->operands[side], at),
             *factor = first_of(l, &instr->operands[3 - side], at),
             *added = instr->op == OP_MAD ? slope_of(l, &instr->operands[3], at) : "0";
  if (!ptx_has(instr, M_wide))
    return emit(l->r, "mad.lo.s%u %s, %s, %s, %s;", bits_at(l, at), name, slope, factor, added);
  l->places[at].is_widening = moves(l, at, side);
  emit(l->r, "mov.b32 %%g_w, %s; cvt.s64.s32 %%g_a, %%g_w; mov.b32 %%g_w, %s; cvt.%s %%g_b, %%g_w;",
       slope, factor, ptx_is_signed(instr->types[0]) ? "s64.s32" : "u64.u32");
  emit(l->r, "mad.lo.s64 %s, %%g_a, %%g_b, %s;", name, added);
}

static const char *slope_of(Loop *l, const PtxOperand *operand, int at) {
  Rewriter *r = l->r;
  if (value_of(l, operand, at).kind != VALUE_MOVING) return "0";
  if ((at = version_of(l, operand, at)) < 0) return step_until(l, l->last_writers[operand->id] - 1);
  const PtxInstr *instr = &l->instrs[at];
  const PtxOperand *in = instr->operands + 1;
  const unsigned bits = bits_at(l, at);
  if (instr->op == OP_CVTA) return slope_of(l, in, at);
  if (counted_operand(l, at)) return slope_of(l, &instr->operands[counted_operand(l, at)], at);
  const char *name = emit_string(r, "%%g_slope%d", at);
  if (l->places[at].has_slope) return name;
  l->places[at].has_slope = true;
  emit(r, ".reg .b%u %s;", bits, name);
  if (instr->op == OP_MUL || instr->op == OP_MAD) return emit_product_slope(l, at, name), name;
  const char *slope = slope_of(l, in, at);
  if (instr->op == OP_CVT) {
    const unsigned from_bits = ptx_bits(instr->types[1]);
    l->places[at].is_widening = from_bits < bits;
    emit(r, "mov.b%u %s, %s; cvt.s%u.s%u %s, %s;", from_bits, from_bits == 64 ? "%g_a" : "%g_w",
         slope, bits, from_bits, name, from_bits == 64 ? "%g_a" : "%g_w");
  } else if (instr->op == OP_NEG) {
    emit(r, "neg.s%u %s, %s;", bits, name, slope);
  } else if (instr->op == OP_SHL) {
    emit(r, "shl.b%u %s, %s, %s;", bits, name, slope, first_of(l, in + 1, at));
  } else {
    emit(r, "%s.s%u %s, %s, %s;", instr->op == OP_SUB ? "sub" : "add", bits, name, slope,
         slope_of(l, in + 1, at));
  }
  return name;
}

/* Sets %g_p to the comparison's result in the turn that %g_turn has. */
static void emit_test_in_turn(Loop *l) {
  const PtxInstr *test = &l->instrs[l->test];
  const PtxOperand *moving = &test->operands[l->moving_side];
  const bool is_long = ptx_bits(test->types[0]) == 64;
  const char *value = is_long ? "%g_a" : "%g_w", *first = first_of(l, moving, l->test),
             *slope = slope_of(l, moving, l->test),
             *bound = first_of(l, &test->operands[3 - l->moving_side], l->test);
  emit(l->r, "cvt.u64.u32 %%g_n, %%g_turn; mad.lo.s%d %s, %s, %s, %s;", is_long ? 64 : 32, value,
       slope, is_long ? "%g_n" : "%g_turn", first);
  emit(l->r, "%.*s %%g_p, %s, %s;", SPAN_ARGS(test->name), l->moving_side == 1 ? value : bound,
       l->moving_side == 1 ? bound : value);
}

/* Sets %g_turn and %g_n to the turn in which the loop has ended at the latest, and %g_ok if that is so. */
static void emit_last_turn(Loop *l, int fuel) {
  Rewriter *r = l->r;
  const PtxInstr *test = &l->instrs[l->test];
  const PtxOperand *moving = &test->operands[l->moving_side];
  const char *cut = ptx_bits(test->types[0]) == 64 ? "mov.b64 %g_a," : "mov.b32 %g_w,";
  const char *const parts[][2] = {
      {"%g_turn", first_of(l, &test->operands[3 - l->moving_side], l->test)},
      {"%g_near", first_of(l, moving, l->test)},
      {"%g_v", slope_of(l, moving, l->test)}};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    emit(r, "%s %s; %s %s, %s;", cut, parts[i][1],
         ptx_bits(test->types[0]) == 64 ? "cvt.u32.u64" : "mov.b32", parts[i][0],
         ptx_bits(test->types[0]) == 64 ? "%g_a" : "%g_w");
  const bool stays_if_equal = ((test->outcomes & IS_EQUAL) != 0) == l->stays_if;
  emit(r, "sub.s32 %%g_turn, %%g_turn, %%g_near; abs.s32 %%g_turn, %%g_turn;");
  if (is_literal(parts[2][1]))
    emit(r, "mov.u32 %%g_v, %u;", MAX((unsigned)llabs(strtoll(parts[2][1], NULL, 10)), 1));
  else
    emit(r, "abs.s32 %%g_v, %%g_v; max.u32 %%g_v, %%g_v, 1;");
  emit(r,
       "sub.u32 %%g_turn, %%g_turn, %d; div.u32 %%g_turn, %%g_turn, %%g_v; add.u32 %%g_turn, "
       "%%g_turn, 1;",
       !stays_if_equal);
  emit_test_in_turn(l);
  emit(r, "setp.lt.and.u32 %%g_ok, %%g_turn, %d, %s%%g_p;", MAX_HOISTED_FUEL / MAX(fuel, 1),
       l->stays_if ? "!" : "");
}

/* A number of 32 bits that is widened moves in a straight line only while it does not wrap. */
static void emit_no_wrap(Loop *l, int at) {
  const PtxInstr *instr = &l->instrs[at];
  const PtxOperand *narrow = &instr->operands[moves(l, at, 1) ? 1 : 2];
  const char *widen = ptx_is_signed(instr->types[instr->op == OP_CVT]) ? "s64.s32" : "u64.u32",
             *first = first_of(l, narrow, at), *slope = slope_of(l, narrow, at);
  emit(l->r, "cvt.%s %%g_a, %s; mad.wide.s32 %%g_a, %s, %%g_turn, %%g_a;", widen, first, slope);
  emit(l->r,
       "cvt.u32.u64 %%g_w, %%g_a; cvt.%s %%g_b, %%g_w; setp.eq.and.u64 %%g_ok, %%g_a, %%g_b, "
       "%%g_ok;",
       widen);
}

/* Between the two ends an address cannot wrap, since neither its slope nor the number of turns is vast. */
static void emit_access_test(Loop *l, const Access *access) {
  Rewriter *r = l->r;
  const PtxInstr *instr = access->range.instr;
  const PtxOperand *address = ptx_address(instr, 0);
  const char *first = first_of(l, address, access->at), *slope = slope_of(l, address, access->at);
  const bool is_long = bounds_operand_bits(r, address) == 64;
  quick_test(r, &access->range, first);
  if (value_of(l, address, access->at).kind != VALUE_MOVING) return;

  emit(r, is_long ? "mov.b64 %%g_far, %s;" : "mov.b32 %%g_w, %s; cvt.s64.s32 %%g_far, %%g_w;",
       slope);
  emit(r,
       "add.s64 %%g_a, %%g_far, 0x10000000000; setp.lt.and.u64 %%g_ok, %%g_a, 0x20000000000, "
       "%%g_ok;");
  if (!quick_keeps_alignment(r, &access->range))
    emit(r, "and.b64 %%g_a, %%g_far, %u; setp.eq.and.u64 %%g_ok, %%g_a, 0, %%g_ok;",
         ptx_access_bytes(instr) - 1);
  emit(r, "mul.lo.s64 %%g_far, %%g_far, %%g_n;");
  if (!is_long || instr->spaces[0] > SPACE_GLOBAL)
    emit(r,
         "add.s64 %%g_a, %%g_far, 0x40000000; setp.lt.and.u64 %%g_ok, %%g_a, 0x80000000, %%g_ok;");
  emit(r,
       is_long ? "add.s64 %%g_far, %%g_far, %s;"
               : "cvt.u32.u64 %%g_near, %%g_far; add.s32 %%g_near, %%g_near, %s;",
       first);
  quick_test(r, &access->range, is_long ? "%g_far" : "%g_near");
}

static void emit_copy(const Loop *l) {
  Rewriter *r = l->r;
  emit(r, "{ %.*s:", SPAN_ARGS(l->instrs[l->count - 1].operands[0].text));
  for (const PtxInstr *instr = l->instrs; instr < l->instrs + l->count; instr++) {
    if (instr > l->instrs) emit_gap(r, instr[-1].text.text + instr[-1].text.len, instr->text.text);
    emit(r, "%.*s", SPAN_ARGS(instr->text));
    bounds_follow(r, instr);
  }
  emit(r, "}");
}

static void emit_loop(Loop *l, int fuel) {
  Rewriter *r = l->r;
  r->latch = &l->instrs[l->count - 1], r->latch_target = emit_label(r),
  r->after_latch = emit_label(r);
  emit(r, "{ .reg .b32 %%g_turn, %%g_near; .reg .b64 %%g_far; mov.u32 %%g_turn, %d;",
       LEAST_LAST_TURN - 1);
  emit_test_in_turn(l);
  emit(r, "@%s%%g_p bra %s;", l->stays_if ? "!" : "", r->latch_target);
  emit_last_turn(l, fuel);
  for (int i = 0; i < l->access_count; i++) emit_access_test(l, &l->accesses[i]);
  for (int at = 0; at < l->count; at++)
    if (l->places[at].is_widening) emit_no_wrap(l, at);
  emit(r, "@!%%g_ok bra %s;", r->latch_target);
  if (fuel) {
    const char *has_fuel = emit_label(r);
    emit(r,
         "mad.lo.s32 %%g_fuel, %%g_turn, %d, %%g_fuel; setp.gt.s32 %%g_p, %%g_fuel, 0; @%%g_p bra "
         "%s;",
         -fuel, has_fuel);
    emit_refuel(r, r->latch);
    emit(r, "%s:", has_fuel);
  }
  emit(r, "}");
  emit_copy(l);
  emit(r, "bra %s; %s:", r->after_latch, r->latch_target);
}

void hoist_emit(Rewriter *r, int first, const int *fuel) {
  Loop l = {.r = r, .instrs = r->function->instrs.items + first, .first = first};
  if (!find_extent(&l) || !can_be_copied(&l)) return;
  l.places = mem_alloc((size_t)l.count, sizeof *l.places);
  l.last_writers = mem_alloc(r->function->registers.count, sizeof *l.last_writers);
  l.is_counter = mem_alloc(r->function->registers.count, sizeof *l.is_counter);
  int all_fuel = 0;
  for (int at = first; at < first + l.count - 1; at++) all_fuel += fuel[at];
  const int own_fuel = fuel[first + l.count - 1];
  /* Fuel elsewhere is for a branch back round an outer loop. */
  if (!all_fuel && understand(&l) && (own_fuel || l.access_count)) emit_loop(&l, own_fuel);
  free(l.places);
  free(l.last_writers);
  free(l.is_counter);
}
