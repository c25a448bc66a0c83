/* The exact check of one instruction: it runs only if each of its addresses is inside its array and
 * aligned. Otherwise the fault is recorded, and what it would have loaded is zero. */
#include <string.h>

#include "guard/rewriter.h"

typedef struct {
  const PtxOperand *address;
  PtxSpace space;
  AccessKind action;
  unsigned bytes, align_bytes; /* with no bytes, %g_n holds how many */
  const char *is_exempt;       /* NULL, or a predicate for the lanes that give no address */
} Target;

bool checks_is_plain_access(const Rewriter *r, const PtxInstr *instr) {
  return ptx_does(instr, DOES_MOVE) && !ptx_named_param(r->module, instr);
}

AccessKind checks_action(const PtxInstr *instr) {
  const PtxEffect effect = ptx_effect(instr, 0);
  return !effect.writes                               ? ACCESS_READ
         : effect.reads && ptx_does(instr, DOES_MOVE) ? ACCESS_ATOMIC
                                                      : ACCESS_WRITE;
}

/* The blocks of a cluster are laid out alike, so %g_a is checked as the same place in this one. An index
 * below 0 looks like a vast rank, and is left to the check of the range. */
static void bring_home(Rewriter *r, const PtxInstr *instr, const Target *target,
                       const char *checked) {
  enum { LEAST_VAST_RANK = 128 };
  const int nth = target->address == ptx_address(instr, 1);
  if (target->space ? !instr->is_in_cluster[ptx_space_number(instr, nth)] : !r->reach.has_peers)
    return;
  const char *space = target->space ? ".shared::cluster" : "", *peer = emit_label(r),
             *home = emit_label(r);
  if (!target->space) emit(r, "isspacep.shared::cluster %%g_p, %%g_a; @!%%g_p bra %s;", home);
  emit(r, "getctarank%s.u64 %%g_v, %%g_a; mov.u32 %%g_w, %%cluster_nctarank;", space);
  emit(r, "setp.lt.u32 %%g_p, %%g_v, %%g_w; @%%g_p bra %s;", peer);
  emit(r, "setp.ge.u32 %%g_p, %%g_v, %d; @%%g_p bra %s;", LEAST_VAST_RANK, home);
  emit(r, "cvt.u64.u32 %%g_a, %%g_v; mov.u64 %%g_b, 0; cvt.u64.u32 %%g_s, %%g_w;");
  const GuardSite site = {.cause = CAUSE_RANK, .is_access = true, .action = target->action};
  emit_fault(r, emit_string(r, "%d", 2 * emit_site(r, instr, site)));
  emit(r, "mov.pred %%g_ok, 0; bra %s;", checked);
  emit(r, "%s: mov.u32 %%g_w, %%cluster_ctarank; mapa%s.u64 %%g_a, %%g_a, %%g_w; %s:", peer, space,
       home);
}

/* Leaves the generic address less the base in %g_a, and the bounds in %g_b and %g_s. */
static PtxOrigin locate(Rewriter *r, const PtxInstr *instr, const Target *target,
                        const char *checked) {
  const PtxOperand *address = target->address;
  const PtxOrigin origin = ptx_origin_of(r->traced, address);
  const PtxVariable *named =
      address->kind == OPERAND_VARIABLE ? &r->module->variables.items[address->id] : NULL;
  PtxSpace space = named ? named->space : target->space;
  if (space == SPACE_PARAM && !r->function->is_kernel) space = SPACE_LOCAL;
  const unsigned bits = bounds_operand_bits(r, address);
  const char *base = emit_string(r, "%.*s", SPAN_ARGS(address->text));
  if (address->kind == OPERAND_INTEGER) base = "0";
  /* A shared address wraps at 32 bits, so its offset is added before it becomes generic. */
  emit(r, "%s %%g_a, %s; add.u64 %%g_a, %%g_a, %lld;", bits == 64 ? "mov.u64" : "cvt.u64.u32", base,
       (long long)address->value);
  if (space == SPACE_SHARED) emit(r, "and.b64 %%g_a, %%g_a, 0xffffffff;");
  if (!named && origin.kind != ORIGIN_PARAM) bring_home(r, instr, target, checked);
  const char *name = ptx_space_names[space];
  if (!origin.kind) {
    if (space > SPACE_GLOBAL) emit(r, "cvta.%s.u64 %%g_a, %%g_a;", name);
    bounds_look_up(r, "%g_b", "%g_s");
  } else {
    bounds_of_origin(r, origin, "%g_b", "%g_s");
  }
  /* Converting the base rather than the address keeps a wild index whole. */
  if (origin.kind && space > SPACE_GLOBAL)
    emit(r, "cvta.to.%s.u64 %%g_t, %%g_b;", name);
  else
    emit(r, "mov.u64 %%g_t, %%g_b;");
  emit(r, "sub.u64 %%g_a, %%g_a, %%g_t;");
  if (origin.kind && space == SPACE_SHARED)
    emit(r, "cvt.u32.u64 %%g_w, %%g_a; cvt.s64.s32 %%g_a, %%g_w;");
  return origin;
}

/* Clears %g_ok if the address is bad. */
static void check(Rewriter *r, const PtxInstr *instr, const Target *target) {
  const PtxOperand *address = target->address;
  if (target->bytes && (target->space || target->action != ACCESS_ATOMIC) &&
      quick_knows(r, instr, address, target->space, target->action != ACCESS_READ)) {
    const AccessRange range = {instr,
                               address,
                               target->space,
                               target->align_bytes,
                               ptx_origin_of(r->traced, address),
                               address->value,
                               address->value + target->bytes};
    if (!ranges_prove(r, &range))
      emit(r, "and.pred %%g_ok, %%g_ok, %s;",
           quick_check(r, &range, target->action, target->is_exempt));
    return;
  }
  const char *checked = emit_label(r);
  if (target->is_exempt) emit(r, "@%s bra %s;", target->is_exempt, checked);
  const PtxOrigin origin = locate(r, instr, target, checked);
  const bool is_constant = target->action != ACCESS_READ && origin.kind == ORIGIN_VARIABLE &&
                           r->module->variables.items[origin.id].space == SPACE_CONST;
  if (target->bytes) emit(r, "mov.u64 %%g_n, %u;", target->bytes);
  emit(r,
       "sub.u64 %%g_t, %%g_s, %%g_n; setp.le.u64 %%g_q, %%g_a, %%g_t; setp.le.and.u64 %%g_q, "
       "%%g_n, %%g_s, %%g_q;");
  if (is_constant) emit(r, "mov.pred %%g_q, 0;");
  if (target->action == ACCESS_ATOMIC && !target->space)
    emit(r, "isspacep.local %%g_p, %%g_b; not.pred %%g_p, %%g_p; and.pred %%g_q, %%g_q, %%g_p;");
  emit(r,
       "add.u64 %%g_t, %%g_a, %%g_b; and.b64 %%g_t, %%g_t, %u; setp.eq.and.u64 %%g_p, %%g_t, 0, "
       "%%g_q;",
       target->align_bytes - 1);
  if (!target->bytes) emit(r, "setp.eq.or.u64 %%g_p, %%g_n, 0, %%g_p;");
  const int site = emit_site(r, instr,
                             (GuardSite){.cause = is_constant ? CAUSE_CONSTANT : CAUSE_RANGE,
                                         .is_access = true,
                                         .action = target->action,
                                         .origin = origin,
                                         .access_bytes = target->align_bytes,
                                         .align_bytes = target->align_bytes});
  emit(r, "selp.b32 %%g_w, %d, %d, %%g_q;", 2 * site + 1, 2 * site);
  emit_fault_unless(r, "%g_p", "%g_w", "%g_b", "%g_s");
  emit(r, "and.pred %%g_ok, %%g_ok, %%g_p; %s:", checked);
}

static void set_count(Rewriter *r, const PtxOperand *count) {
  emit(r, "%s %%g_n, %.*s;", count->kind == OPERAND_REGISTER ? "cvt.u64.u32" : "mov.u64",
       SPAN_ARGS(count->text));
}

static void check_copy(Rewriter *r, const PtxInstr *instr) {
  const PtxOperand *size = &instr->operands[2],
                   *partial = instr->operand_count > 3 ? size + 1 : NULL;
  const bool is_bulk = ptx_has(instr, M_bulk);
  const unsigned align_bytes = is_bulk ? 16 : (unsigned)size->value;
  int64_t known = 0;
  Target target = {ptx_address(instr, 0), instr->spaces[0],
                   ACCESS_WRITE,          ranges_is_constant(r, size, &known) ? (unsigned)known : 0,
                   align_bytes,           NULL};
  if (!target.bytes) set_count(r, size);
  check(r, instr, &target);

  target.address = ptx_address(instr, 1), target.space = instr->spaces[1],
  target.action = ACCESS_READ;
  const unsigned bits = partial && !is_bulk ? bounds_operand_bits(r, partial) : 0;
  if (bits == 1)
    target.is_exempt = quick_operand(r, partial);
  else if (bits == 32 ||
           (bits && partial->kind == OPERAND_INTEGER && partial->value <= size->value))
    set_count(r, partial),
        target.bytes = ranges_is_constant(r, partial, &known) ? (unsigned)known : 0;
  check(r, instr, &target);
  if (ptx_address(instr, 2))
    check(r, instr, &(Target){ptx_address(instr, 2), SPACE_SHARED, ACCESS_WRITE, 8, 8, NULL});
}

static void check_fragment(Rewriter *r, const PtxInstr *instr) {
  const unsigned rows = instr->shape[ptx_has(instr, M_b) ? 2 : 0],
                 cols = instr->shape[ptx_has(instr, M_a) ? 2 : 1];
  const unsigned lines = instr->layouts[0] == 'r' ? rows : cols,
                 length = rows * cols / MAX(lines, 1), bits = ptx_bits(instr->types[0]);
  Target target = {ptx_address(instr, 0),
                   instr->spaces[0],
                   ptx_has(instr, M_load) ? ACCESS_READ : ACCESS_WRITE,
                   0,
                   16,
                   NULL};
  int64_t stride = length;
  if ((instr->operand_count < 3 || ranges_is_constant(r, &instr->operands[2], &stride)) &&
      stride < 1 << 20 && stride * bits % 128 == 0) {
    target.bytes = (unsigned)((stride * (lines - 1) + length) * bits / 8);
    return check(r, instr, &target);
  }
  if (instr->operand_count > 2)
    set_count(r, &instr->operands[2]);
  else
    emit(r, "mov.u64 %%g_n, %u;", length);
  /* A stride that breaks the alignment of the later lines makes the size one that nothing has. */
  emit(r, "mul.lo.u64 %%g_t, %%g_n, %u; and.b64 %%g_t, %%g_t, 127; setp.ne.u64 %%g_p, %%g_t, 0;",
       bits);
  emit(
      r,
      "mad.lo.u64 %%g_n, %%g_n, %u, %u; shr.u64 %%g_n, %%g_n, 3; selp.b64 %%g_n, -1, %%g_n, %%g_p;",
      (lines - 1) * bits, length * bits);
  check(r, instr, &target);
}

/* A lane gives the address of each row of 16 bytes. */
static void check_rows(Rewriter *r, const PtxInstr *instr) {
  const int matrices = ptx_has(instr, M_x4) ? 4 : ptx_has(instr, M_x2) ? 2 : 1;
  const int lanes = matrices * (instr->shape[0] == 16 && instr->shape[1] == 16 ? 16 : 8);
  if (lanes < 32) emit(r, "mov.u32 %%g_w, %%laneid; setp.ge.u32 %%g_spare, %%g_w, %d;", lanes);
  check(r, instr,
        &(Target){ptx_address(instr, 0), instr->spaces[0],
                  instr->op == OP_LDMATRIX ? ACCESS_READ : ACCESS_WRITE, 16, 16,
                  lanes < 32 ? "%g_spare" : NULL});
}

static void zero_results(Rewriter *r, const PtxInstr *instr, const char *condition) {
  const PtxOperand *results = ptx_destination(instr);
  for (int i = 0; results && i < ptx_item_count(results); i++) {
    const PtxOperand *result = ptx_item(results, i);
    const unsigned bits = bounds_operand_bits(r, result);
    if (result->kind != OPERAND_REGISTER) continue;
    if (bits == 1)
      emit(r, "%smov.pred %.*s, 1;", condition, SPAN_ARGS(result->text)); /* so that a wait ends */
    else if (bits == 8)
      emit(r, "%scvt.u8.u32 %.*s, 0;", condition, SPAN_ARGS(result->text));
    else if (bits == 128)
      emit(r, "mov.u64 %%g_t, 0; %smov.b128 %.*s, {%%g_t, %%g_t};", condition,
           SPAN_ARGS(result->text));
    else
      emit(r, "%smov.b%u %.*s, 0;", condition, bits, SPAN_ARGS(result->text));
  }
}

static bool reads_result(const PtxInstr *instr) {
  const PtxOperand *results = ptx_destination(instr);
  for (int i = 0; results && i < ptx_item_count(results); i++)
    for (const PtxOperand *in = instr->operands + 1; in < instr->operands + instr->operand_count;
         in++)
      if (in->kind == OPERAND_LIST ||
          (in->kind == OPERAND_REGISTER && in->id == ptx_item(results, i)->id))
        return true;
  return false;
}

/* A result that is cleared first needs no select, unless the instruction reads it. */
void checks_emit_if(Rewriter *r, const PtxInstr *instr, const char *good) {
  const bool clears_first = !reads_result(instr);
  if (clears_first) zero_results(r, instr, "");
  emit(r, "@%s %.*s", good, (int)(instr->text.text + instr->text.len - instr->name.text),
       instr->name.text);
  if (!clears_first) zero_results(r, instr, emit_string(r, "@!%s ", good));
}

static bool is_checkable(const Rewriter *r, const PtxInstr *instr) {
  if (checks_is_plain_access(r, instr)) return true;
  return !instr->unknown.len && ptx_does(instr, DOES_MATRIX | DOES_SIGNAL | DOES_COPY | DOES_SEND);
}

bool checks_emit(Rewriter *r, const PtxInstr *instr) {
  const PtxEffect effect = ptx_effect(instr, 0);
  const bool is_hint = !effect.reads && !effect.writes;
  const bool is_opaque =
      instr->op == OP_ALLOCA || instr->op == OP_CALL || instr->op == OP_WGMMA ||
      ptx_does(instr, DOES_SAMPLE | DOES_PAINT) ||
      (instr->op == OP_UNKNOWN && memchr(instr->text.text, '[', instr->text.len));
  if (!is_opaque && (!ptx_address(instr, 0) || is_hint || ptx_named_param(r->module, instr)))
    return false;
  if (!is_checkable(r, instr)) {
    emit_unchecked(r, instr);
    return false;
  }
  const char *done = emit_label(r);
  emit_skip(r, instr, done);
  emit(r, "mov.pred %%g_ok, 1;");
  if (ptx_does(instr, DOES_MATRIX)) {
    (instr->op == OP_WMMA_LOAD || instr->op == OP_WMMA_STORE ? check_fragment : check_rows)(r,
                                                                                            instr);
    emit(r, "vote.sync.all.pred %%g_ok, %%g_ok, 0xffffffff;");
  } else if (ptx_does(instr, DOES_COPY)) {
    check_copy(r, instr);
  } else if (ptx_does(instr, DOES_SEND)) {
    for (int nth = 0; nth < 2; nth++) {
      const unsigned bytes = nth ? 8 : ptx_access_bytes(instr);
      check(r, instr,
            &(Target){ptx_address(instr, nth), instr->spaces[0], ACCESS_WRITE, bytes, bytes, NULL});
    }
  } else {
    const unsigned bytes = checks_is_plain_access(r, instr) ? ptx_access_bytes(instr) : 8;
    check(
        r, instr,
        &(Target){ptx_address(instr, 0), instr->spaces[0], checks_action(instr),
                  instr->op == OP_LD ? ptx_needed_bytes(r->function, instr) : bytes, bytes, NULL});
  }
  checks_emit_if(r, instr, "%g_ok");
  emit(r, "%s:", done);
  return true;
}
