#include "model/needs.h"

#include <string.h>

enum { MAX_STATIC_SHARED_BYTES = 48 << 10, MAX_CONSTANT_BYTES = 64 << 10 };
/* A multiprocessor has four parts, each with its own registers, which a thread takes by the eight. */
enum {
  PARTS = 4,
  PART_REGISTERS = 16384,
  REGISTER_UNIT = 8,
  MAX_REGISTERS = 255,
  WARP_THREADS = 32
};

static bool is_users_assembly(const PtxModule *ptx, const PtxInstr *instr,
                              const char *toolkit_folder) {
  if (!instr->is_inline_asm || instr->location < 0) return instr->is_inline_asm;
  const size_t file = (size_t)ptx->locations.items[instr->location].file;
  return file >= ptx->files.count || !ptx->files.items[file] ||
         !ptx_is_library_file(ptx->files.items[file], toolkit_folder);
}

bool needs_are_in_doubt(const PtxModule *ptx, int kernel, unsigned threads,
                        const char *toolkit_folder) {
  const PtxFunction *function = &ptx->functions.items[kernel];
  PtxReach reach = ptx_reach(ptx, kernel);
  bool is = ptx_static_shared_bytes(ptx, &reach) > MAX_STATIC_SHARED_BYTES ||
            (!function->max_threads && !function->required_threads[0] &&
             threads > needs_resident_threads((Needs){.registers = MAX_REGISTERS}));
  size_t constant_bytes = 0;
  for (size_t id = 0; id < ptx->variables.count; id++) {
    const PtxVariable *variable = &ptx->variables.items[id];
    constant_bytes += variable->space == SPACE_CONST ? variable->bytes + variable->align_bytes : 0;
    is |= reach.variables[id] && variable->is_extern && variable->space != SPACE_SHARED;
  }
  for (size_t id = 0; id < ptx->functions.count; id++)
    VEC_EACH (instr, ptx->functions.items[id].instrs)
      is = is || (reach.functions[id] && is_users_assembly(ptx, instr, toolkit_folder));
  ptx_reach_free(&reach);
  return is || constant_bytes > MAX_CONSTANT_BYTES;
}

/* The user's line for a line of the PTX. */
static SourceLine source_of(const PtxModule *ptx, long line, const char *toolkit_folder) {
  const char *end = ptx->text.text;
  while (line-- > 0 && *end) end += strcspn(end, "\n"), end += *end != '\0';
  int location = -1;
  VEC_EACH (function, ptx->functions)
    VEC_EACH (instr, function->instrs)
      if (instr->text.text < end && end <= function->body.text + function->body.len)
        location = instr->location;
  return ptx_user_line(ptx, location, toolkit_folder);
}

/* complaint = "ptxas " (path ", line " number "; ")? ("error" | "fatal") " "* ": " reason */
static bool refuse(const char *log, const char *mark, const PtxModule *ptx,
                   const char *toolkit_folder, Diag *diag) {
  const char *start = memrchr(log, '\n', (size_t)(mark - log)), *reason = strstr(mark, ": ") + 2;
  const char *line = strstr(start ? start : log, ", line ");
  const int len = (int)strcspn(reason, "\n");
  const SourceLine at =
      line && line < mark
          ? source_of(ptx, strtol(line + strlen(", line "), NULL, 10), toolkit_folder)
          : (SourceLine){0};
  return at.line ? diag_fail(diag, at.line, "%s:%d: no GPU would run this, says ptxas: %.*s",
                             at.file, at.line, len, reason)
                 : diag_fail(diag, 0, "no GPU would run this, says ptxas: %.*s", len, reason);
}

/* The number that ends just before `unit`. */
static long number_before(const char *text, const char *unit) {
  const char *at = strstr(text, unit);
  while (at && at > text && at[-1] >= '0' && at[-1] <= '9') at--;
  return at ? strtol(at, NULL, 10) : 0;
}

bool needs_read(const char *log, const PtxModule *ptx, int kernel, const char *toolkit_folder,
                Needs *out, Diag *diag) {
  *out = (Needs){0};
  /* PTX for a later toolkit is no mistake. */
  if (strstr(log, "option 'gpu-name'") || strstr(log, "Unsupported .version")) return true;
  const char *error = strstr(log, " error   : "), *fatal = strstr(log, " fatal   : ");
  if (error || fatal) return refuse(log, error ? error : fatal, ptx, toolkit_folder, diag);
  char *heading = text_printf("Function properties for %s\n", ptx->functions.items[kernel].name);
  const char *own = strstr(log, heading);
  free(heading);
  if (own)
    *out = (Needs){(int)number_before(own, " registers"),
                   (size_t)number_before(own, " bytes spill stores")};
  return true;
}

unsigned needs_resident_threads(Needs needs) {
  const int each = ROUND_UP(MAX(needs.registers, 1), REGISTER_UNIT);
  return (unsigned)(PART_REGISTERS / (each * WARP_THREADS) * PARTS * WARP_THREADS);
}

size_t needs_max_shared_bytes(int arch) {
  const size_t kib = arch < 75                  ? 96
                     : arch < 80                ? 64
                     : arch == 80 || arch == 87 ? 163
                     : arch < 90 || arch >= 120 ? 99
                                                : 227;
  return kib << 10;
}
