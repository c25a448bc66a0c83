#include "source/subscripts.h"

#include "base/map.h"
#include "ptx/dataflow.h"
#include "source/tokens.h"

enum { MAX_STEPS = 8, MAX_LINKS = 32, MAX_STATEMENT_LINES = 8, MAX_NESTING = 16 };

/* One of the holders that share a register, or a variable of the PTX. */
typedef struct {
  const SourceHolder *holder;
  int next; /* or -1 */
} Link;

typedef struct {
  const PtxModule *ptx;
  const Sources *sources;
  Tokens *files; /* by number; each is empty until it is needed */
  Subscripts out;
  VEC(Link) links;
  Map first_links; /* by a register's name and its function, or by a variable */

  /* For the function at hand: */
  PtxDataflow data;
  int function;
  bool is_learning; /* the shapes of arrays that have no holder, and adds no bounds yet */
} Finder;

/* An address in the PTX, as a variable plus a constant and multiples of indices, the innermost first. */
typedef struct {
  const PtxInstr *user;
  int64_t constant;
  int count;
  struct {
    const PtxOperand *index;
    uint64_t scale;
  } terms[MAX_STEPS];
} Sum;

/* An expression of the source such as cells[i].near[k]. Its steps are its subscripts. */
typedef struct {
  const Token *first;
  int64_t member_bytes;
  int count;
  struct Step {
    const Token *bracket;
    size_t stride, length; /* the latter is 0 where there is no bound of its own */
    bool is_member;
    const PtxOperand
        *index; /* once it is matched with a Sum; NULL if it was folded into its constant */
    int64_t constant;
  } steps[MAX_STEPS];
} Chain;

/* The source */

static const SourceMember *find_member(const SourceType *record, Span name, int64_t *offset_bytes,
                                       int depth) {
  for (size_t i = 0; depth < MAX_NESTING && i < record->member_count; i++) {
    const SourceMember *member = &record->members[i];
    const SourceMember *found = !member->name
                                    ? find_member(member->type, name, offset_bytes, depth + 1)
                                : span_is(name, member->name) ? member
                                                              : NULL;
    if (!found) continue;
    *offset_bytes += (int64_t)member->offset_bytes;
    return found;
  }
  return NULL;
}

static bool is_arrow(const Token *token) {
  return token_is(token, "-") && token_is(token->next, ">");
}

/* Whether the expression's address is taken, other than for an atomic to use at once. */
static bool is_only_named(const Token *first, const Token *start, const Token *after) {
  const Token *before = first - 1;
  while (before > start && token_is(before, "(")) before--;
  if (before < start || !token_is(before, "&") || (before > start && token_is(before - 1, "&")))
    return false;
  return !(before - start >= 2 && span_starts(before[-2].text, "atomic") && token_is(after, ","));
}

/* chain = name ("[" anything "]" | "." name | "->" name)*
 * `at` is just after the name, or with `is_member` at a member's. It must come to one value that is no
 * array, without going through a pointer in memory. A member of one element may stand for a longer tail. */
static bool read_chain(const Token *at, const SourceType *type, bool is_member, Chain *chain,
                       const Token **end) {
  for (bool is_root = true, follows_member = false;; is_root = false) {
    const bool may_point = is_root && type->kind == SOURCE_POINTER;
    if (!is_member && token_is(at, "[")) {
      if ((type->kind != SOURCE_ARRAY && !may_point) || chain->count == MAX_STEPS) return false;
      const size_t length = is_root || (follows_member && type->length < 2) ? 0 : type->length;
      chain->steps[chain->count++] =
          (struct Step){at, type->element->bytes, length, follows_member, NULL, 0};
      type = type->element, at = token_after(at), follows_member = false;
    } else if (is_member || token_is(at, ".") || (may_point && is_arrow(at))) {
      if (!is_member) at = is_arrow(at) ? at->next->next : at->next;
      const SourceMember *member =
          find_member(may_point ? type->element : type, at->text, &chain->member_bytes, 0);
      if (!member) return false;
      type = member->type, at = at->next, follows_member = true, is_member = false;
    } else {
      *end = at;
      return type->kind != SOURCE_ARRAY && !may_point;
    }
  }
}

/* Gives each step its index. Those that the compiler folded share the constant, the widest first. */
static bool match(Chain *chain, const Sum *sum) {
  int term = sum->count;
  int64_t rest = sum->constant - chain->member_bytes;
  for (struct Step *step = chain->steps; step < chain->steps + chain->count; step++) {
    const Token *inner = step->bracket->next;
    const bool is_literal = inner->next == step->bracket->closer && !token_is_name(inner);
    if (!step->stride) return false;
    if (!is_literal && term && sum->terms[term - 1].scale == step->stride) {
      step->index = sum->terms[--term].index;
      continue;
    }
    step->constant = is_literal ? strtoll(inner->text.text, NULL, 0) : rest / (int64_t)step->stride;
    rest -= (int64_t)((uint64_t)step->constant * step->stride);
  }
  return !term && !rest;
}

static bool is_within(const struct Step *step) {
  return !step->length || (!step->index && (uint64_t)step->constant < step->length);
}

/* Whether two chains that match one address would check it alike. */
static bool agree(const Chain *a, const Chain *b) {
  bool is_same = a->count == b->count;
  for (int i = 0; is_same && i < a->count; i++)
    is_same = a->steps[i].index == b->steps[i].index && a->steps[i].length == b->steps[i].length &&
              a->steps[i].constant == b->steps[i].constant;
  return is_same;
}

static void add_chain(Finder *f, const Chain *chain, const PtxInstr *user) {
  const Span name = chain->first->text;
  for (const struct Step *step = chain->steps; step < chain->steps + chain->count; step++) {
    if (is_within(step)) continue;
    const size_t len = (size_t)(step->bracket->text.text - name.text);
    VEC_PUSH(f->out.list,
             (Subscript){user, step->index, step->constant, (int64_t)step->length, step->is_member,
                         arena_string(&f->out.arena, name.text, name.len),
                         arena_string(&f->out.arena, name.text, len)});
  }
}

/* The first token from that line on. */
static const Token *find_line(Finder *f, const PtxLocation *at) {
  Tokens *tokens = &f->files[at->file];
  if (!tokens->items)
    *tokens = tokens_read(sources_text(f->sources, f->ptx->files.items[at->file]));
  const Token *low = tokens->items, *high = tokens->end;
  while (low < high) {
    const Token *middle = low + (high - low) / 2;
    if (middle->line < at->line)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* Adds the bounds of an address that starts at this variable, if every mention of it in the statement
 * is a plain chain, and those that fit agree. Returns whether any fitted. */
static bool try_holder(Finder *f, const SourceHolder *holder, const Sum *sum) {
  const PtxLocation *location = &f->ptx->locations.items[sum->user->location];
  const SourceType *type =
      holder->type->kind == SOURCE_REFERENCE ? holder->type->element : holder->type;
  const bool is_this = !strcmp(holder->name, "this") && type->kind == SOURCE_POINTER;
  const Token *start = find_line(f, location), *end;
  Chain found = {0};
  for (const Token *at = start; at->text.len && at->line < location->line + MAX_STATEMENT_LINES;
       at++) {
    if (at > start && at->line > at[-1].line && token_is_mark(at - 1, ";{}")) break;
    const bool is_named = token_is(at, holder->name);
    const bool follows_dot =
        at > start && (token_is(at - 1, ".") ||
                       (at > start + 1 && token_is(at - 1, ">") && token_is(at - 2, "-")));
    if (at->role != TOKEN_CODE || follows_dot ||
        !(is_named || (is_this && find_member(type->element, at->text, &(int64_t){0}, 0))))
      continue;
    Chain chain = {.first = at};
    if (!read_chain(is_named ? at->next : at, type, !is_named, &chain, &end) ||
        is_only_named(at, start, end))
      return false;
    if (!match(&chain, sum)) continue;
    if (found.first && !agree(&found, &chain)) return false;
    found = chain;
  }
  if (found.first && !f->is_learning) add_chain(f, &found, sum->user);
  return found.first != NULL;
}

/* The PTX */

#define EACH_HOLDER(holder, f, name, number)                              \
  for (int link = map_get(&(f)->first_links, name, (uint64_t)(number));   \
       link >= 0 && (f)->links.items; link = (f)->links.items[link].next) \
    for (const SourceHolder *holder = (f)->links.items[link].holder; holder; holder = NULL)

/* A function with much inlined has many thousands of variables in its one frame. So pointers are found by
 * their place, and the rest are kept only if they have a bound. */
static uint64_t key_of(int home, bool points, int64_t offset_bytes) {
  return (uint64_t)home << 32 | (points ? (uint32_t)offset_bytes + 1 : 0);
}

static bool has_array(const SourceType *type, int depth) {
  for (size_t i = 0; depth < MAX_NESTING && i < type->member_count; i++)
    if (has_array(type->members[i].type, depth + 1)) return true;
  return type->kind == SOURCE_ARRAY;
}

static void add_holder(Finder *f, const SourceHolder *holder) {
  const bool points =
      holder->type->kind == SOURCE_POINTER || holder->type->kind == SOURCE_REFERENCE;
  if (!holder->register_name && !points && !has_array(holder->type, 0)) return;
  const Span name = holder->register_name ? span_of(holder->register_name) : (Span){0};
  const uint64_t number = holder->register_name
                              ? (uint64_t)holder->function
                              : key_of(holder->home, points, (int64_t)holder->offset_bytes);
  VEC_PUSH(f->links, ((Link){holder, map_get(&f->first_links, name, number)}));
  map_set(&f->first_links, name, number, (int)f->links.count - 1);
}

/* Tries the variables that are at an address in memory, or with `points` whose value is. */
static bool try_memory(Finder *f, int home, int64_t offset_bytes, bool points, Sum sum) {
  EACH_HOLDER (holder, f, (Span){0}, key_of(home, points, offset_bytes)) {
    const int64_t within = offset_bytes - (int64_t)holder->offset_bytes;
    Sum shifted = sum;
    shifted.constant += points ? 0 : within;
    const int64_t start = sum.count ? within : shifted.constant;
    if (points ? within == 0 : start >= 0 && (size_t)start < MAX(holder->type->bytes, 1))
      if (try_holder(f, holder, &shifted)) return true;
  }
  return false;
}

/* NVRTC's debug information leaves out a function's __shared__ arrays. A mention that subscripts every
 * axis shows the shape: each index's scale is the size of a row. */
static void learn_shape(Finder *f, int home, const Sum *sum) {
  Arena *arena = &f->out.arena;
  if (sum->count < 2 || sum->constant) return;
  SourceType *types = arena_alloc(arena, ((size_t)sum->count + 1) * sizeof *types);
  types->bytes = sum->terms->scale;
  for (int i = 1; i <= sum->count; i++) {
    const size_t bytes = i < sum->count ? sum->terms[i].scale : f->ptx->variables.items[home].bytes;
    if (!types[i - 1].bytes || bytes % types[i - 1].bytes) return;
    types[i] =
        (SourceType){SOURCE_ARRAY, bytes, &types[i - 1], .length = bytes / types[i - 1].bytes};
  }
  Text name = {0};
  ptx_source_name(f->ptx->variables.items[home].name, &name);
  const SourceHolder holder = {arena_string(arena, name.data, name.len), &types[sum->count],
                               .home = home};
  if (try_holder(f, &holder, sum)) add_holder(f, arena_copy(arena, &holder, sizeof holder));
  free(name.data);
}

static bool has_holder(const Finder *f, int home) {
  return map_get(&f->first_links, (Span){0}, key_of(home, false, 0)) >= 0;
}

/* The variable behind the stack pointer or a name, or -1. */
static int home_of(const Finder *f, const PtxOperand *operand) {
  operand = ptx_original(&f->data, operand);
  return operand->kind == OPERAND_VARIABLE ? operand->id : -1;
}

static void add_term(const Finder *f, const PtxOperand *offset, Sum *sum) {
  const PtxInstr *scaler = ptx_definer(&f->data, offset);
  const PtxOperand *factor = scaler && scaler->operand_count == 3 ? &scaler->operands[2] : NULL;
  const bool scales = factor && factor->kind == OPERAND_INTEGER &&
                      scaler->operands[1].kind == OPERAND_REGISTER &&
                      (scaler->op == OP_SHL || scaler->op == OP_MUL);
  sum->terms[sum->count].index = scales ? &scaler->operands[1] : offset;
  sum->terms[sum->count++].scale = !scales                ? 1
                                   : scaler->op == OP_SHL ? (uint64_t)1 << (factor->value & 63)
                                                          : (uint64_t)factor->value;
}

/* Goes back from an address through the sums that made it. */
static void trace_address(Finder *f, const PtxInstr *user, const PtxOperand *at) {
  Sum sum = {.user = user, .constant = at->is_address ? at->value : 0};
  for (int links = 0; links < MAX_LINKS && sum.count < MAX_STEPS; links++) {
    EACH_HOLDER (holder, f, at->text, f->function)
      if (holder->register_name && try_holder(f, holder, &sum)) return;
    if (at->kind == OPERAND_VARIABLE) {
      if (f->is_learning && !has_holder(f, at->id)) learn_shape(f, at->id, &sum);
      try_memory(f, at->id, at->is_address ? 0 : at->value, false, sum);
      return;
    }
    const PtxInstr *maker = ptx_definer(&f->data, at);
    if (!maker || maker->operand_count < 2) return;
    const PtxOperand *last = &maker->operands[maker->operand_count - 1];
    at = &maker->operands[1];
    if (maker->op == OP_LD) {
      try_memory(f, home_of(f, at), at->value, true, sum);
      return;
    }
    if (maker->op == OP_ADD && last->kind == OPERAND_INTEGER && span_is(at->text, "%SP")) {
      try_memory(f, home_of(f, at), last->value, false, sum);
      return;
    }
    if (maker->op == OP_ADD && last->kind == OPERAND_INTEGER)
      sum.constant += last->value;
    else if (maker->op == OP_ADD)
      add_term(f, last, &sum);
    else if (maker->op != OP_MOV && maker->op != OP_CVTA && maker->op != OP_CVT)
      return;
  }
}

/* An atomic is a call, and its address the first argument. */
static const PtxOperand *address_used_by(const Finder *f, const PtxInstr *instr,
                                         const PtxInstr *end) {
  const PtxVariable *param = ptx_named_param(f->ptx, instr);
  if (!param) return ptx_does(instr, DOES_MOVE) ? ptx_address(instr, 0) : NULL;
  const PtxInstr *next = instr;
  while (next + 1 < end && next->op == OP_ST) next++;
  PtxCall call;
  const bool is_atomics = instr->op == OP_ST && ptx_call(f->ptx, next, &call) && call.callee &&
                          call.args->count &&
                          &f->ptx->variables.items[call.args->items[0].id] == param &&
                          strcasestr(call.callee->name, "atomic");
  return is_atomics ? &instr->operands[1] : NULL;
}

static bool has_text(const Finder *f, int location) {
  const int file = location < 0 ? -1 : f->ptx->locations.items[location].file;
  return (size_t)file < f->ptx->files.count && f->ptx->files.items[file] &&
         *sources_text(f->sources, f->ptx->files.items[file]);
}

static void read_function(Finder *f, int id) {
  const PtxFunction *function = &f->ptx->functions.items[id];
  if (!function->instrs.count || !has_text(f, function->instrs.items->location)) return;
  f->data = ptx_dataflow(f->ptx, function);
  f->function = id;
  for (int pass = 0; pass < 2; pass++) {
    f->is_learning = !pass;
    VEC_EACH (instr, function->instrs) {
      const PtxOperand *address =
          address_used_by(f, instr, function->instrs.items + function->instrs.count);
      if (address && has_text(f, instr->location)) trace_address(f, instr, address);
    }
  }
  ptx_dataflow_free(&f->data);
}

Subscripts subscripts_find(const PtxModule *ptx, const DebugInfo *info, const Sources *sources) {
  Finder f = {ptx, sources, .files = mem_alloc(ptx->files.count, sizeof(Tokens))};
  for (size_t i = info->holders.count; i--;) add_holder(&f, &info->holders.items[i]);
  for (size_t id = 0; id < ptx->functions.count; id++) read_function(&f, (int)id);
  for (size_t i = 0; i < ptx->files.count; i++) free(f.files[i].items);
  free(f.files);
  free(f.links.items);
  map_free(&f.first_links);
  return f.out;
}

void subscripts_free(Subscripts *subscripts) {
  free(subscripts->list.items);
  arena_free(&subscripts->arena);
}
