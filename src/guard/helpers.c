/* The functions that a guarded kernel calls. Each kernel has its own, since naming a shared
 * variable is what makes a kernel pay for it. */
#include "guard/rewriter.h"

#define REGISTERS                                                                                 \
  ".reg .b64 %%g_a, %%g_b, %%g_s, %%g_t, %%g_state, %%x<8>; .reg .b32 %%g_w, %%y<6>; .reg .pred " \
  "%%q<3>;"

static bool is_nameable(const Rewriter *r, size_t id) {
  const PtxVariable *variable = &r->module->variables.items[id];
  if (variable->space == SPACE_SHARED) return r->reach.variables[id];
  return variable->function < 0 && variable->space != SPACE_PARAM &&
         (r->reach.variables[id] || (r->kernel->looks_up && r->is_pointed_at[id]));
}

static void variable_bounds(Rewriter *r, size_t id) {
  bounds_of_origin(r, (PtxOrigin){.kind = ORIGIN_VARIABLE, .id = (int)id}, "%g_b", "%g_s");
}

static void raise_field(Rewriter *r, size_t offset_bytes, const char *value) {
  emit(r,
       "ld.volatile.global.u64 %%x4, [%%x0+%zu]; setp.gt.u64 %%q0, %s, %%x4; @%%q0 "
       "red.global.max.u64 [%%x0+%zu], %s;",
       offset_bytes, value, offset_bytes, value);
}

/* Returns from the helper unless the record is this launch's. Leaves the tag in %y4. */
static void claim_record(Rewriter *r) {
  emit(r, "ld.param.b64 %%x2, [p5]; cvt.u32.u64 %%y4, %%x2;");
  if (!r->options->is_for_program) return;
  const size_t tag = offsetof(FaultRecord, tag), latest = offsetof(FaultRecord, latest_tag);
  emit(r, "ld.volatile.global.u32 %%y0, [%%x0+%zu]; setp.eq.u32 %%q0, %%y0, 0;", tag);
  emit(r, "@%%q0 atom.global.cas.b32 %%y0, [%%x0+%zu], 0, %%y4;", tag);
  emit(r, "setp.eq.u32 %%q0, %%y0, 0; setp.eq.or.u32 %%q0, %%y0, %%y4, %%q0; @%%q0 bra $claimed;");
  emit(r, "ld.volatile.global.u32 %%y0, [%%x0+%zu]; setp.ge.u32 %%q0, %%y0, %%y4; @%%q0 ret;",
       latest);
  emit(r, "atom.global.max.u32 %%y0, [%%x0+%zu], %%y4; setp.lt.u32 %%q0, %%y0, %%y4;", latest);
  emit(r, "@%%q0 red.global.add.u32 [%%x0+%zu], 1; ret; $claimed:", offsetof(FaultRecord, others));
}

/* record(state, number, offset, base, size, tag): counts the thread, and keeps the details if it is the
 * lowest so far. If another launch has the record, it only counts the launch. */
static void emit_record(Rewriter *r) {
  emit(r,
       ".func record$g%d(.param .b64 p0, .param .b64 p1, .param .b64 p2, .param .b64 p3, .param "
       ".b64 p4, .param .b64 p5) {",
       r->number);
  emit(r, REGISTERS
       " ld.param.b64 %%g_state, [p0]; ld.param.b64 %%x1, [p1]; ld.param.b64 %%g_a, [p2];");
  emit(r, "add.u64 %%x1, %%x1, %u; and.b64 %%x1, %%x1, %d;", 2 * r->kernel->first_site,
       2 * MAX_SITES - 1);
  emit(r, "mad.lo.u64 %%x0, %%x1, %zu, %%g_state; add.u64 %%x0, %%x0, %zu;", sizeof(FaultRecord),
       offsetof(DeviceState, records));
  claim_record(r);
  emit(r,
       "activemask.b32 %%y0; cvt.u32.u64 %%y1, %%x1; match.any.sync.b32 %%y0, %%y1, %%y0; mov.u32 "
       "%%y1, %%lanemask_lt;");
  emit(r,
       "and.b32 %%y1, %%y1, %%y0; setp.eq.u32 %%q1, %%y1, 0; popc.b32 %%y0, %%y0; cvt.u64.u32 "
       "%%x2, %%y0;");
  emit(r, "@%%q1 red.global.add.u64 [%%x0+%zu], %%x2;", offsetof(FaultRecord, count));
  emit(r, "xor.b64 %%x2, %%g_a, 0x8000000000000000; not.b64 %%x3, %%x2;");
  raise_field(r, offsetof(FaultRecord, greatest), "%x2");
  raise_field(r, offsetof(FaultRecord, inverted_least), "%x3");
  emit(r,
       "@!%%q1 ret; mov.u32 %%y0, %%ctaid.z; mov.u32 %%y1, %%nctaid.y; mov.u32 %%y2, %%ctaid.y; "
       "mad.lo.u32 %%y0, %%y0, %%y1, %%y2;");
  emit(r,
       "mov.u32 %%y1, %%nctaid.x; mov.u32 %%y2, %%ctaid.x; cvt.u64.u32 %%x2, %%y2; mad.wide.u32 "
       "%%x2, %%y0, %%y1, %%x2;");
  emit(r,
       "mov.u32 %%y0, %%tid.z; mov.u32 %%y1, %%ntid.y; mov.u32 %%y2, %%tid.y; mad.lo.u32 %%y0, "
       "%%y0, %%y1, %%y2;");
  emit(r,
       "mov.u32 %%y1, %%ntid.x; mov.u32 %%y2, %%tid.x; mad.lo.u32 %%y0, %%y0, %%y1, %%y2; "
       "cvt.u64.u32 %%x3, %%y0;");
  emit(r, "mad.lo.u64 %%x2, %%x2, 1024, %%x3; not.b64 %%x2, %%x2;");
  raise_field(r, offsetof(FaultRecord, inverted_thread), "%x2");
  emit(r, "@!%%q0 ret; ld.param.b64 %%x5, [p3]; ld.param.b64 %%x6, [p4]; mov.u32 %%y3, 0;");
  for (size_t id = 0; id < r->module->variables.count; id++) {
    if (!is_nameable(r, id)) continue;
    variable_bounds(r, id);
    emit(r, "setp.eq.u64 %%q0, %%g_b, %%x5; @%%q0 mov.u32 %%y3, %zu;", id + 1);
  }
  emit(r, "isspacep.local %%q0, %%x5; @%%q0 mov.u32 %%y3, 0xffffffff;");
  emit(r, "$lock: ld.volatile.global.u64 %%x4, [%%x0]; setp.gt.u64 %%q0, %%x4, %%x2; @%%q0 ret;");
  emit(r,
       "atom.global.exch.b32 %%y0, [%%x0+%zu], 1; setp.ne.u32 %%q0, %%y0, 0; @%%q0 bra $lock; "
       "membar.gl;",
       offsetof(FaultRecord, lock));
  emit(r, "ld.volatile.global.u64 %%x4, [%%x0]; setp.gt.u64 %%q0, %%x4, %%x2; @%%q0 bra $unlock;");
  emit(r, "st.volatile.global.u64 [%%x0+%zu], %%g_a; st.volatile.global.u64 [%%x0+%zu], %%x5;",
       offsetof(FaultRecord, offset), offsetof(FaultRecord, base));
  emit(r, "st.volatile.global.u64 [%%x0+%zu], %%x6; st.volatile.global.u32 [%%x0+%zu], %%y3;",
       offsetof(FaultRecord, size), offsetof(FaultRecord, variable));
  emit(r,
       "st.volatile.global.u32 [%%g_state+%zu], %%y4; ld.global.u64 %%x4, [%%g_state+%zu]; "
       "st.volatile.global.u32 [%%x4], 1;",
       offsetof(StateHeader, faulted_tag), offsetof(StateHeader, signal_address));
  emit(r, "$unlock: membar.gl; atom.global.exch.b32 %%y0, [%%x0+%zu], 0; ret;\n}",
       offsetof(FaultRecord, lock));
}

static void return_if_inside(Rewriter *r, const char *comparison) {
  emit(r, "sub.u64 %%x0, %%g_a, %%g_b; setp.%s.u64 %%q0, %%x0, %%g_s; @%%q0 bra $found;",
       comparison);
}

/* look_up(state, address, stack's base, stack's size) -> base, size. For an address that is in
 * nothing, the base is 0. */
static void emit_look_up(Rewriter *r) {
  emit(r,
       ".func (.param .align 16 .b8 bounds[16]) look_up$g%d(.param .b64 p0, .param .b64 p1, .param "
       ".b64 p2, .param .b64 p3) {",
       r->number);
  emit(r, REGISTERS " ld.param.b64 %%g_state, [p0]; ld.param.b64 %%g_a, [p1];");
  emit(r,
       "ld.param.b64 %%g_b, [p2]; ld.param.b64 %%g_s, [p3]; isspacep.local %%q0, %%g_a; @%%q0 bra "
       "$found;");
  if (r->reach.has_peers)
    emit(r,
         "isspacep.shared::cluster %%q0, %%g_a; mov.u32 %%y0, %%cluster_ctarank; @%%q0 mapa.u64 "
         "%%g_a, %%g_a, %%y0;");
  emit(r, "ld.global.u64 %%x1, [%%g_state+%zu]; ld.global.u64 %%x2, [%%x1+8];",
       offsetof(StateHeader, table_address));
  emit(r,
       "$search: shr.u64 %%x3, %%x2, 1; setp.eq.u64 %%q0, %%x3, 0; @%%q0 bra $searched; mad.lo.u64 "
       "%%x4, %%x3, 16, %%x1;");
  emit(r,
       "ld.global.u64 %%x5, [%%x4]; setp.le.u64 %%q0, %%x5, %%g_a; @%%q0 mov.u64 %%x1, %%x4; "
       "sub.u64 %%x2, %%x2, %%x3; bra $search;");
  emit(r,
       "$searched: ld.global.v2.u64 {%%g_b, %%g_s}, [%%x1]; setp.eq.u64 %%q0, %%g_b, 0; @%%q0 "
       "mov.u64 %%g_s, 0;");
  return_if_inside(r, "le");
  /* Variables may touch, so the end of one counts only if no other starts there. */
  for (int pass = 0; pass < 2; pass++) {
    for (size_t id = 0; id < r->module->variables.count; id++) {
      if (!is_nameable(r, id)) continue;
      variable_bounds(r, id);
      return_if_inside(r, pass ? "le" : "lt");
    }
  }
  if (r->reach.syncs_grid) {
    emit(r,
         "mov.u32 %%y0, %%envreg2; mov.u32 %%y1, %%envreg1; mov.b64 %%g_b, {%%y0, %%y1}; mov.u64 "
         "%%g_s, 64;");
    return_if_inside(r, "lt");
  }
  if (r->reach.reserves_shared) {
    emit(r,
         "mov.u32 %%y0, %%reserved_smem_offset_1; cvt.u64.u32 %%g_b, %%y0; cvta.shared.u64 %%g_b, "
         "%%g_b; mov.u64 %%g_s, 512;");
    return_if_inside(r, "lt");
  }
  emit(r, "ld.volatile.global.v2.u64 {%%g_b, %%g_s}, [%%g_state+%zu]; not.b64 %%g_b, %%g_b;",
       offsetof(StateHeader, inverted_heap_start));
  emit(r,
       "setp.ge.u64 %%q0, %%g_a, %%g_b; setp.le.and.u64 %%q0, %%g_a, %%g_s, %%q0; sub.u64 %%g_s, "
       "%%g_s, %%g_b; @%%q0 bra $found;");
  emit(r, "mov.u64 %%g_b, 0; ld.global.u64 %%g_s, [%%g_state+%zu];",
       offsetof(StateHeader, unknown_bytes));
  emit(r, "$found: st.param.v2.b64 [bounds], {%%g_b, %%g_s}; ret;\n}");
}

/* measure(address, base, size, limit) -> whether printf would leave the array, and at which offset. */
static void emit_measure(Rewriter *r) {
  emit(r,
       ".func (.param .align 16 .b8 verdict[16]) measure$g%d(.param .b64 p0, .param .b64 p1, "
       ".param .b64 p2, .param .b64 p3) {",
       r->number);
  emit(r, REGISTERS
       " ld.param.b64 %%g_a, [p0]; ld.param.b64 %%g_b, [p1]; ld.param.b64 %%g_s, [p2]; "
       "ld.param.b64 %%x1, [p3];");
  emit(r,
       "$next: sub.u64 %%x0, %%g_a, %%g_b; mov.u64 %%x2, 0; setp.eq.u64 %%q0, %%x1, 0; @%%q0 bra "
       "$done;");
  emit(r, "mov.u64 %%x2, 1; setp.ge.u64 %%q0, %%x0, %%g_s; @%%q0 bra $done; mov.u64 %%x2, 0;");
  emit(r,
       "ld.u8 %%y0, [%%g_a]; add.u64 %%g_a, %%g_a, 1; sub.u64 %%x1, %%x1, 1; setp.ne.u32 %%q0, "
       "%%y0, 0; @%%q0 bra $next;");
  emit(r, "$done: st.param.v2.b64 [verdict], {%%x2, %%x0}; ret;\n}");
}

void helpers_emit(Rewriter *r) {
  emit_record(r);
  if (r->kernel->looks_up) emit_look_up(r);
  if (r->reach.prints) emit_measure(r);
}
