#include "model/finding.h"

#include <string.h>

#define X(id, name, is_warning) [id] = (name),
const char *const finding_kind_names[FINDING_KIND_COUNT] = {FINDING_KINDS(X)};
#undef X

#define X(id, name, is_warning) [id] = (is_warning),
static const bool ALWAYS_A_WARNING[FINDING_KIND_COUNT] = {FINDING_KINDS(X)};
#undef X

#define X(id, kind, name) [id] = (name),
const char *const finding_cause_names[CAUSE_COUNT] = {FINDING_CAUSES(X)};
#undef X

#define X(id, kind, name) [id] = (kind),
static const FindingKind KINDS[CAUSE_COUNT] = {FINDING_CAUSES(X)};
#undef X

FindingKind finding_kind(const Finding *finding) { return KINDS[finding->cause]; }

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_names(const char *a, const char *b) { return strcmp(a ? a : "", b ? b : ""); }

/* What tells two mistakes apart when no line does. */
static int compare_unplaced(const Finding *a, const Finding *b) {
  int order = COMPARE(a->cause, b->cause);
  if (!order) order = COMPARE(a->first.action, b->first.action);
  if (!order) order = COMPARE(a->array.space, b->array.space);
  if (!order) order = COMPARE(a->array.bytes, b->array.bytes);
  if (!order) order = COMPARE(a->array.local.offset_bytes, b->array.local.offset_bytes);
  return order ? order : compare_names(a->array.local.variable, b->array.local.variable);
}

static int compare_keys(const Finding *a, const Finding *b) {
  int order = a->first.at.line - b->first.at.line;
  if (!order) order = COMPARE(finding_kind(a), finding_kind(b));
  if (!order) order = compare_names(a->first.at.file, b->first.at.file);
  if (!order) order = compare_names(a->array.name, b->array.name);
  if (!order) order = a->is_waived - b->is_waived;
  return order || a->first.at.line ? order : compare_unplaced(a, b);
}

static Finding *findings_match(const Findings *findings, const Finding *finding) {
  VEC_EACH (entry, findings->list)
    if (!compare_keys(entry, finding)) return entry;
  return NULL;
}

static void own_string(Findings *findings, const char **string) {
  if (*string) *string = arena_string(&findings->arena, *string, strlen(*string));
}

static void own_party(Findings *findings, Party *party) {
  if (party->grid) {
    GridLabel *grid = arena_copy(&findings->arena, party->grid, sizeof *grid);
    own_string(findings, &grid->name);
    own_string(findings, &grid->launched_at.file);
    party->grid = grid;
  }
  own_string(findings, &party->at.file);
  for (int i = 0; i < MAX_CALLS; i++) own_string(findings, &party->calls[i].file);
}

static Finding own(Findings *findings, Finding finding) {
  own_party(findings, &finding.first);
  own_party(findings, &finding.second);
  own_string(findings, &finding.array.name);
  own_string(findings, &finding.array.element_type);
  own_string(findings, &finding.array.local.variable);
  own_string(findings, &finding.text);
  own_string(findings, &finding.via.file);
  if (finding.cause == CAUSE_DIVERGENT) {
    own_string(findings, &finding.callers.first.file);
    own_string(findings, &finding.callers.second.file);
  }
  return finding;
}

static bool is_waived_at(const Sources *sources, const Party *party, const char *kind) {
  bool is_waived = sources_waive(sources, party->at, kind);
  for (int i = 0; i < MAX_CALLS; i++) is_waived |= sources_waive(sources, party->calls[i], kind);
  return is_waived;
}

/* A launch that was stopped has not done its work, whatever a comment says. */
static bool is_waived(const Sources *sources, const Finding *finding) {
  const char *kind = finding_kind_names[finding_kind(finding)];
  return sources && sources->waivers.count && finding_kind(finding) != FINDING_TIMEOUT &&
         (is_waived_at(sources, &finding->first, kind) ||
          is_waived_at(sources, &finding->second, kind));
}

/* Some races are also plain ones, but no barrier would mend them. */
static int precision_of(const Finding *finding) {
  return finding->cause == CAUSE_IN_FLIGHT
             ? 2
             : finding->cause == CAUSE_UNRELEASED || finding->cause == CAUSE_UNSTARTED ||
                   (finding->cause == CAUSE_PROXY && !finding->is_warning &&
                    !finding->race.has_tile) +
                       (finding->cause == CAUSE_RACE && finding->race.has_tile);
}

static bool speaks_better(const Finding *new, const Finding *old) {
  if (new->is_warning != old->is_warning) return old->is_warning;
  if (precision_of(new) != precision_of(old)) return precision_of(new) > precision_of(old);
  return thread_precedes(new->first.who, old->first.who);
}

size_t findings_add(Findings *findings, const Finding *finding) {
  Finding new = *finding;
  new.is_warning |= ALWAYS_A_WARNING[finding_kind(&new)];
  new.is_waived = is_waived(findings->sources, &new);
  Finding *entry = findings_match(findings, &new);
  if (!entry) {
    VEC_PUSH(findings->list, own(findings, new));
    return findings->list.count - 1;
  }
  const Finding old = *entry;
  if (speaks_better(&new, &old)) *entry = own(findings, new);
  entry->count = old.count + new.count;
  if (old.has_offset && new.has_offset) {
    entry->least_offset_bytes = MIN(old.least_offset_bytes, new.least_offset_bytes);
    entry->greatest_offset_bytes = MAX(old.greatest_offset_bytes, new.greatest_offset_bytes);
  }
  if (finding_kind(entry) == FINDING_RACE) {
    entry->race.apart = MAX(old.race.apart, new.race.apart);
    entry->race.has_two_writers = old.race.has_two_writers || new.race.has_two_writers;
  }
  return (size_t)(entry - findings->list.items);
}

static bool is_inner_overrun(const Finding *finding) {
  return finding->cause == CAUSE_ROW || finding->cause == CAUSE_MEMBER;
}

static bool has_party_at(const Finding *finding, SourceLine at) {
  return finding->first.at.line == at.line || finding->second.at.line == at.line;
}

static bool repeats(const Finding *finding, const Finding *other) {
  if (finding_kind(finding) != finding_kind(other) || finding->is_waived != other->is_waived)
    return false;
  if (is_inner_overrun(finding))
    return !other->is_warning && has_party_at(other, finding->first.at);
  return other->cause == CAUSE_IN_FLIGHT && finding->cause != CAUSE_IN_FLIGHT &&
         (finding->race.has_copy || finding->race.has_tile) &&
         !compare_names(finding->array.name, other->array.name) &&
         has_party_at(finding, other->second.at);
}

void findings_prune(Findings *findings) {
  for (size_t i = findings->list.count; i--;) {
    bool is_repeat = false;
    VEC_EACH (other, findings->list) is_repeat |= repeats(&findings->list.items[i], other);
    if (is_repeat) findings->list.items[i] = findings->list.items[--findings->list.count];
  }
}

static bool is_local(const Finding *finding) {
  return finding->has_array && finding->array.space == SPACE_LOCAL;
}

/* The optimiser moves lines, so a second finding of one kind in one buffer is taken to be the first
 * again. */
static bool is_like(const Finding *a, const Finding *b) {
  const char *first = a->array.name, *second = b->array.name;
  return finding_kind(a) == finding_kind(b) && a->is_waived == b->is_waived &&
         (first && second ? !strcmp(first, second)
                          : first == second || (is_local(a) && is_local(b)));
}

void findings_add_unoptimised(Findings *findings, const Findings *more) {
  const size_t known = findings->list.count;
  VEC_EACH (finding, more->list) {
    size_t i = 0;
    while (i < known && !is_like(&findings->list.items[i], finding)) i++;
    if (i == known)
      findings_add(findings, finding);
    else if (findings->list.items[i].is_warning && !finding->is_warning &&
             finding->cause == CAUSE_ALIAS) /* the optimiser has dropped the read that goes wrong */
      findings->list.items[i] = own(findings, *finding);
  }
  findings_prune(findings);
}

static int errors_first(const void *left, const void *right) {
  const Finding *a = left, *b = right;
  return a->is_warning != b->is_warning ? a->is_warning - b->is_warning : compare_keys(a, b);
}

void findings_sort(Findings *findings) {
  if (findings->list.count)
    qsort(findings->list.items, findings->list.count, sizeof(Finding), errors_first);
}

bool findings_have_error(const Findings *findings) {
  VEC_EACH (entry, findings->list)
    if (!entry->is_warning && !entry->is_waived) return true;
  return false;
}

bool findings_were_cut_short(const Findings *findings) {
  VEC_EACH (entry, findings->list)
    if (finding_kind(entry) == FINDING_TIMEOUT || finding_kind(entry) == FINDING_STACK_OVERFLOW)
      return true;
  return false;
}

void findings_free(Findings *findings) {
  free(findings->list.items);
  arena_free(&findings->arena);
  *findings = (Findings){.sources = findings->sources};
}
