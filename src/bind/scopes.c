/* The variables of the source and their types, as plain tables. */
#include "bind/debugger.h"

/* `known` is the index of a table of the types so far, which may lead back to one another. */
static void push_type(lua_State *L, const SourceType *type, int known) {
  static const char *const KINDS[] = {"scalar", "pointer", "reference", "array", "record"};
  luaL_checkstack(L, LUA_MINSTACK, "a type nests too deeply");
  if (lua_rawgetp(L, known, type) == LUA_TTABLE) return;
  lua_pop(L, 1);
  lua_newtable(L);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, known, type);
  bind_set_string(L, "kind", KINDS[type->kind]);
  bind_set_string(L, "name", type->name);
  bind_set_integer(L, "bytes", (int64_t)type->bytes);
  if (type->letter) bind_set_bytes(L, "letter", &type->letter, 1);
  if (type->kind == SOURCE_ARRAY) bind_set_integer(L, "length", (int64_t)type->length);
  if (type->element) push_type(L, type->element, known), lua_setfield(L, -2, "element");
  for (const SourceMember *member = type->members; member < type->members + type->member_count;
       member++) {
    lua_newtable(L);
    bind_set_string(L, "name", member->name);
    bind_set_integer(L, "offset_bytes", (int64_t)member->offset_bytes);
    if (member->bits)
      bind_set_integer(L, "bits", member->bits), bind_set_integer(L, "shift", member->shift);
    push_type(L, member->type, known);
    lua_setfield(L, -2, "type");
    bind_append(L);
  }
}

static void push_local(lua_State *L, const SourceLocal *local, int known) {
  lua_newtable(L);
  bind_set_string(L, "name", local->name);
  push_type(L, local->type, known);
  lua_setfield(L, -2, "type");
  bind_set_integer(L, "function_id", local->function);
  bind_set_integer(L, "body", local->body + 1);
  bind_set_integer(L, "first", local->start);
  bind_set_integer(L, "last", local->end - 1);
  bind_set_integer(L, "line", local->line);
  bind_set_boolean(L, "is_param", local->is_param);
  bind_set_integer(L, "home", local->home);
  bind_set_integer(L, "offset_bytes", (int64_t)local->offset_bytes);
  for (size_t i = 0; !local->is_indirect && i < local->register_count; i++)
    lua_pushinteger(L, local->registers[i]), bind_append(L);
}

void bind_push_scopes(lua_State *L, const DebugInfo *info) {
  lua_newtable(L);
  const int known = lua_gettop(L);
  lua_newtable(L);
  lua_createtable(L, (int)info->locals.count, 0);
  VEC_EACH (local, info->locals) push_local(L, local, known), bind_append(L);
  lua_setfield(L, -2, "locals");
  lua_createtable(L, (int)info->bodies.count, 0);
  VEC_EACH (body, info->bodies) {
    lua_newtable(L);
    bind_set_string(L, "name", body->name);
    bind_set_integer(L, "function_id", body->function);
    bind_set_integer(L, "first", body->start);
    bind_set_integer(L, "last", body->end - 1);
    bind_append(L);
  }
  lua_setfield(L, -2, "bodies");
  lua_remove(L, known);
}
