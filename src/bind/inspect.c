#include "bind/inspect.h"

#include "check/footprint.h"
#include "check/profile.h"
#include "check/trace.h"

#define TOOL_TYPE "cush.tool"

/* Sets the tool's own fields of the table on top of the stack. */
typedef void SetResults(lua_State *L, const Inspection *inspection);

typedef struct {
  Inspection *inspection;
  SetResults *set_results;
} Tool;

/* Lists count from 1 in Lua, and -1 is none. */
static void set_place(lua_State *L, const char *key, int place) {
  if (place >= 0) bind_set_integer(L, key, place + 1);
}

static void set_profile(lua_State *L, const Inspection *inspection) {
  lua_newtable(L);
  for (size_t i = 1; i < inspection->line_count; i++) {
    const ProfileLine *line = &((const Profile *)inspection)->lines[i];
    lua_newtable(L);
    bind_set_integer(L, "instructions", (int64_t)line->instructions);
    bind_set_integer(L, "thread_instructions", (int64_t)line->lanes);
    lua_newtable(L);
    VEC_EACH (use, line->uses) {
      const bool is_shared =
          use->array >= 0 && inspection->arrays[use->array].label.space == SPACE_SHARED;
      lua_newtable(L);
      set_place(L, "array", use->array);
      bind_set_string(L, "action", access_action(use->kind));
      bind_set_integer(L, "requests", (int64_t)use->requests);
      bind_set_integer(L, is_shared ? "passes" : "sectors", (int64_t)use->cost.paid);
      bind_set_integer(L, "least", (int64_t)use->cost.least);
      bind_set_boolean(L, "is_wasteful", cost_is_wasteful(use->cost, use->requests, is_shared));
      bind_append(L);
    }
    lua_setfield(L, -2, "accesses");
    bind_append(L);
  }
  lua_setfield(L, -2, "counts");
}

static void set_access(lua_State *L, const TraceEvent *event) {
  bind_set_string(L, "action", access_action(event->action));
  set_place(L, "array", event->array);
  bind_set_integer(L, "offset_bytes", event->offset_bytes);
  bind_set_integer(L, "bytes", event->bytes);
  bind_set_integer(L, "used_bytes", event->used_bytes);
  if (event->type) bind_set_string(L, "type", ptx_type_info[event->type].name);
  if (event->rank >= 0) bind_set_integer(L, "rank", event->rank);
  if (event->is_run) bind_set_boolean(L, "is_run", true);
  if (event->is_unset) bind_set_boolean(L, "is_unset", true);
  if (event->has_value) bind_set_bytes(L, "value", event->value, event->bytes);
  if (event->has_value && event->action == ACCESS_ATOMIC)
    bind_set_bytes(L, "before", event->before, event->bytes);
}

static void set_assignment(lua_State *L, const TraceEvent *event) {
  bind_set_integer(L, "function_id", event->holder.function);
  bind_set_integer(L, "at", event->holder.at);
  bind_set_integer(L, event->holder.is_register ? "register" : "home", event->holder.id);
  bind_set_integer(L, "offset_bytes", event->offset_bytes);
  if (event->has_value) bind_set_bytes(L, "value", event->value, event->bytes);
}

static void set_trace(lua_State *L, const Inspection *inspection) {
  static const char *const KINDS[] = {[TRACE_LINE] = "line",
                                      [TRACE_ROUND] = "round",
                                      [TRACE_LEAVE] = "leave",
                                      [TRACE_TESTED_OUT] = "tested out",
                                      [TRACE_ASSIGNMENT] = "assignment",
                                      [TRACE_ACCESS] = "access",
                                      [TRACE_MISTAKE] = "mistake"};
  const Trace *trace = (const Trace *)inspection;
  bind_set_boolean(L, "is_cut", trace->is_cut);
  lua_createtable(L, (int)trace->events.count, 0);
  VEC_EACH (event, trace->events) {
    lua_createtable(L, 0, 2);
    bind_set_string(L, "kind", KINDS[event->kind]);
    if (event->kind == TRACE_LINE) bind_set_integer(L, "line", event->line);
    if (event->kind == TRACE_ROUND) bind_set_integer(L, "round", (int64_t)event->round);
    if (event->kind == TRACE_ACCESS) set_access(L, event);
    if (event->kind == TRACE_ASSIGNMENT) set_assignment(L, event);
    bind_set_string(L, "mistake", event->mistake);
    bind_set_string(L, "cause", event->cause);
    bind_append(L);
  }
  lua_setfield(L, -2, "events");
}

static void push_extent(lua_State *L, const Extent *extent) {
  if (extent->first > extent->last) return lua_pushnil(L);
  lua_createtable(L, 0, 2);
  bind_set_integer(L, "first", extent->first);
  bind_set_integer(L, "last", extent->last);
}

static void set_extent(lua_State *L, const char *key, const Extent *extent) {
  push_extent(L, extent);
  lua_setfield(L, -2, key);
}

static const char *const SELECTIONS[SELECT_COUNT] = {"read",  "written",   "atomic",
                                                     "unset", "contested", "untouched"};

/* Sets a field for each AccessKind. */
static void set_kinds(lua_State *L, const Extent extents[3]) {
  for (int kind = ACCESS_READ; kind <= ACCESS_ATOMIC; kind++)
    set_extent(L, SELECTIONS[kind], &extents[kind]);
}

static void set_bands(lua_State *L, const Footprint *f) {
  lua_newtable(L);
  for (size_t i = 0, cells = footprint_band_cells(f); i < f->band_count; i++) {
    const Band *band = &f->bands[i];
    if (band->threads.first > band->threads.last) continue;
    push_extent(L, &band->threads);
    set_kinds(L, band->elements);
    set_extent(L, "refused", &band->refused);
    bind_set_bytes(L, "cells", (const void *)(f->cells + i * cells), cells);
    bind_append(L);
  }
  lua_setfield(L, -2, "bands");
  bind_set_integer(L, "column_elements", (int64_t)1 << f->column_shift);
  bind_set_integer(L, "margin", FOOTPRINT_MARGIN);
}

static void set_map(lua_State *L, const Footprint *f) {
  lua_newtable(L);
  for (size_t row = 0; row < f->map_rows + 2; row++) {
    lua_newtable(L);
    bind_set_bytes(L, "cells", (const void *)(f->map + row * f->map_columns), f->map_columns);
    set_extent(L, "threads", &f->map_threads[row]);
    bind_append(L);
  }
  bind_set_integer(L, "rows", (int64_t)1 << f->map_row_shift);
  bind_set_integer(L, "columns", (int64_t)1 << f->map_column_shift);
  lua_setfield(L, -2, "map");
}

static void push_footprint(lua_State *L, const Footprint *f) {
  lua_newtable(L);
  bind_set_integer(L, "element_bytes", (int64_t)f->element_bytes);
  bind_set_integer(L, "count", (int64_t)f->count);
  if (f->row_length) bind_set_integer(L, "row_length", (int64_t)f->row_length);
  set_bands(L, f);
  set_map(L, f);
  lua_newtable(L);
  set_kinds(L, f->steps);
  lua_setfield(L, -2, "steps");
  set_extent(L, "before", &f->before);
  set_extent(L, "after", &f->after);
  bind_set_integer(L, "refusals", (int64_t)f->refusals);
  bind_set_integer(L, "sample_first", (int64_t)f->sample_first);
  bind_set_bytes(L, "sample", f->sample, f->sample_count);
  for (Selector selector = 0; selector < SELECT_COUNT; selector++) {
    lua_newtable(L);
    bind_set_integer(L, "count", (int64_t)f->selections[selector].count);
    VEC_EACH (run, f->selections[selector].runs) {
      push_extent(L, run);
      bind_append(L);
    }
    lua_setfield(L, -2, SELECTIONS[selector]);
  }
}

static void set_footprints(lua_State *L, const Inspection *inspection) {
  lua_newtable(L);
  for (size_t i = 0; i < inspection->array_count; i++) {
    const Footprint *footprint = ((const Footprints *)inspection)->footprints[i];
    if (!footprint) continue;
    push_footprint(L, footprint);
    set_place(L, "array", (int)i);
    bind_append(L);
  }
  lua_setfield(L, -2, "footprints");
}

Inspection *bind_check_tool(lua_State *L, int index) {
  Inspection *inspection = ((Tool *)luaL_checkudata(L, index, TOOL_TYPE))->inspection;
  luaL_argcheck(L, inspection, index, "the tool was closed");
  return inspection;
}

/* Serves as both __close and __gc, so it may run twice. */
static int tool_release(lua_State *L) {
  Tool *tool = luaL_checkudata(L, 1, TOOL_TYPE);
  inspection_free(tool->inspection);
  tool->inspection = NULL;
  return 0;
}

static uint64_t integer_field(lua_State *L, const char *key) {
  lua_getfield(L, -1, key);
  const lua_Integer value = lua_tointeger(L, -1);
  lua_pop(L, 1);
  return (uint64_t)value;
}

static void add_hints(lua_State *L, int index, Inspection *inspection) {
  for (lua_Integer i = 1; lua_rawgeti(L, index, i) == LUA_TTABLE; i++) {
    ArrayHint hint = {.param = integer_field(L, "param"),
                      .address = integer_field(L, "address"),
                      .element_bytes = integer_field(L, "element_bytes"),
                      .count = integer_field(L, "count"),
                      .row_length = integer_field(L, "row_length")};
    if (lua_getfield(L, -1, "variable") == LUA_TSTRING)
      hint.name = arena_string(&inspection->arena, lua_tostring(L, -1), lua_rawlen(L, -1));
    VEC_PUSH(inspection->hints, hint);
    lua_pop(L, 2);
  }
  lua_pop(L, 1);
}

/* core.tool(name, hints [, block, thread]) -> tool */
static int core_tool(lua_State *L) {
  enum { PROFILE, TRACE };
  const int which =
      luaL_checkoption(L, 1, NULL, (const char *[]){"profile", "trace", "accesses", NULL});
  luaL_checktype(L, 2, LUA_TTABLE);
  const ThreadId who = {(uint64_t)luaL_optinteger(L, 3, 0), (uint32_t)luaL_optinteger(L, 4, 0)};
  Tool *tool = lua_newuserdatauv(L, sizeof *tool, 0);
  *tool = (Tool){0};
  luaL_setmetatable(L, TOOL_TYPE);
  switch (which) {
    case PROFILE: *tool = (Tool){profile_new(), set_profile}; break;
    case TRACE: *tool = (Tool){trace_new(who), set_trace}; break;
    default: *tool = (Tool){footprints_new(), set_footprints}; break;
  }
  add_hints(L, 2, tool->inspection);
  return 1;
}

/* core.tool_results(tool) -> results */
static int core_tool_results(lua_State *L) {
  const Inspection *inspection = bind_check_tool(L, 1);
  lua_newtable(L);
  lua_newtable(L);
  for (size_t i = 1; i < inspection->line_count; i++) {
    lua_newtable(L);
    bind_set_string(L, "file", inspection->lines[i].file);
    bind_set_integer(L, "line", inspection->lines[i].line);
    bind_append(L);
  }
  lua_setfield(L, -2, "lines");
  lua_newtable(L);
  for (size_t i = 0; i < inspection->array_count; i++) {
    const ListedArray *array = &inspection->arrays[i];
    lua_newtable(L);
    bind_set_string(L, "name", array->label.name);
    bind_set_string(L, "space", ptx_space_names[array->label.space]);
    bind_set_integer(L, "bytes", (int64_t)array->label.bytes);
    bind_set_integer(L, "element_bytes", (int64_t)array->label.element_bytes);
    bind_set_integer(L, "address", (int64_t)array->address);
    set_place(L, "hint", array->hint);
    bind_append(L);
  }
  lua_setfield(L, -2, "arrays");
  ((Tool *)lua_touserdata(L, 1))->set_results(L, inspection);
  return 1;
}

/* core.decode(bytes, dtype) -> number */
static int core_decode(lua_State *L) {
  size_t len;
  const char *bytes = luaL_checklstring(L, 1, &len);
  const Dtype dtype = bind_check_dtype(L, 2);
  luaL_argcheck(L, len == dtype_bytes(dtype), 1, "not one element");
  bind_push_element(L, dtype, bytes);
  return 1;
}

void bind_tools(lua_State *L) {
  static const luaL_Reg META[] = {{"__close", tool_release}, {"__gc", tool_release}, {NULL, NULL}};
  static const luaL_Reg FUNCTIONS[] = {{"tool", core_tool},
                                       {"tool_results", core_tool_results},
                                       {"decode", core_decode},
                                       {NULL, NULL}};
  luaL_setfuncs(L, FUNCTIONS, 0);
  bind_class(L, TOOL_TYPE, "Tool", META);
}
