/* Finds an array's bounds at run time, and moves them along with pointers. */
#include "guard/rewriter.h"

unsigned bounds_operand_bits(const Rewriter *r, const PtxOperand *operand) {
  return operand->kind == OPERAND_REGISTER ? ptx_bits(r->function->registers.items[operand->id])
                                           : 64;
}

/* Sets a register to the generic form of an operand that is an address in `space`. */
static void bounds_generic(Rewriter *r, const char *to, const char *from, unsigned bits,
                           PtxSpace space) {
  emit(r, "%s %s, %s;", bits == 64 ? "mov.u64" : "cvt.u64.u32", to, from);
  if (space > SPACE_GLOBAL) emit(r, "cvta.%s.u64 %s, %s;", ptx_space_names[space], to, to);
}

void bounds_of_origin(Rewriter *r, PtxOrigin origin, const char *base, const char *size) {
  if (origin.kind == ORIGIN_TRACKED)
    return emit(r, "mov.u64 %s, %%g_base%d; mov.u64 %s, %%g_size%d;", base, origin.id, size,
                origin.id);
  if (origin.kind == ORIGIN_PARAM) {
    words_param_base(r, origin.id, base);
    return words_param_size(r, origin.id, size);
  }
  const PtxVariable *variable = &r->module->variables.items[origin.id];
  /* Taking the address of a function's parameter moves it to local memory. */
  const PtxSpace space = variable->word >= 0 ? SPACE_LOCAL : variable->space;
  emit(r, "mov.u64 %s, %s; cvta.%s.u64 %s, %s;", base, variable->name, ptx_space_names[space], base,
       base);
  if (origin.kind == ORIGIN_LOCAL)
    emit(r, "add.u64 %s, %s, %u; mov.u64 %s, %u;", base, base, origin.offset_bytes, size,
         origin.bytes);
  else if (space == SPACE_SHARED && variable->is_extern)
    emit(r, "mov.u32 %%g_w, %%dynamic_smem_size; cvt.u64.u32 %s, %%g_w;", size);
  else
    emit(r, "mov.u64 %s, %zu;", size, variable->bytes);
}

/* A pointer into local memory may reach anything between the kernel's arrays and this function's. */
static void stack_bounds(Rewriter *r) {
  if (r->has_context)
    emit(r, "ld.local.v2.u64 {%%g_b, %%g_s}, [%%g_context+%zu];", offsetof(Context, stack));
  else
    emit(r, "mov.u64 %%g_b, -1; mov.u64 %%g_s, 0;");
  bounds_widen_to_locals(r);
  emit(r, "max.u64 %%g_s, %%g_s, %%g_b; sub.u64 %%g_s, %%g_s, %%g_b;");
}

void bounds_widen_to_locals(Rewriter *r) {
  VEC_EACH (variable, r->module->variables) {
    if (variable->space != SPACE_LOCAL || variable->function != r->function->header.function ||
        !span_starts(span_of(variable->name), "__local_depot"))
      continue;
    emit(r, "mov.u64 %%g_t, %s; cvta.local.u64 %%g_t, %%g_t; min.u64 %%g_b, %%g_b, %%g_t;",
         variable->name);
    emit(r, "add.u64 %%g_t, %%g_t, %zu; max.u64 %%g_s, %%g_s, %%g_t;", variable->bytes);
  }
}

void bounds_look_up(Rewriter *r, const char *base, const char *size) {
  r->kernel->looks_up = true;
  stack_bounds(r);
  emit_helper_call(r, "look_up", emit_string(r, "{%s, %s}", base, size), "%g_state", "%g_a", "%g_b",
                   "%g_s", NULL);
}

/* What the optimiser has already turned into an address of one space is small, and no generic one. */
static void look_up_value(Rewriter *r, const PtxInstr *instr, const PtxOperand *value,
                          const char *base, const char *size) {
  if (value->kind != OPERAND_REGISTER) return emit(r, "mov.u64 %s, 0; mov.u64 %s, 0;", base, size);
  if (words_held_bounds(r, instr, value, base, size)) return;
  const unsigned bits = bounds_operand_bits(r, value);
  const PtxSpace space = instr->op == OP_CVTA && ptx_has(instr, M_to) ? instr->spaces[0]
                         : bits < 64                                  ? SPACE_SHARED
                                                                      : SPACE_GENERIC;
  bounds_generic(r, "%g_a", emit_string(r, "%.*s", SPAN_ARGS(value->text)), bits, space);
  bounds_look_up(r, base, size);
}

void bounds_follow(Rewriter *r, const PtxInstr *instr) {
  PtxRule rules[PTX_MAX_RULES];
  const int count = ptx_rules(r->traced, instr, rules);
  const char *done = count ? emit_label(r) : NULL;
  if (count) emit_skip(r, instr, done);
  for (const PtxRule *rule = rules; rule < rules + count; rule++) {
    const char *base = emit_string(r, "%%g_base%d", rule->id),
               *size = emit_string(r, "%%g_size%d", rule->id);
    if (rule->kind == RULE_LOOKUP) {
      look_up_value(r, instr, rule->value, base, size);
    } else if (rule->kind == RULE_COPY) {
      bounds_of_origin(r, rule->a, base, size);
    } else {
      bounds_of_origin(r, rule->a, "%g_b", "%g_s");
      bounds_of_origin(r, rule->b, "%g_a", "%g_t");
      if (rule->kind == RULE_EITHER)
        emit(r, "setp.ne.u64 %%g_p, %%g_b, 0;");
      else
        emit(r, "%s.pred %%g_p, %.*s;", instr->operands[3].negated ? "not" : "mov",
             SPAN_ARGS(instr->operands[3].text));
      emit(r, "selp.b64 %s, %%g_b, %%g_a, %%g_p; selp.b64 %s, %%g_s, %%g_t, %%g_p;", base, size);
    }
  }
  if (count) emit(r, "%s:", done);
}
