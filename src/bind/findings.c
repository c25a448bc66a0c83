/* Hands findings to Lua as plain tables, which lua/cush/cuda/report.lua completes. */
#include "bind/bind.h"

static void set_place(lua_State *L, const char *key, uint64_t number, const uint32_t sizes[3]) {
  lua_createtable(L, 0, 3);
  bind_set_integer(L, "x", (int64_t)(number % sizes[0]));
  bind_set_integer(L, "y", (int64_t)(number / sizes[0] % sizes[1]));
  bind_set_integer(L, "z", (int64_t)(number / sizes[0] / sizes[1]));
  lua_setfield(L, -2, key);
}

static void set_line(lua_State *L, SourceLine at) {
  bind_set_string(L, "file", at.file);
  if (at.line) bind_set_integer(L, "line", at.line);
}

static void set_party(lua_State *L, const Party *party, const LaunchShape *shape) {
  set_line(L, party->at);
  if (party->has_action) bind_set_string(L, "action", access_action(party->action));
  if (!party->has_thread) return;
  set_place(L, "thread", party->who.thread, shape->block);
  set_place(L, "block", party->who.block, shape->grid);
}

static void set_array(lua_State *L, const ArrayLabel *array) {
  bind_set_string(L, "buffer", array->name);
  lua_newtable(L);
  bind_set_string(L, "space", ptx_space_names[array->space]);
  bind_set_string(L, "element_type", array->element_type);
  bind_set_integer(L, "element_bytes", (int64_t)array->element_bytes);
  bind_set_integer(L, "bytes", (int64_t)array->bytes);
  bind_set_boolean(L, "is_dynamic", array->is_dynamic);
  lua_setfield(L, -2, "array");
}

static void set_caller(lua_State *L, SourceLine at) {
  if (!at.line) return;
  lua_createtable(L, 0, 2);
  set_line(L, at);
  lua_setfield(L, -2, "caller");
}

static void set_number(lua_State *L, const char *key, double value) {
  lua_pushnumber(L, value);
  lua_setfield(L, -2, key);
}

static void set_details(lua_State *L, const Finding *f) {
  switch (f->cause) {
    case CAUSE_RANGE:
    case CAUSE_NULL:
    case CAUSE_FREED:
    case CAUSE_WILD:
    case CAUSE_CONSTANT:
    case CAUSE_MISALIGNED:
      if (f->align_bytes) bind_set_integer(L, "align_bytes", f->align_bytes);
      break;
    case CAUSE_ASSERT: bind_set_string(L, "text", f->condition); break;
    case CAUSE_MASK:
    case CAUSE_DEADLOCK:
      if (f->mask || f->cause == CAUSE_MASK) bind_set_integer(L, "mask", f->mask);
      break;
    case CAUSE_ABSENT: bind_set_integer(L, "source_lane", f->source_lane); break;
    case CAUSE_DIVERGENT: set_caller(L, f->callers.first); break;
    case CAUSE_STACK_OVERFLOW:
      bind_set_integer(L, "depth", f->stack.depth);
      if (f->stack.bytes) bind_set_integer(L, "stack_bytes", (int64_t)f->stack.bytes);
      break;
    case CAUSE_GRID:
    case CAUSE_INTERRUPT:
      if (!f->blocks.total) break;
      bind_set_integer(L, "done_blocks", (int64_t)f->blocks.done);
      bind_set_integer(L, "total_blocks", (int64_t)f->blocks.total);
      break;
    case CAUSE_UNWRITTEN:
      bind_set_integer(L, "written_elements", (int64_t)f->elements.written);
      bind_set_integer(L, "total_elements", (int64_t)f->elements.total);
      break;
    case CAUSE_UNCOALESCED:
    case CAUSE_BANK_CONFLICT:
      set_number(L, "cost", f->cost.paid);
      set_number(L, "least_cost", f->cost.least);
      break;
    case CAUSE_IDLE:
      bind_set_integer(L, "busy_threads", (int64_t)f->threads.busy);
      bind_set_integer(L, "total_threads", (int64_t)f->threads.total);
      break;
    default: break;
  }
}

static void push_finding(lua_State *L, const Finding *finding, const LaunchShape *shape) {
  lua_newtable(L);
  bind_set_string(L, "kind", finding_kind_names[finding_kind(finding)]);
  bind_set_string(L, "severity", finding->is_warning ? "warning" : "error");
  bind_set_string(L, "cause", finding_cause_names[finding->cause]);
  bind_set_string(L, "found_by", finding->by_guard ? "guard" : "simulator");

  set_party(L, &finding->first, shape);
  if (finding->count) bind_set_integer(L, "count", (int64_t)finding->count);
  if (finding->has_array) set_array(L, &finding->array);
  if (finding->has_offset) {
    bind_set_integer(L, "offset_bytes", finding->offset_bytes);
    bind_set_integer(L, "least_offset_bytes", finding->least_offset_bytes);
    bind_set_integer(L, "greatest_offset_bytes", finding->greatest_offset_bytes);
  }
  if (finding->access_bytes) bind_set_integer(L, "access_bytes", finding->access_bytes);
  if (finding->second.has_thread) {
    lua_newtable(L);
    set_party(L, &finding->second, shape);
    if (finding->cause == CAUSE_DIVERGENT) set_caller(L, finding->callers.second);
    lua_setfield(L, -2, "other");
  }
  set_details(L, finding);
}

void bind_push_findings(lua_State *L, const Findings *findings, const LaunchShape *shape) {
  lua_createtable(L, (int)findings->list.count, 0);
  for (size_t i = 0; i < findings->list.count; i++) {
    push_finding(L, &findings->list.items[i], shape);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
}
