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

/* The first ".shared" that is in no comment, or NULL. */
static const char *find_shared(const char *at, const char *to) {
  while (at && at < to && strncmp(at, ".shared", strlen(".shared")) != 0) {
    const char *closer = *at != '/' ? NULL : at[1] == '/' ? "\n" : at[1] == '*' ? "*/" : NULL;
    at = closer ? strstr(at + 2, closer) : at;
    if (at) at += closer ? strlen(closer) : 1;
  }
  return at && at < to ? at : NULL;
}

/* A function's shared variables are declared outside its
 * twin instead, where the helpers can name them too. */
void emit_gap(Rewriter *r, const char *from, const char *to) {
  for (const char *at; (at = find_shared(from, to));) {
    const char *end = memchr(at, ';', (size_t)(to - at));
    if (!end) break;
    text_add(r->out, from, (size_t)(at - from));
    from = end + 1;
  }
  text_add(r->out, from, (size_t)(to - from));
}

void emit_tag(Rewriter *r, const char *to) {
  if (r->function->is_kernel)
    words_load(r, to, (GuardWord){.kind = WORD_TAG});
  else
    emit(r, "ld.local.u64 %s, [%%g_context+%zu];", to, offsetof(Context, tag));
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
  site.at = ptx_user_line(r->module, instr->location, r->options->toolkit_folder);
  VEC_EACH (known, kernel->sites)
    if (known->at.line == site.at.line && known->at.file == site.at.file &&
        known->cause == site.cause && known->is_access == site.is_access &&
        known->is_plain == site.is_plain && known->action == site.action &&
        known->condition == site.condition && known->access_bytes == site.access_bytes &&
        known->origin.kind == site.origin.kind &&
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

void emit_share_faults(Rewriter *r) {
  emit(r, "st.local.u32 [%%g_context+%zu], %%g_faults;", offsetof(Context, faults));
}

void emit_take_faults(Rewriter *r) {
  emit(r, "ld.local.u32 %%g_faults, [%%g_context+%zu];", offsetof(Context, faults));
}

/* There is no branch here, since each one slows both the kernel and the assembler. */
void emit_fault_unless(Rewriter *r, const char *good, const char *record, const char *base,
                       const char *size) {
  const char *const details[] = {"%g_a", base, size};
  emit(r,
       good ? "setp.lt.and.u32 %%g_first, %%g_faults, %d, !%s;"
            : "setp.lt.u32 %%g_first, %%g_faults, %d;",
       FAULT_UNIT, good);
  if (r->holds_offset) emit(r, "@%%g_first mov.u64 %%g_where, %%g_a;");
  for (size_t i = r->holds_offset; i < COUNT_OF(details) && details[i]; i++)
    emit(r, "@%%g_first st.local.u64 [%%g_context+%zu], %s;",
         offsetof(Context, first_fault) + 16 * i, details[i]);
  if (*record == '%')
    emit(r,
         "@%%g_first mad.lo.u32 %%g_faults, %s, %d, %%g_faults; @%%g_first add.u32 %%g_faults, "
         "%%g_faults, %d;",
         record, FAULT_UNIT, FAULT_UNIT);
  else
    emit(r, "@%%g_first add.u32 %%g_faults, %%g_faults, %ld;",
         (strtol(record, NULL, 10) + 1) * FAULT_UNIT);
}

void emit_fault(Rewriter *r, const char *record) {
  emit_fault_unless(r, NULL, record, "%g_b", "%g_s");
}

void emit_leave(Rewriter *r) {
  emit(r, GUARD_LEAVE ": setp.lt.u32 %%g_p, %%g_faults, %d; @%%g_p exit;", FAULT_UNIT);
  emit(r, "div.u32 %%g_w, %%g_faults, %d; sub.u32 %%g_w, %%g_w, 1; cvt.u64.u32 %%g_t, %%g_w;",
       FAULT_UNIT);
  const char *const details[] = {"%g_a", "%g_b", "%g_s"};
  for (size_t i = 0; i < COUNT_OF(details); i++)
    emit(r, "ld.local.u64 %s, [%%g_context+%zu];", details[i],
         offsetof(Context, first_fault) + 16 * i);
  emit_tag(r, "%g_n");
  emit_helper_call(r, "record", NULL, "%g_state", "%g_t", "%g_a", "%g_b", "%g_s", "%g_n", NULL);
  emit(r, "exit;");
}

void emit_stop(Rewriter *r, const PtxInstr *instr, GuardSite site) {
  emit(r, "mov.u64 %%g_a, 0; mov.u64 %%g_b, 0; mov.u64 %%g_s, 0;");
  emit_fault(r, emit_string(r, "%d", 2 * emit_site(r, instr, site)));
  emit(r, "bra " GUARD_LEAVE ";");
}

void emit_poll(Rewriter *r, const PtxInstr *instr) {
  const int site = emit_site(r, instr, (GuardSite){.cause = CAUSE_LOOP});
  const size_t count_at =
      offsetof(DeviceState, records) + offsetof(FaultRecord, count) +
      2 * sizeof(FaultRecord) * (((size_t)site + r->kernel->first_site) % MAX_SITES);
  emit_tag(r, "%g_t");
  emit(r, "ld.volatile.global.v2.u32 {%%g_w, %%g_v}, [%%g_state]; setp.eq.u32 %%g_ok, %%g_w, 0;");
  emit(r,
       "cvt.u32.u64 %%g_w, %%g_t; setp.eq.u32 %%g_p, %%g_v, %%g_w; @%%g_p add.u32 %%g_faults, "
       "%%g_faults, 1;");
  emit(r,
       "setp.ge.u32 %%g_p, %%g_faults, %d; @%%g_p st.volatile.global.u32 [%%g_state+%zu], %%g_w;",
       FAULT_UNIT, offsetof(StateHeader, faulted_tag));
  emit(r, "@%%g_p add.u32 %%g_faults, %%g_faults, %d;", OWN_FAULT_POLLS);
  emit(r, "mov.u32 %%g_w, 0; @!%%g_ok ld.volatile.global.u32 %%g_w, [%%g_state+%zu];", count_at);
  emit(r, "setp.gt.or.u32 %%g_p, %%g_w, %d, %%g_ok; mov.u64 %%g_a, 0;", MAX_STOPPED_COUNT);
  emit_fault_unless(r, "%g_p", emit_string(r, "%d", 2 * site), NULL, NULL);
  emit(r,
       "and.b32 %%g_w, %%g_faults, %d; setp.gt.or.u32 %%g_p, %%g_w, %d, !%%g_ok; @%%g_p "
       "bra " GUARD_LEAVE ";",
       FAULT_UNIT - 1, MAX_POLLS);
}

void emit_refuel(Rewriter *r, const PtxInstr *instr) {
  emit_poll(r, instr);
  emit(r, "mov.u32 %%g_fuel, %d;", POLL_FUEL);
}

void emit_unchecked(Rewriter *r, const PtxInstr *instr) {
  if (!r->kernel->unchecked.len) r->kernel->unchecked = instr->name;
}
