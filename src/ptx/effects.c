#include "ptx/effects.h"

#include "ptx/origins.h"

static void add_effects(const PtxModule *module, const PtxFunction *function,
                        const bool *is_pointer, PtxEffect *by_param, PtxEffect *untraced) {
  PtxOrigins *origins = ptx_origins(module, function, is_pointer);
  VEC_EACH (instr, function->instrs) {
    untraced->reads |= ptx_does(instr, DOES_SAMPLE | DOES_TENSOR) || instr->op == OP_SURED;
    untraced->writes |= ptx_writes_indirectly(instr);
    for (int nth = 0; nth < 2 && ptx_address(instr, nth); nth++) {
      const PtxOrigin origin = ptx_origin_of(origins, ptx_address(instr, nth));
      const bool may_be_global = instr->spaces[ptx_space_number(instr, nth)] <= SPACE_GLOBAL;
      if (!may_be_global || origin.kind == ORIGIN_VARIABLE || origin.kind == ORIGIN_LOCAL) continue;
      PtxEffect *total = origin.kind == ORIGIN_PARAM ? &by_param[origin.id] : untraced;
      const PtxEffect effect = ptx_effect(instr, nth);
      total->reads |= effect.reads;
      total->writes |= effect.writes;
    }
  }
  ptx_origins_free(origins);
}

PtxEffect ptx_effects(const PtxModule *module, int kernel, const bool *is_pointer,
                      PtxEffect *by_param) {
  PtxEffect untraced = {0};
  PtxReach reach = ptx_reach(module, kernel);
  for (int i = 0; i < (int)module->functions.count; i++)
    if (reach.functions[i] && module->functions.items[i].is_defined)
      add_effects(module, &module->functions.items[i], i == kernel ? is_pointer : NULL, by_param,
                  &untraced);
  /* Its children may do anything with what it hands them. */
  untraced.reads |= reach.launches, untraced.writes |= reach.launches;
  ptx_reach_free(&reach);
  return untraced;
}

/* The parameter that a register is loaded from, or NULL. */
static const PtxVariable *source_of(const PtxModule *module, const PtxFunction *function,
                                    const PtxInstr *user, const PtxOperand *operand) {
  for (const PtxInstr *instr = user;
       operand->kind == OPERAND_REGISTER && instr-- > function->instrs.items;) {
    const PtxOperand *result = ptx_destination(instr);
    if (!result || result->kind != OPERAND_REGISTER || result->id != operand->id) continue;
    if (instr->op != OP_MOV) return function->is_kernel ? ptx_named_param(module, instr) : NULL;
    operand = &instr->operands[1];
  }
  return NULL;
}

/* A fetch that cannot be traced counts for each texture that is not seen to be sampled. */
bool ptx_fetches(const PtxModule *module, int kernel, int param) {
  const PtxVariable *wanted =
      &module->variables.items[module->functions.items[kernel].header.first_param + param];
  bool is_fetched = false, is_sampled = false;
  PtxReach reach = ptx_reach(module, kernel);
  VEC_EACH (function, module->functions) {
    if (!reach.functions[function - module->functions.items]) continue;
    VEC_EACH (instr, function->instrs) {
      if (instr->op != OP_TEX || !ptx_has(instr, M_1d)) continue;
      const PtxVariable *source = source_of(module, function, instr, &instr->operands[1]);
      is_fetched |= !ptx_is_float(instr->types[1]) && (!source || source == wanted);
      is_sampled |= ptx_is_float(instr->types[1]) && source == wanted;
    }
  }
  ptx_reach_free(&reach);
  return is_fetched && !is_sampled;
}
