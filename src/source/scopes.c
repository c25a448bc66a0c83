/* Reads which variables each stretch of a function can see, and where their values are. */
#include "source/debuginfo.h"

#ifdef CUSH_HAS_LIBDW
#include <string.h>

#include "ptx/query.h"
#include "ptx/sections.h"
#include "source/dwarf.h"

typedef struct {
  int function, body; /* -1 outside any */
  int start, end;
  const Map *registers; /* the function's, by name */
} Scope;

static const char *name_of(Reader *r, Dwarf_Die *die) {
  const char *name = dw.dwarf_diename(die);
  return name ? arena_string(&r->info->arena, name, strlen(name)) : NULL;
}

static Map list_registers(const PtxFunction *function) {
  Map ids = {0};
  VEC_EACH (instr, function->instrs) {
    const PtxOperand *results = ptx_destination(instr);
    for (int i = 0; results && i < ptx_item_count(results); i++)
      if (ptx_item(results, i)->kind == OPERAND_REGISTER)
        map_set(&ids, ptx_item(results, i)->text, 0, ptx_item(results, i)->id);
  }
  return ids;
}

/* location = DW_OP_regx | DW_OP_bregx | DW_OP_addr DW_OP_plus_uconst? */
static void read_places(Reader *r, Dwarf_Attribute *location, const Scope *scope,
                        SourceLocal *local) {
  VEC(int) ids = {0};
  Dwarf_Addr base, start, end;
  Dwarf_Op *ops;
  size_t count;
  for (ptrdiff_t at = 0;
       (at = dw.dwarf_getlocations(location, at, &base, &start, &end, &ops, &count)) > 0;) {
    if (count == 1 && scope->registers && (ops->atom == DW_OP_regx || ops->atom == DW_OP_bregx)) {
      const int id = map_get(scope->registers,
                             span_of(debuginfo_register_name(&r->info->arena, ops->number)), 0);
      if (id >= 0) {
        VEC_PUSH(ids, id);
        r->info->named_registers[scope->function][id] = true;
      }
      local->is_indirect = ops->atom == DW_OP_bregx && local->type->kind > SOURCE_REFERENCE;
    } else if (count && ops->atom == DW_OP_addr &&
               (ops->number >> PTX_SECTION_VARIABLE_SHIFT) - 1 < r->module->variables.count) {
      local->home = (int)(ops->number >> PTX_SECTION_VARIABLE_SHIFT) - 1;
      local->offset_bytes = count > 1 && ops[1].atom == DW_OP_plus_uconst ? ops[1].number : 0;
    }
  }
  local->registers = arena_copy(&r->info->arena, ids.items, ids.count * sizeof *ids.items);
  local->register_count = ids.count;
  free(ids.items);
}

static void add_local(Reader *r, Dwarf_Die *die, const Scope *scope) {
  SourceLocal local = {.name = name_of(r, die),
                       .type = debuginfo_type_of(r, die, 0),
                       .function = scope->function,
                       .body = scope->body,
                       .start = scope->start,
                       .end = scope->end,
                       .line = (int)debuginfo_number_of(die, DW_AT_decl_line),
                       .is_param = dw.dwarf_tag(die) == DW_TAG_formal_parameter,
                       .home = -1};
  Dwarf_Attribute attribute;
  if (dw.dwarf_attr_integrate(die, DW_AT_location, &attribute))
    read_places(r, &attribute, scope, &local);
  local.is_constant = !dw.dwarf_formsdata(
      dw.dwarf_attr_integrate(die, DW_AT_const_value, &attribute), &local.constant);
  if (local.name && (scope->function >= 0 || local.home >= 0)) VEC_PUSH(r->info->locals, local);
}

static void visit(Reader *r, Dwarf_Die *parent, Scope scope, int depth) {
  Dwarf_Die die;
  Dwarf_Addr low, high;
  Map registers = {0};
  const int tag = dw.dwarf_tag(parent);
  if (tag == DW_TAG_subprogram) {
    scope = (Scope){debuginfo_function_of(r->module, parent), .registers = &registers};
    if (scope.function < 0 || dw.dwarf_lowpc(parent, &low)) return;
    const PtxFunction *function = &r->module->functions.items[scope.function];
    registers = list_registers(function);
    r->info->named_registers[scope.function] =
        arena_alloc(&r->info->arena, function->registers.count);
  }
  /* A label's address is 1 more than the number of the instruction after it. */
  if (scope.function >= 0 && !dw.dwarf_lowpc(parent, &low) && !dw.dwarf_highpc(parent, &high))
    scope.start = (int)low - 1, scope.end = (int)high - 1;
  if (scope.function >= 0 && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)) {
    VEC_PUSH(r->info->bodies,
             (SourceBody){name_of(r, parent), scope.function, scope.start, scope.end});
    scope.body = (int)r->info->bodies.count - 1;
  }
  for (bool has = depth < MAX_DEPTH && !dw.dwarf_child(parent, &die); has;
       has = !dw.dwarf_siblingof(&die, &die)) {
    if (dw.dwarf_tag(&die) == DW_TAG_variable || dw.dwarf_tag(&die) == DW_TAG_formal_parameter)
      add_local(r, &die, &scope);
    else
      visit(r, &die, scope, depth + 1);
  }
  map_free(&registers);
}

void scopes_read(Reader *r, Dwarf_Die *unit) {
  visit(r, unit, (Scope){-1, -1, .registers = NULL}, 0);
}

#endif
