#include "compile/extract.h"

#include <string.h>

#include "compile/outline.h"
#include "compile/standins.h"

enum { MAX_INCLUDE_DEPTH = 200 };

/* What becomes of a token. */
typedef struct {
  bool is_dropped, needs_execution_space;
  bool keeps_table; /* a dropped `virtual`, for which the class must still have its pointer */
  bool is_missing;  /* the name of a header that was not found */
  struct File *header;
} Edit;

typedef struct File {
  const char *text, *path, *name;
  Tokens tokens;
  Edit *edits;      /* one for each token */
  int first_line;   /* the line of `text` that the compiler calls 1 */
  bool is_fragment; /* included in the middle of a declaration */
} File;

/* Kept beside each of the outline's declarations. */
typedef struct {
  File *file;
  bool is_reached, is_rejected;
  bool hides_kernels; /* host code with a bracket that is never closed */
} Entry;

struct Extractor {
  ExtractJob job;
  VEC(File *) files; /* the source first, and each header after the first file to include it */
  Map file_by_path;
  Map file_by_name; /* and by the includer's path, so that a repeated #include reads nothing */
  Tokens macros, wanted;
  Outline outline;
  VEC(Entry) entries;
  Map last_name;      /* a name's last place among the outline's */
  int *earlier_names; /* for each of those, the place before with the same text, or -1 */
  Map mentions;       /* how often the code that stays has each name */
  Map rejected_names; /* a set */
  VEC(Span) missed;   /* names that the compiler lacked */
  Extracted result;
  Arena arena;
};

static const char *keep(Extractor *e, Text *text) {
  const char *kept = arena_string(&e->arena, text_span(text).text, text->len);
  free(text->data);
  return kept;
}

static Edit *edit_of(const File *file, const Token *token) {
  return &file->edits[token - file->tokens.items];
}

static int line_of(const File *file, const Token *token) {
  return token->line - file->first_line + 1;
}

static void drop_directive(File *file, const Token *hash) {
  for (const Token *end = token_directive_end(hash); hash < end; hash++)
    edit_of(file, hash)->is_dropped = true;
}

static void assign_entries(Extractor *e, File *file) {
  while (e->entries.count < e->outline.declarations.count)
    VEC_PUSH(e->entries, (Entry){.file = file});
}

static File *load(Extractor *e, const char *text, const char *path, int depth);

static File *load_header(Extractor *e, const char *includer, Span name, int depth) {
  if (!e->job.read_header || depth == MAX_INCLUDE_DEPTH) return NULL;
  const int repeated = map_get(&e->file_by_name, name, (uintptr_t)includer);
  if (repeated >= 0) return e->files.items[repeated];
  Text text = {0};
  char *path = e->job.read_header(e->job.context, includer, name, &text);
  const int known = path ? map_get(&e->file_by_path, span_of(path), 0) : -1;
  File *header = known >= 0 ? e->files.items[known] : NULL;
  if (path)
    map_set(&e->file_by_name, name, (uintptr_t)includer, header ? known : (int)e->files.count);
  if (path && !header)
    header = load(e, arena_string(&e->arena, text_span(&text).text, text.len),
                  arena_string(&e->arena, path, strlen(path)), depth + 1);
  free(text.data);
  free(path);
  return header;
}

static void follow_include(Extractor *e, File *file, const Token *hash, int depth) {
  const Span quoted = hash[2].text;
  e->result.has_computed_include |= hash[2].role == TOKEN_DIRECTIVE && token_is_name(hash + 2);
  if (hash[2].role != TOKEN_DIRECTIVE || quoted.len < 3 || !strchr("\"<", *quoted.text)) return;
  if (memchr(quoted.text, '\n', quoted.len)) return;
  const Span name = {quoted.text + 1, quoted.len - 2};
  const HeaderKind kind = standin_header_kind(name);
  const bool is_quoted = *quoted.text == '"';
  const bool is_standard = !is_quoted && kind == HEADER_HOST && !memchr(name.text, '.', name.len);
  File *header = NULL;
  if (kind != HEADER_REPLACED && !is_standard && (is_quoted || kind != HEADER_DEVICE))
    header = load_header(e, is_quoted ? file->path : NULL, name, depth);
  if (header || kind == HEADER_UNKNOWN) {
    *edit_of(file, hash + 2) = (Edit){.header = header, .is_missing = !header};
  } else if (kind != HEADER_DEVICE) {
    drop_directive(file, hash);
    e->result.is_changed = true;
    e->result.is_program |= is_standard || kind == HEADER_REPLACED;
  }
}

static const char *name_for(Extractor *e, const char *path) {
  Text name = {0};
  text_put(&name, EXTRACT_HEADER_FOLDER);
  for (; *path; path++) text_format(&name, "%02x", (unsigned char)*path);
  return keep(e, &name);
}

/* Reads a file's directives, and through them its headers. */
static File *load(Extractor *e, const char *text, const char *path, int depth) {
  File *file = arena_alloc(&e->arena, sizeof *file);
  *file = (File){text, path, path ? name_for(e, path) : e->job.file, tokens_read(text),
                 .first_line = 1};
  const Tokens *tokens = &file->tokens;
  file->edits = arena_alloc(&e->arena, (size_t)(tokens->end + 1 - tokens->items) * sizeof(Edit));
  if (path) map_set(&e->file_by_path, span_of(path), 0, (int)e->files.count);
  VEC_PUSH(e->files, file);
  e->result.is_changed |= tokens->has_odd_spaces;
  for (const Token *token = tokens->items; token < tokens->end; token++) {
    if (token_starts_directive(token, "define")) {
      outline_add_macro(&e->outline, token);
      assign_entries(e, file);
    } else if (token_starts_directive(token, "include")) {
      follow_include(e, file, token, depth);
    } else if (token_starts_directive(token, "pragma") &&
               token_among(token + 2, "omp acc comment warning region endregion")) {
      drop_directive(file, token);
    } else if (token_starts_directive(token, "line") && token_is(token + 2, "1") &&
               token[3].text.len > 2 &&
               span_is((Span){token[3].text.text + 1, token[3].text.len - 2}, file->name)) {
      file->first_line = token->line + 1;
    }
  }
  return file;
}

static bool is_macro(const Declaration *declaration) {
  return declaration->first->role == TOKEN_HASH;
}

/* Notes the fragments that a declaration includes, and whether it makes the source a program. */
static void survey(Extractor *e, File *file, size_t index) {
  Declaration *declaration = &e->outline.declarations.items[index];
  const bool is_host = declaration->use == DECLARATION_HOST, is_cut = !declaration->last->text.len;
  e->result.is_changed |= is_host || declaration->bare_constexpr;
  if (declaration->is_member) return;
  e->result.is_program |= is_host && declaration->name && token_is(declaration->name, "main");
  for (const Token *token = declaration->first; token < declaration->last; token++) {
    if (edit_of(file, token)->header) edit_of(file, token)->header->is_fragment = true;
    e->result.is_program |= is_host && !strncmp(token->text.text, "<<<", 3);
    if (is_cut && token_is(token, "__global__") && declaration->use != DECLARATION_NEEDED) {
      declaration->use = DECLARATION_NEEDED;
      e->entries.items[index].hides_kernels = true;
    }
  }
}

Extractor *extract_new(const ExtractJob *job) {
  Extractor *e = mem_alloc(1, sizeof *e);
  *e = (Extractor){*job, .macros = tokens_read(job->macros), .wanted = tokens_read(job->wanted)};
  for (const Token *token = e->macros.items; token < e->macros.end; token++)
    if (token_starts_directive(token, "define")) outline_add_macro(&e->outline, token);
  assign_entries(e, NULL);
  load(e, job->source, NULL, 0);
  VEC_EACH (file, e->files) {
    size_t i = e->entries.count;
    if (!(*file)->is_fragment) outline_add_code(&e->outline, &(*file)->tokens);
    assign_entries(e, *file);
    for (; i < e->entries.count; i++) survey(e, *file, i);
  }
  e->earlier_names = arena_alloc(&e->arena, e->outline.names.count * sizeof(int));
  for (size_t i = 0; i < e->outline.names.count; i++) {
    const Span name = e->outline.names.items[i].text;
    e->earlier_names[i] = map_get(&e->last_name, name, 0);
    map_set(&e->last_name, name, 0, (int)i);
  }
  return e;
}

/* Its directives stay, but for those that make sense only where they stand. */
static void drop(File *file, const Declaration *declaration) {
  const Token *last = declaration->last, *end = last->next ? last->next : last + 1;
  for (const Token *token = declaration->first; token < end; token++) {
    edit_of(file, token)->keeps_table = declaration->is_member && token->role == TOKEN_CODE &&
                                        token_is(token, "virtual") && declaration->is_function;
    if (token->role == TOKEN_CODE || token->role == TOKEN_ALTERNATE)
      edit_of(file, token)->is_dropped = true;
    else if (token < last &&
             (token_starts_directive(token, "include") ||
              (token_starts_directive(token, "pragma") && token_is(token + 2, "unroll"))))
      drop_directive(file, token);
  }
}

/* A search for what the device code needs. */
typedef struct {
  Extractor *e;
  VEC(size_t) pending; /* declarations that are reached, and still to be read */
  Map scoped;          /* the set of names that were met after a scope, with its hash */
  Text standins, notes;
} Search;

static void reach(Search *s, size_t declaration) {
  Entry *entry = &s->e->entries.items[declaration];
  if (entry->is_reached || entry->is_rejected) return;
  entry->is_reached = true;
  VEC_PUSH(s->pending, declaration);
}

/* Reaches whatever has this name. Returns false if the program leaves it to others to declare. */
static bool reach_name(Search *s, Span name) {
  const Extractor *e = s->e;
  bool is_declared = false;
  for (int i = map_get(&e->last_name, name, 0); i >= 0; i = e->earlier_names[i]) {
    const size_t index = e->outline.names.items[i].declaration;
    const Declaration *declaration = &e->outline.declarations.items[index];
    const File *file = e->entries.items[index].file;
    if (declaration->use == DECLARATION_HOST) {
      text_format(&s->notes, "%s(%d): note: \"%.*s\" is host code\n\n", file->name,
                  line_of(file, declaration->first), SPAN_ARGS(name));
    } else if (!declaration->is_member && !declaration->used_namespace) {
      is_declared = true;
      reach(s, index);
    }
  }
  return is_declared;
}

static void read_names(Search *s, const File *file, const Token *first, const Token *last) {
  for (const Token *token = first; token <= last; token++) {
    const bool is_live =
        token->role != TOKEN_DEAD && (token->role != TOKEN_DIRECTIVE || first->role == TOKEN_HASH);
    if (!is_live || !token_is_name(token) || (file && edit_of(file, token)->is_dropped)) continue;
    const bool has_scope =
        token - first > 1 && token_is(token - 1, "::") && token_is_name(token - 2);
    if (has_scope && map_get(&s->scoped, token->text, span_hash(token[-2].text)) < 0) {
      map_set(&s->scoped, token->text, span_hash(token[-2].text), 0);
      const size_t len_before = s->standins.len;
      if (token - first < 4 || !token_is(token - 3, "::") || !token_is(token - 4, "cuda"))
        standin_declare(token[-2].text, token->text, &s->standins);
      s->e->result.is_changed |= s->standins.len > len_before && token_is(token - 2, "std");
    }
    const int mentions = MAX(map_get(&s->e->mentions, token->text, 0), 0);
    map_set(&s->e->mentions, token->text, 0, mentions + 1);
    if (!mentions && !reach_name(s, token->text) && !has_scope)
      standin_declare(span_of(""), token->text, &s->standins);
  }
}

static void read_conditions(Search *s, const File *file) {
  bool in_condition = false;
  for (const Token *token = file->tokens.items; token < file->tokens.end; token++) {
    if (token->role != TOKEN_DIRECTIVE) in_condition = token_starts_directive(token, "if* elif*");
    if (in_condition && token_is_name(token) && map_get(&s->e->last_name, token->text, 0) < 0)
      standin_declare(span_of(""), token->text, &s->standins);
  }
}

static bool is_usable_namespace(const Extractor *e, const Token *name) {
  if (token_is(name, "std")) return token_is(name->next, ";");
  return token_among(name, "cooperative_groups nvcuda wmma cuda cub cush") ||
         map_get(&e->outline.namespaces, name->text, 0) >= 0;
}

/* Decides what stays. */
static void search(Extractor *e) {
  Search s = {.e = e};
  map_free(&e->mentions);
  text_put(&s.standins, "namespace cub {}\n");
  for (size_t i = 0; i < e->entries.count; i++) {
    const Declaration *declaration = &e->outline.declarations.items[i];
    const Entry *entry = &e->entries.items[i];
    if (declaration->use == DECLARATION_HOST || entry->is_rejected) {
      drop(entry->file, declaration);
    } else if (declaration->used_namespace
                   ? is_usable_namespace(e, declaration->used_namespace)
                   : declaration->use == DECLARATION_NEEDED && !declaration->is_member) {
      reach(&s, i);
    }
    if (entry->hides_kernels)
      text_format(&s.notes, "%s(%d): error: a bracket in this is never closed\n\n",
                  entry->file->name, line_of(entry->file, declaration->first));
    if (declaration->bare_constexpr)
      edit_of(entry->file, declaration->bare_constexpr)->needs_execution_space = true;
  }
  read_names(&s, NULL, e->wanted.items, e->wanted.end);
  VEC_EACH (name, e->missed) reach_name(&s, *name);
  VEC_EACH (file, e->files) {
    read_conditions(&s, *file);
    if ((*file)->is_fragment) read_names(&s, *file, (*file)->tokens.items, (*file)->tokens.end);
  }
  while (s.pending.count) {
    const size_t i = s.pending.items[--s.pending.count];
    const Declaration *declaration = &e->outline.declarations.items[i];
    read_names(&s, e->entries.items[i].file, declaration->first, declaration->last);
  }
  for (size_t i = 0; i < e->entries.count; i++) {
    const Declaration *declaration = &e->outline.declarations.items[i];
    Entry *entry = &e->entries.items[i];
    if (!entry->is_reached && !declaration->is_member && !is_macro(declaration))
      drop(entry->file, declaration);
    entry->is_reached = false;
  }
  e->result.standins = keep(e, &s.standins);
  e->result.notes = keep(e, &s.notes);
  map_free(&s.scoped);
  free(s.pending.items);
}

/* Copies text, with spaces for all but line ends if `is_dropped`, else for what is not ASCII. */
static void add_spaced(Text *out, const char *from, const char *to, bool is_dropped) {
  const size_t start = out->len;
  text_add(out, from, (size_t)(to - from));
  for (char *at = out->data + start; at < out->data + out->len; at++)
    if (is_dropped ? *at != '\n' : *at & 0x80 || *at == '\x1A') *at = ' ';
}

static const char *write_file(Extractor *e, const File *file) {
  Text out = {0};
  if (file->path) text_format(&out, "#line 1 \"%s\"\n", file->name);
  const char *written = file->text;
  for (const Token *token = file->tokens.items; token <= file->tokens.end; token++) {
    const Edit *edit = edit_of(file, token);
    add_spaced(&out, written, token->text.text, false);
    written = token->text.text + token->text.len;
    if (edit->keeps_table) {
      text_format(&out, "__device__ virtual void cush_virtual_%td() {}",
                  token - file->tokens.items);
    } else if (edit->is_dropped) {
      add_spaced(&out, token->text.text, written, true);
    } else if (edit->header) {
      text_format(&out, "\"%s\"", edit->header->name + 1);
    } else if (token < file->tokens.end && edit[1].is_missing) {
      text_put(&out, "warning left out, as it was not found: ");
    } else {
      if (edit->needs_execution_space) text_put(&out, "__device__ ");
      text_add(&out, token->text.text, token->text.len);
    }
  }
  return keep(e, &out);
}

const Extracted *extract_result(Extractor *e) {
  if (e->result.source) return &e->result;
  search(e);
  e->result.source = write_file(e, e->files.items[0]);
  e->result.headers.count = 0;
  for (size_t i = 1; i < e->files.count; i++)
    VEC_PUSH(e->result.headers,
             (ExtractedHeader){e->files.items[i]->name + 1, write_file(e, e->files.items[i]),
                               e->files.items[i]->path});
  return &e->result;
}

/* Gathers the places of a log's lines that read `file(line): error`. */
static Map places_of_errors(const char *log) {
  Map places = {0};
  for (size_t len; *log; log += len + (log[len] == '\n')) {
    len = strcspn(log, "\n");
    const char *open = memchr(log, '(', len);
    char *rest = NULL;
    const uint64_t line = open ? strtoull(open + 1, &rest, 10) : 0;
    if (open && span_starts((Span){rest, strnlen(rest, 32)}, "): error") &&
        !memmem(log, len, "static assertion", strlen("static assertion")))
      map_set(&places, (Span){log, (size_t)(open - log)}, line, 0);
  }
  return places;
}

/* nvcc also lets a __host__ __device__ member use the host's library, if no kernel calls it. */
static bool can_do_without(const Extractor *e, const Declaration *declaration) {
  return declaration->is_dispensable ||
         (declaration->is_function && declaration->use == DECLARATION_NAMED && declaration->name &&
          map_get(&e->mentions, declaration->name->text, 0) == 1);
}

/* Undoes `drop`, but for directives. */
static void restore_code(File *file) {
  for (const Token *token = file->tokens.items; token < file->tokens.end; token++)
    if (token->role == TOKEN_CODE || token->role == TOKEN_ALTERNATE)
      edit_of(file, token)->is_dropped = edit_of(file, token)->keeps_table = false;
}

static bool is_kept_when_named(const Extractor *e, Span name) {
  for (int i = map_get(&e->last_name, name, 0); i >= 0; i = e->earlier_names[i]) {
    const size_t index = e->outline.names.items[i].declaration;
    const Declaration *declaration = &e->outline.declarations.items[index];
    if (declaration->use == DECLARATION_NAMED && !declaration->is_member &&
        !e->entries.items[index].is_rejected)
      return true;
  }
  return false;
}

static bool keep_missed(Extractor *e, const char *log) {
  const size_t count = e->missed.count;
  for (const char *at = log; (at = strstr(at, "identifier \""));) {
    at += strlen("identifier \"");
    const Span name = {at, strcspn(at, "\"")};
    if (map_get(&e->mentions, name, 0) >= 0 || !is_kept_when_named(e, name)) continue;
    VEC_PUSH(e->missed, ((Span){arena_string(&e->arena, name.text, name.len), name.len}));
    map_set(&e->mentions, VEC_LAST(e->missed), 0, 1);
  }
  return e->missed.count > count;
}

/* The compiler reports only some of the uses of a macro that makes host code. */
static void reject_like_macros(Extractor *e) {
  Map macros = {0};
  for (int pass = 0; pass < 2; pass++)
    for (size_t i = 0; i < e->entries.count; i++) {
      const Declaration *declaration = &e->outline.declarations.items[i];
      Entry *entry = &e->entries.items[i];
      if (!declaration->is_macros || !declaration->is_dispensable) continue;
      if (entry->is_rejected) map_set(&macros, declaration->first->text, 0, 0);
      entry->is_rejected = map_get(&macros, declaration->first->text, 0) >= 0;
    }
  map_free(&macros);
}

bool extract_learn(Extractor *e, const char *log) {
  if (keep_missed(e, log)) {
    VEC_EACH (file, e->files) restore_code(*file);
    e->result.source = NULL;
    return true;
  }
  Map errors = places_of_errors(log);
  bool has_dropped = false;
  for (size_t i = 0; i < e->entries.count; i++) {
    const Declaration *declaration = &e->outline.declarations.items[i];
    Entry *entry = &e->entries.items[i];
    if (!can_do_without(e, declaration) || edit_of(entry->file, declaration->first)->is_dropped)
      continue;
    const File *file = entry->file;
    for (int line = line_of(file, declaration->first); line <= line_of(file, declaration->last);
         line++)
      entry->is_rejected |= map_get(&errors, span_of(file->name), (uint64_t)line) >= 0;
    has_dropped |= entry->is_rejected;
    if (entry->is_rejected && declaration->name)
      map_set(&e->rejected_names, declaration->name->text, 0, 0);
  }
  reject_like_macros(e);
  if (has_dropped) e->result.source = NULL;
  map_free(&errors);
  return has_dropped;
}

bool extract_is_to_blame(const Extractor *e, const char *log) {
  for (const char *quote = log; (quote = strchr(quote, '"'));) {
    quote++;
    const Span name = {quote, strcspn(quote, "\"")};
    if (map_get(&e->rejected_names, name, 0) >= 0) return true;
  }
  return false;
}

void extract_free(Extractor *e) {
  if (!e) return;
  VEC_EACH (file, e->files) free((*file)->tokens.items);
  free(e->files.items);
  map_free(&e->file_by_path);
  map_free(&e->file_by_name);
  free(e->macros.items);
  free(e->wanted.items);
  outline_free(&e->outline);
  free(e->entries.items);
  map_free(&e->last_name);
  map_free(&e->rejected_names);
  free(e->missed.items);
  map_free(&e->mentions);
  free(e->result.headers.items);
  arena_free(&e->arena);
  free(e);
}
