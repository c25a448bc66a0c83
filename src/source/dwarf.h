/* dwarf.h: what debuginfo.c, which opens the DWARF and reads its types, shares with scopes.c. */
#ifndef CUSH_SOURCE_DWARF_H
#define CUSH_SOURCE_DWARF_H

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "source/debuginfo.h"

enum { MAX_DEPTH = 256 };

// clang-format off
#define LIBDW_FUNCTIONS(X) \
  X(elf_version) X(elf_memory) X(elf_end) X(dwarf_begin_elf) X(dwarf_end) X(dwarf_new_oom_handler) \
  X(dwarf_nextcu) X(dwarf_offdie) X(dwarf_dieoffset) X(dwarf_child) X(dwarf_siblingof) X(dwarf_tag) \
  X(dwarf_diename) X(dwarf_attr_integrate) X(dwarf_formref_die) X(dwarf_getlocation) \
  X(dwarf_formstring) X(dwarf_aggregate_size) X(dwarf_peel_type) X(dwarf_formudata) \
  X(dwarf_getlocations) X(dwarf_lowpc) X(dwarf_highpc) X(dwarf_formsdata)
// clang-format on

typedef struct {
#define X(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
  LIBDW_FUNCTIONS(X)
#undef X
  bool is_loaded;
} Libdw;

/* Lua states on several threads share it. */
extern Libdw dw;

typedef struct {
  DebugInfo *info;
  const PtxModule *module;
  Map type_numbers; /* by offset */
  VEC(SourceType *) types;
} Reader;

const SourceType *debuginfo_type_of(Reader *r, Dwarf_Die *die, int depth);
/* A register's number spells its name. */
const char *debuginfo_register_name(Arena *arena, uint64_t number);
/* The function of the PTX that a subprogram became, or -1. */
int debuginfo_function_of(const PtxModule *module, Dwarf_Die *die);
/* The value of an unsigned attribute, or 0. */
uint64_t debuginfo_number_of(Dwarf_Die *die, unsigned name);

/* scopes.c: adds the unit's locals and bodies. */
void scopes_read(Reader *r, Dwarf_Die *unit);

#endif
