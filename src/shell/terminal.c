#include "shell/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <unistd.h>

#include <readline/readline.h>

#include "base/file.h"
#include "base/interrupt.h"
#include "bind/bind.h"
#include "shell/completion.h"
#include "shell/history.h"
#include "shell/stop.h"

/* Readline's callback takes no context. */
static struct {
  bool is_done;
  char *line;
  Text ahead; /* what a macro holds after the newline that ended the line */
} input;

static int no_key(FILE *stream) {
  (void)stream;
  return EOF;
}

/* Readline would go on through a macro's later lines before this one has run. */
static void set_macro_aside(void) {
  rl_getc_func_t *const usual = rl_getc_function;
  rl_getc_function = no_key;
  for (int key; RL_ISSTATE(RL_STATE_MACROINPUT) && (key = rl_read_key()) > 0;)
    text_add(&input.ahead, &(char){(char)key}, 1);
  rl_getc_function = usual;
}

static void take_line(char *line) {
  set_macro_aside();
  rl_callback_handler_remove();
  input.is_done = true;
  input.line = line;
}

static void abandon_line(void) {
  rl_free_line_state();
  rl_callback_sigcleanup();
  rl_point = rl_end;
  rl_redisplay();
  rl_echo_signal_char(SIGINT);
  rl_callback_handler_remove();
  rl_crlf();
}

/* Besides Ctrl-C, these concern a line that is being edited. */
static const int SIGNALS[] = {SIGWINCH, SIGTSTP, SIGTERM, SIGQUIT};
static volatile sig_atomic_t arrived[NSIG];

static void note_signal(int number) { arrived[number] = true; }

/* Lets a signal suspend or end the process, with the terminal as the user had it. */
static void pass_on(int number, const struct sigaction *usual) {
  struct sigaction ours;
  sigset_t only, held;
  sigemptyset(&only);
  sigaddset(&only, number);
  rl_cleanup_after_signal();
  sigaction(number, usual, &ours);
  sigprocmask(SIG_UNBLOCK, &only, &held);
  raise(number);
  sigprocmask(SIG_SETMASK, &held, NULL);
  sigaction(number, &ours, NULL);
  rl_reset_after_signal();
  rl_reset_screen_size();
  fputc('\r', rl_outstream);
  rl_forced_update_display();
}

/* Returns false after Ctrl-C. Signals arrive only inside ppoll, so none is missed. */
static bool edit_line(const char *prompt) {
  sigset_t held, usual_mask;
  struct sigaction usual[COUNT_OF(SIGNALS)];
  sigemptyset(&held);
  sigaddset(&held, SIGINT);
  for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) sigaddset(&held, SIGNALS[i]);
  sigprocmask(SIG_BLOCK, &held, &usual_mask);
  for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
    sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = note_signal}, &usual[i]);
  input.is_done = false;
  stop_set_echo(false);
  rl_reset_screen_size();
  rl_callback_handler_install(prompt, take_line);
  if (input.ahead.len) {
    rl_push_macro_input(input.ahead.data); /* which frees it */
    input.ahead = (Text){0};
    rl_callback_read_char();
  }
  while (!input.is_done && !interrupt_pending()) {
    struct pollfd keyboard = {.fd = STDIN_FILENO, .events = POLLIN};
    if (ppoll(&keyboard, 1, NULL, &usual_mask) > 0)
      rl_callback_read_char();
    else if (errno != EINTR)
      take_line(NULL);
    for (size_t i = 0; i < COUNT_OF(SIGNALS) && !input.is_done; i++) {
      if (!arrived[SIGNALS[i]]) continue;
      arrived[SIGNALS[i]] = false;
      if (SIGNALS[i] == SIGWINCH)
        rl_resize_terminal();
      else
        pass_on(SIGNALS[i], &usual[i]);
    }
  }
  if (!input.is_done) abandon_line();
  stop_begin_entry();
  stop_set_echo(isatty(STDERR_FILENO));
  for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) sigaction(SIGNALS[i], &usual[i], NULL);
  sigprocmask(SIG_SETMASK, &usual_mask, NULL);
  return input.is_done;
}

/* terminal.read(prompt, complete) -> line; nil at the end of input; false after Ctrl-C */
static int terminal_read(lua_State *L) {
  const char *prompt = luaL_checkstring(L, 1);
  luaL_checktype(L, 2, LUA_TFUNCTION);
  Text *line = bind_push_text(L);
  completion_use(L, 2);
  /* A terminal's buffer holds only an unfinished line, and Readline must start at the margin. */
  if (__fpending(stdout) && isatty(STDOUT_FILENO)) putchar('\n');
  fflush(stdout);
  if (!edit_line(prompt))
    lua_pushboolean(L, false);
  else
    lua_pushstring(L, line->data = input.line);
  return 1;
}

/* terminal.remember(entry) */
static int terminal_remember(lua_State *L) {
  history_add(luaL_checkstring(L, 1));
  return 0;
}

/* terminal.begin_entry() */
static int terminal_begin_entry(lua_State *L) {
  (void)L;
  stop_begin_entry();
  return 0;
}

/* terminal.config_folder() -> path or nil */
static int terminal_config_folder(lua_State *L) {
  Text *folder = bind_push_text(L);
  folder->data = file_user_folder("XDG_CONFIG_HOME", ".config");
  lua_pushstring(L, folder->data && *folder->data == '/' ? folder->data : NULL);
  return 1;
}

int terminal_open(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"read", terminal_read},
                                       {"remember", terminal_remember},
                                       {"begin_entry", terminal_begin_entry},
                                       {"config_folder", terminal_config_folder},
                                       {NULL, NULL}};
  const bool is_terminal = isatty(STDIN_FILENO);
  if (is_terminal) {
    rl_readline_name = "cush";
    /* Readline would export LINES and COLUMNS, which go stale when the window changes. */
    rl_catch_signals = rl_catch_sigwinch = rl_change_environment = 0;
    completion_install();
    history_load();
    rl_initialize();
  }
  luaL_newlib(L, FUNCTIONS);
  bind_set_boolean(L, "is_terminal", is_terminal);
  return 1;
}
