#include "ptx/query.h"

#include <stdlib.h>
#include <string.h>

/* From the C++ ABI, whose header is not C. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
char *__cxa_demangle(const char *symbol, char *buffer, size_t *len, int *status);

const PtxOperand *ptx_destination(const PtxInstr *instr) {
  const bool has_one = instr->operand_count && !instr->operands[0].is_address &&
                       ptx_op_info[instr->op].operands[0] == 'd';
  return has_one ? &instr->operands[0] : NULL;
}

bool ptx_writes_register(const PtxInstr *instr, int id) {
  const PtxOperand *results = ptx_destination(instr);
  for (int i = 0; results && i < ptx_item_count(results); i++)
    if (ptx_item(results, i)->kind == OPERAND_REGISTER && ptx_item(results, i)->id == id)
      return true;
  return false;
}

bool ptx_has_version(const PtxModule *module, long major, long minor) {
  if (!module->version.len) return false;
  char *dot;
  const long own = strtol(module->version.text, &dot, 10);
  return own > major || (own == major && (*dot == '.' ? strtol(dot + 1, NULL, 10) : 0) >= minor);
}

char ptx_operand_letter(const PtxInstr *instr, int i) {
  const char *letter = ptx_op_info[instr->op].operands;
  for (; *letter && (*letter == '?' || i--); letter++) continue;
  return *letter;
}

PtxEffect ptx_effect(const PtxInstr *instr, int nth) {
  for (const char *letter = ptx_op_info[instr->op].operands; *letter; letter++)
    if (strchr("rwuh", *letter) && !nth--)
      return (PtxEffect){*letter == 'r' || *letter == 'u', *letter == 'w' || *letter == 'u'};
  return (PtxEffect){0};
}

const PtxOperand *ptx_address(const PtxInstr *instr, int nth) {
  for (int i = 0; i < instr->operand_count; i++)
    if (instr->operands[i].is_address && nth-- == 0) return &instr->operands[i];
  return NULL;
}

static bool is_read(const PtxFunction *function, const PtxOperand *wanted) {
  VEC_EACH (instr, function->instrs) {
    for (int i = ptx_destination(instr) != NULL; i < instr->operand_count; i++) {
      for (int k = 0; k < ptx_item_count(&instr->operands[i]); k++) {
        const PtxOperand *item = ptx_item(&instr->operands[i], k);
        if (item->kind == OPERAND_REGISTER && item->kind == wanted->kind && item->id == wanted->id)
          return true;
      }
    }
  }
  return false;
}

unsigned ptx_needed_bytes(const PtxFunction *function, const PtxInstr *instr) {
  const PtxOperand *parts = instr->op == OP_LD ? ptx_destination(instr) : NULL;
  int count = instr->vector;
  while (parts && parts->count == instr->vector && count > 1 &&
         !is_read(function, &parts->items[count - 1]))
    count--;
  return (unsigned)count * ptx_bits(instr->types[0]) / 8;
}

const PtxVariable *ptx_named_param(const PtxModule *module, const PtxInstr *instr) {
  if ((instr->op != OP_LD && instr->op != OP_ST) || instr->operand_count != 2) return NULL;
  const PtxOperand *address = ptx_address(instr, 0);
  if (!address || address->kind != OPERAND_VARIABLE) return NULL;
  const PtxVariable *variable = &module->variables.items[address->id];
  return variable->space == SPACE_PARAM ? variable : NULL;
}

static bool are_params(const PtxModule *module, const PtxOperand *list) {
  for (int i = 0; i < list->count; i++)
    if (list->items[i].kind != OPERAND_VARIABLE ||
        module->variables.items[list->items[i].id].word < 0)
      return false;
  return true;
}

/* call = results? target args? prototype? */
bool ptx_call(const PtxModule *module, const PtxInstr *instr, PtxCall *out) {
  static const PtxOperand NONE = {.kind = OPERAND_LIST};
  if (instr->op != OP_CALL || !instr->operand_count) return false;
  const PtxOperand *at = instr->operands, *end = at + instr->operand_count;
  out->results = at->kind == OPERAND_LIST ? at++ : &NONE;
  if (at == end) return false;
  out->target = at++;
  out->args = at < end && at->kind == OPERAND_LIST && span_starts(at->text, "(") ? at : &NONE;
  const bool direct = out->target->kind == OPERAND_FUNCTION;
  out->callee = direct ? &module->functions.items[out->target->id] : NULL;
  return (direct || out->target->kind == OPERAND_REGISTER) && are_params(module, out->results) &&
         are_params(module, out->args);
}

typedef VEC(PtxOperand) Worklist;

static void visit(const PtxModule *module, PtxReach *reach, Worklist *work,
                  const PtxOperand *operand, bool is_called) {
  for (int i = 0; i < operand->count; i++) visit(module, reach, work, &operand->items[i], false);
  reach->syncs_grid |= operand->kind == OPERAND_SPECIAL && operand->id == SR_ENVREG1;
  reach->reserves_shared |=
      operand->kind == OPERAND_SPECIAL && operand->id == SR_RESERVED_SMEM_OFFSET_1;
  if (operand->kind != OPERAND_FUNCTION && operand->kind != OPERAND_VARIABLE) return;
  const bool is_function = operand->kind == OPERAND_FUNCTION;
  if (is_function && !is_called && module->functions.items[operand->id].is_kernel) return;
  if (is_function && !is_called) reach->address_taken[operand->id] = true;
  bool *seen = &(is_function ? reach->functions : reach->variables)[operand->id];
  if (!*seen) VEC_PUSH(*work, *operand);
  *seen = true;
}

/* A pointer that one kernel stores, another may call: so a call through a pointer reaches every
 * function whose address the module takes anywhere. */
static void visit_pointer_targets(const PtxModule *module, PtxReach *reach, Worklist *work) {
  VEC_EACH (variable, module->variables)
    for (size_t i = 0; i < variable->relocation_count; i++)
      if (variable->relocations[i].target.kind == OPERAND_FUNCTION)
        visit(module, reach, work, &variable->relocations[i].target, false);
  VEC_EACH (function, module->functions)
    VEC_EACH (instr, function->instrs)
      if (instr->op == OP_MOV && instr->operand_count == 2 &&
          instr->operands[1].kind == OPERAND_FUNCTION)
        visit(module, reach, work, &instr->operands[1], false);
}

enum { UNSEEN, OPEN, CLOSED };

static bool has_cycle(const PtxModule *module, int function, uint8_t *states) {
  if (states[function]) return states[function] == OPEN;
  states[function] = OPEN;
  VEC_EACH (instr, module->functions.items[function].instrs) {
    PtxCall call;
    if (ptx_call(module, instr, &call) &&
        (!call.callee || has_cycle(module, call.target->id, states)))
      return true;
  }
  states[function] = CLOSED;
  return false;
}

PtxReach ptx_reach(const PtxModule *module, int kernel) {
  PtxReach reach = {.functions = mem_alloc(module->functions.count, sizeof(bool)),
                    .address_taken = mem_alloc(module->functions.count, sizeof(bool)),
                    .variables = mem_alloc(module->variables.count, sizeof(bool))};
  Worklist work = {0};
  bool calls_pointers = false;
  visit(module, &reach, &work, &(PtxOperand){.kind = OPERAND_FUNCTION, .id = kernel}, true);
  while (work.count) {
    const PtxOperand next = work.items[--work.count];
    if (next.kind == OPERAND_VARIABLE) {
      const PtxVariable *variable = &module->variables.items[next.id];
      if (variable->space == SPACE_LOCAL) reach.local_bytes += variable->bytes;
      for (size_t i = 0; i < variable->relocation_count; i++)
        visit(module, &reach, &work, &variable->relocations[i].target, false);
      continue;
    }
    const PtxFunction *function = &module->functions.items[next.id];
    reach.prints |= !strcmp(function->name, "vprintf");
    reach.allocates |= !strcmp(function->name, "malloc") || !strcmp(function->name, "free") ||
                       !strcmp(function->name, PTX_DEVICE_RUNTIME "Malloc") ||
                       !strcmp(function->name, PTX_DEVICE_RUNTIME "Free");
    reach.launches |= span_starts(span_of(function->name), PTX_DEVICE_RUNTIME);
    VEC_EACH (instr, function->instrs) {
      reach.has_peers |=
          instr->op == OP_MAPA || instr->op == OP_GETCTARANK || ptx_has(instr, M_multicast);
      reach.has_wgmma |= instr->op == OP_WGMMA;
      for (int i = 0; i < instr->operand_count; i++)
        visit(module, &reach, &work, &instr->operands[i], instr->op == OP_CALL);
      PtxCall call;
      if (calls_pointers || !ptx_call(module, instr, &call) || call.callee) continue;
      calls_pointers = true;
      visit_pointer_targets(module, &reach, &work);
    }
  }
  uint8_t *states = mem_alloc(module->functions.count, 1);
  reach.recurses = has_cycle(module, kernel, states);
  free(states);
  free(work.items);
  return reach;
}

size_t ptx_static_shared_bytes(const PtxModule *module, const PtxReach *reach) {
  size_t bytes = 0;
  for (size_t i = 0; i < module->variables.count; i++) {
    const PtxVariable *variable = &module->variables.items[i];
    if (reach->variables[i] && variable->space == SPACE_SHARED && variable->bytes)
      bytes = ROUND_UP(bytes, variable->align_bytes) + variable->bytes;
  }
  return bytes;
}

void ptx_reach_free(PtxReach *reach) {
  free(reach->functions);
  free(reach->address_taken);
  free(reach->variables);
  *reach = (PtxReach){0};
}

char *ptx_demangle(const char *symbol) {
  enum { NO_MEMORY = -1 };
  char *name = NULL;
  for (int status, failures = 0; span_starts(span_of(symbol), "_Z"); mem_recover(failures++)) {
    name = __cxa_demangle(symbol, NULL, NULL, &status);
    if (status != NO_MEMORY) break;
  }
  return name ? name : text_printf("%s", symbol);
}

void ptx_source_name(const char *symbol, Text *out) {
  /* The compiler marks its own copies of a variable with a suffix that starts with `$` or `_$`. */
  char *plain = mem_string(symbol, strcspn(symbol + 1, "$") + 1);
  if (strchr(symbol + 1, '$') && plain[strlen(plain) - 1] == '_') plain[strlen(plain) - 1] = '\0';
  char *name = ptx_demangle(plain);
  const char *colon = strrchr(name, ':');
  text_put(out, symbol[0] == '$' ? "a string" : colon ? colon + 1 : name);
  free(name);
  free(plain);
}
