/* Starts Lua and runs what the command line asks for. */

#include <errno.h>
#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "shell/options.h"
#include "shell/stop.h"
#include "shell/survey.h"
#include "shell/terminal.h"
#include "shell/tools.h"

/* A script may give the global another value. */
#define REQUIRE_KEY "cush.require"

enum { EXIT_USAGE = 2 };

typedef struct {
  int argc;
  char **argv;
  Options options;
  int status; /* of a program, or of nvcc */
} Command;

/* Pushes a function of one of the library's modules. */
static void push_function(lua_State *L, const char *module, const char *name) {
  lua_getfield(L, LUA_REGISTRYINDEX, REQUIRE_KEY);
  lua_pushstring(L, module);
  lua_call(L, 1, 1);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
}

static int describe_error(lua_State *L) {
  push_function(L, "cush.base.errors", "describe");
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

/* Pushes the chunk, or reports why it does not load. */
static bool load_text(lua_State *L, Span text, const char *name) {
  const int status = luaL_loadbuffer(L, text.text, text.len, name);
  if (status == LUA_ERRSYNTAX) {
    push_function(L, "cush.base.errors", "describe_syntax");
    lua_insert(L, -2);
    lua_pushlstring(L, text.text, text.len);
    lua_call(L, 2, 1);
  } else if (status == LUA_OK && *name == '=' && memmem(text.text, text.len, "---", 3)) {
    push_function(L, "cush.prompt.docs",
                  "remember"); /* help() has no file to find these comments in */
    lua_pushlstring(L, text.text, text.len);
    lua_pushvalue(L, -3);
    lua_call(L, 2, 0);
  }
  return report(L, status);
}

static bool run_text(lua_State *L, const char *text, const char *name) {
  return load_text(L, span_of(text), name) && call(L, 0, 0);
}

/* With a NULL path, reads standard input. */
static bool load_file(lua_State *L, const char *path) {
  Text *text = bind_push_text(L);
  char chunk[BUFSIZ];
  text_put(text, "");
  for (size_t len; !path && (len = fread(chunk, 1, sizeof chunk, stdin));)
    text_add(text, chunk, len);
  if (path && !file_read(path, text)) {
    lua_pushfstring(L, "cannot open %s: %s", path, strerror(errno));
    return report(L, LUA_ERRFILE);
  }
  size_t skip = span_starts(text_span(text), "\xEF\xBB\xBF") ? 3 : 0;
  if (text->data[skip] == '#') skip += strcspn(text->data + skip, "\n");
  skip += text->data[skip] == '\n' && text->data[skip + 1] == LUA_SIGNATURE[0];
  return load_text(L, (Span){text->data + skip, text->len - skip},
                   path ? lua_pushfstring(L, "@%s", path) : "=stdin");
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
  if (action->letter == 'f') return true;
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
  lua_pop(L, 1);
  return true;
}

/* Calls a function of cush.program.command with the words after the options, and the options. */
static bool run_program(lua_State *L, Command *command, const char *function) {
  const Options *options = &command->options;
  const int first = options->is_nvcc ? 1 : options->script;
  push_function(L, "cush.program.command", function);
  lua_newtable(L);
  for (int i = first; i < command->argc; i++)
    lua_pushstring(L, command->argv[i]), lua_rawseti(L, -2, i - first + 1);
  lua_newtable(L);
  VEC_EACH (action, options->actions)
    if (action->letter == 'f')
      lua_pushstring(L, action->value), lua_rawseti(L, -2, luaL_len(L, -2) + 1);
  bind_set_string(L, "format", options->format);
  bind_set_string(L, "built", options->built);
  bind_set_boolean(L, "is_interactive", options->interactive);
  if (!call(L, 2, 1)) return false;
  command->status = options->interactive ? EXIT_SUCCESS : (int)lua_tointeger(L, -1);
  return true;
}

static bool run_doctor(lua_State *L) {
  push_function(L, "cush.doctor", "run");
  survey_push(L);
  return call(L, 1, 1) && lua_toboolean(L, -1);
}

static bool run_prompt(lua_State *L) {
  tools_install(L);
  push_function(L, "cush.prompt", "run");
  return call(L, 0, 0);
}

static bool run_command(lua_State *L, Command *command) {
  const Options *options = &command->options;
  if (options->is_nvcc) return run_program(L, command, "nvcc");
  if (options->shows_version) puts("cush " CUSH_VERSION " (" LUA_RELEASE ")");
  if (options->runs_doctor) return run_doctor(L);
  const bool has_work = options->script || options->has_statement || options->shows_version;
  const bool has_prompt = options->interactive || (!has_work && isatty(STDIN_FILENO));
  if (!options->ignores_environment && !run_init(L)) return false;
  if (has_prompt && !options->ignores_environment) {
    push_function(L, "cush.prompt", "start_up");
    call(L, 0, 0);
  }
  VEC_EACH (action, options->actions)
    if (!run_action(L, action)) return false;
  if (options->script &&
      !(options->is_program ? run_program(L, command, "run") : run_script(L, command)))
    return false;
  if (has_prompt) return run_prompt(L);
  return has_work || (load_file(L, NULL) && call(L, 0, 0));
}

static int protected_main(lua_State *L) {
  Command *command = lua_touserdata(L, 1);
  lua_pushboolean(L, command->options.ignores_environment);
  lua_setfield(L, LUA_REGISTRYINDEX, "LUA_NOENV");
  luaL_openlibs(L);
  stop_install(L);
  lua_getglobal(L, "require");
  lua_setfield(L, LUA_REGISTRYINDEX, REQUIRE_KEY);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, terminal_open);
  lua_setfield(L, -2, "cush.terminal");
  bind_install(L, command->options.settings);
  lua_setglobal(L, "gpu");
  lua_newtable(L);
  for (int i = 0; i < command->argc; i++) {
    lua_pushstring(L, command->argv[i]);
    lua_rawseti(L, -2, i - command->options.script);
  }
  lua_setglobal(L, "arg");

  tools_install(L);
  lua_pushboolean(L, run_command(L, command));
  return 1;
}

static int run(Command *command) {
  lua_State *L = luaL_newstate();
  if (!L) bind_exit_starved();
  lua_pushcfunction(L, protected_main);
  lua_pushlightuserdata(L, command);
  const bool ok = report(L, lua_pcall(L, 1, 1, 0)) && lua_toboolean(L, -1);
  signal(SIGINT, SIG_DFL);
  lua_close(L);
  return ok ? command->status : stop_was_asked() ? EXIT_INTERRUPTED : EXIT_FAILURE;
}

/* A run whose output was lost has failed, even if it says os.exit(0). Ctrl-C cuts writes short too. */
static void check_output(int status, void *unused) {
  (void)unused;
  const char *cause = fflush(stdout) ? strerror(errno) : "some of it was lost";
  if (status != EXIT_SUCCESS || !ferror(stdout) || stop_was_asked()) return;
  fprintf(stderr, "cush: cannot write standard output: %s\n", cause);
  fflush(NULL);
  _exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
  mem_on_exhaustion(bind_exit_starved);
  on_exit(check_output, NULL);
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
