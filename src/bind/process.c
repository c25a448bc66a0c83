/* Other programs, and the files that building one needs. lua/types/process.lua describes each function. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/keeper.h"
#include "base/room.h"
#include "bind/bind.h"
#include "compile/cache.h"

#define PROCESS_TYPE "cush.process"
enum { OUTPUT = STDOUT_FILENO, ERRORS, CHANNEL, READ_BYTES = 64 << 10 };

/* Also stands for a temporary folder, which has only the keeper. */
typedef struct {
  Keeper keeper;
  int ends[KEEPER_DESCRIPTORS], far_ends[KEEPER_DESCRIPTORS]; /* 0 where there is none */
} Process;

static void close_all(int *descriptors) {
  for (int i = 0; i < KEEPER_DESCRIPTORS; i++)
    if (descriptors[i] > 0) close(descriptors[i]), descriptors[i] = 0;
}

/* Serves as both __close and __gc, so it may run twice. */
static int process_release(lua_State *L) {
  Process *process = luaL_checkudata(L, 1, PROCESS_TYPE);
  keeper_end(&process->keeper);
  close_all(process->ends);
  close_all(process->far_ends);
  return 0;
}

static Process *push_process(lua_State *L) {
  Process *process = lua_newuserdatauv(L, sizeof *process, 0);
  *process = (Process){0};
  luaL_setmetatable(L, PROCESS_TYPE);
  return process;
}

/* The strings stay in the table. The list ends with NULL, after room for `spare` more. */
static char **push_words(lua_State *L, const char *field, size_t spare) {
  lua_getfield(L, 1, field);
  const int table = lua_gettop(L);
  const size_t count = lua_rawlen(L, table), bytes = (count + spare + 1) * sizeof(char *);
  char **words = memset(bind_push_scratch(L, bytes), 0, bytes);
  for (size_t i = 0; i < count; i++) {
    lua_rawgeti(L, table, (lua_Integer)i + 1);
    words[i] = (char *)luaL_checkstring(L, -1);
    lua_pop(L, 1);
  }
  return words;
}

static char **push_environment(lua_State *L) {
  size_t inherited = 0, own = 0;
  while (environ[inherited]) inherited++;
  char **variables = push_words(L, "variables", inherited);
  while (variables[own]) own++;
  for (size_t i = 0, count = own; i < inherited; i++) {
    size_t same = 0;
    while (same < own && strncmp(variables[same], environ[i], strcspn(environ[i], "=") + 1) != 0)
      same++;
    if (same == own) variables[count++] = environ[i];
  }
  return variables;
}

static const char *field(lua_State *L, const char *name) {
  lua_getfield(L, 1, name);
  return lua_tostring(L, -1);
}

static bool flag(lua_State *L, const char *name) {
  return lua_getfield(L, 1, name), lua_toboolean(L, -1);
}

static lua_Integer number(lua_State *L, const char *name) {
  return lua_getfield(L, 1, name), lua_tointeger(L, -1);
}

static int raised(lua_State *L, int descriptor) {
  const int higher = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, KEEPER_DESCRIPTORS);
  if (higher < 0) bind_fail(L, "cannot start a program: %s", strerror(errno));
  close(descriptor);
  return higher;
}

static void connect_to(lua_State *L, Process *process, int number) {
  int ends[2] = {-1, -1};
  if (number == CHANNEL ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                        : pipe2(ends, O_CLOEXEC))
    raised(L, -1);
  process->ends[number] = raised(L, ends[0]);
  process->far_ends[number] = raised(L, ends[1]);
}

static int core_spawn(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  KeeperJob job = {field(L, "path"),
                   push_words(L, "words", 0),
                   push_environment(L),
                   field(L, "folder"),
                   .cpu_s = (unsigned)number(L, "cpu_s"),
                   .memory_bytes = (size_t)number(L, "memory_bytes")};
  const char *input = field(L, "input");
  const bool captures = flag(L, "captures"), has_channel = flag(L, "has_channel");
  Process *process = push_process(L);
  if (input) process->far_ends[STDIN_FILENO] = raised(L, open(input, O_RDONLY | O_CLOEXEC));
  if (captures) connect_to(L, process, OUTPUT), connect_to(L, process, ERRORS);
  if (has_channel) connect_to(L, process, CHANNEL);
  for (int i = 0; i < KEEPER_DESCRIPTORS; i++)
    job.descriptors[i] = process->far_ends[i] ? process->far_ends[i] : -1;
  if (!job.path) job.path = job.words[0];
  fflush(NULL);
  if (!keeper_start(&process->keeper, &job)) raised(L, -1);
  close_all(process->far_ends);
  return 1;
}

static Process *check_running(lua_State *L) {
  Process *process = luaL_checkudata(L, 1, PROCESS_TYPE);
  luaL_argcheck(L, process->keeper.process, 1, "the process was released");
  return process;
}

/* The end of the program comes last, so that all its output is read before. */
static int core_hear(lua_State *L) {
  static const char *const NAMES[] = {
      [OUTPUT] = "stdout", [ERRORS] = "stderr", [CHANNEL] = "channel"};
  Process *process = check_running(L);
  struct pollfd news[KEEPER_DESCRIPTORS] = {{process->keeper.line, POLLIN, 0}};
  for (int i = OUTPUT; i <= CHANNEL; i++)
    news[i] = (struct pollfd){process->ends[i] ? process->ends[i] : -1, POLLIN, 0};
  if (!interrupt_pending()) poll(news, KEEPER_DESCRIPTORS, (int)(1e3 * luaL_checknumber(L, 2)));
  if (interrupt_pending()) return interrupt_set(false), lua_pushliteral(L, "interrupt"), 1;
  for (int i = CHANNEL; i >= OUTPUT; i--) {
    if (!news[i].revents) continue;
    luaL_Buffer text;
    lua_pushstring(L, NAMES[i]);
    const ssize_t len = read(process->ends[i], luaL_buffinitsize(L, &text, READ_BYTES), READ_BYTES);
    if (len < 1) close(process->ends[i]), process->ends[i] = 0;
    luaL_pushresultsize(&text, (size_t)MAX(len, 0));
    return 2;
  }
  if (!news[0].revents) return 0;
  const int status = keeper_status(&process->keeper);
  lua_pushliteral(L, "exit");
  lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  lua_pushstring(L, WIFEXITED(status) ? NULL : strsignal(WTERMSIG(status)));
  return 3;
}

static int core_answer(lua_State *L) {
  const Process *process = check_running(L);
  if (process->ends[CHANNEL])
    send(process->ends[CHANNEL], luaL_checkstring(L, 2), 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  return 0;
}

static int core_stop(lua_State *L) {
  keeper_signal(&check_running(L)->keeper, lua_toboolean(L, 2) ? SIGKILL : SIGXCPU);
  return 0;
}

static int core_has_room(lua_State *L) {
  lua_pushboolean(L, room_measure().free_bytes > 0);
  return 1;
}

/* Files */

static int core_temporary_folder(lua_State *L) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/cush-XXXXXX", luaL_checkstring(L, 1));
  fflush(NULL);
  if (!keeper_start_folder(&push_process(L)->keeper, path))
    bind_fail(L, "cannot make a temporary folder in %s: %s", lua_tostring(L, 1), strerror(errno));
  lua_pushstring(L, path);
  return 2;
}

static int core_stamp(lua_State *L) {
  struct stat about;
  if (stat(luaL_checkstring(L, 1), &about)) return 0;
  const lua_Integer changed_ns = about.st_ctim.tv_sec * 1000000000 + about.st_ctim.tv_nsec;
  lua_pushfstring(L, "%I %I %I", (lua_Integer)about.st_ino, (lua_Integer)about.st_size, changed_ns);
  lua_pushinteger(L, changed_ns);
  return 2;
}

static int core_real_path(lua_State *L) {
  char path[PATH_MAX];
  lua_pushstring(L, realpath(luaL_checkstring(L, 1), path));
  return 1;
}

static int core_make_folder(lua_State *L) {
  return luaL_fileresult(L, !mkdir(luaL_checkstring(L, 1), S_IRWXU), NULL);
}

static int core_make_executable(lua_State *L) {
  return luaL_fileresult(L, !chmod(luaL_checkstring(L, 1), S_IRWXU), NULL);
}

static Span check_span(lua_State *L, int index) {
  Span span;
  span.text = luaL_checklstring(L, index, &span.len);
  return span;
}

static int core_cache_get(lua_State *L) {
  const Span key = check_span(L, 1);
  Text *value = bind_push_text(L);
  if (!cache_get(key, value)) return 0;
  lua_pushlstring(L, value->data, value->len);
  return 1;
}

static int core_cache_put(lua_State *L) {
  cache_put(check_span(L, 1), check_span(L, 2));
  return 0;
}

static int core_own_file(lua_State *L) {
  Dl_info own;
  const struct link_map *file;
  dladdr1((void *)core_own_file, &own, (void **)&file, RTLD_DL_LINKMAP);
  lua_pushstring(L, *file->l_name ? file->l_name : "/proc/self/exe");
  lua_pushstring(L, *file->l_name ? CUSH_RUNTIME_FROM_MODULE : CUSH_RUNTIME_FROM_SHELL);
  return 2;
}

static int core_settings(lua_State *L) {
  const BindSettings *settings = bind_settings(L);
  lua_newtable(L);
  bind_set_string(L, "device", settings->device);
  bind_set_string(L, "check", settings->check);
  bind_set_boolean(L, "strict", bind_is_strict(L));
  lua_pushnumber(L, settings->timeout_s);
  lua_setfield(L, -2, "timeout");
  return 1;
}

void bind_processes(lua_State *L) {
  static const luaL_Reg PROCESS[] = {
      {"__close", process_release}, {"__gc", process_release}, {NULL, NULL}};
  static const luaL_Reg FUNCTIONS[] = {{"spawn", core_spawn},
                                       {"hear", core_hear},
                                       {"answer", core_answer},
                                       {"stop", core_stop},
                                       {"has_room", core_has_room},
                                       {"temporary_folder", core_temporary_folder},
                                       {"stamp", core_stamp},
                                       {"real_path", core_real_path},
                                       {"make_folder", core_make_folder},
                                       {"make_executable", core_make_executable},
                                       {"cache_get", core_cache_get},
                                       {"cache_put", core_cache_put},
                                       {"own_file", core_own_file},
                                       {"settings", core_settings},
                                       {NULL, NULL}};
  bind_class(L, PROCESS_TYPE, "Process", PROCESS);
  luaL_setfuncs(L, FUNCTIONS, 0);
}
