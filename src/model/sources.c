#include "model/sources.h"

#include <string.h>

#define MARK "cush: allow "

void sources_add(Sources *sources, const char *file, Span text) {
  SourceText whole = {{arena_string(&sources->arena, file, strlen(file)), 1},
                      arena_string(&sources->arena, text.text, text.len)};
  VEC_PUSH(sources->files, whole);
  for (const char *mark = whole.text; (mark = strstr(mark, MARK)); mark++) {
    for (; whole.text < mark; whole.text++) whole.at.line += *whole.text == '\n';
    VEC_PUSH(sources->waivers, whole);
  }
}

const char *sources_text(const Sources *sources, const char *file) {
  VEC_EACH (known, sources->files)
    if (!strcmp(known->at.file, file)) return known->text;
  return "";
}

void sources_free(Sources *sources) {
  free(sources->files.items);
  free(sources->waivers.items);
  arena_free(&sources->arena);
}

bool sources_waive(const Sources *sources, SourceLine at, const char *kind) {
  VEC_EACH (waiver, sources->waivers)
    if (waiver->at.line == at.line && !strcmp(waiver->at.file, at.file) &&
        sources_line_waives(waiver->text, kind))
      return true;
  return false;
}

/* waiver = "cush: allow " kind ("," kind)* anything */
bool sources_line_waives(const char *line, const char *kind) {
  const char *at = strstr(line, MARK);
  if (!at) return false;
  at += strlen(MARK);
  do {
    at += strspn(at, " ");
    const Span word = {at, strspn(at, "abcdefghijklmnopqrstuvwxyz-")};
    if (span_is(word, kind)) return true;
    at += word.len;
  } while (*at++ == ',');
  return false;
}
