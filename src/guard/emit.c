/* Pieces of PTX that the whole rewriter uses. */
#include <string.h>

#include "guard/rewriter.h"

void emit(Rewriter *r, const char *format, ...) {
  va_list args;
  va_start(args, format);
  text_vformat(r->out, format, args);
  va_end(args);
  text_put(r->out, "\n\t");
}

const char *emit_string(Rewriter *r, const char *format, ...) {
  Text text = {0};
  va_list args;
  va_start(args, format);
  text_vformat(&text, format, args);
  va_end(args);
  const char *kept = arena_string(r->arena, text.data, text.len);
  free(text.data);
  return kept;
}

const char *emit_label(Rewriter *r) { return emit_string(r, "$guard_%d", r->labels++); }

void emit_skip(Rewriter *r, const PtxInstr *instr, const char *label) {
  if (ptx_is_predicated(instr))
    emit(r, "@%s%.*s bra %s;", instr->predicate.negated ? "" : "!",
         SPAN_ARGS(instr->predicate.text), label);
}

void emit_helper_call(Rewriter *r, const char *name, const char *result, ...) {
  Text list = {0};
  va_list args;
  va_start(args, result);
  emit(r, "{");
  int count = 0;
  for (const char *arg; (arg = va_arg(args, const char *)); count++) {
    emit(r, ".param .b64 g_arg%d; st.param.b64 [g_arg%d], %s;", count, count, arg);
    text_format(&list, "%sg_arg%d", count ? ", " : "", count);
  }
  va_end(args);
  if (result) emit(r, ".param .align 16 .b8 g_result[16];");
  emit(r, "call %s%s$g%d, (%s);", result ? "(g_result), " : "", name, r->number, list.data);
  if (result) emit(r, "ld.param.v2.b64 %s, [g_result];", result);
  emit(r, "}");
  free(list.data);
}

int emit_site(Rewriter *r, const PtxInstr *instr, GuardSite site) {
  GuardedKernel *kernel = r->kernel;
  site.at = ptx_user_line(r->module, instr->location, r->toolkit_folder);
  VEC_EACH (known, kernel->sites)
    if (known->at.line == site.at.line && known->at.file == site.at.file &&
        known->cause == site.cause && known->is_access == site.is_access &&
        known->action == site.action && known->condition == site.condition &&
        known->access_bytes == site.access_bytes && known->origin.kind == site.origin.kind &&
        known->origin.offset_bytes == site.origin.offset_bytes &&
        (site.origin.kind == ORIGIN_TRACKED || known->origin.id == site.origin.id))
      return (int)(known - kernel->sites.items);
  /* The last site stands for all that there is no room for. */
  if (kernel->sites.count == MAX_SITES - 1)
    site = (GuardSite){
        .cause = CAUSE_RANGE, .is_access = true, .action = ACCESS_READ, .access_bytes = 1};
  if (kernel->sites.count < MAX_SITES) VEC_PUSH(kernel->sites, site);
  return (int)kernel->sites.count - 1;
}

static void load_faults(Rewriter *r) {
  if (r->has_context)
    emit(r, "ld.local.u32 %%g_faults, [%%g_context+%zu];", offsetof(Context, faults));
}

static void store_faults(Rewriter *r) {
  if (r->has_context)
    emit(r, "st.local.u32 [%%g_context+%zu], %%g_faults;", offsetof(Context, faults));
}

/* The count goes up in twos, and its lowest bit says that the thread has faulted itself. There is
 * no branch here, since each one slows the assembler. */
void emit_fault(Rewriter *r, const char *record) {
  const size_t kept = offsetof(Context, first_fault);
  load_faults(r);
  emit(r, "and.b32 %%g_w, %%g_faults, 1; setp.eq.u32 %%g_p, %%g_w, 0;");
  emit(r, "add.u32 %%g_faults, %%g_faults, 2; or.b32 %%g_faults, %%g_faults, 1;");
  store_faults(r);
  emit(r, "@%%g_p st.local.u64 [%%g_context+%zu], %s;", kept, record);
  emit(r, "@%%g_p st.local.u64 [%%g_context+%zu], %%g_a;", kept + 16);
  emit(r, "@%%g_p st.local.u64 [%%g_context+%zu], %%g_b;", kept + 32);
  emit(r, "@%%g_p st.local.u64 [%%g_context+%zu], %%g_s;", kept + 48);
}

void emit_leave(Rewriter *r) {
  const size_t kept = offsetof(Context, first_fault);
  emit(r, GUARD_LEAVE ":");
  load_faults(r);
  emit(r, "and.b32 %%g_w, %%g_faults, 1; setp.eq.u32 %%g_p, %%g_w, 0; @%%g_p exit;");
  const char *const fields[] = {"%g_t", "%g_a", "%g_b", "%g_s"};
  for (size_t i = 0; i < COUNT_OF(fields); i++)
    emit(r, "ld.local.u64 %s, [%%g_context+%zu];", fields[i], kept + 16 * i);
  emit_helper_call(r, "record", NULL, "%g_state", "%g_t", "%g_a", "%g_b", "%g_s", NULL);
  emit(r, "exit;");
}

void emit_stop(Rewriter *r, const PtxInstr *instr, GuardSite site) {
  emit(r, "mov.u64 %%g_a, 0; mov.u64 %%g_b, 0; mov.u64 %%g_s, 0;");
  emit_fault(r, emit_string(r, "%d", 2 * emit_site(r, instr, site)));
  emit(r, "bra " GUARD_LEAVE ";");
}

void emit_poll(Rewriter *r, const PtxInstr *instr) {
  const char *goes_on = emit_label(r), *stays = emit_label(r);
  emit(r,
       "ld.volatile.global.v2.u32 {%%g_w, %%g_v}, [%%g_state]; setp.eq.u32 %%g_p, %%g_w, 0; @%%g_p "
       "bra %s;",
       stays);
  const GuardSite site = {.cause = CAUSE_LOOP};
  const size_t count_at = offsetof(DeviceState, records) +
                          2 * sizeof(FaultRecord) * (size_t)emit_site(r, instr, site) +
                          offsetof(FaultRecord, count);
  emit(r,
       "ld.volatile.global.u32 %%g_w, [%%g_state+%zu]; setp.gt.u32 %%g_p, %%g_w, %d; @%%g_p "
       "bra " GUARD_LEAVE ";",
       count_at, MAX_STOPPED_COUNT);
  emit_stop(r, instr, site);
  emit(r, "%s:", stays);
  load_faults(r);
  emit(r,
       "and.b32 %%g_w, %%g_faults, 1; setp.ne.u32 %%g_p, %%g_w, 0; @%%g_p st.volatile.global.u32 "
       "[%%g_state+%zu], 1;",
       offsetof(StateHeader, has_fault));
  emit(r,
       "or.b32 %%g_v, %%g_v, %%g_w; setp.eq.u32 %%g_p, %%g_v, 0; @%%g_p bra %s; mad.lo.u32 %%g_v, "
       "%%g_w, %d, 2;",
       goes_on, 2 * FAULTS_PER_POLL);
  emit(r, "add.u32 %%g_faults, %%g_faults, %%g_v;");
  store_faults(r);
  emit(r, "setp.gt.u32 %%g_p, %%g_faults, %d; @%%g_p bra " GUARD_LEAVE ";", 2 * MAX_FAULTS);
  emit(r, "%s:", goes_on);
}

void emit_unchecked(Rewriter *r, const PtxInstr *instr) {
  if (!r->kernel->unchecked.len) r->kernel->unchecked = instr->name;
}
