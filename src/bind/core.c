/* The module itself: the device, the process, and errors. */
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/random.h>

#include "base/interrupt.h"
#include "base/ranks.h"
#include "base/room.h"
#include "bind/bind.h"
#include "compile/toolkit.h"

#define CONTEXT_KEY "cush.context"
#define HOOKS_KEY "cush.hooks"
#define TEXT_TYPE "cush.text"

/* Pushes "file:line: " for the nearest Lua frame outside the library. */
static void push_caller(lua_State *L) {
  lua_Debug frame;
  int level = 0;
  while (lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame) &&
         (frame.currentline < 0 || span_starts(span_of(frame.source), LIBRARY_CHUNK)))
    level++;
  luaL_where(L, level);
}

/* core.plain(text) -> text */
static int core_plain(lua_State *L) {
  size_t len;
  const unsigned char *at = (const unsigned char *)luaL_checklstring(L, -1, &len), *end = at + len;
  luaL_Buffer plain;
  luaL_buffinit(L, &plain);
  for (bool was_wide = false; at < end; at++) {
    const bool is_wide = *at == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0; /* starts one of C1 */
    if (is_wide || was_wide || *at == 0x7F || (*at < ' ' && *at != '\n' && *at != '\t')) {
      char escape[sizeof "\\xFF"];
      snprintf(escape, sizeof escape, "\\x%02X", *at);
      luaL_addstring(&plain, escape);
    } else {
      luaL_addchar(&plain, (char)*at);
    }
    was_wide = is_wide;
  }
  luaL_pushresult(&plain);
  return 1;
}

/* Raises the string on top of the stack, which may quote a user's file or its name. */
static int raise_at_caller(lua_State *L) {
  push_caller(L);
  lua_insert(L, -2);
  lua_concat(L, 2);
  core_plain(L);
  return lua_error(L);
}

void bind_fail(lua_State *L, const char *format, ...) {
  char message[2048];
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);
  lua_pushstring(L, message);
  raise_at_caller(L);
  abort();
}

void bind_push_hook(lua_State *L, const char *name) {
  lua_getfield(L, LUA_REGISTRYINDEX, HOOKS_KEY);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
}

const char *bind_describe(lua_State *L, int index) {
  index = lua_absindex(L, index);
  bind_push_hook(L, "describe");
  lua_pushvalue(L, index);
  lua_call(L, 1, 1);
  return lua_tostring(L, -1);
}

static int text_release(lua_State *L) {
  Text *text = luaL_checkudata(L, 1, TEXT_TYPE);
  free(text->data);
  *text = (Text){0};
  return 0;
}

Text *bind_push_text(lua_State *L) {
  Text *text = lua_newuserdatauv(L, sizeof *text, 0);
  *text = (Text){0};
  if (luaL_newmetatable(L, TEXT_TYPE)) {
    lua_pushcfunction(L, text_release);
    lua_setfield(L, -2, "__gc");
  }
  lua_setmetatable(L, -2);
  return text;
}

void bind_refuse_memory(lua_State *L, size_t bytes) {
  bind_fail(L, "out of memory: the host has no room for %zu bytes", bytes);
}

void bind_need_room(lua_State *L, size_t bytes) {
  if (room_has(bytes)) return;
  lua_gc(L, LUA_GCCOLLECT);
  if (!room_has(bytes)) bind_refuse_memory(L, bytes);
}

/* core.need_room(bytes) */
static int core_need_room(lua_State *L) {
  bind_need_room(L, (size_t)luaL_checkinteger(L, 1));
  return 0;
}

static int new_scratch(lua_State *L) {
  lua_newuserdatauv(L, (size_t)lua_tointeger(L, 1), 0);
  return 1;
}

void *bind_push_scratch(lua_State *L, size_t bytes) {
  bind_need_room(L, bytes);
  lua_pushcfunction(L, new_scratch);
  lua_pushinteger(L, (lua_Integer)bytes);
  if (lua_pcall(L, 1, 1, 0)) bind_refuse_memory(L, bytes);
  return lua_touserdata(L, -1);
}

void bind_set_string(lua_State *L, const char *key, const char *value) {
  lua_pushstring(L, value);
  lua_setfield(L, -2, key);
}

void bind_set_integer(lua_State *L, const char *key, int64_t value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, key);
}

void bind_append(lua_State *L) { lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1); }

void bind_set_bytes(lua_State *L, const char *key, const void *bytes, size_t len) {
  lua_pushlstring(L, bytes, len);
  lua_setfield(L, -2, key);
}

void bind_set_boolean(lua_State *L, const char *key, bool value) {
  lua_pushboolean(L, value);
  lua_setfield(L, -2, key);
}

void bind_class(lua_State *L, const char *type, const char *field, const luaL_Reg *metamethods) {
  luaL_newmetatable(L, type);
  luaL_setfuncs(L, metamethods, 0);
  lua_setfield(L, -2, field);
}

static const char *setting(const char *chosen, const char *variable) {
  const char *value = chosen ? chosen : getenv(variable);
  return value && *value ? value : NULL;
}

static Context *context_of(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, CONTEXT_KEY);
  Context *context = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return context;
}

const BindSettings *bind_settings(lua_State *L) { return &context_of(L)->settings; }

void bind_heed_unwritten(lua_State *L) { context_of(L)->settings.heeds_unwritten = true; }

bool bind_is_strict(lua_State *L) {
  const char *value = setting(NULL, "CUSH_STRICT");
  if (value && !span_is(span_of(value), "0") && !span_is(span_of(value), "1"))
    bind_fail(L, "CUSH_STRICT must be 0 or 1; got '%s'", value);
  return bind_settings(L)->is_strict || (value && *value == '1');
}

Context *bind_context(lua_State *L) {
  Context *context = context_of(L);
  if (context->device) return context;

  const char *device = setting(context->settings.device, "CUSH_DEVICE");
  const char *check = setting(context->settings.check, "CUSH_CHECK");
  context->launcher = (Launcher){.timeout_s = context->settings.timeout_s,
                                 .is_strict = bind_is_strict(L),
                                 .console = bind_console};
  if (check && !launch_find_check(check, &context->launcher.check))
    bind_fail(L, "CUSH_CHECK must be off, guard or full; got '%s'", check);
  Diag diag;
  if (!(context->device = device_open(device ? device : "auto", &diag)))
    bind_fail(L, "%s", diag.message);
  if (*diag.message) fprintf(stderr, "cush: %s; using the simulator\n", diag.message);
  return context;
}

/* Lua finalises in the reverse order of creation, so every buffer and program has gone by now. */
static int context_release(lua_State *L) {
  Context *context = lua_touserdata(L, 1);
  guard_state_free(context->launcher.guard);
  if (context->device) context->device->ops->close(context->device);
  *context = (Context){0};
  return 0;
}

/* core.device() -> info */
static int core_device(lua_State *L) {
  Device *device = bind_context(L)->device;
  const DeviceInfo *info = &device->info;
  lua_newtable(L);
  bind_set_string(L, "kind", info->kind);
  bind_set_string(L, "name", info->name);
  bind_set_integer(L, "index", info->index);
  bind_set_integer(L, "arch", info->arch);
  bind_set_integer(L, "multiprocessors", info->multiprocessors);
  bind_set_integer(L, "max_shared_bytes", (int64_t)info->max_shared_bytes);
  bind_set_integer(L, "total_bytes", (int64_t)info->total_bytes);
  bind_set_integer(L, "free_bytes", (int64_t)device->ops->free_bytes(device));
  bind_set_integer(L, "used_bytes", (int64_t)device->live_bytes);
  return 1;
}

/* core.find_gpu() -> {index, arch, is_needed} or nil */
static int core_find_gpu(lua_State *L) {
  const Context *context = context_of(L);
  const char *choice = setting(context->settings.device, "CUSH_DEVICE");
  int arch;
  bool is_needed;
  Diag diag;
  int index = device_find_gpu(choice ? choice : "auto", &arch, &is_needed, &diag);
  if (context->device)
    index = context->device->info.checks_fully ? -1 : context->device->info.index,
    arch = context->device->info.arch;
  if (index < 0 && is_needed) bind_fail(L, "%s", diag.message);
  if (index < 0 && *diag.message && !context->device)
    fprintf(stderr, "cush: %s; using the simulator\n", diag.message);
  if (index < 0) return 0;
  lua_newtable(L);
  bind_set_integer(L, "index", index);
  bind_set_integer(L, "arch", arch);
  bind_set_boolean(L, "is_needed", is_needed);
  return 1;
}

/* core.prefer_simulator() */
static int core_prefer_simulator(lua_State *L) {
  BindSettings *settings = &context_of(L)->settings;
  const char *choice = setting(settings->device, "CUSH_DEVICE");
  if (!choice || span_is(span_of(choice), "auto")) settings->device = "sim";
  return 0;
}

/* core.sync() */
static int core_sync(lua_State *L) {
  Device *device = bind_context(L)->device;
  Diag diag;
  if (!device->ops->wait(device, &diag)) bind_fail(L, "%s", diag.message);
  return 0;
}

/* core.toolkit() -> {nvrtc, include, ptxas} */
static int core_toolkit(lua_State *L) {
  Diag diag;
  const Toolkit *toolkit = toolkit_find(&diag);
  if (!toolkit) bind_fail(L, "%s", diag.message);
  lua_newtable(L);
  bind_set_string(L, "nvrtc", toolkit->nvrtc_path);
  bind_set_string(L, "include", toolkit->include_folder);
  bind_set_string(L, "ptxas", toolkit->ptxas_path);
  return 1;
}

/* core.clock() -> seconds */
static int core_clock(lua_State *L) {
  lua_pushnumber(L, clock_seconds());
  return 1;
}

/* core.entropy() -> integer */
static int core_entropy(lua_State *L) {
  lua_Integer bits;
  if (getentropy(&bits, sizeof bits)) bind_fail(L, "the system gave no random seed; pass one");
  lua_pushinteger(L, bits);
  return 1;
}

/* core.ranks() -> rank, count, local rank */
static int core_ranks(lua_State *L) {
  const Ranks ranks = ranks_find();
  lua_pushinteger(L, ranks.rank);
  lua_pushinteger(L, ranks.count);
  lua_pushinteger(L, ranks.local_rank);
  return 3;
}

/* core.terminal(descriptor) -> columns, rows */
static int core_terminal(lua_State *L) {
  struct winsize size;
  if (ioctl((int)luaL_checkinteger(L, 1), TIOCGWINSZ, &size)) return 0;
  lua_pushinteger(L, size.ws_col);
  lua_pushinteger(L, size.ws_row);
  return 2;
}

static int open_core(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"raise", raise_at_caller},
                                       {"device", core_device},
                                       {"sync", core_sync},
                                       {"find_gpu", core_find_gpu},
                                       {"prefer_simulator", core_prefer_simulator},
                                       {"toolkit", core_toolkit},
                                       {"clock", core_clock},
                                       {"entropy", core_entropy},
                                       {"ranks", core_ranks},
                                       {"terminal", core_terminal},
                                       {"need_room", core_need_room},
                                       {"plain", core_plain},
                                       {NULL, NULL}};
  luaL_newlib(L, FUNCTIONS);
  bind_set_string(L, "version", CUSH_VERSION);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, HOOKS_KEY);
  lua_setfield(L, -2, "hooks");
  bind_embedded_files(L);
  bind_buffers(L);
  bind_values(L);
  bind_programs(L);
  bind_launches(L);
  bind_descriptors(L);
  bind_files(L);
  bind_processes(L);
  bind_resources(L);
  bind_algorithms(L);
  return 1;
}

void bind_install(lua_State *L, BindSettings settings) {
  static const luaL_Reg CONTEXT[] = {{"__gc", context_release}, {NULL, NULL}};
  const bool is_new = lua_getfield(L, LUA_REGISTRYINDEX, CONTEXT_KEY) == LUA_TNIL;
  lua_pop(L, 1);
  if (is_new) {
    mem_on_exhaustion(bind_exit_starved);
    *(Context *)lua_newuserdatauv(L, sizeof(Context), 0) = (Context){.settings = settings};
    luaL_newlib(L, CONTEXT);
    lua_setmetatable(L, -2);
    lua_setfield(L, LUA_REGISTRYINDEX, CONTEXT_KEY);
  }
  bind_push_library(L, open_core);
}
