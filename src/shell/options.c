#include "shell/options.h"

#include <elf.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

const char options_usage[] =
    "usage: cush [options] [script [args]]\n"
    "       cush [options] FILE.cu [MORE.cu|.cpp|.c]... [--] [args]\n"
    "\n"
    "A Lua 5.4 shell for CUDA. With no script, starts a prompt or reads one from a pipe.\n"
    "Builds a CUDA program with nvcc, and checks it on a GPU or in the simulator.\n"
    "\n"
    "  -e CODE            run CODE\n"
    "  -i                 start the prompt after the script, or at a\n"
    "                     program's first error\n"
    "  -l [NAME=]MODULE   require MODULE into a global\n"
    "  -v, --version      show the version\n"
    "  -E                 ignore LUA_INIT, LUA_PATH, LUA_CPATH and the start-up file\n"
    "  -W                 turn Lua's warnings on\n"
    "  --                 stop reading options\n"
    "  -                  read the script from standard input\n"
    "  --device DEVICE    auto, sim, cuda or cuda:N ($CUSH_DEVICE). auto is a GPU\n"
    "                     if one works, and otherwise the simulator\n"
    "  --check LEVEL      off, guard or full ($CUSH_CHECK), for every launch that\n"
    "                     does not choose, built-in operations included\n"
    "  --strict           let no idiom excuse a race ($CUSH_STRICT=1)\n"
    "  --timeout SECONDS  stop any launch, or a program, that runs longer\n"
    "  --flags OPTIONS    nvcc's options for a program, such as \"-DN=4 -Iinclude\"\n"
    "  --format FORMAT    text, oneline or json ($CUSH_FORMAT), for a program's findings\n"
    "  --doctor           check the driver, the GPU, the compiler and the cache\n"
    "  --help             show this text\n";

/* Sets `*value` if argv[*at] is the option, from what follows it or from the next argument. */
static bool takes_value(char **argv, int *at, const char *option, const char **value) {
  if (!span_starts(span_of(argv[*at]), option)) return false;
  const char *rest = argv[*at] + strlen(option);
  const bool is_long = option[1] == '-';
  if (is_long && *rest && *rest != '=') return false;
  *value = *rest ? rest + is_long : argv[++*at];
  return true;
}

static bool check_settings(const BindSettings *settings, Diag *diag) {
  const char *device = settings->device ? settings->device : getenv("CUSH_DEVICE");
  const char *check = settings->check ? settings->check : getenv("CUSH_CHECK");
  CheckLevel level;
  if (device && (*device || settings->device) && !device_choice_is_valid(device))
    return diag_fail(diag, 0, "%s must be auto, sim, cuda or cuda:N; got '%s'",
                     settings->device ? "--device" : "CUSH_DEVICE", device);
  if (check && (*check || settings->check) && !launch_find_check(check, &level))
    return diag_fail(diag, 0, "%s must be off, guard or full; got '%s'",
                     settings->check ? "--check" : "CUSH_CHECK", check);
  return true;
}

static bool parse_option(char **argv, int *at, Options *out, Diag *diag) {
  const char *option = argv[*at], *value = "", *timeout = NULL;
  if (takes_value(argv, at, "-e", &value) || takes_value(argv, at, "-l", &value) ||
      !strcmp(option, "-W")) {
    VEC_PUSH(out->actions, (Action){option[1], value});
    out->has_statement |= option[1] == 'e';
  } else if (takes_value(argv, at, "--device", &value)) {
    out->settings.device = value;
  } else if (takes_value(argv, at, "--check", &value)) {
    out->settings.check = value;
  } else if (takes_value(argv, at, "--flags", &value)) {
    VEC_PUSH(out->actions, (Action){'f', value});
  } else if (takes_value(argv, at, "--format", &value)) {
    out->format = value;
  } else if (takes_value(argv, at, "--timeout", &value)) {
    timeout = value;
  } else if (!strcmp(option, "--strict")) {
    out->settings.is_strict = true;
  } else if (!strcmp(option, "-i")) {
    out->interactive = true;
  } else if (!strcmp(option, "-v") || !strcmp(option, "--version")) {
    out->shows_version = true;
  } else if (!strcmp(option, "-h") || !strcmp(option, "--help")) {
    out->shows_help = true;
  } else if (!strcmp(option, "--doctor")) {
    out->runs_doctor = true;
  } else if (!strcmp(option, "-E")) {
    out->ignores_environment = true;
  } else {
    return diag_fail(diag, 0, "unknown option '%s'", option);
  }
  if (!value) return diag_fail(diag, 0, "%s needs a value", option);
  if (!timeout) return true;
  char *end;
  out->settings.timeout_s = strtod(timeout, &end);
  return (!*end && out->settings.timeout_s > 0 && isfinite(out->settings.timeout_s)) ||
         diag_fail(diag, 0, "--timeout must be a number of seconds above 0; got '%s'", timeout);
}

static bool names_program(const char *path) {
  static const char *const ENDINGS[] = {".cu", ".cpp", ".cc", ".cxx", ".c"};
  const char *ending = strrchr(path, '.');
  for (size_t i = 0; ending && i < COUNT_OF(ENDINGS); i++)
    if (!strcmp(ending, ENDINGS[i])) return true;
  struct stat about;
  char start[SELFMAG] = "";
  FILE *file = !stat(path, &about) && S_ISREG(about.st_mode) ? fopen(path, "rb") : NULL;
  const bool is_binary = file && fread(start, SELFMAG, 1, file) && !memcmp(start, ELFMAG, SELFMAG);
  if (file) fclose(file);
  return is_binary;
}

static bool check_program_options(const Options *options, Diag *diag) {
  bool has_flags = false;
  VEC_EACH (action, options->actions) has_flags |= action->letter == 'f';
  return options->is_program || (!has_flags && !options->format) ||
         diag_fail(diag, 0, "%s is for a CUDA program, as in cush main.cu",
                   has_flags ? "--flags" : "--format");
}

bool options_parse(int argc, char **argv, Options *out, Diag *diag) {
  *out = (Options){.is_nvcc = !strcmp(basename(argv[0]), "cush-nvcc")};
  if (out->is_nvcc) return true;
  /* This is how a program that cush-nvcc built asks to be watched. */
  if (argc > 3 && !strcmp(argv[1], "--built")) {
    *out =
        (Options){.script = 3, .is_program = true, .built = argv[2], .ignores_environment = true};
    return check_settings(&out->settings, diag);
  }
  int at = 1;
  for (; at < argc && argv[at][0] == '-' && argv[at][1] && strcmp(argv[at], "--") != 0; at++)
    if (!parse_option(argv, &at, out, diag)) return false;
  out->script_is_stdin = at < argc && !strcmp(argv[at], "-");
  at += at < argc && !strcmp(argv[at], "--");
  out->script = at < argc ? at : 0;
  out->is_program = out->script && !out->script_is_stdin && names_program(argv[at]);
  return check_program_options(out, diag) && check_settings(&out->settings, diag);
}
