#include "shell/tools.h"

#include "base/mem.h"

static const char *const NAMES[] = {"help", "who", "edit"};

/* Its upvalues are `require` and the module's name. */
static int call_tool(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_call(L, 1, 1);
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

/* Pushes the table of globals, the name and its value, past any metatable that a script has set. */
static void push_global(lua_State *L, const char *name) {
  lua_pushglobaltable(L);
  lua_pushstring(L, name);
  lua_pushvalue(L, -1);
  lua_rawget(L, -3);
}

void tools_install(lua_State *L) {
  const int top = lua_gettop(L);
  for (size_t i = 0; i < COUNT_OF(NAMES); i++, lua_settop(L, top)) {
    push_global(L, NAMES[i]);
    if (!lua_isnil(L, -1)) continue;
    lua_pop(L, 1);
    lua_getglobal(L, "require");
    lua_pushfstring(L, "cush.%s", NAMES[i]);
    lua_pushcclosure(L, call_tool, 2);
    lua_rawset(L, -3);
  }
}
