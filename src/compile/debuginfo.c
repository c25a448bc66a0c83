/* elfutils' libdw reads the DWARF, once it is wrapped in an ELF file in memory. The library is loaded
 * on first use, since few runs need it and every run would pay for it at the start. */
#include "compile/debuginfo.h"

#ifdef CUSH_HAS_LIBDW
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <pthread.h>
#include <string.h>

#include "ptx/sections.h"

enum { MAX_DEPTH = 256 };

// clang-format off
#define LIBDW_FUNCTIONS(X) \
  X(elf_version) X(elf_memory) X(elf_end) X(dwarf_begin_elf) X(dwarf_end) X(dwarf_new_oom_handler) \
  X(dwarf_nextcu) X(dwarf_offdie) X(dwarf_dieoffset) X(dwarf_child) X(dwarf_siblingof) X(dwarf_tag) \
  X(dwarf_diename) X(dwarf_attr_integrate) X(dwarf_formref_die) X(dwarf_getlocation) \
  X(dwarf_formstring) X(dwarf_aggregate_size) X(dwarf_peel_type)
// clang-format on

/* Lua states on several threads share it. */
static struct {
#define X(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
  LIBDW_FUNCTIONS(X)
#undef X
  bool is_loaded;
} dw;

static void load_library(void) {
  void *library = dlopen("libdw.so.1", RTLD_LAZY);
  bool ok = library != NULL;
#define X(name) ok = ok && (dw.name = dlsym(library, #name));
  LIBDW_FUNCTIONS(X)
#undef X
  dw.is_loaded = ok && dw.elf_version(EV_CURRENT) != EV_NONE;
}

bool debuginfo_is_available(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_library);
  return dw.is_loaded;
}

/* Fails for a module with no .debug_info. */
static bool make_elf(const PtxModule *module, Text *file) {
  static const char NAMES[] = "\0.debug_info\0.debug_abbrev\0.debug_str\0.shstrtab";
  struct {
    Elf64_Ehdr file;
    Elf64_Shdr sections[5];
  } head = {{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
             .e_type = ET_EXEC,
             .e_version = EV_CURRENT,
             .e_shoff = sizeof(Elf64_Ehdr),
             .e_ehsize = sizeof(Elf64_Ehdr),
             .e_shentsize = sizeof(Elf64_Shdr),
             .e_shnum = COUNT_OF(head.sections),
             .e_shstrndx = COUNT_OF(head.sections) - 1},
            {{0}}};
  text_add(file, &head, sizeof head);
  const char *name = NAMES + 1;
  for (size_t i = 1; i < COUNT_OF(head.sections); i++, name += strlen(name) + 1) {
    const bool is_names = i == head.file.e_shstrndx;
    Text bytes = {0};
    if (is_names)
      text_add(&bytes, NAMES, sizeof NAMES);
    else if (!ptx_section(module, name, &bytes))
      bytes.len = 0;
    head.sections[i] = (Elf64_Shdr){.sh_name = (Elf64_Word)(name - NAMES),
                                    .sh_type = is_names ? SHT_STRTAB : SHT_PROGBITS,
                                    .sh_offset = file->len,
                                    .sh_size = bytes.len,
                                    .sh_addralign = 1};
    text_add(file, text_span(&bytes).text, bytes.len);
    free(bytes.data);
    if (!head.sections[1].sh_size) return false;
  }
  memcpy(file->data, &head, sizeof head);
  return true;
}

static bool find_type(Dwarf_Die *die, Dwarf_Die *out) {
  Dwarf_Attribute type;
  return dw.dwarf_formref_die(dw.dwarf_attr_integrate(die, DW_AT_type, &type), out) &&
         dw.dwarf_peel_type(out, out) == 0;
}

static bool has_members(Dwarf_Die type) {
  for (int depth = 0; depth < MAX_DEPTH && dw.dwarf_tag(&type) == DW_TAG_array_type; depth++)
    if (!find_type(&type, &type)) break;
  const int tag = dw.dwarf_tag(&type);
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* location = DW_OP_addr DW_OP_plus_uconst? */
static void add_variable(DebugInfo *info, const PtxModule *module, Dwarf_Die *die, uint64_t scope) {
  const char *name = dw.dwarf_diename(die);
  Dwarf_Attribute location;
  Dwarf_Op *ops;
  size_t count;
  Dwarf_Die type;
  Dwarf_Word bytes;
  if (!name ||
      dw.dwarf_getlocation(dw.dwarf_attr_integrate(die, DW_AT_location, &location), &ops, &count) ||
      !count || count > 2 || ops[0].atom != DW_OP_addr ||
      (count == 2 && ops[1].atom != DW_OP_plus_uconst) || !find_type(die, &type) ||
      dw.dwarf_aggregate_size(&type, &bytes))
    return;
  const uint64_t home = (ops[0].number >> PTX_SECTION_VARIABLE_SHIFT) - 1;
  if (home >= module->variables.count) return;
  if (module->variables.items[home].space == SPACE_LOCAL)
    VEC_PUSH(info->variables, (SourceVariable){arena_string(&info->arena, name, strlen(name)),
                                               (int)home, count == 2 ? ops[1].number : 0, bytes,
                                               scope, has_members(type), NULL, 0});
}

static void add_param(DebugInfo *info, Dwarf_Die *die, const char *name, int home) {
  SourceVariable param = {.name = arena_string(&info->arena, name, strlen(name)), .home = home};
  Dwarf_Die type;
  Dwarf_Word bytes;
  if (find_type(die, &type) &&
      (dw.dwarf_tag(&type) != DW_TAG_pointer_type || find_type(&type, &type)) &&
      !dw.dwarf_aggregate_size(&type, &bytes)) {
    const char *own =
        dw.dwarf_tag(&type) == DW_TAG_pointer_type ? "pointers" : dw.dwarf_diename(&type);
    param.type = own ? arena_string(&info->arena, own, strlen(own)) : NULL;
    param.type_bytes = bytes;
  }
  VEC_PUSH(info->variables, param);
}

/* A parameter's location is often a register, so these go by their order, if the PTX has as many. */
static void add_kernel_params(DebugInfo *info, const PtxModule *module, Dwarf_Die *function) {
  Dwarf_Attribute linkage;
  const char *symbol =
      dw.dwarf_formstring(dw.dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &linkage));
  const int id = symbol ? ptx_find_function(module, symbol) : -1;
  Dwarf_Die die;
  if (id < 0 || !module->functions.items[id].is_kernel || dw.dwarf_child(function, &die)) return;
  const PtxHeader *header = &module->functions.items[id].header;
  const size_t before = info->variables.count;
  int count = 0;
  do {
    if (dw.dwarf_tag(&die) != DW_TAG_formal_parameter) continue;
    const char *name = dw.dwarf_diename(&die);
    if (name) add_param(info, &die, name, header->first_param + count);
    count++;
  } while (!dw.dwarf_siblingof(&die, &die));
  if (count != header->param_count) info->variables.count = before;
}

static void visit(DebugInfo *info, const PtxModule *module, Dwarf_Die *parent, int depth) {
  Dwarf_Die die;
  if (depth > MAX_DEPTH || dw.dwarf_child(parent, &die)) return;
  do {
    const int tag = dw.dwarf_tag(&die);
    if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
      add_variable(info, module, &die, dw.dwarf_dieoffset(parent));
    if (tag == DW_TAG_subprogram) add_kernel_params(info, module, &die);
    visit(info, module, &die, depth + 1);
  } while (!dw.dwarf_siblingof(&die, &die));
}

__attribute__((noreturn)) static void run_out_of_memory(void) {
  for (;;) mem_recover(1);
}

DebugInfo debuginfo_read(const PtxModule *module) {
  DebugInfo info = {0};
  Text file = {0};
  Elf *elf = make_elf(module, &file) && debuginfo_is_available()
                 ? dw.elf_memory(file.data, file.len)
                 : NULL;
  Dwarf *dwarf = elf ? dw.dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
  if (dwarf) dw.dwarf_new_oom_handler(dwarf, run_out_of_memory);
  size_t header_bytes;
  Dwarf_Die unit;
  for (Dwarf_Off at = 0, next;
       dwarf && !dw.dwarf_nextcu(dwarf, at, &next, &header_bytes, NULL, NULL, NULL); at = next)
    if (dw.dwarf_offdie(dwarf, at + header_bytes, &unit)) visit(&info, module, &unit, 0);
  if (dwarf) dw.dwarf_end(dwarf);
  if (elf) dw.elf_end(elf);
  free(file.data);
  return info;
}

#else

bool debuginfo_is_available(void) { return false; }

DebugInfo debuginfo_read(const PtxModule *module) {
  (void)module;
  return (DebugInfo){0};
}

#endif

void debuginfo_free(DebugInfo *info) {
  free(info->variables.items);
  arena_free(&info->arena);
  *info = (DebugInfo){0};
}
