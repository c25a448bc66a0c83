/* Changes PTX a word at a time, as a hand would. Changing bytes mostly makes unknown instructions. */
#include <ctype.h>
#include <string.h>

#include "ptx/ptx.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t len, size_t max_len);

#define PICK(list, seed) ((list)[rand_r(seed) % COUNT_OF(list)])

static bool in_word(char c) {
  return isalnum((unsigned char)c) || c == '%' || c == '$' || c == '_';
}

static Span any_word(Span text, unsigned *seed) {
  size_t start = (size_t)rand_r(seed) % text.len, end = start;
  while (start && in_word(text.text[start - 1])) start--;
  while (end < text.len && in_word(text.text[end])) end++;
  return (Span){text.text + start, end - start};
}

static const char *any_modifier(unsigned *seed) {
  static const char *const OTHERS[] = {"v2",  "v4",       "v8",     "row",
                                       "col", "m16n8k16", "m8n8k4", "m0n0k0"};
  switch (rand_r(seed) % 6) {
    case 0: return PICK(OTHERS, seed);
    case 1: return PICK(ptx_space_names, seed);
    case 2:
    case 3: return PICK(ptx_type_info, seed).name;
    default: return PICK(ptx_modifier_names, seed);
  }
}

/* Writes what takes the place of `word`, which it may lengthen. */
static void change(Span text, Span *word, unsigned *seed, Text *out) {
  static const char *const OPERANDS[] = {"0",       "-1", "64", "4294967296", "0x8000000000000000",
                                         "1.5",     "_",  "{}", "()",         "%tid.x",
                                         "%envreg1"};
  static const char *const FORMS[] = {"%.*s, %.*s", "{%.*s, %.*s}", "%.*s|%.*s",  "[%.*s]",
                                      "!%.*s",      "(%.*s)",       "%.*s+99999", "%.*s-8"};
  const int before = word->text > text.text ? word->text[-1] : '\n', choice = rand_r(seed) % 4;
  const Span other = any_word(text, seed);
  if (before == '.' || before == '\n') {
    if (choice == 0) text_format(out, "%.*s.", SPAN_ARGS(*word));
    text_put(out, choice && before == '\n' ? PICK(ptx_op_info, seed).name : any_modifier(seed));
  } else if (choice == 0) {
    text_put(out, PICK(OPERANDS, seed));
  } else if (choice == 1) {
    text_format(out, PICK(FORMS, seed), SPAN_ARGS(*word), SPAN_ARGS(other));
  } else if (choice == 2) {
    text_add(out, other.text, other.len);
  } else { /* drops the operands that follow */
    text_add(out, word->text, word->len);
    const char *end = memchr(word->text, ';', (size_t)(text.text + text.len - word->text));
    if (end) word->len = (size_t)(end - word->text);
  }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max_len, unsigned seed) {
  if (!len || seed % 4 == 0) return LLVMFuzzerMutate(data, len, max_len);
  const Span text = {(const char *)data, len};
  Span word = any_word(text, &seed);
  Text out = {0};
  text_add(&out, data, (size_t)(word.text - text.text));
  change(text, &word, &seed, &out);
  text_add(&out, word.text + word.len, (size_t)(text.text + len - word.text) - word.len);
  len = MIN(out.len, max_len);
  memcpy(data, out.data, len);
  free(out.data);
  return len;
}
