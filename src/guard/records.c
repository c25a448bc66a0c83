/* Turns what guarded threads have recorded into findings. */
#include "base/interrupt.h"
#include "guard/layout.h"

#define SIGN_BIT ((uint64_t)1 << 63)

static void name_array(const Guard *guard, const GuardedKernel *kernel,
                       const LaunchRequest *request, const GuardSite *site,
                       const FaultRecord *record, Finding *finding, Text *name) {
  const PtxModule *ptx = guard->original;
  const bool is_named = site->origin.kind == ORIGIN_VARIABLE || site->origin.kind == ORIGIN_LOCAL;
  const uint32_t id = is_named ? (uint32_t)site->origin.id : record->variable - 1;
  const PtxVariable *variable = id < ptx->variables.count ? &ptx->variables.items[id] : NULL;
  finding->has_array = record->base || is_named;
  finding->array = (ArrayLabel){.bytes = record->size,
                                .space = variable           ? variable->space
                                         : record->variable ? SPACE_LOCAL
                                                            : SPACE_GLOBAL};
  if (is_named && variable && variable->space == SPACE_LOCAL)
    finding->array.local = (LocalPlace){variable->name, site->origin.offset_bytes};
  if (variable && variable->space != SPACE_LOCAL && variable->space != SPACE_PARAM) {
    ptx_source_name(variable->name, name);
    finding->array.name = name->data;
    finding->array.is_dynamic = variable->space == SPACE_SHARED && variable->is_extern;
  }
  for (int i = ptx->functions.items[kernel->original].header.param_count; !variable && i--;) {
    if (!kernel->is_pointer[i]) continue;
    const ArrayArgument *given = &request->arrays[i];
    if (site->origin.kind == ORIGIN_PARAM
            ? site->origin.id == i
            : record->base && given->address == record->base && given->label.bytes == record->size)
      finding->array = given->label, finding->has_array = true;
  }
}

/* A thread leaves out the bounds that the host knows too. */
static void fill_in_bounds(const Guard *guard, const LaunchRequest *request, PtxOrigin origin,
                           FaultRecord *record) {
  if (origin.kind == ORIGIN_PARAM) {
    record->base = request->arrays[origin.id].address;
    record->size = request->arrays[origin.id].label.bytes;
    record->variable = 0;
  } else if (origin.kind == ORIGIN_LOCAL) {
    record->size = origin.bytes;
  } else if (origin.kind == ORIGIN_VARIABLE) {
    const PtxVariable *variable = &guard->original->variables.items[origin.id];
    record->base = NULL_RANGE;
    record->size = variable->space == SPACE_SHARED && variable->is_extern
                       ? request->shape.shared_bytes
                       : variable->bytes;
  }
}

void records_add_finding(const Guard *guard, const GuardedKernel *kernel,
                         const LaunchRequest *request, size_t number, FaultRecord given) {
  const size_t place = (number / 2 + MAX_SITES - kernel->first_site) % MAX_SITES;
  if (place >= kernel->sites.count) return;
  const GuardSite *site = &kernel->sites.items[place];
  const FaultRecord *record = &given;
  fill_in_bounds(guard, request, site->origin, &given);
  const bool is_misaligned = number % 2 || (site->is_plain && site->access_bytes <= record->size &&
                                            record->offset <= record->size - site->access_bytes);
  const uint64_t thread = ~record->inverted_thread, address = record->base + record->offset;
  Finding finding = {.cause = is_misaligned ? CAUSE_MISALIGNED : site->cause,
                     .by_guard = true,
                     .first = {.at = site->at,
                               .has_action = site->is_access,
                               .has_thread = true,
                               .action = site->action,
                               .who = {thread >> 10, thread & 1023}},
                     .count = record->count,
                     .access_bytes = site->access_bytes};
  Text name = {0};
  if (site->cause == CAUSE_LOOP && interrupt_pending()) finding.cause = CAUSE_INTERRUPT;
  if (site->cause == CAUSE_ASSERT) finding.text = site->condition;
  if (site->cause == CAUSE_STACK_OVERFLOW) finding.stack.depth = (int)record->offset;
  if (site->cause == CAUSE_RANK) {
    finding.row.index = (int64_t)record->offset, finding.row.length = (int64_t)record->size;
  } else if (site->is_access) {
    finding.align_bytes = site->align_bytes;
    name_array(guard, kernel, request, site, record, &finding, &name);
    finding.has_offset = true;
    finding.offset_bytes = (int64_t)record->offset;
    finding.least_offset_bytes = (int64_t)(~record->inverted_least ^ SIGN_BIT);
    finding.greatest_offset_bytes = (int64_t)(record->greatest ^ SIGN_BIT);
    const bool is_null =
        finding.array.space == SPACE_GLOBAL &&
        (record->base ? address < NULL_RANGE >> 8
                      : finding.has_array || address + NULL_RANGE < 2 * NULL_RANGE);
    if (finding.cause == CAUSE_RANGE)
      finding.cause = is_null ? CAUSE_NULL : finding.has_array ? CAUSE_RANGE : CAUSE_WILD;
  }
  findings_add(request->findings, &finding);
  free(name.data);
}
