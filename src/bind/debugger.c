/* The debugger's steps, what it sees of a thread, and the answer to why. Lines are numbers in `lines`. */
#include "bind/debugger.h"

#include "debug/stepper.h"
#include "debug/why.h"

#define STEPPER_TYPE "cush.stepper"

/* Its user value is the launch, whose program it borrows. */
typedef struct {
  Stepper *stepper;
  Why why;
} Owner;

/* Serves as both __close and __gc, so it may run twice. */
static int owner_release(lua_State *L) {
  Owner *owner = luaL_checkudata(L, 1, STEPPER_TYPE);
  if (owner->stepper) stepper_release(owner->stepper);
  free(owner->stepper);
  why_release(&owner->why);
  *owner = (Owner){0};
  return 0;
}

static Stepper *check_stepper(lua_State *L) {
  Stepper *stepper = ((Owner *)luaL_checkudata(L, 1, STEPPER_TYPE))->stepper;
  if (!stepper) bind_fail(L, "the debugger was closed");
  return stepper;
}

bool bind_push_stepper(lua_State *L, const Launch *launch, const Arguments *arguments, Diag *diag) {
  Owner *owner = lua_newuserdatauv(L, sizeof *owner, 1);
  *owner = (Owner){0};
  luaL_setmetatable(L, STEPPER_TYPE);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  owner->stepper = mem_alloc(1, sizeof *owner->stepper);
  return rehearsal_set(&owner->stepper->rehearsal, launch, arguments, diag);
}

static void require(lua_State *L, bool ok, const Diag *diag) {
  if (ok) return;
  lua_getiuservalue(L, 1, 1);
  lua_replace(L, 1);
  bind_fail(L, "%s", bind_push_refusal(L, diag));
}

static uint64_t field_of(lua_State *L, int index, const char *key) {
  lua_getfield(L, index, key);
  const lua_Integer value = lua_tointeger(L, -1);
  lua_pop(L, 1);
  return (uint64_t)value;
}

static void set_who(lua_State *L, ThreadId who) {
  bind_set_integer(L, "block", (int64_t)who.block);
  bind_set_integer(L, "thread", who.thread);
}

static void set_lines(lua_State *L, const SourceLine *lines, size_t count) {
  lua_newtable(L);
  for (size_t i = 1; i < count; i++) {
    lua_newtable(L);
    bind_set_string(L, "file", lines[i].file);
    bind_set_integer(L, "line", lines[i].line);
    bind_append(L);
  }
  lua_setfield(L, -2, "lines");
}

static void set_arrays(lua_State *L, const SimArray *arrays, size_t count) {
  lua_newtable(L);
  for (const SimArray *array = arrays; array < arrays + count; array++) {
    lua_newtable(L);
    bind_set_string(L, "name", array->label.name);
    bind_set_string(L, "space", ptx_space_names[array->label.space]);
    bind_set_integer(L, "address", (int64_t)array->address);
    bind_set_integer(L, "bytes", (int64_t)array->label.bytes);
    bind_append(L);
  }
  lua_setfield(L, -2, "arrays");
}

/* Moving */

static void push_position(lua_State *L, const Stepper *stepper) {
  const Position *position = &stepper->position;
  lua_newtable(L);
  set_who(L, position->who);
  bind_set_integer(L, "first_block", (int64_t)position->first_block);
  bind_set_integer(L, "steps", (int64_t)position->steps);
  bind_set_integer(L, "told_steps", (int64_t)position->told_steps);
}

/* core.seek(stepper, position) */
static int core_seek(lua_State *L) {
  Stepper *stepper = check_stepper(L);
  luaL_checktype(L, 2, LUA_TTABLE);
  const Position position = {
      field_of(L, 2, "first_block"),
      field_of(L, 2, "steps"),
      field_of(L, 2, "told_steps"),
      {field_of(L, 2, "block"), (uint32_t)field_of(L, 2, "thread") % MAX_BLOCK_THREADS}};
  const LaunchShape *shape = &stepper->rehearsal.request.shape;
  luaL_argcheck(
      L, position.first_block < shape_blocks(shape) && position.who.thread < shape_threads(shape),
      2, "no such thread");
  Diag diag;
  require(L, stepper_seek(stepper, position, &diag), &diag);
  return 0;
}

/* core.go(stepper, motion, lines, watches) -> position, with how it stopped */
static int core_go(lua_State *L) {
  static const char *const MOTIONS[] = {"start", "step", "next", "finish", "continue", NULL};
  static const char *const REASONS[] = {"step", "break", "watch", "finding", "interrupt", "end"};
  Stepper *stepper = check_stepper(L);
  const Motion motion = (Motion)luaL_checkoption(L, 2, NULL, MOTIONS);
  luaL_checktype(L, 3, LUA_TTABLE), luaL_checktype(L, 4, LUA_TTABLE);
  memset(stepper->breaks, 0, sizeof stepper->breaks);
  for (lua_pushnil(L); lua_next(L, 3); lua_pop(L, 1))
    stepper->breaks[(size_t)lua_tointeger(L, -2) % COUNT_OF(stepper->breaks)] = true;
  stepper->watches.count = 0;
  for (lua_Integer i = 1; lua_rawgeti(L, 4, i) == LUA_TTABLE; lua_pop(L, 1), i++) {
    const Watch watch = {field_of(L, -1, "address"), field_of(L, -1, "bytes"),
                         field_of(L, -1, "block")};
    VEC_PUSH(stepper->watches, watch);
  }
  Stop stop;
  Diag diag;
  require(L, stepper_go(stepper, motion, &stop, &diag), &diag);
  push_position(L, stepper);
  bind_set_string(L, "reason", REASONS[stop.reason]);
  bind_set_integer(L, "write_count", (int64_t)stop.write_count);
  lua_newtable(L);
  for (size_t i = 0; i < MIN(stop.write_count, MAX_WRITES_KEPT); i++) {
    lua_newtable(L);
    bind_set_integer(L, "address", (int64_t)stop.writes[i].address);
    bind_set_bytes(L, "value", stop.writes[i].value, stop.writes[i].bytes);
    bind_append(L);
  }
  lua_setfield(L, -2, "writes");
  if (stop.reason == STOP_WATCH)
    bind_set_integer(L, "watch", (int64_t)stop.number + 1), bind_set_integer(L, "line", stop.line);
  if (stop.reason != STOP_FINDING) return 1;
  bind_push_findings(L, &stepper->told, &stepper->rehearsal.request.shape);
  lua_setfield(L, -2, "findings");
  return 1;
}

/* core.findings_so_far(stepper) -> findings */
static int core_findings_so_far(lua_State *L) {
  const Rehearsal *rehearsal = &check_stepper(L)->rehearsal;
  bind_push_findings(L, &rehearsal->findings, &rehearsal->request.shape);
  return 1;
}

/* core.stepper_view(stepper) -> {lines, arrays, locals, bodies}, once it has started */
static int core_stepper_view(lua_State *L) {
  const Stepper *stepper = check_stepper(L);
  luaL_argcheck(L, stepper->rehearsal.run && !stepper->is_over, 1, "it is not running");
  const WatchedLaunch *launch = peek_launch(stepper->rehearsal.run);
  bind_push_scopes(L, stepper->rehearsal.info);
  lua_getfield(L, -1, "bodies");
  const DebugInfo *info = stepper->rehearsal.info;
  for (size_t i = 0; i < info->bodies.count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, (lua_Integer)i + 1);
    bind_set_boolean(L, "is_library",
                     rehearsal_is_library(&stepper->rehearsal, &info->bodies.items[i]));
  }
  lua_pop(L, 1);
  bind_set_integer(L, "function_id", stepper->rehearsal.function);
  set_lines(L, launch->lines, launch->line_count);
  set_arrays(L, launch->arrays, launch->array_count);
  return 1;
}

/* Looking. These take a stepper, a block and a thread. */

static ThreadState find_thread(lua_State *L, Peek *peek, unsigned *lane) {
  const Stepper *stepper = check_stepper(L);
  const ThreadId who = {(uint64_t)luaL_checkinteger(L, 2), (uint32_t)luaL_checkinteger(L, 3)};
  *lane = who.thread % WARP_LANES;
  const bool exists =
      stepper->rehearsal.run && who.thread < shape_threads(&stepper->rehearsal.request.shape);
  return exists ? stepper_find(stepper, who, peek) : THREAD_ENDED;
}

/* core.calls_of(...) -> calls, innermost first | nil, has_ended */
static int core_calls_of(lua_State *L) {
  Peek peek;
  const ThreadState state = find_thread(L, &peek, &(unsigned){0});
  if (state != THREAD_RUNNING)
    return luaL_pushfail(L), lua_pushboolean(L, state == THREAD_ENDED), 2;
  lua_newtable(L);
  do {
    lua_newtable(L);
    bind_set_integer(L, "function_id", peek.function);
    bind_set_integer(L, "at", peek.at);
    bind_set_integer(L, "depth", peek.depth);
    bind_set_integer(L, "line", peek.line);
    bind_set_boolean(L, "is_library", peek.is_library);
    bind_append(L);
  } while (peek_caller(&peek));
  return 1;
}

/* core.local_of(..., depth, number) -> bits | nil, address */
static int core_local_of(lua_State *L) {
  Peek peek;
  unsigned lane;
  if (find_thread(L, &peek, &lane) != THREAD_RUNNING) return 0;
  const DebugInfo *info = check_stepper(L)->rehearsal.info;
  const size_t number = (size_t)luaL_checkinteger(L, 5) - 1;
  luaL_argcheck(L, number < info->locals.count, 5, "no such variable");
  const SourceLocal *local = &info->locals.items[number];
  for (const lua_Integer depth = luaL_checkinteger(L, 4); peek.depth > depth && peek_caller(&peek);)
    continue;
  if (local->function >= 0 && local->function != peek.function) return 0;
  if (local->is_constant) return lua_pushinteger(L, local->constant), 1;
  const uint64_t home = local->home < 0 ? 0 : peek_variable(&peek, local->home);
  if (home)
    return luaL_pushfail(L),
           lua_pushinteger(L, (lua_Integer)home + (lua_Integer)local->offset_bytes), 2;
  int id = local->home < 0 ? -1 : peek_module(&peek)->variables.items[local->home].word;
  uint32_t latest = 0;
  for (size_t i = 0; i < local->register_count; i++)
    if (peek_written_at(&peek, local->registers[i], lane) > latest)
      latest = peek_written_at(&peek, id = local->registers[i], lane);
  if (id < 0 || peek_is_undefined(&peek, id, lane)) return 0;
  if (local->is_indirect) luaL_pushfail(L);
  lua_pushinteger(
      L, (lua_Integer)peek_operand(&peek, &(PtxOperand){OPERAND_REGISTER, .id = id}, lane));
  return 1 + local->is_indirect;
}

/* core.memory_of(..., address, count) -> bytes, and a 1 for each that was written | nil */
static int core_memory_of(lua_State *L) {
  const size_t bytes = (size_t)luaL_checkinteger(L, 5);
  luaL_argcheck(L, bytes <= INT32_MAX, 5, "too many bytes");
  uint8_t *values = bind_push_scratch(L, 2 * bytes);
  Peek peek;
  unsigned lane;
  if (find_thread(L, &peek, &lane) != THREAD_RUNNING ||
      !peek_memory(&peek, lane, (uint64_t)luaL_checkinteger(L, 4), bytes, values, values + bytes))
    return 0;
  lua_pushlstring(L, (const char *)values, bytes);
  lua_pushlstring(L, (const char *)values + bytes, bytes);
  return 2;
}

/* Why */

static void push_ingredient(lua_State *L, const Ingredient *read) {
  lua_createtable(L, 0, 8);
  set_who(L, read->who);
  bind_set_integer(L, "address", (int64_t)read->address);
  bind_set_integer(L, "line", read->line);
  bind_set_integer(L, "bytes", read->bytes);
  if (read->type) bind_set_string(L, "type", ptx_type_info[read->type].name);
  if (read->has_value) bind_set_bytes(L, "value", read->value, read->bytes);
  if (read->is_unset) bind_set_boolean(L, "is_unset", true);
  if (read->was_passed_on) bind_set_boolean(L, "was_passed_on", true);
}

/* core.why(stepper, array_address, array_bytes, offset_bytes, bytes) -> answer */
static int core_why(lua_State *L) {
  Stepper *stepper = check_stepper(L);
  Why *why = &((Owner *)lua_touserdata(L, 1))->why;
  const ArrayArgument array = {.address = (uint64_t)luaL_checkinteger(L, 2),
                               .label.bytes = (size_t)luaL_checkinteger(L, 3)};
  const size_t offset = (size_t)luaL_checkinteger(L, 4), bytes = (size_t)luaL_checkinteger(L, 5);
  luaL_argcheck(L, offset < array.label.bytes && bytes <= array.label.bytes - offset, 4,
                "no such element");
  why_release(why);
  *why = (Why){array.address + offset, bytes, array, .writes = 0};
  stepper->is_over = true;
  Diag diag;
  require(L, why_find(why, &stepper->rehearsal, &diag), &diag);
  bind_push_scopes(L, stepper->rehearsal.info);
  set_lines(L, why->lines.items, why->lines.count);
  set_arrays(L, why->arrays.items, why->arrays.count);
  set_who(L, why->who);
  bind_set_integer(L, "writes", (int64_t)why->writes);
  bind_set_integer(L, "line", why->line);
  bind_set_integer(L, "lost_line", why->lost_line);
  if (why->nearest) bind_set_integer(L, "nearest", (int64_t)why->nearest);
  if (why->is_set) bind_set_bytes(L, "value", why->value, MIN(bytes, sizeof why->value));
  bind_set_boolean(L, "is_atomic", why->is_atomic);
  bind_set_boolean(L, "has_several_writers", why->has_several_writers);
  bind_set_boolean(L, "is_of_one_block", why->is_of_one_block);
  bind_set_boolean(L, "is_cut", why->is_cut);
  lua_createtable(L, (int)why->reads.count, 0);
  for (size_t i = why->reads.count; i--;) push_ingredient(L, &why->reads.items[i]), bind_append(L);
  lua_setfield(L, -2, "reads");
  return 1;
}

void bind_debugger(lua_State *L) {
  static const luaL_Reg META[] = {
      {"__close", owner_release}, {"__gc", owner_release}, {NULL, NULL}};
  static const luaL_Reg FUNCTIONS[] = {{"seek", core_seek},
                                       {"go", core_go},
                                       {"findings_so_far", core_findings_so_far},
                                       {"stepper_view", core_stepper_view},
                                       {"calls_of", core_calls_of},
                                       {"local_of", core_local_of},
                                       {"memory_of", core_memory_of},
                                       {"why", core_why},
                                       {NULL, NULL}};
  luaL_setfuncs(L, FUNCTIONS, 0);
  bind_class(L, STEPPER_TYPE, "Stepper", META);
}
