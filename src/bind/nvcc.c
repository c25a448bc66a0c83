/* nvcc as a backend of the core. Its steps are taken by lua/cush/nvcc/ptx.lua. */
#include <string.h>

#include "base/embedded.h"
#include "bind/bind.h"

#define THREAD_KEY "cush.nvcc"

static void push_job(lua_State *L, const BackendJob *job) {
  lua_newtable(L);
  bind_set_string(L, "source", job->source);
  bind_set_integer(L, "arch", job->arch);
  bind_set_integer(L, "cpu_s", job->cpu_s);
  bind_set_integer(L, "memory_bytes", (int64_t)job->memory_bytes);
  bind_push_strings(L, job->flags, job->flag_count);
  lua_setfield(L, -2, "flags");
  lua_newtable(L);
  for (const EmbeddedFile *file = embedded_kernels; file->path; file++) {
    if (!span_starts(span_of(file->path), "cush/")) continue;
    lua_pushfstring(L, "#line 1 \"" PTX_LIBRARY_FOLDER "%s\"\n%s", file->path, file->text);
    lua_setfield(L, -2, file->path);
  }
  lua_setfield(L, -2, "headers");
}

static int call_hook(lua_State *L) {
  bind_push_hook(L, "nvcc");
  push_job(L, lua_touserdata(L, 1));
  lua_call(L, 1, 2);
  return 2;
}

/* A launch may be under way, so no finaliser of the user's may run. */
static BackendEnd run(void *thread, const BackendJob *job, Text *out, Diag *diag) {
  lua_State *L = thread;
  const bool was_collecting = lua_gc(L, LUA_GCISRUNNING) == 1;
  if (was_collecting) lua_gc(L, LUA_GCSTOP);
  lua_pushcfunction(L, call_hook);
  lua_pushlightuserdata(L, (void *)job);
  BackendEnd end = BACKEND_FAILED;
  if (lua_pcall(L, 1, 2, 0) == LUA_OK) {
    size_t len;
    const char *bytes = lua_tolstring(L, 1, &len), *signal = lua_tostring(L, 2);
    text_add(out, bytes, len);
    end = !signal ? BACKEND_RAN : strcmp(signal, "Killed") ? BACKEND_DIED : BACKEND_OUT_OF_TIME;
  } else {
    diag_fail(diag, 0, "%s", lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "nvcc failed");
  }
  lua_settop(L, 0);
  if (was_collecting) lua_gc(L, LUA_GCRESTART);
  return end;
}

/* It has a thread of its own, since the one that compiled a program may be gone when its -G build is made. */
Backend bind_nvcc(lua_State *L) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, THREAD_KEY) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_sethook(lua_newthread(L), NULL, 0, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, THREAD_KEY);
  }
  const Backend backend = {run, lua_tothread(L, -1)};
  lua_pop(L, 1);
  return backend;
}
