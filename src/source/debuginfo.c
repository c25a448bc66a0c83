/* elfutils' libdw reads the DWARF, once it is wrapped in an ELF file in memory. The library is loaded
 * on first use, since few runs need it and every run would pay for it at the start. */
#include "source/debuginfo.h"

#ifdef CUSH_HAS_LIBDW
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "ptx/sections.h"
#include "source/dwarf.h"

Libdw dw;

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
  static const char NAMES[] = "\0.debug_info\0.debug_abbrev\0.debug_str\0.debug_loc\0.shstrtab";
  struct {
    Elf64_Ehdr file;
    Elf64_Shdr sections[6];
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

/* Types, and what holds values of them */

uint64_t debuginfo_number_of(Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value;
  return dw.dwarf_formudata(dw.dwarf_attr_integrate(die, name, &attribute), &value) ? 0 : value;
}

static size_t length_of(Dwarf_Die *range) {
  Dwarf_Attribute bound;
  return dw.dwarf_attr_integrate(range, DW_AT_upper_bound, &bound)
             ? debuginfo_number_of(range, DW_AT_upper_bound) + 1
             : debuginfo_number_of(range, DW_AT_count);
}

static char letter_of(Dwarf_Die *type) {
  switch (debuginfo_number_of(type, DW_AT_encoding)) {
    case DW_ATE_float: return 'f';
    case DW_ATE_boolean: return 'b';
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char: return 'u';
    default: return 'i';
  }
}

/* Each of several ranges makes an array of its own. */
static void read_array(Reader *r, Dwarf_Die range, const SourceType *element, SourceType *out) {
  out->kind = SOURCE_ARRAY;
  out->length = (uint32_t)length_of(&range);
  if (!dw.dwarf_siblingof(&range, &range)) {
    SourceType *row = arena_alloc(&r->info->arena, sizeof *row);
    read_array(r, range, element, row);
    element = row;
  }
  out->element = element;
  out->bytes = out->length * element->bytes;
}

static void read_members(Reader *r, Dwarf_Die die, int depth, SourceType *out) {
  VEC(SourceMember) members = {0};
  do {
    Dwarf_Attribute location;
    Dwarf_Op *ops;
    size_t count;
    const int tag = dw.dwarf_tag(&die);
    if (tag != DW_TAG_member && tag != DW_TAG_inheritance) continue;
    const char *name = tag == DW_TAG_member ? dw.dwarf_diename(&die) : NULL;
    const bool is_placed =
        !dw.dwarf_getlocation(dw.dwarf_attr_integrate(&die, DW_AT_data_member_location, &location),
                              &ops, &count) &&
        count == 1;
    const SourceType *type = debuginfo_type_of(r, &die, depth);
    Dwarf_Attribute is_static;
    if (dw.dwarf_attr_integrate(&die, DW_AT_declaration, &is_static)) continue;
    const unsigned bits = (unsigned)debuginfo_number_of(&die, DW_AT_bit_size);
    /* A bit-field's offset counts from the top of its word. */
    const unsigned shift =
        (unsigned)(8 * type->bytes - bits - debuginfo_number_of(&die, DW_AT_bit_offset));
    VEC_PUSH(members,
             (SourceMember){name ? arena_string(&r->info->arena, name, strlen(name)) : NULL,
                            is_placed ? ops->number : 0, type, bits, shift});
  } while (!dw.dwarf_siblingof(&die, &die));
  out->kind = SOURCE_RECORD;
  out->members = arena_copy(&r->info->arena, members.items, members.count * sizeof *members.items);
  out->member_count = members.count;
  free(members.items);
}

const SourceType *debuginfo_type_of(Reader *r, Dwarf_Die *die, int depth) {
  static const SourceType UNKNOWN;
  Dwarf_Die own, child;
  Dwarf_Word bytes;
  if (depth > MAX_DEPTH || !find_type(die, &own)) return &UNKNOWN;
  const int known = map_get(&r->type_numbers, (Span){0}, dw.dwarf_dieoffset(&own));
  if (known >= 0) return r->types.items[known];
  SourceType *type = arena_alloc(&r->info->arena, sizeof *type);
  map_set(&r->type_numbers, (Span){0}, dw.dwarf_dieoffset(&own), (int)r->types.count);
  VEC_PUSH(r->types, type);
  const int tag = dw.dwarf_tag(&own);
  type->bytes = dw.dwarf_aggregate_size(&own, &bytes) ? 0 : bytes;
  const char *name = dw.dwarf_diename(&own);
  type->name = name ? arena_string(&r->info->arena, name, strlen(name)) : NULL;
  if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) type->letter = letter_of(&own);
  if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type) {
    type->element = &UNKNOWN;
    type->kind = tag == DW_TAG_pointer_type ? SOURCE_POINTER : SOURCE_REFERENCE;
    type->element = debuginfo_type_of(r, &own, depth + 1);
  } else if (tag == DW_TAG_array_type && !dw.dwarf_child(&own, &child)) {
    read_array(r, child, debuginfo_type_of(r, &own, depth + 1), type);
  } else if (has_members(own) && !dw.dwarf_child(&own, &child)) {
    read_members(r, child, depth + 1, type);
  }
  return type;
}

const char *debuginfo_register_name(Arena *arena, uint64_t number) {
  char name[sizeof number];
  size_t start = sizeof name;
  for (; number; number >>= 8) name[--start] = (char)number;
  return arena_string(arena, name + start, sizeof name - start);
}

/* location = DW_OP_regx | DW_OP_bregx | DW_OP_addr DW_OP_plus_uconst? */
static void add_holders(Reader *r, Dwarf_Die *die, int function) {
  const char *name = dw.dwarf_diename(die);
  const SourceType *type = name ? debuginfo_type_of(r, die, 0) : NULL;
  Dwarf_Attribute attribute, *location = dw.dwarf_attr_integrate(die, DW_AT_location, &attribute);
  if (!type || !type->kind || !location) return;
  Arena *arena = &r->info->arena;
  Dwarf_Addr base, start, end;
  Dwarf_Op *ops;
  size_t count;
  for (ptrdiff_t at = 0;
       (at = dw.dwarf_getlocations(location, at, &base, &start, &end, &ops, &count)) > 0;) {
    SourceHolder holder = {arena_string(arena, name, strlen(name)), type, function, .home = -1};
    if (count == 1 && (ops->atom == DW_OP_regx || (ops->atom == DW_OP_bregx && !ops->number2))) {
      holder.register_name = debuginfo_register_name(arena, ops->number);
    } else if (count && ops->atom == DW_OP_addr) {
      holder.home = (int)(ops->number >> PTX_SECTION_VARIABLE_SHIFT) - 1;
      holder.offset_bytes = count > 1 && ops[1].atom == DW_OP_plus_uconst ? ops[1].number : 0;
    }
    if (holder.register_name || (size_t)holder.home < r->module->variables.count)
      VEC_PUSH(r->info->holders, holder);
  }
}

int debuginfo_function_of(const PtxModule *module, Dwarf_Die *die) {
  Dwarf_Attribute linkage;
  const char *symbol =
      dw.dwarf_formstring(dw.dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &linkage));
  return symbol ? ptx_find_function(module, symbol) : -1;
}

/* A parameter's location is often a register, so these go by their order, if the PTX has as many. */
static void add_kernel_params(DebugInfo *info, const PtxModule *module, Dwarf_Die *function) {
  const int id = debuginfo_function_of(module, function);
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

static void visit(Reader *r, Dwarf_Die *parent, int function, int depth) {
  Dwarf_Die die;
  if (depth > MAX_DEPTH || dw.dwarf_child(parent, &die)) return;
  do {
    const int tag = dw.dwarf_tag(&die);
    if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
      add_variable(r->info, r->module, &die, dw.dwarf_dieoffset(parent));
      add_holders(r, &die, function);
    }
    if (tag == DW_TAG_subprogram) add_kernel_params(r->info, r->module, &die);
    visit(r, &die, tag == DW_TAG_subprogram ? debuginfo_function_of(r->module, &die) : function,
          depth + 1);
  } while (!dw.dwarf_siblingof(&die, &die));
}

__attribute__((noreturn)) static void run_out_of_memory(void) {
  for (;;) mem_recover(1);
}

DebugInfo debuginfo_read(const PtxModule *module, bool with_scopes) {
  DebugInfo info = {0};
  if (with_scopes)
    info.named_registers = arena_alloc(&info.arena, module->functions.count * sizeof(bool *));
  Text file = {0};
  Elf *elf = make_elf(module, &file) && debuginfo_is_available()
                 ? dw.elf_memory(file.data, file.len)
                 : NULL;
  Dwarf *dwarf = elf ? dw.dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
  if (dwarf) dw.dwarf_new_oom_handler(dwarf, run_out_of_memory);
  Reader reader = {.info = &info, .module = module};
  size_t header_bytes;
  Dwarf_Die unit;
  for (Dwarf_Off at = 0, next;
       dwarf && !dw.dwarf_nextcu(dwarf, at, &next, &header_bytes, NULL, NULL, NULL); at = next) {
    if (!dw.dwarf_offdie(dwarf, at + header_bytes, &unit)) continue;
    visit(&reader, &unit, -1, 0);
    if (with_scopes) scopes_read(&reader, &unit);
  }
  map_free(&reader.type_numbers);
  free(reader.types.items);
  if (dwarf) dw.dwarf_end(dwarf);
  if (elf) dw.elf_end(elf);
  free(file.data);
  return info;
}

#else

bool debuginfo_is_available(void) { return false; }

DebugInfo debuginfo_read(const PtxModule *module, bool with_scopes) {
  (void)module, (void)with_scopes;
  return (DebugInfo){0};
}

#endif

void debuginfo_free(DebugInfo *info) {
  free(info->variables.items);
  free(info->holders.items);
  free(info->locals.items);
  free(info->bodies.items);
  arena_free(&info->arena);
  *info = (DebugInfo){0};
}
