/* Reads off the PTX what its arithmetic and its clocks are for. */
#include <math.h>
#include <string.h>

#include "sim/lowering.h"

enum { MAX_REGION_BLOCKS = 16, MAX_DEPTH = 6 };

/* The blocks between a branch and the place where its ways meet again. */
typedef struct {
  int blocks[MAX_REGION_BLOCKS], count;
} Region;

static bool has_block(const Region *region, int block) {
  for (int i = 0; i < region->count; i++)
    if (region->blocks[i] == block) return true;
  return false;
}

/* Fails unless the region is small, only computes or sleeps, and does not lead back to the branch. */
static bool find_idle_region(const Lowering *l, int branch, Region *region) {
  const PtxBlock *blocks = l->flow->blocks.items;
  const int own = l->flow->block_of[branch];
  region->count = 0;
  for (int i = -1; i < region->count; i++) {
    const PtxBlock *block = &blocks[i < 0 ? own : region->blocks[i]];
    for (int at = block->first; i >= 0 && at < block->end; at++)
      if (!ptx_does(&l->source->instrs.items[at], DOES_COMPUTE | DOES_BRANCH) &&
          l->source->instrs.items[at].op != OP_NANOSLEEP)
        return false;
    VEC_EACH (next, block->successors) {
      if (*next == blocks[own].post_dominator || has_block(region, *next)) continue;
      if (*next == own || region->count == MAX_REGION_BLOCKS) return false;
      region->blocks[region->count++] = *next;
    }
  }
  return true;
}

#define EACH_IN_REGION(at, l, region)                                             \
  for (const int *b = (region).blocks; b < (region).blocks + (region).count; b++) \
    for (int at = (l)->flow->blocks.items[*b].first; at < (l)->flow->blocks.items[*b].end; at++)

/* Clocks */

static bool only_times_naps(const Lowering *l, int start, int depth) {
  PtxSlice slice;
  ptx_slice(&l->intents.data, start, false, &slice);
  for (int i = 0; i < slice.count; i++) {
    const Opcode op = l->source->instrs.items[slice.members[i]].op;
    Region region;
    if (!slice.is_end[i] || op == OP_NANOSLEEP) continue;
    if (op != OP_BRA || !find_idle_region(l, slice.members[i], &region)) return false;
    EACH_IN_REGION(at, l, region)
    if (ptx_destination(&l->source->instrs.items[at]) &&
        !(depth && only_times_naps(l, at, depth - 1)))
      return false;
  }
  return slice.is_whole;
}

bool purposes_heeds_clock(const Lowering *l, int at) {
  const PtxInstr *instr = &l->source->instrs.items[at];
  for (int i = 1; i < instr->operand_count; i++)
    if (instr->operands[i].kind == OPERAND_SPECIAL && instr->operands[i].id >= SR_CLOCK &&
        instr->operands[i].id <= SR_GLOBALTIMER_HI)
      return !only_times_naps(l, at, MAX_DEPTH);
  return false;
}

/* Numbers */

static bool multiplies(const PtxInstr *instr) {
  return instr->op == OP_MUL || instr->op == OP_MAD || instr->op == OP_SHL;
}

/* Hashes and generators wrap on purpose. They show by an exclusive or, a large odd factor, or a product
 * that is fed back. */
static bool is_hashing(const Lowering *l, const PtxInstr *instr, const PtxInstr *start,
                       bool has_product, int depth) {
  const PtxDataflow *data = &l->intents.data;
  has_product |= multiplies(instr);
  if (instr->op == OP_XOR || instr->op == OP_SHF) return true;
  for (int i = 1; ptx_does(instr, DOES_COMPUTE) && i < instr->operand_count; i++) {
    const PtxOperand *operand = &instr->operands[i], *literal = ptx_original(data, operand);
    if (literal->kind == OPERAND_INTEGER && multiplies(instr) && i < 3 && literal->value & 1 &&
        llabs((int32_t)literal->value) > UINT16_MAX)
      return true;
    if (operand->kind != OPERAND_REGISTER || !data->definitions[operand->id]) continue;
    const PtxInstr *definer = &l->source->instrs.items[data->definers[operand->id]];
    if (definer == start ? has_product
                         : depth && is_hashing(l, definer, start, has_product, depth - 1))
      return true;
  }
  return false;
}

static bool is_infinity(const PtxOperand *operand) {
  return (operand->kind == OPERAND_F32 && isinf(f32_of((uint64_t)operand->value))) ||
         (operand->kind == OPERAND_F64 && isinf(f64_of((uint64_t)operand->value)));
}

static bool tests_for_nan(const Lowering *l, const PtxInstr *instr) {
  const PtxDataflow *data = &l->intents.data;
  return ptx_has(instr, M_nan) || ptx_has(instr, M_num) ||
         ptx_are_alike(data, &instr->operands[1], &instr->operands[2]) ||
         is_infinity(ptx_original(data, &instr->operands[2]));
}

static bool only_picks_float(const Lowering *l, int branch) {
  Region region;
  if (!find_idle_region(l, branch, &region)) return false;
  EACH_IN_REGION(at, l, region)
  if (ptx_destination(&l->source->instrs.items[at]) &&
      !ptx_is_float(l->source->instrs.items[at].types[0]))
    return false;
  return true;
}

NumberRole purposes_number_role(const Lowering *l, int at) {
  const PtxInstr *instr = &l->source->instrs.items[at];
  const bool is_float = ptx_is_float(instr->types[0]);
  switch (instr->op) {
    case OP_TESTP: return NUMBER_GUARD;
    case OP_SET:
    case OP_SETP:
      return instr->operand_count > 2 && tests_for_nan(l, instr) ? NUMBER_GUARD : NUMBER_PLAIN;
    case OP_BRA:
      return ptx_is_predicated(instr) && only_picks_float(l, at) ? NUMBER_GUARD : NUMBER_PLAIN;
    case OP_MOV:
    case OP_SELP:
    case OP_SLCT: return NUMBER_PLAIN;
    case OP_MMA:
    case OP_MMA_SPARSE:
    case OP_WMMA_MMA: return is_float ? NUMBER_FLOAT : NUMBER_PLAIN;
    default: break;
  }
  if (!ptx_does(instr, DOES_COMPUTE) || l->function->maths_name) return NUMBER_PLAIN;
  if (is_float) return NUMBER_FLOAT;
  /* The optimiser may wrap a value that the source does not. */
  return l->module->build.is_unoptimised && numbers_may_wrap(instr) &&
                 !is_hashing(l, instr, instr, false, MAX_DEPTH)
             ? NUMBER_INDEX
             : NUMBER_PLAIN;
}

/* Such a function has no lines, and passes only floats. Conversion to 8 bits is done in a header. */
void purposes_read_maths(Lowering *l) {
  const PtxFunction *source = l->source;
  SimFunction *function = l->function;
  const bool narrows = strstr(source->name, "__nv_cvt_double_to_fp8d") ||
                       strstr(source->name, "__nv_cvt_float_to_fp8f");
  bool has_lines = false;
  VEC_EACH (instr, source->instrs) {
    const PtxVariable *param = ptx_named_param(l->ptx, instr);
    has_lines |= instr->location >= 0;
    if (!param || param->function != function->id || !ptx_is_float(instr->types[0])) continue;
    const int number = (int)(param - l->ptx->variables.items);
    if (number == source->header.first_result && instr->op == OP_ST)
      function->maths_result = instr->types[0];
    if ((unsigned)(number - source->header.first_param) <
        (unsigned)MIN(source->header.param_count, MAX_SHOWN_OPERANDS))
      function->maths_params[number - source->header.first_param] = instr->types[0];
  }
  if (narrows) function->maths_result = T_E5M2;
  if (!source->is_kernel && function->maths_result && function->maths_params[0] &&
      (narrows || !has_lines))
    function->maths_name = narrows ? "cvt" : source->name;
}
