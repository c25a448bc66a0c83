/* Tests with no branch, for plain accesses whose arrays are known. They cost little to run, and little to
 * assemble. */
#include "guard/rewriter.h"

bool quick_knows(const Rewriter *r, const PtxInstr *instr, const PtxOperand *address,
                 PtxSpace space, bool writes) {
  const int nth = address == ptx_address(instr, 1);
  if (space ? instr->is_in_cluster[ptx_space_number(instr, nth)]
            : r->reach.has_peers || address->kind != OPERAND_REGISTER)
    return false;
  if (address->value != (int32_t)address->value) return false; /* a range's extent could wrap */
  const PtxOrigin origin = ptx_origin_of(r->traced, address);
  return origin.kind && space != SPACE_PARAM &&
         (!writes || origin.kind != ORIGIN_VARIABLE ||
          r->module->variables.items[origin.id].space != SPACE_CONST);
}

bool quick_is_possible(const Rewriter *r, const PtxInstr *instr) {
  if (!checks_is_plain_access(r, instr) || ptx_is_predicated(instr)) return false;
  const PtxEffect effect = ptx_effect(instr, 0);
  return (instr->spaces[0] || !effect.reads || !effect.writes) &&
         quick_knows(r, instr, ptx_address(instr, 0), instr->spaces[0], effect.writes);
}

bool quick_is_repeatable(const PtxInstr *instr) {
  if (!ptx_does(instr, DOES_COMPUTE) || ptx_is_predicated(instr) || ptx_has(instr, M_cc) ||
      ptx_does(instr, DOES_CARRY) || !instr->operand_count || ptx_is_float(instr->types[0]))
    return false;
  for (const PtxOperand *operand = instr->operands;
       operand < instr->operands + instr->operand_count; operand++)
    if (operand->kind == OPERAND_LIST || operand->kind <= OPERAND_SINK || operand->part.len ||
        (operand->kind == OPERAND_SPECIAL && operand->id >= SR_WARPID))
      return false;
  return true;
}

const char *quick_operand(Rewriter *r, const PtxOperand *operand) {
  const bool has_offset =
      operand->kind == OPERAND_VARIABLE && !operand->is_address && operand->value;
  return emit_string(r, has_offset ? "%s%.*s+%lld" : "%s%.*s", operand->negated ? "!" : "",
                     SPAN_ARGS(operand->text), (long long)operand->value);
}

AccessRange quick_range(const Rewriter *r, const PtxInstr *instr) {
  const PtxOperand *address = ptx_address(instr, 0);
  return (AccessRange){instr,
                       address,
                       instr->spaces[0],
                       ptx_access_bytes(instr),
                       ptx_origin_of(r->traced, address),
                       address->value,
                       address->value + ptx_access_bytes(instr)};
}

bool quick_widen(AccessRange *range, const PtxInstr *instr) {
  const PtxOperand *known = range->address, *address = ptx_address(instr, 0);
  const int64_t bytes = ptx_access_bytes(instr);
  if (known->kind != address->kind || known->id != address->id || range->align_bytes != bytes ||
      range->space != instr->spaces[0] || (address->value - range->low) % bytes)
    return false;
  range->low = MIN(range->low, address->value);
  range->high = MAX(range->high, address->value + bytes);
  return true;
}

bool quick_keeps_alignment(const Rewriter *r, const AccessRange *range) {
  const PtxOperand *address = range->address;
  const unsigned bytes = range->align_bytes;
  return range->origin.kind != ORIGIN_TRACKED && range->origin.kind != ORIGIN_LOCAL &&
         range->low % bytes == 0 &&
         (address->kind != OPERAND_REGISTER || 1u << r->zero_bits[address->id] >= bytes);
}

/* Sets %g_b to the array's start in the access's own space, and %g_s to how many offsets leave room for the
 * range. Returns whether that settles the alignment too. */
static bool find_limit(Rewriter *r, const AccessRange *range) {
  const PtxOrigin origin = range->origin;
  const PtxSpace space = range->space;
  const unsigned bytes = range->align_bytes;
  const long long extent = range->high - range->low;
  /* The host can tell a misaligned array from its limit of 0 only for a plain access. */
  const bool keeps_alignment = quick_keeps_alignment(r, range) &&
                               (origin.kind != ORIGIN_PARAM || ptx_does(range->instr, DOES_MOVE));
  const PtxVariable *variable =
      origin.kind == ORIGIN_VARIABLE ? &r->module->variables.items[origin.id] : NULL;
  if (origin.kind == ORIGIN_PARAM && space <= SPACE_GLOBAL &&
      words_param_limit(r, origin.id, (uint64_t)extent, keeps_alignment ? bytes : 1, "%g_s")) {
    words_param_base(r, origin.id, "%g_b");
    return keeps_alignment || bytes == 1;
  }
  if (variable && variable->space == space && !variable->is_extern) {
    emit(r, "mov.u64 %%g_b, %s; mov.u64 %%g_s, %lld;", variable->name,
         MAX((long long)variable->bytes - extent + 1, 0));
  } else {
    bounds_of_origin(r, origin, "%g_b", "%g_s");
    emit(r, "sub.s64 %%g_s, %%g_s, %lld; max.s64 %%g_s, %%g_s, 0;", extent - 1);
    if (variable && variable->space == space)
      emit(r, "mov.u64 %%g_b, %s;", variable->name);
    else if (space > SPACE_GLOBAL)
      emit(r, "cvta.to.%s.u64 %%g_b, %%g_b;", ptx_space_names[space]);
  }
  return bytes == 1 || (keeps_alignment && variable && variable->align_bytes >= bytes);
}

/* Sets %g_a to the range's offset and %g_s to its limit. Returns whether the limit settles the alignment, and
 * else sets %g_p to that. */
static bool locate(Rewriter *r, const AccessRange *range, const char *address) {
  const unsigned bits = bounds_operand_bits(r, range->address), bytes = range->align_bytes;
  const bool is_aligned = find_limit(r, range);
  emit(r, "%s %%g_a, %s;", bits == 64 ? "mov.u64" : "cvt.u64.u32", address);
  if (r->is_cold) emit(r, "add.u64 %%g_a, %%g_a, %%g_zero;");
  if (!is_aligned)
    emit(r,
         "cvt.u32.u64 %%g_w, %%g_a; add.u32 %%g_w, %%g_w, %lld; and.b32 %%g_w, %%g_w, %u; "
         "setp.eq.u32 %%g_p, %%g_w, 0;",
         (long long)range->low % bytes, bytes - 1);
  if (range->low)
    emit(r, "sub.u64 %%g_t, %%g_b, %lld; sub.u64 %%g_a, %%g_a, %%g_t;", (long long)range->low);
  else
    emit(r, "sub.u64 %%g_a, %%g_a, %%g_b;");
  return is_aligned;
}

/* Sets %g_q to whether %g_a is inside. Returns a predicate for whether it is aligned too. */
static const char *compare(Rewriter *r, PtxSpace space, const char *limit, bool is_aligned) {
  if (space == SPACE_SHARED)
    emit(r, "cvt.u32.u64 %%g_w, %%g_a; cvt.u32.u64 %%g_v, %s; setp.lt.u32 %%g_q, %%g_w, %%g_v;",
         limit);
  else
    emit(r, "setp.lt.u64 %%g_q, %%g_a, %s;", limit);
  if (is_aligned) return "%g_q";
  emit(r, "and.pred %%g_p, %%g_p, %%g_q;");
  return "%g_p";
}

void quick_test(Rewriter *r, const AccessRange *range, const char *address) {
  const bool is_aligned = locate(r, range, address);
  emit(r, "and.pred %%g_ok, %%g_ok, %s;", compare(r, range->space, "%g_s", is_aligned));
}

static const char *judge(Rewriter *r, const AccessRange *range, AccessKind action,
                         const char *is_exempt, const char *limit, bool is_aligned) {
  const int site = emit_site(r, range->instr,
                             (GuardSite){.cause = CAUSE_RANGE,
                                         .is_access = true,
                                         .is_plain = ptx_does(range->instr, DOES_MOVE),
                                         .action = action,
                                         .origin = range->origin,
                                         .access_bytes = range->align_bytes,
                                         .align_bytes = range->align_bytes});
  const char *good = compare(r, range->space, limit, is_aligned);
  const bool is_tracked = range->origin.kind == ORIGIN_TRACKED;
  if (range->space == SPACE_SHARED) emit(r, "cvt.s64.s32 %%g_a, %%g_w;");
  if (!is_aligned) emit(r, "selp.b32 %%g_w, %d, %d, %%g_q;", 2 * site + 1, 2 * site);
  if (is_exempt) emit(r, "or.pred %s, %s, %s;", good, good, is_exempt);
  emit_fault_unless(r, good, is_aligned ? emit_string(r, "%d", 2 * site) : "%g_w",
                    is_tracked ? emit_string(r, "%%g_base%d", range->origin.id) : NULL,
                    emit_string(r, "%%g_size%d", range->origin.id));
  return good;
}

const char *quick_check(Rewriter *r, const AccessRange *range, AccessKind action,
                        const char *is_exempt) {
  return judge(r, range, action, is_exempt, "%g_s",
               locate(r, range, quick_operand(r, range->address)));
}

void quick_emit_access(Rewriter *r, const PtxInstr *instr) {
  AccessRange range = quick_range(r, instr);
  if (ranges_prove(r, &range)) return emit(r, "%.*s", SPAN_ARGS(instr->text));
  if (instr->op == OP_LD) range.high = range.low + ptx_needed_bytes(r->function, instr);
  checks_emit_if(r, instr, quick_check(r, &range, checks_action(instr), NULL));
}

bool quick_can_share(const Rewriter *r, const PtxInstr *instr) {
  return ptx_does(instr, DOES_MOVE) &&
         (instr->op != OP_LD || ptx_needed_bytes(r->function, instr) == ptx_access_bytes(instr));
}

/* A misaligned group gets a limit of 0, from which the host can tell. */
void quick_emit_shared(Rewriter *r, const PtxInstr *instr, const PtxInstr *leader, int group) {
  const AccessRange range = quick_range(r, instr);
  const char *limit = emit_string(r, "%%g_limit%d", group);
  if (instr == leader) {
    const bool is_aligned = locate(r, &range, quick_operand(r, range.address));
    emit(r, is_aligned ? "mov.u64 %s, %%g_s;" : "selp.u64 %s, %%g_s, 0, %%g_p;", limit);
    emit(r, "mov.u64 %%g_offset%d, %%g_a;", group);
  } else {
    emit(r, "add.s64 %%g_a, %%g_offset%d, %lld;", group,
         (long long)(range.low - ptx_address(leader, 0)->value));
  }
  checks_emit_if(r, instr, judge(r, &range, checks_action(instr), NULL, limit, true));
}
