/* debugger.h: what the bindings of launches, of the debugger and of debug information share. */
#ifndef CUSH_BIND_DEBUGGER_H
#define CUSH_BIND_DEBUGGER_H

#include <string.h>

#include "bind/bind.h"

/* debugger.c */
void bind_debugger(lua_State *L);
/* Pushes a stepper for the launch at index 1, even if it fails. */
bool bind_push_stepper(lua_State *L, const Launch *launch, const Arguments *arguments, Diag *diag);

/* scopes.c: pushes a table with `locals` and `bodies`, as lua/types/debugger.lua has them. */
void bind_push_scopes(lua_State *L, const DebugInfo *info);

/* launch.c: pushes why the launch or the kernel at index 1 failed, with any line as the user knows it. */
const char *bind_push_refusal(lua_State *L, const Diag *diag);

#endif
