/* The words that a twin takes beside its original's parameters: how its code reads them, and how the host
 * fills them in. */
#include <string.h>

#include "guard/rewriter.h"

/* Beyond so many, limits are worked out by each thread, and pointers inside structs are looked up. */
enum { MAX_LIMITS = 48, MAX_HELD_POINTERS = 32 };

static const PtxVariable *param_at(const Rewriter *r, int param) {
  const PtxFunction *kernel = &r->module->functions.items[r->kernel->original];
  return &r->module->variables.items[kernel->header.first_param + param];
}

void words_choose_home(Rewriter *r) {
  enum { OLD_PARAM_BYTES = 4096, PARAM_BYTES = 32764 };
  const PtxFunction *function = &r->module->functions.items[r->kernel->original];
  const size_t most_words =
      3 + MAX_LIMITS + 2 * (MAX_HELD_POINTERS + (size_t)function->header.param_count);
  const bool takes_many = ptx_has_version(r->module, 8, 1);
  if (function->param_bytes + 8 * most_words <= (takes_many ? PARAM_BYTES : OLD_PARAM_BYTES))
    return;
  r->kernel->words_symbol = emit_string(r, "g_words$g%d", r->number);
  emit(r, ".global .align 8 .b64 %s[%zu];", r->kernel->words_symbol, most_words);
  /* Launches side by side would share that variable, so it can hold nothing of theirs. */
  if (r->options->is_for_program)
    memset(r->kernel->is_pointer, 0, (size_t)function->header.param_count);
}

static int find_word(const GuardedKernel *kernel, GuardWord wanted) {
  VEC_EACH (word, kernel->words)
    if (word->kind == wanted.kind && word->pointer == wanted.pointer &&
        word->extent_bytes == wanted.extent_bytes && word->align_bytes == wanted.align_bytes)
      return (int)(word - kernel->words.items);
  return -1;
}

void words_load(Rewriter *r, const char *to, GuardWord word) {
  GuardedKernel *kernel = r->kernel;
  if (find_word(kernel, word) < 0) VEC_PUSH(kernel->words, word);
  emit(r, "ld.%s.u64 %s, [%s+%d];", kernel->words_symbol ? "global" : "param", to,
       kernel->words_symbol ? kernel->words_symbol : "g_words", 8 * find_word(kernel, word));
}

/* Returns -1 for a new one that there is no room for. */
static int pointer_number(Rewriter *r, int param, size_t offset_bytes) {
  GuardedKernel *kernel = r->kernel;
  const GuardPointer wanted = {param, param_at(r, param)->offset_bytes + offset_bytes};
  int held = 0;
  VEC_EACH (pointer, kernel->pointers) {
    if (pointer->offset_bytes == wanted.offset_bytes)
      return (int)(pointer - kernel->pointers.items);
    held += !kernel->is_pointer[pointer->param];
  }
  if (!kernel->is_pointer[param] && held == MAX_HELD_POINTERS) return -1;
  VEC_PUSH(kernel->pointers, wanted);
  return (int)kernel->pointers.count - 1;
}

void words_param_base(Rewriter *r, int param, const char *base) {
  if (r->options->is_for_program)
    words_load(r, base, (GuardWord){WORD_BASE, pointer_number(r, param, 0), 0, 0});
  else
    emit(r, "ld.param.u64 %s, [%s];", base, param_at(r, param)->name);
}

void words_param_size(Rewriter *r, int param, const char *size) {
  words_load(r, size, (GuardWord){WORD_SIZE, pointer_number(r, param, 0), 0, 0});
}

bool words_param_limit(Rewriter *r, int param, uint64_t extent_bytes, unsigned align_bytes,
                       const char *limit) {
  const GuardWord word = {WORD_LIMIT, pointer_number(r, param, 0), extent_bytes, align_bytes};
  int count = 0;
  VEC_EACH (known, r->kernel->words) count += known->kind == WORD_LIMIT;
  if (count == MAX_LIMITS && find_word(r->kernel, word) < 0) return false;
  words_load(r, limit, word);
  return true;
}

bool words_held_bounds(Rewriter *r, const PtxInstr *instr, const PtxOperand *value,
                       const char *base, const char *size) {
  const PtxVariable *param = instr->op == OP_LD ? ptx_named_param(r->module, instr) : NULL;
  if (!param || param->word >= 0 || !r->options->is_for_program || r->kernel->words_symbol ||
      ptx_bits(instr->types[0]) != 64)
    return false;
  const uint64_t offset = (uint64_t)ptx_address(instr, 0)->value +
                          8 * (uint64_t)(value - ptx_item(&instr->operands[0], 0));
  const int pointer = offset < param->bytes && param->bytes - offset >= 8
                          ? pointer_number(r, param->param, offset)
                          : -1;
  if (pointer < 0) return false;
  words_load(r, base, (GuardWord){WORD_BASE, pointer, 0, 0});
  words_load(r, size, (GuardWord){WORD_SIZE, pointer, 0, 0});
  return true;
}

/* The host */

static uint64_t limit_of(const GuardedKernel *kernel, const GuardWord *word, const void *params,
                         Extent bounds) {
  uint64_t pointer;
  memcpy(&pointer, (const char *)params + kernel->pointers.items[word->pointer].offset_bytes,
         sizeof pointer);
  return bounds.bytes >= word->extent_bytes && pointer % word->align_bytes == 0
             ? bounds.bytes - word->extent_bytes + 1
             : 0;
}

void words_fill(const GuardedKernel *kernel, const void *params, const Extent *bounds,
                uint64_t state_address, uint32_t tag, uint64_t *words) {
  VEC_EACH (word, kernel->words) {
    *words++ = word->kind == WORD_STATE  ? state_address
               : word->kind == WORD_TAG  ? tag
               : word->kind == WORD_BASE ? bounds[word->pointer].address
               : word->kind == WORD_SIZE ? bounds[word->pointer].bytes
                                         : limit_of(kernel, word, params, bounds[word->pointer]);
  }
}

static int by_address(const void *a, const void *b) {
  const uint64_t first = ((const Extent *)a)->address, second = ((const Extent *)b)->address;
  return (first > second) - (first < second);
}

size_t words_finish_table(Extent *extents, size_t count) {
  qsort(extents + 1, count - 1, sizeof *extents, by_address);
  size_t kept = 1;
  for (const Extent *next = extents + 1; next < extents + count; next++) {
    Extent *last = &extents[kept - 1];
    if (kept > 1 && next->address - last->address < last->bytes)
      last->bytes = MAX(last->bytes, next->address - last->address + next->bytes);
    else
      extents[kept++] = *next;
  }
  extents[0] = (Extent){0, kept};
  return kept * sizeof *extents;
}
