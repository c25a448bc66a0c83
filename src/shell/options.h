/* options.h: the command line: the options of `lua`, and cush's own. */
#ifndef CUSH_OPTIONS_H
#define CUSH_OPTIONS_H

#include "bind/bind.h"

/* An -e, -l, -W or --flags, which take effect in the order given. */
typedef struct {
  char letter;
  const char *value;
} Action;

typedef struct {
  BindSettings settings;
  VEC(Action) actions;
  int script; /* its position in argv, or 0 */
  bool script_is_stdin;
  bool is_program; /* the script is a source of CUDA, C or C++, or a binary */
  bool is_nvcc;    /* the shell was started as cush-nvcc, and every argument is nvcc's */
  const char *format,
      *built; /* the latter is a binary's path, and the script then its name for itself */
  bool interactive, has_statement, shows_version, shows_help, runs_doctor, ignores_environment;
} Options;

extern const char options_usage[];

/* Borrows from `argv`. The caller frees `actions.items`, also after a failure. */
bool options_parse(int argc, char **argv, Options *out, Diag *diag);

#endif
