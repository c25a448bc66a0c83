/* Settles which line of the user's each instruction belongs to. */
#include <string.h>

#include "ptx/lexer.h"
#include "ptx/query.h"

static const char *file_of(const PtxModule *module, const PtxLocation *at) {
  return (size_t)at->file < module->files.count ? module->files.items[at->file] : NULL;
}

/* Triton's and Numba's own. */
static bool is_python_library(const char *file) {
  const char *extension = strrchr(file, '.');
  return extension && !strcmp(extension, ".py") &&
         (strstr(file, "-packages/triton/") || strstr(file, "/triton/language/") ||
          strstr(file, "-packages/numba/") || strstr(file, "/numba_cuda/numba/"));
}

bool ptx_is_library_file(const char *file, const char *toolkit_folder) {
  /* nvcc reaches its headers from its own folder, on whatever machine it ran. */
  return strstr(file, PTX_LIBRARY_FOLDER) || strstr(file, "/__nv_") ||
         strstr(file, "/bin/../targets/") || strstr(file, "/bin/../include/") ||
         strstr(file, "/bin/..//include/") || strstr(file, "/include/cccl/") ||
         strstr(file, "/include/c++/") || is_python_library(file) ||
         (toolkit_folder && span_starts(span_of(file), toolkit_folder));
}

SourceLine ptx_user_line(const PtxModule *module, int location, const char *toolkit_folder) {
  while (location >= 0) {
    const PtxLocation *at = &module->locations.items[location];
    const char *file = file_of(module, at);
    if (file && at->line && !ptx_is_library_file(file, toolkit_folder))
      return (SourceLine){file, at->line};
    location = at->caller;
  }
  return (SourceLine){0};
}

static int outermost(const PtxModule *module, int location) {
  while (module->locations.items[location].caller >= 0)
    location = module->locations.items[location].caller;
  return location;
}

/* Python's compilers, and nvcc with -G, do not say from where they inlined a library. It is taken to be
 * the user's last line. */
static void adopt_library_lines(PtxModule *module, const PtxFunction *function) {
  int last = -1, seen = -1;
  VEC_EACH (instr, function->instrs) {
    if (instr->location < 0) continue;
    const int outer = outermost(module, instr->location);
    if (outer == seen) continue;
    const char *file = file_of(module, &module->locations.items[seen = outer]);
    if (file && !ptx_is_library_file(file, NULL))
      last = outer;
    else if (file)
      module->locations.items[outer].caller = last;
  }
}

static bool has_lines(const PtxModule *module, const PtxFunction *function) {
  VEC_EACH (instr, function->instrs)
    if (instr->location >= 0 && file_of(module, &module->locations.items[instr->location]))
      return true;
  return false;
}

static void use_own_lines(PtxModule *module, const PtxFunction *function, int file) {
  int line = function->body_line;
  const char *counted = function->body.text;
  VEC_EACH (instr, function->instrs) {
    for (; counted < instr->text.text; counted++) line += *counted == '\n';
    instr->location = (int)module->locations.count;
    VEC_PUSH(module->locations, (PtxLocation){file, line, -1});
  }
}

void lines_settle(PtxModule *module) {
  bool has_any_line = false;
  VEC_EACH (at, module->locations) {
    if (!file_of(module, at))
      at->file = -1; /* so that it cannot come to mean the one added below */
    has_any_line |= at->file >= 0;
  }
  const int own_file = (int)module->files.count;
  VEC_PUSH(module->files, PTX_OWN_FILE);
  VEC_EACH (function, module->functions) {
    /* Among functions with lines, one with none is a library's, and goes by its caller's line. */
    if (!has_any_line || (function->is_kernel && !has_lines(module, function)))
      use_own_lines(module, function, own_file);
    else
      adopt_library_lines(module, function);
  }
}
