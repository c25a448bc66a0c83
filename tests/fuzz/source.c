/* CUDA source, as cush reads it before the compiler does. What follows a zero byte is the text of
 * the header "h", and also the compiler's log. */
#include <string.h>

#include "compile/extract.h"
#include "compile/quick.h"
#include "compile/scan.h"

static void scan(const char *source) {
  Arena arena = {0};
  ScannedKernels kernels = {0};
  scan_kernels(source, &arena, &kernels);
  VEC_EACH (kernel, kernels)
    for (size_t i = 0; i < kernel->param_count; i++)
      if (!strstr(kernel->params[i].declaration, kernel->params[i].name)) abort();
  free(kernels.items);
  arena_free(&arena);
}

static char *read_header(void *header, const char *includer, Span name, Text *text) {
  (void)includer;
  if (!span_is(name, "h")) return NULL;
  text_put(text, header);
  return text_printf("/h");
}

static size_t count_lines(const char *text) {
  size_t count = 0;
  for (; *text; text++) count += *text == '\n';
  return count;
}

/* Errors are reported by line, so every line must keep its number. */
static void extract(const char *source, char *header) {
  Extractor *extractor =
      extract_new(&(ExtractJob){source, "k", "#define N 2\n", "t<float>\n", read_header, header});
  for (int attempt = 0; attempt < 2; attempt++) {
    if (count_lines(extract_result(extractor)->source) != count_lines(source)) abort();
    extract_learn(extractor, header);
  }
  extract_free(extractor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len) {
  char *source = mem_string((const char *)data, len);
  scan(source);
  extract(source, source + MIN(strlen(source) + 1, len));
  quick_survey(source, NULL, 0);
  free(source);
  return 0;
}
