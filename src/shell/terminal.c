#include "shell/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <readline/history.h>
#include <readline/readline.h>

#include "base/file.h"
#include "base/interrupt.h"
#include "bind/bind.h"

/* Readline's callback takes no context. */
static struct {
  bool is_done;
  char *line;
} input;

static void take_line(char *line) {
  rl_callback_handler_remove();
  input.is_done = true;
  input.line = line;
}

static void abandon_line(void) {
  rl_free_line_state();
  rl_callback_sigcleanup();
  rl_echo_signal_char(SIGINT);
  rl_callback_handler_remove();
  rl_crlf();
}

static volatile sig_atomic_t resized, terminal_echoes;

void terminal_end_echo(void) {
  const int error = errno;
  if (terminal_echoes) file_write_all(STDERR_FILENO, "\n", 1);
  errno = error;
}

static void note_resize(int signal_number) { resized = signal_number; }

/* Returns false after Ctrl-C. Signals arrive only inside ppoll, so none is missed. */
static bool edit_line(const char *prompt) {
  sigset_t held, usual;
  sigemptyset(&held);
  sigaddset(&held, SIGINT);
  sigprocmask(SIG_BLOCK, &held, &usual);
  input.is_done = false;
  terminal_echoes = false;
  rl_callback_handler_install(prompt, take_line);
  while (!input.is_done && !interrupt_pending()) {
    struct pollfd keyboard = {.fd = STDIN_FILENO, .events = POLLIN};
    if (ppoll(&keyboard, 1, NULL, &usual) > 0)
      rl_callback_read_char();
    else if (errno != EINTR)
      take_line(NULL);
    if (resized && !input.is_done) rl_resize_terminal();
    resized = 0;
  }
  if (!input.is_done) abandon_line();
  interrupt_set(false);
  terminal_echoes = isatty(STDERR_FILENO);
  sigprocmask(SIG_SETMASK, &usual, NULL);
  return input.is_done;
}

/* terminal.read(prompt) -> line; nil at the end of input; false after Ctrl-C */
static int terminal_read(lua_State *L) {
  const char *prompt = luaL_checkstring(L, 1);
  Text *line = bind_push_text(L);
  fflush(stdout);
  if (!edit_line(prompt))
    lua_pushboolean(L, false);
  else
    lua_pushstring(L, line->data = input.line);
  return 1;
}

/* terminal.remember(entry) */
static int terminal_remember(lua_State *L) {
  add_history(luaL_checkstring(L, 1));
  return 0;
}

/* terminal.history_path() -> the path of a file that only the user can read, or nil */
static int terminal_history_path(lua_State *L) {
  Text *path = bind_push_text(L);
  char *folder = file_user_folder("XDG_STATE_HOME", ".local/state");
  if (folder && file_make_folders(folder)) text_format(path, "%s/history", folder);
  free(folder);
  const int file = path->data ? open(path->data, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
  if (file >= 0) close(file);
  lua_pushstring(L, file >= 0 ? path->data : NULL);
  return 1;
}

int terminal_open(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"read", terminal_read},
                                       {"remember", terminal_remember},
                                       {"history_path", terminal_history_path},
                                       {NULL, NULL}};
  rl_readline_name = "cush";
  rl_catch_signals = rl_catch_sigwinch = 0;
  sigaction(SIGWINCH, &(struct sigaction){.sa_handler = note_resize, .sa_flags = SA_RESTART}, NULL);
  rl_bind_key('\t', rl_insert); /* kernels are indented with it */
  luaL_newlib(L, FUNCTIONS);
  bind_set_boolean(L, "is_terminal", isatty(STDIN_FILENO));
  return 1;
}
