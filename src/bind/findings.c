/* Hands findings to Lua as plain tables. */
#include "base/record.h"
#include "bind/bind.h"

void bind_push_findings(lua_State *L, const Findings *findings, const LaunchShape *shape) {
  Text *text = bind_push_text(L);
  text_put(text, "return {");
  VEC_EACH (finding, findings->list) {
    record_open(text, NULL);
    launch_describe_finding(shape, finding, text);
    record_close(text);
  }
  text_put(text, "}");
  if (luaL_loadbufferx(L, text->data, text->len, "=findings", "t")) lua_error(L);
  lua_call(L, 0, 1);
  lua_remove(L, -2);
}
