/* Runs a target that is written in Lua: TARGET.lua returns a function of a file's path and
 * bytes, and any error from it is a fault. A line hook gives libFuzzer the coverage of the Lua code. */
#include <lualib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "bind/bind.h"

__attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t counters[1 << 16];

static lua_State *lua;
static int file;

/* Counts each step from one line to another. A source's address is as good as its name. */
static void count_line(lua_State *L, lua_Debug *frame) {
  static uint64_t previous;
  lua_getinfo(L, "S", frame);
  const uint64_t line = ((uintptr_t)frame->source + frame->currentline) * 0x9E3779B97F4A7C15u;
  counters[(line ^ previous >> 1) >> 48]++;
  previous = line;
}

static void check(bool ok) {
  if (ok) return;
  fprintf(stderr, "%s\n", lua_gettop(lua) ? lua_tostring(lua, -1) : "the input cannot be stored");
  abort();
}

static void start(void) {
  lua = luaL_newstate();
  luaL_openlibs(lua);
  bind_install(lua, (BindSettings){.device = "sim"});
  lua_setglobal(lua, "gpu");
  check(!luaL_dostring(lua, "package.path = [[" FOLDER "/?.lua]] return (require '" TARGET "')"));
  lua_sethook(lua, count_line, LUA_MASKLINE, 0);
  file = memfd_create("input", 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len) {
  if (!lua) start();
  check(!ftruncate(file, 0) && !lseek(file, 0, SEEK_SET) && file_write_all(file, data, len));
  lua_pushvalue(lua, -1);
  lua_pushfstring(lua, "/proc/self/fd/%d", file);
  lua_pushlstring(lua, (const char *)data, len);
  check(!lua_pcall(lua, 2, 0, 0));
  return 0;
}
