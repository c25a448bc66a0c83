#include "runtime/report.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "runtime/kernels.h"
#include "runtime/marks.h"
#include "runtime/snapshot.h"

/* Out of the way of a program that counts on its first descriptors. */
enum { LEAST_DESCRIPTOR = 200 };

typedef struct {
  int64_t count;
  bool was_noticed;
} Entry;

static struct {
  Settings settings;
  int channel;
  pid_t process;
  Map ids;
  VEC(Entry) entries;
  int last_failure;
  bool has_finished;
} state = {.last_failure = -1};

const Settings *report_settings(void) { return &state.settings; }

bool report_is_own_code(const void *address) {
  extern const char __ehdr_start[], etext[] __attribute__((visibility("hidden")));
  return (const char *)address >= __ehdr_start && (const char *)address < etext;
}

/* Messages */

void report_tell(const char *type, Text *fields) {
  record_string(fields, "type", type);
  text_put(fields, "\n");
  for (size_t done = 0; done < fields->len;) {
    const ssize_t len = send(state.channel, fields->data + done, fields->len - done, MSG_NOSIGNAL);
    if (len < 0 && errno != EINTR) break;
    done += (size_t)MAX(len, 0);
  }
  free(fields->data);
}

/* Waits until the shell has shown it, so that it stands among the program's output. */
static void ask(const char *type, Text *fields) {
  char answer = 0;
  fflush_unlocked(stdout);
  report_tell(type, fields);
  while (recv(state.channel, &answer, 1, 0) < 0 && errno == EINTR) continue;
  if (answer != 's') return;
  snapshot_send_live();
  report_exit(EXIT_FAILURE);
}

void report_inquire(const char *type, Text *fields, Text *answer) {
  char *path = text_printf("%s/answer.%d", state.settings.folder, (int)getpid());
  record_string(fields, "answer_path", path);
  ask(type, fields);
  file_read(path, answer);
  unlink(path);
  free(path);
}

Text report_begin(const char *kind, const char *severity, const char *cause) {
  Text message = {0};
  record_string(&message, "kind", kind);
  record_string(&message, "severity", severity);
  record_string(&message, "cause", cause);
  return message;
}

void report_reason(Text *message, const char *format, va_list args) {
  Text reason = {0};
  text_vformat(&reason, format, args);
  record_string(message, "reason", reason.data);
  free(reason.data);
}

static Span key_of(Call call) {
  return (Span){(const char *)call.stack->frames, call.stack->depth * sizeof(void *)};
}

bool report_is_known(Call call, uint64_t key) {
  return map_get(&state.ids, key_of(call), key) >= 0;
}

int report_send(Text *message, ReportType type, Call call, uint64_t key) {
  int id = map_get(&state.ids, key_of(call), key);
  if (type == REPORT_FAILURE) state.last_failure = id >= 0 ? id : (int)state.entries.count;
  if (id >= 0) {
    report_repeat(id);
    free(message->data);
    return id;
  }
  map_set(&state.ids, key_of(call), key, id = (int)state.entries.count);
  VEC_PUSH(state.entries, (Entry){.count = 1});
  record_integer(message, "id", id);
  calls_describe(message, call);
  ask(type == REPORT_FAILURE ? "failure" : "finding", message);
  return id;
}

void report_repeat(int id) { state.entries.items[id].count++; }

void report_noticed(int id) {
  if (state.entries.items[id].was_noticed) return;
  state.entries.items[id].was_noticed = true;
  Text message = {0};
  record_integer(&message, "id", id);
  report_tell("noticed", &message);
}

void report_doubt(Call call, const char *cause, const char *format, ...) {
  Text message = report_begin("api", "warning", cause);
  va_list args;
  va_start(args, format);
  report_reason(&message, format, args);
  va_end(args);
  report_send(&message, REPORT_FINDING, call, span_hash(span_of(cause)));
}

/* The end */

void report_finish(bool is_whole) {
  if (state.has_finished || getpid() != state.process) return;
  state.has_finished = true;
  Text message = {0};
  kernels_conclude(&message, is_whole);
  if (is_whole) allocations_conclude(&message);
  streams_conclude(&message);
  record_integer(&message, "last_failure", state.last_failure);
  record_open(&message, "counts");
  VEC_EACH (entry, state.entries) record_integer(&message, NULL, entry->count);
  record_close(&message);
  ask("end", &message);
}

void report_exit(int status) {
  report_finish(false);
  _exit(status);
}

/* A library's destructors run after the program's own. */
__attribute__((destructor)) static void finish(void) {
  if (getpid() != state.process) return;
  LOCKED("exit");
  report_finish(true);
}

/* The start */

__attribute__((noreturn)) static void give_up(const char *why) {
  fprintf(stderr, "cush: %s\n", why);
  _exit(EXIT_FAILURE);
}

static void run_out_of_memory(void) { give_up("out of memory"); }

/* A program that was started as usual becomes the shell, which starts it again. */
static void become_shell(int argc, char **argv) {
  Dl_info own;
  char program[PATH_MAX] = "";
  dladdr(&state, &own);
  if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
    give_up("cannot find this program's file");
  char **words = mem_alloc((size_t)argc + 4, sizeof *words);
  words[1] = "--built", words[2] = program;
  memcpy(words + 3, argv, (size_t)argc * sizeof *argv);
  const int folder_len = (int)(strrchr(own.dli_fname, '/') - own.dli_fname);
  execv(words[0] = text_printf("%.*s/" CUSH_SHELL_FROM_RUNTIME "/cush", folder_len, own.dli_fname),
        words);
  execv(words[0] = text_printf("%.*s/../cush", folder_len, own.dli_fname), words);
  give_up(
      "this program was built with cush-nvcc, and cush is no longer where it was; build it again");
}

/* The programs that this one starts get shells of their own. */
static const char *take_variable(const char *name) {
  const char *value = getenv(name), *copy = text_printf("%s", value ? value : "");
  unsetenv(name);
  return copy;
}

__attribute__((constructor)) static void start(int argc, char **argv) {
  mem_on_exhaustion(run_out_of_memory);
  if (!report_is_own_code(dlsym(RTLD_DEFAULT, "__cushRefuse")))
    give_up(
        "a library that cush-nvcc built was loaded by a program that it did not; link the program "
        "with cush-nvcc too");
  if (!getenv("CUSH_RUN_CHANNEL")) become_shell(argc, argv);
  const int given = (int)strtol(take_variable("CUSH_RUN_CHANNEL"), NULL, 10);
  state.channel = fcntl(given, F_DUPFD_CLOEXEC, LEAST_DESCRIPTOR);
  if (state.channel < 0)
    state.channel = given;
  else
    close(given);
  state.process = getpid();
  const char *options = take_variable("CUSH_RUN_OPTIONS");
  state.settings =
      (Settings){take_variable("CUSH_RUN_FOLDER"),  take_variable("CUSH_RUN_LIBRARIES"),
                 strstr(options, "full") != NULL,   strstr(options, "arguments") != NULL,
                 strstr(options, "strict") != NULL, strstr(options, "gpu") != NULL,
                 strstr(options, "guard") != NULL};
  const char *preloads = take_variable("CUSH_RUN_PRELOADS");
  if (*preloads)
    setenv("LD_PRELOAD", preloads, true);
  else
    unsetenv("LD_PRELOAD");
  if (!marks_start(state.settings.is_on_gpu))
    give_up("cannot reserve addresses for the host's checks; is `ulimit -v` set?");
  signals_install();
}
