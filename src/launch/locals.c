/* Only the unoptimised build has debug information, which gives each variable's place in its depot.
 * The optimiser lays the depot out afresh: it drops variables, splits structs, and lets variables of
 * different blocks share one slot. So a finding of the optimised build is named by elimination: among
 * the variables that its line reaches when unoptimised, only one may be able to fill its slot. */
#include "launch/locals.h"

#include <string.h>

#include "compile/toolkit.h"
#include "ptx/origins.h"

/* A slot runs up to the next, so it may end in padding. */
enum { MAX_PADDING_BYTES = 15 };

typedef struct {
  const Kernel *kernel;
  const PtxModule *ptx; /* with the debug information */
  const DebugInfo *info;
  int function;
  PtxReach reach;

  /* For the finding at hand: */
  const Finding *finding;
  bool *is_suspect, *escapes; /* by variable of `info` */
  bool has_unknown_pointer;   /* on its line */
} Namer;

static size_t variable_count(const Namer *n) { return n->info->variables.count; }

static bool is_reached(const Namer *n, const SourceVariable *variable) {
  return n->reach.variables[variable->home] &&
         n->ptx->variables.items[variable->home].space == SPACE_LOCAL;
}

static bool fills(const SourceVariable *variable, size_t slot_bytes) {
  return variable->bytes <= slot_bytes && slot_bytes - variable->bytes <= MAX_PADDING_BYTES;
}

static bool holds(const SourceVariable *variable, int home, int64_t offset_bytes) {
  return variable->home == home &&
         (uint64_t)offset_bytes - variable->offset_bytes < variable->bytes;
}

static void mark(const Namer *n, bool *flags, int home, int64_t offset_bytes) {
  for (size_t i = 0; i < variable_count(n); i++)
    flags[i] |= holds(&n->info->variables.items[i], home, offset_bytes);
}

/* A constant index is folded into the address, so one that is out of range lands in another variable.
 * It came from the one that starts as far before it as the finding says. */
static void note_constant_index(Namer *n, int depot, int64_t offset_bytes) {
  if (finding_kind(n->finding) != FINDING_OUT_OF_BOUNDS)
    return mark(n, n->is_suspect, depot, offset_bytes);
  mark(n, n->is_suspect, depot,
       (int64_t)((uint64_t)offset_bytes - (uint64_t)n->finding->offset_bytes));
}

static void note_pointer(Namer *n, const PtxOrigins *origins, const PtxOperand *pointer) {
  const PtxOrigin origin = ptx_origin_of(origins, pointer);
  const bool is_depot =
      origin.kind == ORIGIN_VARIABLE && n->ptx->variables.items[origin.id].space == SPACE_LOCAL;
  if (origin.kind == ORIGIN_LOCAL)
    mark(n, n->is_suspect, origin.id, origin.offset_bytes);
  else if (is_depot)
    note_constant_index(n, origin.id, pointer->value);
  else
    n->has_unknown_pointer |=
        origin.kind == ORIGIN_TRACKED || (!origin.kind && pointer->is_address);
}

/* An array escapes when its address goes anywhere but into a register that is known to hold it. */
static void note_escapes(Namer *n, const PtxOrigins *origins, const PtxInstr *instr) {
  const PtxOperand *result = ptx_destination(instr);
  if (instr->op == OP_SETP || (result && ptx_origin_of(origins, result).kind == ORIGIN_LOCAL))
    return;
  for (int i = result != NULL; i < instr->operand_count; i++) {
    for (int k = 0; !instr->operands[i].is_address && k < ptx_item_count(&instr->operands[i]);
         k++) {
      const PtxOrigin origin = ptx_origin_of(origins, ptx_item(&instr->operands[i], k));
      if (origin.kind == ORIGIN_LOCAL) mark(n, n->escapes, origin.id, origin.offset_bytes);
    }
  }
}

static void read_function(Namer *n, int id) {
  const SourceLine line = n->finding->first.at;
  const PtxFunction *function = &n->ptx->functions.items[id];
  const char *toolkit_folder = toolkit_headers();
  PtxOrigins *origins =
      ptx_origins(n->ptx, function, id == n->function ? n->kernel->is_pointer : NULL);
  VEC_EACH (instr, function->instrs) {
    note_escapes(n, origins, instr);
    if (!line.line || !ptx_address(instr, 0)) continue;
    const SourceLine at = ptx_user_line(n->ptx, instr->location, toolkit_folder);
    if (at.line != line.line || strcmp(at.file, line.file) != 0) continue;
    if (!ptx_named_param(n->ptx, instr))
      note_pointer(n, origins, ptx_address(instr, 0));
    else if (instr->op == OP_ST)
      note_pointer(n, origins, &instr->operands[1]);
  }
  ptx_origins_free(origins);
}

/* Marks the variables that the line may access, itself or in a library's function. If there is none,
 * the optimiser has moved the line, and it may be any. */
static void find_suspects(Namer *n, const Finding *finding) {
  n->finding = finding;
  memset(n->is_suspect, 0, variable_count(n));
  n->has_unknown_pointer = false;
  for (size_t id = 0; id < n->ptx->functions.count; id++)
    if (n->reach.functions[id]) read_function(n, (int)id);
  for (size_t i = 0; i < variable_count(n); i++)
    n->is_suspect[i] |= n->has_unknown_pointer && n->escapes[i];
  if (memchr(n->is_suspect, true, variable_count(n))) return;
  for (size_t i = 0; i < variable_count(n); i++)
    n->is_suspect[i] = is_reached(n, &n->info->variables.items[i]);
}

/* It may fill the slot, have a member that does, or share it with a variable of another block. */
static bool may_be_in_slot(const Namer *n, const SourceVariable *variable, size_t slot_bytes) {
  if (variable->bytes > slot_bytes) return variable->has_members;
  if (variable->has_members) return true;
  VEC_EACH (other, n->info->variables)
    if (is_reached(n, other) && (other == variable || other->scope != variable->scope) &&
        (fills(other, slot_bytes) || (other->has_members && other->bytes > slot_bytes)))
      return true;
  return false;
}

/* The one suspect that may be in the slot. Inlining makes copies of a variable, which count as one. */
static const SourceVariable *eliminate(const Namer *n, size_t slot_bytes) {
  const SourceVariable *found = NULL;
  for (size_t i = 0; i < variable_count(n); i++) {
    const SourceVariable *variable = &n->info->variables.items[i];
    if (!n->is_suspect[i] || !may_be_in_slot(n, variable, slot_bytes)) continue;
    if (found && (strcmp(found->name, variable->name) != 0 || found->bytes != variable->bytes))
      return NULL;
    found = variable;
  }
  return found && found->bytes <= slot_bytes ? found : NULL;
}

/* A constant index out of range has left no trace of its array, so there must be no other. */
static const SourceVariable *only_variable(const Namer *n) {
  const SourceVariable *found = NULL;
  VEC_EACH (variable, n->info->variables) {
    if (!is_reached(n, variable)) continue;
    if (found) return NULL;
    found = variable;
  }
  return found;
}

/* For a finding of the very build that has the debug information. An access that stayed in bounds
 * tells its variable, though it may be known only by the whole depot. */
static const SourceVariable *locate(const Namer *n, Finding *finding) {
  const ArrayLabel *array = &finding->array;
  const bool is_inside = finding_kind(finding) != FINDING_OUT_OF_BOUNDS;
  const int64_t offset_bytes = array->local.offset_bytes + (is_inside ? finding->offset_bytes : 0);
  VEC_EACH (variable, n->info->variables) {
    if (!holds(variable, variable->home, offset_bytes) ||
        strcmp(n->ptx->variables.items[variable->home].name, array->local.variable) != 0)
      continue;
    const int64_t shift_bytes =
        (int64_t)array->local.offset_bytes - (int64_t)variable->offset_bytes;
    if (!is_inside && !fills(variable, array->bytes) &&
        !n->is_suspect[variable - n->info->variables.items])
      return NULL;
    if (!is_inside && shift_bytes) return NULL;
    finding->offset_bytes += shift_bytes;
    finding->least_offset_bytes += shift_bytes;
    finding->greatest_offset_bytes += shift_bytes;
    return variable;
  }
  return NULL;
}

static void give_name(Findings *findings, Finding *finding, const char *name, size_t bytes) {
  finding->array.name = arena_string(&findings->arena, name, strlen(name));
  finding->array.bytes = bytes;
}

static bool is_wanting(const Finding *finding) {
  return locals_is_about_one(finding) && !finding->array.name;
}

static void name_from_debug_info(Namer *n, bool is_same_build, Findings *findings) {
  n->reach = ptx_reach(n->ptx, n->function);
  n->is_suspect = mem_alloc(variable_count(n), sizeof(bool));
  n->escapes = mem_alloc(variable_count(n), sizeof(bool));
  VEC_EACH (finding, findings->list) {
    if (!is_wanting(finding)) continue;
    find_suspects(n, finding);
    const SourceVariable *variable = finding->cause == CAUSE_SUBSCRIPT ? only_variable(n)
                                     : is_same_build && finding->array.local.variable
                                         ? locate(n, finding)
                                         : eliminate(n, finding->array.bytes);
    if (variable) give_name(findings, finding, variable->name, variable->bytes);
  }
  free(n->is_suspect);
  free(n->escapes);
  ptx_reach_free(&n->reach);
}

void locals_name(const Kernel *kernel, bool is_unoptimised, Findings *findings) {
  bool is_needed = false;
  VEC_EACH (finding, findings->list) {
    /* PTX that a person wrote has a variable for each array. */
    const char *symbol = finding->array.local.variable;
    if (is_wanting(finding) && symbol && !span_starts(span_of(symbol), "__local_depot"))
      give_name(findings, finding, symbol, finding->array.bytes);
    is_needed |= is_wanting(finding);
  }
  Namer n = {.kernel = kernel};
  if (!is_needed || !(n.info = program_debug_info(kernel->program, &n.ptx))) return;
  n.function = ptx_find_function(n.ptx, kernel->signature->symbol);
  if (n.function >= 0 && variable_count(&n))
    name_from_debug_info(&n, is_unoptimised || n.ptx == kernel->program->compiled->ptx, findings);
}

void locals_share_names(Findings *findings, const Findings *unoptimised) {
  VEC_EACH (finding, findings->list) {
    const Finding *twin = NULL;
    int twins = 0;
    VEC_EACH (other, unoptimised->list) {
      if (!is_wanting(finding) || !locals_is_about_one(other) || other->cause != finding->cause ||
          other->first.at.line != finding->first.at.line ||
          other->offset_bytes != finding->offset_bytes ||
          other->first.who.block != finding->first.who.block ||
          other->first.who.thread != finding->first.who.thread)
        continue;
      twin = other;
      twins++;
    }
    if (twins == 1 && twin->array.name)
      give_name(findings, finding, twin->array.name, twin->array.bytes);
  }
}
