/* Decides whether the simulator can run an instruction. It never guesses. */
#include <string.h>

#include "sim/state.h"

static const char *feature_of(const PtxInstr *instr) {
  static const char *const FEATURES[][2] = {{"tcgen05", "Blackwell's tensor cores"},
                                            {"clusterlaunchcontrol", "Blackwell's launch control"},
                                            {"multimem", "memory that spans GPUs"}};
  for (size_t i = 0; i < COUNT_OF(FEATURES); i++)
    if (span_starts(instr->name, FEATURES[i][0])) return FEATURES[i][1];
  return span_starts(instr->unknown, "im2col") ? "im2col tensor maps" : "this instruction";
}

static bool is_understood(const PtxOperand *operand) {
  for (int i = 0; i < operand->count; i++)
    if (!is_understood(&operand->items[i])) return false;
  return operand->kind != OPERAND_OTHER;
}

static const char *call_refusal(const PtxModule *module, const PtxInstr *instr) {
  PtxCall call;
  if (!ptx_call(module, instr, &call)) return "this form of call";
  if (call.callee && !call.callee->is_defined && !library_handler(call.callee->name))
    return strstr(call.callee->name, "cuda") ? "this function of the device runtime"
                                             : "calling a function that is not defined";
  return NULL;
}

static bool is_other_form(const PtxInstr *instr) {
  if (ptx_does(instr, DOES_MATRIX)) return !matrix_is_supported(instr);
  if (instr->op == OP_WGMMA) return !warpgroup_is_supported(instr);
  if (ptx_does(instr, DOES_SAMPLE | DOES_PAINT) || instr->op == OP_TXQ || instr->op == OP_SUQ)
    return !texture_is_supported(instr);
  if (ptx_does(instr, DOES_TENSOR))
    return ptx_item_count(&instr->operands[1 + (instr->op == OP_TENSOR_LOAD)]) > 5;
  if (ptx_does(instr, DOES_MOVE) && ptx_access_bytes(instr) > MAX_ACCESS_BYTES) return true;
  const bool reduces = ptx_has(instr, M_reduce) || instr->op == OP_RED_ASYNC;
  if (reduces && (ptx_bits(instr->types[0]) < 16 || instr->operation >= M_cas)) return true;
  const bool needs_operation = instr->op == OP_ATOM || instr->op == OP_RED || instr->op == OP_REDUX;
  return needs_operation && instr->operation >= M_popc;
}

const char *support_refusal(const PtxModule *module, const PtxInstr *instr) {
  if (instr->op == OP_UNKNOWN || instr->unknown.len) return feature_of(instr);
  if (instr->op == OP_CALL) return call_refusal(module, instr);
  for (int i = 0; i < instr->operand_count; i++)
    if (!is_understood(&instr->operands[i])) return "one of its operands";
  return is_other_form(instr) ? "this form of the instruction" : NULL;
}
