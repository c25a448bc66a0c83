#include "compile/includes.h"

#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "base/mem.h"

typedef struct {
  VEC(const char *) folders;
  Map seen;
  Arena arena;
  Text *out;
} Walk;

static bool walk_source(Walk *walk, const char *source, Span own_folder);

static bool try_header(Walk *walk, Span folder, Span name) {
  char *joined = name.text[0] == '/' ? mem_string(name.text, name.len)
                                     : text_printf("%.*s/%.*s", SPAN_ARGS(folder), SPAN_ARGS(name));
  char *real = realpath(joined, NULL);
  Text header = {0};
  bool known = true;
  if (real && map_get(&walk->seen, span_of(real), 0) < 0 && file_read(real, &header)) {
    map_set(&walk->seen, span_of(arena_string(&walk->arena, real, strlen(real))), 0, 0);
    text_format(walk->out, "%s %llx\n", real, (unsigned long long)span_hash(text_span(&header)));
    known = walk_source(walk, header.data, (Span){joined, (size_t)(strrchr(joined, '/') - joined)});
  }
  free(header.data);
  free(real);
  free(joined);
  return known;
}

static bool walk_source(Walk *walk, const char *source, Span own_folder) {
  bool known = true;
  for (const char *at = source; (at = strstr(at, "include"));) {
    const char *before = at;
    while (before > source && (before[-1] == ' ' || before[-1] == '\t')) before--;
    const bool is_directive = before > source && before[-1] == '#';
    const bool is_query = at - source >= 6 && !strncmp(at - 6, "__has_", 6);
    at += strlen("include");
    if (!is_directive && !is_query) continue;
    at += strspn(at, " \t(");
    if (*at != '"' && *at != '<') return false;
    const Span name = {at + 1, strcspn(at + 1, "\">\n")};
    known &= try_header(walk, own_folder, name);
    VEC_EACH (folder, walk->folders) known &= try_header(walk, span_of(*folder), name);
  }
  return known;
}

bool includes_describe(const char *source, const char *const *flags, size_t flag_count, Text *out) {
  Walk walk = {.out = out};
  bool known = true;
  for (size_t i = 0; i < flag_count; i++) {
    const Span flag = span_of(flags[i]);
    if (span_starts(flag, "-I") && flag.len > 2)
      VEC_PUSH(walk.folders, flag.text + 2 + (flag.text[2] == '='));
    else if (span_starts(flag, "--include-path="))
      VEC_PUSH(walk.folders, strchr(flag.text, '=') + 1);
    else if (span_is(flag, "-I") || (flag.text[1] != 'D' && strstr(flag.text, "include")))
      known = false;
  }
  known = known && walk_source(&walk, source, span_of("/cush"));
  free(walk.folders.items);
  map_free(&walk.seen);
  arena_free(&walk.arena);
  return known;
}
