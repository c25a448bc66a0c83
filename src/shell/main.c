/* Starts Lua and runs what the command line asks for. */

#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "shell/options.h"
#include "shell/terminal.h"

enum { EXIT_USAGE = 2, EXIT_INTERRUPTED = 130 };

typedef struct {
  int argc;
  char **argv;
  Options options;
} Command;

/* A signal handler takes no context. */
static lua_State *running;
static volatile sig_atomic_t was_interrupted, at_prompt;

static void stop_lua(lua_State *L, lua_Debug *frame) {
  (void)frame;
  lua_sethook(L, NULL, 0, 0);
  if (!interrupt_pending()) return; /* a launch or the prompt has dealt with it */
  interrupt_set(false);
  bind_fail(L, "interrupted");
}

static void on_interrupt(int signal_number) {
  (void)signal_number;
  /* A supervisor such as timeout(1) signals the process and then its group: that is one Ctrl-C. */
  static const double ECHO_S = 0.05;
  static double last_s = -1;
  const double now_s = clock_seconds();
  if (!at_prompt && now_s - last_s < ECHO_S) return;
  last_s = now_s;
  /* A script that did not answer the first Ctrl-C is in something that cannot be stopped. */
  if (interrupt_pending() && !at_prompt) _exit(EXIT_INTERRUPTED);
  interrupt_set(true);
  was_interrupted = true;
  if (at_prompt) terminal_end_echo();
  lua_sethook(running, stop_lua, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

static void out_of_memory(void) {
  fflush(stdout);
  fputs("cush: the system has no memory left\n", stderr);
  _exit(EXIT_FAILURE);
}

/* Pushes a function of one of the library's modules. */
static void push_function(lua_State *L, const char *module, const char *name) {
  lua_getglobal(L, "require");
  lua_pushstring(L, module);
  lua_call(L, 1, 1);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
}

static int describe_error(lua_State *L) {
  push_function(L, "cush.errors", "describe");
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  return 1;
}

static bool report(lua_State *L, int status) {
  if (status == LUA_OK) return true;
  fflush(stdout);
  fprintf(stderr, "cush: %s\n",
          lua_isstring(L, -1) ? lua_tostring(L, -1) : "an error that has no message");
  lua_pop(L, 1);
  return false;
}

static bool call(lua_State *L, int argument_count, int result_count) {
  const int handler = lua_gettop(L) - argument_count;
  lua_pushcfunction(L, describe_error);
  lua_insert(L, handler);
  const int status = lua_pcall(L, argument_count, result_count, handler);
  lua_remove(L, handler);
  return report(L, status);
}

/* Reports a chunk that did not load, with a hint from its text or its file. */
static bool loaded(lua_State *L, int status, const char *text, const char *path) {
  if (status == LUA_ERRSYNTAX) {
    push_function(L, "cush.errors", "describe_syntax");
    lua_insert(L, -2);
    lua_pushstring(L, text);
    lua_pushstring(L, path);
    lua_call(L, 3, 1);
  }
  return report(L, status);
}

static bool run_text(lua_State *L, const char *text, const char *name) {
  return loaded(L, luaL_loadbuffer(L, text, strlen(text), name), text, NULL) && call(L, 0, 0);
}

/* With a NULL path, reads standard input. */
static bool load_file(lua_State *L, const char *path) {
  if (path) return loaded(L, luaL_loadfile(L, path), NULL, path);
  Text *text = bind_push_text(L);
  char chunk[BUFSIZ];
  text_put(text, "");
  for (size_t len; (len = fread(chunk, 1, sizeof chunk, stdin));) text_add(text, chunk, len);
  size_t skip = span_starts(text_span(text), "\xEF\xBB\xBF") ? 3 : 0;
  if (text->data[skip] == '#') skip += strcspn(text->data + skip, "\n");
  return loaded(L, luaL_loadbuffer(L, text->data + skip, text->len - skip, "=stdin"), text->data,
                NULL);
}

static bool run_script(lua_State *L, const Command *command) {
  const Options *options = &command->options;
  if (!load_file(L, options->script_is_stdin ? NULL : command->argv[options->script])) return false;
  luaL_checkstack(L, command->argc + 3, "too many arguments");
  for (int i = options->script + 1; i < command->argc; i++) lua_pushstring(L, command->argv[i]);
  return call(L, command->argc - options->script - 1, 0);
}

static bool run_init(lua_State *L) {
  const char *name = getenv("LUA_INIT_5_4") ? "=LUA_INIT_5_4" : "=LUA_INIT";
  const char *init = getenv(name + 1);
  if (!init) return true;
  return *init == '@' ? load_file(L, init + 1) && call(L, 0, 0) : run_text(L, init, name);
}

static bool run_action(lua_State *L, const Action *action) {
  if (action->letter == 'e') return run_text(L, action->value, "=(command line)");
  if (action->letter == 'W') {
    lua_warning(L, "@on", 0);
    return true;
  }
  const char *equals = strchr(action->value, '=');
  const char *name = lua_pushlstring(L, action->value, strcspn(action->value, equals ? "=" : "-"));
  lua_getglobal(L, "require");
  lua_pushstring(L, equals ? equals + 1 : action->value);
  if (!call(L, 1, 1)) return false;
  lua_setglobal(L, name);
  return true;
}

static bool run_prompt(lua_State *L) {
  luaL_requiref(L, "cush.terminal", terminal_open, false);
  push_function(L, "cush.prompt", "run");
  at_prompt = true;
  return call(L, 0, 0);
}

static bool run_command(lua_State *L, const Command *command) {
  const Options *options = &command->options;
  if (options->shows_version) puts("cush " CUSH_VERSION " (" LUA_RELEASE ")");
  if (!options->ignores_environment && !run_init(L)) return false;
  VEC_EACH (action, options->actions)
    if (!run_action(L, action)) return false;
  if (options->script && !run_script(L, command)) return false;
  if (options->interactive) return run_prompt(L);
  if (options->script || options->has_statement || options->shows_version) return true;
  return isatty(STDIN_FILENO) ? run_prompt(L) : load_file(L, NULL) && call(L, 0, 0);
}

static int protected_main(lua_State *L) {
  const Command *command = lua_touserdata(L, 1);
  lua_pushboolean(L, command->options.ignores_environment);
  lua_setfield(L, LUA_REGISTRYINDEX, "LUA_NOENV");
  luaL_openlibs(L);
  bind_install(L, command->options.settings);
  lua_setglobal(L, "gpu");
  lua_newtable(L);
  for (int i = 0; i < command->argc; i++) {
    lua_pushstring(L, command->argv[i]);
    lua_rawseti(L, -2, i - command->options.script);
  }
  lua_setglobal(L, "arg");

  running = L;
  sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
  lua_pushboolean(L, run_command(L, command));
  return 1;
}

static int run(Command *command) {
  lua_State *L = luaL_newstate();
  if (!L) out_of_memory();
  lua_pushcfunction(L, protected_main);
  lua_pushlightuserdata(L, command);
  const bool ok = report(L, lua_pcall(L, 1, 1, 0)) && lua_toboolean(L, -1);
  signal(SIGINT, SIG_DFL);
  lua_close(L);
  return ok ? EXIT_SUCCESS : was_interrupted ? EXIT_INTERRUPTED : EXIT_FAILURE;
}

int main(int argc, char **argv) {
  mem_on_exhaustion(out_of_memory);
  Command command = {.argc = argc, .argv = argv};
  Diag diag;
  int status = EXIT_SUCCESS;
  if (!options_parse(argc, argv, &command.options, &diag)) {
    fprintf(stderr, "cush: %s\n%.*s (--help lists the options)\n", diag.message,
            (int)strcspn(options_usage, "\n"), options_usage);
    status = EXIT_USAGE;
  } else if (command.options.shows_help) {
    fputs(options_usage, stdout);
  } else {
    status = run(&command);
  }
  free(command.options.actions.items);
  return status;
}
