#include "ptx/effects.h"

#include "ptx/origins.h"

static void add_effects(const PtxModule *module, const PtxFunction *function,
                        const bool *is_pointer, PtxEffect *by_param, PtxEffect *untraced) {
  PtxOrigins *origins = ptx_origins(module, function, is_pointer);
  VEC_EACH (instr, function->instrs) {
    for (int nth = 0; nth < 2 && ptx_address(instr, nth); nth++) {
      const PtxOrigin origin = ptx_origin_of(origins, ptx_address(instr, nth));
      const bool may_be_global =
          instr->spaces[nth] == SPACE_GENERIC || instr->spaces[nth] == SPACE_GLOBAL;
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
  ptx_reach_free(&reach);
  return untraced;
}
