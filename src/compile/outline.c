#include "compile/outline.h"

#include <string.h>

/* What a word says about its declaration, itself or through the macro that it names. */
enum {
  SAYS_KERNEL = 1 << 0,
  SAYS_DEVICE = 1 << 1,
  SAYS_HOST = 1 << 2,
  SAYS_CONST = 1 << 3,
  SAYS_CONSTEXPR = 1 << 4,
  SAYS_STATIC = 1 << 5,
  SAYS_ALIAS = 1 << 6,
  SAYS_CLASS = 1 << 7,
  SAYS_ENUM = 1 << 8,
  SAYS_ALL = 1 << 9, /* a macro that is whole declarations, and needs no semicolon */
  SAYS_MACRO = 1 << 10,
};

static const struct {
  const char *words;
  int says;
} KEYWORDS[] = {{"__global__", SAYS_KERNEL},
                {"__device__ __constant__ __shared__ __managed__", SAYS_DEVICE},
                {"__host__", SAYS_HOST},
                {"const", SAYS_CONST},
                {"constexpr consteval", SAYS_CONSTEXPR},
                {"static", SAYS_STATIC},
                {"typedef using namespace concept", SAYS_ALIAS},
                {"struct class union", SAYS_CLASS},
                {"enum", SAYS_ENUM}};

/* Their brackets hold no parameters. */
static const char ATTRIBUTES[] =
    "__attribute__ __declspec alignas __align__ __launch_bounds__ "
    "__maxnreg__ __cluster_dims__ decltype typeof __typeof__";

/* Scopes that nest deeper are kept as they are. */
enum { MAX_DEPTH = 64 };

static int meaning_of(const Outline *outline, const Token *token) {
  if (!token_is_name(token)) return 0;
  for (size_t i = 0; i < COUNT_OF(KEYWORDS); i++)
    if (token_among(token, KEYWORDS[i].words)) return KEYWORDS[i].says;
  return MAX(map_get(&outline->macros, token->text, 0), 0);
}

/* Gives a name to the declaration that is added next. */
static void add_name(Outline *outline, const Token *name) {
  if (name) VEC_PUSH(outline->names, (DeclaredName){name->text, outline->declarations.count});
}

void outline_add_macro(Outline *outline, const Token *hash) {
  const Token *name = hash + 2, *last = token_directive_end(hash) - 1;
  if (name > last) return;
  int says = SAYS_MACRO | meaning_of(outline, name);
  for (const Token *token = name + 1; token <= last; token++)
    says |= meaning_of(outline, token) & (token == last ? ~0 : ~SAYS_ALL);
  if (token_is_mark(last, ";{}")) says |= SAYS_ALL;
  map_set(&outline->macros, name->text, 0, says);
  add_name(outline, name);
  VEC_PUSH(outline->declarations, (Declaration){hash, last, DECLARATION_NAMED, .name = name});
}

/* What is known of the declaration being read. */
typedef struct {
  Declaration declaration;
  int says, open_angles;
  const Token *class_name, *class_body, *constexpr_word, *params;
  const Token *owner; /* the name of the class that it is a member of */
  bool is_operator, has_body;
  bool in_initialiser; /* after = */
  bool is_pointer;     /* to a function or an array, or a function that returns one */
  bool after_colon;    /* among bases, or a constructor's initialisers */
} Head;

/* declarator = "(" ("*" | "&") ... name ... ")" ("(" | "[") */
static const Token *name_of_pointer(const Token *open) {
  if (!token_is_mark(open->next, "*&") || !token_is_mark(token_after(open), "([")) return NULL;
  const Token *name = NULL;
  for (const Token *token = open->next; token < open->closer; token = token_after(token))
    if (token_is_name(token)) name = token;
  return name;
}

static void read_brackets(Outline *outline, Head *head, const Token *before, const Token *open) {
  const Token *pointer = name_of_pointer(open);
  const char first = *open->next->text.text;
  const bool is_attribute =
      token_among(before, ATTRIBUTES) ||
      (meaning_of(outline, before) & SAYS_MACRO && token_is_name(token_after(open)));
  if (pointer) {
    add_name(outline, head->declaration.name = pointer);
    head->is_pointer = true;
  } else if (!is_attribute && !head->is_pointer) {
    head->params = open;
    add_name(outline, head->declaration.name);
    head->declaration.is_function = !first || !strchr("0123456789\"'-.", first);
  }
}

/* Takes in a token that is outside brackets, template arguments and initialisers. */
static void read_word(Outline *outline, Head *head, const Token *before, const Token *token) {
  const int says = meaning_of(outline, token);
  const Token **name = &head->declaration.name;
  head->says |= says;
  if (says & SAYS_CONSTEXPR) head->constexpr_word = token;
  if (token_is(token, "operator")) {
    head->declaration.is_function = head->is_operator = true;
  } else if (token_is(token, ":")) {
    head->after_colon = true;
  } else if (head->declaration.is_function || head->after_colon) {
    return;
  } else if (token_is(token, "(")) {
    read_brackets(outline, head, before, token);
  } else if (token_is(token, "*")) {
    head->says &= ~SAYS_CONST;
  } else if (token_is_mark(token, ",=[")) {
    add_name(outline, *name);
    head->in_initialiser = token_is(token, "=");
  } else if (token_is_name(token) && !token_among(token, ATTRIBUTES) && !token_is(token, "final") &&
             (!says || says & SAYS_MACRO)) {
    if (token_is(before, "::") || token_is(before, "~")) head->owner = *name;
    *name = token;
  }
}

/* Returns whether the braces end the declaration. */
static bool read_braces(Outline *outline, Head *head, const Token *before, const Token *open) {
  head->declaration.is_function |= head->is_pointer;
  if (head->declaration.is_function) {
    const bool initialises = head->after_colon && (token_is_name(before) || token_is(before, ">"));
    head->has_body = !initialises;
    return head->has_body && !token_is(token_after(open), "catch");
  }
  add_name(outline, head->declaration.name);
  if (head->says & (SAYS_CLASS | SAYS_ENUM) && !head->class_body) {
    head->class_name = head->declaration.name;
    head->class_body = open;
  }
  head->after_colon = false;
  return false;
}

/* Tells `N < 3` from `array<3>`, which is as far as one can go without knowing the names. */
static bool is_comparison(const Token *less) {
  const char first = *less->next->text.text;
  const Token *after = less->next->next;
  return first == '<' || first == '=' || less[-1].text.text[0] == '<' ||
         (first >= '0' && first <= '9' && token_is(after, ">") &&
          token_among(after->next, "struct class"));
}

/* declaration = ... ";" | ... "(" ... ")" ... "{" ... "}" */
static Head read_head(Outline *outline, const Token *first, const Token *end) {
  Head head = {.declaration = {.first = first}};
  const Token *before = first, *token = first;
  for (; token < end && !token_is_mark(token, ";}"); before = token, token = token_after(token)) {
    head.declaration.last = token->closer ? token->closer : token;
    head.says |= meaning_of(outline, token) & SAYS_KERNEL; /* even after a missing semicolon */
    if (head.in_initialiser) {
      head.in_initialiser = !token_is(token, ",");
    } else if (token_is(token, "<") && !head.declaration.is_function) {
      head.open_angles += !head.open_angles || !is_comparison(token);
    } else if (head.open_angles && !token_is(token, "{")) {
      head.open_angles -= token_is(token, ">");
    } else if (!token_is(token, "{")) {
      read_word(outline, &head, before, token);
    } else if (read_braces(outline, &head, before, token)) {
      return head;
    }
  }
  add_name(outline, head.declaration.name);
  if (token_is(token, ";") || !token->text.len || token == first) head.declaration.last = token;
  /* These are no functions of the host's, and the compiler takes them as they are. */
  if (head.declaration.is_function && token_among(before, "default delete"))
    head.says |= SAYS_DEVICE | SAYS_HOST;
  return head;
}

/* A definition needs no execution space if its prototype had one. */
static void match_prototype(Outline *outline, Head *head) {
  if (!head->params || !head->declaration.name) return;
  const Span name = head->declaration.name->text;
  uint64_t key = head->owner ? span_hash(head->owner->text) : 0;
  for (const Token *token = head->params; token < head->params->closer; token = token->next)
    key += token_is(token, ",") + 64 * (token == head->params->next && !token_is(token, "void"));
  const int known = map_get(&outline->prototypes, name, key);
  const bool is_device = head->says & SAYS_DEVICE;
  if (known == 1 && head->has_body && !head->declaration.is_member && !(head->says & SAYS_HOST))
    head->says |= is_device ? 0 : SAYS_DEVICE | SAYS_HOST;
  if (head->has_body ? !head->declaration.is_member : known != 0)
    map_set(&outline->prototypes, name, key, is_device && !head->has_body);
}

static DeclarationUse use_of_function(Head *head) {
  static const char TYPES[] = ") bool char const double float int long short size_t unsigned";
  const bool is_shared =
      head->says & SAYS_DEVICE ? head->says & SAYS_HOST : head->says & SAYS_CONSTEXPR;
  if (!is_shared) return head->says & SAYS_DEVICE ? DECLARATION_NEEDED : DECLARATION_HOST;
  /* With no body, it may be a variable: `constexpr dim3 block(N)`. */
  const bool is_sure = head->has_body || !head->params || token_among(head->params->next, TYPES);
  if (!(head->says & SAYS_DEVICE) && is_sure)
    head->declaration.bare_constexpr = head->constexpr_word;
  return head->is_operator ? DECLARATION_NEEDED : DECLARATION_NAMED;
}

static DeclarationUse use_of(Head *head) {
  Declaration *declaration = &head->declaration;
  const Token *first = declaration->first;
  if (head->says & SAYS_KERNEL || token_is(first, "}")) return DECLARATION_NEEDED;
  if (token_is(first, "static_assert")) {
    declaration->is_dispensable = true;
    return DECLARATION_NEEDED;
  }
  if (head->declaration.is_function && !(head->says & SAYS_ALIAS)) return use_of_function(head);
  if (head->says & SAYS_DEVICE) return DECLARATION_NEEDED;
  if (head->class_body) return head->says & SAYS_ENUM ? DECLARATION_NEEDED : DECLARATION_NAMED;
  if (declaration->is_member && !(head->says & (SAYS_STATIC | SAYS_ALIAS)))
    return DECLARATION_NEEDED;
  if (token_is(first, "using") && token_is(first->next, "namespace"))
    declaration->used_namespace = first->next->next;
  declaration->is_dispensable = !declaration->used_namespace;
  const int shared = SAYS_ALIAS | SAYS_CONST | SAYS_CONSTEXPR | SAYS_CLASS | SAYS_ENUM;
  return head->says & shared ? DECLARATION_NAMED : DECLARATION_HOST;
}

static void read_scope(Outline *outline, const Token *token, const Token *end, const Token *owner,
                       int depth);

/* Adds a class's members, and any variables of the host's between its body and its semicolon. */
static void read_class(Outline *outline, const Head *head, int depth) {
  const Token *body = head->class_body, *last = head->declaration.last;
  if (!(head->says & SAYS_ENUM))
    read_scope(outline, body->next, body->closer, head->class_name ? head->class_name : body,
               depth + 1);
  const int not_host = SAYS_KERNEL | SAYS_DEVICE | SAYS_ALIAS | SAYS_CONST | SAYS_CONSTEXPR;
  const Token *variable = token_after(body);
  while (variable < last && token_among(variable, ATTRIBUTES))
    variable = token_after(variable->next);
  if (head->declaration.is_member || head->says & not_host || variable >= last) return;
  const Token *first = head->declaration.first;
  if (token_is(first, "static"))
    VEC_PUSH(outline->declarations, (Declaration){first, first, .is_member = true});
  VEC_PUSH(outline->declarations, (Declaration){variable, last - 1, .is_member = true});
}

/* Returns the brace of `namespace a::b {` or `extern "C" {`, or NULL. */
static const Token *opens_scope(Outline *outline, const Token *token) {
  if (token_is(token, "extern") && *token->next->text.text == '"')
    return token_is(token->next->next, "{") ? token->next->next : NULL;
  if (token_is(token, "inline")) token = token->next;
  if (!token_is(token, "namespace")) return NULL;
  for (token = token->next; token_is_name(token) || token_is(token, "::"); token = token->next)
    map_set(&outline->namespaces, token->text, 0, 0);
  return token_is(token, "{") ? token : NULL;
}

static void read_scope(Outline *outline, const Token *token, const Token *end, const Token *owner,
                       int depth) {
  while (token < end && depth < MAX_DEPTH) {
    const Token *brace = opens_scope(outline, token), *last = token;
    const int says = meaning_of(outline, token);
    if (brace) {
      read_scope(outline, brace->next, brace->closer, NULL, depth + 1);
      last = brace->closer;
    } else if (token_among(token, "public protected private") && token_is(token->next, ":")) {
      last = token->next;
    } else if (says & SAYS_ALL) {
      if (token_is(token->next, "(")) last = token->next->closer;
      VEC_PUSH(outline->declarations,
               (Declaration){token, last, DECLARATION_NEEDED, owner != NULL,
                             .is_dispensable = !owner && !(says & (SAYS_KERNEL | SAYS_DEVICE)),
                             .is_macros = true});
    } else if (!token_is(token, ";")) {
      Head head = read_head(outline, token, end);
      head.declaration.is_member = owner != NULL;
      if (owner) head.owner = owner;
      match_prototype(outline, &head);
      head.declaration.use = use_of(&head);
      VEC_PUSH(outline->declarations, head.declaration);
      if (head.class_body && !head.declaration.is_function) read_class(outline, &head, depth);
      last = head.declaration.last;
    }
    token = last->next;
  }
}

void outline_add_code(Outline *outline, const Tokens *tokens) {
  read_scope(outline, tokens->first_code, tokens->end, NULL, 0);
}

void outline_free(Outline *outline) {
  free(outline->declarations.items);
  free(outline->names.items);
  map_free(&outline->macros);
  map_free(&outline->prototypes);
  map_free(&outline->namespaces);
}
