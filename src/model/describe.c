/* Findings as plain data, which lua/cush/cuda/report.lua completes. */
#include "base/record.h"
#include "model/launch.h"

static void set_place(Text *out, const char *key, uint64_t number, const uint32_t sizes[3]) {
  record_open(out, key);
  record_integer(out, "x", (int64_t)(number % sizes[0]));
  record_integer(out, "y", (int64_t)(number / sizes[0] % sizes[1]));
  record_integer(out, "z", (int64_t)(number / sizes[0] / sizes[1]));
  record_close(out);
}

static void set_line(Text *out, SourceLine at) {
  record_string(out, "file", at.file);
  if (at.line) record_integer(out, "line", at.line);
}

static void set_nested_line(Text *out, const char *key, SourceLine at) {
  if (!at.line) return;
  record_open(out, key);
  set_line(out, at);
  record_close(out);
}

void launch_describe_shape(const LaunchShape *shape, Text *out) {
  const struct {
    const char *key;
    const uint32_t *sizes;
  } PARTS[] = {{"grid", shape->grid}, {"block", shape->block}, {"cluster", shape->cluster}};
  for (size_t i = 0; i < COUNT_OF(PARTS) - !shape->cluster[0]; i++) {
    record_open(out, PARTS[i].key);
    for (int axis = 0; axis < 3; axis++) record_integer(out, NULL, PARTS[i].sizes[axis]);
    record_close(out);
  }
  record_integer(out, "shared", (int64_t)shape->shared_bytes);
}

static void set_party(Text *out, const Party *party, const LaunchShape *shape) {
  if (party->grid && party->grid->launched_at.line) {
    record_open(out, "child");
    record_string(out, "name", party->grid->name);
    launch_describe_shape(shape = &party->grid->shape, out);
    set_line(out, party->grid->launched_at);
    record_close(out);
  }
  set_line(out, party->at);
  if (party->calls[0].line) {
    record_open(out, "calls");
    for (int i = 0; i < MAX_CALLS; i++) set_nested_line(out, NULL, party->calls[i]);
    record_close(out);
  }
  if (party->has_action) record_string(out, "action", access_action(party->action));
  if (!party->has_thread) return;
  set_place(out, "thread", party->who.thread, shape->block);
  set_place(out, "block", party->who.block, shape->grid);
}

static void set_array(Text *out, const ArrayLabel *array) {
  record_string(out, "buffer", array->name);
  record_open(out, "array");
  record_string(out, "space", ptx_space_names[array->space]);
  record_string(out, "element_type", array->element_type);
  record_integer(out, "element_bytes", (int64_t)array->element_bytes);
  record_integer(out, "bytes", (int64_t)array->bytes);
  record_boolean(out, "is_dynamic", array->is_dynamic);
  record_close(out);
}

static void set_race(Text *out, const Finding *f, const LaunchShape *shape) {
  static const char *const APART[] = {"warp", "block", "grid"};
  static const char *const WAITS[] = {"group", "mbarrier", "bulk-group", "warpgroup"};
  record_open(out, "race");
  if (f->first.grid) shape = &f->first.grid->shape;
  const bool is_in_cluster = f->cause != CAUSE_KIN && f->first.who.block != f->second.who.block &&
                             shape_place_of(shape, f->first.who.block).cluster ==
                                 shape_place_of(shape, f->second.who.block).cluster;
  record_string(out, "within", is_in_cluster ? "cluster" : APART[f->race.apart]);
  if (f->race.has_tile) record_boolean(out, "has_wgmma", true);
  if (f->race.is_of_parent) record_boolean(out, "is_of_parent", true);
  record_boolean(out, "has_two_writers", f->race.has_two_writers);
  record_boolean(out, "has_copy", f->race.has_copy);
  if (f->cause == CAUSE_IN_FLIGHT) record_string(out, "wait", WAITS[f->race.wait]);
  record_close(out);
}

static void set_number(Text *out, const Finding *f) {
  record_string(out, "number_type", ptx_type_info[f->number.type].name);
  record_open(out, "operands");
  for (int i = 0; i < f->number.count; i++) record_number(out, NULL, f->number.operands[i]);
  record_close(out);
  record_number(out, "result", f->number.result);
}

static void set_details(Text *out, const Finding *f) {
  switch (f->cause) {
    case CAUSE_RANGE:
    case CAUSE_NULL:
    case CAUSE_FREED:
    case CAUSE_WILD:
    case CAUSE_CONSTANT:
    case CAUSE_MISALIGNED:
      if (f->align_bytes) record_integer(out, "align_bytes", f->align_bytes);
      break;
    case CAUSE_ROW:
    case CAUSE_MEMBER:
      record_integer(out, "subscript", f->row.index);
      record_integer(out, "length", f->row.length);
      break;
    case CAUSE_RANK:
    case CAUSE_SURFACE:
      record_integer(out, f->cause == CAUSE_RANK ? "rank" : "coordinate", f->row.index);
      record_integer(out, "length", f->row.length);
      break;
    case CAUSE_NAN:
    case CAUSE_INFINITY:
    case CAUSE_WRAP: set_number(out, f); break;
    case CAUSE_HANG:
      record_boolean(out, "certain", true);
      if (f->has_array) record_integer(out, "value", f->awaited);
      break;
    case CAUSE_MASK:
    case CAUSE_DEADLOCK:
      if (f->mask || f->cause == CAUSE_MASK) record_integer(out, "mask", f->mask);
      break;
    case CAUSE_ABSENT: record_integer(out, "source_lane", f->source_lane); break;
    case CAUSE_DIVERGENT: set_nested_line(out, "caller", f->callers.first); break;
    case CAUSE_STACK_OVERFLOW:
      record_integer(out, "depth", f->stack.depth);
      if (f->stack.bytes) record_integer(out, "stack_bytes", (int64_t)f->stack.bytes);
      break;
    case CAUSE_GRID:
    case CAUSE_INTERRUPT:
      if (!f->blocks.total) break;
      record_integer(out, "done_blocks", (int64_t)f->blocks.done);
      record_integer(out, "total_blocks", (int64_t)f->blocks.total);
      break;
    case CAUSE_UNWRITTEN:
      record_integer(out, "written_elements", (int64_t)f->elements.written);
      record_integer(out, "total_elements", (int64_t)f->elements.total);
      break;
    case CAUSE_UNCOALESCED:
    case CAUSE_BANK_CONFLICT:
      record_number(out, "cost", f->cost.paid);
      record_number(out, "least_cost", f->cost.least);
      break;
    case CAUSE_IDLE:
      record_integer(out, "busy_threads", (int64_t)f->threads.busy);
      record_integer(out, "total_threads", (int64_t)f->threads.total);
      break;
    default: break;
  }
}

void launch_describe_finding(const LaunchShape *shape, const Finding *finding, Text *out) {
  record_string(out, "kind", finding_kind_names[finding_kind(finding)]);
  record_string(out, "severity", finding->is_warning ? "warning" : "error");
  record_string(out, "cause", finding_cause_names[finding->cause]);
  record_string(out, "found_by", finding->by_guard ? "guard" : "simulator");

  set_party(out, &finding->first, shape);
  if (finding->count) record_integer(out, "count", (int64_t)finding->count);
  if (finding->has_array) set_array(out, &finding->array);
  if (finding->has_offset) {
    record_integer(out, "offset_bytes", finding->offset_bytes);
    record_integer(out, "least_offset_bytes", finding->least_offset_bytes);
    record_integer(out, "greatest_offset_bytes", finding->greatest_offset_bytes);
  }
  if (finding->access_bytes) record_integer(out, "access_bytes", finding->access_bytes);
  if (finding->second.has_thread || finding->second.has_action) {
    record_open(out, "other");
    set_party(out, &finding->second, shape);
    if (finding->cause == CAUSE_DIVERGENT) set_nested_line(out, "caller", finding->callers.second);
    record_close(out);
  }
  if (finding->is_waived) record_boolean(out, "is_waived", true);
  record_string(out, "text", finding->text);
  set_nested_line(out, "via", finding->via);
  if (finding_kind(finding) == FINDING_RACE) set_race(out, finding, shape);
  set_details(out, finding);
}
