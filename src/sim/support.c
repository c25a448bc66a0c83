/* Decides whether the simulator can run an instruction. It never guesses. */
#include <string.h>

#include "sim/state.h"

static const char *feature_of(const PtxInstr *instr) {
  static const char *const FEATURES[][2] = {
      {"tex", "textures"},        {"tld4", "textures"},
      {"txq", "textures"},        {"su", "surfaces"},
      {"wgmma", "wgmma"},         {"mapa", "clusters"},
      {"getctarank", "clusters"}, {"cp.async.bulk.tensor", "tensor maps"}};
  for (size_t i = 0; i < COUNT_OF(FEATURES); i++)
    if (span_starts(instr->name, FEATURES[i][0])) return FEATURES[i][1];
  return "this instruction";
}

static const char *operand_refusal(const PtxModule *module, const PtxOperand *operand) {
  for (int i = 0; i < operand->count; i++) {
    const char *refusal = operand_refusal(module, &operand->items[i]);
    if (refusal) return refusal;
  }
  if (operand->kind == OPERAND_OTHER)
    return memmem(operand->text.text, operand->text.len, "cluster", 7) ? "clusters"
                                                                       : "one of its operands";
  if (operand->kind == OPERAND_FUNCTION && module->functions.items[operand->id].is_kernel)
    return "dynamic parallelism";
  return NULL;
}

static const char *call_refusal(const PtxModule *module, const PtxInstr *instr) {
  PtxCall call;
  if (!ptx_call(module, instr, &call)) return "this form of call";
  if (call.callee && !call.callee->is_defined && !library_handler(call.callee->name))
    return strstr(call.callee->name, "cuda") || strstr(call.callee->name, "CDP")
               ? "dynamic parallelism"
               : "calling a function that is not defined";
  return NULL;
}

static bool is_other_form(const PtxInstr *instr) {
  if (ptx_does(instr, DOES_MATRIX)) return !matrix_is_supported(instr);
  if (ptx_does(instr, DOES_MOVE) && ptx_access_bytes(instr) > MAX_ACCESS_BYTES) return true;
  const bool needs_operation = instr->op == OP_ATOM || instr->op == OP_RED || instr->op == OP_REDUX;
  return (needs_operation && instr->operation >= M_popc) || instr->op == OP_ST_ASYNC ||
         instr->op == OP_RED_ASYNC;
}

const char *support_refusal(const PtxModule *module, const PtxInstr *instr) {
  if (instr->op == OP_UNKNOWN || instr->unknown.len) return feature_of(instr);
  /* A launch without clusters has clusters of one block, so only their barriers need more. */
  if (instr->op == OP_BARRIER_CLUSTER) return "clusters";
  if (instr->op == OP_CALL) return call_refusal(module, instr);
  for (int i = 0; i < instr->operand_count; i++) {
    const char *refusal = operand_refusal(module, &instr->operands[i]);
    if (refusal) return refusal;
  }
  return is_other_form(instr) ? "this form of the instruction" : NULL;
}
