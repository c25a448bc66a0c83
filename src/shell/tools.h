/* tools.h: the globals `help`, `who` and `edit`, which load their modules when first called. */
#ifndef CUSH_TOOLS_H
#define CUSH_TOOLS_H

#include <lua.h>

/* Sets those of the globals that are nil. */
void tools_install(lua_State *L);

#endif
