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

static Finding own(Findings *findings, Finding finding) {
  own_string(findings, &finding.first.at.file);
  own_string(findings, &finding.second.at.file);
  own_string(findings, &finding.array.name);
  own_string(findings, &finding.array.element_type);
  own_string(findings, &finding.array.local.variable);
  if (finding.cause == CAUSE_ASSERT || finding.cause == CAUSE_CONVERSION)
    own_string(findings, &finding.condition);
  if (finding.cause == CAUSE_DIVERGENT) {
    own_string(findings, &finding.callers.first.file);
    own_string(findings, &finding.callers.second.file);
  }
  finding.is_warning |= ALWAYS_A_WARNING[finding_kind(&finding)];
  return finding;
}

size_t findings_add(Findings *findings, const Finding *finding) {
  Finding *entry = findings_match(findings, finding);
  if (!entry) {
    VEC_PUSH(findings->list, own(findings, *finding));
    return findings->list.count - 1;
  }
  const Finding old = *entry;
  const bool is_warning = finding->is_warning || ALWAYS_A_WARNING[finding_kind(finding)];
  /* A copy in flight races in the plain way too, but no barrier would mend it. */
  const bool was_in_flight = old.cause == CAUSE_IN_FLIGHT;
  if (is_warning != old.is_warning ? old.is_warning
      : (finding->cause == CAUSE_IN_FLIGHT) != was_in_flight
          ? !was_in_flight
          : thread_precedes(finding->first.who, old.first.who))
    *entry = own(findings, *finding);
  entry->count = old.count + finding->count;
  entry->least_offset_bytes = MIN(old.least_offset_bytes, finding->least_offset_bytes);
  entry->greatest_offset_bytes = MAX(old.greatest_offset_bytes, finding->greatest_offset_bytes);
  return (size_t)(entry - findings->list.items);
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
    if (!entry->is_warning) return true;
  return false;
}

void findings_free(Findings *findings) {
  free(findings->list.items);
  arena_free(&findings->arena);
  *findings = (Findings){0};
}
