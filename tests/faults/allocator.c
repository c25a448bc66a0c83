/* Makes chosen allocations fail. It is loaded twice over: by LD_PRELOAD, and as a Lua module. */
#define _GNU_SOURCE
#include <errno.h>
#include <lauxlib.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void *__libc_malloc(size_t bytes), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t bytes), *__libc_memalign(size_t align, size_t bytes);

/* Only the simulator's buffers come from aligned_alloc. */
typedef enum { KIND_CORE, KIND_LUA, KIND_DEVICE, KIND_NONE } Kind;

static _Atomic Kind failing = KIND_NONE;
static atomic_llong seen;
static long long first, last;

static bool fails(Kind kind) {
  if (kind != failing) return false;
  const long long number = ++seen;
  if (number < first || number > last) return false;
  errno = ENOMEM;
  return true;
}

void *malloc(size_t bytes) { return fails(KIND_CORE) ? NULL : __libc_malloc(bytes); }

void *calloc(size_t count, size_t size) {
  return fails(KIND_CORE) ? NULL : __libc_calloc(count, size);
}

void *reallocarray(void *block, size_t count, size_t size) { return realloc(block, count * size); }

void *mmap(void *at, size_t bytes, int access, int flags, int file, off_t offset) {
  return fails(KIND_CORE) ? MAP_FAILED
                          : (void *)syscall(SYS_mmap, at, bytes, access, flags, file, offset);
}

void *realloc(void *block, size_t bytes) {
  return fails(KIND_CORE) ? NULL : __libc_realloc(block, bytes);
}

int posix_memalign(void **block, size_t align, size_t bytes) {
  return fails(KIND_CORE) || !(*block = __libc_memalign(align, bytes)) ? ENOMEM : 0;
}

void *aligned_alloc(size_t align, size_t bytes) {
  return fails(KIND_DEVICE) ? NULL : __libc_memalign(align, bytes);
}

static void *allocate_for_lua(void *context, void *block, size_t old_bytes, size_t bytes) {
  (void)context, (void)old_bytes;
  if (bytes) return fails(KIND_LUA) ? NULL : __libc_realloc(block, bytes);
  free(block);
  return NULL;
}

/* allocator.call(kind, first, last, f) -> whether any failed, then what pcall(f) gives */
static int call(lua_State *L) {
  const Kind kind = luaL_checkoption(L, 1, NULL, (const char *[]){"core", "lua", "device", NULL});
  first = luaL_checkinteger(L, 2);
  last = luaL_checkinteger(L, 3);
  seen = 0;
  failing = kind;
  const int status = lua_pcall(L, 0, 1, 0);
  failing = KIND_NONE;
  lua_pushboolean(L, seen >= first);
  lua_pushboolean(L, status == LUA_OK);
  lua_pushvalue(L, -3);
  return 3;
}

/* allocator.fork() -> nothing in the child; in the parent its exit status, or minus its signal */
static int fork_and_wait(lua_State *L) {
  int status = 0;
  const pid_t child = fork();
  if (!child) return 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) return luaL_error(L, "cannot fork");
  lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
  return 1;
}

int luaopen_allocator(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"call", call}, {"fork", fork_and_wait}, {NULL, NULL}};
  lua_setallocf(L, allocate_for_lua, NULL);
  luaL_newlib(L, FUNCTIONS);
  return 1;
}
