/* The quick way through straight code. One test at the start of a stretch covers all of its
 * accesses, and then it runs just as the compiler wrote it, so the assembler may still reorder and
 * widen them. Only when that test fails does a copy with an exact check on each access run. */
#include <string.h>

#include "guard/rewriter.h"

enum { MAX_STRETCH = 160, ALL_ZERO = 16 };
/* With so many, two more registers are worth the assembler's time. */
enum { MANY_ACCESSES = 12 };

/* Accesses of one width whose addresses differ by constants. */
typedef struct {
  AccessRange range;
  int version; /* the instruction of the stretch that computes its base, or -1 */
  bool is_implied;
} Group;

typedef struct {
  Rewriter *r;
  const PtxInstr *instrs; /* from the first of the stretch */
  int count;
  bool is_early[MAX_STRETCH];  /* it can be computed before the stretch runs */
  bool is_needed[MAX_STRETCH]; /* and the test needs it */
  Group groups[MAX_GROUPS];
  const Group *group_of[MAX_STRETCH]; /* NULL unless it is an access that needs a test */
  int group_count, tested_count;
} Stretch;

/* Alignment */

static unsigned zero_bits(const uint8_t *known, const PtxOperand *operand) {
  if (operand->kind == OPERAND_REGISTER) return known[operand->id];
  if (operand->kind != OPERAND_INTEGER && operand->kind != OPERAND_VARIABLE) return 0;
  return (unsigned)__builtin_ctzll((uint64_t)operand->value | 1 << ALL_ZERO);
}

/* An array's own address counts as all zeros, so it may only be added to. */
static unsigned result_zero_bits(const Rewriter *r, const uint8_t *known, const PtxInstr *instr) {
  if (instr->operand_count < 2 || instr->operands[0].kind != OPERAND_REGISTER ||
      ptx_is_float(instr->types[0]))
    return 0;
  const PtxOperand *in = instr->operands + 1, *last = &instr->operands[instr->operand_count - 1];
  const bool by_literal = instr->operand_count > 2 && in[1].kind == OPERAND_INTEGER;
  const unsigned first = zero_bits(known, in), literal = by_literal ? zero_bits(known, in + 1) : 0;
  switch (instr->op) {
    case OP_LD:
      return ptx_named_param(r->module, instr) &&
                     ptx_origin_of(r->traced, &instr->operands[0]).kind == ORIGIN_PARAM
                 ? ALL_ZERO
                 : 0;
    case OP_MOV:
    case OP_CVTA: return first;
    case OP_CVT: return ptx_is_float(instr->types[1]) || ptx_has(instr, M_sat) ? 0 : first;
    case OP_ADD:
    case OP_OR: return ptx_has(instr, M_sat) ? 0 : MIN(first, zero_bits(known, last));
    case OP_SELP: return instr->operand_count == 4 ? MIN(first, zero_bits(known, in + 1)) : 0;
    case OP_SUB:
      return MIN(first, ptx_origin_of(r->traced, last).kind ? 0 : zero_bits(known, last));
    case OP_SHL: return by_literal ? (unsigned)MIN((uint64_t)in[1].value, ALL_ZERO) : 0;
    case OP_MUL: return ptx_has(instr, M_hi) ? 0 : literal;
    case OP_MAD: return ptx_has(instr, M_hi) ? 0 : MIN(literal, zero_bits(known, last));
    default: return 0;
  }
}

uint8_t *stretch_find_alignments(const Rewriter *r) {
  uint8_t *known = mem_alloc(r->function->registers.count, 1);
  VEC_EACH (instr, r->function->instrs)
    if (ptx_destination(instr) && ptx_destination(instr)->kind == OPERAND_REGISTER)
      known[ptx_destination(instr)->id] = ALL_ZERO;
  for (bool changed = true; changed;) {
    changed = false;
    VEC_EACH (instr, r->function->instrs) {
      const PtxOperand *results = ptx_destination(instr);
      for (int i = 0; results && i < ptx_item_count(results); i++) {
        const PtxOperand *result = ptx_item(results, i);
        const unsigned bits = result_zero_bits(r, known, instr);
        if (result->kind == OPERAND_REGISTER && bits < known[result->id])
          known[result->id] = (uint8_t)bits, changed = true;
      }
    }
  }
  return known;
}

/* Finding a stretch */

/* The last instruction before `at` that writes the operand, or -1. */
static int version_of(const Stretch *s, const PtxOperand *operand, int at) {
  while (operand->kind == OPERAND_REGISTER && at--)
    if (ptx_writes_register(&s->instrs[at], operand->id)) return at;
  return -1;
}

static bool can_be_early(const Stretch *s, int at) {
  const PtxInstr *instr = &s->instrs[at];
  bool can = quick_is_repeatable(instr);
  for (int i = 1; can && i < instr->operand_count; i++) {
    const int version = version_of(s, &instr->operands[i], at);
    can = version < 0 || s->is_early[version];
  }
  return can;
}

static bool add_access(Stretch *s, int at) {
  const PtxInstr *instr = &s->instrs[at];
  const AccessRange range = quick_range(s->r, instr);
  if (ranges_prove(s->r, &range)) return true;
  const int version = version_of(s, ptx_address(instr, 0), at);
  if (version >= 0 && !s->is_early[version]) return false;
  for (Group *group = s->groups; group < s->groups + s->group_count; group++)
    if (group->version == version && quick_widen(&group->range, instr))
      return s->group_of[at] = group, ++s->tested_count;
  if (s->group_count == MAX_GROUPS) return false;
  s->group_of[at] = &s->groups[s->group_count];
  s->groups[s->group_count++] = (Group){range, version, false};
  return ++s->tested_count;
}

/* A stretch is copied, so it can hold no label, scope or declaration. */
static bool follows_directly(const PtxInstr *instr) {
  for (const char *at = instr[-1].text.text + instr[-1].text.len; at < instr->text.text; at++)
    if (strchr("{}:;", *at)) return false;
  return true;
}

static void find_stretch(Stretch *s, int available) {
  for (int at = 0; at < available && (!at || follows_directly(&s->instrs[at])); at++) {
    const PtxInstr *instr = &s->instrs[at];
    PtxRule rules[PTX_MAX_RULES];
    const bool has_rules = ptx_rules(s->r->traced, instr, rules) > 0;
    s->is_early[at] = can_be_early(s, at);
    const bool is_access = quick_is_possible(s->r, instr);
    if (is_access ? !add_access(s, at) : !at || !ptx_does(instr, DOES_COMPUTE)) return;
    if (is_access) s->count = at + 1;
    if (!s->group_count) return;
    if (has_rules) return;
  }
}

/* The test */

static bool same_value(const Stretch *s, const PtxOperand *a, int a_at, const PtxOperand *b,
                       int b_at) {
  return a->kind == OPERAND_REGISTER && b->kind == a->kind && a->id == b->id &&
         version_of(s, a, a_at) == version_of(s, b, b_at);
}

/* If `to` is `from` plus a register, returns that register. */
static const PtxOperand *step_between(const Stretch *s, const Group *from, const Group *to) {
  const PtxInstr *add = to->version < 0 ? NULL : &s->instrs[to->version];
  if (!add || add->op != OP_ADD || add->operand_count != 3 || from->range.low != to->range.low ||
      from->range.high != to->range.high)
    return NULL;
  return same_value(s, &add->operands[1], to->version, from->range.address,
                    (int)(from->range.instr - s->instrs))
             ? &add->operands[2]
             : NULL;
}

/* Whether a register is always a 32-bit number times a constant, so that steps of it cannot wrap. */
static bool is_modest(const Rewriter *r, int id) {
  if (r->sole_definitions[id] < 0) return false;
  const PtxInstr *instr = &r->function->instrs.items[r->sole_definitions[id]];
  return instr->op == OP_MUL && ptx_has(instr, M_wide) &&
         instr->operands[2].kind == OPERAND_INTEGER &&
         (uint64_t)instr->operands[2].value <= 1 << 16;
}

/* Of addresses at equal steps, as an unrolled loop down a column makes, the ends tell for the rest. */
static void find_implied(Stretch *s) {
  for (Group *middle = s->groups; middle < s->groups + s->group_count; middle++) {
    for (const Group *before = s->groups; before < middle; before++) {
      const PtxOperand *step = step_between(s, before, middle);
      for (const Group *after = middle + 1; step && after < s->groups + s->group_count; after++) {
        const PtxOperand *next = step_between(s, middle, after);
        middle->is_implied |= next && same_value(s, step, middle->version, next, after->version) &&
                              is_modest(s->r, step->id) &&
                              1u << s->r->zero_bits[step->id] >= middle->range.align_bytes;
      }
    }
  }
}

static const char *early_name(const Stretch *s, const PtxOperand *operand, int at) {
  const int version = version_of(s, operand, at);
  return version >= 0 ? emit_string(s->r, "%%g_early%d", version) : quick_operand(s->r, operand);
}

/* The assembler merges these with the instructions that they repeat. */
static void compute_early(Stretch *s) {
  Rewriter *r = s->r;
  for (int i = 0; i < s->group_count; i++)
    if (s->groups[i].version >= 0 && !s->groups[i].is_implied)
      s->is_needed[s->groups[i].version] = true;
  for (int at = s->count; at--;)
    for (int i = 1; s->is_needed[at] && i < s->instrs[at].operand_count; i++)
      if (version_of(s, &s->instrs[at].operands[i], at) >= 0)
        s->is_needed[version_of(s, &s->instrs[at].operands[i], at)] = true;
  for (int at = 0; at < s->count; at++) {
    const PtxInstr *instr = &s->instrs[at];
    if (!s->is_needed[at]) continue;
    text_format(r->out, ".reg .%s %%g_early%d; %.*s %%g_early%d",
                ptx_type_info[r->function->registers.items[instr->operands[0].id]].name, at,
                SPAN_ARGS(instr->name), at);
    for (int i = 1; i < instr->operand_count; i++)
      text_format(r->out, ", %s", early_name(s, &instr->operands[i], at));
    emit(r, ";");
  }
}

/* Else its accesses are tested one by one. For one or two that costs less than a branch. With hardly fewer tests than
 * accesses, many early addresses would spill, and the copies in a long function would hold up the assembler. */
static bool is_worth_copying(const Stretch *s) {
  enum { LEAST_ACCESSES = 3, MANY_TESTS = 8, LONG_FUNCTION = 1000 };
  int tests = 0;
  for (int i = 0; i < s->group_count; i++) tests += !s->groups[i].is_implied;
  if (s->tested_count < LEAST_ACCESSES) return false;
  if (tests > MANY_TESTS) return 4 * s->group_count <= 3 * s->tested_count;
  return 4 * tests <= 3 * s->tested_count || s->r->function->instrs.count < LONG_FUNCTION;
}

static void emit_exact_copy(const Stretch *s) {
  Rewriter *r = s->r;
  const PtxInstr *leaders[MAX_GROUPS] = {0};
  r->is_cold = true, r->holds_offset = s->tested_count >= MANY_ACCESSES;
  emit(r, "activemask.b32 %%g_w; setp.eq.u32 %%g_p, %%g_w, 0; selp.b64 %%g_zero, 1, 0, %%g_p;");
  if (r->holds_offset)
    emit(r, "ld.local.u64 %%g_where, [%%g_context+%zu];", offsetof(Context, first_fault));
  for (int at = 0; at < s->count; at++) {
    const PtxInstr *instr = &s->instrs[at];
    if (!s->group_of[at]) {
      emit(r, "%.*s", SPAN_ARGS(instr->text));
    } else if (quick_can_share(r, instr)) {
      const int group = (int)(s->group_of[at] - s->groups);
      if (!leaders[group]) leaders[group] = instr;
      quick_emit_shared(r, instr, leaders[group], group);
    } else {
      quick_emit_access(r, instr);
    }
  }
  if (r->holds_offset)
    emit(r, "st.local.u64 [%%g_context+%zu], %%g_where;", offsetof(Context, first_fault));
  r->is_cold = r->holds_offset = false;
}

int stretch_emit(Rewriter *r, int first, const int *fuel) {
  Stretch s = {.r = r, .instrs = r->function->instrs.items + first};
  int available = 1;
  while (available < MAX_STRETCH && first + available < (int)r->function->instrs.count &&
         !fuel[first + available])
    available++;
  find_stretch(&s, available);
  if (!s.count) return first;
  find_implied(&s);
  if (!is_worth_copying(&s)) {
    quick_emit_access(r, s.instrs);
    bounds_follow(r, s.instrs);
    return first + 1;
  }

  const char *exact = emit_label(r), *done = emit_label(r);
  emit(r, "{ mov.pred %%g_ok, 1;");
  compute_early(&s);
  for (const Group *group = s.groups; group < s.groups + s.group_count; group++) {
    const PtxInstr *instr = group->range.instr;
    if (!group->is_implied)
      quick_test(r, &group->range, early_name(&s, ptx_address(instr, 0), (int)(instr - s.instrs)));
  }
  const Span last = s.instrs[s.count - 1].text;
  emit(r, "} @!%%g_ok bra %s; %.*s", exact, (int)(last.text + last.len - s.instrs->text.text),
       s.instrs->text.text);
  Text *out = r->out;
  if (s.instrs->is_nested)
    emit(r, "bra %s;", done);
  else
    r->out = &r->cold;
  emit(r, "%s:", exact);
  emit_exact_copy(&s);
  emit(r, "bra %s;", done);
  r->out = out;
  emit(r, "%s:", done);
  bounds_follow(r, &s.instrs[s.count - 1]);
  return first + s.count;
}
