/* The quick way through straight code. One test at the start of a stretch covers all of its
 * accesses, and then it runs just as the compiler wrote it, so the assembler may still reorder and
 * widen them. Only when that test fails does a copy with an exact check on each access run. */
#include <string.h>

#include "guard/rewriter.h"

enum { MAX_STRETCH = 160, MAX_GROUPS = 32, ALL_ZERO = 16 };

/* Accesses of one width whose addresses differ by constants. */
typedef struct {
  const PtxInstr *instr;
  const PtxOperand *address;
  int version; /* the instruction of the stretch that computes its base, or -1 */
  int64_t low, high;
  bool is_implied;
} Group;

typedef struct {
  Rewriter *r;
  const PtxInstr *instrs; /* from the first of the stretch */
  int count;
  bool is_early[MAX_STRETCH];  /* it can be computed before the stretch runs */
  bool is_needed[MAX_STRETCH]; /* and the test needs it */
  Group groups[MAX_GROUPS];
  int group_count;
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
  while (operand->kind == OPERAND_REGISTER && at--) {
    const PtxOperand *results = ptx_destination(&s->instrs[at]);
    for (int i = 0; results && i < ptx_item_count(results); i++)
      if (ptx_item(results, i)->kind == OPERAND_REGISTER && ptx_item(results, i)->id == operand->id)
        return at;
  }
  return -1;
}

static bool can_be_early(const Stretch *s, int at) {
  const PtxInstr *instr = &s->instrs[at];
  if (!ptx_does(instr, DOES_COMPUTE) || ptx_is_predicated(instr) || ptx_has(instr, M_cc) ||
      ptx_does(instr, DOES_CARRY) || !instr->operand_count || ptx_is_float(instr->types[0]))
    return false;
  for (int i = 0; i < instr->operand_count; i++) {
    const PtxOperand *operand = &instr->operands[i];
    const int version = i ? version_of(s, operand, at) : -1;
    const bool is_clock = operand->kind == OPERAND_SPECIAL && operand->id >= SR_WARPID;
    if (operand->kind == OPERAND_LIST || operand->kind <= OPERAND_SINK || is_clock ||
        (version >= 0 && !s->is_early[version]))
      return false;
  }
  return true;
}

static bool is_quick_access(const Rewriter *r, const PtxInstr *instr) {
  if (!checks_is_plain_access(r, instr) || ptx_is_predicated(instr) ||
      instr->spaces[0] == SPACE_PARAM)
    return false;
  const PtxOperand *address = ptx_address(instr, 0);
  if (address->value != (int32_t)address->value) return false; /* a group's extent could wrap */
  const PtxOrigin origin = ptx_origin_of(r->traced, address);
  const PtxEffect effect = ptx_effect(instr, 0);
  const bool is_atomic = effect.reads && effect.writes;
  if (!origin.kind || (!instr->spaces[0] && (is_atomic || address->kind != OPERAND_REGISTER)))
    return false;
  return !effect.writes || origin.kind != ORIGIN_VARIABLE ||
         r->module->variables.items[origin.id].space != SPACE_CONST;
}

static bool add_access(Stretch *s, int at) {
  const PtxInstr *instr = &s->instrs[at];
  const PtxOperand *address = ptx_address(instr, 0);
  const int version = version_of(s, address, at);
  const int64_t bytes = ptx_access_bytes(instr);
  if (version >= 0 && !s->is_early[version]) return false;
  for (Group *group = s->groups; group < s->groups + s->group_count; group++) {
    if (group->address->kind != address->kind || group->address->id != address->id ||
        group->version != version || ptx_access_bytes(group->instr) != bytes ||
        group->instr->spaces[0] != instr->spaces[0] || (address->value - group->low) % bytes)
      continue;
    group->low = MIN(group->low, address->value);
    group->high = MAX(group->high, address->value + bytes);
    return true;
  }
  if (s->group_count == MAX_GROUPS) return false;
  s->groups[s->group_count++] =
      (Group){instr, address, version, address->value, address->value + bytes, false};
  return true;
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
    if (is_quick_access(s->r, instr) && add_access(s, at))
      s->count = at + 1;
    else if (!at || !ptx_does(instr, DOES_COMPUTE))
      return;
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
  if (!add || add->op != OP_ADD || add->operand_count != 3 || from->low != to->low ||
      from->high != to->high)
    return NULL;
  return same_value(s, &add->operands[1], to->version, from->address,
                    (int)(from->instr - s->instrs))
             ? &add->operands[2]
             : NULL;
}

/* Whether a register is always a 32-bit number times a constant, so that steps of it cannot wrap. */
static bool is_modest(const Rewriter *r, int id) {
  VEC_EACH (instr, r->function->instrs) {
    const PtxOperand *result = ptx_destination(instr);
    if (!result || result->kind != OPERAND_REGISTER || result->id != id) continue;
    if (instr->op != OP_MUL || !ptx_has(instr, M_wide) ||
        instr->operands[2].kind != OPERAND_INTEGER || (uint64_t)instr->operands[2].value > 1 << 16)
      return false;
  }
  return true;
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
                              1u << s->r->zero_bits[step->id] >= ptx_access_bytes(middle->instr);
      }
    }
  }
}

static const char *early_name(const Stretch *s, const PtxOperand *operand, int at) {
  const int version = version_of(s, operand, at);
  if (version >= 0) return emit_string(s->r, "%%g_early%d", version);
  const bool has_offset =
      operand->kind == OPERAND_VARIABLE && !operand->is_address && operand->value;
  return emit_string(s->r, has_offset ? "%s%.*s+%lld" : "%s%.*s", operand->negated ? "!" : "",
                     SPAN_ARGS(operand->text), (long long)operand->value);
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

/* Returns the number of the kernel's parameter that holds the limit, or -1 if there are too many. */
static int limit_number(GuardedKernel *kernel, GuardLimit wanted) {
  for (int i = 0; i < kernel->limit_count; i++) {
    const GuardLimit *limit = &kernel->limits[i];
    if (limit->param == wanted.param && limit->extent_bytes == wanted.extent_bytes &&
        limit->align_bytes == wanted.align_bytes)
      return i;
  }
  if (kernel->limit_count == GUARD_MAX_LIMITS) return -1;
  kernel->limits[kernel->limit_count] = wanted;
  return kernel->limit_count++;
}

static void test_group(const Stretch *s, const Group *group) {
  Rewriter *r = s->r;
  const PtxOrigin origin = ptx_origin_of(r->traced, group->address);
  const PtxSpace space = group->instr->spaces[0];
  const unsigned bytes = ptx_access_bytes(group->instr),
                 bits = bounds_operand_bits(r, group->address);
  const long long low = group->low, extent = group->high - group->low;
  const PtxVariable *variable =
      origin.kind == ORIGIN_VARIABLE ? &r->module->variables.items[origin.id] : NULL;
  const char *address = early_name(s, group->address, (int)(group->instr - s->instrs));
  const bool keeps_alignment =
      origin.kind != ORIGIN_TRACKED && origin.kind != ORIGIN_LOCAL && low % bytes == 0 &&
      (group->address->kind != OPERAND_REGISTER || 1u << r->zero_bits[group->address->id] >= bytes);
  bounds_of_origin(r, origin, "%g_b", "%g_s");
  const int limit = origin.kind == ORIGIN_PARAM
                        ? limit_number(r->kernel, (GuardLimit){origin.id, (uint64_t)extent,
                                                               keeps_alignment ? bytes : 1})
                        : -1;
  if (limit >= 0)
    emit(r, "ld.param.u64 %%g_s, [g_limit%d];", limit);
  else
    emit(r, "sub.s64 %%g_s, %%g_s, %lld; max.s64 %%g_s, %%g_s, 0;", extent - 1);
  emit(r, "%s %%g_a, %s;", bits == 64 ? "mov.u64" : "cvt.u64.u32", address);
  if (variable && variable->space == space)
    emit(r, "mov.u64 %%g_b, %s;", variable->name);
  else if (space > SPACE_GLOBAL)
    emit(r, "cvta.to.%s.u64 %%g_b, %%g_b;", ptx_space_names[space]);
  if (bytes > 1 &&
      !(keeps_alignment && (limit >= 0 || (variable && variable->align_bytes >= bytes))))
    emit(r,
         "cvt.u32.u64 %%g_w, %s; add.u32 %%g_w, %%g_w, %lld; and.b32 %%g_w, %%g_w, %u; "
         "setp.eq.and.u32 %%g_ok, %%g_w, 0, %%g_ok;",
         keeps_alignment ? "%g_b" : "%g_a", low % bytes, bytes - 1);
  emit(r, "sub.u64 %%g_b, %%g_b, %lld; sub.u64 %%g_a, %%g_a, %%g_b;", low);
  if (space == SPACE_SHARED)
    emit(r,
         "cvt.u32.u64 %%g_w, %%g_a; cvt.u32.u64 %%g_v, %%g_s; setp.lt.and.u32 %%g_ok, %%g_w, "
         "%%g_v, %%g_ok;");
  else
    emit(r, "setp.lt.and.u64 %%g_ok, %%g_a, %%g_s, %%g_ok;");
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
  for (Group *group = s.groups; group < s.groups + s.group_count; group++)
    group->is_implied |= ranges_prove(r, group->instr, group->low, group->high);
  const char *exact = emit_label(r), *done = emit_label(r);
  emit(r, "{ mov.pred %%g_ok, 1;");
  compute_early(&s);
  for (int i = 0; i < s.group_count; i++)
    if (!s.groups[i].is_implied) test_group(&s, &s.groups[i]);
  const Span last = s.instrs[s.count - 1].text;
  emit(r, "} @!%%g_ok bra %s; %.*s", exact, (int)(last.text + last.len - s.instrs->text.text),
       s.instrs->text.text);
  Text *out = r->out;
  if (s.instrs->is_nested)
    emit(r, "bra %s;", done);
  else
    r->out = &r->cold;
  emit(r, "%s:", exact);
  for (int at = 0; at < s.count; at++)
    if (!checks_emit(r, &s.instrs[at])) emit(r, "%.*s", SPAN_ARGS(s.instrs[at].text));
  emit(r, "bra %s;", done);
  r->out = out;
  emit(r, "%s:", done);
  bounds_follow(r, &s.instrs[s.count - 1]);
  return first + s.count;
}
